//! How a command reaches a running server.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Context;
use clap::Args;
use pubtx_client::{Builder, Client};

/// Lets a command follow `pubtx serve &` at once.
const STARTUP_PATIENCE: Duration = Duration::from_secs(5);

/// How long a command goes on trying to have its intents recorded.
pub const SUBMIT_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Args)]
#[command(next_help_heading = "Connection and output")]
pub struct Connection {
    /// The server's gRPC address; https:// means TLS
    #[arg(long, env = "PUBTX_SERVER", default_value = "127.0.0.1:50051")]
    server: String,
    /// A file with the caller's token [default: the token in PUBTX_TOKEN]
    #[arg(long, env = "PUBTX_TOKEN_FILE")]
    token_file: Option<PathBuf>,
    /// PEM certificates to trust instead of the system's; it makes TLS the default
    #[arg(long, env = "PUBTX_CA_FILE")]
    ca_file: Option<PathBuf>,
    /// Print JSON, one object a line
    #[arg(long)]
    pub json: bool,
}

impl Connection {
    pub async fn open(&self) -> anyhow::Result<Client> {
        let mut builder = self.builder()?;
        if let Some(path) = &self.ca_file {
            builder = builder.ca_pem(read(path)?);
        }
        let began = Instant::now();
        loop {
            match builder.clone().connect().await.map_err(anyhow::Error::from) {
                Err(error) if is_refused(&error) && began.elapsed() < STARTUP_PATIENCE => {
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
                Err(error) if is_refused(&error) && Path::new("pubtx.toml").is_file() => {
                    return Err(
                        error.context("no server answers; to do without one, add `--config pubtx.toml`")
                    );
                }
                outcome => return outcome,
            }
        }
    }

    pub fn has_token(&self) -> bool {
        self.token_file.is_some() || std::env::var("PUBTX_TOKEN").is_ok_and(|token| !token.is_empty())
    }

    pub fn builder(&self) -> anyhow::Result<Builder> {
        let token = self.token_file.as_deref().map(read).transpose()?.or(std::env::var("PUBTX_TOKEN").ok());
        let builder = Client::builder(&self.server);
        Ok(if let Some(token) = token { builder.token(token) } else { builder })
    }
}

fn read(path: &Path) -> anyhow::Result<String> {
    pubtx_config::read_text(path).with_context(|| format!("cannot read {}", path.display()))
}

fn is_refused(error: &anyhow::Error) -> bool {
    let cause = error.root_cause().downcast_ref::<std::io::Error>();
    cause.is_some_and(|cause| cause.kind() == ErrorKind::ConnectionRefused)
}

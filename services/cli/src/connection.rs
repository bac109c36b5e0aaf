//! How a command reaches a server: a running one, or one that it starts for itself from a config.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Context;
use clap::Args;
use pubtx_client::{Builder, Client};
use pubtx_ledger::Location;
use pubtx_orchestrator::{Config, Server};

use crate::output::{Exit, shell_word};
use crate::terminal::stop_signal;

/// Lets a command follow `pubtx serve &` at once.
const STARTUP_PATIENCE: Duration = Duration::from_secs(5);

/// How long a command goes on trying to have its intents recorded.
pub const SUBMIT_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Args)]
#[command(next_help_heading = "Connection and output")]
pub struct Connection {
    /// The server's address; https:// means TLS
    #[arg(long, env = "PUBTX_SERVER", default_value = "127.0.0.1:50051")]
    server: String,
    /// A file with the caller's token [default: the token in PUBTX_TOKEN]
    #[arg(long, env = "PUBTX_TOKEN_FILE")]
    token_file: Option<PathBuf>,
    /// PEM certificates to trust instead of the system's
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
                outcome => return outcome,
            }
        }
    }

    fn builder(&self) -> anyhow::Result<Builder> {
        let token = self.token_file.as_deref().map(read).transpose()?.or(std::env::var("PUBTX_TOKEN").ok());
        Ok(token.into_iter().fold(Client::builder(&self.server), Builder::token))
    }
}

fn read(path: &Path) -> anyhow::Result<String> {
    pubtx_config::read_text(path).with_context(|| format!("cannot read {}", path.display()))
}

/// A server to call, or a config to run one from.
#[derive(Args)]
pub struct Destination {
    /// Run the engine in this process, from this config, instead of calling a server
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    pub connection: Connection,
}

/// How much of an engine of its own a command needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Publish,
    /// Nothing that is due may go out first.
    Idle,
    /// The ledger is not even opened.
    Preview,
}

impl Destination {
    /// Whether a preview can refer to intents that are recorded.
    pub fn previews_know_the_ledger(&self) -> bool {
        self.config.is_none()
    }

    /// An engine of our own is stopped afterwards, once its sends under way are recorded.
    pub async fn with_client(
        &self,
        mode: Mode,
        work: impl AsyncFnOnce(&Client) -> anyhow::Result<Exit>,
    ) -> anyhow::Result<Exit> {
        let Some(config) = &self.config else { return work(&self.connection.open().await?).await };
        let path = shell_word(&config.to_string_lossy());
        let (stop, mut config) = (stop_signal()?, Config::load_for_one_command(config)?);
        let scratch = (mode == Mode::Preview).then(tempfile::tempdir).transpose()?;
        if let Some(folder) = &scratch {
            config.ledger = Location::file(folder.path().join("preview.db"));
        }
        let builder = self.connection.builder()?;
        let (server, pipe) = Server::in_process(config).await?;
        if mode == Mode::Publish {
            server.work().await?;
        }
        let outcome = tokio::select! {
            outcome = async { work(&builder.connect_through(pipe).await?).await } => outcome,
            () = stop => {
                eprintln!("Finishing the sends that are under way. A second Ctrl-C abandons them, and leaves their outcomes unknown.");
                Err(anyhow::anyhow!("interrupted; run the same command again to go on"))
            }
        };
        let (stop_again, has_work_left) = (stop_signal()?, server.has_active_work().await);
        tokio::select! {
            () = server.shut_down() => {}
            () = stop_again => {}
        }
        if matches!(outcome, Ok(Exit::Held)) {
            eprintln!("To resolve a hold, start `pubtx serve --config {path}`, and use `pubtx resolve`.");
        }
        if has_work_left {
            eprintln!(
                "What is unfinished goes on only while a pubtx runs with this config. Run this command again, or `pubtx serve`."
            );
        }
        outcome
    }
}

fn is_refused(error: &anyhow::Error) -> bool {
    let cause = error.root_cause().downcast_ref::<std::io::Error>();
    cause.is_some_and(|cause| cause.kind() == ErrorKind::ConnectionRefused)
}

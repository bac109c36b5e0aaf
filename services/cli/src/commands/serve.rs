use std::path::PathBuf;

use clap::Args;
use pubtx_orchestrator::{Config, Listening, Server};

use crate::arguments::Listen;
use crate::output::Exit;
use crate::terminal::{HangUps, stop_signal};

#[derive(Args)]
pub struct Serve {
    /// The config file
    #[arg(long, default_value = "pubtx.toml")]
    config: PathBuf,
    #[command(flatten)]
    addresses: Listen,
}

impl Serve {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let _flush_logs = pubtx_orchestrator::init_logs()?;
        let (stop, mut hang_ups) = (stop_signal()?, HangUps::listen()?);
        let listening = Listening { grpc: self.addresses.listen, http: self.addresses.http_listen };
        let (server, ..) = Server::start(Config::load_with(&self.config, listening)?).await?;
        let reloads = async {
            loop {
                hang_ups.next().await;
                server.reload().await;
            }
        };
        tokio::select! {
            () = stop => {}
            () = server.halted() => {}
            _ = reloads => {}
        }
        server.shut_down().await?;
        Ok(Exit::Done)
    }
}

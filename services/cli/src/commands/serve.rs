use std::path::PathBuf;

use clap::Args;
use pubtx_orchestrator::{Config, Server};

use crate::output::Exit;
use crate::terminal::stop_signal;

#[derive(Args)]
pub struct Serve {
    /// The config file
    #[arg(long, default_value = "pubtx.toml")]
    config: PathBuf,
}

impl Serve {
    pub async fn run(self) -> anyhow::Result<Exit> {
        pubtx_orchestrator::init_logs()?;
        let stop = stop_signal()?;
        let server = Server::start(Config::load(&self.config)?).await?;
        stop.await;
        server.shut_down().await;
        Ok(Exit::Done)
    }
}

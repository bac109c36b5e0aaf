//! Puts the parts together, and takes them down in order.

mod reload;
mod restore;
mod run;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use pubtx_ledger::{Halt, Ledger, Options, Tenure};
use pubtx_machine::LedgerAge;
use pubtx_proto as pb;
use tokio::io::DuplexStream;
use tokio_util::task::TaskTracker;

pub use self::restore::{RestoreOptions, Restored, begin_restore};
pub use self::run::Run;
use crate::api::Api;
use crate::config::Config;
use crate::listener::Listener;
use crate::setup::{join, ledger_options, scopes};
use crate::telemetry::Telemetry;
use crate::{console, grpc, jobs};

/// How long clients get to take their last answers.
const FAREWELL: Duration = Duration::from_secs(2);

/// Room for a few messages of an upload.
const PIPE_BYTES: usize = 4 << 20;

pub struct Server {
    api: Arc<Api>,
    listeners: TaskTracker,
}

impl Server {
    /// Returns once calls are being served, with the addresses for gRPC and for HTTP.
    pub async fn start(config: Config) -> anyhow::Result<(Self, SocketAddr, Option<SocketAddr>)> {
        let options = ledger_options(&config, Tenure::Server);
        let (ledger, telemetry) = open(&config, &options, config.http_listen.is_some()).await?;
        let listener = Listener::bind(config.listen).await?;
        let http_listener = match config.http_listen {
            Some(address) => Some(Listener::bind(address).await?),
            None => None,
        };
        let (address, http_address) =
            (listener.address, http_listener.as_ref().map(|listener| listener.address));
        let tls = config.tls.clone();
        let server = Self::join(config, ledger, telemetry, LedgerAge::Old).await?;
        let (api, (calls, health)) = (&server.api, grpc::calls(&server.api));
        if let Some(listener) = http_listener {
            let pages = console::router(api.clone(), &calls)?;
            server.listeners.spawn(listener.serve(
                pages,
                tls.as_ref().map(|tls| tls.for_http.clone()),
                api.closing.clone(),
            ));
        }
        server.listeners.spawn(grpc::serve(
            api.clone(),
            (calls, health),
            listener.grpc_connections(),
            tls.map(|tls| tls.for_grpc),
        )?);
        server.work().await?;
        tracing::info!(grpc = %address, http = http_address.map(tracing::field::display), "serving");
        Ok((server, address, http_address))
    }

    /// A server for one command, which only the pipe that it gives can reach. It leaves the ledger's work alone until
    /// [`work`](Self::work).
    pub async fn in_process(config: Config, run: Run) -> anyhow::Result<(Self, DuplexStream)> {
        let options = Options { tell: run.tell, ..ledger_options(&config, run.tenure) };
        let (ledger, telemetry) = open(&config, &options, false).await?;
        let ledger_age = run.age_of(&config, &ledger).await?;
        let (server, (near, far)) =
            (Self::join(config, ledger, telemetry, ledger_age).await?, tokio::io::duplex(PIPE_BYTES));
        // The command may only read, and must not be shown what a loss has put in doubt.
        server.api.engine.sweep().await?;
        let connections = stream::iter([far]).chain(stream::pending());
        server.listeners.spawn(grpc::serve(server.api.clone(), grpc::calls(&server.api), connections, None)?);
        Ok((server, near))
    }

    async fn join(
        config: Config,
        ledger: Arc<Ledger>,
        telemetry: Arc<Telemetry>,
        ledger_age: LedgerAge,
    ) -> anyhow::Result<Self> {
        scopes::remember(&config, &ledger).await?;
        let engine = join(&config, ledger.clone(), telemetry.clone(), ledger_age).await?;
        Ok(Self { api: Api::new(config, engine, ledger, telemetry), listeners: TaskTracker::new() })
    }

    /// Takes up the ledger's work, and starts the jobs.
    pub async fn work(&self) -> anyhow::Result<()> {
        self.prepare().await?;
        tokio::spawn(jobs::keep_house(self.api.clone()));
        self.listeners.spawn(jobs::run(self.api.clone()));
        self.api.engine.run();
        warn_of_standing_conditions(&self.api);
        Ok(())
    }

    /// What has to come before an intent is recorded. It sends nothing.
    pub async fn prepare(&self) -> anyhow::Result<()> {
        if self.api.ledger.is_remote() {
            // It may be what makes room for this run's intents.
            jobs::retain(&self.api).await?;
        }
        jobs::enrol_webhooks(&self.api, &self.api.config()).await?;
        Ok(())
    }

    /// A config that is unsound changes nothing. The log and the status say how it went.
    pub async fn reload(&self) {
        reload::reload(&self.api).await;
        warn_of_standing_conditions(&self.api);
    }

    /// Whether its ledger is too young to know of earlier runs.
    pub fn may_lack_earlier_runs(&self) -> bool {
        self.api.engine.ledger_age().looks_first()
    }

    pub async fn status(&self) -> Option<pb::GetStatusResponse> {
        self.api.overview().await.ok()
    }

    /// Ends once this process cannot go on with its ledger. [`shut_down`](Self::shut_down) says why.
    pub async fn halted(&self) {
        self.api.ledger.halted().await;
    }

    /// Stops new work, lets sends finish and be recorded, and flushes telemetry.
    pub async fn shut_down(self) -> Result<(), Halt> {
        tracing::info!("draining");
        // With the ledger gone, no answer can be recorded.
        let grace = if self.api.ledger.halt().is_some() {
            Duration::ZERO
        } else {
            self.api.config().shutdown_grace.to_std()
        };
        self.api.engine.shut_down(grace).await;
        self.api.closing.cancel();
        self.listeners.close();
        let _ = tokio::time::timeout(FAREWELL, self.listeners.wait()).await;
        self.api.ledger.close().await;
        let halt = self.api.ledger.halt();
        let _ = tokio::task::spawn_blocking(move || self.api.telemetry.flush()).await;
        halt.map_or(Ok(()), Err)
    }
}

/// Opens the ledger, unless this config may not be served from it.
async fn open(
    config: &Config,
    options: &Options,
    is_scraped: bool,
) -> anyhow::Result<(Arc<Ledger>, Arc<Telemetry>)> {
    pubtx_http::install_tls_provider();
    for warning in config.all_warnings() {
        tracing::warn!("{warning}");
    }
    let telemetry = Arc::new(Telemetry::from_env(is_scraped)?);
    let ledger = Arc::new(Ledger::open(&config.ledger, options).await?);
    if let Some(problem) = scopes::problem(config, &ledger).await? {
        ledger.close().await;
        anyhow::bail!(problem);
    }
    Ok((ledger, telemetry))
}

fn warn_of_standing_conditions(api: &Api) {
    if api.engine.restore_mode().is_some() {
        tracing::warn!("restore mode is on, and what was unfinished is not sent until `pubtx restore end`");
    }
    for (name, provider) in &api.config().providers {
        if let Some(warning) = provider.provenance_warning(name, api.engine.now()) {
            tracing::warn!(provider = name, "{warning}");
        }
    }
}

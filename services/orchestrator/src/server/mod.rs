//! Puts the parts together, and takes them down in order.

mod reload;
mod restore;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use pubtx_ledger::Ledger;
use pubtx_machine::Phase;
use tokio::io::DuplexStream;
use tokio_util::task::TaskTracker;

pub use self::restore::{RestoreOptions, Restored, begin_restore};
use crate::api::Api;
use crate::config::Config;
use crate::listener::Listener;
use crate::setup::{join, scopes};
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
        let (ledger, telemetry) = open(&config, config.http_listen.is_some()).await?;
        let listener = Listener::bind(config.listen).await?;
        let http_listener = match config.http_listen {
            Some(address) => Some(Listener::bind(address).await?),
            None => None,
        };
        let (address, http_address) =
            (listener.address, http_listener.as_ref().map(|listener| listener.address));
        let tls = config.tls.clone();
        let server = Self::join(config, ledger, telemetry).await?;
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
            listener.connections(),
            tls.map(|tls| tls.for_grpc),
        )?);
        server.work().await?;
        tracing::info!(grpc = %address, http = http_address.map(tracing::field::display), "serving");
        Ok((server, address, http_address))
    }

    /// A server for one command, which only the pipe that it gives can reach. It leaves the ledger's work alone until
    /// [`work`](Self::work).
    pub async fn in_process(config: Config) -> anyhow::Result<(Self, DuplexStream)> {
        let (ledger, telemetry) = open(&config, false).await?;
        let (server, (near, far)) =
            (Self::join(config, ledger, telemetry).await?, tokio::io::duplex(PIPE_BYTES));
        let connections = stream::iter([far]).chain(stream::pending());
        server.listeners.spawn(grpc::serve(server.api.clone(), grpc::calls(&server.api), connections, None)?);
        Ok((server, near))
    }

    async fn join(config: Config, ledger: Arc<Ledger>, telemetry: Arc<Telemetry>) -> anyhow::Result<Self> {
        scopes::remember(&config, &ledger).await?;
        let engine = join(&config, ledger.clone(), telemetry.clone()).await?;
        Ok(Self { api: Api::new(config, engine, ledger, telemetry), listeners: TaskTracker::new() })
    }

    /// Takes up the ledger's work, and starts the jobs.
    pub async fn work(&self) -> anyhow::Result<()> {
        jobs::enrol_webhooks(&self.api, &self.api.config()).await?;
        tokio::spawn(jobs::keep_house(self.api.clone()));
        self.listeners.spawn(jobs::run(self.api.clone()));
        self.api.engine.run();
        warn_of_standing_conditions(&self.api);
        Ok(())
    }

    /// A config that is unsound changes nothing. The log and the status say how it went.
    pub async fn reload(&self) {
        reload::reload(&self.api).await;
        warn_of_standing_conditions(&self.api);
    }

    pub async fn has_active_work(&self) -> bool {
        self.api
            .ledger
            .tallies()
            .await
            .is_ok_and(|tallies| tallies.iter().any(|tally| tally.state.phase() == Phase::Active))
    }

    /// Stops new work, lets sends finish and be recorded, and flushes telemetry.
    pub async fn shut_down(self) {
        tracing::info!("draining");
        self.api.engine.shut_down(self.api.config().shutdown_grace.to_std()).await;
        self.api.closing.cancel();
        self.listeners.close();
        let _ = tokio::time::timeout(FAREWELL, self.listeners.wait()).await;
        self.api.ledger.close().await;
        let _ = tokio::task::spawn_blocking(move || self.api.telemetry.flush()).await;
    }
}

/// Opens the ledger, unless this config may not be served from it.
async fn open(config: &Config, is_scraped: bool) -> anyhow::Result<(Arc<Ledger>, Arc<Telemetry>)> {
    pubtx_http::install_tls_provider();
    for warning in config.all_warnings() {
        tracing::warn!("{warning}");
    }
    let telemetry = Arc::new(Telemetry::from_env(is_scraped)?);
    let ledger = Arc::new(Ledger::open(&config.ledger, config.lease).await?);
    if let Some((_, false)) = ledger.open_restore().await? {
        anyhow::bail!("`pubtx restore begin` did not finish; run it again before serving");
    }
    if let Some(problem) = scopes::problem(config, &ledger).await? {
        anyhow::bail!(problem);
    }
    Ok((ledger, telemetry))
}

fn warn_of_standing_conditions(api: &Api) {
    if api.engine.restore_mode().is_some() {
        tracing::warn!(
            "restore mode is on: every new intent is reconciled before it is sent, until `pubtx restore end`"
        );
    }
    for (name, provider) in &api.config().providers {
        if let Some(warning) = provider.provenance_warning(name, api.engine.now()) {
            tracing::warn!(provider = name, "{warning}");
        }
    }
}

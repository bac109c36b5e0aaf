//! Puts the parts together, and takes them down in order.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use pubtx_ledger::Ledger;
use pubtx_machine::Phase;
use tokio_util::task::TaskTracker;

use crate::api::Api;
use crate::listener::Listener;
use crate::setup::join;
use crate::telemetry::Telemetry;
use crate::{Config, chores, console, grpc, housekeeping};

/// How long clients get to take their last answers.
const FAREWELL: Duration = Duration::from_secs(2);

pub struct Server {
    pub address: SocketAddr,
    pub http_address: Option<SocketAddr>,
    api: Arc<Api>,
    listeners: TaskTracker,
}

impl Server {
    /// Returns once calls are being served.
    pub async fn start(config: Config) -> anyhow::Result<Self> {
        let server = Self::start_idle(config).await?;
        chores::enrol_webhooks(&server.api, &server.api.config()).await?;
        tokio::spawn(housekeeping::run(server.api.clone()));
        server.listeners.spawn(chores::run(server.api.clone()));
        server.api.engine.run();
        warn_of_standing_conditions(&server.api);
        tracing::info!(grpc = %server.address, http = server.http_address.map(tracing::field::display), "serving");
        Ok(server)
    }

    /// Answers calls, and leaves the ledger's work alone.
    pub async fn start_idle(config: Config) -> anyhow::Result<Self> {
        pubtx_http::install_tls_provider();
        config.all_warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        let telemetry = Arc::new(Telemetry::from_env(config.http_listen.is_some())?);
        let ledger = Arc::new(Ledger::open(&config.ledger, config.lease).await?);
        if let Some((_, false)) = ledger.open_restore().await? {
            anyhow::bail!("`pubtx restore begin` did not finish; run it again before serving");
        }
        let listener = Listener::bind(config.listen).await?;
        let http_listener = match config.http_listen {
            Some(address) => Some(Listener::bind(address).await?),
            None => None,
        };
        let engine = join(&config, ledger.clone(), telemetry.clone()).await?;
        let (address, http_address) =
            (listener.address, http_listener.as_ref().map(|listener| listener.address));
        let (api, listeners) = (Api::new(config, engine, ledger, telemetry), TaskTracker::new());
        let (calls, health) = grpc::calls(&api);
        if let Some(listener) = http_listener {
            listeners.spawn(console::serve(api.clone(), &calls, listener)?);
        }
        listeners.spawn(grpc::serve(api.clone(), (calls, health), listener)?);
        Ok(Self { address, http_address, api, listeners })
    }

    /// A config that is unsound changes nothing. The log and the status say how it went.
    pub async fn reload(&self) {
        self.api.reload().await;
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

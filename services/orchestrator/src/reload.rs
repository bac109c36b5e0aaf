//! Reads the config again while the server runs. All of it applies, or none.

use std::sync::Arc;

use pubtx_contract::Time;
use pubtx_proto as pb;
use tonic::Status;

use crate::Config;
use crate::api::{Api, require_actor_everywhere};
use crate::callers::Caller;
use crate::setup::setup;

/// How the latest reload went.
#[derive(Clone, Default)]
pub(crate) struct Reloaded {
    /// Of the config that runs.
    pub loaded_at: Time,
    pub problem: String,
    pub restart_needed_for: Vec<String>,
}

impl Api {
    async fn next_config(&self) -> Result<(Config, Vec<String>), String> {
        let running = self.config();
        tokio::task::spawn_blocking(move || running.successor()).await.map_err(|error| error.to_string())?
    }

    pub async fn check_reload(
        &self,
        caller: &Caller,
        _: pb::CheckReloadRequest,
    ) -> Result<pb::CheckReloadResponse, Status> {
        require_actor_everywhere(caller)?;
        Ok(match self.next_config().await {
            Ok((config, restart_needed_for)) => pb::CheckReloadResponse {
                problem: String::new(),
                restart_needed_for,
                warnings: config.all_warnings(),
            },
            Err(problem) => pb::CheckReloadResponse { problem, ..Default::default() },
        })
    }

    pub async fn reload(&self) {
        let prepared = async {
            let (config, restart_needed_for) = self.next_config().await?;
            let setup =
                setup(&config, &self.ledger).await.map_err(|_| "the ledger is unavailable".to_owned())?;
            crate::chores::enrol_webhooks(self, &config)
                .await
                .map_err(|_| "the ledger is unavailable".to_owned())?;
            Ok::<_, String>((config, restart_needed_for, setup))
        };
        match prepared.await {
            Ok((config, restart_needed_for, setup)) => {
                config.all_warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
                self.engine.reconfigure(setup).await;
                self.config.send_replace(Arc::new(config));
                if !restart_needed_for.is_empty() {
                    tracing::warn!(
                        keys = restart_needed_for.join(", "),
                        "these have changed, and need a restart"
                    );
                }
                *self.reloaded.lock() =
                    Reloaded { loaded_at: self.engine.now(), problem: String::new(), restart_needed_for };
                tracing::info!("reloaded the config");
            }
            Err(problem) => {
                // A deleted token file makes the reload fail. The token must stop working all the same.
                self.config.send_modify(|running| running.callers.read_tokens_again());
                self.reloaded.lock().problem.clone_from(&problem);
                tracing::error!(problem, "the config was not reloaded, and the running one stays");
            }
        }
    }
}

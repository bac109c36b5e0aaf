//! What a reload would do.

use pubtx_contract::Time;
use pubtx_proto as pb;
use tonic::Status;

use crate::api::{Api, require_actor_everywhere};
use crate::callers::Caller;
use crate::config::Config;
use crate::setup::scopes;

/// How the latest reload went.
#[derive(Clone, Default)]
pub(crate) struct Reloaded {
    /// Of the config that runs.
    pub loaded_at: Time,
    pub problem: String,
    pub restart_needed_for: Vec<String>,
}

impl Api {
    /// The config as its file now has it, and the keys that need a restart; or why it is refused.
    pub async fn next_config(&self) -> Result<(Config, Vec<String>), String> {
        let running = self.config();
        let loaded = tokio::task::spawn_blocking(move || running.successor()).await;
        let (config, restart_needed_for) = loaded.map_err(|error| error.to_string())??;
        let problem =
            scopes::problem(&config, &self.ledger).await.map_err(|_| "the ledger is unavailable")?;
        problem.map_or(Ok((config, restart_needed_for)), Err)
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
}

//! Reads the config again while the server runs. All of it applies, or none.

use std::sync::Arc;

use crate::api::{Api, Reloaded};
use crate::jobs;
use crate::setup::{scopes, setup};

pub(super) async fn reload(api: &Api) {
    let prepared = async {
        let (config, restart_needed_for) = api.next_config().await?;
        let enrolled = async {
            scopes::remember(&config, &api.ledger).await?;
            jobs::enrol_webhooks(api, &config).await?;
            setup(&config, &api.ledger).await
        };
        let setup = enrolled.await.map_err(|_| "the ledger is unavailable")?;
        Ok::<_, String>((config, restart_needed_for, setup))
    };
    match prepared.await {
        Ok((config, restart_needed_for, setup)) => {
            for warning in &config.all_warnings() {
                tracing::warn!("{warning}");
            }
            api.engine.reconfigure(setup).await;
            api.config.send_replace(Arc::new(config));
            if !restart_needed_for.is_empty() {
                tracing::warn!(
                    keys = restart_needed_for.join(", "),
                    "these have changed, and need a restart"
                );
            }
            *api.reloaded.lock() =
                Reloaded { loaded_at: api.engine.now(), problem: String::new(), restart_needed_for };
            tracing::info!("reloaded the config");
        }
        Err(problem) => {
            api.reloaded.lock().problem.clone_from(&problem);
            tracing::error!(problem, "the config was not reloaded, and the running one stays");
        }
    }
}

//! What a server does for its operators, so that they need not: retries after an outage, audits, webhooks and outboxes.

mod audit;
mod auto_retry;
mod gauges;
mod housekeeping;
mod outbox;
mod webhook;

use std::sync::Arc;

use futures_util::future::{BoxFuture, FutureExt, join_all};
use pubtx_contract::Span;
use pubtx_engine::Unavailable;

pub(crate) use self::gauges::read as read_gauges;
pub(crate) use self::housekeeping::{retain, run as keep_house};
pub(crate) use self::webhook::enrol as enrol_webhooks;
use crate::api::Api;
use crate::config::Config;

const AFTER_FAILURE: Span = Span::seconds(1);

/// Runs every job, and restarts them all at each reload. That loses nothing, since their progress is in the
/// ledger.
pub(crate) async fn run(api: Arc<Api>) {
    // The holder stays the same across reloads, so that this replica keeps its leases.
    let (mut reloads, holder) = (api.config.subscribe(), fastrand::i64(1..));
    while !api.closing.is_cancelled() {
        let config = reloads.borrow_and_update().clone();
        tokio::select! {
            () = api.closing.cancelled() => {}
            _ = reloads.changed() => {}
            _ = join_all(all(&api, &config, holder)) => {}
        }
    }
    // If this fails, a successor waits out the leases.
    let _ = api.ledger.release_jobs(holder, api.engine.now()).await;
}

fn all<'a>(api: &'a Api, config: &'a Config, holder: i64) -> Vec<BoxFuture<'a, ()>> {
    let mut jobs = vec![keep_at(move || forget_others(api, config)).boxed()];
    for (name, provider) in &config.providers {
        jobs.extend(
            provider
                .auto_retry
                .map(|age| keep_at(move || auto_retry::run(api, name, age, provider.policy.backoff)).boxed()),
        );
        jobs.extend(
            provider.audit.map(|schedule| keep_at(move || audit::run(api, name, schedule, holder)).boxed()),
        );
    }
    jobs.extend(
        config
            .webhooks
            .iter()
            .map(|(name, hook)| keep_at(move || webhook::run(api, name, hook, holder)).boxed()),
    );
    jobs.extend(
        config
            .outboxes
            .iter()
            .map(|(name, table)| keep_at(move || outbox::run(api, name, table, holder)).boxed()),
    );
    jobs
}

/// Starts a job again whenever it returns: when the ledger failed, or another replica has its lease. The
/// heartbeat already reports a failing ledger.
async fn keep_at<F: Future<Output = Result<(), Unavailable>>>(job: impl Fn() -> F) {
    loop {
        if let Err(error) = job().await {
            tracing::debug!(%error, "a job will be taken up again");
        }
        tokio::time::sleep(AFTER_FAILURE.to_std()).await;
    }
}

/// Deletes the positions of jobs that are no longer configured. Retention keeps the outcomes that a webhook has
/// not been given, so a removed webhook would keep them for ever.
async fn forget_others(api: &Api, config: &Config) -> Result<(), Unavailable> {
    let audits = config.providers.keys().map(|name| audit::job(api, name, 0));
    let names: Vec<_> = audits
        .chain(config.webhooks.keys().map(|name| webhook::job(api, name, 0)))
        .chain(config.outboxes.keys().map(|name| outbox::job(api, name, 0)))
        .map(|job| job.name)
        .collect();
    loop {
        api.ledger.forget_jobs(&names, api.engine.now()).await?;
        tokio::time::sleep(Span::minutes(60).to_std()).await;
    }
}

/// Runs `work` while keeping the job's lease. `None` once that has gone to another replica.
async fn while_holding<T>(api: &Api, job: &pubtx_ledger::Job, work: impl Future<Output = T>) -> Option<T> {
    let keep = async {
        loop {
            tokio::time::sleep((job.lease / 3).to_std()).await;
            if !matches!(api.ledger.claim_job(job, 0).await, Ok(Some(_))) {
                return;
            }
        }
    };
    tokio::select! {
        done = work => Some(done),
        () = keep => None,
    }
}

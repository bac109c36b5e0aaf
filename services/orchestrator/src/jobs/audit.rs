//! A provider's scheduled audit. The job's position is the time at which the last whole one began.

use futures_util::{StreamExt, TryStreamExt};
use pubtx_contract::{Span, Time};
use pubtx_engine::Unavailable;
use pubtx_ledger::{Filter, Job};

use super::while_holding;
use crate::api::Api;
use crate::config::AuditSchedule;

const LONGEST_SLEEP: Span = Span::minutes(1);

pub(super) fn job(api: &Api, provider: &str, holder: i64) -> Job {
    api.ledger.job(format!("audit of {provider}"), holder, api.config().lease)
}

pub(super) async fn run(
    api: &Api,
    provider: &str,
    schedule: AuditSchedule,
    holder: i64,
) -> Result<(), Unavailable> {
    loop {
        let (job, now) = (job(api, provider, holder), api.engine.now());
        let last = api.ledger.claim_job(&job, now.as_millis()).await?.map(Time::from_millis);
        if last.is_some_and(|last| last + schedule.every <= now) {
            let created_from = schedule.max_age.map(|age| now - age);
            let audits = api.audits(
                Filter { provider: Some(provider.to_owned()), created_from, ..Filter::default() },
                None,
            );
            if while_holding(api, &job, audits.boxed().try_for_each(async |_| Ok(())))
                .await
                .transpose()?
                .is_some()
            {
                api.ledger.advance_job(&job, now.as_millis()).await?;
            }
        }
        tokio::time::sleep((schedule.every / 4).min(LONGEST_SLEEP).to_std()).await;
    }
}

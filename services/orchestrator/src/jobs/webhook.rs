//! Posts each outcome to a webhook, in order and at least once. The job's position is that of the last one that
//! its receiver took. The request is signed and sent as any provider's is.

use std::time::Instant;

use pubtx_contract::{Adapter, Backoff, Class, Intent, Json, Span, Unmetered};
use pubtx_engine::{Head, Store, Unavailable};
use pubtx_ledger::{Job, Outcome};
use pubtx_machine::Viewer;
use pubtx_proto as pb;

use super::while_holding;
use crate::api::Api;
use crate::api::wire::json;
use crate::config::{Config, Webhook};

const BACKOFF: Backoff = Backoff { first: Span::millis(200), longest: Span::minutes(1) };
const LONGEST_RETRY_AFTER: Span = Span::minutes(60);

pub(super) fn job(api: &Api, name: &str, holder: i64) -> Job {
    api.ledger.job_reading_outcomes(&format!("the webhook {name}"), holder, api.config().lease)
}

/// How many outcomes it has not been given, and the age of the oldest.
pub(crate) async fn lag(api: &Api, name: &str) -> Result<(i64, Span), Unavailable> {
    let Some(position) = api.ledger.job_position(&job(api, name, 0)).await? else {
        return Ok(Default::default());
    };
    let oldest = api.ledger.outcomes(None, position, 1).await?.outcomes.pop();
    let backlog = api.ledger.outcome_horizon().await? - position;
    Ok(oldest.map(|outcome| (backlog, (api.engine.now() - outcome.at).bounded())).unwrap_or_default())
}

/// A new webhook starts with the outcomes to come.
pub(crate) async fn enrol(api: &Api, config: &Config) -> Result<(), Unavailable> {
    for name in config.webhooks.keys() {
        let unheld = job(api, name, 0).unleased();
        if api.ledger.job_position(&unheld).await?.is_none() {
            api.ledger.claim_job(&unheld, api.ledger.outcome_horizon().await?).await?;
        }
    }
    Ok(())
}

pub(super) async fn run(api: &Api, name: &str, webhook: &Webhook, holder: i64) -> Result<(), Unavailable> {
    let job = job(api, name, holder);
    let Some(mut position) = api.ledger.claim_job(&job, api.ledger.outcome_horizon().await?).await? else {
        return Ok(());
    };
    let deliver_all = async {
        loop {
            let page = api.outcomes_after(None, position).await?;
            api.ledger.flush().await?;
            for (outcome, record) in page.outcomes.iter().filter(|(outcome, _)| outcome.position > position) {
                if !webhook.wants(outcome, record.as_ref().map_or(&Head::default(), |record| &record.head)) {
                    continue;
                }
                let transaction = &api.view_of_outcome(outcome, record.as_ref(), Viewer::Public);
                // Before waiting to retry, move the position up to this outcome. The lag is then measured from it,
                // and not from earlier ones that the webhook does not want.
                let before_waiting = || api.ledger.advance_job(&job, outcome.position - 1);
                deliver(name, webhook, outcome, transaction, before_waiting).await?;
                if !api.ledger.advance_job(&job, outcome.position).await? {
                    return Ok(());
                }
            }
            position = page.to;
            if !api.ledger.advance_job(&job, position).await? {
                return Ok(());
            }
        }
    };
    while_holding(api, &job, deliver_all).await.unwrap_or(Ok(()))
}

async fn deliver<F: Future<Output = Result<bool, Unavailable>>>(
    name: &str,
    webhook: &Webhook,
    outcome: &Outcome,
    transaction: &pb::Transaction,
    before_waiting: impl Fn() -> F,
) -> Result<(), Unavailable> {
    // The `webhook-id` header is derived from this. The position alone would not be unique, since a restored ledger
    // uses positions again.
    let intent_id = format!("{} {} {}", outcome.id, outcome.position, outcome.at.as_millis());
    let intent = Intent { intent_id, operation: "event".into(), ..Intent::default() };
    for failures in 1.. {
        let (problem, wait) =
            match webhook.adapter.prepare(&intent, intent.key(), event(outcome, transaction)) {
                Ok(request) => match request
                    .create(Instant::now() + request.contract().timeout.to_std(), &Unmetered)
                    .await
                {
                    answer if answer.class == Class::Accepted => break,
                    answer if answer.status == 0 => (answer.detail, None),
                    answer => (format!("HTTP {}", answer.status), answer.retry_after),
                },
                Err(invalid) => (invalid.to_string(), None),
            };
        tracing::warn!(webhook = name, transaction_id = %outcome.id, failures, problem, "an outcome was not delivered, and will be sent again");
        before_waiting().await?;
        tokio::time::sleep(
            BACKOFF.after(failures).max(wait.unwrap_or_default().min(LONGEST_RETRY_AFTER)).to_std(),
        )
        .await;
    }
    Ok(())
}

fn event(outcome: &Outcome, transaction: &pb::Transaction) -> Json {
    let event = serde_json::json!({
        "type": format!("transaction.{}", outcome.state.name().to_lowercase()),
        "timestamp": pubtx_words::utc(outcome.at, "%FT%T%.3fZ"),
        "data": json::of("pubtx.v1.Transaction", &prost::Message::encode_to_vec(transaction)),
    });
    Json::parse(&event.to_string()).unwrap_or(Json::Null)
}

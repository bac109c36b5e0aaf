//! Posts each outcome to a webhook, at least once. The job's position is that up to which its receiver has taken them
//! all. The request is signed and sent as any provider's is.

use std::time::Instant;

use futures_util::{StreamExt, TryStreamExt, stream};

use pubtx_contract::{Adapter, Backoff, Class, Intent, Json, Span, Unmetered};
use pubtx_engine::{Head, Store, Unavailable};
use pubtx_ledger::{Job, Outcome};
use pubtx_machine::Viewer;
use pubtx_proto as pb;
use tokio::sync::{Semaphore, mpsc};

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
    let Some(position) = api.ledger.claim_job(&job, api.ledger.outcome_horizon().await?).await? else {
        return Ok(());
    };
    // A delivery keeps its place until its position is stored, so that a crash repeats no more than are sent at once.
    let places = &Semaphore::new(webhook.concurrency);
    let (done, mut to_store) = mpsc::unbounded_channel();
    let deliver_all = async {
        let pages = stream::try_unfold(position, |position| async move {
            let (stops, end) = stops_after(api, webhook, position).await?;
            Ok::<_, Unavailable>(Some((stream::iter(stops.into_iter().map(Ok::<_, Unavailable>)), end)))
        });
        let deliveries = pages.try_flatten().boxed().map_ok(|(position, wanted)| async move {
            let place = places.acquire().await;
            if let Some((outcome, transaction)) = wanted {
                deliver(name, webhook, &outcome, &transaction).await;
            }
            Ok((position, place))
        });
        let mut delivered = deliveries.try_buffered(webhook.concurrency).boxed();
        while let Some(one) = delivered.try_next().await? {
            let _ = done.send(one);
        }
        Ok(())
    };
    // One write stands for all that was delivered during the write before.
    let store_position = async {
        loop {
            let mut delivered = Vec::new();
            to_store.recv_many(&mut delivered, webhook.concurrency).await;
            let Some((position, _)) = delivered.last() else { return Ok(()) };
            if !api.ledger.advance_job(&job, *position).await? {
                return Ok(());
            }
        }
    };
    let both = async {
        tokio::select! {
            ended = deliver_all => ended,
            ended = store_position => ended,
        }
    };
    while_holding(api, &job, both).await.unwrap_or(Ok(()))
}

/// A position that the job comes to, and what has to be delivered for that.
type Stop = (i64, Option<(Outcome, pb::Transaction)>);

/// Those of the next page, and its end. The lag is measured from the first outcome after the job's position, so a run of
/// unwanted ones has a stop at its end.
async fn stops_after(
    api: &Api,
    webhook: &Webhook,
    mut position: i64,
) -> Result<(Vec<Stop>, i64), Unavailable> {
    let (page, mut stops) = (api.outcomes_after(None, position).await?, Vec::new());
    api.ledger.flush().await?;
    for (outcome, record) in &page.outcomes {
        let head = record.as_ref().map(|record| &*record.head);
        if outcome.position > position && webhook.wants(outcome, head.unwrap_or(&Head::default())) {
            stops.extend((outcome.position - 1 > position).then_some((outcome.position - 1, None)));
            let transaction = api.view_of_outcome(outcome, record.as_ref(), Viewer::Public);
            stops.push((outcome.position, Some((outcome.clone(), transaction))));
            position = outcome.position;
        }
    }
    stops.extend((page.to > position).then_some((page.to, None)));
    Ok((stops, page.to))
}

async fn deliver(name: &str, webhook: &Webhook, outcome: &Outcome, transaction: &pb::Transaction) {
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

        tokio::time::sleep(
            BACKOFF.after(failures).max(wait.unwrap_or_default().min(LONGEST_RETRY_AFTER)).to_std(),
        )
        .await;
    }
}

fn event(outcome: &Outcome, transaction: &pb::Transaction) -> Json {
    let event = serde_json::json!({
        "type": format!("transaction.{}", outcome.state.name().to_lowercase()),
        "timestamp": pubtx_words::utc(outcome.at, "%FT%T%.3fZ"),
        "data": json::of("pubtx.v1.Transaction", &prost::Message::encode_to_vec(transaction)),
    });
    Json::parse(&event.to_string()).unwrap_or(Json::Null)
}

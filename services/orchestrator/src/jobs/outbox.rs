//! Publishes the rows of an outbox, and writes their outcomes back.
//!
//! A row is marked only after its intent is recorded. A crash between the two repeats the request, which is safe, and so
//! is a second replica that believes it has the lease.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use prost::Message;
use pubtx_contract::Span;
use pubtx_engine::{Store, TxId, Unavailable};
use pubtx_ledger::{Job, Outbox, OutboxNews};
use pubtx_proto as pb;
use tokio::sync::{Mutex, Notify};
use tokio::time::{sleep, timeout};
use tonic::{Code, Status};

use super::{AFTER_FAILURE, while_holding};
use crate::api::errors::{ErrorReason, info_of, invalid, malformed};
use crate::api::wire::json;
use crate::api::{Api, Arrival};
use crate::callers::Caller;
use crate::config::OutboxConfig;

/// Short, since no row is taken between a replica's death and the end of its lease.
const LONGEST_LEASE: Span = Span::seconds(6);
/// For a row whose notification was lost.
const POLL: Duration = Duration::from_secs(1);
/// No outcome tells that a hold was lifted.
const BETWEEN_LOOKS_AT_HOLDS: Duration = Duration::from_secs(5);

pub(super) fn job(api: &Api, name: &str, holder: i64) -> Job {
    api.ledger.job(format!("the outbox {name}"), holder, api.config().lease.min(LONGEST_LEASE))
}

pub(super) async fn run(
    api: &Api,
    name: &str,
    config: &OutboxConfig,
    holder: i64,
) -> Result<(), Unavailable> {
    let mut told = String::new();
    loop {
        let job = job(api, name, holder);
        if api.ledger.claim_job(&job, 0).await?.is_none() {
            return Ok(());
        }
        let began = Instant::now();
        let Some(Err(error)) = while_holding(api, &job, relay(api, config)).await else { return Ok(()) };
        let cause = error.0;
        if cause != told || began.elapsed() > LONGEST_LEASE.to_std() {
            tracing::warn!(
                outbox = name,
                cause,
                "an outbox is not being read; its table is that of `pubtx schema outbox`"
            );
            told = cause;
        }
        sleep(AFTER_FAILURE.to_std()).await;
    }
}

struct Relay<'a> {
    api: &'a Api,
    caller: &'a Arc<Caller>,
    table: Outbox,
    /// Held from reading how a transaction stands to writing that, so that no outcome passes a row not yet marked.
    turn: Mutex<()>,
    /// Some `working` row may have missed its outcome, as one does that the service has locked.
    is_behind: AtomicBool,
    /// It has been logged that rows wait for room.
    is_stalled: AtomicBool,
}

async fn relay(api: &Api, config: &OutboxConfig) -> Result<(), Unavailable> {
    let (table, woken) = (Outbox::open(&config.location).await?, Notify::new());
    let relay = Relay {
        api,
        caller: &config.caller,
        table,
        turn: Mutex::default(),
        is_behind: true.into(),
        is_stalled: false.into(),
    };
    let position = api.ledger.outcome_horizon().await?;
    let take = async {
        loop {
            if !relay.take().await? {
                _ = timeout(POLL, woken.notified()).await;
            }
        }
    };
    let look = async {
        loop {
            let began = Instant::now();
            relay.refresh(!relay.is_behind.swap(false, Relaxed)).await?;
            sleep(BETWEEN_LOOKS_AT_HOLDS.max(began.elapsed() * 50)).await;
        }
    };
    tokio::select! {
        ended = take => ended,
        ended = look => ended,
        ended = relay.follow(position) => ended,
        ended = relay.table.listen(|| woken.notify_one()) => ended,
    }
}

fn request(text: Option<String>) -> Result<pb::PublishRequest, Status> {
    let text = text.ok_or_else(|| malformed("is larger than 4 MB"))?;
    let message =
        json::API.get_message_by_name("pubtx.v1.PublishRequest").ok_or_else(|| malformed("has no type"))?;
    let request = pb::PublishRequest::decode(&*json::encode(message, text.as_bytes())?).map_err(malformed)?;
    if request.validate_only {
        return Err(invalid("validate_only", "has no use in an outbox"));
    }
    Ok(pb::PublishRequest { wait: None, patience: None, ..request })
}

fn refusal(status: &Status) -> OutboxNews {
    let (reason, _) = info_of(status);
    OutboxNews {
        outcome: "refused".into(),
        error: format!("{reason}: {}", status.message()),
        ..Default::default()
    }
}

fn news(transaction: pb::Transaction) -> OutboxNews {
    let outcome = transaction.outcome();
    let (mut outputs, mut error) = Default::default();
    match outcome {
        pb::Outcome::Published | pb::Outcome::Withdrawn => {
            let mut named = transaction.outputs;
            named.insert("id".into(), transaction.provider_resource_id);
            outputs = serde_json::json!(named).to_string();
        }
        pb::Outcome::Working => {}
        _ => error = format!("{} {}", transaction.summary, transaction.explanation),
    }
    OutboxNews {
        outcome: outcome.name().to_lowercase(),
        transaction_id: transaction.publish_transaction_id,
        outputs,
        error,
    }
}

impl Relay<'_> {
    /// Says whether there may be more to take at once.
    async fn take(&self) -> Result<bool, Unavailable> {
        let rows = self.table.new_rows().await?;
        if rows.is_empty() {
            return Ok(false);
        }
        let bytes = rows.iter().flat_map(|(_, text)| text).map(String::len).sum();
        let parse = move || Vec::from_iter(rows.into_iter().map(|(id, text)| (id, request(text))));
        let (mut marks, mut fit) = (Vec::new(), Vec::new());
        for (id, parsed) in self.api.engine.on_payload(bytes, parse).await.unwrap_or_default() {
            match parsed {
                Ok(request) => fit.push((id, request)),
                Err(status) => marks.push((id, refusal(&status))),
            }
        }
        let _turn = self.turn.lock().await;
        // A batch is all or nothing, so one that fails is halved, in order, until the fault is one row's.
        let (mut parts, mut has_room) = (vec![&fit[..]], true);
        while let Some(part @ [(first, _), ..]) = parts.pop().filter(|_| has_room) {
            match self.record(part.iter().map(|(_, request)| request.clone()).collect()).await {
                Ok(responses) => {
                    let transactions =
                        responses.into_iter().map(|response| response.transaction.unwrap_or_default());
                    marks.extend(part.iter().map(|(id, _)| *id).zip(transactions.map(news)));
                }
                Err(status) if status.code() == Code::Unavailable => has_room = false,
                Err(_) if part.len() > 1 => parts.extend([&part[part.len() / 2..], &part[..part.len() / 2]]),
                Err(status)
                    if status.code() == Code::ResourceExhausted
                        || info_of(&status).0 == ErrorReason::LedgerFull.name() =>
                {
                    has_room = false
                }
                Err(status) => marks.push((*first, refusal(&status))),
            }
        }
        self.api.ledger.flush().await?;
        if !self.is_stalled.swap(!has_room, Relaxed) && !has_room {
            tracing::warn!(
                caller = self.caller.name,
                "an outbox's rows wait for the ledger, or for room in the caller's quota"
            );
        }
        Ok(self.table.mark(marks).await? && has_room)
    }

    async fn record(
        &self,
        mut requests: Vec<pb::PublishRequest>,
    ) -> Result<Vec<pb::PublishResponse>, Status> {
        let (span, trace) = self.api.telemetry.traces.call("/pubtx.v1.Outbox/Take", &Default::default());
        let arrival =
            Arrival { caller: self.caller.clone(), trace, answer_by: None, allowance: Box::new(()) };
        let wait = Some(pb::span(0));
        let answer = if requests.len() == 1 {
            self.api
                .publish(arrival, pb::PublishRequest { wait, ..requests.remove(0) })
                .await
                .map(|one| vec![one])
        } else {
            let batch = pb::BatchPublishRequest { requests, wait, ..Default::default() };
            self.api.batch_publish(arrival, batch).await.map(|batch| batch.responses)
        };
        span.end(answer.as_ref().map_or_else(Status::code, |_| Code::Ok));
        answer
    }

    async fn follow(&self, mut position: i64) -> Result<(), Unavailable> {
        loop {
            let page = self.api.outcomes_after(Some(&self.caller.scope), position).await?;
            if position < page.dropped {
                return Ok(());
            }
            let own = page
                .outcomes
                .iter()
                .filter(|(outcome, _)| outcome.position > position && outcome.scope == self.caller.scope);
            let views =
                own.flat_map(|(_, record)| record).map(|record| self.api.view_in_brief(self.caller, record));
            let all = Vec::from_iter(views.map(|view| (view.publish_transaction_id.clone(), news(view))));
            self.api.ledger.flush().await?;
            let _turn = self.turn.lock().await;
            self.is_behind.fetch_or(!self.table.update(all).await?, Relaxed);
            position = page.to;
        }
    }

    /// Compares the rows that are not final with the ledger.
    async fn refresh(&self, is_only_held: bool) -> Result<(), Unavailable> {
        let mut after = String::new();
        loop {
            let names = self.table.open_rows(is_only_held, &after).await?;
            let Some(last) = names.last() else { return Ok(()) };
            after.clone_from(last);
            let ids: Vec<TxId> = names.iter().filter_map(|name| name.parse().ok()).collect();
            let _turn = self.turn.lock().await;
            let (mut loads, mut all) = (self.api.load_each(ids).await?, Vec::new());
            while let Some((id, record)) = loads.next().await {
                // A damaged one is logged, and must not stop the other rows.
                let Ok(record) = record else {
                    self.is_behind.store(true, Relaxed);
                    continue;
                };
                let current = record.map(|record| news(self.api.view_in_brief(self.caller, &record)));
                all.push((id.to_string(), current.unwrap_or_else(|| self.forgotten(id))));
            }
            self.api.ledger.flush().await?;
            self.is_behind.fetch_or(!self.table.update(all).await?, Relaxed);
        }
    }

    /// In restore mode the row is taken anew, since pubtx then looks before it sends. Otherwise that could duplicate.
    fn forgotten(&self, id: TxId) -> OutboxNews {
        if self.api.ledger.era().restore.is_some() {
            return OutboxNews::default();
        }
        let error = "The ledger no longer has this transaction. It may have been published.".into();
        OutboxNews {
            outcome: "unconfirmed".into(),
            transaction_id: id.to_string(),
            error,
            ..Default::default()
        }
    }
}

#[cfg(test)]
mod properties {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::{refusal, request};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_damaged_row_is_to_be_recorded_at_once_or_is_refused_with_a_reason(
            validate_only: bool,
            edits in prop::collection::vec((any::<Index>(), r#"[\]\[{}",:\\0-9es.é-]?"#), 0..3),
        ) {
            let row = format!(r#"{{"publishIntentId":"a","payload":{{"n":1.0}},"wait":"1s","patience":"2s","validateOnly":{validate_only}}}"#);
            let mut pieces: Vec<String> = row.chars().map(String::from).collect();
            for (place, piece) in &edits {
                place.get_mut(&mut pieces).clone_from(piece);
            }
            match request(Some(pieces.concat())) {
                Ok(request) => {
                    prop_assert!(!request.validate_only && request.wait.is_none() && request.patience.is_none());
                    prop_assert!(!edits.is_empty() || request.payload == r#"{"n":1.0}"#, "{}", request.payload);
                }
                Err(status) => {
                    let error = refusal(&status).error;
                    let has_reason = error.starts_with("MALFORMED_CALL: ") || error.starts_with("INVALID_FIELD: ");
                    prop_assert!(has_reason && (validate_only || !edits.is_empty()), "{}", error);
                }
            }
        }
    }
}

//! Resolving by filter, a page at a time. Each transaction is resolved on its own, under the same
//! rules and at the version that was seen, so stopping halfway harms nothing.

use std::sync::Arc;

use futures_util::future::join_all;
use pubtx_contract::Time;
use pubtx_engine::{InterventionError, LaneId, Record, TxId};
use pubtx_ledger::{Filter, Order, RecordPage};
use pubtx_machine::{Action, Effect, Observation, Phase, State, allowed_actions};
use pubtx_proto as pb;
use pubtx_proto::resolve_transaction_request::Action as WireAction;
use tonic::Status;

use super::counts::Counts;
use super::errors::{invalid, unavailable};
use super::resolve::action;
use super::{Api, Sink, Stream, check, require_actor, wire};
use crate::callers::Caller;

const PAGE: usize = 64;
const SKIPS_SHOWN: usize = 5;

type Progress = pb::BulkResolveTransactionsResponse;

struct Bulk {
    filter: Filter,
    action: Action,
    /// `None` in a preview.
    observation: Option<Observation>,
    /// The time of the preview. A transaction that has changed since, or has only since become eligible, is
    /// skipped, so that nothing is resolved unseen or twice.
    as_of: Time,
}

fn skip(progress: &mut Progress, id: TxId, cause: String) {
    progress.skipped_count += 1;
    progress.skipped.push(pb::SkippedTransaction { publish_transaction_id: id.to_string(), cause });
    progress.skipped.truncate(SKIPS_SHOWN);
}

impl Api {
    pub async fn bulk_resolve(
        self: &Arc<Self>,
        caller: &Caller,
        request: pb::BulkResolveTransactionsRequest,
    ) -> Result<Stream<Progress>, Status> {
        require_actor(caller)?;
        if request.action() == WireAction::Bind {
            return Err(invalid(
                "action",
                "cannot be BIND, which names one resource; resolve that transaction by its id",
            ));
        }
        if request.action() == WireAction::Approve {
            return Err(invalid(
                "action",
                "cannot be APPROVE, which is for requests that you have seen; use ApproveTransactions",
            ));
        }
        let action = action(request.action, "")?;
        let mut filter = self.filter(caller, request.filter.unwrap_or_default())?;
        filter.states.get_or_insert_with(|| State::ALL.to_vec()).retain(|state| state.phase() == Phase::Held);
        if action == Action::ConfirmAbsent && filter.provider.is_none() {
            return Err(invalid(
                "filter.provider",
                "is required for CONFIRM_ABSENT, since you vouch for what one provider holds",
            ));
        }
        if !request.preview {
            check::note(&request.note)?;
            if action == Action::ConfirmAbsent && request.preview_time.is_none() {
                return Err(invalid("preview_time", "is required for CONFIRM_ABSENT; preview first"));
            }
        }
        let observation =
            Observation::Resolve { action: action.clone(), by: caller.name.clone(), note: request.note };
        let as_of = request.preview_time.as_ref().map_or(self.engine.now(), wire::time);
        let bulk = Bulk { filter, action, observation: (!request.preview).then_some(observation), as_of };
        self.stream(|api, sink| async move { api.run_bulk(&bulk, &sink).await })
    }

    async fn run_bulk(&self, bulk: &Bulk, sink: &Sink<Progress>) -> Result<(), Status> {
        let mut progress = Progress { preview_time: Some(wire::timestamp(bulk.as_of)), ..Default::default() };
        let (mut resolved, mut cursor) = (Counts::default(), None);
        while !progress.done {
            let RecordPage { records, unreadable, next } = self
                .ledger
                .record_page(&bulk.filter, Order::OldestFirst, cursor, PAGE)
                .await
                .map_err(unavailable)?;
            let outcomes = join_all(records.iter().map(|record| self.resolve_in_bulk(bulk, record))).await;
            for id in unreadable {
                skip(&mut progress, id, "its row in the ledger is damaged".into());
            }
            for (record, outcome) in records.iter().zip(outcomes) {
                let (intent, transaction) = (&record.head.intent, &record.transaction);
                if let Some(cause) = outcome? {
                    skip(&mut progress, record.id, cause);
                } else {
                    progress.resolved_count += 1;
                    let lane = LaneId::of(intent);
                    resolved.add(lane, transaction.state(), transaction.reason(), 1);
                }
            }
            (cursor, progress.done, progress.resolved) = (next, next.is_none(), resolved.view());
            if sink.send(Ok(progress.clone())).await.is_err() {
                break;
            }
        }
        Ok(())
    }

    /// Gives the cause if the transaction is skipped, and `None` if it was resolved or, in a preview, would be.
    async fn resolve_in_bulk(&self, bulk: &Bulk, record: &Record) -> Result<Option<String>, Status> {
        let transaction = &record.transaction;
        let cause = if record.updated_at > bulk.as_of {
            "it has changed since the preview"
        } else if bulk.action == Action::ConfirmAbsent && transaction.effect() != Effect::Possible {
            "its effect is not merely possible; resolve it by its id"
        } else if !allowed_actions(transaction, bulk.as_of.min(self.engine.now())).contains(&bulk.action) {
            match bulk.action {
                _ if transaction.awaits_approval() => "it is waiting for an approval",
                Action::Accept => "no read-back has shown it to differ in content alone",
                _ => "an attempt could still take effect",
            }
        } else {
            let Some(observation) = &bulk.observation else { return Ok(None) };
            return match self.engine.intervene(record.id, observation, Some(record.version)).await {
                Ok(_) => Ok(None),
                Err(InterventionError::Unavailable(error)) => Err(unavailable(error)),
                Err(error) => Ok(Some(error.to_string())),
            };
        };
        Ok(Some(cause.to_owned()))
    }
}

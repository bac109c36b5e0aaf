//! Resolving by filter, a page at a time. Each transaction is resolved on its own, under the same
//! rules and at the version that was seen, so stopping halfway harms nothing.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use prost::Message;
use pubtx_contract::{Time, fingerprint};
use pubtx_engine::{InterventionError, LaneId, Record, RecordPage, TxId};
use pubtx_ledger::{Filter, Order};
use pubtx_machine::{Action, Actor, Authority, Observation, Phase, State};
use pubtx_proto as pb;
use pubtx_proto::resolve_transaction_request::Action as WireAction;
use tonic::Status;

use super::resolve::action;
use crate::api::errors::{invalid, shutting_down, unavailable};
use crate::api::wire::counts::Counts;
use crate::api::{Api, Sink, Stream, check, require_actor, wire};
use crate::callers::Caller;

const PAGE: usize = 64;
const SKIPS_SHOWN: usize = 5;
const BETWEEN_CLAIMS: Duration = Duration::from_millis(20);

type Progress = pb::BulkResolveTransactionsResponse;

struct Bulk {
    filter: Filter,
    action: Action,
    by: Actor,
    /// `None` in a preview.
    note: Option<String>,
    /// The time of the preview. A transaction that has changed since is skipped, so that nothing is resolved unseen
    /// or twice.
    as_of: Time,
    /// The same for each repeat of an action that follows a preview.
    identity: Option<u64>,
}

#[derive(Default)]
struct PageResult {
    resolved: Counts,
    skipped: Vec<(TxId, String)>,
    next: Option<TxId>,
}

impl Api {
    pub async fn bulk_resolve(
        self: &Arc<Self>,
        caller: &Caller,
        request: pb::BulkResolveTransactionsRequest,
    ) -> Result<Stream<Progress>, Status> {
        require_actor(caller)?;
        let as_of = request.preview_time.as_ref().map_or(self.engine.now(), wire::time);
        let by = self.actor(caller, Authority::ByFilter { seen_at: as_of });
        let action = match request.action() {
            WireAction::Bind => Action::Bind { resource_id: String::new() },
            _ => action(request.action, "")?,
        };
        if by.authority.covers(&action).is_err() {
            let problem = format!(
                "cannot be {}, which is for a transaction that you have seen; give its id",
                action.name()
            );
            return Err(invalid("action", problem));
        }
        let written =
            pb::BulkResolveTransactionsRequest { note: String::new(), ..request.clone() }.encode_to_vec();
        let identity = (!request.preview && request.preview_time.is_some())
            .then(|| fingerprint([caller.name.as_bytes(), &written]));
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
        let bulk =
            Bulk { filter, action, by, note: (!request.preview).then_some(request.note), as_of, identity };
        self.stream(|api, sink| async move { api.run_bulk(bulk.into(), &sink).await })
    }

    async fn run_bulk(self: Arc<Self>, bulk: Arc<Bulk>, sink: &Sink<Progress>) -> Result<(), Status> {
        let mut progress = Progress { preview_time: Some(wire::timestamp(bulk.as_of)), ..Default::default() };
        let (mut resolved, mut cursor) = (Counts::default(), None);
        while !progress.done {
            // A page that has begun is finished and counted, even if the caller hangs up.
            let page = tokio::spawn(self.clone().resolve_page_alone(bulk.clone(), cursor));
            let page = page.await.map_err(|_| shutting_down())??;
            resolved.add_all(&page.resolved.view());
            progress.skipped_count += page.skipped.len() as i64;
            let skipped = page.skipped.into_iter().take(SKIPS_SHOWN - progress.skipped.len());
            progress.skipped.extend(
                skipped.map(|(id, cause)| pb::SkippedTransaction {
                    publish_transaction_id: id.to_string(),
                    cause,
                }),
            );
            cursor = page.next;
            progress.done = cursor.is_none();
            if let Some(identity) = bulk.identity.filter(|_| progress.done) {
                resolved = self.resolved_by_all_repeats(identity).await?;
            }
            progress.resolved = resolved.view();
            progress.resolved_count = progress.resolved.iter().map(|count| count.count).sum();
            if sink.send(Ok(progress.clone())).await.is_err() {
                break;
            }
        }
        Ok(())
    }

    async fn resolved_by_all_repeats(&self, identity: u64) -> Result<Counts, Status> {
        let mut resolved = Counts::default();
        for page in self.ledger.bulk_results(identity).await.map_err(unavailable)? {
            resolved.add_all(&Progress::decode(&*page).unwrap_or_default().resolved);
        }
        Ok(resolved)
    }

    /// A repeat may reach another replica. A lease makes it see each page as counted or not begun there too.
    async fn resolve_page_alone(
        self: Arc<Self>,
        bulk: Arc<Bulk>,
        cursor: Option<TxId>,
    ) -> Result<PageResult, Status> {
        let _one_page_at_a_time = self.bulk_page.lock().await;
        let Some(identity) = bulk.identity else { return self.resolve_page(&bulk, cursor).await };
        let lease = self.config().lease;
        let job = self.ledger.job(format!("bulk action {identity:x}"), fastrand::i64(1..), lease);
        // Only the count rests on it, so the action goes on without a lease that cannot be had.
        let give_up = self.engine.now() + lease;
        while self.ledger.claim_job(&job, 0).await.map_err(unavailable)?.is_none()
            && self.engine.now() < give_up
        {
            tokio::time::sleep(BETWEEN_CLAIMS).await;
        }
        let page = self.resolve_page(&bulk, cursor).await;
        // If this fails, the lease runs out by itself.
        let _ = self.ledger.claim_job(&job.unleased(), 0).await;
        page
    }

    async fn resolve_page(&self, bulk: &Bulk, cursor: Option<TxId>) -> Result<PageResult, Status> {
        let RecordPage { records, unreadable, next } = self
            .ledger
            .record_page(&bulk.filter, Order::OldestFirst, cursor, PAGE)
            .await
            .map_err(unavailable)?;
        let damaged = unreadable.into_iter().map(|id| (id, "its row in the ledger is damaged".to_owned()));
        let mut page = PageResult { skipped: damaged.collect(), next, ..PageResult::default() };
        let outcomes = join_all(records.iter().map(|record| self.resolve_in_bulk(bulk, record))).await;
        for (Record { id, head, transaction, .. }, outcome) in records.iter().zip(outcomes) {
            match outcome? {
                Some(cause) => page.skipped.push((*id, cause)),
                None => {
                    page.resolved.add(LaneId::of(&head.intent), transaction.state(), transaction.reason(), 1)
                }
            }
        }
        let resolved = page.resolved.view();
        if let Some(identity) = bulk.identity.filter(|_| !resolved.is_empty()) {
            let counts = Progress { resolved, ..Default::default() }.encode_to_vec();
            self.ledger.add_bulk_result(identity, self.engine.now(), counts).await.map_err(unavailable)?;
        }
        Ok(page)
    }

    /// Gives the cause if the transaction is skipped, and `None` if it was resolved or, in a preview, would be.
    async fn resolve_in_bulk(&self, bulk: &Bulk, record: &Record) -> Result<Option<String>, Status> {
        let Bulk { action, by, .. } = bulk;
        if record.updated_at > bulk.as_of {
            return Ok(Some("it has changed since the preview".into()));
        }
        if let Err(refusal) =
            record.transaction.permits(action, by, record.head.submitter(), self.engine.now())
        {
            return Ok(Some(refusal.to_string()));
        }
        let Some(note) = bulk.note.clone() else { return Ok(None) };
        let observation = Observation::Resolve { action: action.clone(), by: by.clone(), note };
        match self.engine.intervene(record.id, &observation, Some(record.version)).await {
            Ok(_) => Ok(None),
            Err(InterventionError::Unavailable(error)) => Err(unavailable(error)),
            Err(error) => Ok(Some(error.to_string())),
        }
    }
}

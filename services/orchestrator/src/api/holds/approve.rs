//! Approving what waits for a second person, or refusing it.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use pubtx_engine::{InterventionError, Record, TxId};
use pubtx_machine::{Action, Authority, Event, Observation, Refusal};
use pubtx_proto as pb;
use tonic::Status;

use crate::api::errors::{invalid, not_found, unavailable};
use crate::api::{Api, check, require_actor, require_actor_at, transaction_id, wire};
use crate::callers::Caller;

const HISTORY_PAGE: i64 = 500;
const AT_ONCE: usize = 64;

impl Api {
    pub async fn approve(
        &self,
        caller: &Caller,
        request: pb::ApproveTransactionsRequest,
    ) -> Result<pb::ApproveTransactionsResponse, Status> {
        let (ids, mut records) = self.reviewed(caller, &request).await?;
        let by = self.actor(caller, Authority::ById);
        for record in records.values() {
            let head = &record.head;
            let hash = &head.intent.payload_hash;
            if let Err(refusal) = record.transaction.permits_approval(&by, hash, &head.intent, &head.caller) {
                return Err(self.not_decided(caller, refusal, record).await?);
            }
        }
        let approval = Observation::Resolve { action: Action::Approve, by, note: request.note };
        let mut already_approved = Vec::new();
        // Oldest first. Creates share commits, but each change goes alone, so that those of one resource keep their order.
        let mut in_order = Vec::from_iter(records.values_mut());
        let runs = in_order
            .chunk_by_mut(|one, next| one.head.intent.change.is_none() && next.head.intent.change.is_none());
        let groups = Vec::from_iter(runs.flat_map(|run| run.chunks_mut(AT_ONCE)));
        for group in groups {
            let approvals =
                Vec::from_iter(group.iter_mut().map(|record| self.approve_one(caller, record, &approval)));
            for earlier in join_all(approvals).await {
                already_approved.extend(earlier?);
            }
        }
        if let Some(missed) = records.values().find(|record| !record.transaction.is_approved()) {
            let name = &missed.head.intent.intent_id;
            let others = if records.len() > 1 { "; the others that still waited are approved" } else { "" };
            let message = format!("{name:?} is not approved, since it stopped waiting meanwhile{others}");
            return Err(self.not_allowed(caller, missed, |_| message));
        }
        let records = Vec::from_iter(ids.iter().filter_map(|id| records.get(id).cloned()));
        Ok(pb::ApproveTransactionsResponse {
            transactions: self.all_shown(caller, &records).await?,
            already_approved,
        })
    }

    /// Leaves the record as it is afterwards, and gives the approval if that was someone else's.
    async fn approve_one(
        &self,
        caller: &Caller,
        record: &mut Record,
        approval: &Observation,
    ) -> Result<Option<pb::EarlierApproval>, Status> {
        if record.transaction.awaits_approval() {
            match self.engine.intervene(record.id, approval, None).await {
                Ok(approved) => {
                    *record = Record::clone(&approved);
                    return Ok(None);
                }
                // It was approved or cancelled meanwhile.
                Err(InterventionError::Refused(_, current)) => *record = *current,
                Err(error) => return Err(self.not_done(caller, error)),
            }
        }
        // The caller's own is this call's too, as after a double click.
        Ok(self.latest_approval(record.id).await?.filter(|earlier| earlier.approver != caller.name))
    }

    /// Closes each that was reviewed. If one has been approved, or refused by another, none is closed.
    pub async fn refuse(
        &self,
        caller: &Caller,
        request: pb::ApproveTransactionsRequest,
    ) -> Result<Vec<pb::Transaction>, Status> {
        let mut records = Vec::from_iter(self.reviewed(caller, &request).await?.1.into_values());
        for record in &records {
            let is_anothers_refusal = record.transaction.refused_by().is_some_and(|by| by != caller.name);
            if record.transaction.is_approved() || is_anothers_refusal {
                return Err(self.not_decided(caller, Refusal::NothingToApprove, record).await?);
            }
        }
        let by = self.actor(caller, Authority::ById);
        let refusal = Observation::Resolve { action: Action::Close, by, note: request.note };
        // The last step first, or the end of an earlier one would cancel it with no note.
        for record in records.iter_mut().rev() {
            // The version keeps this from closing one that has just been approved.
            while record.transaction.awaits_approval() {
                *record = match self.engine.intervene(record.id, &refusal, Some(record.version)).await {
                    Ok(closed) => Record::clone(&closed),
                    Err(InterventionError::Changed(current)) if current.version != record.version => *current,
                    Err(error) => return Err(self.not_done(caller, error)),
                };
            }
        }
        self.all_shown(caller, &records).await
    }

    /// The ids in the request's order, and their records, once each is shown to be the one that was seen.
    async fn reviewed(
        &self,
        caller: &Caller,
        request: &pb::ApproveTransactionsRequest,
    ) -> Result<(Vec<TxId>, BTreeMap<TxId, Record>), Status> {
        require_actor(caller)?;
        check::note(&request.note)?;
        check::batch("approvals", &request.approvals)?;
        let ids = request.approvals.iter().map(|approval| transaction_id(&approval.publish_transaction_id));
        let ids: Vec<_> = ids.collect::<Result<_, _>>()?;
        let found = self.ledger.load_many(&ids).await.map_err(unavailable)?;
        let records: BTreeMap<_, _> = found.into_iter().map(|record| (record.id, record)).collect();
        let by = self.actor(caller, Authority::ById);
        for (id, approval) in ids.iter().zip(&request.approvals) {
            let record =
                records.get(id).filter(|record| caller.may_see(&record.head.intent)).ok_or_else(not_found)?;
            require_actor_at(caller, &record.head.intent.provider)?;
            let (head, seen_hash) = (&record.head, &approval.payload_hash);
            if record.transaction.permits_approval(&by, seen_hash, &head.intent, &head.caller)
                == Err(Refusal::OtherPayload)
            {
                let problem = format!(
                    "has another payload_hash for {id} than that transaction has; nothing was approved"
                );
                return Err(invalid("approvals", problem));
            }
        }
        Ok((ids, records))
    }

    /// The status for a decision that comes too late. It names whoever has decided, if anyone has.
    async fn not_decided(
        &self,
        caller: &Caller,
        refusal: Refusal,
        record: &Record,
    ) -> Result<Status, Status> {
        let transaction = &record.transaction;
        let decided = match transaction.refused_by() {
            Some(by) => Some(format!("refused by {by}")),
            None if transaction.is_approved() => self
                .latest_approval(record.id)
                .await?
                .map(|earlier| format!("approved by {}", earlier.approver)),
            None => None,
        };
        let Some(decided) = decided else {
            return Ok(self.not_done(caller, InterventionError::Refused(refusal, record.clone().into())));
        };
        let message =
            format!("nothing was done, since {:?} was already {decided}", record.head.intent.intent_id);
        Ok(self.not_allowed(caller, record, |_| message))
    }

    /// A move to an earlier time needs a new approval, so there can be several.
    async fn latest_approval(&self, id: TxId) -> Result<Option<pb::EarlierApproval>, Status> {
        let (mut latest, mut skip) = (None, 0);
        loop {
            let rows = self.ledger.history(id, skip, HISTORY_PAGE).await.map_err(unavailable)?;
            for row in &rows {
                for event in row.events.iter().flatten() {
                    if let Event::Resolved { action: Action::Approve, by, note } = event {
                        latest = Some(pb::EarlierApproval {
                            publish_transaction_id: id.to_string(),
                            approver: by.clone(),
                            note: note.clone(),
                            approve_time: Some(wire::timestamp(row.at)),
                        });
                    }
                }
            }
            if (rows.len() as i64) < HISTORY_PAGE {
                return Ok(latest);
            }
            skip += HISTORY_PAGE;
        }
    }
}

//! ApproveTransactions.

use std::collections::BTreeMap;

use pubtx_engine::{InterventionError, Record};
use pubtx_machine::{Action, Observation, Refusal};
use pubtx_proto as pb;
use tonic::Status;

use super::errors::{invalid, not_found, unavailable};
use super::{Api, check, require_actor, require_actor_at, transaction_id};
use crate::callers::Caller;

impl Api {
    pub async fn approve(
        &self,
        caller: &Caller,
        request: pb::ApproveTransactionsRequest,
    ) -> Result<pb::ApproveTransactionsResponse, Status> {
        require_actor(caller)?;
        check::note(&request.note)?;
        if !(1..=pb::MAX_BATCH_REQUESTS).contains(&request.approvals.len()) {
            return Err(invalid("approvals", format!("must have 1 to {} entries", pb::MAX_BATCH_REQUESTS)));
        }
        let ids = request.approvals.iter().map(|approval| transaction_id(&approval.publish_transaction_id));
        let ids: Vec<_> = ids.collect::<Result<_, _>>()?;
        let found = self.ledger.load_many(&ids).await.map_err(unavailable)?;
        let mut records: BTreeMap<_, _> = found.into_iter().map(|record| (record.id, record)).collect();
        for (id, approval) in ids.iter().zip(&request.approvals) {
            let record =
                records.get(id).filter(|record| caller.may_see(&record.head.intent)).ok_or_else(not_found)?;
            require_actor_at(caller, &record.head.intent.provider)?;
            if approval.payload_hash != record.head.intent.payload_hash {
                return Err(invalid(
                    "approvals",
                    format!(
                        "has another payload_hash for {id} than that transaction has; nothing was approved"
                    ),
                ));
            }
            self.require_second_person(caller, record)?;
            if !record.transaction.awaits_approval() && !record.transaction.is_approved() {
                return Err(self
                    .not_done(InterventionError::Refused(Refusal::NothingToApprove, record.clone().into())));
            }
        }
        let approval =
            Observation::Resolve { action: Action::Approve, by: caller.name.clone(), note: request.note };
        // One at a time and oldest first, so that the changes of one resource keep their order.
        for record in records.values_mut().filter(|record| record.transaction.awaits_approval()) {
            *record = match self.engine.intervene(record.id, &approval, None).await {
                Ok(approved) => Record::clone(&approved),
                // It was approved or cancelled meanwhile.
                Err(InterventionError::Refused(_, current)) => *current,
                Err(error) => return Err(self.not_done(error)),
            };
        }
        let transactions =
            ids.iter().filter_map(|id| records.get(id)).map(|record| self.view_in_brief(caller, record));
        Ok(pb::ApproveTransactionsResponse { transactions: transactions.collect() })
    }

    /// Refuses an approval by the intent's own caller, or by one that shares its intent scope.
    pub(super) fn require_second_person(&self, caller: &Caller, record: &Record) -> Result<(), Status> {
        if caller.scope == record.head.intent.scope || caller.name == record.head.caller {
            return Err(self.not_done(InterventionError::Refused(Refusal::OwnIntent, record.clone().into())));
        }
        Ok(())
    }
}

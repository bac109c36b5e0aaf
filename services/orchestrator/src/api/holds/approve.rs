//! ApproveTransactions.

use std::collections::BTreeMap;

use pubtx_engine::{InterventionError, Record};
use pubtx_machine::{Action, Authority, Observation, Refusal};
use pubtx_proto as pb;
use tonic::Status;

use crate::api::errors::{invalid, not_found, unavailable};
use crate::api::{Api, check, require_actor, require_actor_at, transaction_id};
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
        let by = self.actor(caller, Authority::ById);
        for (id, approval) in ids.iter().zip(&request.approvals) {
            let record =
                records.get(id).filter(|record| caller.may_see(&record.head.intent)).ok_or_else(not_found)?;
            require_actor_at(caller, &record.head.intent.provider)?;
            let (head, seen_hash) = (&record.head, &approval.payload_hash);
            match record.transaction.permits_approval(&by, seen_hash, &head.intent, &head.caller) {
                Ok(()) => {}
                Err(Refusal::OtherPayload) => {
                    let problem = format!(
                        "has another payload_hash for {id} than that transaction has; nothing was approved"
                    );
                    return Err(invalid("approvals", problem));
                }
                Err(refusal) => {
                    return Err(
                        self.not_done(caller, InterventionError::Refused(refusal, record.clone().into()))
                    );
                }
            }
        }
        let approval = Observation::Resolve { action: Action::Approve, by, note: request.note };
        // One at a time and oldest first, so that the changes of one resource keep their order.
        for record in records.values_mut().filter(|record| record.transaction.awaits_approval()) {
            *record = match self.engine.intervene(record.id, &approval, None).await {
                Ok(approved) => Record::clone(&approved),
                // It was approved or cancelled meanwhile.
                Err(InterventionError::Refused(_, current)) => *current,
                Err(error) => return Err(self.not_done(caller, error)),
            };
        }
        let transactions =
            ids.iter().filter_map(|id| records.get(id)).map(|record| self.view_in_brief(caller, record));
        Ok(pb::ApproveTransactionsResponse { transactions: transactions.collect() })
    }
}

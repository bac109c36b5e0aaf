//! Changes to a transaction that come from outside its driver, such as a cancel, whichever replica is working on
//! it.

use std::sync::Arc;

use pubtx_contract::ListPlace;
use pubtx_machine::{Observation, Phase, Refusal};

use crate::dispatcher::Decider;
use crate::{Engine, LaneId, Record, TxId, Unavailable, Write, WriteError};

/// A busy driver can win the race for a row a few times, but not this often.
pub(crate) const MAX_CONFLICTS: usize = 32;

#[derive(Debug, thiserror::Error)]
pub enum InterventionError {
    #[error("there is no such transaction")]
    NotFound,
    #[error("the transaction has changed since you looked")]
    Changed(Box<Record>),
    #[error("{0}")]
    Refused(Refusal, Box<Record>),
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

impl Engine {
    /// Applies a cancel, a move, an operator's action, an automatic retry, a restore or the end of a send window.
    pub async fn intervene(
        self: &Arc<Self>,
        id: TxId,
        observation: &Observation,
        expected_version: Option<i64>,
    ) -> Result<Arc<Record>, InterventionError> {
        let mut record = self.store.load(id).await?.ok_or(InterventionError::NotFound)?;
        for _ in 0..MAX_CONFLICTS {
            if expected_version.is_some_and(|version| version != record.version) {
                break;
            }
            let Some(write) = self.outside_write(&record, observation).await? else {
                return Ok(Arc::new(record));
            };
            let written = write.record.clone();
            match self.commit(write).await {
                Ok(()) => return Ok(written),
                Err(WriteError::Unavailable(error)) => return Err(error.into()),
                Err(WriteError::ResourceTaken) => {
                    return Err(InterventionError::Refused(Refusal::ResourceTaken, Box::new(record)));
                }
                Err(WriteError::Conflict | WriteError::Full) => {
                    record = self.store.load(id).await?.ok_or(InterventionError::NotFound)?;
                }
            }
        }
        Err(InterventionError::Changed(Box::new(record)))
    }

    /// The write that makes the observation the record's next version. `None` if it changes nothing.
    pub(crate) async fn outside_write(
        &self,
        record: &Record,
        observation: &Observation,
    ) -> Result<Option<Write>, InterventionError> {
        let is_final = record.transaction.phase() == Phase::Final;
        let payload = if is_final { None } else { self.store.payload(record.id).await? };
        self.load_account(&LaneId::of(&record.head.intent)).await?;
        let mut preparation = match payload {
            Some(payload) => self.prepare(&record.head, payload, record.transaction.inputs()).await?,
            None => Default::default(),
        };
        if let Observation::Resolve { action, .. } = observation
            && let Some(resource_id) = record.transaction.resource_claimed_by(action)
        {
            preparation.is_resource_taken = self.is_anothers(record, resource_id).await?;
        }
        let decision = self.decide(record, &preparation, observation);
        let decision =
            decision.map_err(|refusal| InterventionError::Refused(refusal, Box::new(record.clone())))?;
        if decision.transaction == record.transaction && decision.events.is_empty() {
            return Ok(None);
        }
        let place = self.assign(&decision, Decider::Outsider(record.place)).place;
        Ok(Some(self.revise(record, decision, place, None)))
    }

    /// Whether another transaction owns the resource that has this id where `record` publishes. An id is unique only
    /// in its collection, such as one repository's issues, which several operations and account names can share.
    pub async fn is_anothers(&self, record: &Record, resource_id: &str) -> Result<bool, Unavailable> {
        let locate = async |record: &Record| {
            let intent = &record.head.intent;
            let params = intent.params_with(record.transaction.inputs()).unwrap_or_default();
            let place = ListPlace { operation: intent.operation.clone(), params };
            let account = self.load_account(&LaneId::of(intent)).await?;
            let address = account.and_then(|account| account.adapter.address_of(&place, resource_id));
            Ok::<_, Unavailable>((address, (intent.provider.clone(), place)))
        };
        let (address, place) = locate(record).await?;
        for other in self.store.bound_to(resource_id).await? {
            // A read-back refuses another account's resource by itself.
            let is_rival = other.id != record.id
                && other.head.account_id == record.head.account_id
                && other.transaction.owns_its_resource();
            if is_rival {
                let is_same = match (address, locate(&other).await?) {
                    (Some(ours), (Some(theirs), _)) => ours == theirs,
                    (_, (_, their_place)) => place == their_place,
                };
                if is_same {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

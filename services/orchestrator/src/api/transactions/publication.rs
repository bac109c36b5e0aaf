//! A publication: the transactions that `after`, `inputs` and changes tie together.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::future::try_join_all;
use pubtx_engine::{Record, Store, TxId, Unavailable};
use pubtx_machine::{Observation, Phase};
use pubtx_proto::{self as pb, MAX_STOPPED_STEPS};
use tonic::Status;

use crate::api::errors::{invalid, unavailable, version_changed};
use crate::api::{Api, require_owner_or_actor};
use crate::callers::Caller;

const MAX_SHOWN: usize = 1000;
const CANCELS_AT_ONCE: usize = 64;

impl Api {
    pub async fn publication(
        &self,
        caller: &Caller,
        request: pb::GetPublicationRequest,
    ) -> Result<pb::GetPublicationResponse, Status> {
        let start = self.visible(caller, &request.publish_transaction_id).await?;
        let (steps, truncated) = self.steps_around(start, MAX_SHOWN).await.map_err(unavailable)?;
        let unfinished = Vec::from_iter(steps.iter().filter(|step| step.transaction.phase() != Phase::Final));
        Ok(pb::GetPublicationResponse {
            cancellable: !unfinished.is_empty()
                && unfinished.iter().all(|step| caller.may_cancel(&step.head.intent)),
            steps: self.all_shown(caller, &steps).await?,
            truncated,
            version: steps.iter().map(|step| step.version).sum(),
        })
    }

    pub async fn cancel_publication(
        &self,
        caller: &Caller,
        request: pb::CancelPublicationRequest,
    ) -> Result<pb::CancelPublicationResponse, Status> {
        let pb::CancelPublicationRequest { publish_transaction_id, expected_version, names } = request;
        let mut steps = self.chosen_steps(caller, &publish_transaction_id, names.as_ref()).await?;
        if names.is_some() {
            self.cancel_all(caller, &mut steps).await?;
            let steps = steps.iter().map(|step| self.view_in_brief(caller, step)).collect();
            return Ok(pb::CancelPublicationResponse { steps, truncated: false });
        }
        let ids = Vec::from_iter(steps.iter().map(|step| step.id));
        steps.retain(|step| step.transaction.phase() != Phase::Final);
        // A repeat finds nothing left to cancel, and so needs no version.
        if expected_version != 0 && steps.iter().any(|step| !step.transaction.cancel_requested()) {
            let request =
                pb::GetPublicationRequest { publish_transaction_id: publish_transaction_id.clone() };
            let version = self.publication(caller, request).await?.version;
            if version != expected_version {
                return Err(version_changed("the publication", version));
            }
        }
        self.cancel_all(caller, &mut steps).await?;
        // Finding the steps again would take two reads for each.
        if ids.len() <= MAX_SHOWN {
            let steps = self.ledger.load_many(&ids).await.map_err(unavailable)?;
            return Ok(pb::CancelPublicationResponse {
                steps: self.all_shown(caller, &steps).await?,
                truncated: false,
            });
        }
        let pb::GetPublicationResponse { steps, truncated, .. } =
            self.publication(caller, pb::GetPublicationRequest { publish_transaction_id }).await?;
        Ok(pb::CancelPublicationResponse { steps, truncated })
    }

    /// All that are tied to one transaction, or else those that are named, in order.
    pub(in crate::api) async fn chosen_steps(
        &self,
        caller: &Caller,
        id: &str,
        names: Option<&pb::StepNames>,
    ) -> Result<Vec<Record>, Status> {
        if let Some(names) = names {
            if !id.is_empty() {
                return Err(invalid("names", "and publish_transaction_id cannot both be set"));
            }
            return Ok(in_order(self.named_steps(caller, names).await?));
        }
        let start = self.visible(caller, id).await?;
        let (steps, is_truncated) = self.steps_around(start, MAX_STOPPED_STEPS).await.map_err(unavailable)?;
        if is_truncated {
            let problem = format!(
                "is of more than {MAX_STOPPED_STEPS} steps, so nothing was done; cancel the steps that the others wait for"
            );
            return Err(invalid("publish_transaction_id", problem));
        }
        Ok(steps)
    }

    /// Leaves each as it is after its cancel.
    pub(in crate::api) async fn cancel_all(
        &self,
        caller: &Caller,
        steps: &mut [Record],
    ) -> Result<(), Status> {
        let mut unfinished =
            Vec::from_iter(steps.iter_mut().filter(|step| step.transaction.phase() != Phase::Final));
        for step in &unfinished {
            require_owner_or_actor(caller, &step.head.intent)?;
        }
        let cancel = Observation::Cancel { by: caller.name.clone() };
        // The last step is cancelled first, or an earlier one that ends meanwhile could release it.
        unfinished.reverse();
        for group in unfinished.chunks_mut(CANCELS_AT_ONCE) {
            let cancels =
                Vec::from_iter(group.iter().map(|step| self.engine.intervene(step.id, &cancel, None)));
            let cancelled = try_join_all(cancels).await.map_err(|error| self.not_done(caller, error))?;
            for (step, cancelled) in group.iter_mut().zip(cancelled) {
                **step = Arc::unwrap_or_clone(cancelled);
            }
        }
        Ok(())
    }

    /// Follows prerequisites and dependents outwards from `start`. Gives up to `limit` steps in order, and whether
    /// there are more.
    async fn steps_around(&self, start: Record, limit: usize) -> Result<(Vec<Record>, bool), Unavailable> {
        let mut names = BTreeSet::from([start.head.intent.intent_id.clone()]);
        let (scope, mut ids, mut steps) =
            (start.head.intent.scope.clone(), BTreeSet::from([start.id]), vec![start]);
        let mut done = 0;
        while done < steps.len() && steps.len() <= limit {
            let unseen: Vec<_> = steps[done]
                .head
                .intent
                .prerequisites()
                .into_iter()
                .filter(|name| !names.contains(*name))
                .collect();
            let mut found =
                if unseen.is_empty() { Vec::new() } else { self.ledger.find_many(&scope, &unseen).await? };
            let mut dependents = self.ledger.all_dependents(&steps[done], TxId(0), limit + 1).await?;
            dependents.retain(|id| !ids.contains(id));
            if !dependents.is_empty() {
                found.extend(self.ledger.load_many(&dependents).await?);
            }
            found.retain(|step| step.head.intent.scope == scope && ids.insert(step.id));
            names.extend(found.iter().map(|step| step.head.intent.intent_id.clone()));
            steps.append(&mut found);
            done += 1;
        }
        let is_truncated = steps.len() > limit;
        steps.truncate(limit);
        Ok((in_order(steps), is_truncated))
    }
}

/// Sorts by id, which is the order of acceptance. Replicas' clocks can differ, so a step whose id is below a
/// prerequisite's is moved behind it.
fn in_order(mut steps: Vec<Record>) -> Vec<Record> {
    steps.sort_by_key(|step| step.id);
    let mut ranks: BTreeMap<_, _> =
        steps.iter().map(|step| (step.head.intent.intent_id.clone(), step.id.0)).collect();
    let mut is_settled = false;
    while !is_settled {
        is_settled = true;
        for intent in steps.iter().map(|step| &step.head.intent) {
            let floor = intent
                .prerequisites()
                .into_iter()
                .filter_map(|name| ranks.get(name))
                .max()
                .map_or(0, |rank| rank + 1);
            if let Some(rank) = ranks.get_mut(&intent.intent_id).filter(|rank| **rank < floor) {
                *rank = floor;
                is_settled = false;
            }
        }
    }
    steps.sort_by_key(|step| ranks.get(&step.head.intent.intent_id).copied());
    steps
}

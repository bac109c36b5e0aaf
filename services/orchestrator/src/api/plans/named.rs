//! The recorded steps that a caller names, to cancel or withdraw them.

use std::collections::BTreeSet;

use pubtx_contract::{Series, step_of};
use pubtx_engine::{Record, Store};
use pubtx_ledger::{Filter, Order};
use pubtx_machine::Phase;
use pubtx_proto::{self as pb, MAX_STOPPED_STEPS};
use tonic::Status;

use crate::api::errors::{invalid, unavailable};
use crate::api::{Api, check};
use crate::callers::Caller;

/// Before ledger format 9, this named the step of an intent whose id came from a glob.
pub(super) const STEP_LABEL: &str = "pubtx.step";

impl Api {
    /// With their earlier revisions that have had an effect, and their unfinished edits and withdrawals.
    pub(in crate::api) async fn named_steps(
        &self,
        caller: &Caller,
        names: &pb::StepNames,
    ) -> Result<Vec<Record>, Status> {
        let too_many = || {
            invalid("names", format!("stand for more than {MAX_STOPPED_STEPS} steps, so nothing was done"))
        };
        check::id("names.plan", &names.plan)?;
        if names.steps.len() > MAX_STOPPED_STEPS {
            return Err(too_many());
        }
        let mut wanted = BTreeSet::from_iter(names.steps.iter().filter(|name| check::is_id(name)).cloned());
        if !names.plan.is_empty() {
            let more = self.steps_under(caller, names, &wanted).await?;
            wanted.extend(more);
        }
        let wanted = Vec::from_iter(wanted.iter().map(String::as_str));
        let found = self.engine.revisions(&caller.scope, &wanted).await.map_err(unavailable)?;
        if found.len() > MAX_STOPPED_STEPS {
            return Err(too_many());
        }
        let mut steps = Vec::from_iter(found.values().flat_map(|revisions| revisions.that_matter()).cloned());
        let published = Vec::from_iter(
            steps
                .iter()
                .filter(|step| step.transaction.is_published())
                .map(|step| &*step.head.intent.intent_id),
        );
        let edits = self.engine.series(&caller.scope, Series::Edit, &published).await.map_err(unavailable)?;
        steps.extend(edits.into_values().flatten().filter(|edit| edit.transaction.phase() != Phase::Final));
        steps.extend(self.own_withdrawals(&caller.scope, &Vec::from_iter(&steps)).await?);
        steps.sort_by_key(|step| step.id);
        steps.dedup_by_key(|step| step.id);
        Ok(steps)
    }

    /// The unfinished withdrawals that make room for these revisions. Each must move, and stop, with its own.
    pub(super) async fn own_withdrawals(
        &self,
        scope: &str,
        revisions: &[&Record],
    ) -> Result<Vec<Record>, Status> {
        let names = Vec::from_iter(
            revisions.iter().flat_map(|one| one.head.intent.own_withdrawals()).map(String::as_str),
        );
        let mut found = Vec::new();
        for page in names.chunks(pb::MAX_BATCH_REQUESTS) {
            found.extend(self.ledger.find_many(scope, page).await.map_err(unavailable)?);
        }
        found.retain(|one| one.transaction.phase() != Phase::Final);
        Ok(found)
    }

    /// The plan's steps whose names go on from one of `wanted`. A glob may have matched other files when they were recorded.
    async fn steps_under(
        &self,
        caller: &Caller,
        names: &pb::StepNames,
        wanted: &BTreeSet<String>,
    ) -> Result<BTreeSet<String>, Status> {
        let members = self.ledger.plan_members(&caller.scope, &names.plan).await.map_err(unavailable)?;
        let is_wanted = |name: &&str| {
            names.steps.is_empty() || name.match_indices('/').any(|(end, _)| wanted.contains(&name[..end]))
        };
        let mut steps =
            BTreeSet::from_iter(members.iter().map(|id| step_of(id)).filter(is_wanted).map(str::to_owned));
        let members = BTreeSet::from_iter(&members);
        for name in wanted.iter().filter(|name| !members.contains(name)).take(pb::MAX_BATCH_REQUESTS) {
            let labels = [(STEP_LABEL.into(), name.clone())].into();
            let filter = Filter { scope: Some(caller.scope.clone()), labels, ..Filter::default() };
            let page = self
                .ledger
                .record_page(&filter, Order::OldestFirst, None, MAX_STOPPED_STEPS)
                .await
                .map_err(unavailable)?;
            let intents = page.records.iter().map(|record| &record.head.intent);
            let is_made_up = |id: &str| Series::Edit.name_in(id).or(Series::Withdrawal.name_in(id)).is_some();
            steps.extend(
                intents
                    .filter(|intent| !is_made_up(&intent.intent_id))
                    .map(|intent| intent.intent_id.clone()),
            );
        }
        Ok(steps)
    }
}

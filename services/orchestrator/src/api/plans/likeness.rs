//! Steps that are too much alike: two that want one name, and a new one that equals a dropped one.

use std::collections::{HashMap, HashSet};

use pubtx_contract::{Intent, Target, fingerprint, step_of};
use pubtx_engine::{Checked, Record, Store};
use pubtx_machine::{Effect, Outcome};
use pubtx_proto::step_result::Action;
use tonic::Status;

use super::compare::blocked;
use super::steps::{Plan, Step};
use super::verdict::Verdict;
use crate::api::Api;
use crate::api::errors::unavailable;
use crate::api::publishing::checking::Origin;

/// A digest of target and content, which leaves out every intent id. The ledger keeps it.
pub(super) fn content_of(intent: &Intent) -> i64 {
    let fixed = [&intent.provider, &intent.account, &intent.operation, &intent.payload_hash];
    let params = intent.params.iter().flat_map(|(name, value)| [name, value]);
    let files = intent.files.values().flat_map(|file| [&file.digest, &file.name]);
    fingerprint(fixed.into_iter().chain(params).chain(files).map(String::as_bytes)).cast_signed()
}

fn name_of(member: &Checked) -> Option<u64> {
    member.contract().ok().flatten()?.name
}

/// Each member comes with the place of its step. The first to have a name keeps it.
fn refuse_later_namesakes<'a>(members: impl Iterator<Item = &'a (usize, Checked)>, verdicts: &mut [Verdict]) {
    let mut owners = HashMap::new();
    for (place, member) in members {
        let Some(name) = name_of(member) else {
            continue;
        };
        let intent = &member.head().intent;
        // The name was worked out with stand-ins, so what fills them in is a part of it.
        let is_part = |target: &Target| matches!(target, Target::Param(_)) || intent.files.is_empty();
        let givers = Vec::from_iter(
            intent
                .inputs
                .iter()
                .filter(|input| is_part(&input.target))
                .map(|input| step_of(&input.intent_id)),
        );
        let first = *owners.entry((&intent.provider, &intent.account, name, givers)).or_insert(*place);
        if first != *place && verdicts[*place].action != Action::Leave {
            let message = format!(
                "it has the same unique name as {}; give each its own, as with ${{file.name}} in a step of several files",
                verdicts[first].step
            );
            verdicts[*place].stop(blocked("", message));
        }
    }
}

impl Api {
    /// `members` are to be recorded. The steps that stay have their names already.
    pub(super) async fn refuse_namesakes(
        &self,
        plan: &Plan<'_>,
        members: &[(usize, Checked)],
        verdicts: &mut [Verdict],
    ) -> Result<(), Status> {
        let named = members.iter().filter(|(_, member)| name_of(member).is_some());
        let operations = HashSet::<_>::from_iter(named.map(|(_, member)| &member.head().intent.operation));
        let stays = |(place, step): &(usize, &Step)| {
            let has_it = |one: &Record| {
                !matches!(one.transaction.outcome(), Outcome::NotPublished | Outcome::Withdrawn)
            };
            verdicts[*place].action == Action::Leave
                && operations.contains(&step.request.operation)
                && step.current().is_some_and(has_it)
        };
        let (places, requests): (Vec<_>, Vec<_>) = plan
            .steps
            .iter()
            .enumerate()
            .filter(stays)
            .map(|(place, step)| (place, step.request.clone()))
            .unzip();
        let (checked, ()) = self
            .check_all(Origin { validate_only: true, ..plan.origin.clone() }, requests, Vec::new(), ())
            .await?;
        let staying = Vec::from_iter(
            places.into_iter().zip(checked).filter_map(|(place, one)| Some((place, one.ok()?))),
        );
        refuse_later_namesakes(staying.iter().chain(members), verdicts);
        Ok(())
    }

    /// A spreadsheet rewrites ids, as from 007 to 7, and people rename steps. Either would publish the same thing again.
    pub(super) async fn refuse_renamed(
        &self,
        plan: &Plan<'_>,
        verdicts: &mut [Verdict],
    ) -> Result<(), Status> {
        let new = Vec::from_iter(
            verdicts.iter().filter(|verdict| verdict.action == Action::Record).map(|verdict| verdict.content),
        );
        if plan.asked.keep || new.is_empty() {
            return Ok(());
        }
        let alike =
            self.ledger.plan_members_with(plan.scope(), &plan.name, &new).await.map_err(unavailable)?;
        let dropped =
            Vec::from_iter(alike.iter().map(String::as_str).filter(|intent_id| !plan.has(intent_id)));
        if dropped.is_empty() {
            return Ok(());
        }
        let rows = self.ledger.plan_steps(plan.scope(), &dropped).await.map_err(unavailable)?;
        let mut public = HashMap::new();
        for record in self.ledger.find_many(plan.scope(), &dropped).await.map_err(unavailable)? {
            let (transaction, intent) = (&record.transaction, &record.head.intent);
            let is_public = match record.finding {
                Some(found) if found.has_copies => true,
                Some(found) if found.leaves_nothing() => false,
                _ => transaction.effect() != Effect::None && record.outcome() != Outcome::Withdrawn,
            };
            if let Some(row) = rows
                .get(&intent.intent_id)
                .filter(|_| is_public && intent.change.is_none() && !transaction.is_harmless_upload())
            {
                public.insert(row.content, step_of(&intent.intent_id).to_owned());
            }
        }
        for verdict in verdicts.iter_mut().filter(|verdict| verdict.action == Action::Record) {
            if let Some(twin) = public.get(&verdict.content) {
                let message = format!(
                    "the same was published as {twin:?}, which is gone from the plan; give it that name again, or pass --keep to publish a second one"
                );
                verdict.stop(blocked("publish_intent_id", message));
            }
        }
        Ok(())
    }
}

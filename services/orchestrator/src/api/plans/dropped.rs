//! What would go out, be cancelled or stay published, although the plan does not say so.

use std::collections::{BTreeMap, BTreeSet};

use pubtx_contract::{Series, step_of};
use pubtx_engine::{Record, Store, TxId};
use pubtx_machine::{Effect, Found, Observation, Outcome, Phase};
use pubtx_proto as pb;
use pubtx_proto::step_result::Action;
use pubtx_words as words;
use tonic::Status;

use super::steps::Plan;
use super::verdict::Verdict;
use crate::api::Api;
use crate::api::errors::{ErrorReason, unavailable};

const MAX_PUBLISHED_NAMED: usize = 100;

fn verdict_on(plan: &Plan<'_>, record: &Record, problem: Option<String>) -> Verdict {
    let mut verdict = Verdict {
        step: step_of(&record.head.intent.intent_id).to_owned(),
        action: Action::Leave,
        shown: Some(record.clone()),
        ..Verdict::default()
    };
    if plan.asked.prune {
        let by = plan.origin.caller.name.clone();
        let is_unsent = record.transaction.effect() == Effect::None;
        verdict.action = Action::Cancel;
        verdict.remarks.extend(
            (!is_unsent)
                .then(|| format!("it gets no more sends, but may be published already; see {}", record.id)),
        );
        verdict.edits.push((
            record.id,
            if is_unsent {
                Observation::Supersede { successor: None, by }
            } else {
                Observation::Cancel { by }
            },
        ));
    } else if let Some(problem) = problem {
        verdict.stop(ErrorReason::StepDropped.status(problem, []));
    }
    verdict
}

impl Api {
    /// The plan's steps that it no longer has, and that may still be sent.
    pub(super) async fn dropped(&self, plan: &Plan<'_>) -> Result<Vec<Verdict>, Status> {
        if plan.asked.continues {
            return Ok(Vec::new());
        }
        let mut gone = self.ledger.unfinished_of_plan(plan.scope(), &plan.name).await.map_err(unavailable)?;
        // An edit or a withdrawal that pubtx has named is no step.
        gone.retain(|(intent_id, is_member)| {
            !plan.has(intent_id) && (*is_member || !intent_id[plan.name.len()..].contains('#'))
        });
        let is_all_new = plan.asked.joins_plan
            && !plan.steps.is_empty()
            && plan.steps.iter().all(|step| step.recorded.is_none());
        let advice = if is_all_new {
            "if it is from another file of the same name, rename this one; otherwise --prune cancels it, and \
             --keep lets it go out"
        } else {
            "--prune cancels it, and --keep lets it go out"
        };
        let mut verdicts = Vec::new();
        for page in gone.chunks(pb::MAX_BATCH_REQUESTS) {
            let names = Vec::from_iter(page.iter().map(|(intent_id, _)| &**intent_id));
            for record in self.ledger.find_many(plan.scope(), &names).await.map_err(unavailable)? {
                let transaction = &record.transaction;
                if transaction.phase() != Phase::Final
                    && !transaction.cancel_requested()
                    && transaction.effect() != Effect::Reported
                {
                    let time = record
                        .schedule()
                        .send_after
                        .map(|time| words::utc(time, " at %F %T UTC"))
                        .unwrap_or_default();
                    let problem = format!("it is gone from the plan, and would still go out{time}; {advice}");
                    let mut verdict = verdict_on(plan, &record, (!plan.asked.keep).then_some(problem));
                    for withdrawal in self.own_withdrawals(plan.scope(), &[&record]).await? {
                        verdict.edits.extend(verdict_on(plan, &withdrawal, None).edits);
                    }
                    verdicts.push(verdict);
                }
            }
        }
        verdicts.sort_by(|one, other| one.step.cmp(&other.step));
        Ok(verdicts)
    }

    /// The published steps that the plan no longer has, once its caller has said what becomes of the unsent ones.
    pub(super) async fn left_published(&self, plan: &Plan<'_>) -> Result<Vec<pb::PublishedStep>, Status> {
        let mut steps = Vec::new();
        if plan.asked.continues || !(plan.asked.prune || plan.asked.keep) {
            return Ok(steps);
        }
        let members = self.ledger.plan_members(plan.scope(), &plan.name).await.map_err(unavailable)?;
        let mut gone = Vec::from_iter(members.iter().map(String::as_str).filter(|id| !plan.has(id)));
        gone.sort_unstable();
        let is_public = |one: &Record| {
            let transaction = &one.transaction;
            matches!(one.outcome(), Outcome::Published | Outcome::Unconfirmed)
                && !one.finding.is_some_and(Found::leaves_nothing)
                && transaction.change_kind().is_none()
                && !transaction.is_harmless_upload()
        };
        for page in gone.chunks(pb::MAX_BATCH_REQUESTS) {
            if steps.len() == MAX_PUBLISHED_NAMED || plan.needs_other_steps() {
                break;
            }
            let records = self.ledger.find_many(plan.scope(), page).await.map_err(unavailable)?;
            let mut oldest_first = Vec::from_iter(&records);
            oldest_first.sort_by_key(|one| one.id);
            let newest = BTreeMap::from_iter(
                oldest_first.iter().map(|one| (step_of(&one.head.intent.intent_id), one.id)),
            );
            // A later revision has made the look that this one missed.
            let is_superseded = |one: &Record| {
                one.may_have_earlier_copy() && newest[step_of(&one.head.intent.intent_id)] != one.id
            };
            let outcomes = BTreeMap::from_iter(
                records
                    .iter()
                    .filter(|one| is_public(one) && !is_superseded(one))
                    .map(|one| (&*one.head.intent.intent_id, one.outcome())),
            );
            let public = Vec::from_iter(outcomes.keys().copied().take(MAX_PUBLISHED_NAMED - steps.len()));
            let earlier =
                self.engine.series(plan.scope(), Series::Withdrawal, &public).await.map_err(unavailable)?;
            for intent_id in public {
                let earlier = earlier.get(intent_id).map_or(&[][..], Vec::as_slice);
                let (withdrawal, standing) = self.withdrawal_of(intent_id, earlier, &Default::default());
                if standing.is_some_and(|one| one.transaction.phase() == Phase::Active) {
                    continue;
                }
                let unconfirmed = outcomes[intent_id] == Outcome::Unconfirmed;
                let can_withdraw =
                    !unconfirmed && matches!(self.obstacle_to(plan.origin, &withdrawal).await, Ok(None));
                steps.push(pb::PublishedStep {
                    step: step_of(intent_id).to_owned(),
                    can_withdraw,
                    unconfirmed,
                });
            }
        }
        Ok(steps)
    }

    /// The intents that wait for one which gives way, and are not replaced along with it. They would end as cancelled.
    pub(super) async fn stranded(
        &self,
        plan: &Plan<'_>,
        verdicts: &[&Verdict],
    ) -> Result<Vec<Verdict>, Status> {
        let edits = verdicts.iter().flat_map(|verdict| &verdict.edits);
        let mut ending = BTreeSet::from_iter(
            edits.filter(|(_, edit)| !matches!(edit, Observation::Move { .. })).map(|(id, _)| *id),
        );
        let mut stranded = Vec::new();
        for verdict in
            verdicts.iter().filter(|verdict| matches!(verdict.action, Action::Replace | Action::Cancel))
        {
            let Some(replaced) = verdict.shown.as_ref().filter(|one| one.transaction.phase() != Phase::Final)
            else {
                continue;
            };
            let waiting = self
                .ledger
                .dependents(replaced, &[], TxId(0), pb::MAX_BATCH_REQUESTS)
                .await
                .map_err(unavailable)?;
            for record in waiting.records {
                let (intent_id, step) = (&record.head.intent.intent_id, &verdict.step);
                if ending.contains(&record.id) || plan.has_elsewhere(intent_id) {
                    continue;
                }
                ending.insert(record.id);
                stranded.push(if verdict.action == Action::Cancel && plan.has(intent_id) {
                    let problem = format!(
                        "it waits for {step}, which is gone from the plan; take it out too, or have it wait \
                         no longer"
                    );
                    Verdict {
                        step: step_of(intent_id).to_owned(),
                        problem: Some(ErrorReason::StepDropped.status(problem, [])),
                        ..Verdict::default()
                    }
                } else {
                    let problem = format!(
                        "it waits for {step}, which is to be replaced, and is not a later step of the plan; \
                         --prune cancels it"
                    );
                    verdict_on(plan, &record, Some(problem))
                });
            }
        }
        Ok(stranded)
    }
}

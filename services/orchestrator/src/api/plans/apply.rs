//! ApplyPlan.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use pubtx_engine::{BatchError, Checked, Interest, SubmitError, Watch};
use pubtx_ledger::PlanStep;
use pubtx_proto as pb;
use pubtx_proto::step_result::Action;
use tonic::Status;

use super::likeness::content_of;
use super::steps::Plan;
use super::verdict::Verdict;
use crate::api::errors::{invalid, not_submitted, too_many_steps, unavailable};
use crate::api::publishing::checking::{Origin, references};
use crate::api::publishing::follow::Waits;
use crate::api::{Api, Arrival, check, view};

/// How often the plan is compared anew because a send or another call has come between.
const MAX_COMPARISONS: usize = 4;
const MAX_FORMER_NAMES: usize = 64;

/// The call's part of the server's limits, which all of its work shares.
pub(super) type Allowance = Arc<Mutex<Box<dyn Send>>>;

fn check_request(asked: &pb::ApplyPlanRequest) -> Result<(), Status> {
    check::required("plan", &asked.plan)?;
    if asked.steps.len() > pb::MAX_BATCH_REQUESTS {
        return Err(too_many_steps("steps"));
    }
    if asked.prune && asked.keep {
        return Err(invalid("prune", "and keep cannot both be set"));
    }
    let mut seen = BTreeSet::new();
    for (place, step) in asked.steps.iter().enumerate() {
        let field = |name: &str| format!("steps[{place}].{name}");
        let request = step.request.as_ref().ok_or_else(|| invalid(&field("request"), "is required"))?;
        if request.wait.is_some() || request.patience.is_some() || request.validate_only {
            return Err(invalid(
                &field("request"),
                "has wait, patience or validate_only, which are for the whole plan",
            ));
        }
        if !seen.insert(&request.publish_intent_id) {
            return Err(invalid(&field("request.publish_intent_id"), "is that of an earlier step"));
        }
        if step.former_names.len() > MAX_FORMER_NAMES {
            return Err(invalid(&field("former_names"), format!("has more than {MAX_FORMER_NAMES} entries")));
        }
        check::id(&field("send_after_text"), &step.send_after_text)?;
        check::id(&field("send_before_text"), &step.send_before_text)?;
    }
    Ok(())
}

/// By intent id, for the steps that the ledger does not have under this plan as they are.
fn rows_to_write(plan: &Plan<'_>, verdicts: &[Verdict]) -> Vec<(String, PlanStep)> {
    let rows = plan.steps.iter().zip(verdicts).filter_map(|(step, verdict)| {
        let row = PlanStep {
            plan: plan.name.clone(),
            content: verdict.content,
            relative_times: step.relative_times.clone(),
        };
        let is_known = step.row.as_ref() == Some(&row)
            && step.current().is_some_and(|one| one.head.intent.intent_id == verdict.intent_id);
        (!is_known).then(|| (verdict.intent_id.clone(), row))
    });
    rows.collect()
}

impl Api {
    pub async fn apply_plan(
        &self,
        arrival: Arrival,
        asked: pb::ApplyPlanRequest,
    ) -> Result<pb::ApplyPlanResponse, Status> {
        let Arrival { caller, trace, answer_by, allowance } = arrival;
        let waits = Waits::of(asked.wait, asked.patience, answer_by)?;
        check_request(&asked)?;
        let (origin, allowance) =
            (Origin { caller, trace, validate_only: asked.validate_only }, Arc::new(Mutex::new(allowance)));
        for _ in 0..MAX_COMPARISONS {
            let plan = self.plan_of(&origin, &asked).await?;
            let (mut verdicts, mut dropped) = (self.compare(&plan).await?, self.dropped(&plan).await?);
            let stranded = self.stranded(&plan, &Vec::from_iter(verdicts.iter().chain(&dropped))).await?;
            dropped.retain(|verdict| stranded.iter().all(|other| other.step != verdict.step));
            dropped.extend(stranded);
            let members = self.check_verdicts(&origin, &mut verdicts, &allowance).await?;
            self.refuse_namesakes(&plan, &members, &mut verdicts).await?;
            self.refuse_renamed(&plan, &mut verdicts).await?;
            let published_steps = self.left_published(&plan).await?;

            if plan.needs_other_steps() {
                return Ok(pb::ApplyPlanResponse { needs_other_steps: true, ..Default::default() });
            }

            let stopped = verdicts.iter().chain(&dropped).any(|verdict| verdict.problem.is_some());
            let rows = rows_to_write(&plan, &verdicts);
            let is_left = |verdict: &Verdict| verdict.action == Action::Leave && verdict.edits.is_empty();
            let unchanged = !stopped
                && members.is_empty()
                && rows.is_empty()
                && verdicts.iter().chain(&dropped).all(is_left);
            let view = |verdict: &Verdict| {
                verdict.shown.as_ref().map(|record| self.view_in_brief(&origin.caller, record))
            };
            let shown = if stopped || asked.validate_only {
                (verdicts.iter().map(view).collect(), false, Vec::new())
            } else {
                // The rows are written before the commit, so that no crash leaves a step which its plan cannot find.
                self.ledger.put_plan_steps(plan.scope(), rows).await.map_err(unavailable)?;
                let Some(watches) =
                    self.carry_out(&origin, &verdicts, &dropped, members, allowance.clone()).await?
                else {
                    continue;
                };
                *allowance.lock() = Box::new(());
                let rest = self.follow(&origin.caller, watches, waits, true).await?;
                (Vec::from_iter(rest.transactions.into_iter().map(Some)), rest.at_rest, rest.blockers)
            };
            let (transactions, at_rest, blockers) = shown;
            return Ok(pb::ApplyPlanResponse {
                stopped,
                plan: plan.name,
                steps: verdicts
                    .into_iter()
                    .zip(transactions)
                    .map(|(verdict, one)| verdict.into_result(one))
                    .collect(),
                dropped_steps: dropped
                    .into_iter()
                    .map(|verdict| {
                        let before = view(&verdict);
                        verdict.into_result(before)
                    })
                    .collect(),
                at_rest,
                blockers,
                unchanged,
                published_steps,
                needs_other_steps: false,
            });
        }
        Err(not_submitted(SubmitError::Overtaken))
    }

    /// Checks all that the verdicts would record, and stops each that has a fault of its own. Gives those that pass, with
    /// the places of their verdicts.
    pub(super) async fn check_verdicts(
        &self,
        origin: &Origin,
        verdicts: &mut [Verdict],
        allowance: &Allowance,
    ) -> Result<Vec<(usize, Checked)>, Status> {
        let (mut requests, mut additions, mut origins) = (Vec::new(), Vec::new(), Vec::new());
        for (place, verdict) in verdicts.iter_mut().enumerate() {
            for (mut request, added) in std::mem::take(&mut verdict.requests) {
                let named = Vec::from_iter(
                    references(&mut request).map(|name| name.clone()).chain(added.after.iter().cloned()),
                );
                origins.push((place, request.publish_intent_id.clone(), named));
                requests.push(request);
                additions.push(added);
            }
        }
        let (checked, _) = self.check_all(origin.clone(), requests, additions, allowance.clone()).await?;
        let (mut places, mut members, mut faulty) = (Vec::new(), Vec::new(), HashSet::new());
        for ((place, intent_id, named), checked) in origins.into_iter().zip(checked) {
            match checked {
                // A step that names a faulty one would only be told that the name is unknown.
                _ if named.iter().any(|name| faulty.contains(name)) => _ = faulty.insert(intent_id),
                Err(problem) => {
                    verdicts[place].stop(problem);
                    faulty.insert(intent_id);
                }
                Ok(member) => {
                    places.push(place);
                    members.push(member);
                }
            }
        }
        let faults = self.engine.vet_all(&members).await.map_err(unavailable)?;
        for ((place, member), fault) in places.iter().zip(&members).zip(faults) {
            let verdict = &mut verdicts[*place];
            if verdict.action == Action::Record {
                verdict.content = content_of(&member.head().intent);
            }
            match fault {
                Err(error) => verdict.stop(not_submitted(error)),
                Ok(()) if origin.validate_only => {
                    verdict.previews.extend(member.preview().map(view::preview))
                }
                Ok(()) => {}
            }
        }
        Ok(places.into_iter().zip(members).collect())
    }

    /// One commit, and then the renewals. Gives a watch for each of `verdicts` that has something to follow; or `None`, with
    /// nothing changed, if the ledger is no longer as it was compared.
    pub(super) async fn carry_out(
        &self,
        origin: &Origin,
        verdicts: &[Verdict],
        dropped: &[Verdict],
        members: Vec<(usize, Checked)>,
        allowance: Allowance,
    ) -> Result<Option<Vec<Watch>>, Status> {
        let watch =
            |verdict: &Verdict| Some(self.engine.watch(verdict.shown.clone()?.into(), Interest::Outcome));
        let mut watches = Vec::from_iter(verdicts.iter().map(watch));
        let edits = Vec::from_iter(verdicts.iter().chain(dropped).flat_map(|verdict| verdict.edits.clone()));
        let (places, members): (Vec<_>, Vec<_>) = members.into_iter().unzip();
        if !(members.is_empty() && edits.is_empty()) {
            let allowance = (allowance, self.reserve_transactions(&origin.caller, &members).await?);
            let submitted = match self.engine.submit_all(members, edits, allowance).await {
                Err(BatchError { error: SubmitError::Overtaken | SubmitError::Differs { .. }, .. }) => {
                    return Ok(None);
                }
                submitted => submitted.map_err(|refusal| not_submitted(refusal.error))?,
            };
            for (place, submitted) in places.into_iter().zip(submitted) {
                watches[place] = Some(submitted.watch);
            }
        }
        let asked_again =
            verdicts.iter().filter(|verdict| matches!(verdict.action, Action::Renew | Action::Withdraw));
        let asked_again = Vec::from_iter(asked_again.filter_map(|verdict| verdict.shown.as_ref()));
        self.renew_spent(&origin.caller, &asked_again).await;
        Ok(Some(watches.into_iter().flatten().collect()))
    }
}

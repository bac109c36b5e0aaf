//! Holds each step against what is recorded of it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use pubtx_contract::{Intent, Series, step_of};
use pubtx_engine::{Record, Revisions, Submission};
use pubtx_machine::{Effect, Observation, Outcome, Phase, Revising, Schedule, Wish};
use pubtx_proto as pb;
use pubtx_proto::step_result::Action;
use pubtx_words as words;
use tonic::Status;

use super::amendment::Published;
use super::likeness::content_of;
use super::steps::{Plan, Step};
use super::verdict::Verdict;
use crate::api::Api;
use crate::api::errors::{ErrorReason, shutting_down, unavailable};
use crate::api::publishing::checking::{Additions, references};
use crate::api::publishing::submission::{schedule, submission};

pub(super) fn blocked(field: &str, message: String) -> Status {
    ErrorReason::DuplicateBlocked.status(message, [("field", field.to_owned())])
}

fn times(schedule: Schedule) -> String {
    let time = |time| words::utc(time, "%F %T UTC");
    let end = schedule.send_before.map(|end| format!(", not after {}", time(end))).unwrap_or_default();
    schedule.send_after.map_or("now".into(), time) + &end
}

/// The harmless uploads that have gone out for steps which now go at another time. The provider may have deleted them by
/// then. One that a step with an effect has used stays.
fn stale_uploads(plan: &Plan<'_>, verdicts: &[Verdict]) -> HashSet<String> {
    let (mut stale, mut used) = (HashSet::new(), HashSet::new());
    for (step, verdict) in plan.steps.iter().zip(verdicts) {
        let givers = step.request.inputs.iter().map(|input| &*input.publish_intent_id);
        if matches!(verdict.action, Action::Move | Action::Replace) {
            stale.extend(givers);
        } else if step.current().is_some_and(|one| one.transaction.effect() != Effect::None) {
            used.extend(givers);
        }
    }
    let is_stale = |step: &&Step| {
        let is_out = |one: &Record| {
            one.transaction.is_harmless_upload() && one.transaction.outcome() == Outcome::Published
        };
        step.current().is_some_and(is_out) && stale.contains(step.name()) && !used.contains(step.name())
    };
    plan.steps.iter().filter(is_stale).map(|step| step.name().to_owned()).collect()
}

/// A step that was taken down stays VERIFIED, so one that is recorded behind it would go out without it.
fn refuse_removed_prerequisite(plan: &Plan<'_>, verdict: &mut Verdict) {
    let Some((request, _)) = verdict.requests.last_mut() else { return };
    let only_looks =
        schedule(request.send_after_time, request.send_before_time).ok() == Some(Schedule::LOOK_ONLY);
    if verdict.action == Action::Amend || request.is_withdrawal() || only_looks {
        return;
    }
    let removed =
        references(request).find(|name| plan.removed.contains(*name)).map(|name| step_of(name).to_owned());
    if let Some(name) = removed {
        let message = format!(
            "it waits for {name}, which was withdrawn or found gone; have it wait no longer, or publish that \
             anew under another step name. Another `name` for the file publishes every step anew"
        );
        verdict.stop(ErrorReason::StepDropped.status(message, []));
    }
}

/// What one pass over the steps knows.
struct Pass<'a, 'p> {
    plan: &'a Plan<'p>,
    /// As [`Plan::leads`], after the steps so far.
    leads: HashMap<String, String>,
    /// By subject, of the steps that are published.
    changes: &'a BTreeMap<String, Vec<Record>>,
    stale_uploads: &'a HashSet<String>,
}

impl Api {
    /// A verdict for each step, in order.
    pub(super) async fn compare(&self, plan: &Plan<'_>) -> Result<Vec<Verdict>, Status> {
        let published =
            plan.steps.iter().filter_map(Step::current).filter(|one| one.transaction.is_published());
        let subjects = BTreeSet::from_iter(published.map(|one| subject_of(&one.head.intent)));
        let changes =
            self.ledger.all_changes(plan.scope(), &Vec::from_iter(subjects)).await.map_err(unavailable)?;
        let verdicts = self.pass(plan, &changes, &HashSet::new()).await?;
        let stale = stale_uploads(plan, &verdicts);
        if stale.is_empty() { Ok(verdicts) } else { self.pass(plan, &changes, &stale).await }
    }

    async fn pass(
        &self,
        plan: &Plan<'_>,
        changes: &BTreeMap<String, Vec<Record>>,
        stale_uploads: &HashSet<String>,
    ) -> Result<Vec<Verdict>, Status> {
        let (mut pass, mut verdicts) =
            (Pass { plan, leads: plan.leads.clone(), changes, stale_uploads }, Vec::new());
        for (place, step) in plan.steps.iter().enumerate() {
            let mut request = step.request.clone();
            if plan.origin.validate_only {
                // An earlier call has only checked its steps.
                request.after.retain(|name| pass.leads.contains_key(name) || !plan.has_elsewhere(name));
            }
            for name in references(&mut request) {
                if let Some(intent_id) = pass.leads.get(name) {
                    name.clone_from(intent_id);
                }
            }
            let mut verdict = Verdict { step: step.name().to_owned(), ..Verdict::default() };
            if let Some(revisions) = &step.recorded {
                self.compare_recorded(&pass, place, revisions, request, &mut verdict).await?;
            } else {
                self.refuse_stale_time(plan, &request, None, &mut verdict);
                verdict.action = Action::Record;
                verdict.intent_id.clone_from(&verdict.step);
                verdict.requests.push((request, Additions::default()));
            }
            refuse_removed_prerequisite(plan, &mut verdict);
            pass.leads.insert(verdict.step.clone(), verdict.intent_id.clone());
            verdicts.push(verdict);
        }
        Ok(verdicts)
    }

    fn refuse_stale_time(
        &self,
        plan: &Plan<'_>,
        request: &pb::PublishRequest,
        recorded: Option<Schedule>,
        verdict: &mut Verdict,
    ) {
        let wanted = schedule(request.send_after_time, request.send_before_time).unwrap_or_default();
        let is_new = recorded.is_none_or(|recorded| recorded.send_after != wanted.send_after);
        if is_new && wanted.is_stale(self.engine.now()) && !plan.asked.allow_past {
            let message = format!(
                "its time, {}, is over a day past; mend that, or pass --allow-past to send it at once",
                times(wanted)
            );
            verdict.stop(ErrorReason::TimePassed.status(message, [("field", "send_after_time".into())]));
        }
    }

    /// The intent that a request would be in the place of `recorded`. The inner error is the request's fault.
    async fn wanted_for(
        &self,
        plan: &Plan<'_>,
        mut request: pb::PublishRequest,
        recorded: &Intent,
    ) -> Result<Result<Submission, Status>, Status> {
        request.publish_intent_id.clone_from(&recorded.intent_id);
        if request.change.is_some() {
            request.provider.clone_from(&recorded.provider);
            request.target_account.clone_from(&recorded.account);
            request.operation.clone_from(&recorded.operation);
            request.params.clone_from(&recorded.params);
        }
        let (caller, bytes) = (plan.origin.caller.clone(), request.payload.len());
        let build = move || submission(&caller, request, Some(&caller.scope), Default::default());
        let mut wanted = self.engine.on_payload(bytes, build).await.ok_or_else(shutting_down)?;
        if let Ok(Submission { head, .. }) = &mut wanted {
            head.intent.after.extend(recorded.own_withdrawals().cloned());
        }
        Ok(wanted)
    }

    async fn compare_recorded(
        &self,
        pass: &Pass<'_, '_>,
        place: usize,
        revisions: &Revisions,
        request: pb::PublishRequest,
        verdict: &mut Verdict,
    ) -> Result<(), Status> {
        let (plan, record) = (pass.plan, revisions.current());
        let (recorded, by) = (&record.head.intent, plan.origin.caller.name.clone());
        verdict.intent_id.clone_from(&recorded.intent_id);
        verdict.shown = Some(record.clone());
        verdict.action = Action::Leave;
        let wanted = match self.wanted_for(plan, request.clone(), recorded).await? {
            Ok(wanted) => wanted,
            Err(problem) => {
                verdict.stop(problem);
                return Ok(());
            }
        };
        verdict.content = content_of(&wanted.head.intent);
        let wish = Wish { intent: &wanted.head.intent, schedule: wanted.head.schedule };
        let is_stale = pass.stale_uploads.contains(&verdict.step);
        let has_earlier_file =
            plan.asked.amend && record.transaction.has_earlier_content() && !recorded.files.is_empty();
        let revising = match self.engine.revising(record, wish) {
            _ if is_stale => Revising::Replace,
            Revising::Amend if has_earlier_file => Revising::Republish,
            revising => revising,
        };
        let fields = || recorded.differences(wish.intent);
        if matches!(revising, Revising::Move | Revising::Replace) {
            // What has ended was not about to go out, so its old time is as stale as a new one.
            let standing = (record.transaction.outcome() != Outcome::NotPublished).then(|| record.schedule());
            self.refuse_stale_time(plan, &request, standing, verdict);
            for withdrawal in self.own_withdrawals(plan.scope(), &[record]).await? {
                let with_it = Wish { intent: &withdrawal.head.intent, schedule: wish.schedule };
                if self.engine.revising(&withdrawal, with_it) == Revising::Move {
                    verdict
                        .edits
                        .push((withdrawal.id, Observation::Move { to: wish.schedule, by: by.clone() }));
                }
            }
            if wish.schedule != record.schedule() && record.schedule() != Schedule::LOOK_ONLY {
                verdict.remarks.extend([
                    format!("- at {}", times(record.schedule())),
                    format!("+ at {}", times(wish.schedule)),
                ]);
            }
        }
        let is_postponed = wish.schedule.send_after.is_some_and(|start| start > self.engine.now());
        if is_postponed && record.transaction.outcome() == Outcome::Published && revising == Revising::Amend {
            verdict.remarks.push("it is published already, so its new time changes nothing".into());
        }
        match revising {
            Revising::Leave => {}
            Revising::Move => {
                verdict.action = Action::Move;
                verdict.edits.push((record.id, Observation::Move { to: wish.schedule, by }));
            }
            Revising::Replace => {
                verdict.action = Action::Replace;
                verdict.remarks.extend(fields().into_iter().map(|field| format!("it differs in {field}")));
                self.revise(plan, revisions, request, verdict).await?;
                if !record.transaction.is_published() {
                    verdict.edits.push((
                        record.id,
                        Observation::Supersede { successor: Some(revisions.next_id()), by },
                    ));
                }
            }
            Revising::Republish if plan.asked.amend => {
                verdict.action = Action::Republish;
                self.revise(plan, revisions, request, verdict).await?;
            }
            Revising::Republish => {
                verdict.stop(blocked(
                    "files",
                    "it was published with another file; --amend withdraws that one and publishes this"
                        .into(),
                ));
            }
            Revising::Amend => {
                let changes = pass.changes.get(subject_of(recorded)).map_or(&[][..], Vec::as_slice);
                self.amend(plan, Published { place, record, changes }, &request, wanted, verdict).await?;
            }
            Revising::Misplaced => {
                let fields = Vec::from_iter(
                    fields().into_iter().filter(|field| !["after", "payload"].contains(field)),
                );
                let first = if recorded.change.is_some() { "" } else { "withdraw it and " };
                let message = format!(
                    "it was published with other {}, which no amendment can change; put that back, or {first}give the step a new name",
                    fields.join(", ")
                );
                verdict.stop(blocked(fields.first().unwrap_or(&""), message));
            }
            Revising::InDoubt => {
                let (id, state) = (record.id, record.transaction.state().name());
                let advice = if record.transaction.phase() == Phase::Active {
                    format!(". Wait for it with `pubtx watch {id}`")
                } else {
                    format!(": {} Resolve it", record.transaction.why().sentence())
                };
                let message = format!(
                    "it has changed, and may be published as it was. {id} is {state}{advice}, and then apply this again"
                );
                verdict.stop(blocked("", message));
            }
        }
        if verdict.action == Action::Leave && verdict.shown.as_ref().is_some_and(|shown| self.is_spent(shown))
        {
            verdict.action = Action::Renew;
        }
        Ok(())
    }

    /// Adds the step's next revision, behind the withdrawal of one that is public.
    async fn revise(
        &self,
        plan: &Plan<'_>,
        revisions: &Revisions,
        mut request: pb::PublishRequest,
        verdict: &mut Verdict,
    ) -> Result<(), Status> {
        let mut additions = Additions { is_revision: true, ..Additions::default() };
        if let Some(public) =
            revisions.public().map(|one| &one.head.intent).filter(|public| public.change.is_none())
        {
            let mut earlier = self
                .engine
                .series(plan.scope(), Series::Withdrawal, &[&public.intent_id])
                .await
                .map_err(unavailable)?;
            let earlier = earlier.remove(&public.intent_id).unwrap_or_default();
            let options = pb::PublishRequest { after: Vec::new(), ..request.clone() };
            let (withdrawal, standing) = self.withdrawal_of(&public.intent_id, &earlier, &options);
            additions.after.insert(withdrawal.publish_intent_id.clone());
            verdict.requests.extend(standing.is_none().then(|| (withdrawal, Additions::default())));
        }
        request.publish_intent_id = revisions.next_id();
        verdict.intent_id.clone_from(&request.publish_intent_id);
        verdict.requests.push((request, additions));
        Ok(())
    }
}

/// The create whose resource it makes or changes.
pub(super) fn subject_of(intent: &Intent) -> &str {
    intent.change.as_ref().map_or(&intent.intent_id, |change| &change.subject)
}

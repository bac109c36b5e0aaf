//! WithdrawPublication, and the ids of the withdrawals that pubtx names itself.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use pubtx_contract::{ChangeKind, Series, step_of};
use pubtx_engine::{Record, Store, SubmitError};
use pubtx_machine::{EarlierCopy, Effect, Outcome, Phase};
use pubtx_proto as pb;
use pubtx_proto::step_result::Action;
use tonic::Status;

use super::apply::Allowance;
use super::verdict::Verdict;
use super::withdrawal_order::Order;
use crate::api::errors::{ErrorReason, invalid, not_submitted, refused, unavailable};
use crate::api::publishing::checking::{Additions, Origin};
use crate::api::{Api, Arrival, check, wire};
use crate::callers::Caller;

fn stays(message: &str) -> Status {
    ErrorReason::ActionNotAllowed.status(message, [])
}

/// Whether an audit has found it there again, so that a repeat of its withdrawal must not say that it is gone.
fn is_back(subject: &Record) -> bool {
    subject.transaction.outcome() == Outcome::Withdrawn && subject.outcome() != Outcome::Withdrawn
}

/// A name also stands for the steps `NAME/...`.
fn unrecorded(mut names: Vec<String>, steps: &[Record]) -> Vec<String> {
    let mut recorded = BTreeSet::new();
    for id in steps.iter().map(|step| &*step.head.intent.intent_id) {
        recorded.extend(id.match_indices('/').map(|(end, _)| &id[..end]).chain([id, step_of(id)]));
    }
    names.retain(|name| !recorded.contains(name.as_str()));
    names
}

fn found_public(step: &Record, message: &str) -> Verdict {
    Verdict {
        step: step.head.intent.intent_id.clone(),
        problem: Some(stays(message)),
        shown: Some(step.clone()),
        ..Verdict::default()
    }
}

fn may_stay(step: &Record, copy: EarlierCopy) -> Verdict {
    let message = match copy {
        EarlierCopy::NotLookedFor => {
            "this ledger is new, and could not look for an earlier run's copy. Run `apply --withdraw` with the \
             content that was first published, once the provider can be read and the steps before it are found"
        }
        EarlierCopy::NotFound => {
            "this ledger is new, and has not found it. If an earlier run published it with other content, withdraw \
             the file as it was then"
        }
    };
    Verdict {
        step: step_of(&step.head.intent.intent_id).to_owned(),
        problem: Some(ErrorReason::LedgerTooYoung.status(message, [])),
        shown: Some(step.clone()),
        ..Verdict::default()
    }
}

impl Api {
    /// A request that repeats the subject's latest withdrawal, and that withdrawal. If that has ended unverified or is
    /// scheduled for later than `options` ask, the request takes the next number instead.
    pub(super) fn withdrawal_of<'a>(
        &self,
        subject: &str,
        earlier: &'a [Record],
        options: &pb::PublishRequest,
    ) -> (pb::PublishRequest, Option<&'a Record>) {
        let wanted =
            options.send_after_time.as_ref().map(wire::time).unwrap_or_default().max(self.engine.now());
        let standing = earlier.last().filter(|last| {
            let is_in_time = last.schedule().send_after.is_none_or(|time| time <= wanted);
            last.transaction.is_verified_withdrawal()
                || (last.transaction.phase() != Phase::Final && is_in_time)
        });
        let request = pb::PublishRequest {
            publish_intent_id: Series::Withdrawal
                .next(subject, earlier.len() - usize::from(standing.is_some())),
            change: Some(pb::publish_request::Change::Withdraws(subject.to_owned())),
            after: standing.map_or(options.after.clone(), |standing| {
                standing.head.intent.after.iter().cloned().collect()
            }),
            approval_ref: options.approval_ref.clone(),
            labels: options.labels.clone(),
            execution_budget: options.execution_budget,
            send_after_time: options.send_after_time,
            send_before_time: options.send_before_time,
            ..Default::default()
        };
        (request, standing)
    }

    /// Gives an id to a withdrawal that has none.
    pub(in crate::api) async fn name_withdrawal(
        &self,
        caller: &Caller,
        request: pb::PublishRequest,
    ) -> Result<pb::PublishRequest, Status> {
        let subject = request.subject().unwrap_or_default();
        check::required("withdraws", subject)?;
        let mut earlier =
            self.engine.series(&caller.scope, Series::Withdrawal, &[subject]).await.map_err(unavailable)?;
        let earlier = earlier.remove(subject).unwrap_or_default();
        let (mut named, standing) = self.withdrawal_of(subject, &earlier, &request);
        let is_done = standing.is_some_and(|one| one.transaction.is_verified_withdrawal());
        if is_done
            && self
                .ledger
                .find(&caller.scope, subject)
                .await
                .map_err(unavailable)?
                .as_ref()
                .is_some_and(is_back)
        {
            named.publish_intent_id = Series::Withdrawal.next(subject, earlier.len());
        }
        Ok(pb::PublishRequest { publish_intent_id: named.publish_intent_id, after: named.after, ..request })
    }

    pub async fn withdraw_publication(
        &self,
        arrival: Arrival,
        asked: pb::WithdrawPublicationRequest,
    ) -> Result<pb::WithdrawPublicationResponse, Status> {
        let Arrival { caller, trace, allowance, .. } = arrival;
        let mut steps =
            self.chosen_steps(&caller, &asked.publish_transaction_id, asked.names.as_ref()).await?;
        if steps.iter().any(|step| step.head.intent.scope != caller.scope) {
            return Err(invalid(
                "publish_transaction_id",
                "is another caller's, and only that one can withdraw it",
            ));
        }
        let recorded_count = steps.len() as i32;
        let unrecorded = unrecorded(asked.names.unwrap_or_default().steps, &steps);
        let is_withdrawal = |step: &Record| step.transaction.change_kind() == Some(ChangeKind::Withdraw);
        steps.retain(|step| !is_withdrawal(step));
        if !asked.validate_only {
            self.cancel_all(&caller, &mut steps).await?;
        }
        let (origin, allowance) =
            (Origin { caller, trace, validate_only: asked.validate_only }, Arc::new(Mutex::new(allowance)));
        let (verdicts, is_unsettled) =
            self.withdrawals(&origin, &steps, &asked.options.unwrap_or_default()).await?;
        let (mut verdicts, mut results) = (verdicts.into_iter(), Vec::new());
        loop {
            let batch = Vec::from_iter(verdicts.by_ref().take(pb::MAX_BATCH_REQUESTS));
            if batch.is_empty() {
                return Ok(pb::WithdrawPublicationResponse {
                    steps: results,
                    recorded_count,
                    unrecorded,
                    unsettled: is_unsettled,
                });
            }
            results.extend(self.record_withdrawals(&origin, batch, &allowance).await?);
        }
    }

    /// The last step's first. Also says whether a step is still being sent.
    async fn withdrawals(
        &self,
        origin: &Origin,
        steps: &[Record],
        options: &pb::PublishRequest,
    ) -> Result<(Vec<Verdict>, bool), Status> {
        let has_resource =
            |step: &Record| step.head.intent.change.is_none() && step.transaction.effect() != Effect::None;
        let names = Vec::from_iter(
            steps.iter().filter(|step| has_resource(step)).map(|step| &*step.head.intent.intent_id),
        );
        let earlier = self
            .engine
            .series(&origin.caller.scope, Series::Withdrawal, &names)
            .await
            .map_err(unavailable)?;
        let (mut order, mut verdicts, mut is_unsettled) = (Order::default(), Vec::new(), false);
        let first_schedules =
            BTreeMap::from_iter(steps.iter().map(|step| (&*step.head.intent.intent_id, step.schedule())));
        let is_adopted = |step: &&Record| has_resource(step) && step.transaction.attempts_made() == 0;
        let adopted = BTreeSet::from_iter(
            steps.iter().filter(is_adopted).map(|step| step_of(&step.head.intent.intent_id)),
        );
        let (mut met, mut latest) = (BTreeSet::new(), BTreeSet::new());
        for step in steps.iter().rev() {
            let (intent, outcome) = (&step.head.intent, step.transaction.outcome());
            let mut ahead = order.take(intent);
            let (mut request, standing) = self.withdrawal_of(
                &intent.intent_id,
                earlier.get(&intent.intent_id).map_or(&[], Vec::as_slice),
                options,
            );
            // One that was taken down to make room for a later revision is no part of this withdrawal.
            let is_replaced = has_resource(step) && !met.insert(step_of(&intent.intent_id));
            if latest.insert(step_of(&intent.intent_id)) {
                let first = first_schedules.get(step_of(&intent.intent_id)).copied().unwrap_or_default();
                let copy = step.transaction.earlier_copy(first, self.was_due_on_young_ledger(step, &adopted));
                verdicts.extend(copy.map(|copy| may_stay(step, copy)));
            }
            if step.finding.is_some_and(|found| found.has_copies) {
                verdicts.push(found_public(
                    step,
                    "an audit has found another copy; delete that, and audit it again",
                ));
            }
            let is_undone =
                is_back(step) && standing.is_none_or(|one| one.transaction.is_verified_withdrawal());
            if is_undone {
                verdicts.push(found_public(
                    step,
                    "an audit has found it there again; `pubtx withdraw` it by its id",
                ));
            }
            let is_done = outcome == Outcome::Withdrawn && (is_replaced || standing.is_none());
            if !has_resource(step) || is_undone || is_done {
                order.pass_on(intent, &ahead);
                continue;
            }
            if request.labels.is_empty() {
                request.labels.clone_from(&step.head.labels);
                request.labels.remove(super::named::STEP_LABEL);
            }
            let mut verdict = Verdict {
                step: intent.intent_id.clone(),
                action: Action::Withdraw,
                shown: Some(standing.unwrap_or(step).clone()),
                ..Verdict::default()
            };

            match self.obstacle_to(origin, &request).await?.filter(|_| standing.is_none()) {
                // Nobody sees an upload that nothing refers to any more.
                Some(_) if step.transaction.is_harmless_upload() => verdict.action = Action::Leave,
                Some(obstacle) => verdict.stop(obstacle),
                None if standing.is_some() => ahead
                    .withdrawals
                    .extend((outcome != Outcome::Withdrawn).then_some(request.publish_intent_id)),
                None if outcome != Outcome::Published => {
                    ahead.has_unsettled |= outcome == Outcome::Working;
                    verdict.stop(stays(
                        "it may be published, but is not confirmed; resolve it, and run this again",
                    ));
                }
                None if ahead.has_unsettled => {
                    verdict.stop(stays("a step that waited for it is still being sent; run this again"))
                }
                None => {
                    let after =
                        std::mem::replace(&mut ahead.withdrawals, [request.publish_intent_id.clone()].into());
                    // A check of a later batch would not find the withdrawals of an earlier one.
                    let after = if origin.validate_only { Default::default() } else { after };
                    verdict.requests.push((request, Additions { after, ..Additions::default() }));
                }
            }
            is_unsettled |= ahead.has_unsettled;
            order.pass_on(intent, &ahead);
            verdicts.push(verdict);
        }
        Ok((verdicts, is_unsettled))
    }

    /// Whether an earlier run would have sent it: it waited for no time or approval, and for no step or one of that run's.
    fn was_due_on_young_ledger(&self, step: &Record, adopted: &BTreeSet<&str>) -> bool {
        let (intent, prerequisites) = (&step.head.intent, step.head.intent.prerequisites());
        let needs_approval =
            || self.engine.account_of(intent).is_some_and(|one| one.approval.covers(&intent.operation));
        self.engine.ledger_age().looks_first()
            && (prerequisites.is_empty() || prerequisites.iter().any(|name| adopted.contains(step_of(name))))
            && step.schedule().has_begun(step.updated_at)
            && !needs_approval()
    }

    /// Why its subject cannot be withdrawn. A fault of the call's options fails the call.
    pub(super) async fn obstacle_to(
        &self,
        origin: &Origin,
        withdrawal: &pb::PublishRequest,
    ) -> Result<Option<Status>, Status> {
        let (mut checked, ()) =
            self.check_all(origin.clone(), vec![withdrawal.clone()], Vec::new(), ()).await?;
        let invalid = checked.pop().transpose()?.and_then(|checked| checked.contract().err());
        Ok(invalid.map(|invalid| {
            if invalid.field == ChangeKind::Withdraw.field() {
                stays("its operation has no withdrawal")
            } else {
                refused(invalid)
            }
        }))
    }

    async fn record_withdrawals(
        &self,
        origin: &Origin,
        mut verdicts: Vec<Verdict>,
        allowance: &Allowance,
    ) -> Result<Vec<pb::StepResult>, Status> {
        let was_sound = Vec::from_iter(verdicts.iter().map(|verdict| verdict.problem.is_none()));
        let members = self.check_verdicts(origin, &mut verdicts, allowance).await?;
        // The others count on it, as on one that waits for an unknown intent.
        if let Some(problem) = verdicts
            .iter()
            .zip(was_sound)
            .find_map(|(verdict, was_sound)| verdict.problem.clone().filter(|_| was_sound))
        {
            return Err(problem);
        }
        let records = if origin.validate_only {
            Vec::from_iter(verdicts.iter().filter_map(|verdict| verdict.shown.clone().map(Arc::new)))
        } else {
            let watches = self.carry_out(origin, &verdicts, &[], members, allowance.clone()).await?;
            watches
                .ok_or_else(|| not_submitted(SubmitError::Overtaken))?
                .iter_mut()
                .map(|watch| watch.latest())
                .collect()
        };
        Ok(verdicts
            .into_iter()
            .zip(records)
            .map(|(verdict, one)| verdict.into_result(Some(self.view_in_brief(&origin.caller, &one))))
            .collect())
    }
}

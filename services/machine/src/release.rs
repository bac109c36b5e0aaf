//! Waiting: for prerequisites, and for the time to send. Nothing else in a decision runs until a transaction
//! is released, and `send_before` stops its sends as a cancel would.

use std::collections::{BTreeMap, BTreeSet};

use minicbor::{Decode, Encode};
use pubtx_contract::{ID_OUTPUT, Intent, Json, Method, Span, Time};

use crate::draft::Draft;
use crate::stage::{Stage, Wait, Work};
use crate::{Effect, Ending, Event, Evidence, Phase, Transaction, Turn};

/// When an intent may be sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Schedule {
    #[n(0)]
    pub send_after: Option<Time>,
    /// No attempt starts from this time on.
    #[n(1)]
    pub send_before: Option<Time>,
}

/// What a transaction's prerequisites mean for it. Since a final state never changes, only `Blocked` can
/// go out of date.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Readiness {
    /// By this intent, which is active or held.
    Blocked(String),
    /// This intent ended without being published.
    Failed { intent_id: String, may_exist: bool },
    /// Why an input cannot be used.
    Unusable(String),
    /// With each input's value, as canonical JSON.
    Ready(Vec<String>),
    /// For a change, which needs this as well.
    Turn(Turn),
}

/// `prerequisite` gives a transaction by its intent id. One that it cannot give counts as unfinished.
pub fn readiness<'a>(intent: &Intent, prerequisite: impl Fn(&str) -> Option<&'a Transaction>) -> Readiness {
    let mut blocker = None;
    for intent_id in intent.prerequisites() {
        match prerequisite(intent_id) {
            Some(earlier) if earlier.is_published() => {}
            Some(earlier) if earlier.phase() == Phase::Final => {
                return Readiness::Failed {
                    intent_id: intent_id.to_owned(),
                    // An operation with harmless orphans records no doubt, so after a restore it may have been
                    // published though its effect is none.
                    may_exist: earlier.effect() != Effect::None
                        || earlier.terms.method == Method::HarmlessRepeat,
                };
            }
            _ => blocker = blocker.or(Some(intent_id)),
        }
    }
    if let Some(intent_id) = blocker {
        return Readiness::Blocked(intent_id.to_owned());
    }
    let values = intent.inputs.iter().map(|input| {
        let value = prerequisite(&input.intent_id).and_then(|earlier| earlier.output(&input.output));
        value.ok_or_else(|| format!("{:?} has no output {:?}", input.intent_id, input.output))
    });
    values.collect::<Result<_, _>>().map_or_else(Readiness::Unusable, Readiness::Ready)
}

/// A provider deletes an upload that nothing uses, so one with no times waits until the first step that needs it is due.
/// Each step is its id, its prerequisites, its times and, if it is such an upload, how long it may take. Gives the
/// places and starts of those that wait.
pub fn upload_times(steps: &[(&str, BTreeSet<&str>, Schedule, Option<Span>)]) -> Vec<(usize, Time)> {
    // `None`, which is the least, stands for "at once".
    let (mut needed_at, mut times) = (BTreeMap::<&str, Option<Time>>::new(), Vec::new());
    for (place, (name, prerequisites, schedule, lead)) in steps.iter().enumerate().rev() {
        let due = needed_at.get(name).copied().flatten().filter(|_| *schedule == Schedule::default());
        let start = due.zip(*lead).map(|(due, lead)| due - lead);
        times.extend(start.map(|start| (place, start)));
        let start = start.or(schedule.send_after);
        for name in prerequisites {
            needed_at.entry(name).and_modify(|due| *due = start.min(*due)).or_insert(start);
        }
    }
    times
}

impl Transaction {
    /// Whether those that wait for it may go on.
    pub fn is_published(&self) -> bool {
        matches!(
            self.stage,
            Stage::Verified(_) | Stage::Stopped(Ending::NotVerifiable | Ending::DifferenceAccepted)
        )
    }

    /// By name, each as canonical JSON. Only a published transaction has any.
    pub fn outputs(&self) -> impl Iterator<Item = (&String, &String)> {
        self.outputs.iter().filter(|_| self.is_published())
    }

    fn output(&self, name: &str) -> Option<String> {
        if name == ID_OUTPUT {
            return self.resource_id().map(|id| Json::String(id.to_owned()).canonical());
        }
        self.outputs.get(name).cloned()
    }

    /// The values of its inputs, once it no longer waits for a prerequisite.
    pub fn inputs(&self) -> &[String] {
        &self.inputs
    }

    /// Whether it is still to be released, and so in no queue.
    pub fn is_waiting(&self) -> bool {
        matches!(self.stage, Stage::Waiting(_))
    }

    pub fn awaits_prerequisites(&self) -> bool {
        matches!(self.stage, Stage::Waiting(Wait::Unchecked | Wait::Prerequisite(_)))
    }

    /// Whether a prerequisite that ends unpublished would end it, which holds while it awaits approval too.
    pub fn heeds_prerequisites(&self) -> bool {
        self.awaits_prerequisites()
            || matches!(self.stage, Stage::Waiting(Wait::Approval { awaits_prerequisites: true, .. }))
    }

    /// The intent that it was last seen to wait for.
    pub fn blocker(&self) -> Option<&str> {
        if let Stage::Waiting(Wait::Prerequisite(intent_id)) = &self.stage { Some(intent_id) } else { None }
    }

    /// A copy for someone who may not know of some of its prerequisites. `rename` gives the name to show for each.
    pub fn with_prerequisites_hidden(&self, rename: impl Fn(&str) -> String) -> Self {
        let mut shown = self.clone();
        if let Stage::Waiting(Wait::Prerequisite(intent_id)) = &mut shown.stage {
            *intent_id = rename(intent_id);
        }
        shown.last_read.retain(|evidence| !matches!(evidence, Evidence::GaveUp(_)));
        shown
    }

    /// When it needs an [`Observation::Woken`](crate::Observation::Woken), whatever else happens.
    pub fn wake_time(&self, first: Schedule) -> Option<Time> {
        let schedule = self.schedule(first);
        let release = match self.stage {
            Stage::Waiting(
                Wait::Unchecked | Wait::Approval { awaits_prerequisites: true, is_checked: false },
            ) => Some(Time::EPOCH),
            Stage::Held(_) => self.late_look.and_then(|look| look.next),
            Stage::Waiting(Wait::Time) => schedule.send_after,
            Stage::Waiting(Wait::Settling(time)) => Some(time).max(schedule.send_after),
            _ => None,
        };
        let is_open = self.phase() != Phase::Final && !self.past.has_window_passed;
        release.into_iter().chain(schedule.send_before.filter(|_| is_open)).min()
    }
}

impl Draft<'_> {
    pub fn woken(&mut self, readiness: &Readiness) {
        if !self.tx.heeds_prerequisites() {
            return;
        }
        if let Stage::Waiting(Wait::Approval { is_checked, .. }) = &mut self.tx.stage
            && !matches!(readiness, Readiness::Failed { .. })
        {
            *is_checked = true;
            return;
        }
        match readiness {
            Readiness::Blocked(intent_id) => {
                self.tx.stage = Stage::Waiting(Wait::Prerequisite(intent_id.clone()))
            }
            Readiness::Ready(values) => {
                self.tx.stage = Stage::Waiting(Wait::Time);
                self.tx.inputs.clone_from(values);
            }
            Readiness::Turn(turn) => self.take_turn(turn),
            Readiness::Unusable(problem) => self.give_up(Ending::InputUnusable, problem.clone()),
            Readiness::Failed { intent_id, may_exist } => {
                // This step has no attempt, so any doubt is from a restore. If the prerequisite never existed, this step
                // cannot have been sent before the restore either.
                if !may_exist {
                    self.tx.doubt = None;
                }
                self.give_up(Ending::PrerequisiteFailed, format!("it waited for {intent_id:?}"));
            }
        }
    }

    pub fn give_up(&mut self, ending: Ending, detail: String) {
        self.tx.stage = Stage::Stopped(ending);
        self.tx.last_read = vec![Evidence::GaveUp(detail.clone())];
        self.events.push(Event::GaveUp { detail });
    }

    /// Applies the schedule, and a cancel. It runs before every choice of a next step.
    pub fn keep_time(&mut self) {
        if self.tx.phase() == Phase::Final {
            return;
        }
        self.require_approval();
        self.require_first_look();
        self.wait_for_new_time();
        let schedule = self.schedule();
        let (tx, now) = (&mut self.tx, self.at.now);
        tx.past.has_window_passed |= schedule.send_before.is_some_and(|end| now >= end);
        let is_time = schedule.send_after.is_none_or(|start| now >= start);
        let may_run = match tx.stage {
            Stage::Waiting(Wait::Time) => is_time,
            Stage::Waiting(Wait::Settling(start)) => is_time && now >= start,
            _ => false,
        };
        if tx.effect() == Effect::None && tx.cancel_requested() {
            tx.stage = Stage::Cancelled;
        } else if tx.effect() == Effect::None && tx.past.has_window_passed && !tx.owes_first_look() {
            let is_look_only = schedule == Schedule::LOOK_ONLY;
            tx.stage = if is_look_only { Stage::Cancelled } else { Stage::Stopped(Ending::SendWindowPassed) };
        } else if may_run && tx.change.is_some() && tx.stage == Stage::Waiting(Wait::Time) {
            // The change has yet to get its turn.
            tx.stage = Stage::Waiting(Wait::Unchecked);
        } else if may_run {
            tx.stage = Stage::Active(Work::new(now));
            tx.allowance.start_deadline(now);
            self.events.push(Event::Released);
            match self.at.contract {
                Some(contract) => self.complete_doubt(contract),
                // The caller has built no request, so the next step is left to a new turn.
                None => self.is_contract_outdated = true,
            }
        }
    }
}

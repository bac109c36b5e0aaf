//! The changes of one resource take effect one at a time (G9). They stand in a line, and each waits until nothing
//! before it can still land.

use pubtx_contract::{ChangeKind, Class, Intent, Method, Span, Time};

use crate::change::EarlierWrites;
use crate::draft::Draft;
use crate::stage::{Stage, Wait};
use crate::{Cause, Ending, Observation, Phase, Readiness, Schedule, Transaction};

/// What a change learns once its subject is published and all changes before it are final.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Turn {
    inputs: Vec<String>,
    resource_id: String,
    /// From when no earlier request can land. [`Time::NEVER`] if one has no bound.
    settled_at: Time,
    /// The end of the subject's last attempt that may still land and had no `settle`. The change's own `settle` is
    /// counted from it.
    unbounded_end: Option<Time>,
    /// What the provider does with that attempt, if it comes late.
    subjects_method: Method,
    earlier: EarlierWrites,
    is_withdrawn: bool,
}

/// How a decision on a change's readiness has to be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fence {
    /// "Blocked" can go out of date, so it is dropped if another write comes first.
    ThisVersionOnly,
    /// Written even if nothing changes, so that an older "blocked" meets a conflict.
    AlwaysWritten,
}

/// The subject to cancel, if that is still unsent, before a withdrawal that is due now is recorded. Only a subject
/// from an earlier call counts, since one batch may ask for a post and its removal.
pub fn subject_to_cancel(
    intent: &Intent,
    schedule: Schedule,
    now: Time,
    is_published: impl Fn(&str) -> bool,
) -> Option<&str> {
    let withdrawal = intent.change.as_ref().filter(|change| change.kind == ChangeKind::Withdraw)?;
    let is_met = |name: &&str| *name == withdrawal.subject || is_published(name);
    let is_due = intent.prerequisites().iter().all(is_met) && schedule.has_begun(now);
    is_due.then_some(&withdrawal.subject)
}

/// When a change takes its place in the line, given when its prerequisites ended.
pub fn release_time(
    accepted_at: Time,
    schedule: Schedule,
    prerequisite_ends: impl Iterator<Item = Time>,
) -> Time {
    prerequisite_ends.chain(schedule.send_after).fold(accepted_at, Time::max)
}

/// What the final changes at the head of a line leave to the next. They never change, so this can be cached.
#[derive(Clone, Copy, Debug, Default)]
pub struct Finished {
    count: usize,
    settled_at: Time,
    landed_by: Time,
    is_withdrawn: bool,
    /// The resource's version after the last published change. `None` if there is no such change.
    version: Option<Option<u64>>,
}

impl Finished {
    pub fn count(&self) -> usize {
        self.count
    }

    /// Takes in the changes that come next, by intent id, and says whether it is the turn of the one after them. An
    /// unreadable one counts as unfinished. Nothing is taken in from the first unfinished one on.
    pub fn turn<'a>(
        &mut self,
        inputs: Vec<String>,
        subject: &Transaction,
        next: impl IntoIterator<Item = (&'a str, Option<&'a Transaction>)>,
    ) -> Readiness {
        let mut blocker = None;
        for (intent_id, change) in next {
            match change.filter(|change| change.phase() == Phase::Final) {
                None => blocker = Some(intent_id),
                Some(change) if blocker.is_none() => self.add(change),
                Some(_) => {}
            }
        }
        if let Some(intent_id) = blocker {
            return Readiness::Blocked(intent_id.to_owned());
        }
        let Some(resource_id) = subject.resource_id() else {
            return Readiness::Unusable("its subject has no resource id".into());
        };
        let bounded = subject.open_ends().filter_map(|(end, settle)| Some(end + settle?));
        let unbounded = subject.open_ends().filter(|(_, settle)| settle.is_none());
        Readiness::Turn(Turn {
            inputs,
            resource_id: resource_id.to_owned(),
            settled_at: bounded.fold(self.settled_at, Time::max),
            unbounded_end: unbounded.map(|(end, _)| end).max(),
            subjects_method: if subject.terms.method == Method::ProviderKey && subject.past.has_unkeyed_send {
                Method::None
            } else {
                subject.terms.method
            },
            earlier: EarlierWrites {
                landed_by: subject.writes_land_by().max(self.landed_by),
                version: self.version.unwrap_or(subject.resource_version),
                has_change: self.count > 0,
            },
            is_withdrawn: self.is_withdrawn,
        })
    }

    fn add(&mut self, change: &Transaction) {
        let landings = change.open_ends().map(|(end, settle)| lands_by(end, settle));
        self.count += 1;
        self.settled_at = landings.fold(self.settled_at, Time::max);
        self.landed_by = self.landed_by.max(change.writes_land_by());
        self.is_withdrawn |= change.is_verified_withdrawal();
        if change.is_published() {
            self.version = Some(change.resource_version);
        }
    }
}

/// Whether a change's turn has come, given all that are ahead of it.
pub fn turn<'a>(
    inputs: Vec<String>,
    subject: &Transaction,
    earlier: impl IntoIterator<Item = (&'a str, Option<&'a Transaction>)>,
) -> Readiness {
    Finished::default().turn(inputs, subject, earlier)
}

impl Readiness {
    /// The values of the inputs, if nothing is in the way.
    pub fn inputs(&self) -> Option<&[String]> {
        match self {
            Self::Ready(inputs) | Self::Turn(Turn { inputs, .. }) => Some(inputs),
            Self::Blocked(_) | Self::Failed { .. } | Self::Unusable(_) => None,
        }
    }
}

impl Transaction {
    pub fn is_verified_withdrawal(&self) -> bool {
        self.change_kind() == Some(ChangeKind::Withdraw) && matches!(self.stage, Stage::Verified(_))
    }

    /// Guards against a change that waits for ever: a slow replica's "blocked" must not overwrite the wake-up that its
    /// blocker's end has given it, since no other will come.
    pub fn fence_for(&self, observation: &Observation) -> Option<Fence> {
        let Observation::Woken { readiness: Some(readiness), .. } = observation else { return None };
        match readiness {
            _ if self.change.is_none() || !self.awaits_prerequisites() => None,
            Readiness::Blocked(_) => Some(Fence::ThisVersionOnly),
            _ => Some(Fence::AlwaysWritten),
        }
    }

    /// When its last write lands at the latest. [`Time::NEVER`] if that is unknown, as with no attempt on record.
    fn writes_land_by(&self) -> Time {
        let ends = self.attempts.iter().map(|attempt| lands_by(attempt.end(), attempt.basis.settle));
        let is_unrecorded = self.may_be_forgotten() || (self.change.is_none() && self.attempts.is_empty());
        ends.fold(if is_unrecorded { Time::NEVER } else { Time::EPOCH }, Time::max)
    }

    /// For each request of a final transaction that may still take effect: its end, and its `settle`.
    fn open_ends(&self) -> impl Iterator<Item = (Time, Option<Span>)> {
        let may_act = |class| {
            matches!(class, Class::InFlight | Class::ReplayedError | Class::Unknown | Class::Accepted)
        };
        let acting = self.attempts.iter().filter(|attempt| attempt.class().is_none_or(may_act)).count();
        // An accepted request may still be running, unless a read has shown its effect. A change that was sent
        // twice cannot tell which request the read showed, and one whose difference was accepted showed none.
        let has_landed = match self.change {
            None => self.is_published(),
            Some(_) => matches!(self.stage, Stage::Verified(_)) && acting == 1,
        };
        // Only the one request that was sent can have made the resource that a lookup has found.
        let is_only_maker = self.change.is_none()
            && acting == 1
            && matches!(self.stage, Stage::Verified(_))
            && self.bound_by().is_none();
        let is_open =
            move |class| may_act(class) && !(class == Class::Accepted && has_landed) && !is_only_maker;

        let open = self.attempts.iter().filter(move |attempt| attempt.class().is_none_or(is_open));
        let forgotten =
            self.doubt.iter().filter(|doubt| doubt.covers_forgotten).map(|doubt| (doubt.until, doubt.basis));
        let ends = open.map(|attempt| (attempt.end(), attempt.basis)).chain(forgotten);
        ends.map(|(end, basis)| (end, basis.settle))
    }
}

fn lands_by(end: Time, settle: Option<Span>) -> Time {
    settle.map_or(Time::NEVER, |settle| end + settle)
}

impl Draft<'_> {
    pub fn take_turn(&mut self, turn: &Turn) {
        let Some(change) = &mut self.tx.change else { return };
        change.resource_id = Some(turn.resource_id.clone());
        if turn.is_withdrawn && change.kind == ChangeKind::Amend {
            return self
                .give_up(Ending::SubjectWithdrawn, "an earlier withdrawal has removed its resource".into());
        }
        self.tx.inputs.clone_from(&turn.inputs);
        let settle = self.at.contract.and_then(|contract| contract.settle);
        // A late create is a replay under its key, and is refused for as long as its name is taken.
        let is_harmless = match turn.subjects_method {
            Method::ProviderKey => true,
            Method::UniqueName => self.at.contract.is_some_and(|contract| !contract.frees_name),
            _ => false,
        };
        let late_create = turn.unbounded_end.filter(|_| settle.is_some() || !is_harmless);
        let settled_at = late_create.map_or(Time::EPOCH, |end| lands_by(end, settle)).max(turn.settled_at);
        let start = match settled_at {
            Time::NEVER | Time::EPOCH => Time::EPOCH,
            time => time + self.at.skew,
        };
        if let Some(change) = &mut self.tx.change {
            let landed_by = turn.earlier.landed_by.min(self.at.now.max(start));
            change.earlier = Some(EarlierWrites { landed_by, ..turn.earlier });
        }
        self.tx.stage = Stage::Waiting(Wait::Settling(start));
        // After a withdrawal, a resource with this id is a newer one that may be someone else's.
        if turn.is_withdrawn {
            self.stop_sends(Cause::AlreadyWithdrawn);
        }
        if settled_at == Time::NEVER {
            self.stop_sends(Cause::EarlierMayLand);
        }
    }
}

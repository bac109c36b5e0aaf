//! The changes of one resource take effect one at a time (G9). They stand in a line, and each waits until nothing
//! before it can still land.

use pubtx_contract::{ChangeKind, Class, Span, Time};

use crate::stage::{Stage, Wait};
use crate::step::Step;
use crate::{Ending, Hold, Observation, Phase, Readiness, Schedule, Transaction};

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
    is_withdrawn: bool,
}

/// How news of what a change waits for has to be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fence {
    /// It can go out of date, so it is dropped if another write comes first.
    ThisVersionOnly,
    /// Even if it alters nothing, so that older news is dropped.
    AlwaysWritten,
}

/// When a change takes its place in the line, given when its prerequisites ended.
pub fn release_time(
    accepted_at: Time,
    schedule: Schedule,
    prerequisite_ends: impl Iterator<Item = Time>,
) -> Time {
    prerequisite_ends.chain(schedule.send_after).fold(accepted_at, Time::max)
}

/// `earlier` is those before it in the line, by intent id. One that cannot be given counts as unfinished.
pub fn turn<'a>(
    inputs: Vec<String>,
    subject: &'a Transaction,
    earlier: impl IntoIterator<Item = (&'a str, Option<&'a Transaction>)>,
) -> Readiness {
    let bounded = subject.open_ends().filter_map(|(end, settle)| Some(end + settle?));
    let unbounded_end = subject.open_ends().filter(|(_, settle)| settle.is_none()).map(|(end, _)| end).max();
    let (mut settled_at, mut is_withdrawn, mut blocker) = (bounded.fold(Time::EPOCH, Time::max), false, None);
    for (intent_id, change) in earlier {
        let Some(change) = change.filter(|change| change.phase() == Phase::Final) else {
            blocker = Some(intent_id);
            continue;
        };
        settled_at =
            change.open_ends().map(|(end, settle)| lands_by(end, settle)).fold(settled_at, Time::max);
        is_withdrawn |= change.is_verified_withdrawal();
    }
    match (blocker, subject.resource_id()) {
        (Some(intent_id), _) => Readiness::Blocked(intent_id.to_owned()),
        (None, Some(id)) => Readiness::Turn(Turn {
            inputs,
            resource_id: id.to_owned(),
            settled_at,
            unbounded_end,
            is_withdrawn,
        }),
        (None, None) => Readiness::Unusable("its subject has no resource id".into()),
    }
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

    /// A change comes due again when its time has come. Old news that it is blocked must not clear that, since the
    /// blocker's end may have woken it for the last time.
    pub fn fence_for(&self, observation: &Observation) -> Option<Fence> {
        let Observation::Woken { readiness: Some(readiness), .. } = observation else { return None };
        match readiness {
            _ if self.change.is_none() || !self.awaits_prerequisites() => None,
            Readiness::Blocked(_) => Some(Fence::ThisVersionOnly),
            _ => Some(Fence::AlwaysWritten),
        }
    }

    /// For each request of a final transaction that may still take effect: its end, and its `settle`.
    fn open_ends(&self) -> impl Iterator<Item = (Time, Option<Span>)> {
        let may_act = |class| {
            matches!(class, Class::InFlight | Class::ReplayedError | Class::Unknown | Class::Accepted)
        };
        let acting = self.attempts.iter().filter(|attempt| attempt.class().is_none_or(may_act)).count();
        // An accepted request may still be running, unless a read has shown its effect. A change that was sent
        // twice cannot tell which request the read showed.
        let has_landed = self.is_published() && (self.change.is_none() || acting == 1);
        let is_open = move |class| may_act(class) && !(class == Class::Accepted && has_landed);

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

impl Step<'_> {
    pub fn take_turn(&mut self, turn: &Turn) {
        let Some(change) = &mut self.tx.change else { return };
        change.resource_id = Some(turn.resource_id.clone());
        if turn.is_withdrawn && change.kind == ChangeKind::Amend {
            return self
                .give_up(Ending::SubjectWithdrawn, "an earlier withdrawal has removed its resource".into());
        }
        self.tx.inputs.clone_from(&turn.inputs);
        let settle = self.at.contract.and_then(|contract| contract.settle);
        let settled_at =
            turn.unbounded_end.map_or(Time::EPOCH, |end| lands_by(end, settle)).max(turn.settled_at);
        // After a withdrawal, a resource with this id is a newer one that may be someone else's, so nothing is
        // sent.
        let (start, stop) = match settled_at {
            Time::NEVER => (Time::EPOCH, Some(Hold::EarlierMayLand)),
            Time::EPOCH => (Time::EPOCH, turn.is_withdrawn.then_some(Hold::AlreadyWithdrawn)),
            time => (time + self.at.skew, turn.is_withdrawn.then_some(Hold::AlreadyWithdrawn)),
        };
        self.tx.stage = Stage::Waiting(Wait::Settling(start));
        stop.into_iter().for_each(|hold| self.stop_sends(hold));
    }
}

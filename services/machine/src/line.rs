//! The changes of one resource take effect one at a time (G9). They stand in a line, and each waits until nothing
//! before it can still land.

use pubtx_contract::{ChangeKind, Class, Time};

use crate::stage::{Stage, Wait};
use crate::step::Step;
use crate::{Ending, Hold, Phase, Readiness, Schedule, Transaction};

/// What a change learns once its subject is published and all changes before it are final.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Turn {
    inputs: Vec<String>,
    resource_id: String,
    /// From when no earlier request can land. [`Time::NEVER`] if one has no bound.
    settled_at: Time,
    is_withdrawn: bool,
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
    let (mut settled_at, mut is_withdrawn, mut blocker) = (subject.may_land_until(), false, None);
    for (intent_id, change) in earlier {
        let Some(change) = change.filter(|change| change.phase() == Phase::Final) else {
            blocker = Some(intent_id);
            continue;
        };
        settled_at = settled_at.max(change.may_land_until());
        is_withdrawn |= change.is_verified_withdrawal();
    }
    match (blocker, subject.resource_id()) {
        (Some(intent_id), _) => Readiness::Blocked(intent_id.to_owned()),
        (None, Some(id)) => {
            Readiness::Turn(Turn { inputs, resource_id: id.to_owned(), settled_at, is_withdrawn })
        }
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

    /// The end of the time in which a request of a final transaction may take effect.
    fn may_land_until(&self) -> Time {
        let is_open = |class| match class {
            Class::InFlight | Class::ReplayedError | Class::Unknown => true,
            // What was accepted and never seen may be under way.
            Class::Accepted => !self.is_published(),
            _ => false,
        };
        let open = self.attempts.iter().filter(|attempt| attempt.class().is_none_or(is_open));
        let forgotten =
            self.doubt.iter().filter(|doubt| doubt.covers_forgotten).map(|doubt| (doubt.until, doubt.basis));
        let ends = open.map(|attempt| (attempt.end(), attempt.basis)).chain(forgotten);
        ends.map(|(end, basis)| basis.settle.map_or(Time::NEVER, |settle| end + settle))
            .max()
            .unwrap_or(Time::EPOCH)
    }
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
        // Whatever has the id now was made since, and with no marker nothing could tell it from ours.
        let (start, stop) = match turn.settled_at {
            Time::NEVER => (Time::EPOCH, Some(Hold::EarlierMayLand)),
            Time::EPOCH => (Time::EPOCH, turn.is_withdrawn.then_some(Hold::AlreadyWithdrawn)),
            time => (time + self.at.skew, turn.is_withdrawn.then_some(Hold::AlreadyWithdrawn)),
        };
        self.tx.stage = Stage::Waiting(Wait::Settling(start));
        stop.into_iter().for_each(|hold| self.stop_sends(hold));
    }
}

//! Decides what runs on this replica, and when.
//!
//! [`Engine::assign`] places the work after every decision. What cannot run at once goes to the ledger's
//! queue, from which `queue` claims it when its account's `lane` has capacity.

mod lane;
mod lanes;
mod queue;
mod room;
mod waits;

use pubtx_contract::Span;
use pubtx_machine::{Command, Decision, Obstacle};

pub(crate) use self::lane::{Permit, QUICK_READ};
pub use self::lanes::AccountStatus;
pub(crate) use self::lanes::Lanes;
pub(crate) use self::room::{RoomPermit, SharedRoom};
use crate::flow::Probe;
use crate::{Engine, LaneId, Place, Record};

/// How the one who made a decision stands to its transaction.
#[derive(Clone, Copy)]
pub(crate) enum Decider {
    /// It has just accepted it, or has its lease.
    Owner { has_permit: bool },
    /// A person, or a driver that has lost its lease. The work is at this place.
    Outsider(Place),
}

pub(crate) struct Assignment {
    pub place: Place,
    /// What the decider is to carry out itself, once the decision is durable.
    pub command: Option<Command>,
}

impl Engine {
    pub(crate) fn assign(&self, decision: &Decision, decider: Decider) -> Assignment {
        let elsewhere = |place| Assignment { place, command: None };
        let here =
            || Assignment { place: Place::Leased(self.replica), command: Some(decision.command.clone()) };
        let queued = |due| elsewhere(Place::Queued { due, expires: decision.expires_at });
        match (&decision.command, decider) {
            (Command::Rest, _) => elsewhere(Place::Resting),
            // The replica with the lease keeps the work, and learns of the change from its next conflict.
            (_, Decider::Outsider(place @ Place::Leased(_))) => elsewhere(place),
            (Command::Wait { until }, _) => queued(*until),
            // A recorded attempt is seen through, even during a shutdown.
            (Command::Send { .. }, Decider::Owner { .. }) => here(),
            (_, Decider::Owner { has_permit: true }) if !self.draining.is_cancelled() => here(),
            _ => queued(self.now()),
        }
    }

    /// What work that has just been claimed has waited for since it was due.
    pub(crate) fn waits_of(&self, record: &Record) -> Vec<(Obstacle, Span)> {
        let (id, now, transaction) = (LaneId::of(&record.head.intent), self.now(), &record.transaction);
        let expiry = transaction.expiry(&self.pauses_of(&id), now);
        self.lane(&id).waits.lock().since(transaction.ready_at(record.updated_at), expiry, now)
    }

    /// New work starts at once if its account has capacity, and no backlog that it would overtake.
    pub(crate) fn permit_for_new_work(&self, id: &LaneId, payload_bytes: usize) -> Option<Permit> {
        let lane = Some(self.lane(id)).filter(|lane| lane.next_due() > self.now())?;
        let _turn = lane.flow.total.turn_now()?;
        let room = lane.room.take_now(&self.room, payload_bytes)?;
        lane.permit(Probe::Untried).ok().map(|permit| permit.with(room))
    }
}

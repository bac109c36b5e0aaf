//! One account's work on this replica. Each has its own queue and limits, so a slow one starves no other.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::time::Duration;

use parking_lot::Mutex;
use pubtx_contract::Time;
use pubtx_machine::Obstacle;
use tokio::sync::Notify;

use super::room::{Room, RoomPermit};
use super::waits::Waits;
use crate::LaneId;
use crate::flow::{Closed, Flow, Probe, Stack};

/// The longest that a resource's id waits for its read-back, and so the longest that a crash can lose it for.
pub(crate) const QUICK_READ: Duration = Duration::from_millis(20);

pub(crate) struct Lane {
    pub id: LaneId,
    pub flow: Flow,
    pub room: Room,
    pub waits: Mutex<Waits>,
    /// Rung whenever capacity or work may have appeared.
    pub wake: Notify,
    /// Whether the queue may hold work that was never tried.
    pub may_have_untried: AtomicBool,
    /// Whether a task is claiming its queued work.
    pub is_served: AtomicBool,
    /// Until this time its queue is left to a replica that knows more.
    pub stands_back_until: AtomicI64,
    /// No later than the earliest queued transaction that this replica has heard of.
    next_due: AtomicI64,
    /// Whether the latest read-back took less than [`QUICK_READ`].
    are_reads_quick: AtomicBool,
}

/// Permission for one send or lookup and the reads that follow it. Dropping it gives the capacity back.
pub(crate) struct Permit {
    pub stack: Stack,
    room: RoomPermit,
    /// Declared last, so that the capacity is free by the time that the lane wakes.
    lane: WakeOnDrop,
}

impl Permit {
    pub fn with(mut self, room: RoomPermit) -> Self {
        self.room = room;
        self
    }

    pub fn are_reads_quick(&self) -> bool {
        self.lane.0.are_reads_quick.load(SeqCst)
    }

    pub fn note_read_back(&self, took: Duration) {
        self.lane.0.are_reads_quick.store(took < QUICK_READ, SeqCst);
    }
}

struct WakeOnDrop(Arc<Lane>);

impl Drop for WakeOnDrop {
    fn drop(&mut self) {
        self.0.wake.notify_one();
        self.0.flow.total.freed.notify_one();
    }
}

impl Lane {
    pub fn new(id: LaneId, flow: Flow) -> Self {
        Self {
            id,
            flow,
            room: Room::default(),
            waits: Mutex::default(),
            wake: Notify::new(),
            may_have_untried: false.into(),
            is_served: false.into(),
            stands_back_until: 0.into(),
            next_due: Time::NEVER.as_millis().into(),
            are_reads_quick: false.into(),
        }
    }

    /// Never waits.
    pub fn permit(self: &Arc<Self>, probe: Probe) -> Result<Permit, Closed> {
        if self.room.is_awaited() {
            return Err(Closed::by(Obstacle::Concurrency, Time::NEVER));
        }
        Ok(Permit {
            stack: self.flow.ready_stack(probe)?,
            room: RoomPermit::default(),
            lane: WakeOnDrop(self.clone()),
        })
    }

    pub fn next_due(&self) -> Time {
        Time::from_millis(self.next_due.load(SeqCst))
    }

    pub fn has_queue(&self) -> bool {
        self.next_due() != Time::NEVER
    }

    pub fn expect_work(&self, due: Time) {
        if due.as_millis() < self.next_due.fetch_min(due.as_millis(), SeqCst) {
            self.wake.notify_one();
        }
    }

    pub fn expect_untried_work(&self) {
        if !self.may_have_untried.swap(true, SeqCst) {
            self.wake.notify_one();
        }
    }

    /// Called before asking the ledger, whose answer then counts along with whatever is queued meanwhile.
    pub fn forget_work(&self) {
        self.next_due.store(Time::NEVER.as_millis(), SeqCst);
    }
}

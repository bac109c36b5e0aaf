//! Bounds the memory of the payloads that are being worked on, for each account and in all. Work that finds no room
//! stays in the ledger.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use pubtx_machine::Obstacle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::lane::Lane;
use crate::{Engine, SHORT_PAYLOAD_BYTES};

/// A payload is in memory about three times while it is sent and read back.
const ACCOUNTS_BYTES: usize = 16 << 20;
const COMMON_BYTES: usize = 32 << 20;
const RESERVED_BYTES: usize = 32 << 20;
/// Enough for 10,000 payloads of 1 KiB.
const SHORT_BYTES: usize = 128 << 20;
/// A request's own buffers weigh as much as a payload of this size.
const REQUEST_BYTES: usize = 11 << 10;

/// The room that all of a replica's accounts share.
pub(crate) struct SharedRoom {
    /// Short payloads go here while they fit, and count against no account.
    short: Arc<Semaphore>,
    common: Arc<Semaphore>,
    /// For one payload of each account, so that a few stalled accounts cannot stop the others.
    reserved: Arc<Semaphore>,
}

impl Default for SharedRoom {
    fn default() -> Self {
        Self {
            short: Semaphore::new(SHORT_BYTES).into(),
            common: Semaphore::new(COMMON_BYTES).into(),
            reserved: Semaphore::new(RESERVED_BYTES).into(),
        }
    }
}

/// One account's room.
pub(crate) struct Room {
    bytes: Arc<Semaphore>,
    /// Taken by the payload that is in [`SharedRoom::reserved`].
    reservation: Arc<Semaphore>,
    waiting: AtomicUsize,
}

impl Default for Room {
    fn default() -> Self {
        Self {
            bytes: Semaphore::new(ACCOUNTS_BYTES).into(),
            reservation: Semaphore::new(1).into(),
            waiting: 0.into(),
        }
    }
}

/// One payload's part of both rooms.
#[derive(Default)]
pub(crate) struct RoomPermit {
    _permits: Vec<OwnedSemaphorePermit>,
}

fn weight(payload_bytes: usize) -> u32 {
    (payload_bytes + REQUEST_BYTES).min(ACCOUNTS_BYTES) as u32
}

/// A short payload that has found its own room full counts as a long one, which bounds the number of connections.
fn long_weight(payload_bytes: usize) -> u32 {
    weight(payload_bytes.max(SHORT_PAYLOAD_BYTES))
}

impl Room {
    /// While work waits for room, more permits would only pile up, and later go at once past the account's rate.
    pub fn is_awaited(&self) -> bool {
        self.waiting.load(SeqCst) > 0
    }

    pub fn take_now(&self, shared: &SharedRoom, bytes: usize) -> Option<RoomPermit> {
        let take = |from: &Arc<Semaphore>, count| from.clone().try_acquire_many_owned(count).ok();
        if bytes <= SHORT_PAYLOAD_BYTES
            && let Some(permit) = take(&shared.short, weight(bytes))
        {
            return Some(RoomPermit { _permits: vec![permit] });
        }
        let bytes = long_weight(bytes);
        let own = take(&self.bytes, bytes)?;
        let reserved = || Some(vec![take(&self.reservation, 1)?, take(&shared.reserved, bytes)?]);
        let mut permits = reserved().or_else(|| Some(vec![take(&shared.common, bytes)?]))?;
        permits.push(own);
        Some(RoomPermit { _permits: permits })
    }

    async fn take(&self, shared: &SharedRoom, bytes: usize) -> Option<RoomPermit> {
        tokio::select! {
            biased;
            permit = shared.short.clone().acquire_many_owned(weight(bytes)), if bytes <= SHORT_PAYLOAD_BYTES => {
                Some(RoomPermit { _permits: vec![permit.ok()?] })
            }
            share = self.take_own(shared, long_weight(bytes)) => share,
        }
    }

    async fn take_own(&self, shared: &SharedRoom, bytes: u32) -> Option<RoomPermit> {
        let take = |from: &Arc<Semaphore>, count| from.clone().acquire_many_owned(count);
        let own = take(&self.bytes, bytes).await.ok()?;
        let reserved = async {
            Some(vec![take(&self.reservation, 1).await.ok()?, take(&shared.reserved, bytes).await.ok()?])
        };
        let mut permits = tokio::select! {
            biased;
            permits = reserved => permits?,
            permit = take(&shared.common, bytes) => vec![permit.ok()?],
        };
        permits.push(own);
        Some(RoomPermit { _permits: permits })
    }
}

impl Engine {
    /// `None` if this replica is stopping.
    pub(crate) async fn await_room(&self, lane: &Lane, bytes: usize) -> Option<RoomPermit> {
        if let Some(share) = lane.room.take_now(&self.room, bytes) {
            return Some(share);
        }
        let began = self.now();
        lane.room.waiting.fetch_add(1, SeqCst);
        let taken = self.draining.run_until_cancelled(lane.room.take(&self.room, bytes)).await;
        lane.room.waiting.fetch_sub(1, SeqCst);
        // Like any other limit of pubtx's own, it spends no deadline.
        lane.waits.lock().note_line(Obstacle::Concurrency, began, self.now());
        lane.wake.notify_one();
        taken?
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::{REQUEST_BYTES, Room, RoomPermit, SharedRoom};

    fn fill(room: &Room, shared: &SharedRoom, bytes: usize) -> Vec<RoomPermit> {
        Vec::from_iter(std::iter::from_fn(|| room.take_now(shared, bytes)))
    }

    #[test]
    fn short_payloads_are_bounded_too_and_one_account_cannot_take_all_the_room() {
        const BYTES: usize = 1 << 10;
        let (shared, rooms) = (SharedRoom::default(), Vec::from_iter((0..20_000).map(|_| Room::default())));
        let mut stalled = Vec::from_iter(rooms.iter().map(|room| fill(room, &shared, BYTES)));
        assert!(stalled[0].len() > 10_000 && stalled[700].len() == 1);
        assert!(stalled.iter().flatten().count() < 12_500);

        let mut waiting = rooms[19_999].take(&shared, BYTES).boxed();
        assert!(waiting.as_mut().now_or_never().is_none());
        drop(stalled[0].swap_remove(0));
        assert!(waiting.now_or_never().flatten().is_some());
    }

    #[test]
    fn stalled_accounts_leave_another_room_for_one_payload() {
        const BYTES: usize = (1 << 20) - REQUEST_BYTES;
        let (shared, rooms) = (SharedRoom::default(), <[Room; 8]>::default());
        let stalled = Vec::from_iter(rooms.iter().map(|room| fill(room, &shared, BYTES)));
        assert_eq!(Vec::from_iter(stalled.iter().map(Vec::len)), [16, 16, 3, 1, 1, 1, 1, 1]);

        let other = Room::default();
        let first = other.take(&shared, BYTES).now_or_never().flatten();
        let mut second = other.take(&shared, BYTES).boxed();
        assert!(first.is_some() && second.as_mut().now_or_never().is_none());
        drop(first);
        assert!(second.now_or_never().flatten().is_some());
    }
}

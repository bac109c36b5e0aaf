//! Bounds the memory of the long payloads that are being worked on, for each account and in all. Work that finds no room
//! stays in the ledger.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::lane::Lane;
use crate::{Engine, SHORT_PAYLOAD_BYTES};

/// A payload is in memory about three times while it is sent and read back.
const ACCOUNTS_BYTES: usize = 16 << 20;
const ALL_BYTES: usize = 64 << 20;

pub(crate) struct Room {
    bytes: Arc<Semaphore>,
    waiting: AtomicUsize,
}

/// One payload's part of both rooms.
#[derive(Default)]
pub(crate) struct Share {
    _bytes: Option<[OwnedSemaphorePermit; 2]>,
}

impl Room {
    pub fn of_all() -> Self {
        Self { bytes: Semaphore::new(ALL_BYTES).into(), waiting: 0.into() }
    }

    pub fn of_account() -> Self {
        Self { bytes: Semaphore::new(ACCOUNTS_BYTES).into(), waiting: 0.into() }
    }

    /// More permits would then only pile up, and later go at once past the account's rate.
    pub fn is_awaited(&self) -> bool {
        self.waiting.load(SeqCst) > 0
    }
}

impl Engine {
    pub(crate) fn room_now(&self, lane: &Lane, bytes: usize) -> Option<Share> {
        if bytes <= SHORT_PAYLOAD_BYTES {
            return Some(Share::default());
        }
        let take =
            |room: &Room| room.bytes.clone().try_acquire_many_owned(bytes.min(ACCOUNTS_BYTES) as u32).ok();
        Some(Share { _bytes: Some([take(&lane.room)?, take(&self.room)?]) })
    }

    /// `None` if this replica is stopping.
    pub(crate) async fn await_room(&self, lane: &Lane, bytes: usize) -> Option<Share> {
        let take = |room: &Room| room.bytes.clone().acquire_many_owned(bytes.min(ACCOUNTS_BYTES) as u32);
        let both = async { Some([take(&lane.room).await.ok()?, take(&self.room).await.ok()?]) };
        lane.room.waiting.fetch_add(1, SeqCst);
        let taken = self.draining.run_until_cancelled(both).await;
        lane.room.waiting.fetch_sub(1, SeqCst);
        lane.wake.notify_one();
        Some(Share { _bytes: Some(taken??) })
    }
}

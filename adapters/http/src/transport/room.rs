//! Bounds the memory of the answers that are being read, for each account and in all.
//!
//! An answer that outgrows a size waits for a place of the next, which is never held while waiting for a smaller one.
//! Nothing more is read from its connection meanwhile, and its deadline runs.

use tokio::sync::{Semaphore, SemaphorePermit};

/// What an answer may have with no place, and with the smaller kind.
const SIZES: [usize; 2] = [32 << 10, 1 << 20];

/// 96 MiB of each kind.
static OF_ALL: Room = Room([Semaphore::const_new(96), Semaphore::const_new(12)]);

pub(crate) struct Room([Semaphore; 2]);

impl Default for Room {
    /// One account's.
    fn default() -> Self {
        Self([Semaphore::new(16), Semaphore::new(2)])
    }
}

/// One answer's.
pub(super) struct Places<'a> {
    account: &'a Room,
    held: Vec<[Option<SemaphorePermit<'a>>; 2]>,
}

impl<'a> Places<'a> {
    pub fn new(account: &'a Room) -> Self {
        Self { account, held: Vec::new() }
    }

    pub async fn grow_to(&mut self, bytes: usize) {
        let kinds = SIZES.iter().zip(&self.account.0).zip(&OF_ALL.0).skip(self.held.len());
        for ((_, own), shared) in kinds.take_while(|((size, _), _)| bytes > **size) {
            self.held.push([own.acquire().await.ok(), shared.acquire().await.ok()]);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::{Places, Room};

    #[test]
    fn an_accounts_large_answers_wait_for_each_other_and_hold_up_nothing_else() {
        let (stalled, other) = (Room::default(), Room::default());
        let read = |room, bytes| {
            let mut places = Places::new(room);
            places.grow_to(bytes).now_or_never().map(|()| places)
        };
        let first_two = [read(&stalled, 8 << 20), read(&stalled, 8 << 20)];
        assert!(first_two.iter().all(Option::is_some) && read(&stalled, 8 << 20).is_none());
        assert!(read(&stalled, 1 << 20).is_some() && read(&other, 8 << 20).is_some());
        drop(first_two);
        assert!(read(&stalled, 8 << 20).is_some());
    }
}

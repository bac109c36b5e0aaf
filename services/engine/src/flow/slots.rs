//! The concurrency limit.

use std::sync::atomic::{AtomicU32, Ordering};

use super::Permit;
use super::gate::{Closed, Gate};

#[derive(Default)]
pub(crate) struct Slots {
    size: AtomicU32,
    taken: AtomicU32,
}

impl Slots {
    pub fn taken(&self) -> u32 {
        self.taken.load(Ordering::Relaxed)
    }

    pub(super) fn resize(&self, size: u32) {
        self.size.store(size, Ordering::Relaxed);
    }

    pub(super) fn free(&self) {
        self.taken.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Gate for Slots {
    fn pass(&self, permit: &mut Permit) -> Result<(), Closed> {
        let size = self.size.load(Ordering::Relaxed).min(permit.window);
        let take = |taken| (taken < size).then_some(taken + 1);
        self.taken.try_update(Ordering::Relaxed, Ordering::Relaxed, take).or(Err(Closed::UntilWoken))?;
        permit.has_slot = true;
        Ok(())
    }
}

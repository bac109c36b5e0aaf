//! Shares out the calls that may wait for an outcome, so that a slow provider or tenant cannot take them all.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use pubtx_engine::LaneId;

/// By provider.
#[derive(Default)]
pub(in crate::api) struct Waiting(Mutex<BTreeMap<String, Counts>>);

#[derive(Default)]
struct Counts {
    all: usize,
    by_account: BTreeMap<String, usize>,
}

pub(in crate::api) struct Seat<'a>(&'a Waiting, LaneId);

impl Waiting {
    /// `share` is how many calls may wait for one provider. A stored account's own calls count twice, so that one
    /// tenant can take only half of what the others have left.
    pub fn seat(&self, id: LaneId, is_stored: bool, share: usize) -> Option<Seat<'_>> {
        let mut providers = self.0.lock();
        let counts = providers.entry(id.provider.clone()).or_default();
        let own = counts.by_account.get(&id.account).copied().unwrap_or(0);
        if counts.all + if is_stored { own } else { 0 } >= share {
            return None;
        }
        counts.all += 1;
        counts.by_account.insert(id.account.clone(), own + 1);
        Some(Seat(self, id))
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        let Self(waiting, id) = self;
        let mut providers = waiting.0.lock();
        let Some(counts) = providers.get_mut(&id.provider) else { return };
        counts.all -= 1;
        if let Some((name, own @ 2..)) = counts.by_account.remove_entry(&id.account) {
            counts.by_account.insert(name, own - 1);
        }
    }
}

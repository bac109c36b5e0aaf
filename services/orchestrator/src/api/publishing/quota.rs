//! A caller's quotas, which count all of its scope. Calls that are under way at other replicas are not seen.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::Mutex;
use pubtx_config::ByteCount;
use pubtx_engine::{Checked, Store};
use pubtx_machine::Phase;
use tonic::Status;

use crate::api::Api;
use crate::api::errors::{ErrorReason, unavailable};
use crate::callers::Caller;

/// By quota and scope: what this replica has let in, and the ledger may not show yet.
#[derive(Default)]
pub(in crate::api) struct Reservations(Mutex<BTreeMap<(&'static str, String), Arc<AtomicU64>>>);

/// Keep it until the ledger has recorded the intents or the file, and so counts them itself.
pub(in crate::api) struct Reservation(Arc<AtomicU64>, u64);

impl Drop for Reservation {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, SeqCst);
    }
}

impl Reservations {
    /// Reserves `amount`, and also gives how much other calls have reserved.
    fn add(&self, quota: &'static str, caller: &Caller, amount: u64) -> (Reservation, u64) {
        let sum = self.0.lock().entry((quota, caller.scope.clone())).or_default().clone();
        let others = sum.fetch_add(amount, SeqCst);
        (Reservation(sum, amount), others)
    }
}

fn exceeded(caller: &Caller, quota: &str, limit: impl std::fmt::Display) -> Status {
    let message =
        format!("the caller {:?} would pass its quota.{quota} of {limit}; nothing was recorded", caller.name);
    ErrorReason::QuotaExceeded.status(message, [("quota", quota.to_owned())])
}

pub(in crate::api) fn require_room_for_bytes(caller: &Caller, bytes: u64) -> Result<(), Status> {
    let passed = caller.quota.stored_bytes.filter(|ByteCount(limit)| bytes > *limit);
    passed.map_or(Ok(()), |limit| Err(exceeded(caller, "stored_bytes", limit)))
}

impl Api {
    /// Reserves room under `quota.unfinished` for those of the intents that are not recorded yet.
    pub(in crate::api) async fn reserve_transactions(
        &self,
        caller: &Caller,
        intents: &[Checked],
    ) -> Result<Option<Reservation>, Status> {
        let Some(limit) = caller.quota.unfinished else { return Ok(None) };
        let intent_ids: Vec<_> = intents.iter().map(|one| &*one.head().intent.intent_id).collect();
        let recorded = self.ledger.find_many(&caller.scope, &intent_ids).await.map_err(unavailable)?.len();
        let new = intent_ids.len().saturating_sub(recorded) as u64;
        let (reservation, others) = self.reservations.add("unfinished", caller, new);
        let tallies = self.ledger.tallies().await.map_err(unavailable)?;
        let unfinished =
            tallies.iter().filter(|tally| tally.scope == caller.scope && tally.state.phase() != Phase::Final);
        if new > 0
            && unfinished.map(|tally| tally.count.unsigned_abs()).sum::<u64>() + others + new > limit.into()
        {
            return Err(exceeded(caller, "unfinished", limit));
        }
        Ok(Some(reservation))
    }

    /// A file that is stored already counts once.
    pub(in crate::api) async fn reserve_file(
        &self,
        caller: &Caller,
        digest: &str,
        size: u64,
    ) -> Result<Option<Reservation>, Status> {
        if caller.quota.stored_bytes.is_none() {
            return Ok(None);
        }
        let (reservation, others) = self.reservations.add("stored_bytes", caller, size);
        let stored = self.ledger.file_bytes_beside(&caller.scope, digest).await.map_err(unavailable)?;
        require_room_for_bytes(caller, stored + others + size).map(|()| Some(reservation))
    }
}

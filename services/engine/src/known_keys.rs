//! Tells the markers of this ledger's intents from another ledger's.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};

use pubtx_contract::Marked;

use crate::{Store, Unavailable};

/// Read only once a list shows a marker that matters, and again only if an intent has been recorded since.
#[derive(Default)]
pub(crate) struct KnownKeys {
    /// How many intents this replica has recorded.
    recorded: AtomicU64,
    /// With that count as it was before they were read.
    keys: tokio::sync::Mutex<(BTreeSet<String>, Option<u64>)>,
}

impl KnownKeys {
    pub fn outdate(&self) {
        self.recorded.fetch_add(1, Ordering::Relaxed);
    }

    pub async fn remove_from(&self, items: &mut Vec<Marked>, store: &dyn Store) -> Result<(), Unavailable> {
        let (keys, read_at) = &mut *self.keys.lock().await;
        let recorded = Some(self.recorded.load(Ordering::Relaxed));
        if *read_at != recorded && items.iter().any(|item| !keys.contains(&item.key)) {
            *keys = store.keys().await?;
            *read_at = recorded;
        }
        items.retain(|item| !keys.contains(&item.key));
        Ok(())
    }
}

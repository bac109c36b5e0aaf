//! Lets the transactions that search one list share its scans. Each is told when the scan began,
//! and the deciding function works out what that proves for it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use pubtx_contract::{Call, Search, Span, Time};

use crate::listing::Listing;

/// A list of several pages is scanned no more often than this, so that searches gather.
const LONG_SCAN_INTERVAL: Span = Span::seconds(1);
/// Floors are rounded down to this, so that transactions of about the same age can share.
const FLOOR_STEP: Span = Span::minutes(1);
/// How long a scan is kept for latecomers.
const KEPT_FOR: Span = Span::seconds(10);

/// What makes two lookups the same list: the operation's fingerprint, the secret's, and the params.
type ListId = (u64, u64, BTreeMap<String, String>);

#[derive(Default)]
pub(crate) struct SharedScans(Mutex<HashMap<ListId, Arc<List>>>);

struct List {
    /// Locked during a scan.
    latest: tokio::sync::Mutex<Option<Arc<Listing>>>,
    /// The oldest floor among those who wait for the next scan.
    wanted_since: Mutex<Time>,
    used_at: Mutex<Time>,
}

impl List {
    fn want(&self, since: Time) {
        let mut wanted = self.wanted_since.lock();
        *wanted = since.min(*wanted);
    }
}

impl SharedScans {
    /// `confirm` may add a second scan to the first, which the next to ask then has too.
    pub async fn share<F: Future<Output = Listing>, C: Future<Output = Arc<Listing>>>(
        &self,
        id: ListId,
        search: Search,
        call: &dyn Call,
        scan: impl Fn(Time) -> F,
        confirm: impl FnOnce(Arc<Listing>) -> C,
    ) -> Arc<Listing> {
        let since = search.since.floor_to(FLOOR_STEP);
        let list = self.list(id, call.now());
        list.want(since);
        let mut latest = list.latest.lock().await;
        let serves = |listing: &&Arc<Listing>| {
            listing.began >= search.not_before && listing.since <= Some(search.since)
        };
        let mut listing = match latest.as_ref().filter(serves) {
            Some(listing) => listing.clone(),
            None => {
                if let Some(long) = latest.as_ref().filter(|listing| listing.facts.pages.len() > 1) {
                    tokio::time::sleep(
                        (long.began + LONG_SCAN_INTERVAL - call.now()).min(LONG_SCAN_INTERVAL).to_std(),
                    )
                    .await;
                }
                let oldest = std::mem::replace(&mut *list.wanted_since.lock(), Time::NEVER).min(since);
                latest.insert(Arc::new(scan(oldest).await)).clone()
            }
        };
        // The shared scan went back further than we need and ran into `max_pages`, so we scan our own range.
        if listing.is_capped && listing.since.is_some_and(|floor| floor < since) {
            listing = Arc::new(scan(since).await);
        }
        latest.insert(confirm(listing).await).clone()
    }

    fn list(&self, id: ListId, now: Time) -> Arc<List> {
        let mut lists = self.0.lock();
        if !lists.contains_key(&id) {
            lists.retain(|_, list| Arc::strong_count(list) > 1 || now - *list.used_at.lock() < KEPT_FOR);
        }
        let fresh =
            || Arc::new(List { latest: None.into(), wanted_since: Time::NEVER.into(), used_at: now.into() });
        let list = lists.entry(id).or_insert_with(fresh);
        *list.used_at.lock() = now;
        list.clone()
    }
}

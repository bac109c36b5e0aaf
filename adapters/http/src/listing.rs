//! What one scan of a list saw, whichever intent it is of.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use pubtx_contract::{Json, ListFacts, Marked, Miss, Scan, Time};

use crate::names::Skeleton;

/// The most ids that a scan reports. More would not change its verdict.
pub(crate) const MAX_IDS: usize = 100;
/// The most text of markerless items that one scan keeps to compare.
const MAX_KEPT_BYTES: usize = 32 << 20;

#[derive(Clone, Debug, Default)]
pub(crate) struct Listing {
    pub began: Time,
    /// It covers what was created from this time on. `None`: the whole list.
    pub since: Option<Time>,
    pub is_capped: bool,
    pub incomplete: Option<Miss>,
    pub facts: Arc<ListFacts>,
    pub sightings: HashMap<String, Sightings>,
    /// By id.
    pub markerless: HashMap<String, Markerless>,
    /// Our account's items, by the fingerprint of their title.
    pub titled: HashMap<u64, BTreeSet<Marked>>,
    /// Our account's items, where they are known by name.
    pub named: Vec<Named>,
    kept_bytes: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Named {
    pub id: String,
    pub skeleton: Skeleton,
    /// What it shows of each of the read-back's files.
    pub files: Vec<ListedFile>,
}

#[derive(Clone, Debug)]
pub(crate) struct ListedFile {
    pub size: Option<u64>,
    pub digest: Option<String>,
}

/// The items that bear one marker.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sightings {
    pub ours: Vec<String>,
    pub other_account: Option<String>,
    pub without_id: bool,
}

/// An item of our account that does not end in a marker, so that it may have lost one.
#[derive(Clone, Debug)]
pub(crate) struct Markerless {
    /// It has a marker elsewhere in its text: its own if someone has appended to it, or one that it quotes.
    pub has_marker_elsewhere: bool,
    /// What it shows for each `compare` entry.
    pub compared: Vec<Option<Json>>,
}

impl Listing {
    pub fn new(began: Time, since: Option<Time>) -> Self {
        Self { began, since, ..Self::default() }
    }

    pub fn keep_markerless(&mut self, id: String, item: Markerless) {
        self.kept_bytes += item.compared.iter().flatten().map(|value| value.canonical().len()).sum::<usize>();
        if self.kept_bytes > MAX_KEPT_BYTES {
            self.incomplete = Some(Miss::new("the list has more than 32 MiB of unmarked text to compare"));
        } else {
            self.markerless.insert(id, item);
        }
    }

    /// Whether only a second scan is missing before this one can show that something is absent.
    pub fn lacks_second_scan(&self) -> bool {
        self.incomplete.is_none() && self.facts.can_skip() && self.facts.second_scan.is_none()
    }

    pub fn scan_for(&self, key: &str) -> Scan {
        let seen = self.sightings.get(key).cloned().unwrap_or_default();
        let nameless = || seen.without_id.then(|| Miss::new("an item with our marker has no usable id"));
        Scan {
            began: self.began,
            incomplete: self.incomplete.clone().or_else(nameless),
            ours: seen.ours,
            is_capped: self.is_capped && !seen.without_id,
            foreign_marker: seen.other_account,
            list: self.facts.clone(),
            ..Scan::default()
        }
    }

    /// The ids of the markerless items that pass a test, in order.
    pub fn markerless_ids(&self, test: impl Fn(&Markerless) -> bool) -> Vec<String> {
        let mut ids: Vec<_> =
            self.markerless.iter().filter(|(_, item)| test(item)).map(|(id, _)| id).collect();
        ids.sort_unstable();
        ids.into_iter().take(MAX_IDS).cloned().collect()
    }

    pub fn marked(&self) -> Vec<Marked> {
        let each = self.sightings.iter().flat_map(|(key, seen)| {
            seen.ours.iter().map(|id| Marked { key: key.clone(), resource_id: id.clone() })
        });
        each.collect()
    }
}

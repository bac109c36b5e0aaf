//! Searches for markers: through a paged list, or by reading a unique name. Whatever casts doubt on
//! having seen everything makes the scan incomplete.

use std::collections::{HashMap, HashSet};

use pubtx_contract::{Call, Json, Millis, Miss, Purpose, Scan, Search};

use crate::auth::Credential;
use crate::job::Job;
use crate::paging::{Coverage, Page};
use crate::profile::{Floor, Lookup, Owner};
use crate::template::{Template, Variable};

/// More than this many copies say nothing new.
const MAX_IDS_PER_MARKER: usize = 100;

/// Every marker that one scan saw, whoever it belongs to.
#[derive(Debug, Default)]
pub(crate) struct Listing {
    pub began: Millis,
    /// It covers what was created from this time on.
    pub since: Millis,
    pub pages: u32,
    pub is_capped: bool,
    incomplete: Option<Miss>,
    sightings: HashMap<String, Sightings>,
}

#[derive(Clone, Debug, Default)]
struct Sightings {
    ours: Vec<String>,
    under_another_account: bool,
    without_id: bool,
}

impl Listing {
    fn scan_for(&self, key: &str) -> Scan {
        let seen = self.sightings.get(key).cloned().unwrap_or_default();
        let nameless = || seen.without_id.then(|| Miss::new("an item with our marker has no usable id"));
        let incomplete = self.incomplete.clone().or_else(nameless);
        Scan {
            began: self.began,
            ours: seen.ours,
            foreign_marker: seen.under_another_account,
            name_taken: false,
            incomplete,
        }
    }
}

impl Job {
    pub async fn search(&self, search: Search, call: &dyn Call) -> Scan {
        let (key, began) = (&self.contract.terms.key, call.now());
        let result = match (&self.operation.lookup, &self.operation.unique) {
            (Some(lookup), _) if lookup.path.has(&Variable::Key) || lookup.path.shows_content() => {
                Ok(self.list(lookup, search.since, call).await.scan_for(key))
            }
            (Some(lookup), _) => {
                let list = (self.operation.written, self.params.clone());
                let shared =
                    self.account.scans.share(list, search, call, |since| self.list(lookup, since, call));
                Ok(shared.await.scan_for(key))
            }
            (None, Some(unique)) => self.read_name(&unique.path, call).await,
            (None, None) => Err(Miss::new("the profile has no lookup")),
        };
        result.unwrap_or_else(|miss| Scan { began, incomplete: Some(miss), ..Scan::default() })
    }

    async fn read_name(&self, path: &Template, call: &dyn Call) -> Result<Scan, Miss> {
        let mut listing = Listing { began: call.now(), ..Listing::default() };
        let (response, credential) =
            self.get(Purpose::Lookup, path, self.read_url(path, &self.values())?, call).await?;
        if response.status == 404 {
            return Ok(listing.scan_for(""));
        }
        let root = self.operation.read_back.as_ref().map_or("", |read_back| &read_back.root);
        let has_id = |item: &&Json| {
            self.operation.id_when_read().and_then(|id| id.in_body(item, &self.values())).is_some()
        };
        let item = response.at(root).filter(|_| response.is_success()).filter(has_id);
        self.note(
            item.ok_or_else(|| self.miss(&response, "the response holds no resource", call))?,
            &credential,
            &mut listing,
        );
        let scan = listing.scan_for(&self.contract.terms.key);
        Ok(Scan {
            name_taken: scan.ours.is_empty() && !scan.foreign_marker && scan.incomplete.is_none(),
            ..scan
        })
    }

    async fn list(&self, lookup: &Lookup, since: Millis, call: &dyn Call) -> Listing {
        let since = if lookup.floor.is_some() { since } else { Millis::MIN };
        let mut listing = Listing { began: call.now(), since, ..Listing::default() };
        listing.incomplete = self.page_through(lookup, &mut listing, call).await.err();
        listing
    }

    async fn page_through(
        &self,
        lookup: &Lookup,
        listing: &mut Listing,
        call: &dyn Call,
    ) -> Result<(), Miss> {
        let floor = lookup.floor.as_ref().map(|floor| (floor, (listing.since - floor.allowance.0).max(0)));
        let mut first = self.read_url(&lookup.path, &self.values())?;
        if let Some((Floor { param: Some(param), format, .. }, time)) = floor {
            first.query_pairs_mut().append_pair(param, &format.write(time));
        }
        let (mut url, mut visited, mut coverage) = (first.clone(), HashSet::new(), Coverage::default());
        while listing.pages < lookup.max_pages {
            if !visited.insert(url.clone()) {
                return Err(Miss::new("the list's cursor loops"));
            }
            let (response, credential) = self.get(Purpose::Lookup, &lookup.path, url.clone(), call).await?;
            listing.pages += 1;
            let end = lookup.next.as_ref().and_then(|next| next.end.as_ref());
            if listing.pages > 1 && end.is_some_and(|end| response.matches(end)) {
                return coverage.at_end();
            }
            let Some(Json::Array(items)) = response.at(&lookup.items).filter(|_| response.is_success())
            else {
                return Err(self.miss(
                    &response,
                    &format!("the response has no list at {:?}", &*lookup.items),
                    call,
                ));
            };
            for item in items {
                self.note(item, &credential, listing);
            }
            coverage.add_page(lookup, &response, items);
            if floor.zip(items.last()).is_some_and(|((floor, time), oldest)| floor.is_below(oldest, time)) {
                return coverage.so_far();
            }
            let page = Page { response: &response, items, first: &first, url: &url, count: listing.pages };
            match page.next(lookup)? {
                Some(next) => url = next,
                None => return coverage.at_end(),
            }
        }
        listing.is_capped = true;
        Err(Miss::new(format!("the list goes on past max_pages ({})", lookup.max_pages)))
    }

    fn note(&self, item: &Json, credential: &Credential, listing: &mut Listing) {
        let (operation, lookup) = (&self.operation, self.operation.lookup.as_ref());
        let owner = lookup
            .and_then(|lookup| lookup.account.as_ref())
            .or(operation.read_back.as_ref().map(|read_back| &read_back.account));
        let is_our_account = match owner {
            Some(Owner::Field(pointer)) => item.at(pointer).and_then(Json::scalar) == Some(&self.account.id),
            Some(Owner::Credential) => true,
            None => false,
        };
        let source = lookup.and_then(|lookup| lookup.id.as_ref()).or(operation.id_when_read());
        let key_length = self.contract.terms.key.len();
        let keys = operation.marker.iter().flat_map(|marker| marker.keys_in(item, key_length));
        for key in keys.filter(|key| key.len() == key_length) {
            let seen = listing.sightings.entry(key.to_owned()).or_default();
            match Self::usable(source.and_then(|source| source.in_body(item, &self.values())), credential) {
                _ if !is_our_account => seen.under_another_account = true,
                // An item shows twice when the pages shift under the scan.
                Some(id) if seen.ours.len() < MAX_IDS_PER_MARKER && !seen.ours.contains(&id) => {
                    seen.ours.push(id)
                }
                Some(_) => {}
                None => seen.without_id = true,
            }
        }
    }
}

//! Searches for markers: through a paged list, or by reading a unique name. Whatever casts doubt on
//! having seen everything makes the scan incomplete.

use std::collections::{HashMap, HashSet};

use pubtx_contract::{Call, Json, Millis, Miss, Purpose, Scan, Search};
use url::Url;

use crate::auth::Credential;
use crate::job::Job;
use crate::profile::{Floor, Lookup, Next, Owner, TimeFormat};
use crate::response::{Response, same_origin};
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
        Ok(Scan { name_taken: scan.ours.is_empty() && scan.incomplete.is_none(), ..scan })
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
        let (mut url, mut visited, mut total, mut doubt) = (first.clone(), HashSet::new(), 0, None);
        while listing.pages < lookup.max_pages {
            if !visited.insert(url.clone()) {
                return Err(Miss::new("the list's cursor loops"));
            }
            let (response, credential) = self.get(Purpose::Lookup, &lookup.path, url.clone(), call).await?;
            listing.pages += 1;
            let end = lookup.next.as_ref().and_then(|next| next.end.as_ref());
            if listing.pages > 1 && end.is_some_and(|end| response.matches(end)) {
                return doubt.map_or(Ok(()), Err);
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
            doubt = doubt.or(page_doubt(lookup, &response, items, &mut total));
            let is_past_floor =
                floor.zip(items.last()).is_some_and(|((floor, time), oldest)| floor.is_below(oldest, time));
            let page = Page { response: &response, items, first: &first, url: &url, count: listing.pages };
            match if is_past_floor { None } else { page.next(lookup)? } {
                Some(next) => url = next,
                None => return doubt.map_or(Ok(()), Err),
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

/// Why this page may have left something out. The scan goes on, since it can still find.
fn page_doubt(lookup: &Lookup, response: &Response, items: &[Json], total: &mut u64) -> Option<Miss> {
    let count = lookup.total.as_ref().and_then(|name| response.header(name)?.parse().ok()).unwrap_or(*total);
    if count < std::mem::replace(total, count) {
        Some(Miss::new("the list shrank while it was being read"))
    } else if lookup.incomplete.as_ref().is_some_and(|rule| response.matches(rule)) {
        Some(Miss::new("the provider says that the list is incomplete"))
    } else if !items.iter().all(|item| matches!(item, Json::Object(_))) {
        Some(Miss::new("the list holds something other than resources"))
    } else {
        None
    }
}

struct Page<'a> {
    response: &'a Response,
    items: &'a [Json],
    first: &'a Url,
    url: &'a Url,
    /// How many pages have been read.
    count: u32,
}

impl Page<'_> {
    /// `None` at the end of the list.
    fn next(&self, lookup: &Lookup) -> Result<Option<Url>, Miss> {
        let has_more = lookup.more.as_ref().map(|pointer| match self.response.at(pointer) {
            Some(Json::Bool(has_more)) => Ok(*has_more),
            _ => {
                Err(Miss::new(format!("the response does not say at {:?} whether there is more", &**pointer)))
            }
        });
        let has_more = has_more.transpose()?;
        if has_more == Some(false) {
            return Ok(None);
        }
        match lookup.next.as_ref().map(|next| self.follow(next)).transpose()?.flatten() {
            None if has_more == Some(true) => Err(Miss::new("the list has more, but shows no way to it")),
            next => Ok(next),
        }
    }

    fn follow(&self, next: &Next) -> Result<Option<Url>, Miss> {
        let Some(param) = &next.param else {
            let link = self.response.next_link().map_err(|()| Miss::new("the Link header cannot be read"))?;
            return link
                .map(|link| {
                    same_origin(self.url, link).ok_or_else(|| Miss::new("the next page is at another origin"))
                })
                .transpose();
        };
        let unusable = || Miss::new("the list's cursor is not text or a number");
        // With a cursor, an empty page is not the end; with the others, only an empty page is.
        let value = match (&next.cursor, &next.last_id, self.items.last()) {
            (Some(cursor), ..) => match self.response.at(cursor).filter(|value| **value != Json::Null) {
                Some(value) => {
                    Some(value.scalar().ok_or_else(unusable)?.to_owned()).filter(|value| !value.is_empty())
                }
                None => None,
            },
            (None, _, None) => None,
            (None, Some(id), Some(last)) => {
                Some(last.at(id).and_then(Json::scalar).ok_or_else(unusable)?.to_owned())
            }
            (None, None, Some(_)) => Some(next.page.unwrap_or(1).saturating_add(self.count).to_string()),
        };
        Ok(value.map(|value| {
            let mut url = self.first.clone();
            let others = self.first.query_pairs().filter(|(name, _)| name != param);
            url.query_pairs_mut().clear().extend_pairs(others).append_pair(param, &value);
            url
        }))
    }
}

impl Floor {
    fn is_below(&self, item: &Json, floor: Millis) -> bool {
        let text = self.field.as_ref().and_then(|field| item.at(field)?.scalar());
        text.and_then(|text| self.format.read(text)).is_some_and(|time| time + 1000 < floor)
    }
}

impl TimeFormat {
    /// In whole seconds, rounded down.
    fn write(self, time: Millis) -> String {
        match self {
            Self::Epoch => (time / 1000).to_string(),
            Self::Rfc3339 => jiff::Timestamp::from_second(time / 1000).unwrap_or_default().to_string(),
        }
    }

    fn read(self, text: &str) -> Option<Millis> {
        match self {
            Self::Epoch => text
                .parse::<f64>()
                .ok()
                .filter(|seconds| (0.0..1e12).contains(seconds))
                .map(|seconds| (seconds * 1000.0) as Millis),
            Self::Rfc3339 => text.parse::<jiff::Timestamp>().ok().map(jiff::Timestamp::as_millisecond),
        }
    }
}

//! Reads a list to its end, and writes down what its answers show. What that proves is not decided here.

use std::collections::HashSet;
use std::sync::Arc;

use pubtx_contract::{Call, Json, ListFacts, Miss, Span, Time};

use crate::listing::Listing;
use crate::paging::{AfterPage, Page};
use crate::profile::{Floor, FloorBy, List, Lookup};
use crate::requester::Requester;
use crate::xml;

pub(crate) struct Scanner<'a> {
    pub requester: &'a Requester,
    pub lookup: &'a Lookup,
    pub list: &'a List,
    pub call: &'a dyn Call,
}

impl Scanner<'_> {
    pub async fn scan(&self, since: Time) -> Listing {
        let mut clock_behind = Span::ZERO;
        loop {
            let mut listing = Listing::new(self.call.now(), self.list.floor.as_ref().map(|_| since));
            let facts = self.page_through(clock_behind, &mut listing, |_| false).await;
            // The provider's clock shows only in its answer, so a filter that was too tight is asked for again.
            let needed = self.list.floor.as_ref().map(|floor| floor.time(since, facts.clock_behind));
            if clock_behind > Span::ZERO || facts.floor <= needed {
                listing.facts = Arc::new(facts);
                return listing;
            }
            clock_behind = facts.clock_behind;
        }
    }

    /// A second scan, which has shown enough once it has shown all that the first did.
    pub async fn scan_again(&self, mut listing: Listing) -> Listing {
        let first = listing.facts.clone();
        let mut unseen: HashSet<_> = first.pages.iter().flatten().collect();
        let is_enough = |page: &[u64]| {
            for item in page {
                unseen.remove(item);
            }
            unseen.is_empty()
        };
        let second = self.page_through(first.clock_behind, &mut listing, is_enough).await;
        let (age, second_scan) = (first.age.max(second.age), Some(second.pages.concat()));
        listing.facts = Arc::new(ListFacts { age, second_scan, ..ListFacts::clone(&first) });
        listing
    }

    async fn page_through(
        &self,
        clock_behind: Span,
        listing: &mut Listing,
        is_enough: impl FnMut(&[u64]) -> bool,
    ) -> ListFacts {
        let mut facts = ListFacts { clock_behind, ..ListFacts::default() };
        if let Err(miss) = self.read_pages(&mut facts, listing, is_enough).await {
            listing.incomplete = Some(miss);
        }
        facts
    }

    /// XML cannot tell a list of one from its item, and an empty list from none.
    fn items_in<'a>(&self, body: &'a Json) -> Option<&'a [Json]> {
        let found = body.at(&self.list.items);
        if let Some(Json::Array(items)) = found {
            return Some(items);
        }
        let parent =
            body.at(self.list.items.rsplit_once('/')?.0).filter(|_| self.lookup.endpoint.speaks_xml)?;
        // Items under another name, or further down, mean that the profile's pointer is wrong.
        let is_items = |member: &Json| matches!(member, Json::Array(_)) || self.has_item(member);
        match (found, parent) {
            // It only wraps the items.
            (Some(one), _) if self.id_of(one).is_none() && self.has_item(one) => None,
            (Some(one), _) => Some(std::slice::from_ref(one)),
            (None, _) if xml::tells_of_error(body) => None,
            (None, Json::Object(members)) => (!members.values().any(is_items)).then_some(&[]),
            (None, other) => other.scalar().is_some_and(|text| text.trim().is_empty()).then_some(&[]),
        }
    }

    fn id_of(&self, element: &Json) -> Option<String> {
        self.lookup.id.find(element, &self.requester.values())
    }

    fn has_item(&self, element: &Json) -> bool {
        self.id_of(element).is_some()
            || match element {
                Json::Array(all) => all.iter().any(|inner| self.has_item(inner)),
                Json::Object(members) => members.values().any(|inner| self.has_item(inner)),
                _ => false,
            }
    }

    /// A page that casts doubt on the list does not end the scan, since a later page may still have our marker.
    async fn read_pages(
        &self,
        facts: &mut ListFacts,
        listing: &mut Listing,
        mut is_enough: impl FnMut(&[u64]) -> bool,
    ) -> Result<(), Miss> {
        let (requester, list, floor) =
            (self.requester, self.list, self.list.floor.as_ref().zip(listing.since));
        let mut first = requester.request(&self.lookup.endpoint, &requester.values())?;
        if let Some((floor @ Floor { by: FloorBy::Filter(slot), .. }, since)) = floor {
            let time = *facts.floor.insert(floor.time(since, facts.clock_behind));
            first = first.with(slot, floor.format.write(time))?;
        }
        let (mut request, mut visited, mut latest_total) = (first.clone(), HashSet::new(), None);
        while facts.pages.len() < list.max_pages as usize {
            if !visited.insert((request.url.clone(), request.body.clone())) {
                return Err(Miss::new("the list's cursor loops"));
            }
            let reply = requester.read(request, self.call).await?;
            let response = &reply.response;
            facts.age = facts.age.max(response.age());
            facts.clock_behind =
                facts.clock_behind.max(response.providers_time().map_or(Span::ZERO, |time| reply.at - time));
            let end = list.next.as_ref().and_then(|next| next.end.as_ref());
            if !facts.pages.is_empty() && end.is_some_and(|end| response.is_providers_own(end)) {
                facts.pages.push(Vec::new());
                return Ok(());
            }
            let Some(items) =
                response.json.as_ref().filter(|_| response.is_success()).and_then(|body| self.items_in(body))
            else {
                return Err(reply.miss(&format!("it has no list at {:?}", &*list.items)));
            };
            let floor = floor.map(|(floor, since)| (floor, floor.time(since, facts.clock_behind)));
            let is_too_old = |item: &Json| floor.is_some_and(|(floor, time)| floor.is_below(item, time));
            for item in items {
                let name = requester.record_item(self.lookup, item, &reply.credential, listing);
                if is_too_old(item) {
                    listing.markerless.remove(&name);
                }
            }
            facts.pages.push(items.iter().map(|item| requester.identity(self.lookup, item)).collect());

            let page = Page { list, response, items, first: &first, url: &reply.url, so_far: &facts.pages };
            let total = page.total();
            let doubt = page.doubt(total, std::mem::replace(&mut latest_total, total));
            listing.incomplete = listing.incomplete.take().or(doubt.map(Miss::new));
            if items.last().is_some_and(is_too_old)
                && !floor.is_some_and(|(floor, _)| floor.is_oldest_first(items))
            {
                // The total counts the older items too, so it says nothing about this scan.
                facts.floor = floor.map(|(_, time)| time);
                facts.total = None;
                return Ok(());
            }
            self.call.narrate(&|| {
                format!(
                    "page {}: {} items{}",
                    page.so_far.len(),
                    items.len(),
                    doubt.map(|doubt| format!("; {doubt}")).unwrap_or_default()
                )
            });
            let step = page.next()?;
            facts.total = facts.total.or(total);
            match step {
                _ if facts.pages.last().is_some_and(|page| is_enough(page)) => return Ok(()),
                AfterPage::Next { request: next, is_numbered } => {
                    request = *next;
                    facts.is_numbered = facts.is_numbered || is_numbered;
                }
                AfterPage::End { further_page } => {
                    facts.further_page = further_page;
                    return Ok(());
                }
            }
        }
        listing.is_capped = true;
        Err(Miss::new(format!("the list goes on past max_pages ({})", list.max_pages)))
    }
}

//! Searches for an intent's marker: in a list, or by reading a unique name.

use std::sync::Arc;

use pubtx_contract::{Call, CheckKind, Json, ListFacts, Marked, Miss, Scan, Search, Time, fingerprint};
use secrecy::ExposeSecret;

use crate::listing::Listing;
use crate::look_alike::Texts;
use crate::profile::{self, Condition, Lookup, Owner};
use crate::requester::Requester;
use crate::scan::Scanner;
use crate::template::Variable;

impl Requester {
    /// `sent` gives the payload, which is needed only if the list has items that may be ours without our marker.
    pub async fn look_up(&self, search: Search, sent: impl FnOnce() -> Json, call: &dyn Call) -> Scan {
        let began = call.now();
        let Some(lookup) = &self.operation.lookup else {
            return Scan::failed(began, Miss::new("the profile has no lookup"));
        };
        let list = match &lookup.search {
            profile::Search::List(list) => list,
            profile::Search::Name { absent, is_the_key, .. } => {
                return self
                    .read_name(lookup, (absent, *is_the_key), sent, call)
                    .await
                    .unwrap_or_else(|miss| Scan::failed(began, miss));
            }
        };
        let listing = self.read_list(&Scanner { requester: self, lookup, list, call }, search).await;
        let mut scan = listing.scan_for(&self.mark);
        scan.hides_unmarked = lookup.endpoint.has(&Variable::Key);
        let is_by_name = !self.operation.marks_with_key();
        if scan.ours.is_empty() && !(listing.markerless.is_empty() && listing.titled.is_empty()) {
            let sent = sent();
            let texts = Texts::of(self, &sent);
            scan.same_title = self.same_title_in(&listing, &sent);
            scan.look_alikes = listing.markerless_ids(|item| texts.resemble(&item.compared));
            scan.unmarked = listing.markerless_ids(|item| !item.has_marker_elsewhere);
        } else if is_by_name && scan.ours.len() == 1 && self.is_known_by_name_alone(&sent()) {
            (scan.namesake, scan.is_namesake_anyones) = (scan.ours.pop(), true);
            return scan;
        }
        if is_by_name && scan.ours.is_empty() {
            // Only a scan that could prove absence is worth a download.
            let is_decisive =
                search.decisive_from.is_some_and(|time| Time::EPOCH < time && time <= listing.began);
            scan.look_alikes.extend(Box::pin(self.renamed_in(&listing, is_decisive, call)).await);
        }
        scan
    }

    async fn read_list(&self, scanner: &Scanner<'_>, search: Search) -> Arc<Listing> {
        // One match needs no second scan, unless it is to show that other copies are gone.
        let wants_second_scan = |listing: &Listing| {
            let is_found = listing.sightings.contains_key(&self.mark) && !search.counts_copies;
            !is_found
                && search.decisive_from.is_some_and(|time| listing.began >= time)
                && listing.lacks_second_scan()
        };
        let confirm = async |listing: Arc<Listing>| {
            if wants_second_scan(&listing) {
                Arc::new(scanner.scan_again(Arc::unwrap_or_clone(listing)).await)
            } else {
                listing
            }
        };
        if !scanner.lookup.is_shared() {
            return confirm(Arc::new(scanner.scan(search.since).await)).await;
        }
        let secret = fingerprint([self.secret.expose_secret().as_bytes()]);
        let list = (self.operation.written, secret, self.params.clone());
        self.account
            .scans
            .share(list, search, scanner.call, |since| scanner.scan(since), |listing| confirm(listing))
            .await
    }

    async fn read_name(
        &self,
        lookup: &Lookup,
        (absent, is_the_key): (&Condition, bool),
        sent: impl FnOnce() -> Json,
        call: &dyn Call,
    ) -> Result<Scan, Miss> {
        let mut listing = Listing::new(call.now(), None);
        let reply = self.read(self.request(&lookup.endpoint, &self.values())?, call).await?;
        let response = &reply.response;
        listing.facts = Arc::new(ListFacts { age: response.age(), ..ListFacts::default() });
        if response.is_providers_own(absent) {
            return Ok(listing.scan_for(""));
        }
        let item = response
            .at(self.operation.root())
            .filter(|item| response.is_whole() && self.is_resource(lookup, item));
        let found = item.and_then(|item| Some((item, lookup.id.find(item, &self.values())?)));
        let (item, id) = found.ok_or_else(|| reply.miss("it holds no resource"))?;
        if self.operation.marker.is_none() {
            let id =
                reply.credential.usable_id(Some(id)).ok_or_else(|| reply.miss("it shows no usable id"))?;
            let is_own = self.owner_of(lookup, item) == Some(&self.account.id);
            let scan = listing.scan_for("");
            return match (is_own, is_the_key) {
                (false, _) => Ok(Scan { name_taken_by: Some(id), ..scan }),
                (true, true) => Ok(Scan { ours: vec![id], ..scan }),
                (true, false) => self.compare_namesake(id, scan, sent, call).await,
            };
        }
        self.record_item(lookup, item, &reply.credential, &mut listing);
        let scan = listing.scan_for(&self.mark);
        let is_anothers = scan.ours.is_empty() && scan.foreign_marker.is_none() && scan.incomplete.is_none();
        let named =
            || reply.credential.usable_id(Some(id)).unwrap_or_else(|| "an item with no usable id".into());
        Ok(Scan { name_taken_by: is_anothers.then(named), ..scan })
    }

    /// An id that we chose is found in any answer, so there the content has to show that it is of a resource.
    fn is_resource(&self, lookup: &Lookup, item: &Json) -> bool {
        let is_one_read =
            self.operation.read_back.as_ref().is_some_and(|read_back| read_back.then.is_empty());
        let mut required = self.operation.compares().iter().filter(|compare| !compare.optional).peekable();
        let needs_content = lookup.id.is_chosen() && is_one_read && required.peek().is_some();
        *item != Json::Null && (!needs_content || required.any(|compare| item.at(&compare.read).is_some()))
    }

    /// Neither a marker nor its name shows whose the resource is, so its content has to.
    async fn compare_namesake(
        &self,
        id: String,
        scan: Scan,
        sent: impl FnOnce() -> Json,
        call: &dyn Call,
    ) -> Result<Scan, Miss> {
        let sent = sent();
        let is_namesake_anyones = self.is_known_by_name_alone(&sent);
        let reading = self.read_back(&id, || sent, call).await?;
        match reading.failed_checks().map(|check| check.kind).min() {
            None => Ok(Scan { namesake: Some(id), is_namesake_anyones, ..scan }),
            Some(CheckKind::Id) => {
                Err(Miss::new("the read by name and the read by id show different resources"))
            }
            Some(_) => Ok(Scan { name_taken_by: Some(id), ..scan }),
        }
    }

    /// It shows no owner, and the read-back compares nothing of it but its name.
    fn is_known_by_name_alone(&self, sent: &Json) -> bool {
        let (operation, Some(read_back)) = (&self.operation, &self.operation.read_back) else { return true };
        let is_declared = matches!(
            operation.lookup,
            Some(Lookup { search: profile::Search::Name { is_anyones: true, .. }, .. })
        );
        let mut compared = read_back.compare.iter().filter(|compare| compare.sent_in(sent).is_some());
        is_declared
            || (matches!(read_back.account, Owner::Credential)
                && read_back.files.is_empty()
                && compared.all(|compare| operation.name_fields().any(|field| field == &*compare.sent)))
    }

    pub async fn list_marked(&self, since: Time, call: &dyn Call) -> (Vec<Marked>, Scan) {
        let Some(lookup @ Lookup { search: profile::Search::List(list), .. }) = self
            .operation
            .lookup
            .as_ref()
            .filter(|lookup| lookup.is_shared() && self.operation.marks_with_key())
        else {
            let miss = Miss::new(
                "its lookup asks for one intent at a time or goes by name, so it cannot list the others",
            );
            return (Vec::new(), Scan { is_capped: true, ..Scan::failed(call.now(), miss) });
        };
        let scanner = Scanner { requester: self, lookup, list, call };
        let mut listing = scanner.scan(since).await;
        if listing.lacks_second_scan() {
            listing = scanner.scan_again(listing).await;
        }
        if lookup.promise.may_be_partial && listing.incomplete.is_none() {
            listing.is_capped = true;
            listing.incomplete = Some(Miss::new("the profile gives neither `next` nor `single_page`"));
        }
        (listing.marked(), listing.scan_for(""))
    }
}

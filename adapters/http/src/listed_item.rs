//! What one item of a list shows: its id, its account and its markers.

use pubtx_contract::{Call, Json, Marked, fingerprint};

use crate::credential::Credential;
use crate::file_checks::is_digest_of;
use crate::listing::{ListedFile, Listing, MAX_IDS, Markerless, Named};
use crate::names::{Skeleton, as_name};
use crate::profile::{Compare, Lookup, MarkerForm, Owner, Pointer, ShownFile};
use crate::requester::Requester;
use crate::response::cut;
use crate::template::Values;

const MAX_DOWNLOADS: usize = 32;

impl Requester {
    /// Tells an item from the others, even if it shows no id.
    pub fn identity(&self, lookup: &Lookup, item: &Json) -> u64 {
        fingerprint([lookup.id.find(item, &self.values()).unwrap_or_else(|| item.canonical()).as_bytes()])
    }

    pub fn owner_of<'a>(&'a self, lookup: &Lookup, item: &'a Json) -> Option<&'a str> {
        match &lookup.owner {
            Owner::Field(pointer) => item.at(pointer).and_then(Json::scalar),
            Owner::Credential => Some(self.account.id.as_str()),
        }
    }

    /// A fingerprint of the first field that is compared, without a marker. It is a title, a tag or a post's whole text.
    fn title<'a>(&self, find: impl FnOnce(&Compare) -> Option<&'a Json>) -> Option<u64> {
        let marker = self.operation.marker.as_ref().filter(|_| self.operation.marks_with_key())?;
        let compare = self.operation.compares().first()?;
        let mut text = find(compare)?.scalar()?;
        if let MarkerForm::Suffix(suffix) = &marker.form
            && *compare.read == *marker.shown_at
        {
            text = text.rsplit_once(suffix.before.trim_start()).map_or(text, |(text, _)| text);
        }
        Some(as_name(text)).filter(|title| !title.is_empty()).map(|title| fingerprint([title.as_bytes()]))
    }

    pub fn same_title_in(&self, listing: &Listing, sent: &Json) -> Vec<Marked> {
        let title = self.title(|compare| compare.sent_in(sent));
        title.and_then(|title| listing.titled.get(&title)).into_iter().flatten().cloned().collect()
    }

    fn shown_files(&self) -> impl Iterator<Item = (&String, &ShownFile)> {
        self.operation.read_back.iter().flat_map(|read_back| &read_back.files)
    }

    /// The ids of the items that may be ours under a name that the provider has rewritten. Checksums and signatures are
    /// all of one size, so a file that is alike in no more counts only in a scan that `is_decisive`, and is then downloaded.
    pub async fn renamed_in(&self, listing: &Listing, is_decisive: bool, call: &dyn Call) -> Vec<String> {
        let (ours, mut ids, mut downloads) = (Skeleton::of(&self.mark), Vec::new(), 0..MAX_DOWNLOADS);
        for item in &listing.named {
            let files = item.files.iter().zip(self.shown_files());
            let files =
                Vec::from_iter(files.filter_map(|(listed, (name, _))| Some((listed, self.files.get(name)?))));
            let has_digest = files.iter().any(|(listed, file)| {
                listed.digest.as_ref().is_some_and(|digest| is_digest_of(digest, file))
            });
            let has_size =
                files.iter().any(|(listed, file)| listed.digest.is_none() && listed.size == Some(file.size));
            let is_alike = has_digest
                || item.skeleton.may_come_from(&ours)
                || (has_size
                    && is_decisive
                    && !(downloads.next().is_some() && self.has_other_bytes(&item.id, call).await));
            if is_alike && ids.len() < MAX_IDS {
                ids.push(item.id.clone());
            }
        }
        ids
    }

    async fn has_other_bytes(&self, id: &str, call: &dyn Call) -> bool {
        let (Some(read_back), Ok(reply)) = (&self.operation.read_back, self.fetch(id, call).await) else {
            return false;
        };
        let Some(read) = reply.response.at(&read_back.root).filter(|_| reply.response.is_whole()) else {
            return false;
        };
        let values = Values { id, read, ..self.values() };
        let checks =
            self.check_files(read_back, &Json::Null, &values, &reply.credential.scrubber, call).await;
        checks.is_ok_and(|checks| checks.iter().any(|check| !check.passed))
    }

    /// Records an item under each marker that it bears, and among the markerless if it may have lost one. Returns its
    /// key in `listing.markerless`.
    pub fn record_item(
        &self,
        lookup: &Lookup,
        item: &Json,
        credential: &Credential,
        listing: &mut Listing,
    ) -> String {
        let (account, marker) = (self.owner_of(lookup, item), self.operation.marker.as_ref());
        let id = credential.usable_id(lookup.id.find(item, &self.values()));
        let keys = marker.map(|marker| marker.keys_in(item, self.key.len())).unwrap_or_default();
        for key in &keys {
            let seen = listing.sightings.entry(as_name(key)).or_default();
            match &id {
                _ if account != Some(&self.account.id) => {
                    let shown = credential.scrubber.clean(account.unwrap_or("(missing)"));
                    seen.other_account = Some(cut(&shown, 64).to_owned());
                }
                // An item shows twice when the pages shift under the scan.
                Some(id) if seen.ours.len() < MAX_IDS && !seen.ours.contains(id) => {
                    seen.ours.push(id.clone())
                }
                Some(_) => {}
                None => seen.without_id = true,
            }
        }
        if account == Some(&self.account.id)
            && let Some(id) = &id
            && let Some(title) = self.title(|compare| item.at(&compare.read))
        {
            // An edit at the provider may have wiped its marker.
            let marked = Marked {
                key: keys.last().copied().unwrap_or("no marker").to_owned(),
                resource_id: id.clone(),
            };
            listing.titled.entry(title).or_default().insert(marked);
        }
        let name =
            id.unwrap_or_else(|| format!("an item with no usable id ({:x})", self.identity(lookup, item)));
        if let Some(shown) =
            keys.first().filter(|_| !self.operation.marks_with_key() && account == Some(&self.account.id))
        {
            let at = |pointer: &Option<Pointer>| item.at(pointer.as_ref()?)?.scalar();
            let files = self.shown_files().map(|(_, shown)| ListedFile {
                size: at(&shown.size).and_then(|size| size.parse().ok()),
                digest: at(&shown.sha256).map(|digest| cut(digest, 80).to_owned()),
            });
            listing.named.push(Named {
                id: name.clone(),
                skeleton: Skeleton::of(cut(shown, 1024)),
                files: files.collect(),
            });
        }
        if account.is_none_or(|account| account == self.account.id)
            && !marker.is_some_and(|marker| marker.is_intact(item, &keys))
        {
            let compares = self.operation.compares().iter();
            let compared = compares.map(|compare| item.at(&compare.read).cloned()).collect();
            listing.keep_markerless(
                name.clone(),
                Markerless { has_marker_elsewhere: !keys.is_empty(), compared },
            );
        }
        name
    }
}

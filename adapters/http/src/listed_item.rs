//! What one item of a list shows: its id, its account and its markers.

use pubtx_contract::{Json, fingerprint};

use crate::credential::Credential;
use crate::file_checks::is_digest_of;
use crate::listing::{ListedFile, Listing, MAX_IDS, Markerless, Named};
use crate::names::{as_name, skeleton};
use crate::profile::{Lookup, Owner, Pointer, ShownFile};
use crate::requester::Requester;
use crate::response::cut;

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

    fn shown_files(&self) -> impl Iterator<Item = (&String, &ShownFile)> {
        self.operation.read_back.iter().flat_map(|read_back| &read_back.files)
    }

    /// The ids of the items that may be ours under a name that the provider has rewritten.
    pub fn renamed_in(&self, listing: &Listing) -> Vec<String> {
        let ours = skeleton(&self.mark);
        let may_be_ours = |(listed, (name, _)): (&ListedFile, (&String, _))| {
            self.files.get(name).is_some_and(|file| match &listed.digest {
                Some(digest) => is_digest_of(digest, file),
                None => listed.size == Some(file.size),
            })
        };
        let alike = listing.named.iter().filter(|item| {
            item.skeleton == ours || item.files.iter().zip(self.shown_files()).any(may_be_ours)
        });
        alike.map(|item| item.id.clone()).take(MAX_IDS).collect()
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
                skeleton: skeleton(cut(shown, 1024)),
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

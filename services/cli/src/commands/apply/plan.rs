//! The requests that a file stands for, and where in the file each is from.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use prost::Message;
use pubtx_config::{FileError, TomlFile};
use pubtx_proto as pb;

use crate::files;

/// Leaves room for what the client adds to a batch.
const BATCH_BYTES: usize = pb::MAX_BATCH_BYTES - (1 << 20);

pub struct Plan {
    /// Each after those that it waits for.
    pub requests: Vec<pb::PublishRequest>,
    /// Where each file that they name is, by digest.
    pub paths: BTreeMap<String, PathBuf>,
    /// For each intent id, the ids that the same request would have if its step did, or did not, use a list or a
    /// glob.
    pub other_ids: BTreeMap<String, BTreeSet<String>>,
    pub origin: Origin,
    /// What the file's own paths start from.
    pub folder: PathBuf,
    pub need: Need,
    described: BTreeMap<PathBuf, pb::File>,
}

/// What is needed of the files that the requests name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Content,
    /// To cancel or withdraw. The files may be long gone by then.
    Names,
}

/// Each list has an entry for each request.
pub enum Origin {
    Steps { file: TomlFile, names: Vec<String> },
    Rows { file: String, lines: Vec<usize> },
}

impl Plan {
    pub fn new(path: &Path, origin: Origin, need: Need) -> Self {
        let folder = path.parent().unwrap_or(Path::new("")).to_owned();
        Self {
            requests: Vec::new(),
            paths: BTreeMap::new(),
            other_ids: BTreeMap::new(),
            origin,
            folder,
            need,
            described: BTreeMap::new(),
        }
    }

    pub fn has_rows(&self) -> bool {
        matches!(self.origin, Origin::Rows { .. })
    }

    /// Whether it has a change of an intent that only the ledger can know.
    pub fn has_outside_subject(&self) -> bool {
        let own: BTreeSet<&str> =
            self.requests.iter().map(|request| request.publish_intent_id.as_str()).collect();
        self.requests.iter().filter_map(pb::PublishRequest::subject).any(|subject| !own.contains(subject))
    }

    /// Reads the file for its digest, once however many requests name it.
    pub fn file(&mut self, path: &Path) -> anyhow::Result<pb::File> {
        if self.need == Need::Names {
            return Ok(pubtx_client::Client::describe_file(path));
        }
        let file = self.described.get(path).cloned().map_or_else(|| files::describe(path), Ok)?;
        self.paths.insert(file.digest.clone(), path.to_owned());
        self.described.insert(path.to_owned(), file.clone());
        Ok(file)
    }

    pub fn remove(&mut self, place: usize) {
        self.requests.remove(place);
        match &mut self.origin {
            Origin::Steps { names, .. } => drop(names.remove(place)),
            Origin::Rows { lines, .. } => _ = lines.remove(place),
        }
    }

    /// The requests in as few batches as the limits allow.
    pub fn batches(&self) -> Vec<Range<usize>> {
        let (mut batches, mut start, mut bytes) = (Vec::new(), 0, 0);
        for (place, request) in self.requests.iter().enumerate() {
            bytes += request.encoded_len();
            if place > start && (place - start == pb::MAX_BATCH_REQUESTS || bytes > BATCH_BYTES) {
                batches.push(start..place);
                start = place;
                bytes = request.encoded_len();
            }
        }
        batches.extend((start < self.requests.len()).then_some(start..self.requests.len()));
        batches
    }

    /// The places of the requests in each call that checks them. The server has not heard of an earlier call's, so a
    /// change brings its subject along.
    pub fn previews(&self) -> Vec<Vec<usize>> {
        let (mut calls, mut call, mut bytes) = (Vec::new(), BTreeSet::<usize>::new(), 0);
        let mut earlier: BTreeMap<&str, usize> = BTreeMap::new();
        let size = |places: &[usize]| -> usize {
            places.iter().map(|place| self.requests[*place].encoded_len()).sum()
        };
        for (place, request) in self.requests.iter().enumerate() {
            let subject = request.subject().and_then(|subject| earlier.get(subject).copied());
            let needed: Vec<usize> = subject.into_iter().chain([place]).collect();
            let mut added = needed.clone();
            added.retain(|place| !call.contains(place));
            let is_full =
                call.len() + added.len() > pb::MAX_BATCH_REQUESTS || bytes + size(&added) > BATCH_BYTES;
            if is_full && !call.is_empty() {
                calls.push(Vec::from_iter(std::mem::take(&mut call)));
                added = needed;
                bytes = 0;
            }
            bytes += size(&added);
            call.extend(added);
            earlier.insert(&request.publish_intent_id, place);
        }
        calls.extend((!call.is_empty()).then(|| Vec::from_iter(call)));
        calls
    }

    /// A refusal of one request of the call that had those at `places` names that request's line.
    pub fn blame(&self, places: &[usize], error: pubtx_client::Error) -> anyhow::Error {
        let pubtx_client::Error::Refused(status) = &error else { return error.into() };
        let about = |key| pubtx_client::error_metadata(status, key);
        // A lone request goes as a plain Publish, whose errors name no place.
        let index =
            about("request").and_then(|index| index.parse().ok()).or((places.len() == 1).then_some(0));
        let Some((index, &place)) = index.and_then(|index: usize| Some((index, places.get(index)?))) else {
            return error.into();
        };
        let Some(reason) = pubtx_client::error_reason(status) else { return error.into() };
        let cause = format!("{reason}: {}", about("cause").as_deref().unwrap_or(status.message()));
        let field = about("field").unwrap_or_default();
        let field = field.strip_prefix(&format!("requests[{index}].")).unwrap_or(&field);
        let key = match field.split('.').next().unwrap_or_default() {
            "provider" | "target_account" => Some("to"),
            "send_after_time" => Some("at"),
            "send_before_time" => Some("not_after"),
            key => Some(key).filter(|key| {
                ["operation", "params", "payload", "files", "after", "labels", "amends", "withdraws"]
                    .contains(key)
            }),
        };
        self.error_at(place, key, cause)
    }

    /// At a request's row, or at a key of its step.
    pub fn error_at(&self, place: usize, key: Option<&str>, cause: String) -> anyhow::Error {
        match &self.origin {
            Origin::Rows { file, lines } => {
                FileError { file: file.clone(), line: lines.get(place).copied(), cause }.into()
            }
            Origin::Steps { file, names } => {
                let keys: Vec<_> =
                    ["steps"].into_iter().chain(names.get(place).map(String::as_str)).chain(key).collect();
                file.error_at(&keys, cause).into()
            }
        }
    }
}

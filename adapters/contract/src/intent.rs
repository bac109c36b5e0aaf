//! A request's identity, and the digests derived from it. The hash and the key are permanent.

use std::collections::{BTreeMap, BTreeSet};

use data_encoding::BASE32_NOPAD;
use ring::digest::{self, SHA256};
use serde::Deserialize;

use crate::{Change, ChangeKind, File, Input, Target};

/// Everything that a repeat must match.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Intent {
    /// The caller's `intent_scope`.
    pub scope: String,
    pub intent_id: String,
    pub provider: String,
    pub account: String,
    pub operation: String,
    #[serde(default)]
    pub params: BTreeMap<String, String>,
    /// [`sha256_label`](crate::sha256_label) of the canonical payload.
    pub payload_hash: String,
    /// The ids of the intents that must be published first.
    #[serde(skip)]
    pub after: BTreeSet<String>,
    #[serde(skip)]
    pub inputs: BTreeSet<Input>,
    /// By the name that the operation gives each.
    #[serde(skip)]
    pub files: BTreeMap<String, File>,
    #[serde(skip)]
    pub change: Option<Change>,
    /// It is a revision of a plan's step, or names one.
    #[serde(skip)]
    pub is_revised: bool,
}

impl Intent {
    /// The digest that travels to the provider as idempotency key or marker.
    pub fn key(&self) -> Key {
        if self.is_revised {
            return self.unrevised().key();
        }
        let fixed = [&self.scope, &self.intent_id, &self.provider, &self.account, &self.operation];
        let params = self.params.iter().flat_map(|(name, value)| [name, value]);
        let parts = fixed.into_iter().chain([&self.payload_hash]).chain(params).map(String::as_bytes);
        let plain = digest([b"pubtx-key-v1".as_slice()].into_iter().chain(parts));
        if self.after.is_empty() && self.inputs.is_empty() && self.files.is_empty() && self.change.is_none() {
            return Key(plain);
        }
        // Each entry starts with its kind, which says how many parts follow.
        let mut more: Vec<&str> = self.after.iter().flat_map(|id| ["after", id]).collect();
        for Input { intent_id, output, target } in &self.inputs {
            more.extend(match target {
                Target::Param(name) => ["param", intent_id, output, name, ""],
                Target::Slot(pointer) => ["slot", intent_id, output, pointer, ""],
                Target::Placeholder { pointer, text } => ["placeholder", intent_id, output, pointer, text],
            });
        }
        for (name, file) in &self.files {
            more.extend(["file", name].into_iter().chain(file.identity().map(String::as_str)));
        }
        more.extend(self.change.iter().flat_map(|change| [change.kind.field(), &change.subject]));
        Key(digest(
            [b"pubtx-key-v2".as_slice(), &plain].into_iter().chain(more.into_iter().map(str::as_bytes)),
        ))
    }

    fn subject_of(&self, kind: ChangeKind) -> Option<&String> {
        self.change.as_ref().filter(|change| change.kind == kind).map(|change| &change.subject)
    }

    fn file_identities(&self) -> impl Iterator<Item = (&String, [&String; 3])> {
        self.files.iter().map(|(name, file)| (name, file.identity()))
    }

    /// The request fields in which `other` differs.
    pub fn differences(&self, other: &Self) -> Vec<&'static str> {
        [
            ("provider", self.provider != other.provider),
            ("target_account", self.account != other.account),
            ("operation", self.operation != other.operation),
            ("params", self.params != other.params),
            ("payload", self.payload_hash != other.payload_hash),
            ("after", self.after != other.after),
            ("inputs", self.inputs != other.inputs),
            ("files", !self.file_identities().eq(other.file_identities())),
            ("amends", self.subject_of(ChangeKind::Amend) != other.subject_of(ChangeKind::Amend)),
            ("withdraws", self.subject_of(ChangeKind::Withdraw) != other.subject_of(ChangeKind::Withdraw)),
        ]
        .into_iter()
        .filter_map(|(field, differs)| differs.then_some(field))
        .collect()
    }
}

/// A digest of identity, target and payload hash. It holds no caller text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key([u8; 32]);

impl Key {
    /// Fits Discord's nonce and a Kubernetes label.
    pub const DEFAULT_LENGTH: usize = 25;

    /// The first `length` lower-case base32 characters.
    pub fn base32(&self, length: usize) -> String {
        let mut text = BASE32_NOPAD.encode(&self.0);
        text.truncate(length);
        text.make_ascii_lowercase();
        text
    }

    /// `length` decimal digits, at most 38, of which the first is not zero.
    pub fn digits(&self, length: u32) -> String {
        let least = 10_u128.pow(length.clamp(1, 38) - 1);
        (least + u128::from_be_bytes(self.leading_bytes()) % (9 * least)).to_string()
    }

    /// A record key of the AT Protocol. It has 60 bits, so the time that it seems to spell is in the past.
    pub fn tid(&self) -> String {
        let bits = u128::from_be_bytes(self.leading_bytes()) >> 68;
        let letter = |place| b"234567abcdefghijklmnopqrstuvwxyz"[(bits >> (5 * place)) as usize & 31] as char;
        (0..13).rev().map(letter).collect()
    }

    /// The first 128 bits, for other spellings such as a UUID.
    pub fn leading_bytes(&self) -> [u8; 16] {
        std::array::from_fn(|index| self.0[index])
    }
}

/// A short digest that tells whether a list of parts has changed.
pub fn fingerprint<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> u64 {
    let digest = digest(parts);
    u64::from_be_bytes(std::array::from_fn(|index| digest[index]))
}

/// Each part is preceded by its length, so that no two lists hash alike.
fn digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> [u8; 32] {
    let mut hasher = digest::Context::new(&SHA256);
    for part in parts {
        hasher.update(&(part.len() as u64).to_be_bytes());
        hasher.update(part);
    }
    let digest = hasher.finish();
    std::array::from_fn(|index| digest.as_ref()[index])
}

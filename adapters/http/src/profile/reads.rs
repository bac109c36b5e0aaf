//! The reads that are not lookups: poll, read-back and `whoami`.

use std::collections::BTreeMap;
use std::sync::Arc;

use pubtx_contract::{Json, Span};
use schemars::JsonSchema;
use serde::Deserialize;

use super::rules::Condition;
use super::values::{Constant, IdParts, IdSource, Pointer};
use crate::normalize::Normalizer;
use crate::request::Endpoint;
use crate::template::Template;

/// Shows whose a secret is.
#[derive(Clone, Debug)]
pub(crate) struct WhoAmI {
    pub endpoint: Arc<Endpoint>,
    pub account: Pointer,
    pub is_optional: bool,
}

/// Finds the value of one param.
#[derive(Clone, Debug)]
pub(crate) struct Parent {
    pub endpoint: Arc<Endpoint>,
    pub id: Pointer,
    pub param: String,
}

/// After a 202.
#[derive(Clone, Debug)]
pub(crate) struct Poll {
    /// Where the 202 names the work.
    pub handle: IdSource,
    /// The acceptance that has a handle in place of an id.
    pub when: Condition,
    pub endpoint: Arc<Endpoint>,
    pub done: Condition,
    pub failed: Option<Condition>,
    pub id: IdSource,
}

#[derive(Clone, Debug)]
pub(crate) struct ReadBack {
    pub endpoint: Arc<Endpoint>,
    /// Where in the response the resource is.
    pub root: Pointer,
    /// More reads, each with the place in the resource where its response is put.
    pub then: Vec<(Arc<Endpoint>, Pointer)>,
    pub id: IdParts,
    pub account: Owner,
    pub compare: Vec<Compare>,
    pub files: BTreeMap<String, ShownFile>,
    pub require: Vec<(Pointer, Constant)>,
    /// Must be missing or null.
    pub absent: Vec<Pointer>,
    /// The resource is not ready: read it again later.
    pub pending: Option<Condition>,
    pub pending_if_sent: Vec<Pointer>,
    pub lag: Option<Span>,
    pub version: Option<Pointer>,
}

impl ReadBack {
    /// The pointers of the payload's fields that `require` holds the resource to.
    pub fn required_fields(&self) -> impl Iterator<Item = &str> {
        self.require.iter().flat_map(|(_, wanted)| wanted.templates()).flat_map(Template::payload_pointers)
    }
}

/// What a resource has to show of one file. At least one is set.
#[derive(Clone, Debug)]
pub(crate) struct ShownFile {
    pub sha256: Option<Pointer>,
    pub size: Option<Pointer>,
    pub download: Option<Arc<Endpoint>>,
    pub unless_sent: BTreeMap<Pointer, String>,
}

impl ShownFile {
    pub fn is_shown(&self, sent: &Json) -> bool {
        !self
            .unless_sent
            .iter()
            .any(|(place, text)| sent.at(place).is_some_and(|value| value.canonical().contains(text)))
    }
}

/// # Comparison
///
/// One field that must be read back as it was sent. The comparison is exact, but numbers go by value, so
/// `19.90` equals `19.9`. VERIFIED says nothing of the fields that are not compared.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Compare {
    /// The field in the payload as it was sent, with `fields`, key and marker. A payload that lacks it is
    /// refused at Publish.
    pub sent: Pointer,
    /// Where the resource shows it.
    pub read: Pointer,
    /// Takes the place of `read` in a resource that has it, for a provider that keeps an edit beside the
    /// original.
    pub edited: Option<Pointer>,
    /// What to undo first, in this order, on both sides and at any depth.
    #[serde(default)]
    pub normalize: Vec<Normalizer>,
    /// Skips a field that is missing or null in the payload. A field that only the marker fills needs this.
    /// Every payload still needs at least one compared field, or a file.
    #[serde(default)]
    pub optional: bool,
    /// Where the resource shows URLs at the provider's own server, for `local_mentions`.
    #[serde(default)]
    pub own_urls: Vec<Pointer>,
    /// An amendment has taken this value away, so the resource must lack it.
    #[serde(skip)]
    pub is_removed: bool,
}

impl Compare {
    pub fn read_in<'a>(&self, resource: &'a Json) -> Option<&'a Json> {
        self.edited.iter().chain([&self.read]).find_map(|pointer| resource.at(pointer))
    }

    /// An optional field that is null counts as left out, which is how typed clients write it.
    pub fn sent_in<'a>(&self, payload: &'a Json) -> Option<&'a Json> {
        payload.at(&self.sent).filter(|value| !(self.optional && **value == Json::Null))
    }
}

/// How a resource shows its account.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub(crate) enum Owner {
    Field(Pointer),
    /// It names none: whatever the credential can read is the account's.
    Credential,
}

impl TryFrom<String> for Owner {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.as_str() {
            "credential" => Ok(Self::Credential),
            _ => Pointer::try_from(text).map(Self::Field).map_err(|problem| problem + ", or \"credential\""),
        }
    }
}

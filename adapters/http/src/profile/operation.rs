//! An operation: its create request, and what prevents a duplicate.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::HeaderName;
use pubtx_contract::{KeyPromise, Method, Span};
use schemars::JsonSchema;
use serde::Deserialize;

use super::marker::{Marker, MarkerForm};
use super::reads::{Compare, Parent, Poll, ReadBack};
use super::rules::{Condition, Rule};
use super::search::{Lookup, Search};
use super::values::{Constant, DefaultValue, IdSource, Output, Pointer};

use crate::request::Endpoint;
use crate::template::{Template, Variable};

#[derive(Clone, Debug)]
pub(crate) struct Operation {
    pub description: String,
    pub example: Option<Example>,
    /// Every param that it needs, in the order of first use, with its limit if it has one.
    pub params: Vec<(String, Option<ParamKind>)>,
    pub outputs: BTreeMap<String, Output>,
    pub parent: Option<Parent>,
    pub create: Create,
    pub key: Option<Key>,
    pub key_format: KeyFormat,
    pub marker: Option<Marker>,
    pub lookup: Option<Lookup>,
    pub poll: Option<Poll>,
    pub read_back: Option<ReadBack>,
    pub amend: Option<Revision>,
    pub withdraw: Option<Revision>,
    pub removal: Option<Removal>,
    /// The pointers of its `{payload./…}` placeholders, but for those in the create's body.
    pub named_fields: Vec<String>,
    /// Fingerprints of the operation as written: all of it, and its key, marker and lookup.
    pub written: u64,
    pub mechanism: u64,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Example {
    /// A value for each param.
    #[serde(default)]
    pub params: BTreeMap<String, String>,
    /// The payload, as JSON text. In its strings `$TEXT` stands for any text, and `$NAME` for a fresh name.
    pub payload: String,
}

/// # Param kind
///
/// A limit on a param's value, which makes it safe inside a selector or a filter expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ParamKind {
    /// Only ASCII letters, digits, `-`, `_` and `.`.
    Name,
    /// Only digits.
    Number,
}

#[derive(Clone, Debug)]
pub(crate) struct Create {
    pub endpoint: Arc<Endpoint>,
    /// Of each of the operation's requests.
    pub timeout: Span,
    pub settle: Option<Span>,
    pub id: Option<IdSource>,
    /// The first that matches wins.
    pub rules: Vec<Rule>,
    /// Added to every payload.
    pub fields: Vec<(Pointer, Constant)>,
    pub defaults: BTreeMap<Pointer, DefaultValue>,
    /// The only signs that the provider keeps in a file's name.
    pub name_signs: Option<String>,
    /// The pointers of all that is sent of a payload, unless the whole of it is.
    pub carried: Option<Vec<String>>,
    /// Payload fields under which the profile's promises do not hold.
    pub refuse: Vec<Pointer>,
    /// Texts that the provider cuts or splits when they are longer.
    pub max_bytes: BTreeMap<Pointer, usize>,
    pub max_characters: BTreeMap<Pointer, usize>,
    pub max_file_size: Option<u64>,
    /// Empty if it takes any.
    pub media_types: Vec<String>,
    /// The names of the files that each request gives.
    pub files: Vec<String>,
    /// In bytes a second: the slowest at which a file may move.
    pub min_rate: u64,
    pub quota_period: Option<Span>,
    pub has_harmless_orphans: bool,
}

/// The provider's idempotency key.
#[derive(Clone, Debug)]
pub(crate) struct Key {
    pub place: KeyPlace,
    pub promise: KeyPromise,
}

#[derive(Clone, Debug)]
pub(crate) enum KeyPlace {
    /// `is_quoted`: as an RFC 8941 string.
    Header {
        name: HeaderName,
        is_quoted: bool,
    },
    Query(String),
    Body(Pointer),
    /// Where the create's path has `{key}`.
    Path,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum KeyFormat {
    Base32 { length: usize },
    Uuid,
    Digits { length: u32 },
    Tid,
}

/// A `settle` or `lag` that is too short, or a `window` that is too long, can cause a duplicate. Changing one
/// of these three, or `base_url`, stops the resend of any transaction that is in doubt.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Bounds {
    /// How long to wait for a response, at most 10 minutes.
    pub timeout: Option<Span>,
    /// How long after pubtx stops waiting a request can still take effect. Raise it if a proxy queues
    /// requests.
    pub settle: Option<Span>,
    /// How far a lookup can trail a write. The operation must have `lookup` or `unique`.
    pub lag: Option<Span>,
    /// How long the provider remembers an idempotency key. The operation must have `key`.
    pub window: Option<Span>,
    /// How many pages a scan may read, from 1 to 1000. The operation must have `lookup`.
    pub max_pages: Option<u32>,
}

impl Operation {
    pub fn method(&self) -> Method {
        match (&self.key, &self.lookup) {
            _ if self.create.has_harmless_orphans => Method::HarmlessRepeat,
            (Some(_), _) => Method::ProviderKey,
            (None, Some(_)) if self.has_unique_name() => Method::UniqueName,
            (None, Some(_)) => Method::ReadBeforeRetry,
            (None, None) => Method::None,
        }
    }

    /// Whether a resource shows by itself which intent it is of.
    pub fn marks_with_key(&self) -> bool {
        self.marker.as_ref().is_some_and(|marker| !matches!(marker.form, MarkerForm::Name(_)))
    }

    pub fn is_named_by_caller(&self) -> bool {
        match self.lookup.as_ref().map(|lookup| &lookup.search) {
            Some(Search::Name { is_the_key, .. }) => !is_the_key,
            Some(Search::List(_)) => self.marker.is_some() && !self.marks_with_key(),
            None => false,
        }
    }

    pub fn has_unique_name(&self) -> bool {
        self.lookup.as_ref().is_some_and(|lookup| lookup.list().is_none())
    }

    /// How far its read-back can trail a write.
    pub fn read_lag(&self) -> Option<Span> {
        self.read_back.as_ref()?.lag.or(self.lookup.as_ref().and_then(|lookup| lookup.promise.lag))
    }

    /// The pointers of the payload's fields that make up the name by which it is found.
    pub fn name_fields(&self) -> impl Iterator<Item = &str> {
        let chosen = self.create.id.iter().filter_map(IdSource::chosen).flat_map(|id| id.templates());
        let asked = self.lookup.iter().flat_map(|lookup| lookup.endpoint.variables());
        let marked = self
            .marker
            .iter()
            .filter_map(|marker| if let MarkerForm::Name(name) = &marker.form { Some(name) } else { None });
        asked.chain(chosen.chain(marked).flat_map(Template::variables)).filter_map(Variable::payload_pointer)
    }

    /// What its read-back compares. Empty if it has none.
    pub fn compares(&self) -> &[Compare] {
        self.read_back.as_ref().map(|read_back| read_back.compare.as_slice()).unwrap_or_default()
    }

    /// The pointer to the resource in a response that shows just one.
    pub fn root(&self) -> &str {
        self.read_back.as_ref().map_or("", |read_back| &read_back.root)
    }

    /// The key as it is spelled for this provider.
    pub fn spell(&self, key: pubtx_contract::Key) -> String {
        match self.key_format {
            KeyFormat::Base32 { length } => key.base32(length),
            KeyFormat::Digits { length } => key.digits(length),
            KeyFormat::Tid => key.tid(),
            KeyFormat::Uuid => uuid::Builder::from_random_bytes(key.leading_bytes()).into_uuid().to_string(),
        }
    }

    /// The payload's field that carries the idempotency key, if one does.
    pub fn key_field(&self) -> Option<&Pointer> {
        if let KeyPlace::Body(pointer) = &self.key.as_ref()?.place { Some(pointer) } else { None }
    }

    pub(super) fn set_bounds(&mut self, bounds: Bounds) -> Result<(), &'static str> {
        bounds.check()?;
        self.create.timeout = bounds.timeout.unwrap_or(self.create.timeout);
        self.create.settle = bounds.settle.or(self.create.settle);
        for change in self.amend.iter_mut().chain(&mut self.withdraw) {
            change.timeout = bounds.timeout.or(change.timeout);
            change.settle = bounds.settle.or(change.settle);
        }
        if bounds.window.is_some() {
            self.key.as_mut().ok_or("the operation has no key, so it has no window")?.promise.window =
                bounds.window;
        }
        if bounds.lag.is_some() {
            self.lookup.as_mut().ok_or("the operation has no lookup, so it has no lag")?.promise.lag =
                bounds.lag;
        }
        if let Some(pages) = bounds.max_pages {
            let Some(Lookup { search: Search::List(list), .. }) = &mut self.lookup else {
                return Err("the operation has no list to page through");
            };
            list.max_pages = pages;
        }
        Ok(())
    }
}

impl Bounds {
    pub(super) fn check(&self) -> Result<(), &'static str> {
        if self.timeout.is_some_and(|timeout| !(Span::TICK..=Span::minutes(10)).contains(&timeout)) {
            Err("timeout must be above zero and at most 10m")
        } else if self.max_pages.is_some_and(|pages| !(1..=1000).contains(&pages)) {
            Err("max_pages must be from 1 to 1000")
        } else {
            Ok(())
        }
    }
}

/// How a provider amends or withdraws a resource.
#[derive(Clone, Debug)]
pub(crate) struct Revision {
    /// It is sent and classified as a create is, under the create's bounds unless it has its own.
    pub write: Create,
    pub timeout: Option<Span>,
    pub settle: Option<Span>,
    /// The provider clears what an amendment leaves out.
    pub replaces: bool,
    pub leaves_name: bool,
    /// In place of the read-back's.
    pub compare: Option<Vec<Compare>>,
}

/// How a read shows that a resource is no longer there.
#[derive(Clone, Debug)]
pub(crate) struct Removal {
    pub gone: Vec<Condition>,
    /// It answers with a success only while the credential can see the resource's place.
    pub witness: Option<Arc<Endpoint>>,
    pub witness_shows: Option<Condition>,
    pub witness_gone: Vec<Condition>,
}

//! A profile as it is written. `compile` turns it into what the rest of the crate uses.

mod auth;
mod reads;

use std::collections::BTreeMap;

use pubtx_config::{ByteCount, BytesPerSecond};
use pubtx_contract::{Class, Span};
use schemars::JsonSchema;
use serde::Deserialize;

pub(super) use self::auth::*;
pub(super) use self::reads::*;
use super::limits::Limits;
use super::operation::{Example, ParamKind};
use super::provenance::Provenance;
use super::rules::Unit;
use super::values::{IdSource, Literal, Output, Pointer};
use crate::body::Body;
use crate::codec::{Answers, Codec};
use crate::template::Template;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::profile) struct Profile {
    #[serde(default)]
    pub description: String,
    /// For `pubtx init`: the usual `base_url`, and what an account's `id` is.
    pub base_url: Option<String>,
    pub account_id: Option<String>,
    #[serde(default)]
    pub provenance: Provenance,
    pub auth: Option<Auth>,
    /// The form of its answers.
    #[serde(default)]
    pub answers: Answers,
    pub whoami: Option<WhoAmI>,
    /// What the provider publishes, as each account's defaults.
    #[serde(default)]
    pub limits: Limits,
    /// Sent with every request.
    #[serde(default)]
    pub headers: BTreeMap<String, Template>,
    #[serde(default)]
    pub retry_after: Vec<RetryHint>,
    #[serde(default)]
    pub origins: BTreeMap<String, super::Origin>,
    pub operations: BTreeMap<String, Operation>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::profile) struct Operation {
    #[serde(default)]
    pub description: String,
    pub example: Option<Example>,
    /// Limits on params beyond being text.
    #[serde(default)]
    pub params: BTreeMap<String, ParamKind>,
    #[serde(default)]
    pub outputs: BTreeMap<String, Output>,
    pub parent: Option<Parent>,
    pub create: Create,
    pub key: Option<Key>,
    pub marker: Option<Marker>,
    pub lookup: Option<Lookup>,
    pub unique: Option<Unique>,
    pub poll: Option<Poll>,
    pub read_back: Option<ReadBack>,
    pub amend: Option<Revision>,
    pub withdraw: Option<Revision>,
}

/// How the provider changes or removes a resource. What is left out is as for the create.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::profile) struct Revision {
    /// With `graphql` it can be left out.
    pub method: Option<String>,
    pub path: Template,
    pub timeout: Option<Span>,
    pub settle: Option<Span>,
    pub rules: Option<Vec<Rule>>,
    pub encoding: Option<Codec>,
    #[serde(default)]
    pub headers: BTreeMap<String, Template>,
    /// Sent in place of an amendment's bare payload, which is `{payload}` in it.
    pub body: Option<Body>,
    pub graphql: Option<String>,
    pub variables: Option<Body>,
    pub answers: Option<Answers>,
    /// Added to an amendment's payload.
    #[serde(default)]
    pub fields: BTreeMap<Pointer, Literal>,
    /// Fields that an amendment may not have.
    pub refuse: Option<Vec<Pointer>>,
    /// The provider clears what an amendment leaves out. It is true of a PUT unless it is set.
    pub replaces: Option<bool>,
    /// In place of the read-back's, for an amendment.
    pub compare: Option<Vec<super::Compare>>,
    /// Of a withdrawal: what a read-back shows once it is gone, and what answers 2xx only while its place can be seen.
    #[serde(default)]
    pub gone: Vec<Rule>,
    pub witness: Option<Witness>,
    /// What the witness's answer must show, where a success alone does not prove the access.
    pub witness_shows: Option<Rule>,
    /// Of a withdrawal: the unique name stays taken, so a late copy of the create is still refused.
    #[serde(default)]
    pub leaves_name: bool,
    /// Answers of the witness which say that the place itself was deleted, and the resource with it.
    #[serde(default)]
    pub witness_gone: Vec<Rule>,
    pub quota_period: Option<Span>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::profile) struct Create {
    /// `POST`, `PUT` or `PATCH`. With `graphql` it can be left out.
    pub method: Option<String>,
    /// Sent in place of the bare payload, which is `{payload}` in it.
    pub body: Option<Body>,
    pub graphql: Option<String>,
    pub variables: Option<Body>,
    pub answers: Option<Answers>,
    pub path: Template,
    pub timeout: Span,
    pub settle: Option<Span>,
    pub id: Option<IdSource>,
    #[serde(default)]
    pub rules: Vec<Rule>,
    #[serde(default)]
    pub encoding: Codec,
    #[serde(default)]
    pub headers: BTreeMap<String, Template>,
    /// Added to every payload.
    #[serde(default)]
    pub fields: BTreeMap<Pointer, Literal>,
    /// Payload fields under which the profile's promises do not hold.
    #[serde(default)]
    pub refuse: Vec<Pointer>,
    /// Texts that the provider cuts or splits when they are longer.
    #[serde(default)]
    pub max_bytes: BTreeMap<Pointer, usize>,
    /// Texts that the provider refuses when they are longer, as a reader counts.
    #[serde(default)]
    pub max_characters: BTreeMap<Pointer, usize>,
    pub max_file_size: Option<ByteCount>,
    /// Of its files, such as `image/png` or `image/*`.
    #[serde(default)]
    pub media_types: Vec<String>,
    /// Added at the first send, where the payload has none.
    #[serde(default)]
    pub defaults: BTreeMap<Pointer, super::DefaultValue>,
    /// The provider rewrites a file's name unless it is of ASCII letters, digits and these signs.
    pub name_signs: Option<String>,
    #[serde(default)]
    pub files: Vec<String>,
    pub payload_part: Option<String>,
    pub min_rate: Option<BytesPerSecond>,
    /// The period of a quota that this request has to itself.
    pub quota_period: Option<Span>,
    pub orphans: Option<Orphans>,
    pub origin: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(in crate::profile) enum Orphans {
    Harmless,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::profile) struct Key {
    pub header: Option<String>,
    pub query: Option<String>,
    pub body: Option<Pointer>,
    /// It travels where `create.path` has `{key}`.
    #[serde(default)]
    pub path: bool,
    pub window: Option<Span>,
    #[serde(default)]
    pub concurrent_safe: bool,
    #[serde(default)]
    pub scope: Scope,
    #[serde(default)]
    pub format: KeyFormat,
    pub max_length: Option<usize>,
    /// In a header, as an RFC 8941 string.
    #[serde(default)]
    pub quoted: bool,
}

/// Whom a provider's keys, lists or names belong to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(in crate::profile) enum Scope {
    #[default]
    Credential,
    Account,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(in crate::profile) enum KeyFormat {
    #[default]
    Base32,
    Uuid,
    Digits,
    /// A record key of the AT Protocol.
    Tid,
}

/// The key as the whole of `field`, as a `suffix` to its text, or as a `label` in its list.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::profile) struct Marker {
    pub field: Option<Pointer>,
    /// In place of the key: the name by which a resource is ours.
    pub name: Option<Template>,
    pub suffix: Option<Template>,
    pub label: Option<Template>,
    /// Where a resource shows it, if not at `field`.
    pub read: Option<Pointer>,
}

/// Matches when all that it names does.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(in crate::profile) struct Rule {
    pub status: Vec<u16>,
    /// `"*"` matches any value.
    pub header: BTreeMap<String, String>,
    pub body: BTreeMap<Pointer, Literal>,
    pub contains: BTreeMap<Pointer, String>,
    /// Each is there, and null.
    pub null: Vec<Pointer>,
    /// Each is there, and not null.
    pub present: Vec<Pointer>,
    /// Only among a create's `rules`.
    pub means: Option<Class>,
}

/// Where a provider says how long to wait. The standard Retry-After needs none.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::profile) struct RetryHint {
    pub header: Option<String>,
    pub body: Option<Pointer>,
    /// A fixed wait.
    pub wait: Option<Span>,
    #[serde(default)]
    pub unit: Unit,
    pub when: Option<Rule>,
}

impl Create {
    pub fn request(&self) -> Request {
        let Self { method, path, headers, body, graphql, variables, encoding, answers, .. } = self.clone();
        Request {
            method,
            path: Some(path),
            reads_only: false,
            headers,
            body,
            graphql,
            variables,
            encoding: Some(encoding),
            answers,
        }
    }
}

impl Revision {
    /// `encoding` is the create's.
    pub fn request(&self, encoding: Codec) -> Request {
        let Self { method, path, headers, body, graphql, variables, answers, .. } = self.clone();
        let usual = if encoding.carries_files() || graphql.is_some() { Codec::Json } else { encoding };
        let encoding = self.encoding.or(Some(usual).filter(|usual| *usual != Codec::Xml || body.is_some()));
        Request {
            method,
            path: Some(path),
            reads_only: false,
            headers,
            body,
            graphql,
            variables,
            encoding,
            answers,
        }
    }
}

//! What a provider showed. Adapters report; they never conclude.

use std::sync::Arc;

use minicbor::{Decode, Encode};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Outputs, Span, Time};

/// # Class
///
/// What one attempt's outcome says about that attempt alone. After an earlier unknown attempt, `rejected` and
/// `unauthorized` stop the sends, but do not prove that nothing was created.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema, Encode, Decode)]
#[serde(rename_all = "snake_case")]
#[cbor(index_only)]
pub enum Class {
    /// The resource was created, or will be. pubtx reads it back. With no id, it looks the resource up or
    /// replays the key.
    #[n(0)]
    Accepted,
    /// No byte of the request left, its last bytes were kept back, or its HTTP/2 stream was refused. Only
    /// pubtx gives this class, and a rule cannot.
    #[n(1)]
    NotSent,
    /// This request created nothing, and may be repeated. pubtx waits, slows the account, and sends again.
    #[n(2)]
    Throttled,
    /// This request created nothing, and a repeat is useless. The transaction ends as FAILED.
    #[n(3)]
    Rejected,
    /// This request created nothing, because of the credential. The transaction is held as DEFERRED.
    #[n(4)]
    Unauthorized,
    /// The provider is still executing an earlier request with this key. pubtx treats this as `unknown`.
    #[n(5)]
    InFlight,
    /// The key was used for another request. The transaction is held as DUPLICATE_BLOCKED.
    #[n(6)]
    KeyConflict,
    /// The unique name is taken. pubtx reads that resource, verifies it if it is ours, and otherwise holds
    /// the transaction as DUPLICATE_BLOCKED.
    #[n(7)]
    Exists,
    /// The key will only return this stored error. pubtx sends no more, and holds the transaction unless a
    /// lookup finds the resource.
    #[n(8)]
    ReplayedError,
    /// The request may or may not have taken effect. pubtx looks the resource up, sends again if that is
    /// safe, and otherwise holds the transaction.
    #[default]
    #[n(9)]
    Unknown,
}

impl Class {
    pub fn name(self) -> &'static str {
        match self {
            Self::Accepted => "accepted",
            Self::NotSent => "not_sent",
            Self::Throttled => "throttled",
            Self::Rejected => "rejected",
            Self::Unauthorized => "unauthorized",
            Self::InFlight => "in_flight",
            Self::KeyConflict => "key_conflict",
            Self::Exists => "exists",
            Self::ReplayedError => "replayed_error",
            Self::Unknown => "unknown",
        }
    }
}

/// The outcome of one create request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Answer {
    pub class: Class,
    /// Zero when no response arrived.
    pub status: u16,
    pub format: Format,
    /// The transport error or the start of the provider's error, with secrets removed.
    pub detail: String,
    pub resource_id: Option<String>,
    /// Names work that the provider accepted and will finish later.
    pub handle: Option<String>,
    /// How long the provider asked us to wait.
    pub retry_after: Option<Span>,
    /// It says that the account's requests come too fast.
    pub is_rate_limit: bool,
    /// A file is missing or damaged, so the request was never sent whole.
    pub lacks_file: bool,
    /// `retry_after` ends a quota that is this operation's own, and that its profile foresees.
    pub is_own_quota: bool,
    /// Only where there is no read-back to take them from.
    pub outputs: Outputs,
}

/// What a response's form says about who wrote it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Format {
    #[default]
    Providers,
    /// It is empty, or has stray text before the provider's own.
    Unclear,
    /// HTML or plain text where the provider's format is due, as a proxy would answer.
    Foreign,
}

impl Answer {
    /// An outcome with no response behind it.
    pub fn silent(class: Class, detail: impl Into<String>) -> Self {
        Self { class, detail: detail.into(), ..Self::default() }
    }
}

/// Why a read told nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Miss {
    /// Free of secrets and payload, as it goes into spans.
    pub detail: String,
    /// What was asked and answered, with secrets removed. It may show the payload, so it stays out of spans.
    pub quote: String,
    pub retry_after: Option<Span>,
    /// No response came, or a server error did.
    pub outage: bool,
    /// It says that the account's requests come too fast.
    pub is_rate_limit: bool,
    /// It refuses the account's credential.
    pub is_unauthorized: bool,
    /// The provider is still at work on it, so `retry_after` is for this resource and not the account.
    pub unfinished: bool,
}

impl Miss {
    pub fn new(detail: impl Into<String>) -> Self {
        Self { detail: detail.into(), ..Self::default() }
    }
}

/// What a search for our marker saw.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Scan {
    /// When its first request was made.
    pub began: Time,
    /// The [`Contract::credential`](crate::Contract::credential) that asked.
    pub credential: u64,
    /// The distinct ids that bore our marker and our account.
    pub ours: Vec<String>,
    /// Another account under which our marker was seen.
    pub foreign_marker: Option<String>,
    /// The resource that has our unique name, if it is not ours.
    pub name_taken_by: Option<String>,
    /// The resource that has our unique name, our account and our content, where no marker shows whose it is.
    pub namesake: Option<String>,
    /// Nothing that was compared of the namesake could have been written by us alone.
    pub is_namesake_anyones: bool,
    /// Items of our account that may be ours with the marker lost, or with the name rewritten.
    pub look_alikes: Vec<String>,
    /// Items of our account with no marker that may be as new as [`Search::since`](crate::Search::since).
    pub unmarked: Vec<String>,
    /// Items of our account with our title or text and another marker or none. The engine drops the ledger's own.
    pub same_title: Vec<Marked>,
    /// The provider picked the items by our marker, so one that has lost it would not show.
    pub hides_unmarked: bool,
    /// A withdrawal may have removed ours, and a restored ledger have forgotten both. The engine sets it.
    pub may_be_withdrawn: bool,
    /// Why it did not reach the end of the list.
    pub incomplete: Option<Miss>,
    /// It has read all that its profile lets it, and nothing else was wrong.
    pub is_capped: bool,
    pub list: Arc<ListFacts>,
}

impl Scan {
    /// A scan that saw nothing.
    pub fn failed(began: Time, miss: Miss) -> Self {
        Self { began, incomplete: Some(miss), ..Self::default() }
    }
}

/// What a list's own answers say about how far it can be trusted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ListFacts {
    /// The most that a cache can have kept any of its answers, going by their `Age`.
    pub age: Span,
    /// Where the last page that was read points to a further one.
    pub further_page: Option<String>,
    /// How many items the provider says that it has.
    pub total: Option<usize>,
    /// A fingerprint of each item, page by page.
    pub pages: Vec<Vec<u64>>,
    /// Its pages go by position, so an item moves between them when another one does.
    pub is_numbered: bool,
    /// The items of a second scan, if one was made.
    pub second_scan: Option<Vec<u64>>,
    /// It left out what is older than this on the provider's clock.
    pub floor: Option<Time>,
    /// The most that the provider's clock can be behind ours, going by its `Date`.
    pub clock_behind: Span,
}

impl ListFacts {
    /// Whether an item could have slipped between two pages. A first page that holds as many items as
    /// it counts is the whole list at one moment.
    pub fn can_skip(&self) -> bool {
        let is_whole = self.total.zip(self.pages.first()).is_some_and(|(total, page)| total == page.len());
        self.is_numbered && self.pages.len() > 1 && !is_whole
    }
}

/// The id of the account that a secret belongs to. `None` if the provider does not tell it to this kind of secret.
pub type Identified = Result<Option<String>, Miss>;

/// A resource of our account that bears a marker.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Marked {
    pub key: String,
    pub resource_id: String,
}

/// The progress of work that the provider finishes later.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Polled {
    Done { resource_id: String },
    Failed,
    Pending(Miss),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReadBack {
    Read(Reading),
    Unavailable(Miss),
}

impl ReadBack {
    pub fn is_gone(&self) -> bool {
        matches!(self, Self::Read(reading) if reading.gone.is_some())
    }
}

/// A resource as a separate read showed it, with secrets removed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// Such as `GET /posts/{id}`.
    pub method: String,
    /// Where no marker shows whose the resource is: a fingerprint of where it was read.
    pub address: Option<u64>,
    /// A fingerprint of what changes with each write of the resource, if the profile names that.
    pub version: Option<u64>,
    pub checks: Vec<Check>,
    /// The payload's fields that no check covers.
    pub uncompared: Vec<String>,
    /// All that was sent is files that the provider does not keep as they are, so no content can be compared.
    pub has_no_content: bool,
    pub outputs: Outputs,
    pub body: String,
    /// Of the whole body, even if `body` is cut.
    pub body_hash: String,
    pub truncated: bool,
    /// Set if the answer says that the resource is no longer there, in which case nothing was checked.
    pub gone: Option<Gone>,
    /// Why the witness did not back that, if there is one.
    pub witness_miss: Option<Miss>,
    /// The most that a cache can have kept the answer.
    pub age: Span,
}

impl Reading {
    pub fn failed_checks(&self) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(|check| !check.passed)
    }
}

/// How a read showed that a resource is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Gone {
    /// By a success that says so.
    Tombstone,
    /// By an error, after which the credential could still see the resource's place.
    Witnessed,
    /// By an error that a credential which has lost its access may be given too.
    Unwitnessed,
}

/// One comparison made during read-back.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Check {
    pub kind: CheckKind,
    /// `id`, `account`, `marker` or a JSON pointer.
    pub subject: String,
    pub expected: String,
    pub observed: String,
    pub passed: bool,
}

/// In the order in which a failure is reported: a redacted post is a state mismatch, although its
/// content is gone too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Encode, Decode)]
#[serde(rename_all = "snake_case")]
#[cbor(index_only)]
pub enum CheckKind {
    #[n(0)]
    Id,
    #[n(1)]
    Account,
    #[n(2)]
    State,
    #[n(3)]
    Marker,
    #[n(4)]
    Content,
}

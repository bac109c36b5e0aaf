//! What a provider showed. Adapters report; they never conclude.

use serde::{Deserialize, Serialize};

use crate::Millis;

/// What one attempt's outcome says about that attempt alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    Accepted,
    /// No byte of the request left this process.
    NotSent,
    Throttled,
    Rejected,
    Unauthorized,
    /// The provider is still executing an earlier request with this key.
    InFlight,
    KeyConflict,
    /// A resource of this name exists; it may or may not be ours.
    Exists,
    /// The provider repeated a stored error.
    ReplayedError,
    #[default]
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
    /// The transport error or the start of the provider's error, with secrets removed.
    pub detail: String,
    pub resource_id: Option<String>,
    /// Names work that the provider accepted and will finish later.
    pub handle: Option<String>,
    /// How long the provider asked us to wait.
    pub retry_after: Option<Millis>,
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
    pub retry_after: Option<Millis>,
    /// No response came, or a server error did.
    pub outage: bool,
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
    pub began: Millis,
    /// The distinct ids that bore our marker and our account.
    pub ours: Vec<String>,
    /// Our marker was seen under another account.
    pub foreign_marker: bool,
    /// Our unique name is held by a resource that is not ours.
    pub name_taken: bool,
    /// Why it did not reach the end of the list.
    pub incomplete: Option<Miss>,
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

/// A resource as a separate read showed it, with secrets removed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// Such as `GET /posts/{id}`.
    pub method: String,
    /// Where no marker shows whose the resource is: a fingerprint of its address.
    pub claim: Option<u64>,
    pub checks: Vec<Check>,
    pub body: String,
    /// Of the whole body, even if `body` is cut.
    pub body_hash: String,
    pub truncated: bool,
}

/// One comparison made during read-back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckKind {
    Id,
    Account,
    State,
    Marker,
    Content,
}

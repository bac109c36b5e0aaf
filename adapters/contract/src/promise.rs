//! What a provider promises for one request.

use std::sync::Arc;

use minicbor::{Decode, Encode};
use serde::Deserialize;

use crate::{Span, Time};

/// The promises that decide whether another send is safe.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contract {
    pub terms: Arc<Terms>,
    /// How long a sender waits for an answer, with the time that its files may take.
    pub timeout: Span,
    /// The part of `timeout` that is for its files.
    pub transfer: Span,
    /// How long after the sender stops waiting a request can still take effect. `None`: no bound.
    pub settle: Option<Span>,
    pub key: Option<KeyPromise>,
    pub lookup: Option<LookupPromise>,
    /// The provider refuses a second resource of the same name. Needs a `lookup` that reads by name.
    pub unique_name: bool,
    /// Its lookup goes by a name that the caller gave, which stays the same when the content is edited.
    pub is_named_by_caller: bool,
    /// Fingerprint of a name that the caller gave and that only one resource can have, with its place.
    pub name: Option<u64>,
    pub read_back: bool,
    /// Of a change: how far its read can trail a write. `None`: no bound.
    pub read_lag: Option<Span>,
    /// Of a change: once it is made, a late copy of its subject's create would no longer be refused by name.
    pub frees_name: bool,
    /// Nobody sees a resource that nothing refers to, so an unknown attempt counts as having no effect.
    pub has_harmless_orphans: bool,
    /// Fingerprint of destination, account, key and where it travels, body, lookup and bounds.
    pub request: u64,
    /// Fingerprint of the credential that a send would use.
    pub credential: u64,
    pub secret_owner: SecretOwner,
}

/// What is known of whose the account's secret is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum SecretOwner {
    /// The provider has no way to ask.
    #[default]
    Assumed,
    Unchecked,
    Account(String),
    /// There is no secret to use, for this reason.
    Missing(String),
}

impl Contract {
    /// Whether the promises have a source and have not expired.
    pub fn is_current(&self, now: Time) -> bool {
        self.terms.source.is_some() && self.terms.expires_at.is_none_or(|expiry| now < expiry)
    }
}

/// The part of a contract that a transaction keeps and shows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Encode, Decode)]
pub struct Terms {
    #[n(0)]
    pub method: Method,
    /// The idempotency key or marker, as sent.
    #[n(1)]
    pub key: String,
    /// Where the promises are documented.
    #[n(2)]
    pub source: Option<String>,
    #[n(3)]
    pub expires_at: Option<Time>,
    /// Fingerprint of the operation's profile.
    #[n(4)]
    pub version: u64,
}

/// The strongest way in which an operation prevents duplicates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, Encode, Decode)]
#[serde(rename_all = "snake_case")]
#[cbor(index_only)]
pub enum Method {
    #[default]
    #[n(0)]
    None,
    #[n(1)]
    ProviderKey,
    #[n(2)]
    ReadBeforeRetry,
    #[n(3)]
    UniqueName,
    #[n(4)]
    HarmlessRepeat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyPromise {
    /// How long the provider remembers a key. `None`: undocumented, so no replay is safe.
    pub window: Option<Span>,
    /// It refuses or queues a replay while the first request still runs.
    pub concurrent_safe: bool,
    /// Keys belong to the account, so they outlive a change of credential.
    pub account_scoped: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LookupPromise {
    /// Nothing says how the list pages, or that it does not, so it may go on unseen.
    pub may_be_partial: bool,
    /// How far the lookup can trail a write. `None`: finding nothing proves nothing.
    pub lag: Option<Span>,
    /// Every credential of the account sees the same items and names, not only those that it made.
    pub account_scoped: bool,
}

//! The traits that an adapter implements, and the one that it is called with.

use std::collections::BTreeMap;
use std::time::{Instant, SystemTime};

use async_trait::async_trait;

use crate::{
    AccessToken, Answer, Contract, FileBytes, FileFault, Identified, Intent, Json, Key, Marked, Miss,
    NoToken, Polled, ReadBack, Revisit, Scan, Subject, Time, TokenNeed,
};

/// Speaks to one account at one provider.
#[async_trait]
pub trait Adapter: Send + Sync {
    /// Builds the request without sending anything. The same input must give the same bytes. The intent's
    /// inputs are already in its params and in `payload`.
    fn prepare(&self, intent: &Intent, key: Key, payload: Json) -> Result<Box<dyn Prepared>, Invalid>;

    /// Builds the requests that go back to a published resource. [`Prepared::create`] then sends the change.
    fn revisit(&self, _subject: &Subject, _revisit: Revisit) -> Result<Box<dyn Prepared>, Invalid> {
        Err(Invalid::new("provider", "has an adapter that cannot go back to what it has published"))
    }

    /// A fingerprint of where a resource is read, which is the same through every operation and account that has it.
    fn address_of(&self, _place: &ListPlace, _resource_id: &str) -> Option<u64> {
        None
    }

    /// The names of an operation's outputs, which later intents can take as inputs.
    fn outputs_of(&self, _operation: &str) -> Vec<String> {
        Vec::new()
    }

    /// Why the account's latest secret is not in use, for its operator to mend.
    fn secret_problem(&self) -> Option<String> {
        None
    }

    /// Every marker of our account in one list, whichever intent it is of. Called after a restore.
    async fn list_marked(&self, _place: &ListPlace, _since: Time, call: &dyn Call) -> (Vec<Marked>, Scan) {
        (
            Vec::new(),
            Scan { is_capped: true, ..Scan::failed(call.now(), Miss::new("this adapter cannot list")) },
        )
    }
}

/// Where the intents of one operation, with the same params, are looked for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ListPlace {
    pub operation: String,
    pub params: BTreeMap<String, String>,
}

/// One intent, ready to be sent, searched for and read back.
#[async_trait]
pub trait Prepared: Send + Sync {
    fn contract(&self) -> &Contract;

    /// The create request, with secrets masked.
    fn preview(&self) -> Preview;

    /// Sends at most one create request, and no byte of it after `deadline`. Never retries, and
    /// reports `Unknown` for whatever it cannot name.
    async fn create(&self, deadline: Instant, call: &dyn Call) -> Answer;

    /// Reads the resource in a request of its own, and compares it with the intent.
    async fn read_back(&self, resource_id: &str, call: &dyn Call) -> ReadBack;

    /// Searches for our marker. Called only if the contract has a lookup.
    async fn look_up(&self, _search: Search, call: &dyn Call) -> Scan {
        Scan::failed(call.now(), Miss::new("this adapter has no lookup"))
    }

    /// Asks whose the secret is, and remembers it for the next [`Adapter::prepare`]. Called only while
    /// the contract's `secret_owner` is unchecked.
    async fn identify(&self, _call: &dyn Call) -> Identified {
        Err(Miss::new("this adapter cannot ask whose a secret is"))
    }

    /// Asks after an [`Answer::handle`].
    async fn poll(&self, _handle: &str, _call: &dyn Call) -> Polled {
        Polled::Pending(Miss::new("this adapter cannot poll"))
    }
}

/// What a lookup has to cover.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Search {
    /// Nothing of ours is older than this.
    pub since: Time,
    /// A scan shared with other transactions will do if it began no earlier than this.
    pub not_before: Time,
    /// From this time on finding nothing could prove absence, so numbered pages are worth a second scan.
    pub decisive_from: Option<Time>,
    /// Several copies were seen, so a scan that finds one has to be as sure as one that finds none.
    pub counts_copies: bool,
}

/// The engine's side of an adapter call.
#[async_trait]
pub trait Call: Send + Sync {
    /// The ledger's clock.
    fn now(&self) -> Time;

    /// When the intent's first attempt began. It is durable before that attempt is sent, and the same for every other.
    fn first_attempt_at(&self) -> Time {
        self.now()
    }

    /// Waits for the account's rate limit. Awaited before each read request.
    async fn await_rate_limit(&self);

    /// Reports a finished request, for its span.
    fn exchanged(&self, exchange: Exchange<'_>);

    /// Tells a person who writes a profile what was sent, answered and matched. It has payloads, and no secret.
    fn narrate(&self, _text: &dyn Fn() -> String) {}

    /// The stored bytes of one of the intent's files. They may be damaged, so check them while sending.
    async fn open_file(&self, _digest: &str) -> Result<FileBytes, FileFault> {
        Err(FileFault::Missing)
    }

    /// The account's access token. Dropping this future does not stop a refresh, whose answer has to be kept.
    async fn access_token(&self, _need: TokenNeed<'_>) -> Result<AccessToken, NoToken> {
        Err(NoToken::Refused(
            "a refresh token is used only by a server, which has a ledger to keep its successor".into(),
        ))
    }

    /// The provider has refused the account's secret itself, so its user has to connect it again.
    async fn secret_refused(&self, _detail: &str) {}
}

/// A [`Call`] on the system clock, with no rate limit and no spans: for probes and tests.
pub struct Unmetered;

#[async_trait]
impl Call for Unmetered {
    fn now(&self) -> Time {
        SystemTime::now().into()
    }

    async fn await_rate_limit(&self) {}

    fn exchanged(&self, _exchange: Exchange<'_>) {}
}

/// One request to a provider. Holds no secret and no payload.
#[derive(Clone, Copy, Debug)]
pub struct Exchange<'a> {
    pub purpose: Purpose,
    pub method: &'a str,
    /// The path with its placeholders unfilled.
    pub template: &'a str,
    /// Left out where it would show part of the payload.
    pub url: Option<&'a str>,
    pub host: &'a str,
    pub port: u16,
    pub started: SystemTime,
    /// The response's status, or the kind of transport error.
    pub outcome: Result<u16, &'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Create,
    Amend,
    Withdraw,
    Lookup,
    Poll,
    ReadBack,
    Token,
    WhoAmI,
}

impl Purpose {
    pub fn writes(self) -> bool {
        matches!(self, Self::Create | Self::Amend | Self::Withdraw | Self::Token)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Amend => "amend",
            Self::Withdraw => "withdraw",
            Self::Lookup => "lookup",
            Self::Poll => "poll",
            Self::ReadBack => "read_back",
            Self::Token => "token",
            Self::WhoAmI => "whoami",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Preview {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

/// A request that cannot be sent as it is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} {problem}", self.subject())]
pub struct Invalid {
    /// The request field, such as `params.board`.
    pub field: String,
    /// A place within that field, if it holds JSON.
    pub pointer: Option<String>,
    /// Reads on from the field's name: "is required".
    pub problem: String,
    /// The pointer of a payload field that the operation never takes, whatever its value.
    pub refused_field: Option<String>,
}

impl Invalid {
    pub fn new(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { field: field.into(), pointer: None, problem: problem.into(), refused_field: None }
    }

    /// Such as `payload at /title`.
    pub fn subject(&self) -> String {
        match &self.pointer {
            Some(pointer) => format!("{} at {pointer}", self.field),
            None => self.field.clone(),
        }
    }
}

/// A read that cannot be built has told nothing.
impl From<Invalid> for Miss {
    fn from(invalid: Invalid) -> Self {
        Self::new(invalid.to_string())
    }
}

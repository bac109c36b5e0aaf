//! A transaction as the ledger holds it.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use pubtx_contract::{Check, Intent, ReadBack, Reading, Terms, Time};
use pubtx_machine::{Found, Observation, Outcome, Phase, Schedule, Submitter, Transaction};

/// Microseconds since the epoch, then 11 bits that tell replicas apart. Ids sort by age, so the
/// ledger appends rather than scatters, and a time filter is a range of ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TxId(pub i64);

impl TxId {
    pub(crate) const REPLICA_BITS: u32 = 11;

    /// The lowest id of a transaction created at `time`.
    pub fn first_at(time: Time) -> Self {
        Self(time.as_millis().max(0).saturating_mul(1000 << Self::REPLICA_BITS))
    }

    pub fn created_at(self) -> Time {
        Time::from_millis((self.0 >> Self::REPLICA_BITS) / 1000)
    }
}

impl fmt::Display for TxId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "tx_{:016x}", self.0)
    }
}

impl FromStr for TxId {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let is_id =
            |digits: &&str| digits.len() == 16 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        let digits = text.strip_prefix("tx_").filter(is_id).ok_or(())?;
        i64::from_str_radix(digits, 16).map(Self).or(Err(()))
    }
}

/// One run of one process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReplicaId(pub i64);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub id: TxId,
    pub head: Arc<Head>,
    pub transaction: Transaction,
    /// Rises with every write and claim. A write that does not follow the stored version is refused.
    pub version: i64,
    /// When the [era](crate::Era) began in which it was loaded or accepted. It is not stored.
    pub era: Time,
    pub updated_at: Time,
    pub place: Place,
    pub snapshot: Option<Arc<Snapshot>>,
    /// Another transaction waits for this one, so its end has to wake that one.
    pub is_awaited: bool,
    /// What its latest audit found, unless a withdrawal has settled that since. It is stored apart.
    pub finding: Option<Found>,
}

impl Record {
    /// Its outcome as callers are told it, with what an audit has seen since or an earlier run may have done.
    pub fn outcome(&self) -> Outcome {
        if self.may_have_earlier_copy() {
            return Outcome::Unconfirmed;
        }
        let outcome = self.transaction.outcome();
        self.finding.map_or(outcome, |found| found.qualify(outcome))
    }

    pub fn may_have_earlier_copy(&self) -> bool {
        // Every view asks, and listing the prerequisites allocates.
        if self.transaction.outcome() != Outcome::NotPublished {
            return false;
        }
        let schedule = self.schedule();
        let was_due = schedule.has_begun(self.updated_at) && self.head.intent.prerequisites().is_empty();
        self.transaction.may_have_earlier_copy(schedule, was_due)
    }

    /// Its times, as it was last moved.
    pub fn schedule(&self) -> Schedule {
        self.transaction.schedule(self.head.schedule)
    }

    /// When the waker has to look at it. A final one that is awaited is the durable note to wake its dependents.
    pub fn wake_time(&self) -> Option<Time> {
        let has_news = self.is_awaited && self.transaction.phase() == Phase::Final;
        has_news.then_some(Time::EPOCH).or_else(|| self.transaction.wake_time(self.head.schedule))
    }
}

/// What never changes after acceptance.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Head {
    pub intent: Intent,
    pub caller: String,
    /// The id that the account's name stood for. A head of ledger format 1 has none of its own, and the
    /// ledger fills in the one that the name had at the upgrade.
    pub account_id: String,
    pub approval_ref: String,
    pub labels: BTreeMap<String, String>,
    pub trace: TraceLink,
    /// The contract at acceptance. A transaction stores its own only if they differ.
    pub terms: Arc<Terms>,
    /// At acceptance.
    pub schedule: Schedule,
    /// For a stored account: the base URL that it had, which is empty for the provider's own, and its owner.
    pub stored_as: Option<(String, String)>,
    /// Its account's [`server`](crate::Account::server). A change has its subject's.
    pub server: Option<u32>,
}

impl Head {
    pub fn submitter(&self) -> Submitter<'_> {
        Submitter { name: &self.caller, scope: &self.intent.scope }
    }
}

/// The span of the Publish call, under which all later spans go.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TraceLink {
    /// 32 hex digits.
    pub trace_id: String,
    pub span_id: u64,
    pub sampled: bool,
    pub state: String,
}

/// Who is to move a transaction on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// This replica, for as long as its heartbeat lasts.
    Leased(ReplicaId),
    /// Any replica: at `due` if the account has capacity, and at `expires` even if it has none.
    Queued { due: Time, expires: Time },
    /// Nobody: it is held, final or not yet released.
    Resting,
}

/// The latest read-back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snapshot {
    pub resource_id: String,
    pub read_at: Time,
    pub method: String,
    pub body_hash: String,
    pub truncated: bool,
    pub checks: Vec<Check>,
    /// The payload's fields that no check covers.
    pub uncompared: Vec<String>,
    /// Stored apart, so that lists need not read it.
    pub body: String,
}

impl Snapshot {
    /// `None` unless the observation is a reading of the transaction's own resource.
    pub(crate) fn after(observation: &Observation, transaction: &Transaction, read_at: Time) -> Option<Self> {
        match observation {
            Observation::ReadBack { resource_id, result: ReadBack::Read(reading) }
                if transaction.resource_id() == Some(resource_id) =>
            {
                Some(Self::of(resource_id, reading, read_at))
            }
            Observation::Inspected { result: ReadBack::Read(reading), .. } => {
                Some(Self::of(transaction.read_id()?, reading, read_at))
            }
            _ => None,
        }
    }

    fn of(resource_id: &str, reading: &Reading, read_at: Time) -> Self {
        let Reading { method, checks, uncompared, body, body_hash, truncated, .. } = reading.clone();
        Self {
            resource_id: resource_id.to_owned(),
            read_at,
            method,
            body_hash,
            truncated,
            checks,
            uncompared,
            body,
        }
    }
}

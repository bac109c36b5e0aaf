//! What the engine needs of a ledger.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use pubtx_contract::{FileBytes, FileFault, Span, Time};
use pubtx_machine::{Event, Pause, Reason, Restore, State};

use crate::{Capabilities, LaneId, Record, ReplicaId, TxId};

/// Stored snapshots rest on this limit, so it never falls.
pub const SHORT_PAYLOAD_BYTES: usize = 32 << 10;

/// The only state and the only queue. A call that fails may still have taken effect.
#[async_trait]
pub trait Store: Send + Sync {
    /// Makes one decision durable, all or nothing.
    async fn commit(&self, write: Write) -> Result<(), WriteError>;

    /// Makes several decisions durable in one commit, or none of them.
    async fn commit_all(&self, writes: Vec<Write>) -> Result<(), WriteError>;

    /// Fails unless all that is committed is where the next process will look. Only a remote ledger has to wait for that.
    async fn flush(&self) -> Result<(), Unavailable> {
        Ok(())
    }

    /// How long [`flush`](Self::flush) may take.
    fn flush_time(&self) -> Span {
        Span::ZERO
    }

    /// As of the latest heartbeat.
    fn era(&self) -> Era;

    /// A page of the transactions that are not final, with ids above `after`.
    async fn unfinished(&self, after: Option<TxId>, limit: usize) -> Result<RecordPage, Unavailable>;

    /// Every unfinished transaction has heeded this era's restore. It does nothing in a later era.
    async fn finish_sweep(&self, era: Time) -> Result<(), Unavailable>;

    /// No other process has this ledger, so whatever an earlier one has claimed is free.
    fn is_exclusive(&self) -> bool {
        false
    }

    /// Adds to the history without changing the transaction.
    async fn note(&self, record: &Record, at: Time, events: &[Event]) -> Result<(), Unavailable>;

    async fn load(&self, id: TxId) -> Result<Option<Record>, Unavailable>;

    async fn find(&self, scope: &str, intent_id: &str) -> Result<Option<Record>, Unavailable>;

    /// Those that are recorded and can be read, without their snapshots' bodies.
    async fn find_many(&self, scope: &str, intent_ids: &[&str]) -> Result<Vec<Record>, Unavailable>;

    /// Those to which this resource id is bound.
    async fn bound_to(&self, resource_id: &str) -> Result<Vec<Record>, Unavailable>;

    /// The records whose [wake time](Record::wake_time) has come, earliest first.
    async fn due(&self, now: Time, limit: usize) -> Result<Due, Unavailable>;

    /// A page of the transactions that name this one as a prerequisite, and are PENDING or await approval, with ids
    /// above `after`. It leaves out the intent ids of `except`.
    async fn dependents(
        &self,
        record: &Record,
        except: &[String],
        after: TxId,
        limit: usize,
    ) -> Result<Dependents, Unavailable>;

    /// The intent ids of a create's changes that have been released, in the order in which they take effect.
    async fn line(&self, scope: &str, subject: &str) -> Result<Vec<String>, Unavailable>;

    /// Puts a longer line in its place, if it still has the length `from`.
    async fn extend_line(
        &self,
        scope: &str,
        subject: &str,
        from: usize,
        line: &[String],
    ) -> Result<(), Unavailable>;

    /// A verified resource has been withdrawn, so another transaction may verify one at its address.
    async fn free_address(&self, scope: &str, intent_id: &str) -> Result<(), Unavailable>;

    /// Whether a withdrawal at this provider was ever recorded.
    async fn has_withdrawals(&self, provider: &str) -> Result<bool, Unavailable>;

    /// The key of every transaction that may have a resource. It reads them all, so it is for a young ledger.
    async fn keys(&self) -> Result<BTreeSet<String>, Unavailable>;

    /// A final transaction's dependents have all been woken, so it is due no more.
    async fn dismiss(&self, ids: &[TxId]) -> Result<(), Unavailable>;

    /// The canonical payload, unless retention has dropped it.
    async fn payload(&self, id: TxId) -> Result<Option<String>, Unavailable>;

    /// Leases queued work to a replica, earliest first.
    async fn claim(&self, claim: Claim<'_>) -> Result<Claimed, Unavailable>;

    /// Renews a replica's lease, and queues the work of those whose lease has run out.
    async fn beat(&self, heartbeat: &Heartbeat) -> Result<Pulse, Unavailable>;

    /// Queues these again, if they are leased to the replica.
    async fn release(&self, replica: ReplicaId, ids: &[TxId]) -> Result<(), Unavailable>;

    /// Ends a replica's lease.
    async fn leave(&self, replica: ReplicaId) -> Result<(), Unavailable>;
}

/// Where the files that intents name are.
#[async_trait]
pub trait Files: Send + Sync {
    async fn open(&self, scope: &str, digest: &str) -> Result<FileBytes, FileFault>;
}

/// The time since restore mode last began or ended. A record from an earlier era may be of commits that are lost, and a
/// decision from one may not have heeded the change, so the ledger takes neither.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Era {
    pub began: Time,
    pub restore: Option<Restore>,
    /// Some unfinished transactions may not have heeded `restore` yet.
    pub needs_sweep: bool,
}

pub struct RecordPage {
    /// In the list's order, and without snapshot bodies.
    pub records: Vec<Record>,
    /// Those that were listed and could not be read.
    pub unreadable: Vec<TxId>,
    /// The cursor of the next page, unless this is known to be the last.
    pub next: Option<TxId>,
}

#[derive(Debug, Default)]
pub struct Due {
    pub records: Vec<Record>,
    /// The earliest wake time that is still to come.
    pub next: Option<Time>,
}

#[derive(Debug, Default)]
pub struct Dependents {
    pub records: Vec<Record>,
    /// Where the next page starts, if there may be one.
    pub more_after: Option<TxId>,
}

#[derive(Clone, Debug)]
pub struct Write {
    /// Applied only if the ledger holds the version before this one; version 1 only if neither its
    /// id nor its identity is there. Either way, only in the record's own era.
    pub record: Arc<Record>,
    /// The state that it leaves, for the counts. `None` in version 1.
    pub previous: Option<(State, Reason)>,
    /// In version 1. A short one also comes with a new snapshot, which need then not repeat its text.
    pub payload: Option<String>,
    pub events: Arc<[Event]>,
    pub has_new_snapshot: bool,
    /// With an attempt for a stored account: applied only while the account has this version.
    pub account_version: Option<i64>,
}

impl Write {
    /// Puts `record` in the place of `previous`, and adds nothing else.
    pub fn of(record: Record, previous: Option<&Record>) -> Self {
        Self {
            record: Arc::new(record),
            previous: previous.map(|previous| (previous.transaction.state(), previous.transaction.reason())),
            payload: None,
            events: Arc::default(),
            has_new_snapshot: false,
            account_version: None,
        }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum WriteError {
    #[error("the transaction has changed")]
    Conflict,
    #[error("another transaction has verified this resource")]
    ResourceTaken,
    #[error("the ledger has no room for a new intent")]
    Full,
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("the ledger is unavailable: {0}")]
pub struct Unavailable(pub String);

#[derive(Clone, Copy, Debug)]
pub struct Claim<'a> {
    pub lane: &'a LaneId,
    pub kind: ClaimKind,
    pub replica: ReplicaId,
    pub now: Time,
    pub limit: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClaimKind {
    Due,
    /// Due, and no longer PENDING, so a key window may be running.
    DueInDoubt,
    /// Due, and worked on before: the one that has waited longest.
    DueAgain,
    /// Due, and never worked on: the newest, which has least to do with what has been failing.
    Untried,
    Expired,
}

/// The canonical payload of work that has been claimed.
#[derive(Debug, PartialEq, Eq)]
pub enum Payload {
    Short(String),
    /// Of this many bytes. It is loaded once there is room for it.
    Long(usize),
}

#[derive(Debug, Default)]
pub struct Claimed {
    pub work: Vec<(Record, Payload)>,
    /// When the lane's next queued transaction is due.
    pub next_due: Option<Time>,
}

#[derive(Clone, Debug)]
pub struct Heartbeat {
    pub replica: ReplicaId,
    pub lease: Span,
    /// Retry-After times to tell the other replicas.
    pub throttles: Vec<(LaneId, Time)>,
    /// The [`Pauses::version`] that this replica has.
    pub known_pauses: Option<u64>,
    pub capabilities: Arc<Capabilities>,
}

/// What a replica learns with each heartbeat.
#[derive(Clone, Debug, Default)]
pub struct Pulse {
    /// The ledger's clock when the call began.
    pub now: Time,
    /// The live replicas, oldest first.
    pub members: Vec<Member>,
    /// `None` if they are as the replica knows them.
    pub pauses: Option<Pauses>,
    pub throttles: Vec<(LaneId, Time)>,
    pub queues: Vec<Queue>,
    /// The earliest wake time of any transaction.
    pub next_wake: Option<Time>,
    /// What the ledger thinks this replica is working on.
    pub leased: Vec<TxId>,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub replica: ReplicaId,
    pub joined_at: Time,
    pub capabilities: Arc<Capabilities>,
}

/// The pauses that last, and those that have stopped the clock of a transaction which is still active.
#[derive(Clone, Debug, Default)]
pub struct Pauses {
    /// Differs after every pause and resume.
    pub version: u64,
    pub spans: Vec<PauseSpan>,
}

#[derive(Clone, Debug)]
pub struct PauseSpan {
    pub lane: LaneId,
    pub pause: Pause,
}

/// A lane with queued work.
#[derive(Clone, Debug)]
pub struct Queue {
    pub lane: LaneId,
    pub next_due: Time,
    pub next_expiry: Time,
}

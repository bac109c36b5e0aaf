//! Runs the deciding function against a [`Store`] and the providers' adapters.
//!
//! An observation comes from a new intent (`submit`), from a provider (`driver`), from a person (`intervene`) or from
//! the end of a wait (`waker`). Each goes through `decision`, and the `dispatcher` alone says where the work goes next.
//! `heartbeat` keeps this replica's lease and learns what the other replicas did.

mod audit;
mod batch;
mod capabilities;
mod clock;
mod credentials;
mod decision;
mod dispatcher;
mod driver;
mod engine;
mod flow;
mod heartbeat;
mod heavy;
mod intervene;
mod known_keys;
mod late_look;
mod line;
mod marked;
mod observer;
mod peers;
mod perform;
mod record;
mod registry;
mod revisions;
mod store;
mod subject;
mod submit;
mod sweep;
mod tokens;
mod waker;
mod watch;

pub use audit::AuditReport;
pub use batch::BatchError;
pub use capabilities::{Capabilities, Known};
pub use credentials::REFRESH_TIMEOUT;
pub use dispatcher::AccountStatus;
pub use engine::{Engine, Settings};
pub use flow::{BreakerPolicy, Limits, Rate};
pub use heartbeat::beat_interval;
pub use intervene::InterventionError;
pub use observer::Observer;
pub use record::{Head, Place, Record, ReplicaId, Snapshot, TraceLink, TxId};
pub use registry::{ALL_STORED, Account, Approval, LaneId, Permissions, Policy, Setup, Stored, Vault};
pub use revisions::Revisions;
pub use store::{
    Claim, ClaimKind, Claimed, Dependents, Due, Era, Files, Heartbeat, Member, PauseSpan, Pauses, Payload,
    Pulse, Queue, RecordPage, SHORT_PAYLOAD_BYTES, Store, Unavailable, Write, WriteError,
};
pub use subject::Earlier;
pub use submit::{Checked, Submission, SubmitError, Submitted};
pub use sweep::Swept;
pub use tokens::{GrantStore, TokenRequest};
pub use watch::{Interest, Watch};

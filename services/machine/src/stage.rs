//! Where a transaction stands. Each stage carries the data that only it has, so leaving a stage drops it.

use minicbor::{Decode, Encode};
use pubtx_contract::Time;

use crate::proof::Proof;
use crate::{Activity, Cause, Effect, Ending, Why};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(flat)]
pub(crate) enum Stage {
    #[n(0)]
    Active(#[n(0)] Work),
    #[n(1)]
    Held(#[n(0)] Cause),
    #[n(2)]
    Verified(#[n(0)] Proof),
    #[n(3)]
    Failed,
    #[n(4)]
    Cancelled,
    #[n(5)]
    Closed,
    /// Not released yet.
    #[n(6)]
    Waiting(#[n(0)] Wait),
    /// Ended by a rule. It is CANCELLED if the effect is none, and CLOSED otherwise.
    #[n(7)]
    Stopped(#[n(0)] Ending),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(flat)]
pub(crate) enum Wait {
    /// For prerequisites that may have ended already, and so would never wake it.
    #[n(0)]
    Unchecked,
    /// For this intent, whose end will wake it.
    #[n(1)]
    Prerequisite(#[n(0)] String),
    /// For `send_after` alone.
    #[n(2)]
    Time,
    /// For a second person, and then for what it waited for before.
    #[n(3)]
    Approval {
        #[n(0)]
        awaits_prerequisites: bool,
        /// The end of a prerequisite will wake it.
        #[n(1)]
        #[cbor(default)]
        is_checked: bool,
    },
    /// A change has its turn, and may run from this time on.
    #[n(4)]
    Settling(#[n(0)] Time),
}

impl Stage {
    pub fn why(&self) -> Why {
        match self {
            Self::Active(work) => Why::Active(work.activity),
            Self::Held(cause) => Why::Held(*cause),
            Self::Verified(_) => Why::Ended(Ending::ReadBackPassed),
            Self::Failed => Why::Ended(Ending::Rejected),
            Self::Cancelled => Why::Ended(Ending::Cancelled),
            Self::Closed => Why::Ended(Ending::Closed),
            Self::Waiting(Wait::Time) => Why::Active(Activity::Scheduled),
            Self::Waiting(Wait::Approval { .. }) => Why::Held(Cause::NeedsApproval),
            Self::Waiting(Wait::Settling(_)) => Why::Active(Activity::Settling),
            Self::Waiting(_) => Why::Active(Activity::AwaitingPrerequisite),
            Self::Stopped(ending) => Why::Ended(*ending),
        }
    }
}

/// What an active transaction keeps between its steps.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub(crate) struct Work {
    #[n(0)]
    pub activity: Activity,
    #[n(1)]
    pub sends: Retries,
    #[n(2)]
    pub reads: Retries,
    #[n(3)]
    pub scans: Scans,
    /// A passed read-back that waits for one more lookup, which checks for a second copy.
    #[n(4)]
    pub passed_read: Option<Proof>,
    /// During a RECHECK, which sends nothing.
    #[n(5)]
    pub recheck: Option<Recheck>,
}

impl Work {
    /// Scans that began before `scans_from` are not to be used.
    pub fn new(scans_from: Time) -> Self {
        Self {
            activity: Activity::NoEffect,
            sends: Retries::default(),
            reads: Retries::default(),
            scans: Scans { useful_from: scans_from, ..Scans::default() },
            passed_read: None,
            recheck: None,
        }
    }
}

/// The backoff of sends, or of reads. By default the next one is due at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
pub(crate) struct Retries {
    #[n(0)]
    pub tries: u32,
    #[n(1)]
    pub next: Time,
    /// Of reads: when the first and the latest came back, if the provider has answered each since its last outage.
    #[n(2)]
    pub answered: Option<(Time, Time)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
pub(crate) struct Scans {
    /// A scan that began before this can tell us nothing new.
    #[n(0)]
    pub useful_from: Time,
    /// One has been made since the latest attempt.
    #[n(1)]
    pub has_looked: bool,
    /// The latest came through a cache, whose `Age` is only good to a second.
    #[n(2)]
    pub is_cached: bool,
}

/// The hold that a RECHECK goes back to if the effect stays as it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub(crate) struct Recheck {
    #[n(0)]
    pub effect: Effect,
    #[n(1)]
    pub hold: Cause,
}

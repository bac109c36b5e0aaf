//! The entries of a transaction's history. The ledger stores each variant and field by its number, so the
//! numbers are permanent.

use minicbor::{Decode, Encode};
use pubtx_contract::{Class, Span, Time};

use crate::{Action, Content, Obstacle, Schedule, State, Verdict, Why};

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(flat)]
pub enum Event {
    #[n(0)]
    Accepted,
    /// The ledger was restored, and may have forgotten sends.
    #[n(1)]
    Restored,
    /// The intent id was used again with other content.
    #[n(2)]
    RepeatRefused {
        #[n(0)]
        by: String,
        #[n(1)]
        fields: Vec<String>,
    },
    #[n(3)]
    Sending {
        #[n(0)]
        attempt: u32,
    },
    #[n(4)]
    Answered {
        #[n(0)]
        attempt: u32,
        #[n(1)]
        class: Class,
        #[n(2)]
        status: u16,
        #[n(3)]
        detail: Content,
        #[n(4)]
        resource_id: Option<String>,
        /// It came after a takeover.
        #[n(5)]
        late: bool,
    },
    /// The attempt's sender went silent.
    #[n(5)]
    TakenOver {
        #[n(0)]
        attempt: u32,
    },
    #[n(6)]
    LookedUp {
        #[n(0)]
        verdict: LookupVerdict,
        #[n(1)]
        began: Time,
        #[n(2)]
        ids: Vec<String>,
        #[n(3)]
        detail: String,
    },
    /// The provider was asked whose the account's secret is.
    #[n(7)]
    Identified {
        #[n(0)]
        detail: String,
    },
    #[n(8)]
    Polled {
        #[n(0)]
        detail: String,
    },
    #[n(9)]
    ReadBack {
        #[n(0)]
        passed: bool,
        /// The checks that failed, or why there was nothing to check.
        #[n(1)]
        detail: String,
    },
    #[n(10)]
    CancelRequested {
        #[n(0)]
        by: String,
    },
    #[n(11)]
    Resolved {
        #[n(0)]
        action: Action,
        #[n(1)]
        by: String,
        #[n(2)]
        note: String,
    },
    #[n(12)]
    Decided {
        #[n(0)]
        state: State,
        #[n(1)]
        why: Why,
        /// When the next step is due, if it has to wait.
        #[n(2)]
        at: Option<Time>,
        #[n(3)]
        waits_for: Option<Obstacle>,
    },
    /// It waits for nothing more, and its deadline starts.
    #[n(13)]
    Released,
    /// It will never be released.
    #[n(14)]
    GaveUp {
        #[n(0)]
        detail: String,
    },
    /// A change has read its resource.
    #[n(15)]
    Inspected {
        #[n(0)]
        is_done: bool,
        #[n(1)]
        detail: String,
    },
    #[n(16)]
    AutoRetried,
    #[n(17)]
    Audited {
        #[n(0)]
        verdict: Verdict,
        #[n(1)]
        detail: String,
        #[n(2)]
        by: String,
    },
    /// Someone was shown its payload, or one of its files.
    #[n(18)]
    Viewed {
        #[n(0)]
        by: String,
        #[n(1)]
        file: Option<String>,
    },
    /// It was due, and its account had no capacity.
    #[n(19)]
    Waited {
        #[n(0)]
        obstacle: Obstacle,
        #[n(1)]
        time: Span,
    },
    /// It is held, and is looked for once more.
    #[n(20)]
    LookingAgain,
    #[n(21)]
    Moved {
        #[n(0)]
        to: Schedule,
        #[n(1)]
        by: String,
    },
    /// By a revision, or with none because its plan has dropped it.
    #[n(22)]
    Superseded {
        #[n(0)]
        successor: Option<String>,
        #[n(1)]
        by: String,
    },
}

impl Event {
    /// Drops what may quote the payload, for retention.
    pub fn forget_quotes(&mut self) {
        if let Self::Answered { status: 1.., detail, .. } = self {
            *detail = Content::default();
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum LookupVerdict {
    #[n(0)]
    Found,
    #[n(1)]
    Several,
    #[n(2)]
    Absent,
    #[n(3)]
    NameTaken,
    #[n(4)]
    Inconclusive,
}

impl LookupVerdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Found => "found",
            Self::Several => "several",
            Self::Absent => "absent",
            Self::NameTaken => "name taken",
            Self::Inconclusive => "inconclusive",
        }
    }
}

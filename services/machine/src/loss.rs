//! Whether a ledger has lost commits (G11), by what its witnesses say.

use minicbor::{Decode, Encode};
use pubtx_contract::Span;

use crate::state::numbered;

numbered! {
    /// What has shown that commits are lost.
    Loss {
        Declared = 1 "DECLARED",
        CommitMissing = 2 "COMMIT_MISSING",
        NobodyLeft = 3 "NOBODY_LEFT",
        Copied = 4 "COPIED",
        BehindWitness = 5 "BEHIND_WITNESS",
        WitnessMissing = 6 "WITNESS_MISSING",
    }
}

/// How far a ledger file has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    pub ledger_id: i64,
    pub commits: i64,
}

/// Holds a ledger file against the file beside it. That is written after each commit, so it is never ahead of a whole
/// ledger. A ledger with no commit counted is new, or of an earlier release.
pub fn against_witness(ledger: Progress, witness: Option<Progress>) -> Option<Loss> {
    match witness {
        None => (ledger.commits > 0).then_some(Loss::WitnessMissing),
        Some(witness) => (witness.ledger_id != ledger.ledger_id || witness.commits > ledger.commits)
            .then_some(Loss::BehindWitness),
    }
}

/// How the database server that has the ledger differs from the one that the ledger has recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServerChange {
    /// It has the same timeline, so it has lost nothing unless its disk was rolled back.
    Restarted,
    /// It has a new timeline: it was a standby, or was recovered to a point in time.
    Promoted,
    /// The tables were loaded anew, or into another database.
    Copied,
}

/// What is known some time after a change of server, while no replica has missed a commit.
#[derive(Clone, Copy, Debug)]
pub struct Inquiry {
    pub change: ServerChange,
    /// The config says that a standby has every acknowledged commit.
    pub is_synchronous: bool,
    /// Of the replicas that held a lease when the ledger was last written, those that have found their last commit.
    pub vouching: usize,
    /// The rest of those.
    pub silent: usize,
    /// Since the first replica saw the change.
    pub waited: Span,
    pub lease: Span,
    pub beat_interval: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    Whole,
    /// Nothing may be recorded or sent yet.
    Undecided,
    Lost(Loss),
}

impl Inquiry {
    pub fn finding(&self) -> Finding {
        // A replica that joined among the lost commits is on no list, and needs this long to speak up.
        let has_heard_all = self.waited > self.beat_interval * 3;
        match self.change {
            ServerChange::Copied => Finding::Lost(Loss::Copied),
            ServerChange::Restarted if self.silent == 0 => Finding::Whole,
            _ if !has_heard_all => Finding::Undecided,
            ServerChange::Restarted => Finding::Whole,
            ServerChange::Promoted if self.is_synchronous => Finding::Whole,
            ServerChange::Promoted if self.silent == 0 && self.vouching > 0 => Finding::Whole,
            // One that still waits for the old server gives up on it within a lease.
            ServerChange::Promoted
                if self.silent > 0 && self.waited <= self.lease + self.beat_interval * 3 =>
            {
                Finding::Undecided
            }
            ServerChange::Promoted => Finding::Lost(Loss::NobodyLeft),
        }
    }
}

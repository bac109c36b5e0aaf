//! How the simulated ledger notices a loss. It keeps the books that PostgreSQL's witness keeps, and the machine judges.

use std::collections::{BTreeMap, BTreeSet};

use pubtx_contract::Time;
use pubtx_engine::{Era, ReplicaId, beat_interval};
use pubtx_machine::{Finding, Inquiry, Restore, ServerChange};

use super::ledger::Tables;
use super::world::{LEASE, SKEW};

#[derive(Clone, Default)]
pub(super) struct Lineage {
    pub era: Era,
    /// Since when it has been on a server that nobody has vouched for. `NEVER` until a replica has seen that.
    pub promoted: Option<Time>,
    /// By process.
    pub commits: BTreeMap<usize, u64>,
    vouching: BTreeSet<ReplicaId>,
}

/// What one process remembers.
#[derive(Clone, Copy, Default)]
pub(super) struct Witness {
    pub id: usize,
    pub era: Era,
    pub numbered: u64,
    pub acknowledged: u64,
}

impl Tables {
    /// Whether a commit by this process may go ahead.
    pub fn is_whole_for(&self, witness: Witness) -> bool {
        self.lineage.promoted.is_none()
            && self.lineage.era.began == witness.era.began
            && !self.misses_commit_of(witness)
    }

    pub fn misses_commit_of(&self, witness: Witness) -> bool {
        self.lineage.commits.get(&witness.id).copied().unwrap_or(0) < witness.acknowledged
    }

    /// The start of a heartbeat. False while it is too early to say.
    pub fn check(&mut self, replica: ReplicaId, witness: Witness, now: Time) -> bool {
        let Some(promoted) = &mut self.lineage.promoted else { return true };
        *promoted = now.min(*promoted);
        let waited = now - *promoted;
        self.lineage.vouching.insert(replica);
        let vouching = self.replicas.keys().filter(|holder| self.lineage.vouching.contains(holder)).count();
        let inquiry = Inquiry {
            change: ServerChange::Promoted,
            is_synchronous: false,
            vouching,
            silent: self.replicas.len() - vouching,
            waited,
            lease: LEASE,
            beat_interval: beat_interval(LEASE),
        };
        let is_whole = match inquiry.finding() {
            _ if self.misses_commit_of(witness) => false,
            Finding::Undecided => return false,
            finding => finding == Finding::Whole,
        };
        if !is_whole {
            let last_seen =
                self.replicas.values().map(|(_, lease_end)| *lease_end - LEASE).max().unwrap_or_default();
            let restore = Restore { since: last_seen - SKEW, until: now, is_on: true };
            self.lineage.era = Era { began: now, restore: Some(restore), needs_sweep: true };
        }
        self.lineage.promoted = None;
        true
    }

    pub fn end_restore_mode(&mut self, now: Time) {
        if let Some(restore) = self.lineage.era.restore {
            self.lineage.era =
                Era { began: now, restore: Some(Restore { is_on: false, ..restore }), needs_sweep: true };
        }
    }

    pub fn finish_sweep(&mut self, began: Time) {
        let era = &mut self.lineage.era;
        if era.began == began {
            *era = Era { began, restore: era.restore.filter(|restore| restore.is_on), needs_sweep: false };
        }
    }
}

//! A ledger that has lost commits has forgotten sends and cancels. So every send is in doubt, and what was unfinished
//! is not sent until an operator has ended restore mode. Each decision starts by heeding that, so it holds from the
//! moment that the loss is recorded.

use minicbor::{Decode, Encode};
use pubtx_contract::{ChangeKind, Contract, Time};

use crate::doubt::Basis;
use crate::draft::Draft;
use crate::stage::{Stage, Wait};
use crate::{Cause, Event, Phase, Transaction};

/// The time that a ledger has forgotten.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Restore {
    /// No later than the first lost commit.
    pub since: Time,
    /// By now every forgotten send had begun. It tells one restore from the next.
    pub until: Time,
    /// False once an operator has ended restore mode.
    pub is_on: bool,
}

/// The latest restore that a transaction has taken into account.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub(crate) struct Heeded {
    #[n(0)]
    until: Time,
    /// It was accepted before the loss, so its cancel may be among the lost commits.
    #[n(1)]
    is_older: bool,
}

impl Transaction {
    /// Whether a decision has to bring it up to date with the start or the end of restore mode.
    pub fn is_behind(&self, restore: Restore) -> bool {
        self.phase() != Phase::Final && (!self.has_heeded(restore) || self.is_freed_by(restore))
    }

    fn has_heeded(&self, restore: Restore) -> bool {
        self.past.restore.is_some_and(|heeded| heeded.until == restore.until)
    }

    fn is_freed_by(&self, restore: Restore) -> bool {
        !restore.is_on && self.recheck().is_some_and(|recheck| recheck.hold == Cause::MayBeCancelled)
    }

    /// Whether `surviving`, from the ledger that a backup has replaced, may take this one's place. A replica may have
    /// run since the restore, and none of its sends or cancels may be overwritten.
    pub fn is_superseded_by(&self, surviving: &Self, has_higher_version: bool) -> bool {
        let has_ended = surviving.phase() == Phase::Final;
        let adds_cancel = surviving.cancel_requested() && !self.cancel_requested();
        let loses_cancel = self.cancel_requested() && !surviving.cancel_requested() && !has_ended;
        let is_known = |token| surviving.attempts.iter().any(|attempt| attempt.token == token);
        let loses_send = self.attempts.iter().any(|attempt| attempt.was_sent() && !is_known(attempt.token));
        let is_ahead = self != surviving && (has_higher_version || has_ended || adds_cancel);
        self.phase() != Phase::Final && is_ahead && !loses_cancel && !loses_send
    }
}

impl Draft<'_> {
    pub fn heed_restore(&mut self) {
        let Some(restore) = self.at.restore.filter(|restore| self.tx.is_behind(*restore)) else { return };
        if self.tx.is_freed_by(restore) {
            self.grant_reads(None);
        }
        if !self.tx.has_heeded(restore) {
            self.tx.past.restore = Some(Heeded { until: restore.until, is_older: true });
            self.restored(restore);
        }
    }

    /// In restore mode a new intent cannot be told from the repeat of a forgotten one.
    pub fn accept_after_restore(&mut self) {
        let Some(restore) = self.at.restore else { return };
        self.tx.past.restore = Some(Heeded { until: restore.until, is_older: false });
        if restore.is_on {
            self.doubt_forgotten_sends(restore);
        }
    }

    pub fn may_be_cancelled(&self) -> bool {
        self.at.restore.is_some_and(|restore| restore.is_on)
            && self.tx.past.restore.is_some_and(|heeded| heeded.is_older)
    }

    /// A step can be put in doubt before its request can be built. At its release the doubt gets its contract.
    pub fn complete_doubt(&mut self, contract: &Contract) {
        let until = self.tx.past.restore.map_or(Time::EPOCH, |heeded| heeded.until + contract.timeout);
        if contract.has_harmless_orphans {
            self.tx.doubt = None;
        } else if let Some(doubt) = &mut self.tx.doubt {
            doubt.basis = Basis::of(contract);
            doubt.until = doubt.until.max(until);
        }
    }

    /// What was held may have been retried since, so it is looked for too, but it still needs an operator before any
    /// send.
    fn restored(&mut self, restore: Restore) {
        if self.tx.awaits_prerequisites() {
            self.tx.stage = Stage::Waiting(Wait::Unchecked);
        } else if !self.tx.is_waiting() {
            self.take_over(None);
            // Restore mode itself holds it again for a forgotten cancel, and its end must still free it.
            self.grant_reads(self.tx.recheck().filter(|recheck| recheck.hold != Cause::MayBeCancelled));
        }
        // A step that was not due until after the restore cannot have been sent. This holds only for one that the
        // ledger still has: a repeat of a forgotten one may give a later time than it first had.
        let was_never_due = self.tx.is_waiting() && !self.schedule().has_begun(restore.until + self.at.skew);
        if !was_never_due {
            self.doubt_forgotten_sends(restore);
        }
    }

    /// Adds a doubt for the attempts that the ledger may have forgotten, and assumes that they used today's
    /// contract.
    pub fn doubt_forgotten_sends(&mut self, restore: Restore) {
        let (basis, timeout) =
            self.at.contract.map(|contract| (Basis::of(contract), contract.timeout)).unwrap_or_default();
        if basis.is_harmless {
            return;
        }
        self.tx.add_doubt(restore.since, restore.until + timeout, basis).covers_forgotten = true;
        if let Some(work) = self.tx.work_mut() {
            work.scans.useful_from = self.at.now;
        }
        if self.tx.change_kind() == Some(ChangeKind::Amend) {
            self.stop_sends(Cause::ForgottenChange);
        }
        self.events.push(Event::Restored);
    }
}

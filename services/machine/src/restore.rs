//! A ledger that was restored from a backup has forgotten the sends made since, so they are put in doubt.

use pubtx_contract::{ChangeKind, Time};

use crate::doubt::Basis;
use crate::draft::Draft;
use crate::stage::{Stage, Wait};
use crate::{Cause, Event, Phase, Transaction};

/// The time that a restored ledger has forgotten.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Restore {
    /// No later than the backup.
    pub since: Time,
    /// By now every earlier sender had stopped.
    pub until: Time,
}

impl Transaction {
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
    /// What was held may have been retried since the backup, so it is looked for too, but it still
    /// needs an operator before any send.
    pub fn restored(&mut self, restore: Restore) {
        if self.tx.phase() == Phase::Final {
            return;
        }
        if self.tx.awaits_prerequisites() {
            self.tx.stage = Stage::Waiting(Wait::Unchecked);
        } else if !self.tx.is_waiting() {
            self.take_over(None);
            self.grant_reads(self.recheck());
        }
        // A step that was not due until after the restore cannot have been sent. This holds only for one that the
        // backup has: a repeat of a forgotten one may give a later time than it first had.
        let was_never_due = self.tx.is_waiting()
            && self.at.schedule.send_after.is_some_and(|time| time > restore.until + self.at.skew);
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

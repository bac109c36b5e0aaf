//! A ledger that goes back to an earlier version of the transaction or to none, and one that never knew it.

use pubtx_machine::{LedgerAge, Observation, Phase, Restore, Start, Transaction, accept};

use pubtx_contract::Time;

use super::world::{BUDGET, World};

#[derive(Clone, Default, Hash)]
pub(super) struct Memory {
    /// What a standby has, and since when it has been given nothing.
    standby: Option<(Transaction, Time)>,
    may_fail_over: bool,
    pub restore: Option<Restore>,
    pub age: LedgerAge,
    /// Its caller has been told that a cancel is recorded.
    pub was_cancelled: bool,
    /// A sender's token is never drawn twice, though its attempt may be forgotten.
    pub forgotten_attempts: u32,
}

impl Memory {
    pub fn new(may_fail_over: bool, age: LedgerAge) -> Self {
        Self { may_fail_over, age, ..Self::default() }
    }

    /// The config then stays as it is, since nothing could know which one the forgotten sends had.
    pub fn is_at_stake(&self) -> bool {
        self.may_fail_over || self.restore.is_some() || self.age != LedgerAge::Old
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Mishap {
    FallBehind,
    FailOver,
    /// The standby had never heard of it, and its caller repeats it.
    LoseWholly,
    Sweep,
    EndRestoreMode,
}

impl Mishap {
    pub const ALL: [Self; 5] =
        [Self::FallBehind, Self::FailOver, Self::LoseWholly, Self::Sweep, Self::EndRestoreMode];
}

impl World {
    pub fn is_behind(&self) -> bool {
        self.memory.restore.is_some_and(|restore| self.transaction.is_behind(restore))
    }

    pub fn meet(&mut self, mishap: Mishap) -> Option<()> {
        let memory = &mut self.memory;
        match mishap {
            Mishap::FallBehind => {
                (memory.may_fail_over
                    && memory.standby.is_none()
                    && self.transaction.phase() != Phase::Final)
                    .then_some(())?;
                memory.standby = Some((self.transaction.clone(), self.now));
            }
            Mishap::FailOver => {
                let (transaction, since) = memory.standby.take()?;
                self.forget_since(since);
                self.transaction = transaction;
            }
            Mishap::LoseWholly => {
                (memory.may_fail_over && memory.standby.is_none() && !memory.was_cancelled).then_some(())?;
                self.forget_since(super::world::START);
                self.transaction = self.situated(self.now, |at| accept(Start::plain(BUDGET), at).transaction);
            }
            Mishap::Sweep => {
                self.is_behind().then_some(())?;
                self.observe(&Observation::Restored, false)?;
            }
            Mishap::EndRestoreMode => {
                // Callers repeat their cancels first.
                (!memory.was_cancelled || self.transaction.cancel_requested()).then_some(())?;
                memory.restore.as_mut().filter(|restore| restore.is_on)?.is_on = false;
            }
        }
        Some(())
    }

    /// Whoever is at work goes on unaware.
    fn forget_since(&mut self, since: Time) {
        self.memory.may_fail_over = false;
        self.memory.restore = Some(Restore { since, until: self.now, is_on: true });
        self.memory.forgotten_attempts = self.transaction.attempts_made();
        self.is_leased = false;
        self.is_found_late = false;
        self.was_in_doubt = true;
    }
}

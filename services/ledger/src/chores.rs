//! Work that one replica does for all, under a lease, with a position that survives it.

use pubtx_contract::{Span, Time};
use pubtx_engine::Unavailable;

use crate::Ledger;
use crate::queries::chores;

/// Starts the name of a chore whose position is one of the outcomes'. Retention keeps those that it has not passed.
pub(crate) const READS_OUTCOMES: &str = "outcomes for ";

pub struct Chore {
    pub name: String,
    holder: i64,
    lease: Span,
}

impl Chore {
    /// `holder` stands for one process.
    pub fn new(name: String, holder: i64, lease: Span) -> Self {
        Self { name, holder, lease }
    }

    /// Claiming it then records its position, and leaves it to whoever comes next.
    pub fn unleased(self) -> Self {
        Self { lease: Span::millis(-1), ..self }
    }

    pub fn reading_outcomes(reader: &str, holder: i64, lease: Span) -> Self {
        Self::new([READS_OUTCOMES, reader].concat(), holder, lease)
    }
}

impl Ledger {
    /// Takes or renews its lease, and gives its position. `None` while another has it. A new one starts at `first`.
    pub async fn claim_chore(&self, chore: &Chore, first: i64) -> Result<Option<i64>, Unavailable> {
        self.control
            .value(&chores::claim(self.dialect(), &chore.name, chore.holder, chore.lease, first, None))
            .await
    }

    /// Renews its lease too. False if that has gone to another.
    pub async fn advance_chore(&self, chore: &Chore, position: i64) -> Result<bool, Unavailable> {
        let advance =
            chores::claim(self.dialect(), &chore.name, chore.holder, chore.lease, position, Some(position));
        Ok(!self.control.raw_rows(&advance).await?.is_empty())
    }

    pub async fn release_chores(&self, holder: i64, now: Time) -> Result<(), Unavailable> {
        self.control.run(&chores::release(holder, now)).await
    }

    pub async fn chore_position(&self, chore: &Chore) -> Result<Option<i64>, Unavailable> {
        Ok(self.reader.find(chores::named(&chore.name)).await?.pop().map(|row| row.position))
    }

    /// Forgets those that nobody has done for a day, but for these.
    pub async fn forget_chores(&self, kept: &[String], now: Time) -> Result<(), Unavailable> {
        self.control.run(&chores::forget(kept, now - Span::days(1))).await
    }
}

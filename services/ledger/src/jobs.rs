//! Work that one replica does for all, under a lease, with a position that survives it.

use pubtx_contract::{Span, Time};
use pubtx_engine::Unavailable;

use crate::Ledger;
use crate::queries::jobs;

/// Starts the name of a job whose position is one of the outcomes'. Retention keeps those that it has not passed.
pub(crate) const READS_OUTCOMES: &str = "outcomes for ";

pub struct Job {
    pub name: String,
    holder: i64,
    lease: Span,
}

impl Job {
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
    pub async fn claim_job(&self, job: &Job, first: i64) -> Result<Option<i64>, Unavailable> {
        self.control.value(&jobs::claim(self.dialect(), &job.name, job.holder, job.lease, first, None)).await
    }

    /// Renews its lease too. False if that has gone to another.
    pub async fn advance_job(&self, job: &Job, position: i64) -> Result<bool, Unavailable> {
        let advance = jobs::claim(self.dialect(), &job.name, job.holder, job.lease, position, Some(position));
        Ok(!self.control.raw_rows(&advance).await?.is_empty())
    }

    pub async fn release_jobs(&self, holder: i64, now: Time) -> Result<(), Unavailable> {
        self.control.run(&jobs::release(holder, now)).await
    }

    pub async fn job_position(&self, job: &Job) -> Result<Option<i64>, Unavailable> {
        Ok(self.reader.find(jobs::named(&job.name)).await?.pop().map(|row| row.position))
    }

    /// Forgets those that nobody has done for a day, but for these.
    pub async fn forget_jobs(&self, kept: &[String], now: Time) -> Result<(), Unavailable> {
        self.control.run(&jobs::forget(kept, now - Span::days(1))).await
    }
}

//! Work that one replica does for all, under a lease, with a position that survives it.

use pubtx_contract::{Span, Time};
use pubtx_engine::Unavailable;

use crate::Ledger;
use crate::database::unavailable;
use crate::queries::jobs;

/// Starts the name of a job whose position is one of the outcomes'. Retention keeps those that it has not passed.
pub(crate) const READS_OUTCOMES: &str = "outcomes for ";

pub struct Job {
    pub name: String,
    pub(crate) holder: i64,
    pub lease: Span,
    /// The server and the era in which it was taken up. On another, the position that it has reached may be of lost
    /// commits, so it has to be taken up anew.
    server: String,
    era: Time,
}

impl Job {
    /// Claiming it then records its position, and leaves it to whoever comes next.
    pub fn unleased(self) -> Self {
        Self { lease: Span::millis(-1), ..self }
    }
}

impl Ledger {
    /// `holder` stands for one process.
    pub fn job(&self, name: String, holder: i64, lease: Span) -> Job {
        Job { name, holder, lease, server: self.checked_server(), era: self.era.read().began }
    }

    pub fn job_reading_outcomes(&self, reader: &str, holder: i64, lease: Span) -> Job {
        self.job([READS_OUTCOMES, reader].concat(), holder, lease)
    }

    async fn lease_job(
        &self,
        job: &Job,
        first: i64,
        progress: Option<i64>,
    ) -> Result<Option<i64>, Unavailable> {
        if job.era != self.era.read().began {
            return Ok(None);
        }
        let claim = jobs::claim(self.dialect(), job, first, progress, self.is_on(&job.server));
        self.control.value(&claim.map_err(unavailable)?).await
    }

    /// Takes or renews its lease, and gives its position. `None` while another has it. A new one starts at `first`.
    pub async fn claim_job(&self, job: &Job, first: i64) -> Result<Option<i64>, Unavailable> {
        self.lease_job(job, first, None).await
    }

    /// Renews its lease too. False if that has gone to another.
    pub async fn advance_job(&self, job: &Job, position: i64) -> Result<bool, Unavailable> {
        Ok(self.kept(self.lease_job(job, position, Some(position))).await?.is_some())
    }

    pub async fn release_jobs(&self, holder: i64, now: Time) -> Result<(), Unavailable> {
        self.control.run(&jobs::release(Some(holder), now)).await
    }

    pub async fn job_position(&self, job: &Job) -> Result<Option<i64>, Unavailable> {
        Ok(self.reader.find(jobs::named(&job.name)).await?.pop().map(|row| row.position))
    }

    /// Forgets those that nobody has done for a day, but for these.
    pub async fn forget_jobs(&self, kept: &[String], now: Time) -> Result<(), Unavailable> {
        self.control.run(&jobs::forget(kept, now - Span::days(1))).await
    }
}

//! What is scheduled, and which transactions belong together.

use pubtx_contract::Time;
use pubtx_engine::{Record, TxId, Unavailable};
use pubtx_machine::Reason;

use crate::queries::waits;
use crate::{Filter, Ledger};

impl Ledger {
    pub(crate) async fn next_wake(&self, after: Time) -> Result<Option<Time>, Unavailable> {
        Ok(self.reader.value::<Option<i64>>(&waits::next_wake(after)).await?.map(Time::from_millis))
    }

    /// The ids of the SCHEDULED transactions that match, in the order in which they go out.
    pub async fn list_scheduled(
        &self,
        filter: &Filter,
        skip: u64,
        limit: usize,
    ) -> Result<Vec<TxId>, Unavailable> {
        let mut filter = filter.clone();
        filter.reasons.get_or_insert(vec![Reason::Scheduled]).retain(|reason| *reason == Reason::Scheduled);
        Ok(self.reader.tuples(&waits::scheduled(&filter, skip, limit)).await?.into_iter().map(TxId).collect())
    }

    /// The ids above `after` of those that name this one as a prerequisite, in whatever state.
    pub async fn all_dependents(
        &self,
        record: &Record,
        after: TxId,
        limit: usize,
    ) -> Result<Vec<TxId>, Unavailable> {
        Ok(self
            .reader
            .tuples(&waits::dependents(&record.head.intent, false, after, limit))
            .await?
            .into_iter()
            .map(TxId)
            .collect())
    }
}

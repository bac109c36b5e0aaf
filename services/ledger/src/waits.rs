//! What is scheduled, and which transactions belong together.

use pubtx_contract::Time;
use pubtx_engine::{Record, TxId, Unavailable};
use pubtx_machine::Reason;

use crate::queries::waits;
use crate::{Filter, Ledger, Order};

impl Ledger {
    pub(crate) async fn next_wake(&self, after: Time) -> Result<Option<Time>, Unavailable> {
        Ok(self.reader.value::<Option<i64>>(&waits::next_wake(after)).await?.map(Time::from_millis))
    }

    /// The ids of the waiting transactions that match and have a time, in the order of those times.
    pub async fn list_scheduled(
        &self,
        filter: &Filter,
        skip: usize,
        limit: usize,
    ) -> Result<Vec<TxId>, Unavailable> {
        const PAGE: usize = 1000;
        let with_reasons = |reasons: &[Reason]| {
            let mut filter = filter.clone();
            filter.reasons.get_or_insert(reasons.to_vec()).retain(|reason| reasons.contains(reason));
            filter
        };
        let end = skip.saturating_add(limit);
        let mut times: Vec<(i64, i64)> =
            self.reader.tuples(&waits::scheduled(&with_reasons(&[Reason::Scheduled]), end)).await?;
        // No column has the time of one that waits for something else first.
        let (blocked, mut cursor) =
            (with_reasons(&[Reason::WaitingForPrerequisite, Reason::NeedsApproval]), None);
        loop {
            let page = self.record_page(&blocked, Order::OldestFirst, cursor, PAGE).await?;
            times.extend(
                page.records
                    .iter()
                    .filter_map(|one| Some((one.schedule().send_after?.as_millis(), one.id.0))),
            );
            cursor = page.next;
            if cursor.is_none() {
                break;
            }
        }
        times.sort_unstable();
        times.dedup();
        Ok(times.into_iter().take(end).skip(skip).map(|(_, id)| TxId(id)).collect())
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

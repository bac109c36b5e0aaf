//! The ledger as the engine uses it.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use pubtx_contract::{Span, Time};
use pubtx_engine::{
    Claim, Claimed, Dependents, Due, Era, Heartbeat, Pulse, Record, RecordPage, ReplicaId, Store, TxId,
    Unavailable, Write, WriteError,
};
use pubtx_machine::{Event, Outcome};
use tokio::sync::watch;

use crate::database::unavailable;
use crate::encoding::encode_events;
use crate::entities::history;
use crate::keeper::Keeper;
use crate::queries::records::{self, Bulk};
use crate::queries::{changes, controls, queue, waits};
use crate::write_row::WriteRow;
use crate::{Filter, Ledger, Order};

impl Ledger {
    async fn commit_rows(&self, rows: Arc<[WriteRow]>) -> Result<(), WriteError> {
        if let Keeper::Remote(mirror) = &self.keeper
            && !mirror.has_room_for(&rows).await?
        {
            return Err(WriteError::Full);
        }
        let has_outcome = rows.iter().any(|row| row.is_outcome);
        self.writer.commit(rows).await?;
        if has_outcome {
            self.own_outcomes.send_modify(|count| *count += 1);
        }
        Ok(())
    }

    /// A count that rises when this process has committed an outcome.
    pub fn own_outcomes(&self) -> watch::Receiver<u64> {
        self.own_outcomes.subscribe()
    }
}

#[async_trait]
impl Store for Ledger {
    async fn commit(&self, write: Write) -> Result<(), WriteError> {
        self.commit_rows([WriteRow::of(write, false)].into()).await
    }

    async fn commit_all(&self, writes: Vec<Write>) -> Result<(), WriteError> {
        self.commit_rows(writes.into_iter().map(|write| WriteRow::of(write, true)).collect()).await
    }

    async fn flush(&self) -> Result<(), Unavailable> {
        match (&self.keeper, self.halt()) {
            // A commit to a file that has been deleted can still be read back.
            (_, Some(halt)) => Err(unavailable(halt)),
            (Keeper::Remote(mirror), None) => mirror.flush().await,
            _ => Ok(()),
        }
    }

    fn flush_time(&self) -> Span {
        if let Keeper::Remote(mirror) = &self.keeper { mirror.flush_time() } else { Span::ZERO }
    }

    fn era(&self) -> Era {
        *self.era.read()
    }

    async fn unfinished(&self, after: Option<TxId>, limit: usize) -> Result<RecordPage, Unavailable> {
        self.record_page(&Filter::unfinished(), Order::OldestFirst, after, limit).await
    }

    async fn finish_sweep(&self, era: Time) -> Result<(), Unavailable> {
        self.control.run(&controls::finish_sweep(self.dialect(), era)).await?;
        self.read_era().await
    }

    fn is_exclusive(&self) -> bool {
        !matches!(self.keeper, Keeper::Server(_))
    }

    async fn find_many(&self, scope: &str, intent_ids: &[&str]) -> Result<Vec<Record>, Unavailable> {
        self.readable(Bulk::None, records::with_identities(self.dialect(), scope, intent_ids)).await
    }

    async fn bound_to(&self, resource_id: &str) -> Result<Vec<Record>, Unavailable> {
        self.readable(Bulk::None, records::bound_to(resource_id)).await
    }

    async fn due(&self, now: Time, limit: usize) -> Result<Due, Unavailable> {
        let records = self.readable(Bulk::None, waits::is_due(self.dialect(), now, limit));
        let (records, next) = tokio::try_join!(records, self.next_wake(now))?;
        Ok(Due { records, next })
    }

    async fn dependents(
        &self,
        record: &Record,
        except: &[String],
        after: TxId,
        limit: usize,
    ) -> Result<Dependents, Unavailable> {
        let mut query = waits::dependents(&record.head.intent, true, after, limit);
        query.and_where_option((!except.is_empty()).then(|| waits::is_none_of(self.dialect(), except)));
        let ids: Vec<i64> = self.reader.tuples(&query).await?;
        let ids: Vec<_> = ids.into_iter().map(TxId).collect();
        Ok(Dependents {
            records: self.load_many(&ids).await?,
            more_after: ids.last().copied().filter(|_| ids.len() == limit),
        })
    }

    async fn line(&self, scope: &str, subject: &str) -> Result<Vec<String>, Unavailable> {
        crate::lines::read(&self.reader, scope, subject).await
    }

    async fn extend_line(
        &self,
        scope: &str,
        subject: &str,
        from: usize,
        line: &[String],
    ) -> Result<(), Unavailable> {
        self.write_line(scope, subject, from, line).await
    }

    async fn free_address(&self, scope: &str, intent_id: &str) -> Result<(), Unavailable> {
        self.control.run(&changes::free_address(scope, intent_id)).await
    }

    async fn has_withdrawals(&self, provider: &str) -> Result<bool, Unavailable> {
        Ok(!self.reader.raw_rows(&changes::any_withdrawal(provider)).await?.is_empty())
    }

    async fn keys(&self) -> Result<BTreeSet<String>, Unavailable> {
        let (mut keys, mut cursor) = (BTreeSet::new(), None);
        loop {
            let page = self.record_page(&Filter::default(), Order::OldestFirst, cursor, 500).await?;
            let transactions = page.records.iter().map(|record| &record.transaction);
            // A resource with the marker of one that has ended unpublished is an earlier ledger's.
            let own = transactions.filter(|one| one.outcome() != Outcome::NotPublished);
            keys.extend(own.map(|one| one.terms().key.clone()));
            cursor = page.next;
            if cursor.is_none() {
                return Ok(keys);
            }
        }
    }

    async fn dismiss(&self, ids: &[TxId]) -> Result<(), Unavailable> {
        self.control.run(&waits::dismiss(self.dialect(), ids)).await
    }

    async fn note(&self, record: &Record, at: Time, events: &[Event]) -> Result<(), Unavailable> {
        // Orders the notes of one version by time, and keeps those of one millisecond apart.
        let (at, serial) = (at.as_millis(), at.as_millis() << 20 | fastrand::i64(1..1 << 20));
        let entry = history::Model {
            id: record.id.0,
            version: record.version,
            serial,
            at,
            events: None,
            events_cbor: Some(encode_events(events)),
        };
        self.kept(self.control.run(&records::add_history(entry))).await
    }

    async fn load(&self, id: TxId) -> Result<Option<Record>, Unavailable> {
        self.load_one(records::with_id(id)).await
    }

    async fn find(&self, scope: &str, intent_id: &str) -> Result<Option<Record>, Unavailable> {
        self.load_one(records::with_identity(scope, intent_id)).await
    }

    async fn payload(&self, id: TxId) -> Result<Option<String>, Unavailable> {
        self.reader.value(&records::payload(id)).await
    }

    async fn claim(&self, claim: Claim<'_>) -> Result<Claimed, Unavailable> {
        self.lease_work(claim).await
    }

    async fn beat(&self, heartbeat: &Heartbeat) -> Result<Pulse, Unavailable> {
        self.renew_lease(heartbeat).await
    }

    async fn release(&self, replica: ReplicaId, ids: &[TxId]) -> Result<(), Unavailable> {
        self.control.run(&queue::release(self.dialect(), replica, ids)).await
    }

    async fn leave(&self, replica: ReplicaId) -> Result<(), Unavailable> {
        self.control.run(&queue::end_lease(Some(replica))).await
    }
}

//! Drops what is no longer needed. Identities, hashes, outcomes and histories stay for good.

use pubtx_contract::{Span, Time};
use pubtx_engine::{Store, TxId, Unavailable};
use pubtx_machine::{Event, Phase, State};
use sea_orm::{FromQueryResult, QueryTrait};

use crate::Ledger;
use crate::encoding::encode_events;
use crate::entities::history;
use crate::queries::{bulk_results, controls, jobs, reports, retention};
use crate::report::MINUTE_MILLIS;

const OUTCOMES_DROPPED: &str = "outcomes_dropped";
const QUOTES_DROPPED: &str = "quotes_dropped";

impl Ledger {
    /// Drops the payloads, snapshots and quotes of up to `batch` transactions that ended before `cutoff`, and
    /// says how many outcomes it passed. Each step can be repeated, so a crash between them loses nothing.
    pub async fn drop_payloads(&self, cutoff: Time, batch: usize) -> Result<usize, Unavailable> {
        let positions = self.outcomes_dropped().await? + 1..=self.outcome_horizon().await?;
        let mut expired = self.reader.find(reports::outcomes(positions, None, batch)).await?;
        expired.truncate(expired.iter().take_while(|outcome| outcome.at < cutoff.as_millis()).count());
        let Some(last) = expired.last().map(|outcome| outcome.seq) else { return Ok(0) };

        let ended = expired.iter().filter(|outcome| {
            State::from_number(outcome.state).is_some_and(|state| state.phase() == Phase::Final)
        });
        let ids: Vec<_> = ended.map(|outcome| TxId(outcome.id)).collect();
        self.drop_quotes(&ids).await?;
        // A snapshot cannot be read without its payload, so it goes first.
        self.control.run(&retention::drop_snapshots(self.dialect(), &ids)).await?;
        self.control.run(&retention::drop_payloads(self.dialect(), &ids)).await?;
        self.control.run(&controls::raise_mark(OUTCOMES_DROPPED, last)).await?;
        let unread_from: Option<i64> = self.reader.value(&jobs::slowest_reader()).await?;
        self.kept(self.control.run(&retention::drop_outcomes(last.min(unread_from.unwrap_or(last))))).await?;
        Ok(expired.len())
    }

    /// What a provider answered may quote the payload.
    async fn drop_quotes(&self, ids: &[TxId]) -> Result<(), Unavailable> {
        let records = self.load_many(ids).await?;
        for record in &records {
            let mut transaction = record.transaction.clone();
            transaction.forget_quotes();
            if transaction != record.transaction {
                self.control
                    .run(&retention::replace_progress(record.id, transaction.to_stored(&record.head.terms)))
                    .await?;
            }
        }
        // The history of a record that this release cannot read is not rewritten either.
        let readable: Vec<_> = records.iter().map(|record| record.id).collect();
        let rows =
            self.reader.raw_rows(&retention::histories(self.dialect(), &readable).into_query()).await?;
        let entries: Vec<_> =
            rows.iter().flat_map(|row| history::Model::from_query_result(row, "")).collect();
        for entry in entries {
            let Some(stored) = entry.decoded_events() else { continue };
            let mut events = stored.clone();
            events.iter_mut().for_each(Event::forget_quotes);
            if events != stored {
                self.control.run(&retention::replace_events(&entry, encode_events(&events))).await?;
            }
        }
        Ok(())
    }

    /// Format 1 kept the quotes when it dropped a payload. This goes over the next `batch` transactions, once
    /// in a ledger's life, and says whether there are more.
    pub async fn drop_quotes_of_format_1(&self, batch: usize) -> Result<bool, Unavailable> {
        let rows: Vec<(i64, bool)> =
            self.reader.tuples(&retention::intents_after(self.mark(QUOTES_DROPPED).await?, batch)).await?;
        let dropped: Vec<_> =
            rows.iter().filter(|(_, is_dropped)| *is_dropped).map(|(id, _)| TxId(*id)).collect();
        self.drop_quotes(&dropped).await?;
        let last = rows.last().filter(|_| rows.len() == batch);
        self.control.run(&controls::raise_mark(QUOTES_DROPPED, last.map_or(i64::MAX, |(id, _)| *id))).await?;
        Ok(last.is_some())
    }

    /// The position up to which retention has dropped outcomes.
    pub async fn outcomes_dropped(&self) -> Result<i64, Unavailable> {
        self.mark(OUTCOMES_DROPPED).await
    }

    /// Forgets replicas and sessions that are long gone, and the chart's old minutes.
    pub async fn tidy(&self, now: Time) -> Result<(), Unavailable> {
        let yesterday = now - Span::days(1);
        self.control.run(&retention::drop_replicas(yesterday)).await?;
        if !self.is_exclusive() {
            self.control.run(&retention::drop_witnesses(yesterday)).await?;
        }
        self.control.run(&retention::drop_sign_outs(yesterday)).await?;
        self.control.run(&bulk_results::drop_before(yesterday)).await?;
        self.control
            .run(&retention::drop_minutes((yesterday - Span::minutes(60)).as_millis() / MINUTE_MILLIS))
            .await
    }
}

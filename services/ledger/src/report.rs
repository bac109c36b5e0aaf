//! Counts, histories and the stream of outcomes.

use pubtx_contract::{Span, Time};
use pubtx_engine::{LaneId, TxId, Unavailable};
use pubtx_machine::{Event, Reason, State};
use sea_orm::{FromQueryResult, QueryResult, QuerySelect, QueryTrait};

use crate::Ledger;
use crate::encoding::decode_events;
use crate::entities::{history, outcome};
use crate::format::FORMAT;
use crate::queries::{records, reports};

pub(crate) const MINUTE_MILLIS: i64 = Span::minutes(1).as_millis();
/// How far one call reads past other callers' outcomes.
const OUTCOME_STRIDE: i64 = 5000;

/// How many transactions are in one group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tally {
    pub lane: LaneId,
    pub scope: String,
    pub state: State,
    pub reason: Reason,
    pub count: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MinuteCount {
    pub start: Time,
    pub state: State,
    pub count: i64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HistoryEntry {
    pub version: i64,
    pub at: Time,
    /// `None` if they are damaged.
    pub events: Option<Vec<Event>>,
}

/// A transaction's entry into a held or final state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub position: i64,
    pub id: TxId,
    pub scope: String,
    pub state: State,
    pub at: Time,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutcomePage {
    pub outcomes: Vec<Outcome>,
    /// Where to go on from.
    pub position: i64,
}

impl Ledger {
    /// The groups that have any transaction.
    pub async fn tallies(&self) -> Result<Vec<Tally>, Unavailable> {
        Ok(self.all_groups().await?.into_iter().filter(|tally| tally.count > 0).collect())
    }

    pub(crate) async fn all_groups(&self) -> Result<Vec<Tally>, Unavailable> {
        let tally = |(provider, account, number, reason, scope, count): (_, _, i64, i64, _, _)| {
            let reason = Reason::from_number(reason)?;
            Some(Tally {
                lane: LaneId { provider, account },
                scope,
                state: State::from_number(number)?,
                reason,
                count,
            })
        };
        Ok(self.reader.tuples(&reports::tallies()).await?.into_iter().filter_map(tally).collect())
    }

    /// Outcomes per minute. A day of them is kept.
    pub async fn outcomes_per_minute(&self, since: Time) -> Result<Vec<MinuteCount>, Unavailable> {
        let count = |(minute, number, count): (i64, i64, _)| {
            Some(MinuteCount {
                start: Time::from_millis(minute * MINUTE_MILLIS),
                state: State::from_number(number)?,
                count,
            })
        };
        let rows =
            self.reader.tuples(&reports::outcomes_per_minute(since.as_millis() / MINUTE_MILLIS)).await?;
        Ok(rows.into_iter().filter_map(count).collect())
    }

    /// Oldest first.
    pub async fn history(&self, id: TxId, skip: i64, limit: i64) -> Result<Vec<HistoryEntry>, Unavailable> {
        let page = records::history(FORMAT, id).limit(limit.unsigned_abs()).offset(skip.unsigned_abs());
        let entry = |row: QueryResult| HistoryEntry {
            version: row.try_get("", "version").unwrap_or_default(),
            at: Time::from_millis(row.try_get("", "at").unwrap_or_default()),
            events: history::Model::from_query_result(&row, "").ok().and_then(|entry| entry.decoded_events()),
        };
        Ok(self.reader.raw_rows(&page.into_query()).await?.into_iter().map(entry).collect())
    }

    /// What the history has under one version.
    pub async fn events_of(&self, id: TxId, version: i64) -> Result<Vec<Event>, Unavailable> {
        let rows = self.reader.find(records::history_of_version(FORMAT, id, version)).await?;
        Ok(rows.iter().filter_map(history::Model::decoded_events).flatten().collect())
    }

    /// The position of the latest outcome. None at or before it is still to be committed.
    pub async fn outcome_horizon(&self) -> Result<i64, Unavailable> {
        let horizon: Option<i64> = self.reader.value(&reports::last_outcome()).await?;
        if let Some(wait) = reports::await_outcome_writers(self.dialect()) {
            self.reader.run(&wait).await?;
        }
        Ok(horizon.unwrap_or(0))
    }

    /// The next outcomes after `position`, of one scope or of all.
    pub async fn outcomes(
        &self,
        scope: Option<&str>,
        position: i64,
        limit: usize,
    ) -> Result<OutcomePage, Unavailable> {
        let end = self.outcome_horizon().await?.min(position.saturating_add(OUTCOME_STRIDE)).max(position);
        if end == position {
            return Ok(OutcomePage { outcomes: Vec::new(), position });
        }
        let rows = self.reader.find(reports::outcomes(position + 1..=end, scope, limit)).await?;
        let position = rows.last().filter(|_| rows.len() == limit).map_or(end, |last| last.seq);
        let outcome = |row: outcome::Model| {
            Some(Outcome {
                position: row.seq,
                id: TxId(row.id),
                scope: row.scope,
                state: State::from_number(row.state)?,
                at: Time::from_millis(row.at),
            })
        };
        Ok(OutcomePage { outcomes: rows.into_iter().filter_map(outcome).collect(), position })
    }

    pub async fn size_in_bytes(&self) -> Result<i64, Unavailable> {
        self.reader.value(&reports::size_in_bytes(self.dialect())).await
    }
}

impl history::Model {
    /// `None` if they are damaged.
    pub fn decoded_events(&self) -> Option<Vec<Event>> {
        decode_events((self.events_cbor.as_deref(), self.events.as_deref()))
    }
}

//! The outbox table, which is in a service's own database.
//!
//! A row is new until it has an outcome, whatever its id, so the order of commits does not matter.

use std::sync::Arc;

use pubtx_contract::Span;
use pubtx_engine::Unavailable;
use sea_orm::sqlx::postgres::{PgArguments, PgListener};
use sea_orm::sqlx::query::Query;
use sea_orm::sqlx::{self, Postgres, Row};

use super::pools::{Pool, Server};
use super::settings::Settings;
use crate::database::unavailable;
use crate::location::{Backend, Location};

pub const OUTBOX_SCHEMA: &str = include_str!("outbox.sql");

const PATIENCE: Span = Span::seconds(20);

/// Up to 1000 rows and about 4 MB. A request that is larger by itself comes as null.
const NEW: &str = "SELECT id, CASE WHEN size <= 4000000 THEN request::text END FROM (
    SELECT *, sum(size) OVER (ORDER BY id) - size AS before FROM (
        SELECT id, request, octet_length(request::text) AS size FROM pubtx_outbox WHERE outcome IS NULL ORDER BY id LIMIT 1000
    ) oldest) sized WHERE before < 4000000 ORDER BY id";
/// Each spells its condition as its index does.
const OPEN: &str = "SELECT transaction_id FROM pubtx_outbox
    WHERE outcome IN ('working', 'held') AND transaction_id > $1 ORDER BY transaction_id LIMIT 1000";
const HELD: &str = "SELECT transaction_id FROM pubtx_outbox
    WHERE outcome = 'held' AND transaction_id > $1 ORDER BY transaction_id LIMIT 1000";

/// It passes over a row that the service has locked, and answers whether it has written them all.
macro_rules! write_where {
    ($condition:literal) => {
        concat!(
            "WITH news (key, outcome, transaction_id, outputs, error) AS (
                SELECT * FROM unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::text[])
            ), written AS (
                UPDATE pubtx_outbox SET outcome = nullif(news.outcome, ''), transaction_id = nullif(news.transaction_id, ''),
                    outputs = nullif(news.outputs, '')::json, error = nullif(news.error, '')
                FROM news, LATERAL (SELECT id FROM pubtx_outbox kept WHERE ", $condition, " FOR NO KEY UPDATE SKIP LOCKED) free
                WHERE pubtx_outbox.id = free.id RETURNING 1
            ) SELECT (SELECT count(*) FROM written)
                >= (SELECT count(*) FROM news, LATERAL (SELECT FROM pubtx_outbox kept WHERE ", $condition, " OFFSET 0) due)"
        )
    };
}

/// What a row is to say. An empty text is null.
#[derive(Default)]
pub struct OutboxNews {
    pub outcome: String,
    pub transaction_id: String,
    pub outputs: String,
    pub error: String,
}

pub struct Outbox {
    server: Arc<Server>,
    pool: Pool,
}

impl Outbox {
    pub async fn open(location: &Location) -> Result<Self, Unavailable> {
        let Backend::Postgres(url) = &location.0 else { return Err(unavailable("it is not PostgreSQL")) };
        let server = super::reach(url, PATIENCE).await.map_err(|error| match error {
            crate::OpenError::Database(cause) | crate::OpenError::Certificate(cause) => unavailable(cause),
            other => unavailable(other),
        })?;
        Ok(Self { pool: Pool::new(&server, 2, Settings::serving(PATIENCE)), server })
    }

    /// Calls `wake` when there may be new rows. It fails when the connection is lost. A pooler passes no notification
    /// on, so behind one this only keeps time.
    pub async fn listen(&self, wake: impl Fn()) -> Result<(), Unavailable> {
        if self.server.is_pooled {
            loop {
                tokio::time::sleep(Span::millis(200).to_std()).await;
                wake();
            }
        }
        let pool = self.server.pool(1, &Settings::serving(PATIENCE));
        let mut listener = PgListener::connect_with(&pool).await.map_err(unavailable)?;
        listener.listen("pubtx_outbox").await.map_err(unavailable)?;
        loop {
            wake();
            listener
                .try_recv()
                .await
                .map_err(unavailable)?
                .ok_or_else(|| unavailable("the connection was lost"))?;
        }
    }

    /// The oldest that have no outcome, each with its request unless that is too large.
    pub async fn new_rows(&self) -> Result<Vec<(i64, Option<String>)>, Unavailable> {
        let rows = self.pool.run(sqlx::query(NEW)).await.map_err(unavailable)?;
        rows.iter()
            .map(|row| Ok((row.try_get(0)?, row.try_get(1)?)))
            .collect::<Result<_, sqlx::Error>>()
            .map_err(unavailable)
    }

    /// A page of the transaction ids of the rows that are not final, or only of those that are held.
    pub async fn open_rows(&self, is_only_held: bool, after: &str) -> Result<Vec<String>, Unavailable> {
        let rows = self
            .pool
            .run(sqlx::query(if is_only_held { HELD } else { OPEN }).bind(after))
            .await
            .map_err(unavailable)?;
        rows.iter().map(|row| row.try_get(0).map_err(unavailable)).collect()
    }

    /// Gives new rows their first outcome, by the row's id. False if one was locked.
    pub async fn mark(&self, news: Vec<(i64, OutboxNews)>) -> Result<bool, Unavailable> {
        let query = sqlx::query(write_where!("kept.id = news.key::bigint AND kept.outcome IS NULL"));
        self.write(query, news.into_iter().map(|(id, news)| (id.to_string(), news)).collect()).await
    }

    /// Brings the rows that are not final up to date, by their transaction's id. False if one was locked.
    pub async fn update(&self, news: Vec<(String, OutboxNews)>) -> Result<bool, Unavailable> {
        let query = sqlx::query(write_where!(
            "kept.outcome IN ('working', 'held') AND kept.transaction_id = news.key
                AND (kept.outcome, coalesce(kept.error, '')) <> (news.outcome, news.error)"
        ));
        self.write(query, news).await
    }

    async fn write(
        &self,
        query: Query<'_, Postgres, PgArguments>,
        news: Vec<(String, OutboxNews)>,
    ) -> Result<bool, Unavailable> {
        if news.is_empty() {
            return Ok(true);
        }
        let mut columns: [Vec<String>; 5] = Default::default();
        for (key, OutboxNews { outcome, transaction_id, outputs, error }) in news {
            // PostgreSQL's text cannot hold a zero.
            let values = [key, outcome, transaction_id, outputs, error.replace('\0', "\u{fffd}")];
            for (column, value) in columns.iter_mut().zip(values) {
                column.push(value);
            }
        }
        let answer =
            self.pool.run(columns.into_iter().fold(query, Query::bind)).await.map_err(unavailable)?;
        answer.first().map_or(Ok(false), |row| row.try_get(0)).map_err(unavailable)
    }
}

//! Commits a group of decisions with `commit.sql`, which takes an array for each column.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use pubtx_contract::Time;
use sea_orm::sqlx::postgres::PgDatabaseError;
use sea_orm::sqlx::{self, Row};
use sea_orm::{DbErr, RuntimeErr};

use super::pools::Pool;
use super::witness::{SERVER, Witness};
use crate::write_row::WriteRow;
use crate::writer::{CommitError, Committer, Failure, Group};

static SQL: LazyLock<String> = LazyLock::new(|| include_str!("commit.sql").replace("{server}", SERVER));

type Column<T> = fn(&WriteRow) -> Option<&T>;

/// In the order of the statement's parameters. Zero and what is empty stand for "none".
const NUMBERS: [fn(&WriteRow) -> Option<i64>; 16] = [
    |row| Some(row.id),
    |row| Some(row.version),
    |row| Some(row.state),
    |row| Some(row.reason),
    |row| Some(row.updated_at),
    |row| row.replica,
    |row| row.due_at,
    |row| row.expires_at,
    |row| row.address,
    |row| Some(row.previous?.0),
    |row| Some(row.previous?.1),
    |row| Some(row.is_outcome.into()),
    |row| Some(row.features),
    |row| row.wake_at,
    |row| Some(row.is_in_batch.into()),
    |row| row.account_version,
];
const TEXTS: [Column<str>; 7] = [
    |row| Some(&row.head.intent.scope),
    |row| Some(&row.head.intent.provider),
    |row| Some(&row.head.intent.account),
    |row| row.resource_id.as_deref(),
    |row| row.intent.as_ref().and(Some(&row.head.intent.intent_id)),
    |row| row.intent.as_ref().and(Some(&row.head.trace.trace_id)),
    |row| row.intent.as_ref()?.payload.as_deref(),
];
const BYTES: [Column<[u8]>; 5] = [
    |row| Some(&row.progress),
    |row| row.events.as_deref(),
    |row| Some(&row.intent.as_ref()?.head),
    |row| Some(&row.snapshot.as_ref()?.head),
    |row| Some(&row.snapshot.as_ref()?.body),
];

pub(super) struct Statement {
    pool: Pool,
    witness: Arc<Witness>,
    /// Of the running counts.
    shard: i64,
}

impl Statement {
    pub fn new(pool: Pool, witness: Arc<Witness>) -> Self {
        Self { pool, witness, shard: fastrand::i64(0..64) }
    }
}

fn labels(row: &WriteRow) -> String {
    let labels = row.intent.as_ref().map(|intent| &intent.labels).filter(|labels| !labels.is_empty());
    labels.map(|labels| serde_json::json!(labels).to_string()).unwrap_or_default()
}

#[async_trait]
impl Committer for Statement {
    async fn commit(&self, group: Group, era: Time) -> Result<HashSet<i64>, CommitError> {
        let rows: Vec<&WriteRow> = group.iter().flat_map(|rows| rows.iter()).collect();
        let mut query = sqlx::query(SQL.as_str());
        for column in NUMBERS {
            query = query.bind(Vec::from_iter(rows.iter().map(|row| column(row).unwrap_or_default())));
        }
        for column in TEXTS {
            query = query.bind(Vec::from_iter(rows.iter().map(|row| column(row).unwrap_or_default())));
        }
        query = query.bind(Vec::from_iter(rows.iter().map(|row| labels(row))));
        for column in BYTES {
            query = query.bind(Vec::from_iter(rows.iter().map(|row| column(row).unwrap_or_default())));
        }
        let (turn, has_empty_write) = (self.witness.next_commit(), group.iter().any(|rows| rows.is_empty()));
        let query = query
            .bind(self.shard)
            .bind(turn.server)
            .bind(era.as_millis())
            .bind(self.witness.id)
            .bind(turn.acknowledged)
            .bind(turn.number)
            .bind(has_empty_write);
        let refused = self.pool.run(query).await.map_err(|error| {
            let cause =
                if let DbErr::Query(RuntimeErr::SqlxError(cause)) = &error { Some(cause) } else { None };
            let cause = cause.and_then(|cause| cause.as_database_error()?.try_downcast_ref());
            CommitError::new(cause.map_or(Failure::Outage, failure), &error)
        })?;
        let refused: HashSet<i64> = refused
            .iter()
            .map(|row| row.try_get(0).map_err(CommitError::outage))
            .collect::<Result<_, _>>()?;
        if refused.contains(&0) {
            return Err(CommitError::outage(
                "its server or its restore mode has changed since the last heartbeat",
            ));
        }
        if has_empty_write || refused.len() < rows.len() {
            self.witness.acknowledged(turn.number);
        }
        Ok(refused)
    }
}

/// What the statement's error means.
fn failure(error: &PgDatabaseError) -> Failure {
    // Connection lost, read-only, out of resources, locked, shutting down.
    const OUTAGE_CLASSES: [&str; 5] = ["08", "25", "53", "55", "57"];
    // The statement's own way to refuse a batch, and two batches that each wait for the other's intents.
    const CONFLICTS: [&str; 2] = ["22012", "40P01"];
    if CONFLICTS.contains(&error.code()) {
        Failure::Conflict
    } else if error.constraint() == Some("transactions_resource") {
        Failure::ResourceTaken
    } else if OUTAGE_CLASSES.iter().any(|class| error.code().starts_with(class)) {
        Failure::Outage
    } else {
        Failure::BadRow
    }
}

//! SQLite's two ways in: a pool for reading, and one lock for writing.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use pubtx_contract::Time;
use sea_orm::sqlx::{self, AssertSqlSafe, Connection as _, SqliteConnection};
use sea_orm::{ConnectionTrait, DatabaseConnection, DbBackend, DbErr, QueryResult, Statement, Value, Values};
use sea_query_sqlx::SqlxValues;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::timeout;

use super::checkpoints::Checkpoints;
use super::{LOCK_TIMEOUT, PATIENCE, Witness};
use crate::connection::{Connection, query_error, silence};
use crate::writer::{CommitError, Committer, Group};

pub(super) struct SqlitePool(pub DatabaseConnection);

#[async_trait]
impl Connection for SqlitePool {
    async fn query(&self, sql: String, values: Vec<Value>) -> Result<Vec<QueryResult>, DbErr> {
        let statement = Statement::from_sql_and_values(DbBackend::Sqlite, sql, values);
        timeout(PATIENCE, self.0.query_all_raw(statement)).await.map_err(|_| silence())?
    }

    async fn close(&self) {
        let _ = self.0.close_by_ref().await;
    }
}

/// SQLite takes one writer at a time. Waiting for this lock is fair, where SQLite's own is a matter of polling.
#[derive(Clone)]
pub(crate) struct Writing {
    /// `None` once it is closed.
    connections: Arc<Mutex<Option<Writers>>>,
}

pub(super) struct Writers {
    pub for_commits: rusqlite::Connection,
    pub for_the_rest: SqliteConnection,
    pub checkpoints: Checkpoints,
    /// `None` for the copy of a remote ledger.
    pub witness: Option<Arc<Witness>>,
}

fn closed() -> DbErr {
    DbErr::Custom("it is closed".into())
}

impl Writing {
    pub(super) fn new(writers: Writers) -> Self {
        Self { connections: Arc::new(Some(writers).into()) }
    }

    async fn lock(&self) -> Result<OwnedMutexGuard<Option<Writers>>, DbErr> {
        timeout(LOCK_TIMEOUT, self.connections.clone().lock_owned()).await.map_err(|_| silence())
    }
}

#[async_trait]
impl Committer for Writing {
    /// The era changes only in this process, whose writer has checked it.
    async fn commit(&self, group: Group, _: Time) -> Result<HashSet<i64>, CommitError> {
        let mut guard = self.lock().await.map_err(CommitError::outage)?;
        let commit = tokio::task::spawn_blocking(move || {
            let writers = guard.as_mut().ok_or_else(|| CommitError::outage(closed()))?;
            writers.checkpoints.count(group.iter().map(|rows| rows.len()).sum());
            super::commit::commit(&mut writers.for_commits, &group, writers.witness.as_deref())
        });
        let ended = timeout(PATIENCE, commit).await.map_err(|_| CommitError::outage(silence()))?;
        ended.map_err(CommitError::outage)?
    }
}

#[async_trait]
impl Connection for Writing {
    async fn query(&self, sql: String, values: Vec<Value>) -> Result<Vec<QueryResult>, DbErr> {
        let mut guard = self.lock().await?;
        let connection = &mut guard.as_mut().ok_or_else(closed)?.for_the_rest;
        let query = sqlx::query_with(AssertSqlSafe(sql), SqlxValues(Values(values)));
        let answer = timeout(PATIENCE, query.fetch_all(connection)).await.map_err(|_| silence())?;
        let rows = answer.map_err(query_error)?;
        Ok(rows.into_iter().map(QueryResult::from).collect())
    }

    async fn close(&self) {
        if let Some(Writers { for_commits, checkpoints, for_the_rest, .. }) =
            self.connections.lock().await.take()
        {
            drop((checkpoints, for_commits));
            let _ = for_the_rest.close().await;
        }
    }
}

//! The two ways in which a statement reaches a database.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use sea_orm::sqlx::{self, AssertSqlSafe, Connection, SqliteConnection};
use sea_orm::{
    ConnectionTrait, DatabaseConnection, DbBackend, DbErr, QueryResult, RuntimeErr, Statement, Value, Values,
};
use sea_query_sqlx::SqlxValues;
use tokio::time::timeout;

#[async_trait]
pub(crate) trait Link: Send + Sync {
    fn backend(&self) -> DbBackend;
    async fn query(&self, sql: String, values: Vec<Value>) -> Result<Vec<QueryResult>, DbErr>;
    async fn close(&self);
}

fn silence() -> DbErr {
    DbErr::Custom("the database did not answer in time".into())
}

pub(crate) struct Pool {
    current: Mutex<Arc<DatabaseConnection>>,
    /// Makes another pool. A connection that has gone silent never gives its place back.
    connect: Box<dyn Fn() -> DatabaseConnection + Send + Sync>,
    /// Ends a call to a server that has stopped answering.
    patience: Duration,
}

impl Pool {
    pub fn new(connect: impl Fn() -> DatabaseConnection + Send + Sync + 'static, patience: Duration) -> Self {
        Self { current: Mutex::new(Arc::new(connect())), connect: Box::new(connect), patience }
    }
}

#[async_trait]
impl Link for Pool {
    fn backend(&self) -> DbBackend {
        self.current.lock().get_database_backend()
    }

    async fn query(&self, sql: String, values: Vec<Value>) -> Result<Vec<QueryResult>, DbErr> {
        let pool = self.current.lock().clone();
        let statement = Statement::from_sql_and_values(pool.get_database_backend(), sql, values);
        let answer = timeout(self.patience, pool.query_all_raw(statement)).await;
        // A SQLite connection that does not answer is busy, and more of them would not help.
        if let Err(_) | Ok(Err(DbErr::ConnectionAcquire(_))) = &answer
            && pool.get_database_backend() == DbBackend::Postgres
        {
            let mut current = self.current.lock();
            if Arc::ptr_eq(&current, &pool) {
                *current = Arc::new((self.connect)());
            }
        }
        answer.map_err(|_| silence())?
    }

    async fn close(&self) {
        let pool = self.current.lock().clone();
        let _ = pool.close_by_ref().await;
    }
}

/// SQLite's one writing connection. A pool would ping it after every statement, from a task that
/// queues behind all those that the commit woke, and the next commit would wait for that.
pub(crate) struct KeptConnection {
    connection: tokio::sync::Mutex<Option<SqliteConnection>>,
    /// How long a statement waits for its turn, and then how long it may take.
    patience: (Duration, Duration),
}

impl KeptConnection {
    pub fn new(connection: SqliteConnection, patience: (Duration, Duration)) -> Self {
        Self { connection: Some(connection).into(), patience }
    }
}

#[async_trait]
impl Link for KeptConnection {
    fn backend(&self) -> DbBackend {
        DbBackend::Sqlite
    }

    async fn query(&self, sql: String, values: Vec<Value>) -> Result<Vec<QueryResult>, DbErr> {
        let (for_turn, for_answer) = self.patience;
        let mut turn = timeout(for_turn, self.connection.lock()).await.map_err(|_| silence())?;
        let connection = turn.as_mut().ok_or_else(|| DbErr::Custom("it is closed".into()))?;
        let query = sqlx::query_with(AssertSqlSafe(sql), SqlxValues(Values(values)));
        let answer = timeout(for_answer, query.fetch_all(connection)).await.map_err(|_| silence())?;
        let rows = answer.map_err(|error| DbErr::Query(RuntimeErr::SqlxError(error.into())))?;
        Ok(rows.into_iter().map(QueryResult::from).collect())
    }

    async fn close(&self) {
        if let Some(connection) = self.connection.lock().await.take() {
            let _ = connection.close().await;
        }
    }
}

//! Connections to PostgreSQL, straight or through a pooler, and when to give them up for new ones.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use parking_lot::Mutex;
use sea_orm::sqlx::pool::PoolConnection;
use sea_orm::sqlx::postgres::{PgArguments, PgConnectOptions, PgPoolOptions, PgRow};
use sea_orm::sqlx::query::Query;
use sea_orm::sqlx::{
    self, AssertSqlSafe, ConnectOptions, Connection as _, IntoArguments, PgConnection, PgPool, Postgres,
};
use sea_orm::{DbErr, QueryResult, Value, Values};
use sea_query_sqlx::SqlxValues;
use tokio::time::timeout;

use super::settings::Settings;
use crate::connection::{Connection, query_error, silence};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// A firewall may forget a connection that is idle for longer.
const KEPT_FOR: Duration = Duration::from_secs(60);
const READ_ONLY: &str = "25006";
/// What PgBouncer and RDS Proxy answer to start-up options.
const OPTIONS_REFUSED: [&str; 2] = ["08P01", "0A000"];

pub(super) struct Server {
    options: PgConnectOptions,
    /// A pooler stands in between, so each transaction may get another session.
    pub is_pooled: bool,
    /// Ends a call to a server that has stopped answering.
    patience: Duration,
    /// How often it has turned out to be read-only, as a primary is once another has replaced it.
    demotions: AtomicU64,
}

fn has_code(error: &sqlx::Error, code: &str) -> bool {
    error.as_database_error().and_then(|error| error.code()).is_some_and(|found| found == code)
}

impl Server {
    /// Finds out whether a session keeps `settings`, and fails unless they can be had one way or the other.
    pub async fn reach(
        options: PgConnectOptions,
        settings: &Settings,
        patience: Duration,
    ) -> Result<Arc<Self>, sqlx::Error> {
        let mut server = Self { options, is_pooled: false, patience, demotions: AtomicU64::new(0) };
        let mut outcome = server.try_connection(settings).await;
        if let Err(error) = &outcome
            && (matches!(error, sqlx::Error::Configuration(_))
                || OPTIONS_REFUSED.iter().any(|code| has_code(error, code)))
        {
            server.is_pooled = true;
            outcome = server.try_connection(settings).await;
        }
        outcome.map(|()| Arc::new(server))
    }

    /// Outside any pool, which would retry until its time was up and hide the cause.
    async fn try_connection(&self, settings: &Settings) -> Result<(), sqlx::Error> {
        let attempt = async {
            let mut connection = self.options_with(settings).connect().await?;
            if self.is_pooled {
                let mut transaction = connection.begin_with(begin(settings)).await?;
                require(settings, &mut transaction).await?;
                transaction.commit().await?;
            } else {
                require(settings, &mut connection).await?;
            }
            connection.close().await
        };
        timeout(CONNECT_TIMEOUT.max(self.patience), attempt)
            .await
            .map_err(|_| sqlx::Error::Io(std::io::ErrorKind::TimedOut.into()))?
    }

    fn options_with(&self, settings: &Settings) -> PgConnectOptions {
        if self.is_pooled {
            // A prepared statement would stay behind in a session that the next transaction does not get.
            self.options.clone().statement_cache_capacity(0).extra_float_digits(None)
        } else {
            self.options.clone().options(settings.as_startup_options())
        }
    }

    pub fn pool(&self, size: u32, settings: &Settings) -> PgPool {
        let mut pool = PgPoolOptions::new().max_connections(size).test_before_acquire(false);
        if !self.is_pooled {
            // The same address may lead elsewhere by the time of a later connection.
            let settings = settings.clone();
            pool = pool.after_connect(move |connection, _| {
                let settings = settings.clone();
                Box::pin(async move { require(&settings, connection).await })
            });
        }
        pool.acquire_timeout(CONNECT_TIMEOUT).connect_lazy_with(self.options_with(settings))
    }
}

fn begin(settings: &Settings) -> AssertSqlSafe<String> {
    AssertSqlSafe(format!("BEGIN; {}", settings.for_transaction()))
}

async fn require(settings: &Settings, connection: &mut PgConnection) -> Result<(), sqlx::Error> {
    settings
        .missing_on(connection)
        .await?
        .map_or(Ok(()), |missing| Err(sqlx::Error::Configuration(missing.into())))
}

pub(super) struct Pool {
    server: Arc<Server>,
    size: u32,
    settings: Settings,
    current: Mutex<Arc<Generation>>,
    keeps_a_connection: bool,
}

struct Generation {
    pool: PgPool,
    /// The server's count when it was made.
    demotions: u64,
    /// With the time of its last statement.
    kept: Mutex<Option<(PoolConnection<Postgres>, Instant)>>,
}

impl Generation {
    fn new(pool: PgPool, demotions: u64) -> Arc<Self> {
        Arc::new(Self { pool, demotions, kept: Mutex::default() })
    }

    async fn connection(&self) -> Result<PoolConnection<Postgres>, sqlx::Error> {
        let kept = self.kept.lock().take();
        match kept {
            Some((connection, used)) if used.elapsed() < KEPT_FOR => return Ok(connection),
            Some((stale, _)) => drop(stale.detach()),
            None => {}
        }
        self.pool.acquire().await
    }
}

impl Pool {
    pub fn new(server: &Arc<Server>, size: u32, settings: Settings) -> Self {
        let current = Mutex::new(Generation::new(server.pool(size, &settings), 0));
        Self { server: server.clone(), size, settings, current, keeps_a_connection: false }
    }

    /// For one statement at a time. It keeps its connection between them, since sqlx spends a round trip on each
    /// one that is given back.
    pub fn for_commits(server: &Arc<Server>, settings: Settings) -> Self {
        Self { keeps_a_connection: true, ..Self::new(server, 2, settings) }
    }

    /// The pool to use, which is a new one if the current one is `spent` or leads to a demoted server.
    fn generation(&self, spent: Option<&Arc<Generation>>) -> Arc<Generation> {
        let (mut current, demotions) = (self.current.lock(), self.server.demotions.load(Ordering::Relaxed));
        if current.demotions != demotions || spent.is_some_and(|spent| Arc::ptr_eq(spent, &current)) {
            *current = Generation::new(self.server.pool(self.size, &self.settings), demotions);
        }
        current.clone()
    }

    async fn fetch(
        &self,
        from: &Generation,
        query: Query<'_, Postgres, PgArguments>,
    ) -> Result<Vec<PgRow>, sqlx::Error> {
        let mut connection = from.connection().await?;
        let rows = if self.server.is_pooled {
            let mut transaction = connection.begin_with(begin(&self.settings)).await?;
            let rows = query.persistent(false).fetch_all(&mut *transaction).await?;
            transaction.commit().await.map(|()| rows)?
        } else {
            query.fetch_all(&mut *connection).await?
        };
        if self.keeps_a_connection {
            *from.kept.lock() = Some((connection, Instant::now()));
        }
        Ok(rows)
    }

    pub async fn run(&self, query: Query<'_, Postgres, PgArguments>) -> Result<Vec<PgRow>, DbErr> {
        let (generation, server) = (self.generation(None), &self.server);
        let answer = timeout(server.patience, self.fetch(&generation, query)).await;
        if let Err(_) | Ok(Err(sqlx::Error::PoolTimedOut)) = answer {
            // A connection that has gone silent never gives its place back.
            self.generation(Some(&generation));
        }
        match answer.map_err(|_| silence())? {
            Ok(rows) => Ok(rows),
            Err(timed_out @ sqlx::Error::PoolTimedOut) => {
                let cause = timeout(CONNECT_TIMEOUT / 3, server.try_connection(&self.settings)).await;
                Err(query_error(cause.ok().and_then(Result::err).unwrap_or(timed_out)))
            }
            Err(error) => {
                if has_code(&error, READ_ONLY) {
                    server.demotions.fetch_max(generation.demotions + 1, Ordering::Relaxed);
                }
                Err(query_error(error))
            }
        }
    }
}

#[async_trait]
impl Connection for Pool {
    async fn query(&self, sql: String, values: Vec<Value>) -> Result<Vec<QueryResult>, DbErr> {
        let arguments = IntoArguments::<Postgres>::into_arguments(SqlxValues(Values(values)));
        let rows = self.run(sqlx::query_with(AssertSqlSafe(sql), arguments)).await?;
        Ok(rows.into_iter().map(QueryResult::from).collect())
    }

    async fn close(&self) {
        let generation = self.current.lock().clone();

        generation.pool.close().await;
    }
}

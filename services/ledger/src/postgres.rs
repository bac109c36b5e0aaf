//! PostgreSQL: any number of replicas. Every write is one statement outside any transaction, so a
//! frozen replica holds no lock.

use std::time::Duration;

use pubtx_contract::{Millis, duration};
use sea_orm::sea_query::ArrayType;
use sea_orm::sqlx::ConnectOptions;
use sea_orm::sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sea_orm::{ConnectionTrait, DatabaseConnection, DbBackend, Statement, TransactionTrait, Value};

use crate::database::Database;
use crate::link::Pool;
use crate::row::{NUMBER_COLUMNS, TEXT_COLUMNS, WriteRow};
use crate::{Connections, OpenError, migrate};

/// Advisory lock keys. Writers of outcomes share the second, which postgres_commit.sql spells out.
const MIGRATION_LOCK: i64 = 0x7075_6274_7801;
pub(crate) const OUTCOME_LOCK: i64 = 0x7075_6274_7802;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) async fn open(url: &str, lease: Millis) -> Result<Connections, OpenError> {
    let failed = |error: sea_orm::sqlx::Error| OpenError::Database(error.to_string());
    let half_lease = (lease / 2).to_string();
    let options = url
        .parse::<PgConnectOptions>()
        .map_err(failed)?
        .application_name("pubtx")
        .disable_statement_logging();
    let options = options.options([
        ("synchronous_commit", "on"),
        ("default_transaction_isolation", "read committed"),
        ("idle_in_transaction_session_timeout", &half_lease),
        ("client_min_messages", "warning"),
    ]);

    // A pool would retry a refused connection until its time was up, and hide the cause.
    drop(options.connect().await.map_err(failed)?);
    let setup: DatabaseConnection = PgPoolOptions::new().connect_lazy_with(options.clone()).into();
    let show = Statement::from_string(DbBackend::Postgres, "SHOW server_encoding");
    if let Some(row) = setup.query_one_raw(show).await?
        && let encoding = row.try_get_by_index::<String>(0)?
        && encoding != "UTF8"
    {
        return Err(OpenError::Encoding(encoding));
    }
    let transaction = setup.begin().await?;
    // Replicas that start together migrate once.
    transaction.execute_unprepared(&format!("SELECT pg_advisory_xact_lock({MIGRATION_LOCK})")).await?;
    migrate(transaction).await?;
    setup.close().await?;

    // Every query here is a walk along an index. Left to itself, the planner picks a scan while the
    // tables are small, and keeps that plan as they grow.
    let options = options.options([
        ("statement_timeout", &*half_lease),
        ("lock_timeout", &(lease / 4).to_string()),
        ("enable_seqscan", "off"),
        ("enable_bitmapscan", "off"),
        ("enable_hashjoin", "off"),
        ("enable_mergejoin", "off"),
        ("jit", "off"),
    ]);
    let pool = |size, options: PgConnectOptions| {
        let pool = PgPoolOptions::new().max_connections(size).test_before_acquire(false);
        let pool = pool.acquire_timeout(CONNECT_TIMEOUT);
        Database::new(Pool::new(
            move || pool.clone().connect_lazy_with(options.clone()).into(),
            duration(lease),
        ))
    };
    // One commit runs at a time, but it need not wait while the pool pings the last one's connection.
    let writer = pool(2, options.clone().options([("plan_cache_mode", "force_generic_plan")]));
    Ok(Connections { writer, control: pool(4, options.clone()), reader: pool(4, options), lock: None })
}

/// One statement that takes a batch as an array per column, and returns the ids that it refused.
pub(crate) fn commit(rows: &[&WriteRow], shard: i64) -> (String, Vec<Value>) {
    let array = |kind, values: Vec<Value>| Value::Array(kind, Some(Box::new(values)));
    let numbers = (0..NUMBER_COLUMNS.len())
        .map(|column| array(ArrayType::BigInt, rows.iter().map(|row| row.numbers[column].into()).collect()));
    let texts = (0..TEXT_COLUMNS.len()).map(|column| {
        array(ArrayType::String, rows.iter().map(|row| row.texts[column].as_str().into()).collect())
    });
    (include_str!("postgres_commit.sql").into(), numbers.chain(texts).chain([shard.into()]).collect())
}

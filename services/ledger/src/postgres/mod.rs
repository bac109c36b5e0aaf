//! PostgreSQL: any number of replicas. Every write is one statement, so a frozen replica keeps no lock;
//! or, behind a pooler, one statement in a transaction that the server ends within half a lease.

mod commit;
pub(crate) mod outbox;
mod pools;
mod settings;
mod witness;

use std::sync::Arc;

use pubtx_contract::Span;

use sea_orm::DatabaseConnection;
use sea_orm::sqlx::postgres::{PgConnectOptions, PgSslMode};
use sea_orm::sqlx::{self, ConnectOptions};

use self::commit::Statement;
use self::pools::{Pool, Server};
use self::settings::Settings;
pub(crate) use self::witness::{Witness, is_on};
use crate::database::Database;
use crate::keeper::Keeper;
use crate::migrate::Applied;
use crate::queries::{Dialect, schema};
use crate::{Connections, OpenError, Options};

/// Advisory lock keys. Writers of outcomes share the second, which commit.sql spells out.
const MIGRATION_LOCK: i64 = 0x7075_6274_7801;
pub(crate) const OUTCOME_LOCK: i64 = 0x7075_6274_7802;
/// Stands in for the lease where a ledger is only read.
const READING_TIME: Span = Span::minutes(1);

async fn reach(url: &str, lease: Span) -> Result<Arc<Server>, OpenError> {
    let failed = |error: sqlx::Error| OpenError::Database(error.to_string());
    let options = url.parse::<PgConnectOptions>().map_err(failed)?;
    let options = options.application_name("pubtx").disable_statement_logging();
    let is_verified = matches!(options.get_ssl_mode(), PgSslMode::VerifyFull);
    Server::reach(options, &Settings::serving(lease), lease.to_std()).await.map_err(|error| {
        // rustls reports a certificate that it refuses as invalid data.
        let is_tls = matches!(&error, sqlx::Error::Tls(_))
            || matches!(&error, sqlx::Error::Io(cause) if cause.kind() == std::io::ErrorKind::InvalidData);
        if is_verified && is_tls { OpenError::Certificate(error.to_string()) } else { failed(error) }
    })
}

pub(crate) async fn open(url: &str, options: &Options) -> Result<(Connections, Keeper), OpenError> {
    let lease = options.lease;
    let server = reach(url, lease).await?;
    if server.is_pooled {
        tracing::info!("the ledger is behind a pooler, so each statement brings its own settings");
    }
    let pool = |size, settings| Database::new(Dialect::Postgres, Pool::new(&server, size, settings));
    let control = pool(4, Settings::serving(lease));
    let (encoding, fsync): (String, String) = control.value(&schema::encoding_and_fsync()).await?;
    if encoding != "UTF8" {
        return Err(OpenError::Encoding(encoding));
    }
    if fsync != "on" {
        tracing::warn!(
            "PostgreSQL runs with fsync off: a power cut can lose commits, and so lead to duplicates"
        );
    }

    let durable = Settings::durable(lease);
    let setup: DatabaseConnection = server.pool(1, &durable).into();
    // Replicas that start together migrate once.
    let prelude = format!("{}; SELECT pg_advisory_xact_lock({MIGRATION_LOCK})", durable.for_transaction());
    Applied::read(&control).await?.complete(&setup, &prelude).await?;
    setup.close().await?;

    let planned_once = Settings::serving(lease).with("plan_cache_mode", "force_generic_plan");
    let witness = Arc::new(Witness::start(&control, options).await?);
    let committer = Box::new(Statement::new(Pool::for_commits(&server, planned_once), witness.clone()));
    Ok((
        Connections { committer, control, reader: pool(4, Settings::serving(lease)), lock: None },
        Keeper::Server(witness),
    ))
}

pub(crate) async fn open_to_read(url: &str) -> Result<Database, OpenError> {
    Ok(Database::new(
        Dialect::Postgres,
        Pool::new(&reach(url, READING_TIME).await?, 1, Settings::serving(READING_TIME)),
    ))
}

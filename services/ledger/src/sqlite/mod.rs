//! SQLite: one process, one writer at a time, and a few readers.

mod checkpoints;
mod commit;
mod connections;
mod counts;
mod witness;

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rusqlite::OpenFlags;
use sea_orm::DatabaseConnection;
use sea_orm::sqlx::ConnectOptions;
use sea_orm::sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use tokio::sync::watch;

use self::checkpoints::{Checkpoints, LOG_PAGES};
use self::connections::{SqlitePool, Writers, Writing};
pub(crate) use self::witness::Witness;
use crate::database::Database;
use crate::keeper::Keeper;
use crate::migrate::Applied;
use crate::queries::{Dialect, jobs, queue};
use crate::{Connections, Halt, OpenError, Options};

/// How long another program, such as a backup, may hold the write lock before work fails.
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a statement waits for its connection, and then how long it may take.
const LOCK_TIMEOUT: Duration = BUSY_TIMEOUT.saturating_mul(2);
const PATIENCE: Duration = Duration::from_secs(30);
const READERS: u32 = 3;

pub(crate) async fn open(
    path: &Path,
    options: &Options,
    halt: &watch::Sender<Option<Halt>>,
) -> Result<(Connections, Keeper), OpenError> {
    let (path, lock) = lock(path)?;
    let recorded = witness::read(&path)?;
    let setup = prepare(&path).await?;
    let witness = Arc::new(Witness::start(&path, &setup, recorded, options.skew, halt).await?);
    setup.close().await;
    let connections = Connections { lock: Some(lock), ..connections(&path, Some(witness.clone())).await? };
    Ok((connections, Keeper::File(witness)))
}

/// For the local copy of a remote ledger, which no other process knows of.
pub(crate) async fn open_copy(path: &Path) -> Result<Connections, OpenError> {
    let setup = prepare(path).await?;
    witness::progress(&setup).await?;
    setup.close().await;
    connections(path, None).await
}

fn connect_options(path: &Path) -> SqliteConnectOptions {
    SqliteConnectOptions::new()
        .filename(path)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        .busy_timeout(BUSY_TIMEOUT)
        .foreign_keys(false)
        .pragma("temp_store", "MEMORY")
        .disable_statement_logging()
}

fn pool() -> SqlitePoolOptions {
    SqlitePoolOptions::new().test_before_acquire(false).acquire_timeout(LOCK_TIMEOUT)
}

fn failed(path: &Path, error: impl std::fmt::Display) -> OpenError {
    OpenError::Database(format!("{}: {error}", path.display()))
}

/// Migrates the ledger, and ends every lease: each earlier process is gone, so nothing need wait for one.
async fn prepare(path: &Path) -> Result<Database, OpenError> {
    let setup: DatabaseConnection =
        pool().connect_with(connect_options(path)).await.map_err(|error| failed(path, error))?.into();
    let database = Database::new(Dialect::Sqlite, SqlitePool(setup.clone()));
    Applied::read(&database).await?.complete(&setup, "SELECT 1").await?;
    database.run(&queue::end_lease(None)).await?;
    database.run(&jobs::release(None, database.now().await?)).await?;
    Ok(database)
}

async fn connections(path: &Path, witness: Option<Arc<Witness>>) -> Result<Connections, OpenError> {
    let options = connect_options(path).pragma("cache_size", "-1000");
    let for_the_rest = options.clone().pragma("wal_autocheckpoint", LOG_PAGES.to_string());
    let writers = Writers {
        for_commits: connect(path).map_err(|error| failed(path, error))?,
        checkpoints: Checkpoints::start(path).map_err(|error| OpenError::File(path.to_owned(), error))?,
        for_the_rest: for_the_rest.connect().await.map_err(|error| failed(path, error))?,
        witness,
    };
    let writing = Writing::new(writers);
    let readers =
        pool().max_connections(READERS).connect_lazy_with(options.pragma("query_only", "ON")).into();
    Ok(Connections {
        control: Database::new(Dialect::Sqlite, writing.clone()),
        committer: Box::new(writing),
        reader: Database::new(Dialect::Sqlite, SqlitePool(readers)),
        lock: None,
    })
}

pub(crate) async fn open_to_read(path: &Path) -> Result<Database, OpenError> {
    let options = SqliteConnectOptions::new().filename(path).read_only(true).disable_statement_logging();
    let pool = SqlitePoolOptions::new().max_connections(1).connect_with(options).await;
    let pool = pool.map_err(|error| failed(path, error))?;
    Ok(Database::new(Dialect::Sqlite, SqlitePool(pool.into())))
}

/// Locks a file beside the ledger, and gives the ledger's real path. The system frees it however the process ends.
fn lock(path: &Path) -> Result<(PathBuf, File), OpenError> {
    let failed = |error| OpenError::File(path.to_owned(), error);
    if !path.exists() {
        let mut options = File::options();
        // It holds payloads, and SQLite gives its log the same mode.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        options.create(true).append(true).open(path).map_err(failed)?;
    }
    let real = path.canonicalize().map_err(failed)?;
    let file =
        File::options().create(true).append(true).open(real.with_added_extension("lock")).map_err(failed)?;
    match file.try_lock() {
        Ok(()) => Ok((real, file)),
        Err(TryLockError::WouldBlock) => Err(OpenError::InUse(path.to_owned())),
        Err(TryLockError::Error(error)) => Err(failed(error)),
    }
}

pub(crate) fn connect(path: &Path) -> rusqlite::Result<rusqlite::Connection> {
    // Without the flag for URIs, so that no file's name is taken for one.
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = rusqlite::Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.pragma_update(None, "synchronous", "FULL")?;
    connection.pragma_update(None, "foreign_keys", false)?;
    connection.pragma_update(None, "wal_autocheckpoint", LOG_PAGES)?;
    connection.pragma_update(None, "cache_size", -2000)?;
    Ok(connection)
}

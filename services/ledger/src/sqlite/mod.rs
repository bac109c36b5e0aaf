//! SQLite: one process, one writer at a time, and a few readers.

mod checkpoints;
mod commit;
mod connections;
mod counts;

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use rusqlite::OpenFlags;
use sea_orm::sqlx::ConnectOptions;
use sea_orm::sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sea_orm::{ConnectionTrait, DatabaseConnection};

use self::checkpoints::{Checkpoints, LOG_PAGES};
use self::connections::{SqlitePool, Writers, Writing};
use crate::database::Database;
use crate::migrate::Applied;
use crate::queries::{Dialect, queue};
use crate::{Connections, OpenError};

/// How long another program, such as a backup, may hold the write lock before work fails.
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(30);
const READERS: u32 = 3;

pub(crate) async fn open(path: &Path) -> Result<Connections, OpenError> {
    let lock = lock(path)?;
    let options = SqliteConnectOptions::new()
        .filename(path)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        .busy_timeout(BUSY_TIMEOUT)
        .foreign_keys(false)
        .pragma("temp_store", "MEMORY")
        .disable_statement_logging();
    let pool = || SqlitePoolOptions::new().test_before_acquire(false).acquire_timeout(2 * BUSY_TIMEOUT);
    let failed = |error: sea_orm::sqlx::Error| OpenError::Database(format!("{}: {error}", path.display()));

    let setup: DatabaseConnection = pool().connect_with(options.clone()).await.map_err(failed)?.into();
    let applied =
        Applied::read(&Database::new(Dialect::Sqlite, SqlitePool::new(setup.clone(), PATIENCE))).await?;
    applied.complete(&setup, "SELECT 1").await?;
    // The file lock shows that every earlier process is gone, so its work need not wait for a lease.
    setup.execute(&queue::end_lease(None)).await?;
    setup.close().await?;

    let for_commits =
        connect(path).map_err(|error| OpenError::Database(format!("{}: {error}", path.display())))?;
    let writing =
        options.clone().pragma("wal_autocheckpoint", LOG_PAGES.to_string()).pragma("cache_size", "-1000");
    let checkpoints = Checkpoints::start(path).map_err(|error| OpenError::File(path.to_owned(), error))?;
    let writers =
        Writers { for_commits, checkpoints, for_the_rest: writing.connect().await.map_err(failed)? };
    let writing = Writing::new(writers, (2 * BUSY_TIMEOUT, PATIENCE));
    let reading = options.pragma("query_only", "ON").pragma("cache_size", "-1000");
    let readers = pool().max_connections(READERS).connect_lazy_with(reading).into();
    let reader = Database::new(Dialect::Sqlite, SqlitePool::new(readers, PATIENCE));
    Ok(Connections {
        control: Database::new(Dialect::Sqlite, writing.clone()),
        committer: Box::new(writing),
        reader,
        lock: Some(lock),
    })
}

pub(crate) async fn open_to_read(path: &Path) -> Result<Database, OpenError> {
    let options = SqliteConnectOptions::new().filename(path).read_only(true).disable_statement_logging();
    let pool = SqlitePoolOptions::new().max_connections(1).connect_with(options).await;
    let pool = pool.map_err(|error| OpenError::Database(format!("{}: {error}", path.display())))?;
    Ok(Database::new(Dialect::Sqlite, SqlitePool::new(pool.into(), PATIENCE)))
}

/// Locks a file beside the ledger. The system frees it however the process ends.
fn lock(path: &Path) -> Result<File, OpenError> {
    let failed = |error| OpenError::File(path.to_owned(), error);
    if !path.exists() {
        let mut options = File::options();
        // It holds payloads, and SQLite gives its log the same mode.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        options.create(true).append(true).open(path).map_err(failed)?;
    }
    let name = path.canonicalize().map_err(failed)?.with_added_extension("lock");
    let file = File::options().create(true).append(true).open(name).map_err(failed)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(OpenError::InUse(path.to_owned())),
        Err(TryLockError::Error(error)) => Err(failed(error)),
    }
}

fn connect(path: &Path) -> rusqlite::Result<rusqlite::Connection> {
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

//! The ledger, on SQLite or PostgreSQL through sea-orm.
//!
//! Most SQL is shared. What differs is in `sqlite` and `postgres`: how to connect, and the one
//! statement that commits a batch of decisions.

mod control;
mod database;
mod link;
mod list;
mod postgres;
mod queue;
mod report;
mod retention;
mod row;
mod sqlite;
mod store;
mod writer;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use pubtx_contract::Millis;
use pubtx_migrations::Migrator;
use sea_orm::{ConnectionTrait, DatabaseTransaction, DbErr};
use sea_orm_migration::MigratorTrait;

pub use crate::control::OpenPause;
use crate::database::Database;
pub use crate::list::{Filter, Order};
pub use crate::report::{HistoryEntry, MinuteCount, Outcome, OutcomePage, Tally};
use crate::writer::Writer;

#[derive(Clone)]
pub enum Location {
    Sqlite(PathBuf),
    /// A URL, which may hold a password.
    Postgres(String),
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("the ledger {} is in use by another pubtx; SQLite serves one process, so use PostgreSQL for replicas", .0.display())]
    InUse(PathBuf),
    #[error("cannot open the ledger {}: {}", .0.display(), .1)]
    File(PathBuf, std::io::Error),
    #[error("the ledger was written by a newer pubtx (it has the migration {0}); upgrade pubtx to open it")]
    Newer(String),
    #[error("the ledger's database has the encoding {0}; create it with ENCODING 'UTF8'")]
    Encoding(String),
    #[error("cannot open the ledger: {0}")]
    Database(String),
}

impl From<DbErr> for OpenError {
    fn from(error: DbErr) -> Self {
        Self::Database(error.to_string())
    }
}

pub struct Ledger {
    /// For writes outside the group commit.
    control: Database,
    reader: Database,
    writer: Writer,
    commits: Arc<AtomicU64>,
    _lock: Option<std::fs::File>,
}

/// What each kind of database opens.
struct Connections {
    writer: Database,
    control: Database,
    reader: Database,
    lock: Option<std::fs::File>,
}

impl Ledger {
    /// Creates or migrates the ledger. No statement outlasts `lease`.
    pub async fn open(location: &Location, lease: Millis) -> Result<Self, OpenError> {
        let Connections { writer, control, reader, lock } = match location {
            Location::Sqlite(path) => sqlite::open(path).await?,
            Location::Postgres(url) => postgres::open(url, lease).await?,
        };
        let commits = Arc::<AtomicU64>::default();
        Ok(Self { control, reader, writer: Writer::start(writer, commits.clone()), commits, _lock: lock })
    }

    /// How many group commits this process has made.
    pub fn commits(&self) -> u64 {
        self.commits.load(Ordering::Relaxed)
    }

    /// Lets SQLite fold its log into the main file.
    pub async fn close(&self) {
        self.reader.close().await;
        self.control.close().await;
    }
}

async fn migrate(transaction: DatabaseTransaction) -> Result<(), OpenError> {
    Migrator::install(&transaction).await?;
    let known: Vec<_> = Migrator::migrations().iter().map(|migration| migration.name().to_owned()).collect();
    let applied = Migrator::get_migration_models(&transaction).await?;
    if let Some(unknown) = applied.into_iter().find(|model| !known.contains(&model.version)) {
        return Err(OpenError::Newer(unknown.version));
    }
    Migrator::up(&transaction, None).await?;
    if transaction.get_database_backend() == sea_orm::DbBackend::Sqlite {
        // The file lock shows that every earlier process is gone, so its work need not wait for a lease.
        transaction.execute_unprepared("UPDATE replicas SET expires_at = 0").await?;
    }
    Ok(transaction.commit().await?)
}

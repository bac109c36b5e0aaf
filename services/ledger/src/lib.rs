//! The ledger, on SQLite or PostgreSQL through sea-orm.
//!
//! `entities` describes the tables and `queries` names every query. What differs between the databases is in
//! `sqlite` and `postgres`: how to connect, and how to commit a group of decisions.

mod account_ids;
mod accounts;
mod bulk_results;
mod connection;
mod control;
mod database;
mod encoding;
mod entities;
mod files;
mod findings;
mod format;
mod format_1;
mod jobs;
mod lines;
mod list;
mod location;
mod migrate;
mod newer;
mod newer_accounts;
mod pauses;
mod postgres;
#[cfg(test)]
mod properties;
mod queries;
mod queue;
mod records;
mod report;
mod retention;
mod scopes;
mod sign_outs;
mod sqlite;
mod store;
mod waits;
mod write_row;
mod writer;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::RwLock;
use pubtx_contract::Span;
use pubtx_engine::{Capabilities, LaneId, Unavailable};
use sea_orm::DbErr;

pub use crate::accounts::{AccountFilter, Resealed, SealedIn};
use crate::database::Database;
pub use crate::entities::account::Model as AccountRow;
pub use crate::entities::grant::Model as GrantRow;
pub use crate::findings::Finding;
pub use crate::jobs::Job;
pub use crate::list::{Filter, Order, RecordPage};
use crate::location::Backend;
pub use crate::location::{Location, LocationError};
pub use crate::newer::TakenIn;
pub use crate::pauses::OpenPause;
use crate::queries::Dialect;
pub use crate::report::{HistoryEntry, MinuteCount, Outcome, OutcomePage, Tally};
use crate::writer::{Committer, Writer};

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
    #[error(
        "cannot apply the migration {0}, which needs a role that may create tables and owns the ledger's: {1}"
    )]
    Rights(String, String),
    #[error(
        "the ledger's database has a table of another program under a name that pubtx needs ({0}). Give pubtx a schema of \
         its own: run `CREATE SCHEMA pubtx`, and add `?options=-csearch_path%3Dpubtx` to ledger.url"
    )]
    NameTaken(String),

    #[error("cannot apply the migration {0}: {1}")]
    Migration(String, String),
    #[error(
        "the ledger's server has shown no certificate that pubtx trusts ({0}). Add `sslrootcert=CA_FILE` to ledger.url, or \
         `sslmode=disable` if the network between them is private"
    )]
    Certificate(String),
    #[error("cannot open the ledger: {0}")]
    Database(String),
}

impl From<DbErr> for OpenError {
    fn from(error: DbErr) -> Self {
        Self::Database(error.to_string())
    }
}

impl From<Unavailable> for OpenError {
    fn from(Unavailable(cause): Unavailable) -> Self {
        Self::Database(cause)
    }
}

pub struct Ledger {
    /// For writes outside the group commit.
    control: Database,
    reader: Database,
    writer: Writer,
    commits: Arc<AtomicU64>,
    first_account_ids: RwLock<BTreeMap<LaneId, String>>,
    /// Those of the live replicas, by version.
    known_capabilities: RwLock<BTreeMap<i64, Arc<Capabilities>>>,
    _lock: Option<std::fs::File>,
}

/// What each kind of database opens.
struct Connections {
    committer: Box<dyn Committer>,
    control: Database,
    reader: Database,
    lock: Option<std::fs::File>,
}

impl Ledger {
    /// Creates or migrates the ledger. No statement outlasts `lease`.
    pub async fn open(location: &Location, lease: Span) -> Result<Self, OpenError> {
        let Connections { committer, control, reader, lock } = match &location.0 {
            Backend::Sqlite(path) => sqlite::open(path).await?,
            Backend::Postgres(url) => postgres::open(url, lease).await?,
        };
        let commits = Arc::<AtomicU64>::default();
        Ok(Self {
            control,
            reader,
            writer: Writer::start(committer, commits.clone()),
            commits,
            first_account_ids: RwLock::default(),
            known_capabilities: RwLock::default(),
            _lock: lock,
        })
    }

    fn dialect(&self) -> Dialect {
        self.reader.dialect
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

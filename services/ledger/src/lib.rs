//! The ledger, on SQLite or PostgreSQL through sea-orm.
//!
//! `entities` describes the tables and `queries` names every query. What differs between the databases is in
//! `sqlite` and `postgres`: how to connect, how to commit a group of decisions, and how to notice that commits are lost.
//! `remote` keeps a SQLite ledger in a git remote or a bucket.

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
mod keeper;
mod lines;
mod list;
mod location;
mod migrate;
mod newer;
mod newer_accounts;
mod pauses;
mod plans;
mod postgres;
#[cfg(test)]
mod properties;
mod queries;
mod queue;
mod records;
mod remote;
mod report;
mod restores;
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
use pubtx_contract::{Span, Time};
use pubtx_engine::{Capabilities, Era, LaneId, TxId, Unavailable};
use sea_orm::DbErr;
use tokio::sync::watch;

pub use crate::accounts::{AccountFilter, Resealed, SealedIn};
use crate::database::Database;
pub use crate::entities::account::Model as AccountRow;
pub use crate::entities::grant::Model as GrantRow;
pub use crate::files::OldFile;
pub use crate::findings::Finding;
pub use crate::jobs::Job;
use crate::keeper::Keeper;
pub use crate::list::{Filter, Order};
use crate::location::Backend;
pub use crate::location::{Location, LocationError};
pub use crate::newer::TakenIn;
pub use crate::pauses::OpenPause;
pub use crate::plans::PlanStep;
pub use crate::postgres::outbox::{OUTBOX_SCHEMA, Outbox, OutboxNews};
use crate::queries::Dialect;
pub use crate::remote::{REMOTE_WRITE_INTERVAL, RemoteError, Seal};
pub use crate::report::{HistoryEntry, MinuteCount, Outcome, OutcomePage, Tally};
use crate::writer::{Committer, Writer};

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("the ledger {} is in use by another pubtx, and SQLite serves one process. Wait for that to end; or if it is a server, \
         call it without --config. Replicas need PostgreSQL", .0.display())]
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
    #[error(
        "the ledger {} is gone, though {} shows that there was one. Put it back, or a backup of it. To begin anew, and \
         publish every intent again, delete that file too", .ledger.display(), .witness.display()
    )]
    Gone { ledger: PathBuf, witness: PathBuf },
    #[error(transparent)]
    Remote(#[from] RemoteError),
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

/// Why a process cannot go on with its ledger.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Halt {
    #[error("the ledger {} was deleted or replaced while pubtx ran, so nothing more is sent", .0.display())]
    Replaced(PathBuf),
    #[error(transparent)]
    Remote(RemoteError),
}

#[derive(Clone)]
pub struct Options {
    /// No statement outlasts it.
    pub lease: Span,
    pub skew: Span,
    /// Of PostgreSQL: a standby has every acknowledged commit.
    pub is_synchronous: bool,
    /// A remote ledger needs it.
    pub seal: Option<Arc<dyn Seal>>,
    pub tenure: Tenure,
    /// Whether uploaded files outlive this process.
    pub keeps_files: bool,
    /// Is given a sentence on what an opening waits for, or has found.
    pub tell: fn(&str),
}

/// How a process uses a remote ledger.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tenure {
    /// It does not wait for another run, and cannot write while that lasts.
    Glance,
    /// It waits for another run, and holds the lease while it has work.
    Run,
    /// It holds the lease for as long as it lives.
    Server,
}

impl Options {
    pub fn with_lease(lease: Span) -> Self {
        Self {
            lease,
            skew: Span::ZERO,
            is_synchronous: false,
            seal: None,
            tenure: Tenure::Server,
            keeps_files: true,
            tell: |news| tracing::info!("{news}"),
        }
    }
}

pub struct Ledger {
    /// For writes outside the group commit.
    control: Database,
    reader: Database,
    writer: Writer,
    new_files: files::NewFiles,
    commits: Arc<AtomicU64>,
    /// How many of this process's commits had an outcome.
    own_outcomes: watch::Sender<u64>,
    keeper: Keeper,
    era: Arc<RwLock<Era>>,
    reading_era: tokio::sync::Mutex<()>,
    halt: watch::Sender<Option<Halt>>,
    first_account_ids: RwLock<BTreeMap<LaneId, String>>,
    /// Those of the live replicas, by version.
    known_capabilities: RwLock<BTreeMap<i64, Arc<Capabilities>>>,
    /// By era and subject: how many changes at the head of its line are amendments, which a load of it need not read.
    leading_amendments: RwLock<BTreeMap<(Time, TxId), usize>>,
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
    /// Creates or migrates the ledger, and begins restore mode if it has lost commits.
    pub async fn open(location: &Location, options: &Options) -> Result<Self, OpenError> {
        let halt = watch::Sender::new(None);
        let (Connections { committer, control, reader, lock }, keeper) = match &location.0 {
            Backend::Sqlite(path) => sqlite::open(path, options, &halt).await?,
            Backend::Postgres(url) => postgres::open(url, options).await?,
            Backend::Remote(place) => remote::open(place, options, &halt).await?,
        };
        let (commits, era) = (Arc::<AtomicU64>::default(), Arc::<RwLock<Era>>::default());
        let ledger = Self {
            new_files: files::NewFiles::start(control.clone()),
            control,
            reader,
            writer: Writer::start(committer, commits.clone(), era.clone()),
            commits,
            keeper,
            era,
            reading_era: Default::default(),
            halt,
            first_account_ids: RwLock::default(),
            known_capabilities: RwLock::default(),
            leading_amendments: RwLock::default(),
            own_outcomes: watch::Sender::default(),
            _lock: lock,
        };
        ledger.read_era().await?;
        Ok(ledger)
    }

    fn dialect(&self) -> Dialect {
        self.reader.dialect
    }

    /// How many group commits this process has made.
    pub fn commits(&self) -> u64 {
        self.commits.load(Ordering::Relaxed)
    }

    /// Lets SQLite fold its log into the main file, and gives a remote its last write. If that fails, it [halts](Self::halt).
    pub async fn close(&self) {
        if let Keeper::Remote(mirror) = &self.keeper {
            mirror.finish().await;
        }
        self.reader.close().await;
        self.control.close().await;
        match &self.keeper {
            Keeper::File(witness) => witness.close(),
            Keeper::Remote(mirror) => mirror.remove_copy(),
            Keeper::Server(_) => {}
        }
    }
}

//! Brings a ledger up to this release's format. sea-orm's own runner would create its table on every
//! start, which needs more rights than serving does, and would take another program's rows for ours.

use pubtx_engine::Unavailable;
use pubtx_migrations::Migrator;
use sea_orm::{ConnectionTrait, DatabaseConnection, DbErr, RuntimeErr, TransactionTrait};
use sea_orm_migration::{MigratorTrait, SchemaManager};

use crate::OpenError;
use crate::database::Database;
use crate::queries::schema;

const OWN_TABLE: &str = "pubtx_migrations";
/// A ledger that began as format 1 keeps its list here, where that release will see that it is too old.
const SHARED_TABLE: &str = "seaql_migrations";
const FIRST_MIGRATION: &str = "m0001_ledger";

/// Which migrations a ledger has.
pub(crate) struct Applied {
    table: &'static str,
    names: Vec<String>,
}

impl Applied {
    /// Refuses a ledger of a later format.
    pub async fn read(database: &Database) -> Result<Self, OpenError> {
        let mut applied = Self::listed_in(OWN_TABLE, database).await?;
        if applied.is_empty() {
            let shared = Self::listed_in(SHARED_TABLE, database).await?;
            if shared.has(FIRST_MIGRATION) {
                applied = shared;
            }
        }
        let known = Migrator::migrations();
        match applied.names.iter().find(|name| known.iter().all(|migration| migration.name() != *name)) {
            Some(unknown) => Err(OpenError::Newer(unknown.clone())),
            None => Ok(applied),
        }
    }

    async fn listed_in(table: &'static str, database: &Database) -> Result<Self, Unavailable> {
        let is_readable =
            !database.raw_rows(&schema::readable_table(database.dialect, table)).await?.is_empty();
        let mut names: Vec<String> =
            if is_readable { database.tuples(&schema::applied_migrations(table)).await? } else { Vec::new() };
        // Ours are `m`, four digits and `_`. sea-orm's own begin with a date.
        names.retain(|name| table == OWN_TABLE || (name.starts_with('m') && name.find('_') == Some(5)));
        Ok(Self { table, names })
    }

    /// Each migration is one format.
    pub fn format(&self) -> i64 {
        self.names.len() as i64
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    fn has(&self, name: &str) -> bool {
        self.names.iter().any(|applied| applied == name)
    }

    /// Applies the rest in one database transaction, which `prelude` opens.
    pub async fn complete(&self, connection: &DatabaseConnection, prelude: &str) -> Result<(), OpenError> {
        let mut pending = Migrator::migrations();
        pending.retain(|migration| !self.has(migration.name()));
        let Some(first) = pending.first().map(|migration| migration.name().to_owned()) else { return Ok(()) };
        let table = self.table;
        let migrate = async {
            let transaction = connection.begin().await?;
            transaction.execute_unprepared(prelude).await?;
            if self.is_empty() {
                transaction.execute(&schema::create_migration_list(table)).await?;
            }
            let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().cast_signed();
            for migration in pending {
                // A replica that started with this one may have got there first.
                if transaction
                    .execute(&schema::list_migration(table, migration.name(), now))
                    .await?
                    .rows_affected()
                    == 1
                {
                    migration.up(&SchemaManager::new(&transaction)).await?;
                }
            }
            transaction.commit().await
        };
        migrate.await.map_err(|error| failure(first, &error))
    }
}

fn failure(migration: String, error: &DbErr) -> OpenError {
    const DUPLICATE_TABLE: &str = "42P07";
    const INSUFFICIENT_PRIVILEGE: &str = "42501";
    let cause = match error {
        DbErr::Exec(RuntimeErr::SqlxError(cause)) | DbErr::Query(RuntimeErr::SqlxError(cause)) => {
            cause.as_database_error()
        }
        _ => None,
    };
    match cause.map(|cause| (cause.code().unwrap_or_default(), cause.message().to_owned())) {
        Some((code, message)) if code == DUPLICATE_TABLE => OpenError::NameTaken(message),
        Some((code, message)) if code == INSUFFICIENT_PRIVILEGE => OpenError::Rights(migration, message),
        _ => OpenError::Migration(migration, error.to_string()),
    }
}

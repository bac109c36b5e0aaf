//! A sea-orm entity for each table. Times are milliseconds since the epoch, and states and reasons are the
//! numbers of the wire contract. A column that has a `_cbor` twin is the JSON of format 1.

macro_rules! entities {
    ($($(#[$doc:meta])* $module:ident = $table:literal { $($columns:tt)* })*) => {
        $($(#[$doc])*
        pub(crate) mod $module {
            use sea_orm::entity::prelude::*;

            #[derive(Clone, Debug, PartialEq, Eq, DeriveEntityModel)]
            #[sea_orm(table_name = $table)]
            pub struct Model { $($columns)* }

            #[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
            pub enum Relation {}

            impl ActiveModelBehavior for ActiveModel {}
        })*

        /// Each table's name, with those of its columns.
        #[cfg(test)]
        pub(crate) fn tables() -> Vec<(&'static str, Vec<&'static str>)> {
            use sea_orm::{IdenStatic, Iterable};
            vec![$(($table, $module::Column::iter().map(|column| column.as_str()).collect())),*]
        }
    };
}

entities! {
    /// The part of a transaction that changes, and what it is found by.
    transaction = "transactions" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: i64,
        pub scope: String,
        pub intent_id: String,
        pub provider: String,
        pub account: String,
        pub trace_id: String,
        pub version: i64,
        pub state: i64,
        pub reason: i64,
        pub updated_at: i64,
        /// Whose lease it is under.
        pub replica: Option<i64>,
        pub due_at: Option<i64>,
        pub expires_at: Option<i64>,
        pub resource_id: Option<String>,
        /// Unique with `resource_id`, so that a resource with no marker verifies for one transaction only.
        pub address: Option<i64>,
        pub progress: Option<String>,
        pub progress_cbor: Option<Vec<u8>>,
        pub features: i64,
        pub wake_at: Option<i64>,
    }

    /// The part that is written once.
    intent = "intents" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: i64,
        pub head: Option<String>,
        /// Until retention drops it.
        pub payload: Option<String>,
        pub head_cbor: Option<Vec<u8>>,
    }

    /// Finds transactions by a digest: of a label, of a prerequisite that they name, or of a file.
    label = "labels" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub digest: i64,
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: i64,
    }

    /// A transaction's latest read-back.
    snapshot = "snapshots" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: i64,
        pub head: Option<String>,
        pub body: String,
        pub head_cbor: Option<Vec<u8>>,
        /// In place of `body`.
        pub body_lz4: Option<Vec<u8>>,
    }

    /// A decision has serial 0. What changed nothing is noted under the version that it saw.
    history = "history" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: i64,
        #[sea_orm(primary_key, auto_increment = false)]
        pub version: i64,
        #[sea_orm(primary_key, auto_increment = false)]
        pub serial: i64,
        pub at: i64,
        pub events: Option<String>,
        pub events_cbor: Option<Vec<u8>>,
    }

    /// Each entry into a held or final state, in order.
    outcome = "outcomes" {
        #[sea_orm(primary_key)]
        pub seq: i64,
        pub id: i64,
        pub scope: String,
        pub state: i64,
        pub at: i64,
    }

    /// Running counts. Replicas add to different shards, so as not to wait for each other.
    tally = "tallies" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub state: i64,
        #[sea_orm(primary_key, auto_increment = false)]
        pub reason: i64,
        #[sea_orm(primary_key, auto_increment = false)]
        pub provider: String,
        #[sea_orm(primary_key, auto_increment = false)]
        pub account: String,
        #[sea_orm(primary_key, auto_increment = false)]
        pub scope: String,
        #[sea_orm(primary_key, auto_increment = false)]
        pub shard: i64,
        pub n: i64,
    }

    /// Outcomes per minute, for the console's chart.
    minute = "minutes" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub minute: i64,
        #[sea_orm(primary_key, auto_increment = false)]
        pub state: i64,
        #[sea_orm(primary_key, auto_increment = false)]
        pub shard: i64,
        pub n: i64,
    }

    /// One run of one process, and its lease.
    replica = "replicas" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: i64,
        pub joined_at: i64,
        pub seen_at: i64,
        pub expires_at: i64,
        pub format: i64,
        /// The version of what it knows.
        #[sea_orm(column_name = "repertoire")]
        pub capabilities: Option<i64>,
        /// On PostgreSQL: the witness that counts its commits.
        pub witness: Option<i64>,
        /// The server on which it has found its last commit, after a change of server.
        pub vouches_for: Option<String>,
    }

    /// On PostgreSQL: the server on which the ledger was last known to be whole.
    #[allow(dead_code, reason = "its queries need PostgreSQL's own functions, so they are written in SQL")]
    lineage = "ledger_lineage" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: i64,
        pub server: String,
        pub origin: String,
        pub cluster: Option<String>,
        pub timeline: Option<String>,
        pub next_server: Option<String>,
        pub next_seen_at: Option<i64>,
    }

    /// A count of commits.
    witness = "ledger_witnesses" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: i64,
        pub commits: i64,
        pub at: i64,
    }

    capabilities = "repertoires" {
        #[sea_orm(primary_key, auto_increment = false)]
        #[sea_orm(column_name = "edition")]
        pub version: i64,
        pub names: Vec<u8>,
    }

    /// One that a caller has put.
    account = "accounts" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub provider: String,
        #[sea_orm(primary_key, auto_increment = false)]
        pub account: String,
        /// The scope of that caller.
        pub owner: String,
        pub account_id: String,
        /// Empty for the provider's own.
        pub base_url: String,
        pub sealed: Vec<u8>,
        /// Of its grant, if the secret is a refresh token.
        pub origin: Option<String>,
        /// Another for each new secret.
        #[sea_orm(column_name = "edition")]
        pub version: i64,
        /// Why the provider refuses the secret.
        pub refusal: Option<String>,
        pub refused_at: Option<i64>,
        pub created_at: i64,
        pub updated_at: i64,
    }

    /// The tokens that descend from one refresh token.
    grant = "grants" {
        /// A digest of that token.
        #[sea_orm(primary_key, auto_increment = false)]
        pub origin: String,
        pub provider: String,
        pub account: String,
        /// Empty for an account of the config.
        pub owner: String,
        /// Another at each write.
        pub version: i64,
        /// 1 if that token may be spent.
        pub is_spent: i64,
        /// `None` once erased.
        pub sealed: Option<Vec<u8>>,
        pub updated_at: i64,
    }

    /// The end of an account's Retry-After, for all replicas.
    throttle = "throttles" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub provider: String,
        #[sea_orm(primary_key, auto_increment = false)]
        pub account: String,
        pub ends_at: i64,
    }

    /// An account has at most one that has not ended.
    pause = "pauses" {
        #[sea_orm(primary_key)]
        pub seq: i64,
        pub provider: String,
        pub account: String,
        pub started_at: i64,
        pub started_by: String,
        pub note: String,
        pub ended_at: Option<i64>,
        pub ended_by: Option<String>,
        pub end_note: Option<String>,
    }

    /// Restore mode is on while one has not ended.
    restore = "restores" {
        #[sea_orm(primary_key)]
        pub seq: i64,
        pub backup_at: i64,
        pub started_at: i64,
        /// Set once every unfinished transaction has heeded its start, and again once they have heeded its end.
        pub ready_at: Option<i64>,
        pub ended_at: Option<i64>,
        pub ended_by: Option<String>,
        pub end_note: Option<String>,
        pub loss: i64,
    }

    /// A named number that only rises.
    mark = "marks" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub name: String,
        pub value: i64,
    }

    /// The id to which an account's intents of format 1 are bound.
    first_account_id = "first_account_ids" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub provider: String,
        #[sea_orm(primary_key, auto_increment = false)]
        pub account: String,
        pub account_id: String,
    }

    /// An uploaded file, whose bytes are in the file store.
    file = "files" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub scope: String,
        #[sea_orm(primary_key, auto_increment = false)]
        pub digest: String,
        pub size: i64,
        pub used_at: i64,
    }

    /// The changes of one create, in order.
    line = "lines" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub scope: String,
        #[sea_orm(primary_key, auto_increment = false)]
        pub subject: String,
        pub length: i64,
        /// A JSON array of intent ids.
        pub changes: String,
    }

    /// What a transaction's latest audit found.
    finding = "findings" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: i64,
        pub provider: String,
        pub verdict: i64,
        pub detail: String,
        pub at: i64,
        /// A JSON array of resource ids.
        pub copies: String,
    }

    token_scope = "token_scopes" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub token: i64,
        pub scope: String,
    }

    bulk_result = "bulk_results" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub request: i64,
        #[sea_orm(primary_key, auto_increment = false)]
        pub page: i64,
        pub at: i64,
        pub counts: Vec<u8>,
    }

    /// Work that one replica does for all.
    job = "chores" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub name: String,
        pub holder: i64,
        pub expires_at: i64,
        pub position: i64,
    }

    /// An intent that a plan has named.
    plan_step = "plan_steps" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub scope: String,
        #[sea_orm(primary_key, auto_increment = false)]
        pub intent_id: String,
        pub plan: String,
        pub content: i64,
        pub start_text: Option<String>,
        pub start_at: Option<i64>,
        pub end_text: Option<String>,
        pub end_at: Option<i64>,
    }

    /// A console session that was ended early.
    sign_out = "sign_outs" {
        #[sea_orm(primary_key, auto_increment = false)]
        pub session: i64,
        pub expires_at: i64,
    }
}

#[cfg(test)]
mod tests {
    use sea_orm::{ConnectionTrait, Statement};
    use sea_orm_migration::MigratorTrait;

    #[tokio::test]
    async fn every_table_and_column_has_its_entity() {
        let database = sea_orm::Database::connect("sqlite::memory:").await.unwrap();
        pubtx_migrations::Migrator::up(&database, None).await.unwrap();
        let sql = "SELECT t.name || '.' || c.name FROM sqlite_master t, pragma_table_info(t.name) c
                   WHERE t.type = 'table' AND t.name <> 'seaql_migrations' ORDER BY 1";
        let rows = database
            .query_all_raw(Statement::from_string(database.get_database_backend(), sql))
            .await
            .unwrap();
        let in_schema: Vec<String> = rows.iter().map(|row| row.try_get_by_index(0).unwrap()).collect();
        let mut in_entities = Vec::new();
        for (table, columns) in super::tables() {
            in_entities.extend(columns.iter().map(|column| format!("{table}.{column}")));
        }
        in_entities.sort();
        assert_eq!(in_entities, in_schema);
    }
}

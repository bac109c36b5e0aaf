//! A new, empty ledger of whichever kind is under test.

use std::path::Path;

use pubtx_ledger::Location;
use sea_orm::{ConnectOptions, ConnectionTrait, DatabaseConnection};

pub struct Database {
    pub url: String,
    pub location: Location,
    /// On PostgreSQL.
    pub name: Option<String>,
}

fn cluster() -> Option<String> {
    std::env::var("PUBTX_POSTGRES").ok()
}

/// A test's own sessions and tools go straight to the cluster.
fn past_any_pooler(url: &str) -> String {
    let (pooler, direct) = (cluster(), std::env::var("PUBTX_POSTGRES_DIRECT").ok());
    pooler.zip(direct).map_or(url.into(), |(pooler, direct)| url.replace(&pooler, &direct))
}

async fn connect(url: &str) -> DatabaseConnection {
    let mut options = ConnectOptions::new(past_any_pooler(url));
    options.max_connections(1).sqlx_logging(false);
    sea_orm::Database::connect(options).await.unwrap()
}

impl Database {
    pub async fn new(folder: &Path) -> Self {
        let Some(cluster) = cluster() else {
            let path = folder.join("pubtx.db");
            let url = format!("sqlite://{}?mode=rwc", path.display());
            return Self { url, location: Location::file(path), name: None };
        };
        let name = format!("pubtx_{:016x}", fastrand::u64(..));
        Self::on_cluster(&format!("CREATE DATABASE {name}")).await;
        let url = format!("{cluster}/{name}?sslmode=disable");
        Self { location: Location::parse(&url, folder, &mut Vec::new()).unwrap(), url, name: Some(name) }
    }

    pub fn is_postgres(&self) -> bool {
        self.name.is_some()
    }

    /// A connection of the test's own.
    pub async fn connect(&self) -> DatabaseConnection {
        connect(&self.url).await
    }

    pub async fn execute(&self, sql: &str) {
        let connection = self.connect().await;
        connection.execute_unprepared(sql).await.unwrap();
        connection.close().await.unwrap();
    }

    /// Waits until every replica has had this many more heartbeats, in which it learns of the others and of due work.
    pub async fn await_heartbeats(&self, count: usize) {
        let connection = self.connect().await;
        let seen_at = async |which: &str| -> i64 {
            let sql = format!(
                "SELECT {which}(seen_at) FROM replicas WHERE expires_at > (SELECT max(seen_at) FROM replicas)"
            );
            let statement = sea_orm::Statement::from_string(connection.get_database_backend(), sql);
            connection.query_one_raw(statement).await.unwrap().unwrap().try_get_by_index(0).unwrap()
        };
        for _ in 0..count {
            let latest = seen_at("max").await;
            super::until("each has had a heartbeat", async || seen_at("min").await > latest).await;
        }
        connection.close().await.unwrap();
    }

    pub async fn on_cluster(sql: &str) {
        let connection = connect(&format!("{}/postgres", cluster().expect("PUBTX_POSTGRES is set"))).await;
        connection.execute_unprepared(sql).await.unwrap();
        connection.close().await.unwrap();
    }

    /// Whether any column has this text, as text or among its bytes.
    pub async fn has_text(&self, text: &str) -> bool {
        self.contents().await.contains(text)
    }

    /// The dump, followed by whatever it has in hex, as text.
    pub async fn contents(&self) -> String {
        let dump = self.dump().await;
        let runs = dump.split(|letter: char| !letter.is_ascii_hexdigit());
        let bytes = runs
            .flat_map(|run| data_encoding::HEXLOWER_PERMISSIVE.decode(run.as_bytes()))
            .collect::<Vec<_>>()
            .concat();
        dump + &String::from_utf8_lossy(&bytes)
    }

    /// Every row of every table, as SQL that inserts it.
    pub async fn dump(&self) -> String {
        let connection = self.connect().await;
        let texts = async |sql: String| -> Vec<String> {
            let statement = sea_orm::Statement::from_string(connection.get_database_backend(), sql);
            let rows = connection.query_all_raw(statement).await.unwrap();
            rows.iter().map(|row| row.try_get_by_index(0).unwrap()).collect()
        };
        let (tables, columns, quote) = if self.is_postgres() {
            (
                "SELECT tablename::text FROM pg_tables WHERE schemaname = 'public' ORDER BY 1",
                "SELECT column_name::text FROM information_schema.columns WHERE (table_schema, table_name) = ('public', '?') ORDER BY ordinal_position",
                "quote_nullable",
            )
        } else {
            (
                "SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY 1",
                "SELECT name FROM pragma_table_info('?')",
                "quote",
            )
        };
        let mut dump = String::new();
        for table in texts(tables.into()).await {
            let values: Vec<_> = texts(columns.replace('?', &table))
                .await
                .iter()
                .map(|column| format!("{quote}({column})"))
                .collect();
            for row in texts(format!("SELECT {} FROM {table}", values.join(" || ', ' || "))).await {
                dump += &format!("INSERT INTO {table} VALUES ({row});\n");
            }
        }
        connection.close().await.unwrap();
        dump
    }
}

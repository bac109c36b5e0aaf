//! Ledger format 6: compressed snapshots. It rewrites no row.

use sea_orm_migration::prelude::*;
use sea_orm_migration::sea_orm::DbBackend;

pub struct Migration;

impl MigrationName for Migration {
    fn name(&self) -> &'static str {
        "m0006_packed_snapshots"
    }
}

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        let bytes = if manager.get_database_backend() == DbBackend::Postgres { "BYTEA" } else { "BLOB" };
        let schema = include_str!("m0006_packed_snapshots.sql").replace("{bytes}", bytes);
        manager.get_connection().execute_unprepared(&schema).await.map(drop)
    }
}

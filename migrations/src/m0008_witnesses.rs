//! Ledger format 8: what shows that commits were lost. It rewrites no row.

use sea_orm_migration::prelude::*;

pub struct Migration;

impl MigrationName for Migration {
    fn name(&self) -> &'static str {
        "m0008_witnesses"
    }
}

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
        let schema = include_str!("m0008_witnesses.sql").replace("{now}", &now.to_string());
        manager.get_connection().execute_unprepared(&schema).await.map(drop)
    }
}

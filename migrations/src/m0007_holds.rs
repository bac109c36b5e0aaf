//! Ledger format 7: several holds on one transaction, typed evidence, callers' scopes, and the results of bulk actions.

use sea_orm_migration::prelude::*;
use sea_orm_migration::sea_orm::DbBackend;

/// Format 6 kept the ids of a duplicated resource's copies only here, at the end of the finding's text.
const BEFORE_COPIES: &str = "its marker is also on ";
const DUPLICATED: i64 = 5;

pub struct Migration;

impl MigrationName for Migration {
    fn name(&self) -> &'static str {
        "m0007_holds"
    }
}

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        let (bytes, unchecked) = match manager.get_database_backend() {
            DbBackend::Postgres => ("BYTEA", "NOT VALID"),
            _ => ("BLOB", ""),
        };
        let schema =
            include_str!("m0007_holds.sql").replace("{bytes}", bytes).replace("{unchecked}", unchecked);
        let connection = manager.get_connection();
        connection.execute_unprepared(&schema).await?;

        let duplicated = Expr::col("verdict").eq(DUPLICATED);
        let findings =
            Query::select().columns(["id", "detail"]).from("findings").and_where(duplicated).take();
        for row in connection.query_all(&findings).await? {
            let (id, detail): (i64, String) = (row.try_get("", "id")?, row.try_get("", "detail")?);
            let Some((_, ids)) = detail.rsplit_once(BEFORE_COPIES) else { continue };
            let copies = serde_json::Value::from_iter(ids.split(", ")).to_string();
            connection
                .execute(
                    Query::update()
                        .table("findings")
                        .value("copies", copies)
                        .and_where(Expr::col("id").eq(id)),
                )
                .await?;
        }
        Ok(())
    }
}

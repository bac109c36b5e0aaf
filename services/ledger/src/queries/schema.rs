//! What a database says about itself, and the list of applied migrations.

use sea_orm::sea_query::{
    ColumnDef, Expr, ExprTrait, Func, InsertStatement, Query, SelectStatement, Table, TableCreateStatement,
};

use super::{Dialect, constant, unless_there};

/// Gives a row if the table is there and may be read.
pub(crate) fn readable_table(dialect: Dialect, table: &str) -> SelectStatement {
    let mut query = Query::select();
    match dialect {
        Dialect::Sqlite => query
            .from("sqlite_master")
            .and_where(Expr::col("type").eq("table").and(Expr::col("name").eq(table))),
        Dialect::Postgres => query.and_where(
            Func::cust("has_table_privilege").arg(Func::cust("to_regclass").arg(table)).arg("SELECT").into(),
        ),
    };
    query.expr(constant(1)).take()
}

pub(crate) fn applied_migrations(table: &'static str) -> SelectStatement {
    Query::select().expr(Expr::col("version").cast_as("TEXT")).from(table).take()
}

pub(crate) fn create_migration_list(table: &'static str) -> TableCreateStatement {
    let mut create = Table::create();
    create.table(table).if_not_exists().col(ColumnDef::new("version").text().primary_key());
    create.col(ColumnDef::new("applied_at").big_integer().not_null()).take()
}

/// Adds no row if the migration is listed already.
pub(crate) fn list_migration(table: &'static str, name: &str, epoch_seconds: i64) -> InsertStatement {
    let mut insert = Query::insert();
    insert
        .into_table(table)
        .columns(["version", "applied_at"])
        .values_panic([name.into(), epoch_seconds.into()]);
    insert.on_conflict(unless_there()).take()
}

/// PostgreSQL's `server_encoding` and `fsync`.
pub(crate) fn encoding_and_fsync() -> SelectStatement {
    Query::select()
        .exprs(["server_encoding", "fsync"].map(|name| Func::cust("current_setting").arg(name)))
        .take()
}

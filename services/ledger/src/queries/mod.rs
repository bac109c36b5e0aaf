//! Every query, by name, built with sea-query from the entities. What commits a group of
//! decisions is written by hand, in `sqlite` and `postgres`.

pub(crate) mod accounts;
pub(crate) mod bulk_results;
pub(crate) mod changes;
pub(crate) mod controls;
pub(crate) mod files;
pub(crate) mod findings;
pub(crate) mod jobs;
pub(crate) mod lists;
pub(crate) mod plans;
pub(crate) mod queue;
pub(crate) mod records;
pub(crate) mod reports;
pub(crate) mod retention;
pub(crate) mod schema;
pub(crate) mod scopes;
pub(crate) mod waits;

use pubtx_engine::TxId;
use pubtx_machine::State;
use sea_orm::sea_query::{BinOper, Expr, ExprTrait, Func, OnConflict, Query, SelectStatement};
use sea_orm::{ColumnTrait, Value};

use crate::entities::transaction;
use crate::format::KNOWN_FEATURES;

/// The few expressions that the two databases spell differently.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    Sqlite,
    Postgres,
}

impl Dialect {
    /// The database's clock, in milliseconds.
    fn now(self) -> Expr {
        Expr::cust(match self {
            Self::Sqlite => "CAST(round(unixepoch('subsec') * 1000) AS INTEGER)",
            Self::Postgres => "floor(extract(epoch FROM statement_timestamp()) * 1000)::bigint",
        })
    }

    /// `column` is among a subquery's rows, with the subquery run once and first.
    fn among(self, column: impl ColumnTrait, subquery: SelectStatement) -> Expr {
        match self {
            Self::Sqlite => column.into_expr().in_subquery(subquery),
            Self::Postgres => column.into_expr().eq(Func::cust("ANY").arg(Func::cust("ARRAY").arg(subquery))),
        }
    }

    /// A row for each item, in the column `value`. Its text is the same for any number, so it stays compiled.
    fn items<T>(self, items: Vec<T>) -> SelectStatement
    where
        Vec<T>: Into<Value> + Into<serde_json::Value>,
    {
        let table = match self {
            Self::Sqlite => Func::cust("json_each").arg(Into::<serde_json::Value>::into(items).to_string()),
            Self::Postgres => Func::cust("unnest").arg(Into::<Value>::into(items)),
        };
        Query::select().column("value").from_function(table, "value").take()
    }

    fn any_of(self, column: impl ColumnTrait, ids: impl IntoIterator<Item = i64>) -> Expr {
        self.among(column, self.items(ids.into_iter().collect::<Vec<_>>()))
    }

    fn any_id(self, column: impl ColumnTrait, ids: &[TxId]) -> Expr {
        self.any_of(column, ids.iter().map(|id| id.0))
    }
}

/// Written into the query's text, where the planner can see it.
fn constant(number: i64) -> Expr {
    Expr::Constant(number.into())
}

/// The same number, but no index has it. It keeps the planner off one that would be a long walk.
fn unindexed(column: impl ColumnTrait) -> Expr {
    column.into_expr().add(constant(0))
}

fn unindexed_text(column: impl ColumnTrait) -> Expr {
    column.into_expr().binary(BinOper::Custom("||"), Expr::Constant("".into()))
}

fn unless_there() -> OnConflict {
    OnConflict::new().do_nothing().to_owned()
}

fn is_unfinished() -> Expr {
    transaction::Column::State.into_expr().is_in(State::unfinished().map(|state| constant(state as i64)))
}

fn has_feature(bit: i64) -> Expr {
    transaction::Column::Features.into_expr().bit_and(constant(bit)).ne(constant(0))
}

/// PostgreSQL's own sum is not a 64-bit number.
fn sum(column: impl ColumnTrait) -> Expr {
    Expr::from(Func::sum(column.into_expr())).cast_as("BIGINT")
}

/// The transaction uses no feature of a later release.
fn is_understood() -> Expr {
    transaction::Column::Features.into_expr().bit_and(constant(!KNOWN_FEATURES)).eq(constant(0))
}

//! Which plan each step is of.

use sea_orm::sea_query::{Expr, ExprTrait, Func, InsertStatement, OnConflict, Query, SelectStatement};
use sea_orm::{ColumnTrait, EntityTrait, IntoActiveModel, Iterable, QueryTrait};

use super::{Dialect, is_unfinished, unindexed_text};
use crate::entities::plan_step::{Column, Entity, Model};
use crate::entities::transaction;

/// Each is looked up alone, as a transaction is by its identity.
pub(crate) fn of_intents(dialect: Dialect, scope: &str, intent_ids: &[&str]) -> SelectStatement {
    let is_named = Column::Scope.eq(scope).and(Column::IntentId.into_expr().eq(Expr::col("value")));
    dialect
        .items(Vec::from_iter(intent_ids.iter().map(ToString::to_string)))
        .clear_selects()
        .exprs(Column::iter().map(Column::into_expr))
        .cross_join(Entity)
        .and_where(is_named)
        .take()
}

pub(crate) fn members(scope: &str, plan: &str) -> SelectStatement {
    Query::select()
        .column(Column::IntentId)
        .from(Entity)
        .and_where(Column::Scope.eq(scope).and(Column::Plan.eq(plan)))
        .take()
}

pub(crate) fn with_contents(dialect: Dialect, scope: &str, plan: &str, contents: &[i64]) -> SelectStatement {
    members(scope, plan).and_where(dialect.any_of(Column::Content, contents.iter().copied())).take()
}

/// The intent id of each, and whether a plan has named it. It walks what is unfinished, and not the plan, which only grows.
pub(crate) fn unfinished(scope: &str, plan: &str, prefix: &str) -> SelectStatement {
    use transaction::Column::{IntentId, Scope};
    let is_own = (Column::Scope.into_expr().eq(Scope.into_expr()))
        .and(Column::IntentId.into_expr().eq(IntentId.into_expr()));
    let start = Func::cust("substr").args([
        IntentId.into_expr(),
        Expr::cust("1"),
        Expr::cust(prefix.chars().count().to_string()),
    ]);
    Query::select()
        .exprs([IntentId.into_expr(), Column::Plan.into_expr()])
        .from(transaction::Entity)
        .left_join(Entity, is_own)
        .and_where(is_unfinished())
        .and_where(unindexed_text(Scope).eq(scope))
        .and_where(Func::coalesce([Column::Plan.eq(plan), Expr::from(start).eq(prefix)]).into())
        .take()
}

pub(crate) fn put(steps: &[Model]) -> InsertStatement {
    let later =
        [Column::Plan, Column::Content, Column::StartText, Column::StartAt, Column::EndText, Column::EndAt];
    Entity::insert_many(steps.iter().cloned().map(Model::into_active_model))
        .on_conflict(OnConflict::columns([Column::Scope, Column::IntentId]).update_columns(later).to_owned())
        .into_query()
}

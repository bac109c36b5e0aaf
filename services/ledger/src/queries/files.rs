//! The files that have been uploaded.

use pubtx_contract::Time;
use pubtx_machine::State;
use sea_orm::sea_query::{
    DeleteStatement, Expr, ExprTrait, InsertStatement, OnConflict, Query, SelectStatement, UpdateStatement,
};
use sea_orm::{
    ColumnTrait, EntityTrait, IntoActiveModel, QueryFilter, QueryOrder, QuerySelect, QueryTrait, Select,
};

use super::lists::labelled;
use super::{Dialect, constant, unindexed, unless_there};
use crate::entities::file::{Column, Entity, Model};
use crate::entities::transaction;
use crate::write_row::file_digest;

pub(crate) fn add(files: impl Iterator<Item = Model>) -> InsertStatement {
    let or_renew =
        OnConflict::columns([Column::Scope, Column::Digest]).update_column(Column::UsedAt).to_owned();
    Entity::insert_many(files.map(Model::into_active_model)).on_conflict(or_renew).into_query()
}

pub(crate) fn add_missing(files: impl Iterator<Item = Model>) -> InsertStatement {
    Entity::insert_many(files.map(Model::into_active_model)).on_conflict(unless_there()).into_query()
}

/// Returns the digest and size of each that is there.
pub(crate) fn mark_used(dialect: Dialect, scope: &str, digests: Vec<String>, now: Time) -> UpdateStatement {
    Query::update()
        .table(Entity)
        .value(Column::UsedAt, now.as_millis())
        .and_where(Column::Scope.eq(scope).and(dialect.among(Column::Digest, dialect.items(digests))))
        .returning(Query::returning().columns([Column::Digest, Column::Size]))
        .to_owned()
}

fn is_unused(cutoff: Time) -> Expr {
    Column::UsedAt.lt(cutoff.as_millis())
}

pub(crate) fn unused(cutoff: Time, limit: usize) -> Select<Entity> {
    Entity::find().filter(is_unused(cutoff)).order_by_asc(Column::UsedAt).limit(limit as u64)
}

/// Gives a row if a transaction names the file and is unfinished, or has ended since `cutoff`.
pub(crate) fn user(file: &Model, cutoff: Time) -> SelectStatement {
    let unfinished = State::unfinished().map(|state| constant(state as i64));
    let is_user = unindexed(transaction::Column::State)
        .is_in(unfinished)
        .or(transaction::Column::UpdatedAt.gte(cutoff.as_millis()));
    labelled(file_digest(&file.scope, &file.digest)).and_where(is_user).limit(1).take()
}

/// Returns a row unless it has been used meanwhile.
pub(crate) fn forget(scope: &str, digest: &str, cutoff: Time) -> DeleteStatement {
    let is_that_file = Column::Scope.eq(scope).and(Column::Digest.eq(digest));
    Query::delete()
        .from_table(Entity)
        .and_where(is_that_file.and(is_unused(cutoff)))
        .returning_col(Column::Size)
        .to_owned()
}

/// The bytes of a scope's files, but for one digest.
pub(crate) fn bytes_beside(scope: &str, digest: &str) -> SelectStatement {
    Query::select()
        .expr(super::sum(Column::Size))
        .from(Entity)
        .and_where(Column::Scope.eq(scope).and(Column::Digest.ne(digest)))
        .take()
}

pub(crate) fn forget_all() -> DeleteStatement {
    Query::delete().from_table(Entity).take()
}

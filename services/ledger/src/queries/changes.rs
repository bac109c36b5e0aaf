//! The lines in which changes stand, and what a withdrawal leaves behind.

use sea_orm::sea_query::{
    Expr, ExprTrait, InsertStatement, OnConflict, Query, SelectStatement, UpdateStatement,
};
use sea_orm::{ColumnTrait, EntityTrait, IntoActiveModel, QueryTrait, Select};

use super::lists::labelled;
use super::records::with_identity;
use super::{Dialect, has_feature};
use crate::entities::line::{Column, Entity, Model};
use crate::entities::{label, transaction};
use crate::format::IS_CHANGE;
use crate::write_row::{prerequisite_digest, withdrawal_digest};

pub(crate) fn line(scope: &str, subject: &str) -> Select<Entity> {
    Entity::find_by_id((scope.to_owned(), subject.to_owned()))
}

/// It does nothing unless the stored line has the length `from`.
pub(crate) fn replace_line(line: Model, from: usize) -> InsertStatement {
    let if_unchanged = OnConflict::columns([Column::Scope, Column::Subject])
        .update_columns([Column::Length, Column::Changes])
        .action_and_where(Column::Length.eq(from as i64))
        .to_owned();
    Entity::insert(line.into_active_model()).on_conflict(if_unchanged).into_query()
}

/// The changes that name one of these intents, as their subject or otherwise.
pub(crate) fn naming(dialect: Dialect, scope: &str, intent_ids: &[&str]) -> Expr {
    let digests = intent_ids.iter().map(|intent_id| prerequisite_digest(scope, intent_id));
    let ids = Query::select()
        .column(label::Column::Id)
        .from(label::Entity)
        .and_where(dialect.any_of(label::Column::Digest, digests))
        .take();
    dialect.among(transaction::Column::Id, ids).and(has_feature(IS_CHANGE))
}

pub(crate) fn any_withdrawal(provider: &str) -> SelectStatement {
    labelled(withdrawal_digest(provider)).limit(1).take()
}

/// For a final transaction, which nothing else writes.
pub(crate) fn free_address(scope: &str, intent_id: &str) -> UpdateStatement {
    use transaction::Column::Address;
    Query::update()
        .table(transaction::Entity)
        .value(Address, Expr::null())
        .and_where(with_identity(scope, intent_id).and(Address.is_not_null()))
        .to_owned()
}

//! Which scopes the ledger has met.

use sea_orm::sea_query::{InsertStatement, OnConflict, Query, SelectStatement};
use sea_orm::{ColumnTrait, EntityTrait, IntoActiveModel, Order, QueryTrait, Select};

use crate::entities::token_scope::{Column, Entity, Model};
use crate::entities::transaction;

pub(crate) fn of_tokens() -> Select<Entity> {
    Entity::find()
}

pub(crate) fn put(row: Model) -> InsertStatement {
    let or_replace = OnConflict::column(Column::Token).update_column(Column::Scope).to_owned();
    Entity::insert(row.into_active_model()).on_conflict(or_replace).into_query()
}

/// The next that has a transaction. One step along an index, however many it has.
pub(crate) fn used_after(scope: &str) -> SelectStatement {
    let column = transaction::Column::Scope;
    Query::select()
        .column(column)
        .from(transaction::Entity)
        .and_where(column.gt(scope))
        .order_by(column, Order::Asc)
        .limit(1)
        .take()
}

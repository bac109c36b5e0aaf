//! What audits have found.

use pubtx_engine::TxId;
use sea_orm::sea_query::{
    Asterisk, DeleteStatement, Expr, Func, InsertStatement, OnConflict, Query, SelectStatement,
};
use sea_orm::{
    ColumnTrait, EntityTrait, IntoActiveModel, QueryFilter, QueryOrder, QuerySelect, QueryTrait, Select,
};

use crate::entities::finding::{Column, Entity, Model};

pub(crate) fn of(id: TxId) -> Select<Entity> {
    Entity::find_by_id(id.0)
}

pub(crate) fn put(finding: Model) -> InsertStatement {
    let or_replace = OnConflict::column(Column::Id)
        .update_columns([Column::Verdict, Column::Detail, Column::Copies, Column::At])
        .to_owned();
    Entity::insert(finding.into_active_model()).on_conflict(or_replace).into_query()
}

pub(crate) fn clear(id: TxId) -> DeleteStatement {
    Query::delete().from_table(Entity).and_where(Column::Id.eq(id.0)).to_owned()
}

pub(crate) fn page(providers: Option<&[String]>, before: TxId, limit: usize) -> Select<Entity> {
    let older = Entity::find().filter(Column::Id.lt(before.0));
    older
        .apply_if(providers, |query, names| query.filter(Column::Provider.is_in(names.iter().cloned())))
        .order_by_desc(Column::Id)
        .limit(limit as u64)
}

/// Provider, verdict and count.
pub(crate) fn counts() -> SelectStatement {
    let group = [Column::Provider, Column::Verdict];
    Query::select()
        .columns(group)
        .expr(Func::count(Expr::col(Asterisk)))
        .from(Entity)
        .group_by_columns(group)
        .take()
}

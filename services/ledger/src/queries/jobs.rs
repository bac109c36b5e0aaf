//! Leases on work that one replica does for all.

use pubtx_contract::Time;
use sea_orm::sea_query::{
    DeleteStatement, Expr, ExprTrait, Func, InsertStatement, OnConflict, Query, SelectStatement,
    UpdateStatement,
};
use sea_orm::{ColumnTrait, EntityTrait, Select};

use super::Dialect;
use crate::entities::job::{Column, Entity};
use crate::jobs::{Job, READS_OUTCOMES};

/// Returns its position, unless another's lease lasts. `progress` is written along with a lease that is renewed.
pub(crate) fn claim(
    dialect: Dialect,
    job: &Job,
    first: i64,
    progress: Option<i64>,
    is_on_its_server: Expr,
) -> sea_orm::sea_query::error::Result<InsertStatement> {
    let Job { name, holder, lease, .. } = job;
    let holder = *holder;
    let is_free = Column::Holder.eq(holder).or(Column::ExpiresAt.into_expr().lt(dialect.now()));
    let mut or_renew = OnConflict::column(Column::Name);
    or_renew
        .update_columns([Column::Holder, Column::ExpiresAt])
        .values(progress.map(|position| (Column::Position, position.into())));
    // Progress of a lease that has changed hands is out of date.
    or_renew.action_and_where(if progress.is_some() { Column::Holder.eq(holder) } else { is_free });
    let row = Query::select()
        .exprs([name.into(), holder.into(), dialect.now().add(lease.as_millis()), first.into()])
        .and_where(is_on_its_server)
        .take();
    Ok(Query::insert()
        .into_table(Entity)
        .columns([Column::Name, Column::Holder, Column::ExpiresAt, Column::Position])
        .select_from(row)?
        .on_conflict(or_renew)
        .returning_col(Column::Position)
        .to_owned())
}

pub(crate) fn named(name: &str) -> Select<Entity> {
    Entity::find_by_id(name)
}

/// The position of the reader of outcomes that is furthest behind.
pub(crate) fn slowest_reader() -> SelectStatement {
    Query::select()
        .expr(Func::min(Column::Position.into_expr()))
        .from(Entity)
        .and_where(Column::Name.starts_with(READS_OUTCOMES))
        .take()
}

/// Of one holder, or of all.
pub(crate) fn release(holder: Option<i64>, now: Time) -> UpdateStatement {
    Query::update()
        .table(Entity)
        .value(Column::ExpiresAt, now.as_millis() - 1)
        .and_where(Column::ExpiresAt.gt(now.as_millis()))
        .and_where_option(holder.map(|holder| Column::Holder.eq(holder)))
        .to_owned()
}

pub(crate) fn forget(kept: &[String], idle_since: Time) -> DeleteStatement {
    Query::delete()
        .from_table(Entity)
        .and_where(
            Column::Name.is_not_in(kept.iter().cloned()).and(Column::ExpiresAt.lt(idle_since.as_millis())),
        )
        .to_owned()
}

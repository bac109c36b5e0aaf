//! Wake times, and who waits for whom.

use pubtx_contract::{Intent, Time};
use pubtx_engine::TxId;
use pubtx_machine::{Reason, State};
use sea_orm::sea_query::{Expr, ExprTrait, Query, SelectStatement, UpdateStatement};
use sea_orm::{ColumnTrait, Order};

use super::lists::{labelled, restrict};
use super::records::{ids, with_ids};
use super::{Dialect, constant, is_understood, unindexed};
use crate::Filter;
use crate::entities::label;
use crate::entities::transaction::{Column, Entity};
use crate::write_row::prerequisite_digest;

fn by_wake_time(query: &mut SelectStatement, condition: Expr, limit: usize) -> SelectStatement {
    let order = [(Column::WakeAt, Order::Asc), (Column::Id, Order::Asc)];
    query.and_where(condition).and_where(is_understood()).order_by_columns(order).limit(limit as u64).take()
}

pub(crate) fn is_due(dialect: Dialect, now: Time, limit: usize) -> Expr {
    dialect.among(Column::Id, by_wake_time(&mut ids(), Column::WakeAt.lte(now.as_millis()), limit))
}

pub(crate) fn next_wake(after: Time) -> SelectStatement {
    by_wake_time(Query::select().column(Column::WakeAt).from(Entity), Column::WakeAt.gt(after.as_millis()), 1)
}

/// Each wake time and id. The filter's reason has to be SCHEDULED, for which the wake time is the time to send.
pub(crate) fn scheduled(filter: &Filter, limit: usize) -> SelectStatement {
    let mut query = Query::select().columns([Column::WakeAt, Column::Id]).from(Entity).take();
    query
        .and_where_option(filter.created_from.map(|time| unindexed(Column::Id).gte(TxId::first_at(time).0)))
        .and_where_option(filter.created_before.map(|time| unindexed(Column::Id).lt(TxId::first_at(time).0)));
    query.and_where_option(filter.intent_id.as_ref().map(|intent_id| Column::IntentId.eq(intent_id)));
    by_wake_time(
        restrict(&mut query, filter, filter.label_digests()),
        Column::WakeAt.is_not_null(),
        limit.min(i32::MAX as usize),
    )
}

/// The ids of those that name an intent as a prerequisite, in order.
pub(crate) fn dependents(intent: &Intent, only_waiting: bool, after: TxId, limit: usize) -> SelectStatement {
    let is_waiting = (unindexed(Column::State).eq(constant(State::Pending as i64)))
        .or(unindexed(Column::Reason).eq(constant(Reason::NeedsApproval as i64)));
    labelled(prerequisite_digest(&intent.scope, &intent.intent_id))
        .and_where(label::Column::Id.gt(after.0))
        .and_where_option(only_waiting.then_some(is_waiting))
        .order_by_expr(label::Column::Id.into_expr(), Order::Asc)
        .limit(limit as u64)
        .take()
}

pub(crate) fn is_none_of(dialect: Dialect, intent_ids: &[String]) -> Expr {
    Column::IntentId.into_expr().not_in_subquery(dialect.items(intent_ids.to_vec()))
}

/// For final transactions, which nothing else writes.
pub(crate) fn dismiss(dialect: Dialect, ids: &[TxId]) -> UpdateStatement {
    Query::update()
        .table(Entity)
        .value(Column::WakeAt, Expr::null())
        .and_where(with_ids(dialect, ids))
        .to_owned()
}

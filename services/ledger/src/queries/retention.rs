//! Dropping what is no longer needed.

use pubtx_contract::Time;
use pubtx_engine::TxId;
use sea_orm::sea_query::{DeleteStatement, Expr, ExprTrait, Query, SelectStatement, UpdateStatement};
use sea_orm::{ColumnTrait, EntityTrait, Order, QueryFilter, Select};

use super::{Dialect, reports};
use crate::entities::{history, intent, minute, outcome, replica, sign_out, snapshot, transaction, witness};

fn delete(entity: impl EntityTrait, condition: Expr) -> DeleteStatement {
    Query::delete().from_table(entity).and_where(condition).to_owned()
}

pub(crate) fn drop_payloads(dialect: Dialect, ids: &[TxId]) -> UpdateStatement {
    use intent::Column::{Id, Payload};
    Query::update()
        .table(intent::Entity)
        .value(Payload, Expr::null())
        .and_where(dialect.any_id(Id, ids))
        .and_where(Payload.is_not_null())
        .to_owned()
}

pub(crate) fn drop_snapshots(dialect: Dialect, ids: &[TxId]) -> DeleteStatement {
    delete(snapshot::Entity, dialect.any_id(snapshot::Column::Id, ids))
}

/// The latest outcome stays, or SQLite would use its number again.
pub(crate) fn drop_outcomes(through: i64) -> DeleteStatement {
    use outcome::Column::Seq;
    delete(outcome::Entity, Seq.lte(through).and(Seq.into_expr().lt(reports::last_outcome())))
}

/// For a final transaction, which nothing else writes.
pub(crate) fn replace_progress(id: TxId, progress: Vec<u8>) -> UpdateStatement {
    use transaction::Column::{Id, Progress, ProgressCbor};
    Query::update()
        .table(transaction::Entity)
        .values([(Progress, Expr::null()), (ProgressCbor, progress.into())])
        .and_where(Id.eq(id.0))
        .to_owned()
}

pub(crate) fn histories(dialect: Dialect, ids: &[TxId]) -> Select<history::Entity> {
    history::Entity::find().filter(dialect.any_id(history::Column::Id, ids))
}

pub(crate) fn replace_events(entry: &history::Model, events: Vec<u8>) -> UpdateStatement {
    use history::Column::{Events, EventsCbor, Id, Serial, Version};
    let is_that_entry = Id.eq(entry.id).and(Version.eq(entry.version)).and(Serial.eq(entry.serial));
    Query::update()
        .table(history::Entity)
        .values([(Events, Expr::null()), (EventsCbor, events.into())])
        .and_where(is_that_entry)
        .to_owned()
}

/// Each id in order, and whether its payload has been dropped.
pub(crate) fn intents_after(cursor: i64, limit: usize) -> SelectStatement {
    use intent::Column::{Id, Payload};
    Query::select()
        .column(Id)
        .expr(Payload.is_null())
        .from(intent::Entity)
        .and_where(Id.gt(cursor))
        .order_by(Id, Order::Asc)
        .limit(limit as u64)
        .take()
}

pub(crate) fn drop_replicas(last_seen_before: Time) -> DeleteStatement {
    delete(replica::Entity, replica::Column::SeenAt.lt(last_seen_before.as_millis()))
}

/// Those that no replica has any more.
pub(crate) fn drop_witnesses(idle_since: Time) -> DeleteStatement {
    use witness::Column::{At, Id};
    let has_it = replica::Column::Witness.into_expr().equals((witness::Entity, Id));
    let replicas = Query::select().expr(super::constant(1)).from(replica::Entity).and_where(has_it).take();
    delete(witness::Entity, At.lt(idle_since.as_millis()).and(Expr::exists(replicas).not()))
}

pub(crate) fn drop_sign_outs(expired_before: Time) -> DeleteStatement {
    delete(sign_out::Entity, sign_out::Column::ExpiresAt.lt(expired_before.as_millis()))
}

pub(crate) fn drop_minutes(before: i64) -> DeleteStatement {
    delete(minute::Entity, minute::Column::Minute.lt(before))
}

//! One transaction's rows.

use pubtx_engine::{SHORT_PAYLOAD_BYTES, TxId};
use sea_orm::sea_query::{Expr, ExprTrait, Func, InsertStatement, Query, SelectStatement, UpdateStatement};
use sea_orm::{
    ColumnTrait, EntityTrait, FromQueryResult, IntoActiveModel, QueryFilter, QueryOrder, QuerySelect,
    QueryTrait, Select,
};

use super::{Dialect, constant, is_unfinished, unindexed, unless_there};
use crate::entities::transaction::{self, Column};
use crate::entities::{finding, history, intent, line, snapshot};

/// The large columns that a read can do without.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Bulk {
    None,
    SnapshotBody,
    SnapshotBodyAndShortPayload,
    SnapshotBodyAndPayload,
}

/// A row of [`select`]. A column that it left out is `None`.
#[derive(FromQueryResult)]
pub(crate) struct StoredRecord {
    pub id: i64,
    pub scope: String,
    pub intent_id: String,
    pub provider: String,
    pub account: String,
    pub trace_id: String,
    pub version: i64,
    pub updated_at: i64,
    pub replica: Option<i64>,
    pub due_at: Option<i64>,
    pub expires_at: Option<i64>,
    pub features: Option<i64>,
    pub progress: Option<String>,
    pub progress_cbor: Option<Vec<u8>>,
    pub head: Option<String>,
    pub head_cbor: Option<Vec<u8>>,
    pub payload: Option<String>,
    pub snapshot: Option<String>,
    pub snapshot_cbor: Option<Vec<u8>>,
    pub body: Option<String>,
    pub body_lz4: Option<Vec<u8>>,
    pub changes: Option<String>,
    pub verdict: Option<i64>,
    pub audited_at: Option<i64>,
    pub has_copies: Option<bool>,
}

/// Transactions with their heads and snapshots, from a ledger of this `format`.
pub(crate) fn select(format: i64, bulk: Bulk, condition: Expr) -> SelectStatement {
    let mut query = Query::select();
    let names =
        [Column::Id, Column::Scope, Column::IntentId, Column::Provider, Column::Account, Column::TraceId];
    let standing = [Column::Version, Column::UpdatedAt, Column::DueAt, Column::ExpiresAt, Column::Progress];
    query
        .exprs(names.into_iter().chain(standing).map(Column::into_expr))
        .expr(intent::Column::Head.into_expr())
        .expr_as(snapshot::Column::Head.into_expr(), "snapshot")
        .from(transaction::Entity)
        .inner_join(intent::Entity, intent::Column::Id.into_expr().eq(Column::Id.into_expr()))
        .left_join(snapshot::Entity, snapshot::Column::Id.into_expr().eq(Column::Id.into_expr()))
        .and_where(condition);
    if format >= 2 {
        query
            .exprs([Column::Replica, Column::Features, Column::ProgressCbor].map(Column::into_expr))
            .expr(intent::Column::HeadCbor.into_expr())
            .expr_as(snapshot::Column::HeadCbor.into_expr(), "snapshot_cbor");
    }
    if format >= 5 {
        let is_own = (line::Column::Scope.into_expr().eq(Column::Scope.into_expr()))
            .and(line::Column::Subject.into_expr().eq(Column::IntentId.into_expr()));
        query.expr(line::Column::Changes.into_expr()).left_join(line::Entity, is_own);
        query
            .expr(finding::Column::Verdict.into_expr())
            .expr_as(finding::Column::At.into_expr(), "audited_at")
            .left_join(finding::Entity, finding::Column::Id.into_expr().eq(Column::Id.into_expr()));
    }
    if format >= 7 {
        query.expr_as(finding::Column::Copies.into_expr().ne(Expr::cust("'[]'")), "has_copies");
    }
    query.exprs((bulk >= Bulk::SnapshotBody).then(|| snapshot::Column::Body.into_expr()));
    let payload = intent::Column::Payload.into_expr();
    let has_packed_body = bulk >= Bulk::SnapshotBody && format >= 6;
    query.exprs(has_packed_body.then(|| snapshot::Column::BodyLz4.into_expr()));
    let is_short = payload_bytes().lte(constant(SHORT_PAYLOAD_BYTES as i64));
    if bulk == Bulk::SnapshotBodyAndPayload {
        query.expr(payload);
    } else if bulk == Bulk::SnapshotBodyAndShortPayload {
        query.expr_as(Expr::case(is_short, payload), "payload");
    } else if has_packed_body {
        let is_dictionary = snapshot::Column::BodyLz4.is_not_null().and(is_short);
        query.expr_as(Expr::case(is_dictionary, payload), "payload");
    }
    query
}

fn payload_bytes() -> Expr {
    Func::cust("octet_length").arg(intent::Column::Payload.into_expr()).into()
}

/// Each id, and the size of its payload if it has one.
pub(crate) fn payload_sizes(dialect: Dialect, ids: &[TxId]) -> SelectStatement {
    Query::select()
        .exprs([intent::Column::Id.into_expr(), payload_bytes().cast_as("BIGINT")])
        .from(intent::Entity)
        .and_where(dialect.any_id(intent::Column::Id, ids))
        .take()
}

pub(crate) fn with_id(id: TxId) -> Expr {
    Column::Id.eq(id.0)
}

pub(crate) fn with_ids(dialect: Dialect, ids: &[TxId]) -> Expr {
    dialect.any_id(Column::Id, ids)
}

pub(crate) fn bound_to(resource_id: &str) -> Expr {
    Column::ResourceId.eq(resource_id)
}

pub(crate) fn with_identity(scope: &str, intent_id: &str) -> Expr {
    Column::Scope.eq(scope).and(Column::IntentId.eq(intent_id))
}

/// Each is looked up alone. Given the whole list, PostgreSQL may walk the scope's part of the index instead.
pub(crate) fn with_identities(dialect: Dialect, scope: &str, intent_ids: &[&str]) -> Expr {
    let intent_ids: Vec<_> = intent_ids.iter().map(ToString::to_string).collect();
    let is_named = Column::Scope.eq(scope).and(Column::IntentId.into_expr().eq(Expr::col("value")));
    let each = dialect.items(intent_ids).clear_selects().expr(ids().and_where(is_named).take()).take();
    dialect.among(Column::Id, each)
}

pub(crate) fn payload(id: TxId) -> SelectStatement {
    intent::Entity::find_by_id(id.0).select_only().column(intent::Column::Payload).into_query()
}

/// Oldest first, from a ledger of this `format`.
pub(crate) fn history(format: i64, id: TxId) -> Select<history::Entity> {
    use history::Column::{At, Events, EventsCbor, Id, Serial, Version};
    let columns = [Id, Version, Serial, At, Events].into_iter().chain((format >= 2).then_some(EventsCbor));
    history::Entity::find()
        .select_only()
        .columns(columns)
        .filter(Id.eq(id.0))
        .order_by_asc(Version)
        .order_by_asc(Serial)
}

/// An entry that is there already stays as it is.
pub(crate) fn add_history(entry: history::Model) -> InsertStatement {
    history::Entity::insert(entry.into_active_model()).on_conflict(unless_there()).into_query()
}

pub(crate) fn raise_version(id: TxId, version: i64) -> UpdateStatement {
    Query::update()
        .table(transaction::Entity)
        .value(Column::Version, version)
        .and_where(with_id(id))
        .and_where(Column::Version.lt(version))
        .to_owned()
}

/// The ids, up to `last`, of the transactions that are not final.
pub(crate) fn unfinished_ids(last: TxId) -> SelectStatement {
    ids().and_where(is_unfinished()).and_where(unindexed(Column::Id).lte(last.0)).take()
}

pub(crate) fn ids_after(cursor: TxId, limit: u64) -> SelectStatement {
    ids().and_where(Column::Id.gt(cursor.0)).order_by(Column::Id, sea_orm::Order::Asc).limit(limit).take()
}

pub(super) fn ids() -> SelectStatement {
    Query::select().expr(Column::Id.into_expr()).from(transaction::Entity).take()
}

pub(crate) fn history_of_version(format: i64, id: TxId, version: i64) -> Select<history::Entity> {
    history(format, id).filter(history::Column::Version.eq(version))
}

//! The work queue and its leases. A claim or a release raises the version, which fences whoever had the row.

use pubtx_contract::Time;
use pubtx_engine::{Claim, ClaimKind, Heartbeat, LaneId, ReplicaId, TxId};
use pubtx_machine::State;
use sea_orm::sea_query::{
    CommonTableExpression, Expr, ExprTrait, Func, InsertStatement, LockBehavior, LockType, OnConflict, Query,
    SelectStatement, UnionType, UpdateStatement, WithClause, WithQuery,
};
use sea_orm::{
    ColumnTrait, EntityTrait, IntoActiveModel, Order, QueryFilter, QueryOrder, QueryTrait, Select,
};

use super::records::{ids, with_ids};
use super::{Dialect, constant, is_understood, unless_there};
use crate::entities::transaction::{Column, Entity};
use crate::entities::{capabilities, replica};
use crate::format::FORMAT;

fn in_lane(lane: &LaneId) -> Expr {
    Column::Provider.eq(&lane.provider).and(Column::Account.eq(&lane.account))
}

/// Moves the rows that `pick` finds, and passes over those that another replica is moving.
fn move_rows(
    dialect: Dialect,
    mut pick: SelectStatement,
    replica: Option<i64>,
    due: Expr,
) -> UpdateStatement {
    pick.and_where(is_understood()).lock_with_behavior(LockType::Update, LockBehavior::SkipLocked);
    let version = Column::Version.into_expr().add(constant(1));
    let values = [
        (Column::Replica, replica.into()),
        (Column::DueAt, due.clone()),
        (Column::ExpiresAt, due),
        (Column::Version, version),
    ];
    Query::update().table(Entity).values(values).and_where(dialect.among(Column::Id, pick)).to_owned()
}

/// Leases queued work to a replica, and returns its ids.
pub(crate) fn claim(dialect: Dialect, claim: Claim<'_>) -> UpdateStatement {
    let (mut pick, now) = (ids(), claim.now.as_millis());
    let (is_due, version) = (Column::DueAt.lte(now), Column::Version.into_expr());
    pick.and_where(in_lane(claim.lane)).limit(claim.limit as u64);
    match claim.kind {
        ClaimKind::Due => pick.and_where(is_due).order_by(Column::DueAt, Order::Asc),
        ClaimKind::DueAgain => {
            pick.and_where(is_due.and(version.gt(constant(1)))).order_by(Column::DueAt, Order::Asc)
        }
        ClaimKind::Untried => {
            pick.and_where(is_due.and(version.eq(constant(1)))).order_by(Column::DueAt, Order::Desc)
        }
        ClaimKind::Expired => {
            pick.and_where(Column::ExpiresAt.lte(now)).order_by(Column::ExpiresAt, Order::Asc)
        }
        ClaimKind::DueInDoubt => {
            let states =
                [State::Sending, State::Reconciling, State::Verifying].map(|state| constant(state as i64));
            // `coalesce` keeps the query off the queue's index, where it would wade through the backlog.
            let due = Func::coalesce([Column::DueAt.into_expr(), constant(i64::MAX)]);
            pick.and_where(Column::State.into_expr().is_in(states)).and_where(Expr::from(due).lte(now))
        }
    };
    move_rows(dialect, pick, Some(claim.replica.0), Expr::null()).returning_col(Column::Id).to_owned()
}

/// Queues those of the transactions that are leased to the replica.
pub(crate) fn release(dialect: Dialect, replica: ReplicaId, released: &[TxId]) -> UpdateStatement {
    let pick = ids()
        .and_where(with_ids(dialect, released))
        .and_where(super::unindexed(Column::Replica).eq(replica.0))
        .take();
    move_rows(dialect, pick, None, dialect.now())
}

/// The lowest value of a time column among the rows that meet `condition`.
fn earliest(column: Column, condition: Expr) -> SelectStatement {
    let condition = condition.and(column.is_not_null()).and(is_understood());
    Query::select()
        .expr(column.into_expr())
        .from(Entity)
        .and_where(condition)
        .order_by(column, Order::Asc)
        .limit(1)
        .take()
}

pub(crate) fn next_due(lane: &LaneId) -> SelectStatement {
    earliest(Column::DueAt, in_lane(lane))
}

/// Provider, account, next due time and next expiry of each account with a queue. It hops along the queue's
/// index from one account to the next, so it costs nothing for idle accounts, and no more for a long queue
/// than for a short one.
pub(crate) fn queues() -> WithQuery {
    let key = [Column::Provider, Column::Account, Column::DueAt];
    let of_first = |column: Column| Expr::col(("first", column));
    let first_after = |floor: Option<Expr>| {
        let is_after = floor.map(|floor| Expr::tuple(key.map(Column::into_expr)).gt(floor));
        let order = key.map(|column| (column, Order::Asc));
        ids()
            .and_where(Column::DueAt.is_not_null())
            .and_where(is_understood())
            .and_where_option(is_after)
            .order_by_columns(order)
            .limit(1)
            .take()
    };
    let each_first = || {
        let is_that_row = of_first(Column::Id).equals(("firsts", "id"));
        Query::select()
            .from("firsts")
            .cross_join(sea_orm::sea_query::IntoTableRef::into_table_ref(Entity).alias("first"))
            .and_where(is_that_row)
            .take()
    };
    let end_of_lane =
        Expr::tuple([of_first(Column::Provider), of_first(Column::Account), constant(i64::MAX)]);
    let hop = each_first().expr(first_after(Some(end_of_lane))).take();
    let firsts = Query::select().expr(first_after(None)).union(UnionType::All, hop).take();
    let firsts = CommonTableExpression::new().table_name("firsts").column("id").query(firsts).to_owned();

    let [same_provider, same_account] =
        [Column::Provider, Column::Account].map(|column| column.into_expr().eq(of_first(column)));
    let heads = each_first()
        .exprs(key.map(of_first))
        .expr(earliest(Column::ExpiresAt, same_provider.and(same_account)))
        .take();
    heads.with(WithClause::new().recursive(true).cte(firsts).to_owned())
}

/// Each leased transaction's replica and id.
pub(crate) fn leases() -> SelectStatement {
    Query::select()
        .columns([Column::Replica, Column::Id])
        .from(Entity)
        .and_where(Column::Replica.is_not_null())
        .and_where(is_understood())
        .take()
}

/// Returns the database's time. A replica whose lease had run out joins anew.
pub(crate) fn renew_lease(
    dialect: Dialect,
    heartbeat: &Heartbeat,
    witness: Option<i64>,
    is_on_checked_server: Expr,
) -> sea_orm::sea_query::error::Result<InsertStatement> {
    use replica::Column::{Capabilities, ExpiresAt, Format, Id, JoinedAt, SeenAt, Witness};
    let now = || dialect.now();
    let joined_at = Expr::case(ExpiresAt.into_expr().lt(now()), now()).finally(JoinedAt.into_expr());
    let row = Query::select()
        .exprs([
            heartbeat.replica.0.into(),
            now(),
            now(),
            now().add(heartbeat.lease.as_millis()),
            constant(FORMAT),
            heartbeat.capabilities.version().into(),
            witness.into(),
        ])
        .and_where(is_on_checked_server)
        .take();
    Ok(Query::insert()
        .into_table(replica::Entity)
        .columns([Id, JoinedAt, SeenAt, ExpiresAt, Format, Capabilities, Witness])
        .select_from(row)?
        .on_conflict(
            OnConflict::column(Id)
                .update_columns([SeenAt, ExpiresAt, Capabilities])
                .value(JoinedAt, joined_at)
                .to_owned(),
        )
        .returning_col(SeenAt)
        .to_owned())
}

/// Of one replica, or of all.
pub(crate) fn end_lease(replica: Option<ReplicaId>) -> UpdateStatement {
    let is_that_one = replica.map(|replica| replica::Column::Id.eq(replica.0));
    Query::update()
        .table(replica::Entity)
        .value(replica::Column::ExpiresAt, constant(0))
        .and_where_option(is_that_one)
        .to_owned()
}

/// Oldest first.
pub(crate) fn live_replicas(now: Time) -> Select<replica::Entity> {
    use replica::Column::{ExpiresAt, Id, JoinedAt};
    replica::Entity::find().filter(ExpiresAt.gt(now.as_millis())).order_by_asc(JoinedAt).order_by_asc(Id)
}

pub(crate) fn add_capabilities(known: &pubtx_engine::Capabilities) -> InsertStatement {
    let row = capabilities::Model { version: known.version(), names: known.to_bytes() }.into_active_model();
    capabilities::Entity::insert(row).on_conflict(unless_there()).into_query()
}

pub(crate) fn capabilities(version: i64) -> Select<capabilities::Entity> {
    capabilities::Entity::find_by_id(version)
}

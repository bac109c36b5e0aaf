//! What every replica has to obey: pauses, throttles, restore mode, sign-outs and marks.

use pubtx_contract::Time;
use pubtx_engine::{Account, LaneId};
use pubtx_machine::State;
use sea_orm::sea_query::{
    Asterisk, Expr, ExprTrait, Func, InsertStatement, OnConflict, Query, SelectStatement, UnionType,
    UpdateStatement,
};
use sea_orm::{ColumnTrait, EntityTrait, IntoActiveModel, QueryFilter, QuerySelect, QueryTrait, Select};

use super::{Dialect, constant, sum, unindexed, unless_there};
use crate::entities::{
    first_account_id, mark, pause, replica, restore, sign_out, throttle, transaction, witness,
};

/// Who gave an order, and why.
#[derive(Clone, Copy)]
pub(crate) struct Signature<'a> {
    pub by: &'a str,
    pub note: &'a str,
}

/// Where a row with this key is there already, raises its `column`.
fn or_raise<C: ColumnTrait>(key: impl IntoIterator<Item = C>, column: C) -> OnConflict {
    let is_lower = column.into_expr().lt(Expr::col(("excluded", column)));
    OnConflict::columns(key).update_column(column).action_and_where(is_lower).to_owned()
}

fn highest<E: EntityTrait>(entity: E, column: E::Column) -> SelectStatement {
    Query::select().expr(Func::max(column.into_expr())).from(entity).take()
}

pub(crate) fn clock(dialect: Dialect) -> SelectStatement {
    Query::select().expr(dialect.now()).take()
}

/// Returns the accounts that were running until now.
pub(crate) fn pause(
    dialect: Dialect,
    provider: &str,
    accounts: Vec<String>,
    order: Signature<'_>,
) -> sea_orm::sea_query::error::Result<InsertStatement> {
    use pause::Column::{Account, Note, Provider, StartedAt, StartedBy};
    let mut rows = dialect.items(accounts);
    // Without a condition, SQLite would take ON CONFLICT for part of the select.
    rows.exprs([provider.into(), dialect.now(), order.by.into(), order.note.into()])
        .and_where(Expr::cust("true"));
    let mut insert = Query::insert();
    insert
        .into_table(pause::Entity)
        .columns([Account, Provider, StartedAt, StartedBy, Note])
        .select_from(rows)?;
    Ok(insert.on_conflict(unless_there()).returning_col(Account).take())
}

/// Returns the accounts that were paused until now.
pub(crate) fn resume(
    dialect: Dialect,
    provider: &str,
    accounts: Vec<String>,
    order: Signature<'_>,
) -> UpdateStatement {
    use pause::Column::{Account, EndNote, EndedAt, EndedBy, Provider};
    Query::update()
        .table(pause::Entity)
        .values([(EndedAt, dialect.now()), (EndedBy, order.by.into()), (EndNote, order.note.into())])
        .and_where(
            Provider.eq(provider).and(dialect.among(Account, dialect.items(accounts))).and(EndedAt.is_null()),
        )
        .returning_col(Account)
        .to_owned()
}

pub(crate) fn open_pauses() -> Select<pause::Entity> {
    pause::Entity::find().filter(pause::Column::EndedAt.is_null())
}

/// Those that last, and those that ended after `since`.
pub(crate) fn pauses_since(since: Time) -> SelectStatement {
    let ended = pause::Entity::find().filter(pause::Column::EndedAt.gt(since.as_millis()));
    open_pauses().into_query().union(UnionType::All, ended.into_query()).take()
}

/// Four numbers, of which every pause and resume changes at least one.
pub(crate) fn pause_version() -> SelectStatement {
    use pause::Column::{EndedAt, Seq};
    let [last_made, last_ended] = [Seq, EndedAt].map(|column| highest(pause::Entity, column).into());
    let numbers = [Func::count(Expr::col(Asterisk)).into(), sum(Seq), last_made, last_ended];
    open_pauses().select_only().into_query().exprs(numbers).take()
}

pub(crate) fn oldest_active_id() -> SelectStatement {
    use transaction::Column::{Id, State as StateColumn};
    let is_active = StateColumn.into_expr().lte(constant(State::Verifying as i64));
    Query::select().expr(Func::min(unindexed(Id))).from(transaction::Entity).and_where(is_active).take()
}

pub(crate) fn extend_throttle(lane: &LaneId, until: Time) -> InsertStatement {
    use throttle::Column::{Account, EndsAt, Provider};
    let row = throttle::Model {
        provider: lane.provider.clone(),
        account: lane.account.clone(),
        ends_at: until.as_millis(),
    };
    throttle::Entity::insert(row.into_active_model())
        .on_conflict(or_raise([Provider, Account], EndsAt))
        .into_query()
}

pub(crate) fn throttles(now: Time) -> Select<throttle::Entity> {
    throttle::Entity::find().filter(throttle::Column::EndsAt.gt(now.as_millis()))
}

/// The newest transaction's id, and the time of the latest heartbeat.
pub(crate) fn signs_of_life() -> SelectStatement {
    Query::select()
        .exprs([
            highest(transaction::Entity, transaction::Column::Id),
            highest(replica::Entity, replica::Column::SeenAt),
        ])
        .take()
}

pub(crate) fn begin_restore(dialect: Dialect, since: Time, loss: pubtx_machine::Loss) -> InsertStatement {
    use restore::Column::{BackupAt, Loss, StartedAt};
    Query::insert()
        .into_table(restore::Entity)
        .columns([BackupAt, StartedAt, Loss])
        .values_panic([since.as_millis().into(), after_this_era(dialect), (loss as i64).into()])
        .take()
}

/// When restore mode last began or ended. `postgres/commit.sql` spells it out.
pub(crate) fn era() -> SelectStatement {
    use restore::Column::{EndedAt, StartedAt};
    let latest = Func::max(Func::coalesce([EndedAt.into_expr(), StartedAt.into_expr()]));
    Query::select().expr(Func::coalesce([latest.into(), constant(0)])).from(restore::Entity).take()
}

/// Now, unless the clock has gone back.
fn after_this_era(dialect: Dialect) -> Expr {
    Func::greatest([dialect.now(), Expr::from(era()).add(constant(1))]).into()
}

pub(crate) fn finish_sweep(dialect: Dialect, began: Time) -> UpdateStatement {
    use restore::Column::ReadyAt;
    Query::update()
        .table(restore::Entity)
        .value(ReadyAt, dialect.now())
        .and_where(ReadyAt.is_null().and(Expr::from(era()).eq(began.as_millis())))
        .to_owned()
}

/// Returns a row for each that had not ended.
pub(crate) fn end_restores(dialect: Dialect, order: Signature<'_>) -> UpdateStatement {
    use restore::Column::{EndNote, EndedAt, EndedBy, ReadyAt, Seq};
    let values = [
        (EndedAt, after_this_era(dialect)),
        (ReadyAt, Expr::null()),
        (EndedBy, order.by.into()),
        (EndNote, order.note.into()),
    ];
    Query::update()
        .table(restore::Entity)
        .values(values)
        .and_where(EndedAt.is_null())
        .returning_col(Seq)
        .to_owned()
}

pub(crate) fn restores() -> Select<restore::Entity> {
    restore::Entity::find()
}

/// Of SQLite, which has one.
pub(crate) fn witnesses() -> Select<witness::Entity> {
    witness::Entity::find()
}

pub(crate) fn raise_witness(dialect: Dialect, id: i64, commits: i64) -> InsertStatement {
    use witness::Column::{At, Commits, Id};
    Query::insert()
        .into_table(witness::Entity)
        .columns([Id, Commits, At])
        .values_panic([id.into(), commits.into(), dialect.now()])
        .on_conflict(or_raise([Id], Commits))
        .take()
}

pub(crate) fn sign_out(session: u64, expires_at: Time) -> InsertStatement {
    let row = sign_out::Model { session: session.cast_signed(), expires_at: expires_at.as_millis() };
    sign_out::Entity::insert(row.into_active_model()).on_conflict(unless_there()).into_query()
}

pub(crate) fn signed_out(session: u64) -> Select<sign_out::Entity> {
    sign_out::Entity::find_by_id(session.cast_signed())
}

pub(crate) fn mark(name: &str) -> Select<mark::Entity> {
    mark::Entity::find_by_id(name)
}

pub(crate) fn raise_mark(name: &str, value: i64) -> InsertStatement {
    let row = mark::Model { name: name.to_owned(), value }.into_active_model();
    mark::Entity::insert(row).on_conflict(or_raise([mark::Column::Name], mark::Column::Value)).into_query()
}

pub(crate) fn first_account_ids() -> Select<first_account_id::Entity> {
    first_account_id::Entity::find()
}

/// An account that has an id keeps it.
pub(crate) fn add_first_account_ids(accounts: &[&Account]) -> InsertStatement {
    let row = |account: &&Account| {
        let LaneId { provider, account: name } = account.id.clone();
        first_account_id::Model { provider, account: name, account_id: account.account_id.clone() }
            .into_active_model()
    };
    first_account_id::Entity::insert_many(accounts.iter().map(row)).on_conflict(unless_there()).into_query()
}

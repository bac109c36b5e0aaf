//! Stored accounts and their grants. Each change names the version that it follows.

use pubtx_engine::LaneId;
use sea_orm::sea_query::{
    Asterisk, DeleteStatement, Expr, ExprTrait, Func, InsertStatement, OnConflict, Query, SelectStatement,
    UpdateStatement,
};
use sea_orm::{
    ColumnTrait, EntityTrait, IntoActiveModel, Iterable, PrimaryKeyToColumn, QueryFilter, QueryOrder,
    QuerySelect, QueryTrait, Select,
};

use super::{Dialect, constant, unless_there};
use crate::entities::account::{Column, Entity, Model};
use crate::entities::grant;
use crate::{AccountFilter, Resealed, SealedIn};

fn is_named(provider: &str, account: &str) -> Expr {
    Column::Provider.eq(provider).and(Column::Account.eq(account))
}

fn is_version(id: &LaneId, version: i64) -> Expr {
    is_named(&id.provider, &id.account).and(Column::Version.eq(version))
}

pub(crate) fn named(id: &LaneId) -> Select<Entity> {
    Entity::find().filter(is_named(&id.provider, &id.account))
}

/// Returns a row unless the name is taken.
pub(crate) fn add(account: Model) -> InsertStatement {
    Entity::insert(account.into_active_model())
        .on_conflict(unless_there())
        .into_query()
        .returning_col(Column::Version)
        .take()
}

/// Returns a row if it was still at `version`.
pub(crate) fn replace_secret(account: Model, version: i64) -> UpdateStatement {
    Query::update()
        .table(Entity)
        .values([
            (Column::Sealed, account.sealed.into()),
            (Column::Origin, account.origin.into()),
            (Column::Version, account.version.into()),
            (Column::Refusal, Expr::null()),
            (Column::RefusedAt, Expr::null()),
            (Column::UpdatedAt, account.updated_at.into()),
        ])
        .and_where(is_named(&account.provider, &account.account).and(Column::Version.eq(version)))
        .returning_col(Column::Version)
        .to_owned()
}

pub(crate) fn set_refusal(
    dialect: Dialect,
    id: &LaneId,
    version: i64,
    refusal: Option<&str>,
) -> UpdateStatement {
    let since = if refusal.is_some() { dialect.now() } else { Expr::null() };
    let is_a_change =
        if refusal.is_some() { Column::RefusedAt.is_null() } else { Column::RefusedAt.is_not_null() };
    Query::update()
        .table(Entity)
        .values([
            (Column::Refusal, refusal.map(str::to_owned).into()),
            (Column::RefusedAt, since),
            (Column::UpdatedAt, dialect.now()),
        ])
        .and_where(is_version(id, version).and(is_a_change))
        .to_owned()
}

/// Returns a row if it was still at `version`.
pub(crate) fn delete(id: &LaneId, version: i64) -> DeleteStatement {
    Query::delete()
        .from_table(Entity)
        .and_where(is_version(id, version))
        .returning_col(Column::Version)
        .to_owned()
}

/// Unlike LIKE, this gives no character a meaning.
fn name_has(part: &str) -> Expr {
    let name = Expr::from(Func::lower(Column::Account.into_expr()));
    let without =
        Func::cust("replace").arg(name.clone()).arg(Func::lower(Expr::val(part))).arg(Expr::val(""));
    name.ne(without)
}

fn matching(filter: &AccountFilter<'_>) -> Select<Entity> {
    Entity::find()
        .filter(Column::Provider.eq(filter.provider))
        .apply_if(filter.owner, |query, owner| query.filter(Column::Owner.eq(owner)))
        .apply_if(filter.is_refused, |query, is_refused| {
            query.filter(if is_refused {
                Column::RefusedAt.is_not_null()
            } else {
                Column::RefusedAt.is_null()
            })
        })
        .apply_if(filter.refused_since, |query, time| query.filter(Column::RefusedAt.gte(time.as_millis())))
        .apply_if(filter.name_part, |query, part| query.filter(name_has(part)))
}

pub(crate) fn page(filter: &AccountFilter<'_>, after: &str, limit: usize) -> Select<Entity> {
    matching(filter).filter(Column::Account.gt(after)).order_by_asc(Column::Account).limit(limit as u64)
}

pub(crate) fn count(filter: &AccountFilter<'_>) -> SelectStatement {
    matching(filter).select_only().into_query().expr(Func::count(Expr::col(Asterisk))).take()
}

/// Of every provider, also one that the config no longer has.
pub(crate) fn all_after(after: &LaneId, limit: usize) -> Select<Entity> {
    let key = Expr::tuple([Column::Provider, Column::Account].map(Column::into_expr));
    let is_after = key.gt(Expr::tuple([Expr::val(&after.provider), Expr::val(&after.account)]));
    Entity::find()
        .filter(is_after)
        .order_by_asc(Column::Provider)
        .order_by_asc(Column::Account)
        .limit(limit as u64)
}

pub(crate) fn grant(origin: &str) -> Select<grant::Entity> {
    grant::Entity::find_by_id(origin)
}

pub(crate) fn grants_after(origin: &str, limit: usize) -> Select<grant::Entity> {
    use grant::Column::Origin;
    grant::Entity::find().filter(Origin.gt(origin)).order_by_asc(Origin).limit(limit as u64)
}

/// Returns a row unless it is there.
pub(crate) fn add_grant(row: grant::Model) -> InsertStatement {
    grant::Entity::insert(row.into_active_model())
        .on_conflict(unless_there())
        .into_query()
        .returning_col(grant::Column::Version)
        .take()
}

/// Returns a row if it was still at `version`.
pub(crate) fn replace_grant(row: grant::Model, version: i64) -> UpdateStatement {
    use grant::Column::{Account, IsSpent, Origin, Owner, Sealed, UpdatedAt, Version};
    Query::update()
        .table(grant::Entity)
        .values([
            (Account, row.account.into()),
            (Owner, row.owner.into()),
            (Version, row.version.into()),
            (IsSpent, row.is_spent.into()),
            (Sealed, row.sealed.into()),
            (UpdatedAt, row.updated_at.into()),
        ])
        .and_where(Origin.eq(row.origin).and(Version.eq(version)))
        .returning_col(Version)
        .to_owned()
}

/// An owner's grant that no account has any more. The first statement is for one whose secret is unspent.
pub(crate) fn erase_grant(dialect: Dialect, origin: &str, owner: &str) -> (DeleteStatement, UpdateStatement) {
    use grant::Column::{IsSpent, Origin, Owner, Sealed, UpdatedAt, Version};
    let users = Query::select()
        .expr(constant(1))
        .from(Entity)
        .and_where(Column::Origin.eq(origin).and(Column::Owner.eq(owner)))
        .take();
    let is_unused = Origin.eq(origin).and(Owner.eq(owner)).and(Expr::exists(users).not());
    let delete =
        Query::delete().from_table(grant::Entity).and_where(is_unused.clone().and(IsSpent.eq(0))).to_owned();
    let values = [(Sealed, Expr::null()), (Version, constant(1)), (UpdatedAt, dialect.now())];
    (delete, Query::update().table(grant::Entity).values(values).and_where(is_unused).to_owned())
}

/// Takes the place of any row with the same key.
pub(crate) fn overwrite<E: EntityTrait<Model: IntoActiveModel<E::ActiveModel>>>(
    rows: Vec<E::Model>,
) -> InsertStatement {
    let key = E::PrimaryKey::iter().map(PrimaryKeyToColumn::into_column);
    let in_its_place = OnConflict::columns(key).update_columns(E::Column::iter()).to_owned();
    E::insert_many(rows.into_iter().map(IntoActiveModel::into_active_model))
        .on_conflict(in_its_place)
        .into_query()
}

/// Swaps each sealed value for its twin. One that has changed meanwhile matches none, and stays.
pub(crate) fn reseal(dialect: Dialect, place: SealedIn<'_>, rows: Vec<Resealed>) -> UpdateStatement {
    let keys = dialect.items(rows.iter().map(|row| row.key.clone()).collect::<Vec<_>>());
    let sealed = || Expr::col("sealed");
    let twin = rows
        .into_iter()
        .fold(sea_orm::sea_query::CaseStatement::new(), |case, row| case.case(sealed().eq(row.old), row.new));
    let mut update = Query::update();
    match place {
        SealedIn::Accounts { provider } => update
            .table(Entity)
            .and_where(Column::Provider.eq(provider).and(dialect.among(Column::Account, keys))),
        SealedIn::Grants => update.table(grant::Entity).and_where(dialect.among(grant::Column::Origin, keys)),
    };
    update.value("sealed", twin.finally(sealed())).to_owned()
}

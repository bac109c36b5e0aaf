//! What bulk actions have done.

use pubtx_contract::Time;
use sea_orm::sea_query::{DeleteStatement, InsertStatement, Query};
use sea_orm::{ColumnTrait, EntityTrait, IntoActiveModel, QueryFilter, QueryTrait, Select};

use crate::entities::bulk_result::{Column, Entity, Model};

pub(crate) fn of(request: i64) -> Select<Entity> {
    Entity::find().filter(Column::Request.eq(request))
}

pub(crate) fn add(row: Model) -> InsertStatement {
    Entity::insert(row.into_active_model()).into_query()
}

pub(crate) fn drop_before(time: Time) -> DeleteStatement {
    Query::delete().from_table(Entity).and_where(Column::At.lt(time.as_millis())).to_owned()
}

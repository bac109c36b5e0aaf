//! A database whose every call ends, with an error that the engine understands.

use std::sync::Arc;
use std::time::Duration;

use pubtx_contract::Time;
use pubtx_engine::Unavailable;
use sea_orm::{
    DbBackend, EntityTrait, FromQueryResult, QueryResult, QueryTrait, Select, StatementBuilder,
    TryGetableMany, Value,
};

use crate::connection::Connection;
use crate::queries::{Dialect, controls};

#[derive(Clone)]
pub(crate) struct Database {
    connection: Arc<dyn Connection>,
    pub dialect: Dialect,
}

impl Database {
    pub fn new(dialect: Dialect, connection: impl Connection + 'static) -> Self {
        Self { connection: Arc::new(connection), dialect }
    }

    pub async fn raw_rows(&self, query: &impl StatementBuilder) -> Result<Vec<QueryResult>, Unavailable> {
        let statement = query.build(match self.dialect {
            Dialect::Sqlite => &DbBackend::Sqlite,
            Dialect::Postgres => &DbBackend::Postgres,
        });
        self.query(statement.sql, statement.values.map(|values| values.0).unwrap_or_default()).await
    }

    async fn query(&self, sql: String, values: Vec<Value>) -> Result<Vec<QueryResult>, Unavailable> {
        self.connection.query(sql, values).await.map_err(unavailable)
    }

    /// The row of a statement that only this kind of database has.
    pub async fn row<T: TryGetableMany>(
        &self,
        sql: &str,
        values: Vec<Value>,
    ) -> Result<Option<T>, Unavailable> {
        let row = self.query(sql.to_owned(), values).await?.pop();
        row.map(|row| row.try_get_many_by_index().map_err(unavailable)).transpose()
    }

    pub async fn find<E: EntityTrait>(&self, query: Select<E>) -> Result<Vec<E::Model>, Unavailable> {
        self.models(&query.into_query()).await
    }

    pub async fn models<M: FromQueryResult>(
        &self,
        query: &impl StatementBuilder,
    ) -> Result<Vec<M>, Unavailable> {
        self.raw_rows(query)
            .await?
            .iter()
            .map(|row| M::from_query_result(row, "").map_err(unavailable))
            .collect()
    }

    /// For a query whose columns are no entity's.
    pub async fn tuples<T: TryGetableMany>(
        &self,
        query: &impl StatementBuilder,
    ) -> Result<Vec<T>, Unavailable> {
        self.raw_rows(query)
            .await?
            .iter()
            .map(|row| row.try_get_many_by_index().map_err(unavailable))
            .collect()
    }

    /// The one row of a query, or the default if it has none.
    pub async fn value<T: TryGetableMany + Default>(
        &self,
        query: &impl StatementBuilder,
    ) -> Result<T, Unavailable> {
        Ok(self.tuples(query).await?.pop().unwrap_or_default())
    }

    pub async fn run(&self, query: &impl StatementBuilder) -> Result<(), Unavailable> {
        self.raw_rows(query).await.map(drop)
    }

    pub async fn now(&self) -> Result<Time, Unavailable> {
        self.value(&controls::clock(self.dialect)).await.map(Time::from_millis)
    }

    pub async fn close(&self) {
        let _ = tokio::time::timeout(Duration::from_secs(2), self.connection.close()).await;
    }
}

pub(crate) fn unavailable(error: impl ToString) -> Unavailable {
    Unavailable(error.to_string())
}

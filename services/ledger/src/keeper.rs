//! What looks after each kind of ledger, so that it forgets nothing unnoticed.

use std::sync::Arc;

use pubtx_engine::{Unavailable, WriteError};
use sea_orm::sea_query::Expr;

use crate::remote::Mirror;
use crate::{Halt, Ledger, postgres, sqlite};

pub(crate) enum Keeper {
    File(Arc<sqlite::Witness>),
    Server(Arc<postgres::Witness>),
    Remote(Arc<Mirror>),
}

impl Ledger {
    /// Fails unless the ledger is as this process left it, or restore mode has begun for what it has lost.
    pub(crate) async fn check(&self) -> Result<(), Unavailable> {
        match &self.keeper {
            Keeper::File(witness) => witness.check(&self.control).await,
            Keeper::Server(witness) => witness.check(&self.control).await,
            Keeper::Remote(mirror) => mirror.check(),
        }?;
        self.read_era().await
    }

    /// The server that was last checked. Empty for a file.
    pub(crate) fn checked_server(&self) -> String {
        if let Keeper::Server(witness) = &self.keeper { witness.server() } else { String::new() }
    }

    /// True in a statement that runs on that server.
    pub(crate) fn is_on(&self, server: &str) -> Expr {
        if let Keeper::Server(_) = &self.keeper { postgres::is_on(server) } else { Expr::cust("true") }
    }

    /// For a write outside the group commit whose loss must be noticed. An empty commit follows it, and whatever has
    /// that commit has the write too.
    pub(crate) async fn witnessed<T>(
        &self,
        write: impl Future<Output = Result<T, Unavailable>>,
    ) -> Result<T, Unavailable> {
        let server = self.checked_server();
        let written = write.await?;
        match self.writer.commit(Arc::default()).await {
            Err(WriteError::Unavailable(error)) => Err(error),
            _ if self.checked_server() != server => {
                Err(Unavailable("its server changed during a write".into()))
            }
            _ => Ok(written),
        }
    }

    /// The same for a statement that returns the rows that it changes. With none, a remote is not written.
    pub(crate) async fn witnessed_rows<T>(
        &self,
        write: impl Future<Output = Result<Vec<T>, Unavailable>>,
    ) -> Result<Vec<T>, Unavailable> {
        if !self.is_remote() {
            return self.witnessed(write).await;
        }
        let rows = write.await?;
        if rows.is_empty() { Ok(rows) } else { self.witnessed(async { Ok(rows) }).await }
    }

    /// For a write that can be lost without harm, and yet is worth a write to a remote.
    pub(crate) async fn kept<T>(
        &self,
        write: impl Future<Output = Result<T, Unavailable>>,
    ) -> Result<T, Unavailable> {
        if self.is_remote() { self.witnessed(write).await } else { write.await }
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.keeper, Keeper::Remote(_))
    }

    /// Why this process cannot go on with the ledger, if it cannot.
    pub fn halt(&self) -> Option<Halt> {
        self.halt.borrow().clone()
    }

    pub async fn halted(&self) {
        let _ = self.halt.subscribe().wait_for(Option::is_some).await;
    }
}

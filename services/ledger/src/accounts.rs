//! Stored accounts and their grants. Secrets come and go sealed, and the ledger has no key.

use pubtx_contract::Time;
use pubtx_engine::{LaneId, Unavailable};
use sea_orm::StatementBuilder;

use crate::keeper::Keeper;
use crate::queries::accounts;
use crate::{AccountRow, GrantRow, Ledger};

/// Every part that is set must match.
#[derive(Clone, Copy, Default)]
pub struct AccountFilter<'a> {
    pub provider: &'a str,
    pub owner: Option<&'a str>,
    pub is_refused: Option<bool>,
    pub refused_since: Option<Time>,
    /// In any case.
    pub name_part: Option<&'a str>,
}

#[derive(Clone, Copy)]
pub enum SealedIn<'a> {
    Accounts { provider: &'a str },
    Grants,
}

/// One value under another key.
pub struct Resealed {
    /// An account's name, or a grant's origin.
    pub key: String,
    pub old: Vec<u8>,
    pub new: Vec<u8>,
}

impl AccountRow {
    pub fn id(&self) -> LaneId {
        LaneId { provider: self.provider.clone(), account: self.account.clone() }
    }
}

impl Ledger {
    async fn changes_a_row(&self, change: &impl StatementBuilder) -> Result<bool, Unavailable> {
        Ok(!self.witnessed(self.control.raw_rows(change)).await?.is_empty())
    }

    pub async fn account(&self, id: &LaneId) -> Result<Option<AccountRow>, Unavailable> {
        Ok(self.reader.find(accounts::named(id)).await?.pop())
    }

    /// Adds the account, or gives the one at `version` its secret. False if the ledger has something else by now.
    pub async fn put_account(&self, account: AccountRow, version: Option<i64>) -> Result<bool, Unavailable> {
        match version {
            None => self.changes_a_row(&accounts::add(account)).await,
            Some(version) => self.changes_a_row(&accounts::replace_secret(account, version)).await,
        }
    }

    /// False if the account is no longer at `version`.
    pub async fn delete_account(&self, id: &LaneId, version: i64) -> Result<bool, Unavailable> {
        self.changes_a_row(&accounts::delete(id, version)).await
    }

    /// Does nothing once the account has a newer secret.
    pub async fn set_refusal(
        &self,
        id: &LaneId,
        version: i64,
        refusal: Option<&str>,
    ) -> Result<(), Unavailable> {
        self.kept(self.control.run(&accounts::set_refusal(self.dialect(), id, version, refusal))).await
    }

    /// By name.
    pub async fn accounts(
        &self,
        filter: &AccountFilter<'_>,
        after: &str,
        limit: usize,
    ) -> Result<Vec<AccountRow>, Unavailable> {
        self.reader.find(accounts::page(filter, after, limit)).await
    }

    pub async fn count_accounts(&self, filter: &AccountFilter<'_>) -> Result<i64, Unavailable> {
        self.reader.value(&accounts::count(filter)).await
    }

    pub async fn all_accounts(&self, after: &LaneId, limit: usize) -> Result<Vec<AccountRow>, Unavailable> {
        self.reader.find(accounts::all_after(after, limit)).await
    }

    pub async fn grant(&self, origin: &str) -> Result<Option<GrantRow>, Unavailable> {
        Ok(self.reader.find(accounts::grant(origin)).await?.pop())
    }

    pub async fn all_grants(&self, after: &str, limit: usize) -> Result<Vec<GrantRow>, Unavailable> {
        self.reader.find(accounts::grants_after(after, limit)).await
    }

    /// False unless the grant was still at `version`, which is 0 for one that is not there.
    pub async fn put_grant(&self, grant: GrantRow, version: i64) -> Result<bool, Unavailable> {
        if let Keeper::Remote(mirror) = &self.keeper {
            // The next run takes any claim of a refresh for a dead one's.
            mirror.keep_lease();
        }
        match version {
            0 => self.changes_a_row(&accounts::add_grant(grant)).await,
            _ => self.changes_a_row(&accounts::replace_grant(grant, version)).await,
        }
    }

    /// Erases the tokens of a secret that was replaced or deleted, unless another of its owner's accounts has it.
    pub async fn erase_grant(&self, former: &AccountRow) -> Result<(), Unavailable> {
        let Some(origin) = &former.origin else { return Ok(()) };
        let (unspent, spent) = accounts::erase_grant(self.dialect(), origin, &former.owner);
        self.control.run(&unspent).await?;
        self.witnessed(self.control.run(&spent)).await
    }

    /// With no rows it still has a remote ledger written, and so sealed, anew.
    pub async fn reseal(&self, place: SealedIn<'_>, rows: Vec<Resealed>) -> Result<(), Unavailable> {
        if rows.is_empty() {
            self.kept(async { Ok(()) }).await
        } else {
            self.witnessed(self.control.run(&accounts::reseal(self.dialect(), place, rows))).await
        }
    }
}

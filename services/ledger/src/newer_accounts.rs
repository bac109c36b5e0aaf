//! After a restore: the stored accounts and tokens of the ledger that was replaced are the ones that hold.

use pubtx_engine::{LaneId, Unavailable};

use crate::database::Database;
use crate::entities::{account, grant};
use crate::queries::{accounts, controls};
use crate::{AccountRow, Ledger};

const PAGE: usize = 500;

impl Ledger {
    /// What was changed here after the newer ledger's last word stays, since a replica may have run meanwhile.
    pub(crate) async fn take_in_accounts(&self, newer: &Database) -> Result<(), Unavailable> {
        let (_, last_word): (Option<i64>, Option<i64>) = newer.value(&controls::signs_of_life()).await?;
        let mut after = LaneId::default();
        loop {
            let ours = self.all_accounts(&after, PAGE).await?;
            for row in ours.iter().filter(|row| Some(row.updated_at) < last_word) {
                if newer.find(accounts::named(&row.id())).await?.is_empty() {
                    self.delete_account(&row.id(), row.version).await?;
                }
            }
            let Some(last) = ours.last() else { break };
            after = last.id();
        }
        after = LaneId::default();
        loop {
            let theirs = newer.find(accounts::all_after(&after, PAGE)).await?;
            let Some(last) = theirs.last().map(AccountRow::id) else { break };
            after = last;
            let mut later = Vec::new();
            for row in theirs {
                if self.account(&row.id()).await?.is_none_or(|ours| ours.updated_at < row.updated_at) {
                    later.push(row);
                }
            }
            if !later.is_empty() {
                self.control.run(&accounts::overwrite::<account::Entity>(later)).await?;
            }
        }
        let mut after = String::new();
        loop {
            let theirs = newer.find(accounts::grants_after(&after, PAGE)).await?;
            let Some(last) = theirs.last() else { return Ok(()) };
            after.clone_from(&last.origin);
            let mut later = Vec::new();
            for row in theirs {
                if self.grant(&row.origin).await?.is_none_or(|ours| ours.updated_at < row.updated_at) {
                    later.push(row);
                }
            }
            if !later.is_empty() {
                self.control.run(&accounts::overwrite::<grant::Entity>(later)).await?;
            }
        }
    }
}

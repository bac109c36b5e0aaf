//! Pausing and resuming accounts.

use pubtx_engine::{ALL_STORED, LaneId};
use pubtx_proto as pb;
use tonic::Status;

use super::errors::{invalid, unavailable};
use super::{Api, check, require_actor_at};
use crate::callers::Caller;

/// The account to log: its name, or `*` for several. `None` if there is none.
fn named(accounts: &[String]) -> Option<&str> {
    accounts.first().map(|first| if accounts.len() == 1 { first.as_str() } else { "*" })
}

fn borrowed(accounts: &[String]) -> Vec<&str> {
    accounts.iter().map(String::as_str).collect()
}

impl Api {
    pub async fn pause(
        &self,
        caller: &Caller,
        request: pb::PauseAccountsRequest,
    ) -> Result<pb::PauseAccountsResponse, Status> {
        require_actor_at(caller, &request.provider)?;
        check::note(&request.note)?;
        let (provider, accounts) =
            (&request.provider, self.meant(&request.provider, &request.target_account, Vec::new()).await?);
        let target_accounts = self
            .ledger
            .pause(provider, &borrowed(&accounts), &caller.name, &request.note)
            .await
            .map_err(unavailable)?;
        if let Some(account) = named(&target_accounts) {
            tracing::warn!(provider, account, accounts = target_accounts.len(), by = caller.name, "paused");
        }
        self.engine.refresh_all().await.map_err(unavailable)?;
        Ok(pb::PauseAccountsResponse { target_accounts })
    }

    pub async fn resume(
        &self,
        caller: &Caller,
        request: pb::ResumeAccountsRequest,
    ) -> Result<pb::ResumeAccountsResponse, Status> {
        require_actor_at(caller, &request.provider)?;
        check::text("note", &request.note)?;
        let (provider, pauses) = (&request.provider, self.ledger.open_pauses().await.map_err(unavailable)?);
        // A paused account can be resumed after it was deleted, too.
        let paused = pauses
            .into_iter()
            .filter(|pause| pause.lane.provider == *provider)
            .map(|pause| pause.lane.account);
        let accounts = self.meant(provider, &request.target_account, paused.collect()).await?;
        let target_accounts = self
            .ledger
            .resume(provider, &borrowed(&accounts), &caller.name, &request.note)
            .await
            .map_err(unavailable)?;
        if let Some(account) = named(&target_accounts) {
            tracing::info!(provider, account, accounts = target_accounts.len(), by = caller.name, "resumed");
        }
        self.engine.refresh().await.map_err(unavailable)?;
        Ok(pb::ResumeAccountsResponse { target_accounts })
    }

    /// The accounts that a request names. An empty `account` means all of the provider's, and those in `more`.
    async fn meant(
        &self,
        provider: &str,
        account: &str,
        mut more: Vec<String>,
    ) -> Result<Vec<String>, Status> {
        check::required("provider", provider)?;
        check::id("target_account", account)?;
        let config = self.config();
        more.extend(config.pausable(config.provider(provider)?).map(str::to_owned));
        if account.is_empty() {
            return Ok(more);
        }
        let id = LaneId { provider: provider.to_owned(), account: account.to_owned() };
        if more.contains(&id.account)
            || (account != ALL_STORED && self.engine.load_account(&id).await.map_err(unavailable)?.is_some())
        {
            return Ok(vec![id.account]);
        }
        Err(invalid("target_account", format!("{account:?} is not an account of this provider")))
    }
}

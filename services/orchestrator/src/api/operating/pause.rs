//! Pausing and resuming accounts.

use std::sync::Arc;

use pubtx_contract::fingerprint;
use pubtx_engine::{ALL_STORED, LaneId};
use pubtx_ledger::OpenPause;
use pubtx_proto as pb;
use tonic::Status;

use crate::api::errors::{invalid, unavailable, version_changed};
use crate::api::{Api, check, require_actor_at, wire};
use crate::callers::Caller;
use crate::config::Config;

/// The account to log: its name, or `*` for several. `None` if there is none.
fn named(accounts: &[String]) -> Option<&str> {
    accounts.first().map(|first| if accounts.len() == 1 { first.as_str() } else { "*" })
}

fn borrowed(accounts: &[String]) -> Vec<&str> {
    accounts.iter().map(String::as_str).collect()
}

/// Differs after every pause and resume at the provider, and is never zero.
pub(super) fn pause_version(pauses: &[OpenPause], provider: &str) -> i64 {
    let own = pauses.iter().filter(|pause| pause.lane.provider == provider);
    let each =
        own.map(|pause| fingerprint([pause.lane.account.as_bytes(), &pause.since.as_millis().to_be_bytes()]));
    // Short enough to be a number in JSON.
    (each.fold(0, u64::wrapping_add) >> 12 | 1).cast_signed()
}

/// `expected` is zero if the caller has looked at no page.
fn require_version(pauses: &[OpenPause], provider: &str, expected: i64) -> Result<(), Status> {
    let version = pause_version(pauses, provider);
    if expected == 0 || expected == version {
        Ok(())
    } else {
        Err(version_changed("what is paused", version))
    }
}

impl Config {
    /// Whether the name is that of one stored account, if of any.
    pub(super) fn is_stored(&self, provider: &str, account: &str) -> bool {
        let mut configured = self.providers.get(provider).into_iter().flat_map(|provider| &provider.accounts);
        account != ALL_STORED && configured.all(|one| one.id.account != account)
    }
}

/// The open pauses that an operator may see. Unlike a status, it leaves none out.
pub(crate) struct OpenPauses {
    pub all: Vec<pb::AccountStatus>,
    config: Arc<Config>,
}

impl OpenPauses {
    /// The pause that stops this account: its own, or else that of all stored accounts.
    pub fn over(&self, provider: &str, account: &str) -> Option<&pb::AccountStatus> {
        let of =
            |name: &str| self.all.iter().find(|one| one.provider == provider && one.target_account == name);
        of(account).or_else(|| of(ALL_STORED).filter(|_| self.config.is_stored(provider, account)))
    }

    fn of(open: &[OpenPause], caller: &Caller, config: Arc<Config>) -> Self {
        let status = |pause: &OpenPause| pb::AccountStatus {
            provider: pause.lane.provider.clone(),
            target_account: pause.lane.account.clone(),
            pause_time: Some(wire::timestamp(pause.since)),
            paused_by: pause.by.clone(),
            pause_note: pause.note.clone(),
            ..Default::default()
        };
        Self {
            all: open.iter().filter(|pause| caller.oversees(&pause.lane.provider)).map(status).collect(),
            config,
        }
    }
}

impl Api {
    pub async fn pauses(&self, caller: &Caller) -> Result<OpenPauses, Status> {
        Ok(OpenPauses::of(&self.ledger.open_pauses().await.map_err(unavailable)?, caller, self.config()))
    }

    /// For someone about to pause or resume an account: the provider's pauses, and their version. It fails where both
    /// calls would.
    pub async fn pauses_to_change(
        &self,
        caller: &Caller,
        provider: &str,
        account: &str,
    ) -> Result<(OpenPauses, i64), Status> {
        require_actor_at(caller, provider)?;
        let mut open = self.ledger.open_pauses().await.map_err(unavailable)?;
        open.retain(|pause| pause.lane.provider == provider);
        let paused = Vec::from_iter(open.iter().map(|pause| pause.lane.account.clone()));
        self.meant(provider, account, paused).await?;
        Ok((OpenPauses::of(&open, caller, self.config()), pause_version(&open, provider)))
    }

    pub async fn pause(
        &self,
        caller: &Caller,
        request: pb::PauseAccountsRequest,
    ) -> Result<pb::PauseAccountsResponse, Status> {
        require_actor_at(caller, &request.provider)?;
        check::note(&request.note)?;
        let (provider, accounts) =
            (&request.provider, self.meant(&request.provider, &request.target_account, Vec::new()).await?);
        let pauses = self.ledger.open_pauses().await.map_err(unavailable)?;
        let is_own = |pause: &&OpenPause| {
            pause.lane.provider == *provider && pause.by == caller.name && pause.note == request.note
        };
        let is_repeat = pauses.iter().filter(is_own).any(|pause| accounts.contains(&pause.lane.account));
        if !is_repeat {
            require_version(&pauses, provider, request.expected_version)?;
        }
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
        let own = pauses.iter().filter(|pause| pause.lane.provider == *provider);
        let paused = Vec::from_iter(own.map(|pause| pause.lane.account.clone()));
        let accounts = self.meant(provider, &request.target_account, paused.clone()).await?;
        // A repeat finds nothing left to resume.
        if paused.iter().any(|account| accounts.contains(account)) {
            require_version(&pauses, provider, request.expected_version)?;
        }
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

//! Putting and deleting stored accounts.

use std::sync::Arc;

use futures_util::future::join_all;
use pubtx_config::{Secret, as_pasted};

use pubtx_engine::{InterventionError, LaneId, RecordPage};
use pubtx_ledger::{AccountRow, Filter, Order, Seal};
use pubtx_machine::{Action, Actor, Authority, Observation};
use pubtx_proto as pb;
use tonic::Status;

use crate::api::errors::{ErrorReason, invalid, not_permitted, overloaded, unavailable};
use crate::api::{Api, check, held_at};
use crate::callers::Caller;
use crate::config::{Config, NAME_RULE, ProviderConfig, is_name};
use crate::sealing::Keys;
use crate::setup::vault;

const MAX_SECRET_BYTES: usize = 16 << 10;
/// How often a put or a delete starts over when another call has changed the same account.
const TRIES: usize = 16;
const RESUMED_AT_ONCE: usize = 64;

pub(in crate::api) fn account_not_found() -> Status {
    ErrorReason::AccountNotFound.status("there is no such account, or it is another caller's", [])
}

pub(in crate::api) fn lane(provider: String, account: String) -> Result<LaneId, Status> {
    check::required("provider", &provider)?;
    check::required("target_account", &account)?;
    Ok(LaneId { provider, account })
}

impl Config {
    pub(in crate::api) fn provider(&self, name: &str) -> Result<&ProviderConfig, Status> {
        self.providers.get(name).ok_or_else(|| invalid("provider", format!("{name:?} is not configured")))
    }

    pub(in crate::api) fn required_keys(&self) -> Result<&Arc<Keys>, Status> {
        let missing = || {
            ErrorReason::SecretsNotConfigured
                .status("this server has no [secrets], so it stores no account", [])
        };
        self.keys.as_ref().ok_or_else(missing)
    }

    fn require_manager(&self, caller: &Caller, id: &LaneId) -> Result<&ProviderConfig, Status> {
        let refusal = || not_permitted(&caller.name, "manage", &id.provider, &id.account);
        if !caller.manages(&id.provider) {
            return Err(refusal());
        }
        let provider = self.provider(&id.provider)?;
        if provider.accounts.iter().any(|account| account.id == *id) { Err(refusal()) } else { Ok(provider) }
    }
}

fn secret<'a>(provider: &ProviderConfig, text: &'a str) -> Result<&'a str, Status> {
    match text.len() {
        0 if !provider.provider.needs_secret() => Ok(text),
        ..=MAX_SECRET_BYTES => as_pasted(text).map_err(|problem| invalid("secret", problem)),
        _ => Err(invalid("secret", "is longer than 16 KiB")),
    }
}

impl Api {
    /// `None` if no account has the name. Another caller's account is refused.
    async fn own_account(&self, caller: &Caller, id: &LaneId) -> Result<Option<AccountRow>, Status> {
        match self.ledger.account(id).await.map_err(unavailable)? {
            Some(row) if row.owner != caller.scope => {
                Err(not_permitted(&caller.name, "manage", &id.provider, &id.account))
            }
            row => Ok(row),
        }
    }

    pub async fn put_account(
        &self,
        caller: &Caller,
        request: pb::PutAccountRequest,
    ) -> Result<pb::PutAccountResponse, Status> {
        let (id, config) = (lane(request.provider, request.target_account)?, self.config());
        let (provider, keys) = (config.require_manager(caller, &id)?, config.required_keys()?);
        if !is_name(&id.account) {
            return Err(invalid("target_account", format!("is unfit: {NAME_RULE}")));
        }
        check::required("id", request.id.trim())?;
        check::text("base_url", &request.base_url)?;
        let (secret, now) = (secret(provider, &request.secret)?, self.engine.now().as_millis());
        let base_url = match request.base_url.trim() {
            "" => String::new(),
            own => provider.provider.at(own).map_err(|problem| invalid("base_url", problem))?.address(),
        };
        let mut row = AccountRow {
            provider: id.provider.clone(),
            account: id.account.clone(),
            owner: caller.scope.clone(),
            account_id: request.id.trim().to_owned(),
            origin: provider
                .provider
                .uses_refresh_tokens()
                .then(|| vault::origin(&id.provider, &base_url, secret)),
            base_url,
            sealed: Vec::new(),
            version: fastrand::i64(1..),
            refusal: None,
            refused_at: None,
            created_at: now,
            updated_at: now,
        };
        vault::adapter(provider, &row, Secret::fixed(secret))
            .map_err(|(field, problem)| invalid(field, problem))?;
        row.sealed = keys.seal(&vault::account_context(&row), secret.as_bytes()).ok_or_else(overloaded)?;

        let row = self
            .store_account(caller, row, |earlier| vault::secret_of(earlier, keys).as_deref() == Some(secret))
            .await?;
        if request.resume_held {
            self.resume_held(caller, &id).await?;
        }
        Ok(pb::PutAccountResponse { account: Some(self.view_account(row)) })
    }

    /// Gives the row that the ledger then has. The same secret again changes nothing.
    async fn store_account(
        &self,
        caller: &Caller,
        row: AccountRow,
        has_same_secret: impl Fn(&AccountRow) -> bool,
    ) -> Result<AccountRow, Status> {
        for _ in 0..TRIES {
            let earlier = self.own_account(caller, &row.id()).await?;
            if let Some(earlier) = &earlier {
                let fixed = [
                    ("id", earlier.account_id != row.account_id),
                    ("base_url", earlier.base_url != row.base_url),
                ];
                if let Some((field, _)) = fixed.into_iter().find(|(_, differs)| *differs) {
                    let message = format!(
                        "{field} cannot change while the account exists; delete it first, or use another name"
                    );
                    return Err(ErrorReason::AccountDiffers.status(message, [("field", field.to_owned())]));
                }
                if has_same_secret(earlier) {
                    return Ok(earlier.clone());
                }
            }
            if self
                .ledger
                .put_account(row.clone(), earlier.as_ref().map(|earlier| earlier.version))
                .await
                .map_err(unavailable)?
            {
                if let Some(earlier) = &earlier {
                    self.ledger.erase_grant(earlier).await.map_err(unavailable)?;
                }
                tracing::info!(
                    provider = row.provider,
                    account = row.account,
                    by = caller.name,
                    "an account has a new secret"
                );
                return Ok(AccountRow {
                    created_at: earlier.map_or(row.created_at, |earlier| earlier.created_at),
                    ..row
                });
            }
        }
        Err(overloaded())
    }

    /// Renews what the account holds as spent. The usual rules apply, so an intent that was accepted for another
    /// account id is held again.
    async fn resume_held(&self, caller: &Caller, id: &LaneId) -> Result<(), Status> {
        let filter = Filter { account: Some(id.account.clone()), ..held_at(&id.provider) };
        let by = Actor::new(&caller.name, Authority::Owner);
        let retry = Observation::Resolve {
            action: Action::Retry,
            by: by.clone(),
            note: "the account was put again".into(),
        };
        let mut cursor = None;
        loop {
            let RecordPage { records: mut held, next, .. } = self
                .ledger
                .record_page(&filter, Order::OldestFirst, cursor, RESUMED_AT_ONCE)
                .await
                .map_err(unavailable)?;
            let now = self.engine.now();
            held.retain(|record| {
                record.transaction.permits(&Action::Retry, &by, record.head.submitter(), now).is_ok()
            });
            for outcome in join_all(
                held.iter().map(|record| self.engine.intervene(record.id, &retry, Some(record.version))),
            )
            .await
            {
                if let Err(InterventionError::Unavailable(error)) = outcome {
                    return Err(unavailable(error));
                }
            }
            cursor = next;
            if cursor.is_none() {
                return Ok(());
            }
        }
    }

    pub async fn delete_account(
        &self,
        caller: &Caller,
        request: pb::DeleteAccountRequest,
    ) -> Result<pb::DeleteAccountResponse, Status> {
        let id = lane(request.provider, request.target_account)?;
        self.config().require_manager(caller, &id)?;
        for _ in 0..TRIES {
            let row = self.own_account(caller, &id).await?.ok_or_else(account_not_found)?;
            if self.ledger.delete_account(&id, row.version).await.map_err(unavailable)? {
                self.ledger.erase_grant(&row).await.map_err(unavailable)?;
                self.engine.load_account(&id).await.map_err(unavailable)?;
                tracing::info!(
                    provider = id.provider,
                    account = id.account,
                    by = caller.name,
                    "an account was deleted"
                );
                return Ok(pb::DeleteAccountResponse {});
            }
        }
        Err(overloaded())
    }
}

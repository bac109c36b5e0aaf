//! Stored accounts and grants: sealed on their way into the ledger, and opened on their way to the engine.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::SystemTime;

use async_trait::async_trait;
use pubtx_config::Secret;
use pubtx_contract::{Time, sha256_label};
use pubtx_engine::{Account, GrantStore, LaneId, Store, Stored, Unavailable, Vault};
use pubtx_http::HttpAdapter;
use pubtx_ledger::{AccountRow, GrantRow, Ledger, Seal};
use pubtx_machine::Grant;

use crate::config::ProviderConfig;
use crate::sealing::{Keys, context};

pub(crate) const UNOPENED: &str = "no key in [secrets] opens its secret";

pub(crate) struct LedgerVault {
    pub ledger: Arc<Ledger>,
    pub keys: Arc<Keys>,
    pub providers: BTreeMap<String, ProviderConfig>,
}

pub(crate) fn account_context(row: &AccountRow) -> Vec<u8> {
    context(&["account", &row.provider, &row.account, &row.account_id, &row.base_url, &row.owner])
}

pub(crate) fn grant_context(origin: &str) -> Vec<u8> {
    context(&["grant", origin])
}

/// Names the grant that descends from a secret. The account's name and owner are left out, so that changing
/// either does not bring a spent token back.
pub(crate) fn origin(provider: &str, base_url: &str, secret: &str) -> String {
    sha256_label(&context(&["origin", provider, base_url, secret]))
}

pub(crate) fn secret_of(row: &AccountRow, keys: &Keys) -> Option<String> {
    String::from_utf8(keys.open(&account_context(row), &row.sealed)?).ok()
}

/// Says which of a put's fields is at fault, and how.
pub(crate) fn adapter(
    provider: &ProviderConfig,
    row: &AccountRow,
    secret: Secret,
) -> Result<HttpAdapter, (&'static str, String)> {
    let server = match &*row.base_url {
        "" => provider.provider.clone(),
        own => provider.provider.at(own).map_err(|problem| ("base_url", problem.to_owned()))?,
    };
    HttpAdapter::new(server, &row.account_id, Some(secret))
        .map_err(|problem| ("secret", format!("cannot be used: {problem}")))
}

#[async_trait]
impl Vault for LedgerVault {
    async fn account(
        &self,
        id: &LaneId,
        known: Option<Arc<Account>>,
    ) -> Result<Option<Arc<Account>>, Unavailable> {
        let Some(provider) = self.providers.get(&id.provider) else { return Ok(None) };
        let Some(row) = self.ledger.account(id).await? else { return Ok(None) };
        if let Some(known) = known.filter(|known| known.version() == Some(row.version)) {
            if let Some(stored) = &known.stored {
                stored.needs_credential.store(row.refusal.is_some(), SeqCst);
            }
            return Ok(Some(known));
        }
        let secret = secret_of(&row, &self.keys)
            .map_or_else(|| Secret::missing(UNOPENED.into(), None), |secret| Secret::fixed(&secret));
        // If the config no longer allows the account, as with its base_url, it is given no secret. Its work is then
        // held.
        let adapter = adapter(provider, &row, secret).or_else(|(field, problem)| {
            HttpAdapter::new(
                provider.provider.clone(),
                &row.account_id,
                Some(Secret::missing(format!("its {field} {problem}"), None)),
            )
        });
        let AccountRow { owner, account_id, base_url, version, refusal, .. } = row;
        Ok(Some(Arc::new(Account {
            id: id.clone(),
            account_id,
            adapter: Arc::new(adapter.map_err(Unavailable)?),
            policy: provider.policy,
            approval: provider.approval.clone(),
            server: base_url.is_empty().then(|| provider.provider.server()),
            limits: provider.limits_of_stored(&id.account),
            stored: Some(Arc::new(Stored {
                owner,
                base_url,
                version,
                needs_credential: refusal.is_some().into(),
            })),
        })))
    }

    async fn set_refusal(&self, account: &Account, refusal: Option<&str>) -> Result<(), Unavailable> {
        let LaneId { provider, account: name } = &account.id;
        if let Some(refusal) = refusal {
            tracing::warn!(provider, account = name, refusal, "an account needs a credential");
        }
        self.ledger.set_refusal(&account.id, account.version().unwrap_or_default(), refusal).await
    }

    fn grant(&self, account: &Account, secret: &str) -> Arc<dyn GrantStore> {
        let origin = origin(&account.id.provider, account.base_url(), secret);
        Arc::new(SealedGrant {
            ledger: self.ledger.clone(),
            keys: self.keys.clone(),
            account: account.id.clone(),
            owner: account.owner().unwrap_or_default().to_owned(),
            origin,
        })
    }
}

struct SealedGrant {
    ledger: Arc<Ledger>,
    keys: Arc<Keys>,
    account: LaneId,
    owner: String,
    origin: String,
}

#[async_trait]
impl GrantStore for SealedGrant {
    async fn load(&self) -> Result<(i64, Option<Grant>), Unavailable> {
        let found = self.ledger.grant(&self.origin).await?;
        // No token is used before a remote ledger has it.
        self.ledger.flush().await?;
        let Some(row) = found else {
            return Ok((0, Some(Grant::default())));
        };
        // Another owner who puts the same refresh token after it was spent must not get the tokens that replaced
        // it.
        let sealed = row.sealed.filter(|_| row.owner == self.owner || row.is_spent == 0);
        let open =
            |sealed: Vec<u8>| Grant::from_stored(&self.keys.open(&grant_context(&self.origin), &sealed)?);
        Ok((row.version, sealed.map_or(Some(Grant::erased()), open)))
    }

    async fn replace(&self, version: i64, grant: &Grant) -> Result<bool, Unavailable> {
        let sealed = self.keys.seal(&grant_context(&self.origin), &grant.to_stored());
        let LaneId { provider, account } = self.account.clone();
        let row = GrantRow {
            origin: self.origin.clone(),
            provider,
            account,
            owner: self.owner.clone(),
            updated_at: Time::from(SystemTime::now()).as_millis(),
            version: fastrand::i64(2..),
            is_spent: grant.may_have_spent_its_secret().into(),
            sealed: Some(sealed.ok_or(Unavailable("the system has no randomness".into()))?),
        };
        let is_put = self.ledger.put_grant(row, version).await?;
        self.ledger.flush().await.map(|()| is_put)
    }
}

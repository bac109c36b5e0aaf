//! One account at a provider: its secret, and what its transactions share.

use std::sync::Arc;

use parking_lot::Mutex;
use pubtx_config::Secret;
use secrecy::{ExposeSecret, SecretString};

use crate::credential::{Credential, Problem};
use crate::facets::Handles;
use crate::provider::Provider;
use crate::shared_scan::SharedScans;
use crate::token_cache::TokenCache;
use crate::transport::Room;
use crate::whoami::Owners;

pub(crate) struct Account {
    pub provider: Arc<Provider>,
    /// What a read-back must show as the resource's account.
    pub id: String,
    pub secret: Secret,
    pub token: TokenCache,
    pub scans: SharedScans,
    pub owners: Owners,
    pub handles: Handles,
    pub room: Room,
    /// The latest secret and its credential. It is kept because parsing a private key takes longer than a request.
    credential: Mutex<Option<(Arc<SecretString>, Arc<Credential>)>>,
}

impl Account {
    pub fn new(provider: Arc<Provider>, id: &str, secret: Option<Secret>) -> Result<Self, String> {
        if provider.needs_secret() && secret.is_none() {
            return Err("the profile authenticates, so the account needs a secret".into());
        }
        let (account_id, server) = (id.to_owned(), provider.clone());
        let check = move |secret: &str| server.credential(&account_id, secret).map(drop);
        let secret = secret.unwrap_or_else(|| Secret::fixed(""));
        if let Ok(value) = secret.current() {
            check(value.expose_secret()).map_err(|problem| format!("the account {problem}"))?;
        }
        Ok(Self {
            provider,
            id: id.to_owned(),
            secret: secret.checked_by(check),
            token: TokenCache::default(),
            scans: SharedScans::default(),
            owners: Owners::default(),
            handles: Handles::default(),
            room: Room::default(),
            credential: Mutex::default(),
        })
    }

    pub fn credential(&self, secret: &Arc<SecretString>) -> Result<Arc<Credential>, Problem> {
        let mut latest = self.credential.lock();
        if let Some((_, credential)) =
            latest.as_ref().filter(|(known, _)| known.expose_secret() == secret.expose_secret())
        {
            return Ok(credential.clone());
        }
        let credential = self.provider.credential(&self.id, secret.expose_secret())?;
        Ok(latest.insert((secret.clone(), credential.into())).1.clone())
    }
}

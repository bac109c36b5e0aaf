//! What an adapter asks of the engine for an account: its access token, and to note what became of its secret.

use std::sync::atomic::Ordering::SeqCst;

use pubtx_contract::{AccessToken, NoToken, Span, TokenNeed};

use crate::{Account, Engine, TokenRequest};

/// Long, since a refresh that is given up on may cost the grant.
pub const REFRESH_TIMEOUT: Span = Span::seconds(20);

impl Engine {
    pub(crate) async fn access_token(
        &self,
        account: &Account,
        need: TokenNeed<'_>,
    ) -> Result<AccessToken, NoToken> {
        let vault = self
            .accounts
            .setup()
            .vault
            .clone()
            .ok_or(NoToken::Refused("the config has no [secrets]".into()))?;
        let clock = self.clock.clone();
        let request = TokenRequest {
            account: account.id.clone(),
            store: vault.grant(account, need.secret),
            refresher: need.refresher,
            secret: need.secret.to_owned(),
            refused: need.refused,
            claim: self.replica.0.cast_unsigned() << 32 | self.new_token() >> 32,
            is_alone: self.store.is_exclusive(),
            now: Box::new(move || clock.now()),
            timeout: REFRESH_TIMEOUT,
            grace: self.lease,
            draining: self.draining.clone(),
        };
        self.drivers
            .spawn(request.run())
            .await
            .unwrap_or(Err(NoToken::Unavailable("its task was stopped".into())))
    }

    /// A refusal of a replaced secret must not cause a hold: the put that lifts such holds has already run.
    pub(crate) async fn has_new_secret(&self, account: &Account) -> bool {
        account.stored.is_some()
            && matches!(self.load_account(&account.id).await, Ok(Some(now)) if now.version() != account.version())
    }

    /// Records that the provider refuses the secret, or takes it again. A failed write is repeated at the next answer.
    pub(crate) async fn note_refusal(&self, account: &Account, refusal: Option<&str>) {
        if let Some(stored) = &account.stored
            && stored.needs_credential.load(SeqCst) != refusal.is_some()
            && let Some(vault) = self.accounts.setup().vault.clone()
            && vault.set_refusal(account, refusal).await.is_ok()
        {
            stored.needs_credential.store(refusal.is_some(), SeqCst);
        }
    }
}

//! One account's OAuth2 access token or session. Requests that find it stale share one fetch.

use std::sync::Arc;
use std::time::{Duration, Instant};

use pubtx_contract::{Call, NoToken, Time, TokenNeed};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::Mutex;

use crate::credential::Credential;
use crate::provider::Provider;
use crate::refresh::HttpRefresher;
use crate::response::Response;
use crate::token_answer::{self, unavailable};

#[derive(Default)]
pub(crate) struct TokenCache {
    latest: parking_lot::Mutex<Option<Token>>,
    /// Until when the endpoint has asked to be left alone, and in what words.
    fetching: Mutex<Option<(Time, String)>>,
}

#[derive(Clone)]
struct Token {
    text: Arc<SecretString>,
    credential: Credential,
    secret: Arc<SecretString>,
    refresh_at: Instant,
    was_refused: bool,
}

/// What it takes to fetch a token.
pub(crate) struct TokenSource<'a> {
    pub provider: &'a Arc<Provider>,
    pub secret: &'a Arc<SecretString>,
    /// Made of `secret`.
    pub credential: &'a Credential,
}

impl TokenCache {
    pub async fn bearer(
        &self,
        grant: TokenSource<'_>,
        deadline: Instant,
        call: &dyn Call,
    ) -> Result<Credential, NoToken> {
        let bearer = async {
            let mut throttled = self.fetching.lock().await;
            let cached = self
                .latest
                .lock()
                .clone()
                .filter(|token| token.secret.expose_secret() == grant.secret.expose_secret());
            let token = match cached {
                Some(token) if !token.was_refused && Instant::now() < token.refresh_at => {
                    return Ok(token.credential.cached());
                }
                _ if let Some((until, detail)) =
                    throttled.clone().filter(|(until, _)| call.now() < *until) =>
                {
                    return Err(NoToken::Throttled(detail, until - call.now()));
                }
                stale => grant.fetch(stale.filter(|token| token.was_refused), deadline, call).await,
            };
            // The engine keeps a refresh's wait, for all replicas.
            if let (Err(NoToken::Throttled(detail, wait)), None) = (&token, &grant.provider.client) {
                *throttled = Some((call.now() + *wait, detail.clone()));
            }
            let token = token?;
            Ok(self.latest.lock().insert(token).credential.clone())
        };
        tokio::time::timeout_at(deadline.into(), bearer)
            .await
            .unwrap_or_else(|_| Err(unavailable("none came within the timeout")))
    }

    /// Drops a token that the provider refused, unless it has been replaced already.
    pub fn forget(&self, refused: &Credential) {
        if let Some(token) = &mut *self.latest.lock() {
            token.was_refused |= token.credential.is_same(refused);
        }
    }
}

impl TokenSource<'_> {
    async fn fetch(
        &self,
        refused: Option<Token>,
        deadline: Instant,
        call: &dyn Call,
    ) -> Result<Token, NoToken> {
        let Some(client) = self.provider.client.clone() else {
            return self.fetch_as_client(deadline, call).await;
        };
        let need = TokenNeed {
            secret: self.secret.expose_secret(),
            refused: refused.map(|token| token.text.expose_secret().to_owned()),
            refresher: Arc::new(HttpRefresher { provider: self.provider.clone(), client }),
        };
        let access = call.access_token(need).await?;
        let token = self.token(&access.token, (access.fresh_until - call.now()).bounded().to_std())?;
        Ok(if access.is_new { token } else { Token { credential: token.credential.cached(), ..token } })
    }

    /// By the profile's login, or by the client-credentials grant.
    async fn fetch_as_client(&self, deadline: Instant, call: &dyn Call) -> Result<Token, NoToken> {
        let refused = |problem| NoToken::Refused(format!("the account {problem}"));
        let (credential, login) =
            (self.credential.with_fresh_jwt().map_err(refused)?, self.credential.login());
        let request =
            match credential.login_request(&|endpoint, values| self.provider.request(endpoint, values)) {
                Some(request) => request.map_err(refused)?,
                None => self
                    .provider
                    .token_request("client_credentials", &[])
                    .ok_or_else(|| unavailable("there is no token_url"))?,
            };
        let response = self.provider.send(&credential, request, (deadline, &Default::default()), call).await;
        let wait_in = |response: &Response| self.provider.retry_after(response, call.now());
        let (issued, wait) = match response {
            Ok(response) => {
                (token_answer::issued(&response, login, wait_in(&response).is_some()), wait_in(&response))
            }
            Err(failure) => (Err(unavailable(&failure.detail)), failure.head.as_deref().and_then(wait_in)),
        };
        let (token, life) = issued.map_err(|no_token| match (no_token, wait) {
            (NoToken::Unavailable(detail) | NoToken::Refused(detail), Some(wait)) => {
                NoToken::Throttled(detail, wait)
            }
            (no_token, _) => no_token,
        })?;
        self.token(&token, life / 10 * 9)
    }

    fn token(&self, text: &str, fresh_for: Duration) -> Result<Token, NoToken> {
        Ok(Token {
            text: Arc::new(text.into()),
            credential: self.credential.with_token(text).map_err(|_| unavailable("it is not text"))?,
            secret: self.secret.clone(),
            refresh_at: Instant::now() + fresh_for,
            was_refused: false,
        })
    }
}

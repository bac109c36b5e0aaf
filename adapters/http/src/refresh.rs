//! The request that trades a refresh token in. When to make it, and keeping its answer, are the engine's part.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use pubtx_config::Secret;
use pubtx_contract::{Call, Refreshed, Refresher, Unmetered};
use secrecy::ExposeSecret;

use crate::credential::Credential;
use crate::pool::OAuthClient;
use crate::provider::Provider;
use crate::token_answer;

pub(crate) struct HttpRefresher {
    pub provider: Arc<Provider>,
    pub client: Arc<OAuthClient>,
}

#[async_trait]
impl Refresher for HttpRefresher {
    async fn refresh(&self, refresh_token: &str, deadline: Instant) -> Refreshed {
        let client = &self.client;
        let secret = match client.secret.as_ref().map(Secret::current).transpose() {
            Ok(secret) => secret,
            Err(problem) => return Refreshed::Refused(problem),
        };
        let secret = secret.as_deref().map(ExposeSecret::expose_secret);
        let mut fields = vec![("refresh_token", refresh_token)];
        let mut credential = match secret.filter(|_| !client.is_in_body) {
            Some(secret) => Credential::of_client(&client.id, secret).unwrap_or_default(),
            None => {
                fields.push(("client_id", &client.id));
                fields.extend(secret.map(|secret| ("client_secret", secret)));
                Credential::default()
            }
        };
        credential.scrubber.add(refresh_token);
        credential.scrubber.add(secret.unwrap_or_default());
        let Some(request) = self.provider.token_request("refresh_token", &fields) else {
            return Refreshed::Refused("the profile has no token_url".into());
        };
        let asked_at = Unmetered.now();
        let (refreshed, head) =
            match self.provider.send(&credential, request, (deadline, &Default::default()), &Unmetered).await
            {
                Ok(response) => (
                    token_answer::refreshed(&response, &client.revoked_errors, &credential.scrubber),
                    Some(response),
                ),
                Err(failure) => (
                    Refreshed::Unknown(format!("no OAuth2 token: {}", failure.detail)),
                    failure.head.map(|head| *head),
                ),
            };
        let now = Unmetered.now();
        match (refreshed, head.and_then(|head| self.provider.retry_after(&head, now))) {
            (Refreshed::Unknown(detail) | Refreshed::Refused(detail), Some(wait)) => {
                Refreshed::Throttled(detail, now + wait - asked_at)
            }
            (refreshed, _) => refreshed,
        }
    }
}

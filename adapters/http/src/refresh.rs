//! The request that trades a refresh token in. When to make it, and keeping its answer, are the engine's part.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use pubtx_config::Secret;
use pubtx_contract::{Json, Refreshed, Refresher, Span, Unmetered};
use secrecy::ExposeSecret;

use crate::credential::Credential;
use crate::provider::Provider;

/// The application that its users have given their grants to.
pub struct OAuthClient {
    pub id: String,
    /// `None` for a public client.
    pub secret: Option<Secret>,
    /// In place of HTTP Basic.
    pub is_in_body: bool,
    /// Error codes by which this provider, too, says that a refresh token is dead.
    pub revoked_errors: Vec<String>,
}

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
        let (secret, mut fields) =
            (secret.as_deref().map(ExposeSecret::expose_secret), vec![("refresh_token", refresh_token)]);
        let mut credential = match secret.filter(|_| !client.is_in_body) {
            Some(secret) => Credential::of_client(&client.id, secret).unwrap_or_default(),
            None => {
                fields.extend(
                    [("client_id", &*client.id)]
                        .into_iter()
                        .chain(secret.map(|secret| ("client_secret", secret))),
                );
                Credential::default()
            }
        };
        [refresh_token, secret.unwrap_or_default()]
            .into_iter()
            .for_each(|secret| credential.scrubber.add(secret));
        let Some(request) = self.provider.token_request("refresh_token", &fields) else {
            return Refreshed::Refused("the profile has no token_url".into());
        };
        let response = match self.provider.send(&credential, request, deadline, &Unmetered).await {
            Ok(response) => response,
            Err(failure) => return Refreshed::Unknown(format!("no OAuth2 token: {}", failure.detail)),
        };
        let text = |pointer| response.at(pointer).and_then(Json::scalar).filter(|text| !text.is_empty());
        let (access, successor) = (text("/access_token"), text("/refresh_token"));
        if response.is_success() && access.or(successor).is_some() {
            let life =
                text("/expires_in").and_then(|seconds| seconds.parse().ok()).filter(|seconds| *seconds > 0.0);
            let (access, successor) = (access.map(str::to_owned), successor.map(str::to_owned));
            return Refreshed::Granted {
                access,
                life: life.map(|life| Span::from_seconds_f64(life).bounded()),
                successor,
            };
        }
        // Only its code is quoted, since the rest may hold a token that no scrubber has seen.
        let code = text("/error").filter(|code| {
            code.len() <= 40 && code.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_')
        });
        let detail = credential.scrubber.clean(
            format!("the OAuth2 token endpoint answered {} {}", response.status, code.unwrap_or_default())
                .trim_end(),
        );
        match (response.status, code) {
            (429 | 500.., _) => Refreshed::Unknown(detail),
            (_, Some(code))
                if code == "invalid_grant" || client.revoked_errors.iter().any(|revoked| revoked == code) =>
            {
                Refreshed::Revoked(detail)
            }
            (400 | 401, _) | (200 | 403, Some(_)) => Refreshed::Refused(detail),
            _ => Refreshed::Unknown(detail),
        }
    }
}

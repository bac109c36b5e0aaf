//! Access tokens that come from a refresh token. The adapter makes the request, and the engine says when.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;

use crate::Span;

/// Trades a refresh token in, once, and never after `deadline`.
#[async_trait]
pub trait Refresher: Send + Sync {
    async fn refresh(&self, refresh_token: &str, deadline: Instant) -> Refreshed;
}

/// It holds secrets, so it has no `Debug`. Its details hold none.
#[derive(Clone)]
pub enum Refreshed {
    /// `life` is `None` if the provider does not say. A `successor` counts even without an access token.
    Granted { access: Option<String>, life: Option<Span>, successor: Option<String> },
    /// The grant is over, and only its user can give another.
    Revoked(String),
    /// Something else was refused, such as the client's own secret.
    Refused(String),
    /// No answer came, or one that says nothing.
    Unknown(String),
    /// The same, with a request to wait this long from when it was asked.
    Throttled(String, Span),
}

pub struct TokenNeed<'a> {
    /// The account's secret, from which every later refresh token descends.
    pub secret: &'a str,
    /// An access token that has met a 401.
    pub refused: Option<String>,
    pub refresher: Arc<dyn Refresher>,
}

#[derive(Clone)]
pub struct AccessToken {
    pub token: String,
    /// Until this time on the ledger's clock, it needs no refresh.
    pub fresh_until: crate::Time,
    /// It was fetched for this very need.
    pub is_new: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NoToken {
    Revoked(String),
    Refused(String),
    /// It may be there when asked again.
    Unavailable(String),
    /// It is not to be asked for again so soon.
    Throttled(String, Span),
}

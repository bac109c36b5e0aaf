//! Who is signed in.
//!
//! A session is a cookie, signed with the operator's own token or, for a person, with the client secret of
//! `[sign_in]`. So it works on every replica, and ends when that secret is rotated out. The ledger holds only those
//! that were ended early, by signing out.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use cookie::{Cookie, SameSite};
use data_encoding::HEXLOWER;
use pubtx_config::Secret;
use pubtx_contract::{Span, Time, fingerprint};
use ring::hmac;
use secrecy::ExposeSecret;
use subtle::ConstantTimeEq;

use super::guards::text;
use super::ticket::{Person, Ticket};
use super::{Console, layout};
use crate::callers::Caller;
use crate::gateway::may_reach;

pub(super) const COOKIE: &str = "pubtx_session";
pub(super) const LIFE: Span = Span::minutes(12 * 60);

/// A signed-in operator.
pub(super) struct Session {
    pub caller: Arc<Caller>,
    /// What this session's forms must carry.
    pub form_token: String,
    /// A fingerprint of its cookie, and when that expires. `None` where nobody signs in.
    pub cookie: Option<(u64, Time)>,
}

/// The address of the page that shows a submitted form as it was filled in.
#[derive(Clone)]
pub(super) struct FilledForm(pub String);

pub(super) fn is_same(one: &str, other: &str) -> bool {
    one.as_bytes().ct_eq(other.as_bytes()).into()
}

pub(super) fn sign(key: &str, purpose: &str, message: &str) -> String {
    let key = hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes());
    HEXLOWER.encode(hmac::sign(&key, [purpose, message].concat().as_bytes()).as_ref())
}

pub(super) fn read_cookie(headers: &HeaderMap, name: &str) -> Option<String> {
    let lines = headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
    lines
        .flat_map(Cookie::split_parse)
        .flatten()
        .find(|cookie| cookie.name() == name)
        .map(|cookie| cookie.value().to_owned())
}

impl Console {
    /// The value of a `Set-Cookie`.
    pub fn cookie(&self, headers: &HeaderMap, name: &'static str, value: String, life: Span) -> String {
        let is_https = text(headers, "x-forwarded-proto") == Some("https")
            || self.api.config().tls.is_some()
            || self
                .api
                .config()
                .sign_in
                .as_ref()
                .is_some_and(|sign_in| sign_in.console_url.starts_with("https:"));
        let life = cookie::time::Duration::milliseconds(life.as_millis());
        Cookie::build((name, value))
            .max_age(life)
            .path("/")
            .http_only(true)
            .same_site(SameSite::Lax)
            .secure(is_https)
            .to_string()
    }

    pub fn new_session(&self, key: &str, person: Option<&Person>) -> String {
        Ticket::issue(key, self.api.engine.now() + LIFE, person)
    }

    pub fn session(&self, headers: &HeaderMap) -> Option<Session> {
        let config = self.api.config();
        if let Some(caller) = config.callers.local() {
            return Some(Session { caller, form_token: sign(&self.local_key, "form", ""), cookie: None });
        }
        let cookie = read_cookie(headers, COOKIE)?;
        let ticket = Ticket::parse(&cookie).filter(|ticket| ticket.expires_at > self.api.engine.now())?;
        let under = |caller: &Arc<Caller>, secret: &Secret| {
            let key = secret.current().ok().filter(|key| ticket.is_signed_with(key.expose_secret()))?;
            Some(Session {
                caller: caller.clone(),
                form_token: sign(key.expose_secret(), "form", ticket.claims),
                cookie: Some((fingerprint([ticket.signature.as_bytes()]), ticket.expires_at)),
            })
        };
        if let Some(Person { name, groups }) = &ticket.person {
            let sign_in = config.sign_in.as_ref()?;
            return under(&sign_in.person(name, groups)?.into(), &sign_in.client_secret);
        }
        let mut operators = config.callers.all().filter(|caller| caller.is_operator && self.takes_tokens());
        operators.find_map(|caller| caller.tokens.iter().find_map(|token| under(caller, token)))
    }

    pub fn takes_tokens(&self) -> bool {
        self.api.config().sign_in.as_ref().is_none_or(|sign_in| sign_in.takes_tokens)
    }
}

impl FromRequestParts<Arc<Console>> for Session {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, console: &Arc<Console>) -> Result<Self, Response> {
        if !may_reach(&console.api, &parts.headers) {
            return Err(layout::dead_end(
                StatusCode::FORBIDDEN,
                "Wrong address",
                "With no callers configured, open the console as localhost.",
            ));
        }
        let session = console.session(&parts.headers).ok_or_else(|| to_sign_in(parts))?;
        let Some((cookie, _)) = session.cookie else { return Ok(session) };
        match console.api.ledger.is_signed_out(cookie).await {
            Ok(false) => Ok(session),
            Ok(true) => Err(to_sign_in(parts)),
            Err(_) => Err(layout::ledger_down(
                "The ledger is unavailable, so your session cannot be checked, and nothing was done.",
            )),
        }
    }
}

/// Signing in leads back to the page that was asked for, or to the one whose form was sent.
fn to_sign_in(parts: &Parts) -> Response {
    let (next, undone) = match parts.extensions.get() {
        Some(FilledForm(page)) => (page.as_str(), "1"),
        None => (parts.uri.path_and_query().map_or("/", |page| page.as_str()), ""),
    };
    Redirect::to(&layout::link("/sign-in", &[("next", next), ("undone", undone)])).into_response()
}

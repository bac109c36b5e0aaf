//! Signing in with a token, and signing out.

use axum::Form;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;
use pubtx_contract::Span;
use serde::Deserialize;

use super::session::{COOKIE, LIFE};
use super::{Console, Shared, layout};

/// In base64 this still fits the cookie of a sign-in at an issuer.
pub(super) const MAX_NEXT_BYTES: usize = 2800;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Asked {
    next: String,
    undone: String,
    token: String,
}

impl Asked {
    /// Only ever a page of the console.
    pub fn next(&self) -> &str {
        let is_own = self.next.starts_with('/')
            && !self.next.starts_with("//")
            && self.next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
        if is_own && self.next.len() <= MAX_NEXT_BYTES { &self.next } else { "/" }
    }

    pub fn leading_to(next: String) -> Self {
        Self { next, ..Self::default() }
    }
}

pub(super) fn page(console: &Console, status: StatusCode, asked: &Asked, problem: Option<&str>) -> Response {
    let content = html! {
        form.card.narrow method="post" action="/sign-in" {
            h1 { "Sign in" }
            @if !asked.undone.is_empty() {
                p.problem role="alert" { "Your session had ended, so what you submitted was not done. Sign in, and submit it again." }
                input type="hidden" name="undone" value="1";
            }
            @if let Some(problem) = problem { p.problem role="alert" { (problem) } }
            @if let Some(sign_in) = &console.api.config().sign_in {
                a.button autofocus href=(layout::link("/sign-in/start", &[("next", asked.next())])) {
                    "Continue with " (sign_in.issuer.split('/').nth(2).unwrap_or_default())
                }
            }
            @if console.takes_tokens() {
                input type="hidden" name="next" value=(asked.next());
                // A password manager files the token under this name.
                input hidden autocomplete="username" value="operator";
                label { "Operator token" input type="password" name="token" required autofocus autocomplete="current-password"; }
                button { "Sign in" }
            }
        }
    };
    layout::respond(status, layout::page("Sign in", None, false, content))
}

pub(super) async fn show(State(console): Shared, Query(asked): Query<Asked>) -> Response {
    page(&console, StatusCode::OK, &asked, None)
}

pub(super) async fn with_token(
    State(console): Shared,
    headers: HeaderMap,
    Form(asked): Form<Asked>,
) -> Response {
    let token = asked.token.trim();
    if !(console.takes_tokens()
        && console.api.config().callers.authenticate(Some(token)).is_some_and(|caller| caller.is_operator))
    {
        return page(&console, StatusCode::UNAUTHORIZED, &asked, Some("That is not an operator's token."));
    }
    let cookie = console.cookie(&headers, COOKIE, console.new_session(token, None), LIFE);
    ([(header::SET_COOKIE, cookie)], Redirect::to(asked.next())).into_response()
}

pub(super) async fn sign_out(State(console): Shared, headers: HeaderMap) -> Response {
    if let Some((cookie, expires_at)) = console.session(&headers).and_then(|session| session.cookie)
        && console.api.ledger.sign_out(cookie, expires_at).await.is_err()
    {
        return layout::ledger_down("The ledger is unavailable, so you are still signed in. Try again.");
    }
    (
        [(header::SET_COOKIE, console.cookie(&headers, COOKIE, String::new(), Span::ZERO))],
        Redirect::to("/sign-in"),
    )
        .into_response()
}

//! Signing in through OpenID Connect: the code flow, with PKCE. The browser keeps a random state in a cookie, and the
//! verifier and the nonce are derived from that, so any replica can finish what another has started.

use anyhow::{Context, bail, ensure};
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use data_encoding::BASE64URL_NOPAD;
use pubtx_contract::Span;
use ring::digest::{SHA256, digest};
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;
use url::form_urlencoded::{Serializer, byte_serialize};

use super::id_token::{self, Claims};
use super::session::{self, is_same, read_cookie, sign};
use super::sign_in::{self, Asked};
use super::ticket::Person;
use super::{Console, Shared};
use crate::config::SignIn;

const COOKIE: &str = "pubtx_sign_in";
const TIME_TO_SIGN_IN: Span = Span::minutes(15);
const MAX_ANSWER_BYTES: usize = 1 << 20;

#[derive(Deserialize)]
struct Discovery {
    issuer: String,
    authorization_endpoint: String,
    token_endpoint: String,
    jwks_uri: String,
    userinfo_endpoint: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Returned {
    code: String,
    state: String,
    error: String,
}

pub(super) async fn start(
    State(console): Shared,
    headers: HeaderMap,
    Query(asked): Query<Asked>,
) -> Response {
    let start = async {
        let (config, state) = (console.api.config(), crate::sealing::random_token()?);
        let sign_in = config.sign_in.as_ref().context("this server has no [sign_in]")?;
        let (secret, endpoint) = (secret_of(sign_in)?, discover(sign_in).await?.authorization_endpoint);
        let challenge =
            BASE64URL_NOPAD.encode(digest(&SHA256, sign(&secret, "verifier", &state).as_bytes()).as_ref());
        let parameters = [
            ("response_type", "code"),
            ("client_id", &sign_in.client_id),
            ("redirect_uri", &redirect_uri(sign_in)),
            ("scope", &sign_in.scopes),
            ("state", &state),
            ("nonce", &sign(&secret, "nonce", &state)),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
        ];
        let url = Url::parse_with_params(&endpoint, parameters)?;
        let kept = format!("{state}.{}", BASE64URL_NOPAD.encode(asked.next().as_bytes()));
        anyhow::Ok(
            (
                [(header::SET_COOKIE, console.cookie(&headers, COOKIE, kept, TIME_TO_SIGN_IN))],
                Redirect::to(url.as_str()),
            )
                .into_response(),
        )
    };
    start.await.unwrap_or_else(|cause| failed(&console, &asked, &cause))
}

pub(super) async fn finish(
    State(console): Shared,
    headers: HeaderMap,
    Query(returned): Query<Returned>,
) -> Response {
    let kept = read_cookie(&headers, COOKIE).unwrap_or_default();
    let (state, next) = kept.split_once('.').unwrap_or_default();
    let asked = Asked::leading_to(
        BASE64URL_NOPAD
            .decode(next.as_bytes())
            .ok()
            .and_then(|next| String::from_utf8(next).ok())
            .unwrap_or_default(),
    );
    let finish = async {
        let config = console.api.config();
        let sign_in = config.sign_in.as_ref().context("this server has no [sign_in]")?;
        ensure!(
            !state.is_empty() && is_same(state, &returned.state),
            "it was not started in this browser, or took too long"
        );
        ensure!(returned.error.is_empty(), "the issuer said {:?}", returned.error);
        let person = person_in(sign_in, &claims(sign_in, &returned.code, state).await?)?;
        ensure!(sign_in.person(&person.name, &person.groups).is_some(), "{} has no role here", person.name);
        tracing::info!(name = person.name, "signed in");
        let session = console.cookie(
            &headers,
            session::COOKIE,
            console.new_session(&secret_of(sign_in)?, Some(&person)),
            session::LIFE,
        );
        let cookies = [session, console.cookie(&headers, COOKIE, String::new(), Span::ZERO)]
            .map(|cookie| (header::SET_COOKIE, cookie));
        Ok((AppendHeaders(cookies), Redirect::to(asked.next())).into_response())
    };
    finish.await.unwrap_or_else(|cause| failed(&console, &asked, &cause))
}

/// The deeper causes go to the log alone, since they can name hosts.
fn failed(console: &Console, asked: &Asked, cause: &anyhow::Error) -> Response {
    tracing::warn!(cause = format!("{cause:#}"), "a sign-in failed");
    sign_in::page(console, StatusCode::UNAUTHORIZED, asked, Some(&format!("You are not signed in: {cause}.")))
}

fn secret_of(sign_in: &SignIn) -> anyhow::Result<String> {
    Ok(sign_in
        .client_secret
        .current()
        .ok()
        .context("the client secret cannot be read")?
        .expose_secret()
        .to_owned())
}

fn redirect_uri(sign_in: &SignIn) -> String {
    format!("{}/sign-in/callback", sign_in.console_url)
}

async fn fetch<T: DeserializeOwned>(request: reqwest::RequestBuilder) -> anyhow::Result<T> {
    let (mut response, mut body) = (request.send().await?.error_for_status()?, Vec::new());
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        ensure!(body.len() <= MAX_ANSWER_BYTES, "its answer is larger than 1 MiB");
    }
    Ok(serde_json::from_slice(&body)?)
}

async fn discover(sign_in: &SignIn) -> anyhow::Result<Discovery> {
    let asked = fetch::<Discovery>(
        sign_in.client.get(format!("{}/.well-known/openid-configuration", sign_in.issuer)),
    )
    .await;
    let found = asked.context("the issuer did not describe itself")?;
    ensure!(
        found.issuer.trim_end_matches('/') == sign_in.issuer,
        "the issuer calls itself {:?}, which is not what the config says",
        found.issuer
    );
    Ok(found)
}

/// Trades the code in, and checks the ID token.
async fn claims(sign_in: &SignIn, code: &str, state: &str) -> anyhow::Result<Claims> {
    #[derive(Deserialize)]
    struct Tokens {
        id_token: String,
        #[serde(default)]
        access_token: String,
    }
    let (issuer, secret) = (discover(sign_in).await?, secret_of(sign_in)?);
    let fields = [
        ("grant_type", "authorization_code"),
        ("code", code),
        ("redirect_uri", &redirect_uri(sign_in)),
        ("code_verifier", &sign(&secret, "verifier", state)),
    ];
    let [id, password] =
        [&sign_in.client_id, &secret].map(|text| byte_serialize(text.as_bytes()).collect::<String>());
    let trade = sign_in
        .client
        .post(&issuer.token_endpoint)
        .basic_auth(id, Some(password))
        .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
    let trade = trade.body(Serializer::new(String::new()).extend_pairs(fields).finish());
    let tokens: Tokens =
        fetch(trade).await.context("the issuer did not take the code, or the client secret")?;
    let keys =
        fetch(sign_in.client.get(&issuer.jwks_uri)).await.context("the issuer did not give its keys")?;
    let mut claims = id_token::verify(&tokens.id_token, keys, &issuer.issuer, &sign_in.client_id)
        .context("the issuer's ID token is not valid")?;
    ensure!(
        claims.get("nonce").and_then(Value::as_str) == Some(&sign(&secret, "nonce", state)),
        "the ID token is of another sign-in"
    );
    // Some issuers keep names and groups out of the token.
    let lacks_some =
        [&sign_in.name_claim, &sign_in.groups_claim].iter().any(|name| !claims.contains_key(*name));
    let may_be_unverified = sign_in.name_claim == "email" && !claims.contains_key("email_verified");
    if let Some(endpoint) = issuer.userinfo_endpoint.filter(|_| lacks_some || may_be_unverified) {
        let more = fetch::<Claims>(sign_in.client.get(endpoint).bearer_auth(tokens.access_token)).await;
        let more = more.ok().filter(|more| more.get("sub") == claims.get("sub"));
        // Its word on an address counts only for the address that the token has.
        let more = more.filter(|more| {
            !may_be_unverified || claims.get("email").is_none_or(|email| more.get("email") == Some(email))
        });
        claims = more.into_iter().flatten().chain(claims).collect();
    }
    Ok(claims)
}

fn person_in(sign_in: &SignIn, claims: &Claims) -> anyhow::Result<Person> {
    let name = claims
        .get(&sign_in.name_claim)
        .and_then(Value::as_str)
        .filter(|name| pubtx_contract::is_usable_id(name));
    let Some(name) = name else {
        bail!("the issuer gave no {:?}; see name_claim and scopes", sign_in.name_claim)
    };
    // An issuer may let people enter any address, so an unverified one must not give a role.
    let is_verified =
        claims.get("email_verified").is_some_and(|verified| *verified == true || *verified == "true");
    ensure!(
        sign_in.name_claim != "email" || is_verified,
        "the issuer does not say that it has verified {name}"
    );
    let groups = claims
        .get(&sign_in.groups_claim)
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .filter_map(Value::as_str);
    Ok(Person {
        name: name.to_owned(),
        groups: groups.filter(|group| sign_in.knows(group)).map(str::to_owned).collect(),
    })
}

//! Seeded property tests of what a browser sends, and of ID tokens.

use axum::extract::FromRequestParts;
use axum::http::{HeaderMap, HeaderValue, Request, header};
use data_encoding::{BASE64URL_NOPAD, HEXLOWER};
use futures_util::FutureExt;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use pubtx_contract::Time;
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::{Value, json};
use url::Url;

use super::form::Fields;
use super::session::{COOKIE, read_cookie};
use super::sign_in::Asked;
use super::ticket::{Person, Ticket};
use super::{id_token, layout};

fn session_among(cookies: &[String]) -> Option<String> {
    let line = HeaderValue::from_str(&cookies.join("; ")).unwrap();
    read_cookie(&HeaderMap::from_iter([(header::COOKIE, line)]), COOKIE)
}

/// `text`, which is ASCII, with one character replaced by `patch`.
fn damaged(text: &str, place: Index, patch: &str) -> String {
    let place = place.index(text.len());
    [&text[..place], patch, &text[place + 1..]].concat()
}

/// An ID token, and the keys that its issuer publishes.
fn signed(claims: &Value) -> (String, Value) {
    // RFC 8410's PKCS #8 wrapping, then the key's 32 bytes.
    let private = [HEXLOWER.decode(b"302e020100300506032b657004220420").unwrap(), vec![7; 32]].concat();
    let pair = Ed25519KeyPair::from_pkcs8_maybe_unchecked(&private).unwrap();
    let (key, public) =
        (EncodingKey::from_ed_der(&private), BASE64URL_NOPAD.encode(pair.public_key().as_ref()));
    let keys = json!({ "keys": [{ "kty": "new" }, { "kty": "OKP", "crv": "Ed25519", "x": public }] });
    (jsonwebtoken::encode(&Header::new(Algorithm::EdDSA), claims, &key).unwrap(), keys)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_session_is_found_among_any_other_cookies(
        others in prop::collection::vec(r#"(xpubtx_session|pubtx_sessions|[a-z]{0,4})(=[a-z=%"]{0,6})?"#, 0..4),
        value in "[0-9A-Za-z~._-]{1,30}",
        place: Index,
    ) {
        prop_assert!(session_among(&others).is_none());
        let mut cookies = others.clone();
        cookies.insert(place.index(others.len() + 1), format!("{COOKIE}={value}"));
        prop_assert_eq!(session_among(&cookies), Some(value));
    }

    #[test]
    fn signing_in_leads_only_to_the_console(next in r"(/|\\|\t|\.\.|:|@|https:|other\.example|é| ){0,6}") {
        let console = Url::parse("https://console.example/sign-in").unwrap();
        let target = console.join(Asked::leading_to(next).next()).unwrap();
        prop_assert_eq!(target.origin(), console.origin());
    }

    #[test]
    fn a_field_comes_back_from_a_link_as_it_was_typed(typed in r"(?s)(.|[&=%+# ]|%20){0,8}") {
        let link = layout::link("/search", &[("q", typed.as_str()), ("last", "1")]);
        let (mut parts, ()) = Request::get(link).body(()).unwrap().into_parts();
        let fields = Fields::from_request_parts(&mut parts, &()).now_or_never().unwrap().unwrap();
        prop_assert_eq!((fields.get("q"), fields.get("last")), (typed.trim(), "1"));
    }

    #[test]
    fn a_session_cookie_counts_only_as_it_was_issued(
        expiry in 0..1_i64 << 48,
        person in prop::option::of(("(?s).{0,8}", prop::collection::vec("[.~a-z]{0,4}", 0..3))),
        place: Index,
        patch in "[.~+0-9A-Fa-fé]{0,2}",
    ) {
        let (expires_at, person) = (Time::from_millis(expiry), person.map(|(name, groups)| Person { name, groups }));
        let cookie = Ticket::issue("key", expires_at, person.as_ref());
        let ticket = Ticket::parse(&cookie).unwrap();
        prop_assert!(ticket.is_signed_with("key") && !ticket.is_signed_with("another"));
        prop_assert_eq!((ticket.expires_at, ticket.person), (expires_at, person));
        let other = damaged(&cookie, place, &patch);
        prop_assert_eq!(Ticket::parse(&other).is_some_and(|ticket| ticket.is_signed_with("key")), other == cookie);
    }

    #[test]
    fn an_id_token_counts_only_whole_and_for_this_client(
        name in "(?s).{0,8}",
        (issuer, audience) in ("issuer|issuer/|other", "pubtx|pubtx2"),
        place: Index,
        patch in "[.=A-Za-z0-9_é-]{0,2}",
    ) {
        let claims = json!({ "iss": issuer, "aud": audience, "sub": name, "exp": 1_i64 << 48 });
        let (token, keys) = signed(&claims);
        let verify = |token: &str| {
            id_token::verify(token, serde_json::from_value(keys.clone()).unwrap(), "issuer", "pubtx").ok()
        };
        let is_ours = issuer == "issuer" && audience == "pubtx";
        prop_assert_eq!(verify(&token).map(Value::Object), is_ours.then_some(claims));
        let other = damaged(&token, place, &patch);
        prop_assert!(other == token || verify(&other).is_none());
    }
}

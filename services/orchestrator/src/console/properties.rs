//! Seeded property tests of what a browser sends.

use axum::extract::FromRequestParts;
use axum::http::{HeaderMap, HeaderValue, Request, header};
use futures_util::FutureExt;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use url::Url;

use super::form::Fields;
use super::layout;
use super::session::{COOKIE, read_cookie};
use super::sign_in::Asked;

fn session_among(cookies: &[String]) -> Option<String> {
    let line = HeaderValue::from_str(&cookies.join("; ")).unwrap();
    read_cookie(&HeaderMap::from_iter([(header::COOKIE, line)]), COOKIE)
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
}

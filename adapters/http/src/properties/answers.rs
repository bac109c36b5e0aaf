//! What providers answer: XML, GraphQL, pages of a list, and tokens.

use std::sync::LazyLock;
use std::time::Duration;

use http::header::SET_COOKIE;
use http::{HeaderMap, HeaderValue};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use pubtx_contract::{Json, NoToken, Refreshed};

use super::built_in;
use crate::profile::auth::{Login, TokenPlace};
use crate::response::Response;
use crate::scrubber::Scrubber;
use crate::{Profile, continuation, token_answer, xml};

const TOKEN: &str = "T[A-Za-z0-9]{12}";
const STATUSES: [u16; 9] = [200, 201, 302, 400, 401, 403, 404, 429, 503];

static LINEAR: LazyLock<Profile> = LazyLock::new(|| built_in("linear"));

fn answer(status: u16, body: &str) -> Response {
    Response::new(status, HeaderMap::new(), body.as_bytes().to_vec())
}

fn any_page() -> impl Strategy<Value = Json> {
    let leaves = select(vec!["null", "true", "false", "0", "7", "\"\"", "\"c\"", "[]"]);
    leaves.prop_map(|text| Json::parse(text).unwrap()).prop_recursive(4, 24, 4, |inner| {
        prop::collection::btree_map("(next|Page|cursor|sync|/|~1|é){1,2}", inner, 0..4)
            .prop_map(|members| Json::Object(members.into_iter().collect()))
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn xml_gives_back_what_was_escaped_unless_it_is_cut_off(text in r#"(?s)(.|[<>&'"\r\n\t ]|&amp;|\]\]>){0,8}"#, cut: Index) {
        let Some(escaped) = xml::escape(&text) else {
            let is_illegal = text.chars().any(|letter| matches!(letter, ..' ' | '\u{fffe}' | '\u{ffff}'));
            prop_assert!(is_illegal);
            return Ok(());
        };
        let document = format!("<a b=\"{escaped}\"><c>{escaped}</c></a>");
        let parsed = xml::parse(&document).unwrap();
        for pointer in ["/a/@b", "/a/c"] {
            prop_assert_eq!(parsed.at(pointer).and_then(Json::scalar), Some(text.as_str()));
        }
        let start = &document[..document.floor_char_boundary(cut.index(document.len()))];
        prop_assert!(xml::parse(start).is_none(), "{}", start);
    }

    #[test]
    fn damaged_xml_is_refused_or_has_one_root(inner in r#"(<a>|</a>|<b c="1">|</b>|<b/>|&lt;|&x;|&#0;|<!\[CDATA\[|\]\]>|<!--|-->|<|é| ){0,6}"#) {
        if let Some(parsed) = xml::parse(&format!("<a>{inner}</a>")) {
            let is_one_root = matches!(&parsed, Json::Object(members) if members.len() == 1);
            prop_assert!(is_one_root && parsed.at("/a").is_some());
        }
        let with_a_dtd = format!("<!DOCTYPE a><a>{inner}</a>");
        prop_assert!(xml::parse(&with_a_dtd).is_none());
    }

    #[test]
    fn a_graphql_answer_is_whole_only_without_errors(
        status in select(STATUSES.to_vec()),
        data in select(vec!["", r#""data":null,"#, r#""data":{"issue":{"id":"1"}},"#]),
        errors in 0..3_usize,
        cut: Index,
    ) {
        let endpoint = &LINEAR.operations["issue"].create.endpoint;
        let text = format!(r#"{{{data}"errors":[{}]}}"#, vec![r#"{"message":"no"}"#; errors].join(","));
        prop_assert_eq!(answer(status, &text).read_as(endpoint).is_whole(), status < 300 && errors == 0);
        prop_assert!(answer(status, &text[..cut.index(text.len())]).read_as(endpoint).json.is_none());
    }

    #[test]
    fn a_sign_of_a_next_page_is_a_member_that_is_set(page in any_page()) {
        if let Some(pointer) = continuation::member(&page, Some("/paging/cursor"), 1) {
            let shown = page.at(&pointer).unwrap().canonical();
            let is_unset = ["null", "false", "0", "\"\"", "[]", "{}"].contains(&shown.as_str());
            prop_assert!(!is_unset, "{}", pointer);
        }
    }

    #[test]
    fn a_token_is_taken_whole_and_no_refusal_quotes_it(status in select(STATUSES.to_vec()), token in TOKEN, seconds in 0..100_000_u64, is_cookie: bool) {
        let body = format!(r#"{{"access_token":"{token}","expires_in":{seconds}}}"#);
        let cookie = HeaderValue::from_str(&format!("session={token}; Path=/; HttpOnly")).unwrap();
        let response = Response::new(status, HeaderMap::from_iter([(SET_COOKIE, cookie)]), body.into_bytes());
        let login = is_cookie.then(|| Login {
            endpoint: LINEAR.operations["issue"].create.endpoint.clone(),
            token: TokenPlace::Cookie("session".into()),
            expires_in: Some("/expires_in".to_owned().try_into().unwrap()),
            life: None,
        });
        match token_answer::issued(&response, login.as_ref(), false) {
            Ok(issued) => prop_assert!(status < 400 && issued == (token, Duration::from_secs(seconds))),
            Err(NoToken::Revoked(detail) | NoToken::Refused(detail) | NoToken::Unavailable(detail) | NoToken::Throttled(detail, _)) => {
                prop_assert!(status >= 400 && !detail.contains(&token));
            }
        }
    }

    #[test]
    fn a_refresh_loses_no_successor_and_quotes_no_token(
        status in select(STATUSES.to_vec()),
        token in TOKEN,
        has_successor: bool,
        error in select(vec!["", "invalid_grant", "invalid_client", "bad $TOKEN"]),
        life in r"(-|[0-9]{1,20}|\.|e|inf|NaN){0,3}",
    ) {
        let (error, given) = (error.replace("$TOKEN", &token), if has_successor { token.as_str() } else { "" });
        let body = format!(r#"{{"refresh_token":"{given}","error":"{error}","expires_in":"{life}"}}"#);
        let is_granted = status < 300 && has_successor;
        match token_answer::refreshed(&answer(status, &body), &[], &Scrubber::default()) {
            Refreshed::Granted { successor, .. } => prop_assert!(is_granted && successor.as_deref() == Some(given)),
            Refreshed::Revoked(_) => prop_assert!(!is_granted && error == "invalid_grant" && status != 429 && status < 500),
            Refreshed::Refused(detail) | Refreshed::Unknown(detail) | Refreshed::Throttled(detail, _) => prop_assert!(!is_granted && !detail.contains(&token)),
        }
    }
}

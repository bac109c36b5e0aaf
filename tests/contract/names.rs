//! Names that the client chooses.

use pubtx_contract::{Format, Time};
use pubtx_proto::{Reason, State};
use serde_json::json;
use wiremock::ResponseTemplate;

use super::{Api, KEY, PLAIN_PROFILE, Wire, failed_checks, json, send};
use crate::support::{Site, post};

const BY_KEY: &str =
    "create = { path = '/posts/{key}', id = '{key}', rules = [{ status = [409], means = 'exists' }] }\n";

#[tokio::test]
async fn each_form_of_the_key_is_permanent() {
    for (form, key) in [
        ("", KEY),
        ("format = 'uuid'", "a6c58b7d-74ad-4f87-b9c7-c4f41d1d1c8f"),
        ("format = 'tid'", "2ov4sqzfopqjs"),
        ("format = 'digits'", "509391639687535759"),
        ("format = 'digits', max_length = 15", "891639687535759"),
    ] {
        let sent =
            Api::post(&format!("{BY_KEY}unique = {{ {form} }}")).await.sent(&[], r#"{"text": "a"}"#).await;
        assert_eq!(sent.url.path(), format!("/posts/{key}"));
    }
}

#[tokio::test]
async fn a_name_from_the_key_is_ours_by_itself_unless_it_is_another_accounts() {
    let api = Api::post(&format!("{BY_KEY}unique = {{}}")).await;
    let shown = |author| json(200, json!({ "author": author, "text": "edited" }));
    api.wire.on(&format!("GET /posts/{KEY}"), [shown("alice"), shown("bob")]).await;
    assert_eq!(api.look_up(Time::EPOCH).await.ours, [KEY]);
    assert_eq!(api.look_up(Time::EPOCH).await.name_taken_by.unwrap(), KEY);
}

#[tokio::test]
async fn a_proxys_page_does_not_bind_the_name() {
    let api = Api::post(&format!("{BY_KEY}unique = {{}}")).await;
    api.wire
        .on(
            &format!("POST /posts/{KEY}"),
            [
                ResponseTemplate::new(200).set_body_raw("<html>Wait</html>", "text/html"),
                ResponseTemplate::new(200),
            ],
        )
        .await;
    for expected in [(None, Format::Foreign), (Some(KEY), Format::Providers)] {
        let answer = send(&*api.hello()).await;
        assert_eq!((answer.resource_id.as_deref(), answer.format), expected);
    }
}

#[tokio::test]
async fn a_null_says_absent_only_without_errors() {
    let api = Api::post(&format!("{BY_KEY}unique = {{ path = '/q', graphql = 'query {{ post }}', variables.id = '{{key}}', reads_only = true, absent.null = ['/data'] }}")).await;
    api.wire
        .on(
            "POST /q",
            [json(200, json!({ "data": null })), json(200, json!({ "data": null, "errors": [{}] }))],
        )
        .await;
    assert!(api.look_up(Time::EPOCH).await.incomplete.is_none());
    assert!(api.look_up(Time::EPOCH).await.incomplete.is_some());
}

#[tokio::test]
async fn what_has_the_callers_name_is_ours_only_after_an_unknown_and_with_our_content() {
    let named = PLAIN_PROFILE.replace(
        r#"id = "/id" }"#,
        r#"id = "{params.board}", rules = [{ status = [409], means = "exists" }] }"#,
    ) + "unique = {}";
    for (status, text, expected) in [
        (502, "a", (State::Verified, Reason::Unspecified)),
        (502, "b", (State::DuplicateBlocked, Reason::KeyConflict)),
        (409, "a", (State::DuplicateBlocked, Reason::KeyConflict)),
    ] {
        let (mut site, wire) = (Site::new().await, Wire::start().await);
        site.write("named.toml", &named);
        site.add_provider("named", "named.toml", &wire.0.uri(), "alice");
        wire.on("POST /posts", [json(status, json!({}))]).await;
        wire.on("GET /posts/a", [json(200, json!({ "author": "alice", "text": text }))]).await;
        let server = site.start().await;
        let ended = server.publish(post("named", "a")).await;
        assert_eq!(((ended.state(), ended.reason()), wire.received("POST").await.len()), (expected, 1));
        if expected.0 == State::Verified {
            let twin = server
                .publish(pubtx_proto::PublishRequest {
                    publish_intent_id: "twin".into(),
                    ..post("named", "a")
                })
                .await;
            assert_eq!(twin.reason(), Reason::ResourceAlreadyBound);
        }
    }
}

#[tokio::test]
async fn an_encoded_id_is_not_encoded_again_and_no_id_leaves_its_place() {
    for (style, id, path) in [
        ("encoded", "Q%26A+%2F.-", Some("/posts/Q%26A+%2F.-")),
        ("encoded", "a/b?c#d", Some("/posts/a%2Fb%3Fc%23d")),
        ("encoded", "%2e%2E", None),
        ("encoded", "..%2Fadmin", None),
        ("path", "a b/c?.md", Some("/posts/a%20b/c%3F.md")),
        ("path", "a/../b", None),
        ("path", "/a", None),
    ] {
        let api = Api::post(&format!("read_back.path = '/posts/{{id|{style}}}'")).await;
        failed_checks(&*api.hello(), id).await;
        assert_eq!(api.wire.received("GET").await.first().map(|request| request.url.path()), path, "{id}");
    }
}

#[tokio::test]
async fn a_bad_name_is_blamed_on_the_param_that_gave_it() {
    let api = Api::post(
        "create = { method = 'PUT', path = '/posts/{params.name|path}', id = '{params.name}', rules = [{ status = [412], means = 'exists' }] }\nunique = {}\nread_back.path = '/posts/{id|path}'",
    )
    .await;
    let refusal = api.prepare(&[("name", "x//y")], r#"{"text": "hello"}"#).err().unwrap();
    assert_eq!(refusal.field, "params.name");
    assert!(refusal.problem.contains("between its slashes"), "{refusal}");
}

#[tokio::test]
async fn a_chosen_id_is_not_found_in_an_answer_that_shows_no_resource() {
    let api = Api::post(&format!(
        "{BY_KEY}unique = {{}}\nread_back = {{ id = '{{key}}', account = 'credential' }}"
    ))
    .await;
    let answers = [json!({ "data": { "post": null } }), json!({ "text": "hello" })];
    api.wire.on(&format!("GET /posts/{KEY}"), answers.map(|body| json(200, body))).await;
    for expected in [(0, true), (1, false)] {
        let scan = api.look_up(Time::EPOCH).await;
        assert_eq!((scan.ours.len(), scan.incomplete.is_some()), expected);
    }
}

//! What has arrived counts, even if the rest of the answer does not.

use pubtx_contract::{Class, Span};
use serde_json::json;
use wiremock::ResponseTemplate;

use super::{Api, json, send};

/// Its body cannot be decoded, so only its head arrives.
fn broken(status: u16) -> ResponseTemplate {
    ResponseTemplate::new(status).insert_header("content-encoding", "gzip").set_body_string("cut off")
}

#[tokio::test]
async fn a_status_counts_without_its_body_unless_the_body_could_change_its_meaning() {
    let rules = "create.rules = [
        { status = [422], body = { '/error' = 'Duplicate' }, means = 'unknown' },
        { status = [400, 422], means = 'rejected' },
        { status = [429], means = 'throttled' },
    ]";
    for (status, class) in [
        (429, Class::Throttled),
        (400, Class::Rejected),
        (422, Class::Unknown),
        (503, Class::Unknown),
        (201, Class::Unknown),
    ] {
        let api = Api::post(rules).await;
        api.wire.on("POST /posts", [broken(status).insert_header("retry-after", "7")]).await;
        let answer = send(&*api.hello()).await;
        assert_eq!(
            (answer.class, answer.status, answer.retry_after),
            (class, status, Some(Span::seconds(7)))
        );
    }
    let api = Api::post("create.id = { header = 'Location' }\nread_back.id = '/id'").await;
    api.wire.on("POST /posts", [broken(201).insert_header("location", "/posts/5")]).await;
    assert_eq!(send(&*api.hello()).await.resource_id.as_deref(), Some("5"));
}

#[tokio::test]
async fn a_token_endpoint_is_left_alone_for_as_long_as_it_asks() {
    for answer in [json(429, json!({})), json(503, json!({})), broken(429)] {
        let api = Api::new("auth.oauth2 = { token_url = '/token' }").await;
        api.wire.on("POST /token", [answer.insert_header("retry-after", "3600")]).await;
        for _ in 0..2 {
            let answer = send(&*api.hello()).await;
            assert!(
                answer.class == Class::NotSent && answer.retry_after > Some(Span::minutes(30)),
                "{answer:?}"
            );
        }
        assert_eq!(api.wire.received("POST").await.len(), 1);
    }
}

#[tokio::test]
async fn only_a_wait_within_a_declared_quota_is_the_operations_own() {
    for (quota, wait, is_own) in [("'30m'", "1790", true), ("'30m'", "7200", false), ("'0s'", "1790", false)]
    {
        let api = Api::post(&format!(
            "create = {{ quota_period = {quota}, rules = [{{ status = [429], means = 'throttled' }}] }}"
        ))
        .await;
        api.wire.on("POST /posts", [json(429, json!({})).insert_header("retry-after", wait)]).await;
        assert_eq!(send(&*api.hello()).await.is_own_quota, is_own);
    }
}

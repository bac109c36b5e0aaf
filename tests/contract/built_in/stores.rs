//! Resources that others can write to or take away: at Gitea, S3 and Bluesky.

use pubtx_contract::sha256_label;
use pubtx_proto::publish_request::Change;
use pubtx_proto::{self as pb, Reason, State};
use serde_json::{Value, json};
use wiremock::{Request, ResponseTemplate};

use crate::contract::{Wire, body, json};
use crate::support::{Server, Site, assert_has, request};

const REPO: &str = "/api/v1/repos/o/r";
const BYTES: &str = "the file's bytes";

/// A built-in profile at a stub. The account's id is 7.
struct Store {
    wire: Wire,
    server: Server,
    _site: Site,
}

impl Store {
    async fn new(profile: &str) -> Self {
        let (mut site, wire) = (Site::with_media().await, Wire::start().await);
        site.add_provider("store", profile, &wire.0.uri(), "7");
        site.set("providers.store.budget.max_reads = 6");
        site.write("notes.txt", BYTES);
        if profile == "s3" {
            site.write(
                "alice.secret",
                json!({ "access_key_id": "a", "secret_access_key": "sesame" }).to_string(),
            );
        }
        wire.on("GET /api/v1/user", [json(200, json!({ "login": "7" }))]).await;
        wire.on(
            "POST /xrpc/com.atproto.server.createSession",
            [json(200, json!({ "accessJwt": "session" }))],
        )
        .await;
        wire.on("GET /xrpc/com.atproto.server.getSession", [json(200, json!({ "did": "7" }))]).await;
        Self { wire, server: site.start().await, _site: site }
    }

    async fn in_repo(&self, operation: &str, payload: Value) -> pb::Transaction {
        let params = [("owner", "o"), ("repo", "r")];
        self.server.publish(request("store", operation, &params, payload)).await
    }

    async fn put_object(&self) -> pb::Transaction {
        let files = [("content".into(), self.server.upload("notes.txt").await)].into();
        let put = request("store", "object", &[("bucket", "b"), ("name", "n")], json!({}));
        self.server.publish(pb::PublishRequest { files, ..put }).await
    }

    async fn withdraw(&self) -> pb::Transaction {
        let withdrawal = pb::PublishRequest {
            publish_intent_id: "withdrawal".into(),
            change: Some(Change::Withdraws("first".into())),
            ..Default::default()
        };
        self.server.publish(withdrawal).await
    }

    /// Answers `route` from now on, whatever was mounted before.
    async fn now(&self, route: &str, answer: ResponseTemplate) {
        let (verb, place) = route.split_once(' ').unwrap();
        let mock =
            wiremock::Mock::given(wiremock::matchers::method(verb)).and(wiremock::matchers::path(place));
        mock.respond_with(answer).with_priority(1).mount(&self.wire.0).await;
    }
}

fn branch(commit: &str) -> Value {
    json!({ "name": "fix", "commit": { "id": commit } })
}

#[tokio::test]
async fn another_accounts_gitea_token_creates_nothing() {
    let store = Store::new("gitea").await;
    store.now("GET /api/v1/user", json(200, json!({ "login": "8" }))).await;
    assert_eq!(store.in_repo("issue", json!({ "title": "a" })).await.reason(), Reason::AccountMismatch);
    assert!(store.wire.received("POST").await.is_empty());
}

#[tokio::test]
async fn a_gitea_branch_is_not_ours_by_its_name_alone() {
    let store = Store::new("gitea").await;
    let taken = json(409, json!({ "message": "The branch already exists." }));
    store.wire.on(&format!("POST {REPO}/branches"), [json(504, json!({})), taken]).await;
    store.wire.on(&format!("GET {REPO}/branches/fix"), [json(200, branch("theirs"))]).await;
    let ended = store.in_repo("branch", json!({ "new_branch_name": "fix" })).await;
    assert!(![State::Verified, State::Failed].contains(&ended.state()), "{ended:#?}");
}

#[tokio::test]
async fn a_gitea_branch_that_was_pushed_to_is_not_deleted() {
    let store = Store::new("gitea").await;
    store.wire.on(&format!("POST {REPO}/branches"), [json(201, branch("ours"))]).await;
    store.wire.on(&format!("GET {REPO}/branches/fix"), [json(200, branch("ours"))]).await;
    assert_eq!(store.in_repo("branch", json!({ "new_branch_name": "fix" })).await.state(), State::Verified);
    store.now(&format!("GET {REPO}/branches/fix"), json(200, branch("theirs"))).await;
    assert_ne!(store.withdraw().await.state(), State::Verified);
    assert!(store.wire.received("DELETE").await.is_empty());
}

#[tokio::test]
async fn a_gitea_comment_is_gone_with_its_issue_but_not_when_it_is_hidden() {
    for (errors, is_gone) in
        [(json!(["comment does not exist [id: 9, issue_id: 0]"]), true), (Value::Null, false)]
    {
        let (store, read) = (Store::new("gitea").await, format!("GET {REPO}/issues/comments/9"));
        let params = [("owner", "o"), ("repo", "r"), ("issue", "3")];
        let create = request("store", "comment", &params, json!({ "body": "a" }));
        let sent: Value = serde_json::from_str(&store.server.preview(&create).await.body).unwrap();
        let comment = json!({ "id": 9, "body": sent["body"], "user": { "login": "7" } });
        store.wire.on(&format!("POST {REPO}/issues/3/comments"), [json(201, comment.clone())]).await;
        store.wire.on(&read, [json(200, comment)]).await;
        store.wire.on(&format!("GET {REPO}"), [json(200, json!({ "name": "r" }))]).await;
        assert_eq!(store.server.publish(create).await.state(), State::Verified);
        store.now(&read, json(404, json!({ "message": "not found", "errors": errors }))).await;
        assert_eq!(store.withdraw().await.state() == State::Verified, is_gone);
    }
}

#[tokio::test]
async fn a_wrong_s3_region_does_not_spend_the_intent_id() {
    for (status, code) in [(301, "PermanentRedirect"), (400, "IllegalLocationConstraintException")] {
        let store = Store::new("s3").await;
        let error = format!("<Error><Code>{code}</Code></Error>");
        store
            .wire
            .on("PUT /b/n", [ResponseTemplate::new(status).set_body_raw(error, "application/xml")])
            .await;
        assert_eq!(store.put_object().await.state(), State::Deferred);
    }
}

#[tokio::test]
async fn an_s3_object_is_deleted_only_as_it_was_read() {
    let store = Store::new("s3").await;
    let marker = std::sync::Arc::new(parking_lot::Mutex::new(String::new()));
    let kept = marker.clone();
    let put = move |request: &Request| {
        *kept.lock() = request.headers["x-amz-meta-pubtx"].to_str().unwrap().to_owned();
        ResponseTemplate::new(200)
    };
    let head = move |_: &Request| {
        ResponseTemplate::new(200)
            .set_body_string(BYTES)
            .insert_header("x-amz-meta-pubtx", marker.lock().as_str())
            .insert_header("x-amz-checksum-sha256", sha256_label(BYTES.as_bytes()).as_str())
            .insert_header("etag", "\"ours\"")
    };
    store.wire.on("PUT /b/n", [put]).await;
    store.wire.on("HEAD /b/n", [head]).await;
    store.wire.on("DELETE /b/n", [ResponseTemplate::new(204)]).await;
    assert_eq!(store.put_object().await.state(), State::Verified);
    store.withdraw().await;
    assert_eq!(store.wire.received("DELETE").await[0].headers["if-match"], "\"ours\"");
}

#[tokio::test]
async fn a_bluesky_post_is_dated_and_fails_for_a_blob_of_another_size() {
    let store = Store::new("bluesky").await;
    store
        .wire
        .on("POST /xrpc/com.atproto.repo.putRecord", [json(400, json!({ "error": "InvalidSize" }))])
        .await;
    let ended = store.server.publish(request("store", "post", &[], json!({ "text": "a" }))).await;
    assert_eq!(ended.state(), State::Failed);
    assert_has(body(store.wire.received("POST").await.last().unwrap()), "\"createdAt\":\"2");
}

//! The uploads that have no real server to be tried on: GitHub, Mastodon, Discord and Slack.

use pubtx_contract::sha256_label;
use pubtx_proto::{self as pb, Reason, State};
use serde_json::{Value, json};
use wiremock::{Request, ResponseTemplate};

use crate::contract::{Wire, body, json};
use crate::support::{Server, Site, assert_has, input, request};

const BYTES: &str = "the file's bytes";

/// A built-in profile at two stubs: its API, and its second origin.
struct Stubs {
    api: Wire,
    second: Wire,
    profile: &'static str,
    server: Server,
    _site: Site,
}

impl Stubs {
    async fn new(profile: &'static str, origin: Option<&str>) -> Self {
        let (mut site, api, second) = (Site::with_media().await, Wire::start().await, Wire::start().await);
        site.add_provider(profile, profile, &api.0.uri(), "7");
        // tests/stubs/check.py holds what passes through it against the provider's published schema.
        if let Ok(checker) = std::env::var("PUBTX_STUB_CHECKER") {
            site.set(&format!("providers.{profile}.proxy = 'http://{profile}:uploads@{checker}'"));
        }
        site.set(&format!("providers.{profile}.budget.max_reads = 6"));
        origin
            .inspect(|name| site.set(&format!("providers.{profile}.origins.{name} = '{}'", second.0.uri())));
        site.write("notes.txt", BYTES);
        super::answer_whoami(&api).await;
        Self { api, second, profile, server: site.start().await, _site: site }
    }

    /// Its intent id is its operation.
    fn step(&self, operation: &str, params: &[(&str, &str)], payload: Value) -> pb::PublishRequest {
        pb::PublishRequest {
            publish_intent_id: operation.into(),
            ..request(self.profile, operation, params, payload)
        }
    }

    async fn with_file(&self, name: &str, step: pb::PublishRequest) -> pb::PublishRequest {
        pb::PublishRequest { files: [(name.into(), self.server.upload("notes.txt").await)].into(), ..step }
    }
}

fn header<'a>(request: &'a Request, name: &str) -> Option<&'a str> {
    request.headers.get(name).map(|value| value.to_str().unwrap())
}

#[tokio::test]
async fn github_asset_goes_to_the_upload_host_and_is_known_by_its_digest() {
    let path = "/repos/o/r/releases/3/assets";
    for (status, digest, state) in
        [(201, BYTES, State::Verified), (502, BYTES, State::Verified), (201, "other", State::Unverified)]
    {
        let stubs = Stubs::new("github", Some("uploads")).await;
        let asset = json!({
            "id": 9, "name": "notes.txt", "state": "uploaded", "size": BYTES.len(), "uploader": { "login": "7" },
            "digest": sha256_label(digest.as_bytes()), "browser_download_url": "https://github.example/notes.txt",
        });
        stubs
            .second
            .on(
                &format!("POST {path}"),
                [json(status, if status == 201 { asset.clone() } else { json!({}) })],
            )
            .await;
        stubs.api.on(&format!("GET {path}"), [json(200, json!([asset]))]).await;
        stubs.api.on("GET /repos/o/r/releases/assets/9", [json(200, asset)]).await;
        let step = stubs.step("asset", &[("owner", "o"), ("repo", "r"), ("release", "3")], json!({}));
        let ended = stubs.server.publish(stubs.with_file("content", step).await).await;
        assert_eq!(
            (ended.state(), ended.outputs.contains_key("url")),
            (state, state == State::Verified),
            "{ended:#?}"
        );

        let [sent] = &stubs.second.received("POST").await[..] else { panic!("not one upload") };
        assert_eq!((body(sent), sent.url.query()), (BYTES, Some("name=notes.txt")));
        assert_eq!(
            (header(sent, "content-type"), header(sent, "authorization")),
            (Some("text/plain"), Some("Bearer secret-of-alice"))
        );
    }
}

#[tokio::test]
async fn mastodon_status_waits_until_its_media_is_processed_and_has_to_show_it() {
    let stubs = Stubs::new("mastodon", None).await;
    let media = json!({ "id": "22", "description": "Notes" });
    stubs.api.on("POST /api/v2/media", [json(502, json!({})), json(202, media.clone())]).await;
    stubs.api.on("GET /api/v1/media/22", [json(206, media.clone()), json(200, media)]).await;
    let bare =
        json!({ "id": "5", "content": "<p>Hello</p>", "account": { "id": "7" }, "media_attachments": [] });
    for route in ["POST /api/v1/statuses", "GET /api/v1/statuses/5"] {
        stubs.api.on(route, [json(200, bare.clone())]).await;
    }
    let source = json!({ "id": "5", "text": "Hello", "spoiler_text": "" });
    stubs.api.on("GET /api/v1/statuses/5/source", [json(200, source)]).await;
    let upload = stubs.with_file("file", stubs.step("media", &[], json!({ "description": "Notes" }))).await;
    let status = pb::PublishRequest {
        inputs: vec![input("media", "id", "/media_ids/0")],
        ..stubs.step("status", &[], json!({ "status": "Hello", "media_ids": [null] }))
    };
    let ended = stubs.server.publish_batch(&[upload, status]).await;
    assert_eq!((ended[0].state(), ended[1].reason()), (State::Verified, Reason::PayloadMismatch));
    assert_has(&ended[1].explanation, "/media_attachments/0/id");

    let received = stubs.api.0.received_requests().await.unwrap();
    let paths: Vec<_> = received[1..6].iter().map(|request| request.url.path()).collect();
    assert_eq!(
        paths,
        ["/api/v2/media", "/api/v2/media", "/api/v1/media/22", "/api/v1/media/22", "/api/v1/statuses"]
    );
    assert_has(
        body(&received[2]),
        &format!("name=\"file\"; filename=\"notes.txt\"\r\nContent-Type: text/plain\r\n\r\n{BYTES}\r\n"),
    );
    assert_has(body(&received[2]), "name=\"description\"\r\n\r\nNotes\r\n");
    assert_has(body(&received[5]), r#""media_ids":["22"]"#);
}

#[tokio::test]
async fn discord_file_has_its_payload_and_nonce_in_one_part() {
    for (size, state) in [(BYTES.len(), State::Verified), (1, State::Unverified)] {
        let stubs = Stubs::new("discord", None).await;
        let message = json!({ "id": "9", "channel_id": "5", "content": "Hi", "author": { "id": "7" }, "attachments": [{ "size": size }] });
        stubs.api.on("POST /api/v10/channels/5/messages", [json(200, message.clone())]).await;
        stubs.api.on("GET /api/v10/channels/5/messages/9", [json(200, message)]).await;
        let step = stubs
            .with_file("files[0]", stubs.step("file", &[("channel", "5")], json!({ "content": "Hi" })))
            .await;
        assert_eq!(stubs.server.publish(step).await.state(), state);
        let [sent] = &stubs.api.received("POST").await[..] else { panic!("not one message") };
        assert_has(
            body(sent),
            "name=\"payload_json\"\r\nContent-Type: application/json\r\n\r\n{\"content\":\"Hi\",\"enforce_nonce\":true,\"nonce\":\"",
        );
        assert_has(body(sent), "name=\"files[0]\"; filename=\"notes.txt\"");
    }
}

#[tokio::test]
async fn slack_file_goes_without_the_secret_and_only_to_the_listed_origin() {
    for is_listed in [true, false] {
        let (stubs, elsewhere) = (Stubs::new("slack", Some("files")).await, Wire::start().await);
        let address =
            format!("{}/upload/v1/ABC?sig=a%2Fb", if is_listed { &stubs.second } else { &elsewhere }.0.uri());
        let file = json!({ "id": "F1", "title": "Notes", "permalink": "https://slack.example/F1" });
        stubs
            .api
            .on(
                "POST /api/files.getUploadURLExternal",
                [json(200, json!({ "ok": true, "upload_url": address, "file_id": "F1" }))],
            )
            .await;
        stubs.second.on("POST /upload/v1/ABC", [ResponseTemplate::new(200).set_body_string("OK - 16")]).await;
        stubs
            .api
            .on("POST /api/files.completeUploadExternal", [json(200, json!({ "ok": true, "files": [file] }))])
            .await;
        stubs.api.on("GET /api/files.info", [json(200, json!({ "ok": true, "file": file }))]).await;
        let url = pb::Input {
            target: Some(pb::input::Target::Param("url".into())),
            ..input("upload_url", "upload_url", "")
        };
        let steps = [
            stubs.step("upload_url", &[], json!({ "filename": "notes.txt", "length": BYTES.len() })),
            stubs
                .with_file(
                    "file",
                    pb::PublishRequest { inputs: vec![url], ..stubs.step("upload", &[], json!({})) },
                )
                .await,
            pb::PublishRequest {
                after: vec!["upload".into()],
                inputs: vec![input("upload_url", "id", "/files/0/id")],
                ..stubs.step(
                    "file",
                    &[],
                    json!({ "files": [{ "id": null, "title": "Notes" }], "channel_id": "C1" }),
                )
            },
        ];
        let (ended, uploads) =
            (stubs.server.publish_batch(&steps).await, stubs.second.received("POST").await);
        if is_listed {
            assert_eq!(
                ended[2].outputs.get("url").map(String::as_str),
                Some("https://slack.example/F1"),
                "{ended:#?}"
            );
            let seen: Vec<_> = uploads
                .iter()
                .map(|sent| (body(sent), sent.url.query(), header(sent, "authorization")))
                .collect();
            assert_eq!(seen, [(BYTES, Some("sig=a%2Fb"), None)]);
        } else {
            assert_eq!(
                (ended[1].reason(), ended[2].reason()),
                (Reason::InputUnusable, Reason::PrerequisiteFailed)
            );
            assert_eq!(
                (elsewhere.received("POST").await.len(), stubs.api.received("POST").await.len()),
                (0, 1)
            );
        }
    }
}

#[tokio::test]
async fn another_github_does_not_send_its_secret_to_the_usual_upload_host_or_lose_a_payload() {
    for (origin, payload, cause) in
        [(None, json!({}), "origins.uploads"), (Some("uploads"), json!({ "label": "l" }), "would be lost")]
    {
        let stubs = Stubs::new("github", origin).await;
        let step = stubs.step("asset", &[("owner", "o"), ("repo", "r"), ("release", "3")], payload);
        let step = pb::PublishRequest { validate_only: true, ..stubs.with_file("content", step).await };
        assert_has(stubs.server.api().await.publish(step).await.unwrap_err().message(), cause);
    }
}

#[tokio::test]
async fn github_takes_an_asset_for_a_tag_and_refuses_a_name_that_it_would_rewrite() {
    let stubs = Stubs::new("github", Some("uploads")).await;
    let shown = json!({
        "id": 9, "name": "notes.txt", "uploader": { "login": "7" }, "state": "uploaded", "size": BYTES.len(),
        "digest": sha256_label(BYTES.as_bytes()),
    });
    stubs.api.on("GET /repos/o/r/releases/tags/v1", [json(200, json!({ "id": 5 }))]).await;
    stubs.api.on("GET /repos/o/r/releases/assets/9", [json(200, shown.clone())]).await;
    stubs.second.on("POST /repos/o/r/releases/5/assets", [json(201, shown)]).await;
    let step = stubs.step("tag_asset", &[("owner", "o"), ("repo", "r"), ("tag", "v1")], json!({}));
    let step = stubs.with_file("content", step).await;
    for name in ["my notes.txt", "menü.txt", ".notes"] {
        let mut step = step.clone();
        step.files.values_mut().for_each(|file| file.name = name.into());
        assert_has(stubs.server.api().await.publish(step).await.unwrap_err().message(), "would change");
    }
    assert_eq!(stubs.server.publish(step).await.state(), State::Verified);
    assert_eq!(stubs.second.received("POST").await.len(), 1);
}

#[tokio::test]
async fn discord_shows_no_attachment_for_a_file_that_an_embed_shows() {
    for (image, state) in
        [("attachment://notes.txt", State::Verified), ("https://a.example/a.png", State::Unverified)]
    {
        let stubs = Stubs::new("discord", None).await;
        let message = json!({ "id": "9", "channel_id": "5", "author": { "id": "7" }, "attachments": [] });
        stubs.api.on("POST /api/v10/channels/5/messages", [json(200, message.clone())]).await;
        stubs.api.on("GET /api/v10/channels/5/messages/9", [json(200, message)]).await;
        let step =
            stubs.step("file", &[("channel", "5")], json!({ "embeds": [{ "image": { "url": image } }] }));
        assert_eq!(stubs.server.publish(stubs.with_file("files[0]", step).await).await.state(), state);
    }
}

#[tokio::test]
async fn a_bluesky_image_waits_for_its_post_and_is_no_audit_finding() {
    let stubs = Stubs::new("bluesky", None).await;
    stubs
        .api
        .on("POST /xrpc/com.atproto.server.createSession", [json(200, json!({ "accessJwt": "session" }))])
        .await;
    stubs.api.on("GET /xrpc/com.atproto.server.getSession", [json(200, json!({ "did": "7" }))]).await;
    stubs
        .api
        .on(
            "POST /xrpc/com.atproto.repo.uploadBlob",
            [json(200, json!({ "blob": { "ref": { "$link": "b" } } }))],
        )
        .await;
    let image = stubs.with_file("file", stubs.step("image", &[], json!({}))).await;
    let due = std::time::SystemTime::now() + std::time::Duration::from_secs(86_400);
    let later = pb::PublishRequest { publish_intent_id: "later".into(), ..image.clone() };
    let post = pb::PublishRequest {
        send_after_time: Some(due.into()),
        after: vec!["later".into()],
        ..stubs.step("post", &[], json!({ "text": "a" }))
    };
    let recorded =
        stubs.server.newsroom().await.submit_batch(&[later, post], crate::support::PATIENCE).await.unwrap();
    assert_eq!(recorded[0].transaction().reason(), Reason::Scheduled);

    assert_eq!(stubs.server.publish(image).await.reason(), Reason::NotVerifiable);
    assert_has(&stubs.server.pubtx(&["audit", "--json"]).await.ends(0), "NOT_AUDITABLE");
}

#[tokio::test]
async fn a_bluesky_post_gets_its_time_and_facets_once() {
    let stubs = Stubs::new("bluesky", None).await;
    stubs
        .api
        .on("POST /xrpc/com.atproto.server.createSession", [json(200, json!({ "accessJwt": "session" }))])
        .await;
    stubs.api.on("GET /xrpc/com.atproto.server.getSession", [json(200, json!({ "did": "7" }))]).await;
    let handles =
        [json(200, json!({ "did": "did:plc:bob" })), json(400, json!({ "error": "HandleNotFound" }))];
    stubs.api.on("GET /xrpc/com.atproto.identity.resolveHandle", handles).await;
    stubs
        .api
        .on(
            "POST /xrpc/com.atproto.repo.putRecord",
            [json(502, json!({})), json(400, json!({ "error": "InvalidRequest" }))],
        )
        .await;
    stubs
        .api
        .on("GET /xrpc/com.atproto.repo.getRecord", [json(400, json!({ "error": "RecordNotFound" }))])
        .await;
    stubs.server.publish(stubs.step("post", &[], json!({ "text": "é @bob.test @nobody.test #tag" }))).await;

    let sent = stubs.api.received("POST").await;
    let [_, first, second] = &sent[..] else { panic!("{sent:#?}") };
    assert_eq!(body(first), body(second));
    let record = &first.body_json::<Value>().unwrap()["record"];
    assert!(record["createdAt"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok());
    let facet = |start: u32, end: u32, feature: Value| json!({ "index": { "byteStart": start, "byteEnd": end }, "features": [feature] });
    let mention = json!({ "$type": "app.bsky.richtext.facet#mention", "did": "did:plc:bob" });
    let tag = json!({ "$type": "app.bsky.richtext.facet#tag", "tag": "tag" });
    assert_eq!(record["facets"], json!([facet(3, 12, mention), facet(26, 30, tag)]));
}

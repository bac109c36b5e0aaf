//! The API as HTTP and JSON.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::desk::Desk;
use crate::support::json::{
    answer, each, id, intent, messages, named, path_of, refusal, standing, text, with,
};
use crate::support::{assert_has, digest_of, http_client, noise, project_text};

const MALFORMED: &str = "400 MALFORMED_CALL";
const INVALID: &str = "400 INVALID_FIELD";
const NO_TOKEN: &str = "401 TOKEN_REFUSED";
/// What curl calls any body that is given with `-d` or `--data-binary`.
const FORM: &str = "application/x-www-form-urlencoded";

/// The payload stays as it is written.
fn with_payload(payload: impl std::fmt::Display) -> String {
    let target = r#""provider": "news", "targetAccount": "alice", "operation": "post", "wait": "600s""#;
    format!(r#"{{"publishIntentId": "one", {target}, "payload": {payload}}}"#)
}

#[tokio::test]
async fn plain_json_is_published_with_its_digits() {
    let desk = Desk::start("").await;
    let call = async |method, media_type, body: String| {
        messages(desk.request("newsroom", method, body).header("content-type", media_type)).await.remove(0)
    };
    let digits = r#"{"a":12345678901234567890123,"b":1.10,"c":1E+30,"d":-0,"text":"é\n"}"#;
    assert_eq!(
        standing(&call("Publish", "application/json", with_payload(digits)).await["transaction"]),
        "VERIFIED"
    );
    assert_eq!(call("Publish", FORM, with_payload(json!(digits))).await["repeated"], true);
    let batch = format!(r#"{{"requests": [{}]}}"#, with_payload(digits)).replace(r#", "wait": "600s""#, "");
    assert_eq!(call("BatchPublish", "application/json", batch).await["responses"][0]["repeated"], true);
    desk.cli("newsroom", &format!("publish news/alice post --intent one --payload {digits}"), 0).await;
    let other = with_payload(digits.replace("1.10", "1.1"));
    assert_eq!(desk.refusal("newsroom", "Publish", other).await, "409 DUPLICATE_BLOCKED");
    let marked = format!(r#""marker":{},"text""#, desk.posts("news")[0]["marker"]);
    desk.assert_only_write("news", &digits.replace(r#""text""#, &marked));
}

#[tokio::test]
async fn a_file_is_uploaded_followed_and_downloaded() {
    let (desk, content) = (Desk::start("").await, noise(1, 3_000_000));
    let digest = digest_of(&content);
    let pieces = Vec::from_iter(content.chunks(50_000).map(|piece| std::io::Result::Ok(piece.to_vec())));
    for (query, body) in [
        (String::new(), content.clone().into()),
        (String::new(), reqwest::Body::wrap_stream(futures_util::stream::iter(pieces))),
        (format!("?digest={}", digest.replace(':', "%3a")), content.clone().into()),
    ] {
        let upload = desk.request("newsroom", &format!("UploadFile{query}"), "").header("content-type", FORM);
        assert_eq!(messages(upload.body(body)).await, [json!({ "digest": digest, "size": "3000000" })]);
    }
    let files = json!({ "file": { "digest": digest, "name": "a.png" } });
    let image = json!({ "operation": "image", "payload": {}, "files": files, "wait": "0s" });
    let it = named(&desk.post_with("one", image).await);
    assert_eq!(standing(&desk.call("newsroom", "WatchTransaction", &it).await["transaction"]), "VERIFIED");
    assert_eq!(desk.writes("news"), "POST");
    assert_eq!(each(&desk.posts("news/images"), "sha256"), [&digest]);
    let chunks = desk.stream("newsroom", "DownloadFile", with(&it, json!({ "file": "file" }))).await;
    let decode = |chunk: &Value| data_encoding::BASE64.decode(text(&chunk["chunk"]).as_bytes()).unwrap();
    assert!(chunks.iter().flat_map(decode).eq(content));
}

#[tokio::test]
async fn an_upload_is_checked() {
    let desk = Desk::start("").await;
    assert_eq!(desk.refusal("oncall", &format!("UploadFile?digest={}", digest_of("y")), "x").await, INVALID);
    assert_eq!(desk.refusal("oncall", "UploadFile?name=x", "x").await, INVALID);
    assert_eq!(desk.refusal("oncall", "UploadFile", "x".repeat((4 << 20) + 1)).await, INVALID);
    assert_eq!(desk.refusal("", "UploadFile", "x").await, NO_TOKEN);
    let form = desk
        .request("oncall", "UploadFile", "--x--")
        .header("content-type", "multipart/form-data; boundary=x");
    assert_eq!(refusal(form).await, MALFORMED);
}

#[tokio::test]
async fn refusals_have_the_reasons_that_grpc_gives() {
    let desk = Desk::start("").await;
    let theirs = desk.post("one").await;
    let other = |provider| {
        let words = format!(r#"publish {provider}/alice post --intent one --payload {{"text":"other"}}"#);
        ("Publish", intent("one", json!({ "provider": provider, "payload": { "text": "other" } })), words)
    };
    let status = || ("GetStatus", json!({}), "status".to_owned());
    for (caller, (method, body, words), expected) in [
        ("nobody", status(), NO_TOKEN),
        ("newsroom", status(), "403 OPERATOR_REQUIRED"),
        ("shop", other("news"), "403 ACCOUNT_NOT_PERMITTED"),
        ("newsroom", other("news"), "409 DUPLICATE_BLOCKED"),
        ("newsroom", other("none"), INVALID),
        (
            "shop",
            ("GetEvidence", named(&theirs), format!("evidence {}", id(&theirs))),
            "404 TRANSACTION_NOT_FOUND",
        ),
    ] {
        assert_eq!(desk.refusal(caller, method, body).await, expected);
        assert_has(&desk.cli(caller, &words, 1).await, &expected[4..]);
    }
    assert_eq!(desk.writes("news"), "POST");
}

#[tokio::test]
async fn a_quota_holds() {
    let desk = Desk::start("providers.news.approval = true\ncallers.newsroom.quota.unfinished = 1").await;
    desk.post("one").await;
    assert_eq!(desk.refusal("newsroom", "Publish", intent("two", json!({}))).await, "429 QUOTA_EXCEEDED");
}

#[tokio::test]
async fn bad_requests_are_refused() {
    let desk = Desk::start("").await;
    let good = with_payload(r#"{"text": "x"}"#);
    let (key_twice, half_a_character) = (r#"{"text": "one", "text": "two"}"#, r#"{"text": "\ud83d"}"#);
    for (case, body, expected) in [
        ("cut short", good[..good.len() - 1].to_owned(), MALFORMED),
        ("followed by more", format!("{good}{{}}"), MALFORMED),
        ("a form", "a=b".into(), MALFORMED),
        ("a list", "[]".into(), MALFORMED),
        ("too deep", with_payload("[".repeat(100_000) + &"]".repeat(100_000)), MALFORMED),
        ("an unknown field", good.replace("wait", "wiat"), MALFORMED),
        ("a wrong type", good.replace(r#""600s""#, "600"), MALFORMED),
        ("empty", String::new(), INVALID),
        ("text that is not JSON", with_payload(r#""x""#), INVALID),
        ("a large payload", with_payload(json!({ "text": "x".repeat(1 << 20) })), INVALID),
        ("a large body", good.clone() + &" ".repeat(1 << 23), INVALID),
        ("a key twice, as text", with_payload(json!(key_twice)), INVALID),
        ("a key twice", with_payload(key_twice), "400"),
        ("a field twice", with_payload(r#"{"text": "x"}, "provider": "blog""#), "400"),
        ("half a character, as text", with_payload(json!(half_a_character)), INVALID),
        ("half a character", with_payload(half_a_character), "400"),
    ] {
        let refusal = desk.refusal("oncall", "Publish", body).await;
        assert!(refusal.starts_with(expected), "{case}: {refusal}");
    }
    assert_eq!(refusal(desk.request("oncall", "Publish", "").body(vec![0xff])).await, MALFORMED);
    for (body, field) in [
        (json!({ "wiat": "1s" }), "wiat"),
        (intent("one", json!({ "params": { "issue": 2 } })), "params.issue"),
    ] {
        assert_has(text(&desk.error("oncall", "Publish", body).await["message"]), field);
    }
    assert_eq!(
        desk.refusal("oncall", "ListTransactions", json!({ "filter": { "states": ["NONE"] } })).await,
        MALFORMED
    );
    assert_eq!(desk.refusal("oncall", "Nothing", "{}").await, "404 UNKNOWN_METHOD");
    let get =
        http_client().get(desk.http.clone() + &path_of("Publish")).bearer_auth("long-token-of-the-oncall");
    assert_has(&refusal(get).await, "UNKNOWN_METHOD");
    assert_eq!(desk.writes(""), "");
}

/// Python's `json.dumps` writes six bytes for each of these letters, which have two.
#[tokio::test]
async fn a_payload_within_the_limit_may_be_escaped() {
    let request = intent("one", json!({ "payload": { "text": "я".repeat(400_000) }, "validateOnly": true }));
    Desk::start("").await.call("oncall", "Publish", request.to_string().replace('я', r"\u044f")).await;
}

#[tokio::test]
async fn with_no_callers_a_web_page_cannot_publish() {
    let mut desk = Desk::unstarted().await;
    desk.site.config.remove("callers");
    desk.restart("").await;
    let publish = || desk.request("", "Publish", intent("one", json!({})));
    let from_a_page = publish().header("origin", "http://example.com").header("sec-fetch-site", "cross-site");
    for request in [from_a_page.header("content-type", "text/plain"), publish().header("host", "example.com")]
    {
        assert!(matches!(request.send().await.unwrap().status().as_u16(), 401 | 403));
    }
    assert_eq!(desk.writes("news"), "");
    assert_eq!(standing(&answer(publish()).await.1[0]["transaction"]), "VERIFIED");
}

#[tokio::test]
async fn openapi_names_every_call_and_each_needs_a_token() {
    let desk = Desk::start("").await;
    let served = http_client().get(format!("{}/openapi.json", desk.http)).send().await.unwrap();
    let document: Value = served.text().await.unwrap().parse().unwrap();
    let keys = |object: &Value| BTreeSet::from_iter(object.as_object().unwrap().keys().cloned());
    let between = |text: &str, start: &str, end: char| {
        BTreeSet::from_iter(text.split(start).skip(1).map(|rest| rest.split(end).next().unwrap().to_owned()))
    };
    let mut calls = BTreeSet::new();
    for service in ["Publish", "Operator", "Account"] {
        let source = project_text(&format!("proto/pubtx/v1/{}.proto", service.to_lowercase()));
        calls.extend(
            between(&source, "  rpc ", '(').iter().map(|rpc| format!("/pubtx.v1.{service}Service/{rpc}")),
        );
    }
    assert_eq!(keys(&document["paths"]), calls);
    for path in calls {
        assert_eq!(refusal(http_client().post(desk.http.clone() + &path).body("{}")).await, NO_TOKEN);
    }
    assert_eq!(
        between(&document.to_string(), "\"#/components/schemas/", '"'),
        keys(&document["components"]["schemas"])
    );
}

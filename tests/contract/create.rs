use pubtx_contract::{Class, Polled, Span, Time, Unmetered};
use serde_json::json;
use wiremock::ResponseTemplate;

use super::{Api, KEY, body, json, send};
use crate::support::assert_has;

const HELLO: &str = r#"{"text": "hello"}"#;

#[tokio::test]
async fn the_key_travels_where_and_how_the_profile_says() {
    for (settings, place, expected) in [
        ("key.header = 'Key'", "header", KEY.to_owned()),
        ("key = { header = 'Key', quoted = true, max_length = 16 }", "header", format!("\"{}\"", &KEY[..16])),
        (
            "key = { header = 'Key', format = 'uuid' }",
            "header",
            "a6c58b7d-74ad-4f87-b9c7-c4f41d1d1c8f".to_owned(),
        ),
        ("key.query = 'request id'", "url", format!("/posts?request%20id={KEY}")),
        ("key.path = true\ncreate.path = '/posts/{key}'", "url", format!("/posts/{KEY}")),
        ("key.body = '/meta/nonce'", "body", format!(r#"{{"meta":{{"nonce":"{KEY}"}},"text":"hello"}}"#)),
    ] {
        let request = Api::post(settings).await.sent(&[], HELLO).await;
        let found = match place {
            "header" => request.headers["key"].to_str().unwrap(),
            "url" => &request.url[url::Position::BeforePath..],
            _ => body(&request),
        };
        assert_eq!(found, expected);
    }
}

#[tokio::test]
async fn the_marker_is_a_field_a_label_or_a_suffix() {
    for (marker, payload, expected) in [
        ("field = '/ref'", HELLO, Ok(r#"{"ref":"KEY","text":"hello"}"#)),
        ("field = '/text', suffix = ' #{key}'", HELLO, Ok(r#"{"text":"hello #KEY"}"#)),
        (
            "field = '/tags', label = 'pubtx-{key}'",
            r#"{"text":"","tags":["a"]}"#,
            Ok(r#"{"tags":["a","pubtx-KEY"],"text":""}"#),
        ),
        ("field = '/ref'", r#"{"text":"","ref":1}"#, Err("already uses /ref")),
        ("field = '/text/ref'", HELLO, Err("has no place for the marker")),
        ("field = '/text', suffix = ' #{key}'", r#"{"text":1}"#, Err("must be text")),
        ("field = '/text', label = '{key}'", HELLO, Err("must be a list")),
    ] {
        let api = Api::post(&format!("marker = {{ {marker} }}")).await;
        match expected {
            Ok(expected) => assert_eq!(body(&api.sent(&[], payload).await), expected.replace("KEY", KEY)),
            Err(problem) => assert_has(&api.prepare(&[], payload).err().unwrap().problem, problem),
        }
    }
}

#[tokio::test]
async fn the_marker_alone_is_no_content_to_verify() {
    let api = Api::post("marker.field = '/meta/ref'\nread_back.compare = [{ sent = '/meta', read = '/meta', optional = true }]").await;
    assert_has(&api.prepare(&[], HELLO).err().unwrap().problem, "none of the fields");
}

#[tokio::test]
async fn text_stays_text_in_a_path_a_query_a_header_and_a_form() {
    let api = Api::post(
        "params.team = 'name'\n[operations.post.create]\nencoding = 'form'\nfields = { '/kind' = 'post', '/live' = true }
         path = '/{params.board}/posts?in={params.board}&labelSelector=team%3D{params.team}'\nheaders.X-Board = '{params.board}'",
    )
    .await;
    let (board, payload) = ("a/b?c&d=e#f %2F{key}", r#"{"text":"a&b=c +é","list":[1,{"x":null}]}"#);
    let request = api.sent(&[("board", board), ("team", "web")], payload).await;
    assert_eq!(request.url.path(), "/a%2Fb%3Fc%26d%3De%23f%20%252F%7Bkey%7D/posts");
    assert_eq!(
        request.url.query_pairs().collect::<Vec<_>>(),
        [("in".into(), board.into()), ("labelSelector".into(), "team=web".into())]
    );
    assert_eq!(request.headers["x-board"], board);
    assert_eq!(
        body(&request),
        "kind=post&list%5B0%5D=1&list%5B1%5D%5Bx%5D=&live=true&text=a%26b%3Dc+%2B%C3%A9"
    );

    for (board, team, payload, field) in [
        ("a\r\nX-Other: 1", "web", HELLO, "params.board"),
        (".", "web", HELLO, "params.board"),
        ("a", "web,owner!=x", HELLO, "params.team"),
        ("a", "web", r#"{"text":"","a[b]":1}"#, "payload"),
        ("a", "web", r#"{"text":"","kind":"page"}"#, "payload"),
    ] {
        assert_eq!(api.prepare(&[("board", board), ("team", team)], payload).err().unwrap().field, field);
    }
}

#[tokio::test]
async fn the_first_matching_rule_classifies_and_all_else_is_unknown() {
    let rules = "create.rules = [
        { status = [200], body = { '/ok' = false }, means = 'unknown' },
        { status = [403], header = { 'X-Remaining' = '0' }, means = 'throttled' },
        { status = [403], contains = { '/message' = 'limit' }, means = 'throttled' },
        { status = [403], means = 'unauthorized' }]";
    for (response, class) in [
        (json(200, json!({ "ok": false, "id": 1 })), Class::Unknown),
        (json(200, json!({ "ok": true, "id": 1 })), Class::Accepted),
        (json(403, json!({})).insert_header("x-remaining", "0"), Class::Throttled),
        (json(403, json!({ "message": "over the limit" })), Class::Throttled),
        (ResponseTemplate::new(403), Class::Unauthorized),
        (ResponseTemplate::new(400), Class::Unknown),
        (ResponseTemplate::new(503), Class::Unknown),
        (ResponseTemplate::new(308).insert_header("location", "/posts"), Class::Unknown),
        (ResponseTemplate::new(201).set_body_string("x".repeat((8 << 20) + 1)), Class::Unknown),
    ] {
        let api = Api::post(rules).await;
        api.wire.on("POST /posts", [response]).await;
        assert_eq!((send(&*api.hello()).await.class, api.wire.received("POST").await.len()), (class, 1));
    }
}

#[tokio::test]
async fn an_id_comes_from_the_body_or_the_location_and_has_to_be_usable() {
    let at = |location: &str| ResponseTemplate::new(201).insert_header("location", location);
    for (source, response, id) in [
        (
            "'/id'",
            ResponseTemplate::new(201).set_body_string("\u{feff}{\"id\": 12345678901234567890123}"),
            Some("12345678901234567890123"),
        ),
        ("['/channel', '/ts']", json(201, json!({ "channel": "a:b", "ts": "1.5" })), Some("a%3Ab:1.5")),
        ("{ header = 'Location' }", at("/posts/a%20b/"), Some("a b")),
        ("{ header = 'Location' }", at("https://elsewhere.example/posts/1"), None),
        ("'/id'", json(201, json!({ "id": ".." })), None),
        ("'/id'", json(201, json!({ "id": "a\0" })), None),
        ("'/id'", json(201, json!({ "id": "x".repeat(1025) })), None),
        ("'/id'", ResponseTemplate::new(201).set_body_string("<html>"), None),
    ] {
        let api = Api::post(&format!("create.id = {source}\nread_back.id = '/id'")).await;
        api.wire.on("POST /posts", [response]).await;
        let answer = send(&*api.hello()).await;
        assert_eq!((answer.class, answer.resource_id.as_deref()), (Class::Accepted, id));
    }
}

#[tokio::test]
async fn a_202_is_polled_to_its_resource() {
    let api = Api::post(
        "poll = { handle = { header = 'Location' }, path = '/jobs/{handle}', id = '/post', done.body.'/state' = 'done', failed.body.'/state' = 'failed' }",
    )
    .await;
    api.wire
        .on("POST /posts", [json(202, json!({ "id": "not the post" })).insert_header("location", "/jobs/j1")])
        .await;
    let states = ["running", "done", "failed"]
        .map(|state| json(200, json!({ "state": state, "post": 7 })).insert_header("retry-after", "3"));
    api.wire.on("GET /jobs/j1", states).await;
    let (prepared, answer) = (api.hello(), send(&*api.hello()).await);
    assert_eq!(
        (answer.class, answer.resource_id, answer.handle.as_deref()),
        (Class::Accepted, None, Some("j1"))
    );
    let Polled::Pending(miss) = prepared.poll("j1", &Unmetered).await else { panic!("it is still running") };
    assert_eq!((miss.retry_after, miss.unfinished), (Some(Span::seconds(3)), true));
    assert_eq!(prepared.poll("j1", &Unmetered).await, Polled::Done { resource_id: "7".into() });
    assert_eq!(prepared.poll("j1", &Unmetered).await, Polled::Failed);
}

#[tokio::test]
async fn retry_hints_are_read_in_their_units() {
    /// The clock at 2030-01-01T00:00:00Z.
    struct Fixed;
    #[async_trait::async_trait]
    impl pubtx_contract::Call for Fixed {
        fn now(&self) -> Time {
            Time::from_millis(1_893_456_000_000)
        }
        async fn await_rate_limit(&self) {}
        fn exchanged(&self, _: pubtx_contract::Exchange<'_>) {}
    }
    let dated = |date: &str| json(429, json!({ "wait": 1235 })).insert_header("date", date);
    let with =
        |name: &'static str, value: &str| dated("Tue, 01 Jan 2030 00:00:00 GMT").insert_header(name, value);
    let ahead =
        dated("Tue, 01 Jan 2030 00:10:00 GMT").insert_header("retry-after", "Tue, 01 Jan 2030 00:10:05 GMT");
    for (hint, response, wait) in [
        ("", with("retry-after", "2"), Some(2000)),
        ("", with("retry-after", "Tue, 01 Jan 2030 00:00:05 GMT"), Some(5000)),
        ("", ahead, Some(5000)),
        ("", with("retry-after", "soon"), None),
        ("", with("retry-after", "-1"), Some(0)),
        ("{ body = '/wait', unit = 'milliseconds' }", with("retry-after", "1"), Some(1235)),
        ("{ header = 'Reset' }", with("reset", "0.25"), Some(250)),
        ("{ header = 'Reset', unit = 'epoch' }", with("reset", "1893456060"), Some(60_000)),
        ("{ header = 'Reset', unit = 'rfc3339' }", with("reset", "2030-01-01T01:00:01+01:00"), Some(1001)),
        ("{ header = 'Reset', when.status = [403] }", with("reset", "9"), None),
        ("{ wait = '1m', when.status = [429] }", with("other", ""), Some(60_000)),
    ] {
        let api = Api::new(&format!("retry_after = [{hint}]")).await;
        api.wire.on("POST /posts", [response]).await;
        let answer = api.hello().create(std::time::Instant::now() + crate::support::PATIENCE, &Fixed).await;
        assert_eq!(answer.retry_after, wait.map(Span::millis), "{hint}");
    }
}

#[tokio::test]
async fn a_gzip_answer_is_read_and_its_decoded_size_is_capped() {
    use std::io::Write;
    for (padding, id) in [(0, Some("7")), (64 << 20, None)] {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        write!(gzip, r#"{{"id": 7{}}}"#, " ".repeat(padding)).unwrap();
        let answer =
            wiremock::ResponseTemplate::new(201).set_body_raw(gzip.finish().unwrap(), "application/json");
        let api = Api::new("").await;
        api.wire.on("POST /posts", [answer.insert_header("content-encoding", "gzip")]).await;
        assert_eq!(send(&*api.hello()).await.resource_id.as_deref(), id);
    }
}

struct HungStore;

#[async_trait::async_trait]
impl pubtx_contract::Call for HungStore {
    fn now(&self) -> pubtx_contract::Time {
        pubtx_contract::Time::EPOCH
    }

    async fn await_rate_limit(&self) {}

    fn exchanged(&self, _: pubtx_contract::Exchange<'_>) {}

    async fn open_file(&self, _: &str) -> Result<pubtx_contract::FileBytes, pubtx_contract::FileFault> {
        std::future::pending().await
    }
}

#[tokio::test]
async fn a_file_store_that_hangs_means_not_sent() {
    let api = Api::post("create = { encoding = 'multipart', files = ['file'], timeout = '2s' }").await;
    let file = pubtx_contract::File { media_type: "text/plain".into(), ..Default::default() };
    let intent = pubtx_contract::Intent {
        operation: "post".into(),
        files: [("file".into(), file)].into(),
        ..Default::default()
    };
    let prepared = pubtx_contract::Adapter::prepare(
        &api.adapter,
        &intent,
        intent.key(),
        pubtx_contract::Json::parse(r#"{"text": "a"}"#).unwrap(),
    );
    let answer =
        prepared.unwrap().create(std::time::Instant::now() + crate::support::PATIENCE, &HungStore).await;
    assert_eq!((answer.class, api.wire.received("POST").await.len()), (Class::NotSent, 0));
}

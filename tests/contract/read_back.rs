use pubtx_contract::{Adapter, ChangeKind, Intent, Json, ReadBack, Reading, Revisit, Subject, Unmetered};
use serde_json::{Value, json};
use wiremock::ResponseTemplate;

use super::{Api, json};

async fn read(api: &Api, payload: Value, response: ResponseTemplate) -> Option<Reading> {
    api.wire.on("GET /posts/1", [response]).await;
    match api.prepare(&[], &payload.to_string()).unwrap().read_back("1", &Unmetered).await {
        ReadBack::Read(reading) => Some(reading),
        ReadBack::Unavailable(_) => None,
    }
}

fn failed(reading: Option<Reading>) -> Vec<String> {
    reading.unwrap().checks.into_iter().filter(|check| !check.passed).map(|check| check.subject).collect()
}

#[tokio::test]
async fn normalisers_undo_a_rewrite_and_never_pass_a_truncation() {
    for (normalizer, sent, shown, passes) in [
        ("", json!("a "), json!("a"), false),
        ("", json!(1), json!(1.0), true),
        ("'stringify'", json!("19.90"), json!(19.9), true),
        ("'stringify'", json!("007"), json!(7), false),
        ("'stringify'", json!("1.10"), json!("1.1"), false),
        ("", json!("é"), json!("e\u{301}"), false),
        ("'unicode'", json!("é"), json!("e\u{301}"), true),
        ("'spaces'", json!("a \n b"), json!("a b"), true),
        (
            "'markdown'",
            json!("__a__ b_c https://d.example"),
            json!("**a** b\\_c [https://d.example](<https://d.example>)"),
            true,
        ),
        ("'markdown'", json!("[a](https://b.example)"), json!("[a](https://c.example)"), false),
        ("", json!(1), json!("1"), false),
        ("'trim'", json!(" a\n"), json!("a"), true),
        ("'trim'", json!("a b"), json!("a"), false),
        ("'newlines'", json!("a\r\nb"), json!("a\nb"), true),
        ("'newlines'", json!("a\r\nb"), json!("a\n"), false),
        ("'lowercase'", json!("É"), json!("é"), true),
        ("'html_entities'", json!("a & <b> &copy;"), json!("a &amp; &lt;b&gt; &amp;copy;"), true),
        ("'html_entities'", json!("a <script>b</script>"), json!("a b"), false),
        ("'unwrap_links'", json!("see a.example < 2"), json!("see <http://a.example|a.example> < 2"), true),
        ("'unwrap_links'", json!("see a.example"), json!("see <http://b.example|a.example>"), false),
        ("'stringify'", json!([1, true]), json!(["1", "true"]), true),
        ("'subset'", json!({ "a": 1 }), json!({ "a": 1, "b": 2 }), true),
        ("'subset'", json!({ "a": 1, "b": 2 }), json!({ "a": 1 }), false),
        ("'subset'", json!([1, 2]), json!([1]), false),
    ] {
        let api = Api::post(&format!(
            "read_back.compare = [{{ sent = '/text', read = '/text', normalize = [{normalizer}] }}]"
        ))
        .await;
        let reading = read(
            &api,
            json!({ "text": sent }),
            json(200, json!({ "id": 1, "author": "alice", "text": shown })),
        )
        .await;
        assert_eq!(failed(reading).is_empty(), passes, "{normalizer}: {sent} against {shown}");
    }
}

#[tokio::test]
async fn each_check_fails_on_a_wrong_or_missing_field() {
    let settings =
        "marker.field = '/ref'\nread_back = { require.'/state' = ['live', 'queued'], absent = ['/deleted'] }";
    let sound = json!({ "id": 1, "author": "alice", "ref": super::KEY, "text": "hello", "state": "queued", "deleted": null });
    assert!(
        failed(read(&Api::post(settings).await, json!({ "text": "hello" }), json(200, sound.clone())).await)
            .is_empty()
    );
    for (field, subject) in [
        ("id", "id"),
        ("author", "account"),
        ("ref", "marker"),
        ("text", "/text"),
        ("state", "/state"),
        ("deleted", "/deleted"),
    ] {
        let (mut wrong, mut missing) = (sound.clone(), sound.clone());
        wrong[field] = json!("other");
        missing.as_object_mut().unwrap().remove(field);
        for resource in [wrong, missing].into_iter().take(if field == "deleted" { 1 } else { 2 }) {
            assert_eq!(
                failed(
                    read(&Api::post(settings).await, json!({ "text": "hello" }), json(200, resource)).await
                ),
                [subject]
            );
        }
    }
}

#[tokio::test]
async fn an_optional_field_is_compared_unless_it_is_left_out_or_null() {
    let settings = "read_back.compare = [{ sent = '/text', read = '/text' }, { sent = '/tag', read = '/tag', optional = true }]";
    for (payload, failures) in [
        (json!({ "text": "" }), 0),
        (json!({ "text": "", "tag": null }), 0),
        (json!({ "text": "", "tag": "a" }), 1),
    ] {
        let resource = json!({ "id": 1, "author": "alice", "text": "", "tag": "" });
        assert_eq!(
            failed(read(&Api::post(settings).await, payload, json(200, resource)).await).len(),
            failures
        );
    }
}

#[tokio::test]
async fn the_deepest_payload_reads_back_inside_an_envelope() {
    let deep = (1..pubtx_contract::MAX_DEPTH).fold(json!(1), |inner, _| json!([inner]));
    let response = json(200, json!({ "data": { "id": 1, "author": "alice", "text": deep } }));
    assert!(
        failed(read(&Api::post("read_back.root = '/data'").await, json!({ "text": deep }), response).await)
            .is_empty()
    );
}

#[tokio::test]
async fn later_steps_add_to_the_resource_and_all_have_to_answer() {
    for (status, is_read) in [(200, true), (404, false)] {
        let api = Api::post("read_back = { then = [{ path = '/users/{read./user}', into = '/owner' }], account = '/owner/login' }").await;
        api.wire.on("GET /users/a%2Fb", [json(status, json!({ "login": "alice" }))]).await;
        let reading =
            read(&api, json!({ "text": "" }), json(200, json!({ "id": 1, "user": "a/b", "text": "" }))).await;
        assert_eq!(reading.is_some_and(|reading| failed(Some(reading)).is_empty()), is_read);
    }
}

#[tokio::test]
async fn an_error_or_an_unready_resource_is_no_reading() {
    let sound = json!({ "id": 1, "author": "alice", "text": "" });
    for response in [
        json(404, sound.clone()),
        json(304, sound.clone()),
        json(202, sound),
        ResponseTemplate::new(200).set_body_string("<html>"),
    ] {
        assert_eq!(
            read(&Api::post("read_back.pending.status = [202]").await, json!({ "text": "" }), response).await,
            None
        );
    }
}

#[tokio::test]
async fn a_payload_that_a_later_read_could_not_use_is_refused() {
    for settings in [
        "read_back.then = [{ path = '/{read./id}/{payload./slug}', into = '/more' }]",
        "poll = { handle = '/job', path = '/{handle}/{payload./slug}', done.status = [200], id = '/id' }",
    ] {
        let api = Api::post(settings).await;
        assert!(api.prepare(&[], r#"{"text": "a", "slug": "b"}"#).is_ok());
        assert_eq!(api.prepare(&[], r#"{"text": "a"}"#).err().unwrap().subject(), "payload at /slug");
    }
}

#[tokio::test]
async fn numbers_are_equal_by_value_and_lose_no_digit() {
    for (sent, shown, passes) in [
        ("19.90", "19.9", true),
        ("1990e-2", "19.9", true),
        ("-0.0", "0", true),
        ("[100]", "[1E+2]", true),
        ("9007199254740993", "9007199254740992", false),
        ("0.10000000000000000001", "0.1", false),
        ("1e999999999", "1", false),
        ("10e9223372036854775807", "1", false),
    ] {
        let api = Api::post("").await;
        let resource = format!(r#"{{"id": 1, "author": "alice", "text": {shown}}}"#);
        api.wire.on("GET /posts/1", [ResponseTemplate::new(200).set_body_string(resource)]).await;
        let prepared = api.prepare(&[], &format!(r#"{{"text": {sent}}}"#)).unwrap();
        assert_eq!(super::failed_checks(&*prepared, "1").await.unwrap().is_empty(), passes, "{sent}");
    }
}

#[tokio::test]
async fn what_an_amendment_takes_away_must_be_gone() {
    let settings = "amend = { method = 'PATCH', path = '/posts/{id}' }
        read_back.compare = [
            { sent = '/text', read = '/text' },
            { sent = '/images/1', read = '/shown/1/id', optional = true },
            { sent = '/meta', read = '/meta', normalize = ['subset'], optional = true },
            { sent = '/place/name', read = '/place/name', optional = true },
        ]";
    for (amendment, stays) in [
        (json!({ "images": [4] }), json!({ "shown": [{ "id": 4 }, { "id": 5 }] })),
        (json!({ "images": null }), json!({ "shown": [{ "id": 4 }, { "id": 5 }] })),
        (json!({ "meta": {} }), json!({ "meta": { "a": 1 } })),
        (json!({ "meta": null }), json!({ "meta": { "a": 1 } })),
        (json!({ "place": {} }), json!({ "place": { "name": "Rome" } })),
        (json!({ "text": "a", "labels": [] }), json!({ "labels": ["bug"] })),
    ] {
        for (more, passes) in [(stays, false), (json!({}), true)] {
            let (api, mut resource) =
                (Api::post(settings).await, json!({ "id": 1, "author": "alice", "text": "a" }));
            resource.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
            api.wire.on("GET /posts/1", [json(200, resource)]).await;
            let intent = Intent { operation: "post".into(), ..Intent::default() };
            let subject = Subject::of(&intent, Json::parse(r#"{"text": "a"}"#).ok(), &[], Some("1")).unwrap();
            let payload = Json::parse(&amendment.to_string()).unwrap();
            let change = Revisit::Change { kind: ChangeKind::Amend, key: intent.key(), payload };
            let failed = super::failed_checks(&*api.adapter.revisit(&subject, change).unwrap(), "1").await;
            assert_eq!(failed.unwrap().is_empty(), passes, "{amendment}");
        }
    }
}

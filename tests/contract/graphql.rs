//! Reads by POST, wrapped creates, and errors beside data.

use pubtx_contract::{Class, Polled, Time, Unmetered};
use serde_json::{Value, json};

use super::{Api, KEY, failed_checks, json, send};

const PROFILE: &str = r#"
marker.field = "/ref"
create = { path = "/create", graphql = "mutation($post: Post!) { post(post: $post) { id } }", variables = { post = "{payload}" }, id = "/data/post/id" }
[operations.post.read_back]
path = "/read"
graphql = "query($id: Int!) { post(id: $id) { id author text ref } }"
variables = { id = "{id|number}" }
reads_only = true
root = "/data/post"
id = "/id"
[operations.post.lookup]
path = "/list"
graphql = "query($after: String, $filter: Filter) { posts { nodes { id } } }"
variables = { filter = { author = "{account}" } }
reads_only = true
items = "/data/posts/nodes"
next = { cursor = "/data/posts/pageInfo/endCursor", body = "/variables/after" }
more = "/data/posts/pageInfo/hasNextPage"
floor = { body = "/variables/filter/since", format = "epoch", allowance = "1m" }
"#;

fn ours() -> Value {
    json!({ "id": 7, "author": "alice", "text": "hello", "ref": KEY })
}

fn page(nodes: Value, cursor: Option<&str>) -> Value {
    json!({ "data": { "posts": { "nodes": nodes, "pageInfo": { "endCursor": cursor, "hasNextPage": cursor.is_some() } } } })
}

fn with_errors(mut body: Value) -> Value {
    body["errors"] = json!([{ "message": "a shard timed out" }]);
    body
}

async fn variables(api: &Api) -> Vec<Value> {
    api.wire
        .received("POST")
        .await
        .iter()
        .map(|request| request.body_json::<Value>().unwrap()["variables"].clone())
        .collect()
}

#[tokio::test]
async fn a_callers_text_is_a_variable_with_its_digits_and_never_part_of_the_query() {
    let sent = Api::post(PROFILE).await.sent(&[], r#"{"text": "\") { x } {key}", "n": 1.10}"#).await;
    let variables = format!(r#"{{"post":{{"n":1.10,"ref":"{KEY}","text":"\") {{ x }} {{key}}"}}}}"#);
    assert_eq!(
        super::body(&sent),
        format!(
            r#"{{"query":"mutation($post: Post!) {{ post(post: $post) {{ id }} }}","variables":{variables}}}"#
        )
    );
}

#[tokio::test]
async fn a_success_with_errors_is_accepted_only_if_it_shows_an_id() {
    for (body, class) in [
        (json!({ "data": { "post": { "id": 7 } } }), Class::Accepted),
        (with_errors(json!({ "data": { "post": { "id": 7 } } })), Class::Accepted),
        (with_errors(json!({ "data": { "post": null } })), Class::Unknown),
        (with_errors(json!({})), Class::Unknown),
    ] {
        let api = Api::post(PROFILE).await;
        api.wire.on("POST /create", [json(200, body)]).await;
        assert_eq!(send(&*api.hello()).await.class, class);
    }
}

#[tokio::test]
async fn the_cursor_and_the_filter_travel_in_the_body() {
    let api = Api::post(PROFILE).await;
    api.wire
        .on(
            "POST /list",
            [page(json!([]), Some("c")), page(json!([ours()]), None)].map(|page| json(200, page)),
        )
        .await;
    let scan = api.look_up(Time::from_millis(600_000)).await;
    assert_eq!((scan.ours, scan.incomplete), (vec!["7".to_owned()], None));
    let filter = json!({ "author": "alice", "since": 540 });
    assert_eq!(
        variables(&api).await,
        [json!({ "filter": filter }), json!({ "filter": filter, "after": "c" })]
    );
}

#[tokio::test]
async fn a_partial_list_can_find_and_proves_nothing() {
    for (nodes, found) in [(json!([]), 0), (json!([null, ours()]), 1)] {
        let api = Api::post(PROFILE).await;
        api.wire.on("POST /list", [json(200, with_errors(page(nodes, None)))]).await;
        let scan = api.look_up(Time::EPOCH).await;
        assert_eq!(
            (scan.ours.len(), scan.incomplete.unwrap().detail),
            (found, "the list has errors beside its data".into())
        );
    }
}

#[tokio::test]
async fn a_next_page_that_the_profile_does_not_follow_is_noticed() {
    let lines = PROFILE.lines().filter(|line| !line.starts_with("next") && !line.starts_with("more"));
    let api = Api::post(&Vec::from_iter(lines).join("\n")).await;
    api.wire.on("POST /list", [json(200, page(json!([]), Some("c")))]).await;
    assert!(api.look_up(Time::EPOCH).await.list.further_page.is_some());
}

#[tokio::test]
async fn a_read_back_with_errors_or_a_null_verifies_nothing() {
    let (api, whole) = (Api::post(PROFILE).await, json!({ "data": { "post": ours() } }));
    api.wire
        .on(
            "POST /read",
            [with_errors(whole.clone()), json!({ "data": { "post": null } }), whole]
                .map(|body| json(200, body)),
        )
        .await;
    for expected in [None, None, Some(vec![])] {
        assert_eq!(failed_checks(&*api.hello(), "7").await, expected);
    }
    assert_eq!(variables(&api).await[0], json!({ "id": 7 }));
    assert_eq!(failed_checks(&*api.hello(), "7, \"x\": 1").await, None);
}

#[tokio::test]
async fn a_member_that_the_wrapping_has_no_place_for_is_refused_and_a_missing_one_is_left_out() {
    let api =
        Api::post("create.body = { post = { words = '{payload./text}', tags = '{payload./more/tags}' } }")
            .await;
    assert_eq!(super::body(&api.sent(&[], r#"{"text": "a"}"#).await), r#"{"post":{"words":"a"}}"#);
    assert_eq!(
        super::body(&api.sent(&[], r#"{"text": "a", "more": {"tags": [1]}}"#).await),
        r#"{"post":{"tags":[1],"words":"a"}}"#
    );
    let refusal = api.prepare(&[], r#"{"text": "a", "more": {"tag": 1}}"#).err().unwrap();
    crate::support::assert_has(&refusal.problem, "\"more/tag\", which would be lost");
}

#[tokio::test]
async fn a_read_can_ask_for_a_list_of_the_payload() {
    let api =
        Api::post("read_back = { body = { id = '{id}', tags = '{payload./tags}' }, reads_only = true }")
            .await;
    failed_checks(&*api.prepare(&[], r#"{"text": "a", "tags": [true]}"#).unwrap(), "7").await;
    assert_eq!(super::body(&api.wire.received("POST").await[0]), r#"{"id":"7","tags":[true]}"#);
}

#[tokio::test]
async fn whoami_and_a_poll_can_be_posts() {
    let api = Api::new(
        r#"whoami = { path = "/me", method = "POST", reads_only = true, account = "/login" }
        [post]
poll = { when = { present = ["/job"] }, handle = "/job", path = "/jobs", body = { job = "{handle}" }, encoding = "form", reads_only = true, done = { present = ["/id"] }, id = "/id" }"#,
    )
    .await;
    api.wire.on("POST /me", [json(200, json!({ "login": "alice" }))]).await;
    api.wire.on("POST /posts", [json(200, json!({ "job": "a b" }))]).await;
    api.wire.on("POST /jobs", [json(200, json!({ "id": 7 }))]).await;
    let prepared = api.hello();
    assert_eq!(prepared.identify(&Unmetered).await.unwrap().unwrap(), "alice");
    let handle = send(&*prepared).await.handle.unwrap();
    assert_eq!(prepared.poll(&handle, &Unmetered).await, Polled::Done { resource_id: "7".into() });
    assert_eq!(super::body(&api.wire.received("POST").await[2]), "job=a+b");
}

#[tokio::test]
async fn an_error_beside_the_new_id_is_no_refusal() {
    let rule = r#"id = "/data/post/id", rules = [{ present = ["/errors/0"], means = "rejected" }]"#;
    for (post, class) in [(json!({ "id": 7 }), Class::Accepted), (Value::Null, Class::Rejected)] {
        let api = Api::post(&PROFILE.replace(r#"id = "/data/post/id""#, rule)).await;
        api.wire.on("POST /create", [json(200, with_errors(json!({ "data": { "post": post } })))]).await;
        assert_eq!(send(&*api.hello()).await.class, class);
    }
}

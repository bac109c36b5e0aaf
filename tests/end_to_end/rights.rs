//! The operations and params that a caller may publish with.

use serde_json::{Value, json};

use crate::support::agent::{Agent, assert_refused, desk_with_replies, told};
use crate::support::json::{each, intent, items, named, standing, text, with};

fn rights(topics: &[&str]) -> String {
    format!("callers.newsroom.operations.reply = {{ forum = 'general', topic = {topics:?} }}")
}

fn reply(topic: &str) -> Value {
    json!({ "operation": "reply", "params": { "forum": "general", "topic": topic } })
}

/// The values that the first tool offers for a param.
async fn choices(agent: &mut Agent, param: &str) -> Value {
    agent.tools().await[0]["inputSchema"]["properties"]["params"]["properties"][param]["enum"].take()
}

#[tokio::test]
async fn list_operations_says_what_each_caller_may_publish() {
    let desk = desk_with_replies("callers.newsroom.accounts = ['*/*']").await;
    let listed = async |caller| {
        let answer = desk.call(caller, "ListOperations", "{}").await;
        assert_eq!(answer["caller"], caller);
        items(&answer["operations"]).to_vec()
    };
    let all = listed("newsroom").await;
    assert_eq!(each(&all, "provider"), [["blog"; 4], ["news"; 4]].concat());
    assert_eq!(each(&all, "operation"), ["blob", "image", "post", "reply"].repeat(2));
    assert!(listed("viewer").await.is_empty());
    assert_eq!(desk.refusal("", "ListOperations", "{}").await, "401 TOKEN_REFUSED");
    let [_, image, post, reply] = listed("shop").await.try_into().unwrap();
    assert_eq!(
        json!([image["files"], image["canAmend"], image["canWithdraw"]]),
        json!([["file"], false, false])
    );
    assert_eq!(json!([post["outputs"], post["canAmend"], post["canWithdraw"]]), json!([["url"], true, true]));
    let param = |name, example| json!({ "name": name, "allowedValues": [], "example": example });
    let expected = json!({
        "provider": "blog", "operation": "reply", "description": "Answers in a topic",
        "targetAccounts": ["alice", "bob"], "takesStoredAccounts": false,
        "params": [param("forum", "general"), param("topic", "1")], "examplePayload": r#"{"text": "$TEXT"}"#,
        "files": [], "outputs": [], "canAmend": false, "canWithdraw": false,
    });
    assert_eq!(reply, expected);
}

#[tokio::test]
async fn rights_go_by_operation_and_param() {
    let desk = desk_with_replies(&rights(&["1", "2"])).await;
    let mut agent = Agent::connect(&desk, &[]).await;
    assert_eq!(each(&agent.tools().await, "name"), ["news_reply", "pubtx_status"]);
    assert_eq!(choices(&mut agent, "forum").await, json!(["general"]));
    assert_eq!(choices(&mut agent, "topic").await, json!(["1", "2"]));
    assert_refused(&agent.post("x").await, "no tool");
    assert_refused(&agent.reply("x", json!("3")).await, "params.topic");

    for (field, fields) in [
        ("operation", json!({})),
        ("params.topic", reply("3")),
        ("params.forum", with(&reply("1"), json!({ "params": { "topic": "1" } }))),
    ] {
        let request = intent("x", fields);
        assert_eq!(text(&desk.error("newsroom", "Publish", &request).await["metadata"]["field"]), field);
        let both = [&intent("allowed", reply("1")), &request].map(|one| with(one, json!({ "wait": null })));
        for (method, body) in [("Publish", request), ("BatchPublish", json!({ "requests": both }))] {
            assert_eq!(desk.refusal("newsroom", method, body).await, "403 OPERATION_NOT_PERMITTED");
        }
    }
    assert!(desk.list(Default::default()).await.is_empty());
    assert_eq!(told(&agent.reply("yes", json!("2")).await), "recorded published");
    assert_eq!(desk.texts("news"), ["yes"]);
}

#[tokio::test]
async fn a_right_that_is_lost_stops_a_scheduled_send() {
    let mut desk = desk_with_replies(&rights(&["1", "2"])).await;
    let mut agent = Agent::connect(&desk, &[]).await;
    let later = |topic| with(&reply(topic), json!({ "sendAfterTime": "2098-01-01T00:00:00Z", "wait": "0s" }));
    let (lost, kept) = (desk.post_with("1", later("1")).await, desk.post_with("2", later("2")).await);
    desk.site.set(&rights(&["2"]));
    desk.reload().await;
    assert_eq!(choices(&mut agent, "topic").await, json!(["2"]));
    assert_refused(&agent.reply("x", json!("1")).await, "params.topic");
    for (one, expected) in [(lost, "DEFERRED CALLER_NOT_PERMITTED"), (kept, "VERIFIED")] {
        desk.call("newsroom", "MoveTransaction", named(&one)).await;
        assert_eq!(standing(&desk.settled(&one).await), expected);
    }
    assert_eq!(desk.texts("news"), ["2"]);
}

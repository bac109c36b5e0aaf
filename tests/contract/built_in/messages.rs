//! Replies, comments, embeds and shared files, and refusals that go by more than their status.

use pubtx_proto::{Reason, State};
use serde_json::{Value, json};
use wiremock::{Request, ResponseTemplate};

use super::Case;
use crate::contract::json;

#[tokio::test]
async fn slack_finds_a_reply_in_its_thread() {
    let case =
        Case::new("slack reply", &[("channel", "C1"), ("thread", "1.1")], json!({ "text": "a" })).await;
    let reply = json!({
        "ts": "1.2", "thread_ts": "1.1", "bot_id": "7", "text": "a", "metadata": case.sent_with(json!({}))["metadata"],
    });
    case.on_create([json(200, json!({ "ok": false, "error": "fatal_error" }))]).await;
    let pages = [json!([{ "ts": "1.1" }, reply]), json!([reply])]
        .map(|messages| json(200, json!({ "ok": true, "messages": messages, "has_more": false })));
    case.wire.on("GET /api/conversations.replies", pages).await;
    assert_eq!(case.ends(State::Verified, 1).await.provider_resource_id, "C1:1.2");
}

#[tokio::test]
async fn slack_posts_a_reply_to_the_channel_if_its_thread_is_gone() {
    let case =
        Case::new("slack reply", &[("channel", "C1"), ("thread", "1.1")], json!({ "text": "a" })).await;
    let message =
        json!({ "ts": "1.2", "bot_id": "7", "text": "a", "metadata": case.sent_with(json!({}))["metadata"] });
    case.on_create([json(200, json!({ "ok": true, "channel": "C1", "ts": "1.2" }))]).await;
    case.wire
        .on("GET /api/conversations.replies", [json(200, json!({ "ok": true, "messages": [message] }))])
        .await;
    assert_eq!(case.ends(State::Unverified, 1).await.reason(), Reason::ResourceStateMismatch);
}

#[tokio::test]
async fn a_slack_file_is_verified_only_once_it_is_shared() {
    let files = json!([{ "id": "F1", "title": "t" }]);
    for (later, state) in
        [(json!({ "public": { "C1": [{ "ts": "1.2" }] } }), State::Verified), (json!({}), State::Unverified)]
    {
        let case = Case::new("slack file", &[], json!({ "files": files, "channel_id": "C1" })).await;
        case.on_create([json(200, json!({ "ok": true, "files": files }))]).await;
        let reads = [json!({}), later].map(|shares| {
            json(200, json!({ "ok": true, "file": { "id": "F1", "title": "t", "shares": shares } }))
        });
        case.wire.on("GET /api/files.info", reads).await;
        case.ends(state, 1).await;
    }
    let unshared = Case::new("slack file", &[], json!({ "files": files })).await;
    unshared.on_create([json(200, json!({ "ok": true, "files": files }))]).await;
    let file = json!({ "ok": true, "file": { "id": "F1", "title": "t", "shares": {} } });
    unshared.wire.on("GET /api/files.info", [json(200, file)]).await;
    unshared.ends(State::Verified, 1).await;
}

#[tokio::test]
async fn a_discord_embed_needs_no_text_and_is_compared() {
    for (title, state) in [("t", State::Verified), ("another", State::Unverified)] {
        let case =
            Case::new("discord message", &[("channel", "5")], json!({ "embeds": [{ "title": "t " }] })).await;
        let embeds = json!([{ "type": "rich", "title": title }]);
        let message = json(
            200,
            json!({ "id": "9", "channel_id": "5", "author": { "id": "7" }, "content": "", "embeds": embeds }),
        );
        case.on_create([message.clone()]).await;
        case.wire.on("GET /api/v10/channels/5/messages/9", [message]).await;
        case.ends(state, 1).await;
    }
}

fn document() -> Value {
    json!({ "type": "doc", "version": 1, "content": [{ "type": "paragraph", "content": [{ "type": "text", "text": "a" }] }] })
}

#[tokio::test]
async fn jira_finds_a_comment_by_its_property() {
    let case = Case::new("jira comment", &[("issue", "DEMO-1")], json!({ "body": document() })).await;
    let comment = case.sent_with(json!({ "id": "9", "author": { "accountId": "7" } }));
    case.on_create([json(504, json!({}))]).await;
    let pages = [json!([comment]), json!([])].map(|page| json(200, json!({ "comments": page, "total": 1 })));
    case.wire.on("GET /rest/api/3/issue/DEMO-1/comment", pages).await;
    case.wire.on("GET /rest/api/3/issue/DEMO-1/comment/9", [json(200, comment)]).await;
    case.ends(State::Verified, 1).await;
}

#[tokio::test]
async fn jira_answers_an_expired_token_as_it_would_a_stranger() {
    for (login, state) in [("AUTHENTICATED_FAILED", State::Deferred), ("OK", State::Failed)] {
        let payload = json!({ "fields": { "project": { "key": "DEMO" }, "summary": "s" } });
        let case = Case::new("jira issue", &[], payload).await;
        case.on_create([json(400, json!({ "errors": {} })).insert_header("X-Seraph-LoginReason", login)])
            .await;
        case.ends(state, 1).await;
    }
}

#[tokio::test]
async fn telegram_makes_up_a_429_or_a_400_for_a_message_that_may_be_out() {
    for (status, description, state) in [
        (429, "Too Many Requests: retry after 8", State::Ambiguous),
        (400, "Bad Request: SOMETHING_NEW", State::Ambiguous),
        (400, "Bad Request: chat not found", State::Failed),
    ] {
        let case = Case::new("telegram message", &[("chat", "@news")], json!({ "text": "t" })).await;
        let bot = json!({ "ok": true, "result": { "id": 7, "is_bot": true, "first_name": "Bot" } });
        case.wire.on("GET /botsecret-of-alice/getMe", [json(200, bot)]).await;
        let mut error = json!({ "ok": false, "error_code": status, "description": description });
        if status == 429 {
            error["parameters"] = json!({ "retry_after": 8 });
        }
        case.wire.on("POST /botsecret-of-alice/sendMessage", [json(status, error)]).await;
        case.ends(state, 1).await;
    }
}

/// `refusal` is the type of the error that the create gets. Without one, the comment comes back in other Markdown.
fn linear(request: &Request, refusal: Option<&str>) -> ResponseTemplate {
    let body: Value = request.body_json().unwrap();
    let query = body["query"].as_str().unwrap();
    let answer = match refusal {
        _ if query.contains("viewer") => json!({ "data": { "viewer": { "id": "7" } } }),
        Some(kind) => {
            let message = if query.starts_with("query") { "Entity not found: Comment" } else { "no" };
            json!({ "data": null, "errors": [{ "message": message, "extensions": { "type": kind } }] })
        }
        None if query.starts_with("query") => {
            json!({ "data": { "comment": { "id": body["variables"]["id"], "body": "* a", "user": { "id": "7" } } } })
        }
        None => json!({ "data": { "commentCreate": { "success": true } } }),
    };
    json(200, answer)
}

#[tokio::test]
async fn linear_rewrites_a_comment_and_refuses_by_type() {
    for (text, refusal, state) in [
        ("- a", None, State::Verified),
        ("- a b", None, State::Unverified),
        ("- [a](https://a.example)", None, State::Unverified),
        ("a", Some("invalid input"), State::Failed),
        ("a", Some("usage limit exceeded"), State::Failed),
        ("a", Some("forbidden"), State::Deferred),
    ] {
        let case = Case::new("linear comment", &[], json!({ "issueId": "ENG-1", "body": text })).await;
        case.wire.on("POST /graphql", [move |request: &Request| linear(request, refusal)]).await;
        assert_eq!(case.server.publish(case.request.clone()).await.state(), state);
    }
}

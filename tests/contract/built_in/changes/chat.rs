//! Amending and withdrawing with Slack, Discord and Mastodon.

use serde_json::{Value, json};

use super::{Row, SHOWN, check};

#[tokio::test]
async fn slack_is_sent_the_whole_message_and_says_everything_with_a_200() {
    let message = Row {
        target: "slack message",
        params: vec![("channel", "C1")],
        payload: json!({ "text": "old", "blocks": [{ "type": "divider" }], "unfurl_links": false }),
        before_key: Some(r#""pubtx_key":""#),
        created: Some((200, json!({ "ok": true, "channel": "C1", "ts": "1.2" }))),
        read: (
            "/api/conversations.history",
            json!({ "ok": true, "messages": [{ "ts": "1.2", "bot_id": "7", "text": "TEXT", "metadata": { "event_type": "pubtx_publish", "event_payload": { "pubtx_key": "KEY" } } }] }),
        ),
        refused: vec![json!({ "text": "new" }), json!({ "text": "new", "blocks": [], "ts": "1.3" })],
        amendment: json!({ "text": "new", "blocks": [] }),
        amend: Some((
            r#"POST /api/chat.update {"blocks":[],"channel":"C1","metadata":{"event_payload":{"pubtx_key":"KEY"},"event_type":"pubtx_publish"},"text":"new","ts":"1.2"}"#,
            (200, json!({ "ok": true })),
        )),
        withdraw: Some((
            r#"POST /api/chat.delete {"channel":"C1","ts":"1.2"}"#,
            (200, json!({ "ok": true })),
        )),
        gone: (200, json!({ "ok": true, "messages": [] })),
        lost: vec![(200, json!({ "ok": false, "error": "not_in_channel" }))],
        ..Row::default()
    };
    check(message.clone()).await;
    check(Row {
        gone: (
            200,
            json!({ "ok": true, "messages": [{ "ts": "1.2", "subtype": "tombstone", "user": "USLACKBOT" }] }),
        ),
        lost: vec![(200, json!({ "ok": true, "messages": [], "is_limited": true }))],
        ..message
    })
    .await;
    check(Row {
        target: "slack file",
        payload: json!({ "files": [{ "id": "F1", "title": "old" }] }),
        created: Some((200, json!({ "ok": true, "files": [{ "id": "F1" }] }))),
        read: ("/api/files.info", json!({ "ok": true, "file": { "id": "F1", "title": "old" } })),
        beside: vec![("/api/auth.test", json!({ "ok": true }))],
        refused: vec![json!({ "files": [{ "id": "F1", "title": "new" }] })],
        withdraw: Some((r#"POST /api/files.delete {"file":"F1"}"#, (200, json!({ "ok": true })))),
        gone: (200, json!({ "ok": false, "error": "file_deleted" })),
        lost: vec![(200, json!({ "ok": false, "error": "file_not_found" }))],
        ..Row::default()
    })
    .await;
}

#[tokio::test]
async fn discord_tells_an_unknown_message_from_an_unknown_channel() {
    check(Row {
        target: "discord message",
        params: vec![("channel", "5")],
        payload: json!({ "content": "old" }),
        read: (
            "/api/v10/channels/5/messages/9",
            json!({ "id": "9", "channel_id": "5", "author": { "id": "7" }, "content": "TEXT" }),
        ),
        beside: vec![("/api/v10/channels/5", json!({ "id": "5" }))],
        amendment: json!({ "content": "new" }),
        amend: Some((r#"PATCH /api/v10/channels/5/messages/9 {"content":"new"}"#, (200, json!(SHOWN)))),
        withdraw: Some(("DELETE /api/v10/channels/5/messages/9", (204, Value::Null))),
        gone: (404, json!({ "message": "Unknown Message", "code": 10008 })),
        lost: vec![(404, json!({ "message": "Unknown Channel", "code": 10003 }))],
        ..Row::default()
    })
    .await;
}

#[tokio::test]
async fn mastodon_would_clear_what_an_edit_leaves_out() {
    check(Row {
        target: "mastodon status",
        payload: json!({ "status": "old", "spoiler_text": "cw", "visibility": "direct" }),
        read: ("/api/v1/statuses/9", json!({ "id": "9", "account": { "id": "7" }, "visibility": "direct" })),
        beside: vec![
            ("/api/v1/statuses/9/source", json!({ "id": "9", "text": "TEXT", "spoiler_text": "cw" })),
            ("/api/v1/timelines/home", json!([])),
        ],
        refused: vec![
            json!({ "status": "new" }),
            json!({ "status": "new", "spoiler_text": "cw", "visibility": "public" }),
        ],
        amendment: json!({ "status": "new", "spoiler_text": "cw" }),
        amend: Some((r#"PUT /api/v1/statuses/9 {"spoiler_text":"cw","status":"new"}"#, (200, json!(SHOWN)))),
        withdraw: Some(("DELETE /api/v1/statuses/9", (200, json!(SHOWN)))),
        gone: (404, json!({ "error": "Record not found" })),
        lost: vec![
            (404, json!({ "error": "Record not found" })),
            (401, json!({ "error": "The access token is invalid" })),
        ],
        ..Row::default()
    })
    .await;
}

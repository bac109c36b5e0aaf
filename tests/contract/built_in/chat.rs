//! Slack, Discord, Mastodon and Matrix.

use pubtx_proto::{Reason, State};
use serde_json::{Value, json};

use super::Case;
use crate::contract::json;

async fn slack() -> (Case, Value) {
    let case =
        Case::new("slack message", &[("channel", "C1")], json!({ "text": "Q&A at https://a.example" })).await;
    let message = json!({
        "ts": "1.000200", "bot_id": "7", "text": "Q&amp;A at <https://a.example>",
        "metadata": case.sent_with(json!({}))["metadata"],
    });
    (case, message)
}

fn history(messages: &[Value]) -> wiremock::ResponseTemplate {
    json(200, json!({ "ok": true, "messages": messages, "has_more": false }))
}

#[tokio::test]
async fn slack_errors_come_with_a_200() {
    for (error, is_stored, state, creates) in [
        ("channel_not_found", false, State::Failed, 1),
        ("invalid_auth", false, State::Deferred, 1),
        ("ratelimited", true, State::Verified, 2),
        ("fatal_error", true, State::Verified, 1),
        ("fatal_error", false, State::Ambiguous, 1),
        ("an_error_that_nobody_documented", false, State::Ambiguous, 1),
    ] {
        let (case, message) = slack().await;
        case.on_create(
            [
                json!({ "ok": false, "error": error }),
                json!({ "ok": true, "channel": "C1", "ts": "1.000200" }),
            ]
            .map(|body| json(200, body)),
        )
        .await;
        case.wire
            .on("GET /api/conversations.history", [history(is_stored.then_some(message).as_slice())])
            .await;
        let transaction = case.ends(state, creates).await;
        assert_eq!(transaction.provider_resource_id, if is_stored { "C1:1.000200" } else { "" });
    }
}

#[tokio::test]
async fn slack_can_return_a_neighbouring_message() {
    let (case, message) = slack().await;
    case.on_create([json(200, json!({ "ok": true, "channel": "C1", "ts": "1.000300" }))]).await;
    case.wire.on("GET /api/conversations.history", [history(&[message])]).await;
    assert_eq!(case.ends(State::Unverified, 1).await.reason(), Reason::ReadBackUnavailable);
}

#[tokio::test]
async fn discord_enforces_a_nonce_for_no_documented_time() {
    for (first, bounds, state, creates) in [
        (json(429, json!({ "retry_after": 0.05 })), "", State::Verified, 2),
        (json(502, json!({})), "", State::Ambiguous, 1),
        (json(502, json!({})), "window = '10m'\nsettle = '0s'", State::Verified, 2),
    ] {
        let case =
            Case::with("discord message", &[("channel", "5")], json!({ "content": "hello " }), bounds).await;
        let sent = case.sent_with(json!({}));
        assert_eq!((&sent["enforce_nonce"], sent["nonce"].as_str().unwrap().len()), (&json!(true), 25));
        let message =
            json(200, json!({ "id": "9", "channel_id": "5", "author": { "id": "7" }, "content": "hello" }));
        case.on_create([first, message.clone()]).await;
        case.wire.on("GET /api/v10/channels/5/messages/9", [message]).await;
        case.ends(state, creates).await;
    }
}

#[tokio::test]
async fn mastodon_can_answer_200_for_a_status_that_it_never_saved() {
    for is_saved in [true, false] {
        let payload = json!({ "status": "a < b", "spoiler_text": null });
        let case = Case::with("mastodon status", &[], payload, "settle = '0s'").await;
        let status = json(200, json!({ "id": "9", "account": { "id": "7" }, "content": "<p>a &lt; b</p>" }));
        case.on_create([json(503, json!({})), status.clone()]).await;
        if is_saved {
            case.wire.on("GET /api/v1/statuses/9", [status]).await;
            case.wire
                .on(
                    "GET /api/v1/statuses/9/source",
                    [json(200, json!({ "text": "a < b", "spoiler_text": "" }))],
                )
                .await;
        }
        case.ends(if is_saved { State::Verified } else { State::Unverified }, 2).await;
        let scheduled = pubtx_proto::PublishRequest {
            payload: r#"{"status":"a","scheduled_at":"2100-01-01"}"#.into(),
            ..case.request.clone()
        };
        assert_eq!(crate::support::reason(case.server.api().await.publish(scheduled).await), "INVALID_FIELD");
    }
}

#[tokio::test]
async fn matrix_answers_200_for_a_redacted_event_and_for_another_payload() {
    let content = json!({ "msgtype": "m.text", "body": "hello" });
    for (shown, unsigned, reason) in [
        (content.clone(), json!({}), Reason::Unspecified),
        (
            json!({}),
            json!({ "redacted_because": { "type": "m.room.redaction" } }),
            Reason::ResourceStateMismatch,
        ),
        (json!({ "msgtype": "m.text", "body": "earlier" }), json!({}), Reason::PayloadMismatch),
    ] {
        let case = Case::new("matrix message", &[("room", "!r:a")], content.clone()).await;
        let limited = json(429, json!({ "errcode": "M_LIMIT_EXCEEDED", "retry_after_ms": 30 }));
        case.on_create([limited, json(504, json!({})), json(200, json!({ "event_id": "$e/1" }))]).await;
        let event = json!({ "event_id": "$e/1", "sender": "7", "room_id": "!r:a", "type": "m.room.message", "content": shown, "unsigned": unsigned });
        case.wire.on("GET /_matrix/client/v3/rooms/%21r%3Aa/event/%24e%2F1", [json(200, event)]).await;
        let state = if reason == Reason::Unspecified { State::Verified } else { State::Unverified };
        assert_eq!(case.ends(state, 3).await.reason(), reason);
    }
}

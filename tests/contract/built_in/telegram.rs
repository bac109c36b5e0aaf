use pubtx_proto::{Reason, State};
use serde_json::json;

use super::Case;
use crate::contract::json;

#[tokio::test]
async fn a_message_is_sent_once_and_never_verified_and_its_token_shows_nowhere() {
    let message = json!({ "ok": true, "result": { "message_id": 5, "date": 1, "chat": { "id": -100, "type": "channel" }, "text": "t" } });
    let error = |code: u16| {
        json(
            code,
            json!({ "ok": false, "error_code": code, "description": "can't parse secret-of-alice", "parameters": { "retry_after": 0 } }),
        )
    };
    for (first, state, reason, creates) in [
        (error(429), State::Unverified, Reason::ReadBackUnavailable, 2),
        (error(400), State::Failed, Reason::ProviderRejected, 1),
        (error(502), State::Ambiguous, Reason::NoSafeRetry, 1),
    ] {
        let case = Case::new("telegram message", &[("chat", "@news")], json!({ "text": "t" })).await;
        assert!(case.preview.url.ends_with("/bot[secret]/sendMessage"));
        case.wire
            .on(
                "GET /botsecret-of-alice/getMe",
                [json(
                    200,
                    json!({ "ok": true, "result": { "id": 7, "is_bot": true, "first_name": "Bot" } }),
                )],
            )
            .await;
        case.wire.on("POST /botsecret-of-alice/sendMessage", [first, json(200, message.clone())]).await;
        let ended = case.ends(state, creates).await;
        assert_eq!(
            (ended.reason(), &*ended.provider_resource_id),
            (reason, if creates == 2 { "-100:5" } else { "" })
        );
        let shown = format!(
            "{ended:?}{:?}{}{}",
            case.server.history(&ended.publish_transaction_id).await,
            case.server.log(),
            case.server.metrics().await
        );
        assert!(!shown.contains("secret-of-alice"));
    }
}

use pubtx_proto::State;
use serde_json::json;

use super::Case;
use crate::contract::json;

#[tokio::test]
async fn a_replay_needs_the_apis_own_window() {
    for (status, bounds, state, creates) in [
        (504, "", State::Ambiguous, 1),
        (504, "window = '1h'", State::Verified, 2),
        (409, "window = '1h'", State::Verified, 2),
        (422, "window = '1h'", State::DuplicateBlocked, 1),
    ] {
        let case =
            Case::with("ietf create", &[("collection", "items")], json!({ "text": "hello" }), bounds).await;
        let key = &case.preview.headers["idempotency-key"];
        assert!(key.len() == 38 && key.starts_with('"') && key.ends_with('"'), "{key} is no quoted UUID");
        let item = case.sent_with(json!({ "id": 9 }));
        case.on_create([json(status, json!({})), json(201, item.clone())]).await;
        case.wire.on("GET /items/9", [json(200, item)]).await;
        case.ends(state, creates).await;
    }
}

//! The same content in a provider's own spelling verifies, and other content does not.

use pubtx_proto::State;
use serde_json::json;

use super::Case;
use crate::contract::json;

#[tokio::test]
async fn slack_names_an_emoji() {
    for (shown, state) in [("Out :tada:", State::Verified), ("Out :poop:", State::Unverified)] {
        let case = Case::new("slack message", &[("channel", "C1")], json!({ "text": "Out 🎉" })).await;
        case.on_create([json(200, json!({ "ok": true, "channel": "C1", "ts": "1.2" }))]).await;
        let message = json!({
            "ts": "1.2", "bot_id": "7", "text": shown, "metadata": case.sent_with(json!({}))["metadata"],
        });
        case.wire
            .on("GET /api/conversations.history", [json(200, json!({ "ok": true, "messages": [message] }))])
            .await;
        case.ends(state, 1).await;
    }
}

#[tokio::test]
async fn wordpress_stores_an_emoji_as_an_entity() {
    for (shown, state) in
        [("&#x1f389;", State::Verified), ("&#127881;", State::Verified), ("&#x1f4a9;", State::Unverified)]
    {
        let case =
            Case::new("wordpress post", &[], json!({ "title": "🎉", "content": "a", "status": "draft" }))
                .await;
        let content = case.sent_with(json!({}))["content"].clone();
        let post = json(
            200,
            json!({ "id": 9, "author": 7, "status": "draft", "title": { "raw": shown }, "content": { "raw": content } }),
        );
        case.on_create([post.clone()]).await;
        case.wire.on("GET /wp-json/wp/v2/posts/9", [post]).await;
        case.ends(state, 1).await;
    }
}

#[tokio::test]
async fn mastodon_shortens_a_mention_of_its_own_server_only() {
    for (sent, state) in
        [("@bob@home.example hi", State::Verified), ("@bob@other.example hi", State::Unverified)]
    {
        let case = Case::new("mastodon status", &[], json!({ "status": sent })).await;
        let status = json(
            200,
            json!({ "id": "9", "uri": "https://home.example/users/a/statuses/9", "account": { "id": "7" } }),
        );
        case.on_create([status.clone()]).await;
        case.wire.on("GET /api/v1/statuses/9", [status]).await;
        case.wire.on("GET /api/v1/statuses/9/source", [json(200, json!({ "text": "@bob hi" }))]).await;
        case.ends(state, 1).await;
    }
}

#[tokio::test]
async fn stripe_takes_empty_text_for_unset() {
    for (shown, state) in [(json!(null), State::Verified), (json!("someone's"), State::Unverified)] {
        let case = Case::new(
            "stripe customer",
            &[],
            json!({ "name": "A", "description": "", "metadata": { "note": "" } }),
        )
        .await;
        let key = case.preview.headers["idempotency-key"].clone();
        let customer = json(
            200,
            json!({ "id": "cus_1", "name": "A", "description": shown, "metadata": { "pubtx_key": key } }),
        );
        case.on_create([customer.clone()]).await;
        case.wire.on("GET /v1/customers/cus_1", [customer]).await;
        case.ends(state, 1).await;
    }
}

#[tokio::test]
async fn verified_names_the_fields_that_nothing_compared() {
    let payload = json!({ "title": "a", "labels": [999], "boddy": "typo" });
    let case = Case::new("gitea issue", &[("owner", "o"), ("repo", "r")], payload).await;
    let issue = json(200, case.sent_with(json!({ "number": 1, "user": { "login": "7" }, "labels": [] })));
    case.on_create([issue.clone()]).await;
    case.wire.on("GET /api/v1/repos/o/r/issues/1", [issue]).await;
    let verified = case.ends(State::Verified, 1).await;
    assert_eq!(verified.read_back_snapshot.unwrap().uncompared_fields, ["/boddy", "/labels"]);
    assert!(verified.explanation.ends_with("/boddy, /labels."), "{}", verified.explanation);
}

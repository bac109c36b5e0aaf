use pubtx_proto::{Reason, State};
use serde_json::{Value, json};

use super::Case;
use crate::contract::json;

const LIST: &str = "GET /wp-json/wp/v2/posts";

/// With no time to settle, a list that wrongly seems empty leads to a second create at once.
async fn timed_out(status: &str, shown_status: &str) -> (Case, Value) {
    let payload = json!({ "title": "Q&A", "content": "a < b", "status": status });
    let case = Case::with("wordpress post", &[], payload, "settle = '0s'\nlag = '0s'").await;
    let raw = case.sent_with(json!({}))["content"].as_str().unwrap().replace("a < b", "a &lt; b");
    let post = json!({ "id": 9, "author": 7, "status": shown_status, "title": { "raw": "Q&amp;A" }, "content": { "raw": raw } });
    case.on_create([json(504, json!({}))]).await;
    case.wire.on("GET /wp-json/wp/v2/posts/9", [json(200, post.clone())]).await;
    (case, post)
}

#[tokio::test]
async fn a_draft_is_found_and_the_400_past_the_last_page_ends_the_list() {
    for (status, shown_status, state) in [
        ("draft", "draft", State::Verified),
        ("draft", "trash", State::Unverified),
        ("pitch", "pitch", State::Verified),
    ] {
        let (case, post) = timed_out(status, shown_status).await;
        let list = move |request: &wiremock::Request| match request.url.query().unwrap() {
            query if query.contains("&page=2") => {
                json(400, json!({ "code": "rest_post_invalid_page_number" }))
            }
            query if query.contains(shown_status) && query.contains("context=edit") => {
                json(200, json!([post]))
            }
            _ => json(200, json!([])).insert_header("X-WP-Total", "0"),
        };
        case.wire.on(LIST, [list]).await;
        let transaction = case.ends(state, 1).await;
        assert_eq!(transaction.reason() == Reason::ResourceStateMismatch, shown_status == "trash");
        assert_eq!(case.queries().await.len(), 3, "two pages and the read-back");
    }
}

#[tokio::test]
async fn another_400_or_a_skipped_row_is_not_absence() {
    for list in [
        json(400, json!({ "code": "rest_invalid_param" })),
        json(200, json!([])).insert_header("X-WP-Total", "1"),
    ] {
        let (case, _) = timed_out("publish", "publish").await;
        case.wire.on(LIST, [list]).await;
        case.ends(State::Ambiguous, 1).await;
    }
}

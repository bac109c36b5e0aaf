//! Amending and withdrawing with the generic IETF profile.

use serde_json::{Value, json};

use super::{Row, SHOWN, check};

#[tokio::test]
async fn ietf_patches_and_deletes() {
    check(Row {
        target: "ietf create",
        params: vec![("collection", "items")],
        payload: json!({ "text": "old" }),
        read: ("/items/9", json!({ "id": 9, "text": "TEXT" })),
        amendment: json!({ "text": "new" }),
        amend: Some((r#"PATCH /items/9 {"text":"new"}"#, (200, json!(SHOWN)))),
        withdraw: Some(("DELETE /items/9", (204, Value::Null))),
        gone: (410, json!({ "title": "Gone" })),
        lost: vec![(404, json!({ "title": "Not Found" }))],
        ..Row::default()
    })
    .await;
}

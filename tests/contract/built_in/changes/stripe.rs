//! Amending and withdrawing with Stripe.

use serde_json::json;

use super::{Row, SHOWN, check};

#[tokio::test]
async fn stripe_shows_a_deleted_customer_and_cannot_remove_a_refund() {
    check(Row {
        target: "stripe customer",
        payload: json!({ "name": "old" }),
        before_key: Some("pubtx_key%5D="),
        read: (
            "/v1/customers/cus_1",
            json!({ "id": "cus_1", "name": "TEXT", "metadata": { "pubtx_key": "KEY" } }),
        ),
        refused: vec![json!({ "name": "new", "source": "tok_1" }), json!({ "name": "new", "metadata": "" })],
        amendment: json!({ "name": "new" }),
        amend: Some(("POST /v1/customers/cus_1 name=new", (200, json!(SHOWN)))),
        withdraw: Some(("DELETE /v1/customers/cus_1", (200, json!({ "id": "cus_1", "deleted": true })))),
        gone: (200, json!({ "id": "cus_1", "deleted": true })),
        lost: vec![(
            404,
            json!({ "error": { "type": "invalid_request_error", "code": "resource_missing" } }),
        )],
        ..Row::default()
    })
    .await;
    check(Row {
        target: "stripe refund",
        payload: json!({ "charge": "ch_1" }),
        before_key: Some("pubtx_key%5D="),
        read: ("/v1/refunds/re_1", json!({ "id": "re_1", "charge": "ch_1", "status": "succeeded", "metadata": { "note": "TEXT", "pubtx_key": "KEY" } })),
        refused: vec![json!({ "amount": 1 })],
        amendment: json!({ "metadata": { "note": "new" } }),
        amend: Some(("POST /v1/refunds/re_1 metadata%5Bnote%5D=new&metadata%5Bpubtx_key%5D=KEY", (200, json!(SHOWN)))),
        ..Row::default()
    })
    .await;
}

use pubtx_proto::{Reason, State};
use serde_json::{Value, json};

use super::Case;
use crate::contract::json;
use crate::support::assert_has;

async fn refund(status: &str) -> (Case, Value) {
    let case = Case::new("stripe refund", &[], json!({ "charge": "ch_1", "amount": 500 })).await;
    let key = &case.preview.headers["idempotency-key"];
    assert_eq!(case.preview.body, format!("amount=500&charge=ch_1&metadata%5Bpubtx_key%5D={key}"));
    let refund = json!({ "id": "re_1", "charge": "ch_1", "amount": 500, "status": status, "metadata": { "pubtx_key": key } });
    case.wire.on("GET /v1/refunds/re_1", [json(200, refund.clone())]).await;
    (case, refund)
}

fn error(status: u16, kind: &str) -> wiremock::ResponseTemplate {
    json(status, json!({ "error": { "type": kind } }))
}

fn list(items: &[Value], has_more: bool) -> wiremock::ResponseTemplate {
    json(200, json!({ "object": "list", "data": items, "has_more": has_more }))
}

#[tokio::test]
async fn a_stored_500_stops_the_replays_and_an_empty_list_proves_nothing() {
    let (case, _) = refund("succeeded").await;
    case.on_create([
        error(500, "api_error"),
        error(500, "api_error").insert_header("Idempotent-Replayed", "true"),
    ])
    .await;
    case.wire.on("GET /v1/refunds", [list(&[], false)]).await;
    assert_has(&case.ends(State::Ambiguous, 2).await.explanation, "stored error");
}

#[tokio::test]
async fn a_refund_behind_a_500_is_found_by_its_metadata() {
    let (case, refund) = refund("pending").await;
    case.on_create([error(500, "api_error").insert_header("Stripe-Should-Retry", "false")]).await;
    case.wire.on("GET /v1/refunds", [list(&[json!({ "id": "re_2" })], true), list(&[refund], false)]).await;
    case.ends(State::Verified, 1).await;
    assert_has(&case.queries().await[1], "starting_after=re_2");
}

#[tokio::test]
async fn each_error_has_its_own_meaning() {
    for (first, state, creates) in [
        (error(409, "invalid_request_error"), State::Verified, 2),
        (error(429, "invalid_request_error"), State::Verified, 2),
        (
            error(400, "invalid_request_error").insert_header("Stripe-Should-Retry", "true"),
            State::Verified,
            2,
        ),
        (error(400, "idempotency_error"), State::DuplicateBlocked, 1),
        (error(402, "card_error"), State::Failed, 1),
        (error(401, "invalid_request_error"), State::Deferred, 1),
    ] {
        let (case, refund) = refund("succeeded").await;
        case.on_create([first, json(200, refund)]).await;
        case.wire.on("GET /v1/refunds", [list(&[], false)]).await;
        case.ends(state, creates).await;
    }
}

#[tokio::test]
async fn a_failed_refund_and_a_deleted_customer_are_not_verified() {
    let (case, refund) = refund("failed").await;
    case.on_create([json(200, refund)]).await;
    assert_eq!(case.ends(State::Unverified, 1).await.reason(), Reason::ResourceStateMismatch);

    for is_deleted in [false, true] {
        let case =
            Case::new("stripe customer", &[], json!({ "name": "A & B", "metadata": { "seats": 3 } })).await;
        let metadata = json!({ "seats": "3", "pubtx_key": case.preview.headers["idempotency-key"] });
        let customer = json!({ "id": "cus_1", "name": "A & B", "metadata": metadata });
        case.on_create([json(200, customer.clone())]).await;
        let read = if is_deleted { json!({ "id": "cus_1", "deleted": true }) } else { customer };
        case.wire.on("GET /v1/customers/cus_1", [json(200, read)]).await;
        case.ends(if is_deleted { State::Unverified } else { State::Verified }, 1).await;
    }
}

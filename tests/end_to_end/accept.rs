//! An operator takes a resource that differs from what was sent as published.

use pubtx_mock::{Fault, Kind};
use serde_json::json;

use crate::support::desk::Desk;
use crate::support::json::{each, id, resolution, standing, text};
use crate::support::{assert_has, until};

const ACCEPTED: &str = "CLOSED DIFFERENCE_ACCEPTED";

#[tokio::test]
async fn a_title_cut_short_is_accepted_as_published() {
    let desk = Desk::start("").await;
    let held = desk.post_cut("newsroom", "news", "long").await;
    assert_eq!(standing(&held), "UNVERIFIED PAYLOAD_MISMATCH");
    assert_has(&desk.cli("oncall", &format!("explain {}", id(&held)), 0).await.to_lowercase(), "accept");
    let inputs = json!([{ "publishIntentId": "long", "output": "url", "pointer": "/text" }]);
    let next =
        desk.post_with("next", json!({ "payload": { "text": null }, "inputs": inputs, "wait": "0s" })).await;
    // The command refuses a version that changes under it.
    until("it is marked as awaited", async || desk.current(&held).await["version"] != held["version"]).await;
    desk.cli("oncall", &format!("resolve accept {} --note fine --yes", id(&held)), 0).await;
    let (closed, url) = (desk.current(&held).await, desk.posts("news")[0]["url"].take());
    assert_eq!([&standing(&closed), text(&closed["effect"])], [ACCEPTED, "EFFECT_REPORTED"]);
    assert_eq!(closed["outputs"], json!({ "url": url }));
    assert_eq!(each(&desk.entries(&held, "ACCEPT by oncall").await, "note"), ["fine"]);
    desk.cli("oncall", &format!("get {}", id(&held)), 0).await;
    desk.reaches(&next, "VERIFIED").await;
    assert_eq!(desk.texts("news"), ["confidential", text(&url)]);
    assert_eq!(standing(&desk.change("removal", json!({ "withdraws": "long" })).await), "VERIFIED");
    assert_eq!(desk.texts("news"), [text(&url)]);
}

#[tokio::test]
async fn only_a_difference_in_content_is_accepted() {
    let desk = Desk::start("").await;
    let cut = desk.post_cut("newsroom", "news", "cut").await;
    let foreign = desk.post_cut("newsroom", "news", "foreign").await;
    desk.site.provider.edit("news", "2", "author", "bob");
    desk.call("oncall", "ResolveTransaction", resolution(&foreign, "RECHECK")).await;
    desk.settled(&foreign).await;
    desk.fail("news", &[Kind::Read, Kind::Lookup], Fault::status(500));
    for one in [foreign, desk.post("unread").await] {
        let refusal = desk.refusal("oncall", "ResolveTransaction", resolution(&one, "ACCEPT")).await;
        assert_eq!(refusal, "409 ACTION_NOT_ALLOWED");
    }
    let done = desk
        .call("oncall", "BulkResolveTransactions", json!({ "action": "ACTION_ACCEPT", "note": "x" }))
        .await;
    assert_eq!([&done["resolvedCount"], &done["skippedCount"]], ["1", "2"]);
    assert_eq!(standing(&desk.current(&cut).await), ACCEPTED);
}

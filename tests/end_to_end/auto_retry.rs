//! Holds that an outage caused clear without a person, and no others do.

use std::time::{Duration, SystemTime};

use pubtx_mock::{Fault, Kind};
use serde_json::json;

use crate::support::desk::Desk;
use crate::support::json::{answer, intent, items, named, resolution, standing};
use crate::support::{until, until_past};

const AUTO_RETRY: &str = "providers.news.auto_retry = '1h'";
const EVERY_KIND: &[Kind] = &[Kind::Create, Kind::Read, Kind::Lookup, Kind::Change];
/// For [`await_rounds`].
const WITNESS: &str = "providers.blog.auto_retry = '1h'";

/// `auto_retry` has had two whole rounds once it has cleared two holds, one after the other.
async fn await_rounds(desk: &Desk) {
    for name in ["first witness", "second witness"] {
        desk.site.script("blog", [Fault::status(401)]);
        let held = desk.post_with(name, json!({ "provider": "blog" })).await;
        desk.post_with(&format!("after the {name}"), json!({ "provider": "blog" })).await;
        desk.reaches(&held, "VERIFIED").await;
    }
}

#[tokio::test]
async fn holds_clear_after_an_outage_with_no_duplicates() {
    for (kinds, fault) in [
        (EVERY_KIND, Fault::status(503)),
        (EVERY_KIND, Fault::status(401)),
        (EVERY_KIND, Fault::LoseResponse),
        (&[Kind::Read, Kind::Lookup], Fault::status(503)),
    ] {
        let desk = Desk::start(AUTO_RETRY).await;
        desk.fail("news", kinds, fault);
        let names = Vec::from_iter((10..22).map(|number| number.to_string()));
        let requests = Vec::from_iter(names.iter().map(|name| intent(name, json!({ "wait": null }))));
        desk.call("newsroom", "BatchPublish", json!({ "requests": requests })).await;
        let list = async |filter| {
            items(&desk.call("oncall", "ListTransactions", json!({ "filter": filter })).await["transactions"])
                .to_vec()
        };
        let mut held = Vec::new();
        // One at a time is tried again while the outage lasts.
        until("they are held", async || {
            held = list(json!({ "phases": ["PHASE_HELD"] })).await;
            held.len() >= 11
        })
        .await;
        desk.mend("news");
        until("they are verified", async || list(json!({ "states": ["STATE_VERIFIED"] })).await.len() == 12)
            .await;
        assert_eq!(desk.texts("news"), names);
        for one in &held {
            assert!(!desk.entries(one, "RETRY by auto_retry").await.is_empty());
        }
    }
}

#[tokio::test]
async fn it_leaves_alone_what_needs_a_person() {
    let mut desk = Desk::unstarted().await;
    desk.site.add_mock("plain", pubtx_mock::KEYED_PROFILE);
    desk.restart("providers.news.resend = 'manual'").await;
    let attested = desk.post_cut("newsroom", "news", "attested").await;
    desk.site.provider.reset();
    let confirm = || desk.request("oncall", "ResolveTransaction", resolution(&attested, "CONFIRM_ABSENT"));
    until("its absence is taken", async || answer(confirm()).await.0 == 200).await;
    let cut = desk.post_cut("newsroom", "news", "cut").await;
    desk.fail("news", EVERY_KIND, Fault::status(503));
    let (unknown, cancelled) = (desk.post("unknown").await, desk.post("cancelled").await);
    desk.call("oncall", "CancelTransaction", named(&cancelled)).await;
    desk.site.script("plain", [Fault::status(401)]);
    let elsewhere =
        desk.post_with("elsewhere", json!({ "provider": "plain", "params": { "board": "plain" } })).await;
    desk.mend("news");
    desk.restart(&format!("{AUTO_RETRY}\n{WITNESS}")).await;
    desk.post("fine").await;
    desk.reaches(&unknown, "DEFERRED RESEND_NEEDS_APPROVAL").await;
    desk.reaches(&cancelled, "CANCELLED").await;
    await_rounds(&desk).await;
    assert_eq!(desk.texts("news"), ["confidential", "fine"]);
    assert_eq!([desk.site.tally("news"), desk.site.tally("plain")], [(4, 2), (1, 0)]);
    for one in [cut, attested, elsewhere] {
        assert!(desk.entries(&one, "by auto_retry").await.is_empty());
    }
}

#[tokio::test]
async fn it_gives_up_at_its_age() {
    let mut desk = Desk::start("").await;
    desk.site.script("news", [Fault::status(401)]);
    let old = desk.post("old").await;
    until_past(SystemTime::now() + Duration::from_secs(1)).await;
    desk.restart(&format!("providers.news.auto_retry = '1s'\n{WITNESS}")).await;
    desk.post("new").await;
    await_rounds(&desk).await;
    assert_eq!(standing(&desk.current(&old).await), "DEFERRED CREDENTIALS_REFUSED");
    assert_eq!(desk.texts("news"), ["new"]);
}

#[tokio::test]
async fn it_waits_out_a_pause_and_clears_a_change() {
    let mut desk = Desk::start("").await;
    desk.post("one").await;
    desk.fail("news", EVERY_KIND, Fault::status(503));
    let edit = desk.change("edit", json!({ "amends": "one", "payload": { "text": "two" } })).await;
    assert_eq!(edit["phase"], "PHASE_HELD");
    desk.cli("oncall", "pause news --note x", 0).await;
    desk.mend("news");
    desk.restart(&format!("{AUTO_RETRY}\n{WITNESS}")).await;
    await_rounds(&desk).await;
    assert_eq!(desk.texts("news"), ["one"]);
    desk.cli("oncall", "resume news", 0).await;
    desk.reaches(&edit, "VERIFIED").await;
    assert_eq!(desk.texts("news"), ["two"]);
}

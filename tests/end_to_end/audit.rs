//! Verified resources are read again.

use std::time::{Duration, SystemTime};

use pubtx_mock::{Fault, Kind, Script};
use serde_json::{Value, json};

use crate::support::desk::{Desk, board_profile};
use crate::support::json::{items, named, resolution, standing, text};
use crate::support::{Site, assert_has, assert_lacks, digest_of, post, project_text, until, until_past};

/// Sorted, and each like `one CHANGED`.
fn verdicts<'a>(results: impl Iterator<Item = &'a Value>) -> Vec<String> {
    let line =
        |one: &Value| format!("{} {}", text(&one["transaction"]["publishIntentId"]), text(&one["verdict"]));
    let mut verdicts = Vec::from_iter(results.map(|one| line(one).replace("VERDICT_", "")));
    verdicts.sort();
    verdicts
}

async fn audit_of(desk: &Desk, filter: Value) -> Vec<String> {
    let messages = desk.stream("oncall", "AuditTransactions", json!({ "filter": filter })).await;
    verdicts(messages.iter().map(|one| &one["result"]))
}

async fn audit(desk: &Desk) -> Vec<String> {
    audit_of(desk, json!({})).await
}

async fn findings(desk: &Desk) -> Vec<String> {
    verdicts(items(&desk.call("oncall", "ListAuditFindings", "{}").await["findings"]).iter())
}

#[tokio::test]
async fn each_verdict_is_reported_and_nothing_changes() {
    let mut desk = Desk::unstarted().await;
    // The mock's faults go by board, so the post that will be unreadable has its own.
    let aside = board_profile("aside").replace("operations.post", "operations.aside");
    let aside = &aside[aside.find("[operations.aside").unwrap()..aside.find("[operations.blob").unwrap()];
    desk.site.write("news.toml", board_profile("news") + aside);
    desk.restart("").await;
    let mut published = Vec::new();
    for name in ["unchanged", "changed", "gone", "duplicated"] {
        published.push(desk.post(name).await);
    }
    published.push(desk.post_with("unreadable", json!({ "operation": "aside" })).await);
    assert_has(&desk.cli("oncall", "audit", 0).await, "5 unchanged");
    let edit = |id, field, value| desk.site.provider.edit("news", id, field, value);
    let copy = desk.add("news", &desk.posts("news")[3]).await;
    edit("2", "text", "defaced");
    edit("3", "state", "deleted");
    desk.fail("aside", &[Kind::Read], Fault::status(500));
    let found = ["changed CHANGED", "duplicated DUPLICATED", "gone GONE", "unreadable UNREADABLE"];
    assert_eq!(audit(&desk).await, [&found[..3], &["unchanged UNCHANGED"], &found[3..]].concat());
    let shown = desk.cli("oncall", "audit", 4).await;
    assert_has(&shown, "defaced");
    assert_has(&shown, &format!("also on {}", text(&copy["id"])));
    assert_eq!(
        desk.call("oncall", "GetEvidence", named(&published[3])).await["relatedResources"],
        json!([{ "providerResourceId": copy["id"], "url": copy["url"], "lookAlike": false }])
    );
    desk.cli("oncall", "audit --intent unreadable", 3).await;
    assert_eq!(findings(&desk).await, found);
    assert_has(&desk.cli("oncall", "status", 0).await, "Open findings: 4");
    assert_has(&desk.cli("viewer", "audit --findings", 4).await, "1 gone");
    assert_eq!(desk.metric("pubtx_audit_findings_total", r#"provider="news""#).await, Some(4.0));
    let open = async || desk.metric("pubtx_open_audit_findings", "").await.unwrap_or_default();
    until("the gauge shows them", async || open().await == 4.0).await;
    assert!(!desk.entries(&published[1], "audit by oncall: CHANGED").await.is_empty());
    for one in &published {
        assert_eq!(standing(&desk.current(one).await), "VERIFIED");
    }
    // The five posts, and the copy.
    assert_eq!(desk.received("", &[Kind::Create, Kind::Change]).len(), 6);

    edit("2", "text", "changed");
    edit("3", "state", "published");
    edit(text(&copy["id"]), "marker", "another");
    desk.mend("aside");
    desk.cli("oncall", "audit", 0).await;
    assert!(findings(&desk).await.is_empty());
    until("the gauge shows none", async || open().await == 0.0).await;
}

#[tokio::test]
async fn lost_access_is_not_taken_for_gone() {
    let desk = Desk::start("").await;
    desk.post("one").await;
    desk.fail("*", &[Kind::Read, Kind::Lookup], Fault::status(404));
    assert_eq!(audit(&desk).await, ["one UNREADABLE"]);
}

#[tokio::test]
async fn it_compares_with_the_latest_change() {
    let desk = Desk::start("").await;
    desk.post_with("one", json!({ "payload": { "text": "first", "title": "First" } })).await;
    desk.change("a", json!({ "amends": "one", "payload": { "text": "second", "title": "Second" } })).await;
    desk.change("b", json!({ "amends": "one", "payload": { "text": "third" } })).await;
    assert_eq!(audit(&desk).await, ["one UNCHANGED"]);
    for (field, earlier, latest) in [("text", "second", "third"), ("title", "First", "Second")] {
        desk.site.provider.edit("news", "1", field, earlier);
        assert_eq!(audit(&desk).await, ["one CHANGED"]);
        desk.site.provider.edit("news", "1", field, latest);
    }
    desk.change("c", json!({ "withdraws": "one" })).await;
    assert_eq!(audit(&desk).await, ["one UNCHANGED"]);
    desk.site.provider.edit("news", "1", "state", "published");
    assert_eq!(audit(&desk).await, ["one CHANGED"]);
}

#[tokio::test]
async fn a_change_that_was_never_sent_does_not_hide_an_edit() {
    let mut desk = Desk::start("").await;
    desk.post("one").await;
    desk.restart("providers.news.approval = true").await;
    desk.change("removal", json!({ "withdraws": "one" })).await;
    desk.site.provider.edit("news", "1", "text", "defaced");
    assert_eq!(audit(&desk).await, ["one CHANGED"]);
}

#[tokio::test]
async fn an_amendment_that_is_held_unsent_does_not_hide_a_removal() {
    let desk = Desk::start("").await;
    desk.post("one").await;
    desk.site.provider.edit("news", "1", "state", "deleted");
    let held = desk.change("edit", json!({ "amends": "one", "payload": { "text": "second" } })).await;
    assert_eq!(held["outcome"], "OUTCOME_HELD");
    assert_eq!(audit(&desk).await, ["one GONE"]);
}

#[tokio::test]
async fn filters_and_pauses_keep_it_from_reading() {
    let desk = Desk::start("").await;
    desk.post_image("blog", "image", "x").await;
    desk.post_with("blog", json!({ "provider": "blog" })).await;
    desk.post_with("labelled", json!({ "labels": { "team": "a" } })).await;
    desk.post_with("bobs", json!({ "targetAccount": "bob" })).await;
    desk.post_cut("newsroom", "news", "held").await;
    assert_eq!(audit_of(&desk, json!({ "labels": { "team": "a" } })).await, ["labelled UNCHANGED"]);
    assert_eq!(audit_of(&desk, json!({ "targetAccount": "bob" })).await, ["bobs UNCHANGED"]);
    assert!(audit_of(&desk, json!({ "phases": ["PHASE_HELD"] })).await.is_empty());
    desk.site.provider.edit("blog/images", "1", "sha256", &digest_of("y"));
    assert_eq!(audit_of(&desk, json!({ "provider": "blog" })).await, ["blog UNCHANGED", "image CHANGED"]);
    desk.cli("oncall", "pause news --note x", 0).await;
    desk.site.provider.reset();
    assert_eq!(audit_of(&desk, json!({ "provider": "news" })).await, ["bobs SKIPPED", "labelled SKIPPED"]);
    assert_eq!(desk.reads(""), 0);
}

#[tokio::test]
async fn it_covers_more_than_a_page_without_a_list_for_each() {
    let desk = Desk::start("").await;
    for number in 10..70 {
        desk.post(&number.to_string()).await;
    }
    desk.site.provider.reset();
    assert_eq!(audit(&desk).await, Vec::from_iter((10..70).map(|number| format!("{number} GONE"))));
    assert!(desk.received("news", &[Kind::Lookup]).len() < 30);
    assert_has(&desk.cli("oncall", "audit --findings", 4).await, "60 gone");
}

#[tokio::test]
async fn a_schedule_finds_an_edit_and_records_it_once() {
    let desk = Desk::start("providers.news.audit.every = '1s'").await;
    let one = desk.post("one").await;
    desk.post_with("blog", json!({ "provider": "blog" })).await;
    desk.site.provider.edit("blog", "2", "text", "defaced");
    desk.site.provider.edit("news", "1", "text", "defaced");
    until("it has found something", async || !findings(&desk).await.is_empty()).await;
    let reads = desk.reads("news");
    until("it has looked again", async || desk.reads("news") > reads + 2).await;
    assert_eq!(findings(&desk).await, ["one CHANGED"]);
    assert_eq!(desk.entries(&one, "audit by the schedule: CHANGED").await.len(), 1);
    assert_eq!(desk.metric("pubtx_audit_findings_total", "").await, Some(1.0));
    assert_lacks(
        &format!("{}{}", desk.log(), desk.call("viewer", "GetHistory", named(&one)).await),
        "defaced",
    );
}

#[tokio::test]
async fn a_schedule_leaves_out_what_is_old() {
    let mut desk = Desk::start("").await;
    desk.post("old").await;
    // Its reads count the schedule's rounds.
    desk.post_with("as old", json!({ "provider": "blog" })).await;
    until_past(SystemTime::now() + Duration::from_secs(1)).await;
    desk.site.provider.reset();
    desk.restart("providers = { news.audit = { every = '1s', max_age = '1s' }, blog.audit.every = '1s' }")
        .await;
    until("the third round", async || desk.received("blog", &[Kind::Read]).len() >= 3).await;
    assert_eq!(desk.reads("news"), 0);
}

#[test]
fn findings_and_lag_have_alerts() {
    for metric in ["audit_findings", "pubtx_webhook_lag_seconds"] {
        assert_has(&project_text("deploy/alerts.yml"), metric);
    }
}

#[tokio::test]
async fn a_difference_that_was_accepted_is_no_finding() {
    let desk = Desk::start("").await;
    desk.post_with("one", json!({ "payload": { "text": "one", "title": "short" } })).await;
    desk.fail("news", &[Kind::Change], Fault::rewrite("title", "long"));
    let edit = desk.change("edit", json!({ "amends": "one", "payload": { "title": "longer" } })).await;
    desk.call("oncall", "ResolveTransaction", resolution(&edit, "ACCEPT")).await;
    let verdicts = audit(&desk).await;
    assert!(verdicts == ["one UNCHANGED"] || verdicts == ["one PRESENT"], "{verdicts:?}");
    desk.site.provider.edit("news", "1", "text", "defaced");
    assert_eq!(audit(&desk).await, ["one CHANGED"]);
}

#[tokio::test]
async fn a_mistyped_name_is_no_clean_audit() {
    let desk = Desk::start("").await;
    desk.post("gone").await;
    desk.site.provider.reset();
    for flags in ["--provider nwes", "--account alcie", "--provider blog --account news/alice"] {
        desk.cli("oncall", &format!("audit {flags}"), 1).await;
    }
    for account in ["alice", "news/alice"] {
        assert_has(&desk.cli("oncall", &format!("audit --account {account}"), 4).await, "1 gone");
    }
}

#[tokio::test]
async fn an_audit_names_an_unchanged_resource_only_if_its_list_was_not_read_whole() {
    let site = Site::new().await;
    let server = site.start().await;
    let id = server.publish(post("listed", "a")).await.publish_transaction_id;
    assert!(!server.pubtx(&["audit"]).await.ends(0).contains(&id));
    site.provider.script("a", Script { lookups: [Fault::status(400)].into(), ..Script::default() });
    let shown = server.pubtx(&["audit"]).await.ends(0);
    assert_has(&shown, &id);
    assert_has(&shown, "the look for a second copy did not finish");
}

//! What each kind of operator may see and do.

use pubtx_mock::{Fault, Kind};
use serde_json::{Value, json};

use crate::support::desk::{Desk, quoting_provider};
use crate::support::json::{each, id, items, named, resolution, standing, text, with};
use crate::support::{assert_has, assert_lacks};

const NOT_IN_ROLE: &str = "403 NOT_IN_ROLE";
const NOT_FOUND: &str = "404 TRANSACTION_NOT_FOUND";
const CLOSE_ALL: &str = r#"{"action": "ACTION_CLOSE", "note": "x"}"#;
/// Calls that act on `news` or on the whole ledger.
const WIDE_CALLS: [(&str, &str); 5] = [
    ("PauseAccounts", r#"{"provider": "news", "note": "x"}"#),
    ("ResumeAccounts", r#"{"provider": "news"}"#),
    ("EndRestoreMode", r#"{"note": "x"}"#),
    ("RekeySecrets", "{}"),
    ("ListUnknownResources", "{}"),
];

/// The feed's transactions, up to that intent.
async fn outcomes(desk: &Desk, caller: &str, last: &str) -> Vec<Value> {
    let feed =
        desk.feed(caller, |seen| seen.iter().any(|one| one["transaction"]["publishIntentId"] == last)).await;
    feed.iter().map(|one| one["transaction"].clone()).collect()
}

fn names(transactions: &Value) -> Vec<&str> {
    each(items(transactions), "publishIntentId")
}

async fn assert_hides_the_payload(desk: &Desk, transaction: &Value, caller: &str) {
    let mut shown = outcomes(desk, caller, text(&transaction["publishIntentId"])).await;
    for method in ["GetTransaction", "WatchTransaction", "GetHistory", "GetPublication"] {
        shown.extend(desk.stream(caller, method, named(transaction)).await);
    }
    for method in ["ListTransactions", "ListAuditFindings"] {
        shown.push(desk.call(caller, method, "{}").await);
    }
    assert_lacks(&json!(shown).to_string(), "confidential");
}

#[tokio::test]
async fn a_read_only_operator_looks_and_does_nothing() {
    let desk = Desk::start("").await;
    let held = desk.post_cut("newsroom", "news", "held").await;
    for words in ["list", "status", "audit --findings"] {
        desk.cli("viewer", words, 0).await;
    }
    assert_eq!(desk.call("viewer", "GetHistory", named(&held)).await["allowedActions"], json!([]));
    let (it, close) = (named(&held).to_string(), resolution(&held, "CLOSE").to_string());
    let calls = [
        ("ResolveTransaction", &*close),
        ("BulkResolveTransactions", CLOSE_ALL),
        ("CancelTransaction", &it),
        ("CancelPublication", &it),
        ("AuditTransactions", "{}"),
    ];
    for (method, body) in calls.into_iter().chain(WIDE_CALLS) {
        assert_eq!(desk.refusal("inspector", method, body).await, NOT_IN_ROLE, "{method}");
    }
    let account = json!({ "provider": "news", "targetAccount": "x" });
    assert_has(&desk.refusal("inspector", "DeleteAccount", account).await, "403");
    assert_eq!(desk.step("held").await, held);
}

#[tokio::test]
async fn a_provider_limit_holds_on_every_call() {
    let desk = Desk::start("").await;
    desk.post("gone").await;
    desk.site.provider.reset();
    desk.cli("oncall", "audit", 4).await;
    let other = desk.post_cut("newsroom", "news", "other").await;
    let own = desk.post_cut("newsroom", "blog", "own").await;
    desk.post_with("step", json!({ "after": ["own"], "wait": "0s" })).await;
    desk.post_with("last", json!({ "provider": "blog" })).await;
    let refusal = async |method, body: Value| desk.refusal("blogger", method, body).await;
    let looks = ["GetTransaction", "WatchTransaction", "GetHistory", "GetEvidence", "GetPublication"];
    for method in looks.into_iter().chain(["CancelTransaction", "CancelPublication"]) {
        assert_eq!(refusal(method, named(&other)).await, NOT_FOUND, "{method}");
    }
    assert_eq!(refusal("ResolveTransaction", resolution(&other, "CLOSE")).await, NOT_FOUND);
    assert_eq!(refusal("DownloadFile", with(&named(&other), json!({ "file": "file" }))).await, NOT_FOUND);
    for (method, body) in WIDE_CALLS {
        assert_eq!(desk.refusal("blogger", method, body).await, NOT_IN_ROLE, "{method}");
    }
    let of_news = json!({ "provider": "news" });
    for method in ["ListAccounts", "WatchAccounts"] {
        assert_has(&refusal(method, of_news.clone()).await, "403");
    }

    let call = async |method, body: Value| desk.call("blogger", method, body).await;
    assert_eq!(names(&call("ListTransactions", json!({})).await["transactions"]), ["last", "own"]);
    for filter in [of_news, json!({ "publishIntentId": "other" }), json!({ "traceId": other["traceId"] })] {
        assert_eq!(call("ListTransactions", json!({ "filter": filter })).await["transactions"], json!([]));
    }
    assert_eq!(each(&outcomes(&desk, "blogger", "last").await, "publishIntentId"), ["own", "last"]);
    assert_eq!(names(&call("GetPublication", named(&own)).await["steps"]), ["own"]);
    assert_lacks(&call("GetStatus", json!({})).await.to_string().replace("newsroom", ""), "news");
    assert_eq!(call("ListAuditFindings", json!({})).await["findings"], json!([]));
    assert_has(&desk.cli("blogger", "audit", 0).await, "1 unchanged.");
    assert_eq!(refusal("CancelPublication", named(&own)).await, NOT_IN_ROLE);
    assert_eq!(desk.call("blogger", "BulkResolveTransactions", CLOSE_ALL).await["resolvedCount"], "1");
    assert_eq!((standing(&desk.current(&own).await), desk.step("other").await), ("CLOSED".into(), other));
    desk.cli("blogger", "pause blog --note x", 0).await;
}

#[tokio::test]
async fn a_limited_operator_lists_its_own_intents_elsewhere() {
    let desk = Desk::start("").await;
    let own = desk.post_cut("blogger", "news", "own").await;
    assert_eq!(desk.refusal("blogger", "ResolveTransaction", resolution(&own, "CLOSE")).await, NOT_IN_ROLE);
    assert_eq!(desk.call("blogger", "BulkResolveTransactions", CLOSE_ALL).await["resolvedCount"], "0");
    let listed = desk.call("blogger", "ListTransactions", json!({ "filter": { "caller": "blogger" } })).await;
    assert_eq!(names(&listed["transactions"]), ["own"]);
}

#[tokio::test]
async fn payloads_are_seen_only_as_evidence() {
    let (plain, quoting) = (json!({ "payload": { "text": "confidential" } }), quoting_provider().await);
    let desk = Desk::start(&format!("providers.blog.base_url = '{}'", quoting.uri())).await;
    let verified = desk.post_with("verified", plain.clone()).await;
    let cut_short = desk.post_cut("newsroom", "news", "cut short").await;
    let rejected = desk.post_with("rejected", with(&plain, json!({ "provider": "blog" }))).await;
    desk.post("subject").await;
    desk.fail("news", &[Kind::Change], Fault::NeverSaved);
    let amendment = desk.change("amendment", with(&plain, json!({ "amends": "subject" }))).await;
    desk.add("news", &plain["payload"]).await;
    desk.fail("news", &[Kind::Create], Fault::status(503));
    let look_alike = desk.post_with("look-alike", plain).await;
    for one in [verified, cut_short, rejected, amendment, look_alike] {
        for caller in ["fixer", "viewer"] {
            assert_eq!(desk.refusal(caller, "GetEvidence", named(&one)).await, NOT_IN_ROLE);
            assert_hides_the_payload(&desk, &one, caller).await;
        }
        assert!(desk.entries(&one, "shown to").await.is_empty());
    }
}

#[tokio::test]
async fn an_audit_shows_differences_only_with_the_permission() {
    let desk = Desk::start("").await;
    let one = desk.post_with("one", json!({ "payload": { "text": "confidential" } })).await;
    desk.site.provider.edit("news", "1", "text", "confidential too");
    assert_lacks(&desk.cli("fixer", "audit", 4).await, "confidential");
    assert_hides_the_payload(&desk, &one, "viewer").await;
    assert_has(&desk.cli("oncall", "audit", 4).await, "confidential");
    assert_eq!(each(&desk.entries(&one, "shown to").await, "actor"), ["oncall"]);
}

#[tokio::test]
async fn evidence_is_what_was_sent_and_each_viewing_is_recorded() {
    let desk = Desk::start("").await;
    let held = desk.post_cut("newsroom", "news", "one").await;
    let evidence = desk.call("inspector", "GetEvidence", named(&held)).await;
    let payload: Value = text(&evidence["payload"]).parse().unwrap();
    assert_eq!(payload, json!({ "text": "confidential", "title": "confidential!" }));
    desk.assert_only_write("news", text(&evidence["request"]["body"]));
    let checks = items(&evidence["transaction"]["readBackSnapshot"]["checks"]);
    let [difference] =
        Vec::from_iter(checks.iter().filter(|check| check["passed"] == false)).try_into().unwrap();
    assert_has(text(&difference["subject"]), "title");
    assert_has(text(&difference["expected"]), "confidential!");
    let shown = desk.cli("oncall", &format!("evidence {}", id(&held)), 0).await;
    assert_has(&shown, "confidential!");
    assert_has(&shown.to_lowercase(), "authorization");
    assert_lacks(&format!("{shown}{evidence}"), "secret-of");
    desk.call("inspector", "GetEvidence", named(&held)).await;
    assert_eq!(each(&desk.entries(&held, "shown to").await, "actor"), ["inspector", "oncall", "inspector"]);
    assert_eq!(desk.current(&held).await["version"], held["version"]);

    let file = with(&named(&desk.post_image("news", "image", "x").await), json!({ "file": "file" }));
    assert_eq!(desk.refusal("fixer", "DownloadFile", file).await, NOT_IN_ROLE);
}

#[tokio::test]
async fn evidence_links_a_look_alike_and_copies() {
    let desk = Desk::start("providers.blog.approval = true").await;
    let twin = desk.add("news", json!({ "text": "twin" })).await;
    desk.fail("news", &[Kind::Create], Fault::status(503));
    assert_eq!(
        desk.call("oncall", "GetEvidence", named(&desk.post("twin").await)).await["relatedResources"],
        json!([{ "providerResourceId": twin["id"], "lookAlike": true, "url": twin["url"] }])
    );

    // The approval holds it back while the provider gets two copies of its body.
    let copied = desk.post_with("copied", json!({ "provider": "blog" })).await;
    let body = desk.call("oncall", "GetEvidence", named(&copied)).await["request"]["body"].take();
    let copies = [desk.add("blog", text(&body)).await, desk.add("blog", text(&body)).await];
    desk.fail("blog", &[Kind::Create], Fault::status(503));
    desk.approve_all().await;
    desk.settled(&copied).await;
    let shown = desk.cli("oncall", &format!("evidence {}", id(&copied)), 0).await;
    for url in each(&copies, "url") {
        assert_has(&shown, url);
    }
}

#[tokio::test]
async fn a_wait_shows_no_step_at_another_provider() {
    let desk = Desk::start("").await;
    desk.post_cut("newsroom", "news", "elsewhere-1").await;
    let step = desk.post_with("step", json!({ "provider": "blog", "after": ["elsewhere-1"] })).await;
    let free = desk.post_with("free", json!({ "provider": "blog" })).await;
    for ids in [json!([id(&step)]), json!([id(&step), id(&free)])] {
        let wait = async |caller| {
            desk.call(caller, "WaitTransactions", json!({ "publishTransactionIds": ids })).await
        };
        assert_eq!(names(&wait("oncall").await["blockers"]), ["elsewhere-1"]);
        assert_lacks(&wait("blogger").await.to_string(), "elsewhere-1");
    }
}

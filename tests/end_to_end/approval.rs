//! Nothing is sent until a second person allows it.

use pubtx_mock::{Fault, Kind};
use serde_json::{Value, json};

use crate::support::desk::Desk;
use crate::support::json::{each, id, intent, named, resolution, standing, text, with};
use crate::support::{assert_has, assert_lacks, digest_of, until};

const APPROVAL: &str = "providers.news.approval = true";
const WAITING: &str = "DEFERRED NEEDS_APPROVAL";
const NOT_ALLOWED: &str = "409 ACTION_NOT_ALLOWED";
const APPROVE: &str = "ApproveTransactions";

fn approval(transactions: &[&Value]) -> Value {
    let approvals =
        transactions.iter().map(|one| with(&named(one), json!({ "payloadHash": one["payloadHash"] })));
    json!({ "approvals": Vec::from_iter(approvals), "note": "read it" })
}

#[tokio::test]
async fn the_approver_sees_the_request_and_is_recorded() {
    let desk = Desk::start(APPROVAL).await;
    let held = desk.post_with("one", json!({ "payload": { "text": "Hello" } })).await;
    assert_eq!(standing(&held), WAITING);
    let shown = desk.cli("fixer", &format!("approve {} --dry-run", id(&held)), 0).await;
    assert_has(&shown, &format!("{}/media/news/posts", desk.site.provider.url()));
    assert_has(&shown, "Hello");
    assert_lacks(&shown, "secret-of");
    let evidence = desk.call("fixer", "GetEvidence", named(&held)).await;
    desk.cli("oncall", &format!("approve {} --note unconfirmed", id(&held)), 1).await;
    assert_eq!(desk.writes("news"), "");
    desk.pubtx_as("fixer", &["approve", id(&held), "--note", "legal agrees", "--yes"]).await.ends(0);
    assert_eq!(standing(&desk.settled(&held).await), "VERIFIED");
    desk.call("oncall", APPROVE, approval(&[&held])).await;
    desk.assert_only_write("news", text(&evidence["request"]["body"]));
    let entries = desk.entries(&held, "APPROVE by").await;
    assert_eq!([each(&entries, "actor"), each(&entries, "note")], [["fixer"], ["legal agrees"]]);
}

#[tokio::test]
async fn only_a_second_person_in_the_role_approves() {
    let desk =
        Desk::start(&format!("{APPROVAL}\ncallers.shop = {{ operator = true, intent_scope = 'oncall' }}"))
            .await;
    let held = desk.post_as("oncall", "one", json!({})).await;
    for (caller, expected) in [
        ("oncall", NOT_ALLOWED),
        ("shop", NOT_ALLOWED),
        ("newsroom", "403 OPERATOR_REQUIRED"),
        ("inspector", "403 NOT_IN_ROLE"),
        ("blogger", "404 TRANSACTION_NOT_FOUND"),
    ] {
        assert_eq!(desk.refusal(caller, APPROVE, approval(&[&held])).await, expected);
        assert_eq!(desk.refusal(caller, "ResolveTransaction", resolution(&held, "APPROVE")).await, expected);
    }
    assert_has(
        &desk.refusal("fixer", APPROVE, with(&approval(&[&held]), json!({ "note": "" }))).await,
        "400",
    );
    let to_the_submitter = desk.error("oncall", "ResolveTransaction", resolution(&held, "APPROVE")).await;
    assert_lacks(text(&to_the_submitter["message"]), "APPROVE");
    assert_eq!([standing(&desk.current(&held).await), desk.writes("news")], [WAITING, ""]);
}

#[tokio::test]
async fn nothing_gets_round_it() {
    let settings = "providers.news = { approval = true, auto_retry = '1h', accounts.bob.approval = false }";
    let mut desk = Desk::start(&format!("{settings}\nledger.lease = '3s'")).await;
    let held = desk.post("one").await;
    for action in ["RETRY", "RECHECK", "CONFIRM_ABSENT", "ACCEPT"] {
        assert_eq!(
            desk.refusal("oncall", "ResolveTransaction", resolution(&held, action)).await,
            NOT_ALLOWED
        );
    }
    desk.cli("oncall", "resolve retry --all --note x --yes", 0).await;
    let in_bulk = json!({ "action": "ACTION_APPROVE", "note": "x" });
    assert_has(&desk.refusal("oncall", "BulkResolveTransactions", in_bulk).await, "400");
    for method in ["PauseAccounts", "ResumeAccounts"] {
        desk.call("oncall", method, json!({ "provider": "news", "note": "x" })).await;
    }
    let edited = intent("one", json!({ "payload": { "text": "b" } }));
    assert_eq!(desk.refusal("newsroom", "Publish", edited).await, "409 DUPLICATE_BLOCKED");
    assert_eq!(standing(&desk.post("one").await), WAITING);
    desk.kill();
    desk.restart("").await;
    // When this one is published, `auto_retry` has had a round.
    desk.site.script("news", [Fault::status(401)]);
    let retried = desk.post_with("retried", json!({ "targetAccount": "bob" })).await;
    desk.post_with("free", json!({ "targetAccount": "bob" })).await;
    desk.reaches(&retried, "VERIFIED").await;
    assert_eq!(standing(&desk.current(&held).await), WAITING);
    desk.cli("newsroom", &format!("cancel {}", id(&held)), 0).await;
    assert_eq!(desk.refusal("oncall", APPROVE, approval(&[&held])).await, NOT_ALLOWED);
    assert_eq!(desk.texts("news"), ["free", "retried"]);
}

#[tokio::test]
async fn a_filter_for_another_reason_approves_nothing() {
    let desk = Desk::start(APPROVAL).await;
    let held = desk.post("one").await;
    let approve =
        async |reason| desk.cli("oncall", &format!("approve --reason {reason} --note x --yes"), 0).await;
    assert_has(&approve("budget_exhausted").await, "Nothing of that is waiting");
    assert_eq!(standing(&desk.current(&held).await), WAITING);
    assert_has(&approve("needs_approval").await, "1 approved");
}

#[tokio::test]
async fn a_batch_is_approved_whole_or_not_at_all() {
    let desk = Desk::start(APPROVAL).await;
    let (first, second) =
        (desk.post("first").await, desk.post_with("second", json!({ "after": ["first"] })).await);
    let own = desk.post_as("oncall", "own", json!({})).await;
    assert_eq!(desk.refusal("oncall", APPROVE, approval(&[&first, &own])).await, NOT_ALLOWED);
    let swapped = with(&second, json!({ "payloadHash": first["payloadHash"] }));
    assert_eq!(desk.refusal("oncall", APPROVE, approval(&[&first, &swapped])).await, "400 INVALID_FIELD");
    assert_eq!(standing(&desk.current(&first).await), WAITING);
    let whole = format!("approve {} --publication --note x --yes", id(&first));
    assert_has(&desk.cli("oncall", &whole, 0).await, "2 approved");
    desk.reaches(&second, "VERIFIED").await;
    assert_eq!(each(&desk.posts("news"), "text"), ["first", "second"]);
}

#[tokio::test]
async fn an_approval_keeps_the_order_and_outlives_a_retry() {
    let mut desk = Desk::start(APPROVAL).await;
    desk.post("blocker").await;
    let refused = desk.post("refused").await;
    let later = desk.post_with("later", json!({ "after": ["blocker"] })).await;
    desk.fail("news", &[Kind::Create], Fault::status(401));
    desk.call("oncall", APPROVE, approval(&[&later, &refused])).await;
    desk.reaches(&refused, "DEFERRED CREDENTIALS_REFUSED").await;
    desk.mend("news");
    desk.restart("").await;
    desk.cli("oncall", &format!("resolve retry {} --note x --yes", id(&refused)), 0).await;
    desk.reaches(&refused, "VERIFIED").await;
    assert_eq!(desk.texts("news"), ["refused"]);
}

#[tokio::test]
async fn it_is_by_account_and_operation_and_shows_files() {
    let desk = Desk::start("providers.news = { approval = ['image'], accounts.bob.approval = true }").await;
    let other = desk.post_with("other", json!({ "provider": "blog", "targetAccount": "bob" })).await;
    let bobs = desk.post_with("bobs", json!({ "targetAccount": "bob" })).await;
    let (free, image) = (desk.post("free").await, desk.post_image("news", "logo", "\u{89}PNG").await);
    assert_eq!([&free, &other, &bobs, &image].map(standing), ["VERIFIED", "VERIFIED", WAITING, WAITING]);
    assert_eq!(desk.writes("news"), "POST");
    assert_has(
        &desk.cli("fixer", "approve --account alice --save-files saved --note x --yes", 0).await,
        "logo.png",
    );
    let saved = std::fs::read_dir(desk.site.path("saved")).unwrap().flatten();
    assert_eq!(
        Vec::from_iter(saved.map(|file| std::fs::read_to_string(file.path()).unwrap())),
        ["\u{89}PNG"]
    );
    assert!(!desk.entries(&image, "file file shown to fixer").await.is_empty());
    desk.reaches(&image, "VERIFIED").await;
    assert_eq!(desk.writes("news"), "POST POST");
    assert_eq!(each(&desk.posts("news/images"), "sha256"), [digest_of("\u{89}PNG")]);
}

#[tokio::test]
async fn changes_need_their_own_approval() {
    let desk = Desk::start("providers.news.approval = ['post']").await;
    let first = desk.post("one").await;
    desk.call("oncall", APPROVE, approval(&[&first])).await;
    desk.settled(&first).await;
    for (name, fields, before, after) in [
        ("edit", json!({ "amends": "one", "payload": { "text": "two" } }), "one", &["two"][..]),
        ("removal", json!({ "withdraws": "one" }), "two", &[]),
    ] {
        let change = desk.change(name, fields).await;
        assert_eq!(standing(&change), WAITING);
        assert_eq!(desk.texts("news"), [before]);
        desk.approve_all().await;
        desk.reaches(&change, "VERIFIED").await;
        assert_eq!(desk.texts("news"), after);
    }
}

#[tokio::test]
async fn it_catches_what_was_accepted_but_not_sent() {
    let mut desk = Desk::start("").await;
    desk.cli("oncall", "pause news --note x", 0).await;
    let early = desk.post_with("early", json!({ "wait": "0s" })).await;
    desk.restart(APPROVAL).await;
    desk.cli("oncall", "resume news", 0).await;
    assert_eq!([standing(&desk.settled(&early).await), desk.writes("news")], [WAITING, ""]);
}

#[tokio::test]
async fn a_misspelt_operation_is_refused() {
    let mut desk = Desk::unstarted().await;
    desk.site.set("providers.news.approval = ['psot']");
    assert_has(&desk.site.pubtx(&["check"]).await.ends(1), "providers.news.approval");
}

#[tokio::test]
async fn changes_keep_their_order_whichever_is_approved_first() {
    let mut desk = Desk::start("").await;
    desk.post("post").await;
    desk.restart(APPROVAL).await;
    let amend =
        async |text| desk.change(text, json!({ "amends": "post", "payload": { "text": text } })).await;
    let (refused, older, newer) = (amend("refused").await, amend("older").await, amend("newer").await);
    for one in [&newer, &older] {
        desk.call("oncall", "ResolveTransaction", resolution(one, "APPROVE")).await;
    }
    until("it stands in line", async || desk.current(&older).await["waitsFor"] == "refused").await;
    assert_eq!(desk.texts("news"), ["post"]);
    desk.call("oncall", "ResolveTransaction", resolution(&refused, "CLOSE")).await;
    desk.reaches(&newer, "VERIFIED").await;
    assert_eq!(desk.texts("news"), ["newer"]);
    assert_eq!(desk.writes("news"), "POST PATCH PATCH");
}

#[tokio::test]
async fn the_command_does_not_count_anothers_approval_as_its_own() {
    let desk = Desk::start(APPROVAL).await;
    let (first, second) = (desk.post("one").await, desk.post("two").await);
    desk.call("fixer", APPROVE, approval(&[&first])).await;
    let said =
        desk.cli("oncall", &format!("approve {} {} --note ok --yes", id(&first), id(&second)), 0).await;
    assert_has(&said, "\n1 approved.\nAlready approved by fixer: 1.");
}

#[tokio::test]
async fn an_approval_that_loses_to_a_cancel_says_so() {
    let desk = Desk::start(APPROVAL).await;
    for round in 0..20 {
        let held = desk.post(&format!("post {round}")).await;
        let (_, answer) = tokio::join!(
            desk.call("newsroom", "CancelTransaction", named(&held)),
            desk.request("oncall", APPROVE, approval(&[&held])).send(),
        );
        let is_approved = !desk.entries(&held, "APPROVE by").await.is_empty();
        assert_eq!(answer.unwrap().status().as_u16(), if is_approved { 200 } else { 409 });
    }
}

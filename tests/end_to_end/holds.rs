//! What each actor can and cannot do to a hold, judged by what the mock holds.

use pubtx_mock::{Fault, Kind, MEDIA_PROFILE, Script};
use pubtx_proto::resolve_transaction_request::Action;
use pubtx_proto::{self as pb, Outcome, Reason, State};

use super::changes::{amendment, withdrawal};
use crate::support::{Server, Site, assert_has, post, post_on, reason, until};

/// `bare` has the posts of `media` under another operation's name, with no key and no `settle`.
async fn site() -> Site {
    let mut site = Site::with_media().await;
    let tables: Vec<_> = MEDIA_PROFILE.split("\n\n").filter(|table| !table.contains("post.key]")).collect();
    site.write(
        "bare.toml",
        tables.join("\n\n").replace("operations.post", "operations.plain").replace("settle =", "# ="),
    );
    site.add_provider("bare", "bare.toml", &site.provider.url(), "alice");
    site.set("providers.bare.overrides.plain.timeout = '60s'");
    site
}

fn plain(board: &str, name: &str) -> pb::PublishRequest {
    pb::PublishRequest { operation: "plain".into(), ..post_on("bare", board, name) }
}

async fn lost(site: &Site, server: &Server, board: &str, name: &str) -> String {
    site.script(board, [Fault::LoseRequest]);
    let held = server.publish(plain(board, name)).await;
    assert_eq!(held.state(), State::Ambiguous);
    held.publish_transaction_id
}

#[tokio::test]
async fn only_a_retry_by_id_sends_a_change_that_an_earlier_one_may_undo() {
    let site = site().await;
    site.provider.script("a", Script { changes: [Fault::LoseRequest].into(), ..Script::default() });
    let server = site.start().await;
    let ends = server.publish_batch(&[plain("a", "a"), amendment("a", "one"), amendment("a", "two")]).await;
    let (held, text) = (&ends[2], || site.provider.posts_on("a")[0].field("text").unwrap());
    assert_eq!(held.holds[0].kind(), pb::hold::Kind::Judgement);

    let bulk = server.pubtx(&["resolve", "retry", "--provider", "bare", "--yes", "--note", "all"]).await;
    assert_has(&(bulk.stdout + &bulk.stderr), "by its id");
    let renewal = pb::RenewTransactionRequest {
        publish_transaction_id: held.publish_transaction_id.clone(),
        expected_version: 0,
    };
    assert_eq!(reason(server.api().await.renew_transaction(renewal).await), "ACTION_NOT_ALLOWED");
    assert_eq!(
        (server.get(&held.publish_transaction_id).await.version, text()),
        (held.version, "one".into())
    );

    server.resolve(&held.publish_transaction_id, Action::Retry, "").await.unwrap();
    server.outcome(&held.publish_transaction_id).await;
    assert_eq!(text(), "two");
}

#[tokio::test]
async fn anothers_resource_cannot_be_bound_through_any_operation_or_name() {
    let mut site = site().await;
    site.set("providers.bare.accounts.alias = { id = 'alice', secret.file = 'alice.secret' }");
    let server = site.start().await;
    site.script("held", [Fault::rewrite("text", "cut")]);
    for theirs in [
        plain("same", "same"),
        post("media", "other"),
        pb::PublishRequest { target_account: "alias".into(), ..plain("held", "held") },
    ] {
        let board = theirs.publish_intent_id.clone();
        let resource_id = server.publish(theirs).await.provider_resource_id;
        let ours = lost(&site, &server, &board, &format!("ours on {board}")).await;
        let refusal = server.resolve(&ours, Action::Bind, &resource_id).await.unwrap_err();
        assert_has(refusal.message(), "another transaction's");

        // The same id in another collection is another resource.
        let elsewhere = lost(&site, &server, "elsewhere", &format!("beside {board}")).await;
        server.resolve(&elsewhere, Action::Bind, &resource_id).await.unwrap();
    }
    assert!(site.provider.received(Kind::Change).is_empty());
}

#[tokio::test]
async fn content_reaches_an_operator_through_recorded_evidence_alone() {
    let mut site = Site::new().await;
    site.write("viewer.token", "long-token-of-the-viewer");
    site.set("callers.viewer = { token.file = 'viewer.token', operator = true, payloads = false }");
    site.script("a", [Fault::rewrite("text", "embargoed, as read")]);
    let server = site.start().await;
    let request = pb::PublishRequest { payload: r#"{"text":"embargoed"}"#.into(), ..post("keyed", "a") };
    let own = server.publish(request).await;
    assert_has(&own.explanation, "embargoed");

    let id = &*own.publish_transaction_id;
    for caller in ["viewer", "oncall"] {
        for arguments in [&["explain", id][..], &["explain", id, "--json"], &["list", "--json"], &["status"]]
        {
            let printed = server.pubtx_as(caller, arguments).await.ends(0);
            assert!(!printed.contains("embargoed"), "{caller} {arguments:?}: {printed}");
        }
    }
    assert!(!server.pubtx_as("viewer", &["evidence", id]).await.ends(1).contains("embargoed"));
    assert_has(&server.pubtx(&["evidence", id]).await.ends(0), "embargoed, as read");
    assert_eq!(server.history(id).await.iter().filter(|entry| entry.actor == "oncall").count(), 1);
    assert!(!server.log().contains("embargoed"));
}

#[tokio::test]
async fn steps_that_await_approval_end_with_the_one_before_them() {
    let mut site = Site::new().await;
    site.set("providers.keyed.approval = true");
    let server = site.start().await;
    let after =
        |earlier: &str, name| pb::PublishRequest { after: vec![earlier.into()], ..post("keyed", name) };
    let steps = server.publish_batch(&[post("keyed", "a"), after("a", "b"), after("b", "c")]).await;
    server.resolve(&steps[0].publish_transaction_id, Action::Close, "").await.unwrap();
    for step in &steps[1..] {
        let id = &step.publish_transaction_id;
        until("it is cancelled", async || server.get(id).await.reason() == Reason::PrerequisiteFailed).await;
        assert_eq!(reason(server.resolve(id, Action::Approve, "").await), "ACTION_NOT_ALLOWED");
    }
    assert!(site.provider.received(Kind::Create).is_empty());
}

#[tokio::test]
async fn a_withdrawal_that_is_due_cancels_its_unsent_subject() {
    let site = Site::with_media().await;
    let server = site.start().await;
    server.publish(post("media", "done")).await;
    server.pubtx(&["pause", "media", "--note", "test"]).await.ends(0);
    for (name, after) in [("a", vec![]), ("b", vec!["done".to_owned()])] {
        let subject = server.submit(post("media", name)).await;
        server.submit(pb::PublishRequest { after, ..withdrawal(name) }).await;
        assert_eq!(server.get(&subject).await.outcome(), Outcome::NotPublished);
    }
    server.pubtx(&["resume", "media"]).await.ends(0);
    server.await_rest().await;
    assert_eq!(site.provider.received(Kind::Create).len(), 1);
}

#[tokio::test]
async fn a_repeated_action_reports_the_first_and_a_stale_one_is_refused() {
    let site = Site::new().await;
    site.script("a", [Fault::status(401)]);
    let server = site.start().await;
    let held = server.publish(post("keyed", "a")).await;
    let act = async |action: Action| {
        let request = pb::ResolveTransactionRequest {
            publish_transaction_id: held.publish_transaction_id.clone(),
            action: action.into(),
            note: "twice".into(),
            expected_version: held.version,
            ..Default::default()
        };
        server.operator().await.resolve_transaction(request).await
    };
    act(Action::Retry).await.unwrap();
    server.outcome(&held.publish_transaction_id).await;
    assert_eq!(act(Action::Retry).await.unwrap().into_inner().transaction.unwrap().state(), State::Verified);
    assert_eq!(act(Action::Close).await.unwrap_err().code(), tonic::Code::Aborted);
    assert_eq!(site.tally("a"), (2, 1));
}

#[tokio::test]
async fn a_wait_in_line_spends_no_deadline_and_is_in_the_history() {
    let mut site = Site::new().await;
    site.set("providers.keyed.limits.concurrency = 1");
    site.script("slow", [Fault::SlowResponse { ms: 6000 }]);
    let server = site.start().await;
    server.submit(post("keyed", "slow")).await;
    site.await_create("slow").await;
    let short = Some(pb::ExecutionBudget { deadline: Some(pb::span(4000)), ..Default::default() });
    let next = server.publish(pb::PublishRequest { execution_budget: short, ..post("keyed", "next") }).await;
    assert_eq!((next.state(), site.tally("next")), (State::Verified, (1, 1)));
    assert_has(&server.pubtx(&["explain", &next.publish_transaction_id]).await.ends(0), "concurrency");
}

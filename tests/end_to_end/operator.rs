use pubtx_mock::Fault;
use pubtx_proto::resolve_transaction_request::Action;
use pubtx_proto::{self as pb, Effect, Reason, State};

use crate::support::{Server, Site, assert_has, post, post_on, reason, until};

async fn ambiguous(site: &Site, server: &Server, board: &str, fault: Fault) -> String {
    site.script(board, [fault]);
    let transaction = server.publish(post("blind", board)).await;
    assert_eq!(transaction.state(), State::Ambiguous);
    transaction.publish_transaction_id
}

#[tokio::test]
async fn retry_and_recheck_send_nothing_until_absence_is_attested() {
    let site = Site::new().await;
    let server = site.start().await;
    let id = ambiguous(&site, &server, "a", Fault::LoseRequest).await;
    for (action, state, tally) in [
        (Action::Retry, State::Ambiguous, (1, 0)),
        (Action::Recheck, State::Ambiguous, (1, 0)),
        (Action::ConfirmAbsent, State::Deferred, (1, 0)),
        (Action::Recheck, State::Deferred, (1, 0)),
        (Action::Retry, State::Verified, (2, 1)),
    ] {
        server.resolve(&id, action, "").await.unwrap();
        assert_eq!((server.outcome(&id).await.state(), site.tally("a")), (state, tally), "after {action:?}");
    }
    let history = server.history(&id).await;
    let acts: Vec<_> =
        history.iter().filter(|entry| entry.kind() == pb::history_entry::Kind::Person).collect();
    assert_eq!(acts.len(), 5);
    assert!(acts.iter().all(|act| act.actor == "oncall" && act.note == "by the test" && act.time.is_some()));
}

#[tokio::test]
async fn a_bound_id_is_verified_only_by_its_read_back() {
    let site = Site::new().await;
    let server = site.start().await;
    let id = ambiguous(&site, &server, "a", Fault::LoseResponse).await;
    // By another program, since the resource of a transaction is refused at once.
    let mut stranger = Site::new().await;
    stranger.set(&format!("providers.blind.base_url = '{}'", site.provider.url()));
    let other =
        stranger.start().await.publish(post_on("blind", "a", "another text")).await.provider_resource_id;
    server.resolve(&id, Action::Bind, &other).await.unwrap();
    assert_eq!(server.outcome(&id).await.reason(), Reason::PayloadMismatch);
    server.resolve(&id, Action::Bind, &site.provider.posts()[0].id.to_string()).await.unwrap();
    assert_eq!((server.outcome(&id).await.state(), site.tally("a")), (State::Verified, (2, 2)));
}

#[tokio::test]
async fn a_refused_action_says_why_and_changes_nothing() {
    let mut site = Site::new().await;
    site.set("providers.blind.overrides.post.settle = '1h'");
    let server = site.start().await;
    let id = ambiguous(&site, &server, "a", Fault::LoseResponse).await;
    let before = server.get(&id).await;
    let early = server.resolve(&id, Action::ConfirmAbsent, "").await;
    assert_has(early.as_ref().unwrap_err().message(), "allowed now: RETRY, RECHECK, BIND, CLOSE");
    assert_eq!(reason(early), "ACTION_NOT_ALLOWED");

    let close = pb::ResolveTransactionRequest {
        publish_transaction_id: id.clone(),
        action: Action::Close.into(),
        ..Default::default()
    };
    assert_eq!(reason(server.operator().await.resolve_transaction(close.clone()).await), "INVALID_FIELD");
    let stale =
        pb::ResolveTransactionRequest { note: "why".into(), expected_version: before.version - 1, ..close };
    assert_eq!(reason(server.operator().await.resolve_transaction(stale).await), "VERSION_CHANGED");
    assert_eq!(server.get(&id).await, before);

    let closed = server.resolve(&id, Action::Close, "").await.unwrap();
    assert_eq!((closed.state(), closed.effect()), (State::Closed, Effect::Possible));
    assert_eq!(reason(server.resolve(&id, Action::Retry, "").await), "ACTION_NOT_ALLOWED");
}

#[tokio::test]
async fn a_manual_provider_needs_a_retry_for_each_resend() {
    let mut site = Site::new().await;
    site.set("providers.keyed.resend = 'manual'");
    site.script("a", [Fault::LoseResponse, Fault::LoseResponse]);
    let server = site.start().await;
    let id = server.submit(post("keyed", "a")).await;
    for sends in [1, 2] {
        assert_eq!(
            (server.outcome(&id).await.reason(), site.tally("a")),
            (Reason::ResendNeedsApproval, (sends, 1))
        );
        server.resolve(&id, Action::Retry, "").await.unwrap();
    }
    assert_eq!((server.outcome(&id).await.state(), site.tally("a")), (State::Verified, (3, 1)));
}

#[tokio::test]
async fn a_bulk_resolve_can_be_interrupted_and_repeated() {
    let site = Site::new().await;
    site.script("a", vec![Fault::status(401); 400]);
    let server = site.start().await;
    server.publish_all((0..400).map(|number| post_on("blind", "a", &number.to_string()))).await;
    let arguments = ["resolve", "retry", "--reason", "credentials-refused", "--note", "mended"];
    assert_has(
        &server.pubtx(&[&arguments[..], &["--dry-run"]].concat()).await.ends(0),
        "400 would be resolved",
    );
    assert_has(&server.pubtx(&arguments).await.ends(1), "pass --yes");
    assert_eq!(site.tally("a"), (400, 0));

    let request = pb::BulkResolveTransactionsRequest {
        action: Action::Retry.into(),
        note: "mended".into(),
        ..Default::default()
    };
    let mut stream = server.operator().await.bulk_resolve_transactions(request).await.unwrap().into_inner();
    assert!(!stream.message().await.unwrap().unwrap().done);
    drop(stream);
    server.pubtx(&[&arguments[..], &["--yes"]].concat()).await.ends(0);
    server.await_rest().await;
    assert_eq!(site.tally("a"), (800, 400));
}

#[tokio::test]
async fn absence_in_bulk_needs_a_provider_and_a_preview_and_spares_what_was_reported() {
    let site = Site::new().await;
    let server = site.start().await;
    let lost = ambiguous(&site, &server, "lost", Fault::LoseRequest).await;
    site.script("reported", [Fault::rewrite("text", "other")]);
    let reported = server.publish(post("blind", "reported")).await.publish_transaction_id;
    let arguments = ["resolve", "confirm-absent", "--note", "looked", "--yes"];
    assert_has(&server.pubtx(&[&arguments[..], &["--all"]].concat()).await.ends(1), "filter.provider");
    let filter = Some(pb::TransactionFilter { provider: "blind".into(), ..Default::default() });
    let unseen = pb::BulkResolveTransactionsRequest {
        filter,
        action: Action::ConfirmAbsent.into(),
        note: "x".into(),
        ..Default::default()
    };
    assert_eq!(reason(server.operator().await.bulk_resolve_transactions(unseen).await), "INVALID_FIELD");

    assert_has(
        &server.pubtx(&[&arguments[..], &["--provider", "blind"]].concat()).await.ends(0),
        "1 resolved, 1 passed over",
    );
    assert_eq!(
        (server.get(&lost).await.effect(), server.get(&reported).await.effect()),
        (Effect::None, Effect::Reported)
    );
}

#[tokio::test]
async fn absence_in_bulk_spares_what_had_not_settled_at_the_preview() {
    let mut site = Site::new().await;
    site.set("providers.blind.overrides.post.settle = '1s'");
    let server = site.start().await;
    let id = ambiguous(&site, &server, "a", Fault::LoseResponse).await;
    let held = server.get(&id).await;
    let end = pb::epoch_millis(&held.attempts[0].end_time.unwrap());
    until("it has settled", async || pb::epoch_millis(&server.status().await.time.unwrap()) > end + 1000)
        .await;
    let request = pb::BulkResolveTransactionsRequest {
        filter: Some(pb::TransactionFilter { provider: "blind".into(), ..Default::default() }),
        action: Action::ConfirmAbsent.into(),
        note: "looked".into(),
        preview_time: Some(pb::timestamp(end + 999)),
        preview: false,
    };
    let mut stream = server.operator().await.bulk_resolve_transactions(request).await.unwrap().into_inner();
    assert_eq!(stream.message().await.unwrap().unwrap().skipped_count, 1);
    let after = server.get(&id).await;
    assert_eq!((after.version, after.effect()), (held.version, pb::Effect::Possible));
}

#[tokio::test]
async fn each_filter_picks_its_transactions() {
    let site = Site::new().await;
    let server = site.start().await;
    site.script("refused", [Fault::status(401)]);
    let labels = [("team".to_owned(), "web".to_owned())].into();
    let first = server.publish(pb::PublishRequest { labels, ..post("keyed", "first") }).await;
    let since = server.publish(post("listed", "refused")).await.create_time.unwrap().to_string();
    server.client("shop").await.publish(post("keyed", "theirs"), crate::support::PATIENCE).await.unwrap();
    for (flag, value, expected) in [
        ("--phase", "held", vec!["refused"]),
        ("--state", "verified,failed", vec!["theirs", "first"]),
        ("--reason", "CREDENTIALS_REFUSED", vec!["refused"]),
        ("--provider", "keyed", vec!["theirs", "first"]),
        ("--account", "bob", vec![]),
        ("--caller", "shop", vec!["theirs"]),
        ("--label", "team=web", vec!["first"]),
        ("--since", &since, vec!["theirs", "refused"]),
        ("--until", &since, vec!["first"]),
        ("--resource", &first.provider_resource_id, vec!["first"]),
        ("--trace", &first.trace_id, vec!["first"]),
    ] {
        let lines = server.pubtx(&["list", "--json", flag, value]).await.ends(0);
        let intent =
            |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["publish_intent_id"].clone();
        assert_eq!(lines.lines().map(intent).collect::<Vec<_>>(), expected, "{flag}");
    }
}

#[tokio::test]
async fn retention_drops_what_has_ended_and_a_late_repeat_is_still_known() {
    let mut site = Site::new().await;
    site.set("ledger.retention = '1s'");
    site.script("held", [Fault::status(401)]);
    let server = site.start().await;
    let with_text = |name: &str, text: &str| pb::PublishRequest {
        payload: format!(r#"{{"text": "{name}", "private": "{text}"}}"#),
        ..post("blind", name)
    };
    let held = server.publish(with_text("held", "kept")).await.publish_transaction_id;
    let ended = server.publish(with_text("ended", "forget me")).await;
    until("the payload and the snapshot are gone", async || !site.database.has_text("forget me").await).await;

    let repeat = server.publish(with_text("ended", "forget me")).await;
    assert_eq!(
        (repeat.state(), repeat.provider_resource_id, repeat.read_back_snapshot),
        (State::Verified, ended.provider_resource_id, None)
    );
    assert_eq!(reason(server.api().await.publish(with_text("ended", "changed")).await), "DUPLICATE_BLOCKED");
    server.resolve(&held, Action::Retry, "").await.unwrap();
    server.await_rest().await;
    assert_eq!(site.tally("ended"), (1, 1));
    assert_eq!(site.provider.posts_on("held")[0].field("private").unwrap(), "kept");
}

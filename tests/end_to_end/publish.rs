use futures_util::future::join_all;
use pubtx_mock::{Fault, Kind, Script};
use pubtx_proto::cancel_transaction_response::Outcome;
use pubtx_proto::{self as pb, Effect, Reason, State};

use crate::support::{Site, assert_has, post, post_on, reason, until};

#[tokio::test]
async fn each_fault_ends_as_the_evidence_allows() {
    let stored = |status| Fault::Status { status, stored: true, retry_after: None };
    // The provider, its faults, the end, and the creates received and posts held.
    let stories = [
        ("keyed", vec![], State::Verified, (1, 1)),
        ("keyed", vec![Fault::LoseResponse], State::Verified, (2, 1)),
        ("keyed", vec![Fault::LoseRequest, stored(502)], State::Verified, (3, 1)),
        ("keyed", vec![Fault::status(429)], State::Verified, (2, 1)),
        ("keyed", vec![Fault::status(429); 5], State::Deferred, (5, 0)),
        ("keyed", vec![Fault::LoseResponse; 5], State::Ambiguous, (5, 1)),
        ("keyed", vec![Fault::status(400)], State::Failed, (1, 0)),
        ("keyed", vec![Fault::LoseResponse, Fault::status(400)], State::Ambiguous, (2, 1)),
        ("keyed", vec![Fault::status(401)], State::Deferred, (1, 0)),
        ("keyed", vec![Fault::KeyReused], State::DuplicateBlocked, (1, 0)),
        ("keyed", vec![Fault::NeverSaved], State::Unverified, (1, 0)),
        ("keyed", vec![Fault::rewrite("text", "cut")], State::Unverified, (1, 1)),
        ("keyed", vec![Fault::rewrite("author", "bob")], State::Unverified, (1, 1)),
        ("keyed", vec![Fault::rewrite("state", "draft")], State::Unverified, (1, 1)),
        ("listed", vec![], State::Verified, (1, 1)),
        ("listed", vec![Fault::LoseResponse], State::Verified, (1, 1)),
        ("listed", vec![stored(307)], State::Verified, (1, 1)),
        ("listed", vec![Fault::LateCommit { ms: 300 }], State::Verified, (1, 1)),
        ("listed", vec![Fault::LoseRequest], State::Verified, (2, 1)),
        ("blind", vec![Fault::LoseResponse], State::Ambiguous, (1, 1)),
        ("blind", vec![Fault::LoseRequest], State::Ambiguous, (1, 0)),
    ];
    let mut site = Site::new().await;
    site.set("providers.keyed = { breaker.failures = 100, budget = { max_sends = 5, max_reads = 20 } }");
    let server = site.start().await;
    join_all(stories.iter().enumerate().map(async |(number, (provider, faults, state, tally))| {
        let board = format!("story-{number}");
        site.script(&board, faults.clone());
        let transaction = server.publish(post(provider, &board)).await;
        assert_eq!((transaction.state(), site.tally(&board)), (*state, *tally), "{provider} {faults:?}");
        assert_eq!(transaction.attempts.len(), tally.0, "every create is an attempt");
        assert!(!transaction.next_step.is_empty() && !transaction.summary.contains("fail"));
        if *state == State::Verified {
            assert_eq!(transaction.provider_resource_id, site.provider.posts_on(&board)[0].id.to_string());
            assert!(site.provider.received(Kind::Read).iter().any(|read| read.board == board));
            assert_eq!(transaction.provider_exactly_once, *provider == "keyed");
        }
    }))
    .await;
}

#[tokio::test]
async fn a_list_that_fails_never_leads_to_a_resend() {
    let mut site = Site::new().await;
    site.set("providers.listed = { budget.max_reads = 5, overrides.post.settle = '0s' }");
    let lookups = vec![Fault::status(500); 5].into();
    site.provider.script("a", Script { lookups, ..Script::creates([Fault::LoseResponse]) });
    let transaction = site.start().await.publish(post("listed", "a")).await;
    assert_eq!((transaction.state(), site.tally("a")), (State::Ambiguous, (1, 1)));
}

#[tokio::test]
async fn repeats_are_one_transaction_and_a_changed_one_is_blocked() {
    let site = Site::new().await;
    let server = site.start().await;
    let spelled = |payload: &str| pb::PublishRequest { payload: payload.into(), ..post("blind", "a") };
    let repeats = [r#"{"text":"é","n":1}"#, r#"{ "n": 1, "text": "\u00e9" }"#].repeat(10);
    let transactions = server.publish_all(repeats.into_iter().map(spelled)).await;
    let id = &transactions[0].publish_transaction_id;
    assert!(
        transactions.iter().all(|one| one.publish_transaction_id == *id && one.state() == State::Verified)
    );

    let changed = server.api().await.publish(spelled(r#"{"text":"é","n":1.0}"#)).await;
    assert_has(changed.as_ref().unwrap_err().message(), "differs in payload");
    assert_eq!(reason(changed), "DUPLICATE_BLOCKED");
    assert_has(&server.history(id).await.pop().unwrap().text, "refused");
    assert_eq!(site.tally("a"), (1, 1));
}

#[tokio::test]
async fn callers_are_kept_apart() {
    let site = Site::new().await;
    let server = site.start().await;
    let theirs = server.publish(post("keyed", "a")).await.publish_transaction_id;
    let mut shop = server.client("shop").await.publish_service();
    let own = shop.publish(post("keyed", "a")).await.unwrap().into_inner().transaction.unwrap();
    server.outcome(&own.publish_transaction_id).await;
    assert_eq!(site.tally("a"), (2, 2), "the same id from another caller is another intent");

    let key = Some(pb::get_transaction_request::Key::PublishTransactionId(theirs.clone()));
    assert_eq!(
        reason(shop.get_transaction(pb::GetTransactionRequest { key }).await),
        "TRANSACTION_NOT_FOUND"
    );
    let cancel = pb::CancelTransactionRequest { expected_version: 0, publish_transaction_id: theirs };
    assert_eq!(reason(shop.cancel_transaction(cancel).await), "TRANSACTION_NOT_FOUND");
    let listed = shop.list_transactions(pb::ListTransactionsRequest::default()).await.unwrap().into_inner();
    assert_eq!(listed.transactions.iter().map(|one| &*one.caller).collect::<Vec<_>>(), ["shop"]);
    assert_eq!(reason(shop.publish(post("listed", "b")).await), "ACCOUNT_NOT_PERMITTED");
    let status = server.client("shop").await.operator_service().get_status(pb::GetStatusRequest {}).await;
    assert_eq!(reason(status), "OPERATOR_REQUIRED");
    assert_eq!(
        reason(server.client("nobody").await.publish_service().publish(post("keyed", "b")).await),
        "TOKEN_REFUSED"
    );
    assert_eq!(site.tally("b"), (0, 0));
}

#[tokio::test]
async fn cancel_stops_sends_and_leaves_the_rest_to_evidence() {
    let mut site = Site::new().await;
    site.set("providers.keyed.budget = { initial_backoff = '10m', max_backoff = '10m' }");
    site.script("waiting", [Fault::status(429)]);
    site.script("lost", [Fault::LoseResponse]);
    let server = site.start().await;
    for (board, state, outcome, end, posts) in [
        ("waiting", State::Pending, Outcome::Cancelled, (State::Cancelled, Effect::None), 0),
        ("lost", State::Reconciling, Outcome::Requested, (State::Ambiguous, Effect::Possible), 1),
        ("done", State::Verified, Outcome::TooLate, (State::Verified, Effect::Confirmed), 1),
    ] {
        let id = server.submit(post("keyed", board)).await;
        until("the first attempt is over", async || server.get(&id).await.state() == state).await;
        assert_eq!(server.cancel(&id).await.outcome(), outcome);
        let transaction = server.outcome(&id).await;
        assert_eq!(((transaction.state(), transaction.effect()), site.tally(board)), (end, (1, posts)));
    }
}

#[tokio::test]
async fn a_caller_that_hangs_up_cancels_nothing() {
    let site = Site::new().await;
    site.script("a", [Fault::SlowResponse { ms: 300 }]);
    let server = site.start().await;
    tokio::select! {
        _ = server.publish(post("blind", "a")) => {}
        () = site.await_create("a") => {}
    }
    server.await_rest().await;
    assert_eq!(
        (server.publish(post("blind", "a")).await.state(), site.tally("a")),
        (State::Verified, (1, 1))
    );
}

#[tokio::test]
async fn one_resource_verifies_for_one_transaction_only() {
    let site = Site::new().await;
    let server = site.start().await;
    site.script("a", [Fault::LoseResponse, Fault::LoseRequest]);
    let mut ids = Vec::new();
    for name in ["first", "twin"] {
        let request = pb::PublishRequest { publish_intent_id: name.into(), ..post("blind", "a") };
        ids.push(server.publish(request).await.publish_transaction_id);
    }
    // Both are bound before either is read, so that only the ledger can tell.
    server.pubtx(&["pause", "blind", "--note", "test"]).await.ends(0);
    for id in &ids {
        let resource_id = site.provider.posts()[0].id.to_string();
        server.resolve(id, pb::resolve_transaction_request::Action::Bind, &resource_id).await.unwrap();
    }
    server.pubtx(&["resume", "blind"]).await.ends(0);
    let mut reasons = join_all(ids.iter().map(async |id| server.outcome(id).await.reason())).await;
    reasons.sort();
    assert_eq!(reasons, [Reason::Unspecified, Reason::ResourceAlreadyBound]);
}

#[tokio::test]
async fn validate_only_shows_the_request_and_records_nothing() {
    let site = Site::new().await;
    let server = site.start().await;
    let preview = server.preview(&post_on("listed", "a b", "hello")).await;
    assert_eq!(preview.url, format!("{}/listed/a%20b/posts", site.provider.url()));
    assert_eq!(preview.headers["authorization"], "[secret]");
    assert!(server.list(Default::default()).await.is_empty() && site.tally("a b") == (0, 0));

    server.publish(post_on("listed", "a b", "hello")).await;
    let marker = site.provider.posts()[0].field("client_ref").unwrap();
    assert_eq!(preview.body, format!(r#"{{"client_ref":"{marker}","text":"hello"}}"#));
}

#[tokio::test]
async fn health_and_reflection_need_no_token() {
    let site = Site::new().await;
    let server = site.start().await;
    assert!(server.is_serving().await);
    macro_rules! assert_lists_services {
        ($version:ident) => {{
            use tonic_reflection::pb::$version::server_reflection_client::ServerReflectionClient;
            use tonic_reflection::pb::$version::server_reflection_request::MessageRequest;
            let requests =
                futures_util::stream::iter([tonic_reflection::pb::$version::ServerReflectionRequest {
                    host: String::new(),
                    message_request: Some(MessageRequest::ListServices(String::new())),
                }]);
            let mut client = ServerReflectionClient::new(server.channel().await);
            let answer = client.server_reflection_info(requests).await.unwrap().into_inner().message().await;
            assert_has(&format!("{answer:?}"), "pubtx.v1.PublishService");
        }};
    }
    assert_lists_services!(v1);
    assert_lists_services!(v1alpha);
}

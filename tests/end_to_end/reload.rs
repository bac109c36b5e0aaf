//! SIGHUP, and replicas whose configs differ.

use pubtx_mock::{Fault, KEYED_PROFILE};
use pubtx_proto::resolve_transaction_request::Action;
use pubtx_proto::{self as pb, Reason, State};

use crate::support::{PATIENCE, Server, Site, assert_has, post, post_as, reason, until};

async fn works(server: &Server, caller: &str) -> bool {
    server
        .client(caller)
        .await
        .publish_service()
        .list_transactions(pb::ListTransactionsRequest::default())
        .await
        .is_ok()
}

fn remove_caller(site: &mut Site, name: &str) {
    site.config["callers"].as_table_mut().unwrap().remove(name);
    site.set("");
}

#[tokio::test]
async fn a_reload_applies_at_once_and_ends_only_the_streams_of_a_revoked_token() {
    let mut site = Site::new().await;
    site.script("slow", [Fault::SlowResponse { ms: 1500 }]);
    let server = site.start().await;
    let watch = async |caller| {
        server
            .client(caller)
            .await
            .publish_service()
            .watch_outcomes(pb::WatchOutcomesRequest::default())
            .await
            .unwrap()
            .into_inner()
    };
    let (mut revoked, mut kept, id) =
        (watch("shop").await, watch("newsroom").await, server.submit(post("blind", "slow")).await);
    site.await_create("slow").await;
    remove_caller(&mut site, "shop");
    site.add_mock("added", KEYED_PROFILE);
    site.set("server.max_calls = 100");
    let said = server.pubtx(&["check", "--reload"]).await.ends(0);
    assert!(
        said.contains("would be taken") && said.contains("server.max_calls") && works(&server, "shop").await,
        "{said}"
    );
    server.reload().await;

    let end = async {
        while revoked.message().await?.is_some() {}
        Ok(())
    };
    assert_eq!((reason(end.await), works(&server, "shop").await), ("TOKEN_REFUSED".into(), false));
    assert_eq!((server.outcome(&id).await.state(), site.tally("slow")), (State::Verified, (1, 1)));
    while kept.message().await.unwrap().unwrap().transaction.is_none() {}
    assert_eq!(server.publish(post("added", "new")).await.state(), State::Verified);
    assert_eq!(server.status().await.restart_needed_for, ["server.max_calls"]);
}

#[tokio::test]
async fn an_unsound_reload_changes_nothing_but_a_deleted_token() {
    let mut site = Site::new().await;
    let (server, sound) = (site.start().await, site.config.clone());
    site.add_mock("added", KEYED_PROFILE);
    site.config.remove("callers");
    site.set("");
    assert_has(&server.pubtx(&["check", "--reload"]).await.ends(1), "no callers");
    server.reload().await;
    assert_has(&server.pubtx(&["status"]).await.ends(0), "no callers");
    assert_has(&server.metrics().await, "pubtx_reload_refused 1");
    assert_eq!(
        (works(&server, "nobody").await, reason(server.api().await.publish(post("added", "a")).await)),
        (false, "INVALID_FIELD".into())
    );

    site.config = sound;
    site.set("");
    let client = crate::support::http_client();
    let form = client
        .post(format!("{}/sign-in", server.http))
        .header("content-type", "application/x-www-form-urlencoded");
    let signed_in = form.body("token=long-token-of-the-oncall").send().await.unwrap();
    let cookie = signed_in.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    let console =
        async || client.get(&server.http).header("cookie", cookie).send().await.unwrap().status().as_u16();
    assert_eq!(console().await, 200);
    std::fs::remove_file(site.path("oncall.token")).unwrap();
    until("its token is refused, with no reload", async || !works(&server, "oncall").await).await;
    assert_eq!(
        (works(&server, "oncall").await, works(&server, "shop").await, console().await),
        (false, true, 303)
    );
    let mut without_a_token =
        pubtx_client::Client::builder(&server.address).token("").connect().await.unwrap().operator_service();
    assert_eq!(reason(without_a_token.get_status(pb::GetStatusRequest {}).await), "TOKEN_REFUSED");

    site.write("oncall.token", "long-token-of-the-oncall");
    server.reload().await;
    assert_eq!(server.status().await.reload_problem, "");
}

#[tokio::test]
async fn a_missing_secret_holds_its_own_account_until_it_is_there() {
    let mut site = Site::new().await;
    site.set("providers.keyed.accounts.bob = { id = 'bob', secret.file = 'bob.secret' }");
    assert_has(&site.pubtx(&["check"]).await.ends(1), "bob.secret");
    let server = site.start().await;
    let held = server.publish(post_as("bob", "a")).await;
    assert_eq!(
        (held.state(), held.reason(), site.tally("a")),
        (State::Deferred, Reason::CredentialsRefused, (0, 0))
    );
    assert_has(&held.explanation, "bob.secret");
    assert_eq!(server.publish(post("keyed", "b")).await.state(), State::Verified);

    site.write("bob.secret", "secret-of-bob");
    server.reload().await;
    server.resolve(&held.publish_transaction_id, Action::Retry, "").await.unwrap();
    assert_eq!(
        (server.outcome(&held.publish_transaction_id).await.state(), site.tally("a")),
        (State::Verified, (1, 1))
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_replica_leaves_what_it_does_not_know_to_one_that_does_and_holds_it_once_there_is_none() {
    let mut site = Site::new().await;
    site.set("ledger.lease = '3s'");
    let old = site.start().await;
    site.add_mock("added", KEYED_PROFILE);
    let operations = &KEYED_PROFILE[KEYED_PROFILE.find("[operations").unwrap()..];
    site.write(
        "keyed.toml",
        format!("{KEYED_PROFILE}\n{}", operations.replace("operations.post", "operations.note")),
    );
    site.write("late.token", "long-token-of-the-late");
    site.set(
        "providers.keyed.accounts.bob = { id = 'alice', secret.file = 'alice.secret', limits.concurrency = 1 }
         callers.late = { token.file = 'late.token', accounts = ['*/*'] }",
    );
    let new = site.start().await;
    let calls = |round: usize| {
        let name = |kind: &str| format!("{kind} {round}");
        [
            ("newsroom", post("added", &name("provider"))),
            ("newsroom", post_as("bob", &name("account"))),
            (
                "newsroom",
                pb::PublishRequest { operation: "note".into(), ..post("keyed", &name("operation")) },
            ),
            ("late", post("keyed", &name("caller"))),
        ]
    };
    // Each goes back to the queue, where the old replica sees it too.
    for (caller, request) in (0..5).flat_map(calls) {
        site.script(&request.publish_intent_id, [Fault::LoseRequest, Fault::status(429)]);
        new.client(caller).await.submit(request, PATIENCE).await.unwrap();
    }
    old.await_rest().await;
    site.assert_holds_one_of_each(20);
    assert!(old.list(Default::default()).await.iter().all(|one| one.state() == State::Verified));

    for provider in ["keyed", "added"] {
        new.pubtx(&["pause", provider, "--note", "for the test"]).await.ends(0);
    }
    for (caller, request) in calls(5) {
        new.client(caller).await.submit(request, PATIENCE).await.unwrap();
    }
    new.stop().await;
    site.database.execute("UPDATE pauses SET ended_at = started_at, ended_by = 'test'").await;
    until("all four are held", async || {
        old.list(pb::TransactionFilter { phases: vec![pb::Phase::Held.into()], ..Default::default() })
            .await
            .len()
            == 4
    })
    .await;
    site.assert_holds_one_of_each(20);
}

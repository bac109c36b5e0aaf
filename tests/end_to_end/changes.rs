//! Amendments and withdrawals, judged by what the mock holds.

use pubtx_mock::{Fault, Kind, Script};
use pubtx_proto::publish_request::Change;
use pubtx_proto::{self as pb, State};

use crate::support::desk::Desk;
use crate::support::{Site, assert_has, post, until};

pub fn amendment(subject: &str, name: &str) -> pb::PublishRequest {
    pb::PublishRequest {
        publish_intent_id: name.into(),
        payload: format!(r#"{{"text":"{name}"}}"#),
        change: Some(Change::Amends(subject.into())),
        ..Default::default()
    }
}

pub fn withdrawal(subject: &str) -> pb::PublishRequest {
    pb::PublishRequest {
        publish_intent_id: format!("no {subject}"),
        change: Some(Change::Withdraws(subject.into())),
        ..Default::default()
    }
}

#[tokio::test]
async fn changes_that_reach_two_replicas_at_once_take_effect_in_the_order_of_their_acceptance() {
    let site = Site::with_media().await;
    site.provider.script("a", Script { changes: [Fault::LoseResponse].into(), ..Script::default() });
    let mut servers = vec![site.start().await];
    if site.database.is_postgres() {
        servers.push(site.start().await);
    }
    servers[0].pubtx(&["pause", "media", "--note", "to line them up"]).await.ends(0);
    servers[0].submit(post("media", "a")).await;
    let names = ["one", "two", "three", "four"];
    for (name, server) in names.into_iter().zip(servers.iter().cycle()) {
        server.submit(amendment("a", name)).await;
    }
    servers[0].pubtx(&["resume", "media"]).await.ends(0);
    assert_eq!(servers[0].publish(amendment("a", "four")).await.state(), State::Verified);
    assert_eq!(site.provider.received(Kind::Change).len(), names.len());
    assert_eq!(site.provider.posts_on("a")[0].field("text").unwrap(), "four");

    assert_eq!(servers[0].publish(withdrawal("a")).await.state(), State::Verified);
    assert_eq!(site.provider.posts_on("a")[0].field("state").unwrap(), "deleted");
    assert_eq!(servers[0].publish(amendment("a", "five")).await.reason(), pb::Reason::PrerequisiteFailed);
    assert_eq!(site.provider.received(Kind::Change).len(), 5);
}

#[tokio::test]
async fn a_change_never_goes_to_another_server_than_its_subject() {
    let (mut site, other) = (Site::with_media().await, Site::with_media().await);
    let server = site.start().await;
    server.publish(post("media", "a")).await;
    server.stop().await;
    other.start().await.publish(post("media", "a")).await;
    site.set(&format!("providers.media.base_url = '{}'", other.provider.url()));
    assert_eq!(site.start().await.publish(withdrawal("a")).await.reason(), pb::Reason::AccountChanged);
    assert!(other.provider.received(Kind::Change).is_empty());
}

#[tokio::test]
async fn a_withdrawal_under_an_id_of_its_own_keeps_its_own_prerequisites() {
    let site = Site::with_media().await;
    let server = site.start().await;
    server.publish_all([post("media", "a"), post("media", "notice")]).await;
    server.pubtx_as("newsroom", &["withdraw", "a", "--at", "in 3h", "--no-wait"]).await.ends(0);
    let sooner = ["withdraw", "a", "--intent", "sooner", "--after", "notice", "--json"];
    assert_eq!(server.pubtx_as("newsroom", &sooner).await.json()["after"], serde_json::json!(["notice"]));
}

#[tokio::test]
async fn what_a_read_showed_stays_hidden_after_an_operators_action() {
    use pb::resolve_transaction_request::Action;
    let mut site = Site::with_media().await;
    site.set("callers.oncall.payloads = false");
    site.script("a", [Fault::rewrite("text", "confidential")]);
    let server = site.start().await;
    let held = server.publish(post("keyed", "a")).await;
    server.resolve(&held.publish_transaction_id, Action::ConfirmAbsent, "").await.unwrap();

    server.publish(post("media", "b")).await;
    let id = site.provider.posts_on("b")[0].id.to_string();
    site.provider.edit("b", &id, "text", "confidential");
    site.provider.edit("b", &id, "author", "another");
    let change = server.publish(amendment("b", "corrected")).await;
    server.resolve(&change.publish_transaction_id, Action::Close, "").await.unwrap();
    for one in [held, change] {
        assert_has(&format!("{one:?}"), "confidential");
        let shown = server.pubtx(&["explain", &one.publish_transaction_id]).await.stdout;
        assert!(shown.contains(&one.publish_transaction_id) && !shown.contains("confidential"), "{shown}");
    }
}

#[tokio::test]
async fn a_change_in_an_adapters_profile_is_refused_with_the_config() {
    let mut site = Site::new().await;
    let profile = pubtx_mock::KEYED_PROFILE
        .replace("\"/keyed/{params.board}/posts\"", "\"/pubtx.v1.AdapterService/Send\"");
    let url = site.config["providers"]["keyed"]["base_url"].to_string();
    for (table, keys) in
        [("amend", "method = 'PATCH'"), ("withdraw", "method = 'DELETE'\ngone = [{ status = [404] }]")]
    {
        site.add_mock("relayed", &format!("{profile}\n[operations.post.{table}]\npath = '/{{id}}'\n{keys}"));
        site.set(&format!("providers.relayed.adapter.url = {url}"));
        assert_has(
            &site.pubtx(&["check", "--config=pubtx.toml"]).await.ends(1),
            &format!("remove `{table}`"),
        );
    }
}

#[tokio::test]
async fn a_long_line_keeps_its_order_through_a_cancel_and_a_restart() {
    let site = Site::with_media().await;
    let server = site.start().await;
    let subject = server.publish(post("media", "a")).await.publish_transaction_id;
    server.pubtx(&["pause", "media", "--note", "to line them up"]).await.ends(0);
    let mut ids = Vec::new();
    for number in 0..30 {
        ids.push(server.submit(amendment("a", &number.to_string())).await);
    }
    server.cancel(&ids[20]).await;
    server.pubtx(&["resume", "media"]).await.ends(0);
    server.outcome(&ids[10]).await;
    server.stop().await;

    let server = site.start().await;
    assert_eq!(server.outcome(&ids[29]).await.state(), State::Verified);
    assert_eq!(site.provider.received(Kind::Change).len(), 29);
    assert_eq!(site.provider.posts_on("a")[0].field("text").unwrap(), "29");
    assert_eq!(server.get(&subject).await.outcome(), pb::Outcome::Published);
    server.publish(withdrawal("a")).await;
    assert_eq!(server.get(&subject).await.outcome(), pb::Outcome::Withdrawn);
}

#[tokio::test]
async fn a_change_whose_read_hangs_holds_up_no_other_waiting_work() {
    let mut site = Site::with_media().await;
    site.set("providers.media.overrides.post.timeout = '10m'");
    let server = site.start().await;
    server.publish(post("media", "a")).await;
    let reads = site.provider.received(Kind::Read).len();
    let hangs = [Fault::SlowResponse { ms: 3_600_000 }].into();
    site.provider.script("a", Script { reads: hangs, ..Script::default() });
    let behind = |earlier: &str, request| pb::PublishRequest { after: vec![earlier.into()], ..request };
    server.pubtx(&["pause", "listed", "--note", "to make it wait"]).await.ends(0);
    server.submit(post("listed", "first")).await;
    server.submit(behind("first", amendment("a", "edit"))).await;
    server.pubtx(&["resume", "listed"]).await.ends(0);
    crate::support::until("it reads", async || site.provider.received(Kind::Read).len() > reads + 1).await;

    server.publish_batch(&[post("keyed", "b"), behind("b", post("keyed", "c"))]).await;
    assert_eq!((site.tally("c"), site.provider.received(Kind::Change).len()), ((1, 1), 0));
}

#[tokio::test]
async fn a_create_in_doubt_is_not_sent_again_only_to_be_withdrawn() {
    for (fault, writes) in [(Fault::LoseRequest, "POST"), (Fault::LoseResponse, "POST DELETE")] {
        let desk = Desk::start("").await;
        // Until the withdrawal is recorded, no lookup can settle the doubt.
        let lookups = vec![Fault::status(503); 1000].into();
        desk.site.provider.script("news", Script { lookups, ..Script::creates([fault]) });
        desk.cli("newsroom", r#"publish news/alice post --intent=one --payload={"text":"one"} --no-wait"#, 0)
            .await;
        until("it is looked for", async || desk.reads("news") > 0).await;
        desk.cli("newsroom", "withdraw one --no-wait", 0).await;
        desk.site.provider.script("news", Script::default());
        desk.cli("newsroom", "withdraw one", 0).await;
        assert_eq!((desk.writes("news"), desk.posts("news").len()), (writes.to_owned(), 0));
    }
}

#[tokio::test]
async fn an_edited_amendment_is_told_to_take_an_id_of_its_own() {
    let desk = Desk::start("").await;
    desk.cli("newsroom", r#"publish news/alice post --intent=one --payload={"text":"one"}"#, 0).await;
    let amend = async |id: &str, text: &str, code| {
        desk.cli("newsroom", &format!(r#"amend one --intent={id} --payload={{"text":"{text}"}}"#), code).await
    };
    amend("fix", "two", 0).await;
    assert_has(&amend("fix", "three", 1).await, "an intent id of its own");
    amend("other", "three", 0).await;
    assert_eq!(desk.texts("news"), ["three"]);
}

#[tokio::test]
async fn a_withdrawal_is_not_repeated_as_done_once_an_audit_has_found_the_post_again() {
    let desk = Desk::start("").await;
    desk.site.write(
        "steps.toml",
        "name = 'job'\nsteps.one = { to = 'news/alice', operation = 'post', payload.text = 'one' }",
    );
    desk.cli("newsroom", "apply steps.toml", 0).await;
    desk.cli("newsroom", "withdraw job/one", 0).await;
    desk.site.provider.edit("news", "1", "state", "published");
    desk.pubtx(&["audit"]).await.ends(4);
    assert_eq!(desk.step("job/one").await["outcome"], "OUTCOME_UNCONFIRMED");

    assert_has(&desk.cli("newsroom", "apply steps.toml --withdraw", 7).await, "found it there again");
    assert_has(&desk.cli("newsroom", "withdraw job/one", 3).await, "withdrawn before");
    desk.pubtx(&["resolve", "retry", "job/one#withdrawal-2", "--note=ours", "--yes"]).await.ends(0);
    desk.cli("newsroom", "withdraw job/one", 0).await;
    assert!(desk.posts("news").is_empty());
    assert_eq!(desk.step("job/one").await["outcome"], "OUTCOME_WITHDRAWN");
}

//! One tenant's trouble is its own, and limits and quotas hold.

use std::time::Duration;

use pubtx_mock::{Fault, Kind};
use pubtx_proto::{self as pb, State};

use crate::support::{PATIENCE, Server, Site, assert_has, noise, post, post_as, reason, tenant, until};

const HANG: Fault = Fault::SlowResponse { ms: 3_600_000 };

async fn with_accounts(site: &Site, names: &[&str]) -> Server {
    let server = site.start().await;
    for name in names {
        server.put(tenant(name, &format!("secret-of-{name}"))).await.unwrap();
    }
    server
}

/// On the board of the account's name.
async fn submit_many(server: &Server, account: &str, count: usize) {
    let one = |number| pb::PublishRequest {
        params: [("board".into(), account.into())].into(),
        ..post_as(account, &format!("{account} {number}"))
    };
    server.newsroom().await.submit_batch(&(0..count).map(one).collect::<Vec<_>>(), PATIENCE).await.unwrap();
}

#[tokio::test]
async fn a_stalled_or_throttled_tenant_leaves_room_for_the_others() {
    let mut site = Site::with_tenants().await;
    site.set("[providers.keyed]\ntotal_limits.concurrency = 8\nstored_limits.large.concurrency = 3\noverrides.post.timeout = '10m'");
    site.script("small", vec![HANG; 50]);
    site.script("large", vec![HANG; 50]);
    site.script("throttled", [Fault::Status { status: 429, stored: false, retry_after: Some(600) }]);
    let server = with_accounts(&site, &["small", "large", "throttled", "calm"]).await;
    for (account, count) in [("small", 50), ("large", 50), ("throttled", 1)] {
        submit_many(&server, account, count).await;
    }
    until("they have stalled", async || site.provider.received(Kind::Create).len() >= 6).await;
    assert_eq!(server.publish(post_as("calm", "a")).await.state(), State::Verified);
    assert_eq!(["small", "large", "throttled"].map(|board| site.tally(board).0), [2, 3, 1]);
}

#[tokio::test]
async fn a_providers_limit_holds_over_its_accounts_and_replicas() {
    let mut site = Site::with_tenants().await;
    site.set("[providers.keyed]\ntotal_limits.concurrency = 4\nlimits.concurrency = 4\noverrides.post.timeout = '10m'");
    let server = with_accounts(&site, &["carol", "dave"]).await;
    let _second = if site.database.is_postgres() { Some(site.start().await) } else { None };
    server.publish(post_as("carol", "first")).await;
    // By then the first has made room for the second, and each has its share.
    site.database.await_heartbeats(3).await;
    for account in ["alice", "carol", "dave"] {
        site.script(account, vec![HANG; 10]);
        submit_many(&server, account, 10).await;
    }
    until("the slots are taken", async || site.provider.received(Kind::Create).len() >= 5).await;
    site.database.await_heartbeats(2).await;
    assert_eq!(site.provider.received(Kind::Create).len(), 5);
}

#[tokio::test]
async fn accounts_take_turns_at_a_providers_rate() {
    let mut site = Site::with_tenants().await;
    site.set("providers.keyed.total_limits = { create_rate = '20/s', create_burst = 1 }");
    let server = with_accounts(&site, &["busy", "calm"]).await;
    server.pubtx(&["pause", "keyed", "--note", "for the test"]).await.ends(0);
    submit_many(&server, "busy", 500).await;
    submit_many(&server, "calm", 10).await;
    server.pubtx(&["resume", "keyed"]).await.ends(0);
    until("the calm one is done", async || site.tally("calm").1 == 10).await;
    let creates = site.provider.received(Kind::Create);
    let last = creates.iter().rposition(|create| create.board == "calm").unwrap();
    assert!(last < 60, "{last} went before it");
    assert!(creates[last].at - creates[0].at >= Duration::from_millis(25) * last as u32);
}

#[tokio::test]
async fn a_caller_past_its_quota_can_only_repeat() {
    let mut site = Site::with_media().await;
    site.set("callers.newsroom.quota = { unfinished = 5, stored_bytes = '1MiB' }");
    let server = site.start().await;
    server.pubtx(&["pause", "keyed", "--note", "for the test"]).await.ends(0);
    let publish = async |name: String| {
        let request = pb::PublishRequest { wait: Some(pb::span(0)), ..post("keyed", &name) };
        server.api().await.publish(request).await.map(|_| name)
    };
    let at_once = futures_util::future::join_all((0..20).map(|number| publish(number.to_string()))).await;
    let mut taken: Vec<_> = at_once.into_iter().flatten().collect();
    for number in 20..25 {
        taken.extend(publish(number.to_string()).await);
    }
    assert_eq!((taken.len(), reason(publish("more".into()).await)), (5, "QUOTA_EXCEEDED".into()));
    publish(taken.remove(0)).await.unwrap();
    server.client("shop").await.submit(post("keyed", "another's"), PATIENCE).await.unwrap();
    server.pubtx(&["resume", "keyed"]).await.ends(0);
    server.await_rest().await;
    server.publish(post("keyed", "more")).await;
    site.assert_holds_one_of_each(7);

    site.write("a.bin", noise(1, 600_000));
    site.write("b.bin", noise(2, 600_000));
    assert_eq!(server.upload("a.bin").await, server.upload("a.bin").await);
    assert_has(
        &server.newsroom().await.upload(site.path("b.bin")).await.unwrap_err().to_string(),
        "quota.stored_bytes",
    );
}

#[tokio::test]
async fn one_tenants_retry_after_does_not_stop_the_providers_rate() {
    let mut site = Site::with_tenants().await;
    site.set("providers.keyed.total_limits = { rate = '50/s', burst = 2 }");
    site.script(
        "throttled",
        [
            Fault::SlowResponse { ms: 700 },
            Fault::Status { status: 429, stored: false, retry_after: Some(600) },
        ],
    );
    let server = with_accounts(&site, &["throttled", "calm"]).await;
    submit_many(&server, "throttled", 2).await;
    let is_verifying = pb::TransactionFilter { states: vec![State::Verifying.into()], ..Default::default() };
    until("the first has its answer", async || {
        !server.list(is_verifying.clone()).await.is_empty() || !site.provider.received(Kind::Read).is_empty()
    })
    .await;
    submit_many(&server, "calm", 10).await;
    until("the calm one is done", async || site.tally("calm").1 == 10).await;
    assert_eq!(site.tally("throttled"), (2, 1));
}

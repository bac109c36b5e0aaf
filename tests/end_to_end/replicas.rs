use futures_util::future::join_all;
use pubtx_mock::{Fault, Kind};
use pubtx_proto::{self as pb, State};

use super::recovery::impatient_site;
use crate::support::{Site, post, post_on, until};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_replicas_start_together_and_share_every_intent() {
    let site = Site::new().await;
    let servers = join_all((0..3).map(|_| site.start())).await;
    assert_eq!(site.database.dump().await.matches("INSERT INTO pubtx_migrations").count(), 9);
    let requests = || (0..40).map(|n| post_on("blind", "a", &n.to_string()));
    let outcomes = join_all(servers.iter().map(|server| server.publish_all(requests()))).await;
    assert!(outcomes.iter().flatten().all(|one| one.state() == State::Verified));
    assert_eq!(site.tally("a"), (40, 40));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_replica_watches_the_work_of_another() {
    let site = Site::new().await;
    site.script("a", [Fault::SlowResponse { ms: 500 }]);
    let (worker, watcher) = (site.start().await, site.start().await);
    let request =
        pb::WatchTransactionRequest { publish_transaction_id: worker.submit(post("blind", "a")).await };
    let mut stream = watcher.api().await.watch_transaction(request).await.unwrap().into_inner();
    let mut last = None;
    while let Some(response) = stream.message().await.unwrap() {
        last = response.transaction;
    }
    assert_eq!((last.unwrap().state(), site.tally("a")), (State::Verified, (1, 1)));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_replica_that_froze_is_taken_over_and_its_late_answer_is_used() {
    let mut site = impatient_site().await;
    site.set("providers.blind.overrides.post.timeout = '60s'");
    site.script("a", [Fault::SlowResponse { ms: 1500 }]);
    let frozen = site.start().await;
    let id = frozen.submit(post("blind", "a")).await;
    site.await_create("a").await;
    frozen.signal("STOP");

    let other = site.start().await;
    assert_eq!(other.outcome(&id).await.state(), State::Ambiguous);
    frozen.signal("CONT");
    until("the late answer verifies it", async || other.get(&id).await.state() == State::Verified).await;
    assert!(other.history(&id).await.iter().any(|entry| entry.text.contains("after its takeover")));
    assert_eq!(site.tally("a"), (1, 1));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_replicas_keep_one_rate_limit_and_one_pause() {
    let mut site = Site::new().await;
    site.set("providers.keyed.limits = { rate = '40/s', burst = 2 }");
    let servers = [site.start().await, site.start().await];
    servers[0].pubtx(&["pause", "keyed", "--note", "test"]).await.ends(0);
    join_all((0..40).map(|n| servers[n % 2].submit(post_on("keyed", "a", &n.to_string())))).await;
    assert_eq!(site.tally("a"), (0, 0));

    let began = std::time::Instant::now();
    servers[1].pubtx(&["resume", "keyed"]).await.ends(0);
    servers[0].await_rest().await;
    site.assert_holds_one_of_each(40);
    let took = site.provider.received(Kind::Read).last().unwrap().at - began;
    assert!(took.as_secs_f64() >= (80.0 - 4.0) / 40.0, "80 requests took {took:?}");
}

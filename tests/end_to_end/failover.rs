//! PostgreSQL loses commits under running replicas, or fails over without losing any.

use futures_util::future::join_all;
use pubtx_proto::{self as pb, Loss, State};
use wiremock::MockServer;

use super::recovery::impatient_site;
use crate::support::cluster::Cluster;
use crate::support::{Server, Site, assert_has, post, reason, until};

pub(super) async fn site_on(cluster: &Cluster) -> Site {
    let mut site = impatient_site().await;
    site.set(&format!("ledger = {{ url = '{}', lease = '6s' }}", cluster.url));
    site
}

async fn await_restore_mode(server: &Server) -> Loss {
    let status = async || {
        server.operator().await.get_status(pb::GetStatusRequest {}).await.map(tonic::Response::into_inner)
    };
    let mut loss = Loss::Unspecified;
    until("restore mode is on", async || {
        loss = status().await.unwrap_or_default().loss();
        loss != Loss::Unspecified
    })
    .await;
    loss
}

/// How often the receiver has been told that this intent is verified.
async fn deliveries(receiver: &MockServer, intent_id: &str) -> usize {
    let events = receiver
        .received_requests()
        .await
        .unwrap()
        .into_iter()
        .map(|request| request.body_json::<serde_json::Value>().unwrap());
    events
        .filter(|event| {
            event["type"] == "transaction.verified" && event["data"]["publishIntentId"] == intent_id
        })
        .count()
}

async fn loses_commits(is_pooled: bool, replicas: usize) {
    let mut cluster = Cluster::start(is_pooled).await;
    let mut site = site_on(&cluster).await;
    let receiver = site.add_webhook(200).await;
    let servers = join_all((0..replicas).map(|_| site.start())).await;
    let (first, last) = (&servers[0], &servers[replicas - 1]);
    let mut ids = Vec::new();
    first.pubtx(&["pause", "listed", "--note", "test"]).await.ends(0);
    for name in ["sent", "cancelled"] {
        ids.push(first.submit(post("listed", name)).await);
    }
    let later = pb::PublishRequest { after: vec!["cancelled".into()], ..post("keyed", "behind") };
    ids.push(first.submit(later).await);
    let mut outcomes =
        last.api().await.watch_outcomes(pb::WatchOutcomesRequest::default()).await.unwrap().into_inner();

    cluster.fall_behind().await;
    first.cancel(&ids[1]).await;
    first.pubtx(&["resume", "listed"]).await.ends(0);
    first.outcome(&ids[0]).await;
    // More outcomes than PostgreSQL's sequence runs ahead, so that positions are used again.
    let forgotten =
        last.publish_all((0..40).map(|number| post("keyed", &format!("forgotten {number}")))).await;
    until("the webhook is up to date", async || receiver.received_requests().await.unwrap().len() >= 43)
        .await;
    cluster.fail_over().await;

    assert_eq!(await_restore_mode(last).await, Loss::CommitMissing);
    assert_has(&last.pubtx(&["status"]).await.ends(0), "Restore mode is on");
    assert_has(&last.metrics().await, "pubtx_restore_mode");
    let wait = pb::WaitTransactionsRequest {
        publish_transaction_ids: vec![forgotten[0].publish_transaction_id.clone()],
        ..Default::default()
    };
    assert_eq!(reason(last.api().await.wait_transactions(wait).await), "TRANSACTION_FORGOTTEN");
    let end = loop {
        if let error @ Err(_) = outcomes.message().await {
            break reason(error);
        }
    };
    assert!(["CURSOR_EXPIRED", "LEDGER_UNAVAILABLE"].contains(&&*end), "{end}");

    until("it takes calls again", async || first.pubtx(&["resume", "listed"]).await.code == 0).await;
    for name in ["forgotten 0", "new"] {
        assert_eq!(first.publish(post("keyed", name)).await.state(), State::Verified);
    }
    until("the webhook has the new outcome", async || deliveries(&receiver, "new").await > 0).await;
    assert_eq!(last.outcome(&ids[0]).await.state(), State::Verified);
    assert_has(&last.outcome(&ids[1]).await.explanation, "a cancel of this may be among them");
    assert_eq!([site.tally("sent"), site.tally("cancelled")], [(1, 1), (0, 0)]);

    // Nobody repeats the cancel, so it goes out now, and so does what waits for it.
    first.pubtx(&["restore", "end", "--note", "test"]).await.ends(0);
    until("the last step is out", async || last.get(&ids[2]).await.state() == State::Verified).await;
    site.assert_holds_one_of_each(44);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_lagging_standby_is_noticed_by_one_replica() {
    loses_commits(false, 1).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn a_lagging_standby_is_noticed_by_several_behind_a_pooler() {
    loses_commits(true, 3).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn a_switchover_or_a_restart_that_loses_nothing_needs_nobody() {
    for is_pooled in [false, true] {
        let mut cluster = Cluster::start(is_pooled).await;
        let mut site = site_on(&cluster).await;
        // On a slow machine a replica may take long to vouch.
        site.set("ledger.lease = '60s'");
        let servers = [site.start().await, site.start().await];
        servers[0].publish(post("blind", "before")).await;
        cluster.fail_over().await;
        assert_eq!(servers[1].publish(post("keyed", "between")).await.state(), State::Verified);
        cluster.while_stopped("").await;
        assert_eq!(servers[0].publish(post("keyed", "after")).await.state(), State::Verified);
        assert!(!servers[0].status().await.restore_mode);
        site.assert_holds_one_of_each(3);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_replica_that_is_gone_cannot_vouch_unless_replication_is_synchronous() {
    for (replication, loss) in [("asynchronous", Loss::NobodyLeft), ("synchronous", Loss::Unspecified)] {
        let mut cluster = Cluster::start(false).await;
        let mut site = site_on(&cluster).await;
        site.set(&format!("ledger.replication = '{replication}'"));
        site.start().await.publish(post("blind", "before")).await;
        cluster.fail_over().await;
        assert_eq!(site.start().await.status().await.loss(), loss);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_disk_that_is_rolled_back_under_a_replica_is_noticed() {
    let cluster = Cluster::start(false).await;
    let site = site_on(&cluster).await;
    let server = site.start().await;
    cluster.while_stopped("cp -a $data snapshot").await;
    server.publish(post("listed", "forgotten")).await;
    cluster.while_stopped("rm -r $data; mv snapshot $data").await;
    assert_eq!(server.publish(post("listed", "forgotten")).await.state(), State::Verified);
    assert_eq!((server.status().await.loss(), site.tally("forgotten")), (Loss::CommitMissing, (1, 1)));
}

//! While the ledger takes no writes, nothing is sent and no answer is lost.

use pubtx_mock::Fault;
use pubtx_proto::State;
use sea_orm::{ConnectionTrait, TransactionTrait};

use crate::support::{Database, Server, Site, post, reason, until};

/// `outage` begins one, and returns what ends it.
async fn rides_out<End: AsyncFnOnce()>(site: &Site, outage: impl AsyncFnOnce(&Server) -> End) {
    site.script("answered", [Fault::SlowResponse { ms: 1500 }]);
    let server = site.start().await;
    let id = server.submit(post("blind", "answered")).await;
    site.await_create("answered").await;

    let end = outage(&server).await;
    assert_eq!(reason(server.api().await.publish(post("blind", "refused")).await), "LEDGER_UNAVAILABLE");
    until("health says NOT_SERVING", async || !server.is_serving().await).await;
    let was_read =
        || site.provider.received(pubtx_mock::Kind::Read).iter().any(|read| read.board == "answered");
    until("the slow answer has come", async || was_read()).await;
    assert_eq!(site.tally("refused"), (0, 0));

    end().await;
    until("health says SERVING", async || server.is_serving().await).await;
    // With no key and no list, only the answer that was kept can lead to VERIFIED.
    assert_eq!((server.outcome(&id).await.state(), site.tally("answered")), (State::Verified, (1, 1)));
    assert_eq!(
        (server.publish(post("blind", "refused")).await.state(), site.tally("refused")),
        (State::Verified, (1, 1))
    );
}

#[tokio::test]
async fn locked() {
    let mut site = Site::new().await;
    site.set("ledger.lease = '6s'");
    rides_out(&site, async |_| {
        let transaction = site.database.connect().await.begin().await.unwrap();
        let lock = if site.database.is_postgres() { "LOCK transactions" } else { "DELETE FROM marks" };
        transaction.execute_unprepared(lock).await.unwrap();
        async || transaction.rollback().await.unwrap()
    })
    .await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn full() {
    let mut site = Site::new().await;
    site.set("ledger.url = 'sqlite://own.db'");
    rides_out(&site, async |server| {
        let pid = server.pid() as rlimit::pid_t;
        let limit = move |bytes| {
            rlimit::prlimit(pid, rlimit::Resource::FSIZE, Some((bytes, rlimit::INFINITY)), None).unwrap()
        };
        limit(std::fs::metadata(site.path("own.db-wal")).unwrap().len());
        async move || limit(rlimit::INFINITY)
    })
    .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_down() {
    let site = Site::new().await;
    let name = site.database.name.as_ref().unwrap();
    rides_out(&site, async |_| {
        Database::on_cluster(&format!("ALTER DATABASE {name} ALLOW_CONNECTIONS false")).await;
        Database::on_cluster(&format!(
            "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = '{name}'"
        ))
        .await;
        async || Database::on_cluster(&format!("ALTER DATABASE {name} ALLOW_CONNECTIONS true")).await
    })
    .await;
}

//! PostgreSQL as people really run it. tests/servers/with-pgbouncer runs the test of settings, and more, behind a pooler.

use pubtx_proto::{self as pb, State};
use sea_orm::{ConnectionTrait, DbBackend, Statement};

use crate::support::{Database, Site, assert_has, post, until};

/// Makes the site use a role that can read and write rows, and no more.
async fn use_plain_role(site: &mut Site) -> String {
    let role = site.database.name.clone().unwrap();
    Database::on_cluster(&format!("CREATE ROLE {role} LOGIN")).await;
    site.database.execute(&format!("REVOKE CREATE ON SCHEMA public FROM PUBLIC; GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {role}")).await;
    site.set(&format!("ledger.url = '{}'", site.database.url.replacen("postgres@", &format!("{role}@"), 1)));
    role
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_role_with_row_rights_serves_a_migrated_ledger_and_is_told_why_it_cannot_migrate() {
    let mut unmigrated = Site::new().await;
    use_plain_role(&mut unmigrated).await;
    assert_has(&unmigrated.pubtx(&["serve"]).await.ends(1), "needs a role that may create tables");

    let mut site = Site::new().await;
    site.start().await.stop().await;
    use_plain_role(&mut site).await;
    assert_eq!(site.start().await.publish(post("keyed", "a")).await.state(), State::Verified);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_connection_limit_is_named() {
    let mut site = Site::new().await;
    site.start().await.stop().await;
    let role = use_plain_role(&mut site).await;
    let server = site.start().await;
    Database::on_cluster(&format!("ALTER ROLE {role} CONNECTION LIMIT 0")).await;
    Database::on_cluster(&format!(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{role}'"
    ))
    .await;
    until("the log names it", async || server.log().contains("too many connections")).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn every_commit_is_synchronous_and_bounded_whatever_the_database_defaults_to() {
    let site = Site::new().await;
    Database::on_cluster(&format!(
        "ALTER DATABASE {} SET synchronous_commit = off",
        site.database.name.as_ref().unwrap()
    ))
    .await;
    site.start().await.stop().await;
    let in_force = "current_setting('synchronous_commit') = 'on' AND current_setting('statement_timeout') = '15s'
        AND current_setting('lock_timeout') = '7500ms' AND current_setting('idle_in_transaction_session_timeout') = '15s'";
    for table in ["transactions", "replicas"] {
        site.database.execute(&format!("ALTER TABLE {table} ADD CHECK ({in_force}) NOT VALID")).await;
    }
    let server = site.start().await;
    server.publish_all((0..20).map(|n| post("keyed", &n.to_string()))).await;
    site.assert_holds_one_of_each(20);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn connections_to_a_server_that_has_gone_read_only_are_given_up() {
    let site = Site::new().await;
    let name = site.database.name.as_ref().unwrap();
    let server = site.start().await;
    // Sessions that begin now stay read-only, as those to a demoted primary do.
    Database::on_cluster(&format!("ALTER DATABASE {name} SET default_transaction_read_only = on")).await;
    Database::on_cluster(&format!(
        "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = '{name}'"
    ))
    .await;
    until("it is refused as read-only", async || {
        let _ = server.api().await.publish(post("keyed", "a")).await;
        server.log().contains("read-only transaction")
    })
    .await;
    Database::on_cluster(&format!("ALTER DATABASE {name} RESET default_transaction_read_only")).await;
    assert_eq!(
        (server.publish(post("keyed", "a")).await.state(), site.tally("a")),
        (State::Verified, (1, 1))
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn idle_streams_share_one_poll() {
    let site = Site::new().await;
    let (server, connection) = (site.start().await, site.database.connect().await);
    let mut streams = Vec::new();
    for _ in 0..100 {
        streams.push(
            server
                .api()
                .await
                .watch_outcomes(pb::WatchOutcomesRequest::default())
                .await
                .unwrap()
                .into_inner(),
        );
    }
    server.publish(post("keyed", "a")).await;
    for stream in &mut streams {
        while stream.message().await.unwrap().unwrap().transaction.is_none() {}
    }
    let began = std::time::Instant::now();
    tokio::time::sleep(std::time::Duration::from_secs(3)).await;
    server.stop().await;
    // A session reports its counts when it ends. Each stream has also asked once where to begin.
    let sql = "SELECT idx_scan + seq_scan FROM pg_stat_user_tables WHERE relname = 'outcomes'";
    let scans: i64 = connection
        .query_one_raw(Statement::from_string(DbBackend::Postgres, sql))
        .await
        .unwrap()
        .unwrap()
        .try_get_by_index(0)
        .unwrap();
    assert!(scans < 500 + 10 * began.elapsed().as_secs() as i64, "{scans} scans");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_certificate_is_beside_the_config_and_an_unknown_parameter_is_named_without_its_value() {
    let mut site = Site::new().await;
    std::fs::copy(std::env::var("PUBTX_POSTGRES_CA").unwrap(), site.path("ca.crt")).unwrap();
    let url = site
        .database
        .url
        .replace("sslmode=disable", "sslmode=verify-full&sslrootcert=ca.crt&passphrase=hunter2");
    site.set(&format!("ledger.url = '{url}'"));
    let (elsewhere, config) = (tempfile::tempdir().unwrap(), site.path("pubtx.toml"));
    let begin = ["restore", "begin", "--config", config.to_str().unwrap()];
    crate::support::run(crate::support::command(elsewhere.path(), &begin)).await.ends(0);
    let log = site.start().await.stop().await;
    assert!(log.contains("the parameter passphrase") && !log.contains("hunter2"), "{log}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_database_with_anothers_table_is_shared_as_the_message_says() {
    let mut site = Site::new().await;
    site.database.execute("CREATE TABLE accounts (name TEXT); INSERT INTO accounts VALUES ('theirs')").await;
    let before = site.database.dump().await;
    let message = site.pubtx(&["serve"]).await.ends(1);
    let [_, statement, _, parameter, ..] = message.split('`').collect::<Vec<_>>()[..] else {
        panic!("{message}")
    };
    site.database.execute(statement).await;
    site.set(&format!("ledger.url = '{}{}'", site.database.url, parameter.replace('?', "&")));
    for _ in 0..2 {
        let server = site.start().await;
        assert_eq!(server.publish(post("keyed", "a")).await.state(), State::Verified);
        server.stop().await;
    }
    assert_eq!((site.tally("a"), site.database.dump().await), ((1, 1), before));
}

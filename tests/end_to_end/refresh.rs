//! Refresh tokens, against a token endpoint that ends the grant when a spent one comes back.

use std::sync::Arc;
use std::time::Duration;

use axum::response::IntoResponse;
use parking_lot::Mutex;
use pubtx_mock::Fault;
use pubtx_proto::account::Health;
use pubtx_proto::{self as pb, Reason, State};
use serde_json::json;

use crate::support::collector::Collector;
use crate::support::{Site, post, post_as, tenant};

/// Every secret of these tests has this in it.
const MARK: &str = "7c1e5a90d3b2";

#[derive(Default)]
struct Endpoint {
    presented: Vec<String>,
    /// How many of the next refreshes are answered with 503.
    outages: usize,
}

/// The refresh token `NAME-MARK-N` gives `NAME-MARK-N+1`.
async fn site() -> (Site, Arc<Mutex<Endpoint>>) {
    let (mut site, endpoint) = (Site::with_tenants().await, Arc::<Mutex<Endpoint>>::default());
    let (listener, shared) = (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), endpoint.clone());
    let token_url = format!("http://{}/token", listener.local_addr().unwrap());
    let answer = async move |headers: axum::http::HeaderMap, body: String| {
        tokio::time::sleep(Duration::from_millis(200)).await;
        let client = data_encoding::BASE64.encode(format!("app:client-{MARK}").as_bytes());
        assert_eq!(headers["authorization"], format!("Basic {client}"));
        let (token, mut endpoint) =
            (body.strip_prefix("grant_type=refresh_token&refresh_token=").unwrap(), shared.lock());
        if let Some(left) = endpoint.outages.checked_sub(1) {
            endpoint.outages = left;
            return (axum::http::StatusCode::SERVICE_UNAVAILABLE, token.to_owned()).into_response();
        }
        let is_dead =
            endpoint.presented.iter().any(|earlier| earlier == token) || token.starts_with("revoked");
        endpoint.presented.push(token.to_owned());
        if is_dead {
            let refusal = json!({ "error": "invalid_grant", "error_description": token });
            return (axum::http::StatusCode::BAD_REQUEST, axum::Json(refusal)).into_response();
        }
        let ((name, _), (stem, number)) = (token.split_once('-').unwrap(), token.rsplit_once('-').unwrap());
        let successor = format!("{stem}-{}", number.parse::<u32>().unwrap() + 1);
        let access = format!("secret-of-{name}#access-{successor}");
        axum::Json(json!({ "access_token": access, "refresh_token": successor, "expires_in": 3600 }))
            .into_response()
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    site.write("client.secret", format!("client-{MARK}"));
    site.write("refresh.secret", token("alice", 0));
    site.set(&format!(
        "[providers.keyed]\noauth_client = {{ id = 'app', secret.file = 'client.secret', token_url = '{token_url}' }}
         accounts.alice.secret.file = 'refresh.secret'"
    ));
    (site, endpoint)
}

fn token(name: &str, number: u32) -> String {
    format!("{name}-{MARK}-{number}")
}

#[tokio::test]
async fn simultaneous_sends_share_one_refresh_on_every_replica() {
    let (site, endpoint) = site().await;
    endpoint.lock().outages = 1;
    let servers = futures_util::future::join_all(
        (0..if site.database.is_postgres() { 3 } else { 1 }).map(|_| site.start()),
    )
    .await;
    let posts =
        (0..12).map(|number| servers[number % servers.len()].publish(post("keyed", &number.to_string())));
    futures_util::future::join_all(posts).await;
    site.assert_holds_one_of_each(12);
    assert_eq!(endpoint.lock().presented, [token("alice", 0)]);
}

#[tokio::test]
async fn after_a_kill_in_a_refresh_the_next_process_on_sqlite_waits_for_no_lease() {
    let (mut site, endpoint) = site().await;
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let token_url = site.config["providers"]["keyed"]["oauth_client"]["token_url"].clone();
    site.set(
        "ledger = { url = 'sqlite://own.db', lease = '1h' }\nproviders.keyed.overrides.post.timeout = '3s'",
    );
    site.set(&format!("providers.keyed.oauth_client.token_url = 'http://{}'", silent.local_addr().unwrap()));
    let server = site.start().await;
    server.submit(post("keyed", "a")).await;
    let _refreshing = silent.accept().await.unwrap();
    drop(server);
    site.set(&format!("providers.keyed.oauth_client.token_url = {token_url}"));
    assert_eq!(site.start().await.publish(post("keyed", "a")).await.state(), State::Verified);
    assert_eq!(endpoint.lock().presented, [token("alice", 0)]);
}

#[tokio::test]
async fn a_spent_token_does_not_come_back_after_a_restart_a_reload_a_rename_or_a_put() {
    let (mut site, endpoint) = site().await;
    for turn in 0..3 {
        let (server, name) = (site.start().await, if turn < 2 { "alice" } else { "renamed" });
        server.reload().await;
        server.put(tenant("carol", &token("carol", 0))).await.unwrap();
        for account in [name, "carol"] {
            let board = format!("{account} {turn}");
            site.script(&board, (turn > 0).then_some(Fault::status(401)));
            assert_eq!(server.publish(post_as(account, &board)).await.state(), State::Verified);
        }
        site.set("providers.keyed.accounts.renamed = { id = 'alice', secret.file = 'refresh.secret' }");
    }
    let each = (0..3).flat_map(|number| [token("alice", number), token("carol", number)]);
    assert_eq!(endpoint.lock().presented, each.collect::<Vec<_>>());
    site.assert_holds_one_of_each(6);

    // Deleting it erased the successor, and the first token is known to be spent.
    let server = site.start().await;
    server.pubtx_as("product", &["accounts", "delete", "keyed/carol"]).await.ends(0);
    server.put(tenant("carol", &token("carol", 0))).await.unwrap();
    assert_eq!(server.publish(post_as("carol", "late")).await.reason(), Reason::CredentialsRefused);
    assert_eq!(endpoint.lock().presented.len(), 6);
}

#[tokio::test]
async fn a_revoked_grant_is_presented_once_and_no_secret_is_anywhere() {
    let ((site, endpoint), (collector, url)) = (site().await, Collector::start("http/protobuf").await);
    let server = site.start_with(&[("PUBTX_LOG", "debug"), ("OTEL_EXPORTER_OTLP_ENDPOINT", &url)]).await;
    let mut seen = String::new();
    for name in ["a", "b"] {
        server.put(tenant("carol", &token("revoked", 0))).await.unwrap();
        let held = server.publish(post_as("carol", name)).await;
        assert_eq!(held.reason(), Reason::CredentialsRefused);
        seen += &format!("{held:?}{:?}", server.history(&held.publish_transaction_id).await);
    }
    let refused = server.put(tenant("carol", &token("revoked", 0))).await.unwrap();
    assert_eq!(
        (refused.health(), endpoint.lock().presented.len(), site.provider.posts().len()),
        (Health::NeedsCredential, 1, 0)
    );

    endpoint.lock().outages = 1;
    site.script("a", [Fault::rewrite("echo", &format!("secret-of-carol#access-{}", token("carol", 1)))]);
    server
        .put(pb::PutAccountRequest { resume_held: true, ..tenant("carol", &token("carol", 0)) })
        .await
        .unwrap();
    server.await_rest().await;
    site.assert_holds_one_of_each(2);

    let unfit = server.put(tenant("carol", &format!("{MARK}\n{MARK}"))).await.unwrap_err();
    let (preview, last) =
        (server.preview(&post_as("carol", "c")).await, server.publish(post_as("carol", "a")).await);
    seen += &format!(
        "{refused:?}{unfit:?}{preview:?}{last:?}{:?}{}",
        server.status().await,
        server.metrics().await
    );
    seen += &site.database.contents().await;
    // A backup is a copy of these.
    for file in ["pubtx.db", "pubtx.db-wal"] {
        seen += &String::from_utf8_lossy(&std::fs::read(site.path(file)).unwrap_or_default());
    }
    seen += &server.stop().await;
    let spans = format!("{:?}", collector.spans.lock());
    assert!(spans.contains("carol") && seen.contains("carol"));
    let leak = (seen + &spans).lines().find(|line| line.contains(MARK)).map(str::to_owned);
    assert_eq!(leak, None);
}

#[tokio::test]
async fn a_secret_keeps_its_successor_under_a_new_name_and_gives_it_to_no_other_owner() {
    let (site, endpoint) = site().await;
    let (server, first) = (site.start().await, token("carol", 0));
    let named = |name: &str| pb::PutAccountRequest { id: "carol".into(), ..tenant(name, &first) };
    server.put(named("old")).await.unwrap();
    server.publish(post_as("old", "a")).await;
    server.put(named("new")).await.unwrap();
    server.pubtx_as("product", &["accounts", "delete", "keyed/old"]).await.ends(0);
    server.client("rival").await.account_service().put_account(named("stolen")).await.unwrap();
    assert_eq!(server.publish(post_as("stolen", "b")).await.reason(), Reason::CredentialsRefused);
    server.pubtx_as("rival", &["accounts", "delete", "keyed/stolen"]).await.ends(0);
    site.script("c", [Fault::status(401)]);
    server.publish(post_as("new", "c")).await;
    assert_eq!(
        (site.copies().into_keys().collect(), &endpoint.lock().presented[..]),
        (vec!["a".to_owned(), "c".into()], &[first.clone(), token("carol", 1)][..])
    );
}

#[tokio::test]
async fn a_restore_takes_in_the_accounts_and_tokens_of_a_ledger_that_survived() {
    let ((mut site, endpoint), backup) = (site().await, Site::new().await);
    let server = site.start().await;
    for name in ["carol", "dave"] {
        server.put(tenant(name, &token(name, 0))).await.unwrap();
    }
    server.publish(post_as("carol", "a")).await;
    backup.start().await.stop().await;
    let rows = site.database.dump().await;
    let rows = rows
        .lines()
        .filter(|row| row.starts_with("INSERT INTO accounts") || row.starts_with("INSERT INTO grants"));
    backup.database.execute(&rows.collect::<String>()).await;

    site.script("b", [Fault::status(401)]);
    server.publish(post_as("carol", "b")).await;
    server.pubtx_as("product", &["accounts", "delete", "keyed/dave"]).await.ends(0);
    server.put(tenant("erin", &token("erin", 0))).await.unwrap();
    server.pubtx(&["pause", "blind", "--note", "a heartbeat after the puts"]).await.ends(0);
    server.stop().await;
    site.set(&format!("ledger.url = '{}'", backup.database.url));
    site.pubtx(&["restore", "begin", "--newer", &site.database.url]).await.ends(0);

    let server = site.start().await;
    let listed = server.pubtx(&["accounts", "list", "keyed"]).await.ends(0);
    assert_eq!(["carol", "dave", "erin"].map(|name| listed.contains(name)), [true, false, true]);
    site.script("c", [Fault::status(401)]);
    server.publish(post_as("carol", "c")).await;
    assert_eq!(endpoint.lock().presented, [0, 1, 2].map(|number| token("carol", number)));
}

//! One bad neighbour does not stop the rest.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use pubtx_mock::Fault;
use pubtx_proto::{self as pb, State};
use sea_orm::{ConnectionTrait, TransactionTrait};
use tokio::io::AsyncWriteExt;
use wiremock::{Mock, MockServer, Request, ResponseTemplate};

use crate::support::{PATIENCE, Site, command, post, until, until_past};

#[tokio::test]
async fn intents_that_always_fail_do_not_take_a_good_ones_probe() {
    let mut site = Site::new().await;
    site.set(
        "providers.keyed = { budget.max_sends = 100, breaker = { cooldown = '200ms', max_cooldown = '1h' } }",
    );
    site.provider.script("bad", pubtx_mock::Script::creates(vec![Fault::status(500); 1200]));
    let server = site.start().await;
    for n in 0..12 {
        server.submit(crate::support::post_on("keyed", "bad", &n.to_string())).await;
    }
    for round in ["first", "second"] {
        until("the breaker is open", async || {
            server.status().await.accounts.iter().any(|one| one.breaker_open)
        })
        .await;
        assert_eq!(
            (server.publish(post("keyed", round)).await.state(), site.tally(round)),
            (State::Verified, (1, 1))
        );
    }
}

#[tokio::test]
async fn a_breaker_closes_once_its_account_is_idle() {
    let mut site = Site::new().await;
    site.set("providers.blind.breaker = { failures = 1, cooldown = '1s' }");
    site.script("a", [Fault::status(500)]);
    let server = site.start().await;
    assert_eq!(server.publish(post("blind", "a")).await.state(), State::Ambiguous);
    until("it is closed", async || server.status().await.accounts.iter().all(|one| !one.breaker_open)).await;
}

#[tokio::test]
async fn a_burst_drains_through_a_limit_that_nobody_configured() {
    let (mut site, wire) = (Site::new().await, MockServer::start().await);
    let (admitted, created) = (Mutex::new(Vec::<Instant>::new()), std::sync::Arc::new(AtomicUsize::new(0)));
    let count = created.clone();
    let five_a_second = move |request: &Request| {
        let mut admitted = admitted.lock();
        admitted.retain(|at| at.elapsed() < Duration::from_secs(1));
        let mut id = request.url.path().rsplit('/').next().unwrap().to_owned();
        if request.method == "POST" {
            if admitted.len() >= 5 {
                return ResponseTemplate::new(429).insert_header("retry-after", "1");
            }
            admitted.push(Instant::now());
            id = count.fetch_add(1, Ordering::Relaxed).to_string();
        }
        ResponseTemplate::new(200).set_body_json(
            serde_json::json!({ "id": id, "author": "alice", "text": "a", "state": "published" }),
        )
    };
    Mock::given(wiremock::matchers::any()).respond_with(five_a_second).mount(&wire).await;
    site.set(&format!("providers.blind.base_url = '{}'", wire.uri()));
    let server = site.start().await;
    let done = server
        .publish_all(
            (0..50).map(|n| pb::PublishRequest { publish_intent_id: n.to_string(), ..post("blind", "a") }),
        )
        .await;
    assert_eq!(
        (done.iter().filter(|one| one.state() == State::Verified).count(), created.load(Ordering::Relaxed)),
        (50, 50)
    );
}

#[tokio::test]
async fn a_profiles_limit_on_creates_holds_until_the_config_sets_its_own() {
    let mut site = Site::new().await;
    let limited = format!("{}\n[limits]\ncreate_rate = '1/d'\ncreate_burst = 2", pubtx_mock::KEYED_PROFILE);
    site.add_mock("limited", &limited);
    let server = site.start().await;
    server.publish_all([post("limited", "a"), post("limited", "b")]).await;
    let short = Some(pb::ExecutionBudget { deadline: Some(pb::span(300)), ..Default::default() });
    let third = server.submit(pb::PublishRequest { execution_budget: short, ..post("limited", "c") }).await;
    until_past(SystemTime::now() + Duration::from_millis(300)).await;
    site.database.await_heartbeats(2).await;
    // Time in line spends no deadline.
    assert_eq!((server.get(&third).await.state(), site.tally("c")), (State::Pending, (0, 0)));
    server.cancel(&third).await;
    server.stop().await;
    site.set("providers.limited.limits.rate = '1000/s'");
    site.start().await.publish_all(["d", "e", "f"].map(|name| post("limited", name))).await;
    site.assert_holds_one_of_each(5);
}

#[tokio::test]
async fn callers_who_hang_up_still_count_until_the_ledger_has_answered() {
    let mut site = Site::new().await;
    site.set("server.max_calls = 4");
    let server = site.start().await;
    let lock = site.database.connect().await.begin().await.unwrap();
    lock.execute_unprepared(if site.database.is_postgres() { "LOCK intents" } else { "DELETE FROM marks" })
        .await
        .unwrap();
    let mut names = (0..).map(|number| number.to_string());
    until("a call is shed", async || {
        let mut api = server.api().await;
        let answer = tokio::time::timeout(
            Duration::from_millis(50),
            api.publish(post("keyed", &names.next().unwrap())),
        )
        .await;
        matches!(answer, Ok(Err(status)) if status.code() == tonic::Code::ResourceExhausted)
    })
    .await;
}

#[tokio::test]
async fn a_standard_error_that_nobody_reads_stops_nothing() {
    let site = Site::new().await;
    let mut command = command(&site.path(""), &["serve"]);
    let mut child = command.env("PUBTX_LOG", "debug").stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    let serving = lines.by_ref().map(Result::unwrap).find(|line| line.contains(r#""serving""#)).unwrap();
    let address =
        serde_json::from_str::<serde_json::Value>(&serving).unwrap()["grpc"].as_str().unwrap().to_owned();
    let client =
        pubtx_client::Client::builder(address).token("long-token-of-the-newsroom").connect().await.unwrap();
    // Their lines fill a pipe several times over.
    let publishing = (0..200).map(|n| client.publish(post("keyed", &n.to_string()), PATIENCE));
    futures_util::future::join_all(publishing).await;
    std::process::Command::new("sh").args(["-c", &format!("kill {}", child.id())]).status().unwrap();
    let began = Instant::now();
    while child.try_wait().unwrap().is_none() && began.elapsed() < PATIENCE {
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
    let _ = child.kill();
    assert!(child.wait().unwrap().success());
    site.assert_holds_one_of_each(200);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn running_out_of_file_descriptors_is_logged_once_and_passes() {
    let site = Site::new().await;
    let server = site.start().await;
    let (pid, hard) = (server.pid() as rlimit::pid_t, rlimit::getrlimit(rlimit::Resource::NOFILE).unwrap().1);
    let limit = |files| rlimit::prlimit(pid, rlimit::Resource::NOFILE, Some((files, hard)), None).unwrap();
    limit(3);
    let _waiting = tokio::net::TcpStream::connect(&server.address).await.unwrap();
    until("it is logged", async || server.log().contains("cannot accept connections")).await;
    limit(hard.min(1024));
    assert_eq!(server.publish(post("keyed", "a")).await.state(), State::Verified);
    assert!(server.log().matches("cannot accept connections").count() < 10);
}

#[tokio::test]
async fn one_callers_stalled_bodies_shut_out_neither_another_caller_nor_an_operator() {
    let mut site = Site::new().await;
    site.set("server.max_calls = 8");
    let server = site.start().await;
    let head = "POST /pubtx.v1.PublishService/BatchPublish HTTP/1.1\r\nHost: localhost\r\n\
                Authorization: Bearer long-token-of-the-shop\r\nContent-Length: 9\r\n\r\n{";
    let (shop, mut stalled) = (server.client("shop").await, Vec::new());
    for _ in 0..8 {
        stalled
            .push(tokio::net::TcpStream::connect(server.http.trim_start_matches("http://")).await.unwrap());
        stalled.last_mut().unwrap().write_all(head.as_bytes()).await.unwrap();
    }
    until("the shop has used its share", async || {
        let answer = shop.publish_service().list_operations(pb::ListOperationsRequest {}).await;
        if answer.is_ok() {
            // Its own call may have taken the place of one of those.
            stalled.push(
                tokio::net::TcpStream::connect(server.http.trim_start_matches("http://")).await.unwrap(),
            );
            stalled.last_mut().unwrap().write_all(head.as_bytes()).await.unwrap();
        }
        answer.is_err()
    })
    .await;
    assert!(server.status().await.counts.is_empty());
    let published =
        server.newsroom().await.ensure_published(post("keyed", "a"), Duration::from_secs(20)).await;
    assert!(published.is_ok() && site.tally("a") == (1, 1));
}

#[tokio::test]
async fn long_payloads_wait_in_the_ledger_while_their_account_has_no_room() {
    let mut site = Site::new().await;
    site.add_mock("stalled", pubtx_mock::KEYED_PROFILE);
    site.set("providers.stalled.overrides.post.timeout = '10m'");
    site.script("stalled", vec![Fault::SlowResponse { ms: 600_000 }; 20]);
    let server = site.start().await;
    let long = |provider, name: String| pb::PublishRequest {
        publish_intent_id: name.clone(),
        payload: serde_json::json!({ "text": name + &"x".repeat(1_000_000) }).to_string(),
        ..post(provider, provider)
    };
    let mut ids = Vec::new();
    for number in 0..20 {
        ids.push(server.submit(long("stalled", number.to_string())).await);
    }
    until("sixteen have arrived", async || site.tally("stalled").0 >= 16).await;
    server.submit(long("keyed", "other".into())).await;
    site.await_create("keyed").await;
    assert_eq!(site.tally("stalled"), (16, 16));
    assert_eq!(server.get(&ids[19]).await.attempts, []);
}

#[tokio::test]
async fn a_long_payload_that_has_waited_for_room_heeds_a_pause() {
    let (mut site, silent) = (Site::new().await, tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap());
    let url = format!("http://{}", silent.local_addr().unwrap());
    site.set(&format!("providers.blind = {{ base_url = '{url}', breaker.failures = 100 }}"));
    site.set("providers.blind.overrides.post.timeout = '10m'");
    let server = site.start().await;
    // An account has room for sixteen of these.
    let payload = serde_json::json!({ "text": "a".repeat(1_000_000) }).to_string();
    for number in 0..17 {
        server
            .submit(pb::PublishRequest { payload: payload.clone(), ..post("blind", &number.to_string()) })
            .await;
    }
    let mut sends = Vec::new();
    while sends.len() < 16 {
        sends.push(silent.accept().await.unwrap());
    }
    server.pubtx(&["pause", "blind", "--note", "while one waits"]).await.ends(0);
    drop(sends);
    let count = async |state: State| {
        server.list(pb::TransactionFilter { states: vec![state.into()], ..Default::default() }).await.len()
    };
    until("all sends have ended", async || count(State::Ambiguous).await == 16).await;
    assert_eq!(count(State::Pending).await, 1);
    server.stop().await;
    assert!(futures_util::FutureExt::now_or_never(silent.accept()).is_none());
}

//! Every hold names what was seen.

use pubtx_mock::Fault;
use pubtx_proto::resolve_transaction_request::Action;
use pubtx_proto::{self as pb, State};
use wiremock::matchers::method;
use wiremock::{Mock, MockServer, ResponseTemplate};

use super::recovery::impatient_site;
use crate::support::collector::Collector;
use crate::support::{Site, assert_has, post, until};

#[tokio::test]
async fn a_hold_quotes_the_answer_that_it_rests_on() {
    let page = |status, body: &str, kind| ResponseTemplate::new(status).set_body_raw(body, kind);
    let json = |status, body| page(status, body, "application/json");
    let created = || json(201, r#"{"id": 7}"#);
    let noisy = || page(200, "<b>Notice</b>: Undefined index {\"items\": []}", "text/html");
    let theirs = json(200, r#"{"id": 7, "author": "Alice", "text": "a", "state": "published"}"#);
    for (profile, create, read, state, quoted) in [
        (
            "blind",
            page(404, "404 page not found", "text/plain"),
            created(),
            State::Deferred,
            &["404", "text/plain", "page not found"][..],
        ),
        (
            "keyed",
            page(202, "<html>Checking your browser", "text/html"),
            created(),
            State::Ambiguous,
            &["202", "text/html", "Checking"],
        ),
        (
            "blind",
            ResponseTemplate::new(307).insert_header("location", "/moved"),
            created(),
            State::Ambiguous,
            &["307", "/moved"],
        ),
        ("listed", json(502, "{}"), noisy(), State::Ambiguous, &["502", "text/html", "Notice"]),
        ("blind", created(), json(404, "{}"), State::Unverified, &["/keyed/a/posts/7", "404"]),
        ("blind", created(), theirs, State::Unverified, &[r#""Alice", not "alice""#]),
    ] {
        let (mut site, wire) = (Site::new().await, MockServer::start().await);
        Mock::given(method("POST")).respond_with(create).mount(&wire).await;
        Mock::given(method("GET")).respond_with(read).mount(&wire).await;
        site.set(&format!("providers.{profile} = {{ base_url = '{}', budget.max_reads = 3 }}", wire.uri()));
        let held = site.start().await.publish(post(profile, "a")).await;
        assert_eq!(held.state(), state, "{}", held.explanation);
        quoted.iter().for_each(|part| assert_has(&held.explanation, part));
    }
}

#[tokio::test]
async fn a_failure_to_connect_mentions_a_proxy_variable_that_is_not_used() {
    let mut site = Site::new().await;
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    site.set(&format!("providers.keyed.base_url = 'https://{closed}'"));
    let server = site.start_with(&[("HTTPS_PROXY", &format!("http://user:hunter2@{closed}"))]).await;
    let id = server.submit(post("keyed", "a")).await;
    until("it is mentioned", async || server.get(&id).await.explanation.contains("HTTPS_PROXY")).await;
    assert!(!format!("{:?}", server.get(&id).await).contains("hunter2"));
}

#[tokio::test]
async fn closed_with_a_possible_effect_can_be_told_from_a_failure() {
    let site = Site::new().await;
    site.script("lost", [Fault::LoseResponse]);
    site.script("refused", [Fault::status(400)]);
    site.script("deferred", [Fault::status(401)]);
    let server = site.start().await;
    for (name, is_unpublished, code) in [("lost", false, 7), ("refused", true, 4), ("deferred", true, 4)] {
        let id = server.publish(post("blind", name)).await.publish_transaction_id;
        let _ = server.resolve(&id, Action::Close, "").await;
        let ended = server.get(&id).await;
        assert_eq!(ended.nothing_published, is_unpublished);
        assert_eq!(pubtx_client::Outcome::from(ended).nothing_published(), is_unpublished);

        server.pubtx(&["get", &id]).await.ends(code);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_acceptance_after_a_final_state_is_logged_traced_and_counted() {
    let (mut site, (collector, endpoint)) = (impatient_site().await, Collector::start("http/protobuf").await);
    site.set("providers.blind.overrides.post.timeout = '120s'");
    site.script("a", [Fault::SlowResponse { ms: 1500 }]);
    let frozen = site.start_with(&[("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint)]).await;
    let id = frozen.submit(post("blind", "a")).await;
    site.await_create("a").await;
    frozen.signal("STOP");
    let other = site.start().await;
    other.outcome(&id).await;
    other.resolve(&id, Action::Close, "").await.unwrap();
    frozen.signal("CONT");

    let counted = r#"pubtx_late_acceptances_total{agrees="false",provider="blind"} 1"#;
    until("it is counted", async || frozen.metrics().await.contains(counted)).await;
    let log = frozen.stop().await;
    assert!(
        log.lines()
            .any(|line| line.contains("ERROR") && line.contains("accepted after it had ended as CLOSED")),
        "{log}"
    );
    assert!(collector.spans.lock().iter().any(|span| span.name == "late acceptance"));
}

#[tokio::test]
async fn an_attempt_has_one_number_though_some_before_it_are_left_out() {
    let mut site = Site::new().await;
    site.set("providers.keyed = { base_url = 'http://127.0.0.1:1', breaker.failures = 1000, budget.max_backoff = '20ms' }");
    let server = site.start().await;
    let id = server.submit(post("keyed", "a")).await;
    let has_gaps = |one: pb::Transaction| {
        one.attempts.last().is_some_and(|last| last.attempt_no as usize > one.attempts.len())
    };
    until("some are left out", async || has_gaps(server.get(&id).await)).await;
    server.cancel(&id).await;
    let ended = server.outcome(&id).await;
    let last = ended.attempts.last().unwrap().attempt_no;
    assert_has(&ended.explanation, &format!("Attempt {last} "));
    assert!(
        server.history(&id).await.iter().any(|entry| entry.text.starts_with(&format!("attempt {last}:")))
    );
}

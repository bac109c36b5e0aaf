use pubtx_mock::Fault;
use pubtx_proto::{Reason, State};
use wiremock::matchers::method;
use wiremock::{Mock, MockServer, ResponseTemplate};

use crate::support::collector::Collector;
use crate::support::{Site, post, reason, until};

#[tokio::test]
async fn no_secret_reaches_the_ledger_a_log_a_span_or_a_caller() {
    let echo = MockServer::start().await;
    let body = r#"{"error": "bad header: Bearer secret-of-\u0061lice"}"#;
    Mock::given(method("POST"))
        .respond_with(ResponseTemplate::new(400).set_body_string(body))
        .mount(&echo)
        .await;
    let mut site = Site::new().await;
    site.add_provider("echo", "keyed.toml", &echo.uri(), "alice");
    site.script("stored", [Fault::rewrite("text", "you sent secret-of-alice")]);
    let (collector, endpoint) = Collector::start("http/protobuf").await;
    let server = site.start_with(&[("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint), ("PUBTX_LOG", "debug")]).await;

    let mut told = String::new();
    for (provider, board) in [("echo", "refused"), ("keyed", "stored")] {
        let request = pubtx_proto::PublishRequest {
            payload: r#"{"text": "confidential"}"#.into(),
            ..post(provider, board)
        };
        let transaction = server.publish(request).await;
        told += &format!("{transaction:?}{:?}", server.history(&transaction.publish_transaction_id).await);
    }
    assert!(told.contains("bad header: Bearer [secret]") && told.contains("you sent [secret]"), "{told}");
    let (metrics, log) = (server.metrics().await, server.stop().await);
    let spans = format!("{:?}", collector.spans.lock());
    assert!(spans.contains("decide FAILED") && log.contains("UNVERIFIED"));
    for (place, text) in [
        ("a response", &told),
        ("the ledger", &site.database.contents().await),
        ("the log", &log),
        ("a span", &spans),
        ("a metric", &metrics),
    ] {
        assert!(
            !text.contains("secret-of-") && !text.contains("long-token-of-the-"),
            "a secret is in {place}"
        );
    }
    assert!(!(log + &spans).contains("confidential"), "a payload is in the log or a span");
}

#[tokio::test]
async fn tokens_and_secrets_rotate_without_a_restart() {
    let mut site = Site::new().await;
    site.write("next.token", "long-token-of-the-next");
    site.write("alice.secret", "not-yet-valid");
    site.set("callers.newsroom.tokens = [{ file = 'next.token' }]");
    let server = site.start().await;
    assert_eq!(server.publish(post("keyed", "early")).await.reason(), Reason::CredentialsRefused);
    let repeat = server.client("next").await.publish_service().publish(post("keyed", "early")).await;
    assert!(repeat.unwrap().get_ref().repeated, "both tokens are the same caller's");

    site.write("alice.secret", "secret-of-alice\n");
    site.write("next.token", "long-token-of-the-later\n");
    let is_taken =
        async |name| server.client(name).await.publish_service().publish(post("keyed", "early")).await;
    until("the new token is taken", async || is_taken("later").await.is_ok()).await;
    assert_eq!(reason(is_taken("next").await), "TOKEN_REFUSED");
    let mut names = (0..).map(|number| format!("after-{number}"));
    until("the new secret is sent", async || {
        server.publish(post("keyed", &names.next().unwrap())).await.state() == State::Verified
    })
    .await;
    site.assert_holds_one_of_each(1);
}

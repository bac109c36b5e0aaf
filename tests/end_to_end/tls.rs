use pubtx_client::Client;
use pubtx_proto::{RetryClass, State};

use crate::support::collector::Collector;
use crate::support::tls::{Front, certificate};
use crate::support::{PATIENCE, Site, assert_has, post};

#[tokio::test]
async fn both_listeners_serve_tls_only() {
    let (mut site, own) = (Site::new().await, certificate());
    site.write("server.crt", own.cert.pem());
    site.write("server.key", own.signing_key.serialize_pem());
    site.set("server.tls = { cert_file = 'server.crt', key_file = 'server.key' }");
    let server = site.start().await;
    let trusting =
        |pem: String| Client::builder(&server.address).token("long-token-of-the-shop").ca_pem(pem).connect();
    trusting(own.cert.pem()).await.unwrap().publish(post("keyed", "a"), PATIENCE).await.unwrap();
    assert_eq!(site.tally("a"), (1, 1));
    assert!(trusting(certificate().cert.pem()).await.is_err());
    server.pubtx(&["status"]).await.ends(1);
    server.pubtx(&["status", "--ca-file", "server.crt"]).await.ends(0);

    let health = format!("{}/metrics", server.http);
    assert!(crate::support::http_client().get(&health).send().await.is_err());
    let root = reqwest::Certificate::from_pem(own.cert.pem().as_bytes()).unwrap();
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([root]).build().unwrap();
    assert_eq!(client.get(health.replace("http:", "https:")).send().await.unwrap().status(), 200);
}

#[tokio::test]
async fn check_refuses_a_certificate_with_anothers_key() {
    let mut site = Site::new().await;
    site.write("server.crt", certificate().cert.pem());
    site.write("server.key", certificate().signing_key.serialize_pem());
    site.set("server.tls = { cert_file = 'server.crt', key_file = 'server.key' }");
    assert_has(
        &site.pubtx(&["check"]).await.ends(1),
        "server.tls: these are not a PEM certificate and its key",
    );
}

#[tokio::test]
async fn each_provider_trusts_its_own_authority() {
    let (mut site, own) = (Site::new().await, certificate());
    let url = Front::of(&own, b"http/1.1").before(&site.provider.url()).await;
    for (name, pem) in [("trusted", own.cert.pem()), ("stranger", certificate().cert.pem())] {
        site.write(&format!("{name}.crt"), pem);
        site.add_provider(name, "keyed.toml", &url, "alice");
        site.set(&format!("providers.{name} = {{ ca_file = '{name}.crt', overrides.post.timeout = '60s' }}"));
    }
    site.set("providers.stranger.budget = { initial_backoff = '1h', max_backoff = '1h' }");
    let server = site.start().await;
    assert_eq!(
        (server.publish(post("trusted", "a")).await.state(), site.tally("a")),
        (State::Verified, (1, 1))
    );
    let refused = server.publish(post("stranger", "b")).await;
    assert_eq!(
        (refused.state(), refused.attempts[0].retry_class(), site.tally("b")),
        (State::Deferred, RetryClass::NotSent, (0, 0))
    );
    assert_has(&refused.attempts[0].detail, "certificate");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_is_reached_over_verified_tls() {
    let mut site = Site::new().await;
    let url = site.database.url.replace("disable", "verify-full&sslrootcert=");
    site.set(&format!("ledger.url = '{url}{}'", std::env::var("PUBTX_POSTGRES_CA").unwrap()));
    assert_eq!(site.start().await.publish(post("keyed", "a")).await.state(), State::Verified);

    site.write("stranger.crt", certificate().cert.pem());
    site.set(&format!("ledger.url = '{url}stranger.crt'"));
    assert_has(&site.pubtx(&["serve"]).await.ends(1), "certificate");
}

#[tokio::test]
async fn spans_reach_a_collector_over_tls_only_if_it_is_trusted() {
    let (site, own) = (Site::new().await, certificate());
    site.write("own.crt", own.cert.pem());
    site.write("stranger.crt", certificate().cert.pem());
    for (protocol, variable, file) in [
        ("grpc", "OTEL_EXPORTER_OTLP_CERTIFICATE", "own.crt"),
        ("grpc", "SSL_CERT_FILE", "own.crt"),
        ("grpc", "OTEL_EXPORTER_OTLP_CERTIFICATE", "stranger.crt"),
        ("http/protobuf", "OTEL_EXPORTER_OTLP_TRACES_CERTIFICATE", "own.crt"),
    ] {
        let (collector, plain) = Collector::start(protocol).await;
        let endpoint =
            Front::of(&own, if protocol == "grpc" { b"h2" } else { b"http/1.1" }).before(&plain).await;
        let otlp = [("OTEL_EXPORTER_OTLP_ENDPOINT", &*endpoint), ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)];
        let server =
            site.start_with(&[otlp[0], otlp[1], ("OTEL_METRICS_EXPORTER", "none"), (variable, file)]).await;
        server.publish(post("keyed", "a")).await;
        server.stop().await;
        assert_eq!(
            collector.spans.lock().is_empty(),
            file == "stranger.crt",
            "{protocol} with {variable}={file}"
        );
    }
}

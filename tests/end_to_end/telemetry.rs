use pubtx_mock::Fault;
use pubtx_proto as pb;

use crate::support::collector::{Collector, attribute};
use crate::support::{Site, assert_has, post, project_text};

const TRACE_ID: &str = "0af7651916cd43dd8448eb211c80319c";

fn traced(request: pb::PublishRequest, flags: &str) -> tonic::Request<pb::PublishRequest> {
    let mut call = tonic::Request::new(pb::PublishRequest { wait: Some(pb::span(0)), ..request });
    call.metadata_mut()
        .insert("traceparent", format!("00-{TRACE_ID}-b7ad6b7169203331-{flags}").parse().unwrap());
    call
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[tokio::test]
async fn one_trace_tells_the_whole_story_across_a_restart() {
    for protocol in ["grpc", "http/protobuf"] {
        let (site, (collector, endpoint)) = (Site::new().await, Collector::start(protocol).await);
        let variables = [
            ("OTEL_EXPORTER_OTLP_ENDPOINT", &*endpoint),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
            ("OTEL_METRICS_EXPORTER", "none"),
        ];
        site.script("a", [Fault::LoseResponse]);
        let server = site.start_with(&variables).await;
        server.pubtx(&["pause", "listed", "--note", "test"]).await.ends(0);
        let response = server.api().await.publish(traced(post("listed", "a"), "01")).await.unwrap();
        let id = response.into_inner().transaction.unwrap().publish_transaction_id;
        server.stop().await;
        let server = site.start_with(&variables).await;
        server.pubtx(&["resume", "listed"]).await.ends(0);
        assert_eq!(server.outcome(&id).await.trace_id, TRACE_ID);
        let log = server.stop().await;
        let line = log.lines().find(|line| line.contains("VERIFIED")).unwrap();
        assert!(line.contains(TRACE_ID) && line.contains(&id), "{line}");

        let mut spans = collector.spans.lock().clone();
        spans.retain(|span| hex(&span.trace_id) == TRACE_ID);
        let call = spans.remove(spans.iter().position(|span| span.name.ends_with("/Publish")).unwrap());
        assert_eq!(hex(&call.parent_span_id), "b7ad6b7169203331");
        assert!(
            spans
                .iter()
                .all(|span| span.parent_span_id == call.span_id
                    && attribute(span, "pubtx.transaction.id") == id)
        );
        let told = |key| -> Vec<_> {
            spans.iter().map(|span| attribute(span, key)).filter(|text| !text.is_empty()).collect()
        };
        assert_eq!(told("pubtx.purpose"), ["create", "lookup", "read_back"]);
        assert_eq!(told("error.type"), ["connection_lost"]);
        assert_eq!(told("pubtx.state"), ["PENDING", "SENDING", "RECONCILING", "VERIFYING", "VERIFIED"]);
        assert_has(&told("pubtx.observed").concat(), "lookup: found");
        assert_has(&told("pubtx.why").concat(), "reads before any retry");
    }
}

#[tokio::test]
async fn each_wait_is_a_span_with_its_cause_and_a_stream_has_its_last_status() {
    let (mut site, (collector, endpoint)) = (Site::new().await, Collector::start("http/protobuf").await);
    site.set("providers.listed.limits = { create_rate = '1/s', create_burst = 1 }");
    site.script("told", [Fault::Status { status: 429, stored: false, retry_after: Some(1) }]);
    let server = site.start_with(&[("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint)]).await;
    let mut stream =
        server.api().await.watch_outcomes(pb::WatchOutcomesRequest::default()).await.unwrap().into_inner();
    let behind = pb::PublishRequest { after: vec!["told".into()], ..post("keyed", "behind") };
    let limited = ["a", "b", "c", "d", "e"].map(|name| post("listed", name));
    let requests = [post("keyed", "told"), behind].into_iter().chain(limited).collect();
    server
        .api()
        .await
        .batch_publish(pb::BatchPublishRequest { requests, ..Default::default() })
        .await
        .unwrap();
    server.await_rest().await;
    let read_to_end = async { while let Ok(Some(_)) = stream.message().await {} };
    tokio::join!(server.stop(), read_to_end);

    let spans = collector.spans.lock();
    let waits = Vec::from_iter(spans.iter().filter(|span| span.name == "wait"));
    let causes = Vec::from_iter(
        waits
            .iter()
            .map(|span| [attribute(span, "pubtx.intent.id"), attribute(span, "pubtx.wait_for")].join(": ")),
    );
    for cause in ["told: its own Retry-After", "behind: its prerequisites", ": limits.create_rate"] {
        assert_has(&causes.join("\n"), cause);
    }
    assert!(waits.iter().all(|span| span.end_time_unix_nano > span.start_time_unix_nano
        && attribute(span, "pubtx.caller") == "newsroom"));
    let status = |name: &str| {
        attribute(spans.iter().find(|span| span.name.ends_with(name)).unwrap(), "rpc.response.status_code")
    };
    assert_eq!([status("/BatchPublish"), status("/WatchOutcomes")], ["OK", "UNAVAILABLE"]);
}

#[tokio::test]
async fn a_trace_that_the_caller_does_not_sample_is_not_exported() {
    let (site, (collector, endpoint)) = (Site::new().await, Collector::start("http/protobuf").await);
    let server = site.start_with(&[("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint)]).await;
    server.api().await.publish(traced(post("keyed", "a"), "00")).await.unwrap();
    server.await_rest().await;
    server.stop().await;
    let spans = collector.spans.lock();
    assert!(!spans.is_empty() && spans.iter().all(|span| hex(&span.trace_id) != TRACE_ID));
}

#[tokio::test]
async fn metrics_are_scraped_and_pushed_and_cover_the_alerts_and_the_dashboard() {
    let (mut site, (collector, endpoint)) =
        (Site::with_tenants().await, Collector::start("http/protobuf").await);
    site.write("hook.secret", data_encoding::BASE64.encode(&[1; 32]));
    site.set(&format!(
        "webhooks.pager = {{ url = '{}/hook', secret.file = 'hook.secret', only = 'held' }}",
        site.provider.url()
    ));
    site.script("lost", [Fault::LoseResponse]);
    let server = site.start_with(&[("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint)]).await;
    server.publish_all([post("keyed", "a"), post("keyed", "b"), post("blind", "lost")]).await;
    let metrics = server.metrics().await;
    for line in [
        r#"pubtx_outcomes_total{provider="keyed",reason="UNSPECIFIED",state="VERIFIED"} 2"#,
        r#"pubtx_attempts_total{class="unknown",provider="blind"} 1"#,
        r#"pubtx_held{account="alice",provider="blind",reason="NO_SAFE_RETRY",state="AMBIGUOUS"} 1"#,
        r#"pubtx_backlog{account="alice",provider="keyed"} 0"#,
        r#"pubtx_time_to_verify_seconds_count{provider="keyed"} 2"#,
    ] {
        assert_has(&metrics, line);
    }
    let shipped = ["deploy/alerts.yml", "deploy/grafana-dashboard.json", "docs/telemetry.md"]
        .map(project_text)
        .concat();
    let words = shipped.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    for name in words.filter(|word| word.starts_with("pubtx_")) {
        assert!(
            metrics.lines().any(|line| line.split([' ', '{']).any(|word| word == name)),
            "there is no metric {name}"
        );
    }
    server.stop().await;
    let pushed = collector.metric_names.lock();
    assert!(
        ["pubtx.outcomes", "pubtx.held"].iter().all(|name| pushed.contains(&name.to_string())),
        "{pushed:?}"
    );
}

//! Counters and histograms. Every label is a configured name or an enum, so their number is bounded.

use std::sync::Arc;
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::metrics::{Counter, Histogram, MeterProvider};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use prometheus::{Registry, TextEncoder};
use pubtx_contract::{Class, Exchange};
use pubtx_engine::Record;
use pubtx_machine::{Event, Phase, State, Verdict};

use super::gauges::Gauges;

pub(crate) struct Metrics {
    provider: SdkMeterProvider,
    registry: Registry,
    pub gauges: Arc<Gauges>,
    pub is_pushed: bool,
    outcomes: Counter<u64>,
    attempts: Counter<u64>,
    requests: Counter<u64>,
    late_acceptances: Counter<u64>,
    audit_findings: Counter<u64>,
    time_to_verify: Histogram<f64>,
    commit_latency: Histogram<f64>,
}

impl Metrics {
    pub fn new(resource: Resource, is_pushed: bool) -> anyhow::Result<Self> {
        let registry = Registry::new();
        let scraped = opentelemetry_prometheus::exporter()
            .with_registry(registry.clone())
            .scope_info_enabled(false)
            .build()?;
        let mut provider = SdkMeterProvider::builder().with_resource(resource).with_reader(scraped);
        if is_pushed {
            provider = provider.with_periodic_exporter(super::exporters::metrics()?);
        }
        let provider = provider.build();
        let meter = provider.meter("pubtx");
        let counter = |name, description| meter.u64_counter(name).with_description(description).build();
        let seconds = |name, description, boundaries: &[f64]| {
            meter
                .f64_histogram(name)
                .with_description(description)
                .with_unit("s")
                .with_boundaries(boundaries.to_vec())
                .build()
        };
        Ok(Self {
            outcomes: counter("pubtx.outcomes", "Entries into a held or final state"),
            attempts: counter("pubtx.attempts", "Create requests, by what their outcome says"),
            requests: counter("pubtx.provider_requests", "Requests to providers, by purpose"),
            late_acceptances: counter("pubtx.late_acceptances", "Acceptances that came after a final state"),
            audit_findings: counter(
                "pubtx.audit_findings",
                "What audits have found that the one before had not",
            ),
            time_to_verify: seconds(
                "pubtx.time_to_verify",
                "From acceptance to VERIFIED",
                &[0.01, 0.05, 0.25, 1.0, 5.0, 15.0, 60.0, 300.0, 900.0, 3600.0],
            ),
            commit_latency: seconds(
                "pubtx.commit_latency",
                "From a decision to its commit",
                &[0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.0],
            ),
            gauges: Gauges::register(&meter),
            provider,
            registry,
            is_pushed,
        })
    }

    pub fn decided(&self, record: &Record, events: &[Event], commit_time: Duration) {
        let provider = || KeyValue::new("provider", record.head.intent.provider.clone());
        let attempt =
            |class: Class| self.attempts.add(1, &[provider(), KeyValue::new("class", class.name())]);
        self.commit_latency.record(commit_time.as_secs_f64(), &[]);
        for event in events {
            match event {
                Event::Answered { class, late: false, .. } => attempt(*class),
                Event::TakenOver { .. } => attempt(Class::Unknown),
                Event::Decided { state, why, .. } if state.phase() != Phase::Active => {
                    self.outcomes.add(
                        1,
                        &[
                            provider(),
                            KeyValue::new("state", state.name()),
                            KeyValue::new("reason", why.reason().name()),
                        ],
                    );
                    if *state == State::Verified {
                        self.time_to_verify.record(
                            (record.updated_at - record.id.created_at()).bounded().as_seconds_f64(),
                            &[provider()],
                        );
                    }
                }
                _ => {}
            }
        }
    }

    pub fn exchanged(&self, record: &Record, exchange: Exchange<'_>) {
        self.requests.add(
            1,
            &[
                KeyValue::new("provider", record.head.intent.provider.clone()),
                KeyValue::new("purpose", exchange.purpose.name()),
            ],
        );
    }

    pub fn late_acceptance(&self, provider: &str, agrees: bool, count: u64) {
        let labels = [KeyValue::new("provider", provider.to_owned()), KeyValue::new("agrees", agrees)];
        self.late_acceptances.add(count, &labels);
    }

    pub fn audit_finding(&self, provider: &str, verdict: Verdict, count: u64) {
        self.audit_findings.add(
            count,
            &[KeyValue::new("provider", provider.to_owned()), KeyValue::new("verdict", verdict.name())],
        );
    }

    /// An alert sees a counter rise only if it was there before.
    pub fn start_counters(&self, provider: &str) {
        self.late_acceptance(provider, false, 0);
        for verdict in Verdict::ALL.iter().filter(|verdict| verdict.is_finding()) {
            self.audit_finding(provider, *verdict, 0);
        }
    }

    pub fn prometheus_text(&self) -> String {
        TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap_or_default()
    }

    pub fn shut_down(&self) {
        if let Err(error) = self.provider.shutdown() {
            tracing::warn!(%error, "the last metrics were not exported");
        }
    }
}

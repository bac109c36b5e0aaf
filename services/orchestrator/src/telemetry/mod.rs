//! Logs, traces and metrics. None of them holds a secret or a payload.

mod exporters;
mod gauges;
mod late;
mod logs;
mod metrics;
mod traces;

use std::sync::Arc;
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry_sdk::Resource;
use pubtx_contract::Exchange;
use pubtx_engine::{Observer, Record};
use pubtx_machine::{Event, Viewer};

pub(crate) use self::gauges::Reading;
use self::late::LateAcceptance;
pub(crate) use self::logs::dropped_lines;
pub use self::logs::init_logs;
pub(crate) use self::metrics::Metrics;
pub(crate) use self::traces::{CallSpan, Traces};

pub(crate) struct Telemetry {
    pub traces: Arc<Traces>,
    /// `None` if nobody could read them.
    pub metrics: Option<Metrics>,
}

impl Telemetry {
    /// Set up by the standard `OTEL_*` variables.
    pub fn from_env(is_scraped: bool) -> anyhow::Result<Self> {
        let mut resource =
            Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
        if variable("OTEL_SERVICE_NAME").is_none()
            && !variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|all| all.contains("service.name="))
        {
            resource = resource.with_service_name("pubtx");
        }
        if !variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|all| all.contains("service.instance.id=")) {
            // Keeps the replicas' counters apart.
            resource = resource
                .with_attribute(KeyValue::new("service.instance.id", format!("{:016x}", fastrand::u64(..))));
        }
        let (resource, is_pushed) = (resource.build(), is_exported("METRICS"));
        let traces = Arc::new(Traces::new(is_exported("TRACES").then(|| resource.clone()))?);
        Ok(Self {
            traces,
            metrics: (is_scraped || is_pushed).then(|| Metrics::new(resource, is_pushed)).transpose()?,
        })
    }

    /// Blocks until what is buffered has left, or a few seconds have passed.
    pub fn flush(&self) {
        self.traces.shut_down();
        if let Some(metrics) = &self.metrics {
            metrics.shut_down();
        }
    }
}

/// With no content.
fn describe(event: &Event, record: &Record) -> String {
    pubtx_words::event(event, record.updated_at, Viewer::Public).1
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// A signal is exported if an endpoint or its exporter is named, and not otherwise.
fn is_exported(signal: &str) -> bool {
    let has_endpoint = variable("OTEL_EXPORTER_OTLP_ENDPOINT")
        .or(variable(&format!("OTEL_EXPORTER_OTLP_{signal}_ENDPOINT")))
        .is_some();
    let is_wanted =
        variable(&format!("OTEL_{signal}_EXPORTER")).map_or(has_endpoint, |names| names.contains("otlp"));
    is_wanted && !variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

impl Observer for Telemetry {
    fn decided(&self, record: &Record, events: &[Event], commit_time: Duration) {
        logs::decided(record, events);
        self.traces.decided(record, events, commit_time);
        if let Some(metrics) = &self.metrics {
            metrics.decided(record, events, commit_time);
        }
    }

    fn noted(&self, record: &Record, events: &[Event]) {
        let late = LateAcceptance::among(events, record);
        logs::noted(record, events, late.as_ref());
        self.traces.noted(record, events, late.as_ref());
        if let Some((metrics, late)) = self.metrics.as_ref().zip(late) {
            metrics.late_acceptance(&record.head.intent.provider, late.agrees, 1);
        }
    }

    fn unblocked(&self, record: &Record, prerequisites: &[Record]) {
        self.traces.unblocked(record, prerequisites);
    }

    fn exchanged(&self, record: &Record, exchange: Exchange<'_>) {
        self.traces.exchanged(record, exchange);
        if let Some(metrics) = &self.metrics {
            metrics.exchanged(record, exchange);
        }
    }
}

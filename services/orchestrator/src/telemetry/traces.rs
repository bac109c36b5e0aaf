//! Spans: one for each call, each provider request and each decision. A transaction keeps the span
//! of its Publish call, so that later ones join the caller's trace on any replica.

use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::HeaderMap;
use opentelemetry::propagation::{Extractor, TextMapPropagator};
use opentelemetry::trace::{
    Link, Span as _, SpanBuilder, SpanContext, SpanId, SpanKind, Status, TraceContextExt, TraceFlags,
    TraceId, TraceState, TracerProvider,
};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{
    BatchConfigBuilder, BatchSpanProcessor, IdGenerator, SdkTracer, SdkTracerProvider, Span,
};
use pubtx_contract::{Exchange, Purpose};
use pubtx_engine::{Record, TraceLink};
use pubtx_machine::{Event, Phase, Reason};
use tonic::Code;

use super::describe;
use super::late::LateAcceptance;
use super::variable;

/// The SDK's 2,048 is a tenth of a second at full speed.
const DEFAULT_QUEUE_SIZE: usize = 16_384;

/// A span, its attributes, and its error.
type Parts = (SpanBuilder, Vec<KeyValue>, Option<String>);

pub(crate) struct Traces(Option<(SdkTracerProvider, SdkTracer)>);

pub(crate) struct CallSpan(Option<Span>);

impl Traces {
    /// Without a resource nothing is exported, but calls still get trace ids for the logs.
    pub fn new(resource: Option<Resource>) -> anyhow::Result<Self> {
        let Some(resource) = resource else { return Ok(Self(None)) };
        let exporter = super::exporters::spans()?;
        let mut batches = BatchConfigBuilder::default();
        if variable("OTEL_BSP_MAX_QUEUE_SIZE").is_none() {
            batches = batches.with_max_queue_size(DEFAULT_QUEUE_SIZE);
        }
        let processor = BatchSpanProcessor::builder(exporter).with_batch_config(batches.build()).build();
        let provider = SdkTracerProvider::builder()
            .with_resource(resource)
            .with_id_generator(OrderedIds)
            .with_span_processor(processor)
            .build();
        let tracer = provider.tracer("pubtx");
        Ok(Self(Some((provider, tracer))))
    }

    pub fn shut_down(&self) {
        if let Some(Err(error)) = self.0.as_ref().map(|(provider, _)| provider.shutdown()) {
            tracing::warn!(%error, "some spans were not exported");
        }
    }

    pub fn call(&self, path: &str, headers: &HeaderMap) -> (CallSpan, TraceLink) {
        let has_parent = headers.contains_key("traceparent");
        let parent = if has_parent {
            TraceContextPropagator::new().extract_with_context(&Context::new(), &Headers(headers))
        } else {
            Context::new()
        };
        let Some((_, tracer)) = &self.0 else {
            let own = SpanContext::new(
                OrderedIds.new_trace_id(),
                OrderedIds.new_span_id(),
                TraceFlags::SAMPLED,
                false,
                TraceState::NONE,
            );
            return (
                CallSpan(None),
                link(Some(parent.span().span_context()).filter(|theirs| theirs.is_valid()).unwrap_or(&own)),
            );
        };
        let method = path
            .strip_prefix('/')
            .filter(|method| method.starts_with("pubtx.v1.") && method.len() < 64)
            .unwrap_or("_OTHER");
        let attributes =
            [KeyValue::new("rpc.system.name", "grpc"), KeyValue::new("rpc.method", method.to_owned())];
        let span =
            SpanBuilder::from_name(method.to_owned()).with_kind(SpanKind::Server).with_attributes(attributes);
        let span = span.start_with_context(tracer, &parent);
        let link = link(span.span_context());
        (CallSpan(Some(span)), link)
    }

    pub fn exchanged(&self, record: &Record, exchange: Exchange<'_>) {
        self.emit(record, exchange.started, || {
            let mut attributes = vec![
                KeyValue::new("pubtx.purpose", exchange.purpose.name()),
                KeyValue::new("http.request.method", exchange.method.to_owned()),
                KeyValue::new("url.template", exchange.template.to_owned()),
                KeyValue::new("server.address", exchange.host.to_owned()),
                KeyValue::new("server.port", i64::from(exchange.port)),
            ];
            attributes.extend(exchange.url.map(|url| KeyValue::new("url.full", url.to_owned())));
            attributes.extend(
                exchange
                    .outcome
                    .ok()
                    .map(|status| KeyValue::new("http.response.status_code", i64::from(status))),
            );
            if matches!(exchange.purpose, Purpose::Create | Purpose::Amend | Purpose::Withdraw) {
                let resends = i64::from(record.transaction.attempts_made()) - 1;
                attributes.extend((resends > 0).then(|| KeyValue::new("http.request.resend_count", resends)));
                attributes.push(KeyValue::new("pubtx.key", record.transaction.terms().key.clone()));
                attributes.push(KeyValue::new("pubtx.payload_hash", record.head.intent.payload_hash.clone()));
            }
            let error = exchange.outcome.map_or_else(
                |kind| Some(kind.to_owned()),
                |status| (status >= 400).then(|| status.to_string()),
            );
            attributes.extend(error.clone().map(|error| KeyValue::new("error.type", error)));
            let name =
                format!("{} {}", exchange.method, exchange.template.split('?').next().unwrap_or_default());
            (SpanBuilder::from_name(name).with_kind(SpanKind::Client), attributes, error)
        });
    }

    /// The span lasts as long as the decision's commit took.
    pub fn decided(&self, record: &Record, events: &[Event], commit_time: Duration) {
        if self.0.is_none() {
            return;
        }
        let began = SystemTime::now() - commit_time;
        self.waits(record, events, began);
        self.emit(record, began, || {
            let (transaction, intent) = (&record.transaction, &record.head.intent);
            let observed = events.iter().filter(|event| !matches!(event, Event::Decided { .. }));
            let observed: Vec<_> = observed.map(|event| describe(event, record)).collect();
            let mut attributes = vec![
                KeyValue::new("pubtx.observed", observed.join("; ")),
                KeyValue::new("pubtx.state", transaction.state().name()),
                KeyValue::new("pubtx.effect", transaction.effect().name()),
                KeyValue::new("pubtx.why", transaction.why().sentence()),
            ];
            attributes.extend(
                (transaction.reason() != Reason::Unspecified)
                    .then(|| KeyValue::new("pubtx.reason", transaction.reason().name())),
            );
            let waits = events.iter().filter_map(|event| match event {
                Event::Waited { obstacle, time } => Some((*time, *obstacle)),
                _ => None,
            });
            if let Some((time, obstacle)) = waits.max() {
                attributes.push(KeyValue::new("pubtx.waited_for", pubtx_words::obstacle_name(obstacle)));
                attributes.push(KeyValue::new("pubtx.waited_ms", time.as_millis()));
            }
            if let Some(Event::Decided { at: Some(due), waits_for, .. }) = events.last() {
                attributes.extend(
                    waits_for.map(|obstacle| {
                        KeyValue::new("pubtx.wait_for", pubtx_words::obstacle_name(obstacle))
                    }),
                );
                attributes.push(KeyValue::new("pubtx.wait_ms", (*due - record.updated_at).as_millis()));
            }
            if record.version == 1 || transaction.phase() != Phase::Active {
                let target = [
                    ("pubtx.provider", &intent.provider),
                    ("pubtx.account", &intent.account),
                    ("pubtx.operation", &intent.operation),
                ];
                attributes.extend(target.map(|(key, value)| KeyValue::new(key, value.clone())));
            }
            let error = (transaction.phase() == Phase::Held).then(|| transaction.why().sentence().to_owned());
            (SpanBuilder::from_name(["decide ", transaction.state().name()].concat()), attributes, error)
        });
    }

    /// Those in the queue are laid end to end before the decision that notes them. One that it orders is given its end
    /// beforehand, since any replica may be the one to see it.
    fn waits(&self, record: &Record, events: &[Event], decided: SystemTime) {
        let mut queued_until = decided;
        for event in events.iter().rev() {
            let (cause, start, end) = match event {
                Event::Waited { obstacle, time } if time.as_millis() > 0 => {
                    let end = queued_until;
                    queued_until = end.checked_sub(time.to_std()).unwrap_or(end);
                    (pubtx_words::obstacle_name(*obstacle), queued_until, end)
                }
                Event::Decided { at: Some(due), waits_for: Some(obstacle), .. }
                    if *due > record.updated_at =>
                {
                    let end = decided.checked_add((*due - record.updated_at).to_std()).unwrap_or(decided);
                    (pubtx_words::obstacle_name(*obstacle), decided, end)
                }
                Event::Released if record.updated_at > record.id.created_at() => {
                    let cause = match record.head.schedule.send_after {
                        Some(time) if time > record.id.created_at() => "its time to send",
                        _ => "its prerequisites",
                    };
                    let start = decided.checked_sub((record.updated_at - record.id.created_at()).to_std());
                    (cause, start.unwrap_or(decided), decided)
                }
                _ => continue,
            };
            let build =
                || (SpanBuilder::from_name("wait"), vec![KeyValue::new("pubtx.wait_for", cause)], None);
            if let Some(mut span) = self.start(record, start, build) {
                span.end_with_timestamp(end);
            }
        }
    }

    pub(super) fn noted(&self, record: &Record, events: &[Event], late: Option<&LateAcceptance>) {
        self.emit(record, SystemTime::now(), || {
            let observed: Vec<_> = events.iter().map(|event| describe(event, record)).collect();
            let state = record.transaction.state().name();
            let attributes = vec![
                KeyValue::new("pubtx.observed", observed.join("; ")),
                KeyValue::new("pubtx.state", state),
            ];
            let error = late.filter(|late| !late.agrees).map(|late| late.text.clone());
            (
                SpanBuilder::from_name(if late.is_some() { "late acceptance" } else { "note" }),
                attributes,
                error,
            )
        });
    }

    /// Links a step to the Publish span of each of its prerequisites.
    pub(super) fn unblocked(&self, record: &Record, prerequisites: &[Record]) {
        self.emit(record, SystemTime::now(), || {
            let link = |earlier: &Record| {
                Link::new(
                    span_context(&earlier.head.trace),
                    vec![KeyValue::new("pubtx.transaction.id", earlier.id.to_string())],
                    0,
                )
            };
            (
                SpanBuilder::from_name("prerequisites published")
                    .with_links(prerequisites.iter().map(link).collect()),
                Vec::new(),
                None,
            )
        });
    }

    fn emit(&self, record: &Record, start: SystemTime, build: impl FnOnce() -> Parts) {
        drop(self.start(record, start, build));
    }

    fn start(&self, record: &Record, start: SystemTime, build: impl FnOnce() -> Parts) -> Option<Span> {
        let (_, tracer) = self.0.as_ref()?;
        let parent = Context::new().with_remote_span_context(span_context(&record.head.trace));
        let (span, mut attributes, error) = build();
        attributes.extend([
            KeyValue::new("pubtx.transaction.id", record.id.to_string()),
            KeyValue::new("pubtx.intent.id", record.head.intent.intent_id.clone()),
            KeyValue::new("pubtx.caller", record.head.caller.clone()),
        ]);
        let mut span =
            span.with_start_time(start).with_attributes(attributes).start_with_context(tracer, &parent);
        if let Some(error) = error {
            span.set_status(Status::error(error));
        }
        Some(span)
    }
}

impl CallSpan {
    pub fn is_exported(&self) -> bool {
        self.0.is_some()
    }

    pub fn end(self, code: Code) {
        const NAMES: [&str; 17] = [
            "OK",
            "CANCELLED",
            "UNKNOWN",
            "INVALID_ARGUMENT",
            "DEADLINE_EXCEEDED",
            "NOT_FOUND",
            "ALREADY_EXISTS",
            "PERMISSION_DENIED",
            "RESOURCE_EXHAUSTED",
            "FAILED_PRECONDITION",
            "ABORTED",
            "OUT_OF_RANGE",
            "UNIMPLEMENTED",
            "INTERNAL",
            "UNAVAILABLE",
            "DATA_LOSS",
            "UNAUTHENTICATED",
        ];
        let (Some(mut span), Some(name)) = (self.0, NAMES.get(code as usize)) else { return };
        span.set_attribute(KeyValue::new("rpc.response.status_code", *name));
        if matches!(
            code,
            Code::Unknown
                | Code::DeadlineExceeded
                | Code::Unimplemented
                | Code::Internal
                | Code::Unavailable
                | Code::DataLoss
        ) {
            span.set_status(Status::error(*name));
        }
    }
}

fn span_context(TraceLink { trace_id, span_id, sampled, state }: &TraceLink) -> SpanContext {
    let state =
        if state.is_empty() { TraceState::NONE } else { TraceState::from_str(state).unwrap_or_default() };
    let (trace_id, flags) = (
        TraceId::from_hex(trace_id).unwrap_or(TraceId::INVALID),
        TraceFlags::default().with_sampled(*sampled),
    );
    SpanContext::new(trace_id, SpanId::from(*span_id), flags, false, state)
}

fn link(span: &SpanContext) -> TraceLink {
    let span_id = u64::from_be_bytes(span.span_id().to_bytes());
    TraceLink {
        trace_id: span.trace_id().to_string(),
        span_id,
        sampled: span.is_sampled(),
        state: span.trace_state().header(),
    }
}

/// Trace ids that start with the time, so that the ledger's index of them grows at one end. Their
/// last 80 bits, which samplers use, are random.
#[derive(Debug)]
struct OrderedIds;

impl IdGenerator for OrderedIds {
    fn new_trace_id(&self) -> TraceId {
        let millis = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        TraceId::from(millis << 80 | fastrand::u128(1..1 << 80))
    }

    fn new_span_id(&self) -> SpanId {
        SpanId::from(fastrand::u64(1..))
    }
}

struct Headers<'a>(&'a HeaderMap);

impl Extractor for Headers<'_> {
    /// W3C lets a longer `tracestate` be dropped, and the ledger keeps what is taken.
    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.to_str().ok().filter(|value| value.len() <= 512)
    }

    fn keys(&self) -> Vec<&str> {
        self.0.keys().map(http::HeaderName::as_str).collect()
    }
}

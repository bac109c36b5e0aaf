//! An OTLP collector, over gRPC or HTTP, that keeps what it is sent.

use std::sync::Arc;

use axum::body::Bytes;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{
    TraceService, TraceServiceServer,
};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
pub use opentelemetry_proto::tonic::trace::v1::Span;
use parking_lot::Mutex;
use prost::Message;
use tokio::net::TcpListener;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};

#[derive(Default)]
pub struct Collector {
    pub spans: Mutex<Vec<Span>>,
    pub metric_names: Mutex<Vec<String>>,
}

impl Collector {
    /// `protocol` is as in `OTEL_EXPORTER_OTLP_PROTOCOL`. Returns the endpoint too.
    pub async fn start(protocol: &str) -> (Arc<Self>, String) {
        let (collector, listener) = (Arc::<Self>::default(), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let (for_spans, for_metrics) = (collector.clone(), collector.clone());
        if protocol == "grpc" {
            let service = TraceServiceServer::from_arc(for_spans);
            tokio::spawn(
                tonic::transport::Server::builder().serve_with_incoming(service, TcpIncoming::from(listener)),
            );
        } else {
            let router = axum::Router::new()
                .route(
                    "/v1/traces",
                    axum::routing::post(async move |body: Bytes| {
                        for_spans.keep(Message::decode(body).unwrap())
                    }),
                )
                .route(
                    "/v1/metrics",
                    axum::routing::post(async move |body: Bytes| {
                        for_metrics.keep_names(Message::decode(body).unwrap())
                    }),
                );
            tokio::spawn(axum::serve(listener, router).into_future());
        }
        (collector, endpoint)
    }

    fn keep(&self, request: ExportTraceServiceRequest) {
        let scopes = request.resource_spans.into_iter().flat_map(|resource| resource.scope_spans);
        self.spans.lock().extend(scopes.flat_map(|scope| scope.spans));
    }

    fn keep_names(&self, request: ExportMetricsServiceRequest) {
        let scopes = request.resource_metrics.into_iter().flat_map(|resource| resource.scope_metrics);
        self.metric_names.lock().extend(scopes.flat_map(|scope| scope.metrics).map(|metric| metric.name));
    }
}

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        self.keep(request.into_inner());
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}

/// A span's attribute as text, or nothing.
pub fn attribute(span: &Span, key: &str) -> String {
    use opentelemetry_proto::tonic::common::v1::any_value::Value;
    let found = span.attributes.iter().find(|pair| pair.key == key);
    match found.and_then(|pair| pair.value.clone()?.value) {
        Some(Value::StringValue(text)) => text,
        Some(Value::IntValue(number)) => number.to_string(),
        _ => String::new(),
    }
}

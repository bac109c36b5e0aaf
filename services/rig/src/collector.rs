//! An OTLP collector that only counts spans.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{
    TraceService, TraceServiceServer,
};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use tokio_util::task::AbortOnDropHandle;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};

pub struct Collector {
    pub address: SocketAddr,
    counter: Arc<Counter>,
    _server: AbortOnDropHandle<Result<(), tonic::transport::Error>>,
}

#[derive(Default)]
struct Counter(AtomicUsize);

impl Collector {
    pub fn start() -> std::io::Result<Self> {
        let (incoming, counter) =
            (TcpIncoming::bind((Ipv4Addr::LOCALHOST, 0).into())?, Arc::<Counter>::default());
        let address = incoming.local_addr()?;
        let server =
            Server::builder().serve_with_incoming(TraceServiceServer::from_arc(counter.clone()), incoming);
        Ok(Self { address, counter, _server: AbortOnDropHandle::new(tokio::spawn(server)) })
    }

    pub fn spans(&self) -> usize {
        self.counter.0.load(Ordering::Relaxed)
    }
}

#[tonic::async_trait]
impl TraceService for Counter {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        let scopes = request.get_ref().resource_spans.iter().flat_map(|resource| &resource.scope_spans);
        self.0.fetch_add(scopes.map(|scope| scope.spans.len()).sum(), Ordering::Relaxed);
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}

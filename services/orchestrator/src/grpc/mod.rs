//! The way in. Outermost first, a call passes `trace`, `error_info`, `auth`, `shed`, `transcode` and `census`.

mod auth;
mod census;
mod error_info;
mod middleware;
#[cfg(test)]
mod properties;
mod reflection;
mod services;
mod shed;
mod trace;
mod transcode;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use pubtx_proto::account_service_server::{self, AccountServiceServer};
use pubtx_proto::operator_service_server::{self, OperatorServiceServer};
use pubtx_proto::publish_service_server::{self, PublishServiceServer};
use tokio::io::{AsyncRead, AsyncWrite};
use tonic::service::Routes;
use tonic::transport::server::Connected;
use tonic::transport::{Identity, Server, ServerTlsConfig};
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;
use tower::ServiceBuilder;
use tower::util::BoxCloneSyncService;

use self::middleware::MiddlewareLayer;
use self::services::Services;
use crate::api::Api;
use crate::listener::HANDSHAKE_TIMEOUT;

const HEALTH_INTERVAL: Duration = Duration::from_millis(250);
/// With the usual 1 MiB, a few uploads on one connection wait for each other's acknowledgements.
const CONNECTION_WINDOW_BYTES: u32 = 4 << 20;

pub(crate) use self::transcode::Transcoded;

/// Every service, behind the layers. The HTTP side hands its calls to the same one, so they share its limits.
pub(crate) type Calls = BoxCloneSyncService<middleware::Request, middleware::Response, Infallible>;

pub(crate) fn calls(api: &Arc<Api>) -> (Calls, HealthReporter) {
    let (reporter, health) = tonic_health::server::health_reporter();
    let routes = Routes::new(
        PublishServiceServer::new(Services(api.clone()))
            .max_decoding_message_size(pubtx_proto::MAX_BATCH_BYTES),
    )
    .add_service(
        OperatorServiceServer::new(Services(api.clone())).max_decoding_message_size(shed::MAX_REQUEST_BYTES),
    )
    .add_service(
        AccountServiceServer::new(Services(api.clone())).max_decoding_message_size(shed::MAX_REQUEST_BYTES),
    )
    .add_service(health);
    let calls = ServiceBuilder::new()
        .layer(MiddlewareLayer::new(trace::Trace(api.telemetry.traces.clone())))
        .layer(MiddlewareLayer::new(error_info::ErrorInfo))
        .layer(MiddlewareLayer::new(auth::Auth(api.config.subscribe())))
        .layer(MiddlewareLayer::new(shed::Shed::new(api.config.subscribe())))
        .layer(MiddlewareLayer::new(transcode::Transcode(api.engine.clone())))
        .layer(MiddlewareLayer::new(census::Census))
        .service(reflection::add_to(routes).prepare());
    (BoxCloneSyncService::new(calls), reporter)
}

/// Returns a future that serves until the API closes.
pub(crate) fn serve<T: AsyncRead + AsyncWrite + Connected + Unpin + Send + 'static>(
    api: Arc<Api>,
    (calls, reporter): (Calls, HealthReporter),
    connections: impl Stream<Item = T>,
    tls: Option<Identity>,
) -> anyhow::Result<impl Future<Output = ()>> {
    let mut server = Server::builder()
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .http2_keepalive_interval(Some(Duration::from_secs(60)));
    if let Some(identity) = tls {
        server = server.tls_config(ServerTlsConfig::new().identity(identity).timeout(HANDSHAKE_TIMEOUT))?;
    }
    Ok(async move {
        let incoming = connections.map(Ok::<_, std::io::Error>);
        tokio::select! {
            biased;
            () = report_health(&api, reporter) => {}
            served = server.serve_with_incoming_shutdown(calls, incoming, api.closing.cancelled()) => {
                if let Err(error) = served {
                    tracing::error!(%error, "the gRPC server stopped");
                }
            }
        }
    })
}

async fn report_health(api: &Api, reporter: HealthReporter) {
    let mut reported = None;
    loop {
        let status = if api.engine.is_serving() { ServingStatus::Serving } else { ServingStatus::NotServing };
        if reported.replace(status) != Some(status) {
            for name in [
                "",
                publish_service_server::SERVICE_NAME,
                operator_service_server::SERVICE_NAME,
                account_service_server::SERVICE_NAME,
            ] {
                reporter.set_service_status(name, status).await;
            }
        }
        tokio::time::sleep(HEALTH_INTERVAL).await;
    }
}

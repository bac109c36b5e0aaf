//! Accepting connections, for gRPC and HTTP alike.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use futures_util::stream::{self, Stream, StreamExt};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// An idle connection gets this long too, so it is above the minute for which load balancers keep one.
const HEADER_TIMEOUT: Duration = Duration::from_secs(75);
const LINGER: Duration = Duration::from_secs(10);
/// What opens an HTTP/2 connection. TLS opens with more.
const PREFACE_BYTES: usize = 24;

/// Out of file descriptors, `accept` fails at once for as long as a connection waits.
const REST_AFTER_FAILURE: Duration = Duration::from_millis(100);
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) struct Listener {
    socket: TcpListener,
    pub address: SocketAddr,
    last_complaint: Option<Instant>,
}

impl Listener {
    pub async fn bind(address: SocketAddr) -> anyhow::Result<Self> {
        let socket =
            TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
        Ok(Self { address: socket.local_addr()?, socket, last_complaint: None })
    }

    /// Those that have begun to speak. Nothing else would end a gRPC connection that never does.
    pub fn grpc_connections(self) -> impl Stream<Item = TcpStream> {
        let all = stream::unfold(self, async |mut listener| Some((listener.accept().await, listener)));
        let opened = all.map(|stream| tokio::time::timeout(HEADER_TIMEOUT, once_opened(stream)));
        opened.buffer_unordered(usize::MAX).filter_map(async |opened| opened.ok()?)
    }

    /// Serves HTTP until `closing`.
    pub async fn serve(
        mut self,
        router: axum::Router,
        tls: Option<Arc<rustls::ServerConfig>>,
        closing: CancellationToken,
    ) {
        let (tls, connections) = (tls.map(TlsAcceptor::from), TaskTracker::new());
        while let Some(stream) = closing.run_until_cancelled(self.accept()).await {
            let (router, closing) = (router.clone(), closing.clone());
            match tls.clone() {
                None => connections.spawn(serve_http(stream, router, closing)),
                Some(tls) => connections.spawn(async move {
                    let handshake = tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(stream));
                    if let Some(Ok(Ok(stream))) = closing.run_until_cancelled(handshake).await {
                        serve_http(stream, router, closing).await;
                    }
                }),
            };
        }
        drop(self);
        connections.close();
        connections.wait().await;
    }

    async fn accept(&mut self) -> TcpStream {
        loop {
            match self.socket.accept().await {
                Ok((stream, _)) => {
                    let _ = stream.set_nodelay(true);
                    return stream;
                }
                Err(error)
                    if matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset) => {}
                Err(error) => {
                    if self.last_complaint.is_none_or(|at| at.elapsed() > COMPLAINT_INTERVAL) {
                        tracing::error!(%error, address = %self.address, "cannot accept connections");
                        self.last_complaint = Some(Instant::now());
                    }
                    tokio::time::sleep(REST_AFTER_FAILURE).await;
                }
            }
        }
    }
}

async fn once_opened(stream: TcpStream) -> Option<TcpStream> {
    loop {
        match stream.peek(&mut [0; PREFACE_BYTES]).await.ok()? {
            0 => return None,
            PREFACE_BYTES => return Some(stream),
            // What has come stays readable, so nothing tells of more.
            _ => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

async fn serve_http(
    mut stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: axum::Router,
    closing: CancellationToken,
) {
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    let service = TowerToHyperService::new(router);
    let mut connection = Box::pin(http.serve_connection(TokioIo::new(&mut stream), service));
    // A connection that fails is its client's to report.
    if closing.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.as_mut().await;
    }
    drop(connection);
    // Closing with a body unread would reset the connection, and the client would not see why it was refused.
    let mut sink = tokio::io::sink();
    let rest = tokio::time::timeout(LINGER, tokio::io::copy(&mut stream, &mut sink));
    closing.run_until_cancelled(rest).await;
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn headers_that_stall_lose_their_connection() {
        let ((mut client, server), began) = (tokio::io::duplex(1024), tokio::time::Instant::now());
        client.write_all(b"POST / HTTP/1.1\r\nHost: local").await.unwrap();
        let served = serve_http(server, axum::Router::new(), CancellationToken::new());
        tokio::time::timeout(2 * HEADER_TIMEOUT, served).await.unwrap();
        assert!(began.elapsed() >= HEADER_TIMEOUT);
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_that_is_refused_early_can_send_its_body_and_then_read_why() {
        let ((mut client, server), mut answer) = (tokio::io::duplex(1024), String::new());
        tokio::spawn(serve_http(server, axum::Router::new(), CancellationToken::new()));
        client.write_all(b"POST / HTTP/1.1\r\nHost: local\r\nContent-Length: 1000000\r\n\r\n").await.unwrap();
        client.write_all(&vec![0; 1_000_000]).await.unwrap();
        client.read_to_string(&mut answer).await.unwrap();
        assert!(answer.starts_with("HTTP/1.1 404"), "{answer}");
    }

    #[tokio::test(start_paused = true)]
    async fn a_grpc_connection_that_never_opens_is_closed() {
        let listener = Listener::bind(([127, 0, 0, 1], 0).into()).await.unwrap();
        let mut client = TcpStream::connect(listener.address).await.unwrap();
        let (mut connections, mut byte) = (pin!(listener.grpc_connections()), [0]);
        tokio::select! {
            _ = connections.next() => panic!("it was served"),
            read = client.read(&mut byte) => assert_eq!(read.unwrap(), 0),
        }
    }
}

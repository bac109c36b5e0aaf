//! Accepting connections, for gRPC and HTTP alike.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

pub(crate) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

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

    pub fn connections(self) -> impl Stream<Item = TcpStream> {
        stream::unfold(self, async |mut listener| Some((listener.accept().await, listener)))
    }

    /// Serves HTTP until `closing`.
    pub async fn serve(
        self,
        router: axum::Router,
        tls: Option<Arc<rustls::ServerConfig>>,
        closing: CancellationToken,
    ) {
        let closed = closing.cancelled_owned();
        let served = match tls.map(TlsAcceptor::from) {
            None => {
                axum::serve(Accepted(self.connections().boxed()), router).with_graceful_shutdown(closed).await
            }
            Some(tls) => {
                // Handshakes run side by side, so that a stalled one keeps nobody out.
                let handshakes = self
                    .connections()
                    .map(move |stream| tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)));
                let secured =
                    handshakes.buffer_unordered(usize::MAX).filter_map(async |shaken| shaken.ok()?.ok());
                axum::serve(Accepted(secured.boxed()), router).with_graceful_shutdown(closed).await
            }
        };
        if let Err(error) = served {
            tracing::error!(%error, "the HTTP server stopped");
        }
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

/// Endless connections, as axum takes them.
struct Accepted<T>(BoxStream<'static, T>);

impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> axum::serve::Listener for Accepted<T> {
    type Io = T;
    type Addr = ();

    async fn accept(&mut self) -> (T, ()) {
        match self.0.next().await {
            Some(connection) => (connection, ()),
            None => std::future::pending().await,
        }
    }

    fn local_addr(&self) -> std::io::Result<()> {
        Ok(())
    }
}

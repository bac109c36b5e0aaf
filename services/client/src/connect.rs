//! The connection and its credentials.

use std::future::ready;
use std::io;
use std::time::Duration;

use hyper_util::rt::TokioIo;
use tokio::io::DuplexStream;

use pubtx_proto::account_service_client::AccountServiceClient;
use pubtx_proto::operator_service_client::OperatorServiceClient;
use pubtx_proto::publish_service_client::PublishServiceClient;
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};
use tonic::{Request, Status};

use crate::Error;

/// The previews of a whole batch.
const MAX_ANSWER_BYTES: usize = 4 * pubtx_proto::MAX_BATCH_BYTES;

/// A channel that adds the caller's token to every call.
pub type Connection = InterceptedService<Channel, Bearer>;

#[derive(Clone)]
pub struct Bearer(Option<AsciiMetadataValue>);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(value) = &self.0 {
            request.metadata_mut().insert("authorization", value.clone());
        }
        Ok(request)
    }
}

/// Cheap to clone. It reconnects by itself.
#[derive(Clone)]
pub struct Client {
    connection: Connection,
    pub(crate) hear: fn(Option<&Status>),
}

#[derive(Clone)]
pub struct Builder {
    address: String,
    token: Option<String>,
    ca: Option<Certificate>,
}

impl Client {
    /// `address` is `host:port`, or a URL; `https://` means TLS.
    pub fn builder(address: impl Into<String>) -> Builder {
        Builder { address: address.into(), token: None, ca: None }
    }

    fn over(channel: Channel, bearer: Bearer) -> Self {
        Self { connection: InterceptedService::new(channel, bearer), hear: |_| () }
    }

    /// `hear` is told of each failure that a call waits out, and with `None` of each answer.
    pub fn telling(self, hear: fn(Option<&Status>)) -> Self {
        Self { hear, ..self }
    }

    /// The generated client, for every other call.
    pub fn publish_service(&self) -> PublishServiceClient<Connection> {
        PublishServiceClient::new(self.connection.clone()).max_decoding_message_size(MAX_ANSWER_BYTES)
    }

    pub fn account_service(&self) -> AccountServiceClient<Connection> {
        AccountServiceClient::new(self.connection.clone()).max_decoding_message_size(MAX_ANSWER_BYTES)
    }

    pub fn operator_service(&self) -> OperatorServiceClient<Connection> {
        OperatorServiceClient::new(self.connection.clone()).max_decoding_message_size(MAX_ANSWER_BYTES)
    }
}

impl Builder {
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// Uses TLS, and trusts these PEM certificates instead of the system's.
    pub fn ca_pem(self, pem: impl AsRef<[u8]>) -> Self {
        Self { ca: Some(Certificate::from_pem(pem)), ..self }
    }

    fn bearer(&self) -> Result<Bearer, Error> {
        let Some(token) = &self.token else { return Ok(Bearer(None)) };
        let mut header: AsciiMetadataValue =
            format!("Bearer {}", token.trim()).parse().map_err(|_| Error::Token)?;
        header.set_sensitive(true);
        Ok(Bearer(Some(header)))
    }

    /// Calls a server in this process, at the other end of `pipe`. It does not reconnect.
    pub async fn connect_through(self, pipe: DuplexStream) -> Result<Client, Error> {
        let (bearer, mut pipe) = (self.bearer()?, Some(TokioIo::new(pipe)));
        let connector =
            tower::service_fn(move |_| ready(pipe.take().ok_or(io::Error::from(io::ErrorKind::BrokenPipe))));
        let channel = Endpoint::from_static("http://localhost").connect_with_connector(connector).await;
        let channel = channel.map_err(|source| Error::Connect { address: self.address, source })?;
        Ok(Client::over(channel, bearer))
    }

    pub async fn connect(self) -> Result<Client, Error> {
        let bearer = self.bearer()?;

        let scheme = if self.ca.is_some() { "https" } else { "http" };
        let url = if self.address.contains("://") {
            self.address.clone()
        } else {
            format!("{scheme}://{}", self.address)
        };
        if self.ca.is_some() && !url.starts_with("https:") {
            return Err(Error::NotTls { address: self.address });
        }
        let channel = async {
            let mut endpoint = Endpoint::from_shared(url.clone())?
                .connect_timeout(Duration::from_secs(5))
                .http2_keep_alive_interval(Duration::from_secs(20));
            if url.starts_with("https:") {
                let tls = ClientTlsConfig::new();
                endpoint = endpoint.tls_config(match self.ca {
                    Some(ca) => tls.ca_certificate(ca),
                    None => tls.with_native_roots(),
                })?;
            }
            endpoint.connect().await
        };
        let channel = channel.await.map_err(|source| Error::Connect { address: self.address, source })?;
        Ok(Client::over(channel, bearer))
    }
}

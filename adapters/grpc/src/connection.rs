//! Where an adapter listens.

use std::time::Duration;

use pubtx_proto::adapter_service_client::AdapterServiceClient;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};
use url::{Host, Url};

/// Shorter than a request's timeout, so that an absent adapter means "not sent" and not an unknown outcome.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// As for the answers of any provider.
const MAX_ANSWER_BYTES: usize = 8 << 20;

#[derive(Clone)]
pub struct Address {
    pub url: String,
    endpoint: Endpoint,
}

impl Address {
    /// `ca` is PEM, trusted instead of the system's certificates.
    pub fn parse(text: &str, ca: Option<&[u8]>) -> Result<Self, String> {
        let unfit = || "must be like \"http://127.0.0.1:7001\" or \"https://adapter.example.com\"".to_owned();
        let url = Url::parse(text.trim())
            .ok()
            .filter(|url| url.path() == "/" && url.username().is_empty())
            .ok_or_else(unfit)?;
        let is_loopback = match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            name => name == Some(Host::Domain("localhost")),
        };
        let endpoint =
            Endpoint::from_shared(url.to_string()).map_err(|_| unfit())?.connect_timeout(CONNECT_TIMEOUT);
        let endpoint = match url.scheme() {
            "http" if is_loopback => endpoint,
            "http" => {
                return Err("is handed the accounts' secrets, so beyond loopback it must be https".into());
            }
            "https" => {
                pubtx_http::install_tls_provider();
                let tls = ClientTlsConfig::new();
                let tls = match ca {
                    Some(pem) => tls.ca_certificate(Certificate::from_pem(pem)),
                    None => tls.with_native_roots(),
                };
                endpoint.tls_config(tls).map_err(|error| format!("cannot be reached over TLS: {error}"))?
            }
            _ => return Err(unfit()),
        };
        Ok(Self {
            url: url.origin().ascii_serialization(),
            endpoint: endpoint.http2_keep_alive_interval(Duration::from_secs(300)),
        })
    }

    /// It connects at its first call, and again after a failure, on the runtime that it was made on.
    pub(crate) fn client(&self) -> AdapterServiceClient<Channel> {
        AdapterServiceClient::new(self.endpoint.connect_lazy()).max_decoding_message_size(MAX_ANSWER_BYTES)
    }
}

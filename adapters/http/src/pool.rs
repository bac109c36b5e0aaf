//! A provider's connections.

use std::error::Error;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use pubtx_config::Secret;

use crate::public::{Network, PublicOnly};
use crate::relay::Relay;
use crate::setup_error::SetupError;

/// Below the five seconds after which many servers close an idle connection. A request that races
/// that close cannot be told from one that was lost.
const IDLE_CONNECTION_LIFE: Duration = Duration::from_secs(4);
/// Requests share an HTTP/2 connection, and their timeouts leave it open, so only a ping shows that it is dead.
const PING_INTERVAL: Duration = Duration::from_secs(2);
const PING_TIMEOUT: Duration = Duration::from_secs(10);
const PROXY_VARIABLES: [&str; 6] =
    ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];

/// How to reach a provider.
#[derive(Clone, Default)]
pub struct Connection {
    /// PEM certificates, trusted instead of the system's.
    pub ca: Option<Vec<u8>>,
    /// The proxy variables of the environment are not used.
    pub proxy: Option<String>,
    pub oauth_client: Option<Arc<OAuthClient>>,
    /// Where a stored account may have a server of its own.
    pub account_urls: Vec<String>,
    /// In place of the system's, for those servers.
    pub network: Option<Arc<dyn Network>>,
    /// Keeps to HTTP/1.1, even where a server offers HTTP/2.
    pub is_http1_only: bool,
    /// Carries out every request, in place of HTTP.
    pub relay: Option<Arc<dyn Relay>>,
}

/// The application that its users have given their grants to.
pub struct OAuthClient {
    pub id: String,
    /// `None` for a public client.
    pub secret: Option<Secret>,
    /// In place of HTTP Basic.
    pub is_in_body: bool,
    /// Error codes by which this provider, too, says that a refresh token is dead.
    pub revoked_errors: Vec<String>,
}

/// A provider's pool of connections.
#[derive(Clone)]
pub(crate) struct Transport {
    pub client: reqwest::Client,
    /// It leaves a `Content-Encoding` alone. Few providers need it, so it is built on first use.
    undecoded: Arc<OnceLock<reqwest::Client>>,
    identity: Option<reqwest::Identity>,
    recipe: Arc<Recipe>,
    /// A proxy variable that is set and not used, which is the likely cause of a failure to connect.
    pub unused_proxy: Option<&'static str>,
}

/// What a client is built from.
struct Recipe {
    connection: Connection,
    connect_timeout: Duration,
    uses_tls: bool,
    public_only: Option<Arc<dyn Network>>,
}

/// Makes ring the process's TLS provider, which every HTTP and gRPC client then uses.
#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but it is what the ledger's driver uses"
)]
pub fn install_tls_provider() {
    // It fails only if there is one already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

impl Transport {
    /// `connect_timeout` has to be below every request's own, or a host that never answers would
    /// look like a lost response.
    pub fn new(
        connection: &Connection,
        connect_timeout: Duration,
        uses_tls: bool,
        public_only: Option<Arc<dyn Network>>,
    ) -> Result<Self, SetupError> {
        Self::build(
            Recipe { connection: connection.clone(), connect_timeout, uses_tls, public_only }.into(),
            None,
        )
    }

    /// The same with a client certificate, and so with connections of its own.
    pub fn showing(&self, identity: reqwest::Identity) -> Result<Self, SetupError> {
        Self::build(self.recipe.clone(), Some(identity))
    }

    pub fn is_public_only(&self) -> bool {
        self.recipe.public_only.is_some()
    }

    pub fn relay(&self) -> Option<&dyn Relay> {
        self.recipe.connection.relay.as_deref()
    }

    pub fn undecoded_client(&self) -> Result<&reqwest::Client, SetupError> {
        if let Some(client) = self.undecoded.get() {
            return Ok(client);
        }
        let client = self.recipe.client(self.identity.clone(), false)?;
        Ok(self.undecoded.get_or_init(|| client))
    }

    fn build(recipe: Arc<Recipe>, identity: Option<reqwest::Identity>) -> Result<Self, SetupError> {
        let is_set = |name: &&str| {
            recipe.connection.proxy.is_none() && std::env::var_os(name).is_some_and(|url| !url.is_empty())
        };
        let unused_proxy = PROXY_VARIABLES.into_iter().find(is_set);
        let client = recipe.client(identity.clone(), true)?;
        Ok(Self { client, undecoded: Arc::default(), identity, unused_proxy, recipe })
    }
}

impl Recipe {
    fn client(
        &self,
        identity: Option<reqwest::Identity>,
        decodes: bool,
    ) -> Result<reqwest::Client, SetupError> {
        let Self { ref connection, connect_timeout, uses_tls, ref public_only } = *self;
        install_tls_provider();
        // Without `never`, reqwest repeats a request after a GOAWAY or a refused stream.
        let mut builder = reqwest::Client::builder()
            .retry(reqwest::retry::never())
            .redirect(reqwest::redirect::Policy::none())
            .http2_keep_alive_interval(PING_INTERVAL)
            .http2_keep_alive_timeout(PING_TIMEOUT)
            .no_proxy()
            .gzip(decodes)
            .deflate(decodes)
            .connect_timeout(connect_timeout)
            .pool_idle_timeout(IDLE_CONNECTION_LIFE)
            .user_agent(concat!("pubtx/", env!("CARGO_PKG_VERSION")));
        if connection.is_http1_only {
            builder = builder.http1_only();
        }
        if let Some(identity) = identity {
            builder = builder.identity(identity);
        }
        if let Some(network) = public_only.clone() {
            builder = builder.dns_resolver(Arc::new(PublicOnly(network)));
        }
        if let Some(pem) = &connection.ca {
            let certificates =
                reqwest::Certificate::from_pem_bundle(pem).ok().filter(|found| !found.is_empty());
            builder = builder.tls_certs_only(certificates.ok_or(SetupError::CaFile)?);
        } else if !uses_tls {
            // Plain HTTP works on a machine that has no certificate store.
            builder = builder.tls_certs_only([]);
        }
        if let Some(proxy) = &connection.proxy {
            builder = builder.proxy(reqwest::Proxy::all(proxy).or(Err(SetupError::Proxy))?);
        }
        builder.build().map_err(|error| SetupError::Client(root_cause(&error)))
    }
}

pub(crate) fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

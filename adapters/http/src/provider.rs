//! A provider: a profile at a base URL, with its connections.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use http::Method;
use pubtx_contract::{Call, File, Invalid, Json, Purpose, Span, Time};
use url::{Host, Position, Url};

use crate::account_urls::{AccountUrl, Trust};
use crate::codec::Codec;
use crate::credential::{Credential, Problem};
use crate::pool::OAuthClient;
use crate::pool::{Connection, Transport};
use crate::profile::{Auth, GrantType, Origin, Profile};
use crate::public::{Network, System};
use crate::relay::{MAX_RELAYED_BYTES, Relay};
use crate::request::{Common, Endpoint, Request};
use crate::response::Response;
use crate::setup_error::SetupError;
use crate::template::{Template, Values};
use crate::transport::{Failure, FailureKind, Room};
use crate::urls::plain_url;

const MAX_CONNECT_TIMEOUT: Span = Span::seconds(5);

#[derive(Clone)]
pub struct Provider {
    pub(crate) profile: Arc<Profile>,
    /// Without a closing slash.
    base_url: String,
    /// It was written with one, which matters only to a request that has no path of its own.
    has_closing_slash: bool,
    /// By name, each `url` without a closing slash.
    pub(crate) origins: BTreeMap<String, Origin>,
    /// With the refresh-token grant.
    pub(crate) client: Option<Arc<OAuthClient>>,
    transport: Transport,
    account_urls: Arc<[AccountUrl]>,
    /// The connections for servers that tenants chose, which reach public addresses only. `None` unless one of
    /// `account_urls` is a wildcard.
    public_only: Option<(Arc<dyn Network>, Transport)>,
    /// The base URL's origin, if a tenant chose it.
    chosen: Option<url::Origin>,
}

pub fn is_base_url(text: &str) -> bool {
    base(text).is_some()
}

impl Provider {
    pub fn new(profile: Profile, base_url: &str, connection: &Connection) -> Result<Arc<Self>, SetupError> {
        let has_closing_slash = base_url.trim().ends_with('/');
        let (url, base_url) = base(base_url).ok_or(SetupError::BaseUrl)?;
        let token_url = match &profile.auth {
            Auth::OAuth2 { token_url, .. } => {
                Some(resolve(&base_url, token_url).ok_or(SetupError::TokenUrl)?)
            }
            _ => None,
        };
        if matches!(profile.auth, Auth::OAuth2 { grant: GrantType::RefreshToken, .. })
            != connection.oauth_client.is_some()
        {
            return Err(SetupError::OAuthClient);
        }
        // With a `base_url` of one's own, the profile's origins that get the secret are dropped unless the config
        // names them. A self-hosted server's secret must not go to the public service's upload host.
        let is_usual = profile
            .base_url
            .as_deref()
            .and_then(plain_url)
            .is_none_or(|usual| usual.origin() == url.origin());
        let usable =
            profile.origins.iter().filter(|(_, origin)| is_usual || origin.is_configured || !origin.secret);
        let origins = usable.map(|(name, origin)| {
            let (_, url) = base(&origin.url).ok_or_else(|| SetupError::Origin(name.clone()))?;
            Ok((name.clone(), Origin { url, ..*origin }))
        });
        let origins: BTreeMap<_, _> = origins.collect::<Result<_, _>>()?;
        let account_urls = connection
            .account_urls
            .iter()
            .map(|text| AccountUrl::parse(text).ok_or_else(|| SetupError::AccountUrl(text.clone())));
        let account_urls: Arc<[_]> = account_urls.collect::<Result<_, _>>()?;

        let timeouts = profile.operations.values().map(|operation| operation.create.timeout * 2 / 5);
        let connect_timeout = timeouts.fold(MAX_CONNECT_TIMEOUT, Span::min).max(Span::TICK);
        let uses_tls = token_url.iter().chain([&url]).any(|url| url.scheme() == "https")
            || account_urls.iter().any(AccountUrl::uses_tls)
            || connection.proxy.is_some();
        let transport =
            |uses_tls, network| Transport::new(connection, connect_timeout.to_std(), uses_tls, network);
        let public_only = match (account_urls.iter().any(AccountUrl::is_wildcard), &connection.proxy) {
            (true, Some(_)) => return Err(SetupError::WildcardWithProxy),
            (true, None) => {
                let network = connection.network.clone().unwrap_or(Arc::new(System));
                Some((network.clone(), transport(uses_tls, Some(network))?))
            }
            (false, _) => None,
        };
        // Few operations go to another origin, so a machine without certificates still serves the rest.
        let mut shown =
            profile.operations.values().flat_map(|one| &one.read_back).flat_map(|read| read.files.values());
        let has_tls_origin = origins.values().any(|origin| origin.url.starts_with("https:"))
            || shown.any(|file| file.download.is_some());
        let transport = transport(uses_tls || has_tls_origin, None).or_else(|_| transport(uses_tls, None))?;
        let (profile, client) = (Arc::new(profile), connection.oauth_client.clone());
        Ok(Arc::new(Self {
            profile,
            base_url,
            has_closing_slash,
            origins,
            client,
            transport,
            account_urls,
            public_only,
            chosen: None,
        }))
    }

    /// The same provider on a stored account's own server. The error reads on from "base_url".
    pub fn at(&self, base_url: &str) -> Result<Arc<Self>, &'static str> {
        let has_closing_slash = base_url.trim().ends_with('/');
        let (url, base_url) = base(base_url)
            .ok_or("must be like \"https://git.example.com\", with no user, password or query")?;
        let trust = self.account_urls.iter().filter_map(|allowed| allowed.trust_in(&url)).max();
        let is_chosen = trust.ok_or("is not among the provider's account_urls")? == Trust::Chosen;
        if is_chosen && self.is_private_literal(&url) {
            return Err("is not a public address");
        }
        let has_own_token_url =
            matches!(&self.profile.auth, Auth::OAuth2 { token_url, .. } if token_url.starts_with('/'));
        if is_chosen && has_own_token_url && self.client.is_some() {
            return Err(
                "would be sent the provider's oauth_client, so account_urls must list it with no wildcard",
            );
        }
        let mut own =
            Self { base_url, has_closing_slash, chosen: is_chosen.then(|| url.origin()), ..self.clone() };
        // The account's secret is for its own server, and must not go to the provider's other origins.
        own.origins.retain(|_, origin| !origin.secret);
        Ok(Arc::new(own))
    }

    /// The resolver that refuses private addresses never sees a literal one.
    fn is_private_literal(&self, url: &Url) -> bool {
        let address: IpAddr = match url.host() {
            Some(Host::Ipv4(address)) => address.into(),
            Some(Host::Ipv6(address)) => address.into(),
            _ => return false,
        };
        self.public_only.as_ref().is_some_and(|(network, _)| !network.is_public(address))
    }

    /// A server that a tenant chose can redirect to public addresses only.
    pub(crate) fn may_be_led_to(&self, url: &Url) -> bool {
        self.chosen.is_none() || !self.is_private_literal(url)
    }

    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    pub fn base_url(&self) -> &str {
        &self.base_url
    }

    /// `base_url`, with its closing slash if an operation posts to just that.
    pub fn address(&self) -> String {
        let is_target =
            self.profile.operations.values().any(|one| one.create.endpoint.path.source().is_empty());
        [self.base_url(), if is_target && self.has_closing_slash { "/" } else { "" }].concat()
    }

    /// Tells this base URL from another, in few bytes.
    pub fn server(&self) -> u32 {
        pubtx_contract::fingerprint([self.base_url.trim_end_matches('/').as_bytes()]) as u32
    }

    pub fn needs_secret(&self) -> bool {
        !matches!(self.profile.auth, Auth::None)
    }

    pub fn uses_refresh_tokens(&self) -> bool {
        self.client.is_some()
    }

    pub(crate) async fn send(
        &self,
        credential: &Credential,
        request: Request,
        bounds: (Instant, &Room),
        call: &dyn Call,
    ) -> Result<Response, Failure> {
        let is_chosen = self
            .chosen
            .as_ref()
            .is_some_and(|origin| request.is_redirected || *origin == request.url.origin());
        let transport = self
            .public_only
            .as_ref()
            .filter(|_| is_chosen)
            .map_or(&self.transport, |(_, transport)| transport);
        let own =
            credential.certificate(&request).map(|certificate| certificate.transport(transport)).transpose();
        let own = own.map_err(|error| {
            Failure::new(FailureKind::Connect, format!("the client certificate cannot be used: {error}"))
        })?;
        own.as_ref().unwrap_or(transport).send(credential, request, bounds, call).await
    }

    /// How long the response asks us to wait.
    pub(crate) fn retry_after(&self, response: &Response, now: Time) -> Option<Span> {
        response.retry_after(&self.profile.retry_after, now)
    }

    pub(crate) fn credential(&self, account: &str, secret: &str) -> Result<Credential, Problem> {
        Credential::new(&self.profile.auth, self.base_url(), account, secret)
    }

    pub(crate) fn request(&self, endpoint: &Arc<Endpoint>, values: &Values<'_>) -> Result<Request, Invalid> {
        let Some(name) = &endpoint.origin else {
            if endpoint.path.source().is_empty() {
                return endpoint.request(&self.address(), values);
            }
            return endpoint.request(&self.base_url, values);
        };
        let origin = self.origins.get(name).ok_or_else(|| {
            let problem = format!(
                "needs the provider's `origins.{name}` in the config, since its base_url is not the usual one"
            );
            Invalid::new("operation", problem)
        })?;
        let mut request = endpoint.request(&origin.url, values)?;
        request.is_anonymous = !origin.secret;
        Ok(request)
    }

    pub(crate) fn relay(&self) -> Option<&dyn Relay> {
        self.transport.relay()
    }

    pub(crate) fn check_size(&self, files: &BTreeMap<String, File>) -> Result<(), Invalid> {
        let is_too_large =
            self.relay().is_some() && files.values().map(|file| file.size).sum::<u64>() > MAX_RELAYED_BYTES;
        if is_too_large {
            Err(Invalid::new("files", "are more than the 16 MiB that an adapter is handed"))
        } else {
            Ok(())
        }
    }

    /// `None` unless the profile uses OAuth2.
    pub(crate) fn token_request(&self, grant_type: &str, more: &[(&str, &str)]) -> Option<Request> {
        let Auth::OAuth2 { token_url, scope, .. } = &self.profile.auth else { return None };
        let url = resolve(&self.base_url, token_url)?;
        let fields = [("grant_type", grant_type)]
            .into_iter()
            .chain(scope.as_deref().map(|scope| ("scope", scope)))
            .chain(more.iter().copied());
        let form = Json::object(fields.map(|(name, value)| (name, Json::String(value.into()))));
        let target = (Purpose::Token, Method::POST, Template::literal(url.path()));
        let endpoint = Arc::new(Endpoint::new(target, (Some(Codec::Form), None), &Common::default(), &[]));
        let mut request = endpoint
            .request(&url[..Position::BeforePath], &Values { payload: &form, ..Values::NONE })
            .ok()?;
        request.url = url;
        Some(request)
    }
}

/// A base URL, parsed and as text without a closing slash.
fn base(text: &str) -> Option<(Url, String)> {
    let url = plain_url(text.trim()).filter(|url| url.query().is_none())?;
    let text = url.as_str().trim_end_matches('/').to_owned();
    Some((url, text))
}

fn resolve(base_url: &str, url_or_path: &str) -> Option<Url> {
    plain_url(&[if url_or_path.starts_with('/') { base_url } else { "" }, url_or_path].concat())
}

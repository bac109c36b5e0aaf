//! How a profile's requests are signed.

use std::collections::BTreeSet;
use std::sync::Arc;

use http::HeaderName;
use pubtx_contract::Span;
use schemars::JsonSchema;
use serde::Deserialize;

use super::values::Pointer;
use crate::body::Body;
use crate::request::Endpoint;
use crate::template::{Template, Variable};

#[derive(Clone, Debug)]
pub(crate) enum Auth {
    None,
    Scheme(Arc<Scheme>),
    OAuth2 {
        /// A URL, or a path under `base_url`.
        token_url: String,
        scope: Option<String>,
        grant: GrantType,
    },
    /// The secret is handed to an adapter as it is.
    Relayed,
}

/// # OAuth2 grant
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum GrantType {
    /// The account's secret is `client_id:client_secret`, which is sent as HTTP Basic.
    #[default]
    ClientCredentials,
    /// The account's secret is a refresh token, and the config needs an `oauth_client`. A 403 never causes a
    /// refresh, and a token with no `expires_in` is used until it is refused.
    RefreshToken,
}

/// What is made of the account's secrets, and where it goes.
#[derive(Clone, Debug)]
pub(crate) struct Scheme {
    pub jwt: Option<Jwt>,
    pub login: Option<Login>,
    pub hmac: Option<Hmac>,
    pub headers: Vec<(HeaderName, Template)>,
    /// It gives `user:password`.
    pub basic: Option<Template>,
    pub query: Vec<(String, Template)>,
    pub prefix: Option<Template>,
    pub sigv4: Option<SigV4>,
    pub client_certificate: Option<Template>,
}

/// The JWT is signed anew for each use. For a provider whose clock is behind, `iat` is set back by a fifth of
/// `life`, and by a minute at most.
///
/// ```toml
/// [auth]
/// header = "Authorization"
/// value = "Ghost {jwt}"
///
/// [auth.jwt]
/// algorithm = "HS256"
/// key = "{secret.key}"
/// key_encoding = "hex"
/// key_id = "{secret.id}"
/// claims = { aud = "/admin/" }
/// life = "5m"
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Jwt {
    /// How it is signed.
    pub algorithm: JwtAlgorithm,
    /// The shared key of HS256, or a private key in PEM. For ES256 that is PKCS #8, which starts with
    /// `BEGIN PRIVATE KEY`.
    pub key: Template,
    /// How a shared key is written. The default is `"text"`.
    #[serde(default)]
    pub key_encoding: Encoding,
    /// The header's `kid`.
    pub key_id: Option<Template>,
    /// Its claims. pubtx adds `iat` and `exp`.
    pub claims: Body,
    /// The time from `iat` to `exp`, at least 10 s.
    pub life: Span,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum JwtAlgorithm {
    Hs256,
    Rs256,
    Es256,
}

/// A profile that sends files cannot use `hmac`, since their bodies are streamed.
///
/// ```toml
/// [auth]
/// headers = { X-Timestamp = "{timestamp}", X-Signature = "sha256={signature}" }
/// hmac = { key = "{secret}", message = "{timestamp}.{method}.{path}.{body}", encoding = "hex" }
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Hmac {
    /// The hash. The default is `"sha256"`.
    #[serde(default)]
    pub algorithm: HmacAlgorithm,
    /// The shared key.
    pub key: Template,
    /// How the key is written. The default is `"text"`. A key in base64 may start with `whsec_`.
    #[serde(default)]
    pub key_encoding: Encoding,
    /// What is signed. It can use `{method}`, `{path}` with its query, `{header.NAME}`, and `{body}`, which
    /// is the very bytes that are sent and is empty for a GET. The path and headers are taken before `auth`
    /// adds anything, and a request that lacks such a header is not sent.
    pub message: Template,
    /// How the signature is written: `"hex"` or `"base64"`.
    pub encoding: Encoding,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum HmacAlgorithm {
    #[default]
    Sha256,
    Sha512,
}

/// How bytes are written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Encoding {
    #[default]
    Text,
    Hex,
    Base64,
}

/// The account's secrets are `access_key_id`, `secret_access_key` and, for temporary credentials,
/// `session_token`. pubtx takes none from the machine's role or from `~/.aws`. The signature covers the URL,
/// `Content-Type`, the `x-amz-*` and `If-*` headers, and the body. A multipart body goes as
/// `UNSIGNED-PAYLOAD`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SigV4 {
    /// The AWS service, such as `"s3"`.
    pub service: String,
    /// The region, such as `"us-east-1"`. A provider's config can replace it.
    pub region: String,
}

impl SigV4 {
    /// The names of the account's secrets. The last is optional.
    pub const SECRETS: [&str; 3] = ["access_key_id", "secret_access_key", "session_token"];
}

#[derive(Clone, Debug)]
pub(crate) struct Login {
    pub endpoint: Arc<Endpoint>,
    pub token: TokenPlace,
    pub expires_in: Option<Pointer>,
    pub life: Option<Span>,
}

#[derive(Clone, Debug)]
pub(crate) enum TokenPlace {
    Body(Pointer),
    Cookie(String),
}

impl Scheme {
    /// What goes into each request.
    pub fn placed(&self) -> impl Iterator<Item = &Template> {
        let named =
            self.headers.iter().map(|(_, value)| value).chain(self.query.iter().map(|(_, value)| value));
        named.chain(&self.basic).chain(&self.prefix)
    }

    /// Those that must never be shown. A JWT's claims and key id are left out, since they only name things.
    pub fn hidden(&self) -> impl Iterator<Item = &Variable> {
        let keys = self
            .jwt
            .iter()
            .map(|jwt| &jwt.key)
            .chain(self.hmac.iter().flat_map(|hmac| [&hmac.key, &hmac.message]));
        let own = self.placed().chain(keys).chain(&self.client_certificate).flat_map(Template::variables);
        own.chain(self.login.iter().flat_map(|login| login.endpoint.variables()))
    }

    pub fn variables(&self) -> impl Iterator<Item = &Variable> {
        let naming = self.jwt.iter().flat_map(|jwt| jwt.claims.templates().into_iter().chain(&jwt.key_id));
        self.hidden().chain(naming.flat_map(Template::variables))
    }

    /// The secrets that an account must have, if it has several.
    pub fn secret_names(&self) -> BTreeSet<&str> {
        let of_sigv4 = self.sigv4.iter().flat_map(|_| &SigV4::SECRETS[..2]).copied();
        self.variables().filter_map(secret_name).chain(of_sigv4).collect()
    }

    /// Whether it puts the same headers, and nothing else, into every request.
    pub fn is_fixed(&self) -> bool {
        let is_fixed = |variable: &Variable| {
            !matches!(variable, Variable::Signing(_)) || secret_name(variable).is_some()
        };
        self.variables().all(is_fixed)
            && self.query.is_empty()
            && self.prefix.is_none()
            && self.sigv4.is_none()
            && self.client_certificate.is_none()
    }
}

pub(crate) fn secret_name(variable: &Variable) -> Option<&str> {
    if let Variable::Signing(name) = variable { name.strip_prefix("secret.") } else { None }
}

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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum GrantType {
    /// The account's secret is `client_id:client_secret`.
    #[default]
    ClientCredentials,
    /// The account's secret is a refresh token.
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

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Jwt {
    pub algorithm: JwtAlgorithm,
    /// A private key in PEM, or the shared key of HS256.
    pub key: Template,
    #[serde(default)]
    pub key_encoding: Encoding,
    /// The header's `kid`.
    pub key_id: Option<Template>,
    /// `iat` and `exp` are added.
    pub claims: Body,
    /// From `iat` to `exp`.
    pub life: Span,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum JwtAlgorithm {
    Hs256,
    Rs256,
    Es256,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Hmac {
    #[serde(default)]
    pub algorithm: HmacAlgorithm,
    pub key: Template,
    #[serde(default)]
    pub key_encoding: Encoding,
    pub message: Template,
    /// Of the signature.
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
    /// A key may start with `whsec_`.
    Base64,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SigV4 {
    pub service: String,
    /// A provider's config can replace it.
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

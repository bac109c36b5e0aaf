//! A profile's `[auth]`.

use std::collections::BTreeMap;

use pubtx_contract::Span;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Request;
use crate::body::Body;
use crate::codec::{Answers, Codec};
use crate::profile::auth::{GrantType, Hmac, Jwt, SigV4};
use crate::profile::values::Pointer;
use crate::template::Template;

/// Each send is signed afresh, as the last step before it leaves. Secrets and tokens are masked as `[secret]`
/// in previews, logs and quoted answers.
///
/// The keys combine, except that `oauth2` stands alone, and only one of a header, `basic` and `sigv4` can set
/// `Authorization`. These placeholders work under `auth` only, so that no secret gets into an operation's URL
/// or body:
///
/// - `{secret}` is the account's secret. A secret must be used somewhere.
/// - `{secret.NAME}` is one of several. The account gives them under `secrets`, or its one `secret` is a JSON
///   object of strings and numbers, such as a provider's key file. A stored account gives several in the
///   second way.
/// - `{jwt}`, `{token}` and `{signature}` come from `jwt`, `login` and `hmac`, and must be used if those are
///   declared. They go into `value`, `headers`, `basic`, `query` or `prefix`. With a `login`, `{jwt}` goes
///   there instead.
/// - `{timestamp}` is the seconds since the epoch, and is the same throughout one send. It works in those
///   five keys and in `hmac.message`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::profile) struct Auth {
    /// The name of a header to send, such as `"Authorization"`.
    pub header: Option<String>,
    /// That header's value, such as `"Bearer {secret}"`.
    pub value: Option<Template>,
    /// Several headers, by name.
    #[serde(default)]
    pub headers: BTreeMap<String, Template>,
    /// HTTP Basic, from `user:password`, such as `"{account}:{secret}"`.
    pub basic: Option<Template>,
    /// Query parameters, by name. Proxies tend to log URLs, so prefer a header where the API takes one.
    #[serde(default)]
    pub query: BTreeMap<String, Template>,
    /// A piece of path between `base_url` and each `path`, such as `"/bot{secret|encoded}"`. It starts with
    /// `/`, does not end with one, and is not used at other origins.
    pub prefix: Option<Template>,
    /// Sends a bearer token from an OAuth2 grant.
    pub oauth2: Option<OAuth2>,
    /// Signs a JWT, which is `{jwt}`.
    pub jwt: Option<Jwt>,
    /// Trades the secret for a token, which is `{token}`.
    pub login: Option<Login>,
    /// Signs the request, and gives `{signature}`.
    pub hmac: Option<Hmac>,
    /// Signs with AWS Signature Version 4.
    pub sigv4: Option<SigV4>,
    /// A certificate and its private key in PEM, for mutual TLS: `"{secret.cert}\n{secret.key}"`, or
    /// `"{secret}"` if one file has both. Each account then has connections of its own.
    pub client_certificate: Option<Template>,
}

/// A token is replaced after nine tenths of its `expires_in`, which counts as five minutes if none is given.
/// It is also replaced once it is refused: by a 401, by a 403 that is not a rate limit, or by any answer but
/// a 404 that the rules call `unauthorized`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::profile) struct OAuth2 {
    /// The token endpoint, as a URL or a path under `base_url`.
    pub token_url: String,
    /// The scope to ask for.
    pub scope: Option<String>,
    /// What the account's secret is. The default is `"client_credentials"`.
    #[serde(default)]
    pub grant: GrantType,
}

/// A login is a POST. Each replica keeps one token for each account, and replaces it as it does an OAuth2
/// token. If the API reports an ended session with something other than a 401 or 403, give that answer an
/// `unauthorized` rule.
///
/// A login carries only the secrets that its own keys name, and the client certificate. A 400, 401 or 403 to
/// it, or GraphQL errors, count as a refusal of the secret. After any other failure pubtx tries again. The
/// create is not sent in either case.
///
/// This is a session by cookie:
///
/// ```toml
/// [auth]
/// header = "Cookie"
/// value = "sid={token}"
///
/// [auth.login]
/// path = "/login"
/// encoding = "form"
/// body = { user = "{account}", password = "{secret}" }
/// cookie = "sid"
/// life = "30m"
/// ```
///
/// This is a GitHub App, whose secrets are `app_id`, `installation_id` and `private_key`:
///
/// ```toml
/// [auth]
/// header = "Authorization"
/// value = "Bearer {token}"
/// jwt = { algorithm = "RS256", key = "{secret.private_key}", claims = { iss = "{secret.app_id}" }, life = "9m" }
///
/// [auth.login]
/// path = "/app/installations/{secret.installation_id}/access_tokens"
/// headers = { Authorization = "Bearer {jwt}" }
/// token = "/token"
/// life = "1h"
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::profile) struct Login {
    /// The path under `base_url`.
    path: Template,
    /// One of the profile's `origins` that has `secret = true`, in place of `base_url`.
    pub origin: Option<String>,
    /// More headers.
    #[serde(default)]
    headers: BTreeMap<String, Template>,
    /// What is sent. The default is an empty JSON object.
    body: Option<Body>,
    /// A GraphQL document, in place of `body`.
    graphql: Option<String>,
    /// The document's variables.
    variables: Option<Body>,
    /// How the body is written. The default is `"json"`.
    encoding: Option<Codec>,
    /// The form of this answer, if it is not the profile's.
    answers: Option<Answers>,
    /// Where the answer has the token.
    pub token: Option<Pointer>,
    /// In place of `token`: the name of the cookie that the answer sets.
    pub cookie: Option<String>,
    /// Where the answer has the token's life in seconds.
    pub expires_in: Option<Pointer>,
    /// The token's life, if the answer does not say. The default is `"5m"`.
    pub life: Option<Span>,
}

impl Login {
    pub fn request(&self) -> Request {
        let Self { path, headers, body, graphql, variables, encoding, answers, .. } = self.clone();
        let body = body.or(graphql.is_none().then(|| Body::Object(Vec::new())));
        Request {
            method: Some("POST".into()),
            path: Some(path),
            reads_only: false,
            headers,
            body,
            graphql,
            variables,
            encoding,
            answers,
        }
    }
}

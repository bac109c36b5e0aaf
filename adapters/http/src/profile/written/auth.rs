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

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::profile) struct Auth {
    pub header: Option<String>,
    pub value: Option<Template>,
    /// Several, in place of `header` and `value`.
    #[serde(default)]
    pub headers: BTreeMap<String, Template>,
    /// `user:password`.
    pub basic: Option<Template>,
    #[serde(default)]
    pub query: BTreeMap<String, Template>,
    /// Goes between `base_url` and each path.
    pub prefix: Option<Template>,
    pub oauth2: Option<OAuth2>,
    /// Gives `{jwt}`.
    pub jwt: Option<Jwt>,
    /// Gives `{token}`.
    pub login: Option<Login>,
    /// Gives `{signature}`.
    pub hmac: Option<Hmac>,
    pub sigv4: Option<SigV4>,
    /// A certificate and its key, in PEM.
    pub client_certificate: Option<Template>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::profile) struct OAuth2 {
    /// A URL, or a path under `base_url`.
    pub token_url: String,
    pub scope: Option<String>,
    #[serde(default)]
    pub grant: GrantType,
}

/// A POST that trades a secret for a token.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::profile) struct Login {
    path: Template,
    /// One of the profile's `origins`, in place of `base_url`.
    pub origin: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, Template>,
    body: Option<Body>,
    graphql: Option<String>,
    variables: Option<Body>,
    encoding: Option<Codec>,
    answers: Option<Answers>,
    /// Where the answer has the token, unless it is in a `cookie`.
    pub token: Option<Pointer>,
    pub cookie: Option<String>,
    /// Where the answer has its life in seconds.
    pub expires_in: Option<Pointer>,
    /// How long it lasts, if the answer does not say.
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

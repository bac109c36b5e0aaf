//! Signing: the step between building a request and sending it. Nothing that it adds is part of the request's
//! fingerprint, so each send is signed afresh and is still the same request.

mod certificate;
mod hmac;
mod jwt;
#[cfg(test)]
mod properties;
mod signer;
mod sigv4;

use std::borrow::Cow;
use std::sync::Arc;

use data_encoding::BASE64;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::utf8_percent_encode;
use pubtx_contract::{Preview, Purpose, is_usable_id};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

pub(crate) use self::certificate::Certificate;
use self::signer::Signer;
use crate::profile::auth::Login;
use crate::profile::{Auth, GrantType};

use crate::request::{Endpoint, Request};
use crate::scrubber::{MASK, Scrubber};
use crate::template::{UNRESERVED, Values};

/// The rest of a sentence that starts with "the account". It quotes no secret.
pub(crate) type Problem = String;

const UNFIT: &str = "has a secret that cannot go into a header";

/// What one request needs of an account.
#[derive(Clone, Default)]
pub(crate) struct Credential {
    /// Those that are the same for every request.
    headers: Vec<(HeaderName, HeaderValue)>,
    signer: Option<Arc<Signer>>,
    /// What the signer puts in for `{jwt}` or `{token}`, or else what an adapter is handed.
    token: Option<SecretString>,
    is_oauth2: bool,
    pub scrubber: Scrubber,
    /// It is a token from an earlier request, which the provider may have revoked since.
    pub is_cached: bool,
}

/// What a credential makes of a request: the only thing that the transport sends.
pub(crate) struct Signed {
    pub url: Url,
    pub headers: HeaderMap,
}

fn sensitive(value: &str) -> Result<HeaderValue, Problem> {
    let mut value = HeaderValue::try_from(value).or(Err(UNFIT))?;
    value.set_sensitive(true);
    Ok(value)
}

/// Makes the request of one of a profile's endpoints.
pub(crate) type Build<'a> =
    dyn Fn(&Arc<Endpoint>, &Values<'_>) -> Result<Request, pubtx_contract::Invalid> + 'a;

impl Credential {
    /// With the client-credentials grant this is what the token endpoint is shown.
    pub fn new(auth: &Auth, base_url: &str, account: &str, secret: &str) -> Result<Self, Problem> {
        let mut credential = Self::default();
        credential.scrubber.add(secret);
        match auth {
            Auth::None => Ok(Self::default()),
            Auth::Relayed => {
                for part in signer::members(secret).into_values().filter(|part| part != account) {
                    credential.scrubber.add(&part);
                }
                Ok(Self { token: Some(secret.into()), ..credential })
            }
            Auth::Scheme(scheme) => {
                let signer = Signer::new(scheme, base_url, account, secret, &mut credential.scrubber)?;
                Ok(match signer.fixed_headers()? {
                    Some(headers) => Self { headers, ..credential },
                    None => Self { signer: Some(signer.into()), ..credential },
                })
            }
            // This credential is never sent. Its empty header makes a preview show where the access token will go.
            Auth::OAuth2 { grant: GrantType::RefreshToken, .. } => {
                Self { is_oauth2: true, ..credential }.authorizing("")
            }
            Auth::OAuth2 { .. } => {
                let (id, password) =
                    secret.split_once(':').ok_or("has a secret that is not client_id:client_secret")?;
                let mut client = Self::of_client(id, password)?;
                client.scrubber.include(&credential.scrubber);
                Ok(Self { is_oauth2: true, ..client })
            }
        }
    }

    pub fn of_client(id: &str, password: &str) -> Result<Self, Problem> {
        let pair =
            format!("{}:{}", utf8_percent_encode(id, UNRESERVED), utf8_percent_encode(password, UNRESERVED));
        let (mut credential, encoded) = (Self::default(), BASE64.encode(pair.as_bytes()));
        credential.scrubber.add(encoded.trim_end_matches('='));
        credential.scrubber.add(password);
        credential.authorizing(&format!("Basic {encoded}"))
    }

    fn authorizing(self, value: &str) -> Result<Self, Problem> {
        Ok(Self { headers: vec![(AUTHORIZATION, sensitive(value)?)], ..self })
    }

    pub fn cached(self) -> Self {
        Self { is_cached: true, ..self }
    }

    pub fn login(&self) -> Option<&Login> {
        self.signer.as_ref()?.scheme.login.as_ref()
    }

    /// Whether a token has to be fetched before it can sign.
    pub fn needs_token(&self) -> bool {
        self.is_oauth2 || self.login().is_some()
    }

    /// For a token that was fetched or minted with this credential.
    pub fn with_token(&self, token: &str) -> Result<Self, Problem> {
        let mut credential = Self { token: Some(token.into()), ..self.clone() };
        credential.scrubber.add(token);
        if self.is_oauth2 { credential.authorizing(&format!("Bearer {token}")) } else { Ok(credential) }
    }

    /// Itself, unless the profile has a JWT.
    pub fn with_fresh_jwt(&self) -> Result<Cow<'_, Self>, Problem> {
        let jwt = self.signer.as_ref().and_then(|signer| signer.mint()).transpose()?;
        jwt.map_or(Ok(Cow::Borrowed(self)), |jwt| self.with_token(&jwt).map(Cow::Owned))
    }

    pub fn token(&self) -> &str {
        self.token.as_ref().map_or("", ExposeSecret::expose_secret)
    }

    /// `None` unless the profile logs in.
    pub fn login_request(&self, build: &Build<'_>) -> Option<Result<Request, Problem>> {
        Some(self.signer.as_ref()?.login_request(self.login()?, build, self.token()))
    }

    pub fn certificate(&self, request: &Request) -> Option<&Certificate> {
        self.signer.as_ref().filter(|_| !request.is_anonymous)?.certificate.as_ref()
    }

    /// `None` for a request that is not to be signed: an anonymous one, or a login, which was built with its
    /// secrets.
    fn signer_of(&self, request: &Request) -> Option<&Signer> {
        self.signer.as_deref().filter(|_| !request.is_anonymous && request.endpoint.purpose != Purpose::Token)
    }

    pub fn sign(&self, request: &Request) -> Result<Signed, Problem> {
        let mut signed = Signed { url: request.url.clone(), headers: request.headers.clone() };
        signed.headers.extend(self.headers.iter().filter(|_| !request.is_anonymous).cloned());
        self.signer_of(request).map_or(Ok(()), |signer| signer.sign(request, self.token(), &mut signed))?;
        Ok(signed)
    }

    /// Refuses at submission a request that can never be signed. At the send, that would look like an outage.
    pub fn check(&self, request: &Request) -> Result<(), Problem> {
        if self.signer_of(request).is_some_and(|signer| signer.scheme.hmac.is_some()) && !self.needs_token() {
            self.sign(request).map(drop)
        } else {
            Ok(())
        }
    }

    /// The request as it is sent, with a mask in place of all that signing adds.
    pub fn show(&self, request: &Request) -> Preview {
        let signer = self.signer_of(request);
        let own = request
            .headers
            .iter()
            .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned()));
        let fixed = self.headers.iter().filter(|_| !request.is_anonymous).map(|(name, _)| name.clone());
        let masked = fixed.chain(signer.into_iter().flat_map(Signer::header_names));
        Preview {
            method: request.endpoint.method.to_string(),
            url: signer.map_or_else(|| request.url.to_string(), |signer| signer.masked_url(request)),
            headers: own.chain(masked.map(|name| (name.to_string(), MASK.to_owned()))).collect(),
            body: request.shown_body(),
        }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.token() == other.token()
    }

    /// An id that echoes a secret is refused, since ids are stored and shown.
    pub fn usable_id(&self, id: Option<String>) -> Option<String> {
        id.filter(|id| is_usable_id(id) && !self.scrubber.finds(id))
    }
}

//! A profile's way of signing, with one account's secrets in it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use data_encoding::BASE64;
use http::header::AUTHORIZATION;
use http::{HeaderName, HeaderValue};
use pubtx_contract::{Json, Time};
use url::{Position, Url};

use super::{Build, Certificate, Problem, Signed, UNFIT, hmac, jwt, sensitive, sigv4};
use crate::profile::auth::{Login, Scheme, SigV4, secret_name};

use crate::request::Request;
use crate::scrubber::{MASK, Scrubber};
use crate::template::{Template, Values};
use crate::urls::set_param;

/// The values of `Variable::Signing`.
type Facts = BTreeMap<String, String>;

/// Stands for a secret in a URL that is only shown, since encoding would spoil the mask itself.
const STAND_IN: &str = "pubtx-masked-secret";

pub(super) struct Signer {
    pub scheme: Arc<Scheme>,
    pub certificate: Option<Certificate>,
    account: String,
    secret: String,
    facts: Facts,
    /// The path of `base_url`, after which the prefix goes.
    base_path: String,
    jwt_key: Option<jsonwebtoken::EncodingKey>,
    hmac_key: Option<ring::hmac::Key>,
}

/// The parts of a secret that is a JSON object, each under `secret.NAME`.
pub(super) fn members(secret: &str) -> Facts {
    let Ok(Json::Object(members)) = Json::parse(secret) else { return Facts::new() };
    members
        .iter()
        .filter_map(|(name, value)| Some((format!("secret.{name}"), value.scalar()?.to_owned())))
        .collect()
}

impl Signer {
    pub fn new(
        scheme: &Arc<Scheme>,
        base_url: &str,
        account: &str,
        secret: &str,
        scrubber: &mut Scrubber,
    ) -> Result<Self, Problem> {
        let (facts, names) = (members(secret), scheme.secret_names());
        let part = |name: &str| facts.get(&format!("secret.{name}"));
        if let Some(name) = names.iter().find(|name| part(name).is_none()) {
            let names = Vec::from_iter(names.iter().copied()).join(", ");
            return Err(format!(
                "lacks the secret {name:?}; give {names} under `secrets`, or as one JSON object"
            ));
        }
        let of_sigv4 = scheme.sigv4.iter().flat_map(|_| &SigV4::SECRETS[1..]).copied();
        let hidden = scheme.hidden().filter_map(secret_name).chain(of_sigv4).filter_map(part);
        hidden.filter(|value| *value != account).for_each(|value| scrubber.add(value));

        let values = Values { account, secret, signing: &facts, ..Values::NONE };
        let text = |template: &Template| template.text(&values).unwrap_or_default();
        if let Some(pair) = &scheme.basic {
            scrubber.add(BASE64.encode(text(pair).as_bytes()).trim_end_matches('='));
            scrubber.add(
                secret.split_once(':').filter(|_| facts.is_empty()).map_or("", |(_, password)| password),
            );
        }
        let signer = Self {
            scheme: scheme.clone(),
            certificate: scheme
                .client_certificate
                .as_ref()
                .map(|pem| Certificate::new(&text(pem)))
                .transpose()?,
            account: account.to_owned(),
            secret: secret.to_owned(),
            base_path: Url::parse(base_url)
                .map(|url| url.path().trim_end_matches('/').to_owned())
                .unwrap_or_default(),
            jwt_key: scheme.jwt.as_ref().map(|written| jwt::key(written, &text(&written.key))).transpose()?,
            hmac_key: scheme
                .hmac
                .as_ref()
                .map(|written| hmac::key(written, &text(&written.key)))
                .transpose()?,
            facts,
        };
        // What cannot sign is refused now, and not at the first send.
        signer.mint().transpose()?;
        signer.headers(&signer.facts_with(STAND_IN, SystemTime::now()))?;
        Ok(signer)
    }

    fn values<'a>(&'a self, signing: &'a Facts) -> Values<'a> {
        Values { account: &self.account, secret: &self.secret, signing, ..Values::NONE }
    }

    fn facts_with(&self, token: &str, now: SystemTime) -> Facts {
        let seconds = (Time::from(now).as_millis() / 1000).to_string();
        let more = [("jwt", token), ("token", token), ("signature", token), ("timestamp", &seconds)];
        self.facts
            .clone()
            .into_iter()
            .chain(more.map(|(name, value)| (name.to_owned(), value.to_owned())))
            .collect()
    }

    /// The headers, if they are all that signing adds and are the same for every request. No signer is needed then.
    pub fn fixed_headers(&self) -> Result<Option<Vec<(HeaderName, HeaderValue)>>, Problem> {
        self.scheme.is_fixed().then(|| self.headers(&self.facts)).transpose()
    }

    fn headers(&self, facts: &Facts) -> Result<Vec<(HeaderName, HeaderValue)>, Problem> {
        let values = self.values(facts);
        let basic = self.scheme.basic.iter().map(|pair| {
            (
                AUTHORIZATION,
                pair.text(&values).map(|pair| format!("Basic {}", BASE64.encode(pair.as_bytes()))),
            )
        });
        let all = self
            .scheme
            .headers
            .iter()
            .map(|(name, value)| (name.clone(), value.header(&values)))
            .chain(basic);
        all.map(|(name, value)| Ok((name, sensitive(&value.or(Err(UNFIT))?)?))).collect()
    }

    pub fn header_names(&self) -> impl Iterator<Item = HeaderName> {
        let has_authorization = self.scheme.basic.is_some() || self.scheme.sigv4.is_some();
        self.scheme
            .headers
            .iter()
            .map(|(name, _)| name.clone())
            .chain(has_authorization.then_some(AUTHORIZATION))
    }

    /// `None` unless the profile has a JWT.
    pub fn mint(&self) -> Option<Result<String, Problem>> {
        Some(jwt::mint(self.scheme.jwt.as_ref()?, self.jwt_key.as_ref()?, &self.values(&self.facts)))
    }

    pub fn login_request(&self, login: &Login, build: &Build<'_>, jwt: &str) -> Result<Request, Problem> {
        let facts = self.facts_with(jwt, SystemTime::now());
        build(&login.endpoint, &self.values(&facts))
            .map_err(|invalid| format!("cannot log in: its request {}", invalid.problem))
    }

    pub fn sign(&self, request: &Request, token: &str, signed: &mut Signed) -> Result<(), Problem> {
        let now = SystemTime::now();
        let mut facts = self.facts_with(token, now);
        if let Some((written, key)) = self.scheme.hmac.as_ref().zip(self.hmac_key.as_ref()) {
            facts.extend(hmac::parts_of(request));
            let message = written
                .message
                .text(&self.values(&facts))
                .or(Err("signs a header that the request lacks"))?;
            facts.insert("signature".into(), hmac::sign(written, key, &message));
        }
        signed.url = self.url(request, &self.values(&facts))?;
        signed.headers.extend(self.headers(&facts)?);
        self.scheme
            .sigv4
            .iter()
            .try_for_each(|written| sigv4::sign(written, &self.facts, request, now, signed))
    }

    pub fn masked_url(&self, request: &Request) -> String {
        let facts = self
            .facts_with("", SystemTime::now())
            .into_keys()
            .map(|name| (name, STAND_IN.to_owned()))
            .collect();
        let url = self.url(request, &Values { secret: STAND_IN, ..self.values(&facts) });
        url.as_ref().unwrap_or(&request.url).as_str().replace(STAND_IN, MASK)
    }

    /// The URL with the profile's prefix and query secrets. A provider's link to a next page may have them already,
    /// so neither is added twice.
    fn url(&self, request: &Request, values: &Values<'_>) -> Result<Url, Problem> {
        let (mut url, unfit) = (request.url.clone(), "has a secret that cannot go into a URL");
        if let Some(prefix) = self.scheme.prefix.as_ref().filter(|_| request.endpoint.origin.is_none()) {
            let prefix = [&self.base_path, &*prefix.url(values).or(Err(unfit))?].concat();
            if !url.path().starts_with(&format!("{prefix}/")) {
                let rest =
                    request.url[Position::BeforePath..Position::AfterPath].strip_prefix(&self.base_path);
                url.set_path(
                    &[&prefix, rest.ok_or("was led outside base_url, where its secret does not go")?]
                        .concat(),
                );
            }
        }
        for (name, value) in &self.scheme.query {
            set_param(&mut url, name, &value.text(values).or(Err(unfit))?);
        }
        Ok(url)
    }
}

//! Builds an intent's create request and its contract from a profile. Sends nothing.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use pubtx_contract::{
    Adapter, Contract, Intent, Invalid, Json, Key, KeyPromise, LookupPromise, Prepared, Terms, fingerprint,
};
use secrecy::ExposeSecret;
use url::Url;

use crate::auth::{Credential, TokenCache};
use crate::job::Job;
use crate::profile::{KeyScope, Operation, ParamKind};
use crate::shared_scan::SharedScans;
use crate::template::{Template, Values, add_query};
use crate::{Provider, Secret, body};

/// One account at a provider.
pub struct HttpAdapter(Arc<Account>);

pub(crate) struct Account {
    pub provider: Arc<Provider>,
    /// What a read-back must show as the resource's account.
    pub id: String,
    secret: Secret,
    pub tokens: Option<TokenCache>,
    pub scans: SharedScans,
}

impl HttpAdapter {
    pub fn new(provider: Arc<Provider>, account_id: &str, secret: Option<Secret>) -> Result<Self, String> {
        let auth = provider.profile.auth.as_ref();
        if auth.is_some() && secret.is_none() {
            return Err("the profile authenticates, so the account needs a secret".into());
        }
        let secret = secret.unwrap_or_else(|| Secret::fixed(""));
        Credential::new(auth, account_id, secret.current().expose_secret())
            .map_err(|problem| format!("the account {problem}"))?;
        let scope = auth.and_then(|auth| auth.oauth2.as_ref()?.scope.clone());
        let tokens = provider.token_url.clone().map(|url| TokenCache::new(url, scope));
        Ok(Self(Arc::new(Account {
            provider,
            id: account_id.to_owned(),
            secret,
            tokens,
            scans: SharedScans::default(),
        })))
    }
}

pub(crate) struct CreateRequest {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Adapter for HttpAdapter {
    fn prepare(&self, intent: &Intent, key: Key, payload: Json) -> Result<Box<dyn Prepared>, Invalid> {
        let (account, provider) = (&self.0, &self.0.provider);
        let (operation, params) = provider.operations.get(&intent.operation).ok_or_else(|| {
            Invalid::new(
                "operation",
                format!(
                    "{:?} is not one of this provider's: {}",
                    intent.operation,
                    provider.profile.operation_names()
                ),
            )
        })?;
        check_params(operation, params, &intent.params)?;
        let key = operation.spell(key);
        let values = Values { params: &intent.params, key: &key, account: &account.id, ..Values::NONE };
        let sent = body::complete(operation, payload, &values)?;
        let values = Values { payload: &sent, ..values };
        check_reads(provider, operation, &values)?;

        let mut read_headers = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static("application/json"))]);
        add_headers(&mut read_headers, &provider.profile.headers, &values)?;
        let create = CreateRequest::new(provider, operation, read_headers.clone(), &values)?;
        let secret = account.secret.current();
        let credential = Credential::new(provider.profile.auth.as_ref(), &account.id, secret.expose_secret());
        let credential = credential.map_err(|problem| Invalid::new("target_account", problem))?;
        let contract = contract(account, operation, &create, key, secret.expose_secret());
        let (account, operation, params) = (account.clone(), operation.clone(), intent.params.clone());
        Ok(Box::new(Job {
            account,
            operation,
            params,
            sent,
            contract,
            create,
            read_headers,
            secret,
            credential,
        }))
    }
}

fn check_params(
    operation: &Operation,
    needed: &[String],
    given: &BTreeMap<String, String>,
) -> Result<(), Invalid> {
    let invalid = |name: &str, problem: &str| Err(Invalid::new(format!("params.{name}"), problem));
    if let Some(name) = needed.iter().find(|name| given.get(*name).is_none_or(String::is_empty)) {
        return invalid(name, "is required");
    }
    for (name, value) in given {
        match operation.params.get(name) {
            _ if !needed.contains(name) => {
                return invalid(
                    name,
                    &format!("is not used by this operation, which takes [{}]", needed.join(", ")),
                );
            }
            Some(ParamKind::Number) if !value.bytes().all(|byte| byte.is_ascii_digit()) => {
                return invalid(name, "must be a number");
            }
            Some(ParamKind::Name)
                if !value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) =>
            {
                return invalid(name, "may hold only letters, digits, -, _ and .");
            }
            _ => {}
        }
    }
    Ok(())
}

/// What could never be looked up or read back is refused before it is sent.
fn check_reads(provider: &Provider, operation: &Operation, values: &Values<'_>) -> Result<(), Invalid> {
    let searches = operation
        .unique
        .iter()
        .map(|unique| &unique.path)
        .chain(operation.lookup.iter().map(|lookup| &lookup.path));
    for path in searches {
        provider.url(&path.url(values)?)?;
    }
    operation.poll.iter().try_for_each(|poll| poll.path.check_known(values))?;
    let Some(read_back) = &operation.read_back else { return Ok(()) };
    read_back.path.check_known(values)?;
    read_back.then.iter().try_for_each(|step| step.path.check_known(values))?;
    read_back.require.values().try_for_each(|wanted| wanted.fill(values).map(drop))
}

fn add_headers(
    headers: &mut HeaderMap,
    templates: &BTreeMap<String, Template>,
    values: &Values<'_>,
) -> Result<(), Invalid> {
    templates.iter().try_for_each(|(name, value)| add_header(headers, name, value.header(values)?))
}

fn add_header(headers: &mut HeaderMap, name: &str, value: String) -> Result<(), Invalid> {
    let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
    let (name, value) =
        header.ok_or_else(|| Invalid::new("params", format!("do not fit the header {name}")))?;
    headers.insert(name, value);
    Ok(())
}

impl CreateRequest {
    fn new(
        provider: &Provider,
        operation: &Operation,
        mut headers: HeaderMap,
        values: &Values<'_>,
    ) -> Result<Self, Invalid> {
        let create = &operation.create;
        let (body, content_type) = body::encode(create.encoding, values.payload)?;
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        add_headers(&mut headers, &create.headers, values)?;
        let mut path = create.path.url(values)?;
        if let Some(key) = &operation.key {
            if let Some(name) = &key.query {
                add_query(&mut path, name, values.key);
            }
            if let Some(name) = &key.header {
                let quote = if key.quoted { "\"" } else { "" };
                add_header(&mut headers, name, [quote, values.key, quote].concat())?;
            }
        }
        let method = create.method.parse().unwrap_or(Method::POST);
        Ok(Self { method, url: provider.url(&path)?, headers, body: body.into() })
    }
}

fn contract(
    account: &Account,
    operation: &Operation,
    create: &CreateRequest,
    key: String,
    secret: &str,
) -> Contract {
    let provenance = &account.provider.profile.provenance;
    let (settle, lag) =
        (operation.create.settle.map(|settle| settle.0), operation.lag().map(|lag| lag.map(|lag| lag.0)));
    let window = operation.key.as_ref().and_then(|key| key.window).map(|window| window.0);
    let bounds = [settle, lag.flatten(), window].map(|bound| bound.unwrap_or(-1).to_be_bytes());
    let (mechanism, written) = (operation.mechanism.to_be_bytes(), operation.written.to_be_bytes());

    // The ledger keeps this fingerprint across upgrades, so its parts are permanent.
    let mut headers: Vec<_> =
        create.headers.iter().map(|(name, value)| [name.as_str().as_bytes(), value.as_bytes()]).collect();
    headers.sort_unstable();
    let fixed = [
        create.method.as_str().as_bytes(),
        create.url.as_str().as_bytes(),
        account.id.as_bytes(),
        key.as_bytes(),
        &create.body,
        &mechanism,
    ];
    let request =
        fingerprint(fixed.into_iter().chain([bounds.as_flattened()]).chain(headers.into_iter().flatten()));
    Contract {
        timeout: operation.create.timeout.0,
        settle,
        key: operation.key.as_ref().map(|key| KeyPromise {
            window,
            concurrent_safe: key.concurrent_safe,
            account_scoped: key.scope == KeyScope::Account,
        }),
        lookup: lag.map(|lag| LookupPromise { lag }),
        unique_name: operation.unique.is_some(),
        read_back: operation.read_back.is_some(),
        request,
        // Salted, and cut to 40 bits: enough to see a change, too little to confirm a guess at a long secret.
        credential: fingerprint([key.as_bytes(), secret.as_bytes()]) >> 24,
        terms: Arc::new(Terms {
            method: operation.method(),
            key,
            source: provenance.source.clone(),
            expires_at: provenance.expires_at(),
            version: fingerprint([&written, bounds.as_flattened()]),
        }),
    }
}

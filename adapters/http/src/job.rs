//! One intent's requests, and what they have in common.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use http::{HeaderMap, Method};
use pubtx_contract::{
    Answer, Call, Contract, Json, Miss, Polled, Prepared, Preview, Purpose, ReadBack, Scan, Search, duration,
    is_usable_id,
};
use secrecy::SecretString;
use url::Url;

use crate::adapter::{Account, CreateRequest};
use crate::auth::Credential;
use crate::profile::Operation;
use crate::response::Response;
use crate::template::{Template, Values};
use crate::transport::{Request, TOO_LARGE};

pub(crate) struct Job {
    pub account: Arc<Account>,
    pub operation: Arc<Operation>,
    pub params: BTreeMap<String, String>,
    /// The payload with all that the profile adds.
    pub sent: Json,
    pub contract: Contract,
    pub create: CreateRequest,
    pub read_headers: HeaderMap,
    /// Fixed now, so that the credential that is sent is the one that the attempt records.
    pub secret: Arc<SecretString>,
    pub credential: Credential,
}

impl Job {
    pub fn values(&self) -> Values<'_> {
        Values {
            params: &self.params,
            key: &self.contract.terms.key,
            account: &self.account.id,
            payload: &self.sent,
            ..Values::NONE
        }
    }

    /// The credential for a request that has to end by `deadline`.
    pub async fn authorize(&self, deadline: Instant, call: &dyn Call) -> Result<Cow<'_, Credential>, Answer> {
        let Some(tokens) = &self.account.tokens else { return Ok(Cow::Borrowed(&self.credential)) };
        tokens
            .bearer((&self.secret, &self.credential), &self.account.provider.transport, deadline, call)
            .await
            .map(Cow::Owned)
    }

    /// An echoed secret is no id.
    pub fn usable(id: Option<String>, credential: &Credential) -> Option<String> {
        id.filter(|id| is_usable_id(id) && !credential.scrubber.finds(id))
    }

    pub fn read_url(&self, path: &Template, values: &Values<'_>) -> Result<Url, Miss> {
        path.url(values)
            .and_then(|path| self.account.provider.url(&path))
            .map_err(|invalid| Miss::new(invalid.to_string()))
    }

    /// One GET, whatever its status.
    pub async fn get(
        &self,
        purpose: Purpose,
        path: &Template,
        url: Url,
        call: &dyn Call,
    ) -> Result<(Response, Cow<'_, Credential>), Miss> {
        call.turn().await;
        let deadline = Instant::now() + duration(self.contract.timeout);
        let credential = self
            .authorize(deadline, call)
            .await
            .map_err(|answer| Miss { outage: true, ..Miss::new(answer.detail) })?;
        let mut headers = self.read_headers.clone();
        headers.extend(credential.header.clone());
        let (template, is_url_private) = (path.source(), path.shows_content());
        let request = Request {
            purpose,
            method: Method::GET,
            url,
            template,
            is_url_private,
            headers,
            body: None,
            deadline,
        };
        let response = self.account.provider.transport.send(request, &credential.scrubber, call).await;
        let response = response
            .map_err(|failure| Miss { outage: failure.kind != TOO_LARGE, ..Miss::new(failure.detail) })?;
        if let (401, Some(tokens)) = (response.status, &self.account.tokens) {
            tokens.forget(&credential).await;
        }
        Ok((response, credential))
    }

    /// A response that says to come back later.
    pub fn not_yet(&self, response: &Response, detail: &str, call: &dyn Call) -> Miss {
        Miss { unfinished: response.is_success(), ..self.miss(response, detail, call) }
    }

    /// Why a response is of no use to a read: its status, or else `problem`.
    pub fn miss(&self, response: &Response, problem: &str, call: &dyn Call) -> Miss {
        Miss {
            detail: if response.is_success() {
                problem.to_owned()
            } else {
                format!("the provider answered {}", response.status)
            },
            retry_after: response.retry_after(&self.account.provider.profile.retry_after, call.now()),
            outage: response.status >= 500,
            unfinished: false,
        }
    }
}

#[async_trait]
impl Prepared for Job {
    fn contract(&self) -> &Contract {
        &self.contract
    }

    fn preview(&self) -> Preview {
        let CreateRequest { method, url, headers, body } = &self.create;
        let headers = headers
            .iter()
            .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned()));
        let headers = headers.chain(self.credential.masked()).collect();
        Preview {
            method: method.to_string(),
            url: url.to_string(),
            headers,
            body: String::from_utf8_lossy(body).into_owned(),
        }
    }

    async fn create(&self, deadline: Instant, call: &dyn Call) -> Answer {
        self.send(deadline, call).await.unwrap_or_else(|unsent| unsent)
    }

    async fn read_back(&self, resource_id: &str, call: &dyn Call) -> ReadBack {
        self.read(resource_id, call).await.map_or_else(ReadBack::Unavailable, ReadBack::Read)
    }

    async fn look_up(&self, search: Search, call: &dyn Call) -> Scan {
        self.search(search, call).await
    }

    async fn poll(&self, handle: &str, call: &dyn Call) -> Polled {
        self.ask_after(handle, call).await.unwrap_or_else(Polled::Pending)
    }
}

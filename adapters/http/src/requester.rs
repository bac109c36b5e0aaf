//! What all of one intent's requests have in common: the account, the credential, and one way to read.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use pubtx_contract::{
    Call, Class, File, Identified, Invalid, Json, Miss, NoToken, SecretOwner, Span, Time, fingerprint,
};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::account::Account;
use crate::credential::Credential;
use crate::profile::{Marker, MarkerForm, Operation, Removal};
use crate::request::{Direction, Endpoint, Request, Transfer};
use crate::response::Response;
use crate::template::Values;
use crate::token_cache::TokenSource;
use crate::transport::{Failure, FailureKind};

#[derive(Clone)]
pub(crate) struct Requester {
    pub account: Arc<Account>,
    pub operation: Arc<Operation>,
    pub params: BTreeMap<String, String>,
    pub key: String,
    /// What the marker shows on a resource of ours: the key, or else its name.
    pub mark: String,
    pub files: BTreeMap<String, File>,
    /// The fields of the payload that the profile's placeholders name.
    pub named_fields: Json,
    /// The id, if the client chooses it, and otherwise empty.
    pub chosen_id: String,
    /// Fixed now, so that the credential that is sent is the one that the attempt records.
    pub secret: Arc<SecretString>,
    /// Why there is none. Nothing is sent or read then.
    pub missing_secret: Option<String>,
    pub credential: Arc<Credential>,
}

/// The response to a read, with what it takes to quote it.
pub(crate) struct Reply<'a> {
    pub response: Response,
    pub credential: Cow<'a, Credential>,
    pub url: Url,
    /// When it came, on the ledger's clock.
    pub at: Time,
    requester: &'a Requester,
    endpoint: Arc<Endpoint>,
    is_url_private: bool,
    /// It carried the credential, and no token that may merely be stale.
    may_blame_secret: bool,
}

impl Requester {
    pub fn values(&self) -> Values<'_> {
        Values {
            params: &self.params,
            key: &self.key,
            account: &self.account.id,
            payload: &self.named_fields,
            files: &self.files,
            id: &self.chosen_id,
            ..Values::NONE
        }
    }

    pub fn with_param(&self, (name, value): (String, String)) -> Self {
        let mut requester = self.clone();
        requester.params.insert(name, value);
        requester
    }

    /// Keeps what its reads need of the create's payload.
    pub fn remember(&mut self, sent: &Json) -> Result<(), Invalid> {
        self.named_fields = crate::payload::pick(sent, &self.operation.named_fields);
        if let Some(Marker { form: MarkerForm::Name(name), .. }) = &self.operation.marker {
            self.mark = crate::names::as_name(&name.text(&Values { payload: sent, ..self.values() })?);
        }
        Ok(())
    }

    /// It is stored, so it is salted and cut to 40 bits: enough to see that the secret has changed, and too
    /// little to confirm a guess at a long one.
    pub fn credential_fingerprint(&self) -> u64 {
        fingerprint([self.key.as_bytes(), self.secret.expose_secret().as_bytes()]) >> 24
    }

    /// The credential for a request that has to end by `deadline`.
    pub async fn authorize(
        &self,
        deadline: Instant,
        call: &dyn Call,
    ) -> Result<Cow<'_, Credential>, NoToken> {
        let provider = &self.account.provider;
        if let Some(problem) = &self.missing_secret {
            return Err(NoToken::Refused(problem.clone()));
        }
        if !self.credential.needs_token() {
            return self
                .credential
                .with_fresh_jwt()
                .map_err(|problem| NoToken::Refused(format!("the account {problem}")));
        }
        let grant = TokenSource { provider, secret: &self.secret, credential: &self.credential };
        let bearer = Box::pin(self.account.token.bearer(grant, deadline, call)).await;
        if let Err(NoToken::Revoked(detail)) = &bearer {
            call.secret_refused(detail).await;
        }
        bearer.map(Cow::Owned)
    }

    pub fn secret_owner(&self) -> SecretOwner {
        if let Some(problem) = &self.missing_secret {
            return SecretOwner::Missing(problem.clone());
        }
        let whoami = self.account.provider.profile.whoami.as_ref();
        whoami.map_or(SecretOwner::Assumed, |_| self.account.owners.of(&self.secret))
    }

    pub async fn identify(&self, call: &dyn Call) -> Identified {
        let whoami = self
            .account
            .provider
            .profile
            .whoami
            .as_ref()
            .ok_or_else(|| Miss::new("the profile has no whoami"))?;
        let ask = async {
            let reply = self.read(self.request(&whoami.endpoint, &self.values())?, call).await?;

            let owner = reply
                .response
                .at(&whoami.account)
                .and_then(Json::scalar)
                .filter(|_| reply.response.is_whole());
            let owner = reply.credential.usable_id(owner.map(str::to_owned));
            if owner.is_some() {
                return Ok(owner);
            }
            let miss = reply.miss(&format!("it names no account at {:?}", &*whoami.account));
            // A 403 is of this one right, and says nothing against the secret.
            let is_declined = !miss.outage
                && !miss.is_rate_limit
                && (reply.response.status == 403 || !self.is_unauthorized(&reply.response));
            if whoami.is_optional && is_declined { Ok(None) } else { Err(miss) }
        };
        self.account.owners.identify(&self.secret, ask).await
    }

    /// Drops a fetched token that this response refuses, however the provider words that. Says whether the
    /// refusal may be of that token alone: only a fresh one's says that the account itself is refused.
    pub async fn heed_refusal(&self, response: &Response, credential: &Credential, call: &dyn Call) -> bool {
        let is_refused = match response.status {
            // A refresh can cost the grant, and gives no more rights.
            403 => !self.is_rate_limit(response) && !self.account.provider.uses_refresh_tokens(),
            _ => self.is_unauthorized(response),
        };
        if is_refused {
            self.account.token.forget(credential);
        }
        // Any other status may be about one place or one right, where the secret itself is sound.
        if response.status == 401 && !credential.is_cached {
            call.secret_refused("the provider answered 401").await;
        }
        is_refused && credential.is_cached
    }

    /// What the create's rules make of a response.
    pub fn meaning_of(&self, response: &Response) -> Option<Class> {
        self.operation.create.rules.iter().find(|rule| response.matches(&rule.when)).map(|rule| rule.means)
    }

    /// The operation's removal, if by its conditions the response says that the resource is gone.
    pub fn removal_shown_by(&self, response: &Response) -> Option<&Removal> {
        let removal = self.operation.removal.as_ref()?;
        removal.gone.iter().any(|gone| response.is_providers_own(gone)).then_some(removal)
    }

    /// Some providers put their errors in a success.
    pub fn is_error(&self, response: &Response) -> bool {
        !response.is_whole() || self.meaning_of(response).is_some_and(|class| class != Class::Accepted)
    }

    /// A 404 may be how a provider refuses a create, but to a read it says no more than "not there".
    fn is_unauthorized(&self, response: &Response) -> bool {
        let meaning = self.meaning_of(response);
        response.status == 401 || (meaning == Some(Class::Unauthorized) && response.status != 404)
    }

    pub fn is_rate_limit(&self, response: &Response) -> bool {
        response.status == 429 || self.meaning_of(response) == Some(Class::Throttled)
    }

    pub fn request(&self, endpoint: &Arc<Endpoint>, values: &Values<'_>) -> Result<Request, Invalid> {
        self.account.provider.request(endpoint, values)
    }

    /// How long a request may take that moves this many bytes of files.
    pub fn time_for(&self, bytes: u64) -> Span {
        self.operation.create.timeout
            + Span::from_seconds_f64(bytes as f64 / self.operation.create.min_rate as f64).bounded()
    }

    /// Signs and sends a read, whatever its status turns out to be.
    pub async fn read(&self, request: Request, call: &dyn Call) -> Result<Reply<'_>, Miss> {
        call.await_rate_limit().await;
        let size = if let Some(Transfer { direction: Direction::Down { size, .. }, .. }) = request.transfer {
            size
        } else {
            0
        };
        let deadline = Instant::now() + self.time_for(size).to_std();
        let credential = self.authorize(deadline, call).await.map_err(|no_token| match no_token {
            NoToken::Refused(detail) | NoToken::Revoked(detail) => {
                Miss { is_unauthorized: true, ..Miss::new(detail) }
            }
            NoToken::Unavailable(detail) => Miss { outage: true, ..Miss::new(detail) },
            NoToken::Throttled(detail, wait) => {
                Miss { outage: true, retry_after: Some(wait), ..Miss::new(detail) }
            }
        })?;
        let (url, is_url_private, is_signed) =
            (request.shown_url(), request.is_url_private(), !request.is_anonymous);

        let endpoint = request.endpoint.clone();
        let response =
            self.account.provider.send(&credential, request, (deadline, &self.account.room), call).await;
        let response = match response {
            Ok(response) => response,
            // These say enough without their bodies.
            Err(Failure { head: Some(head), .. }) if matches!(head.status, 401 | 429 | 500..) => *head,
            Err(failure) => {
                return Err(Miss {
                    outage: failure.kind != FailureKind::ResponseTooLarge,
                    retry_after: failure
                        .head
                        .and_then(|head| self.account.provider.retry_after(&head, call.now())),
                    ..Miss::new(failure.detail)
                });
            }
        };

        let may_blame_secret = is_signed && !self.heed_refusal(&response, &credential, call).await;
        Ok(Reply {
            response,
            credential,
            url,
            at: call.now(),
            requester: self,
            endpoint,
            is_url_private,
            may_blame_secret,
        })
    }
}

impl Reply<'_> {
    /// A response that says to come back later.
    pub fn not_yet(&self, problem: &str) -> Miss {
        Miss { unfinished: self.response.is_success(), ..self.miss(problem) }
    }

    /// Why the response is of no use: its status, its format, or else `problem`.
    pub fn miss(&self, problem: &str) -> Miss {
        let (response, requester, scrubber) = (&self.response, self.requester, &self.credential.scrubber);
        let asked = format!("{} {}", self.endpoint.method, scrubber.clean(self.url.as_str()));
        let outcome = match (response.is_success(), &response.json) {
            (false, _) => format!("answered {}", response.status),
            (true, None) => format!(
                "answered {}, but not with {}",
                response.status,
                if self.endpoint.speaks_xml { "XML" } else { "JSON" }
            ),
            _ if response.is_partial => format!("answered {}, but with errors", response.status),
            (true, Some(_)) => format!("answered {}, but {problem}", response.status),
        };
        let words = response.quote(scrubber);
        let (detail, quote) = if self.is_url_private {
            (format!("the provider {outcome}"), format!("{words} (to {asked})"))
        } else {
            (format!("{asked} {outcome}"), words)
        };
        Miss {
            detail,
            quote,
            retry_after: requester.account.provider.retry_after(response, self.at),
            outage: response.status >= 500,
            is_rate_limit: requester.is_rate_limit(response),
            is_unauthorized: requester.is_unauthorized(response) && self.may_blame_secret,
            unfinished: false,
        }
    }
}

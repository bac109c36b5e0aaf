//! The create request, what its response means, and polling after a 202.

use std::time::Instant;

use pubtx_contract::{Answer, Call, Class, Format, Miss, NoToken, Polled};

use crate::credential::Credential;
use crate::outputs::outputs;
use crate::profile::IdSource;
use crate::request::Request;
use crate::requester::Requester;
use crate::response::Response;
use crate::template::Values;
use crate::transport::{Failure, FailureKind};

/// Makes the reads that a create needs, in at most half of its time. If they fail, it is not sent.
pub(crate) async fn before_send<T>(
    deadline: Instant,
    reads: impl Future<Output = Result<T, Miss>>,
) -> Result<T, Answer> {
    let late = || Err(Miss::new("a read that it needs gave no answer in time"));
    let time = deadline.saturating_duration_since(Instant::now()) / 2;
    tokio::time::timeout(time, reads).await.unwrap_or_else(|_| late()).map_err(|miss| Answer {
        retry_after: miss.retry_after,
        is_rate_limit: miss.is_rate_limit,
        ..Answer::silent(if miss.is_unauthorized { Class::Unauthorized } else { Class::NotSent }, miss.detail)
    })
}

impl Requester {
    /// `is_gone`: it withdraws what a read has just shown to be gone, so an answer that agrees is a success.
    pub async fn create(
        &self,
        request: &Request,
        is_gone: bool,
        deadline: Instant,
        call: &dyn Call,
    ) -> Answer {
        // Fetching a token may not use up the create's own time.
        let token_deadline = deadline.min(Instant::now() + (self.operation.create.timeout / 2).to_std());
        let credential = match self.authorize(token_deadline, call).await {
            Ok(_) if Instant::now() >= deadline => {
                return Answer::silent(Class::NotSent, "its deadline passed before it could be sent");
            }
            Ok(credential) => credential,
            Err(NoToken::Refused(detail) | NoToken::Revoked(detail)) => {
                return Answer::silent(Class::Unauthorized, detail);
            }
            Err(NoToken::Unavailable(detail)) => return Answer::silent(Class::NotSent, detail),
            Err(NoToken::Throttled(detail, wait)) => {
                return Answer { retry_after: Some(wait), ..Answer::silent(Class::NotSent, detail) };
            }
        };
        let response = match self
            .account
            .provider
            .send(&credential, request.clone(), (deadline, &self.account.room), call)
            .await
        {
            Ok(response) => response,
            Err(failure)
                if matches!(
                    failure.kind,
                    FailureKind::Connect | FailureKind::FileLost | FailureKind::FileStoreDown
                ) =>
            {
                return Answer {
                    lacks_file: failure.kind == FailureKind::FileLost,
                    ..Answer::silent(Class::NotSent, failure.detail)
                };
            }
            // The status marks its words as content.
            Err(failure) if failure.kind == FailureKind::Declined => {
                return Answer { status: 503, ..Answer::silent(Class::NotSent, failure.detail) };
            }
            Err(Failure { head: Some(head), detail, .. }) if !self.is_plain_without_body(request, &head) => {
                return Answer {
                    status: head.status,
                    retry_after: self.account.provider.retry_after(&head, call.now()),
                    is_rate_limit: head.status == 429,
                    ..Answer::silent(Class::Unknown, detail)
                };
            }
            Err(Failure { head: Some(head), .. }) => *head,
            Err(failure) => return Answer::silent(Class::Unknown, failure.detail),
        };
        let mut answer = self.classify(request, &response, &credential, call);
        if is_gone && self.says_gone(&response) {
            answer.class = Class::Accepted;
        }
        if !request.is_anonymous
            && self.heed_refusal(&response, &credential, call).await
            && answer.class == Class::Unauthorized
        {
            answer.class = Class::Throttled;
        }
        answer
    }

    /// Whether a response means the same whatever its lost body said. A success must also have named its resource.
    fn is_plain_without_body(&self, request: &Request, head: &Response) -> bool {
        let create = &self.operation.create;
        let for_status = create
            .rules
            .iter()
            .filter(|rule| rule.when.status.is_empty() || rule.when.status.contains(&head.status));
        let mut undecided = for_status
            .take_while(|rule| !head.matches(&rule.when))
            .filter(|rule| rule.when.pointers().next().is_some());
        let class =
            self.meaning_of(head).unwrap_or(if head.is_success() { Class::Accepted } else { Class::Unknown });
        let has_id = matches!(&create.id, Some(id @ IdSource::Header(_)) if head.id(id, &request.url, &self.values()).is_some());
        class != Class::Unknown
            && undecided.all(|rule| rule.means == class)
            && (class != Class::Accepted || has_id)
    }

    /// `gone` describes the answer to a read, and a withdrawal's own may differ from that.
    fn says_gone(&self, response: &Response) -> bool {
        self.removal_shown_by(response).is_some()
            || (matches!(response.status, 404 | 410) && response.format() == Format::Providers)
    }

    /// With no rule that matches, 2xx is accepted and all else is unknown. So is a success with GraphQL errors,
    /// unless it shows an id.
    fn classify(
        &self,
        request: &Request,
        response: &Response,
        credential: &Credential,
        call: &dyn Call,
    ) -> Answer {
        let (create, is_chosen) = (&self.operation.create, !self.chosen_id.is_empty());
        let id = |source| credential.usable_id(response.id(source, &request.url, &self.values()));
        let is_made = response.is_whole()
            || (response.is_success() && !is_chosen && create.id.as_ref().and_then(id).is_some());
        // An error beside the new resource's id is of something else, such as a field that could not be read.
        let is_outweighed = |class| {
            is_made
                && response.is_partial
                && matches!(class, Class::Rejected | Class::Throttled | Class::Unauthorized)
        };
        let rule =
            create.rules.iter().position(|rule| response.matches(&rule.when) && !is_outweighed(rule.means));
        let class = rule.map_or(if is_made { Class::Accepted } else { Class::Unknown }, |place| {
            create.rules[place].means
        });
        call.narrate(&|| match rule {
            Some(place) => format!("rule {} matches: {}", place + 1, class.name()),
            None => format!("no rule matches: {}", class.name()),
        });
        let mut answer = Answer { class, status: response.status, ..Answer::default() };
        let wait = || self.account.provider.retry_after(response, call.now());
        match &self.operation.poll {
            _ if class != Class::Accepted => {
                answer.retry_after = wait();
                answer.is_rate_limit = self.is_rate_limit(response);
                // A little more, since the two clocks differ.
                let quota = create.quota_period.zip(answer.retry_after);
                answer.is_own_quota =
                    class == Class::Throttled && quota.is_some_and(|(period, wait)| wait <= period * 11 / 10);
            }
            Some(poll) if response.matches(&poll.when) => {
                answer.handle = id(&poll.handle);
                answer.retry_after = wait();
            }
            // A proxy's page names nothing, though we know what the name would be.
            _ if is_chosen && self.format_of(response) == Format::Foreign => {}
            _ => answer.resource_id = self.operation.create.id.as_ref().and_then(id),
        }
        if let Some(body) =
            response.json.as_ref().filter(|_| class == Class::Accepted && self.operation.read_back.is_none())
        {
            answer.outputs = outputs(
                &self.operation,
                &Values {
                    read: body,
                    id: answer.resource_id.as_deref().unwrap_or_default(),
                    ..self.values()
                },
                &credential.scrubber,
            );
        }
        if answer.resource_id.is_none() && answer.handle.is_none() {
            answer.format = self.format_of(response);
            answer.detail = response.quote(&credential.scrubber);
        }
        answer
    }

    /// What the profile itself foresees is the provider's, whatever it looks like.
    fn format_of(&self, response: &Response) -> Format {
        let create = &self.operation.create;
        let is_foreseen = create.rules.iter().find(|rule| response.matches(&rule.when)).is_some_and(|rule| {
            rule.when.looks_past_status() || (rule.means == Class::Unknown && !response.is_success())
        });
        let expects_no_body = response.is_success()
            && (create.id.is_none() || !self.chosen_id.is_empty())
            && self.operation.poll.is_none();
        if is_foreseen || (expects_no_body && !response.is_markup()) {
            Format::Providers
        } else {
            response.format()
        }
    }

    pub async fn poll(&self, handle: &str, call: &dyn Call) -> Result<Polled, Miss> {
        let poll = self.operation.poll.as_ref().ok_or_else(|| Miss::new("the profile no longer polls"))?;
        let values = Values { id: handle, ..self.values() };
        let reply = self.read(self.request(&poll.endpoint, &values)?, call).await?;
        if poll.failed.as_ref().is_some_and(|failed| reply.response.is_providers_own(failed)) {
            return Ok(Polled::Failed);
        }
        if !reply.response.matches(&poll.done) || reply.response.is_partial {
            return Err(reply.not_yet("it is not finished yet"));
        }
        let resource_id = reply.credential.usable_id(reply.response.id(&poll.id, &reply.url, &values));
        Ok(Polled::Done {
            resource_id: resource_id.ok_or_else(|| reply.miss("it finished with no usable id"))?,
        })
    }
}

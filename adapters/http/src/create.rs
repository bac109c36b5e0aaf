//! The create request, what its response means, and polling after a 202.

use std::time::Instant;

use pubtx_contract::{Answer, Call, Class, Miss, Polled, Purpose, duration};

use crate::auth::Credential;
use crate::job::Job;
use crate::response::{Response, cut};
use crate::template::Values;
use crate::transport::Request;

const MAX_DETAIL_BYTES: usize = 300;

impl Job {
    /// Fails with the answer for a request that never left.
    pub async fn send(&self, deadline: Instant, call: &dyn Call) -> Result<Answer, Answer> {
        // Fetching a token may not use up the create's own time.
        let token_deadline = deadline.min(Instant::now() + duration(self.contract.timeout / 2));
        let credential = self.authorize(token_deadline, call).await?;
        if Instant::now() >= deadline {
            return Err(Answer::silent(Class::NotSent, "its deadline passed before it could be sent"));
        }
        let mut headers = self.create.headers.clone();
        headers.extend(credential.header.clone());
        let path = &self.operation.create.path;
        let request = Request {
            purpose: Purpose::Create,
            method: self.create.method.clone(),
            url: self.create.url.clone(),
            template: path.source(),
            is_url_private: path.shows_content(),
            headers,
            body: Some(self.create.body.clone()),
            deadline,
        };
        let mut answer = match self.account.provider.transport.send(request, &credential.scrubber, call).await
        {
            Ok(response) => self.classify(&response, &credential, call),
            Err(failure) if failure.may_have_arrived => Answer::silent(Class::Unknown, failure.detail),
            Err(failure) => return Err(Answer::silent(Class::NotSent, failure.detail)),
        };
        if let (401, Some(tokens)) = (answer.status, &self.account.tokens) {
            tokens.forget(&credential).await;
            // Only a fresh token's refusal says that the account itself is refused.
            if answer.class == Class::Unauthorized && credential.is_cached {
                answer.class = Class::Throttled;
            }
        }
        Ok(answer)
    }

    /// The first rule that matches wins. With none, 2xx is accepted and all else is unknown.
    fn classify(&self, response: &Response, credential: &Credential, call: &dyn Call) -> Answer {
        let operation = &self.operation;
        let ruled =
            operation.create.rules.iter().find(|rule| response.matches(rule)).and_then(|rule| rule.means);
        let class = ruled.unwrap_or(if response.is_success() { Class::Accepted } else { Class::Unknown });
        let mut answer = Answer { class, status: response.status, ..Answer::default() };
        let id = |source| Self::usable(response.id(source, &self.create.url, &self.values()), credential);
        let wait = || response.retry_after(&self.account.provider.profile.retry_after, call.now());
        match &operation.poll {
            _ if class != Class::Accepted => {
                answer.retry_after = wait();
                let words = credential.scrubber.clean_body(&response.text, response.json.as_ref());
                answer.detail = cut(words.trim(), MAX_DETAIL_BYTES).to_owned();
            }
            Some(poll) if response.status == 202 => {
                (answer.handle, answer.retry_after) = (id(&poll.handle), wait())
            }
            _ => answer.resource_id = operation.create.id.as_ref().and_then(id),
        }
        answer
    }

    pub async fn ask_after(&self, handle: &str, call: &dyn Call) -> Result<Polled, Miss> {
        let poll = self.operation.poll.as_ref().ok_or_else(|| Miss::new("the profile no longer polls"))?;
        let values = Values { id: handle, ..self.values() };
        let url = self.read_url(&poll.path, &values)?;
        let (response, credential) = self.get(Purpose::Poll, &poll.path, url.clone(), call).await?;
        if poll.failed.as_ref().is_some_and(|failed| response.matches(failed)) {
            return Ok(Polled::Failed);
        }
        if !response.matches(&poll.done) {
            return Err(self.not_yet(&response, "not finished yet", call));
        }
        let resource_id = Self::usable(response.id(&poll.id, &url, &values), &credential);
        Ok(Polled::Done {
            resource_id: resource_id.ok_or_else(|| Miss::new("finished, but with no usable id"))?,
        })
    }
}

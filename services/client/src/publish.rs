//! Publishing until there is an outcome. Publish is always safe to repeat, so waiting and retrying
//! are the same loop.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use pubtx_proto::{
    BatchPublishRequest, PublishRequest, PublishResponse, Reason, RequestPreview, epoch_millis, span,
};
use pubtx_time::{Backoff, Span, Time};
use tokio::time::{Instant, sleep};
use tonic::{Code, Request, Status};

use crate::{Client, Error, Outcome, error_reason};

/// The longest wait of one call, so that a dead replica is noticed.
const LONGEST_WAIT: Duration = Duration::from_secs(20);
/// What a call gets on top of its wait.
const CALL_SLACK: Duration = Duration::from_secs(10);
const PAUSES: Backoff = Backoff { first: Span::millis(100), longest: Span::seconds(2) };

/// The first release would pass over these fields, and send at once. It has no BatchPublish, so such a
/// request goes that way.
fn is_step(request: &PublishRequest) -> bool {
    let is_plain = request.after.is_empty() && request.inputs.is_empty() && request.files.is_empty();
    // It refuses a change that names no provider, but would take any other for a create.
    let could_pass_for_a_create = request.change.is_some() && !request.provider.is_empty();
    !is_plain || could_pass_for_a_create || request.send_after_time.or(request.send_before_time).is_some()
}

impl Client {
    /// Publishes, and waits up to `patience` for a held or final state, through restarts and overload. It does
    /// not wait for one that is scheduled for later. The request's `wait` and `validate_only` are not used.
    pub async fn publish(&self, request: PublishRequest, patience: Duration) -> Result<Outcome, Error> {
        self.repeat(&[request], patience, LONGEST_WAIT, |_| ()).await.map(|mut outcomes| outcomes.remove(0))
    }

    /// Returns as soon as the intent is recorded, and tries for up to `patience` to have it recorded.
    pub async fn submit(&self, request: PublishRequest, patience: Duration) -> Result<Outcome, Error> {
        self.repeat(&[request], patience, Duration::ZERO, |_| ()).await.map(|mut outcomes| outcomes.remove(0))
    }

    /// Records all of the requests or none, and waits as [`publish`](Self::publish) does. It does not wait for a
    /// step whose prerequisite in the batch is held. Gives an outcome for each request, in order.
    pub async fn publish_batch(
        &self,
        requests: &[PublishRequest],
        patience: Duration,
    ) -> Result<Vec<Outcome>, Error> {
        self.repeat(requests, patience, LONGEST_WAIT, |_| ()).await
    }

    /// The same, and shows `report` how they stand a few times a second, or less often for many.
    pub async fn follow_batch(
        &self,
        requests: &[PublishRequest],
        patience: Duration,
        report: impl FnMut(&[Outcome]),
    ) -> Result<Vec<Outcome>, Error> {
        self.repeat(requests, patience, Duration::from_millis(250 + 2 * requests.len() as u64), report).await
    }

    /// Returns as soon as the batch is recorded.
    pub async fn submit_batch(
        &self,
        requests: &[PublishRequest],
        patience: Duration,
    ) -> Result<Vec<Outcome>, Error> {
        self.repeat(requests, patience, Duration::ZERO, |_| ()).await
    }

    /// Checks the requests, and shows what each would send. Nothing is recorded.
    pub async fn preview(&self, requests: &[PublishRequest]) -> Result<Vec<RequestPreview>, Error> {
        let responses = self.call(requests, LONGEST_WAIT, true).await.map_err(Error::refusal)?;
        Ok(responses.into_iter().filter_map(|response| response.request_preview).collect())
    }

    async fn call(
        &self,
        requests: &[PublishRequest],
        wait: Duration,
        validate_only: bool,
    ) -> Result<Vec<PublishResponse>, Status> {
        fn with_timeout<T>(message: T, wait: Duration) -> Request<T> {
            let mut call = Request::new(message);
            call.set_timeout(wait + CALL_SLACK);
            call
        }
        let (mut service, wire_wait) = (self.publish_service(), Some(span(wait.as_millis() as i64)));
        if let [one] = requests
            && !is_step(one)
        {
            let request = PublishRequest { wait: wire_wait, validate_only, ..one.clone() };
            return Ok(vec![service.publish(with_timeout(request, wait)).await?.into_inner()]);
        }
        let requests = requests
            .iter()
            .map(|request| PublishRequest { wait: None, validate_only: false, ..request.clone() })
            .collect();
        let batch = BatchPublishRequest { requests, wait: wire_wait, validate_only };
        Ok(service.batch_publish(with_timeout(batch, wait)).await?.into_inner().responses)
    }

    /// With a `longest_wait` of zero, the first answer is the last. There is an outcome for each request.
    async fn repeat(
        &self,
        requests: &[PublishRequest],
        patience: Duration,
        longest_wait: Duration,
        mut report: impl FnMut(&[Outcome]),
    ) -> Result<Vec<Outcome>, Error> {
        let (began, mut hasty_calls, mut latest) = (Instant::now(), 0, None);
        let left = || patience.saturating_sub(began.elapsed());
        loop {
            let (wait, asked) = (left().min(longest_wait), Instant::now());
            let silence = match self.call(requests, wait, false).await {
                Ok(responses) => {
                    let outcomes: Vec<_> = responses
                        .into_iter()
                        .filter_map(|response| response.transaction.map(Outcome::from))
                        .collect();
                    if outcomes.len() == requests.len() {
                        report(&outcomes);
                        if longest_wait.is_zero() || !may_move(&outcomes, left()) {
                            return Ok(outcomes);
                        }
                        latest = Some(outcomes);
                    }
                    Status::unknown("the response lacks a transaction")
                }
                Err(status) if is_transient(&status) => status,
                // An intent that is known to be recorded goes on, whatever becomes of its repeat.
                Err(status) => return latest.ok_or(Error::refusal(status)),
            };
            if left() < Duration::from_millis(1) {
                return latest.ok_or(Error::NoAnswer(silence));
            }
            if wait.is_zero() || asked.elapsed() < wait / 2 {
                hasty_calls += 1;
                pause(hasty_calls, left()).await;
            }
        }
    }
}

pub(crate) async fn pause(failures: u32, at_most: Duration) {
    sleep(PAUSES.jittered(failures, fastrand::u64(..)).to_std().min(at_most)).await;
}

/// Whether any of them can get further within `time`, with no operator.
fn may_move(outcomes: &[Outcome], time: Duration) -> bool {
    let horizon = Time::from(SystemTime::now()) + time.into();
    let [mut stuck, mut ended, mut published]: [HashSet<&str>; 3] = Default::default();
    for outcome in outcomes {
        let (transaction, name) = (outcome.transaction(), outcome.transaction().publish_intent_id.as_str());
        let prerequisites = || {
            let givers = transaction.inputs.iter().map(|input| &input.publish_intent_id);
            transaction.after.iter().chain(givers).map(String::as_str)
        };
        let is_later =
            transaction.send_after_time.is_some_and(|start| epoch_millis(&start) > horizon.as_millis());
        let is_waiting = transaction.reason() == Reason::WaitingForPrerequisite;
        let is_blocked =
            is_waiting && prerequisites().chain(transaction.subject()).any(|name| stuck.contains(name));
        match outcome {
            // It is about to be cancelled.
            Outcome::Active(_) if prerequisites().any(|name| ended.contains(name)) => return true,
            // It is about to be released or scheduled.
            Outcome::Active(_)
                if is_waiting && !is_blocked && prerequisites().all(|name| published.contains(name)) =>
            {
                return true;
            }
            Outcome::Active(_) if !is_later && !is_blocked => return true,
            Outcome::Active(_) | Outcome::Held(_) => _ = stuck.insert(name),
            _ if outcome.is_published() => _ = published.insert(name),
            _ => _ = ended.insert(name),
        }
    }
    false
}

/// An error with no ErrorInfo comes from the network or a proxy, not from pubtx.
pub(crate) fn is_transient(status: &Status) -> bool {
    match status.code() {
        Code::Unavailable | Code::ResourceExhausted => {
            !matches!(error_reason(status).as_deref(), Some("FILE_STORE_FULL" | "QUOTA_EXCEEDED"))
        }
        Code::DeadlineExceeded | Code::Cancelled | Code::Unknown | Code::Internal => {
            error_reason(status).is_none()
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use pubtx_proto::PublishRequest;
    use pubtx_proto::publish_request::Change;

    use super::is_step;

    #[test]
    fn a_change_that_looks_like_a_create_never_reaches_an_old_servers_publish() {
        let create = PublishRequest { provider: "blog".into(), ..Default::default() };
        assert!(!is_step(&create));
        assert!(is_step(&PublishRequest { change: Some(Change::Amends("first".into())), ..create }));
    }
}

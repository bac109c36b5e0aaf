//! Publishing until there is an outcome. A request is repeated until it is seen recorded, and from then on followed by
//! its transaction's id, since a ledger that has lost it would take a repeat for a new intent.

use std::time::Duration;

use pubtx_proto::{
    BatchPublishRequest, BatchPublishResponse, PublishRequest, RequestPreview, Transaction,
    WaitTransactionsRequest, span,
};
use pubtx_time::{Backoff, Span};
use tokio::time::{Instant, sleep};
use tonic::{Code, Request, Status};

use crate::{Batch, Client, Error, Outcome, error_reason};

/// The longest wait of one call, so that a dead replica is noticed.
const LONGEST_WAIT: Duration = Duration::from_secs(20);
/// Of the call that records them. Until it has answered, a ledger that comes back empty would be given them again.
const FIRST_WAIT: Duration = Duration::from_millis(250);
/// What a call gets on top of its wait.
const CALL_SLACK: Duration = Duration::from_secs(10);
const PAUSES: Backoff = Backoff { first: Span::millis(100), longest: Span::seconds(2) };

/// What one call asks for besides its requests.
#[derive(Clone, Copy, Default)]
struct Options {
    wait: Duration,
    patience: Duration,
    validate_only: bool,
}

impl Client {
    /// Gives the transaction only if it is published within `patience`. Any other outcome is an [`Error::Outcome`].
    pub async fn ensure_published(
        &self,
        request: PublishRequest,
        patience: Duration,
    ) -> Result<Transaction, Error> {
        match self.publish(request, patience).await? {
            Outcome::Verified(transaction) | Outcome::Accepted(transaction) => Ok(transaction),
            other => Err(Error::Outcome(other.into())),
        }
    }

    /// Publishes, and waits up to `patience` until it is at rest, through restarts and overload. The request's `wait`,
    /// `patience` and `validate_only` are not used.
    pub async fn publish(&self, request: PublishRequest, patience: Duration) -> Result<Outcome, Error> {
        Ok(self.publish_batch(&[request], patience).await?.remove(0))
    }

    /// Returns as soon as the intent is recorded, and tries for up to `patience` to have it recorded.
    pub async fn submit(&self, request: PublishRequest, patience: Duration) -> Result<Outcome, Error> {
        Ok(self.submit_batch(&[request], patience).await?.remove(0))
    }

    /// Records all of the requests or none, and waits as [`publish`](Self::publish) does. Gives an outcome for each
    /// request, in order.
    pub async fn publish_batch(
        &self,
        requests: &[PublishRequest],
        patience: Duration,
    ) -> Result<Vec<Outcome>, Error> {
        Ok(self.repeat(requests, None, patience, LONGEST_WAIT, |_| ()).await?.outcomes)
    }

    /// The same, and shows `report` how they stand a few times a second, or less often for many.
    pub async fn follow_batch(
        &self,
        requests: &[PublishRequest],
        patience: Duration,
        report: impl FnMut(&[Outcome]),
    ) -> Result<Vec<Outcome>, Error> {
        Ok(self.follow(requests, patience, report).await?.outcomes)
    }

    /// The same, with the held intents outside the batch that it waits for.
    pub async fn follow(
        &self,
        requests: &[PublishRequest],
        patience: Duration,
        report: impl FnMut(&[Outcome]),
    ) -> Result<Batch, Error> {
        self.repeat(requests, None, patience, between_reports(requests.len()), report).await
    }

    /// The same for transactions that are recorded. It submits nothing, and fails if the server no longer knows one.
    pub async fn follow_recorded(
        &self,
        outcomes: Vec<Outcome>,
        patience: Duration,
        report: impl FnMut(&[Outcome]),
    ) -> Result<Batch, Error> {
        let wait = between_reports(outcomes.len());
        self.repeat(&[], Some(Batch { outcomes, ..Batch::default() }), patience, wait, report).await
    }

    /// Returns as soon as the batch is recorded.
    pub async fn submit_batch(
        &self,
        requests: &[PublishRequest],
        patience: Duration,
    ) -> Result<Vec<Outcome>, Error> {
        Ok(self.repeat(requests, None, patience, Duration::ZERO, |_| ()).await?.outcomes)
    }

    /// Checks the requests, and shows what each would send. Nothing is recorded.
    pub async fn preview(&self, requests: &[PublishRequest]) -> Result<Vec<RequestPreview>, Error> {
        let options = Options { wait: LONGEST_WAIT, validate_only: true, ..Options::default() };
        let answer = self.call(requests, options).await.map_err(Error::Refused)?;
        Ok(answer.responses.into_iter().filter_map(|response| response.request_preview).collect())
    }

    /// Repeats a call that is safe to repeat through restarts and overload, for up to `patience`.
    pub async fn patiently<T, F: Future<Output = Result<T, Status>>>(
        &self,
        patience: Duration,
        mut call: impl FnMut() -> F,
    ) -> Result<T, Error> {
        let (began, mut failures) = (Instant::now(), 0);
        loop {
            match call().await {
                Err(status) if is_transient(&status) && began.elapsed() < patience => {
                    (self.hear)(Some(&status))
                }
                Err(status) if is_transient(&status) => return Err(Error::NoAnswer(status)),
                answer => {
                    (self.hear)(None);
                    return answer.map_err(Error::Refused);
                }
            }
            failures += 1;
            pause(failures, patience.saturating_sub(began.elapsed())).await;
        }
    }

    async fn call(
        &self,
        requests: &[PublishRequest],
        options: Options,
    ) -> Result<BatchPublishResponse, Status> {
        let (wait, patience, validate_only) =
            (on_the_wire(options.wait), on_the_wire(options.patience), options.validate_only);
        let mut service = self.publish_service();
        if let [one] = requests {
            let request = PublishRequest { wait, patience, validate_only, ..one.clone() };
            let mut response = service.publish(with_timeout(request, options.wait)).await?.into_inner();
            let (at_rest, blockers) = (response.at_rest, std::mem::take(&mut response.blockers));
            return Ok(BatchPublishResponse { responses: vec![response], at_rest, blockers });
        }
        let bare = |request: &PublishRequest| PublishRequest {
            wait: None,
            patience: None,
            validate_only: false,
            ..request.clone()
        };
        let batch = BatchPublishRequest {
            requests: requests.iter().map(bare).collect(),
            wait,
            patience,
            validate_only,
        };
        Ok(service.batch_publish(with_timeout(batch, options.wait)).await?.into_inner())
    }

    /// Gives how they stand, and whether that is at rest.
    async fn submit_or_wait(
        &self,
        requests: &[PublishRequest],
        recorded: Option<&Batch>,
        options: Options,
    ) -> Result<(Batch, bool), Status> {
        let (transactions, at_rest, blockers) = if let Some(recorded) = recorded {
            let ids =
                recorded.outcomes.iter().map(|outcome| outcome.transaction().publish_transaction_id.clone());
            let request = WaitTransactionsRequest {
                publish_transaction_ids: ids.collect(),
                wait: on_the_wire(options.wait),
                patience: on_the_wire(options.patience),
            };
            let answer = self
                .publish_service()
                .wait_transactions(with_timeout(request, options.wait))
                .await?
                .into_inner();
            (answer.transactions, answer.at_rest, answer.blockers)
        } else {
            let answer = self.call(requests, options).await?;
            (
                answer.responses.into_iter().filter_map(|response| response.transaction).collect(),
                answer.at_rest,
                answer.blockers,
            )
        };
        if transactions.len() != recorded.map_or(requests.len(), |recorded| recorded.outcomes.len()) {
            return Err(Status::unknown("the response lacks a transaction"));
        }
        Ok((Batch { outcomes: transactions.into_iter().map(Outcome::from).collect(), blockers }, at_rest))
    }

    /// With a `longest_wait` of zero, the first answer is the last. There is an outcome for each request.
    async fn repeat(
        &self,
        requests: &[PublishRequest],
        mut latest: Option<Batch>,
        patience: Duration,
        longest_wait: Duration,
        mut report: impl FnMut(&[Outcome]),
    ) -> Result<Batch, Error> {
        let (began, mut hasty_calls) = (Instant::now(), 0);
        let left = || patience.saturating_sub(began.elapsed());
        loop {
            let longest_wait = if latest.is_none() { longest_wait.min(FIRST_WAIT) } else { longest_wait };
            let (wait, asked) = (left().min(longest_wait), Instant::now());
            let options = Options { wait, patience: left(), validate_only: false };
            let silence = match self.submit_or_wait(requests, latest.as_ref(), options).await {
                Ok((batch, is_at_rest)) => {
                    (self.hear)(None);
                    report(&batch.outcomes);
                    if is_at_rest || longest_wait.is_zero() {
                        return Ok(batch);
                    }
                    latest = Some(batch);
                    Status::ok("")
                }
                Err(status) if is_transient(&status) => {
                    (self.hear)(Some(&status));
                    status
                }
                Err(status) if status.code() == Code::NotFound => return Err(Error::Refused(status)),
                // An intent that is known to be recorded goes on, whatever becomes of the wait for it.
                Err(status) => return latest.ok_or(Error::Refused(status)),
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

pub(crate) fn with_timeout<T>(message: T, wait: Duration) -> Request<T> {
    let mut call = Request::new(message);
    call.set_timeout(wait + CALL_SLACK);
    call
}

fn on_the_wire(time: Duration) -> Option<prost_types::Duration> {
    Some(span(Span::from(time).as_millis()))
}

fn between_reports(transactions: usize) -> Duration {
    Duration::from_millis(250 + 2 * transactions as u64)
}

pub(crate) async fn pause(failures: u32, at_most: Duration) {
    sleep(PAUSES.jittered(failures, fastrand::u64(..)).to_std().min(at_most)).await;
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

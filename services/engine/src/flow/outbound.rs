//! What passes through the layers: one command on its way to the provider, and how it went.

use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use pubtx_contract::{Span, Time};
use pubtx_machine::{Observation, Obstacle};
use tower::Service;

use super::rate::Tokens;
use super::stoppage::Stop;

pub(crate) struct Outbound<'a> {
    pub traffic: Traffic,
    /// The layers add their limits to it on the way in.
    pub meter: Meter,
    pub run: Box<dyn FnOnce(Meter) -> BoxFuture<'a, Performed> + Send + 'a>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Traffic {
    Send,
    Read,
}

/// Times each request of a command, which may make several, such as the pages of a lookup.
#[derive(Default)]
pub(crate) struct Meter {
    pub(super) stop: Option<Arc<Stop>>,
    pub(super) limits: Vec<Tokens>,
}

impl Meter {
    /// Counts one request, and says when it may be made.
    pub fn next_request(&self, now: Time) -> Time {
        let earliest = self.stop.as_ref().and_then(|stop| stop.throttled_until(now)).unwrap_or(now);
        self.limits
            .iter()
            .map(|tokens| tokens.spend(if tokens.is_for_all() { now } else { earliest }))
            .fold(earliest, Time::max)
    }
}

pub(crate) struct Performed {
    pub observation: Observation,
    /// `None` if the provider was not asked, or not heard out.
    pub feedback: Option<Feedback>,
}

/// What an answer says about the account as a whole.
#[derive(Clone, Copy)]
pub(crate) struct Feedback {
    /// No response came, or a server error did.
    pub is_outage: bool,
    pub retry_after: Option<Span>,
    pub speed: Speed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Speed {
    Unknown,
    Fine,
    TooFast,
}

/// Why a layer has no capacity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Closed {
    /// [`Time::NEVER`] if it opens when a slot is freed or a pause ends.
    pub until: Time,
    /// `None` if no work is kept waiting by the account's flow.
    pub obstacle: Option<Obstacle>,
}

impl Closed {
    pub fn by(obstacle: Obstacle, until: Time) -> Self {
        Self { until, obstacle: Some(obstacle) }
    }

    pub fn until(until: Time) -> Self {
        Self { until, obstacle: None }
    }
}

/// Whether it is a limit over all of a provider's accounts.
pub(crate) fn is_for_all(obstacle: Obstacle) -> bool {
    matches!(obstacle, Obstacle::TotalConcurrency | Obstacle::TotalRate | Obstacle::TotalCreateRate)
}

pub(super) type Readiness = Poll<Result<(), Closed>>;
pub(super) type Reply<'a> = BoxFuture<'a, Result<Performed, Closed>>;

/// What each layer wraps, and is. Each says so itself: with a blanket impl, the compiler takes time that grows
/// exponentially with the depth of the stack.
pub(super) trait Onward<'a>:
    Service<Outbound<'a>, Response = Performed, Error = Closed, Future = Reply<'a>>
{
}

/// Has a layer learn from the reply.
pub(super) fn on_feedback<'a>(reply: Reply<'a>, learn: impl FnOnce(Feedback) + Send + 'a) -> Reply<'a> {
    reply.inspect_ok(|performed| _ = performed.feedback.map(learn)).boxed()
}

/// The bottom of the stack, which runs the command.
pub(crate) struct Provider;

impl Onward<'_> for Provider {}

impl<'a> Service<Outbound<'a>> for Provider {
    type Response = Performed;
    type Error = Closed;
    type Future = Reply<'a>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Readiness {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, outbound: Outbound<'a>) -> Reply<'a> {
        (outbound.run)(outbound.meter).map(Ok).boxed()
    }
}

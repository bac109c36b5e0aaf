//! Stops a whole account: for an operator's pause, or a provider's Retry-After.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::task::Context;

use pubtx_contract::{Span, Time};
use pubtx_machine::Obstacle;
use tokio::sync::Notify;
use tower::{Layer, Service};

use super::outbound::{Closed, Onward, Outbound, Performed, Readiness, Reply, on_feedback};
use crate::clock::Clock;

/// An absurd Retry-After is kept by its own transaction, but stops the others for no longer than this.
const MAX_THROTTLE: Span = Span::minutes(60);

pub(crate) struct StoppageLayer(Arc<Stop>);

pub(super) struct Stop {
    is_paused: AtomicBool,
    throttled_until: AtomicI64,
    clock: Arc<Clock>,
    throttled: Arc<Notify>,
}

impl Stop {
    fn check(&self) -> Result<(), Closed> {
        if self.is_paused.load(Ordering::Relaxed) {
            return Err(Closed::by(Obstacle::Pause, Time::NEVER));
        }
        match self.throttled_until(self.clock.now()) {
            Some(until) => Err(Closed::by(Obstacle::AccountsRetryAfter, until)),
            None => Ok(()),
        }
    }

    pub fn throttled_until(&self, now: Time) -> Option<Time> {
        Some(Time::from_millis(self.throttled_until.load(Ordering::Relaxed))).filter(|until| *until > now)
    }

    fn throttle(&self, now: Time, wait: Span) {
        self.throttled_until.fetch_max((now + wait.min(MAX_THROTTLE)).as_millis(), Ordering::Relaxed);
    }
}

impl StoppageLayer {
    pub(super) fn new(clock: &Arc<Clock>, throttled: &Arc<Notify>) -> Self {
        let (clock, throttled) = (clock.clone(), throttled.clone());
        Self(Arc::new(Stop { is_paused: false.into(), throttled_until: 0.into(), clock, throttled }))
    }

    pub fn set_paused(&self, is_paused: bool) {
        self.0.is_paused.store(is_paused, Ordering::Relaxed);
    }

    pub fn is_stopped(&self) -> bool {
        self.0.check().is_err()
    }

    /// For a Retry-After that another replica was given.
    pub fn throttle(&self, now: Time, wait: Span) {
        self.0.throttle(now, wait);
    }

    pub fn throttled_until(&self, now: Time) -> Option<Time> {
        self.0.throttled_until(now)
    }
}

impl<S> Layer<S> for StoppageLayer {
    type Service = Stoppage<S>;

    fn layer(&self, inner: S) -> Stoppage<S> {
        Stoppage { stop: self.0.clone(), inner }
    }
}

pub(crate) struct Stoppage<S> {
    stop: Arc<Stop>,
    inner: S,
}

impl<'a, S: Onward<'a>> Onward<'a> for Stoppage<S> {}

impl<'a, S: Onward<'a>> Service<Outbound<'a>> for Stoppage<S> {
    type Response = Performed;
    type Error = Closed;
    type Future = Reply<'a>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Readiness {
        self.stop.check()?;
        self.inner.poll_ready(context)
    }

    fn call(&mut self, mut outbound: Outbound<'a>) -> Reply<'a> {
        let stop = self.stop.clone();
        outbound.meter.stop = Some(stop.clone());
        on_feedback(self.inner.call(outbound), move |feedback| {
            if let Some(wait) = feedback.retry_after {
                stop.throttle(stop.clock.now(), wait);
                stop.throttled.notify_one();
            }
        })
    }
}

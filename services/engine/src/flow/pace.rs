//! Slows a whole account when its provider says that requests come too fast. Otherwise a burst would
//! come back as a burst after each Retry-After, and spend every transaction's sends.
//!
//! The pace drops with each such answer, and creeps up with each success while work waits for it, until it is
//! lifted.

use std::sync::Arc;
use std::task::Context;

use parking_lot::Mutex;
use pubtx_contract::{Span, Time};
use pubtx_machine::Obstacle;
use tower::{Layer, Service};

use super::bucket::{Bucket, Rate};
use super::outbound::{Closed, Onward, Outbound, Performed, Readiness, Reply, Speed, on_feedback};
use crate::clock::Clock;

/// Per second: where it starts, unless the provider was just seen to take more.
const FIRST_PACE: f64 = 4.0;
/// After a refusal among successes, the pace drops to this share of itself, but not below this pace.
const AFTER_SUCCESS: (f64, f64) = (0.7, 0.5);
/// The same after a refusal that follows another.
const AFTER_REFUSAL: (f64, f64) = (0.5, 1.0 / 60.0);
/// Nine successes make up for a refusal, so a provider that refuses one request in twenty is not slowed for long.
const GROWTH_PER_SUCCESS: f64 = 0.04;
const MAX_GROWTH_PER_SECOND: f64 = 0.4;
/// It is lifted after this long without a refusal, or after this many requests if they take longer.
const LIFTED_AFTER: (Span, f64) = (Span::seconds(30), 40.0);
const SECOND: Span = Span::seconds(1);

pub(crate) struct PaceLayer {
    state: Arc<Mutex<State>>,
    clock: Arc<Clock>,
}

#[derive(Default)]
struct State {
    slowed: Option<Slowed>,
    last_success: Time,
    /// In the second of `last_success`, and in the one before it.
    successes: [u32; 2],
}

struct Slowed {
    bucket: Bucket,
    since: Time,
    until: Time,
    /// The latest time for which work was told to wait.
    awaited: Time,
}

fn rate(per_second: f64) -> Rate {
    Rate { per_second, burst: (per_second / 10.0).ceil() as u32 }
}

impl State {
    fn slowed(&mut self, now: Time) -> Option<&mut Slowed> {
        if self.slowed.as_ref().is_some_and(|slowed| slowed.until <= now) {
            self.slowed = None;
        }
        self.slowed.as_mut()
    }

    fn admit(&mut self, now: Time) -> Result<(), Closed> {
        let Some(slowed) = self.slowed(now) else { return Ok(()) };
        let admission = slowed.bucket.take(now);
        if let Err(time) = admission {
            slowed.awaited = time;
        }
        admission.map_err(|time| Closed::by(Obstacle::Pace, time))
    }

    /// In this second, and in the one before it.
    fn recent_successes(&self, now: Time) -> [u32; 2] {
        match now.floor_to(SECOND) - self.last_success.floor_to(SECOND) {
            gap if gap < SECOND => self.successes,
            SECOND => [0, self.successes[0]],
            _ => [0, 0],
        }
    }

    fn succeeded(&mut self, now: Time) {
        let seconds = (now - self.last_success).bounded().as_seconds_f64();
        let [current, previous] = self.recent_successes(now);
        self.successes = [current + 1, previous];
        self.last_success = now;
        // A pace that nothing waits for is untested. If it grew, the next refusal would start from far too high.
        if let Some(slowed) = self.slowed(now).filter(|slowed| now <= slowed.awaited + SECOND) {
            let growth = GROWTH_PER_SUCCESS.min(MAX_GROWTH_PER_SECOND * seconds);
            slowed.bucket.rate = rate(slowed.bucket.rate.per_second * (1.0 + growth));
        }
    }

    /// A request that was let through at `started` was refused as too fast, for `wait`.
    fn refused(&mut self, started: Time, wait: Span, now: Time) {
        let (seen, last_success) =
            (self.recent_successes(now).into_iter().max().unwrap_or(0), self.last_success);
        let per_second = match self.slowed(now) {
            // It went at the earlier pace, so it says nothing about this one.
            Some(slowed) if started <= slowed.since => return,
            Some(Slowed { bucket, since, .. }) => {
                let (share, least) = if last_success > *since { AFTER_SUCCESS } else { AFTER_REFUSAL };
                (bucket.rate.per_second * share).max(least.min(bucket.rate.per_second))
            }
            None => FIRST_PACE.max(f64::from(seen) * AFTER_SUCCESS.0),
        };
        let quiet = LIFTED_AFTER.0.max(Span::from_seconds_f64(LIFTED_AFTER.1 / per_second));
        let mut bucket = Bucket::new(rate(per_second));
        bucket.reserve(now);
        self.slowed = Some(Slowed { bucket, since: now, until: now + wait + quiet, awaited: now });
    }
}

impl PaceLayer {
    pub(super) fn new(clock: &Arc<Clock>) -> Self {
        Self { state: Arc::default(), clock: clock.clone() }
    }

    pub fn per_second(&self, now: Time) -> Option<f64> {
        self.state.lock().slowed(now).map(|slowed| slowed.bucket.rate.per_second)
    }

    pub(super) fn is_at_rest(&self, now: Time) -> bool {
        let mut state = self.state.lock();
        state.slowed(now).is_none() && state.recent_successes(now) == [0, 0]
    }
}

impl<S> Layer<S> for PaceLayer {
    type Service = Pace<S>;

    fn layer(&self, inner: S) -> Pace<S> {
        Pace { state: self.state.clone(), clock: self.clock.clone(), admitted_at: None, inner }
    }
}

pub(crate) struct Pace<S> {
    state: Arc<Mutex<State>>,
    clock: Arc<Clock>,
    admitted_at: Option<Time>,
    inner: S,
}

impl<'a, S: Onward<'a>> Onward<'a> for Pace<S> {}

impl<'a, S: Onward<'a>> Service<Outbound<'a>> for Pace<S> {
    type Response = Performed;
    type Error = Closed;
    type Future = Reply<'a>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Readiness {
        if self.admitted_at.is_none() {
            let now = self.clock.now();
            self.state.lock().admit(now)?;
            self.admitted_at = Some(now);
        }
        self.inner.poll_ready(context)
    }

    fn call(&mut self, outbound: Outbound<'a>) -> Reply<'a> {
        let (state, clock, started) =
            (self.state.clone(), self.clock.clone(), self.admitted_at.unwrap_or_default());
        on_feedback(self.inner.call(outbound), move |feedback| match feedback.speed {
            Speed::Unknown => {}
            Speed::Fine => state.lock().succeeded(clock.now()),
            Speed::TooFast => {
                state.lock().refused(started, feedback.retry_after.unwrap_or_default(), clock.now())
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The pace 25 s after a refusal, with a request offered every `gap` ms and each admitted one accepted.
    fn pace_after(gap: usize) -> f64 {
        let (mut state, start) = (State::default(), Time::EPOCH + Span::minutes(1));
        state.refused(start, Span::ZERO, start);
        for now in (0..25_000).step_by(gap).map(|ms| Time::from_millis(start.as_millis() + ms)) {
            if state.admit(now).is_ok() {
                state.succeeded(now);
            }
        }
        state.slowed.unwrap().bucket.rate.per_second
    }

    #[test]
    fn the_pace_grows_to_meet_the_demand_and_not_far_past_it() {
        assert!((50.0..100.0).contains(&pace_after(20)), "{}", pace_after(20));
        assert!((FIRST_PACE..5.0).contains(&pace_after(500)), "{}", pace_after(500));
    }
}

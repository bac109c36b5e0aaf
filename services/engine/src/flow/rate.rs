//! A configured rate limit. Unlike tower's own it runs on the ledger's clock, changes with the number of
//! replicas, and takes an unused token back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Context;

use parking_lot::Mutex;
use pubtx_contract::Time;
use pubtx_machine::Obstacle;
use tower::{Layer, Service};

use super::bucket::{Bucket, Rate};
use super::outbound::{Closed, Onward, Outbound, Performed, Readiness, Reply, Traffic, is_for_all};
use crate::clock::Clock;

pub(crate) struct RateLimitLayer(Arc<Limit>);

struct Limit {
    obstacle: Obstacle,
    counted: &'static [Traffic],
    /// `None` if no rate is configured.
    bucket: Mutex<Option<Bucket>>,
    clock: Arc<Clock>,
}

impl RateLimitLayer {
    pub(super) fn new(obstacle: Obstacle, counted: &'static [Traffic], clock: &Arc<Clock>) -> Self {
        Self(Arc::new(Limit { obstacle, counted, bucket: Mutex::default(), clock: clock.clone() }))
    }

    pub(super) fn configure(&self, rate: Option<Rate>, share: f64) {
        let mut current = self.0.bucket.lock();
        *current = rate.map(|rate| {
            let mut bucket = current.take().unwrap_or_else(|| Bucket::new(rate));
            bucket.rate = rate;
            bucket.share = share;
            bucket
        });
    }

    /// Counts a request that belongs to no transaction, and says when it may be made.
    pub fn reserve(&self, now: Time) -> Time {
        self.tokens().spend(now)
    }

    pub(super) fn is_full(&self, now: Time) -> bool {
        self.0.bucket.lock().as_mut().is_none_or(|bucket| bucket.is_full(now))
    }

    fn tokens(&self) -> Tokens {
        Tokens { limit: self.0.clone(), is_prepaid: false.into() }
    }
}

/// A limit's tokens, of which the first may have been taken already.
pub(super) struct Tokens {
    limit: Arc<Limit>,
    is_prepaid: AtomicBool,
}

impl Tokens {
    /// One account's Retry-After must not move such a bucket's clock ahead.
    pub fn is_for_all(&self) -> bool {
        is_for_all(self.limit.obstacle)
    }

    /// Says when the request that it pays for may be made.
    pub fn spend(&self, now: Time) -> Time {
        if self.is_prepaid.swap(false, Ordering::Relaxed) {
            return now;
        }
        self.limit.bucket.lock().as_mut().map_or(now, |bucket| bucket.reserve(now))
    }
}

impl Drop for Tokens {
    fn drop(&mut self) {
        if *self.is_prepaid.get_mut()
            && let Some(bucket) = self.limit.bucket.lock().as_mut()
        {
            bucket.refund();
        }
    }
}

impl<S> Layer<S> for RateLimitLayer {
    type Service = RateLimit<S>;

    fn layer(&self, inner: S) -> RateLimit<S> {
        RateLimit { tokens: self.tokens(), inner }
    }
}

pub(crate) struct RateLimit<S> {
    tokens: Tokens,
    inner: S,
}

impl<'a, S: Onward<'a>> Onward<'a> for RateLimit<S> {}

impl<'a, S: Onward<'a>> Service<Outbound<'a>> for RateLimit<S> {
    type Response = Performed;
    type Error = Closed;
    type Future = Reply<'a>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Readiness {
        let Tokens { limit, is_prepaid } = &mut self.tokens;
        if let Some(bucket) = limit.bucket.lock().as_mut().filter(|_| !*is_prepaid.get_mut()) {
            bucket.take(limit.clock.now()).map_err(|time| Closed::by(limit.obstacle, time))?;
            *is_prepaid.get_mut() = true;
        }
        self.inner.poll_ready(context)
    }

    fn call(&mut self, mut outbound: Outbound<'a>) -> Reply<'a> {
        if self.tokens.limit.counted.contains(&outbound.traffic) {
            let unpaid = Tokens { limit: self.tokens.limit.clone(), is_prepaid: false.into() };
            outbound.meter.limits.push(std::mem::replace(&mut self.tokens, unpaid));
        }
        self.inner.call(outbound)
    }
}

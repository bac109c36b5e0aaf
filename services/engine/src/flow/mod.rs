//! Each account's way out: a stack of tower layers, each of which keeps one limit.
//!
//! A layer takes its part of the capacity in `poll_ready`, or fails at once with the time to ask again. It
//! keeps that part until the stack is dropped, and learns from each answer that passes through `call`. A stack is
//! made ready before an attempt is recorded, so waiting spends no sends.

mod breaker;
mod bucket;
mod outbound;
mod pace;
mod rate;
mod slots;
mod stoppage;
mod total;

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use pubtx_contract::{Backoff, Span, Time};
use pubtx_machine::Obstacle;
use tokio::sync::Notify;
use tower::{Layer, Service, ServiceBuilder};

pub use self::breaker::BreakerPolicy;
pub(crate) use self::breaker::Probe;
use self::breaker::{Breaker, BreakerLayer};
pub use self::bucket::Rate;
use self::outbound::Provider;
pub(crate) use self::outbound::{Closed, Feedback, Meter, Outbound, Performed, Speed, Traffic, is_for_all};
use self::pace::{Pace, PaceLayer};
use self::rate::{RateLimit, RateLimitLayer};
use self::slots::{Slot, SlotLayer};
use self::stoppage::{Stoppage, StoppageLayer};
pub(crate) use self::total::{Total, Turn};
use crate::clock::Clock;

/// An account's limits, over all replicas together.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Transactions being worked on at once. Each makes one request at a time.
    pub concurrency: u32,
    /// Of all requests.
    pub rate: Option<Rate>,
    pub create_rate: Option<Rate>,
    pub breaker: BreakerPolicy,
}

impl Limits {
    pub const NONE: Self = Self {
        concurrency: u32::MAX,
        rate: None,
        create_rate: None,
        breaker: BreakerPolicy {
            failures: u32::MAX,
            cooldown: Backoff { first: Span::TICK, longest: Span::TICK },
        },
    };
}

/// This replica's part of every limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Share {
    /// Its place among the replicas, by age. `None` until the others have made room for it.
    pub rank: Option<u32>,
    pub replicas: u32,
}

type Limited<S> = Slot<RateLimit<RateLimit<S>>>;
pub(crate) type Stack = Stoppage<Breaker<Limited<Limited<Pace<Provider>>>>>;

/// The configured limits, of an account or of a provider.
pub(crate) struct Allowances {
    pub slots: SlotLayer,
    pub requests: RateLimitLayer,
    creates: RateLimitLayer,
}

impl Allowances {
    fn new([concurrency, rate, create_rate]: [Obstacle; 3], clock: &Arc<Clock>) -> Self {
        Self {
            slots: SlotLayer::new(concurrency),
            requests: RateLimitLayer::new(rate, &[Traffic::Send, Traffic::Read], clock),
            creates: RateLimitLayer::new(create_rate, &[Traffic::Send], clock),
        }
    }

    fn configure(&self, limits: Limits, share: Share) {
        let (replicas, concurrency) = (share.replicas.max(1), limits.concurrency);
        let slots =
            share.rank.map_or(0, |rank| concurrency / replicas + u32::from(rank < concurrency % replicas));
        let fraction = f64::from(slots.max(1)) / f64::from(concurrency);
        self.slots.resize(slots);
        self.requests.configure(limits.rate, fraction);
        self.creates.configure(limits.create_rate, fraction);
    }
}

impl<S> Layer<S> for Allowances {
    type Service = Limited<S>;

    fn layer(&self, inner: S) -> Limited<S> {
        self.slots.layer(self.requests.layer(self.creates.layer(inner)))
    }
}

pub(crate) struct Flow {
    pub stoppage: StoppageLayer,
    pub breaker: BreakerLayer,
    pub own: Allowances,
    pub total: Arc<Total>,
    pub pace: PaceLayer,
}

impl Flow {
    /// It has no capacity until it is configured. `throttled` is rung after each Retry-After.
    pub fn new(total: Arc<Total>, clock: &Arc<Clock>, throttled: &Arc<Notify>) -> Self {
        Self {
            stoppage: StoppageLayer::new(clock, throttled),
            breaker: BreakerLayer::new(Limits::NONE.breaker, clock),
            own: Allowances::new([Obstacle::Concurrency, Obstacle::Rate, Obstacle::CreateRate], clock),
            total,
            pace: PaceLayer::new(clock),
        }
    }

    pub fn configure(&self, limits: Limits, share: Share) {
        self.breaker.configure(limits.breaker);
        self.own.configure(limits, share);
    }

    /// A stack that has been given capacity by every layer.
    pub fn ready_stack(&self, probe: Probe) -> Result<Stack, Closed> {
        let mut stack = ServiceBuilder::new()
            .layer(&self.stoppage)
            .layer(self.breaker.for_probe(probe))
            .layer(&self.own)
            .layer(&self.total.allowances)
            .layer(&self.pace)
            .service(Provider);
        match stack.poll_ready(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(readiness) => readiness.map(|()| stack),
            Poll::Pending => Err(Closed::until(Time::NEVER)),
        }
    }

    /// Called while the account has no work. Says whether a new flow would now behave as this one does.
    pub fn settle(&self, now: Time) -> bool {
        self.breaker.settle(self.own.slots.size(), now)
            && self.stoppage.throttled_until(now).is_none()
            && self.own.requests.is_full(now)
            && self.own.creates.is_full(now)
            && self.pace.is_at_rest(now)
    }
}

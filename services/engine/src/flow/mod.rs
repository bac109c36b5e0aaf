//! Each account's way out, as a stack of tower layers that a [`Permit`] passes through. A permit is
//! taken before an attempt is recorded, so waiting spends no sends.

mod breaker;
mod gate;
mod hold;
mod rate;
mod slots;

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use pubtx_contract::Millis;
use tokio::sync::Notify;
use tower::{ServiceBuilder, ServiceExt};

pub use self::breaker::BreakerPolicy;
pub(crate) use self::breaker::{Breaker, Traffic};
pub(crate) use self::gate::Closed;
use self::gate::GateLayer;
use self::hold::Hold;
pub use self::rate::Rate;
use self::rate::RateLimit;
use self::slots::Slots;

/// An account's limits, over all replicas together.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Transactions being worked on at once. Each makes one request at a time.
    pub concurrency: u32,
    pub rate: Option<Rate>,
    pub breaker: BreakerPolicy,
}

pub(crate) struct Flow {
    pub hold: Hold,
    pub breaker: Breaker,
    pub slots: Slots,
    pub rate: RateLimit,
    /// Rung whenever capacity or work may have appeared.
    pub wake: Notify,
    concurrency: u32,
}

impl Flow {
    pub fn new(limits: Limits) -> Self {
        Self {
            hold: Hold::default(),
            breaker: Breaker::new(limits.breaker),
            slots: Slots::default(),
            rate: RateLimit::new(limits.rate),
            wake: Notify::new(),
            concurrency: limits.concurrency,
        }
    }

    /// A permit for one send or lookup and the reads that follow it. Never waits.
    pub async fn permit(self: &Arc<Self>, now: Millis) -> Result<Permit, Closed> {
        let permit = Permit {
            flow: self.clone(),
            now,
            window: u32::MAX,
            has_slot: false,
            is_granted: false,
            has_token: AtomicBool::new(false),
        };
        ServiceBuilder::new()
            .layer(GateLayer(&self.hold))
            .layer(GateLayer(&self.breaker))
            .layer(GateLayer(&self.slots))
            .layer(GateLayer(&self.rate))
            .service_fn(|mut permit: Permit| {
                permit.is_granted = true;
                ready(Ok::<_, Closed>(permit))
            })
            .oneshot(permit)
            .await
    }

    /// Takes this replica's part of the limits: it is number `rank` of `replicas`.
    pub fn share(&self, rank: Option<u32>, replicas: u32) {
        let replicas = replicas.max(1);
        let share = |rank| self.concurrency / replicas + u32::from(rank < self.concurrency % replicas);
        let slots = rank.map_or(0, share);
        self.slots.resize(slots);
        self.rate.scale(f64::from(slots.max(1)) / f64::from(self.concurrency));
    }
}

/// Gives back what it holds when dropped.
pub(crate) struct Permit {
    flow: Arc<Flow>,
    now: Millis,
    /// How many slots the breaker allows.
    window: u32,
    has_slot: bool,
    is_granted: bool,
    /// The rate limit has been paid for a request that is not yet made.
    has_token: AtomicBool,
}

impl Permit {
    pub fn flow(&self) -> &Flow {
        &self.flow
    }

    /// When the next request may be made.
    pub fn next_request(&self, now: Millis) -> Millis {
        if self.has_token.swap(false, Ordering::Relaxed) { now } else { self.flow.rate.reserve(now) }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if *self.has_token.get_mut() {
            self.flow.rate.refund();
        }
        if self.has_slot {
            self.flow.slots.free();
        }
        // Waking the asker of a permit that was turned away would spin.
        if self.is_granted {
            self.flow.wake.notify_one();
        }
    }
}

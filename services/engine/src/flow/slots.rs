//! The concurrency limit. Unlike tower's own, its size changes with the number of replicas.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use pubtx_contract::Time;
use pubtx_machine::Obstacle;
use tower::{Layer, Service};

use super::outbound::{Closed, Onward, Outbound, Performed, Readiness, Reply};

pub(crate) struct SlotLayer(Arc<Slots>);

struct Slots {
    obstacle: Obstacle,
    size: AtomicU32,
    taken: AtomicU32,
}

impl SlotLayer {
    pub(super) fn new(obstacle: Obstacle) -> Self {
        Self(Arc::new(Slots { obstacle, size: 0.into(), taken: 0.into() }))
    }

    pub fn taken(&self) -> u32 {
        self.0.taken.load(Relaxed)
    }

    pub(super) fn size(&self) -> u32 {
        self.0.size.load(Relaxed)
    }

    pub(super) fn resize(&self, size: u32) {
        self.0.size.store(size, Relaxed);
    }
}

impl<S> Layer<S> for SlotLayer {
    type Service = Slot<S>;

    fn layer(&self, inner: S) -> Slot<S> {
        Slot { slots: self.0.clone(), is_taken: false, inner }
    }
}

pub(crate) struct Slot<S> {
    slots: Arc<Slots>,
    is_taken: bool,
    inner: S,
}

impl<'a, S: Onward<'a>> Onward<'a> for Slot<S> {}

impl<'a, S: Onward<'a>> Service<Outbound<'a>> for Slot<S> {
    type Response = Performed;
    type Error = Closed;
    type Future = Reply<'a>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Readiness {
        let take = |taken| (taken < self.slots.size.load(Relaxed)).then_some(taken + 1);
        self.is_taken = self.is_taken || self.slots.taken.try_update(Relaxed, Relaxed, take).is_ok();
        if self.is_taken {
            self.inner.poll_ready(context)
        } else {
            Poll::Ready(Err(Closed::by(self.slots.obstacle, Time::NEVER)))
        }
    }

    fn call(&mut self, outbound: Outbound<'a>) -> Reply<'a> {
        self.inner.call(outbound)
    }
}

impl<S> Drop for Slot<S> {
    fn drop(&mut self) {
        self.slots.taken.fetch_sub(self.is_taken.into(), Relaxed);
    }
}

//! The circuit breaker, which keeps an outage from turning the whole backlog into unknowns.
//!
//! A few intents that always fail look like an outage too. So work that was never tried has probes of
//! its own, which the failures of the others do not put off.

use std::sync::Arc;
use std::task::Context;

use parking_lot::Mutex;
use pubtx_contract::{Backoff, Span, Time};
use pubtx_machine::Obstacle;
use tower::layer::layer_fn;
use tower::{Layer, Service};

use super::outbound::{Closed, Onward, Outbound, Performed, Readiness, Reply, Traffic, on_feedback};
use crate::clock::Clock;

/// An account that has had no work for this long starts afresh.
const MEMORY: Span = Span::minutes(15);

#[derive(Clone, Copy, Debug)]
pub struct BreakerPolicy {
    /// Failures in a row that open it.
    pub failures: u32,
    /// The waits before its probes.
    pub cooldown: Backoff,
}

/// Whose probe a permit is, if the breaker is open.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Probe {
    Untried,
    Retry,
}

pub(crate) struct BreakerLayer {
    circuit: Arc<Mutex<Circuit>>,
    clock: Arc<Clock>,
}

struct Circuit {
    policy: BreakerPolicy,
    /// Sends and reads are counted apart, since a provider that has gone read-only still answers reads.
    failed_sends: u32,
    failed_reads: u32,
    /// By [`Probe`].
    probes: [Cooldown; 2],
    /// After an outage, concurrency starts at one and grows by one with each success.
    window: Option<u32>,
    admitted: u32,
    last_answer: Time,
}

#[derive(Clone, Copy, Default)]
struct Cooldown {
    failures: u32,
    ends: Time,
}

impl Circuit {
    fn is_open(&self) -> bool {
        self.failed_sends.max(self.failed_reads) >= self.policy.failures
    }

    fn admit(&mut self, probe: Probe, now: Time) -> Result<(), Closed> {
        let next_probe = self.probes[probe as usize].ends;
        if now < next_probe {
            return Err(Closed::by(Obstacle::Breaker, next_probe));
        }
        if self.window.is_some_and(|window| self.admitted >= window) {
            return Err(Closed::by(Obstacle::Breaker, Time::NEVER));
        }
        self.admitted += 1;
        Ok(())
    }

    fn record(&mut self, traffic: Traffic, probe: Probe, is_outage: bool, now: Time) {
        let was_open = self.is_open();
        self.last_answer = now;
        match (traffic, is_outage) {
            (Traffic::Send, true) => self.failed_sends = self.failed_sends.saturating_add(1),
            (Traffic::Read, true) => self.failed_reads = self.failed_reads.saturating_add(1),
            (Traffic::Send, false) => (self.failed_sends, self.failed_reads) = (0, 0),
            (Traffic::Read, false) => self.failed_reads = 0,
        }
        if !self.is_open() {
            self.probes = Default::default();
            self.window = self.window.map(|window| window.saturating_add((!is_outage).into()));
        } else if !was_open {
            self.probes = [self.longer(Cooldown::default(), now); 2];
            self.window = Some(1);
        } else if is_outage && now >= self.probes[probe as usize].ends {
            self.probes[probe as usize] = self.longer(self.probes[probe as usize], now);
        }
    }

    fn longer(&self, last: Cooldown, now: Time) -> Cooldown {
        let failures = last.failures.saturating_add(1);
        Cooldown { failures, ends: now + self.policy.cooldown.after(failures) }
    }
}

impl BreakerLayer {
    pub(super) fn new(policy: BreakerPolicy, clock: &Arc<Clock>) -> Self {
        let circuit = Circuit {
            policy,
            failed_sends: 0,
            failed_reads: 0,
            probes: Default::default(),
            window: None,
            admitted: 0,
            last_answer: Time::EPOCH,
        };
        Self { circuit: Arc::new(Mutex::new(circuit)), clock: clock.clone() }
    }

    pub(super) fn configure(&self, policy: BreakerPolicy) {
        self.circuit.lock().policy = policy;
    }

    pub fn is_open(&self) -> bool {
        self.circuit.lock().is_open()
    }

    pub(super) fn for_probe<S>(&self, probe: Probe) -> impl Layer<S, Service = Breaker<S>> {
        layer_fn(move |inner| Breaker {
            circuit: self.circuit.clone(),
            clock: self.clock.clone(),
            probe,
            is_admitted: false,
            inner,
        })
    }

    /// An idle account has no work to probe with, so its breaker closes once it has cooled; new work still
    /// starts one at a time. Says whether there is nothing left to remember.
    pub(super) fn settle(&self, slots: u32, now: Time) -> bool {
        let mut circuit = self.circuit.lock();
        if circuit.is_open() && circuit.probes.iter().all(|probe| probe.ends <= now) {
            circuit.failed_sends = 0;
            circuit.failed_reads = 0;
            circuit.probes = Default::default();
        }
        let is_sound = circuit.failed_sends.max(circuit.failed_reads) == 0
            && circuit.window.is_none_or(|window| window >= slots);
        is_sound || (!circuit.is_open() && now - circuit.last_answer > MEMORY)
    }
}

pub(crate) struct Breaker<S> {
    circuit: Arc<Mutex<Circuit>>,
    clock: Arc<Clock>,
    probe: Probe,
    is_admitted: bool,
    inner: S,
}

impl<'a, S: Onward<'a>> Onward<'a> for Breaker<S> {}

impl<'a, S: Onward<'a>> Service<Outbound<'a>> for Breaker<S> {
    type Response = Performed;
    type Error = Closed;
    type Future = Reply<'a>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Readiness {
        if !self.is_admitted {
            self.circuit.lock().admit(self.probe, self.clock.now())?;
            self.is_admitted = true;
        }
        self.inner.poll_ready(context)
    }

    fn call(&mut self, outbound: Outbound<'a>) -> Reply<'a> {
        let (circuit, clock, probe, traffic) =
            (self.circuit.clone(), self.clock.clone(), self.probe, outbound.traffic);
        on_feedback(self.inner.call(outbound), move |feedback| {
            circuit.lock().record(traffic, probe, feedback.is_outage, clock.now())
        })
    }
}

impl<S> Drop for Breaker<S> {
    fn drop(&mut self) {
        self.circuit.lock().admitted -= u32::from(self.is_admitted);
    }
}

//! The circuit breaker, which keeps an outage from turning the whole backlog into unknowns.

use parking_lot::Mutex;
use pubtx_contract::Millis;

use super::Permit;
use super::gate::{Closed, Gate};

#[derive(Clone, Copy, Debug)]
pub struct BreakerPolicy {
    /// Failures in a row that open it.
    pub failures: u32,
    /// The wait before the first probe. It doubles with each that fails.
    pub cooldown: Millis,
    pub max_cooldown: Millis,
}

/// Counted apart, since a provider that has gone read-only still answers reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Traffic {
    Send,
    Read,
}

pub(crate) struct Breaker {
    policy: BreakerPolicy,
    circuit: Mutex<Circuit>,
}

#[derive(Default)]
struct Circuit {
    failed_sends: u32,
    failed_reads: u32,
    cooldown: Millis,
    next_probe: Millis,
    /// After an outage, concurrency grows by one with each success. `None` before the first.
    window: Option<u32>,
}

impl Breaker {
    pub(super) fn new(policy: BreakerPolicy) -> Self {
        Self { policy, circuit: Mutex::default() }
    }

    pub fn is_open(&self) -> bool {
        self.trips(&self.circuit.lock())
    }

    fn trips(&self, circuit: &Circuit) -> bool {
        circuit.failed_sends.max(circuit.failed_reads) >= self.policy.failures
    }

    /// An outage is a request that got no response, or a server error.
    pub fn record(&self, traffic: Traffic, is_outage: bool, now: Millis) {
        let circuit = &mut *self.circuit.lock();
        match (traffic, is_outage) {
            (Traffic::Send, true) => circuit.failed_sends = circuit.failed_sends.saturating_add(1),
            (Traffic::Read, true) => circuit.failed_reads = circuit.failed_reads.saturating_add(1),
            (Traffic::Send, false) => (circuit.failed_sends, circuit.failed_reads) = (0, 0),
            (Traffic::Read, false) => circuit.failed_reads = 0,
        }
        if !self.trips(circuit) {
            (circuit.cooldown, circuit.next_probe) = (0, 0);
            circuit.window = circuit.window.map(|window| window.saturating_add((!is_outage).into()));
        } else if is_outage && now >= circuit.next_probe {
            circuit.cooldown = (circuit.cooldown * 2).max(self.policy.cooldown).min(self.policy.max_cooldown);
            circuit.next_probe = now + circuit.cooldown;
            circuit.window = Some(1);
        }
    }
}

impl Gate for Breaker {
    fn pass(&self, permit: &mut Permit) -> Result<(), Closed> {
        let circuit = self.circuit.lock();
        if permit.now < circuit.next_probe {
            return Err(Closed::Until(circuit.next_probe));
        }
        permit.window = circuit.window.unwrap_or(u32::MAX);
        Ok(())
    }
}

//! Seeded simulation: real engines on a virtual clock, with skewed clocks, crashes and freezes, a
//! ledger that loses answers, and a provider that uses its bounds to the full. One seed is one world,
//! and always runs the same way.

mod changes;
mod judge;
mod ledger;
mod provider;
mod replica;
mod steps;
mod tokens;
mod traffic;
mod world;

use std::collections::BTreeMap;

use pubtx_machine::State;

/// The intents in one world.
pub const INTENTS: usize = 500;

/// What one world, or several, went through.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub outcomes: BTreeMap<State, u64>,
    pub events: BTreeMap<&'static str, u64>,
}

impl Summary {
    pub fn add(&mut self, other: &Self) {
        other.outcomes.iter().for_each(|(state, count)| *self.outcomes.entry(*state).or_default() += count);
        other.events.iter().for_each(|(event, count)| *self.events.entry(event).or_default() += count);
    }
}

/// Fails with what was broken, and by which transaction.
pub fn run(seed: u64) -> Result<Summary, String> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    let outcome = runtime.map_err(|error| error.to_string())?.block_on(async {
        let world = world::World::new(seed);
        traffic::play(&world).await;
        judge::judge(&world)
    });
    outcome.map_err(|broken| format!("seed {seed}: {broken}"))
}

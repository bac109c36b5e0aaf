//! Seeded simulation: real engines on a virtual clock, with skewed clocks, crashes and freezes, a
//! ledger that loses answers, and a provider that uses its bounds to the full. One seed is one world,
//! and always runs the same way.

mod changes;
mod edits;
mod failover;
mod judge;
mod ledger;
mod lineage;
mod old_news;
mod provider;
mod replica;
mod steps;
mod tokens;
mod traffic;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use pubtx_machine::State;

use self::world::World;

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
    in_world(seed, World::new, play)
}

/// The same for a world in which the ledger's answers overtake each other.
pub fn run_with_slow_answers(seed: u64) -> Result<Summary, String> {
    in_world(seed, World::with_slow_answers, play)
}

/// The same for one withdrawal, of which a replica has old news.
pub fn run_with_old_news(seed: u64) -> Result<Summary, String> {
    in_world(seed, World::without_faults, old_news::play)
}

async fn play(world: &Arc<World>) -> Result<Summary, String> {
    traffic::play(world).await;
    judge::judge(world)
}

/// The same for worlds whose ledger fails over.
pub fn run_failovers(seeds: Range<u64>) -> Result<Summary, String> {
    let mut total = Summary::default();
    for seed in seeds {
        total.add(&in_world(seed, World::new, async |world| failover::play(world, seed).await)?);
    }
    Ok(total)
}

fn in_world(
    seed: u64,
    world: fn(u64) -> World,
    play: impl AsyncFnOnce(&Arc<World>) -> Result<Summary, String>,
) -> Result<Summary, String> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    let outcome =
        runtime.map_err(|error| error.to_string())?.block_on(async { play(&world(seed).into()).await });
    outcome.map_err(|broken| format!("seed {seed}: {broken}"))
}

#[cfg(test)]
mod tests {
    use pubtx_contract::Span;
    use pubtx_engine::{Interest, Record};

    use super::replica::Replica;
    use super::{World, in_world, play};

    #[test]
    fn waits_for_outcomes_that_a_replica_has_not_heard_of_do_not_add_up() {
        let outcome = in_world(0, World::new, async |world| {
            let summary = play(world).await;
            let engine = Replica::start(world).await.engine;
            let records = Vec::from_iter(world.tables.lock().records.values().take(50).cloned());
            let watch_older = |record: Record| {
                engine.watch(Record { version: record.version - 1, ..record }.into(), Interest::EveryVersion)
            };
            let (began, watches) = (world.age(), Vec::from_iter(records.into_iter().map(watch_older)));
            for mut watch in watches {
                watch.next().await.unwrap();
            }
            assert!(world.age() - began < Span::millis(500), "{}", world.age() - began);
            summary
        });
        outcome.unwrap();
    }
}

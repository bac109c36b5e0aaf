//! A world in which a standby is promoted that may lack the latest commits (G11). Afterwards callers repeat their intents
//! and cancels, and an operator ends restore mode.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use pubtx_contract::{Intent, Span, Time};
use pubtx_engine::Head;
use pubtx_machine::{Cause, Effect, Observation, Phase, Schedule, State};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::Summary;
use super::provider::{Destiny, Holding};
use super::replica::{BUDGET, Replica, lane};
use super::traffic::{CALL_TIMEOUT, Cluster};
use super::world::{ACCOUNTS, Drift, LEASE, STORM, World};
use crate::Kind;

const INTENTS: usize = 240;
const TRAFFIC: Span = Span::seconds(20);

/// What a caller has been told of its intent.
struct Told {
    number: usize,
    head: Head,
    /// How many requests the provider had received when it was told that the intent is cancelled.
    cancelled_at: Option<usize>,
}

/// The seed chooses the number of replicas, the fate of one, and whether the standby lags, so that any 36 in a row have
/// every combination.
pub(super) async fn play(world: &Arc<World>, seed: u64) -> Result<Summary, String> {
    let (size, fate, lags) = (seed % 3 + 1, seed / 3 % 4, seed / 12 % 3 < 2);
    let cluster = Cluster::start(world, size as usize).await;
    // Nothing could know which secret or id the forgotten sends had.
    let accounts =
        Vec::from_iter((0..ACCOUNTS.len()).filter(|account| ACCOUNTS[*account].2 == Drift::Nothing));
    let mut callers = JoinSet::new();
    for number in 0..INTENTS {
        let account = accounts[number % accounts.len()];
        world.holdings.lock().push(Holding::new(account, Destiny::Sound));
        callers.spawn(cluster.clone().call(number, account));
    }
    let is_harmless = cluster.fail_over(fate, lags).await;
    let told = callers.join_all().await;
    world.sleep(STORM).await;

    let has_noticed = world.tables.lock().lineage.era.restore.is_some();
    world.count(if has_noticed { "losses noticed" } else { "failovers that needed nobody" });
    world.require(!(is_harmless && has_noticed), 0, "a failover that lost nothing needed an operator");
    for told in &told {
        match told.cancelled_at {
            Some(_) => drop(cluster.cancel(told.number).await),
            None => drop(cluster.submit(told.number, std::slice::from_ref(&told.head)).await),
        }
    }
    world.sleep(STORM).await;
    let is_stopped =
        |record: &&pubtx_engine::Record| record.transaction.held_for() == Some(Cause::MayBeCancelled);
    let stopped = world.tables.lock().records.values().filter(is_stopped).count();
    (0..stopped).for_each(|_| world.count("held until restore mode ended"));
    world.tables.lock().end_restore_mode(world.now());
    world.sleep(STORM).await;
    while !world.tables.lock().active.is_empty() && world.age() < BUDGET.deadline * 2 {
        world.sleep(STORM).await;
    }
    judge(world, &told)
}

impl Cluster {
    async fn call(self, number: usize, account: usize) -> Told {
        let (world, lane) = (&self.world, lane(account));
        world.pause(0..TRAFFIC.as_millis()).await;
        let intent = Intent {
            intent_id: number.to_string(),
            provider: lane.provider,
            account: lane.account,
            ..Intent::default()
        };
        let send_after = world.chance(50).then(|| world.now() + world.draw_span(1..15_000));
        let head = Head { intent, schedule: Schedule { send_after, send_before: None }, ..Head::default() };
        self.submit(number, std::slice::from_ref(&head)).await;
        let mut cancelled_at = None;
        if send_after.is_some() && world.chance(50) {
            world.pause(0..5000).await;
            if self.cancel(number).await == Some(State::Cancelled) {
                cancelled_at = Some(world.holdings.lock()[number].received);
            }
        }
        Told { number, head, cancelled_at }
    }

    /// Tries until a replica answers, or the ledger turns out not to have it.
    async fn cancel(&self, number: usize) -> Option<State> {
        loop {
            let id = self.world.tables.lock().record_of(&number.to_string())?.id;
            let (engine, cancel) = (self.any().engine, Observation::Cancel { by: String::new() });
            if let Ok(Ok(record)) = timeout(CALL_TIMEOUT, engine.intervene(id, &cancel, None)).await {
                return Some(record.transaction.state());
            }
            self.world.pause(10..1000).await;
        }
    }

    /// Says whether it has lost nothing, and left every replica to say so.
    async fn fail_over(&self, fate: u64, lags: bool) -> bool {
        let world = &self.world;
        // By then no lease is left of a process that has failed to start.
        world.pause(LEASE.as_millis() + 2000..TRAFFIC.as_millis()).await;
        let mut standby = world.tables.lock().clone();
        if lags {
            world.pause(1..5000).await;
        }
        standby.lineage.promoted = Some(Time::NEVER);
        standby.down_until = world.now() + world.draw_span(0..2 * LEASE.as_millis());
        *world.tables.lock() = standby;
        world.has_failed_over.store(true, Ordering::Relaxed);

        let victim = self.replicas.lock()[0].clone();
        match fate {
            0 => {
                world.count("replicas lost with the primary");
                victim.process.stop_until(Time::NEVER);
                let successor = Replica::start(world).await;
                self.replicas.lock()[0] = successor;
            }
            1 => victim.process.stop_until(world.now() + world.draw_span(100..5 * LEASE.as_millis())),
            _ => {}
        }
        !lags && fate > 1
    }
}

fn judge(world: &World, told: &[Told]) -> Result<Summary, String> {
    let (tables, holdings, mut summary) =
        (world.tables.lock(), world.holdings.lock(), world.summary.lock().clone());
    for Told { number, cancelled_at, .. } in told {
        let (holding, record) = (&holdings[*number], tables.record_of(&number.to_string()));
        let require = |holds, broken| world.require(holds, *number, broken);
        require(holding.resources.len() <= 1, "G11: one intent made two resources");
        require(
            cancelled_at.is_none_or(|received| holding.received == received),
            "G11: it was sent after its cancel",
        );
        let Some(transaction) = record.map(|record| &record.transaction) else { continue };
        let state = transaction.state();
        require(state != State::Verified || holding.resources.len() == 1, "G2: VERIFIED without a resource");
        require(
            transaction.effect() != Effect::None || holding.resources.is_empty(),
            "G3: it claims no effect, but the provider holds it",
        );
        require(state.phase() != Phase::Active, "G4: it is still active after its deadline");
        // Once a key is forgotten, one flawed list leaves it to the late looks.
        let (kind, bounds, _) = ACCOUNTS[holding.account];
        let has_way_out = kind.has_lookup()
            && !matches!(kind, Kind::BareName | Kind::UnpagedList)
            && bounds.window > BUDGET.deadline
            && !transaction.cancel_requested();
        let stuck = format!("progress: the evidence allowed VERIFIED, and it is {:?}", transaction.why());
        world.require(!has_way_out || state == State::Verified, *number, &stuck);
        *summary.outcomes.entry(state).or_default() += 1;
    }
    world.broken.lock().take().map_or(Ok(summary), Err)
}

//! A replica's process: its clock's error, and whether it runs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use pubtx_contract::{Backoff, Exchange, Span, Time};
use pubtx_engine::{
    Account, Approval, BreakerPolicy, Engine, Known, LaneId, Limits, Observer, Policy, Rate, Record,
    Settings, Setup,
};
use pubtx_machine::{Budget, Event};

use super::changes::NEEDS_APPROVAL;
use super::lineage::Witness;
use super::provider::SimulatedAdapter;
use super::tokens::SimulatedVault;
use super::world::{ACCOUNTS, Drift, LEASE, SKEW, World};

/// Generous, so that a hold means that the evidence ran out, not the budget.
pub(super) const BUDGET: Budget = Budget { max_sends: 40, max_reads: 200, deadline: Span::millis(3_600_000) };

pub(super) struct Process {
    pub world: Arc<World>,
    /// Any two replicas are within `SKEW` of each other.
    pub clock_error: Span,
    stopped_until: AtomicI64,
    pub witness: Mutex<Witness>,
    pub has_lost_a_call: AtomicBool,
}

impl Process {
    /// A freeze, or with `Time::NEVER` a crash: the engine gets past none of its calls until then.
    pub fn stop_until(&self, time: Time) {
        self.stopped_until.fetch_max(time.as_millis(), Ordering::Relaxed);
    }

    pub async fn running(&self) {
        loop {
            match Time::from_millis(self.stopped_until.load(Ordering::Relaxed)) {
                Time::NEVER => std::future::pending().await,
                until if until > self.world.now() => self.world.sleep(until - self.world.now()).await,
                _ => return,
            }
        }
    }

    /// What is left once it runs again.
    pub async fn time_until(&self, deadline: std::time::Instant) -> Span {
        self.running().await;
        deadline.saturating_duration_since(tokio::time::Instant::now().into_std()).into()
    }

    /// The provider's own limits are tight enough for its accounts to take turns.
    pub fn setup(self: &Arc<Self>) -> Setup {
        let accounts: BTreeMap<_, _> =
            (0..ACCOUNTS.len()).map(|index| (lane(index), Arc::new(self.account(index)))).collect();
        let others = [
            Known::Provider("provider"),
            Known::Operation { provider: "provider", name: "" },
            Known::Operation { provider: "provider", name: NEEDS_APPROVAL },
            Known::Scope(""),
        ];
        Setup {
            capabilities: Arc::new(accounts.keys().map(Known::Account).chain(others).collect()),
            accounts,
            total_limits: [("provider".into(), Limits { concurrency: 60, ..Limits::NONE })].into(),
            permissions: Arc::new(|_, _| true),
            files: None,
            vault: Some(Arc::new(SimulatedVault(self.clone()))),
        }
    }

    /// Now and then, one account's name stands for another id.
    fn account(self: &Arc<Self>, index: usize) -> Account {
        let id = if ACCOUNTS[index].2 == Drift::Id && self.world.chance(30) { "another" } else { "ours" };
        let backoff = |first| Backoff { first: Span::millis(first), longest: Span::seconds(4) };
        Account {
            id: lane(index),
            stored: None,
            server: None,
            approval: Approval { is_for_all: false, operations: vec![NEEDS_APPROVAL.into()] },
            account_id: id.into(),
            adapter: Arc::new(SimulatedAdapter { process: self.clone(), account: index, id }),
            policy: Policy {
                budget: BUDGET,
                backoff: backoff(200),
                manual_resend: false,
                closes_unverifiable: false,
            },
            limits: Limits {
                concurrency: 12,
                rate: index.is_multiple_of(2).then_some(Rate { per_second: 20.0, burst: 5 }),
                create_rate: index.is_multiple_of(3).then_some(Rate { per_second: 8.0, burst: 3 }),
                breaker: BreakerPolicy { failures: 5, cooldown: backoff(500) },
            },
        }
    }
}

impl Observer for Process {
    fn decided(&self, _: &Record, events: &[Event], _: Duration) {
        for event in events {
            match event {
                Event::TakenOver { .. } => self.world.count("attempts taken over"),
                Event::Answered { late: true, .. } => self.world.count("answers after a takeover"),
                _ => {}
            }
        }
    }

    fn noted(&self, _: &Record, _: &[Event]) {}

    fn exchanged(&self, _: &Record, _: Exchange<'_>) {}
}

pub(super) fn lane(account: usize) -> LaneId {
    LaneId { provider: "provider".into(), account: account.to_string() }
}

#[derive(Clone)]
pub(super) struct Replica {
    pub process: Arc<Process>,
    pub engine: Arc<Engine>,
}

impl Replica {
    pub async fn start(world: &Arc<World>) -> Self {
        loop {
            // The rest of the skew is left to the time that a heartbeat takes.
            let clock_error = (SKEW / 2 - Span::millis(20)) * world.draw(-1..=1);
            let witness =
                Witness { id: world.processes.fetch_add(1, Ordering::Relaxed), ..Witness::default() }.into();
            let process = Arc::new(Process {
                world: world.clone(),
                clock_error,
                stopped_until: AtomicI64::new(0),
                witness,
                has_lost_a_call: false.into(),
            });
            let settings = Settings {
                setup: process.setup(),
                lease: LEASE,
                skew: SKEW,
                ledger_age: Default::default(),
                is_passing: false,
                seed: world.draw(..).cast_unsigned(),
            };
            if let Ok(engine) = Engine::join(settings, process.clone(), process.clone()).await {
                engine.run();
                return Self { process, engine };
            }
            world.pause(100..500).await;
        }
    }
}

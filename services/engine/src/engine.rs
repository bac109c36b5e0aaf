//! One replica: its shared state, its start and its end.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use pubtx_contract::{Span, Time};
use pubtx_machine::{LedgerAge, Restore};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::clock::Clock;
use crate::dispatcher::{Lanes, SharedRoom};
use crate::heartbeat::Health;
use crate::heavy::HeavyWork;
use crate::known_keys::KnownKeys;
use crate::line::Lines;
use crate::registry::Registry;
use crate::waker::Alarm;
use crate::watch::Watchers;
use crate::{Capabilities, LaneId, Observer, ReplicaId, Setup, Store, TxId, Unavailable};

pub struct Settings {
    pub setup: Setup,
    /// How long a silent replica keeps its work.
    pub lease: Span,
    /// How far two clocks may differ.
    pub skew: Span,
    /// Of the replica's id and its sender tokens, so it must differ for every run.
    pub seed: u64,
    pub ledger_age: LedgerAge,
    /// It is one command's, which need not have the accounts' secrets, so work that lacks one is left for a later run.
    pub is_passing: bool,
}

pub struct Engine {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) observer: Arc<dyn Observer>,
    /// What the heartbeat tells the others that this replica knows.
    pub(crate) announced: Mutex<Arc<Capabilities>>,
    /// When the ledger last said who the others are.
    pub(crate) peers_heard_at: AtomicI64,
    pub(crate) alarm: Alarm,
    pub(crate) lease: Span,
    pub(crate) skew: Span,
    pub(crate) replica: ReplicaId,
    pub(crate) clock: Arc<Clock>,
    pub(crate) health: Health,
    /// Locked during a heartbeat. It has the throttles that the ledger knows.
    pub(crate) beating: tokio::sync::Mutex<BTreeMap<LaneId, Time>>,
    pub(crate) heavy_work: HeavyWork,
    pub(crate) accounts: Registry,
    pub(crate) lanes: Lanes,
    pub(crate) room: SharedRoom,
    pub(crate) lines: Lines,
    pub(crate) watchers: Watchers,
    pub(crate) ledger_age: LedgerAge,
    pub(crate) known_keys: KnownKeys,
    pub(crate) is_passing: bool,
    /// The transactions that have a driver here.
    pub(crate) driven: Mutex<BTreeSet<TxId>>,
    /// Asks for a heartbeat ahead of time.
    pub(crate) beat_now: Arc<Notify>,
    pub(crate) is_running: AtomicBool,
    /// Cancelled when no new work may start.
    pub(crate) draining: CancellationToken,
    /// Cancelled when the last driver has ended.
    pub(crate) stopped: CancellationToken,
    pub(crate) drivers: TaskTracker,
    random: Mutex<fastrand::Rng>,
    last_id: AtomicI64,
}

impl Engine {
    /// Joins the ledger's replicas. No work starts until [`run`](Self::run).
    pub async fn join(
        settings: Settings,
        store: Arc<dyn Store>,
        observer: Arc<dyn Observer>,
    ) -> Result<Arc<Self>, Unavailable> {
        let mut random = fastrand::Rng::with_seed(settings.seed);
        let engine = Arc::new(Self {
            store,
            observer,
            announced: settings.setup.capabilities.clone().into(),
            peers_heard_at: AtomicI64::new(0),
            alarm: Alarm::default(),
            lease: settings.lease,
            skew: settings.skew,
            replica: ReplicaId(random.i64(1..)),
            clock: Arc::new(Clock::new()),
            health: Health::default(),
            beating: tokio::sync::Mutex::default(),
            heavy_work: HeavyWork::default(),
            accounts: Registry::new(settings.setup),
            lanes: Lanes::default(),
            room: SharedRoom::default(),
            lines: Lines::default(),
            watchers: Watchers::default(),
            ledger_age: settings.ledger_age,
            known_keys: KnownKeys::default(),
            is_passing: settings.is_passing,
            driven: Mutex::default(),
            beat_now: Arc::default(),
            is_running: AtomicBool::new(false),
            draining: CancellationToken::new(),
            stopped: CancellationToken::new(),
            drivers: TaskTracker::new(),
            random: Mutex::new(random),
            last_id: AtomicI64::new(0),
        });
        // The first beat may open a connection; the second sets the clock more closely.
        engine.refresh().await?;
        engine.refresh().await?;
        Ok(engine)
    }

    /// Starts the heartbeat, and the work that is queued.
    pub fn run(self: &Arc<Self>) {
        tokio::spawn(self.clone().keep_beating());
        self.drivers.spawn(self.clone().keep_waking());
        self.drivers.spawn(self.clone().keep_sweeping());
        self.is_running.store(true, Ordering::SeqCst);
        for lane in self.lanes.open() {
            self.serve(lane);
        }
    }

    /// Stops new work, waits up to `grace` for sends to finish and be recorded, and gives up the lease.
    pub async fn shut_down(&self, grace: Duration) {
        self.draining.cancel();
        self.drivers.close();
        if tokio::time::timeout(grace, self.drivers.wait()).await.is_err() {
            tracing::warn!(
                unfinished = self.drivers.len(),
                "stopping with answers unrecorded; they will count as unknown"
            );
        }
        self.stopped.cancel();
        if let Ok(Err(error)) =
            tokio::time::timeout(self.beat_interval().to_std(), self.store.leave(self.replica)).await
        {
            tracing::warn!(%error, "could not give up the lease; it will run out");
        }
    }

    /// The ledger's clock.
    pub fn now(&self) -> Time {
        self.clock.now()
    }

    pub fn is_serving(&self) -> bool {
        !self.draining.is_cancelled() && self.health.is_good(self.now(), self.beat_interval())
    }

    pub fn ledger_age(&self) -> LedgerAge {
        self.ledger_age
    }

    pub fn restore_mode(&self) -> Option<Restore> {
        self.store.era().restore.filter(|restore| restore.is_on)
    }

    pub(crate) fn new_token(&self) -> u64 {
        self.random.lock().u64(..)
    }

    pub(crate) fn new_id(&self) -> TxId {
        let now = self.clock.micros();
        let last = self.last_id.update(Ordering::Relaxed, Ordering::Relaxed, |last| now.max(last + 1));
        let replica_part = self.replica.0 & ((1 << TxId::REPLICA_BITS) - 1);
        TxId(now.max(last + 1) << TxId::REPLICA_BITS | replica_part)
    }
}

//! What all the replicas of one simulation share.

use std::ops::RangeBounds;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use parking_lot::Mutex;
use pubtx_contract::{Span, Time};

use tokio::time::Instant;

use super::Summary;
use super::ledger::Tables;
use super::provider::Holding;
use crate::Kind;
use crate::kinds::Bounds;

const EPOCH: Time = Time::from_millis(1_800_000_000_000);
pub(super) const SKEW: Span = Span::seconds(1);
pub(super) const LEASE: Span = Span::seconds(6);
/// Replicas and the ledger misbehave for this long.
pub(super) const STORM: Span = Span::minutes(1);

/// What changes about an account during the storm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Drift {
    Nothing,
    /// Its secret is rotated every few seconds.
    Secret,
    /// Some replicas start with another id under its name.
    Id,
    /// Its access token, which is soon spent.
    Token,
}

/// One account of each kind, two whose key window is easy to miss, and some that change.
pub(super) const ACCOUNTS: [(Kind, Bounds, Drift); 16] = {
    let usual = Bounds {
        timeout: Span::seconds(2),
        settle: Span::seconds(3),
        lag: Span::millis(1500),
        window: Span::days(1),
    };
    let brief = Bounds { window: Span::seconds(9), ..usual };
    [
        (Kind::Key, usual, Drift::Nothing),
        (Kind::RacyKey, usual, Drift::Nothing),
        (Kind::Lookup, usual, Drift::Nothing),
        (Kind::KeyAndLookup, usual, Drift::Nothing),
        (Kind::UniqueName, usual, Drift::Nothing),
        (Kind::Nothing, usual, Drift::Nothing),
        (Kind::Key, brief, Drift::Nothing),
        (Kind::KeyAndLookup, brief, Drift::Nothing),
        (Kind::Key, usual, Drift::Secret),
        (Kind::Lookup, usual, Drift::Secret),
        (Kind::UniqueName, usual, Drift::Secret),
        (Kind::Lookup, usual, Drift::Id),
        (Kind::CallersName, usual, Drift::Nothing),
        (Kind::Key, usual, Drift::Token),
        (Kind::BareName, usual, Drift::Nothing),
        (Kind::UnpagedList, usual, Drift::Nothing),
    ]
};

pub(super) struct World {
    began: Instant,
    random: Mutex<fastrand::Rng>,
    /// In percent: of provider requests, and of ledger calls during the storm.
    pub provider_faults: u32,
    pub ledger_faults: u32,
    /// Some of its changes need approval.
    pub has_approvals: bool,
    /// Some of its intents are moved or replaced.
    pub has_edits: bool,
    /// The ledger's answers overtake each other, and only an outage loses one.
    pub has_slow_answers: bool,
    pub tables: Mutex<Tables>,
    /// By intent.
    pub holdings: Mutex<Vec<Holding>>,
    pub summary: Mutex<Summary>,
    pub broken: Mutex<Option<String>>,
    /// How many have started.
    pub processes: AtomicUsize,
    /// The ledger no longer has every attempt.
    pub has_failed_over: AtomicBool,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        Self {
            began: Instant::now(),
            provider_faults: random.u32(5..45),
            ledger_faults: random.u32(..8),
            has_approvals: seed.is_multiple_of(4),
            has_edits: seed.is_multiple_of(2),
            has_slow_answers: false,
            random: Mutex::new(random),
            tables: Mutex::default(),
            holdings: Mutex::default(),
            summary: Mutex::default(),
            broken: Mutex::default(),
            processes: AtomicUsize::default(),
            has_failed_over: AtomicBool::default(),
        }
    }

    pub fn with_slow_answers(seed: u64) -> Self {
        Self { ledger_faults: 0, has_slow_answers: true, ..Self::new(seed) }
    }

    pub fn without_faults(seed: u64) -> Self {
        Self { provider_faults: 0, ledger_faults: 0, ..Self::new(seed) }
    }

    pub fn age(&self) -> Span {
        self.began.elapsed().into()
    }

    pub fn is_stormy(&self) -> bool {
        self.age() < STORM
    }

    /// The true time.
    pub fn now(&self) -> Time {
        EPOCH + self.age()
    }

    pub fn draw(&self, range: impl RangeBounds<i64>) -> i64 {
        self.random.lock().i64(range)
    }

    pub fn chance(&self, percent: u32) -> bool {
        self.draw(0..100) < percent.into()
    }

    pub fn draw_span(&self, millis: impl RangeBounds<i64>) -> Span {
        Span::millis(self.draw(millis))
    }

    pub async fn pause(&self, millis: impl RangeBounds<i64>) {
        self.sleep(self.draw_span(millis)).await;
    }

    pub async fn sleep(&self, span: Span) {
        if span > Span::ZERO {
            tokio::time::sleep(span.to_std()).await;
        }
    }

    pub fn count(&self, event: &'static str) {
        *self.summary.lock().events.entry(event).or_default() += 1;
    }

    pub fn require(&self, holds: bool, intent: usize, broken: &str) {
        if !holds {
            self.broken.lock().get_or_insert_with(|| format!("intent {intent}: {broken}"));
        }
    }
}

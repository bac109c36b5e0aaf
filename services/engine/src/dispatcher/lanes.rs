//! The lanes that are open, and the controls that apply to an account with or without one. A lane opens
//! with its account's first work, and closes once it has none and its limits have nothing to remember.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use pubtx_contract::Time;
use pubtx_machine::Pause;

use super::lane::Lane;
use crate::flow::{Flow, Total};
use crate::peers::Peers;
use crate::{ALL_STORED, Account, Engine, Known, LaneId, Pauses};

#[derive(Default)]
pub(crate) struct Lanes(Mutex<Table>);

#[derive(Default)]
struct Table {
    open: BTreeMap<LaneId, Arc<Lane>>,
    pauses: BTreeMap<LaneId, Arc<[Pause]>>,
    pause_version: Option<u64>,
    /// By provider.
    totals: BTreeMap<String, Arc<Total>>,
    peers: Arc<Peers>,
}

/// An account as this replica sees it.
#[derive(Clone, Debug)]
pub struct AccountStatus {
    pub id: LaneId,
    pub is_stored: bool,
    pub in_flight: u32,
    pub is_paused: bool,
    pub is_breaker_open: bool,
    pub throttled_until: Option<Time>,
    /// The pace to which the provider's rate-limit answers have slowed it.
    pub slowed_to_per_second: Option<f64>,
    pub secret_problem: Option<String>,
}

fn lasts(pauses: &[Pause]) -> bool {
    pauses.iter().any(|pause| pause.until.is_none())
}

impl Table {
    /// A stored account is paused along with all of its provider's, too.
    fn pauses_of(&self, id: &LaneId, is_configured: bool) -> Arc<[Pause]> {
        let own = self.pauses.get(id).cloned().unwrap_or_default();
        if is_configured || self.pauses.is_empty() {
            return own;
        }
        let of_all = self.pauses.get(&LaneId { provider: id.provider.clone(), account: ALL_STORED.into() });
        match of_all {
            Some(of_all) if !own.is_empty() => Pause::merged([&own[..], of_all].concat()).into(),
            _ => of_all.cloned().unwrap_or(own),
        }
    }
}

impl Lanes {
    pub fn peers(&self) -> Arc<Peers> {
        self.0.lock().peers.clone()
    }

    pub fn is_open(&self, id: &LaneId) -> bool {
        self.0.lock().open.contains_key(id)
    }

    pub fn pause_version(&self) -> Option<u64> {
        self.0.lock().pause_version
    }

    pub fn open(&self) -> Vec<Arc<Lane>> {
        self.0.lock().open.values().cloned().collect()
    }

    pub fn close_idle(&self, now: Time) {
        // A permit or a task keeps its lane, and nobody can take a new reference during the lock.
        self.0
            .lock()
            .open
            .retain(|_, lane| Arc::strong_count(lane) > 1 || lane.has_queue() || !lane.flow.settle(now));
    }
}

impl Engine {
    pub(crate) fn pauses_of(&self, id: &LaneId) -> Arc<[Pause]> {
        self.lanes.0.lock().pauses_of(id, self.accounts.is_configured(id))
    }

    pub(crate) fn is_paused(&self, id: &LaneId) -> bool {
        lasts(&self.pauses_of(id))
    }

    /// An account's lane, opened if need be. It has no capacity until that account is known.
    pub(crate) fn lane(&self, id: &LaneId) -> Arc<Lane> {
        let mut table = self.lanes.0.lock();
        if let Some(lane) = table.open.get(id) {
            return lane.clone();
        }
        let total = table.totals.get(&id.provider).cloned().unwrap_or_else(|| {
            let total = Arc::new(Total::new(&self.clock));
            self.configure_total(&table, &id.provider, &total);
            table.totals.entry(id.provider.clone()).or_insert(total).clone()
        });
        let lane = Arc::new(Lane::new(id.clone(), Flow::new(total, &self.clock, &self.beat_now)));
        self.configure_lane(&table, &lane);
        table.open.insert(id.clone(), lane.clone());
        lane
    }

    fn configure_total(&self, table: &Table, provider: &str, total: &Total) {
        let limits = self.accounts.setup().total_limits.get(provider).copied();
        total.configure(limits, table.peers.share_of(Known::Provider(provider)));
    }

    fn configure_lane(&self, table: &Table, lane: &Lane) {
        let (id, account) = (&lane.id, self.accounts.get(&lane.id));
        let is_configured = account.as_ref().is_some_and(|account| account.stored.is_none());
        lane.flow.stoppage.set_paused(account.is_none() || lasts(&table.pauses_of(id, is_configured)));
        if let Some(account) = account {
            let subject =
                if is_configured { Known::Account(id) } else { Known::StoredAccounts(&id.provider) };
            lane.flow.configure(account.limits, table.peers.share_of(subject));
        }
        lane.wake.notify_one();
    }

    pub(crate) fn account_changed(&self, id: &LaneId) {
        let table = self.lanes.0.lock();
        if let Some(lane) = table.open.get(id) {
            self.configure_lane(&table, lane);
        }
    }

    pub(crate) fn configure_lanes(&self) {
        let table = self.lanes.0.lock();
        for (provider, total) in &table.totals {
            self.configure_total(&table, provider, total);
        }
        for lane in table.open.values() {
            self.configure_lane(&table, lane);
        }
    }

    /// `pauses` is `None` if they have not changed.
    pub(crate) fn set_controls(&self, peers: Peers, pauses: Option<&Pauses>) {
        let mut table = self.lanes.0.lock();
        if *table.peers == peers && pauses.is_none() {
            return;
        }
        table.peers = peers.into();
        if let Some(Pauses { version, spans }) = pauses {
            let mut by_account = BTreeMap::<_, Vec<_>>::new();
            for span in spans {
                by_account.entry(&span.lane).or_default().push(span.pause);
            }
            table.pauses = by_account.into_iter().map(|(id, pauses)| (id.clone(), pauses.into())).collect();
            table.pause_version = Some(*version);
        }
        drop(table);
        self.configure_lanes();
    }

    /// Of the config's accounts, and of the stored ones that have a lane here.
    pub fn account_statuses(&self) -> Vec<AccountStatus> {
        let status = |account: Arc<Account>| {
            let (lane, now) = (self.lanes.0.lock().open.get(&account.id).cloned(), self.now());
            let flow = lane.as_ref().map(|lane| &lane.flow);
            AccountStatus {
                id: account.id.clone(),
                is_stored: account.stored.is_some(),
                in_flight: flow.map_or(0, |flow| flow.own.slots.taken()),
                is_paused: self.is_paused(&account.id),
                is_breaker_open: flow.is_some_and(|flow| flow.breaker.is_open()),
                throttled_until: flow.and_then(|flow| flow.stoppage.throttled_until(now)),
                slowed_to_per_second: flow.and_then(|flow| flow.pace.per_second(now)),
                secret_problem: account.adapter.secret_problem(),
            }
        };
        let in_use = self.lanes.open().into_iter().filter_map(|lane| self.accounts.get(&lane.id));
        let stored = in_use.filter(|account| account.stored.is_some());
        self.accounts.setup().accounts.values().cloned().chain(stored).map(status).collect()
    }

    /// How many accounts have work here, or limits that still remember some.
    pub fn open_lanes(&self) -> usize {
        self.lanes.0.lock().open.len()
    }
}

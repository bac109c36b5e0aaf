//! The accounts that this replica knows: those of its config, and the stored ones that are in use. A stored one is
//! read from the ledger for each call and each claim, so a change holds on every replica at once.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use parking_lot::RwLock;
use pubtx_contract::{Adapter, Backoff, Intent, Span, Time};
use pubtx_machine::Budget;

use crate::{Capabilities, Engine, Files, GrantStore, Limits, Unavailable};

/// A stored account stays in memory for this long after its last use, with its token and what `whoami` said.
const KEPT_FOR: Span = Span::seconds(60);
/// Stands for all of a provider's stored accounts together, in counts and pauses. No account can have this name.
pub const ALL_STORED: &str = "*";

/// An account's name, and so that of its lane.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct LaneId {
    pub provider: String,
    pub account: String,
}

impl LaneId {
    pub fn of(intent: &Intent) -> Self {
        Self { provider: intent.provider.clone(), account: intent.account.clone() }
    }
}

#[derive(Clone)]
pub struct Account {
    pub id: LaneId,
    /// Its id at the provider, to which each of its intents is bound.
    pub account_id: String,
    pub adapter: Arc<dyn Adapter>,
    pub policy: Policy,
    pub limits: Limits,
    pub approval: Approval,
    /// A fingerprint of the provider's base URL, if it uses that. A resource's id means nothing at another.
    pub server: Option<u32>,
    /// `None` for one of the config.
    pub stored: Option<Arc<Stored>>,
}

/// Which of an account's operations need a second person's approval.
#[derive(Clone, Debug, Default)]
pub struct Approval {
    pub is_for_all: bool,
    pub operations: Vec<String>,
}

impl Approval {
    pub fn covers(&self, operation: &str) -> bool {
        self.is_for_all || self.operations.iter().any(|name| name == operation)
    }
}

/// What the ledger says of an account that was added while pubtx ran.
pub struct Stored {
    /// The scope of the caller that added it.
    pub owner: String,
    /// Empty for the provider's own. Its intents are bound to this too.
    pub base_url: String,
    /// It changes with each new secret. An attempt is recorded only while the ledger has the version that it was
    /// built with.
    pub version: i64,
    pub needs_credential: AtomicBool,
}

impl Account {
    pub fn base_url(&self) -> &str {
        self.stored.as_ref().map_or("", |stored| &stored.base_url)
    }

    pub fn owner(&self) -> Option<&str> {
        self.stored.as_ref().map(|stored| &*stored.owner)
    }

    pub fn version(&self) -> Option<i64> {
        self.stored.as_ref().map(|stored| stored.version)
    }
}

/// What is kept sealed in the ledger.
#[async_trait]
pub trait Vault: Send + Sync {
    /// Gives `known` back if it is still that version.
    async fn account(
        &self,
        id: &LaneId,
        known: Option<Arc<Account>>,
    ) -> Result<Option<Arc<Account>>, Unavailable>;

    /// Records why the provider refuses the account's secret, or with `None` that it has taken it after all.
    async fn set_refusal(&self, account: &Account, refusal: Option<&str>) -> Result<(), Unavailable>;

    /// The tokens that descend from this secret.
    fn grant(&self, account: &Account, secret: &str) -> Arc<dyn GrantStore>;
}

/// Whether an intent's caller may still use its account, which has this owner if it is a stored one.
pub type Permissions = Arc<dyn Fn(&Intent, Option<&str>) -> bool + Send + Sync>;

/// All that a reload replaces, at once.
pub struct Setup {
    pub accounts: BTreeMap<LaneId, Arc<Account>>,
    /// By provider, over all of its accounts.
    pub total_limits: BTreeMap<String, Limits>,
    pub permissions: Permissions,
    pub files: Option<Arc<dyn Files>>,
    pub vault: Option<Arc<dyn Vault>>,
    pub capabilities: Arc<Capabilities>,
}

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// The default and the most that a request may ask for; also what an operator grants.
    pub budget: Budget,
    pub backoff: Backoff,
    pub manual_resend: bool,
    pub closes_unverifiable: bool,
}

impl Default for Policy {
    fn default() -> Self {
        static USUAL: LazyLock<Budget> = LazyLock::new(|| Budget::lasting(Span::minutes(15), BACKOFF));
        const BACKOFF: Backoff = Backoff { first: Span::millis(500), longest: Span::minutes(1) };
        Self { budget: *USUAL, backoff: BACKOFF, manual_resend: false, closes_unverifiable: false }
    }
}

pub(crate) struct Registry {
    setup: RwLock<Arc<Setup>>,
    stored: RwLock<BTreeMap<LaneId, Loaded>>,
    loads: AtomicU64,
}

struct Loaded {
    /// `None` if the ledger has no such account.
    account: Option<Arc<Account>>,
    /// What it was built with.
    setup: Arc<Setup>,
    /// Reads are numbered as they begin, so that a slow one cannot undo a later one.
    number: u64,
    at: Time,
}

impl Registry {
    pub fn new(setup: Setup) -> Self {
        Self { setup: RwLock::new(setup.into()), stored: RwLock::default(), loads: AtomicU64::new(0) }
    }

    pub fn setup(&self) -> Arc<Setup> {
        self.setup.read().clone()
    }

    pub fn is_configured(&self, id: &LaneId) -> bool {
        self.setup.read().accounts.contains_key(id)
    }

    /// A stored one as it was when last loaded.
    pub fn get(&self, id: &LaneId) -> Option<Arc<Account>> {
        let configured = self.setup.read().accounts.get(id).cloned();
        configured.or_else(|| self.stored.read().get(id)?.account.clone())
    }

    pub fn forget_idle(&self, now: Time, has_lane: impl Fn(&LaneId) -> bool) {
        let is_idle = |loaded: &Loaded| {
            now - loaded.at > KEPT_FOR
                && loaded.account.as_ref().is_none_or(|account| Arc::strong_count(account) == 1)
        };
        let mut idle: Vec<_> = self
            .stored
            .read()
            .iter()
            .filter(|(_, loaded)| is_idle(loaded))
            .map(|(id, _)| id.clone())
            .collect();
        idle.retain(|id| !has_lane(id));
        let mut stored = self.stored.write();
        for id in idle {
            if stored.get(&id).is_some_and(is_idle) {
                stored.remove(&id);
            }
        }
    }
}

impl Engine {
    /// What an intent's account name stood for when it was last loaded.
    pub fn account_of(&self, intent: &Intent) -> Option<Arc<Account>> {
        self.accounts.get(&LaneId::of(intent))
    }

    /// What a name stands for now.
    pub async fn load_account(&self, id: &LaneId) -> Result<Option<Arc<Account>>, Unavailable> {
        let (registry, setup) = (&self.accounts, self.accounts.setup());
        if let Some(configured) = setup.accounts.get(id) {
            return Ok(Some(configured.clone()));
        }
        let of_this_setup =
            |loaded: &Loaded| loaded.account.clone().filter(|_| Arc::ptr_eq(&loaded.setup, &setup));
        let (number, known) =
            (registry.loads.fetch_add(1, SeqCst), registry.stored.read().get(id).and_then(of_this_setup));
        let found = match &setup.vault {
            Some(vault) => vault.account(id, known).await?,
            None => None,
        };
        let (account, has_changed) = {
            let mut stored = registry.stored.write();
            let earlier = stored.get(id);
            if let Some(later) = earlier.filter(|loaded| loaded.number > number) {
                return Ok(later.account.clone());
            }
            // If two loads of one version ran at once, keep the first, so that the account has only one cache of
            // its token.
            let same = earlier
                .and_then(of_this_setup)
                .filter(|first| found.as_ref().is_some_and(|found| found.version() == first.version()));
            let has_changed = same.is_none();
            let account = same.or(found);
            stored.insert(
                id.clone(),
                Loaded { account: account.clone(), setup: setup.clone(), number, at: self.now() },
            );
            (account, has_changed)
        };
        if has_changed {
            self.account_changed(id);
        }
        Ok(account)
    }

    /// Work under way finishes its request, and then goes on under the new setup.
    pub async fn reconfigure(self: &Arc<Self>, setup: Setup) {
        // Announce the new accounts before using them. Another replica would otherwise hold their work, as of an
        // account that no replica knows.
        *self.announced.lock() = setup.capabilities.clone();
        let _ = self.refresh().await;
        *self.accounts.setup.write() = setup.into();
        self.configure_lanes();
    }
}

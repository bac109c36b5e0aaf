//! What a command with no server says of itself, and how far its ledger can be believed.

use pubtx_engine::Unavailable;
use pubtx_ledger::{Filter, Ledger, Order, Tenure};
use pubtx_machine::LedgerAge;

use crate::config::Config;

#[derive(Clone, Copy)]
pub struct Run {
    pub tenure: Tenure,
    /// It records new intents, where a dry run only checks them.
    pub publishes: bool,
    pub is_in_ci: bool,
    /// Its user has said that no other ledger has published its intents.
    pub is_new_ledger: bool,
    pub tell: fn(&str),
}

impl Run {
    pub(super) async fn age_of(self, config: &Config, ledger: &Ledger) -> Result<LedgerAge, Unavailable> {
        if self.is_new_ledger {
            return Ok(LedgerAge::DeclaredNew);
        }
        let is_file = config.ledger.as_file().is_some();
        // A remote one may be young too: runs that threw their ledgers away can have come before it.
        if !(is_file || ledger.is_remote()) {
            return Ok(LedgerAge::Old);
        }
        let oldest = ledger.list(&Filter::default(), Order::OldestFirst, None, 1).await?.pop();
        Ok(
            match LedgerAge::of(
                oldest.map(|id| id.created_at()),
                ledger.now().await?,
                self.is_in_ci && is_file,
            ) {
                LedgerAge::Throwaway if !self.publishes => LedgerAge::Young,
                age => age,
            },
        )
    }
}

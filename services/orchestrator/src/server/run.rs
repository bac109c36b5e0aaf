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
        let file = config.ledger.as_file();
        // A remote one may be young too: runs that threw their ledgers away can have come before it.
        if !(file.is_some() || ledger.is_remote()) {
            return Ok(LedgerAge::Old);
        }
        let oldest = ledger.list(&Filter::default(), Order::OldestFirst, None, 1).await?.pop();
        if let Some(file) = file.filter(|_| oldest.is_none() && self.publishes) {
            (self.tell)(&format!(
                "The ledger {} is new, so nothing counts as published. Keep it for later runs.",
                file.display()
            ));
        }
        let first_use = oldest.map(|id| id.created_at());
        Ok(match LedgerAge::of(first_use, ledger.now().await?, self.is_in_ci && file.is_some()) {
            LedgerAge::Throwaway if !self.publishes => LedgerAge::Young,
            age => age,
        })
    }
}

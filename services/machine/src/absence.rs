//! When finding nothing proves that nothing took effect.

use pubtx_contract::{Contract, Span, Time};

use crate::draft::Draft;
use crate::{Cause, Effect};

impl Draft<'_> {
    /// The time from which a complete, empty scan proves absence; or why none can.
    pub fn absence_time(&self, contract: &Contract) -> Result<Time, Cause> {
        let lookup = contract.lookup.ok_or(Cause::NoRoute)?;
        let is_merely_possible = self.tx.effect() == Effect::Possible && self.tx.resource_id().is_none();
        let doubt = self.tx.doubt.as_ref().filter(|_| is_merely_possible).ok_or(Cause::NoId)?;
        if doubt.has_foreign_success {
            return Err(Cause::ForeignAnswer);
        }
        if let Some(suspect) = &doubt.suspect {
            return Err(suspect.hold);
        }
        let (settle, lag) = contract.settle.zip(lookup.lag).ok_or(Cause::NoProof)?;
        if lookup.may_be_partial {
            return Err(Cause::NoPaging);
        }
        if doubt.basis.request != contract.request {
            return Err(Cause::ContractChanged);
        }
        if !self.sees_doubted_sends(contract, contract.credential) {
            return Err(Cause::CredentialScoped);
        }
        if !contract.is_current(self.at.now) {
            return Err(Cause::ContractExpired);
        }
        Ok(doubt.until + settle + lag + self.at.skew + Span::TICK)
    }

    /// Whether a lookup made with `credential` would show the sends that are in doubt. Some providers show a
    /// credential only what it made itself.
    pub fn sees_doubted_sends(&self, contract: &Contract, credential: u64) -> bool {
        contract.lookup.is_some_and(|lookup| lookup.account_scoped)
            || self.tx.doubt.as_ref().is_none_or(|doubt| doubt.basis.credential == credential)
    }

    /// By when whatever was sent shows in the list, as far as the contract says.
    pub fn listed_by(&self) -> Time {
        self.tx.settled_at().unwrap_or_default() + self.lag() + self.at.skew + Span::TICK
    }

    fn lag(&self) -> Span {
        self.at.contract.and_then(|contract| contract.lookup?.lag).unwrap_or_default()
    }

    /// Nothing of ours is older than this.
    pub fn earliest_effect(&self) -> Time {
        let first_start = self.tx.attempts.first().map(|attempt| attempt.start);
        let unlisted_at_first_look = self.tx.first_looked_at().map(|time| time - self.lag());
        let times = [first_start, self.tx.past.first_doubt, unlisted_at_first_look];
        times.into_iter().flatten().min().unwrap_or_default() - self.at.skew
    }
}

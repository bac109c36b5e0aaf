//! An intent is bound to its account's id. Nothing is sent or read as anyone else.

use pubtx_contract::{Contract, Identified, SecretOwner};

use crate::draft::Draft;
use crate::stage::Retries;
use crate::{Cause, Event, Evidence};

impl<'a> Draft<'a> {
    /// The contract to work under, or why the provider may not be asked at all. A list that is read as
    /// another account could seem to prove absence, so this guards reads too.
    pub fn contract_of_bound_account(&mut self) -> Result<&'a Contract, Cause> {
        if self.at.current_account != Some(self.at.bound_account) {
            return Err(Cause::AccountChanged);
        }
        let contract = self.at.contract.ok_or(Cause::ContractMissing)?;
        match &contract.secret_owner {
            SecretOwner::Account(owner) if owner != self.at.bound_account => {
                self.tx.last_read = vec![Evidence::SecretOf(owner.clone())];
                Err(Cause::OthersSecret)
            }
            SecretOwner::Missing(problem) => {
                self.tx.last_read = vec![Evidence::NoSecret(problem.clone())];
                Err(Cause::CredentialsRefused)
            }
            _ => Ok(contract),
        }
    }

    /// Records whose the secret is. It spends no read, since one question serves all of the account's transactions.
    pub fn identified(&mut self, identified: &Identified) {
        let detail = match identified {
            Ok(None) => "the provider does not say for this secret".into(),
            Ok(Some(owner)) if owner == self.at.bound_account => "it is this account's".into(),
            Ok(Some(owner)) => format!(
                "the secret is that of {owner:?}, and the account's id is {:?}",
                self.at.bound_account
            ),
            Err(miss) => miss.detail.clone(),
        };
        self.events.push(Event::Identified { detail });
        let is_sending = self.tx.open_attempt().is_some();
        let Some(work) = self.tx.work_mut().filter(|_| !is_sending) else { return };
        let Err(miss) = identified else {
            work.reads = Retries::default();
            self.is_contract_outdated = true;
            self.tx.last_read.clear();
            return;
        };
        self.back_off_reads(Some(miss));
        if miss.is_unauthorized {
            self.tx.hold(Cause::CredentialsRefused);
        }
    }
}

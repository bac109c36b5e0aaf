//! An intent is bound to its account's id. Nothing is sent or read as anyone else.

use pubtx_contract::{Contract, Identified, SecretOwner};

use crate::stage::Retries;
use crate::step::Step;
use crate::{Event, Hold};

impl<'a> Step<'a> {
    /// The contract to work under, or why the provider may not be asked at all. A list that is read as
    /// another account could seem to prove absence, so this guards reads too.
    pub fn contract_of_bound_account(&mut self) -> Result<&'a Contract, Hold> {
        if self.at.current_account != Some(self.at.bound_account) {
            return Err(Hold::AccountChanged);
        }
        let contract = self.at.contract.ok_or(Hold::ContractMissing)?;
        match &contract.secret_owner {
            SecretOwner::Account(owner) if owner != self.at.bound_account => {
                self.tx.last_read = self.others_secret(owner);
                Err(Hold::OthersSecret)
            }
            SecretOwner::Missing(problem) => {
                self.tx.last_read.clone_from(problem);
                Err(Hold::CredentialsRefused)
            }
            _ => Ok(contract),
        }
    }

    fn others_secret(&self, owner: &str) -> String {
        format!("the secret is that of {owner:?}, and the account's id is {:?}", self.at.bound_account)
    }

    /// Records whose the secret is. It spends no read, since one question serves all of the account's transactions.
    pub fn identified(&mut self, identified: &Identified) {
        let detail = match identified {
            Ok(owner) if owner == self.at.bound_account => "it is this account's".into(),
            Ok(owner) => self.others_secret(owner),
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
            self.tx.hold(Hold::CredentialsRefused);
        }
    }
}

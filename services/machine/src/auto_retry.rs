//! The RETRY that nobody has to give. It grants a budget and nothing more: it approves no resend, and lifts no stop
//! but that for a refused credential.

use crate::step::Step;
use crate::{Event, Hold, Transaction, Why};

/// Every attempt stays in its transaction's row.
const MAX_SENDS: u32 = 100;

impl Transaction {
    /// It is held only because its budget ran out or its credential was refused.
    pub fn may_retry_by_itself(&self) -> bool {
        use Hold::{CredentialsRefused, DeadlinePassed, ReadBackUnavailable, ReadsSpent, SendsSpent};
        matches!(
            self.why(),
            Why::Held(SendsSpent | ReadsSpent | DeadlinePassed | ReadBackUnavailable | CredentialsRefused)
        ) && self.sends_used() < MAX_SENDS
    }
}

impl Step<'_> {
    pub fn retry_by_itself(&mut self) {
        if self.tx.may_retry_by_itself() {
            self.events.push(Event::AutoRetried);
            // A look-alike stands until a person has looked.
            let doubt = self.tx.doubt.clone();
            self.grant_budget();
            self.tx.doubt = doubt;
            self.tx.allowance.sends_stopped.take_if(|hold| *hold == Hold::CredentialsRefused);
        }
    }
}

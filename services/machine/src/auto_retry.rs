//! A RETRY without an operator. It only renews the budget: it approves no resend, and the only stop on sends that
//! it lifts is that for a refused credential.

use crate::step::Step;
use crate::{Event, Hold, Transaction, Why};

/// Every attempt stays in its transaction's row, so retries cannot go on for ever.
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
            // A grant forgets the doubt's look-alikes, which only an operator may do, so the doubt is put back.
            let doubt = self.tx.doubt.clone();
            self.grant_budget();
            self.tx.doubt = doubt;
            self.tx.allowance.sends_stopped.take_if(|hold| *hold == Hold::CredentialsRefused);
        }
    }
}

//! A second person's approval of the first send. The wait starts at acceptance, so that all steps of a publication
//! can be approved together, before any is due.

use crate::resource::Resource;
use crate::stage::{Stage, Wait};
use crate::step::Step;
use crate::{Phase, Refusal, Transaction};

impl Transaction {
    pub fn awaits_approval(&self) -> bool {
        matches!(self.stage, Stage::Waiting(Wait::Approval { .. }))
    }

    pub fn is_approved(&self) -> bool {
        self.past.is_approved
    }
}

impl Step<'_> {
    /// Also catches what was accepted before the config asked for approval, as long as nothing was sent.
    pub fn require_approval(&mut self) {
        let tx = &mut self.tx;
        let is_untried =
            tx.phase() == Phase::Active && tx.attempts.is_empty() && tx.resource == Resource::Unseen;
        if self.at.needs_approval && !tx.past.is_approved && is_untried {
            tx.stage = Stage::Waiting(Wait::Approval { awaits_prerequisites: tx.awaits_prerequisites() });
        }
    }

    pub fn approve(&mut self, by: &str) -> Result<(), Refusal> {
        let Stage::Waiting(Wait::Approval { awaits_prerequisites }) = self.tx.stage else {
            return Err(Refusal::NothingToApprove);
        };
        if by == self.at.submitter {
            return Err(Refusal::OwnIntent);
        }
        self.tx.past.is_approved = true;
        self.tx.stage = Stage::Waiting(if awaits_prerequisites { Wait::Unchecked } else { Wait::Time });
        Ok(())
    }
}

//! A second person's approval of the first send. The wait starts at acceptance, so that all steps of a publication
//! can be approved together, before any is due.

use crate::draft::Draft;
use crate::stage::{Stage, Wait};
use crate::{Evidence, Phase, Transaction};

impl Transaction {
    pub fn awaits_approval(&self) -> bool {
        matches!(self.stage, Stage::Waiting(Wait::Approval { .. }))
    }

    pub fn is_approved(&self) -> bool {
        self.past.is_approved
    }

    /// Who has closed it while it waited for an approval.
    pub fn refused_by(&self) -> Option<&str> {
        self.last_read.iter().find_map(|evidence| match evidence {
            Evidence::Refused { by, .. } => Some(by.as_str()),
            _ => None,
        })
    }
}

impl Draft<'_> {
    /// Also catches what was accepted before the config asked for approval, as long as nothing was sent.
    pub fn require_approval(&mut self) {
        let tx = &mut self.tx;
        if self.at.needs_approval && !tx.past.is_approved && tx.phase() == Phase::Active && tx.is_untried() {
            tx.stage = Stage::Waiting(Wait::Approval {
                awaits_prerequisites: tx.awaits_prerequisites(),
                is_checked: tx.stage != Stage::Waiting(Wait::Unchecked),
            });
        }
    }

    pub fn approve(&mut self) {
        self.tx.past.is_approved = true;
        self.tx.stage =
            Stage::Waiting(if self.tx.heeds_prerequisites() { Wait::Unchecked } else { Wait::Time });
    }
}

//! A step is withdrawn once all that waited for it are, and otherwise at once.

use std::collections::{BTreeSet, HashMap};

use pubtx_contract::Intent;

/// What has to come before a step's withdrawal.
#[derive(Clone, Default)]
pub(super) struct Ahead {
    pub withdrawals: BTreeSet<String>,
    /// A step that waited for it is still being sent, and cannot be withdrawn yet.
    pub has_unsettled: bool,
}

/// Takes the steps last first.
#[derive(Default)]
pub(super) struct Order<'a>(HashMap<&'a str, Ahead>);

impl<'a> Order<'a> {
    pub fn take(&mut self, step: &Intent) -> Ahead {
        self.0.remove(&*step.intent_id).unwrap_or_default()
    }

    /// `ahead` is its own new withdrawal. With none, it is what was ahead of the step.
    pub fn pass_on(&mut self, step: &'a Intent, ahead: &Ahead) {
        for earlier in step.prerequisites() {
            let theirs = self.0.entry(earlier).or_default();
            theirs.withdrawals.extend(ahead.withdrawals.iter().cloned());
            theirs.has_unsettled |= ahead.has_unsettled;
        }
    }
}

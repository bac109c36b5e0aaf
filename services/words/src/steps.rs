//! A publication's steps, drawn as a tree.

use std::collections::{BTreeSet, HashMap};

use pubtx_proto::{Outcome, Phase, Reason, Transaction};

use super::timestamp;

/// Stands in for the name of a step that the viewer may not see.
pub const HIDDEN_STEP: &str = "(a step at another provider)";

pub(super) fn prerequisites(transaction: &Transaction) -> BTreeSet<&str> {
    transaction
        .after
        .iter()
        .chain(transaction.inputs.iter().map(|input| &input.publish_intent_id))
        .map(String::as_str)
        .chain(transaction.subject())
        .collect()
}

/// What a transaction needs before it is sent, apart from its time.
pub fn needs(transaction: &Transaction) -> Option<String> {
    match transaction.reason() {
        Reason::NeedsApproval => Some("an approval".into()),
        Reason::WaitingForPrerequisite if transaction.waits_for.is_empty() => {
            Some(Vec::from_iter(prerequisites(transaction)).join(", "))
        }
        Reason::WaitingForPrerequisite => Some(transaction.waits_for.clone()),
        _ => None,
    }
}

/// One of a publication's steps, as it is drawn.
pub struct GraphRow<'a> {
    pub transaction: &'a Transaction,
    /// How many steps lead to it, by the longest way.
    pub depth: usize,
    /// How many unfinished steps wait for it, if it waits for none itself.
    pub blocks: usize,
}

/// `steps` has each after those that it waits for.
pub fn graph(steps: &[Transaction]) -> Vec<GraphRow<'_>> {
    let (mut drawn, mut places) = (Vec::<GraphRow<'_>>::new(), HashMap::<&str, usize>::new());
    // For each step, the steps that ultimately block it: those that are unfinished and wait for no other.
    let mut blockers: Vec<BTreeSet<usize>> = Vec::new();
    for (place, transaction) in steps.iter().enumerate() {
        let earlier: Vec<_> =
            prerequisites(transaction).into_iter().filter_map(|name| places.get(name).copied()).collect();
        let is_blocked = transaction.reason() == Reason::WaitingForPrerequisite;
        let mut own: BTreeSet<_> =
            earlier.iter().filter(|_| is_blocked).flat_map(|earlier| &blockers[*earlier]).copied().collect();
        for blocker in &own {
            drawn[*blocker].blocks += 1;
        }
        if !is_blocked && transaction.phase() != Phase::Final {
            own.insert(place);
        }
        let depth = earlier.iter().map(|earlier| drawn[*earlier].depth + 1).max().unwrap_or(0);
        blockers.push(own);
        places.insert(&transaction.publish_intent_id, place);
        drawn.push(GraphRow { transaction, depth, blocks: 0 });
    }
    drawn
}

impl GraphRow<'_> {
    /// What is most worth knowing of it: that it blocks others, its address, its time, or what it waits for.
    pub fn remark(&self) -> String {
        let transaction = self.transaction;
        match (self.blocks, transaction.reason()) {
            (1, _) => "blocks 1 step".into(),
            (count @ 2.., _) => format!("blocks {count} steps"),
            (_, Reason::Scheduled) => timestamp(transaction.send_after_time, "at %F %T UTC"),
            (_, Reason::WaitingForPrerequisite) => {
                let mut names = prerequisites(transaction);
                names.extend(Some(&*transaction.waits_for).filter(|name| !name.is_empty()));
                format!("after {}", Vec::from_iter(names).join(", "))
            }
            _ if transaction.outcome() == Outcome::Withdrawn => String::new(),
            _ if transaction.is_withdrawal() => {
                format!("withdraws {}", transaction.subject().unwrap_or_default())
            }
            _ => transaction.outputs.get("url").cloned().unwrap_or_default(),
        }
    }
}

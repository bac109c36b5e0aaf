//! The published steps that are gone from a file, which neither `--prune` nor `--withdraw` takes down.

use std::collections::HashSet;

use pubtx_client::{Client, LongAnswer};
use pubtx_contract::step_of;
use pubtx_proto as pb;
use pubtx_proto::step_result::Action;

use super::plan::Plan;
use super::report::MAX_NAMED;
use crate::following::Waiting;
use crate::output::{remark, safe};

pub async fn after_pruning(client: &Client, answer: &LongAnswer, waiting: Waiting) {
    let Some(steps) = published(client, &answer.plan, answer.steps.len(), waiting).await else {
        remark!("Whatever is gone from the file and is already published stays so.");
        return;
    };
    // A step may be recorded under a former name, and shown as its amendment.
    let mut in_file = HashSet::new();
    for step in answer.steps.iter() {
        let one = step.transaction.unwrap_or_default();
        let names = [&*step.step, &*one.publish_intent_id].into_iter().chain(one.subject());
        in_file.extend(names.map(|name| step_of(name).to_owned()));
    }
    tell(steps.into_iter().filter(|step| !in_file.contains(step_of(&step.step))).collect());
}

/// Once all of the file is taken down, whatever could still be withdrawn is no longer in it.
pub async fn after_withdrawing(client: &Client, plan: &Plan, waiting: Waiting) {
    let steps = published(client, &plan.request.options.plan, plan.request.steps.len(), waiting).await;
    tell(steps.into_iter().flatten().filter(|step| step.action() == Action::Withdraw).collect());
}

fn tell(steps: Vec<pb::StepResult>) {
    for step in steps.iter().take(MAX_NAMED) {
        let remedy = if step.action() == Action::Withdraw { "; `pubtx withdraw` takes it down" } else { "" };
        remark!("{} is gone from the file, and stays published{remedy}.", safe(&step.step));
    }
    if steps.len() > MAX_NAMED {
        remark!("and {} more", steps.len() - MAX_NAMED);
    }
}

/// Only a withdrawal's dry run lists a plan's finished steps. It builds a request for each, so a long plan is not asked
/// about. `None` then, or if the call fails, which must not stop the plan.
async fn published(
    client: &Client,
    plan: &str,
    length: usize,
    waiting: Waiting,
) -> Option<Vec<pb::StepResult>> {
    if length > pb::MAX_BATCH_REQUESTS {
        return None;
    }
    let request = pb::WithdrawPublicationRequest {
        names: Some(pb::StepNames { steps: Vec::new(), plan: plan.to_owned() }),
        validate_only: true,
        ..Default::default()
    };
    let call = || async { client.publish_service().withdraw_publication(request.clone()).await };
    let steps = client.patiently(waiting.for_answer(), call).await.ok()?.into_inner().steps;
    let is_public = |one: &pb::Transaction| one.outcome() == pb::Outcome::Published && !one.is_withdrawal();
    Some(steps.into_iter().rev().filter(|step| step.transaction.as_ref().is_some_and(is_public)).collect())
}

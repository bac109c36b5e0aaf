//! Applying a plan of any length, which goes in as few calls as the limits allow.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::time::Duration;

use prost::Message;
use pubtx_proto::{
    ApplyPlanRequest, ApplyPlanResponse, MAX_BATCH_BYTES, MAX_BATCH_REQUESTS, PlanStep, PublishRequest, span,
};

use crate::publish::with_timeout;
use crate::{Client, Error};

/// What one call may take. Pruning a long plan is many writes.
const CALL_TIME: Duration = Duration::from_secs(300);

fn name_of(step: &PlanStep) -> &str {
    step.request.as_ref().map_or("", |request| &request.publish_intent_id)
}

/// The steps that it cannot be checked without.
fn givers(step: &PlanStep) -> impl Iterator<Item = &str> {
    let request = step.request.iter();
    request.flat_map(|request: &PublishRequest| {
        request.inputs.iter().map(|input| &*input.publish_intent_id).chain(request.subject())
    })
}

/// Each ends before a step that needs no earlier one, where there is such a step. It leaves room for what is brought along.
fn parts(steps: &[PlanStep]) -> Vec<Range<usize>> {
    let places: HashMap<_, _> = steps.iter().map(name_of).zip(0..).collect();
    // For each step: the earliest that it or a later one needs.
    let mut reach = vec![steps.len(); steps.len() + 1];
    for (place, step) in steps.iter().enumerate().rev() {
        let after = step.request.iter().flat_map(|request| &request.after).map(String::as_str);
        reach[place] = givers(step)
            .chain(after)
            .filter_map(|name| places.get(name).copied())
            .fold(reach[place + 1].min(place), usize::min);
    }
    let names: usize = places.keys().map(|name| name.len() + 3).sum();
    let room = MAX_BATCH_BYTES.saturating_sub(names + (1 << 20));
    let (mut parts, mut start) = (Vec::new(), 0);
    while start < steps.len() || parts.is_empty() {
        let (mut end, mut count, mut bytes) = (start, 0, 0);
        while let Some(step) = steps.get(end) {
            let brought = givers(step).filter_map(|name| places.get(name)).filter(|place| **place < start);
            for one in brought.map(|place| &steps[*place]).chain([step]) {
                count += 1;
                bytes += one.encoded_len() + 8;
            }
            if end > start && (count > MAX_BATCH_REQUESTS || bytes > room) {
                break;
            }
            end += 1;
        }
        let end = ((start + end).div_ceil(2).max(start + 1)..=end)
            .rev()
            .find(|cut| reach[*cut] >= *cut)
            .unwrap_or(end);
        parts.push(start..end);
        start = end;
    }
    parts
}

impl Client {
    /// Makes what is recorded agree with the plan, unless the answer says `stopped`. It does not wait for outcomes: pass
    /// the steps' transactions to [`follow_recorded`](Self::follow_recorded). A plan that takes several calls is checked
    /// whole before the first of them changes anything.
    pub async fn apply_plan(
        &self,
        plan: &ApplyPlanRequest,
        patience: Duration,
    ) -> Result<ApplyPlanResponse, Error> {
        if !plan.validate_only && parts(&plan.steps).len() > 1 {
            let checked = self.check_plan(plan, patience).await?;
            if checked.stopped {
                return Ok(checked);
            }
        }
        self.apply_checked_plan(plan, patience).await
    }

    /// What applying it would do. Only a plan with `validate_only` gets the previews.
    pub async fn check_plan(
        &self,
        plan: &ApplyPlanRequest,
        patience: Duration,
    ) -> Result<ApplyPlanResponse, Error> {
        self.in_parts(plan, true, patience).await
    }

    /// For a plan that has just been checked. Should a later call stop all the same, the answer has the steps up to its end.
    pub async fn apply_checked_plan(
        &self,
        plan: &ApplyPlanRequest,
        patience: Duration,
    ) -> Result<ApplyPlanResponse, Error> {
        self.in_parts(plan, plan.validate_only, patience).await
    }

    async fn in_parts(
        &self,
        plan: &ApplyPlanRequest,
        validate_only: bool,
        patience: Duration,
    ) -> Result<ApplyPlanResponse, Error> {
        let ApplyPlanRequest { joins_plan, amend, prune, keep, allow_past, continues, .. } = *plan;
        let options = ApplyPlanRequest {
            plan: plan.plan.clone(),
            other_steps: plan.other_steps.clone(),
            wait: Some(span(0)),
            joins_plan,
            amend,
            prune,
            keep,
            allow_past,
            continues,
            validate_only,
            ..Default::default()
        };
        let (steps, mut whole) = (&plan.steps, ApplyPlanResponse::default());
        for part in parts(steps) {
            // A check records nothing, so the server has not heard of an earlier call's steps.
            let needed = HashSet::<_>::from_iter(
                steps[part.clone()].iter().flat_map(givers).filter(|_| validate_only),
            );
            let brought = BTreeSet::from_iter(
                (0..part.start)
                    .filter(|place| !needed.is_empty() && needed.contains(name_of(&steps[*place]))),
            );
            let mut request = ApplyPlanRequest {
                steps: brought
                    .iter()
                    .copied()
                    .chain(part.clone())
                    .map(|place| steps[place].clone())
                    .collect(),
                ..options.clone()
            };
            request.other_steps.extend(
                steps[..part.start].iter().chain(&steps[part.end..]).map(|step| name_of(step).to_owned()),
            );
            if part.start > 0 {
                request = ApplyPlanRequest {
                    plan: whole.plan.clone(),
                    joins_plan: false,
                    continues: true,
                    ..request
                };
            }
            let call = || async {
                self.publish_service().apply_plan(with_timeout(request.clone(), CALL_TIME)).await
            };
            let answer = self.patiently(patience, call).await?.into_inner();
            for mut step in answer.steps.into_iter().skip(brought.len()) {
                if !plan.validate_only {
                    step.request_previews = Vec::new();
                }
                whole.steps.push(step);
            }
            whole.dropped_steps.extend(answer.dropped_steps);
            whole.plan = answer.plan;
            whole.stopped |= answer.stopped;
            if whole.stopped && !validate_only {
                break;
            }
        }
        Ok(whole)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_plan_is_cut_between_its_publications() {
        let step = |place: usize| {
            let after = Vec::from_iter((!place.is_multiple_of(3)).then(|| (place - 1).to_string()));
            PlanStep {
                request: Some(PublishRequest {
                    publish_intent_id: place.to_string(),
                    after,
                    ..Default::default()
                }),
                ..Default::default()
            }
        };
        assert_eq!(parts(&Vec::from_iter((0..2100).map(step))), [0..999, 999..1998, 1998..2100]);
        assert_eq!(parts(&[]), vec![0..0; 1]);
    }
}

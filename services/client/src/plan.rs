//! Applying a plan of any length.

use std::time::Duration;

use pubtx_proto::{ApplyPlanRequest, ApplyPlanResponse, PlanStep, PublishedStep, StepResult, span};

use crate::parts::{Part, name_of, parts};
use crate::publish::with_timeout;
use crate::{Client, Error, Packed};

/// What one call may take. Pruning a long plan is many writes.
const CALL_TIME: Duration = Duration::from_secs(300);

/// A plan whose steps take little memory.
#[derive(Clone, Debug, Default)]
pub struct LongPlan {
    /// All but the steps.
    pub options: ApplyPlanRequest,
    pub steps: Packed<PlanStep>,
    /// Takes what its caller will not need out of each result.
    pub trim: Option<fn(&mut StepResult)>,
}

/// An `ApplyPlanResponse` for a [`LongPlan`].
#[derive(Clone, Debug, Default)]
pub struct LongAnswer {
    pub stopped: bool,
    pub plan: String,
    pub steps: Packed<StepResult>,
    pub dropped_steps: Vec<StepResult>,
    pub published_steps: Vec<PublishedStep>,
    /// For each call.
    unchanged: Vec<bool>,
    /// How many of `dropped_steps` are the first call's. A later one has any only if it changes something.
    first_dropped: usize,
}

impl From<&ApplyPlanRequest> for LongPlan {
    fn from(plan: &ApplyPlanRequest) -> Self {
        let mut options = plan.clone();
        Self { steps: std::mem::take(&mut options.steps).into_iter().collect(), options, trim: None }
    }
}

impl From<LongAnswer> for ApplyPlanResponse {
    fn from(
        LongAnswer { stopped, plan, steps, dropped_steps, published_steps, unchanged, .. }: LongAnswer,
    ) -> Self {
        let unchanged = unchanged.iter().all(|call| *call);
        Self {
            stopped,
            plan,
            steps: steps.iter().collect(),
            dropped_steps,
            published_steps,
            unchanged,
            ..Self::default()
        }
    }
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
        self.apply_long_plan(&plan.into(), None, patience).await.map(Into::into)
    }

    /// What applying it would do. Only a plan with `validate_only` gets the previews.
    pub async fn check_plan(
        &self,
        plan: &ApplyPlanRequest,
        patience: Duration,
    ) -> Result<ApplyPlanResponse, Error> {
        self.check_long_plan(&plan.into(), patience).await.map(Into::into)
    }

    pub async fn check_long_plan(&self, plan: &LongPlan, patience: Duration) -> Result<LongAnswer, Error> {
        self.in_parts(plan, &parts(&plan.steps), None, patience).await
    }

    /// `checked` is the answer of a check that has just been made. Should a later call stop all the same, the answer has
    /// the steps up to its end.
    pub async fn apply_long_plan(
        &self,
        plan: &LongPlan,
        checked: Option<LongAnswer>,
        patience: Duration,
    ) -> Result<LongAnswer, Error> {
        let parts = parts(&plan.steps);
        let checked = match checked {
            Some(checked) => checked,
            None if parts.len() == 1 && !plan.options.validate_only => LongAnswer::default(),
            None => self.in_parts(plan, &parts, None, patience).await?,
        };
        if checked.stopped || plan.options.validate_only {
            return Ok(checked);
        }
        self.in_parts(plan, &parts, Some(checked), patience).await
    }

    /// Checks the plan; or with the answer of that, applies it.
    async fn in_parts(
        &self,
        plan: &LongPlan,
        parts: &[Part],
        checked: Option<LongAnswer>,
        patience: Duration,
    ) -> Result<LongAnswer, Error> {
        let (is_check, mut checked) = (checked.is_none(), checked.unwrap_or_default());
        let (mut whole, mut seen) = (LongAnswer::default(), checked.steps.drain());
        for (number, part) in parts.iter().enumerate() {
            let steps = Vec::from_iter(seen.by_ref().take(part.steps.len()));
            // What an earlier call has replaced takes its later steps with it.
            let is_undisturbed = part.stands_alone || whole.unchanged.iter().all(|call| *call);
            let answer = if is_undisturbed && checked.unchanged.get(number) == Some(&true) {
                let count = if number == 0 { checked.first_dropped } else { 0 };
                let (plan, dropped_steps) = (checked.plan.clone(), checked.dropped_steps[..count].to_vec());
                let published_steps = checked.published_steps.clone();
                ApplyPlanResponse {
                    plan,
                    steps,
                    dropped_steps,
                    published_steps,
                    unchanged: true,
                    ..Default::default()
                }
            } else {
                self.call_with_part(plan, part, is_check, &whole.plan, patience).await?
            };
            if number == 0 {
                whole.published_steps = answer.published_steps;
            }
            for mut step in answer.steps {
                // The first call cannot know that a later one's step is recorded under a former name.
                if let Some(id) = step.transaction.as_ref().map(|one| &one.publish_intent_id) {
                    let is_its = |name: &str| {
                        id.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('#'))
                    };
                    whole.published_steps.retain(|one| !is_its(&one.step));
                }
                if !plan.options.validate_only {
                    step.request_previews = Vec::new();
                }
                if let Some(trim) = plan.trim {
                    trim(&mut step);
                }
                whole.steps.push(&step);
            }
            whole.dropped_steps.extend(answer.dropped_steps);
            if number == 0 {
                whole.first_dropped = whole.dropped_steps.len();
            }
            whole.unchanged.push(answer.unchanged);
            whole.plan = answer.plan;
            whole.stopped |= answer.stopped;
            if whole.stopped && !is_check {
                break;
            }
        }
        Ok(whole)
    }

    /// `name` is the plan's, as the first call has given it.
    async fn call_with_part(
        &self,
        plan: &LongPlan,
        part: &Part,
        is_check: bool,
        name: &str,
        patience: Duration,
    ) -> Result<ApplyPlanResponse, Error> {
        // A check records nothing, so the server has not heard of an earlier call's steps.
        let brought = Vec::from_iter(part.givers.iter().copied().filter(|_| is_check));
        let places = brought.iter().copied().chain(part.steps.clone());
        let mut request = ApplyPlanRequest {
            steps: places.filter_map(|place| plan.steps.get(place)).collect(),
            wait: Some(span(0)),
            patience: None,
            validate_only: is_check,
            omits_other_steps: part.steps.len() < plan.steps.len(),
            ..plan.options.clone()
        };
        if part.steps.start > 0 {
            request =
                ApplyPlanRequest { plan: name.to_owned(), joins_plan: false, continues: true, ..request };
        }
        loop {
            let call = || async {
                self.publish_service().apply_plan(with_timeout(request.clone(), CALL_TIME)).await
            };
            let mut answer = self.patiently(patience, call).await?.into_inner();
            if !(answer.needs_other_steps && request.omits_other_steps) {
                answer.steps.drain(..brought.len().min(answer.steps.len()));
                return Ok(answer);
            }
            let others = plan.steps.iter().enumerate().filter(|(place, _)| !part.steps.contains(place));
            request.other_steps.extend(others.map(|(_, step)| name_of(step)));
            request.omits_other_steps = false;
        }
    }
}

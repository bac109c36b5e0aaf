//! Taking a publication down.

use std::time::Duration;

use pubtx_orchestrator::ErrorReason;
use pubtx_proto as pb;
use pubtx_proto::step_result::Action;

use crate::destination::Session;
use crate::following::{Waiting, follow};
use crate::output::{Exit, print_json, remark, safe, say};
use crate::progress::Progress;
use crate::show;

const BETWEEN_CALLS: Duration = Duration::from_millis(250);

/// Repeats the call while a step is still being sent.
async fn settled(
    client: &Session<'_>,
    request: &pb::WithdrawPublicationRequest,
    waiting: Waiting,
) -> anyhow::Result<pb::WithdrawPublicationResponse> {
    loop {
        let call = || async { client.publish_service().withdraw_publication(request.clone()).await };
        let answer = client.patiently(waiting.for_answer(), call).await?.into_inner();
        if !answer.unsettled || request.validate_only || waiting.left().is_zero() {
            return Ok(answer);
        }
        client.work().await?;
        tokio::time::sleep(BETWEEN_CALLS).await;
    }
}

/// What the server has made of the requests.
#[derive(Default)]
pub struct Asked {
    steps: Vec<pb::StepResult>,
    /// The ledger has at least one of the steps.
    pub is_known: bool,
    /// The names that it lacks.
    pub unrecorded: Vec<String>,
    is_dry_run: bool,
}

fn is_not_found(step: &pb::StepResult) -> bool {
    step.problem.as_ref().is_some_and(|problem| problem.reason == ErrorReason::LedgerTooYoung.name())
}

impl Asked {
    /// Whether a look at the provider could find more to take down.
    pub fn may_miss_steps(&self) -> bool {
        !self.is_known || !self.unrecorded.is_empty() || self.steps.iter().any(is_not_found)
    }
}

pub async fn ask(
    client: &Session<'_>,
    requests: &[pb::WithdrawPublicationRequest],
    waiting: Waiting,
) -> anyhow::Result<Asked> {
    let mut asked = Asked { is_dry_run: requests.iter().any(|one| one.validate_only), ..Asked::default() };
    if !asked.is_dry_run {
        client.prepare().await?;
    }
    for request in requests {
        let answer = settled(client, request, waiting).await?;
        asked.is_known |= answer.recorded_count > 0;
        asked.unrecorded.extend(answer.unrecorded);
        asked.steps.extend(answer.steps);
    }
    Ok(asked)
}

/// Waits for the withdrawals, and says what is taken down and what stays.
pub async fn finish(
    client: &Session<'_>,
    asked: Asked,
    waiting: Waiting,
    as_json: bool,
) -> anyhow::Result<Exit> {
    // `standing` has a code for each step that stays public, or may.
    let (mut recorded, mut standing) = (Vec::new(), Vec::new());
    for step in asked.steps {
        let (action, is_not_found) = (step.action(), is_not_found(&step));
        let one = step.transaction.unwrap_or_default();
        if !as_json && !step.request_previews.is_empty() {
            say!("{}: would be withdrawn", safe(&step.step));
        }
        step.request_previews.iter().try_for_each(|preview| show::preview(preview, as_json))?;
        if action == Action::Withdraw {
            recorded.push(one);
            continue;
        }
        let cause =
            step.problem.as_ref().map_or("its operation has no withdrawal", |problem| &problem.message);
        remark!("{} {}: {}.", safe(&step.step), if is_not_found { "may stay" } else { "stays" }, safe(cause));
        let code =
            if is_not_found || Exit::of(&one) == Exit::Done { Exit::Incomplete } else { Exit::of(&one) };
        standing.extend(step.problem.map(|_| code));
    }
    if asked.is_dry_run || !asked.is_known {
        return Ok(Exit::Done);
    }
    client.work().await?;
    let (withdrawals, blockers) =
        follow(client, recorded, waiting, &mut Progress::of_steps(false), |_| ()).await?;
    let withdrawals = Vec::from_iter(withdrawals.iter());
    if as_json {
        withdrawals.iter().try_for_each(|withdrawal| print_json("Transaction", withdrawal))?;
    } else {
        show::steps(&withdrawals)?;
        show::troubles(withdrawals.iter().cloned())?;
        show::troubles(blockers.iter().cloned())?;
        let done = withdrawals.iter().filter(|one| Exit::of(one) == Exit::Done).count();
        say!("\n{done} of {} withdrawn.", withdrawals.len() + standing.len());
    }
    // A withdrawal that has failed leaves its subject public, which code 4 would deny.
    let of_withdrawal = |code: Exit| {
        if code == Exit::Failed { Exit::Incomplete } else { code.unless_under_way(waiting.is_wanted()) }
    };
    Ok(Exit::combined(withdrawals.iter().chain(&blockers).map(Exit::of).map(of_withdrawal).chain(standing)))
}

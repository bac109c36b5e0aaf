//! Taking a publication down.

use std::time::Duration;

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

/// `None` if none of the steps is recorded.
pub async fn all(
    client: &Session<'_>,
    requests: Vec<pb::WithdrawPublicationRequest>,
    waiting: Waiting,
    as_json: bool,
) -> anyhow::Result<Option<Exit>> {
    let is_dry_run = requests.iter().any(|request| request.validate_only);
    // `standing` has a code for each step that stays public, or may.
    let (mut recorded, mut standing, mut is_known) = (Vec::new(), Vec::new(), false);
    if !is_dry_run {
        client.prepare().await?;
    }
    for request in &requests {
        let answer = settled(client, request, waiting).await?;
        is_known |= answer.recorded_count > 0;
        for step in answer.steps {
            let (action, one) = (step.action(), step.transaction.unwrap_or_default());
            step.request_previews.iter().try_for_each(|preview| show::preview(preview, as_json))?;
            if action == Action::Withdraw {
                recorded.push(one);
                continue;
            }
            let cause =
                step.problem.as_ref().map_or("its operation has no withdrawal", |problem| &problem.message);
            remark!("{} stays: {}.", safe(&step.step), safe(cause));
            let code = if Exit::of(&one) == Exit::Done { Exit::Incomplete } else { Exit::of(&one) };
            standing.extend(step.problem.map(|_| code));
        }
    }
    if is_dry_run || !is_known {
        return Ok(is_known.then_some(Exit::Done));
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
    Ok(Some(Exit::combined(
        withdrawals.iter().chain(&blockers).map(Exit::of).map(of_withdrawal).chain(standing),
    )))
}

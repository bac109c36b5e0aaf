//! `--cancel` and `--withdraw`.

use std::collections::HashSet;

use pubtx_client::{Client, Packed};
use pubtx_machine::Schedule;
use pubtx_proto as pb;

use super::plan::{Need, Plan};
use super::{Apply, report, results, upload};
use crate::commands::cancel::show_stopped;
use crate::destination::Session;
use crate::following::{Waiting, follow};
use crate::output::{Exit, print_json, remark, safe};
use crate::progress::Progress;
use crate::withdrawing;

async fn cancel_steps(
    client: &Client,
    plan: &Plan,
    waiting: Waiting,
) -> anyhow::Result<Vec<pb::Transaction>> {
    let mut steps = Vec::new();
    for names in plan.names_last_first() {
        let request = pb::CancelPublicationRequest { names: Some(names), ..Default::default() };
        let call = || async { client.publish_service().cancel_publication(request.clone()).await };
        steps.splice(..0, client.patiently(waiting.for_answer(), call).await?.into_inner().steps);
    }
    Ok(steps)
}

async fn ask_to_withdraw(
    client: &Session<'_>,
    plan: &Plan,
    validate_only: bool,
    waiting: Waiting,
) -> anyhow::Result<withdrawing::Asked> {
    let request =
        |names| pb::WithdrawPublicationRequest { names: Some(names), validate_only, ..Default::default() };
    let mut asked =
        withdrawing::ask(client, &Vec::from_iter(plan.names_last_first().map(request)), waiting).await?;
    // The names include steps that an `if` leaves out.
    let steps = HashSet::<_>::from_iter(plan.requests().map(|request| request.publish_intent_id));
    asked.unrecorded.retain(|name| steps.contains(name));
    Ok(asked)
}

impl Apply {
    pub(super) async fn cancel(
        &self,
        client: &Session<'_>,
        plan: &Plan,
        waiting: Waiting,
    ) -> anyhow::Result<Exit> {
        let steps = cancel_steps(client, plan, waiting).await?;
        anyhow::ensure!(
            !steps.is_empty(),
            "none of the file's intents is recorded, so nothing was cancelled{}",
            if client.may_lack_earlier_runs() {
                ". This ledger is new; `--withdraw` looks for what an earlier run has published"
            } else {
                ""
            }
        );
        if self.destination.json() {
            steps.iter().try_for_each(|step| print_json("Transaction", step))?;
        }
        let mut exit = show_stopped(&steps, self.destination.json())?;
        let may_miss = client.may_lack_earlier_runs()
            && ask_to_withdraw(client, plan, true, waiting).await?.may_miss_steps();
        if may_miss {
            remark!(
                "This ledger is new, and an earlier run may have published more. `--withdraw` looks for that."
            );
            exit = if exit == Exit::Done { Exit::Incomplete } else { exit };
        }
        self.refresh_results(client, plan, may_miss).await?;
        self.unless_others_remain(client, plan, waiting, exit).await
    }

    /// Steps that are gone from a file may be those of another with its name, so they are named and not stopped.
    async fn unless_others_remain(
        &self,
        client: &Client,
        plan: &Plan,
        waiting: Waiting,
        exit: Exit,
    ) -> anyhow::Result<Exit> {
        let other_steps = plan.requests().map(|request| request.publish_intent_id).collect();
        let request = pb::ApplyPlanRequest {
            plan: plan.request.options.plan.clone(),
            other_steps,
            keep: true,
            ..Default::default()
        };
        let pb::ApplyPlanResponse { dropped_steps: remaining, mut published_steps, .. } =
            client.check_plan(&request, waiting.for_answer()).await?;
        if self.withdraw && !self.dry_run && exit == Exit::Done {
            // A glob's steps are not among the names, but only those that cannot be withdrawn are still up.
            published_steps.retain(|one| one.can_withdraw || one.unconfirmed);
            report::left_published(&published_steps);
        }
        for step in &remaining {
            remark!(
                "{} is gone from the file, and still goes out; `pubtx cancel` stops it.",
                safe(&step.step)
            );
        }
        Ok(if remaining.is_empty() || exit != Exit::Done { exit } else { Exit::Incomplete })
    }

    pub(super) async fn withdraw(
        &self,
        client: &Session<'_>,
        plan: &Plan,
        waiting: Waiting,
    ) -> anyhow::Result<Exit> {
        let ask = async |validate_only| ask_to_withdraw(client, plan, validate_only, waiting).await;
        let mut is_unsure = false;
        // The look comes before any withdrawal, since a step is looked for where an earlier one has put it.
        if client.may_lack_earlier_runs() && !self.dry_run {
            let checked = ask(true).await?;
            if checked.may_miss_steps() {
                cancel_steps(client, plan, waiting).await?;
                match self.adopt(client).await {
                    // What the ledger knows is taken down all the same.
                    Err(error) if checked.is_known => {
                        remark!("warning: {}", safe(&crate::explain(&error)));
                        is_unsure = !checked.unrecorded.is_empty();
                    }
                    adopted => adopted?,
                }
            }
        }
        let asked = ask(self.dry_run).await?;
        let would_look = self.dry_run && asked.may_miss_steps() && client.may_lack_earlier_runs();
        if would_look {
            remark!(
                "This ledger is new, so the real run also takes down what it finds of the file at the provider."
            );
        }
        anyhow::ensure!(
            asked.is_known || would_look,
            "none of the file's intents is recorded, so nothing was withdrawn"
        );
        let may_miss = asked.may_miss_steps();

        let mut exit = withdrawing::finish(client, asked, waiting, self.destination.json()).await?;
        if is_unsure && exit == Exit::Done {
            remark!("This ledger is new, and could not look for every step, so an earlier run's may stay.");
            exit = Exit::Incomplete;
        }

        if !self.dry_run {
            self.refresh_results(client, plan, may_miss).await?;
        }
        self.unless_others_remain(client, plan, waiting, exit).await
    }

    async fn refresh_results(&self, client: &Client, plan: &Plan, may_miss: bool) -> anyhow::Result<()> {
        match self.results_path().filter(|path| path.is_file()) {
            Some(path) => results::refresh(client, plan, &path, may_miss).await,
            None => Ok(()),
        }
    }

    /// Has a young ledger look for what an earlier run has published, and send nothing.
    async fn adopt(&self, client: &Session<'_>) -> anyhow::Result<()> {
        client.prepare().await?;
        let mut plan = self.source.read(Need::Content)?;
        if !plan.faults.is_empty() {
            return Err(plan
                .faults
                .into_error()
                .context("this ledger is new, and can recognise the file's intents only with their files"));
        }
        let too_late = |request| {
            let send_before_time =
                Schedule::LOOK_ONLY.send_before.map(|time| pb::timestamp(time.as_millis()));
            let request = Some(pb::PublishRequest { send_after_time: None, send_before_time, ..request });
            pb::PlanStep { request, ..Default::default() }
        };
        plan.request.steps = plan.requests().map(too_late).collect();
        plan.request.options.keep = true;
        let waiting = Waiting::from_now(self.wait.to_std());
        upload(client, &plan, &Packed::default(), waiting).await?;
        let applied = client.apply_long_plan(&plan.request, None, waiting.for_answer()).await?;
        report::stop_if_stopped(&plan, &applied)?;
        client.work().await?;
        let recorded = applied.steps.iter().filter_map(|step| step.transaction);
        let (steps, _) = follow(client, recorded, waiting, &mut Progress::of_steps(false), |_| ()).await?;
        // The withdrawal cancels those whose look has failed, and they then no longer say why.
        let has_failed =
            |step: &pb::Transaction| step.phase() == pb::Phase::Held && step.effect() == pb::Effect::None;
        if let Some(failed) = steps.iter().find(has_failed) {
            remark!("{}", safe(&failed.explanation));
        }
        Ok(())
    }
}

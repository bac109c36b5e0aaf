//! Makes what is recorded agree with a file. This reads the file and prints; the server compares.

mod faults;
mod plan;
#[cfg(test)]
mod properties;
mod publication;
mod read;
mod references;
mod report;
mod results;
mod rows;
mod sheet;
mod steps;
mod table;
mod undo;
mod variables;
mod workbook;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clap::Args;
pub use publication::json_schema;
use pubtx_client::{Client, Packed};
use pubtx_contract::Span;
use pubtx_proto as pb;
use pubtx_proto::step_result::Action;

use self::plan::{Need, Plan};
use self::read::Source;

use crate::destination::{Destination, Mode, Session};
use crate::following::{Waiting, follow};
use crate::output::{Exit, print_json, remark};
use crate::progress::Progress;
use crate::{files, show};

#[derive(Args)]
pub struct Apply {
    /// Show what would be done and each request, and upload and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Correct what is published and differs from the file
    #[arg(long, conflicts_with_all = ["cancel", "withdraw"])]
    amend: bool,
    /// Cancel the unsent steps that are gone from the file
    #[arg(long, conflicts_with_all = ["keep", "cancel", "withdraw"])]
    prune: bool,
    /// Let those go out, and publish a new step although it equals one that is gone
    #[arg(long, conflicts_with_all = ["cancel", "withdraw"])]
    keep: bool,
    /// Send at once what has a time that is over a day past
    #[arg(long)]
    allow_past: bool,
    /// How long the whole command waits for every step to be held or final
    #[arg(long, value_name = "DURATION", default_value = "15m")]
    wait: Span,
    /// Exit with 0 as soon as all is recorded, unless a step is already held or has failed
    #[arg(long, conflicts_with_all = ["wait", "dry_run"])]
    no_wait: bool,
    /// Instead of publishing, cancel every step of the file that is unfinished
    #[arg(long, conflicts_with_all = ["wait", "dry_run", "no_wait", "results"])]
    cancel: bool,
    /// Instead of publishing, cancel what is unfinished and take down the rest, the last first
    #[arg(long, conflicts_with_all = ["cancel", "results"])]
    withdraw: bool,
    /// Write each outcome to this CSV file [default for rows: beside them, as NAME.results.csv]
    #[arg(long, value_name = "FILE")]
    results: Option<PathBuf>,
    /// With --config: no other ledger has published these intents, so do not look for them first
    #[arg(long, requires = "config")]
    new_ledger: bool,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    destination: Destination,
}

impl Apply {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let waiting = Waiting::from_now(if self.no_wait { Span::ZERO } else { self.wait }.to_std());
        let need = if self.cancel || self.withdraw { Need::Names } else { Need::Content };
        let mut plan = self.source.read(need)?;
        if !plan.faults.is_empty() {
            return Err(self.list_faults(plan, waiting).await);
        }
        if let Some(rows) = self.source.rows().filter(|_| plan.request.steps.is_empty() && !self.prune) {
            anyhow::bail!("{} has no rows; to cancel those that it had, pass --prune", rows.display());
        }
        let publishing = Mode::Publish { is_new_ledger: self.new_ledger };
        if self.cancel {
            return self
                .destination
                .with_session(Mode::Own, async |client: &Session| self.cancel(client, &plan, waiting).await)
                .await;
        }
        if self.withdraw {
            let mode = if self.dry_run { Mode::Own } else { publishing };
            return self
                .destination
                .with_session(mode, async |client: &Session| self.withdraw(client, &plan, waiting).await)
                .await;
        }
        let results = self.results_path();
        anyhow::ensure!(
            !results.as_ref().is_some_and(|results| self.source.has(results)),
            "--results names a file that is applied"
        );
        if let Some(results) = &results {
            results::require_free(results)?;
        }
        let Self { amend, prune, keep, allow_past, dry_run, .. } = self;
        plan.request.options = pb::ApplyPlanRequest {
            amend,
            prune,
            keep,
            allow_past,
            validate_only: dry_run,
            ..plan.request.options
        };
        if self.is_summed_up() {
            plan.request.trim = Some(|step| step.transaction.iter_mut().for_each(report::trim));
        }
        let apply = async |client: &Session| self.apply(client, &plan, waiting, results.as_deref()).await;
        self.destination.with_session(if dry_run { Mode::Compare } else { publishing }, apply).await
    }

    fn results_path(&self) -> Option<PathBuf> {
        self.results.clone().or_else(|| self.source.rows().map(|rows| rows.with_extension("results.csv")))
    }

    fn is_summed_up(&self) -> bool {
        self.source.rows().is_some() && !self.destination.json()
    }

    /// Adds what the server finds wrong with the sound steps, so that one run names every fault.
    async fn list_faults(&self, mut plan: Plan, waiting: Waiting) -> anyhow::Error {
        if plan.need == Need::Content && !plan.request.steps.is_empty() {
            let (amend, allow_past) = (self.amend, self.allow_past);
            plan.request.options =
                pb::ApplyPlanRequest { amend, allow_past, keep: true, ..plan.request.options };
            let found = Cell::default();
            let check = async |client: &Session| {
                found.set(plan.blame(&client.check_long_plan(&plan.request, waiting.for_answer()).await?));
                Ok(Exit::Done)
            };
            // The file has to be mended, whatever else is wrong.
            let _ = self.destination.with_session(Mode::Compare, check).await;
            plan.faults.append(found.take());
        }
        plan.faults.into_error()
    }

    async fn apply(
        &self,
        client: &Session<'_>,
        plan: &Plan,
        waiting: Waiting,
        results: Option<&Path>,
    ) -> anyhow::Result<Exit> {
        let (as_json, is_young) = (self.destination.json(), self.amend && client.may_lack_earlier_runs());
        let has_rows = self.source.rows().is_some();
        let mut first_check = None;
        // Nothing is uploaded for a plan that stops.
        if self.dry_run || is_young || !plan.paths.is_empty() {
            let checked = client.check_long_plan(&plan.request, waiting.for_answer()).await?;
            anyhow::ensure!(
                !(is_young && checked.steps.iter().all(|step| step.transaction.is_none())),
                "this ledger is new and has none of the file's intents, so an edited text would be published as a second one. Apply the \
                 file as it was first published, before any --amend, which finds and adopts it; or pass --new-ledger if it never was"
            );
            report::stop_if_stopped(plan, &checked)?;
            if self.dry_run {
                report::dry_run(plan, &checked, as_json)?;
                if client.may_lack_earlier_runs()
                    && checked.steps.iter().all(|step| step.transaction.is_none())
                {
                    remark!(
                        "The ledger is new, so the real run first looks for what an earlier one has published."
                    );
                }
                if self.prune {
                    report::left_published(&checked.published_steps);
                }
                return Ok(Exit::Done);
            }
            upload(client, plan, &checked.steps, waiting).await?;
            first_check = Some(checked);
        }
        client.prepare().await?;
        let mut applied = client.apply_long_plan(&plan.request, first_check, waiting.for_answer()).await?;
        report::stop_if_stopped(plan, &applied)?;
        report::changes(&applied);
        if self.prune {
            report::left_published(&applied.published_steps);
        }
        // Only now, since an earlier run may have left work that needs those files, or that the file has moved.
        client.work().await?;

        let mut progress = if has_rows {
            Progress::counting("publishing", applied.steps.len())
        } else {
            Progress::of_steps(!as_json)
        };
        let is_correction = |(step, wanted): (pb::StepResult, pb::PublishRequest)| {
            matches!(step.action(), Action::Amend | Action::Republish)
                || (step.transaction.is_some_and(|one| one.change.is_some()) && wanted.change.is_none())
        };
        let corrects = applied.steps.iter().zip(plan.requests()).any(is_correction);

        let names = applied.steps.iter().map(|step| step.step).collect();
        let recorded = applied.steps.drain().map(|step| step.transaction.unwrap_or_default());
        let trim = if self.is_summed_up() { report::trim } else { |_: &mut _| () };
        let (transactions, blockers) = follow(client, recorded, waiting, &mut progress, trim).await?;
        let written = match results {
            Some(path) if corrects => {
                let rows = results::with_originals(client, &names, &transactions).await;
                Some(rows.and_then(|rows| results::write(&names, &rows, path)).map(|()| path))
            }
            path => path.map(|path| results::write(&names, &transactions, path).map(|()| path)),
        };
        if as_json {
            transactions.iter().try_for_each(|transaction| print_json("Transaction", &transaction))?;
            written.transpose()?;
        } else {
            report::outcomes(&transactions, has_rows, written)?;
            show::troubles(blockers.iter().cloned())?;
        }
        let codes = Exit::of_each(&transactions).map(|code| code.unless_under_way(waiting.is_wanted()));
        let may_be_public = |step: &pb::StepResult| {
            step.action() == Action::Cancel
                && step.transaction.as_ref().is_some_and(|one| one.effect() != pb::Effect::None)
        };
        let pruned = applied.dropped_steps.iter().any(may_be_public).then_some(Exit::Incomplete);
        Ok(match Exit::combined(codes.chain(blockers.iter().map(Exit::of)).chain(pruned)) {
            // A correction that has failed leaves its step published.
            Exit::Failed if corrects => Exit::Incomplete,
            exit => exit,
        })
    }
}

/// Uploads each file once, unless every step that names it has ended and is left so.
async fn upload(
    client: &Client,
    plan: &Plan,
    checked: &Packed<pb::StepResult>,
    waiting: Waiting,
) -> anyhow::Result<()> {
    let has_ended = |step: pb::StepResult| {
        matches!(step.action(), Action::Leave | Action::Amend)
            && step.transaction.as_ref().is_some_and(|one| one.phase() == pb::Phase::Final)
    };
    let unfinished =
        plan.requests().enumerate().filter(|(place, _)| !checked.get(*place).is_some_and(has_ended));
    let digests = BTreeSet::from_iter(
        unfinished.flat_map(|(_, request)| request.files.into_values()).map(|file| file.digest),
    );
    for (digest, path) in digests.iter().filter_map(|digest| plan.paths.get_key_value(digest)) {
        let stored = files::upload_patiently(client, path, waiting.for_answer()).await?;
        anyhow::ensure!(
            stored.digest == *digest,
            "{} changed while it was read; nothing was recorded",
            path.display()
        );
    }
    Ok(())
}

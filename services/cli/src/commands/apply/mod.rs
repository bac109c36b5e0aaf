//! Publishes a whole file. Each step's intent id follows from the file, so running it again publishes nothing twice.

mod cancel;
mod difference;
mod edits;
mod plan;
#[cfg(test)]
mod properties;
mod read;
mod recorded;
mod references;

mod report;
mod rows;
mod steps;
mod table;

pub use steps::json_schema;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use clap::Args;
use pubtx_client::{Client, Outcome};
use pubtx_contract::Span;
use pubtx_proto as pb;

use self::plan::{Need, Plan};
use self::report::Report;

use crate::connection::SUBMIT_PATIENCE;
use crate::destination::{Destination, Mode, Session};

use crate::output::{Exit, remark, safe};
use crate::{changes, files, show};

#[derive(Args)]
pub struct Apply {
    /// A .toml file of steps; or a .csv, .tsv or .jsonl file with one intent in each row
    file: PathBuf,
    /// Show the plan and each request, and upload and record nothing
    #[arg(long)]
    dry_run: bool,
    /// How long to wait for every step to be held or final
    #[arg(long, value_name = "DURATION", default_value = "15m")]
    wait: Span,
    /// Exit with 0 as soon as all is recorded, unless a step is already held or has failed
    #[arg(long, conflicts_with_all = ["wait", "dry_run"])]
    no_wait: bool,
    /// Instead of publishing, cancel every intent of the file that is unfinished
    #[arg(long, conflicts_with_all = ["wait", "dry_run", "no_wait", "results"])]
    cancel: bool,
    /// Correct what is published where the file has changed since
    #[arg(long, conflicts_with = "cancel")]
    amend: bool,
    /// Instead of publishing, cancel what is unfinished and take down the rest, the last first
    #[arg(long, conflicts_with_all = ["cancel", "amend", "results"])]
    withdraw: bool,
    /// Write each outcome to this CSV file [default for rows: beside the file, as NAME.results.csv]
    #[arg(long, value_name = "FILE")]
    results: Option<PathBuf>,
    /// With --config: no other ledger has published these intents, so do not look for them first
    #[arg(long, requires = "config")]
    new_ledger: bool,
    #[command(flatten)]
    defaults: rows::Defaults,
    #[command(flatten)]
    destination: Destination,
}

impl Apply {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let need = if self.cancel || self.withdraw { Need::Names } else { Need::Content };
        let plan = read::plan(&self.file, &self.defaults, need)?;
        let publishing = Mode::Publish { is_new_ledger: self.new_ledger };
        if self.cancel {
            let cancel = async |client: &Session| cancel::all(client, &plan, self.destination.json()).await;
            return self.destination.with_session(Mode::Own, cancel).await;
        }
        if self.withdraw {
            let mode = if self.dry_run { Mode::Own } else { publishing };
            return self
                .destination
                .with_session(mode, async |client: &Session| self.withdraw(client, &plan).await)
                .await;
        }
        let results =
            self.results.clone().or_else(|| plan.has_rows().then(|| self.file.with_extension("results.csv")));
        let is_the_file = |results: &PathBuf| {
            results
                .canonicalize()
                .is_ok_and(|results| self.file.canonicalize().is_ok_and(|file| file == results))
        };
        anyhow::ensure!(
            !results.as_ref().is_some_and(is_the_file),
            "--results names the file that is applied"
        );
        let mode = match (self.dry_run, self.amend || plan.has_outside_subject()) {
            (false, _) => publishing,
            (true, true) => Mode::Own,
            (true, false) => Mode::Preview,
        };
        let knows_ledger = mode != Mode::Preview || !self.destination.has_own_server();
        // The plan is changed on the way, and may be large.
        let mut plan = Some(plan);
        let apply = async |client: &Session| {
            let plan = plan.take().map_or_else(|| read::plan(&self.file, &self.defaults, need), Ok)?;
            self.apply(client, plan, knows_ledger, results.as_deref()).await
        };
        self.destination.with_session(mode, apply).await
    }

    async fn apply(
        &self,
        client: &Session<'_>,
        mut plan: Plan,
        knows_ledger: bool,
        results: Option<&Path>,
    ) -> anyhow::Result<Exit> {
        let mut report = Report::new(&plan, self.destination.json());
        anyhow::ensure!(
            !(self.amend
                && client.may_lack_earlier_runs()
                && recorded::of_requests(client, &plan).await?.iter().all(Option::is_none)),
            "this ledger is new and has none of the file's intents, so an edited text would be published as a second one. Apply the \
             file first as it was published, which finds and adopts it; or pass --new-ledger if it never was"
        );
        recorded::refuse_respelled(client, &plan).await?;
        let edits::Reconciled { settled, outdated, has_edits } =
            edits::reconcile(client, &mut plan, self.amend).await?;
        // Every batch is checked before a file is uploaded, an edit cancelled or the first batch recorded.
        if self.dry_run || plan.batches().len() > 1 || !plan.paths.is_empty() || !outdated.is_empty() {
            check(client, &plan, knows_ledger, self.dry_run.then_some(&report)).await?;
        }
        if self.dry_run {
            return Ok(Exit::Done);
        }
        upload(client, &plan).await?;
        edits::cancel_outdated(client, &outdated).await?;
        // Only now, since an earlier run may have left work that needs those files, or is outdated.
        client.work().await?;
        let (mut transactions, blockers) =
            self.publish(client, &plan, self.patience(), |outcomes| report.show(outcomes)).await?;
        for (place, transaction) in settled {
            transactions.insert(place, transaction);
        }
        report.finish(&transactions, results)?;
        if !self.destination.json() {
            show::troubles(&blockers)?;
        }
        let codes = Exit::of_each(&transactions).map(|code| code.unless_under_way(!self.no_wait));
        Ok(match Exit::combined(codes.chain(blockers.iter().map(Exit::of))) {
            // An edit that has failed leaves its step published.
            Exit::Failed if has_edits => Exit::Incomplete,
            exit => exit,
        })
    }

    async fn withdraw(&self, client: &Session<'_>, plan: &Plan) -> anyhow::Result<Exit> {
        let (mut steps, mut has_found_all) = (edits::steps_and_edits(client, plan).await?, true);
        if steps.is_empty() && client.may_lack_earlier_runs() && !self.dry_run {
            has_found_all = self.adopt(client).await?;
            steps = edits::steps_and_edits(client, plan).await?;
        }
        anyhow::ensure!(
            !steps.is_empty(),
            "none of the file's intents is recorded, so nothing was withdrawn"
        );
        let patience = (!self.dry_run).then(|| self.patience());
        let mut like = pb::PublishRequest { labels: steps[0].labels.clone(), ..Default::default() };
        like.labels.remove(steps::STEP_LABEL);
        let exit = changes::withdraw_all(client, steps, &like, patience, self.destination.json()).await?;
        Ok(if exit == Exit::Done && !has_found_all { Exit::Incomplete } else { exit })
    }

    /// Records the steps as too late to be sent, so that a young ledger only looks for what an earlier run has published.
    /// Says whether it has found them all.
    async fn adopt(&self, client: &Session<'_>) -> anyhow::Result<bool> {
        let mut plan = read::plan(&self.file, &self.defaults, Need::Content).context(
            "this ledger has none of the file's intents, and can recognise them only with their files",
        )?;
        for request in &mut plan.requests {
            request.send_after_time = None;
            request.send_before_time = Some(pb::timestamp(1));
        }
        upload(client, &plan).await?;
        client.work().await?;
        let (steps, _) = self.publish(client, &plan, self.wait.to_std(), |_| {}).await?;
        let missing = Vec::from_iter(steps.iter().filter(|step| step.effect() == pb::Effect::None));
        for step in &missing {
            remark!(
                "{} was not found. If it was published with other content, it stays.",
                safe(&step.publish_intent_id)
            );
        }
        Ok(missing.is_empty())
    }

    fn patience(&self) -> Duration {
        if self.no_wait { Duration::ZERO } else { self.wait.to_std() }
    }

    /// Also gives the held intents outside the file that its steps wait for.
    async fn publish(
        &self,
        client: &Client,
        plan: &Plan,
        patience: Duration,
        report: impl FnMut(&[Outcome]),
    ) -> anyhow::Result<(Vec<pb::Transaction>, Vec<pb::Transaction>)> {
        let mut batches = Vec::new();
        for range in plan.batches() {
            let recorded = client.submit_batch(&plan.requests[range.clone()], SUBMIT_PATIENCE).await;
            if recorded.is_err() && range.start > 0 {
                remark!(
                    "The first {} are recorded, and go on. Mend the file and run this again.",
                    range.start
                );
            }
            let places = Vec::from_iter(range.clone());
            let recorded = recorded.map_err(|error| plan.blame(&places, error))?;
            batches.push(crate::renew::spent(client, recorded).await);
        }
        Ok(changes::follow(client, batches, patience, report).await?)
    }
}

async fn check(
    client: &Client,
    plan: &Plan,
    knows_ledger: bool,
    report: Option<&Report>,
) -> anyhow::Result<()> {
    let mut earlier: HashSet<&String> = HashSet::new();
    for places in plan.previews() {
        let written: Vec<_> = places.iter().map(|place| &plan.requests[*place]).collect();
        let own: HashSet<&String> =
            written.iter().copied().map(|request| &request.publish_intent_id).collect();
        let mut requests: Vec<pb::PublishRequest> = written.iter().copied().cloned().collect();
        // The server has not heard of the earlier batches yet.
        let is_known =
            |intent_id: &String| own.contains(intent_id) || (knows_ledger && !earlier.contains(intent_id));
        requests.iter_mut().for_each(|request| request.after.retain(is_known));
        let previews = client.preview(&requests).await.map_err(|error| plan.blame(&places, error))?;
        if let Some(report) = report {
            for (request, preview) in written.into_iter().zip(&previews) {
                // A subject that was brought along has been shown already.
                if !earlier.contains(&request.publish_intent_id) {
                    report.show_plan(request, preview)?;
                }
            }
        }
        earlier.extend(own);
    }
    Ok(())
}

/// Uploads each file once, unless every intent that names it has ended.
async fn upload(client: &Client, plan: &Plan) -> anyhow::Result<()> {
    let mut uploaded = BTreeSet::new();
    for request in &plan.requests {
        if request.files.values().all(|file| uploaded.contains(&file.digest))
            || has_ended(client, request).await
        {
            continue;
        }
        for (digest, path) in request.files.values().filter_map(|file| plan.paths.get_key_value(&file.digest))
        {
            if uploaded.insert(digest) {
                let stored = files::upload(client, path).await?;
                anyhow::ensure!(
                    stored.digest == *digest,
                    "{} changed while it was read; nothing was recorded",
                    path.display()
                );
            }
        }
    }
    Ok(())
}

async fn has_ended(client: &Client, request: &pb::PublishRequest) -> bool {
    let found = changes::find(client, &request.publish_intent_id).await;
    let digests = |files: &std::collections::BTreeMap<String, pb::File>| {
        files.values().map(|file| file.digest.clone()).collect::<Vec<_>>()
    };
    // If the recorded intent has other files, upload ours anyway. The server then says that the files differ, and
    // not that they are unknown.
    found.ok().flatten().is_some_and(|found| {
        found.phase() == pb::Phase::Final && digests(&found.files) == digests(&request.files)
    })
}

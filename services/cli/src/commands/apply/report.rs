//! What `apply` shows, and the results file.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::Context;
use indicatif::ProgressBar;
use pubtx_client::Outcome;
use pubtx_proto as pb;
use pubtx_words as words;

use super::plan::Plan;
use crate::output::{Exit, print_json, print_table, remark, safe, say};
use crate::{show, terminal};

pub struct Report {
    as_json: bool,
    /// Rows are counted, and steps are shown one by one.
    bar: Option<ProgressBar>,
    /// By intent id: how each stood when it was last shown.
    shown: HashMap<String, String>,
}

impl Report {
    pub fn new(plan: &Plan, as_json: bool) -> Self {
        Self {
            as_json,
            bar: plan.has_rows().then(|| terminal::progress("publishing", plan.requests.len() as u64)),
            shown: HashMap::new(),
        }
    }

    pub fn show_plan(
        &self,
        request: &pb::PublishRequest,
        preview: &pb::RequestPreview,
    ) -> anyhow::Result<()> {
        if !self.as_json {
            let deed = match request.subject() {
                Some(subject) => {
                    format!("{} {subject}", if request.is_withdrawal() { "withdraws" } else { "amends" })
                }
                None => format!("{} at {}/{}", request.operation, request.provider, request.target_account),
            };
            say!("== {}: {}", safe(&request.publish_intent_id), safe(&deed));
            let taken =
                request.inputs.iter().map(|input| format!("{} of {}", input.output, input.publish_intent_id));
            let rows = [
                ("after", request.after.join(", ")),
                ("takes", taken.map(|input| input + ", shown as 0").collect::<Vec<_>>().join("; ")),
                ("at", words::timestamp(request.send_after_time, "%F %T UTC")),
                ("not after", words::timestamp(request.send_before_time, "%F %T UTC")),
            ];
            for (label, text) in rows.iter().filter(|(_, text)| !text.is_empty()) {
                say!("   {label} {}", safe(text));
            }
        }
        show::preview(preview, self.as_json)?;
        if !self.as_json {
            say!();
        }
        Ok(())
    }

    /// On standard error, so that what a script reads is the outcome alone.
    pub fn show(&mut self, outcomes: &[Outcome]) {
        for outcome in
            outcomes.iter().filter(|outcome| self.bar.is_none() || !matches!(outcome, Outcome::Active(_)))
        {
            let (intent_id, now) =
                (&outcome.transaction().publish_intent_id, words::standing(outcome.transaction()));
            match (&self.bar, self.shown.insert(intent_id.clone(), now.clone())) {
                (Some(bar), None) => bar.inc(1),
                (None, before) if before.as_ref() != Some(&now) && !self.as_json => {
                    remark!("{}: {now}", safe(intent_id))
                }
                _ => {}
            }
        }
    }

    pub fn finish(&self, transactions: &[pb::Transaction], results: Option<&Path>) -> anyhow::Result<()> {
        if let Some(bar) = &self.bar {
            bar.finish_and_clear();
        }
        let written = results.map(|path| {
            write_results(transactions, path).with_context(|| {
                format!("cannot write {}; run this again, which publishes nothing twice", path.display())
            })
        });
        if self.as_json {
            transactions.iter().try_for_each(|transaction| print_json("Transaction", transaction))?;
            return written.unwrap_or(Ok(()));
        }
        if self.bar.is_some() {
            let mut counts = BTreeMap::<_, usize>::new();
            for transaction in transactions {
                *counts.entry(words::standing(transaction)).or_default() += 1;
            }
            print_table(
                "  ",
                &[],
                counts.into_iter().map(|(standing, count)| vec![count.to_string(), standing]),
            )?;
        } else {
            show::steps(transactions)?;
        }
        show::troubles(transactions)?;
        let count = |outcome| transactions.iter().filter(|one| one.outcome() == outcome).count();
        let withdrawn = Some(count(pb::Outcome::Withdrawn)).filter(|count| *count > 0);
        let withdrawn = withdrawn.map(|count| format!(", and {count} withdrawn")).unwrap_or_default();
        say!("\n{} of {} published{withdrawn}.", count(pb::Outcome::Published), transactions.len());
        if Exit::of_each(transactions)
            .zip(transactions)
            .any(|(code, one)| code != Exit::Done && one.outcome() == pb::Outcome::Withdrawn)
        {
            say!("What was withdrawn is not published again; to publish it anew, give it another name.");
        }
        if transactions.iter().any(crate::renew::is_spent) {
            say!("Once the cause is mended, run this again: it gives what is held a new budget.");
        }
        if let Some(path) = written.transpose()?.and(results) {
            say!("The results are in {}.", safe(&path.display().to_string()));
        }
        Ok(())
    }
}

fn write_results(transactions: &[pb::Transaction], path: &Path) -> anyhow::Result<()> {
    // The mark tells a spreadsheet that this is UTF-8.
    let mut writer = csv::Writer::from_writer("\u{feff}".as_bytes().to_vec());
    writer.write_record([
        "intent",
        "state",
        "reason",
        "resource_id",
        "url",
        "transaction",
        "explanation",
        "outcome",
    ])?;
    for one in transactions {
        let (url, explanation) = (
            one.outputs.get("url").map_or("", String::as_str),
            if Exit::of(one) == Exit::Done { "" } else { &one.explanation },
        );
        let cells = [
            &one.publish_intent_id,
            one.state().name(),
            one.reason().label(),
            &one.provider_resource_id,
            url,
            &one.publish_transaction_id,
            explanation,
            one.outcome().name(),
        ];
        // A spreadsheet would run a cell that starts like a formula.
        writer.write_record(cells.map(|cell| {
            if cell.starts_with(['=', '+', '-', '@', '\t', '\r']) {
                format!("'{cell}")
            } else {
                cell.to_owned()
            }
        }))?;
    }
    Ok(std::fs::write(path, writer.into_inner()?)?)
}

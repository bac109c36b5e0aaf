//! The results file.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use anyhow::Context;
use futures_util::{StreamExt, stream};
use pubtx_client::{Client, Packed};
use pubtx_proto as pb;

use super::plan::Plan;
use crate::names;

const READS_AT_ONCE: usize = 16;

/// A slip in `--results` must not cost the ledger, the config or any other file.
pub fn require_free(path: &Path) -> anyhow::Result<()> {
    let mut start = Vec::new();
    if path.is_file() {
        File::open(path)?.take(32).read_to_end(&mut start)?;
    }
    // A run that was killed may have written only the mark.
    let is_empty = start.is_empty() || start == "\u{feff}".as_bytes();
    // A spreadsheet may have saved it with other quotes and separators.
    start.retain(u8::is_ascii_alphanumeric);
    anyhow::ensure!(
        is_empty || start.starts_with(b"intentstate"),
        "{} is not a results file, so it is not overwritten; give --results another name",
        path.display()
    );
    Ok(())
}

pub fn write(
    names: &Packed<String>,
    transactions: &Packed<pb::Transaction>,
    path: &Path,
) -> anyhow::Result<()> {
    require_free(path)?;
    table(names, transactions, path).with_context(|| {
        format!("cannot write {}; run this again, which publishes nothing twice", path.display())
    })
}

/// A row whose edit has not gone through is still published as it was, which its edit's transaction does not show.
pub async fn with_originals(
    client: &Client,
    names: &Packed<String>,
    transactions: &Packed<pb::Transaction>,
) -> anyhow::Result<Packed<pb::Transaction>> {
    let mut rows = Packed::default();
    for (name, mut one) in names.iter().zip(transactions.iter()) {
        if one.change.is_some()
            && one.outcome() != pb::Outcome::Published
            && let Some(original) = names::own(client, &name).await?
            && original.change.is_none()
        {
            one.explanation = format!("Its edit has not gone through. {}", one.explanation);
            one = pb::Transaction { outcome: original.outcome, outputs: original.outputs, ..one };
        }
        rows.push(&one);
    }
    Ok(rows)
}

/// Writes it again, as the plan's steps stand now.
pub async fn refresh(client: &Client, plan: &Plan, path: &Path) -> anyhow::Result<()> {
    let read = async |name: String| (names::own(client, &name).await, name);
    let mut reads =
        stream::iter(plan.requests()).map(|request| read(request.publish_intent_id)).buffered(READS_AT_ONCE);
    let (mut names, mut transactions) = (Packed::default(), Packed::default());
    while let Some((found, name)) = reads.next().await {
        if let Some(transaction) = found? {
            names.push(&name);
            transactions.push(&transaction);
        }
    }
    write(&names, &transactions, path)
}

fn table(names: &Packed<String>, transactions: &Packed<pb::Transaction>, path: &Path) -> anyhow::Result<()> {
    let mut file = File::create(path)?;
    // The mark tells a spreadsheet that this is UTF-8.
    file.write_all("\u{feff}".as_bytes())?;
    let mut writer = csv::Writer::from_writer(file);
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
    for (name, one) in names.iter().zip(transactions.iter()) {
        let (url, explanation) = (
            one.outputs.get("url").map_or("", String::as_str),
            match one.outcome() {
                pb::Outcome::Withdrawn => &one.summary,
                _ if !one.finding.is_empty() => &one.summary,
                pb::Outcome::Published if one.change.is_none() || one.state() == pb::State::Verified => "",
                _ => &one.explanation,
            },
        );
        let cells = [
            &name,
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
    Ok(writer.flush()?)
}

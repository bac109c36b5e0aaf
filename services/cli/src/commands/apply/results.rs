//! The results file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use anyhow::Context;
use futures_util::{StreamExt, stream};
use pubtx_client::{Client, Packed};
use pubtx_proto as pb;

use super::plan::Plan;
use crate::names;
use crate::output::{remark, safe};

const READS_AT_ONCE: usize = 16;
const HEADINGS: [&str; 8] =
    ["intent", "state", "reason", "resource_id", "url", "transaction", "explanation", "outcome"];

type Row = [String; HEADINGS.len()];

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
    write_rows(names.iter().zip(transactions.iter()).map(|(name, one)| row(&name, &one)), path)
}

fn write_rows(rows: impl Iterator<Item = Row>, path: &Path) -> anyhow::Result<()> {
    require_free(path)?;
    table(rows, path).with_context(|| {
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

/// Writes it again, as the plan's steps stand now. If the ledger `may_miss` what an earlier run has published, the file may
/// be all that still names that, so those rows stay.
pub async fn refresh(client: &Client, plan: &Plan, path: &Path, may_miss: bool) -> anyhow::Result<()> {
    let mut earlier = BTreeMap::new();
    if may_miss {
        let Ok(rows) = rows_with_a_resource(path) else {
            remark!(
                "{} was saved in another form, so it is left out of date.",
                safe(&path.display().to_string())
            );
            return Ok(());
        };
        earlier = rows;
    }
    let read = async |name: String| (names::own(client, &name).await, name);
    let mut reads =
        stream::iter(plan.requests()).map(|request| read(request.publish_intent_id)).buffered(READS_AT_ONCE);
    let mut rows = Vec::new();
    while let Some((found, name)) = reads.next().await {
        let (found, kept) = (found?, earlier.remove(&cell(&name)));
        let is_news = |one: &&pb::Transaction| kept.is_none() || one.effect() != pb::Effect::None;
        rows.extend(found.as_ref().filter(is_news).map(|one| row(&name, one)).or(kept));
    }
    write_rows(rows.into_iter().chain(earlier.into_values()), path)
}

/// By intent.
fn rows_with_a_resource(path: &Path) -> csv::Result<BTreeMap<String, Row>> {
    let mut rows = BTreeMap::new();
    for row in csv::Reader::from_path(path)?.deserialize::<Row>() {
        let row = row?;
        let [intent, _, _, resource_id, ..] = &row;
        if !resource_id.is_empty() {
            rows.insert(intent.clone(), row.clone());
        }
    }
    Ok(rows)
}

/// A spreadsheet would run a cell that starts like a formula.
fn cell(text: &str) -> String {
    if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{text}") } else { text.to_owned() }
}

fn row(name: &str, one: &pb::Transaction) -> Row {
    let explanation = match one.outcome() {
        pb::Outcome::Withdrawn => &one.summary,
        _ if !one.finding.is_empty() => &one.summary,
        pb::Outcome::Published if one.change.is_none() || one.state() == pb::State::Verified => "",
        _ => &one.explanation,
    };
    [
        name,
        one.state().name(),
        one.reason().label(),
        &one.provider_resource_id,
        one.outputs.get("url").map_or("", String::as_str),
        &one.publish_transaction_id,
        explanation,
        one.outcome().name(),
    ]
    .map(cell)
}

fn table(mut rows: impl Iterator<Item = Row>, path: &Path) -> anyhow::Result<()> {
    let mut file = File::create(path)?;
    // The mark tells a spreadsheet that this is UTF-8.
    file.write_all("\u{feff}".as_bytes())?;
    let mut writer = csv::Writer::from_writer(file);
    writer.write_record(HEADINGS)?;
    rows.try_for_each(|row| writer.write_record(row))?;
    Ok(writer.flush()?)
}

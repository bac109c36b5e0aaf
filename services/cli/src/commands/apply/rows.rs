//! A file with one intent in each row: a spreadsheet's CSV, or JSON Lines. docs/publications.md is its reference.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Context;
use clap::Args;
use pubtx_config::{FileError, read_text};
use pubtx_contract::Json;
use pubtx_proto as pb;

use super::plan::{Need, Origin, Plan};
use super::table::{self, Cells};
use crate::arguments::{Target, parse_pair};
use crate::when;

const COLUMNS: &str = "intent, to, operation, payload, payload.NAME, params.NAME, files.NAME, labels.NAME, amends, withdraws, after, at, not_after and approval";
const MAX_FILE_BYTES: u64 = 256 << 20;

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "For rows that leave these out")]
pub struct Defaults {
    /// Where to publish
    #[arg(long, value_name = "PROVIDER/ACCOUNT")]
    to: Option<String>,
    /// An operation of the provider's profile
    #[arg(long)]
    operation: Option<String>,
    /// A value for one of the operation's placeholders; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_pair)]
    param: Vec<(String, String)>,
}

fn text_of(path: &Path) -> anyhow::Result<String> {
    anyhow::ensure!(
        path.metadata().map_or(0, |file| file.len()) <= MAX_FILE_BYTES,
        "{} is larger than 256 MiB; split it",
        path.display()
    );
    read_text(path).with_context(|| format!("cannot read {}", path.display()))
}

pub fn read_table(path: &Path, defaults: &Defaults, need: Need) -> anyhow::Result<Plan> {
    let rows = table::rows(&text_of(path)?).map_err(|(line, cause)| FileError {
        file: path.display().to_string(),
        line: Some(line),
        cause,
    })?;
    plan_of(path, defaults, need, rows.into_iter())
}

pub fn read_lines(path: &Path, defaults: &Defaults, need: Need) -> anyhow::Result<Plan> {
    let text = text_of(path)?;
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    plan_of(path, defaults, need, lines.map(|(number, line)| (number, cells_of_json(line))))
}

fn cells_of_json(line: &str) -> Result<Cells, String> {
    let Json::Object(members) = Json::parse_response(line).map_err(|error| format!("the line {error}"))?
    else {
        return Err("each line must be one JSON object".into());
    };
    let mut cells = Cells::new();
    for (name, value) in members.iter() {
        let values: Vec<(String, &Json)> = match (name.as_str(), value) {
            (_, Json::Null) => Vec::new(),
            ("payload", _) => {
                cells.push((name.clone(), value.canonical()));
                continue;
            }
            (_, Json::Object(inner)) => {
                inner.iter().map(|(key, value)| (format!("{name}.{key}"), value)).collect()
            }
            ("after", Json::Array(items)) => items.iter().map(|item| (name.clone(), item)).collect(),
            _ => vec![(name.clone(), value)],
        };
        for (column, value) in values {
            let text = value.scalar().ok_or_else(|| format!("{column} must be text or a number"))?;
            cells.push((column, text.to_owned()));
        }
    }
    Ok(cells)
}

fn plan_of(
    path: &Path,
    defaults: &Defaults,
    need: Need,
    rows: impl Iterator<Item = (usize, Result<Cells, String>)>,
) -> anyhow::Result<Plan> {
    let file = path.display().to_string();
    let mut plan = Plan::new(path, Origin::Rows { file: file.clone(), lines: Vec::new() }, need);
    let (mut lines, mut seen) = (Vec::new(), HashMap::new());
    for (line, cells) in rows.filter(|(_, cells)| !cells.as_ref().is_ok_and(Vec::is_empty)) {
        let blame = |cause| FileError { file: file.clone(), line: Some(line), cause };
        let request = cells.and_then(|cells| request(cells, defaults, &mut plan)).map_err(blame)?;
        if let Some(first) = seen.insert(request.publish_intent_id.clone(), line) {
            return Err(
                blame(format!("the intent {:?} is on line {first} too", request.publish_intent_id)).into()
            );
        }
        plan.requests.push(request);
        lines.push(line);
    }
    anyhow::ensure!(!lines.is_empty(), "{file} has no rows");
    plan.origin = Origin::Rows { file, lines };
    Ok(plan)
}

fn request(cells: Cells, defaults: &Defaults, plan: &mut Plan) -> Result<pb::PublishRequest, String> {
    let (operation, params) =
        (defaults.operation.clone().unwrap_or_default(), defaults.param.iter().cloned().collect());
    let (mut request, mut to) =
        (pb::PublishRequest { operation, params, ..Default::default() }, defaults.to.clone());
    let (mut whole, mut fields, mut seen) = (None, Vec::new(), Vec::new());
    for (column, cell) in cells {
        let (kind, name) = column.split_once('.').unwrap_or((&column, ""));
        // Only a payload's own text keeps the spaces around it.
        let (kind, value) = (kind.to_lowercase().replace([' ', '-'], "_"), cell.trim().to_owned());
        match (&*kind, name) {
            _ if kind != "after" && seen.contains(&(kind.clone(), name.to_owned())) => {
                return Err(format!("there are two columns {column:?}"));
            }
            ("intent", "") => request.publish_intent_id = value,
            ("to", "") => to = Some(value),
            ("operation", "") => request.operation = value,
            ("approval", "") => request.approval_ref = value,
            ("amends" | "withdraws", "") if request.change.is_some() => {
                return Err("a row amends or withdraws, not both".into());
            }
            ("amends", "") => request.change = Some(pb::publish_request::Change::Amends(value)),
            ("withdraws", "") => request.change = Some(pb::publish_request::Change::Withdraws(value)),
            ("after", "") => request.after.push(value),
            ("at", "") => request.send_after_time = Some(when::parse(&value)?),
            ("not_after", "") => request.send_before_time = Some(when::parse(&value)?),
            ("payload", "") => {
                whole = Some(Json::parse(&value).map_err(|error| {
                    format!("the payload {error}; for plain text, call the column payload.NAME")
                })?)
            }
            ("payload", _) => fields.push((name.split('.').map(Json::pointer_to).collect::<String>(), cell)),
            ("params", _) if !name.is_empty() => _ = request.params.insert(name.to_owned(), value),
            ("labels", _) if !name.is_empty() => _ = request.labels.insert(name.to_owned(), value),
            ("files", _) if !name.is_empty() => {
                _ = request.files.insert(
                    name.to_owned(),
                    plan.file(&plan.folder.join(value)).map_err(|cause| format!("{cause:#}"))?,
                )
            }
            _ => return Err(format!("{column:?} is not a column; they are {COLUMNS}")),
        }
        seen.push((kind, name.to_owned()));
    }
    for (pointer, text) in fields {
        let slot = whole.get_or_insert(Json::Null).slot(&pointer).filter(|slot| **slot == Json::Null);
        *slot.ok_or_else(|| format!("two columns fill the payload at {pointer}"))? = Json::String(text);
    }
    if request.publish_intent_id.is_empty() {
        return Err("the row has no `intent`: an id that stays with it when rows are added or sorted".into());
    }
    request.payload = whole.map(|payload| payload.canonical()).unwrap_or_default();
    // A change takes its target from its subject, so --to, --operation and --param do not apply to it.
    if request.change.is_some() {
        request.params.retain(|name, _| seen.contains(&("params".into(), name.clone())));
        return Ok(pb::PublishRequest { operation: String::new(), ..request });
    }
    let Target { provider, account } =
        Target::parse_account(&to.ok_or("the row has no `to`; add the column, or pass --to")?)
            .map_err(|cause| format!("`to`: {cause}"))?;
    Ok(pb::PublishRequest { provider, target_account: account, ..request })
}

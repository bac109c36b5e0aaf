//! A file with one intent in each row: a sheet with pubtx's own headings, or JSON Lines. docs/plans.md is its
//! reference.

use std::path::Path;

use clap::Args;
use pubtx_contract::{Json, MAX_DEPTH};
use pubtx_proto as pb;

use super::plan::{Moment, Need, Place, Plan, moment, step_of};
use super::read::{Source, ending};
use super::sheet::{self, Row, Sheet, Wanted};
use crate::arguments::{Target, parse_pair};
use crate::when::Calendar;

const COLUMNS: &str = "intent, to, operation, payload, payload.NAME, params.NAME, files.NAME, labels.NAME, \
                       amends, withdraws, after, at, not_after and approval";
const PLAIN: [&str; 10] =
    ["intent", "to", "operation", "payload", "amends", "withdraws", "after", "at", "not_after", "approval"];
const NAMED: [&str; 4] = ["payload", "params", "files", "labels"];

/// A row's cells that are not empty, by column.
type Cells = Vec<(String, String)>;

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

/// A heading's kind and name. Where the kind has capitals, those of the name say nothing, unless it is like `createdAt`.
fn column(heading: &str) -> Option<(String, String)> {
    let (written, name) =
        heading.split_once('.').map_or((heading.trim(), ""), |(kind, name)| (kind.trim(), name.trim()));
    let kind = sheet::plain(written).replace([' ', '-'], "_");
    let is_exact = |part: &str| !written.contains(char::is_uppercase) || part.starts_with(char::is_lowercase);
    let name = Vec::from_iter(
        name.split('.').map(|part| if is_exact(part) { part.to_owned() } else { part.to_lowercase() }),
    )
    .join(".");
    (if name.is_empty() { &PLAIN[..] } else { &NAMED[..] }).contains(&&*kind).then_some((kind, name))
}

pub fn read(source: &Source, calendar: &Calendar, plan: &mut Plan) -> anyhow::Result<()> {
    let add = |plan: &mut Plan, line, cells: Result<Cells, String>| {
        let place = Place { line: Some(line), step: None };
        let name = cells
            .iter()
            .flatten()
            .find(|(heading, _)| sheet::plain(heading) == "intent")
            .map(|(_, name)| name.trim().to_owned());
        match cells.and_then(|cells| step(cells, &source.defaults, calendar, plan)) {
            Ok(step) => plan.add(place, step),
            Err(cause) => {
                plan.request.options.other_steps.extend(name);
                plan.fail(&place, None, cause);
            }
        }
    };
    if ["jsonl", "ndjson"].contains(&&*ending(&source.file)) {
        let text = sheet::text_of(&source.file)?;
        anyhow::ensure!(
            !text.trim_start().starts_with('['),
            "{} is a JSON array; write one object on each line",
            source.file.display()
        );
        for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
            let cells = cells_of_json(line);
            if !cells.as_ref().is_ok_and(Vec::is_empty) {
                add(plan, number, cells);
            }
        }
        return Ok(());
    }
    let wanted = Wanted {
        is_one: &|cell| column(cell).is_some(),
        described: format!("{COLUMNS}. For headings of your own, use a steps file with --rows"),
    };
    let mut sheet = sheet::read(&source.file, source.sheet.as_deref(), &wanted)?;
    if let Some(cause) = fault_of_headings(&sheet) {
        plan.fail(&Place { line: Some(sheet.headings.line), step: None }, None, cause);
        return Ok(());
    }
    // Each row's memory is then free for its step.
    for row in std::mem::take(&mut sheet.rows) {
        add(plan, row.line, cells_of_row(&sheet, &row));
    }
    Ok(())
}

fn fault_of_headings(sheet: &Sheet) -> Option<String> {
    let is_filled = |place: usize| sheet.rows.iter().any(|row| !row.cell(place).is_empty());
    let unknown =
        sheet.headings.cells.iter().find(|(place, heading)| column(heading).is_none() && is_filled(*place));
    let unknown = unknown.map(|(_, heading)| {
        format!(
            "{:?} is not a column; they are {COLUMNS}. For headings of your own, use a steps file with \
             --rows",
            heading.trim()
        )
    });
    let has_intent = sheet.headings.cells.iter().any(|(_, heading)| sheet::plain(heading) == "intent");
    unknown.or_else(|| {
        (!has_intent).then(|| {
            "there is no column `intent`, for an id that stays with its row when rows are added or sorted"
                .into()
        })
    })
}

fn cells_of_row(sheet: &Sheet, row: &Row) -> Result<Cells, String> {
    if matches!(&row.cells[..], [(0, only)] if only.starts_with("```")) {
        return Err("the line is a Markdown fence; take it out".into());
    }
    let cell = |(place, cell): &(usize, String)| match sheet.headings.cell(*place).trim() {
        "" => {
            Err(sheet.shift_in(row).unwrap_or_else(|| format!("cell {} has no heading above it", place + 1)))
        }
        heading => sheet::damage(cell)
            .map_or(Ok((heading.to_owned(), cell.clone())), |damage| Err(format!("{heading} {damage}"))),
    };
    row.cells.iter().map(cell).collect()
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

fn step(
    cells: Cells,
    defaults: &Defaults,
    calendar: &Calendar,
    plan: &mut Plan,
) -> Result<pb::PlanStep, String> {
    let (operation, params) =
        (defaults.operation.clone().unwrap_or_default(), defaults.param.iter().cloned().collect());
    let (mut request, mut to) =
        (pb::PublishRequest { operation, params, ..Default::default() }, defaults.to.clone());
    let (mut whole, mut fields, mut seen) = (None, Vec::new(), Vec::new());
    let (mut start, mut end) = (Moment::default(), Moment::default());
    for (heading, cell) in cells {
        let (kind, name) =
            column(&heading).ok_or_else(|| format!("{heading:?} is not a column; they are {COLUMNS}"))?;
        // Only a payload's own text keeps the spaces around it.
        let (name, value) = (&*name, cell.trim().to_owned());
        match (&*kind, name) {
            _ if plan.need == Need::Names && kind != "intent" => {}
            _ if kind != "after" && seen.contains(&(kind.clone(), name.to_owned())) => {
                return Err(format!("there are two columns {heading:?}"));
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
            ("at", "") => start = moment(calendar, &value)?,
            ("not_after", "") => end = moment(calendar, &value)?,
            ("payload", "") => {
                whole = Some(Json::parse(&value).map_err(|error| {
                    format!("the payload {error}; for plain text, call the column payload.NAME")
                })?)
            }
            ("payload", _) if name.matches('.').count() >= MAX_DEPTH => {
                return Err(format!("a column of the payload is nested more than {MAX_DEPTH} deep"));
            }
            ("payload", _) => fields.push((name.split('.').map(Json::pointer_to).collect::<String>(), cell)),
            ("params", _) => _ = request.params.insert(name.to_owned(), value),
            ("labels", _) => _ = request.labels.insert(name.to_owned(), value),
            _ => {
                let path = plan.folders.first().map_or(Path::new(""), |folder| folder).join(value);
                request.files.insert(
                    name.to_owned(),
                    plan.file_from_cell(&path).map_err(|cause| format!("{cause:#}"))?,
                );
            }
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
    if request.change.is_some() || plan.need == Need::Names {
        request.params.retain(|name, _| seen.contains(&("params".into(), name.clone())));
        return Ok(step_of(pb::PublishRequest { operation: String::new(), ..request }, start, end));
    }
    let Target { provider, account } =
        Target::parse_account(&to.ok_or("the row has no `to`; add the column, or pass --to")?)
            .map_err(|cause| format!("`to`: {cause}"))?;
    Ok(step_of(pb::PublishRequest { provider, target_account: account, ..request }, start, end))
}

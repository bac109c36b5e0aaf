//! The built-in profiles, from their keys and their `##` comments.
//!
//! Such a comment is Markdown. It stands at the top of a profile, or above the table of an operation, its `amend`
//! or its `withdraw`.

use std::collections::BTreeMap;

use pubtx_config::TomlFile;
use pubtx_contract::Time;
use pubtx_engine::Policy;
use pubtx_http::{BUILT_IN, Outline, Profile};
use pubtx_machine::{Activity, ForecastEnd, Situation, after_timeout};
use serde_json::Value;

use super::{escaped, items, link, one_line, paragraph, table};

const INTRODUCTION: &str = "\
# Built-in providers

A payload is the provider's own request body, as JSON. Every field is sent, but only those listed here are compared
with what is read back. The secret needs the right to read as well as to write. [Providers](../providers.md) explains
the time bounds, and what to do about a profile that has not been tested on a real server.

An operation that cannot be read back is never VERIFIED. An accepted send of one is held, unless the config sets
`unverifiable = \"close\"` or it is an upload whose unused copies nobody sees.

An amendment gives only the fields to change, and at least one of them must be a compared one. An operation that
lists no amendment or withdrawal has none. A withdrawal with *no witness* is held if its response is lost, or if
someone else removed the resource first. An audit then cannot tell a missing resource from a lost access either.";

/// The `##` comments, by the table that follows each. The profile's own is under "".
type Notes = BTreeMap<String, String>;

pub fn page() -> String {
    let (mut index, mut sections) = (Vec::new(), String::new());
    for (name, text) in BUILT_IN {
        let profile = Profile::parse(&TomlFile::new(*name, *text)).unwrap();
        assert!(!profile.description.is_empty(), "give {name} a description");
        let tested_on = profile.provenance.tested_on.as_deref().unwrap_or("stubs only").to_owned();
        index.push([link(&format!("`{name}`"), name), profile.description.clone(), tested_on]);
        sections += &section(name, text, &profile);
    }
    paragraph(INTRODUCTION) + &table(["Profile", "For", "Tested on"], index) + &sections
}

fn section(name: &str, text: &str, profile: &Profile) -> String {
    let (written, mut notes) = (toml::from_str::<Value>(text).unwrap(), notes(text));
    let limits = members(&written["limits"]).map(|(key, value)| format!("`{key} = {value}`"));
    let whoami = match &written["whoami"] {
        Value::Null => "no",
        whoami if whoami["optional"] == true => "yes, if the secret may ask",
        _ => "yes",
    };
    let mut section = format!("## `{name}`\n\n") + &paragraph(&notes.remove("").unwrap_or_default());
    section += &facts([
        ("Account id", escaped(profile.account_id.as_deref().unwrap_or_default())),
        ("Checks whose the secret is", whoami.to_owned()),
        ("Default limits", commas(limits)),
    ]);
    let mut outlines = profile.outlines();
    outlines.sort_by_key(|outline| text.find(&format!("[operations.{}]", outline.name)));
    for outline in outlines {
        assert!(!outline.description.is_empty(), "give {name} {} a description", outline.name);
        section += &format!("### `{name} {}`\n\n", outline.name);
        section += &operation(&outline, &written["operations"][&outline.name], &mut notes);
    }
    assert!(notes.is_empty(), "these ## comments of {name} are above no operation: {notes:?}");
    section
}

fn notes(text: &str) -> Notes {
    let (mut notes, mut note) = (Notes::new(), String::new());
    for line in text.lines() {
        if let Some(line) = line.strip_prefix("##") {
            note += line.strip_prefix(' ').unwrap_or(line);
            note.push('\n');
        } else if !line.starts_with('#') && !note.is_empty() {
            let table = line.trim_matches(['[', ']']).to_owned();
            assert!(notes.insert(table, std::mem::take(&mut note)).is_none(), "a ## comment is misplaced");
        }
    }
    notes
}

fn operation(outline: &Outline, written: &Value, notes: &mut Notes) -> String {
    let mut note = |table| notes.remove(&format!("operations.{}{table}", outline.name)).unwrap_or_default();
    let example = outline.example.as_ref().map(|example| example.payload.replace("$TEXT", "…"));
    let example = example.filter(|payload| payload != "{}").map(|payload| payload.replace("$NAME", "NAME"));
    let about = paragraph(&format!("{}.", escaped(&outline.description))) + &paragraph(&note(""));
    about
        + &facts([
            ("Params", codes(&outline.params)),
            ("Files", codes(&outline.files)),
            ("Example payload", codes(example)),
            ("Limits", limits(&written["create"])),
            ("Refused fields", codes(strings(&written["create"]["refuse"]))),
            ("Compared", compared(&written["read_back"])),
            ("Outputs", codes(&outline.outputs)),
            ("After a timeout", after_a_timeout(outline).to_owned()),
            ("Bounds", bounds(outline)),
            ("Amend", change(written, "amend", &note(".amend"))),
            ("Withdraw", change(written, "withdraw", &note(".withdraw"))),
        ])
}

fn limits(create: &Value) -> String {
    let texts = ["characters", "bytes"].into_iter().flat_map(|unit| {
        members(&create[format!("max_{unit}")])
            .map(move |(field, most)| format!("{most} {unit} in `{field}`"))
    });
    let size = create["max_file_size"].as_str().map(|size| format!("{size} in a file"));
    let signs = create["name_signs"].as_str().map(|signs| {
        format!("a file's name has only ASCII letters, digits and `{signs}`, with no dot at either end")
    });
    commas(texts.chain(size).chain(signs))
}

fn compared(read_back: &Value) -> String {
    if read_back.is_null() {
        return "nothing, since it cannot be read back".to_owned();
    }
    let fields = |is_optional: bool| {
        let entries = items(&read_back["compare"]);
        let entries = entries.filter(|entry| (entry["optional"] == true) == is_optional);
        commas(entries.map(|entry| match entry["sent"].as_str().unwrap() {
            "" => "the whole payload".to_owned(),
            field => format!("`{field}`"),
        }))
    };
    let of_files = members(&read_back["files"]).flat_map(|(_, shown)| {
        let checks = [("size", "size"), ("sha256", "SHA-256"), ("download", "bytes, by a download")];
        checks.into_iter().filter(|(key, _)| !shown[key].is_null()).map(|(_, what)| what)
    });
    let parts = [
        ("", fields(false)),
        ("if given, ", fields(true)),
        ("the file's ", Vec::from_iter(of_files).join(" and ")),
    ];
    let parts = parts.into_iter().filter(|(_, list)| !list.is_empty());
    let text = Vec::from_iter(parts.map(|(before, list)| format!("{before}{list}"))).join("; ");
    if text.is_empty() { "no field".to_owned() } else { text }
}

/// What the deciding function does under the default config.
fn after_a_timeout(outline: &Outline) -> &'static str {
    let (contract, Policy { budget, backoff, .. }) = (outline.contract(), Policy::default());
    let forecast = after_timeout(&Situation::plain(Time::EPOCH, &contract, "", budget, backoff));
    match (forecast.end, forecast.looks) {
        (ForecastEnd::Resent(Activity::ResendByName, _), _) => {
            "read by its name, and sent again if it is not there"
        }
        (ForecastEnd::Resent(Activity::ReplayByKey, _), true) => {
            "looked for, and otherwise sent again under the same key"
        }
        (ForecastEnd::Resent(Activity::ReplayByKey, _), false) => "sent again under the same key",
        (ForecastEnd::Resent(..), true) => "looked for, and sent again once it is proven absent",
        (ForecastEnd::Resent(..), false) => "sent again, since nobody sees an unused copy",
        (_, true) => "looked for, and otherwise held for an operator",
        (_, false) => "held for an operator",
    }
}

fn bounds(outline: &Outline) -> String {
    let bounds = [
        ("timeout", Some(outline.timeout)),
        ("settle", outline.settle),
        ("lag", outline.lag),
        ("window", outline.window),
    ];
    commas(bounds.into_iter().filter_map(|(name, span)| Some(format!("{name} {}", span?))))
}

/// Empty if the operation has no such change.
fn change(operation: &Value, table: &str, note: &str) -> String {
    let Some(change) = operation.get(table) else {
        assert!(note.is_empty());
        return String::new();
    };
    let mut text = "yes.".to_owned();
    if operation["read_back"]["version"].is_string() {
        text += " It is held if the resource has been written to since.";
    }
    if table == "amend" {
        if change["replaces"].as_bool().unwrap_or(change["method"] == "PUT") {
            text += " It must also repeat the fields that stay.";
        }
        if change["compare"].is_array() {
            let fields = items(&change["compare"]).filter_map(|entry| entry["sent"].as_str());
            text += &format!(" It compares {}.", codes(fields));
        }
        if strings(&change["refuse"]).next().is_some() {
            text += &format!(" It cannot have {}.", codes(strings(&change["refuse"])));
        }
    } else if change["witness"].is_null() && items(&change["gone"]).all(is_error) {
        text += " It has no witness.";
    }
    one_line(&format!("{text} {note}"))
}

/// An answer that is no error, such as a tombstone, shows without a witness that a resource is gone.
fn is_error(condition: &Value) -> bool {
    condition["status"][0].as_u64() >= Some(400) || condition.to_string().contains("\"/errors/")
}

/// A list of the facts that are not empty.
fn facts<const N: usize>(facts: [(&str, String); N]) -> String {
    let facts = facts.into_iter().filter(|(_, fact)| !fact.is_empty());
    paragraph(&String::from_iter(facts.map(|(name, fact)| format!("- **{name}:** {fact}\n"))))
}

fn members(table: &Value) -> impl Iterator<Item = (&String, &Value)> {
    table.as_object().into_iter().flatten()
}

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    items(list).filter_map(Value::as_str)
}

fn commas(parts: impl Iterator<Item = String>) -> String {
    Vec::from_iter(parts).join(", ")
}

fn codes(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    commas(names.into_iter().map(|name| format!("`{}`", name.as_ref())))
}

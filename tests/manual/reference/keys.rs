//! The keys of a config or a profile, from its JSON Schema.
//!
//! A type whose doc comment starts with a heading has a title. It gets one section, to which its keys link.
//! Any other table gets a section under the path that leads to it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{items, link, paragraph, table};

const CONFIG: &str = "\
# Config reference

These are the keys of `pubtx.toml`. [Configuration](../config.md) has an example, and explains secrets, reloads
and retention. A key that takes a boolean is false by default, unless its description says otherwise.";

const PROFILE: &str = "\
# Profile reference

A profile is a TOML file that describes an HTTP API. [Adding an API](../new-api.md) writes one step by step, and
[Safe resends](../resends.md) explains what pubtx concludes from it. A key that takes a boolean is false by
default, unless its description says otherwise.";

/// The title of the table whose keys every read has.
const READ: &str = "Read";

pub fn config(schema: &Value) -> String {
    page(CONFIG, schema)
}

pub fn profile(schema: &Value) -> String {
    page(PROFILE, schema)
}

fn page(introduction: &str, schema: &Value) -> String {
    assert_eq!(undescribed(schema, ""), [""; 0], "give each of these a doc comment");
    let mut reference = Reference { schema, paths: Vec::new() };
    reference.find_tables(schema, "");
    let mut page = paragraph(introduction) + &reference.section("## Top level", schema);
    for (name, _) in &reference.paths {
        page += &reference.section(&format!("## {}", reference.heading(name)), &schema["$defs"][name]);
    }
    page += "## Types\n\n";
    for (title, definition) in reference.titled() {
        page += &reference.section(&format!("### {title}"), definition);
    }
    page
}

/// The keys that lack a description, and the values that lack one where another value of their type has it.
fn undescribed(schema: &Value, place: &str) -> Vec<String> {
    let described = keys(schema).map(|(key, value)| (key.clone(), value));
    let described = described.chain(items(&schema["oneOf"]).map(|value| (value.to_string(), value)));
    let missing = described.filter(|(_, value)| description(value).is_empty());
    let mut found = Vec::from_iter(missing.map(|(name, _)| format!("{place}/{name}")));
    for (name, inner) in schema.as_object().into_iter().flatten() {
        for inner in items(inner).chain([inner]) {
            found.extend(undescribed(inner, &format!("{place}/{name}")));
        }
    }
    found
}

struct Reference<'a> {
    schema: &'a Value,
    /// The name of each table without a title, and the paths that lead to it.
    paths: Vec<(&'a str, Vec<String>)>,
}

impl<'a> Reference<'a> {
    fn find_tables(&mut self, schema: &'a Value, path: &str) {
        if let Some((name, definition)) = self.definition(schema) {
            if definition["title"].is_null() && definition["properties"].is_object() {
                match self.paths.iter_mut().find(|(known, _)| *known == name) {
                    Some((_, paths)) => paths.push(path.to_owned()),
                    None => {
                        self.paths.push((name, vec![path.to_owned()]));
                        self.find_tables(definition, path);
                    }
                }
            }
            return;
        }
        for (key, value) in required_first(schema) {
            self.find_tables(value, format!("{path}.{key}").trim_start_matches('.'));
        }
        for inner in items(&schema["anyOf"]).chain(schema.get("items")) {
            self.find_tables(inner, path);
        }
        if let Some(value) = schema.get("additionalProperties") {
            self.find_tables(value, &format!("{path}.NAME"));
        }
    }

    fn definition(&self, schema: &'a Value) -> Option<(&'a str, &'a Value)> {
        let name = schema["$ref"].as_str()?.strip_prefix("#/$defs/")?;
        Some((name, &self.schema["$defs"][name]))
    }

    fn titled(&self) -> BTreeMap<&'a str, &'a Value> {
        let definitions = self.schema["$defs"].as_object().into_iter().flatten();
        definitions.filter_map(|(_, definition)| Some((definition["title"].as_str()?, definition))).collect()
    }

    /// Empty if the type is no table.
    fn heading(&self, name: &str) -> String {
        let paths = self.paths.iter().filter(|(known, _)| *known == name).flat_map(|(_, paths)| paths);
        Vec::from_iter(paths.map(|path| format!("`{path}`"))).join(" and ")
    }

    /// The first paragraph of a description comes before the keys or values, and the others after them.
    fn section(&self, heading: &str, schema: &'a Value) -> String {
        let (first, rest) = description(schema).split_once("\n\n").unwrap_or((description(schema), ""));
        let is_read = schema["title"] != READ && schema["properties"]["reads_only"].is_object();
        let read = self.titled().get(READ).copied().filter(|_| is_read);
        let own = required_first(schema).into_iter();
        let own = own.filter(|(key, value)| read.is_none_or(|read| read["properties"][key] != **value));
        let own = own.map(|(key, value)| {
            let required = if is_required(schema, key) { ", required" } else { "" };
            [format!("`{key}`"), self.type_name(value) + required, description(value).to_owned()]
        });
        let values = items(&schema["oneOf"]);
        let values = values.map(|value| [format!("`{}`", value["const"]), description(value).to_owned()]);
        let more = read.map(|_| format!("It also takes the keys of a {}.", link("read", READ)));
        [
            paragraph(heading),
            paragraph(first),
            table(["Key", "Type", "Meaning"], own),
            table(["Value", "Meaning"], values),
            paragraph(&more.unwrap_or_default()),
            paragraph(rest),
        ]
        .concat()
    }

    fn type_name(&self, schema: &'a Value) -> String {
        if let Some((name, definition)) = self.definition(schema) {
            return match (definition["title"].as_str(), self.heading(name)) {
                (Some(title), _) => link(title, title),
                (None, heading) if !heading.is_empty() => link("table", &heading),
                (None, _) => self.type_name(definition),
            };
        }
        if schema["enum"].is_array() {
            return Vec::from_iter(items(&schema["enum"]).map(|value| format!("`{value}`"))).join(" or ");
        }
        let types = items(&schema["type"]).chain([&schema["type"]]).filter_map(Value::as_str);
        let names = types.filter(|name| *name != "null").map(|name| match name {
            "array" => format!("list of {}", self.type_name(&schema["items"])),
            "object" if schema["additionalProperties"].is_object() => {
                format!("map of {}", self.type_name(&schema["additionalProperties"]))
            }
            "object" => "table".to_owned(),
            name => name.to_owned(),
        });
        let choices = items(&schema["anyOf"]).filter(|choice| choice["type"] != "null");
        let names = Vec::from_iter(names.chain(choices.map(|choice| self.type_name(choice))));
        if names.is_empty() { "any value".to_owned() } else { names.join(" or ") }
    }
}

fn description(schema: &Value) -> &str {
    schema["description"].as_str().unwrap_or_default()
}

fn keys(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

fn is_required(schema: &Value, key: &str) -> bool {
    items(&schema["required"]).any(|required| required == key)
}

fn required_first(schema: &Value) -> Vec<(&String, &Value)> {
    let mut keys = Vec::from_iter(keys(schema));
    keys.sort_by_key(|(key, _)| !is_required(schema, key));
    keys
}

#[test]
#[should_panic(expected = "/$defs/Server/listen")]
fn a_key_needs_a_description() {
    config(&json!({ "$defs": { "Server": { "properties": { "listen": { "type": "string" } } } } }));
}

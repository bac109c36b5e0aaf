//! The commands and their flags, from what `--help` prints.

use super::{escaped, link, one_line, paragraph, table};
use crate::support::Site;

const INTRODUCTION: &str = "\
# Command reference

`pubtx COMMAND --help` prints the same text. [The command line](../cli.md) explains connecting, JSON output and
[exit codes](../cli.md#exit-codes).";

/// The heading of a command's help, and under it each name with its description.
type Group = (String, Vec<[String; 2]>);

#[derive(Default)]
struct Help {
    command: String,
    about: String,
    usage: String,
    subcommands: Vec<String>,
    groups: Vec<Group>,
    /// What follows the flags.
    notes: String,
}

pub async fn page(site: &Site) -> String {
    let (mut pending, mut helps) = (vec!["pubtx".to_owned()], Vec::new());
    while let Some(command) = pending.pop() {
        let arguments = Vec::from_iter(command.split(' ').skip(1).chain(["--help"]));
        let help = parse(&command, &site.pubtx(&arguments).await.ends(0));
        pending.extend(help.subcommands.iter().rev().map(|name| format!("{command} {name}")));
        helps.push(help);
    }
    let (top, commands) = helps.split_first().unwrap();

    let mut shared: Vec<&Group> = Vec::new();
    for group in commands.iter().flat_map(|help| &help.groups) {
        let is_repeated = commands.iter().filter(|help| help.groups.contains(group)).count() > 1;
        if is_repeated && !is_unnamed(group) && !shared.contains(&group) {
            shared.push(group);
        }
    }

    let index = top.subcommands.iter().map(|name| link(&format!("`{name}`"), &format!("pubtx {name}")));
    let mut page = paragraph(INTRODUCTION) + &paragraph(&Vec::from_iter(index).join(",\n"));
    for help in commands {
        page += &section(help, &shared);
    }
    for (heading, rows) in shared {
        page += &format!("## {heading}\n\n{}", table(["Flag", "Meaning"], rows.clone()));
    }
    page
}

fn is_unnamed((heading, _): &Group) -> bool {
    heading == "Arguments" || heading == "Options"
}

fn section(help: &Help, shared: &[&Group]) -> String {
    let level = "#".repeat(help.command.split(' ').count());
    let mut section = format!("{level} `{}`\n\n", help.command);
    for text in help.about.split("\n\n") {
        section += &paragraph(&format!("{}.", escaped(text).trim_end_matches('.')));
    }
    section += &format!("```text\n{}\n```\n\n", help.usage);
    let unnamed = help.groups.iter().filter(|group| is_unnamed(group)).flat_map(|(_, rows)| rows.clone());
    section += &table(["Argument", "Meaning"], unnamed);
    let mut links = Vec::new();
    for group in help.groups.iter().filter(|group| !is_unnamed(group)) {
        let (heading, rows) = group;
        if shared.contains(&group) {
            links.push(link(heading, heading));
        } else {
            section += &table([heading, "Meaning"], rows.clone());
        }
    }
    if !links.is_empty() {
        section += &format!("It also takes the flags under {}.\n\n", links.join(" and "));
    }
    if !help.notes.is_empty() {
        section += &format!("```text\n{}\n```\n\n", help.notes);
    }
    section
}

fn parse(command: &str, text: &str) -> Help {
    let (about, rest) = text.split_once("Usage: ").unwrap();
    assert!(!about.trim().is_empty(), "give `{command}` a doc comment");
    let mut lines = rest.lines().peekable();
    let usage = lines.next().unwrap().to_owned();
    let mut help = Help { command: command.into(), about: about.trim().into(), usage, ..Help::default() };
    while let Some(heading) = lines.find(|line| !line.is_empty()) {
        let is_under = |line: &&str| line.is_empty() || line.starts_with(' ');
        let body = Vec::from_iter(std::iter::from_fn(|| lines.next_if(is_under)));
        let name = heading.trim_end_matches(':');
        if name == "Commands" {
            let names = body.iter().filter_map(|line| line.split_whitespace().next());
            help.subcommands.extend(names.filter(|name| *name != "help").map(String::from));
        } else if body.first().is_some_and(|line| line.trim_start().starts_with(['-', '<', '['])) {
            help.groups.push((name.to_owned(), rows(command, &body)));
        } else {
            let notes = [heading].into_iter().chain(body).chain(lines.by_ref());
            help.notes = Vec::from_iter(notes).join("\n");
        }
    }
    help
}

/// A description follows its name on the same line, or on lines that are indented further than any name.
fn rows(command: &str, lines: &[&str]) -> Vec<[String; 2]> {
    let mut rows: Vec<(&str, String)> = Vec::new();
    for line in lines.iter().filter(|line| !line.trim().is_empty()) {
        let text = line.trim();
        if !line.starts_with("        ") {
            let (name, description) = text.split_once("  ").unwrap_or((text, ""));
            rows.push((name, one_line(description)));
            continue;
        }
        let description = &mut rows.last_mut().unwrap().1;
        if let Some(value) = text.strip_prefix("- ") {
            let (value, meaning) = value.split_once(':').expect("a possible value has a doc comment");
            *description += &format!(" `{value}`: {}.", meaning.trim());
        } else if description.is_empty() || description.ends_with('.') || text.starts_with('[') {
            *description += &format!(" {text}");
        } else {
            *description += &format!(". {text}");
        }
    }
    let row = |(name, description): (&str, String)| {
        let description = description.trim().replace("=]", "]");
        // What clap adds by itself is in brackets.
        let is_described = !description.is_empty() && !description.starts_with('[');
        assert!(is_described, "give {name} of `{command}` a doc comment");
        [format!("`{name}`"), escaped(&description)]
    };
    rows.into_iter().filter(|(name, _)| !name.ends_with("--help")).map(row).collect()
}

#[test]
#[should_panic(expected = "give --wait <WAIT> of `pubtx get` a doc comment")]
fn a_flag_needs_a_description() {
    parse("pubtx get", "Show one\n\nUsage: pubtx get\n\nOptions:\n      --wait <WAIT>  [default: 1s]\n");
}

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use pubtx_machine::{Phase, Reason, State};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::reference;
use crate::support::{Site, assert_has, project, project_text};

const UPDATE: &str = "PUBTX_UPDATE_DOCS=1 cargo test --workspace --test system generated_docs";

#[test]
fn every_state_and_reason_has_its_entry() {
    let [states, runbook] = ["docs/states.md", "docs/runbook.md"].map(project_text);
    for state in State::ALL {
        assert_has(&states, &format!("| `{}` |", state.name()));
    }
    let held = State::ALL.iter().filter(|state| state.phase() == Phase::Held).map(|state| state.name());
    for name in held.chain(Reason::ALL[1..].iter().map(|reason| reason.name())) {
        assert_has(&runbook, &format!("| `{name}` |"));
    }
}

#[tokio::test]
async fn the_generated_docs_are_current() {
    let (site, mut files) = (Site::new().await, Vec::new());
    for name in ["profile", "config", "apply", "openapi"] {
        files.push((format!("docs/schemas/{name}.json"), site.pubtx(&["schema", name]).await.ends(0)));
    }
    let pages = [
        ("commands", reference::commands::page(&site).await),
        ("config", reference::keys::config(&site.pubtx(&["schema", "config"]).await.json())),
        ("errors", reference::errors::page()),
        ("profiles", reference::keys::profile(&site.pubtx(&["schema", "profile"]).await.json())),
        ("providers", reference::providers::page()),
    ];
    let notice =
        format!("<!-- Generated from the descriptions in the source. To update it, run: {UPDATE} -->");
    for (name, page) in pages {
        files.push((format!("docs/reference/{name}.md"), format!("{notice}\n\n{}\n", page.trim_end())));
    }

    files.retain(|(path, text)| fs::read_to_string(project(path)).ok().as_ref() != Some(text));
    if std::env::var_os("PUBTX_UPDATE_DOCS").is_some() {
        for (path, text) in files {
            fs::write(project(&path), text).unwrap();
        }
    } else {
        let stale = Vec::from_iter(files.iter().map(|(path, _)| path));
        assert!(stale.is_empty(), "{stale:?} differ from the source; run: {UPDATE}");
    }
}

fn pages_under(folder: &Path) -> Vec<PathBuf> {
    let mut pages = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            pages.extend(pages_under(&path));
        } else if path.extension().is_some_and(|end| end == "md") {
            pages.push(path);
        }
    }
    pages
}

fn links(page: &str) -> impl Iterator<Item = String> {
    Parser::new_ext(page, Options::ENABLE_TABLES).filter_map(|event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => Some(dest_url.to_string()),
        _ => None,
    })
}

/// As GitHub makes them, which numbers a heading that is repeated.
fn anchors(page: &str) -> BTreeSet<String> {
    let (mut anchors, mut text) = (BTreeSet::new(), String::new());
    for event in Parser::new_ext(page, Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::Heading { .. }) => text.clear(),
            Event::Text(part) | Event::Code(part) => text += &part,
            Event::End(TagEnd::Heading(_)) => {
                let first = reference::anchor(&text);
                let (mut anchor, mut repeats) = (first.clone(), 0);
                while !anchors.insert(anchor) {
                    repeats += 1;
                    anchor = format!("{first}-{repeats}");
                }
            }
            _ => {}
        }
    }
    anchors
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in pages_under(&project("docs")).into_iter().chain(["README.md", "CHANGELOG.md"].map(project)) {
        for link in links(&fs::read_to_string(&page).unwrap()).filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_anchor = || anchors(&fs::read_to_string(&target).unwrap()).contains(anchor);
            if !(target.exists() && (anchor.is_empty() || has_anchor())) {
                broken.push(format!("{}: {link}", page.strip_prefix(project("")).unwrap().display()));
            }
        }
    }
    assert!(broken.is_empty(), "these links lead nowhere:\n{}", broken.join("\n"));
}

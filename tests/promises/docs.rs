use pubtx_machine::{Phase, Reason, State};
use pubtx_orchestrator::ErrorReason;

use crate::support::{assert_has, project, project_text};

#[test]
fn every_error_state_and_reason_has_its_entry() {
    let [errors, states, runbook] = ["docs/errors.md", "docs/states.md", "docs/runbook.md"].map(project_text);
    for reason in ErrorReason::ALL {
        assert_has(&errors, &format!("| `{}` |", reason.name()));
    }
    for state in State::ALL {
        assert_has(&states, &format!("| `{}` |", state.name()));
    }
    let held = State::ALL.iter().filter(|state| state.phase() == Phase::Held).map(|state| state.name());
    for name in held.chain(Reason::ALL[1..].iter().map(|reason| reason.name())) {
        assert_has(&runbook, &format!("| `{name}` |"));
    }
}

#[test]
fn every_key_is_in_its_reference() {
    fn keys(value: &toml::Value, found: &mut Vec<String>) {
        value.as_array().into_iter().flatten().for_each(|item| keys(item, found));
        for (key, inner) in value.as_table().into_iter().flatten() {
            found.push(key.clone());
            keys(inner, found);
        }
    }
    for (fixture, page) in [("config.toml", "docs/config.md"), ("profile.toml", "docs/profiles.md")] {
        let (table, page, mut found) =
            (project_text(&format!("tests/fixtures/released/{fixture}")), project_text(page), Vec::new());
        keys(&toml::Value::Table(table.parse().unwrap()), &mut found);
        // The fixtures' own names start with a capital or a slash.
        found.retain(|key| {
            key.starts_with(char::is_lowercase)
                && !page
                    .split(|letter: char| !letter.is_alphanumeric() && letter != '_')
                    .any(|word| word == key)
        });
        assert_eq!(found, [""; 0], "not in the reference for {fixture}");
    }
}

#[test]
fn every_link_leads_to_a_file() {
    let pages = std::fs::read_dir(project("docs")).unwrap().map(|entry| entry.unwrap().path());
    for page in
        pages.filter(|path| path.extension().is_some_and(|end| end == "md")).chain([project("README.md")])
    {
        let text = std::fs::read_to_string(&page).unwrap();
        let targets = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.contains("://")) {
            assert!(page.parent().unwrap().join(target).exists(), "{} links to {target}", page.display());
        }
    }
}

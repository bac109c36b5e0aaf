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

/// The words that a text has between backticks.
fn code_words(text: &str) -> Vec<&str> {
    let code = text.split('`').skip(1).step_by(2);
    code.flat_map(|code| code.split(|letter: char| !letter.is_alphanumeric() && letter != '_')).collect()
}

/// A key has its own heading or table row, or is written as code under the heading of a table that it is in.
fn describes(page: &str, key: &str, parents: &[&str]) -> bool {
    page.split("\n#").any(|section| {
        let heading = code_words(section.lines().next().unwrap_or_default());
        let subjects = section.lines().filter_map(|line| line.strip_prefix('|')?.split('|').next());
        heading.contains(&key)
            || subjects.flat_map(code_words).any(|word| word == key)
            || (parents.iter().any(|parent| heading.contains(parent)) && code_words(section).contains(&key))
    })
}

fn undescribed<'a>(page: &str, value: &'a toml::Value, parents: &[&'a str]) -> Vec<&'a str> {
    let mut found: Vec<_> =
        value.as_array().into_iter().flatten().flat_map(|item| undescribed(page, item, parents)).collect();
    for (key, inner) in value.as_table().into_iter().flatten() {
        // The fixtures' own names start with a capital or a slash.
        found.extend(
            Some(&**key).filter(|key| key.starts_with(char::is_lowercase) && !describes(page, key, parents)),
        );
        found.extend(undescribed(page, inner, &[parents, &[key]].concat()));
    }
    found
}

#[test]
fn every_key_is_in_its_reference() {
    for (fixture, page) in [("config.toml", "docs/config.md"), ("profile.toml", "docs/profiles.md")] {
        let keys =
            toml::Value::Table(project_text(&format!("tests/fixtures/released/{fixture}")).parse().unwrap());
        assert_eq!(
            undescribed(&project_text(page), &keys, &[]),
            [""; 0],
            "not in the reference for {fixture}"
        );
        let prose = project_text(page).replace('`', "");
        assert!(undescribed(&prose, &keys, &[]).len() > 40, "a word in a sentence describes nothing");
    }
}

#[test]
fn every_link_leads_to_a_file() {
    let pages = std::fs::read_dir(project("docs")).unwrap().map(|entry| entry.unwrap().path());
    for page in pages
        .filter(|path| path.extension().is_some_and(|end| end == "md"))
        .chain(["README.md", "CHANGELOG.md"].map(project))
    {
        let text = std::fs::read_to_string(&page).unwrap();
        let targets = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.contains("://")) {
            assert!(page.parent().unwrap().join(target).exists(), "{} links to {target}", page.display());
        }
    }
}

#[tokio::test]
async fn the_published_schemas_are_the_binarys() {
    let site = crate::support::Site::new().await;
    for file in ["profile", "config", "apply", "openapi"] {
        let published = project_text(&format!("docs/schemas/{file}.json"));
        assert!(
            site.pubtx(&["schema", file]).await.ends(0) == published,
            "run: pubtx schema {file} > docs/schemas/{file}.json"
        );
    }
}

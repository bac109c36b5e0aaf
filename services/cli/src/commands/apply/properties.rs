//! Seeded property tests of the files that `apply` reads.

use std::collections::{BTreeMap, HashSet};

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::plan::{Origin, Plan};
use super::references::Inputs;
use super::rows::Defaults;

const STEPS: &str = r#"name = "launch"
[steps.announce]
to = ["chat/news", "chat/ops"]
operation = "message"
payload = { text = "See ${post.url}" }
[steps.fix]
amends = "post"
after = "announce"
payload = { text = "fixed" }
[steps.post]
to = "blog/alice"
operation = "post"
at = "2030-01-31T08:00:00Z""#;

fn read(name: &str, text: impl AsRef<[u8]>) -> Result<Plan, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, text).unwrap();
    super::read::plan(&path, &Defaults::default(), super::plan::Need::Content)
        .map_err(|error| error.to_string())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_table_and_json_lines_give_each_text_whole(
        texts in prop::collection::vec(r#"[a-zé][a-zé,;\t" \n]{0,8}"#, 1..4),
        delimiter in select(vec![b',', b';', b'\t']),
    ) {
        let mut table = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
        table.write_record(["intent", "to", "payload.text"]).unwrap();
        let mut json_lines = Vec::new();
        for (place, text) in texts.iter().enumerate() {
            let intent = place.to_string();
            table.write_record([intent.as_str(), "blog/alice", text.as_str()]).unwrap();
            json_lines.push(json!({ "intent": intent, "to": "blog/alice", "payload": { "text": text } }).to_string());
        }
        let plan = read("rows.csv", table.into_inner().unwrap()).unwrap();
        prop_assert_eq!(read("rows.jsonl", json_lines.join("\n")).map(|plan| plan.requests), Ok(plan.requests.clone()));
        let payloads = Vec::from_iter(plan.requests.iter().map(|request| request.payload.clone()));
        prop_assert_eq!(payloads, Vec::from_iter(texts.iter().map(|text| json!({ "text": text }).to_string())));

        let Origin::Rows { lines, .. } = plan.origin else { unreachable!() };
        let last_line = 2 + texts.iter().rev().skip(1).map(|text| 1 + text.matches('\n').count()).sum::<usize>();
        prop_assert_eq!(lines.last().copied(), Some(last_line));
    }

    #[test]
    fn damaged_rows_have_distinct_intents_or_name_their_file(rows in r#"(a,b/c,|d,b/c,|"|,|\n|\r|é| ){0,8}"#) {
        match read("rows.csv", format!("intent,to,payload.text\n{rows}")) {
            Ok(plan) => {
                let intents: HashSet<&str> = plan.requests.iter().map(|request| request.publish_intent_id.as_str()).collect();
                prop_assert!(intents.len() == plan.requests.len() && !intents.contains(""));
            }
            Err(problem) => prop_assert!(problem.contains("rows.csv"), "{}", problem),
        }
    }

    #[test]
    fn damaged_steps_stay_in_order_or_name_their_file(edits in prop::collection::vec(any::<(Index, Index, bool)>(), 0..4)) {
        let mut lines: Vec<_> = STEPS.lines().collect();
        for (to, from, is_cut) in &edits {
            let line = *from.get(&lines);
            *to.get_mut(&mut lines) = if *is_cut { "" } else { line };
        }
        match read("steps.toml", lines.join("\n")) {
            Ok(plan) => {
                let mut earlier: HashSet<&str> = HashSet::new();
                for request in &plan.requests {
                    let givers = request.inputs.iter().map(|input| &input.publish_intent_id);
                    let mut needed = request.after.iter().chain(givers).map(String::as_str).chain(request.subject());
                    prop_assert!(needed.all(|name| earlier.contains(name)));
                    prop_assert!(earlier.insert(request.publish_intent_id.as_str()));
                }
            }
            Err(problem) => prop_assert!(!edits.is_empty() && problem.contains("steps.toml"), "{}", problem),
        }
    }

    #[test]
    fn only_a_reference_that_is_not_escaped_is_filled(pieces in prop::collection::vec(0..5_usize, 0..8)) {
        let (written, filled) = (["${a.id}", "$${a.id}", "${HOME}", "$ ", "}"], ["7", "${a.id}", "${HOME}", "$ ", "}"]);
        let [text, expected] = [written, filled].map(|texts| pieces.iter().fold("é".to_owned(), |text, piece| text + texts[*piece]));
        let earlier = BTreeMap::from([("a".to_owned(), vec!["launch/a".to_owned()])]);
        let mut inputs = Inputs { earlier: &earlier, account: None, found: Vec::new() };
        let payload = inputs.payload(&toml::Value::String(text), "/text").unwrap();
        let sent = inputs.found.iter().fold(payload.as_str().unwrap().to_owned(), |text, input| text.replace(&input.placeholder, "7"));
        prop_assert_eq!(sent, expected);
    }
}

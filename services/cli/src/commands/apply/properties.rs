//! Seeded property tests of the files that `apply` reads.

use std::collections::HashSet;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::plan::{Need, Plan};
use super::read::Source;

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

fn read(name: &str, text: impl AsRef<[u8]>) -> Result<Vec<pubtx_proto::PublishRequest>, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, text).unwrap();
    let source = Source { file: path, ..Source::default() };
    let plan: Plan = source.read(Need::Content).map_err(|error| error.to_string())?;
    if plan.faults.is_empty() { Ok(plan.requests().collect()) } else { Err(plan.faults.lines().join("\n")) }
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
        let table = table.into_inner().unwrap();
        let plan = read("rows.csv", &table).unwrap();
        prop_assert_eq!(read("rows.jsonl", json_lines.join("\n")), Ok(plan.clone()));
        let payloads = Vec::from_iter(plan.iter().map(|request| request.payload.clone()));
        prop_assert_eq!(payloads, Vec::from_iter(texts.iter().map(|text| json!({ "text": text }).to_string())));

        let next_line = 2 + texts.iter().map(|text| 1 + text.matches('\n').count()).sum::<usize>();
        let problem = read("rows.csv", [&table[..], b"nowhere"].concat()).unwrap_err();
        prop_assert!(problem.contains(&format!("rows.csv:{next_line}: ")), "{}", problem);
    }

    #[test]
    fn damaged_rows_have_distinct_intents_or_name_their_file(rows in r#"(a,b/c,|d,b/c,|"|,|\n|\r|é| ){0,8}"#) {
        match read("rows.csv", format!("intent,to,payload.text\n{rows}")) {
            Ok(plan) => {
                let intents: HashSet<&str> = plan.iter().map(|request| request.publish_intent_id.as_str()).collect();
                prop_assert!(intents.len() == plan.len() && !intents.contains(""));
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
                for request in &plan {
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
    fn only_a_reference_that_is_not_escaped_or_in_a_value_is_filled(pieces in prop::collection::vec(0..7_usize, 0..8)) {
        let written = ["${a.id}", "$${a.id}", "${vars.whole}", "${vars.sign}", "{a.id}", "$ ", "\u{e000}"];
        let filled = ["7", "${a.id}", "${\u{e000}a.id}", "$", "{a.id}", "$ ", "\u{e000}"];
        let [text, expected] = [written, filled].map(|texts| pieces.iter().fold("é".to_owned(), |text, piece| text + texts[*piece]));
        let steps = format!("name = 'n'\nvars = {{ whole = '$${{\u{e000}a.id}}', sign = '$' }}\nsteps.a.to = 'b/c'\nsteps.b = {{ to = 'b/c', payload.text = '{text}' }}");
        let request = read("steps.toml", steps).unwrap().remove(1);
        let payload: serde_json::Value = serde_json::from_str(&request.payload).unwrap();
        let sent = request.inputs.iter().fold(payload["text"].as_str().unwrap().to_owned(), |text, input| text.replace(&input.placeholder, "7"));
        prop_assert_eq!(sent, expected);
    }
}

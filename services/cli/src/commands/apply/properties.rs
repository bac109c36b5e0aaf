//! Seeded property tests of the files that `apply` reads.

#[path = "../../../../../tests/end_to_end/plans/workbook.rs"]
mod saved;

use std::collections::HashSet;
use std::io::{Cursor, Write, read_to_string};
use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::tz::Offset;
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

const WORKSHEET: &str = "xl/worksheets/posts.xml";

/// The parts of a workbook with a number and a merged cell.
static PARTS: LazyLock<[(&str, String); 5]> = LazyLock::new(|| {
    let book = saved::workbook(&[("posts", &["intent|to|payload.text", "1|b/c|7", "2||y"])], Some("B2:B3"));
    let mut book = zip::ZipArchive::new(Cursor::new(book)).unwrap();
    [WORKSHEET, "xl/workbook.xml", "xl/styles.xml", "xl/_rels/workbook.xml.rels", "_rels/.rels"]
        .map(|name| (name, read_to_string(book.by_name(name).unwrap()).unwrap()))
});

/// The worksheet is edited before it is packed, or the archive's checksum would refuse every edit.
fn edited_workbook(edit: impl Fn(String) -> String) -> Vec<u8> {
    let mut book = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let stored = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for (name, xml) in PARTS.clone() {
        book.start_file(name, stored).unwrap();
        book.write_all(if name == WORKSHEET { edit(xml) } else { xml }.as_bytes()).unwrap();
    }
    book.finish().unwrap().into_inner()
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

    #[test]
    fn a_workbook_gives_what_a_table_does(texts in prop::collection::vec(r#"[a-zé<&][a-zé<>&;" \n]{0,8}|[1-9][0-9]{0,8}"#, 1..4)) {
        let rows = Vec::from_iter(texts.iter().enumerate().map(|(place, text)| format!("{place}|blog/alice|{text}")));
        let rows = Vec::from_iter(["intent|to|payload.text", ""].into_iter().chain(rows.iter().map(String::as_str)));
        let plan = read("rows.csv", saved::separated(b',', &rows)).unwrap();
        prop_assert_eq!(plan.len(), texts.len());
        prop_assert_eq!(read("rows.xlsx", saved::workbook(&[("posts", &rows)], None)), Ok(plan));
    }

    #[test]
    fn a_date_cell_is_read_to_the_second(day in 0..50_000_i32, second in prop_oneof![Just(0), Just(86_399), 0..86_400_i32]) {
        // A workbook counts days from the end of 1899.
        let serial = f64::from(25_569 + day) + f64::from(second) / 86_400.0;
        let as_date = |xml: String| xml.replace("><v>7<", &format!(r#" s="1"><v>{serial:.10}<"#));
        let plan = read("rows.xlsx", edited_workbook(as_date)).unwrap();
        let payload: serde_json::Value = serde_json::from_str(&plan[0].payload).unwrap();
        let time = Timestamp::from_second(i64::from(day) * 86_400 + i64::from(second)).unwrap();
        prop_assert_eq!(payload["text"].as_str().unwrap().parse().ok(), Some(Offset::UTC.to_datetime(time)));
    }

    #[test]
    fn a_damaged_workbook_has_distinct_intents_or_names_its_file(
        edits in prop::collection::vec((any::<Index>(), r#"[<>/"&:A-C0-9é-]?"#), 0..3),
    ) {
        let damage = |xml: String| {
            let mut pieces: Vec<String> = xml.chars().map(String::from).collect();
            for (place, piece) in &edits {
                place.get_mut(&mut pieces).clone_from(piece);
            }
            pieces.concat()
        };
        match read("rows.xlsx", edited_workbook(damage)) {
            Ok(plan) => {
                let intents: HashSet<&str> = plan.iter().map(|request| request.publish_intent_id.as_str()).collect();
                prop_assert!(intents.len() == plan.len() && !intents.contains(""));
            }
            Err(problem) => prop_assert!(!edits.is_empty() && problem.contains("rows.xlsx"), "{}", problem),
        }
    }

    #[test]
    fn a_local_time_is_its_moment_unless_the_clocks_repeat_it(
        start in 1_000_000_000..3_900_000_000_i64,
        minutes in prop_oneof![-90..90_i64, 0..500_000_i64],
        name in select(vec!["Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "-03:30"]),
        (form, order) in select(vec![("%F %R", "dmy"), ("%d.%m.%Y %R", "dmy"), ("%-m/%-d/%y %-I:%M %p", "mdy"), ("%A, %B %-d, %Y %-I:%M%p", "dmy")]),
        names_its_zone: bool,
    ) {
        let zone = crate::when::zone(name).unwrap();
        let change = zone.following(Timestamp::from_second(start).unwrap()).next();
        let seconds = (change.map_or(start, |change| change.timestamp().as_second()) / 60 + minutes) * 60;
        let local = zone.to_datetime(Timestamp::from_second(seconds).unwrap());
        let (of_file, own) = if names_its_zone { ("Asia/Tokyo", name) } else { (name, "") };
        let at = local.strftime(form);
        let steps = format!("name = 'n'\ntimezone = '{of_file}'\ndate_order = '{order}'\nsteps.a = {{ to = 'b/c', at = '{at} {own}' }}");
        let plan = read("steps.toml", steps);
        prop_assert_eq!(plan.is_err(), zone.to_ambiguous_timestamp(local).is_ambiguous(), "{:?}", plan);
        match plan {
            Ok(plan) => prop_assert_eq!(plan[0].send_after_time.map(|time| time.seconds), Some(seconds)),
            Err(problem) => prop_assert!(problem.contains("steps.toml") && problem.contains("change of the clocks"), "{}", problem),
        }
    }
}

//! Rows as spreadsheets save them, under pubtx's headings or through a template.

use serde_json::json;

use super::TARGET;
use super::workbook::{SUMMER, separated, workbook};
use crate::support::desk::Desk;
use crate::support::json::each;
use crate::support::{assert_has, digest_of};

const NAMES: [&str; 3] = ["plan.csv", "plan.tsv", "plan.xlsx"];
const HEADINGS: &str = "No.|Date|Text|Image";
const TEMPLATE: &str = r#"
name = "post-${vars.id}"
at = "${vars.when}"
timezone = "Europe/Berlin"
vars = { id.column = "No.", when = { column = "Date", default = "" }, text.column = "Text", image.column = "Image" }
steps.picture = { if = "${vars.image}", to = "news/alice", operation = "image", files.file = "${vars.image}" }
steps.post = { to = "news/alice", operation = "post", payload = { text = "${vars.text}", images = ["${picture.id}"] } }
"#;

fn save(desk: &Desk, name: &str, rows: &[&str]) {
    let content = match name.rsplit('.').next() {
        Some("xlsx") => workbook(&[("Plan", rows)], None),
        Some("tsv") => separated(b'\t', rows),
        _ => separated(b',', rows),
    };
    desk.site.write(name, content);
}

async fn apply(desk: &Desk, name: &str, flags: &str, code: i32) -> String {
    desk.apply(&format!("{name} {TARGET} {flags}"), code).await
}

async fn fill(desk: &Desk, name: &str, rows: &[&str], flags: &str, code: i32) -> String {
    save(desk, name, rows);
    desk.apply_steps(TEMPLATE, &format!("--rows {name} {flags}"), code).await
}

#[tokio::test]
async fn rows_are_read_below_a_title_and_under_capitals() {
    let text = " \"Grüße\", <you>;\n${all} ";
    for name in NAMES {
        let desk = Desk::start("").await;
        let (first, second) = (format!(" a |{text}"), format!("2|two|{SUMMER}"));
        save(&desk, name, &["July|by Ann", "", "INTENT| Payload.Text |At", &first, "", &second]);
        assert_has(&apply(&desk, name, "", 1).await, "has no time zone");
        apply(&desk, name, "--timezone America/New_York", 5).await;
        assert_eq!(desk.texts("news"), [text]);
        assert_eq!(
            [desk.standing_of("a").await, desk.time_of("2").await],
            ["VERIFIED", "2098-07-01T13:05:00Z"]
        );
    }
}

#[tokio::test]
async fn a_template_makes_a_publication_of_each_row() {
    let rows = [
        "Our month",
        "no.|DATE|Text|Image|Notes",
        "1||cat| cat.png |ask Bob",
        "2||${vars.id}",
        &format!("3|{SUMMER}|summer"),
        "4|2098-01-02 9:05|winter",
        "5||||to be written",
    ];
    for name in NAMES {
        let desk = Desk::start("").await;
        desk.site.write("cat.png", "cat");
        fill(&desk, name, &rows, "", 5).await;
        let (images, mut posts) = (desk.posts("news/images"), desk.posts("news"));
        assert_eq!(each(&images, "sha256"), [digest_of("cat")]);
        posts.sort_by_key(|post| post["text"].to_string());
        assert_eq!(
            Vec::from_iter(posts.iter().map(|post| json!([post["text"], post["images"]]))),
            [json!(["${vars.id}", []]), json!(["cat", [images[0]["id"]]])]
        );
        let times = [desk.time_of("post-3/post").await, desk.time_of("post-4/post").await];
        assert_eq!(times, ["2098-07-01T07:05:00Z", "2098-01-02T08:05:00Z"]);
    }
}

#[tokio::test]
async fn a_day_and_month_that_could_be_swapped_need_an_order() {
    let (desk, rows) = (Desk::start("").await, [HEADINGS, "1|01/02/2098 9:00|one"]);
    assert_has(&fill(&desk, "plan.csv", &rows, "", 1).await, "date_order");
    for (order, time) in [("dmy", "2098-02-01T08:00:00Z"), ("mdy", "2098-01-02T08:00:00Z")] {
        fill(&desk, "plan.csv", &rows, &format!("--date-order {order}"), 5).await;
        assert_eq!(desk.time_of("post-1/post").await, time);
    }
}

#[tokio::test]
async fn the_worksheet_is_the_one_with_the_headings_or_the_named_one() {
    let (desk, may) = (Desk::start("").await, ("May", &["intent|payload.text", "a|may"][..]));
    desk.site.write("plan.xlsx", workbook(&[("Notes", &["Read me"]), may], None));
    apply(&desk, "plan.xlsx", "", 0).await;
    desk.site.write("plan.xlsx", workbook(&[may, ("June", &["intent|payload.text", "b|june"])], None));
    assert_has(&apply(&desk, "plan.xlsx", "", 1).await, r#""May", "June""#);
    apply(&desk, "plan.xlsx", "--sheet june", 0).await;
    assert_eq!(desk.texts("news"), ["june", "may"]);
}

#[tokio::test]
async fn a_merged_cell_fills_its_rows() {
    let desk = Desk::start("").await;
    let rows = ["intent|at|payload.text", &format!("a|{SUMMER}|one"), "b||two", "c||three"];
    desk.site.write("plan.xlsx", workbook(&[("Plan", &rows)], Some("B2:B3")));
    apply(&desk, "plan.xlsx", "--timezone UTC", 5).await;
    assert_eq!([desk.time_of("a").await, desk.time_of("b").await], ["2098-07-01T09:05:00Z"; 2]);
    assert_eq!(desk.texts("news"), ["three"]);
}

#[tokio::test]
async fn a_sheet_that_could_be_misread_is_refused() {
    let desk = Desk::start("").await;
    save(&desk, "formula.xlsx", &["intent|payload.text|at", &format!("a|one|{SUMMER}"), "b|two|=C2+1"]);
    desk.site.write("comma.csv", "intent,payload.text,labels.topic\na,Hello, world,\n");
    desk.site.write("windows.csv", b"intent,payload.text\na,Gr\xfc\xdfe");
    for (name, words) in [
        ("formula.xlsx", "formula.xlsx:3:"),
        ("formula.xlsx", "formula with no value"),
        ("comma.csv", "cell 4 has no column"),
        ("windows.csv", "UTF-8"),
    ] {
        assert_has(&apply(&desk, name, "--timezone UTC", 1).await, words);
    }
    assert_eq!(desk.writes("news"), "");
}

#[cfg(unix)]
#[tokio::test]
async fn a_path_from_a_cell_stays_in_the_folder_of_the_sheet() {
    let desk = Desk::start("").await;
    for folder in ["art", "sheets"] {
        std::fs::create_dir(desk.site.path(folder)).unwrap();
    }
    desk.site.write("art/cat.png", "cat");
    let outside = desk.site.path("art/cat.png");
    std::os::unix::fs::symlink(&outside, desk.site.path("sheets/link.png")).unwrap();
    for path in ["../art/cat.png", outside.to_str().unwrap(), "link.png"] {
        let rows = [HEADINGS, &format!("1||one|{path}")];
        assert_has(&fill(&desk, "sheets/plan.csv", &rows, "", 1).await, "--allow-folder");
        save(&desk, "sheets/own.csv", &["intent|files.file", &format!("a|{path}")]);
        assert_has(
            &desk.apply("sheets/own.csv --to news/alice --operation image", 1).await,
            "--allow-folder",
        );
    }
    assert_eq!(desk.writes("news"), "");
    fill(&desk, "sheets/plan.csv", &[HEADINGS, "1||one|../art/cat.png"], "--allow-folder art", 0).await;
    assert_eq!(desk.posts("news/images").len(), 1);
}

#[tokio::test]
async fn one_run_names_every_bad_row() {
    let desk = Desk::start("").await;
    let bad = [
        "b|two|soon",
        "c|#REF!",
        "good|again",
        "|no id",
        "d|four||nowhere/alice",
        "e|five|2001-01-01T00:00Z",
    ];
    for name in ["plan.csv", "plan.xlsx"] {
        save(&desk, name, &[&["intent|payload.text|at|to", "good|one"][..], &bad].concat());
        let shown = apply(&desk, name, "", 1).await;
        assert!((1..9).filter(|line| shown.contains(&format!("{name}:{line}:"))).eq(3..9), "{shown}");
    }
    assert_eq!(desk.writes("news"), "");
}

#[tokio::test]
async fn deep_nesting_is_refused() {
    let (desk, step) =
        (Desk::start("").await, "name = 'n'\n[steps.a]\nto = 'news/alice'\noperation = 'post'\n");
    let (key, value) = (".a".repeat(100_000), "[".repeat(100_000) + &"]".repeat(100_000));
    for (name, content) in [
        ("column.csv", format!("intent,payload{key}\na,text")),
        ("cell.csv", format!("intent,payload\na,{value}")),
        ("value.jsonl", format!(r#"{{"intent": "a", "payload": {value}}}"#)),
        ("key.jsonl", format!(r#"{{"intent": "a", "payload{key}": "text"}}"#)),
        ("value.toml", format!("{step}payload.text = {value}")),
        ("key.toml", format!("{step}payload{key} = 1")),
    ] {
        desk.site.write(name, content);
        let shown =
            desk.apply(&format!("{name} {}", if name.ends_with("toml") { "" } else { TARGET }), 1).await;
        assert!(
            shown.contains(name) && ["nested", "recurs", "deep"].iter().any(|word| shown.contains(word)),
            "{name}"
        );
    }
}

#[tokio::test]
async fn a_second_download_with_rewritten_ids_publishes_nothing_twice() {
    let desk = Desk::start("").await;
    desk.apply_rows("001,one,", "", 0).await;
    desk.site.write("rows (1).csv", "intent,payload.text\n1,one\n");
    let again =
        desk.pubtx_as("newsroom", &["apply", "rows (1).csv", "--to=news/alice", "--operation=post"]).await;
    assert_has(&again.ends(1), "001");
    assert_eq!(desk.texts("news"), ["one"]);
}

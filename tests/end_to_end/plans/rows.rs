//! Rows that are moved, edited, dropped and brought back.

use pubtx_mock::{Fault, Kind, Script};
use serde_json::json;

use super::{APPROVAL, LATER, MUCH_LATER, TARGET, sheet};
use crate::support::desk::Desk;
use crate::support::json::{id, standing, text};
use crate::support::{Process, assert_has, assert_lacks, until};

/// The next post is stored, and nothing ever says so.
fn leave_in_doubt(desk: &Desk) {
    let failures = vec![Fault::status(500); 100];
    let (reads, lookups) = (failures.clone().into(), failures.into());
    desk.site.provider.script("news", Script { reads, lookups, ..Script::creates([Fault::LoseResponse]) });
}

#[tokio::test]
async fn a_row_is_moved_and_goes_out_once() {
    let desk = Desk::start("").await;
    desk.apply_rows("a,one,LATER", "", 5).await;
    let first = desk.step("a").await;
    assert_has(&desk.apply_rows("a,one,MUCH_LATER", "--dry-run", 0).await, "is moved");
    assert_eq!(desk.time_of("a").await, LATER);
    desk.apply_rows("a,one,MUCH_LATER", "", 5).await;
    desk.post_with("a", json!({ "payload": { "text": "one" }, "sendAfterTime": LATER, "wait": "0s" })).await;
    assert_eq!(desk.current(&first).await["sendAfterTime"], MUCH_LATER);
    assert_eq!(desk.writes("news"), "");
    assert!(!desk.entries(&first, "2099").await.is_empty());
    for _ in 0..2 {
        desk.apply_rows("a,one,", "", 0).await;
    }
    assert_eq!([standing(&desk.current(&first).await), desk.writes("news")], ["VERIFIED", "POST"]);
}

#[tokio::test]
async fn a_time_from_the_clock_changes_only_with_its_text() {
    let (desk, mut times) = (Desk::start("").await, Vec::new());
    for row in ["a,one,in 200d", "a,one,in 200d", "a,two,in 200d", "a,two,in 300d"] {
        desk.apply_rows(row, "", 5).await;
        times.push(desk.time_of("a").await);
    }
    assert!(times[0] == times[1] && times[1] == times[2] && times[2] < times[3], "{times:?}");
}

#[tokio::test]
async fn a_cancel_stands_until_the_row_is_edited() {
    let desk = Desk::start("").await;
    desk.apply_rows("a,one,LATER", "", 5).await;
    desk.cli("newsroom", "cancel a", 0).await;
    desk.apply_rows("a,one,LATER", "", 4).await;
    desk.apply_rows("a,two,", "", 0).await;
    assert_eq!(desk.texts("news"), ["two"]);
}

#[tokio::test]
async fn a_spent_row_is_renewed() {
    let desk = Desk::start("").await;
    desk.fail("news", &[Kind::Create], Fault::status(429));
    desk.apply_rows("a,one,", "", 3).await;
    desk.mend("news");
    desk.apply_rows("a,one,", "", 0).await;
    assert_eq!(desk.texts("news"), ["one"]);
}

#[tokio::test]
async fn a_row_in_doubt_stops_the_whole_file() {
    let desk = Desk::start("").await;
    leave_in_doubt(&desk);
    desk.apply_rows("a,frist,", "", 3).await;
    for flags in ["", "--amend"] {
        let shown = desk.apply_rows("a,first, | b,new,", flags, 1).await;
        assert_has(&shown, "rows.csv:2");
        assert_has(&shown, id(&desk.step("a").await));
    }
    assert_eq!(desk.writes("news"), "POST");
    assert_has(&desk.refusal("newsroom", "GetTransaction", json!({ "publishIntentId": "b" })).await, "404");
}

#[tokio::test]
async fn a_dropped_row_is_kept_or_pruned_and_can_come_back() {
    let (desk, both) = (Desk::start("").await, "a,one, | b,two,LATER");
    desk.apply_rows(both, "", 5).await;
    for flags in ["", "--dry-run"] {
        assert_has(&desk.apply_rows("a,one, | c,new,", flags, 1).await, "b: it is gone");
    }
    for flags in ["--keep", "--prune --dry-run"] {
        desk.apply_rows("a,one,", flags, 0).await;
        assert_has(&desk.standing_of("b").await, "SCHEDULED");
    }
    for flags in ["--prune", ""] {
        desk.apply_rows("a,one,", flags, 0).await;
        assert!(desk.is_cancelled("b").await);
    }
    assert_eq!(desk.texts("news"), ["one"]);
    desk.apply_rows(both, "", 5).await;
    desk.send_now("b").await;
    assert_eq!(desk.texts("news"), ["one", "two"]);
}

#[tokio::test]
async fn a_pruned_row_that_comes_back_long_after_its_time_stops() {
    let (desk, both) = (Desk::start(APPROVAL).await, "a,one,LONG_AGO | b,two,LATER");
    desk.apply_rows(both, "--allow-past", 3).await;
    desk.apply_rows("b,two,LATER", "--prune", 3).await;
    assert_has(&desk.apply_rows(both, "", 1).await, "--allow-past");
    assert!(desk.is_cancelled("a").await);
}

#[tokio::test]
async fn stopping_a_file_names_an_unsent_row_that_is_gone_from_it() {
    for flag in ["--cancel", "--withdraw"] {
        let desk = Desk::start("").await;
        desk.apply_rows("a,one,LATER | b,two,LATER", "", 5).await;
        assert_has(&desk.apply_rows("a,one,LATER", flag, 7).await, "b is gone from the file");
        assert!(desk.is_cancelled("a").await);
        assert_has(&desk.standing_of("b").await, "SCHEDULED");
    }
}

#[tokio::test]
async fn pruning_a_row_in_doubt_is_no_success() {
    let desk = Desk::start("").await;
    desk.apply_rows("a,one,", "", 0).await;
    leave_in_doubt(&desk);
    desk.apply_rows("a,one, | b,two,", "", 3).await;
    let shown = desk.apply_rows("a,one,", "--prune", 7).await;
    assert_has(&shown, "b is in doubt");
    assert_has(&shown, id(&desk.step("b").await));
}

#[tokio::test]
async fn pruning_names_what_waits_for_the_row() {
    let desk = Desk::start("").await;
    desk.apply_rows("a,one, | b,two,LATER", "", 5).await;
    desk.post_with("follower", json!({ "after": ["b"], "wait": "0s" })).await;
    assert_has(&desk.apply_rows("a,one,", "--prune", 0).await, "follower is cancelled");
    assert!(desk.is_cancelled("follower").await);
}

#[tokio::test]
async fn a_row_is_not_pruned_while_another_in_the_file_waits_for_it() {
    let desk = Desk::start("").await;
    desk.site.write("rows.csv", format!("intent,payload.text,at,after\na,one,{LATER},\nb,two,,a"));
    desk.apply(&format!("rows.csv {TARGET}"), 5).await;
    desk.site.write("rows.csv", "intent,payload.text,at,after\nb,two,,a");
    assert_has(&desk.apply(&format!("rows.csv {TARGET} --prune"), 1).await, "it waits for a, which is gone");
    assert_has(&desk.standing_of("a").await, "SCHEDULED");
}

#[tokio::test]
async fn an_emptied_sheet_is_taken_only_to_prune() {
    let desk = Desk::start("").await;
    desk.apply_rows("a,one,LATER", "", 5).await;
    assert_has(&desk.apply_rows("", "", 1).await, "has no rows");
    desk.apply_rows("", "--prune", 0).await;
    assert!(desk.is_cancelled("a").await);
}

#[tokio::test]
async fn a_published_row_under_a_new_id_is_not_published_again() {
    let desk = Desk::start("").await;
    desk.apply_rows("007,one, | 008,two,", "", 0).await;
    desk.apply_rows("008,two,", "--prune", 0).await;
    for flags in ["", "--prune"] {
        assert_has(&desk.apply_rows("7,one, | 8,two,", flags, 1).await, r#""007""#);
    }
    assert_eq!(desk.texts("news"), ["one", "two"]);
    desk.apply_rows("7,one,", "--keep", 0).await;
    assert_eq!(desk.texts("news"), ["one", "one", "two"]);
}

#[tokio::test]
async fn a_renamed_sheet_keeps_its_plan() {
    let desk = Desk::start("").await;
    desk.apply_rows("a,one, | b,two,LATER", "", 5).await;
    std::fs::remove_file(desk.site.path("rows.csv")).unwrap();
    desk.site.write("final.csv", sheet("a,one,"));
    assert_has(&desk.apply(&format!("final.csv {TARGET}"), 1).await, "b: it is gone");
}

#[tokio::test]
async fn a_time_long_past_needs_a_flag() {
    let (desk, past) = (Desk::start("").await, "a,one,LONG_AGO | b,two,LONG_AGO");
    desk.apply_rows("a,one,LATER", "", 5).await;
    let shown = desk.apply_rows(past, "", 1).await;
    for words in ["--allow-past", "rows.csv:2", "line 3"] {
        assert_has(&shown, words);
    }
    assert_eq!(desk.writes("news"), "");
    for flags in ["--allow-past", ""] {
        desk.apply_rows(past, flags, 0).await;
    }
    assert_eq!(desk.texts("news"), ["one", "two"]);
}

#[tokio::test]
async fn an_amendment_by_hand_is_seen() {
    let desk = Desk::start("").await;
    desk.apply_rows("a,one,", "", 0).await;
    desk.cli("newsroom", r#"amend a --intent fix --payload {"text":"by-hand"}"#, 0).await;
    assert_has(&desk.apply_rows("a,one,", "", 1).await, r#"- text: "by-hand""#);
    desk.apply_rows("a,by-hand,", "", 0).await;
    assert_eq!(desk.writes("news"), "POST PATCH");
    desk.apply_rows("a,one,", "--amend", 0).await;
    assert_eq!(desk.texts("news"), ["one"]);
}

#[tokio::test]
async fn a_name_leads_to_the_newest_revision() {
    let desk = Desk::start("").await;
    for text in ["old", "new"] {
        desk.apply_rows(&format!("a,{text} a,LATER | b,{text} b,LATER"), "", 5).await;
    }
    desk.cli("newsroom", "get a", 5).await;
    desk.cli("newsroom", "cancel b", 0).await;
    assert_eq!(desk.standing_of("b").await, "CANCELLED");
    let follower =
        desk.post_with("follower", json!({ "provider": "blog", "after": ["a"], "wait": "0s" })).await;
    desk.send_now("a").await;
    desk.settled(&follower).await;
    assert_eq!([desk.texts("news"), desk.texts("blog")], [["new a"], ["follower"]]);
    desk.cli("newsroom", r#"amend a --intent fix --payload {"text":"fixed"}"#, 0).await;
    assert_eq!(desk.texts("news"), ["fixed"]);
    desk.cli("newsroom", "withdraw a", 0).await;
    assert!(desk.posts("news").is_empty());
}

#[tokio::test]
async fn an_approval_is_not_for_another_text_or_an_earlier_time() {
    for edited in ["a,two,MUCH_LATER", "a,one,"] {
        let desk = Desk::start(APPROVAL).await;
        desk.apply_rows("a,one,MUCH_LATER", "", 3).await;
        desk.approve_all().await;
        desk.apply_rows("a,one,MUCH_LATER", "", 5).await;
        desk.apply_rows(edited, "", 3).await;
        assert_eq!(desk.writes("news"), "");
        assert_has(&desk.approve_all().await, "1 approved");
    }
}

#[tokio::test]
async fn a_refused_withdrawal_stops_no_other_row() {
    let desk = Desk::start("").await;
    let rows = String::from_iter((10..30).map(|number| format!("r{number},r{number},\n")));
    desk.apply_rows(&rows, "", 0).await;
    let changes = [Fault::None, Fault::None, Fault::status(422)].into();
    desk.site.provider.script("news", Script { changes, ..Script::default() });
    let shown = desk.apply_rows(&rows, "--withdraw", 7).await;
    let refused = desk.deleted_by(&desk.received("news", &[Kind::Change])[2]).unwrap();
    assert_has(&shown, &refused);
    assert_eq!(desk.texts("news"), [refused]);
}

#[tokio::test]
async fn a_plan_of_several_calls_is_edited_whole_or_not_at_all() {
    let desk = Desk::start("").await;
    let rows =
        |numbers: std::ops::Range<_>| String::from_iter(numbers.map(|n| format!("r{n},text {n},LATER\n")));
    desk.apply_rows(&rows(0..1010), "--no-wait", 0).await;
    let edited = format!("r1,text 1,\n{}r1007,mended,\nr1008,text 1008,MUCH_LATER\n", rows(2..1007));
    assert_has(&desk.apply_rows(&format!("{edited}late,late,LONG_AGO"), "--prune", 1).await, "rows.csv:1010");
    assert_eq!([desk.time_of("r0").await, desk.time_of("r1").await], [LATER; 2]);
    desk.apply_rows(&edited, "--prune --no-wait", 0).await;
    until("the two are published", async || desk.texts("news") == ["mended", "text 1"]).await;
    assert!(desk.is_cancelled("r0").await && desk.is_cancelled("r1009").await);
    assert_eq!(desk.time_of("r1008").await, MUCH_LATER);
}

#[tokio::test]
async fn it_says_why_it_waits_and_outlasts_a_restart() {
    let mut desk = Desk::start(
        "providers.news.budget = { initial_backoff = '1s', max_backoff = '10s', max_sends = 100 }",
    )
    .await;
    desk.fail("news", &[Kind::Create], Fault::status(429));
    desk.site.write("rows.csv", sheet("a,one,"));
    let words = ["apply", "rows.csv", "--to=news/alice", "--operation=post", "--wait=10m"];
    let mut apply = Process::start(desk.command_as("newsroom", &words));
    apply.await_line(|line| line.find("HTTP 429")).await;
    let same_address = format!("server.listen = '{}'", desk.address);
    desk.stop().await;
    apply.await_line(|line| line.find("Waiting for pubtx")).await;
    desk.mend("news");
    desk.restart(&same_address).await;
    let (code, shown) = apply.end().await;
    assert_eq!((code, desk.texts("news")), (Some(0), vec!["one".into()]), "{shown}");
    for words in ["rows.csv:", "Status {", "Error(", "tonic"] {
        assert_lacks(&shown, words);
    }
}

#[tokio::test]
async fn only_the_edited_row_is_amended() {
    let desk = Desk::start("").await;
    let apply = async |texts: &[&str], flags, code| {
        let row =
            |(n, text)| format!("{}\n", json!({ "intent": format!("row{n}"), "payload": { "text": text } }));
        desk.site.write("rows.jsonl", String::from_iter(texts.iter().enumerate().map(row)));
        desk.apply(&format!("rows.jsonl {TARGET} {flags}"), code).await;
    };
    apply(&["a", "b"], "", 0).await;
    apply(&["a", "c", "d"], "", 1).await;
    assert_eq!(desk.texts("news"), ["a", "b"]);
    for _ in 0..2 {
        apply(&["a", "c", "d"], "--amend", 0).await;
    }
    assert_eq!(desk.texts("news"), ["a", "c", "d"]);
    assert_eq!(desk.received("news", &[Kind::Create, Kind::Change]).len(), 4);
    let results = std::fs::read_to_string(desk.site.path("rows.results.csv")).unwrap();
    assert_eq!(Vec::from_iter(results.lines().skip(1).map(|line| &line[..4])), ["row0", "row1", "row2"]);
}

#[tokio::test]
async fn the_results_file_follows_a_cancel_and_a_withdrawal() {
    let desk = Desk::start("").await;
    for (flag, code, outcomes) in [
        ("", 5, ["PUBLISHED", "WORKING"]),
        ("--cancel", 6, ["PUBLISHED", "NOT_PUBLISHED"]),
        ("--withdraw", 0, ["WITHDRAWN", "NOT_PUBLISHED"]),
    ] {
        desk.apply_rows("a,one, | b,two,LATER", flag, code).await;
        let results = std::fs::read_to_string(desk.site.path("rows.results.csv")).unwrap();
        assert_eq!(
            Vec::from_iter(results.lines().skip(1).filter_map(|row| row.rsplit(',').next())),
            outcomes
        );
    }
    assert_eq!(desk.writes("news"), "POST DELETE");
}

#[tokio::test]
async fn the_results_overwrite_no_other_file() {
    let desk = Desk::start("").await;
    let config = std::fs::read(desk.site.path("pubtx.toml")).unwrap();
    assert_has(&desk.apply_rows("a,one,", "--results pubtx.toml", 1).await, "not a results file");
    assert_eq!(
        (std::fs::read(desk.site.path("pubtx.toml")).unwrap(), desk.writes("news")),
        (config, String::new())
    );
    desk.site.write("notes.toml", "#".repeat(80) + "\nkeep = true");
    assert_has(&desk.apply_rows("a,one,", "--results notes.toml", 1).await, "not a results file");
    for earlier in ["", "\"intent\";\"state\";\"reason\"\r\n"] {
        desk.site.write("out.csv", earlier);
        desk.apply_rows("a,one,", "--results out.csv", 0).await;
    }
}

#[tokio::test]
async fn a_row_whose_edit_is_rejected_is_still_published() {
    let desk = Desk::start("").await;
    desk.apply_rows("a,one,", "", 0).await;
    desk.site.provider.script("news", Script { changes: [Fault::status(422)].into(), ..Script::default() });
    assert_has(&desk.apply_rows("a,two,", "--amend", 7).await, "1 left without its edit");
    let results = std::fs::read_to_string(desk.site.path("rows.results.csv")).unwrap();
    for part in [&desk.first_url(), "Its edit has not gone through", ",PUBLISHED"] {
        assert_has(&results, part);
    }
    assert_eq!(desk.texts("news"), ["one"]);
}

#[tokio::test]
async fn a_withdrawal_names_a_published_row_that_is_gone_from_the_file() {
    let desk = Desk::start("").await;
    desk.apply_rows("a,one, | b,two,", "", 0).await;
    let printed = desk.apply_rows("a,one,", "--withdraw", 0).await;
    assert!(
        printed.contains("b is gone from the file, and stays") && !printed.contains("a is gone"),
        "{printed}"
    );
    assert_eq!(desk.texts("news"), ["two"]);
}

#[tokio::test]
async fn a_blanked_cell_is_cleared_as_the_refusal_says() {
    let desk = Desk::start("").await;
    let apply = async |title: &str, code| {
        desk.site.write("rows.csv", format!("intent,payload.text,payload.title\na,one,{title}"));
        desk.apply(&format!("rows.csv {TARGET} --amend"), code).await
    };
    apply("oops", 0).await;
    assert_has(&apply("", 1).await, "for a row use `pubtx amend`");
    desk.cli("newsroom", r#"amend a --intent=b --payload={"title":""}"#, 0).await;
    apply("", 0).await;
    assert_eq!(desk.posts("news")[0]["title"], "");
}

#[tokio::test]
async fn a_row_that_an_audit_has_found_gone_is_not_reported_as_published() {
    let (desk, rows) = (Desk::start("").await, "a,one, | b,two, | c,three,");
    desk.apply_rows(rows, "", 0).await;
    let id_of = async |name| text(&desk.step(name).await["providerResourceId"]).to_owned();
    let (gone, changed) = (id_of("a").await, id_of("b").await);
    desk.site.provider.edit("news", &gone, "state", "deleted");
    desk.site.provider.edit("news", &changed, "text", "defaced");
    desk.cli("oncall", "audit", 4).await;

    let shown = desk.apply_rows(rows, "", 7).await;
    let results = std::fs::read_to_string(desk.site.path("rows.results.csv")).unwrap();
    assert_has(&shown, "2 of 3 published, and 1 disproved by an audit.");
    for finding in ["found it gone", "found it changed"] {
        assert_has(&shown, finding);
        assert_has(&results, finding);
    }
    assert_has(&results, ",UNCONFIRMED");
    assert_has(&desk.cli("newsroom", "list", 0).await, "GONE");
    assert_eq!(desk.step("a").await["outcome"], "OUTCOME_UNCONFIRMED");
    assert_lacks(&desk.apply_rows("b,two, | c,three,", "--prune", 0).await, "stays published");
    assert_has(&desk.cli("newsroom", "get a", 7).await, "found it gone");
    assert_has(&desk.cli("newsroom", "get b", 0).await, "found it changed");
    assert_eq!(desk.received("news", &[Kind::Create, Kind::Change]).len(), 3);

    desk.site.provider.edit("news", &gone, "state", "published");
    desk.site.provider.edit("news", &changed, "text", "two");
    desk.cli("oncall", "audit", 0).await;
    assert_has(&desk.apply_rows(rows, "", 0).await, "3 of 3 published.");
}

#[tokio::test]
async fn a_withdrawal_settles_a_finding_unless_that_is_of_another_copy() {
    let (desk, rows) = (Desk::start("").await, "a,one, | b,two,");
    desk.apply_rows(rows, "", 0).await;
    let post = |wanted| desk.posts("news").into_iter().find(|post| post["text"] == wanted).unwrap();
    desk.add("news", &post("two")).await;
    desk.site.provider.edit("news", text(&post("one")["id"]), "text", "defaced");
    desk.cli("oncall", "audit", 4).await;

    assert_has(&desk.apply_rows(rows, "--withdraw", 7).await, "b stays: an audit has found another copy");
    assert_eq!(desk.texts("news"), ["two"]);
    let (settled, copied) = (desk.step("a").await, desk.step("b").await);
    assert_eq!([&settled["outcome"], &settled["finding"]], ["OUTCOME_WITHDRAWN", ""]);
    assert_eq!([&copied["outcome"], &copied["finding"]], ["OUTCOME_WITHDRAWN", "DUPLICATED"]);
    desk.cli("newsroom", "withdraw a", 0).await;
    assert_has(&desk.cli("newsroom", "withdraw b", 7).await, "another copy");
}

#[tokio::test]
async fn a_row_that_is_gone_is_published_under_a_new_id_unless_a_copy_has_taken_its_place() {
    let desk = Desk::start("").await;
    desk.apply_rows("a,one, | b,two,", "", 0).await;
    let posts = desk.posts("news");
    desk.add("news", posts.iter().find(|post| post["text"] == "two").unwrap()).await;
    posts.iter().for_each(|post| desk.site.provider.edit("news", text(&post["id"]), "state", "deleted"));
    desk.cli("oncall", "audit", 4).await;

    assert_has(&desk.cli("newsroom", "get b", 7).await, "with a copy in its place");
    assert_has(&desk.apply_rows("a,one, | b2,two,", "", 1).await, "the same was published");
    desk.apply_rows("a2,one,", "", 0).await;
    assert_has(&desk.cli("newsroom", "withdraw b", 7).await, "another copy");
    desk.cli("newsroom", "withdraw a", 0).await;
    assert_eq!(desk.texts("news"), ["one", "two"]);
}

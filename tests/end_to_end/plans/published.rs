//! A file that is edited or withdrawn after it was published.

use pubtx_mock::{Fault, Kind, Script};
use serde_json::json;

use super::APPROVAL;
use crate::support::desk::Desk;
use crate::support::json::named;
use crate::support::{assert_has, assert_lacks, until};

fn launch(text: &str) -> String {
    let steps = r#"name = "launch"
        steps.link = { to = "blog/alice", operation = "post", payload = { text = "See ${post.url}" } }
        [steps.post]
        to = "news/alice"
        operation = "post"
        payload = { title = "Title", text = "TEXT" }
    "#;
    steps.replace("TEXT", text)
}

fn draft(text: &str) -> String {
    let steps = r#"name = "launch"
        steps.show = { amends = "post", payload = { title = "Live" } }
        steps.post = { to = "news/alice", operation = "post", payload = { slug = "fixed", title = "Draft", text = "TEXT" } }"#;
    steps.replace("TEXT", text)
}

async fn launched() -> Desk {
    let desk = Desk::start("").await;
    desk.apply_steps(&launch("first"), "", 0).await;
    desk
}

async fn with_an_unapproved_edit(edited: &str) -> Desk {
    let mut desk = launched().await;
    desk.restart(APPROVAL).await;
    desk.apply_steps(edited, "--amend", 3).await;
    desk
}

#[track_caller]
fn assert_news(desk: &Desk, text: &str, writes: &str) {
    assert_eq!((desk.texts("news"), desk.writes("news")), (vec![text.into()], writes.into()));
}

#[track_caller]
fn assert_shows_edit(shown: &str, old: &str, new: &str) {
    assert_has(shown, &format!("- text: {old:?}"));
    assert_has(shown, &format!("+ text: {new:?}"));
    assert_lacks(shown, "- title");
}

#[tokio::test]
async fn it_is_refused_then_amended_once() {
    let desk = launched().await;
    for (flags, code) in [("", 1), ("--dry-run", 1), ("--amend --dry-run", 0)] {
        assert_shows_edit(&desk.apply_steps(&launch("second"), flags, code).await, "first", "second");
    }
    assert_news(&desk, "first", "POST");
    desk.fail("news", &[Kind::Change], Fault::LoseResponse);
    for flags in ["--amend", "--amend", ""] {
        desk.apply_steps(&launch("second"), flags, 0).await;
        assert_news(&desk, "second", "POST PATCH");
    }
    desk.apply_steps(&launch("first"), "", 1).await;
    desk.apply_steps(&launch("first"), "--amend", 0).await;
    assert_news(&desk, "first", "POST PATCH PATCH");
    assert_eq!(desk.writes("blog"), "POST");
}

#[tokio::test]
async fn an_amendment_keeps_its_references() {
    let desk = launched().await;
    for flags in ["--amend", ""] {
        desk.apply_steps(&launch("first").replace("See", "Read"), flags, 0).await;
        assert_eq!(desk.texts("blog"), [format!("Read {}", desk.first_url())]);
    }
}

#[tokio::test]
async fn what_an_amendment_cannot_do_is_refused() {
    let desk = launched().await;
    for (old, new) in [("news/alice", "news/bob"), (r#"title = "Title", "#, "")] {
        assert_has(
            &desk.apply_steps(&launch("second").replace(old, new), "--amend", 1).await,
            "DUPLICATE_BLOCKED",
        );
    }
    assert_news(&desk, "first", "POST");
}

#[tokio::test]
async fn an_unsent_edit_is_cancelled_with_its_file() {
    for (flags, code) in [("--cancel", 6), ("--withdraw --no-wait", 0)] {
        let desk = launched().await;
        desk.fail("news", &[Kind::Change], Fault::status(401));
        desk.apply_steps(&launch("second"), "--amend", 3).await;
        desk.apply_steps(&launch("second"), flags, code).await;
        assert_eq!(desk.standing_of("launch/post#edit-1").await, "CANCELLED");
    }
}

#[tokio::test]
async fn a_held_amendment_is_not_repeated() {
    let desk = with_an_unapproved_edit(&launch("second")).await;
    desk.apply_steps(&launch("second"), "--amend", 3).await;
    assert_has(&desk.approve_all().await, "1 approved");
    desk.apply_steps(&launch("second"), "", 0).await;
    assert_news(&desk, "second", "POST PATCH");
}

#[tokio::test]
async fn an_edit_that_was_taken_back_is_not_left_to_be_sent() {
    for edited in [launch("second"), launch("first").replace("{ title", "{ tag = 1, title")] {
        let desk = with_an_unapproved_edit(&edited).await;
        assert_has(&desk.apply_steps(&launch("first"), "", 1).await, "#edit-1 is not sent yet");
        desk.apply_steps(&launch("first"), "--amend", 0).await;
        desk.approve_all().await;
        desk.apply_steps(&launch("first"), "", 0).await;
        assert_news(&desk, "first", "POST");
    }
}

#[tokio::test]
async fn a_refused_edit_cancels_nothing() {
    let desk = with_an_unapproved_edit(&launch("second")).await;
    desk.apply_steps(&launch("second").replace("{ title", "{ slug = 1, title"), "--amend", 1).await;
    assert_has(&desk.approve_all().await, "1 approved");
}

#[tokio::test]
async fn a_new_edit_replaces_an_unsent_one() {
    let desk = with_an_unapproved_edit(&launch("second")).await;
    assert_shows_edit(&desk.apply_steps(&launch("third"), "--amend", 3).await, "first", "third");
    assert_has(&desk.approve_all().await, "1 approved");
    desk.apply_steps(&launch("third"), "", 0).await;
    assert_news(&desk, "third", "POST PATCH");
}

#[tokio::test]
async fn an_edit_leaves_what_a_later_step_has_set() {
    for retention in ["1d", "1s"] {
        let desk = Desk::start(&format!("ledger.retention = '{retention}'")).await;
        desk.apply_steps(&draft("first"), "", 0).await;
        let post = named(&desk.step("launch/post").await);
        let is_dropped = async || desk.call("oncall", "GetEvidence", &post).await["payload"] == "";
        until("its payload is dropped", async || retention == "1d" || is_dropped().await).await;
        for flags in ["--amend", ""] {
            desk.apply_steps(&draft("first").replace("{ slug", "{ uncompared = 1, slug"), flags, 0).await;
        }
        let post = &desk.posts("news")[0];
        assert_eq!(json!([post["title"], post["uncompared"]]), json!(["Live", 1]));
        assert_news(&desk, "first", "POST PATCH PATCH");
    }
}

#[tokio::test]
async fn a_field_is_left_to_a_later_step_only_once_that_has_its_turn() {
    let desk = Desk::start("").await;
    let scheduled = draft("first").replace("amends", "at = 2099-01-01T00:00:00Z, amends");
    desk.apply_steps(&scheduled, "", 5).await;
    desk.apply_steps(&scheduled.replace("Draft", "Better"), "--amend", 5).await;
    assert_eq!(desk.posts("news")[0]["title"], "Better");

    desk.apply_steps(&draft("first").replace("launch", "other"), "", 0).await;
    let edited = draft("second").replace("launch", "other").replace("Draft", "Better");
    assert_has(&desk.apply_steps(&edited, "--amend", 0).await, "title is left as a later step");
    let post = &desk.posts("news")[1];
    assert_eq!([&post["title"], &post["text"]], ["Live", "second"]);
    desk.apply_steps(&edited.replace("steps.show", "# steps.show"), "--amend", 0).await;
    assert_eq!(desk.posts("news")[1]["title"], "Better");
}

#[tokio::test]
async fn a_scheduled_withdrawal_does_not_delay_one_for_now() {
    let desk = launched().await;
    desk.pubtx_as("newsroom", &["withdraw", "launch/link", "--at", "in 100d", "--no-wait"]).await.ends(0);
    desk.apply_steps(&launch("first"), "--withdraw", 0).await;
    assert!(desk.posts("news").is_empty() && desk.posts("blog").is_empty());
}

#[tokio::test]
async fn line_ends_are_no_edit() {
    let (desk, steps) = (Desk::start("").await, launch("\"\"one\ntwo\"\""));
    desk.apply_steps(&steps, "", 0).await;
    desk.apply_steps(&steps.replace('\n', "\r\n"), "", 0).await;
    assert_news(&desk, "one\ntwo", "POST");
}

#[tokio::test]
async fn a_held_change_that_is_in_the_way_is_named() {
    for flag in ["--amend", "--withdraw"] {
        let desk = launched().await;
        desk.site
            .provider
            .script("news", Script { changes: [Fault::status(401)].into(), ..Default::default() });
        desk.change("by-hand", json!({ "amends": "launch/post", "payload": { "title": "Other" } })).await;
        assert_has(&desk.apply_steps(&launch("second"), flag, 3).await, "DEFERRED  CREDENTIALS_REFUSED");
        assert_has(&desk.cli("newsroom", "withdraw launch/post", 3).await, "CREDENTIALS_REFUSED");
        assert_news(&desk, "first", "POST PATCH");
    }
}

#[tokio::test]
async fn a_publication_is_stopped_without_its_files() {
    let images = "[steps.images]\nto = 'news/alice'\noperation = 'image'\nfiles.file = 'dist/*.png'";
    let steps = format!("{}{images}\nat = 2099-01-01T00:00:00Z", launch("first"));
    for (flag, code, texts) in [("--cancel", 6, &["first"][..]), ("--withdraw", 0, &[])] {
        for left in [&[][..], &["b.png", "new.png"]] {
            let desk = Desk::start("").await;
            let build = |names: &[&str]| {
                let _ = std::fs::remove_dir_all(desk.site.path("dist"));
                std::fs::create_dir(desk.site.path("dist")).unwrap();
                for name in names {
                    desk.site.write(&format!("dist/{name}"), name);
                }
            };
            build(&["a.png", "b.png"]);
            desk.apply_steps(&steps, "", 5).await;
            build(left);
            desk.apply_steps(&steps, flag, code).await;
            for name in ["launch/images/a.png", "launch/images/b.png"] {
                assert_eq!(desk.standing_of(name).await, "CANCELLED");
            }
            assert_eq!(desk.texts("news"), texts);
        }
    }
}

#[tokio::test]
async fn a_step_with_no_read_back_does_not_stop_a_withdrawal() {
    let desk = Desk::start("").await;
    let steps =
        launch("first") + "[steps.blob]\nto = 'news/alice'\noperation = 'blob'\nfiles.file = 'news.toml'";
    desk.apply_steps(&steps, "", 0).await;
    assert_has(&desk.apply_steps(&steps, "--withdraw", 0).await, "launch/blob stays");
    assert!(desk.posts("news").is_empty());
}

#[tokio::test]
async fn withdrawing_takes_the_last_step_down_first() {
    let desk = launched().await;
    desk.apply_steps(&launch("second"), "--amend", 0).await;
    desk.apply_steps(&launch("second"), "--withdraw --dry-run", 0).await;
    assert_eq!(["news", "blog"].map(|board| desk.posts(board).len()), [1, 1]);
    for _ in 0..2 {
        desk.apply_steps(&launch("second"), "--withdraw", 0).await;
    }
    assert!(desk.posts("news").is_empty() && desk.posts("blog").is_empty());
    let changes = desk.received("", &[Kind::Change]);
    assert_eq!(Vec::from_iter(changes.iter().map(|change| &change.board)), ["news", "blog", "news"]);
    desk.apply_steps(&launch("third"), "--amend", 7).await;
    assert_eq!(desk.writes("news"), "POST PATCH DELETE");
}

#[tokio::test]
async fn a_withdrawn_file_is_not_reported_as_published() {
    let desk = launched().await;
    desk.apply_steps(&launch("first"), "--withdraw", 0).await;
    assert_has(&desk.apply_steps(&launch("first"), "", 7).await, "WITHDRAWN");
    assert_eq!(desk.writes("news"), "POST DELETE");
}

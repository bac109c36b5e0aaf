//! Runs with no server on a local ledger that may not be the first.

use std::path::PathBuf;

use pubtx_mock::{Fault, Kind, LISTED_PROFILE, Script};

use super::recovery::impatient_site;
use crate::support::desk::board_profile;
use crate::support::runner::{APPLY, Runner, step};
use crate::support::{Process, Site, assert_has, assert_lacks};

const LOCAL: &str = "sqlite://pubtx.db";
const WITHDRAW: [&str; 3] = ["apply", "steps.toml", "--withdraw"];
const TITLE_FIRST: &str = r#"compare = [{ sent = "/title", read = "/title" }, "#;

#[tokio::test]
async fn a_rerun_on_an_empty_disk_adopts_what_was_published() {
    let site = Site::new().await;
    let mut runner =
        Runner::new(&site, LOCAL, &[step("one", "listed", &[]), step("two", "listed", &["one"])]);
    for _ in 0..2 {
        assert_has(&runner.apply().await.ends(0), "2 of 2 published");
        assert_eq!([site.tally("one"), site.tally("two")], [(1, 1); 2]);
    }
    runner.steps = runner.steps.replace("text = 'one'", "text = 'edited'");
    assert_has(&runner.run(&["apply", "steps.toml", "--amend"]).await.ends(1), "as it was first published");
    site.assert_holds_one_of_each(2);
}

/// Its posts have a title, which is compared first.
async fn site_with_titles() -> Site {
    let mut site = Site::new().await;

    site.add_mock("titled", &LISTED_PROFILE.replace("compare = [", TITLE_FIRST));
    site
}

fn titled(name: &str, title: &str, after: &[&str]) -> String {
    step(name, "titled", after).replace(&format!("board = '{name}'"), "board = 'news'")
        + &format!("payload.title = '{title}'\n")
}

#[tokio::test]
async fn an_edited_text_on_an_empty_disk_is_held_by_its_title() {
    let site = site_with_titles().await;
    let mut runner = Runner::new(&site, LOCAL, &[titled("one", "Launch", &[])]);
    assert_has(&runner.apply().await.ends(0), "is new, so nothing counts as published");
    let first = runner.steps.clone();

    runner.steps = first.replace("text = 'one'", "text = 'edited'");
    let folder = runner.folder();
    for _ in 0..2 {
        assert_has(
            &runner.run_in(&folder, &APPLY).await.ends(3),
            "another has published something with this title",
        );
        assert_eq!(site.tally("news"), (1, 1));
    }
    std::fs::write(folder.join("steps.toml"), &first).unwrap();
    assert_has(&runner.run_in(&folder, &APPLY).await.ends(0), "1 of 1 published");
    assert_eq!(site.tally("news"), (1, 1));

    let folder = runner.folder();
    runner.run_in(&folder, &APPLY).await.ends(3);
    runner.run_in(&folder, &["apply", "steps.toml", "--new-ledger"]).await.ends(0);
    assert_eq!(site.tally("news"), (2, 2));
}

#[tokio::test]
async fn a_post_that_has_lost_its_marker_is_held_by_its_title_on_an_empty_disk() {
    let site = site_with_titles().await;
    let runner = Runner::new(&site, LOCAL, &[titled("one", "Launch", &[])]);
    runner.apply().await.ends(0);
    site.provider.edit("news", "1", "text", "rewritten by hand");
    site.provider.edit("news", "1", "client_ref", "");
    assert_has(&runner.apply().await.ends(3), "something with this title");
    assert_eq!(site.tally("news"), (1, 1));
}

#[tokio::test]
async fn a_title_that_this_ledger_has_used_holds_nothing() {
    let site = site_with_titles().await;
    let steps = [
        titled("one", "Weekly", &[]),
        titled("two", "Weekly", &["one"]),
        titled("three", "Weekly", &["two"]),
    ];
    Runner::new(&site, LOCAL, &steps[..2]).apply().await.ends(0);
    Runner::new(&site, LOCAL, &steps).apply().await.ends(0);
    Runner::new(&site, LOCAL, &[titled("four", "Monthly", &[])]).apply().await.ends(0);
    assert_eq!(site.tally("news"), (4, 4));
}

#[tokio::test]
async fn an_amended_text_on_an_empty_disk_is_held() {
    let mut site = Site::new().await;
    let suffix = r#"marker = { field = "/text", suffix = " [{key}]" }"#;
    site.add_mock("news", &board_profile("news").replace(r#"marker.field = "/marker""#, suffix));
    let mut runner = Runner::new(&site, LOCAL, &[news("one", "frist")]);
    let folder = runner.folder();
    runner.run_in(&folder, &APPLY).await.ends(0);
    runner.steps = runner.steps.replace("frist", "first");
    std::fs::write(folder.join("steps.toml"), &runner.steps).unwrap();
    runner.run_in(&folder, &["apply", "steps.toml", "--amend"]).await.ends(0);

    assert_has(&runner.apply().await.ends(3), "another has published something");
    assert_eq!(site.tally("news"), (1, 1));
}

async fn site_with_news() -> Site {
    let mut site = Site::new().await;
    site.add_mock("news", &board_profile("news"));
    site
}

fn refuse_lookups(site: &Site) {
    site.provider
        .script("news", Script { lookups: vec![Fault::status(403); 1000].into(), ..Script::default() });
}

fn standing(site: &Site) -> usize {
    let states = site.provider.posts_on("news").into_iter().map(|post| post.field("state"));
    states.filter(|state| state.as_deref() != Some("deleted")).count()
}

/// A post that was amended and the step after it, as a new ledger finds them once the difference is accepted.
async fn accept_on_an_empty_disk(site: &Site, first_flags: &[&str]) -> PathBuf {
    let runner = Runner::new(site, LOCAL, &[news("one", "one"), news("two", "two") + "after = ['one']"]);
    runner.apply().await.ends(0);
    site.provider.edit("news", "1", "text", "amended");
    let folder = runner.folder();
    runner.run_in(&folder, &[&APPLY[..], first_flags].concat()).await.ends(3);
    runner.run_in(&folder, &["resolve", "accept", "job/one", "--note=ours", "--yes"]).await.ends(0);
    folder
}

#[tokio::test]
async fn amending_corrects_a_difference_that_an_earlier_run_has_left() {
    let site = site_with_news().await;
    let (folder, runner) = (accept_on_an_empty_disk(&site, &[]).await, Runner::new(&site, LOCAL, &[]));
    let text = || site.provider.posts_on("news")[0].field("text").unwrap();
    runner.run_in(&folder, &APPLY).await.ends(0);
    assert_eq!(text(), "amended");
    for _ in 0..2 {
        runner.run_in(&folder, &["apply", "steps.toml", "--amend"]).await.ends(0);
        assert_eq!((text(), site.provider.received(Kind::Change).len()), ("one".into(), 1));
    }
    assert_eq!(site.tally("news"), (2, 2));
}

#[tokio::test]
async fn a_withdrawal_finds_the_step_behind_one_that_was_held() {
    let site = site_with_news().await;
    let (folder, runner) =
        (accept_on_an_empty_disk(&site, &["--withdraw"]).await, Runner::new(&site, LOCAL, &[]));
    assert_has(&runner.run_in(&folder, &WITHDRAW).await.ends(0), "2 of 2 withdrawn");
    assert_eq!((standing(&site), site.provider.received(Kind::Create).len()), (0, 2));
}

#[tokio::test]
async fn a_step_that_a_withdrawal_could_not_look_for_is_not_called_unpublished() {
    let site = site_with_news().await;
    let (folder, runner) =
        (accept_on_an_empty_disk(&site, &["--withdraw"]).await, Runner::new(&site, LOCAL, &[]));
    assert_has(
        &runner.run_in(&folder, &["get", "job/two"]).await.ends(7),
        "an earlier run may have published it",
    );
    assert_eq!(standing(&site), 2);
}

#[tokio::test]
async fn a_withdrawal_looks_for_what_was_stopped_before_its_look() {
    let site = site_with_news().await;
    Runner::new(&site, LOCAL, &[news("one", "one")]).apply().await.ends(0);
    let runner = Runner::new(&site, LOCAL, &[news("one", "one"), news("two", "two")]);
    let folder = runner.folder();
    refuse_lookups(&site);
    runner.run_in(&folder, &APPLY).await.ends(3);
    let printed = runner.run_in(&folder, &WITHDRAW).await.ends(7);
    assert_has(&printed, "403");
    assert_has(&printed, "job/one may stay: this ledger is new, and could not look");

    site.provider.script("news", Script::default());
    assert_has(&runner.run_in(&folder, &WITHDRAW).await.ends(0), "1 of 1 withdrawn");
    // What the withdrawal has cancelled stays cancelled.
    runner.run_in(&folder, &APPLY).await.ends(7);
    assert_eq!((standing(&site), site.provider.received(Kind::Create).len()), (0, 1));
}

#[tokio::test]
async fn a_cancel_on_an_empty_disk_does_not_deny_what_an_earlier_run_has_published() {
    let site = site_with_news().await;
    let runner = Runner::new(&site, LOCAL, &[]);
    let rows = ["apply", "rows.csv", "--to=news/alice", "--operation=post"];
    let (first, second) = (runner.folder(), runner.folder());
    for folder in [&first, &second] {
        std::fs::write(folder.join("rows.csv"), "intent,payload.text\none,one\n").unwrap();
    }
    runner.run_in(&first, &rows).await.ends(0);
    let published = std::fs::read_to_string(first.join("rows.results.csv")).unwrap();
    refuse_lookups(&site);
    runner.run_in(&second, &rows).await.ends(3);
    std::fs::write(second.join("rows.results.csv"), &published).unwrap();

    let printed = runner.run_in(&second, &[&rows[..], &["--cancel"]].concat()).await.ends(7);
    assert_has(&printed, "an earlier run may have published more");
    assert_eq!(std::fs::read_to_string(second.join("rows.results.csv")).unwrap(), published);

    site.provider.script("news", Script::default());
    assert_has(&runner.run_in(&second, &rows).await.ends(7), "has not ruled out");
    std::fs::write(second.join("rows.csv"), "intent,payload.text\nanew,one\n").unwrap();
    assert_has(&runner.run_in(&second, &rows).await.ends(3), "something with this title");
    assert_eq!(standing(&site), 1);
}

#[tokio::test]
async fn what_a_new_ledger_drops_with_no_look_is_not_said_to_be_absent() {
    let site = site_with_news().await;
    let steps = [news("zero", "zero"), news("one", "one"), news("two", "See ${one.url}")];
    let runner = Runner::new(&site, LOCAL, &steps);
    runner.apply().await.ends(0);
    let folder = runner.folder();
    refuse_lookups(&site);
    runner.run_in(&folder, &APPLY).await.ends(3);
    runner.run_in(&folder, &["apply", "steps.toml", "--cancel"]).await.ends(7);
    assert_has(
        &runner.run_in(&folder, &["get", "job/two"]).await.ends(4),
        "did not look for an earlier run's copy",
    );

    site.provider.script("news", Script::default());
    std::fs::write(folder.join("steps.toml"), Runner::new(&site, LOCAL, &steps[..1]).steps).unwrap();
    assert_has(
        &runner.run_in(&folder, &WITHDRAW).await.ends(0),
        "job/one is gone from the file, and may be public",
    );
    assert_eq!(standing(&site), 2);

    std::fs::write(folder.join("steps.toml"), &runner.steps).unwrap();
    runner.run_in(&folder, &WITHDRAW).await.ends(0);
    std::fs::write(folder.join("steps.toml"), Runner::new(&site, LOCAL, &steps[..1]).steps).unwrap();
    assert_lacks(&runner.run_in(&folder, &WITHDRAW).await.ends(0), "may be public");
    assert_eq!(standing(&site), 0);
}

#[tokio::test]
async fn a_partial_withdrawal_on_an_empty_disk_updates_only_the_results_that_it_knows() {
    let site = site_with_news().await;
    let runner = Runner::new(&site, LOCAL, &[]);
    let rows = ["apply", "rows.csv", "--to=news/alice", "--operation=post"];
    let (first, second) = (runner.folder(), runner.folder());
    std::fs::write(first.join("rows.csv"), "intent,payload.text\na,one\nb,two\n").unwrap();
    runner.run_in(&first, &rows).await.ends(0);
    std::fs::write(second.join("rows.csv"), "intent,payload.text\na,one\nb,edited\n").unwrap();
    std::fs::copy(first.join("rows.results.csv"), second.join("rows.results.csv")).unwrap();

    runner.run_in(&second, &[&rows[..], &["--withdraw"]].concat()).await.ends(7);
    let results = std::fs::read_to_string(second.join("rows.results.csv")).unwrap();
    let outcomes = Vec::from_iter(results.lines().filter_map(|line| line.rsplit(',').next()));
    assert_eq!((outcomes, standing(&site)), (vec!["outcome", "WITHDRAWN", "PUBLISHED"], 1));
}

#[tokio::test]
async fn a_withdrawal_looks_for_a_step_that_a_new_ledger_lacks_beside_one_that_it_has() {
    let site = site_with_news().await;
    let both = Runner::new(&site, LOCAL, &[news("one", "one"), news("two", "two")]);
    both.apply().await.ends(0);
    let folder = Runner::new(&site, LOCAL, &[news("one", "one")]).folder();
    both.run_in(&folder, &APPLY).await.ends(0);
    std::fs::write(folder.join("steps.toml"), &both.steps).unwrap();
    assert_has(&both.run_in(&folder, &WITHDRAW).await.ends(0), "2 of 2 withdrawn");
    assert_eq!((standing(&site), site.provider.received(Kind::Create).len()), (0, 2));
}

#[tokio::test]
async fn a_step_that_an_if_leaves_out_casts_no_doubt_on_a_new_ledger() {
    let site = site_with_news().await;
    let steps = [
        "vars.extra = ''\n".into(),
        news("one", "one") + "at = '2098-01-01T00:00:00Z'\n",
        news("two", "two") + "if = '${vars.extra}'\n",
    ];
    let runner = Runner::new(&site, LOCAL, &steps);
    let folder = runner.folder();
    for flag in ["--no-wait", "--cancel", "--withdraw"] {
        runner.run_in(&folder, &["apply", "steps.toml", flag]).await.ends(0);
    }
    assert!(site.provider.received(Kind::Create).is_empty());
}

#[tokio::test]
async fn a_step_that_was_only_looked_for_shows_no_made_up_time() {
    let site = site_with_news().await;
    let runner = Runner::new(&site, LOCAL, &[news("one", "one")]);
    runner.apply().await.ends(0);
    let folder = runner.folder();
    runner.run_in(&folder, &WITHDRAW).await.ends(0);
    let shown = runner.run_in(&folder, &["get", "job/one"]).await.ends(7);
    assert!(shown.contains("withdrawn") && !shown.contains("not after"), "{shown}");
}

fn news(name: &str, text: &str) -> String {
    format!("[steps.{name}]\nto = 'news/alice'\noperation = 'post'\npayload.text = '{text}'\n")
}

#[tokio::test]
async fn a_withdrawal_on_an_empty_disk_is_no_success_until_it_has_found_every_step() {
    for applies_first in [false, true] {
        let mut site = Site::new().await;
        site.add_mock("news", &board_profile("news").replace("compare = [", TITLE_FIRST));
        let edit = "[steps.edit]\namends = 'one'\npayload.text = 'one'\n";
        let steps =
            ["one", "two"].map(|name| news(name, name) + &format!("payload.title = 'Title {name}'\n"));
        let mut runner = Runner::new(&site, LOCAL, &[steps.concat(), edit.into()]);
        runner.apply().await.ends(0);

        let first = runner.steps.clone();

        runner.steps = first.replace("text = 'two'", "text = 'edited'");
        let folder = runner.folder();
        if applies_first {
            runner.run_in(&folder, &APPLY).await.ends(3);
        }
        let dry_run = runner.run_in(&folder, &[&WITHDRAW[..], &["--dry-run"]].concat()).await.ends(0);
        assert_has(&dry_run, "the real run also takes down what it finds");
        for _ in 0..2 {
            let printed = runner.run_in(&folder, &WITHDRAW).await.ends(7);
            assert!(printed.contains("job/two") && printed.matches("may stay").count() == 1, "{printed}");
            assert_eq!(standing(&site), 1);
        }
        assert_has(
            &runner.run_in(&folder, &["get", "job/two"]).await.ends(7),
            "an earlier run may have published it",
        );
        std::fs::write(folder.join("steps.toml"), &first).unwrap();
        assert_has(&runner.run_in(&folder, &WITHDRAW).await.ends(0), "2 of 2 withdrawn");
        assert_eq!((standing(&site), site.provider.received(Kind::Create).len()), (0, 2));
    }
}

#[tokio::test]
async fn a_look_that_fails_sends_nothing_until_the_ledger_is_declared_new() {
    let site = Site::new().await;
    site.provider.script("one", Script { lookups: vec![Fault::status(403); 20].into(), ..Script::default() });
    let runner = Runner::new(&site, LOCAL, &[step("one", "listed", &[])]);
    let folder = runner.folder();
    for _ in 0..2 {
        assert_has(&runner.run_in(&folder, &APPLY).await.ends(3), "the look for their copy failed");
        assert_eq!(site.tally("one"), (0, 0));
    }
    runner.run_in(&folder, &["apply", "steps.toml", "--new-ledger"]).await.ends(0);
    assert_eq!(site.tally("one"), (1, 1));
}

#[tokio::test]
async fn in_ci_a_young_file_is_refused_what_no_name_shows() {
    let site = Site::new().await;
    for provider in ["listed", "keyed", "blind"] {
        let runner = Runner::new(&site, LOCAL, &[step(provider, provider, &[])]).with("CI", "true");
        let folder = runner.folder();
        runner.run_in(&folder, &["apply", "steps.toml", "--dry-run"]).await.ends(0);
        assert_has(&runner.run_in(&folder, &APPLY).await.ends(1), r#"url = "git:origin", and"#);
        assert_eq!(site.tally(provider), (0, 0));
        runner.run_in(&folder, &["apply", "steps.toml", "--new-ledger"]).await.ends(0);
        // What is recorded needs no such word.
        runner.run_in(&folder, &APPLY).await.ends(0);
        assert_eq!(site.tally(provider), (1, 1));
    }
    assert!(site.provider.received(Kind::Lookup).is_empty());
}

#[tokio::test]
async fn a_hold_is_explained_and_cleared_with_no_server_token_or_transaction_id() {
    let site = impatient_site().await;
    site.script("one", [Fault::LoseResponse]);
    let runner = Runner::new(&site, LOCAL, &[step("one", "blind", &[]), step("two", "blind", &["one"])]);
    let folder = runner.folder();
    let pubtx = async |arguments: &[&str], code| runner.run_in(&folder, arguments).await.ends(code);
    assert_has(&pubtx(&APPLY, 3).await, "pubtx explain INTENT --config pubtx.toml");
    assert_has(&pubtx(&["explain", "job/one"], 0).await, "Allowed now:");
    assert_has(&pubtx(&["evidence", "job/one"], 0).await, r#"{"text":"one"}"#);
    assert_has(&pubtx(&["status"], 0).await, "Held:");
    pubtx(&["get", "job/one"], 3).await;
    assert_has(&pubtx(&["get", "job/typo"], 1).await, "TRANSACTION_NOT_FOUND");
    assert_has(&pubtx(&["approve", "job/one", "--note=mine", "--yes"], 1).await, "needs that person's token");

    let found = site.provider.posts_on("one")[0].id.to_string();
    let bound =
        pubtx(&["resolve", "bind", "job/one", "--resource-id", &found, "--note=seen", "--yes"], 0).await;
    assert_has(&bound, "VERIFIED");
    pubtx(&["watch", "job/two"], 0).await;
    assert_has(&pubtx(&["audit"], 0).await, "2 unchanged");
    assert_has(&pubtx(&["list"], 0).await, "job/two");
    pubtx(&["cancel", "job/two"], 6).await;
    for arguments in [
        &["pause", "blind", "--note=test"][..],
        &["resume", "blind"],
        &["accounts", "list", "blind"],
        &["restore", "end", "--note=test"],
    ] {
        pubtx(arguments, 0).await;
    }
    site.assert_holds_one_of_each(2);
}

#[tokio::test]
async fn an_edit_of_a_step_in_doubt_says_what_settles_it_with_no_server() {
    let site = site_with_news().await;
    let runner = Runner::new(&site, LOCAL, &[news("one", "frist")]);
    let folder = runner.folder();
    site.script("news", [Fault::SlowResponse { ms: 3_600_000 }]);
    let killed = Process::start(runner.command(&folder, &APPLY));
    site.await_create("news").await;
    drop(killed);

    std::fs::write(folder.join("steps.toml"), runner.steps.replace("frist", "first")).unwrap();
    let amend = ["apply", "steps.toml", "--amend"];
    assert_has(&runner.run_in(&folder, &amend).await.ends(1), "`pubtx watch INTENT --config pubtx.toml`");
    runner.run_in(&folder, &["watch", "job/one"]).await.ends(0);
    runner.run_in(&folder, &amend).await.ends(0);
    assert_eq!(site.tally("news"), (1, 1));
    assert_eq!(site.provider.posts_on("news")[0].field("text").unwrap(), "first");
}

#[tokio::test]
async fn among_several_callers_a_run_says_whose_intents_it_means() {
    let site = Site::new().await;
    let publish = [
        "publish",
        "keyed/alice",
        "post",
        "--intent=a",
        "--param=board=a",
        r#"--payload={"text":"a"}"#,
        "--config=pubtx.toml",
    ];
    assert_has(&site.pubtx(&publish).await.ends(1), "--as");
    for caller in ["--as=shop", "--as=newsroom", "--as=shop"] {
        site.pubtx(&[&publish[..], &[caller]].concat()).await.ends(0);
    }
    assert_eq!(site.tally("a"), (2, 2));
    assert_has(&site.pubtx(&["explain", "a", "--config=pubtx.toml"]).await.ends(1), "several callers have");
    assert_has(
        &site.pubtx(&["evidence", "a", "--config=pubtx.toml", "--as=shop"]).await.ends(0),
        "a from shop",
    );
}

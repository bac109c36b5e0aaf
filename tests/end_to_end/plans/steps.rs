//! Steps that wait for each other, and edits of those that have not gone out.

use pubtx_mock::{Fault, Kind};
use sea_orm::ConnectionTrait;

use super::{APPROVAL, LATER, MUCH_LATER, THREAD, thread};
use crate::support::desk::Desk;
use crate::support::json::{each, standing};
use crate::support::{assert_has, run};

#[tokio::test]
async fn an_unsent_step_is_replaced_with_those_that_wait_for_it() {
    let desk = Desk::start("").await;
    desk.apply_steps(&thread("frist", LATER), "", 5).await;
    let old = [desk.step("launch/post").await, desk.step("launch/link").await];
    desk.apply_steps(&thread("first", LATER), "", 5).await;
    for one in &old {
        assert_eq!(standing(&desk.current(one).await), "CANCELLED REPLACED");
    }
    desk.apply_steps(&thread("first", ""), "", 0).await;
    assert_eq!(
        [desk.texts("news"), desk.texts("blog")],
        [["first".into()], [format!("See {}", desk.first_url())]]
    );
}

#[tokio::test]
async fn a_failed_or_held_step_is_replaced() {
    for (status, code) in [(422, 4), (401, 3)] {
        let mut desk = Desk::start("").await;
        desk.fail("news", &[Kind::Create], Fault::status(status));
        desk.apply_steps(&thread("frist", ""), "", code).await;
        desk.mend("news");
        desk.restart("").await;
        desk.apply_steps(&thread("first", ""), "", 0).await;
        assert_eq!((desk.texts("news"), desk.posts("blog").len()), (vec!["first".into()], 1));
    }
}

#[tokio::test]
async fn a_cancel_stands_when_only_its_prerequisite_is_edited() {
    let desk = Desk::start("").await;
    desk.apply_steps(&thread("frist", LATER), "", 5).await;
    desk.cli("newsroom", "cancel launch/link", 0).await;
    desk.apply_steps(&thread("first", ""), "", 7).await;
    assert_eq!(desk.texts("news"), ["first"]);
    assert_eq!(desk.writes("blog"), "");
}

#[tokio::test]
async fn a_withdrawal_step_that_stops_an_unsent_post_is_a_success() {
    let (desk, both) = (Desk::start("").await, thread("one", LATER));
    let post = both.split("steps.link").next().unwrap();
    desk.apply_steps(post, "", 5).await;
    for _ in 0..2 {
        desk.apply_steps(&format!("{post}steps.removal.withdraws = 'post'"), "", 0).await;
    }
    assert!(desk.is_cancelled("launch/post").await);
    assert_eq!(desk.writes("news"), "");
}

#[tokio::test]
async fn variables_come_from_the_environment_a_file_and_a_flag() {
    let desk = Desk::start("").await;
    let steps = r#"name = "demo-${vars.version}"
        vars = { version.env = "VERSION", notes.file = "NOTES.md", who = "all" }
        steps.post = { to = "news/alice", operation = "post", payload.text = "${vars.notes} ${vars.who} $${X}" }"#;
    desk.site.write("NOTES.md", r#""${vars.who}""#);
    let apply = async |steps: &str, version: Option<&str>, flags: &[&str]| {
        desk.site.write("steps.toml", steps);
        let mut command = desk.command_as("newsroom", &[&["apply", "steps.toml"], flags].concat());
        command.env_remove("VERSION").envs(version.map(|version| ("VERSION", version)));
        run(command).await
    };
    assert_has(&apply(steps, None, &[]).await.ends(1), "VERSION is not set");
    assert_has(&apply(&steps.replace("$$", "$"), Some("1"), &[]).await.ends(1), "${X}");
    apply(steps, Some("1"), &[]).await.ends(0);
    apply(steps, Some("1"), &["--var", "version=2", "--var", "who=${post.id}"]).await.ends(0);
    assert_eq!(desk.texts("news"), [r#""${vars.who}" ${post.id} ${X}"#, r#""${vars.who}" all ${X}"#]);
}

#[tokio::test]
async fn each_account_takes_its_own_upload_which_waits_for_its_post() {
    let desk = Desk::start("").await;
    let steps = r#"name = "launch"
        steps.blob = { to = ["news/alice", "news/bob"], operation = "blob", files.file = "news.toml" }
        steps.post = { to = ["news/alice", "news/bob"], operation = "post", payload.text = "${blob.id}", at = "WHEN" }"#;
    desk.apply_steps(&steps.replace("WHEN", LATER), "", 5).await;
    assert_eq!(desk.writes("news"), "");
    desk.apply_steps(&steps.replace("WHEN", ""), "", 0).await;
    let [posts, uploads] = ["news", "news/images"].map(|board| {
        let mut held = desk.posts(board);
        held.sort_by_key(|one| one["author"].to_string());
        held
    });
    assert_eq!([each(&posts, "author"), each(&uploads, "author")], [["alice", "bob"]; 2]);
    assert_eq!(each(&posts, "text"), each(&uploads, "id"));
}

#[tokio::test]
async fn it_names_the_fields_that_nothing_compared() {
    let steps = THREAD.replace(r#"at = "WHEN""#, "payload.mood = 'glad'");
    let shown = Desk::start("").await.apply_steps(&steps, "", 0).await;
    assert_has(&shown, "Nothing compared these fields of post at news: mood.");
}

#[tokio::test]
async fn the_schedule_shows_what_waits_for_a_step_or_an_approval() {
    let desk = Desk::start(APPROVAL).await;
    desk.apply_steps(
        &thread("one", LATER).replace("url}\"", &format!("url}}\", at = '{MUCH_LATER}'")),
        "",
        3,
    )
    .await;
    let shown = desk.cli("oncall", "list --scheduled --timezone Asia/Tokyo", 0).await;
    let mut lines = shown.lines().rev();
    for (step, time) in [("launch/link", "2099-01-01 18:00"), ("launch/post", "2098-01-01 18:00")] {
        assert!(lines.next().is_some_and(|line| line.contains(step) && line.contains(time)), "{shown}");
    }
}

#[tokio::test]
async fn what_was_recorded_before_there_were_plans_is_recognised() {
    async fn forget_plans(desk: &mut Desk) {
        desk.stop().await;
        let deleted = desk.site.database.connect().await.execute_unprepared("DELETE FROM plan_steps").await;
        assert!(deleted.unwrap().rows_affected() > 0);
        desk.restart("").await;
    }
    let mut desk = Desk::start("").await;
    let extra = "steps.extra = { to = 'news/bob', operation = 'post', payload.text = 'x', at = 'in 200d' }";
    desk.apply_steps(&(thread("first", "") + extra), "", 5).await;
    let (whole, time) = (thread("mended", "") + extra, desk.time_of("launch/extra").await);
    desk.apply_steps(&whole, "--amend", 5).await;
    desk.cli("newsroom", "withdraw launch/link", 0).await;
    forget_plans(&mut desk).await;
    assert_has(&desk.apply_steps(&thread("mended", ""), "", 1).await, "launch/extra: it is gone");
    desk.apply_steps(&whole, "", 5).await;
    assert_eq!(desk.time_of("launch/extra").await, time);
    forget_plans(&mut desk).await;
    desk.apply_steps(&whole, "--withdraw", 0).await;
    assert_eq!([desk.writes("news"), desk.writes("blog")], ["POST PATCH DELETE", "POST DELETE"]);
}

#[tokio::test]
async fn a_step_that_amends_what_an_audit_has_found_gone_does_not_count_as_published() {
    let desk = Desk::start("").await;
    let steps = "name = 'job'\nsteps.one = { to = 'news/alice', operation = 'post', payload.text = 'draft' }\n\
                 steps.edit = { amends = 'one', payload.text = 'final' }";
    desk.apply_steps(steps, "", 0).await;
    desk.site.provider.edit("news", "1", "state", "deleted");
    desk.cli("oncall", "audit", 4).await;
    assert_has(&desk.apply_steps(steps, "", 7).await, "0 of 2 published");
    assert_has(&desk.apply_steps(&steps.replace("final", "mended"), "--amend", 1).await, "cannot be amended");
    assert_eq!(desk.writes("news"), "POST PATCH");
}

#[tokio::test]
async fn a_new_step_does_not_go_out_behind_one_that_was_withdrawn() {
    let desk = Desk::start("").await;
    let first = "name = 'job'\nsteps.one = { to = 'news/alice', operation = 'post', payload.text = 'one' }\n";
    let second = "steps.two = { to = 'news/alice', operation = 'post', payload.text = 'two', after = 'one' }";
    desk.apply_steps(first, "", 0).await;
    desk.apply_steps(first, "--withdraw", 0).await;
    let both = format!("{first}{second}");
    assert_has(&desk.apply_steps(&both, "", 1).await, "it waits for job/one, which was withdrawn");
    assert_eq!(desk.writes("news"), "POST DELETE");
    desk.apply_steps(
        &both.replace("steps.one", "steps.anew").replace("after = 'one'", "after = 'anew'"),
        "",
        0,
    )
    .await;
    assert_eq!(desk.texts("news"), ["one", "two"]);
}

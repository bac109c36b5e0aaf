use std::process::Command;

use pubtx_mock::Fault;
use pubtx_proto::{self as pb, State};

use super::recovery::impatient_site;
use crate::support::{Database, Site, assert_has, post, post_on, reason, run};

/// By the commands of docs/backup.md, while the server runs.
async fn back_up(site: &Site) {
    let backup = site.path("backup");
    if site.database.is_postgres() {
        let mut dump = Command::new("pg_dump");
        dump.args(["--format=custom", "--dbname", &site.database.url, "--file"]).arg(backup);
        run(dump).await.ends(0);
    } else {
        site.database.execute(&format!("VACUUM INTO '{}'", backup.display())).await;
    }
}

async fn restore(site: &mut Site) {
    if site.database.is_postgres() {
        site.database = Database::new(&site.path("")).await;
        let mut restore = Command::new("pg_restore");
        restore.args(["--dbname", &site.database.url]).arg(site.path("backup"));
        run(restore).await.ends(0);
        site.set(&format!("ledger.url = '{}'", site.database.url));
    } else {
        site.set("ledger.url = 'sqlite://backup'");
    }
}

#[tokio::test]
async fn a_restored_ledger_duplicates_nothing_that_it_has_forgotten() {
    let providers = ["keyed", "listed", "blind"];
    let posts = |when: &str| providers.map(|provider| post(provider, &format!("{provider}-{when}")));
    let mut site = impatient_site().await;
    let server = site.start().await;
    server.publish_all(posts("finished")).await;
    for (provider, request) in providers.iter().zip(posts("queued")) {
        server.pubtx(&["pause", provider, "--note", "test"]).await.ends(0);
        server.submit(request).await;
    }
    back_up(&site).await;
    for provider in providers {
        server.pubtx(&["resume", provider]).await.ends(0);
    }
    server.publish_all([posts("queued"), posts("forgotten")].concat()).await;
    server.stop().await;
    site.assert_holds_one_of_each(9);

    restore(&mut site).await;
    let server = site.start().await;
    assert!(server.status().await.restore_mode);
    for provider in providers {
        server.pubtx(&["resume", provider]).await.ends(0);
    }
    for transaction in
        server.publish_all(["finished", "queued", "forgotten", "new"].map(posts).concat()).await
    {
        let is_beyond_evidence =
            transaction.provider == "blind" && transaction.publish_intent_id != "blind-finished";
        // With no list to find it in, it waits for the end of restore mode.
        let is_beyond_evidence = is_beyond_evidence || transaction.publish_intent_id == "keyed-queued";
        let state = if is_beyond_evidence { State::Ambiguous } else { State::Verified };
        assert_eq!(transaction.state(), state, "{}", transaction.publish_intent_id);
    }
    site.assert_holds_one_of_each(11);

    server.pubtx(&["restore", "end", "--note", "every caller has repeated"]).await.ends(0);
    assert_eq!(server.publish(post("blind", "afterwards")).await.state(), State::Verified);
    assert_eq!(server.publish(post("keyed", "keyed-queued")).await.state(), State::Verified);
    site.assert_holds_one_of_each(12);
}

#[tokio::test]
async fn a_paused_restore_lets_a_cancel_be_repeated_and_ends_old_cursors() {
    let mut site = impatient_site().await;
    let server = site.start().await;
    server.pubtx(&["pause", "keyed", "--note", "test"]).await.ends(0);
    let id = server.submit(post("keyed", "cancelled")).await;
    let watch = |cursor: String| pb::WatchOutcomesRequest { cursor, from_start: false };
    let mut outcomes = server.api().await.watch_outcomes(watch(String::new())).await.unwrap().into_inner();
    let cursor = outcomes.message().await.unwrap().unwrap().cursor;
    back_up(&site).await;
    drop(server);

    restore(&mut site).await;

    assert_has(&site.pubtx(&["restore", "begin", "--pause"]).await.ends(0), "1 unfinished");
    let server = site.start().await;
    assert_eq!(reason(server.api().await.watch_outcomes(watch(cursor)).await), "CURSOR_EXPIRED");
    server.cancel(&id).await;
    server.pubtx(&["resume", "keyed"]).await.ends(0);
    assert_has(&server.pubtx(&["resume", "listed"]).await.ends(0), "Resumed listed/alice");
    assert_eq!((server.outcome(&id).await.state(), site.tally("cancelled")), (State::Ambiguous, (0, 0)));
}

#[tokio::test]
async fn restore_mode_cannot_begin_beside_a_running_server() {
    let site = Site::new().await;
    let server = site.start().await;
    assert_has(&site.pubtx(&["restore", "begin"]).await.ends(1), "stop them all first");
    assert!(!server.status().await.restore_mode);
}

#[tokio::test]
async fn a_forgotten_post_that_has_lost_its_marker_is_held_and_named() {
    let mut site = impatient_site().await;
    let server = site.start().await;
    back_up(&site).await;
    let edited = [("client_ref", ""), ("text", "rewritten by an editor")]
        .map(|(field, text)| (field.into(), text.into()));
    site.script("a", [Fault::Rewrite(edited.into())]);
    server.publish(post("listed", "a")).await;
    server.stop().await;

    restore(&mut site).await;
    site.pubtx(&["restore", "begin"]).await.ends(0);
    let held = site.start().await.publish(post("listed", "a")).await;
    assert_eq!((held.state(), site.tally("a")), (State::Ambiguous, (1, 1)));
    assert_has(&held.explanation, &format!("newer than the backup: {}", site.provider.posts()[0].id));
}

#[tokio::test]
async fn a_surviving_ledger_gives_back_outcomes_cancels_and_histories() {
    let mut site = impatient_site().await;
    let server = site.start().await;
    server.pubtx(&["pause", "blind", "--note", "test"]).await.ends(0);
    let (queued, cancelled) =
        (server.submit(post("blind", "queued")).await, server.submit(post("blind", "cancelled")).await);
    back_up(&site).await;
    server.cancel(&cancelled).await;
    server.pubtx(&["resume", "blind"]).await.ends(0);
    let done = server.publish_all(["queued", "forgotten", "damaged"].map(|name| post("blind", name))).await;
    let history = server.history(&queued).await;
    server.stop().await;
    site.database
        .execute(
            "UPDATE transactions SET progress_cbor = substr(progress_cbor, 1, 9) WHERE intent_id = 'damaged'",
        )
        .await;

    let newer = site.database.url.clone();
    restore(&mut site).await;
    assert_has(&site.pubtx(&["restore", "begin", "--newer", "typo.db"]).await.ends(1), "--newer is no file");
    for taken_in in ["Took in 3 transactions", "Took in 0 transactions"] {
        let printed = site.pubtx(&["restore", "begin", "--newer", &newer]).await.ends(0);
        assert_has(&printed, taken_in);
        assert_has(&printed, "1 of its transactions could not be read");
    }
    let server = site.start().await;
    server.pubtx(&["resume", "blind"]).await.ends(0);
    let repeated =
        server.publish_all(["queued", "forgotten", "damaged"].map(|name| post("blind", name))).await;
    assert_eq!((&repeated[..2], repeated[2].state()), (&done[..2], State::Ambiguous));
    assert_eq!(
        (server.history(&queued).await, server.get(&cancelled).await.state()),
        (history, State::Cancelled)
    );
    site.assert_holds_one_of_each(3);
}

#[tokio::test]
async fn restore_end_first_lists_the_marked_resources_that_the_ledger_does_not_know() {
    let mut site = impatient_site().await;
    let server = site.start().await;
    server.publish(post_on("listed", "news", "remembered")).await;
    back_up(&site).await;
    let forgotten = server.publish(post_on("listed", "news", "forgotten")).await;
    server.stop().await;

    restore(&mut site).await;
    site.pubtx(&["restore", "begin"]).await.ends(0);
    let server = site.start().await;
    let printed = server.pubtx(&["restore", "end", "--note", "too early"]).await.ends(1);
    assert_has(
        &printed,
        &format!("listed/alice post board=news:\n  unknown: {},", forgotten.provider_resource_id),
    );
    assert_has(&printed, "does not know: 1.");
    let end = pb::EndRestoreModeRequest { note: "too early".into(), despite_unknown_resources: false };
    assert_eq!(reason(server.operator().await.end_restore_mode(end).await), "UNKNOWN_RESOURCES");
    assert!(server.status().await.restore_mode);
    server.publish(post_on("listed", "news", "forgotten")).await;
    site.provider
        .script("news", pubtx_mock::Script { lookups: [Fault::status(503)].into(), ..Default::default() });
    assert_has(&server.pubtx(&["restore", "end", "--note", "unchecked"]).await.ends(1), "not fully checked");
    assert_has(&server.pubtx(&["restore", "end", "--note", "done"]).await.ends(0), "does not know: 0.");
    site.assert_holds_one_of_each(2);
}

#[tokio::test]
async fn a_surviving_ledger_whose_lines_cannot_be_read_is_said_to_be_cut_short() {
    let mut site = Site::with_media().await;
    let server = site.start().await;
    back_up(&site).await;
    server.publish_batch(&[post("media", "a"), super::changes::amendment("a", "edit")]).await;
    server.stop().await;
    site.database.execute("UPDATE lines SET changes = 'damaged'").await;
    let newer = site.database.url.clone();
    restore(&mut site).await;
    assert_has(
        &site.pubtx(&["restore", "begin", "--newer", &newer]).await.ends(0),
        "nor could it be listed to the end",
    );
}

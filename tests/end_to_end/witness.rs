//! A SQLite ledger is replaced, moved or deleted.

use std::fs;
use std::process::Stdio;

use pubtx_proto::{self as pb, Loss, State};

use super::recovery::impatient_site;
use crate::support::runner::{APPLY, step};
use crate::support::{Site, assert_has, command, post, until};

async fn site() -> Site {
    let mut site = impatient_site().await;
    site.set("ledger.url = 'sqlite://own.db'");
    site
}

fn copy(site: &Site, from: &str, to: &str) {
    fs::copy(site.path(from), site.path(to)).unwrap();
}

fn delete(site: &Site, endings: &[&str]) {
    endings.iter().for_each(|ending| drop(fs::remove_file(site.path(&format!("own.db{ending}")))));
}

async fn assert_finds(site: &Site, name: &str, loss: Loss) {
    let server = site.start().await;
    assert_eq!(server.publish(post("listed", name)).await.state(), State::Verified);
    assert_eq!((server.status().await.loss(), site.tally(name)), (loss, (1, 1)));
    server.stop().await;
}

#[tokio::test]
async fn a_backup_that_is_copied_in_is_noticed_also_under_a_killed_servers_log() {
    for is_killed in [false, true] {
        let site = site().await;
        assert_finds(&site, "kept", Loss::Unspecified).await;
        copy(&site, "own.db", "backup");
        assert_finds(&site, "forgotten", Loss::Unspecified).await;
        let server = site.start().await;
        server.publish(post("listed", "last")).await;
        if is_killed {
            drop(server)
        } else {
            drop(server.stop().await)
        }
        copy(&site, "backup", "own.db");
        assert_finds(&site, "forgotten", Loss::BehindWitness).await;
    }
}

async fn sqlite3(site: &Site, statement: &str) {
    let mut sqlite3 = std::process::Command::new("sqlite3");
    sqlite3.args(["-cmd", ".timeout 60000", "own.db", statement]).current_dir(site.path(""));
    crate::support::run(sqlite3).await.ends(0);
}

#[tokio::test]
#[ignore = "needs the sqlite3 program"]
async fn a_backup_of_a_running_server_is_noticed_under_that_servers_own_log() {
    for backup in [".backup backup", "VACUUM INTO 'backup'"] {
        let site = site().await;
        let server = site.start().await;
        sqlite3(&site, backup).await;
        server.publish(post("listed", "forgotten")).await;
        sqlite3(&site, "PRAGMA wal_checkpoint(RESTART)").await;
        server.publish(post("listed", "last")).await;
        drop(server);
        copy(&site, "backup", "own.db");
        assert_finds(&site, "forgotten", Loss::BehindWitness).await;
    }
}

#[tokio::test]
#[ignore = "needs the sqlite3 program"]
async fn a_backup_that_is_restored_under_a_running_server_stops_it_and_is_not_forgotten() {
    let site = site().await;
    let server = site.start().await;
    server.pubtx(&["pause", "blind", "--note=test"]).await.ends(0);
    let id = server.submit(post("blind", "cancelled")).await;
    sqlite3(&site, ".backup backup").await;
    server.cancel(&id).await;
    sqlite3(&site, ".restore backup").await;
    assert_eq!(server.end().await.0, Some(1));
    let server = site.start().await;
    server.pubtx(&["resume", "blind"]).await.ends(0);
    assert_eq!((server.outcome(&id).await.state(), site.tally("cancelled")), (State::Ambiguous, (0, 0)));
}

#[tokio::test]
async fn a_cursor_does_not_outlive_its_ledger() {
    let site = site().await;
    let watch = |cursor| pb::WatchOutcomesRequest { cursor, from_start: false };
    let server = site.start().await;
    let mut outcomes = server.api().await.watch_outcomes(watch(String::new())).await.unwrap().into_inner();
    let cursor = outcomes.message().await.unwrap().unwrap().cursor;
    drop(server);
    delete(&site, &["", "-wal", "-shm", ".witness"]);
    assert_has(
        site.start().await.api().await.watch_outcomes(watch(cursor)).await.unwrap_err().message(),
        "another ledger",
    );
}

#[tokio::test]
async fn a_ledger_without_its_witness_has_lost_commits_and_a_kill_loses_none() {
    let mut site = site().await;
    site.start().await.publish(post("listed", "kept")).await;
    assert_finds(&site, "kept", Loss::Unspecified).await;
    copy(&site, "own.db", "moved.db");
    assert_finds(&site, "forgotten", Loss::Unspecified).await;
    site.set("ledger.url = 'sqlite://moved.db'");
    assert_finds(&site, "forgotten", Loss::WitnessMissing).await;
}

#[tokio::test]
async fn a_witness_without_its_ledger_stops_the_start() {
    let site = site().await;
    assert_finds(&site, "kept", Loss::Unspecified).await;
    delete(&site, &["", "-wal", "-shm"]);
    for _ in 0..2 {
        assert_has(&site.pubtx(&["serve"]).await.ends(1), "To begin anew");
    }
    delete(&site, &[".witness"]);
    assert_finds(&site, "anew", Loss::Unspecified).await;
}

#[tokio::test]
async fn a_server_stops_when_its_ledger_is_deleted_and_not_when_its_witness_is() {
    let site = site().await;
    let server = site.start().await;
    delete(&site, &[".witness"]);
    until("it is written again", async || site.path("own.db.witness").exists()).await;
    let mut client = server.api().await;
    delete(&site, &[""]);
    assert!(client.publish(post("blind", "late")).await.is_err());
    let (code, log) = server.end().await;
    assert_has(&log, "was deleted or replaced");
    assert_eq!((code, site.tally("late")), (Some(1), (0, 0)));
}

#[tokio::test]
async fn a_waiting_command_submits_nothing_to_a_ledger_that_came_back_empty() {
    let mut site = site().await;
    let server = site.start().await;
    site.set(&format!("server.listen = '{}'", server.address));
    server.pubtx(&["pause", "keyed", "--note", "test"]).await.ends(0);
    site.write(
        "steps.toml",
        ["name = 'job'\n".into(), step("first", "blind", &[]), step("last", "keyed", &[])].concat(),
    );
    let mut apply = command(&site.path(""), &APPLY);
    apply.env("PUBTX_SERVER", &server.address).env("PUBTX_TOKEN", "long-token-of-the-newsroom");
    let mut waiting =
        apply.stderr(fs::File::create(site.path("said")).unwrap()).stdout(Stdio::null()).spawn().unwrap();
    let said = || fs::read_to_string(site.path("said")).unwrap();
    until("it has seen them recorded", async || said().contains("first: VERIFIED")).await;
    drop(server);
    delete(&site, &["", "-wal", "-shm", ".witness"]);
    let server = site.start().await;
    until("it ends", async || waiting.try_wait().unwrap().is_some()).await;
    assert_eq!(waiting.wait().unwrap().code(), Some(1));
    assert_has(&said(), "it has lost commits or was replaced");
    assert_eq!((server.list(pb::TransactionFilter::default()).await.len(), site.tally("first")), (0, (1, 1)));
}

#[tokio::test]
async fn after_a_kill_a_webhook_waits_for_no_lease() {
    let mut site = site().await;
    site.set("ledger.lease = '1h'");
    let receiver = site.add_webhook(200).await;
    for name in ["before", "after"] {
        let server = site.start().await;
        server.publish(post("keyed", name)).await;
        let has_it = |request: &wiremock::Request| {
            String::from_utf8_lossy(&request.body).contains(&format!("\"{name}\""))
        };
        until("it is delivered", async || receiver.received_requests().await.unwrap().iter().any(has_it))
            .await;
    }
}

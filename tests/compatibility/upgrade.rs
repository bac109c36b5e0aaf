//! Upgrades from the first release's own binary. `tests/compatibility/upgrade` builds it and runs these.

use std::process::Stdio;
use std::time::{Duration, Instant};

use pubtx_mock::Fault;
use pubtx_proto::{self as pb, State};

use super::ledger_format::holding;
use crate::support::{Server, Site, assert_has, command, command_of, post, post_on, run, until};

const HANG: Fault = Fault::SlowResponse { ms: 3_600_000 };

fn first_release() -> String {
    std::env::var("PUBTX_FIRST_RELEASE").expect("PUBTX_FIRST_RELEASE names its binary")
}

async fn start_first_release(site: &Site) -> Server {
    Server::start_of(&first_release(), &site.path(""), &[]).await
}

async fn serve_first_release(site: &Site) -> String {
    run(command_of(&first_release(), &site.path(""), &["serve"])).await.ends(1)
}

/// Leaves one verified, one with its create unanswered, and twenty queued behind that.
async fn busy_first_release(site: &mut Site) -> (Server, pb::Transaction) {
    site.set(
        "ledger.lease = '2s'\nproviders.keyed = { limits.concurrency = 1, overrides.post.timeout = '8s' }",
    );
    site.script("sending", [HANG]);
    let old = start_first_release(site).await;
    let verified = old.publish(post("keyed", "verified")).await;
    old.submit(post("keyed", "sending")).await;
    site.await_create("sending").await;
    for number in 0..20 {
        old.submit(post_on("keyed", "queued", &number.to_string())).await;
    }
    (old, verified)
}

async fn finishes_its_work(site: &Site, new: &Server, verified: pb::Transaction) {
    new.await_rest().await;
    site.assert_holds_one_of_each(22);
    assert!(new.list(Default::default()).await.iter().all(|one| one.state() == State::Verified));
    let repeated = new.publish(post("keyed", "verified")).await;
    assert_eq!(
        (repeated.attempts, repeated.read_back_snapshot),
        (verified.attempts, verified.read_back_snapshot)
    );
    assert_eq!(site.tally("verified"), (1, 1));
}

#[tokio::test]
#[ignore = "needs the first release's binary"]
async fn a_killed_first_release_is_followed_and_then_refuses_the_ledger() {
    let mut site = Site::new().await;
    let (old, verified) = busy_first_release(&mut site).await;
    drop(old);
    let new = site.start().await;
    finishes_its_work(&site, &new, verified).await;
    new.stop().await;
    assert_has(&serve_first_release(&site).await, "newer pubtx");
}

#[tokio::test]
#[ignore = "needs the first release's binary"]
async fn a_first_release_that_is_still_running_stops_serving_and_is_taken_over() {
    let mut site = Site::new().await;
    let (old, verified) = busy_first_release(&mut site).await;
    if !site.database.is_postgres() {
        return assert_has(&site.pubtx(&["serve"]).await.ends(1), "in use by another pubtx");
    }
    let new = site.start().await;
    let refusal = old.api().await.publish(post("keyed", "late")).await.unwrap_err();
    assert_eq!(refusal.code(), tonic::Code::Unavailable);
    until("it reports that it does not serve", async || !old.is_serving().await).await;
    finishes_its_work(&site, &new, verified).await;
}

#[tokio::test]
#[ignore = "needs the first release's binary"]
async fn the_first_release_cannot_serve_a_ledger_that_began_in_a_later_format() {
    let site = Site::new().await;
    site.start().await.stop().await;
    assert_has(&serve_first_release(&site).await, "already exists");
    assert_eq!(site.start().await.publish(post("keyed", "a")).await.state(), State::Verified);
}

/// Copies the fixture's VERIFIED transaction, with a payload and a snapshot of 1 kB each.
async fn with_copies(count: usize) -> Site {
    let site = holding(1).await;
    let numbers =
        format!("WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})");
    let (model, filler) = ("(SELECT id FROM transactions WHERE intent_id = 'VERIFIED')", "x".repeat(1000));
    for (table, columns) in [
        ("transactions", "scope, 'copy-' || i, provider, account, trace_id, version, state, reason, updated_at, holder, due_at, expires_at, 'copy-' || i, claim, progress".to_owned()),
        ("intents", format!("head, '\"{filler}\"'")),
        ("snapshots", format!("head, '\"{filler}\"'")),
        ("history", "version, serial, at, events".to_owned()),
    ] {
        site.database.execute(&format!("{numbers} INSERT INTO {table} SELECT i, {columns} FROM n CROSS JOIN {table} WHERE id = {model}")).await;
    }
    site
}

#[tokio::test]
#[ignore = "needs the first release's binary, and 6 GB of disk"]
async fn a_million_rows_are_migrated_and_a_kill_at_any_point_loses_nothing() {
    let site = with_copies(1_000_000).await;
    let shows_the_past = async |server: Server| {
        let filter =
            pb::TransactionFilter { provider_resource_id: "copy-777777".into(), ..Default::default() };
        assert_eq!(server.list(filter).await[0].state(), State::Verified);
        server.stop().await;
    };
    for millis in [0, 20, 50, 100, 200, 400, 800, 1600] {
        let mut new = command(&site.path(""), &["serve"]).stderr(Stdio::null()).spawn().unwrap();
        tokio::time::sleep(Duration::from_millis(millis)).await;
        new.kill().and_then(|()| new.wait()).unwrap();
        let connection = site.database.connect().await;
        if sea_orm::ConnectionTrait::execute_unprepared(&connection, "SELECT 1 FROM sign_outs").await.is_ok()
        {
            println!("the migration had ended after {millis} ms");
            break;
        }
        shows_the_past(start_first_release(&site).await).await;
    }
    let began = Instant::now();
    let new = site.start().await;
    println!("serving a million rows of format 1 after {:.1?}", began.elapsed());
    shows_the_past(new).await;
}

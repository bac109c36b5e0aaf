//! Limits on the way in and out. Times are only ever bounded from below, which no slow machine breaks.

use std::time::{Duration, Instant, SystemTime};

use futures_util::future::join_all;
use pubtx_mock::{Fault, Kind, Script};
use pubtx_proto::{self as pb, State};

use crate::support::{Site, post, post_on, reason, until, until_past};

const HANG: Fault = Fault::SlowResponse { ms: 3_600_000 };

fn numbered(provider: &str, count: usize) -> impl Iterator<Item = pb::PublishRequest> {
    (0..count).map(move |number| post_on(provider, provider, &format!("{provider}-{number}")))
}

#[tokio::test]
async fn the_rate_limit_covers_every_request_and_waiting_spends_no_sends() {
    let mut site = Site::new().await;
    site.set("providers.keyed = { limits = { rate = '50/s', burst = 1 }, budget.max_sends = 1 }");
    let (server, began) = (site.start().await, Instant::now());
    assert!(server.publish_all(numbered("keyed", 25)).await.iter().all(|one| one.state() == State::Verified));
    assert_eq!(site.tally("keyed"), (25, 25));
    assert!(began.elapsed() >= Duration::from_millis(48 * 20), "50 requests took {:?}", began.elapsed());
}

#[tokio::test]
async fn retry_after_slows_the_whole_account() {
    let site = Site::new().await;
    site.script("throttled", [Fault::Status { status: 429, stored: false, retry_after: Some(2) }]);
    let server = site.start().await;
    let id = server.submit(post("keyed", "throttled")).await;
    until("the 429 is recorded", async || {
        server.get(&id).await.attempts.first().is_some_and(|first| first.http_status == 429)
    })
    .await;
    server.publish(post("keyed", "bystander")).await;
    let creates = site.provider.received(Kind::Create);
    assert!(creates[1..].iter().all(|create| create.at - creates[0].at >= Duration::from_millis(1990)));
    assert_eq!(site.tally("bystander"), (1, 1));
}

#[tokio::test]
async fn a_provider_that_hangs_fills_its_own_slots_and_starves_no_other() {
    let mut site = Site::new().await;
    site.set(
        "server.max_calls = 24\nproviders.blind = { limits.concurrency = 4, overrides.post.timeout = '10m' }",
    );
    site.script("blind", vec![HANG; 100]);
    let server = site.start().await;
    let stuck = async {
        join_all(numbered("blind", 60).map(|request| server.publish(request))).await;
        panic!("the provider never answers");
    };
    let others = async {
        until("all 60 are accepted", async || {
            server.pubtx(&["list", "--limit", "0"]).await.stdout.lines().count() == 61
        })
        .await;
        for request in numbered("keyed", 10) {
            assert_eq!(server.publish(request).await.state(), State::Verified);
        }
    };
    tokio::select! {
        () = stuck => {}
        () = others => {}
    }
    assert_eq!((site.tally("blind").0, site.tally("keyed")), (4, (10, 10)));
}

#[tokio::test]
async fn overload_is_shed_and_what_is_shed_is_not_recorded() {
    let mut site = Site::new().await;
    site.set("server.max_calls = 2");
    let server = site.start().await;
    let api = server.api().await;
    let answers =
        join_all(numbered("blind", 200).map(async |request| api.clone().publish(request).await)).await;
    let (taken, shed): (Vec<_>, Vec<_>) = answers.into_iter().partition(Result::is_ok);
    assert!(!taken.is_empty() && !shed.is_empty());
    for answer in shed {
        assert_eq!(answer.as_ref().unwrap_err().code(), tonic::Code::ResourceExhausted);
        assert_eq!(reason(answer), "OVERLOADED");
    }
    server.await_rest().await;
    site.assert_holds_one_of_each(taken.len());
}

#[tokio::test]
async fn a_pause_outlives_a_restart_and_stops_the_deadlines_clock() {
    let mut site = Site::new().await;
    site.set("providers.keyed.budget.deadline = '3s'");
    let server = site.start().await;
    server.pubtx(&["pause", "keyed/alice", "--note", "maintenance"]).await.ends(0);
    let id = server.submit(post("keyed", "a")).await;
    let deadline = SystemTime::now() + Duration::from_secs(3);
    server.stop().await;
    let server = site.start().await;
    until_past(deadline).await;
    site.database.await_heartbeats(2).await;
    assert_eq!((server.get(&id).await.state(), site.tally("a")), (State::Pending, (0, 0)));
    server.pubtx(&["resume", "keyed"]).await.ends(0);
    site.await_create("a").await;
}

#[tokio::test]
async fn unknowns_on_one_list_share_their_scans() {
    let mut site = Site::new().await;
    site.set("providers.listed.breaker.failures = 1000");
    // While one scan runs the others gather for the next, however fast the machine is.
    let lookups = vec![Fault::SlowResponse { ms: 300 }; 200].into();
    site.provider.script("listed", Script { lookups, ..Script::creates(vec![Fault::LoseResponse; 200]) });
    let server = site.start().await;
    server.pubtx(&["pause", "listed", "--note", "gather"]).await.ends(0);
    join_all(numbered("listed", 200).map(|request| server.submit(request))).await;
    server.pubtx(&["resume", "listed"]).await.ends(0);
    server.await_rest().await;
    assert_eq!(site.tally("listed"), (200, 200));
    let verified =
        server.list(pb::TransactionFilter { states: vec![State::Verified.into()], ..Default::default() });
    assert_eq!(verified.await.len(), 200, "each has found its own post");
    let lookups = site.provider.received(Kind::Lookup).len();
    assert!((1..=50).contains(&lookups), "{lookups} requests, where a scan each would take 500");
}

#[tokio::test]
async fn only_the_first_page_of_a_lookup_can_slow_its_account() {
    for (answered_pages, is_slowed) in [(0, true), (1, false)] {
        let site = Site::new().await;
        let server = site.start().await;
        // They fill more than a page.
        server.publish_all(numbered("listed", 60)).await;
        let lookups = [vec![Fault::None; answered_pages], vec![Fault::status(429)]].concat().into();
        site.provider.script("listed", Script { lookups, ..Script::creates([Fault::LoseResponse]) });
        assert_eq!(server.publish(post_on("listed", "listed", "lost")).await.state(), State::Verified);
        assert!(site.provider.received(Kind::Lookup).len() > answered_pages, "the 429 was given");
        let accounts = server.status().await.accounts;
        assert_eq!(accounts.iter().any(|account| account.slowed_to_per_second > 0.0), is_slowed);
    }
}

#[tokio::test]
async fn a_shared_scan_that_fails_counts_once_against_its_account() {
    let mut site = Site::new().await;
    site.set("providers.listed.breaker = { failures = 21, cooldown = '1h', max_cooldown = '1h' }");
    // The searches gather during the first scan. Neither the lost creates nor the failed scans are 21.
    let lookups = [vec![Fault::SlowResponse { ms: 1000 }], vec![Fault::status(503); 3]].concat().into();
    site.provider.script("listed", Script { lookups, ..Script::creates(vec![Fault::LoseRequest; 20]) });
    let server = site.start().await;
    server.pubtx(&["pause", "listed", "--note", "gather"]).await.ends(0);
    join_all(numbered("listed", 20).map(|request| server.submit(request))).await;
    server.pubtx(&["resume", "listed"]).await.ends(0);
    until("each is sent again", async || {
        assert!(server.status().await.accounts.iter().all(|account| !account.breaker_open));
        site.tally("listed") == (40, 20)
    })
    .await;
}

#[tokio::test]
async fn only_an_account_with_work_has_a_lane() {
    let site = Site::new().await;
    site.script("stuck", [HANG]);
    let server = site.start().await;
    let has_lanes =
        async |count: usize| server.metrics().await.contains(&format!("\npubtx_open_lanes {count}\n"));
    assert!(has_lanes(0).await);
    server.submit(post("blind", "stuck")).await;
    assert_eq!(server.publish(post("keyed", "done")).await.state(), State::Verified);
    until("the idle account's lane has closed", async || has_lanes(1).await).await;
    assert_eq!(server.publish(post("keyed", "again")).await.state(), State::Verified);
}

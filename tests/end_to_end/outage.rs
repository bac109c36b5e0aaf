//! The on-call story at small scale, cleared by the commands of docs/runbook.md.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use pubtx_mock::{Conditions, Fault, Kind, LISTED_PROFILE, MockProvider};
use pubtx_proto::{self as pb, State};

use crate::support::{Site, assert_has, post_on, until};

const INTENTS: usize = 120;

#[tokio::test]
async fn an_outage_is_ridden_out_and_cleared_in_three_commands() {
    let (mut site, healthy) = (Site::new().await, MockProvider::start().await.unwrap());
    site.add_mock("blog", LISTED_PROFILE);
    site.set("providers.blog = { limits = { concurrency = 4, rate = '100/s', burst = 4 }, breaker = { failures = 3, cooldown = '500ms', max_cooldown = '1s' } }");
    site.set(&format!("providers.keyed.base_url = '{}'", healthy.url()));
    let server = site.start().await;

    // The first two are stored although they are answered with a 503.
    site.script("news", vec![Fault::Status { status: 503, stored: true, retry_after: None }; 2]);
    site.provider.set_conditions(Conditions { down: true, ..Default::default() });
    let (execution_budget, began) =
        (Some(pb::ExecutionBudget { deadline: Some(pb::span(4000)), ..Default::default() }), Instant::now());
    let requests = (0..INTENTS)
        .map(|n| pb::PublishRequest { execution_budget, ..post_on("blog", "news", &n.to_string()) });
    join_all(requests.map(|request| server.submit(request))).await;
    let alert = r#"pubtx_breaker_open{account="alice",provider="blog"} 1"#;
    until("the alert's metric rises", async || server.metrics().await.contains(alert)).await;
    assert_eq!(server.publish(post_on("keyed", "other", "unaffected")).await.state(), State::Verified);
    assert_eq!(healthy.posts().len(), 1);
    server.await_rest().await;
    let asked = |kind| site.provider.received(kind).len();
    let (requests, allowed) =
        (asked(Kind::Create) + asked(Kind::Lookup), 12 + 2 * began.elapsed().as_secs() as usize);
    assert!(requests <= allowed, "{requests} requests hammered a provider that was down");

    site.provider.set_conditions(Conditions::default());
    let status = server.pubtx(&["status"]).await.ends(0);
    for part in ["DEFERRED", "AMBIGUOUS", "BUDGET_EXHAUSTED", "pubtx resolve retry --provider blog"] {
        assert_has(&status, part);
    }
    let (before, began) = (asked(Kind::Create) + asked(Kind::Read), Instant::now());
    let resolved =
        server.pubtx(&["resolve", "retry", "--provider", "blog", "--note", "it is back", "--yes"]).await;
    assert_has(&resolved.ends(0), &format!("{INTENTS} resolved, 0 passed over"));
    server.await_rest().await;
    assert_has(&server.pubtx(&["status"]).await.ends(0), "Nothing is held.");

    site.assert_holds_one_of_each(INTENTS);
    let requests = (asked(Kind::Create) + asked(Kind::Read) - before) as u64;
    assert!(
        began.elapsed() >= Duration::from_millis((requests - 5) * 10),
        "the backlog drained above the rate limit"
    );
}

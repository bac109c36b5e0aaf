//! Replicas and a faulty provider, while replicas are killed and frozen, and PostgreSQL crashes or fails over.
//! `PUBTX_CRASH_INTENTS` and `PUBTX_CRASH_SEED` set the size and the seed. It restarts the cluster, so
//! it has to run alone.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime};

use futures_util::future::join_all;
use pubtx_client::Client;
use pubtx_mock::Conditions;
use pubtx_proto::{self as pb, Effect, State};
use tokio::time::sleep;

use super::failover::site_on;
use super::recovery::impatient_site;
use crate::support::cluster::Cluster;
use crate::support::{PATIENCE, Server, Site, post_on, reply_to, run, until};

const CALLERS: usize = 96;
/// As the site's config declares it.
const SKEW: Duration = Duration::from_millis(50);

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// One call's intents. Some are scheduled, some wait for an earlier call's, and some bring a reply in their batch.
fn requests(number: usize, start: SystemTime) -> Vec<pb::PublishRequest> {
    let provider_of = |number: usize| ["keyed", "listed", "keyed", "listed", "blind"][number % 5];
    // A list stays within five pages. With a fault on 30% of them, hardly a scan of a dozen would reach its end.
    let board = format!("board-{}-{}", number / 8000, number % 50);
    let mut first = post_on(provider_of(number), &board, &number.to_string());
    // What waits for `blind` could wait for a person.
    if let Some(earlier) =
        number.checked_sub(CALLERS).filter(|earlier| earlier % 3 == 0 && provider_of(*earlier) != "blind")
    {
        first = reply_to(&earlier.to_string(), first);
    }
    first.send_after_time = delay_of(number).map(|delay| (start + delay).into());
    let reply = (number.is_multiple_of(4) && first.provider != "blind")
        .then(|| reply_to(&number.to_string(), post_on("keyed", &board, &format!("reply to {number}"))));
    [first].into_iter().chain(reply).collect()
}

/// From the test's start.
fn delay_of(number: usize) -> Option<Duration> {
    number.is_multiple_of(7).then(|| Duration::from_millis(number as u64 * 37 % 20_000))
}

/// Repeats each call at any replica until one acknowledges it, and returns the ids.
async fn call(
    clients: &RefCell<Vec<Client>>,
    numbers: impl Iterator<Item = usize>,
    start: SystemTime,
) -> Vec<String> {
    let mut ids = Vec::new();
    for number in numbers {
        let requests = requests(number, start);
        let began = Instant::now();
        let replicas = clients.borrow().len();
        for replica in (0..replicas).cycle().skip(number % replicas) {
            let client = clients.borrow()[replica].clone();
            let answer = client.publish_batch(&requests, Duration::from_millis(300));
            if let Ok(Ok(outcomes)) = tokio::time::timeout(Duration::from_secs(1), answer).await {
                ids.extend(
                    outcomes.iter().map(|outcome| outcome.transaction().publish_transaction_id.clone()),
                );
                break;
            }
            assert!(began.elapsed() < PATIENCE, "no replica acknowledged intent {number}");
        }
    }
    ids
}

/// Strikes in turn until `is_over`, and at least once in each way.
async fn strike(
    site: &Site,
    servers: &mut Vec<Server>,
    clients: &RefCell<Vec<Client>>,
    is_over: &Cell<bool>,
    seed: u64,
) -> BTreeMap<&'static str, usize> {
    let (mut random, mut counts) = (fastrand::Rng::with_seed(seed), BTreeMap::new());
    for kind in ["kills", "freezes", "kills", "PostgreSQL crashes"].into_iter().cycle() {
        if is_over.get() && counts.len() == 3 {
            break;
        }
        sleep(Duration::from_millis(random.u64(300..1500))).await;
        let victim = random.usize(..3);
        match kind {
            "kills" => {
                drop(servers.remove(victim));
                servers.insert(victim, site.start().await);
                let client = servers[victim].client("newsroom").await;
                clients.borrow_mut()[victim] = client;
            }
            "freezes" => {
                servers[victim].signal("STOP");
                sleep(Duration::from_millis(random.u64(3500..6000))).await;
                servers[victim].signal("CONT");
            }
            _ => drop(
                run(std::process::Command::new(std::env::var("PUBTX_POSTGRES_RESTART").unwrap()))
                    .await
                    .ends(0),
            ),
        }
        *counts.entry(kind).or_default() += 1;
    }
    counts
}

#[tokio::test]
#[ignore = "needs a PostgreSQL cluster of its own"]
async fn no_guarantee_breaks() {
    let (intents, seed) = (setting("PUBTX_CRASH_INTENTS", 1500), setting("PUBTX_CRASH_SEED", 1) as u64);
    let mut site = impatient_site().await;
    // The guarantees assume no freeze longer than `settle` between a deadline check and its write.
    site.set("providers.listed.overrides.post.settle = '8s'");
    site.provider.set_conditions(Conditions { fault_rate: 0.3, seed, latency_ms: 10, ..Default::default() });
    let mut servers = join_all((0..3).map(|_| site.start())).await;
    let clients = RefCell::new(join_all(servers.iter().map(|server| server.client("newsroom"))).await);
    let (is_over, began, start) = (Cell::new(false), Instant::now(), SystemTime::now());
    let calls = async {
        let ids =
            join_all((0..CALLERS).map(|first| call(&clients, (first..intents).step_by(CALLERS), start)))
                .await;
        is_over.set(true);
        ids.concat()
    };
    let (acknowledged, strikes) = tokio::join!(calls, strike(&site, &mut servers, &clients, &is_over, seed));

    let judge = site.start().await;
    judge.await_rest().await;
    let ledger: BTreeMap<_, _> = judge
        .list(Default::default())
        .await
        .into_iter()
        .map(|one| (one.publish_transaction_id.clone(), one))
        .collect();
    let (copies, posts) = (site.copies(), site.provider.posts());
    let count =
        |is_wrong: &dyn Fn(&pb::Transaction) -> bool| ledger.values().filter(|one| is_wrong(one)).count();
    let is_bound_to_its_own = |one: &pb::Transaction| {
        posts
            .get(one.provider_resource_id.parse::<usize>().unwrap() - 1)
            .and_then(|post| post.field("text"))
            .as_ref()
            == Some(&one.publish_intent_id)
    };
    let by_text: BTreeMap<_, _> = posts.iter().map(|post| (post.field("text").unwrap(), post)).collect();
    let is_out_of_order = |one: &pb::Transaction| {
        one.inputs.first().zip(by_text.get(&one.publish_intent_id)).is_some_and(|(input, reply)| {
            by_text.get(&input.publish_intent_id).is_none_or(|earlier| {
                earlier.id > reply.id || reply.field("reply_to") != Some(earlier.id.to_string())
            })
        })
    };
    let is_early = |number: &usize| {
        let stored = by_text.get(&number.to_string()).map(|post| post.stored_at + SKEW);
        delay_of(*number).zip(stored).is_some_and(|(delay, stored)| stored < began + delay)
    };
    let wrongs = [
        ("sent before its prerequisite", count(&is_out_of_order)),
        ("sent before its time", (0..intents).filter(is_early).count()),
        ("duplicated", copies.values().filter(|copies| **copies > 1).count()),
        ("lost", acknowledged.iter().filter(|id| !ledger.contains_key(*id)).count()),
        ("wrongly VERIFIED", count(&|one| one.state() == State::Verified && !is_bound_to_its_own(one))),
        (
            "wrongly without effect",
            count(&|one| one.effect() == Effect::None && copies.contains_key(&one.publish_intent_id)),
        ),
        (
            "held although a key or a list could settle it",
            count(&|one| one.provider != "blind" && one.state() != State::Verified),
        ),
    ];
    let mut states = BTreeMap::<_, usize>::new();
    ledger.values().for_each(|one| *states.entry(one.state().name()).or_default() += 1);
    let waited = count(&|one| !one.inputs.is_empty() || one.send_after_time.is_some());
    println!(
        "{} intents, of which {waited} waited, in {:.0?}: {strikes:?}\n{states:?}\n{wrongs:?}",
        ledger.len(),
        began.elapsed()
    );
    assert_eq!(ledger.len(), (0..intents).flat_map(|number| requests(number, start)).count());
    assert!(wrongs.iter().all(|(_, count)| *count == 0), "{wrongs:?}");
}

/// No two providers share a board: after a loss, a post with no marker stops the lookups of its board from proving absence.
fn numbered_post(number: usize) -> pb::PublishRequest {
    post_on(["keyed", "listed", "blind"][number % 3], &format!("board-{}", number % 51), &number.to_string())
}

/// Half are scheduled to go out soon, and half of those are cancelled, so a forgotten cancel would show.
async fn publish_and_cancel(
    clients: &[Client],
    numbers: impl Iterator<Item = usize>,
    cancelled: &RefCell<Vec<String>>,
) {
    for number in numbers {
        let (client, name) = (&clients[number % clients.len()], number.to_string());
        let mut request = numbered_post(number);
        request.send_after_time =
            number.is_multiple_of(2).then(|| (SystemTime::now() + Duration::from_secs(3)).into());
        let outcome = client.submit(request, PATIENCE).await.unwrap();
        sleep(Duration::from_millis(400)).await;
        if number.is_multiple_of(4) && cancel(client, &outcome.transaction().publish_transaction_id).await {
            cancelled.borrow_mut().push(name);
        }
    }
}

async fn cancel(client: &Client, id: &str) -> bool {
    let request = pb::CancelTransactionRequest { publish_transaction_id: id.into(), expected_version: 0 };
    let answer = client.publish_service().cancel_transaction(request).await;
    answer
        .is_ok_and(|answer| answer.get_ref().outcome() == pb::cancel_transaction_response::Outcome::Cancelled)
}

/// Each promotion is of a standby that lacks the last second or two.
async fn through_promotions(replicas: usize) {
    let (intents, seed) = (setting("PUBTX_CRASH_INTENTS", 1500) / 2, setting("PUBTX_CRASH_SEED", 1) as u64);
    let mut cluster = Cluster::start(false).await;
    let site = site_on(&cluster).await;
    site.provider.set_conditions(Conditions { fault_rate: 0.1, seed, latency_ms: 10, ..Default::default() });
    let servers = join_all((0..replicas).map(|_| site.start())).await;
    let clients = join_all(servers.iter().map(|server| server.client("newsroom"))).await;
    let (cancelled, is_over, mut promotions) = (RefCell::default(), Cell::new(false), 0);
    let calls = async {
        const AT_ONCE: usize = 24;
        join_all(
            (0..AT_ONCE)
                .map(|first| publish_and_cancel(&clients, (first..intents).step_by(AT_ONCE), &cancelled)),
        )
        .await;
        is_over.set(true);
    };
    let promote = async {
        let mut random = fastrand::Rng::with_seed(seed);
        while !is_over.get() {
            sleep(Duration::from_millis(random.u64(2000..5000))).await;
            cluster.fall_behind().await;
            clients[0]
                .submit(post_on("keyed", "lost", &format!("lost {promotions}")), PATIENCE)
                .await
                .unwrap();
            sleep(Duration::from_millis(random.u64(500..2000))).await;
            cluster.fail_over().await;
            cluster.add_standby().await;
            promotions += 1;
        }
    };
    tokio::join!(calls, promote);

    // As the manual says: callers repeat their intents and cancels, and an operator ends restore mode.
    let (judge, cancelled) = (&servers[0], cancelled.take());
    for number in 0..promotions {
        judge
            .newsroom()
            .await
            .submit(post_on("keyed", "lost", &format!("lost {number}")), PATIENCE)
            .await
            .unwrap();
    }
    let wanted = (0..intents).filter(|number| !cancelled.contains(&number.to_string()));
    for batch in Vec::from_iter(wanted.map(numbered_post)).chunks(pb::MAX_BATCH_REQUESTS) {
        clients[0].submit_batch(batch, PATIENCE).await.unwrap();
    }
    for one in
        judge.list(Default::default()).await.iter().filter(|one| cancelled.contains(&one.publish_intent_id))
    {
        judge.cancel(&one.publish_transaction_id).await;
    }
    assert!(judge.status().await.restore_mode);
    judge.pubtx(&["restore", "end", "--note", "test", "--yes"]).await.ends(0);
    let is_stopped = |one: &pb::Transaction| one.explanation.contains("a cancel of this may be among them");
    until("nothing waits for the end", async || !judge.list(Default::default()).await.iter().any(is_stopped))
        .await;
    judge.await_rest().await;

    let (ledger, copies) = (judge.list(Default::default()).await, site.copies());
    let count =
        |is_wrong: &dyn Fn(&pb::Transaction) -> bool| ledger.iter().filter(|one| is_wrong(one)).count();
    let wrongs = [
        ("duplicated", copies.values().filter(|copies| **copies > 1).count()),
        ("sent after its cancel", cancelled.iter().filter(|name| copies.contains_key(*name)).count()),
        (
            "wrongly VERIFIED",
            count(&|one| one.state() == State::Verified && !copies.contains_key(&one.publish_intent_id)),
        ),
        (
            "wrongly without effect",
            count(&|one| one.effect() == Effect::None && copies.contains_key(&one.publish_intent_id)),
        ),
        (
            "held although a key or a list could settle it",
            count(&|one| one.provider != "blind" && !one.cancel_requested && one.state() != State::Verified),
        ),
    ];
    for one in ledger
        .iter()
        .filter(|one| one.provider != "blind" && !one.cancel_requested && one.state() != State::Verified)
    {
        println!("{} at {}: {:?}: {}", one.publish_intent_id, one.provider, one.state(), one.explanation);
    }
    println!(
        "{replicas} replicas, {intents} intents, {} cancelled, {promotions} promotions: {wrongs:?}",
        cancelled.len()
    );
    assert!(wrongs.iter().all(|(_, count)| *count == 0), "{wrongs:?}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn no_guarantee_breaks_through_promotions() {
    through_promotions(1).await;
    through_promotions(3).await;
}

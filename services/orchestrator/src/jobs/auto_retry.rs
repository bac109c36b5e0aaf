//! Finds out when an account works again, and then retries what its outage has left held.
//!
//! An account counts as working once it has published something since the hold. With no new work nothing would show
//! that, so one held transaction at a time is retried as a scout, at growing intervals.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use pubtx_contract::{Backoff, Span, Time};
use pubtx_engine::{LaneId, Record, Store, TxId, Unavailable};
use pubtx_ledger::{Filter, Order};
use pubtx_machine::{Action, Actor, Authority, Observation, Phase, Reason, State};

use crate::api::{Api, held_at};

const PAGE: usize = 256;
const PAGES_PER_ROUND: usize = 20;
const AT_ONCE: usize = 64;
/// The intervals are this many times the provider's backoff.
const SLOWER: i64 = 10;

#[derive(Default)]
struct Scouting {
    scout: Option<TxId>,
    tries: u32,
    next: Option<Time>,
    worked_at: Time,
}

struct Candidate {
    id: TxId,
    version: i64,
    since: Time,
}

fn auto_retry() -> Actor {
    Actor::new("auto_retry", Authority::AutoRetry)
}

pub(super) async fn run(
    api: &Api,
    provider: &str,
    max_age: Span,
    backoff: Backoff,
) -> Result<(), Unavailable> {
    let backoff = Backoff { first: backoff.first * SLOWER, longest: backoff.longest * SLOWER };
    let (mut accounts, mut cursor) = (BTreeMap::<LaneId, Scouting>::new(), None);
    loop {
        tokio::time::sleep(backoff.first.to_std()).await;
        let is_whole = cursor.is_none();
        let holds = holds(api, provider, max_age, &mut cursor).await?;
        // Only a round that has seen every hold can tell that an account has none left.
        accounts.retain(|lane, _| holds.contains_key(lane) || !is_whole || cursor.is_some());
        for (lane, held) in holds {
            retry_due(api, &lane, accounts.entry(lane.clone()).or_default(), held, backoff).await?;
        }
    }
}

/// A round goes on from `cursor`, which is `None` again once it has reached the end.
async fn holds(
    api: &Api,
    provider: &str,
    max_age: Span,
    cursor: &mut Option<TxId>,
) -> Result<BTreeMap<LaneId, Vec<Candidate>>, Unavailable> {
    let filter = Filter {
        // Those that an outage leads to.
        reasons: Some(vec![Reason::BudgetExhausted, Reason::CredentialsRefused, Reason::ReadBackUnavailable]),
        ..held_at(provider)
    };
    let (mut holds, oldest) = (BTreeMap::<_, Vec<_>>::new(), api.engine.now() - max_age);
    let actor = auto_retry();
    for _ in 0..PAGES_PER_ROUND {
        let page = api.ledger.record_page(&filter, Order::OldestFirst, *cursor, PAGE).await?;
        // One that was scheduled is as old as its time to be sent.
        let is_young = |record: &Record| {
            record.schedule().send_after.unwrap_or_default().max(record.id.created_at()) > oldest
        };
        let may_retry = |record: &Record| {
            record
                .transaction
                .permits(&Action::Retry, &actor, record.head.submitter(), api.engine.now())
                .is_ok()
        };
        for record in page.records.iter().filter(|record| is_young(record) && may_retry(record)) {
            let held = Candidate { id: record.id, version: record.version, since: record.updated_at };
            holds.entry(LaneId::of(&record.head.intent)).or_default().push(held);
        }
        *cursor = page.next;
        if cursor.is_none() {
            break;
        }
    }
    Ok(holds)
}

async fn retry_due(
    api: &Api,
    lane: &LaneId,
    scouting: &mut Scouting,
    mut held: Vec<Candidate>,
    backoff: Backoff,
) -> Result<(), Unavailable> {
    let verified = Filter {
        provider: Some(lane.provider.clone()),
        account: Some(lane.account.clone()),
        states: Some(vec![State::Verified]),
        ..Filter::default()
    };
    let mut is_scout_out = false;
    for id in api.ledger.list(&verified, Order::NewestFirst, None, 1).await?.into_iter().chain(scouting.scout)
    {
        let Some(record) = api.ledger.load(id).await? else { continue };
        is_scout_out |= record.transaction.phase() == Phase::Active;
        if record.transaction.is_published() && record.updated_at > scouting.worked_at {
            scouting.worked_at = record.updated_at;
            scouting.tries = 0;
        }
    }
    // Longest held first. A scout that fails again thus goes to the back, and cannot keep the others from their
    // turn.
    held.sort_by_key(|held| held.since);
    let (mut due, now) = (held.partition_point(|held| held.since < scouting.worked_at), api.engine.now());
    if is_scout_out || due > 0 {
        scouting.next = None;
    } else if *scouting.next.get_or_insert(now + backoff.after(scouting.tries + 1)) <= now {
        due = 1;
        scouting.scout = held.first().map(|held| held.id);
        scouting.tries += 1;
        scouting.next = None;
    }
    let retry = Observation::Resolve { action: Action::Retry, by: auto_retry(), note: String::new() };
    for group in held[..due].chunks(AT_ONCE) {
        // Errors are ignored: a transaction that has changed since it was listed is being handled by someone else.
        join_all(group.iter().map(|held| api.engine.intervene(held.id, &retry, Some(held.version)))).await;
    }
    Ok(())
}

use pubtx_contract::{Class, Span};
use pubtx_engine::{Store, TxId};
use pubtx_ledger::{Filter, Order};
use pubtx_machine::{Reason, State};

use super::{Bench, NOW, accepted, story};

/// Ids 1 to 30: VERIFIED, DEFERRED and FAILED in turn. The even ones are the shop's, and labelled.
async fn filled() -> Bench {
    let bench = Bench::new().await;
    for id in 1..=30 {
        let first = accepted(id, |head| {
            head.trace.trace_id = format!("trace-{}", id / 10);
            if id % 2 == 0 {
                head.intent.scope = "shop".into();
                head.labels = [("team".into(), "web".into()), ("n".into(), id.to_string())].into();
            }
        });
        let class = [Class::Rejected, Class::Accepted, Class::Unauthorized][id as usize % 3];
        bench.commit(story(first, class, &format!("r{id}"))).await;
    }
    bench
}

#[tokio::test]
async fn every_filter_pages_through_its_own_once_in_both_orders() {
    let bench = filled().await;
    let (all, text) = (Filter::default, |text: &str| Some(text.to_owned()));
    let labels = |pairs: &[(&str, &str)]| {
        pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
    };
    type Picks = fn(&i64) -> bool;
    let cases: [(Filter, Picks); 10] = [
        (all(), |_| true),
        (Filter { scope: text("shop"), ..all() }, |id| id % 2 == 0),
        (Filter { states: Some(vec![State::Verified, State::Failed]), ..all() }, |id| id % 3 != 2),
        (Filter { states: Some(vec![]), ..all() }, |_| false),
        (Filter { reasons: Some(vec![Reason::CredentialsRefused]), provider: text("blog"), ..all() }, |id| {
            id % 3 == 2
        }),
        (Filter { account: text("' OR ''='"), ..all() }, |_| false),
        (Filter { labels: labels(&[("team", "web")]), states: Some(vec![State::Failed]), ..all() }, |id| {
            id % 6 == 0
        }),
        (Filter { labels: labels(&[("team", "web"), ("n", "8")]), ..all() }, |id| *id == 8),
        (Filter { resource_id: text("r4"), ..all() }, |id| *id == 4),
        (Filter { trace_id: text("trace-1"), scope: text("newsroom"), ..all() }, |id| {
            id / 10 == 1 && id % 2 == 1
        }),
    ];
    for (filter, is_wanted) in cases {
        let mut expected: Vec<_> = (1..=30).filter(is_wanted).map(TxId).collect();
        for order in [Order::OldestFirst, Order::NewestFirst] {
            let mut listed: Vec<TxId> = Vec::new();
            while let page @ [_, ..] =
                &bench.ledger.list(&filter, order, listed.last().copied(), 4).await.unwrap()[..]
            {
                listed.extend(page);
            }
            assert_eq!(listed, expected, "{filter:?}");
            expected.reverse();
        }
    }
}

#[tokio::test]
async fn the_counts_and_the_outcomes_follow_every_commit() {
    let bench = filled().await;
    let tallies = bench.ledger.tallies().await.unwrap();
    assert!(tallies.len() == 6 && tallies.iter().all(|tally| tally.count == 5), "{tallies:?}");
    let minutes = bench.ledger.outcomes_per_minute(NOW).await.unwrap();
    assert_eq!(minutes.iter().map(|minute| minute.count).collect::<Vec<_>>(), [10, 10, 10]);

    let first = bench.ledger.outcomes(Some("shop"), 0, 10).await.unwrap();
    let rest = bench.ledger.outcomes(Some("shop"), first.position, 10).await.unwrap();
    let ids: Vec<_> = first.outcomes.iter().chain(&rest.outcomes).map(|outcome| outcome.id.0).collect();
    assert_eq!(ids, (2..=30).step_by(2).collect::<Vec<_>>());
    assert_eq!(rest.position, bench.ledger.outcome_horizon().await.unwrap());
}

#[tokio::test]
async fn retention_goes_in_batches_and_spares_what_is_young_or_held() {
    let bench = filled().await;
    assert_eq!(bench.ledger.drop_payloads(NOW, 20).await.unwrap(), 0);
    for expected in [20, 10, 0] {
        assert_eq!(bench.ledger.drop_payloads(NOW + Span::millis(1), 20).await.unwrap(), expected);
    }
    for id in 1..=30 {
        assert_eq!(bench.ledger.payload(TxId(id)).await.unwrap().is_some(), id % 3 == 2);
        assert!(bench.ledger.load(TxId(id)).await.unwrap().is_some());
    }
}

#[tokio::test]
async fn a_page_of_records_has_a_cursor_only_while_it_is_full() {
    let (bench, all) = (filled().await, Filter::default());
    for (cursor, ids, next) in [(None, 1..=20, Some(TxId(20))), (Some(TxId(20)), 21..=30, None)] {
        let page = bench.ledger.record_page(&all, Order::OldestFirst, cursor, 20).await.unwrap();
        assert!(page.records.iter().map(|record| record.id).eq(ids.map(TxId)));
        assert_eq!((page.next, page.unreadable.len()), (next, 0));
    }
}

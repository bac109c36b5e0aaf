use std::sync::Arc;

use futures_util::future::join_all;
use pubtx_contract::{Class, Span, Time};
use pubtx_engine::{SHORT_PAYLOAD_BYTES, Snapshot, Store, TxId, Write, WriteError};
use pubtx_ledger::{Ledger, Location};
use pubtx_machine::{Event, Observation};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

use super::{Bench, accepted, after, story};
use crate::support::until;

#[tokio::test]
async fn what_is_committed_is_read_back_whole_after_a_reopen() {
    let bench = Bench::new().await;
    let writes = story(accepted(1, |head| head.intent.intent_id = "é'\"\\".into()), Class::Accepted, "r1");
    let last = bench.commit(writes.clone()).await.record;
    bench.ledger.note(&last, Time::from_millis(5), &[Event::Restored]).await.unwrap();
    bench.ledger.close().await;
    drop(bench.ledger);

    let ledger = Ledger::open(&bench.database.location, &pubtx_ledger::Options::with_lease(super::LEASE))
        .await
        .unwrap();
    assert_eq!(ledger.load(TxId(1)).await.unwrap().as_ref(), Some(&*last));
    assert_eq!(ledger.find("newsroom", "é'\"\\").await.unwrap().as_ref(), Some(&*last));
    assert_eq!(ledger.find("shop", "é'\"\\").await.unwrap(), None);
    assert_eq!(ledger.payload(TxId(1)).await.unwrap().unwrap(), "[1]");
    let history: Vec<_> = ledger
        .history(TxId(1), 0, 10)
        .await
        .unwrap()
        .into_iter()
        .map(|entry| entry.events.unwrap())
        .collect();
    assert_eq!(
        history,
        writes.iter().map(|write| write.events.to_vec()).chain([vec![Event::Restored]]).collect::<Vec<_>>()
    );
}

#[tokio::test]
async fn a_snapshot_is_read_back_whole_beside_a_payload_of_any_length_until_retention() {
    let bench = Bench::new().await;
    for (id, length) in (1..).zip([1000, SHORT_PAYLOAD_BYTES, SHORT_PAYLOAD_BYTES + 2]) {
        let payload = "é".repeat(length / 2);
        let first = Write { payload: Some(payload.clone()), ..accepted(id, |_| ()) };
        let mut writes = story(first, Class::Accepted, &id.to_string());
        let snapshot = Snapshot {
            resource_id: id.to_string(),
            read_at: super::NOW,
            method: "GET /".into(),
            body_hash: String::new(),
            truncated: false,
            checks: Vec::new(),
            uncompared: Vec::new(),
            body: format!("before \0 {payload} after"),
        };
        let last = writes.last_mut().unwrap();
        Arc::make_mut(&mut last.record).snapshot = Some(snapshot.into());
        (last.has_new_snapshot, last.payload) = (true, Some(payload.clone()));
        let last = bench.commit(writes).await.record;
        assert_eq!(bench.ledger.load(TxId(id)).await.unwrap().as_ref(), Some(&*last));
        assert_eq!(bench.ledger.payload(TxId(id)).await.unwrap(), Some(payload));
    }
    assert_eq!(bench.ledger.drop_payloads(super::NOW + Span::TICK, 10).await.unwrap(), 3);
    assert_eq!(bench.ledger.load(TxId(1)).await.unwrap().unwrap().snapshot, None);
}

/// On SQLite this fills the log several times over, so checkpoints run beside the commits.
#[tokio::test]
async fn a_long_run_of_commits_is_whole_after_a_reopen() {
    let bench = Bench::new().await;
    let payload = |id: i64| format!("{id:08}").repeat(8000);
    for first in (1..=1200).step_by(40) {
        let writes =
            (first..first + 40).map(|id| Write { payload: Some(payload(id)), ..accepted(id, |_| ()) });
        assert!(join_all(writes.map(|write| bench.ledger.commit(write))).await.iter().all(Result::is_ok));
    }
    bench.ledger.close().await;
    drop(bench.ledger);
    let ledger = Ledger::open(&bench.database.location, &pubtx_ledger::Options::with_lease(super::LEASE))
        .await
        .unwrap();
    for id in 1..=1200 {
        assert!(ledger.payload(TxId(id)).await.unwrap() == Some(payload(id)), "{id}");
    }
}

#[tokio::test]
async fn the_fence_admits_one_write_per_version_and_one_per_identity() {
    let bench = Bench::new().await;
    let twins =
        (1..=20).map(|id| bench.ledger.commit(accepted(id, |head| head.intent.intent_id = "same".into())));
    assert_eq!(join_all(twins).await.iter().filter(|outcome| outcome.is_ok()).count(), 1);

    let first = bench.commit([accepted(100, |_| ())]).await;
    let rivals = (0..20).map(|token| bench.ledger.commit(after(&first, &Observation::Turn { token })));
    let outcomes = join_all(rivals).await;
    let winner = outcomes.iter().position(Result::is_ok).unwrap();
    assert_eq!(outcomes.iter().filter(|outcome| matches!(outcome, Err(WriteError::Conflict))).count(), 19);
    assert_eq!(
        bench.ledger.load(TxId(100)).await.unwrap().unwrap().transaction.attempts()[0].token,
        winner as u64
    );

    let same_id = accepted(100, |head| head.intent.intent_id = "other".into());
    assert!(matches!(bench.ledger.commit(same_id).await, Err(WriteError::Conflict)));
    assert_eq!(
        bench.ledger.history(TxId(100), 0, 100).await.unwrap().len(),
        2,
        "a refused write leaves no history"
    );
    assert_eq!(
        bench.ledger.tallies().await.unwrap().iter().map(|tally| tally.count).collect::<Vec<_>>(),
        [1, 1]
    );
}

#[tokio::test]
async fn waiting_writes_share_a_commit_and_one_bad_row_fails_alone() {
    let bench = Bench::new().await;
    bench.commit(story(accepted(1, |_| ()), Class::Accepted, "taken")).await;
    let mut twin = story(accepted(2, |_| ()), Class::Accepted, "taken");
    let verification = twin.pop().unwrap();
    bench.commit(twin).await;

    let commits = bench.ledger.commits();
    let mut writes: Vec<_> = (10..110).map(|id| accepted(id, |_| ())).collect();
    writes.insert(50, verification);
    let mut outcomes = join_all(writes.into_iter().map(|write| bench.ledger.commit(write))).await;
    assert!(matches!(outcomes.remove(50), Err(WriteError::ResourceTaken)));
    assert!(outcomes.iter().all(Result::is_ok));
    assert!(bench.ledger.commits() - commits < 20);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_connections_that_go_silent_are_replaced() {
    let bench = Bench::new().await;
    let mut url = url::Url::parse(&bench.database.url).unwrap();
    let (listener, port, cut) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), url.port().unwrap(), Arc::<Notify>::default());
    url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
    let cuts = cut.clone();
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let cut = cuts.clone().notified_owned();
            tokio::spawn(async move {
                let mut far = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
                tokio::select! {
                    _ = tokio::io::copy_bidirectional(&mut near, &mut far) => {}
                    () = cut => std::future::pending().await,
                }
            });
        }
    });
    let ledger = Ledger::open(
        &Location::parse(url.as_str(), "".as_ref(), &mut Vec::new()).unwrap(),
        &pubtx_ledger::Options::with_lease(Span::millis(2000)),
    )
    .await
    .unwrap();
    until("a write is taken", async || {
        !matches!(ledger.commit(accepted(1, |_| ())).await, Err(WriteError::Unavailable(_)))
    })
    .await;
    let mut ids = 2..;
    until("every connection is silent", async || {
        // The pool's spare connection may open after a cut.
        cut.notify_waiters();
        ledger.commit(accepted(ids.next().unwrap(), |_| ())).await.is_err()
    })
    .await;
    until("a write is taken again", async || {
        ledger.commit(accepted(ids.next().unwrap(), |_| ())).await.is_ok()
    })
    .await;
}

use futures_util::future::join_all;
use pubtx_contract::{Span, Time};
use pubtx_engine::{Claim, ClaimKind, Heartbeat, Pulse, ReplicaId, Store, TxId, WriteError};
use pubtx_machine::Observation;

use super::{Bench, LEASE, NOW, accepted, after, lane};

impl Bench {
    pub async fn claim(&self, replica: i64, kind: ClaimKind, now: Time, limit: usize) -> Vec<i64> {
        let claimed = self
            .ledger
            .claim(Claim { lane: &lane(), kind, replica: ReplicaId(replica), now, limit })
            .await
            .unwrap();
        assert!(
            claimed
                .work
                .iter()
                .all(|(record, payload)| *payload
                    == pubtx_engine::Payload::Short(format!("[{}]", record.id.0)))
        );
        let mut ids: Vec<_> = claimed.work.iter().map(|(record, _)| record.id.0).collect();
        ids.sort_unstable();
        ids
    }

    pub async fn beat(&self, replica: i64) -> Pulse {
        self.ledger
            .beat(&Heartbeat {
                replica: ReplicaId(replica),
                lease: LEASE * 100,
                capabilities: Default::default(),
                throttles: vec![],
                known_pauses: None,
            })
            .await
            .unwrap()
    }
}

#[tokio::test]
async fn a_claim_takes_the_earliest_of_its_own_kind_and_lane() {
    let bench = Bench::new().await;
    bench.commit((1..=6).map(|id| accepted(id, |_| ()))).await;
    bench.commit([after(&accepted(4, |_| ()), &Observation::Turn { token: 1 })]).await;
    bench.commit([accepted(7, |head| head.intent.account = "bob".into())]).await;
    assert_eq!(bench.claim(1, ClaimKind::DueInDoubt, Time::from_millis(3), 10).await, [0; 0]);
    assert_eq!(bench.claim(1, ClaimKind::DueInDoubt, Time::from_millis(100), 10).await, [4]);
    assert_eq!(bench.claim(1, ClaimKind::Due, Time::from_millis(100), 2).await, [1, 2]);
    assert_eq!(bench.claim(1, ClaimKind::Due, Time::from_millis(4), 10).await, [3]);
    assert_eq!(bench.claim(1, ClaimKind::Expired, NOW + Span::millis(5), 10).await, [5]);
    let queues = bench.beat(1).await.queues;
    let mut heads: Vec<_> =
        queues.iter().map(|queue| (&*queue.lane.account, queue.next_due, queue.next_expiry)).collect();
    heads.sort_unstable();
    assert_eq!(
        heads,
        [
            ("alice", Time::from_millis(6), NOW + Span::millis(6)),
            ("bob", Time::from_millis(7), NOW + Span::millis(7))
        ]
    );
}

#[tokio::test]
async fn no_two_replicas_claim_the_same_work() {
    let bench = Bench::new().await;
    join_all((1..=200).map(|id| bench.commit([accepted(id, |_| ())]))).await;
    let mut ids =
        join_all((1..=8).map(|replica| bench.claim(replica, ClaimKind::Due, NOW, 30))).await.concat();
    ids.extend(bench.claim(9, ClaimKind::Due, NOW, 200).await);
    ids.sort_unstable();
    assert_eq!(ids, (1..=200).collect::<Vec<_>>());
}

#[tokio::test]
async fn work_stays_with_a_live_replica_and_is_fenced_from_one_that_is_gone() {
    let bench = Bench::new().await;
    let mut held = bench.commit([accepted(1, |_| ())]).await;
    bench.beat(1).await;
    bench.claim(1, ClaimKind::Due, NOW, 1).await;
    held.record = bench.ledger.load(TxId(1)).await.unwrap().unwrap().into();
    bench.ledger.release(ReplicaId(2), &[TxId(1)]).await.unwrap();
    assert_eq!((bench.beat(2).await.members.len(), bench.beat(1).await.leased), (2, vec![TxId(1)]));
    assert_eq!(bench.claim(2, ClaimKind::Due, Time::NEVER - LEASE, 1).await, [0; 0]);

    bench.ledger.leave(ReplicaId(1)).await.unwrap();
    assert_eq!(bench.beat(2).await.members.len(), 1);
    let stale = bench.ledger.commit(after(&held, &Observation::Turn { token: 1 })).await;
    assert!(matches!(stale, Err(WriteError::Conflict)));
    assert_eq!(bench.claim(2, ClaimKind::Due, Time::NEVER - LEASE, 1).await, [1]);
}

#[tokio::test]
async fn pauses_throttles_and_restore_mode_reach_every_replica() {
    let bench = Bench::new().await;
    let (ledger, lane) = (&bench.ledger, lane());
    assert_eq!(ledger.pause("blog", &["alice"], "oncall", "why").await.unwrap(), ["alice"]);
    assert_eq!(ledger.pause("blog", &["alice"], "other", "again").await.unwrap(), [""; 0]);
    for until in [Time::NEVER, Time::NEVER - Span::TICK] {
        ledger
            .beat(&Heartbeat {
                replica: ReplicaId(1),
                lease: LEASE,
                capabilities: Default::default(),
                throttles: vec![(lane.clone(), until)],
                known_pauses: None,
            })
            .await
            .unwrap();
    }
    ledger.begin_restore(Some(Time::from_millis(5)), Span::ZERO).await.unwrap();
    let pulse = bench.beat(2).await;
    let pauses = pulse.pauses.unwrap().spans;
    assert_eq!((pauses.len(), pauses[0].pause.until), (1, None));
    assert_eq!(
        (pulse.throttles, ledger.era().restore.unwrap().since),
        (vec![(lane.clone(), Time::NEVER)], Time::from_millis(5))
    );

    assert_eq!(ledger.resume("blog", &["alice", "bob"], "oncall", "").await.unwrap(), ["alice"]);
    assert!(ledger.end_restore("oncall", "").await.unwrap());
    let pulse = bench.beat(2).await;
    assert!(pulse.pauses.unwrap().spans[0].pause.until.is_some() && !ledger.era().restore.unwrap().is_on);
    ledger.finish_sweep(ledger.era().began).await.unwrap();
    assert_eq!(ledger.era().restore, None);
}

#[tokio::test]
async fn a_breakers_probes_take_the_newest_untried_work_or_the_longest_waiting_retry() {
    let bench = Bench::new().await;
    bench.commit((1..=6).map(|id| accepted(id, |_| ()))).await;
    bench.commit([3, 2, 5].map(|id| after(&accepted(id, |_| ()), &Observation::Turn { token: 1 }))).await;
    assert_eq!(bench.claim(1, ClaimKind::Untried, Time::from_millis(5), 1).await, [4]);
    assert_eq!(bench.claim(1, ClaimKind::DueAgain, Time::from_millis(5), 1).await, [2]);
}

#[tokio::test]
async fn every_pause_of_an_active_transaction_counts_and_is_read_only_when_one_changes() {
    let (bench, names) = (Bench::new().await, (0..1500).map(|n| format!("\"é{n}")).collect::<Vec<_>>());
    let (ledger, names) = (&bench.ledger, names.iter().map(String::as_str).collect::<Vec<_>>());
    let beat = async |known_pauses| {
        let heartbeat = Heartbeat {
            replica: ReplicaId(1),
            lease: LEASE,
            capabilities: Default::default(),
            throttles: vec![],
            known_pauses,
        };
        ledger.beat(&heartbeat).await.unwrap().pauses
    };
    assert_eq!(ledger.pause("blog", &names, "oncall", "why").await.unwrap().len(), 1500);
    let paused = beat(None).await.unwrap().version;
    assert!(beat(Some(paused)).await.is_none());
    assert_eq!(ledger.resume("blog", &names, "oncall", "").await.unwrap().len(), 1500);
    assert!(beat(Some(paused)).await.is_some());

    bench.database.execute("UPDATE pauses SET started_at = 1000, ended_at = 2000").await;
    assert_eq!(beat(None).await.unwrap().spans.len(), 0, "no transaction is old enough to care");
    bench.commit([accepted(1, |_| ())]).await;
    assert_eq!(beat(None).await.unwrap().spans.len(), 1500);
}

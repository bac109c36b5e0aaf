//! What keeps a ledger from being misread, or filled with nonsense.

use pubtx_contract::{Class, Time};
use pubtx_engine::{ClaimKind, Heartbeat, ReplicaId, Store, TxId};
use sea_orm::ConnectionTrait;

use super::{Bench, LEASE, NOW, accepted, story};

#[tokio::test]
async fn a_record_with_a_feature_of_a_later_release_is_left_alone() {
    let bench = Bench::new().await;
    bench.commit((1..=3).map(|id| accepted(id, |_| ()))).await;
    assert_eq!(bench.claim(9, ClaimKind::Due, NOW, 1).await, [1], "by a replica that has no lease");
    bench.database.execute("UPDATE transactions SET features = 1099511627776 WHERE id < 3").await;
    let later_ones = async || {
        let dump = bench.database.dump().await;
        dump.lines().filter(|line| line.contains("1099511627776")).collect::<Vec<_>>().join("\n")
    };
    let before = later_ones().await;
    assert_eq!(before.lines().count(), 2);

    let queues = bench.beat(1).await.queues;
    assert_eq!((queues.len(), queues[0].next_due), (1, Time::from_millis(3)));
    assert_eq!(bench.claim(1, ClaimKind::Due, Time::NEVER - LEASE, 10).await, [3]);
    assert_eq!(bench.claim(1, ClaimKind::Expired, Time::NEVER - LEASE, 10).await, [0; 0]);
    assert!(bench.beat(1).await.queues.is_empty());
    assert!(bench.ledger.load(TxId(2)).await.unwrap_err().0.contains("newer pubtx"));
    assert!(bench.ledger.find("newsroom", "2").await.is_err(), "it must not be taken for a new intent");
    assert_eq!(later_ones().await, before);
}

#[tokio::test]
async fn a_running_replica_loses_its_lease_once_the_format_has_moved_past_it() {
    let bench = Bench::new().await;
    bench.beat(1).await;
    bench.database.execute("UPDATE marks SET value = 99 WHERE name = 'oldest_format_served'").await;
    let heartbeat = Heartbeat {
        replica: ReplicaId(2),
        lease: LEASE,
        capabilities: Default::default(),
        throttles: vec![],
        known_pauses: None,
    };
    assert!(bench.ledger.beat(&heartbeat).await.unwrap_err().0.contains("upgrade this replica"));
    assert_eq!(bench.ledger.members(Time::EPOCH).await.unwrap().len(), 1);
}

#[tokio::test]
async fn the_database_refuses_rows_that_cannot_be() {
    let bench = Bench::new().await;
    bench.commit([accepted(1, |_| ())]).await;
    bench.commit(story(accepted(2, |_| ()), Class::Accepted, "r2")).await;
    let connection = bench.database.connect().await;
    for (change, constraint) in [
        ("transactions SET version = 0", "transactions_are_whole"),
        ("transactions SET replica = 1 WHERE id = 1", "transactions_have_one_place"),
        ("transactions SET due_at = NULL, expires_at = NULL WHERE id = 1", "transactions_have_one_place"),
        ("transactions SET due_at = 1, expires_at = 1 WHERE id = 2", "transactions_have_one_place"),
        ("transactions SET resource_id = NULL WHERE id = 2", "transactions_publish_a_resource"),
        ("intents SET head_cbor = NULL", "intents_have_one_head"),
        ("history SET events = '[]'", "history_has_events"),
        ("outcomes SET state = 1", "outcomes_are_not_active"),
    ] {
        let refusal = connection.execute_unprepared(&format!("UPDATE {change}")).await.unwrap_err();
        assert!(refusal.to_string().contains(constraint), "{change}: {refusal}");
    }
}

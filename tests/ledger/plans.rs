//! What a query costs must not depend on how empty the ledger was when PostgreSQL planned it.

use pubtx_engine::Store;
use sea_orm::{ConnectionTrait, DbBackend, Statement};

use super::{Bench, accepted};
use crate::support::until;

const ROWS: i64 = 500;
/// Enough for each of the pool's connections to settle on a plan.
const CALLS: usize = 50;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn finding_intents_by_name_does_not_walk_their_scope() {
    let Bench { ledger, database, .. } = Bench::new().await;
    database.execute("ALTER TABLE transactions SET (autovacuum_enabled = false)").await;
    for _ in 0..CALLS {
        assert!(ledger.find_many("newsroom", &["7", "absent"]).await.unwrap().is_empty());
    }
    ledger.commit_all((1..=ROWS).map(|id| accepted(id, |_| ())).collect()).await.unwrap();
    for _ in 0..CALLS {
        let found = ledger.find_many("newsroom", &["7", "absent"]).await.unwrap();
        assert_eq!(Vec::from_iter(found.iter().map(|record| record.id.0)), [7]);
    }
    ledger.close().await;
    drop(ledger);

    let connection = database.connect().await;
    let number = async |sql: &str| -> i64 {
        let row = connection.query_one_raw(Statement::from_string(DbBackend::Postgres, sql)).await;
        row.unwrap().unwrap().try_get_by_index(0).unwrap()
    };
    // A session reports what it has read as it ends.
    let sessions = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()";
    until("the ledger's sessions have ended", async || number(sessions).await == 1).await;
    let read =
        number("SELECT sum(idx_tup_read)::bigint FROM pg_stat_user_indexes WHERE relname = 'transactions'")
            .await;
    assert!((CALLS as i64..4 * ROWS).contains(&read), "{read} index entries were read");
}

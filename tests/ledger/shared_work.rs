//! What replicas agree on through the ledger, beside transactions.

use pubtx_engine::Store;

use super::{Bench, LEASE};

#[tokio::test]
async fn a_line_grows_only_from_the_length_that_was_read() {
    let Bench { ledger, .. } = &Bench::new().await;
    for (from, names) in [(0, &["a"][..]), (0, &["b"]), (1, &["a", "c"]), (1, &["a", "d"])] {
        let line: Vec<_> = names.iter().map(ToString::to_string).collect();
        ledger.extend_line("scope", "subject", from, &line).await.unwrap();
    }
    assert_eq!(ledger.line("scope", "subject").await.unwrap(), ["a", "c"]);
    assert_eq!(ledger.line("other", "subject").await.unwrap(), [""; 0]);
}

#[tokio::test]
async fn a_job_has_one_holder_and_its_position_outlives_it() {
    let Bench { ledger, .. } = &Bench::new().await;
    let of = |holder| ledger.job("job".into(), holder, LEASE);
    assert_eq!(ledger.claim_job(&of(1), 5).await.unwrap(), Some(5));
    assert_eq!(ledger.claim_job(&of(2), 0).await.unwrap(), None);
    assert!(!ledger.advance_job(&of(2), 9).await.unwrap());
    assert!(ledger.advance_job(&of(1).unleased(), 7).await.unwrap());
    assert_eq!(ledger.claim_job(&of(2), 0).await.unwrap(), Some(7));
}

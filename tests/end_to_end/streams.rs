use pubtx_mock::Fault;
use pubtx_proto::{self as pb, State};
use tonic::Streaming;

use crate::support::{PATIENCE, Server, Site, post, reason, until};

async fn outcomes(
    server: &Server,
    cursor: &str,
) -> Result<Streaming<pb::WatchOutcomesResponse>, tonic::Status> {
    let request = pb::WatchOutcomesRequest { cursor: cursor.into(), from_start: false };
    Ok(server.api().await.watch_outcomes(request).await?.into_inner())
}

/// The next outcome's intent id, state and cursor.
async fn next(stream: &mut Streaming<pb::WatchOutcomesResponse>) -> (String, State, String) {
    loop {
        let response = stream.message().await.unwrap().unwrap();
        if let Some(transaction) = &response.transaction {
            return (transaction.publish_intent_id.clone(), response.state(), response.cursor);
        }
    }
}

#[tokio::test]
async fn watch_sends_rising_versions_and_ends_with_the_outcome() {
    let site = Site::new().await;
    let server = site.start().await;
    server.pubtx(&["pause", "keyed", "--note", "test"]).await.ends(0);
    let request =
        pb::WatchTransactionRequest { publish_transaction_id: server.submit(post("keyed", "a")).await };
    let mut stream = server.api().await.watch_transaction(request).await.unwrap().into_inner();
    server.pubtx(&["resume", "keyed"]).await.ends(0);
    let mut seen = Vec::new();
    while let Some(response) = stream.message().await.unwrap() {
        seen.extend(response.transaction);
    }
    assert!(seen.is_sorted_by(|earlier, later| earlier.version < later.version));
    assert_eq!((seen[0].state(), seen.last().unwrap().state()), (State::Pending, State::Verified));
    assert_eq!(site.tally("a"), (1, 1));
}

#[tokio::test]
async fn a_callers_outcomes_resume_across_a_restart() {
    let site = Site::new().await;
    site.script("second", [Fault::status(401)]);
    let server = site.start().await;
    server.publish(post("keyed", "before the stream")).await;
    let mut stream = outcomes(&server, "").await.unwrap();
    server.publish(post("keyed", "first")).await;
    let (intent, state, cursor) = next(&mut stream).await;
    assert_eq!((&*intent, state), ("first", State::Verified));
    server.client("shop").await.publish(post("keyed", "theirs"), PATIENCE).await.unwrap();
    let held = server.publish(post("keyed", "second")).await.publish_transaction_id;
    server.resolve(&held, pb::resolve_transaction_request::Action::Close, "").await.unwrap();
    server.stop().await;

    let server = site.start().await;
    let mut stream = outcomes(&server, &cursor).await.unwrap();
    for expected in [State::Deferred, State::Closed] {
        let (intent, state, _) = next(&mut stream).await;
        assert_eq!((&*intent, state), ("second", expected));
    }
    assert_eq!(reason(outcomes(&server, "made up").await), "INVALID_FIELD");
}

#[tokio::test]
async fn a_cursor_that_retention_has_passed_says_so() {
    let mut site = Site::new().await;
    site.set("ledger.retention = '1s'");
    let server = site.start().await;
    let cursor = outcomes(&server, "").await.unwrap().message().await.unwrap().unwrap().cursor;
    server.publish(post("keyed", "a")).await;
    let first = async || outcomes(&server, &cursor).await?.message().await;
    until("the outcome is dropped", async || first().await.is_err()).await;
    assert_eq!(reason(first().await), "CURSOR_EXPIRED");
}

//! Running `apply` again gives a new budget, once, to what has only run out of one.

use futures_util::{StreamExt, stream};
use pubtx_client::{Client, Outcome};
use pubtx_proto as pb;

const CALLS_AT_ONCE: usize = 16;

pub fn is_spent(transaction: &pb::Transaction) -> bool {
    !transaction.holds.is_empty() && transaction.holds.iter().all(|hold| hold.kind() == pb::hold::Kind::Spent)
}

pub async fn spent(client: &Client, recorded: Vec<Outcome>) -> Vec<Outcome> {
    let renew = async |outcome: Outcome| {
        let Outcome::Held(held) = &outcome else { return outcome };
        if !is_spent(held) {
            return outcome;
        }
        let request = pb::RenewTransactionRequest {
            publish_transaction_id: held.publish_transaction_id.clone(),
            expected_version: held.version,
        };
        // One that cannot be renewed is reported as held.
        let renewed = client.publish_service().renew_transaction(request).await.ok();
        renewed.and_then(|response| response.into_inner().transaction).map_or(outcome, Outcome::from)
    };
    stream::iter(recorded).map(renew).buffered(CALLS_AT_ONCE).collect().await
}

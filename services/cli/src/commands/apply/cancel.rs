//! Stops what a file has left unsent, whether or not its intents wait for each other.

use futures_util::future::try_join_all;
use pubtx_client::Client;
use pubtx_proto as pb;

use super::plan::Plan;
use crate::commands::cancel::show_stopped;
use crate::output::{Exit, print_json};

const AT_ONCE: usize = 64;

pub async fn all(client: &Client, plan: &Plan, as_json: bool) -> anyhow::Result<Exit> {
    let mut steps = Vec::new();
    // The latest go first, so that none is released by an earlier one that ends meanwhile.
    for group in plan.requests.rchunks(AT_ONCE) {
        let cancels = group.iter().rev().map(|request| cancel(client, &request.publish_intent_id));
        steps.extend(try_join_all(cancels).await?.into_iter().flatten());
    }
    anyhow::ensure!(!steps.is_empty(), "none of the file's intents is recorded, so nothing was cancelled");
    steps.reverse();
    if as_json {
        steps.iter().try_for_each(|step| print_json("Transaction", step))?;
    }
    show_stopped(&steps, as_json)
}

/// `None` if it was never recorded.
async fn cancel(client: &Client, intent_id: &str) -> Result<Option<pb::Transaction>, tonic::Status> {
    let Some(found) = crate::changes::find(client, intent_id).await? else { return Ok(None) };
    let request = pb::CancelTransactionRequest { publish_transaction_id: found.publish_transaction_id };
    Ok(client.publish_service().cancel_transaction(request).await?.into_inner().transaction)
}

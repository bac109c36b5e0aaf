//! Stops what a file has left unsent, whether or not its intents wait for each other.

use futures_util::future::try_join_all;
use pubtx_client::Client;
use pubtx_proto as pb;

use super::edits;
use super::plan::Plan;
use crate::changes;
use crate::commands::cancel::show_stopped;
use crate::output::{Exit, print_json};

const AT_ONCE: usize = 64;

pub async fn all(client: &Client, plan: &Plan, as_json: bool) -> anyhow::Result<Exit> {
    let mut steps = Vec::new();
    // The last step is cancelled first, or an earlier one that ends meanwhile could release it.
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

/// Cancels a step and its unfinished edits, and gives them, the last first. Empty if it was never recorded.
async fn cancel(client: &Client, intent_id: &str) -> Result<Vec<pb::Transaction>, tonic::Status> {
    let Some(step) = changes::find(client, intent_id).await? else { return Ok(Vec::new()) };
    let (found, mut cancelled) = (edits::with_unfinished_edits(client, step).await?, Vec::new());
    for one in found.iter().rev() {
        cancelled.push(changes::cancel(client, one).await?);
    }
    Ok(cancelled)
}

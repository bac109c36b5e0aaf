//! Stops what a file has left unsent, whether or not its intents wait for each other.

use futures_util::future::try_join_all;
use pubtx_client::Client;

use super::edits;
use super::plan::Plan;
use crate::changes;
use crate::commands::cancel::show_stopped;
use crate::output::{Exit, print_json};

const AT_ONCE: usize = 64;

pub async fn all(client: &Client, plan: &Plan, as_json: bool) -> anyhow::Result<Exit> {
    let mut steps = Vec::new();
    // The last step is cancelled first, or an earlier one that ends meanwhile could release it.
    for group in edits::steps_and_edits(client, plan).await?.rchunks(AT_ONCE) {
        steps.extend(try_join_all(group.iter().rev().map(|one| changes::cancel(client, one))).await?);
    }
    anyhow::ensure!(!steps.is_empty(), "none of the file's intents is recorded, so nothing was cancelled");
    steps.reverse();
    if as_json {
        steps.iter().try_for_each(|step| print_json("Transaction", step))?;
    }
    show_stopped(&steps, as_json)
}

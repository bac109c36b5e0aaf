//! What the server has of a file's intents already.

use std::collections::BTreeSet;

use futures_util::{StreamExt, TryStreamExt, stream};
use pubtx_client::Client;
use pubtx_proto as pb;

use super::plan::Plan;
use super::steps::STEP_LABEL;
use crate::changes::find;

const AT_ONCE: usize = 32;

/// For each request, its transaction.
pub async fn of_requests(
    client: &Client,
    plan: &Plan,
) -> Result<Vec<Option<pb::Transaction>>, tonic::Status> {
    stream::iter(&plan.requests)
        .map(|request| find(client, &request.publish_intent_id))
        .buffered(AT_ONCE)
        .try_collect()
        .await
}

/// The file's recorded intents, in order. A glob may have matched other files when they were recorded, so its step's
/// are also found by their label.
pub async fn steps(client: &Client, plan: &Plan) -> anyhow::Result<Vec<pb::Transaction>> {
    let (mut steps, mut labels) = (Vec::new(), BTreeSet::new());
    let mut seen = BTreeSet::from_iter(plan.requests.iter().map(|request| request.publish_intent_id.clone()));
    for (request, found) in plan.requests.iter().zip(of_requests(client, plan).await?) {
        steps.extend(found);
        let Some(step) = request.labels.get(STEP_LABEL).filter(|step| labels.insert(*step)) else { continue };
        for listed in labelled(client, step).await? {
            let is_made_up = listed.subject().is_some() && listed.publish_intent_id.contains('#');
            if !is_made_up && seen.insert(listed.publish_intent_id.clone()) {
                // An operator is also listed other callers' intents.
                steps.extend(find(client, &listed.publish_intent_id).await?);
            }
        }
    }
    Ok(steps)
}

async fn labelled(client: &Client, step: &str) -> Result<Vec<pb::Transaction>, tonic::Status> {
    let filter =
        pb::TransactionFilter { labels: [(STEP_LABEL.into(), step.into())].into(), ..Default::default() };
    let mut request =
        pb::ListTransactionsRequest { filter: Some(filter), oldest_first: true, ..Default::default() };
    let mut listed = Vec::new();
    loop {
        let page = client.publish_service().list_transactions(request.clone()).await?.into_inner();
        listed.extend(page.transactions);
        if page.next_page_token.is_empty() {
            return Ok(listed);
        }
        request.page_token = page.next_page_token;
    }
}

/// Turning a step's one account or file into a list changes its intent id, which would publish it again.
pub async fn refuse_respelled(client: &Client, plan: &Plan) -> anyhow::Result<()> {
    let twins = plan.requests.iter().enumerate().flat_map(|(place, request)| {
        let others = plan.other_ids.get(&request.publish_intent_id).into_iter().flatten();
        others.filter(|id| !plan.other_ids.contains_key(*id)).map(move |id| Ok((place, request, id)))
    });
    let check = async |(place, request, id): (usize, &pb::PublishRequest, &String)| {
        let Some(twin) = find(client, id).await? else { return Ok(()) };
        let is_same = (&twin.provider, &twin.target_account) == (&request.provider, &request.target_account)
            && twin.files.values().map(|file| &file.name).eq(request.files.values().map(|file| &file.name));
        let cause = format!(
            "this is recorded as {id:?}, and a list or glob in `to` or `files` gives it another id; write it as it was, and add a step for what is new"
        );
        if is_same { Err(plan.error_at(place, None, cause)) } else { Ok(()) }
    };
    stream::iter(twins).try_for_each_concurrent(AT_ONCE, check).await
}

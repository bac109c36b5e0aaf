//! What the server has of a file's intents already.

use std::collections::BTreeSet;

use futures_util::{StreamExt, TryStreamExt, stream};
use pubtx_client::Client;
use pubtx_proto as pb;

use super::plan::{Origin, Plan};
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

/// The file's recorded intents, in order. A glob may have matched other files when they were recorded, so its step
/// also has those intents that are tied to the file's others.
pub async fn steps(client: &Client, plan: &Plan) -> anyhow::Result<Vec<pb::Transaction>> {
    let found = of_requests(client, plan).await?;
    let Origin::Steps { publication, names, .. } = &plan.origin else {
        return Ok(found.into_iter().flatten().collect());
    };
    let has_files = plan.requests.iter().any(|request| !request.files.is_empty());
    let mut others =
        if has_files { tied_to(client, &Vec::from_iter(found.iter().flatten())).await? } else { Vec::new() };
    let (mut steps, mut place) = (Vec::new(), 0);
    for step in names.chunk_by(|one, next| one == next) {
        let (before, prefix) = (steps.len(), format!("{publication}/{}/", step[0]));
        steps.extend(found[place..][..step.len()].iter().flatten().cloned());
        steps.extend(others.extract_if(.., |other| other.publish_intent_id.starts_with(&prefix)));
        if steps.len() == before && plan.requests[place].files.values().any(|file| file.name.contains('*')) {
            let cause = "it matches no file, and no other step leads to its intents, so nothing was done; put the files back, or use `pubtx withdraw` or `pubtx cancel` on each intent";
            return Err(plan.error_at(place, Some("files"), cause.into()));
        }
        place += step.len();
    }
    Ok(steps)
}

/// The other steps of their publications, without the changes that the command line has made up.
async fn tied_to(client: &Client, known: &[&pb::Transaction]) -> Result<Vec<pb::Transaction>, tonic::Status> {
    let (mut seen, mut others) = (BTreeSet::new(), Vec::new());
    for one in known {
        if seen.insert(one.publish_intent_id.clone()) {
            let request =
                pb::GetPublicationRequest { publish_transaction_id: one.publish_transaction_id.clone() };
            let steps = client.publish_service().get_publication(request).await?.into_inner().steps;
            others.extend(steps.into_iter().filter(|step| seen.insert(step.publish_intent_id.clone())));
        }
    }
    others.retain(|other| {
        let name = &other.publish_intent_id;
        let is_made_up = other.subject().is_some() && name.contains('#');
        !is_made_up && known.iter().all(|one| one.publish_intent_id != *name)
    });
    Ok(others)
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

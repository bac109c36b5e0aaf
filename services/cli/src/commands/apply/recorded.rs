//! What the server has of a file's intents already.

use futures_util::{TryStreamExt, stream};
use pubtx_client::Client;
use pubtx_proto as pb;

use super::plan::Plan;
use crate::changes::find;

const AT_ONCE: usize = 32;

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

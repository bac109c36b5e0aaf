//! A file that was edited after it was published. Each edit of a step's payload becomes an amendment `STEP#edit-N`,
//! which carries the hash of the whole payload that it leads to. So a later run knows how far the resource is.

use std::collections::BTreeSet;

use futures_util::{StreamExt, TryStreamExt, stream};
use pubtx_client::Client;
use pubtx_contract::{Json, sha256_label};
use pubtx_proto as pb;

use super::difference::{Published, compare};
use super::plan::Plan;
use super::recorded;
use crate::changes;
use crate::commands::evidence;
use crate::output::{Exit, safe};

const AT_ONCE: usize = 32;
const EDIT: &str = "edit";
const HASH_LABEL: &str = "pubtx.file_payload";

enum Standing {
    /// It is new, as it was, or differs in a way that the server will refuse.
    AsWritten,
    /// Its latest edit has ended, and is what the file says.
    Settled(Box<pb::Transaction>),
    /// Its latest edit is what the file says, and goes on.
    UnderWay(Box<pb::PublishRequest>),
    Edited {
        amendment: Box<pb::PublishRequest>,
        differences: Vec<String>,
        outdated: Vec<pb::Transaction>,
    },
}

/// A step, and then those of its edits that may still be sent.
async fn with_unfinished_edits(
    client: &Client,
    step: pb::Transaction,
) -> Result<Vec<pb::Transaction>, tonic::Status> {
    // Only a published step is ever edited.
    if Exit::of(&step) != Exit::Done {
        return Ok(vec![step]);
    }
    let mut found = changes::series(client, &step.publish_intent_id, EDIT).await?;
    found.retain(|edit| edit.phase() != pb::Phase::Final);
    found.insert(0, step);
    Ok(found)
}

/// The file's recorded steps in order, each followed by its unfinished edits.
pub async fn steps_and_edits(client: &Client, plan: &Plan) -> anyhow::Result<Vec<pb::Transaction>> {
    let steps = stream::iter(recorded::steps(client, plan).await?);
    Ok(steps.map(|step| with_unfinished_edits(client, step)).buffered(AT_ONCE).try_concat().await?)
}

#[derive(Default)]
pub struct Reconciled {
    /// The edits that are already published, each with the place of the request that was taken out for it.
    pub settled: Vec<(usize, pb::Transaction)>,
    /// Earlier edits that have had no effect, and that the file no longer says.
    pub outdated: Vec<pb::Transaction>,
}

/// Replaces each edited request by its amendment. A request whose edit is already published is taken out of the
/// plan.
pub async fn reconcile(client: &Client, plan: &mut Plan, may_amend: bool) -> anyhow::Result<Reconciled> {
    let found = plan.requests.iter().zip(recorded::of_requests(client, plan).await?).enumerate();
    let each = stream::iter(found).map(async |(place, (request, found))| {
        standing(client, request, found)
            .await
            .map_err(|cause| plan.error_at(place, Some("payload"), format!("{cause:#}")))
    });
    let standings: Vec<_> = each.buffered(AT_ONCE).try_collect().await?;
    let (mut reconciled, mut first_edit) = (Reconciled::default(), None);
    for (place, standing) in standings.into_iter().enumerate() {
        match standing {
            Standing::AsWritten => {}
            Standing::Settled(transaction) => reconciled.settled.push((place, *transaction)),
            Standing::UnderWay(repeat) => plan.requests[place] = *repeat,
            Standing::Edited { amendment, differences, outdated } => {
                reconciled.outdated.extend(outdated);
                eprintln!(
                    "{} has changed since it was published:",
                    safe(&plan.requests[place].publish_intent_id)
                );
                differences.iter().for_each(|line| eprintln!("  {}", safe(line)));
                (plan.requests[place], first_edit) = (*amendment, first_edit.or(Some(place)));
            }
        }
    }
    if let Some(place) = first_edit.filter(|_| !may_amend) {
        let cause = "DUPLICATE_BLOCKED: it was published with another payload, so nothing was done; pass --amend to correct it";
        return Err(plan.error_at(place, Some("payload"), cause.into()));
    }
    reconciled.settled.iter().rev().for_each(|(place, _)| plan.remove(*place));
    Ok(reconciled)
}

async fn standing(
    client: &Client,
    request: &pb::PublishRequest,
    first: Option<pb::Transaction>,
) -> anyhow::Result<Standing> {
    let first =
        first.filter(|first| Exit::of(first) == Exit::Done && differs_in_payload_at_most(request, first));
    let Some(first) = first else { return Ok(Standing::AsWritten) };
    let withdrawals = changes::series(client, &first.publish_intent_id, changes::WITHDRAWAL).await?;
    if withdrawals.iter().any(|withdrawal| Exit::of(withdrawal) == Exit::Done) {
        eprintln!(
            "{} was withdrawn, and is not published again; to publish it anew, give it another name.",
            safe(&first.publish_intent_id)
        );
    }
    let Ok(wanted @ Json::Object(_)) = Json::parse(&request.payload) else { return Ok(Standing::AsWritten) };
    let (hash, all) = (
        sha256_label(wanted.canonical().as_bytes()),
        changes::series(client, &first.publish_intent_id, EDIT).await?,
    );
    let edits: Vec<_> = all.iter().filter(|edit| !edit.nothing_published).collect();
    match edits.last() {
        None if first.payload_hash == hash => return Ok(Standing::AsWritten),
        Some(last) if last.labels.get(HASH_LABEL) == Some(&hash) && Exit::of(last) == Exit::Done => {
            return Ok(Standing::Settled((*last).clone().into()));
        }
        Some(last) if last.labels.get(HASH_LABEL) == Some(&hash) && last.phase() != pb::Phase::Final => {
            let payload = evidence::fetch(client, &last.publish_transaction_id).await?.payload;
            return Ok(Standing::UnderWay(
                amendment(request, last.publish_intent_id.clone(), &Json::parse(&payload)?, &hash).into(),
            ));
        }
        _ => {}
    }
    let before = published(client, &first, &edits).await?;
    let (fields, differences) = compare(before.as_ref(), &wanted)?;
    let intent_id = changes::numbered(&first.publish_intent_id, EDIT, all.len() + 1);
    let mut partial = amendment(request, intent_id.clone(), &Json::Object(fields), &hash);
    // Send only the fields that changed, since the others could undo a later step's amendment. If the profile
    // refuses that, the provider needs the whole payload.
    if client.preview(std::slice::from_ref(&partial)).await.is_err() {
        partial = amendment(request, intent_id, &wanted, &hash);
    }
    let outdated = edits.into_iter().filter(|edit| edit.effect() == pb::Effect::None).cloned().collect();
    Ok(Standing::Edited { amendment: partial.into(), differences, outdated })
}

fn differs_in_payload_at_most(request: &pb::PublishRequest, first: &pb::Transaction) -> bool {
    let inputs =
        |inputs: &[pb::Input]| inputs.iter().map(prost::Message::encode_to_vec).collect::<BTreeSet<_>>();
    let target = (&request.provider, &request.target_account, &request.operation, &request.params);
    request.subject() == first.subject()
        && (request.subject().is_some()
            || target == (&first.provider, &first.target_account, &first.operation, &first.params))
        && BTreeSet::from_iter(&request.after) == BTreeSet::from_iter(&first.after)
        && inputs(&request.inputs) == inputs(&first.inputs)
        && request
            .files
            .values()
            .map(|file| (&file.digest, &file.name))
            .eq(first.files.values().map(|file| (&file.digest, &file.name)))
}

/// The step's payload with its edits on top. `None` if retention has dropped any of them.
async fn published(
    client: &Client,
    first: &pb::Transaction,
    edits: &[&pb::Transaction],
) -> anyhow::Result<Option<Published>> {
    let mut published = Published::default();
    for one in [first].into_iter().chain(edits.iter().copied()) {
        let Ok(Json::Object(members)) =
            Json::parse(&evidence::fetch(client, &one.publish_transaction_id).await?.payload)
        else {
            return Ok(None);
        };
        published.add(members, Exit::of(one) == Exit::Done);
    }
    Ok(Some(published))
}

fn amendment(
    step: &pb::PublishRequest,
    publish_intent_id: String,
    payload: &Json,
    hash: &str,
) -> pb::PublishRequest {
    let is_used = |input: &&pb::Input| matches!(&input.target, Some(pb::input::Target::Pointer(pointer)) if payload.at(pointer).is_some());
    pb::PublishRequest {
        publish_intent_id,
        change: Some(pb::publish_request::Change::Amends(
            step.subject().unwrap_or(&step.publish_intent_id).to_owned(),
        )),
        payload: payload.canonical(),
        inputs: step.inputs.iter().filter(is_used).cloned().collect(),
        approval_ref: step.approval_ref.clone(),
        labels: step.labels.clone().into_iter().chain([(HASH_LABEL.to_owned(), hash.to_owned())]).collect(),
        ..Default::default()
    }
}

//! A file that was edited after it was published. Each edit of a step's payload becomes an amendment `STEP#edit-N`,
//! which carries the hash of the payload that it leads to. So a later run knows how far the resource is.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{StreamExt, TryStreamExt, stream};
use pubtx_client::Client;
use pubtx_contract::{Json, Object, sha256_label};
use pubtx_proto as pb;

use super::difference::{Difference, Published};
use super::plan::Plan;
use super::recorded;
use crate::changes;
use crate::commands::evidence;
use crate::output::{Exit, remark, safe};

const AT_ONCE: usize = 32;
const EDIT: &str = "edit";
const HASH_LABEL: &str = "pubtx.file_payload";

enum Standing {
    /// It is new, as it was, or differs in a way that the server will refuse.
    AsWritten,
    /// It is withdrawn; or its latest edit has ended, and is what the file says.
    Settled(Box<pb::Transaction>),
    /// Its latest edit is what the file says, and goes on.
    UnderWay(Box<pb::PublishRequest>),
    Edited {
        amendment: Box<pb::PublishRequest>,
        differences: Vec<String>,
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
    /// Some request is now an amendment of its published step.
    pub has_edits: bool,
}

/// Replaces each edited request by its amendment. A request whose edit is already published is taken out of the
/// plan.
pub async fn reconcile(client: &Client, plan: &mut Plan, may_amend: bool) -> anyhow::Result<Reconciled> {
    let found = recorded::of_requests(client, plan).await?;
    let later = LaterSteps::of(plan, &found);
    let found = plan.requests.iter().zip(found).enumerate();
    let each = stream::iter(found).map(async |(place, (request, found))| {
        standing(client, request, found, &later.fields_after(place, request))
            .await
            .map_err(|cause| plan.error_at(place, Some("payload"), format!("{cause:#}")))
    });
    let standings: Vec<_> = each.buffered(AT_ONCE).try_collect().await?;
    let (mut reconciled, mut first_edit) = (Reconciled::default(), None);
    for (place, (standing, outdated)) in standings.into_iter().enumerate() {
        let name = safe(&plan.requests[place].publish_intent_id);
        let cancels = outdated
            .iter()
            .map(|edit| format!("({} is not sent yet, and gives way)", edit.publish_intent_id));
        let mut lines = Vec::from_iter(cancels);
        match standing {
            Standing::AsWritten => {}
            Standing::Settled(transaction) => reconciled.settled.push((place, *transaction)),
            Standing::UnderWay(repeat) => {
                plan.requests[place] = *repeat;
                reconciled.has_edits = true;
            }
            Standing::Edited { amendment, differences } => {
                plan.requests[place] = *amendment;
                reconciled.has_edits = true;
                lines.splice(..0, differences);
            }
        }
        if !lines.is_empty() {
            remark!("{name} has changed since it was published:");
            for line in &lines {
                remark!("  {}", safe(line));
            }
            first_edit = first_edit.or(Some(place));
        }
        reconciled.outdated.extend(outdated);
    }
    if let Some(place) = first_edit.filter(|_| !may_amend) {
        let cause = "DUPLICATE_BLOCKED: it was published with another payload, so nothing was done; pass --amend to correct it";
        return Err(plan.error_at(place, Some("payload"), cause.into()));
    }
    reconciled.settled.iter().rev().for_each(|(place, _)| plan.remove(*place));
    Ok(reconciled)
}

/// The file's amending steps that a new edit could land after, by their subject: the place of each, and the fields
/// that it sets.
struct LaterSteps(BTreeMap<String, Vec<(usize, Vec<String>)>>);

impl LaterSteps {
    fn of(plan: &Plan, recorded: &[Option<pb::Transaction>]) -> Self {
        let is_ahead =
            |one: &pb::Transaction| !one.nothing_published && one.reason() != pb::Reason::Scheduled;
        let mut steps = BTreeMap::<_, Vec<_>>::new();
        for (place, (request, found)) in plan.requests.iter().zip(recorded).enumerate() {
            if let Some(subject) = request.subject().filter(|_| found.as_ref().is_some_and(is_ahead))
                && let Ok(Json::Object(fields)) = Json::parse(&request.payload)
            {
                steps.entry(subject.to_owned()).or_default().push((place, fields.keys().cloned().collect()));
            }
        }
        Self(steps)
    }

    fn fields_after(&self, place: usize, request: &pb::PublishRequest) -> BTreeSet<String> {
        let steps = self.0.get(request.subject().unwrap_or(&request.publish_intent_id)).into_iter().flatten();
        steps.filter(|(other, _)| *other > place).flat_map(|(_, fields)| fields.clone()).collect()
    }
}

/// Stops unless each is sure to have had no effect, since the new amendments were worked out without them.
pub async fn cancel_outdated(client: &Client, outdated: &[pb::Transaction]) -> anyhow::Result<()> {
    for edit in outdated {
        let is_cancelled = changes::cancel(client, edit).await?.nothing_published;
        anyhow::ensure!(is_cancelled, "{} has been sent meanwhile; run this again", edit.publish_intent_id);
    }
    Ok(())
}

/// Also gives the step's outdated edits. The fields that are `set_later` are left to the steps that set them.
async fn standing(
    client: &Client,
    request: &pb::PublishRequest,
    first: Option<pb::Transaction>,
    set_later: &BTreeSet<String>,
) -> anyhow::Result<(Standing, Vec<pb::Transaction>)> {
    let Some(first) = first.filter(|first| differs_in_payload_at_most(request, first)) else {
        return Ok((Standing::AsWritten, Vec::new()));
    };
    match first.outcome() {
        pb::Outcome::Published => {}
        pb::Outcome::Withdrawn => return Ok((Standing::Settled(first.into()), Vec::new())),
        _ => return Ok((Standing::AsWritten, Vec::new())),
    }
    let Ok(Json::Object(wanted)) = Json::parse(&request.payload) else {
        return Ok((Standing::AsWritten, Vec::new()));
    };
    let hash_of = |fields: Object| sha256_label(Json::Object(fields).canonical().as_bytes());
    let whole_hash = hash_of(wanted.clone());
    let hash = if set_later.is_empty() {
        whole_hash.clone()
    } else {
        hash_of(wanted.clone().into_iter().filter(|(name, _)| !set_later.contains(name)).collect())
    };
    let is_as_written = |edit: &pb::Transaction| {
        edit.labels.get(HASH_LABEL).is_some_and(|label| [&hash, &whole_hash].contains(&label))
    };
    let mut edits = changes::series(client, &first.publish_intent_id, EDIT).await?;
    let next_id = changes::numbered(&first.publish_intent_id, EDIT, edits.len() + 1);
    edits.retain(|edit| !edit.nothing_published);
    let is_current = edits.last().is_some_and(is_as_written);
    let is_unsent =
        |edit: &mut pb::Transaction| edit.effect() == pb::Effect::None && edit.phase() != pb::Phase::Final;
    let outdated = Vec::from_iter(edits.extract_if(.., |edit| !is_current && is_unsent(edit)));
    let standing = match edits.last() {
        None if first.payload_hash == whole_hash => Standing::AsWritten,
        Some(last) if is_as_written(last) && Exit::of(last) == Exit::Done => {
            Standing::Settled(last.clone().into())
        }
        Some(last) if is_as_written(last) && last.phase() != pb::Phase::Final => {
            let payload = Json::parse(&evidence::fetch(client, &last.publish_transaction_id).await?.payload)?;
            Standing::UnderWay(amendment(request, last.publish_intent_id.clone(), &payload, &hash).into())
        }
        last => {
            let mut difference = Difference::of(published(client, &first, &edits).await?, wanted, set_later)?;
            let build =
                |fields: &Object| amendment(request, next_id.clone(), &Json::Object(fields.clone()), &hash);
            for name in &difference.overruled {
                remark!(
                    "{}: {} is left as a later step sets it.",
                    safe(&first.publish_intent_id),
                    safe(name)
                );
            }
            if difference.fields.is_empty() {
                return Ok((Standing::Settled(last.unwrap_or(&first).clone().into()), outdated));
            }
            difference.fit(async |fields| client.preview(&[build(fields)]).await.err()).await;
            Standing::Edited { amendment: build(&difference.fields).into(), differences: difference.lines }
        }
    };
    Ok((standing, outdated))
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
    edits: &[pb::Transaction],
) -> anyhow::Result<Option<Published>> {
    let mut published = Published::default();
    for one in [first].into_iter().chain(edits) {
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

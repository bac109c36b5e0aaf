//! A file that was edited after it was published. Each edit of a step's payload becomes an amendment `STEP#edit-N`,
//! which carries the hash of the whole payload that it leads to. So a later run knows how far the resource is.

use std::collections::BTreeSet;

use futures_util::{StreamExt, TryStreamExt, stream};
use pubtx_client::Client;
use pubtx_contract::{Json, Object, sha256_label};
use pubtx_proto as pb;

use super::plan::Plan;
use crate::changes;
use crate::commands::evidence;
use crate::output::{Exit, safe};

const AT_ONCE: usize = 32;
const EDIT: &str = "edit";
const HASH_LABEL: &str = "pubtx.file_payload";
const MAX_SHOWN_BYTES: usize = 300;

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
    },
}

/// A step, and then those of its edits that may still be sent.
pub async fn with_unfinished_edits(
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
pub async fn steps_and_edits(client: &Client, plan: &Plan) -> Result<Vec<pb::Transaction>, tonic::Status> {
    let steps = recorded(client, plan).await?.into_iter().flatten();
    stream::iter(steps).map(|step| with_unfinished_edits(client, step)).buffered(AT_ONCE).try_concat().await
}

/// For each request, its transaction.
async fn recorded(client: &Client, plan: &Plan) -> Result<Vec<Option<pb::Transaction>>, tonic::Status> {
    stream::iter(&plan.requests)
        .map(|request| changes::find(client, &request.publish_intent_id))
        .buffered(AT_ONCE)
        .try_collect()
        .await
}

/// Replaces each edited request by its amendment. A request whose edit is already published is taken out of the
/// plan; gives the transactions of those edits, each with its place.
pub async fn reconcile(
    client: &Client,
    plan: &mut Plan,
    may_amend: bool,
) -> anyhow::Result<Vec<(usize, pb::Transaction)>> {
    let found = plan.requests.iter().zip(recorded(client, plan).await?).enumerate();
    let each = stream::iter(found).map(async |(place, (request, found))| {
        standing(client, request, found)
            .await
            .map_err(|cause| plan.error_at(place, Some("payload"), format!("{cause:#}")))
    });
    let standings: Vec<_> = each.buffered(AT_ONCE).try_collect().await?;
    let (mut settled, mut first_edit) = (Vec::new(), None);
    for (place, standing) in standings.into_iter().enumerate() {
        match standing {
            Standing::AsWritten => {}
            Standing::Settled(transaction) => settled.push((place, *transaction)),
            Standing::UnderWay(repeat) => plan.requests[place] = *repeat,
            Standing::Edited { amendment, differences } => {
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
    settled.iter().rev().for_each(|(place, _)| plan.remove(*place));
    Ok(settled)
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
    Ok(Standing::Edited { amendment: partial.into(), differences })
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

/// The step's payload with its edits on top. `None` if retention has dropped any of them. A field of an edit that is
/// not confirmed is unknown, and so is left out.
async fn published(
    client: &Client,
    first: &pb::Transaction,
    edits: &[&pb::Transaction],
) -> anyhow::Result<Option<Object>> {
    let mut fields = Object::new();
    for one in [first].into_iter().chain(edits.iter().copied()) {
        let Ok(Json::Object(members)) =
            Json::parse(&evidence::fetch(client, &one.publish_transaction_id).await?.payload)
        else {
            return Ok(None);
        };
        for (name, value) in members {
            if Exit::of(one) == Exit::Done {
                fields.insert(name, value)
            } else {
                fields.remove(&name)
            };
        }
    }
    Ok(Some(fields))
}

/// The fields that differ, and lines that show how.
fn compare(before: Option<&Object>, wanted: &Json) -> anyhow::Result<(Object, Vec<String>)> {
    let Json::Object(wanted) = wanted else { return Ok(Default::default()) };
    if let Some(name) =
        before.iter().flat_map(|before| before.keys()).find(|name| !wanted.contains_key(*name))
    {
        anyhow::bail!(
            "DUPLICATE_BLOCKED: it was published with the field {name:?}, and an amendment cannot take one away; give it an empty value"
        );
    }
    let (mut fields, mut lines) = (
        Object::new(),
        Vec::from_iter(before.is_none().then(|| "(retention has dropped what it was)".to_owned())),
    );
    for (name, value) in wanted.iter() {
        let old = before.and_then(|before| before.get(name));
        if old != Some(value) {
            let (old, new) = (old.map(Json::canonical), value.canonical());
            // A long text is shown from just before the place where the two part.
            let shared = old
                .iter()
                .flat_map(|old| old.bytes().zip(new.bytes()))
                .take_while(|(old, new)| old == new)
                .count();
            let line = |sign: char, text: &str| {
                format!("{sign} {name}: {}", excerpt(text, shared.saturating_sub(MAX_SHOWN_BYTES / 3)))
            };
            lines.extend(old.iter().map(|old| line('-', old)).chain([line('+', &new)]));
            fields.insert(name.clone(), value.clone());
        }
    }
    Ok((fields, lines))
}

fn excerpt(text: &str, start: usize) -> String {
    let (start, end) = (text.floor_char_boundary(start), text.floor_char_boundary(start + MAX_SHOWN_BYTES));
    [if start > 0 { "…" } else { "" }, &text[start..end], if end < text.len() { "…" } else { "" }].concat()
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

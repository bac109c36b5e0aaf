//! A step that was edited after it was published. Its payload is held against all that has been written to its resource,
//! whoever asked for that, and the fields that differ go into an amendment.

use std::collections::{BTreeMap, BTreeSet};

use pubtx_contract::{ChangeKind, Input, Invalid, Json, Series, Target, sha256_label};
use pubtx_engine::{Record, Store, Submission};
use pubtx_machine::{Effect, Observation, Outcome, Phase, Reason};
use pubtx_proto as pb;
use pubtx_proto::step_result::Action;
use tonic::Status;

use super::compare::{blocked, subject_of};
use super::steps::Plan;
use super::verdict::Verdict;
use crate::api::Api;
use crate::api::errors::unavailable;
use crate::api::publishing::checking::Additions;

/// On an edit: the hash of the step's payload that it leads to, which outlasts retention.
const HASH_LABEL: &str = "pubtx.file_payload";
const MAX_SHOWN_BYTES: usize = 300;

pub(super) struct Published<'a> {
    /// Among the plan's steps.
    pub place: usize,
    pub record: &'a Record,
    /// Every change of its resource, in order.
    pub changes: &'a [Record],
}

/// A top-level field of a payload, with the inputs that go into it.
#[derive(Clone, PartialEq)]
struct Field {
    value: Json,
    inputs: Vec<Input>,
}

type Fields = BTreeMap<String, Field>;

fn is_within(pointer: &str, name: &str) -> bool {
    pointer.strip_prefix(&Json::pointer_to(name)).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn fields_of(payload: Json, inputs: &BTreeSet<Input>) -> Option<Fields> {
    let Json::Object(members) = payload else { return None };
    let field = |(name, value): (String, Json)| {
        let goes_there = |input: &&Input| matches!(&input.target, Target::Slot(pointer) | Target::Placeholder { pointer, .. } if is_within(pointer, &name));
        let inputs = inputs.iter().filter(goes_there).cloned().collect();
        (name, Field { value, inputs })
    };
    Some(members.into_iter().map(field).collect())
}

fn payload_of(fields: &Fields) -> String {
    Json::Object(fields.iter().map(|(name, field)| (name.clone(), field.value.clone())).collect()).canonical()
}

/// The fields that the plan's later steps have set on the same resource, which an edit of this one must not undo.
fn set_later(plan: &Plan<'_>, published: &Published<'_>) -> BTreeSet<String> {
    let is_ahead = |later: &Record| {
        subject_of(&later.head.intent) == subject_of(&published.record.head.intent)
            && later.transaction.outcome() != Outcome::NotPublished
            && later.transaction.reason() != Reason::Scheduled
    };
    let later = plan.steps[published.place + 1..].iter().filter(|step| step.current().is_some_and(is_ahead));
    let payloads =
        later.filter_map(|step| fields_of(Json::parse(&step.request.payload).ok()?, &BTreeSet::new()));
    payloads.flat_map(Fields::into_keys).collect()
}

/// What a resource has, as far as pubtx's own writes tell.
#[derive(Default)]
struct Written {
    confirmed: Fields,
    /// A write that is not confirmed may have given these another value than the wanted one.
    unsure: BTreeSet<String>,
    /// Those that the step itself has ever had.
    own: BTreeSet<String>,
    /// Retention has dropped what it was, or another ledger wrote it, so any field may differ.
    is_blind: bool,
}

impl Written {
    fn add(&mut self, fields: Fields, is_confirmed: bool, wanted: &Fields) {
        for (name, field) in fields {
            if is_confirmed {
                self.unsure.remove(&name);
                self.confirmed.insert(name, field);
            } else if wanted.get(&name) != Some(&field) {
                self.unsure.insert(name);
            }
        }
    }

    /// One that the step had and no longer has, unless it is empty.
    fn removed<'a>(&'a self, wanted: &Fields) -> Option<&'a String> {
        let is_empty = |field: &Field| ["null", "\"\"", "[]", "{}"].contains(&&*field.value.canonical());
        self.own
            .iter()
            .find(|name| !wanted.contains_key(*name) && !self.confirmed.get(*name).is_some_and(is_empty))
    }
}

fn excerpt(text: &str, start: usize) -> String {
    let (start, end) = (text.floor_char_boundary(start), text.floor_char_boundary(start + MAX_SHOWN_BYTES));
    [if start > 0 { "…" } else { "" }, &text[start..end], if end < text.len() { "…" } else { "" }].concat()
}

/// A long text is shown from just before the place where the two part.
fn lines_of(name: &str, old: Option<&Field>, new: &Field) -> Vec<String> {
    if old.is_some_and(|old| old.value == new.value) {
        let why = if old == Some(new) {
            "an unfinished change has another"
        } else {
            "it takes a value from another intent now"
        };
        return vec![format!("= {name}: {} ({why})", excerpt(&new.value.canonical(), 0))];
    }
    let (old, new) = (old.map(|old| old.value.canonical()), new.value.canonical());
    let shared =
        old.iter().flat_map(|old| old.bytes().zip(new.bytes())).take_while(|(old, new)| old == new).count();
    let line = |sign: char, text: &str| {
        format!("{sign} {name}: {}", excerpt(text, shared.saturating_sub(MAX_SHOWN_BYTES / 3)))
    };
    old.iter().map(|old| line('-', old)).chain([line('+', &new)]).collect()
}

impl Api {
    /// `request` and `wanted` are the step as the plan has it.
    pub(super) async fn amend(
        &self,
        plan: &Plan<'_>,
        published: Published<'_>,
        request: &pb::PublishRequest,
        wanted: Submission,
        verdict: &mut Verdict,
    ) -> Result<(), Status> {
        let (Published { record, changes, .. }, intent) = (&published, &wanted.head.intent);
        let own_id = &record.head.intent.intent_id;
        let is_as_recorded = record.head.intent.payload_hash == intent.payload_hash
            && record.head.intent.inputs == intent.inputs;
        let amendments = Vec::from_iter(
            changes.iter().filter(|one| one.transaction.change_kind() == Some(ChangeKind::Amend)),
        );
        // What an operator has accepted stands, until the plan asks to correct what differs.
        let is_unknown = |one: &Record| plan.asked.amend && one.transaction.has_earlier_content();
        let is_untouched = amendments.iter().all(|one| one.id == record.id) && !is_unknown(record);
        if request.is_withdrawal() || (is_as_recorded && is_untouched) {
            return Ok(());
        }
        let Some(all) = fields_of(wanted.payload, &intent.inputs) else {
            if !is_as_recorded {
                verdict.stop(blocked(
                    "payload",
                    "it was published with another payload, and only an object can be amended".into(),
                ));
            }
            return Ok(());
        };
        let set_later = set_later(plan, &published);
        let mut fields = all.clone();
        fields.retain(|name, _| !set_later.contains(name));
        let hash = sha256_label(payload_of(&fields).as_bytes());
        let is_edit = |one: &Record| Series::Edit.name_in(&one.head.intent.intent_id) == Some(own_id);
        let is_as_wanted = |one: &Record| {
            let has_hash = one
                .head
                .labels
                .get(HASH_LABEL)
                .is_some_and(|label| [&hash, &intent.payload_hash].contains(&label));
            if one.id == record.id {
                is_as_recorded
            } else {
                has_hash && one.head.intent.inputs.is_subset(&intent.inputs)
            }
        };
        let edits = Vec::from_iter(amendments.iter().copied().filter(|one| is_edit(one)));
        let unfinished = || edits.iter().filter(|edit| edit.transaction.phase() != Phase::Final);
        let latest = edits.iter().rev().find(|edit| edit.transaction.outcome() != Outcome::NotPublished);
        if let Some(edit) =
            latest.filter(|edit| edit.transaction.phase() != Phase::Final && is_as_wanted(edit))
        {
            if record.outcome() == Outcome::Published {
                verdict.shown = Some(Record::clone(edit));
            }
            return Ok(());
        }

        let subject = self
            .ledger
            .find_many(plan.scope(), &[subject_of(&record.head.intent)])
            .await
            .map_err(unavailable)?;
        let mut written = Written::default();
        for one in subject
            .iter()
            .chain(amendments.iter().copied())
            .filter(|one| one.transaction.effect() != Effect::None)
        {
            let (is_own, is_confirmed) =
                (one.id == record.id || is_edit(one), one.transaction.is_published());
            let payload =
                self.ledger.payload(one.id).await.map_err(unavailable)?.filter(|_| !is_unknown(one));
            let known =
                payload.and_then(|payload| fields_of(Json::parse(&payload).ok()?, &one.head.intent.inputs));
            if known.is_none() && (is_own || one.head.intent.change.is_none()) {
                written = Written { is_blind: true, ..Written::default() };
            }
            if written.is_blind && is_own && is_confirmed && is_as_wanted(one) && !is_unknown(one) {
                written = Written { confirmed: fields.clone(), ..Written::default() };
            }
            written.own.extend(known.iter().filter(|_| is_own).flat_map(Fields::keys).cloned());
            written.add(known.unwrap_or_default(), is_confirmed, &fields);
        }
        if let Some(name) = written.removed(&all) {
            let message = format!(
                "it was published with the field {name:?}, and an amendment cannot take one away; give it \
                 an empty value. A blank cell leaves a field out, so for a row use `pubtx amend` with that value"
            );
            verdict.stop(blocked("payload", message));
            return Ok(());
        }
        let overruled = set_later.iter().filter(|name| all.contains_key(*name) && !is_as_recorded);
        verdict.remarks.extend(overruled.map(|name| format!("{name} is left as a later step sets it")));
        let (mut sent, unchanged): (Fields, Fields) = fields.into_iter().partition(|(name, field)| {
            written.confirmed.get(name) != Some(field) || written.unsure.contains(name)
        });
        let edit = |fields: &Fields| {
            let is_used = |input: &&pb::Input| matches!(&input.target, Some(pb::input::Target::Pointer(pointer)) if fields.keys().any(|name| is_within(pointer, name)));
            pb::PublishRequest {
                publish_intent_id: Series::Edit.next(own_id, edits.len()),
                change: Some(pb::publish_request::Change::Amends(subject_of(&record.head.intent).to_owned())),
                payload: payload_of(fields),
                inputs: request.inputs.iter().filter(is_used).cloned().collect(),
                approval_ref: request.approval_ref.clone(),
                labels: request
                    .labels
                    .clone()
                    .into_iter()
                    .chain([(HASH_LABEL.to_owned(), hash.clone())])
                    .collect(),
                ..Default::default()
            }
        };
        let mut notes = Vec::new();
        let differing = sent.clone();
        let refusal = self.fit(plan, &mut sent, unchanged, written.is_blind, &edit, &mut notes).await?;
        if !sent.is_empty() {
            verdict.remarks.extend(written.is_blind.then(|| "(what it was is not on record)".to_owned()));
            let shown = differing.iter().filter(|(name, _)| sent.contains_key(*name));
            verdict.remarks.extend(
                shown
                    .flat_map(|(name, field)| lines_of(name, written.confirmed.get(name), field))
                    .chain(notes),
            );
            verdict.requests.push((edit(&sent), Additions::default()));
        }
        for outdated in unfinished().filter(|edit| edit.transaction.effect() == Effect::None) {
            verdict
                .remarks
                .push(format!("({} is not sent yet, and gives way)", outdated.head.intent.intent_id));
            let successor = verdict.requests.last().map(|(edit, _)| edit.publish_intent_id.clone());
            verdict.edits.push((
                outdated.id,
                Observation::Supersede { successor, by: plan.origin.caller.name.clone() },
            ));
        }
        if verdict.requests.is_empty() && verdict.edits.is_empty() {
            return Ok(());
        }
        verdict.action = Action::Amend;
        if !verdict.requests.is_empty() && subject.iter().any(|one| one.outcome() == Outcome::Unconfirmed) {
            let message = "it has changed, but an audit has found its resource gone or put back, so it cannot be amended; \
                           `pubtx audit` it again if that is out of date";
            verdict.stop(blocked("payload", message.into()));
        } else if refusal.is_some_and(|invalid| invalid.field == ChangeKind::Amend.field()) {
            let message = "it was published with another payload, and its operation has no amendment; put \
                           the payload back, or withdraw it and give the step a new name";
            verdict.stop(blocked("payload", message.into()));
        } else if !plan.asked.amend {
            verdict.stop(blocked(
                "payload",
                "it was published with another payload; --amend corrects it".into(),
            ));
        }
        Ok(())
    }

    /// Makes `sent` something that the operation takes, if it can. That may want a field that it compares, or all of
    /// them. No more is added, since each could undo what someone has changed at the provider. Gives the refusal that
    /// remains.
    async fn fit(
        &self,
        plan: &Plan<'_>,
        sent: &mut Fields,
        unchanged: Fields,
        is_blind: bool,
        edit: &(impl Fn(&Fields) -> pb::PublishRequest + Sync),
        notes: &mut Vec<String>,
    ) -> Result<Option<Invalid>, Status> {
        let refusal = loop {
            if sent.is_empty() {
                return Ok(None);
            }
            let Some(refusal) = self.refusal_of(plan, edit(sent)).await? else { return Ok(None) };
            let is_refused =
                |name: &&String| is_blind && refusal.refused_field == Some(Json::pointer_to(name));
            let Some(fixed) = sent.keys().find(is_refused).cloned() else { break refusal };
            notes.push(format!("({fixed} cannot be amended, so it is taken to be as it was)"));
            sent.remove(&fixed);
        };
        let unchanged = Vec::from_iter(unchanged);
        let choices = Vec::from_iter(unchanged.chunks(1).chain([&unchanged[..]]));
        for more in choices {
            let wider = Fields::from_iter(sent.clone().into_iter().chain(more.iter().cloned()));
            if self.refusal_of(plan, edit(&wider)).await?.is_none() {
                let note = |(name, field): &(String, Field)| {
                    format!("= {name}: {} (the profile needs it)", excerpt(&field.value.canonical(), 0))
                };
                notes.extend(more.iter().map(note));
                *sent = wider;
                return Ok(None);
            }
        }
        Ok(Some(refusal))
    }

    /// The operation's. Any other is met again when the plan is checked.
    async fn refusal_of(
        &self,
        plan: &Plan<'_>,
        request: pb::PublishRequest,
    ) -> Result<Option<Invalid>, Status> {
        let (mut checked, ()) = self.check_all(plan.origin.clone(), vec![request], Vec::new(), ()).await?;
        Ok(checked.pop().and_then(|checked| checked.ok()?.contract().err()))
    }
}

//! The page on which a second person sees what would be sent, and allows or refuses it.

use std::collections::BTreeMap;

use axum::extract::State;
use axum::response::Response;
use maud::{Markup, html};
use pubtx_contract::{ID_OUTPUT, Json, Time};
use pubtx_proto as pb;
use pubtx_proto::input::Target;
use tonic::Status;

use super::approvals::{TITLE, waiting};
use super::form::{self, Fields, Submitted};
use super::session::Session;
use super::{Console, Shared, evidence, layout, list};
use crate::api::require_actor;
use pubtx_words as words;

const REFUSE: &str = "refuse";

pub(super) async fn show(State(console): Shared, session: Session, fields: Fields) -> Response {
    layout::still(TITLE, &session, content(&console, &session, &fields).await)
}

async fn content(console: &Console, session: &Session, fields: &Fields) -> Result<Markup, Status> {
    require_actor(&session.caller)?;
    let (group, mut shown) = (waiting(console, session, fields).await?.transactions, Vec::new());
    for one in &group {
        let request = pb::GetEvidenceRequest { publish_transaction_id: one.publish_transaction_id.clone() };
        shown.push(console.api.evidence(&session.caller, request).await?);
    }
    let them = if group.len() == 1 { "it".into() } else { format!("these {}", group.len()) };
    // Two forms, so that the Enter key in the note of a refusal cannot approve.
    let decision = |deed: &str, heading: &str, button: &str| {
        let is_typed = (fields.get("deed") == REFUSE) == (deed == REFUSE);
        let typed = if is_typed { fields.clone() } else { Fields::default() };
        html! {
            form.card.actions id=(deed) method="post" action="/approvals/review" {
                h2 { (heading) }
                @if deed == REFUSE { p { "Nothing is sent, and the steps that wait are cancelled. The caller sees your name and note." } }
                (form::token(session))
                (form::hidden(&fields.among(&list::FILTERS)))
                (form::hidden(&[("deed", deed)]))
                @for one in &group { (form::hidden(&[("approval", &format!("{} {}", one.publish_transaction_id, one.payload_hash))])) }
                (form::note_and_button(&typed, button))
            }
        }
    };
    Ok(html! {
        @for (one, evidence) in group.iter().zip(&shown) { (request(one, evidence, console.api.engine.now())) }
        @if group.is_empty() {
            section.card { h1 { (TITLE) } p { "None of that is waiting for an approval any more." } }
        } @else {
            (decision("allow", "Approve", &format!("Allow {them} to be sent")))
            (decision(REFUSE, "Refuse", &format!("Refuse {them}")))
        }
    })
}

fn request(one: &pb::Transaction, evidence: &pb::GetEvidenceResponse, now: Time) -> Markup {
    let slots = one.inputs.iter().filter_map(|input| match &input.target {
        Some(Target::Pointer(pointer)) if input.placeholder.is_empty() => Some((pointer.as_str(), input)),
        _ => None,
    });
    let slots = BTreeMap::from_iter(slots);
    html! {
        section.card {
            h2 { (layout::intent(one)) }
            dl.times {
                dt { "from" } dd.text { (one.caller) @if !one.approval_ref.is_empty() { ", citing " (one.approval_ref) } }
                dt { "as" } dd { (layout::account(&one.provider, &one.target_account)) }
                dt { "goes out" } dd { @if one.send_after_time.is_some() { (words::moment(one.send_after_time, now)) } @else { "as soon as it can" } }
                @if one.send_before_time.is_some() { dt { "not after" } dd { (words::moment(one.send_before_time, now)) } }
            }
            div.pair {
                div.content {
                    h3 { "Content" }
                    (evidence::subject(one))
                    @if !one.is_withdrawal() {
                        @match Json::parse_response(&evidence.payload) {
                            Ok(payload) => (readable(&payload, &mut String::new(), &slots)),
                            Err(_) => (layout::text(&evidence.payload)),
                        }
                    }
                    (evidence::files(one))
                    @for step in evidence.input_steps.iter().filter(|step| !step.files.is_empty()) {
                        h3 { "From " (layout::intent(step)) }
                        (evidence::files(step))
                    }
                }
                div { (evidence::request(evidence)) (evidence::remarks(evidence)) }
            }
        }
    }
}

/// A payload as its readers will see it: text as text, and each slot as the step that fills it.
fn readable(json: &Json, pointer: &mut String, slots: &BTreeMap<&str, &pb::Input>) -> Markup {
    if let Some(input) = slots.get(pointer.as_str()) {
        let output = if input.output.is_empty() { ID_OUTPUT } else { &input.output };
        return html! { span.badge.active.text { "the " (output) " of " (input.publish_intent_id) } };
    }
    let mut part = |name: &str, part: &Json| {
        let length = pointer.len();
        pointer.push_str(&Json::pointer_to(name));
        let shown = readable(part, pointer, slots);
        pointer.truncate(length);
        shown
    };
    match json {
        Json::String(text) => html! { div.text { (text) } },
        Json::Object(members) if !members.is_empty() => {
            html! { dl { @for (name, member) in members.iter() { dt.text { (name) } dd { (part(name, member)) } } } }
        }
        Json::Array(items) if !items.is_empty() => {
            html! { ol { @for (place, item) in items.iter().enumerate() { li { (part(&place.to_string(), item)) } } } }
        }
        _ => html! { code { (json.canonical()) } },
    }
}

pub(super) async fn decide(State(console): Shared, Submitted(session, fields): Submitted) -> Response {
    let approvals = fields.all("approval").filter_map(|text| text.split_once(' '));
    let approvals = approvals.map(|(id, hash)| pb::Approval {
        publish_transaction_id: id.to_owned(),
        payload_hash: hash.to_owned(),
    });
    let request = pb::ApproveTransactionsRequest {
        approvals: approvals.collect(),
        note: fields.get("note").to_owned(),
    };
    let (api, now) = (&console.api, console.api.engine.now());
    let outcome = if fields.get("deed") == REFUSE {
        api.refuse(&session.caller, request).await.map(|group| refused(&group, now))
    } else {
        api.approve(&session.caller, request).await.map(|response| approved(&response, now))
    };
    match outcome {
        Ok(result) => layout::still(TITLE, &session, Ok(result)),
        Err(refusal) => {
            let again = content(&console, &session, &fields).await.unwrap_or_default();
            layout::refused(TITLE, &session, &refusal, &fields, again)
        }
    }
}

fn approved(response: &pb::ApproveTransactionsResponse, now: Time) -> Markup {
    let mut earlier = BTreeMap::<_, usize>::new();
    for approval in &response.already_approved {
        *earlier.entry((&approval.approver, &approval.note)).or_default() += 1;
    }
    let own = response.transactions.len().saturating_sub(response.already_approved.len());
    html! {
        section.card {
            h1 role="status" { @if own == 0 { "Nothing was left to approve" } @else { (own) " approved" } }
            @for ((approver, note), count) in earlier {
                p.notice.text { "Already approved by " (approver) ": " (count) ", with the note " q { (note) } }
            }
            (layout::transactions(&response.transactions, now))
        }
    }
}

fn refused(group: &[pb::Transaction], now: Time) -> Markup {
    let closed = group.iter().filter(|one| one.state() == pb::State::Closed).count();
    html! {
        section.card {
            h1 role="status" { (closed) " refused" }
            @if closed < group.len() { p.problem { "The others no longer waited for an approval. See how they stand:" } }
            (layout::transactions(group, now))
        }
    }
}

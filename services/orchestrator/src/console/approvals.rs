//! What waits for a second person, and the page on which they see it and allow it.

use std::collections::BTreeMap;

use axum::extract::State;
use axum::response::Response;
use maud::{Markup, html};
use pubtx_proto as pb;
use tonic::Status;

use super::form::{self, Fields, Submitted};
use super::session::Session;
use super::{Console, Shared, evidence, layout, list};

const TITLE: &str = "Approvals";

async fn waiting(
    console: &Console,
    session: &Session,
    fields: &Fields,
) -> Result<pb::ListTransactionsResponse, Status> {
    let filter = pb::TransactionFilter {
        reasons: vec![pb::Reason::NeedsApproval.into()],
        ..list::filter(console, fields)?
    };
    let request = pb::ListTransactionsRequest {
        filter: Some(filter),
        oldest_first: true,
        page_size: pb::MAX_BATCH_REQUESTS as i32,
        ..Default::default()
    };
    console.api.list(&session.caller, request).await
}

pub(super) async fn show(State(console): Shared, session: Session) -> Response {
    let content = waiting(&console, &session, &Fields::default()).await.map(|page| {
        // What one call has submitted shares a trace.
        let mut batches = BTreeMap::<_, Vec<_>>::new();
        for one in &page.transactions { batches.entry((&one.caller, &one.trace_id)).or_default().push(one.clone()); }
        let mut batches: Vec<_> = batches.into_values().collect();
        batches.sort_by(|one, other| one[0].publish_transaction_id.cmp(&other[0].publish_transaction_id));
        html! {
            @if batches.is_empty() { section #none .card { h1 { (TITLE) } p { "Nothing is waiting for an approval." } } }
            @for batch in &batches {
                @let first = &batch[0];
                section.card id=(first.publish_transaction_id) {
                    h2 { (batch.len()) " from " (layout::text(&first.caller)) }
                    (layout::transactions(batch, console.api.engine.now()))
                    @if first.caller == session.caller.name {
                        p { "You submitted this, so someone else has to approve it." }
                    } @else if !session.caller.role.is_read_only {
                        p { a.button href=(layout::link("/approvals/review", &[("caller", &first.caller), ("trace", &first.trace_id)])) { "Review" } }
                    }
                }
            }
            @if !page.next_page_token.is_empty() { p #more { "More are waiting behind these." } }
        }
    });
    layout::live(TITLE, &session, content)
}

pub(super) async fn review(State(console): Shared, session: Session, fields: Fields) -> Response {
    layout::still(TITLE, &session, requests(&console, &session, &fields).await)
}

async fn requests(console: &Console, session: &Session, fields: &Fields) -> Result<Markup, Status> {
    let (page, mut shown) = (waiting(console, session, fields).await?, Vec::new());
    for one in &page.transactions {
        let request = pb::GetEvidenceRequest { publish_transaction_id: one.publish_transaction_id.clone() };
        shown.push(console.api.evidence(&session.caller, request).await?);
    }
    Ok(html! {
        @if shown.is_empty() { section.card { h1 { (TITLE) } p { "None of that is waiting for an approval any more." } } }
        @for (one, evidence) in page.transactions.iter().zip(&shown) {
            section.card {
                h2 { (layout::intent(one)) }
                p.text { "From " (one.caller) ", as " (one.provider) "/" (one.target_account) @if !one.approval_ref.is_empty() { ", citing " (one.approval_ref) } }
                div.pair { div { (evidence::payload(evidence)) } div { (evidence::request(evidence)) } }
            }
        }
        @if !shown.is_empty() {
            form.card.actions method="post" action="/approvals/review" {
                h2 { "Approve" }
                p { "To refuse one, open it and CLOSE it." }
                (form::token(session))
                (form::hidden(&fields.among(&list::FILTERS)))
                @for one in &page.transactions { (form::hidden(&[("approval", &format!("{} {}", one.publish_transaction_id, one.payload_hash))])) }
                (form::note_and_button(fields, &format!("Allow {} to be sent", if shown.len() == 1 { "it".into() } else { format!("these {}", shown.len()) })))
            }
        }
    })
}

pub(super) async fn approve(State(console): Shared, Submitted(session, fields): Submitted) -> Response {
    let approvals = fields.all("approval").filter_map(|text| text.split_once(' '));
    let approvals = approvals.map(|(id, hash)| pb::Approval {
        publish_transaction_id: id.to_owned(),
        payload_hash: hash.to_owned(),
    });
    let request = pb::ApproveTransactionsRequest {
        approvals: approvals.collect(),
        note: fields.get("note").to_owned(),
    };
    match console.api.approve(&session.caller, request).await {
        Ok(pb::ApproveTransactionsResponse { transactions }) => {
            let content = html! {
                section.card { h1 role="status" { (transactions.len()) " approved" } (layout::transactions(&transactions, console.api.engine.now())) }
            };
            layout::still(TITLE, &session, Ok(content))
        }
        Err(refusal) => layout::refused(
            TITLE,
            &session,
            &refusal,
            &fields,
            requests(&console, &session, &fields).await.unwrap_or_default(),
        ),
    }
}

//! What waits for a second person.

use std::collections::BTreeMap;

use axum::extract::State;
use axum::response::Response;
use maud::html;
use pubtx_proto as pb;
use tonic::Status;

use super::form::Fields;
use super::session::Session;
use super::{Console, Shared, layout, list};

pub(super) const TITLE: &str = "Approvals";

pub(super) async fn waiting(
    console: &Console,
    session: &Session,
    fields: &Fields,
) -> Result<pb::ListTransactionsResponse, Status> {
    let filter = pb::TransactionFilter {
        reasons: vec![pb::Reason::NeedsApproval.into()],
        ..list::filter(fields, console.api.engine.now())?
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

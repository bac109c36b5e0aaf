//! What goes out when, and what could keep it from that.

use axum::extract::State;
use axum::response::Response;
use maud::{Markup, html};
use pubtx_proto as pb;
use tonic::Status;

use super::form::Fields;
use super::session::Session;
use super::{Console, Shared, layout};
use pubtx_words as words;

pub(super) async fn show(State(console): Shared, session: Session, fields: Fields) -> Response {
    layout::live("Scheduled", &session, content(&console, &session, &fields).await)
}

async fn content(console: &Console, session: &Session, fields: &Fields) -> Result<Markup, Status> {
    let request = pb::ListTransactionsRequest {
        scheduled: true,
        page_token: fields.get("page").to_owned(),
        ..Default::default()
    };
    let page = console.api.list(&session.caller, request).await?;
    let pauses = console.api.pauses(&session.caller).await?;
    let row = |one: &pb::Transaction| {
        [
            layout::intent(one),
            html! { (words::moment(one.send_after_time, console.api.engine.now())) },
            html! {
                @if let Some(needs) = words::needs(one) { span.text { "needs " (needs) } " " }
                @if let Some(pause) = pauses.over(&one.provider, &one.target_account) { (layout::pause(pause)) }
            },
            layout::account(&one.provider, &one.target_account),
            layout::text(&one.operation),
            html! { (layout::time(one.send_before_time)) },
        ]
    };
    let headings = ["Intent", "Goes out", "In its way", "Account", "Operation", "Not after"];
    Ok(html! {
        section #scheduled .card {
            (layout::table(headings, page.transactions.iter().map(row), "Nothing is scheduled."))
            (layout::next_page("/scheduled", &[], &page.next_page_token, "Later"))
            p.small { "A step with no time of its own is not listed. It follows the step that it waits for, whose page shows it." }
        }
    })
}

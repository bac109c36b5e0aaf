//! One box for any id.

use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;
use pubtx_proto as pb;
use pubtx_proto::get_transaction_request::Key;
use tonic::{Code, Status};

use super::form::Fields;
use super::list::Matches;
use super::session::Session;
use super::{Console, Shared, layout};

const TITLE: &str = "Search";

#[derive(Default)]
struct Found {
    /// The transaction whose own id it is.
    itself: Option<pb::Transaction>,
    /// By the list's filter that finds them.
    lists: Vec<(&'static str, Matches)>,
}

impl Found {
    fn all(&self) -> impl Iterator<Item = &pb::Transaction> {
        self.itself.iter().chain(self.lists.iter().flat_map(|(_, matches)| &matches.page.transactions))
    }
}

pub(super) async fn show(State(console): Shared, session: Session, fields: Fields) -> Response {
    let (id, now) = (fields.get("q"), console.api.engine.now());
    let found = match find(&console, &session, id).await {
        Ok(found) => found,
        Err(refusal) => return layout::live(TITLE, &session, Err(refusal)),
    };
    if let Some(first) = found.all().next()
        && found.all().all(|one| one.publish_transaction_id == first.publish_transaction_id)
    {
        return Redirect::to(&layout::path_of(first)).into_response();
    }
    let content = html! {
        section #results .card {
            h1 { "Search: " (layout::text(id)) }
            @if found.all().next().is_none() {
                p { "No intent, transaction, resource or trace has this id. It has to be the whole id." }
                p { a href=(layout::link("/accounts", &[("name", id)])) { "Look among the stored accounts' names" } }
            }
            @if found.itself.is_some() { h2 { "By transaction id" } (layout::transactions(found.itself.as_slice(), now)) }
            @for (name, matches) in &found.lists { h2 { "By " (name) " id" } (matches.draw(&[(*name, id)], now)) }
        }
    };
    layout::live(TITLE, &session, Ok(content))
}

async fn find(console: &Console, session: &Session, id: &str) -> Result<Found, Status> {
    if id.is_empty() || id.len() > pubtx_contract::MAX_RESOURCE_ID_BYTES {
        return Ok(Found::default());
    }
    let request = pb::GetTransactionRequest { key: Some(Key::PublishTransactionId(id.to_owned())) };
    let itself = match console.api.get(&session.caller, request).await {
        Err(status) if status.code() == Code::NotFound => None,
        answer => answer?.transaction,
    };
    let (any, mut lists) = (pb::TransactionFilter::default, Vec::new());
    for (name, filter) in [
        ("intent", pb::TransactionFilter { publish_intent_id: id.to_owned(), ..any() }),
        ("resource", pb::TransactionFilter { provider_resource_id: id.to_owned(), ..any() }),
        ("trace", pb::TransactionFilter { trace_id: id.to_owned(), ..any() }),
    ] {
        let matches = Matches::of(console, session, filter, "").await?;
        if !matches.page.transactions.is_empty() {
            lists.push((name, matches));
        }
    }
    Ok(Found { itself, lists })
}

//! One box for any id.

use std::collections::BTreeMap;

use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;
use pubtx_proto as pb;
use pubtx_proto::get_transaction_request::Key;
use tonic::{Code, Status};

use super::form::Fields;
use super::session::Session;
use super::{Console, Shared, layout};

pub(super) async fn show(State(console): Shared, session: Session, fields: Fields) -> Response {
    let found = find(&console, &session, fields.get("q")).await;
    if let Ok([only]) = found.as_deref() {
        return Redirect::to(&layout::path_of(only)).into_response();
    }
    let content = found.map(|found| {
        html! {
            section #results .card {
                h1 { "Search: " (layout::text(fields.get("q"))) }
                @if found.is_empty() { p { "No intent, transaction, resource or trace has this id. It has to be the whole id." } }
                @else { (layout::transactions(&found, console.api.engine.now())) }
            }
        }
    });
    layout::live("Search", &session, content)
}

/// The newest that have it as any of their ids.
async fn find(console: &Console, session: &Session, id: &str) -> Result<Vec<pb::Transaction>, Status> {
    if id.is_empty() || id.len() > pubtx_contract::MAX_RESOURCE_ID_BYTES {
        return Ok(Vec::new());
    }
    let mut found = match console
        .api
        .get(
            &session.caller,
            pb::GetTransactionRequest { key: Some(Key::PublishTransactionId(id.to_owned())) },
        )
        .await
    {
        Err(status) if status.code() == Code::NotFound => Vec::new(),
        answer => Vec::from_iter(answer?.transaction),
    };
    let (any, id) = (pb::TransactionFilter::default, || id.to_owned());
    for filter in [
        pb::TransactionFilter { publish_intent_id: id(), ..any() },
        pb::TransactionFilter { provider_resource_id: id(), ..any() },
        pb::TransactionFilter { trace_id: id(), ..any() },
    ] {
        found.extend(
            console
                .api
                .list(
                    &session.caller,
                    pb::ListTransactionsRequest { filter: Some(filter), ..Default::default() },
                )
                .await?
                .transactions,
        );
    }
    let by_id: BTreeMap<_, _> =
        found.into_iter().map(|one| (one.publish_transaction_id.clone(), one)).collect();
    Ok(by_id.into_values().rev().collect())
}

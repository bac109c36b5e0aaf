//! The HTTP side: the gateway, metrics, and a console of plain pages. `maud` escapes all text. Every page works
//! without the one script, which only keeps it up to date.

mod accounts;
mod actions;
mod approvals;
mod audit;
mod bulk;
mod chart;
mod detail;
mod evidence;
mod form;
mod guards;
mod id_token;
mod layout;
mod list;
mod oidc;
mod overview;
mod pause;
#[cfg(test)]
mod properties;
mod review;
mod scheduled;
mod search;
mod session;
mod sign_in;
mod steps;
mod ticket;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};

use crate::api::Api;
use crate::grpc::Calls;
use crate::{gateway, jobs};

/// Room for an approval of a whole batch.
const MAX_FORM_BYTES: usize = 256 << 10;

struct Console {
    api: Arc<Api>,
    /// Signs the forms when the config has no callers, and so no token to sign them with.
    local_key: String,
}

type Shared = State<Arc<Console>>;

pub(crate) fn router(api: Arc<Api>, calls: &Calls) -> anyhow::Result<axum::Router> {
    let pages = axum::Router::new()
        .route("/", get(overview::show))
        .route("/search", get(search::show))
        .route("/transactions", get(list::show))
        .route("/transactions/{id}", get(detail::show).post(actions::resolve))
        .route("/transactions/{id}/cancel", post(actions::cancel))
        .route("/transactions/{id}/cancel-publication", post(steps::cancel))
        .route("/transactions/{id}/difference", post(audit::difference))
        .route("/transactions/{id}/evidence", get(evidence::show))
        .route("/transactions/{id}/file", get(evidence::file))
        .route("/bulk", get(bulk::preview).post(bulk::run))
        .route("/pause", get(pause::show).post(pause::submit))
        .route("/approvals", get(approvals::show))
        .route("/approvals/review", get(review::show).post(review::decide))
        .route("/audit", get(audit::show).post(audit::start))
        .route("/accounts", get(accounts::show))
        .route("/scheduled", get(scheduled::show))
        .route("/sign-in", get(sign_in::show).post(sign_in::with_token))
        .route("/sign-in/start", get(oidc::start))
        .route("/sign-in/callback", get(oidc::finish))
        .route("/sign-out", post(sign_in::sign_out))
        .route_layer(axum::middleware::map_request(form::with_deadline))
        .route_layer(axum::middleware::map_response_with_state(api.clone(), once_stored));
    let router = gateway::router(&api, calls)
        .merge(pages)
        .route("/console.css", get(([(header::CONTENT_TYPE, "text/css")], include_str!("console.css"))))
        .route("/console.js", get(([(header::CONTENT_TYPE, "text/javascript")], include_str!("console.js"))))
        .route("/favicon.ico", get(StatusCode::NO_CONTENT))
        .route("/metrics", get(metrics))
        .fallback(no_such_page)
        .method_not_allowed_fallback(no_such_page)
        .layer(axum::middleware::from_fn(guards::refuse_cross_site))
        .layer(axum::middleware::map_response(guards::harden))
        .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
        .with_state(Arc::new(Console { api, local_key: crate::sealing::random_token()? }));
    Ok(router)
}

/// No page tells of a commit that a remote ledger does not have yet.
async fn once_stored(State(api): State<Arc<Api>>, page: Response) -> Response {
    crate::api::once_stored(&api.ledger, Ok(page)).await.unwrap_or_else(|status| {
        layout::dead_end(StatusCode::SERVICE_UNAVAILABLE, "The ledger is unavailable", status.message())
    })
}

async fn metrics(State(console): Shared) -> Response {
    let Some(metrics) = &console.api.telemetry.metrics else { return StatusCode::NOT_FOUND.into_response() };
    jobs::read_gauges(&console.api, metrics).await;
    ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], metrics.prometheus_text()).into_response()
}

async fn no_such_page(uri: Uri) -> Response {
    if uri.path().starts_with("/pubtx.") {
        return gateway::unknown_method();
    }
    layout::dead_end(StatusCode::NOT_FOUND, "No such page", "There is no page at this address.")
}

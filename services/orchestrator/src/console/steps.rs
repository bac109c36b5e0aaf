//! A publication's steps.

use axum::extract::{Path, State};
use axum::response::Response;
use maud::{Markup, html};
use pubtx_proto as pb;
use tonic::Status;

use super::form::{self, Submitted};
use super::session::Session;
use super::{Console, Shared, actions, layout};
use pubtx_words as words;

const DEEPEST_INDENT: usize = 8;

/// Nothing for a transaction that stands alone.
pub(super) async fn graph(console: &Console, session: &Session, id: &str) -> Result<Markup, Status> {
    let request = pb::GetPublicationRequest { publish_transaction_id: id.to_owned() };
    let pb::GetPublicationResponse { steps, truncated, version, cancellable } =
        console.api.publication(&session.caller, request).await?;
    let row = |step: words::GraphRow<'_>| {
        let one = step.transaction;
        [
            html! {
                span.mono { ("\u{a0}\u{a0}".repeat(step.depth.min(DEEPEST_INDENT))) @if step.depth > 0 { "└ " } }
                @if one.publish_transaction_id == id { strong.text { (one.publish_intent_id) } } @else { (layout::intent(one)) }
            },
            layout::standing_of(one),
            layout::account(&one.provider, &one.target_account),
            html! { span.text.(if step.blocks > 0 { "badge held" } else { "" }) { (step.remark()) } },
        ]
    };
    Ok(html! {
        @if steps.len() > 1 {
            section #publication .card {
                h2 { "Publication" }
                (layout::table(["Step", "State", "Account", ""], words::graph(&steps).into_iter().map(row), ""))
                @if truncated { p { "It has more steps than these." } }
                @if cancellable {
                    form.actions method="post" action={ "/transactions/" (id) "/cancel-publication" } {
                        (form::token(session))
                        (form::hidden(&[("version", &version.to_string()), ("publication", "1")]))
                        p { label { input type="checkbox" required; " Nothing that is still unsent should go out" } button.quiet { "Cancel the publication" } }
                    }
                }
            }
        }
    })
}

pub(super) async fn cancel(State(console): Shared, Path(id): Path<String>, submitted: Submitted) -> Response {
    let request = pb::CancelPublicationRequest {
        names: None,
        publish_transaction_id: id.clone(),
        expected_version: submitted.1.seen_version(),
    };
    actions::conclude(
        &console,
        &submitted,
        id,
        console.api.cancel_publication(&submitted.0.caller, request).await,
    )
    .await
}

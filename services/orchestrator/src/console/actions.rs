//! Resolving or cancelling one transaction.

use axum::extract::{Path, State};
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use pubtx_proto as pb;
use pubtx_proto::cancel_transaction_response::Outcome;
use pubtx_proto::resolve_transaction_request::Action;
use tonic::Status;

use super::form::{self, Fields, Submitted};
use super::session::Session;
use super::{Console, Shared, detail, layout};
use pubtx_words as words;

pub(super) fn forms(
    session: &Session,
    one: &pb::Transaction,
    history: &pb::GetHistoryResponse,
    typed: &Fields,
) -> Markup {
    // An approval is given or refused on the page that shows the request.
    let may_approve = history.allowed_actions().any(|action| action == Action::Approve);
    let actions = Vec::from_iter(history.allowed_actions().filter(|_| !may_approve));
    let can_cancel = one.phase() != pb::Phase::Final
        && !one.cancel_requested
        && one.effect() != pb::Effect::Reported
        && session.caller.may_act_at(&one.provider);
    html! {
        @if may_approve {
            p #approve { a.button href=(layout::link("/approvals/review", &[("caller", &one.caller), ("intent", &one.publish_intent_id)])) { "Review and approve" } }
        }
        @if !actions.is_empty() {
            form #resolve .card.actions method="post" action=(layout::path_of(one)) {
                h2 { "Resolve" }
                (form::token(session))
                (form::hidden(&[("version", &one.version.to_string())]))
                @for action in actions {
                    p {
                        label {
                            input type="radio" name="action" value=(action.name()) required checked[typed.get("action") == action.name()];
                            " " strong { (action.name()) } " " @match words::risk(one).filter(|_| action == Action::Retry) {
                                Some(risk) => { "sends it at your own risk. " (risk) }
                                None => (words::purpose(action)),
                            }
                        }
                        @match action {
                            Action::Bind => { input name="resource_id" value=(typed.get("resource_id")) placeholder="resource id" aria-label="Resource id"; }
                            Action::ConfirmAbsent => (form::attestation(typed)),
                            _ => {}
                        }
                    }
                }
                (form::note_and_button(typed, "Resolve"))
            }
        }
        @if can_cancel {
            form #cancel .card.actions method="post" action={ (layout::path_of(one)) "/cancel" } {
                (form::token(session))
                (form::hidden(&[("version", &one.version.to_string())]))
                p { label { input type="checkbox" required; " Nothing more of it should be sent" } button.quiet { "Cancel it" } }
            }
        }
    }
}

/// Back to the transaction's page, with the form as it was typed if it was refused.
pub(super) async fn conclude<T>(
    console: &Console,
    Submitted(session, typed): &Submitted,
    id: String,
    outcome: Result<T, Status>,
) -> Response {
    let Err(refusal) = outcome else { return Redirect::to(&format!("/transactions/{id}")).into_response() };
    layout::refused(
        detail::TITLE,
        session,
        &refusal,
        typed,
        detail::content(console, session, id, typed).await.unwrap_or_default(),
    )
}

pub(super) async fn resolve(
    State(console): Shared,
    Path(id): Path<String>,
    submitted: Submitted,
) -> Response {
    let Submitted(session, typed) = &submitted;
    let action = Action::from_name(typed.get("action")).unwrap_or_default();
    let request = pb::ResolveTransactionRequest {
        publish_transaction_id: id.clone(),
        action: action.into(),
        provider_resource_id: if action == Action::Bind {
            typed.get("resource_id").to_owned()
        } else {
            String::new()
        },
        note: typed.get("note").to_owned(),
        expected_version: typed.seen_version(),
    };
    let is_unattested = action == Action::ConfirmAbsent && !typed.has("attested");
    let outcome = if is_unattested {
        Err(form::unattested())
    } else {
        console.api.resolve(&session.caller, request).await
    };
    conclude(&console, &submitted, id, outcome).await
}

pub(super) async fn cancel(State(console): Shared, Path(id): Path<String>, submitted: Submitted) -> Response {
    let request = pb::CancelTransactionRequest {
        publish_transaction_id: id.clone(),
        expected_version: submitted.1.seen_version(),
    };
    let outcome = console.api.cancel(&submitted.0.caller, request).await.and_then(|response| match response
        .outcome()
    {
        Outcome::TooLate => Err(Status::failed_precondition(
            "it was too late to cancel: the provider has reported it, or it had already ended",
        )),
        _ => Ok(()),
    });
    conclude(&console, &submitted, id, outcome).await
}

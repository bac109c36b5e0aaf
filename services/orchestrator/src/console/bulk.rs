//! Resolving by filter: a preview first, and then exactly what it showed.

use axum::extract::State;
use axum::response::Response;
use futures_util::StreamExt;
use maud::{Markup, html};
use pubtx_contract::Time;
use pubtx_proto as pb;
use pubtx_proto::resolve_transaction_request::Action;
use tonic::{Code, Status};

use super::form::{self, Fields, Submitted};
use super::list::{FILTERS, filter};
use super::session::Session;
use super::{Console, Shared, layout};
use crate::api::wire;
use pubtx_words as words;

const ACTIONS: [Action; 5] =
    [Action::Retry, Action::Recheck, Action::Accept, Action::ConfirmAbsent, Action::Close];
const TITLE: &str = "Resolve by filter";

type Totals = pb::BulkResolveTransactionsResponse;

fn action_in(fields: &Fields) -> Action {
    Action::from_name(fields.get("action")).unwrap_or(Action::Retry)
}

async fn totals(
    console: &Console,
    session: &Session,
    fields: &Fields,
    preview: bool,
) -> Result<Totals, Status> {
    // An age in the filter counts back from the preview, so that the action and each repeat of it mean the same.
    let now = console.api.engine.now();
    let previewed =
        if preview { Some(now) } else { fields.get("previewed").parse().ok().map(Time::from_millis) };
    let request = pb::BulkResolveTransactionsRequest {
        filter: Some(filter(fields, previewed.unwrap_or(now))?),
        action: action_in(fields).into(),
        note: fields.get("note").to_owned(),
        preview,
        preview_time: previewed.map(wire::timestamp),
    };
    let mut progress = console.api.bulk_resolve(&session.caller, request).await?;
    while let Some(totals) = progress.next().await.transpose()? {
        if totals.done {
            return Ok(totals);
        }
    }
    Err(Status::unavailable("it was interrupted; do it again to finish"))
}

pub(super) async fn preview(State(console): Shared, session: Session, fields: Fields) -> Response {
    match totals(&console, &session, &fields, true).await {
        Ok(totals) => layout::still(
            TITLE,
            &session,
            Ok(html! { (choices(&fields)) (confirmation(&session, &fields, &totals)) }),
        ),
        Err(refusal) if refusal.code() == Code::PermissionDenied => {
            layout::still(TITLE, &session, Err(refusal))
        }
        Err(refusal) => layout::refused(TITLE, &session, &refusal, &fields, choices(&fields)),
    }
}

pub(super) async fn run(State(console): Shared, Submitted(session, fields): Submitted) -> Response {
    let action = action_in(&fields);
    let outcome = if action == Action::ConfirmAbsent && !fields.has("attested") {
        Err(form::unattested())
    } else {
        totals(&console, &session, &fields, false).await
    };
    let totals = match outcome {
        Ok(totals) => totals,
        Err(refusal) => {
            let again = totals(&console, &session, &fields, true)
                .await
                .map(|totals| confirmation(&session, &fields, &totals));
            return layout::refused(
                TITLE,
                &session,
                &refusal,
                &fields,
                html! { (choices(&fields)) (again.unwrap_or_default()) },
            );
        }
    };
    let content = html! {
        section.card {
            h1 role="status" { (action.name()) " was applied to " (totals.resolved_count) }
            (counts(&totals))
            @if action == Action::Retry { p { "A RETRY sends only what is safe to send. The rest is held again, and shows on the overview." } }
            p { a href="/" { "Follow them on the overview" } }
        }
    };
    layout::still(TITLE, &session, Ok(content))
}

fn choices(fields: &Fields) -> Markup {
    let pairs = fields.among(&FILTERS);
    let named = Vec::from_iter(pairs.iter().map(|(name, value)| format!("{name} {value}"))).join(", ");
    html! {
        section.card {
            h1 { (TITLE) }
            p { a.text href=(layout::link("/transactions", &[&pairs[..], &[("phase", if fields.has("phase") { "" } else { "HELD" })]].concat())) {
                @if pairs.is_empty() { "Everything that is held" } @else { "What is held, with " (named) }
            } }
            nav.tabs aria-label="Action" { @for action in ACTIONS {
                a aria-current=[(action == action_in(fields)).then_some("true")] href=(layout::link("/bulk", &[&pairs[..], &[("action", action.name())]].concat())) { (action.name()) }
            } }
        }
    }
}

fn confirmation(session: &Session, fields: &Fields, totals: &Totals) -> Markup {
    let (action, previewed) =
        (action_in(fields), totals.preview_time.as_ref().map_or(0, pb::epoch_millis).to_string());
    html! {
        form.card.actions method="post" action="/bulk" {
            h2 { "Preview: " (action.name()) " would be applied to " (totals.resolved_count) }
            p { (action.name()) " " (words::purpose(action)) "." }
            (counts(totals))
            @if totals.resolved_count > 0 {
                (form::token(session))
                (form::hidden(&fields.among(&FILTERS)))
                (form::hidden(&[("action", action.name()), ("previewed", &previewed)]))
                @if action == Action::ConfirmAbsent { p { (form::attestation(fields)) } }
                (form::note_and_button(fields, &format!("Apply {} to {}", action.name(), totals.resolved_count)))
            }
        }
    }
}

fn counts(totals: &Totals) -> Markup {
    let row = |count: &pb::TransactionCount| {
        [
            layout::account(&count.provider, &count.target_account),
            layout::standing(count.state(), count.reason()),
            html! { (count.count) },
        ]
    };
    html! {
        (layout::table(["Account", "Held as", "Count"], totals.resolved.iter().map(row), "None."))
        @if totals.skipped_count > 0 {
            p { (totals.skipped_count) " passed over, such as:" }
            ul { @for skipped in &totals.skipped {
                li { a.mono href={ "/transactions/" (skipped.publish_transaction_id) } { (skipped.publish_transaction_id) } ": " (skipped.cause) }
            } }
        }
    }
}

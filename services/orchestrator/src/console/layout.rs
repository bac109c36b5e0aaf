//! What the pages share.

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};
use prost_types::Timestamp;
use pubtx_contract::Time;
use pubtx_engine::ALL_STORED;
use pubtx_proto as pb;
use tonic::Status;
use tonic_types::StatusExt;

use super::form::Fields;
use super::session::Session;
use crate::gateway::http_status;
use pubtx_words as words;

const MENU: [(&str, &str); 7] = [
    ("/", "Overview"),
    ("/transactions?phase=HELD", "Held"),
    ("/approvals", "Approvals"),
    ("/scheduled", "Scheduled"),
    ("/transactions", "Transactions"),
    ("/audit", "Audit"),
    ("/accounts", "Accounts"),
];

/// What the forms call the API's fields.
const LABELS: [(&str, &str); 12] = [
    ("note", "The note"),
    ("action", "The choice of an action"),
    ("provider_resource_id", "The resource id"),
    ("publish_transaction_id", "The transaction"),
    ("provider", "The provider"),
    ("target_account", "The account"),
    ("caller", "The caller"),
    ("publish_intent_id", "The intent id"),
    ("trace_id", "The trace id"),
    ("page_token", "This page's place"),
    ("preview_time", "A preview"),
    ("approvals", "This approval"),
];

/// A page that `is_live` keeps itself up to date, by the ids of the parts of its content.
pub(super) fn page(title: &str, session: Option<&Session>, is_live: bool, content: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · pubtx" }
                link rel="stylesheet" href="/console.css";
                @if is_live { script defer src="/console.js" {} }
            }
            body {
                a.skip href="#main" { "Skip to the content" }
                header {
                    a.brand href="/" { "pubtx" }
                    @if let Some(session) = session {
                        nav { @for (path, name) in MENU { a href=(path) { (name) } } }
                        form.search role="search" action="/search" {
                            input type="search" name="q" required placeholder="Find an id" aria-label="Intent, transaction, resource or trace id";
                        }
                        span.who.text { (session.caller.name) @if session.caller.role.is_read_only { " (read-only)" } }
                        @if session.cookie.is_some() { form method="post" action="/sign-out" { button.quiet { "Sign out" } } }
                    }
                }
                p #stale .problem role="status" hidden {}
                main #main tabindex="-1" { (content) }
            }
        }
    }
}

pub(super) fn respond(status: StatusCode, page: Markup) -> Response {
    (status, Html(page.into_string())).into_response()
}

fn outcome(title: &str, session: &Session, is_live: bool, content: Result<Markup, Status>) -> Response {
    match content {
        Ok(content) => respond(StatusCode::OK, page(title, Some(session), is_live, content)),
        Err(status) => refused(title, session, &status, &Fields::default(), Markup::default()),
    }
}

/// The page, or one that says what went wrong.
pub(super) fn live(title: &str, session: &Session, content: Result<Markup, Status>) -> Response {
    outcome(title, session, true, content)
}

/// For what must stay as it was read: a preview, a result, or a viewing that is recorded.
pub(super) fn still(title: &str, session: &Session, content: Result<Markup, Status>) -> Response {
    outcome(title, session, false, content)
}

/// The refusal, above the page with its form as it was typed.
pub(super) fn refused(
    title: &str,
    session: &Session,
    status: &Status,
    typed: &Fields,
    content: Markup,
) -> Response {
    // If the page no longer has the form, show the note, so that what was typed is not lost.
    let is_note_lost = typed.has("note") && !content.0.contains(r#"name="note""#);
    let problem = html! { p.problem role="alert" tabindex="-1" autofocus { (in_plain_words(status)) } };
    respond(
        http_status(status),
        page(
            title,
            Some(session),
            false,
            html! { (problem) @if is_note_lost { p { "Your note was: " q.text { (typed.get("note")) } } } (content) },
        ),
    )
}

fn in_plain_words(status: &Status) -> String {
    let violation = status.get_details_bad_request().and_then(|mut request| request.field_violations.pop());
    let labelled = violation.and_then(|violation| {
        let (_, label) =
            LABELS.iter().find(|(name, _)| *name == violation.field.trim_start_matches("filter."))?;
        Some(format!("{label} {}", violation.description))
    });
    let text = labelled.unwrap_or_else(|| status.message().to_owned());
    let mut letters = text.chars();
    format!(
        "{}{}.",
        String::from_iter(letters.next().into_iter().flat_map(char::to_uppercase)),
        letters.as_str()
    )
}

pub(super) fn dead_end(status: StatusCode, title: &str, problem: &str) -> Response {
    detour(status, title, problem, ("/", "Go to the overview"))
}

pub(super) fn detour(
    status: StatusCode,
    title: &str,
    problem: &str,
    (address, words): (&str, &str),
) -> Response {
    let content = html! { section.card.narrow { h1 { (title) } p role="alert" { (problem) } a href=(address) { (words) } } };
    respond(status, page(title, None, false, content))
}

pub(super) fn ledger_down(problem: &str) -> Response {
    dead_end(StatusCode::SERVICE_UNAVAILABLE, "Unavailable", problem)
}

/// Leaves out the values that are empty.
pub(super) fn link(path: &str, pairs: &[(&str, &str)]) -> String {
    let query = url::form_urlencoded::Serializer::new(String::new())
        .extend_pairs(pairs.iter().filter(|(_, value)| !value.is_empty()))
        .finish();
    if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
}

pub(super) fn path_of(transaction: &pb::Transaction) -> String {
    format!("/transactions/{}", transaction.publish_transaction_id)
}

/// A provider's text is a link only if it is a web address.
pub(super) fn outside_link(url: &str, text: &str) -> Markup {
    let is_web = url::Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    html! { @if is_web { a href=(url) rel="noreferrer" { (text) } } @else { (text) } }
}

/// The CSS class of a state's colour.
pub(super) fn tone(state: pb::State) -> &'static str {
    match (state, pubtx_machine::State::from_number(state as i32).map(pubtx_machine::State::phase)) {
        (pb::State::Verified, _) => "verified",
        (pb::State::Failed, _) => "failed",
        (_, Some(pubtx_machine::Phase::Held)) => "held",
        (_, Some(pubtx_machine::Phase::Active)) => "active",
        _ => "ended",
    }
}

pub(super) fn standing(state: pb::State, reason: pb::Reason) -> Markup {
    html! { span.badge.(tone(state)) { (state.name()) } " " span.small { (reason.label()) } }
}

pub(super) fn time(time: Option<Timestamp>) -> String {
    words::timestamp(time, "%F %T UTC")
}

/// On a narrow screen each row is a block, with each cell under its heading.
pub(super) fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [Markup; N]>,
    if_empty: &str,
) -> Markup {
    let rows: Vec<_> = rows.into_iter().collect();
    html! {
        @if rows.is_empty() { p.empty { (if_empty) } } @else {
            table {
                thead { tr { @for heading in headings { th { (heading) } } } }
                tbody { @for row in rows { tr { @for (heading, cell) in headings.iter().zip(row) { td data-heading=(heading) { div { (cell) } } } } } }
            }
        }
    }
}

/// For text from callers or providers, which may be long or in any script.
pub(super) fn text(text: &str) -> Markup {
    html! { span.text { (text) } }
}

pub(super) fn account(provider: &str, account: &str) -> Markup {
    html! { span.text { (provider) "/" wbr; (account) } @if account == ALL_STORED { " " span.small { "(stored accounts)" } } }
}

pub(super) fn pause(pause: &pb::AccountStatus) -> Markup {
    html! { span.badge.held.text { (words::obstacle(pause).unwrap_or_default()) } }
}

pub(super) fn intent(transaction: &pb::Transaction) -> Markup {
    html! { a.text href=(path_of(transaction)) { (transaction.publish_intent_id) } }
}

pub(super) fn transactions(transactions: &[pb::Transaction], now: Time) -> Markup {
    let row = |one: &pb::Transaction| {
        [
            intent(one),
            standing_of(one),
            account(&one.provider, &one.target_account),
            html! { span title=(time(one.create_time)) { (words::age(one, now)) } },
            html! { span.mono { (one.publish_transaction_id) } },
        ]
    };
    table(["Intent", "State", "Account", "Age", "Transaction"], transactions.iter().map(row), "None.")
}

pub(super) fn next_page(path: &str, pairs: &[(&str, &str)], token: &str, words: &str) -> Markup {
    html! { @if !token.is_empty() { p { a rel="next" href=(link(path, &[pairs, &[("page", token)]].concat())) { (words) } } } }
}

pub(super) fn standing_of(transaction: &pb::Transaction) -> Markup {
    match transaction.outcome() {
        _ if !transaction.finding.is_empty() => {
            html! { span.badge.failed { (words::standing(transaction)) } }
        }
        pb::Outcome::Withdrawn => html! { span.badge.ended { (words::standing(transaction)) } },
        _ => standing(transaction.state(), transaction.reason()),
    }
}

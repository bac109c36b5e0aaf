//! What audits have found, starting one, and what differs in one resource.

use axum::extract::{Path, State};
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use pubtx_contract::Time;
use pubtx_proto as pb;
use pubtx_proto::audit_result::Verdict;
use tonic::Status;

use super::form::{self, Fields, Submitted};
use super::session::Session;
use super::{Console, Shared, evidence, layout, list};
use pubtx_words as words;

const TITLE: &str = "Audit";

pub(super) async fn show(State(console): Shared, session: Session, fields: Fields) -> Response {
    layout::live(TITLE, &session, content(&console, &session, &fields).await)
}

async fn content(console: &Console, session: &Session, fields: &Fields) -> Result<Markup, Status> {
    // Read first, so that an audit which is said to have ended has all its findings below.
    let progress = match fields.get("run").parse() {
        Ok(run) => progress(console, session, run).await?,
        Err(_) => Markup::default(),
    };
    let request = pb::ListAuditFindingsRequest { page_token: fields.get("page").to_owned() };
    let page = console.api.findings(&session.caller, request).await?;
    let row = |finding: &pb::AuditResult| {
        let one = finding.transaction.clone().unwrap_or_default();
        [
            layout::intent(&one),
            html! { (verdict(finding)) " " (closer_look(session, &one, finding)) },
            layout::account(&one.provider, &one.target_account),
            html! { span.text { (layout::outside_link(one.outputs.get("url").map_or("", String::as_str), &one.provider_resource_id)) } },
            html! { (words::moment(finding.audit_time, console.api.engine.now())) },
        ]
    };
    Ok(html! {
        (progress)
        section #findings .card {
            h1 { "Open findings" }
            (layout::table(["Intent", "Finding", "Account", "Resource", "Audited"], page.findings.iter().map(row), "Nothing."))
            (layout::next_page("/audit", &[], &page.next_page_token, "Older"))
        }
        @if !session.caller.role.is_read_only {
            form #start .card.filters method="post" action="/audit" {
                (form::token(session))
                (list::provider_menu(console, session, fields))
                (list::field(fields, "account", ""))
                (list::field(fields, "intent", ""))
                (list::field(fields, "since", "7d, or a date"))
                (list::field(fields, "until", "YYYY-MM-DD"))
                button { "Read them again" }
            }
        }
    })
}

async fn progress(console: &Console, session: &Session, number: u64) -> Result<Markup, Status> {
    let Some(run) = console.api.audit_run(&session.caller, number).await? else {
        return Ok(html! { p #outcome .notice { "That audit is someone else's, or over a day old." } });
    };
    let count =
        |(verdict, count): (&String, &u64)| format!("{count} {}", verdict.to_lowercase().replace('_', " "));
    let counts = Vec::from_iter(run.verdicts.iter().map(count)).join(", ");
    let is_partial = run.is_broken_off || !run.skipped.is_empty() || (run.has_ended && counts.is_empty());
    Ok(html! {
        p #outcome class=(if is_partial { "problem" } else { "notice" }) role="status" {
            @if run.has_ended { "The audit has ended." }
            @else if run.is_broken_off { "The audit has stopped before its end. Start it again." }
            @else { "The audit goes on." }
            @if !counts.is_empty() { " Read: " (counts) "." }
            @for (cause, count) in &run.skipped { " Skipped " (count) ", unread: " (cause) "." }
            @if run.has_ended && counts.is_empty() && run.skipped.is_empty() { " Nothing was read, since no published resource matches." }
        }
    })
}

fn verdict(finding: &pb::AuditResult) -> Markup {
    html! { span.badge.failed { (finding.verdict().name()) } " " (layout::text(&finding.detail)) }
}

fn closer_look(session: &Session, one: &pb::Transaction, finding: &pb::AuditResult) -> Markup {
    let caller = &session.caller;
    html! {
        @if finding.verdict() == Verdict::Duplicated && caller.role.sees_payloads {
            a href={ (layout::path_of(one)) "/evidence" } { "See the copies" }
        }
        @if finding.verdict() == Verdict::Changed && caller.role.sees_payloads && caller.may_act_at(&one.provider) {
            form method="post" action={ (layout::path_of(one)) "/difference" } { (form::token(session)) button.quiet { "Show the difference" } }
        }
    }
}

/// An open finding, for the top of its transaction's page.
pub(super) fn banner(
    session: &Session,
    one: &pb::Transaction,
    finding: &pb::AuditResult,
    now: Time,
) -> Markup {
    html! {
        div #finding .problem {
            "Found by the audit of " (words::moment(finding.audit_time, now)) ": " (verdict(finding)) " " (closer_look(session, one, finding))
        }
    }
}

pub(super) async fn start(State(console): Shared, Submitted(session, fields): Submitted) -> Response {
    let started = async {
        let filter = Some(list::filter(&fields, console.api.engine.now())?);
        console.api.start_audit(&session.caller, pb::AuditTransactionsRequest { filter }).await
    };
    match started.await {
        Ok(run) => {
            let (filter, run) = (fields.among(&list::FILTERS), run.to_string());
            Redirect::to(&layout::link("/audit", &[&filter[..], &[("run", &run)]].concat())).into_response()
        }
        Err(refusal) => {
            let again = content(&console, &session, &fields).await.unwrap_or_default();
            layout::refused(TITLE, &session, &refusal, &fields, again)
        }
    }
}

pub(super) async fn difference(
    State(console): Shared,
    Path(id): Path<String>,
    Submitted(session, _): Submitted,
) -> Response {
    layout::still(TITLE, &session, comparison(&console, &session, id).await)
}

async fn comparison(console: &Console, session: &Session, id: String) -> Result<Markup, Status> {
    let result = console.api.difference(&session.caller, &id).await?;
    let request = pb::GetHistoryRequest { publish_transaction_id: id, page_token: String::new() };
    let history = console.api.history(&session.caller, request).await?;
    let one = history.transaction.unwrap_or_default();
    Ok(html! {
        @if let Some(finding) = &history.finding { (banner(session, &one, finding, console.api.engine.now())) }
        section #difference .card {
            h1 { "What differs now in " (layout::intent(&one)) }
            @if matches!(result.verdict(), Verdict::Unreadable | Verdict::Skipped) {
                p.text role="alert" { "It could not be compared just now: " (result.detail) }
            } @else if result.differences.is_empty() {
                p.text { "It now reads as " (result.verdict().name()) ". " (result.detail) }
            }
            @if !result.differences.is_empty() {
                (evidence::checks(&pb::ReadBackSnapshot { checks: result.differences.clone(), ..Default::default() }))
                p.small { "This viewing is in its history. A value that starts or ends with … is cut, and may have more edits." }
            }
        }
    })
}

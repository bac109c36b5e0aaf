//! What audits have found, and starting one.

use std::time::Duration;

use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use futures_util::TryStreamExt;
use maud::{Markup, html};
use pubtx_proto as pb;
use tonic::Status;

use super::form::{self, Fields, Submitted};
use super::session::Session;
use super::{Console, Shared, evidence, layout, list};
use pubtx_words as words;

const TITLE: &str = "Audit";
/// How long the form waits. An audit that takes longer goes on in the background, and the page shows its findings.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) async fn show(State(console): Shared, session: Session, fields: Fields) -> Response {
    layout::live(TITLE, &session, content(&console, &session, &fields).await)
}

async fn content(console: &Console, session: &Session, fields: &Fields) -> Result<Markup, Status> {
    let page = console
        .api
        .findings(&session.caller, pb::ListAuditFindingsRequest { page_token: fields.get("page").to_owned() })
        .await?;
    let role = &session.caller.role;
    let may_see_differences = !role.is_read_only && role.sees_payloads;
    let row = |finding: &pb::AuditResult| {
        let one = finding.transaction.clone().unwrap_or_default();
        [
            layout::intent(&one),
            html! {
                span.badge.failed { (finding.verdict().name()) } " " (layout::text(&finding.detail))
                @if finding.verdict() == pb::audit_result::Verdict::Duplicated && role.sees_payloads {
                    " " a href={ "/transactions/" (one.publish_transaction_id) "/evidence" } { "See the copies" }
                }
                @if finding.verdict() == pb::audit_result::Verdict::Changed && may_see_differences {
                    form method="post" action="/audit" {
                        (form::token(session))
                        (form::hidden(&[("provider", &one.provider), ("intent", &one.publish_intent_id)]))
                        button.quiet { "Show the difference" }
                    }
                }
            },
            layout::account(&one.provider, &one.target_account),
            html! { span.text { (layout::outside_link(one.outputs.get("url").map_or("", String::as_str), &one.provider_resource_id)) } },
            html! { (words::moment(finding.audit_time, console.api.engine.now())) },
        ]
    };
    Ok(html! {
        @if let Ok(count) = fields.get("read").parse::<u64>() { p #outcome .notice role="status" { "The audit has ended. It went over " (count) "." } }
        @if fields.has("running") { p #outcome .notice role="status" { "The audit goes on. What it finds appears here." } }
        section #findings .card {
            h1 { "What the latest audits found" }
            (layout::table(["Intent", "Finding", "Account", "Resource", "Audited"], page.findings.iter().map(row), "Nothing."))
            (layout::next_page("/audit", &[], &page.next_page_token, "Older"))
        }
        @if !session.caller.role.is_read_only {
            form #start .card.filters method="post" action="/audit" {
                (form::token(session))
                (list::provider_menu(console, session, fields))
                (list::field(fields, "account", ""))
                (list::field(fields, "intent", ""))
                (list::field(fields, "since", "7d"))
                button { "Read them again" }
            }
        }
    })
}

fn differences(results: Vec<pb::AuditResult>) -> Markup {
    html! {
        @for result in results {
            section.card {
                h1 { "What differs now in " (layout::intent(&result.transaction.unwrap_or_default())) }
                p.small { "This viewing is in its history." }
                (evidence::checks(&pb::ReadBackSnapshot { checks: result.differences, ..Default::default() }))
            }
        }
    }
}

pub(super) async fn start(State(console): Shared, Submitted(session, fields): Submitted) -> Response {
    let audit = async {
        let request = pb::AuditTransactionsRequest { filter: Some(list::filter(&console, &fields)?) };
        let results = console.api.audit(&session.caller, request).await?;
        // Differences are shown only when one intent id was asked for. Several callers may have used that id.
        let is_of_one = fields.has("intent");
        let tally = move |(count, mut differing): (u64, Vec<_>), response: pb::AuditTransactionsResponse| {
            differing.extend(response.result.filter(|result| is_of_one && !result.differences.is_empty()));
            std::future::ready(Ok((count + 1, differing)))
        };
        let counting = tokio::spawn(results.try_fold((0, Vec::new()), tally));
        tokio::time::timeout(PATIENCE, counting).await.ok().and_then(Result::ok).transpose()
    };
    match audit.await {
        Ok(Some((_, differing))) if !differing.is_empty() => {
            layout::still(TITLE, &session, Ok(differences(differing)))
        }
        Ok(Some((count, _))) => Redirect::to(&format!("/audit?read={count}")).into_response(),
        Ok(None) => Redirect::to("/audit?running=1").into_response(),
        Err(refusal) => layout::refused(
            TITLE,
            &session,
            &refusal,
            &fields,
            content(&console, &session, &fields).await.unwrap_or_default(),
        ),
    }
}

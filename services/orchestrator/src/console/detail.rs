//! One transaction: how it stands, and its timeline.

use axum::extract::{Path, State};
use axum::response::Response;
use maud::{Markup, html};
use pubtx_proto as pb;
use tonic::Status;

use super::form::Fields;
use super::session::Session;
use super::{Console, Shared, actions, audit, evidence, layout, steps};
use pubtx_words as words;

pub(super) const TITLE: &str = "Transaction";

pub(super) async fn show(
    State(console): Shared,
    session: Session,
    Path(id): Path<String>,
    fields: Fields,
) -> Response {
    layout::live(TITLE, &session, content(&console, &session, id, &fields).await)
}

/// `fields` is the query, or what a refused form had.
pub(super) async fn content(
    console: &Console,
    session: &Session,
    id: String,
    fields: &Fields,
) -> Result<Markup, Status> {
    let request =
        pb::GetHistoryRequest { publish_transaction_id: id, page_token: fields.get("page").to_owned() };
    let (mut history, now, caller) =
        (console.api.history(&session.caller, request).await?, console.api.engine.now(), &session.caller);
    let one = history.transaction.take().unwrap_or_default();
    let publication = steps::graph(console, session, &one.publish_transaction_id).await?;
    let times =
        [("accepted", one.create_time), ("changed", one.update_time), ("next step", one.next_action_time)];
    let entry = |entry: &pb::HistoryEntry| {
        [
            html! { span.mono { (words::timestamp(entry.time, "%F %T%.3f")) } },
            html! { span.text { (entry.text) @if !entry.note.is_empty() { ": " q { (entry.note) } } } },
        ]
    };
    // A publication's form has the version of all its steps, which their table shows.
    let seen = fields.get("version").parse::<i64>().ok().filter(|_| !fields.has("publication"));
    let news =
        Vec::from_iter(history.entries.iter().filter(|entry| seen.is_some_and(|seen| entry.version > seen)));
    Ok(html! {
        @if !news.is_empty() {
            section #news .card.timeline { h2 { "Since you looked" } (layout::table(["Time (UTC)", ""], news.into_iter().map(entry), "")) }
        }
        @if let Some(finding) = &history.finding { (audit::banner(session, &one, finding, now)) }
        @if let Some(notice) = words::fruitless_retry(&one, &history.entries) { p #retry .problem role="status" { (notice) } }
        section #summary .card {
            h1 { span.mono { (one.publish_transaction_id) } " " (layout::standing_of(&one)) }
            p.text { strong { (one.summary) } " " (one.explanation) }
            p { (one.next_step) }
            dl {
                @for (label, time) in times.into_iter().filter(|(_, time)| time.is_some()) { dt { (label) } dd { (words::moment(time, now)) } }
                @for (label, text) in words::particulars(&one) {
                    dt { (label) }
                    dd.text {
                        @match label {
                            "trace" => (layout::outside_link(&history.trace_url, &text)),
                            "resource" => (layout::outside_link(one.outputs.get("url").map_or("", String::as_str), &text)),
                            _ => (text),
                        }
                    }
                }
            }
            @if caller.role.sees_payloads || caller.name == one.caller {
                p { a href={ (layout::path_of(&one)) "/evidence" } { "See the payload and the request" } span.small { " (recorded with your name)" } }
            }
        }
        (actions::forms(session, &one, &history, fields))
        (publication)
        @if let Some(snapshot) = &one.read_back_snapshot {
            section #read-back .card {
                h2 { "Read-back at " (words::moment(snapshot.read_time, now)) }
                (evidence::checks(snapshot))
                @if !snapshot.body.is_empty() { details { summary { "The resource as read" } pre.text { (snapshot.body) } } }
            }
        }
        section #timeline .card.timeline {
            h2 { "Timeline" }
            (layout::table(["Time (UTC)", ""], history.entries.iter().map(entry), ""))
            (layout::next_page(&layout::path_of(&one), &[], &history.next_page_token, "Later entries"))
        }
    })
}

//! What was to be published, beside what was read.

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::TryStreamExt;
use maud::{Markup, html};
use pubtx_config::ByteCount;
use pubtx_contract::Json;
use pubtx_proto as pb;
use pubtx_proto::get_transaction_request::Key;

use super::form::Fields;
use super::session::Session;
use super::{Shared, layout};
use pubtx_words as words;

/// These cannot hold a script, so they are shown in the page. Any other file is only downloaded.
const PICTURES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

pub(super) async fn show(State(console): Shared, session: Session, Path(id): Path<String>) -> Response {
    let evidence =
        console.api.evidence(&session.caller, pb::GetEvidenceRequest { publish_transaction_id: id }).await;
    layout::still("Evidence", &session, evidence.map(|evidence| content(&evidence)))
}

fn content(evidence: &pb::GetEvidenceResponse) -> Markup {
    let one = evidence.transaction.clone().unwrap_or_default();
    let related = |related: &pb::RelatedResource| {
        [
            html! { span.text { (layout::outside_link(&related.url, &related.provider_resource_id)) } },
            html! { @if related.look_alike { "It has our text, and no marker." } @else { "It has our marker." } },
        ]
    };
    html! {
        section.card {
            h1 { "Evidence for " (layout::intent(&one)) " " (layout::standing_of(&one)) }
            p.small { "This viewing is in its history." }
            @if let Some(snapshot) = &one.read_back_snapshot { (checks(snapshot)) }
            div.pair {
                div { (payload(evidence, &one)) (request(evidence)) }
                div {
                    @for answer in words::answers(&one) { p.text { (answer) } }
                    h3 { "Read back" @if one.state() == pb::State::Verified { ", when it was verified" } }
                    @match &one.read_back_snapshot {
                        Some(snapshot) => {
                            p.small { (layout::time(snapshot.read_time)) @if snapshot.truncated { ", cut short" } }
                            (document(&snapshot.body, &failed(&one)))
                        }
                        None => p.empty { "Nothing has been read back." },
                    }
                }
            }
        }
        @if !evidence.related_resources.is_empty() {
            section.card { h2 { "At the provider" } (layout::table(["Resource", "Why it is here"], evidence.related_resources.iter().map(related), "")) }
        }
    }
}

/// The JSON pointers of the checks that failed. They point into the resource, and mostly fit the payload too.
fn failed(one: &pb::Transaction) -> Vec<&str> {
    let checks =
        one.read_back_snapshot.iter().flat_map(|snapshot| &snapshot.checks).filter(|check| !check.passed);
    checks.map(|check| &*check.subject).filter(|subject| subject.starts_with('/')).collect()
}

fn payload(evidence: &pb::GetEvidenceResponse, one: &pb::Transaction) -> Markup {
    html! {
        h3 { "Payload" }
        (remarks(evidence))
        (subject(one))
        @if !one.is_withdrawal() { (document(&evidence.payload, &failed(one))) }
        (files(one))
    }
}

pub(super) fn remarks(evidence: &pb::GetEvidenceResponse) -> Markup {
    html! { @for remark in words::request_remarks(evidence) { p.small.text { (remark) } } }
}

pub(super) fn subject(one: &pb::Transaction) -> Markup {
    html! { @if let Some(subject) = one.subject() { p.text { @if one.is_withdrawal() { "It withdraws " } @else { "It amends " } (subject) "." } } }
}

pub(super) fn files(one: &pb::Transaction) -> Markup {
    html! {
        @for (name, file) in &one.files {
            @let address = layout::link(&format!("{}/file", layout::path_of(one)), &[("name", name)]);
            p.text { a href=(address) download=(file.name) { (file.name) } " (" (file.media_type) ", " (ByteCount(file.size().unsigned_abs())) ")" }
            @if PICTURES.contains(&&*file.media_type) { img src=(address) alt=(file.name) loading="lazy"; }
        }
    }
}

pub(super) fn request(evidence: &pb::GetEvidenceResponse) -> Markup {
    html! {
        @if let Some(request) = &evidence.request {
            h3 { "Request" }
            pre.text {
                (request.method) " " (request.url) "\n"
                @for (name, value) in &request.headers { (name) ": " (value) "\n" }
                "\n" (request.body)
            }
        }
    }
}

/// JSON a member to a line, with the members at these pointers marked. Anything else is shown as it is.
fn document(text: &str, marked: &[&str]) -> Markup {
    html! { pre.text { @match Json::parse_response(text) { Ok(json) => (value(&json, "", marked)), Err(_) => (text) } } }
}

fn value(json: &Json, pointer: &str, marked: &[&str]) -> Markup {
    let Json::Object(members) = json else { return html! { (json.canonical()) } };
    let indent = "  ".repeat(pointer.matches('/').count());
    html! {
        "{\n"
        @for (name, member) in members.iter() {
            @let pointer = [pointer, &Json::pointer_to(name)].concat();
            @let line = html! { (Json::String(name.clone()).canonical()) ": " (value(member, &pointer, marked)) };
            // A check's pointer starts at the resource, which an envelope may hold, and may lead into a value.
            @let is_marked = marked.iter().any(|failed| pointer.ends_with(failed) || (!matches!(member, Json::Object(_)) && failed.starts_with(&format!("{pointer}/"))));
            (indent) "  " @if is_marked { mark { (line) } } @else { (line) } "\n"
        }
        (indent) "}"
    }
}

pub(super) fn checks(snapshot: &pb::ReadBackSnapshot) -> Markup {
    let row = |check: &pb::Check| {
        let [expected, observed] = words::edits(&check.expected, &check.observed).map(|pieces| {
            html! { span.text { @for (text, is_edit) in pieces { @if is_edit && !check.passed { mark { (text) } } @else { (text) } } } }
        });
        [
            html! { span.text { (check.subject) } },
            html! { @if check.passed { span.badge.verified { "passed" } } @else { span.badge.failed { "differs" } } },
            expected,
            observed,
        ]
    };
    html! {
        @if snapshot.checks.iter().all(|check| check.expected.is_empty() && check.observed.is_empty()) {
            (layout::table(["Check", "Result"], snapshot.checks.iter().map(row).map(|[check, result, ..]| [check, result]), ""))
            p.small { "The values are shown with the payload." }
        } @else {
            (layout::table(["Check", "Result", "Expected", "Observed"], snapshot.checks.iter().map(row), ""))
        }
        @if !snapshot.uncompared_fields.is_empty() { p.text { "Not compared: " (snapshot.uncompared_fields.join(", ")) } }
    }
}

pub(super) async fn file(
    State(console): Shared,
    session: Session,
    Path(id): Path<String>,
    fields: Fields,
) -> Response {
    let download = async {
        let found = console
            .api
            .get(
                &session.caller,
                pb::GetTransactionRequest { key: Some(Key::PublishTransactionId(id.clone())) },
            )
            .await?;
        let file =
            found.transaction.and_then(|one| one.files.get(fields.get("name")).cloned()).unwrap_or_default();
        let request =
            pb::DownloadFileRequest { publish_transaction_id: id, file: fields.get("name").to_owned() };
        let chunks = console.api.download(&session.caller, request).await?.map_ok(|response| response.chunk);
        let picture = PICTURES.into_iter().find(|picture| *picture == file.media_type);
        let (media_type, disposition) =
            picture.map_or(("application/octet-stream", "attachment"), |picture| (picture, "inline"));
        Ok((
            [(header::CONTENT_TYPE, media_type), (header::CONTENT_DISPOSITION, disposition)],
            Body::from_stream(chunks),
        )
            .into_response())
    };
    download.await.unwrap_or_else(|refusal| layout::still("File", &session, Err(refusal)))
}

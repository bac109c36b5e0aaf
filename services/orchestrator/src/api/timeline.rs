//! History entries in plain words.

use pubtx_contract::{Span, Time};
use pubtx_ledger::HistoryEntry;
use pubtx_machine::{Action, Event, Reason};
use pubtx_proto as pb;
use pubtx_proto::history_entry::Kind;

use super::wire;

pub(super) fn entries(row: &HistoryEntry, is_veiled: bool) -> Vec<pb::HistoryEntry> {
    let blank = || pb::HistoryEntry {
        time: Some(wire::timestamp(row.at)),
        version: row.version,
        ..Default::default()
    };
    let Some(events) = &row.events else {
        return vec![pb::HistoryEntry { text: "this entry is damaged in the ledger".into(), ..blank() }];
    };
    let entry = |event: &Event| {
        let (kind, mut text) = describe(event, row.at);
        let (actor, note) = match event {
            Event::Resolved { by, note, .. } => (by.clone(), note.clone()),
            Event::CancelRequested { by }
            | Event::RepeatRefused { by, .. }
            | Event::Audited { by, .. }
            | Event::Viewed { by, .. } => (by.clone(), String::new()),
            _ => Default::default(),
        };
        if let Event::Answered { status: status @ 1.., detail, .. } = event
            && !(is_veiled && crate::veil::may_quote_content((*status).into()))
        {
            text = with_detail(text, detail);
        }
        pb::HistoryEntry { kind: kind.into(), text, actor, note, ..blank() }
    };
    events.iter().map(entry).collect()
}

/// Quotes no provider and no operator, so it can go into a span or a log.
pub(crate) fn describe(event: &Event, at: Time) -> (Kind, String) {
    match event {
        Event::Accepted => (Kind::Intent, "intent recorded".into()),
        Event::RepeatRefused { fields, .. } => (
            Kind::Intent,
            format!("a repeat with another {} was refused as DUPLICATE_BLOCKED", fields.join(", ")),
        ),
        Event::Sending { attempt } => (Kind::Send, format!("attempt {attempt} recorded, then sent")),
        Event::Answered { attempt, class, status, detail, resource_id, late } => {
            let text = format!(
                "attempt {attempt}{}: {}",
                if *late { ", after its takeover" } else { "" },
                class.name()
            );
            let text =
                if *status == 0 { with_detail(text, detail) } else { format!("{text}, HTTP {status}") };
            (Kind::Answer, resource_id.iter().fold(text, |text, id| format!("{text}, id {id}")))
        }
        Event::TakenOver { attempt } => (
            Kind::Answer,
            format!("attempt {attempt}: unknown (its sender went silent, and it was taken over)"),
        ),
        Event::LookedUp { verdict, ids, detail, .. } => (
            Kind::Read,
            with_detail(with_detail(format!("lookup: {}", verdict.name()), &ids.join(", ")), detail),
        ),
        Event::Identified { detail } => (Kind::Read, format!("whose secret: {detail}")),
        Event::Polled { detail } => (Kind::Read, format!("poll: {detail}")),
        Event::ReadBack { passed: true, .. } => (Kind::Read, "read-back: passed".into()),
        Event::ReadBack { detail, .. } => (Kind::Read, with_detail("read-back: did not pass".into(), detail)),
        Event::Decided { state, why, at: due } => {
            let reason = Some(why.reason()).filter(|reason| *reason != Reason::Unspecified);
            let wait = due.map(|due| format!(" Next in {}.", (due - at).max(Span::TICK))).unwrap_or_default();
            (
                Kind::Decision,
                format!(
                    "{}: {}{wait}",
                    with_detail(state.name().into(), reason.map_or("", Reason::name)),
                    why.sentence()
                ),
            )
        }
        Event::Inspected { is_done: true, .. } => (Kind::Read, "read: it shows the change".into()),
        Event::Inspected { detail, .. } => {
            (Kind::Read, with_detail("read: it does not show the change".into(), detail))
        }
        Event::AutoRetried => (Kind::Decision, "RETRY by auto_retry".into()),
        Event::Audited { verdict, detail, by } => {
            (Kind::Read, with_detail(format!("audit by {by}: {}", verdict.name()), detail))
        }
        Event::Viewed { by, file: None } => (Kind::Person, format!("payload shown to {by}")),
        Event::Viewed { by, file: Some(file) } => (Kind::Person, format!("file {file} shown to {by}")),
        Event::Released => (Kind::Intent, "released: it waits for nothing more".into()),
        Event::GaveUp { detail } => (Kind::Intent, with_detail("it will never be released".into(), detail)),
        Event::Restored => {
            (Kind::Person, "the ledger was restored, so earlier sends may be forgotten".into())
        }
        Event::CancelRequested { by } => (Kind::Person, format!("cancel requested by {by}")),
        Event::Resolved { action: Action::Bind { resource_id }, by, .. } => {
            (Kind::Person, format!("BIND {resource_id} by {by}"))
        }
        Event::Resolved { action, by, .. } => (Kind::Person, format!("{} by {by}", action.name())),
    }
}

fn with_detail(text: String, detail: &str) -> String {
    if detail.is_empty() { text } else { format!("{text} ({detail})") }
}

//! History entries in plain words.

use pubtx_contract::{Span, Time};
use pubtx_machine::{Action, Event, Obstacle, Reason, Viewer};
use pubtx_proto::history_entry::Kind;

/// The text quotes no operator. For the public viewer it quotes no provider either, so it can go into a span or a log.
pub fn event(event: &Event, at: Time, viewer: Viewer) -> (Kind, String) {
    match event {
        Event::Accepted => (Kind::Intent, "intent recorded".into()),
        Event::RepeatRefused { fields, .. } => (
            Kind::Intent,
            format!("a repeat with another {} was refused as DUPLICATE_BLOCKED", fields.join(", ")),
        ),
        Event::Sending { attempt } => (Kind::Send, format!("attempt {attempt} recorded, then sent")),
        Event::Answered { attempt, class, status, detail, resource_id, late } => {
            let late = if *late { ", after its takeover" } else { "" };
            let http = if *status == 0 { String::new() } else { format!(", HTTP {status}") };
            let id = resource_id.as_ref().map(|id| format!(", id {id}")).unwrap_or_default();
            let text = format!("attempt {attempt}{late}: {}{http}{id}", class.name());
            (Kind::Answer, with_detail(text, detail.of_attempt(*status, viewer).unwrap_or_default()))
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
        Event::Decided { state, why, at: due, waits_for } => {
            let reason = Some(why.reason()).filter(|reason| *reason != Reason::Unspecified);
            let cause =
                waits_for.map(|obstacle| format!(", after {}", obstacle_name(obstacle))).unwrap_or_default();
            let wait =
                due.map(|due| format!(" Next in {}{cause}.", (due - at).max(Span::TICK))).unwrap_or_default();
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
        Event::Waited { obstacle, time } => {
            (Kind::Decision, format!("waited {time} for {}", obstacle_name(*obstacle)))
        }
        Event::LookingAgain => (Kind::Read, "looking for it again, with no send".into()),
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
        Event::Moved { to, by } => {
            let time = |time: Time| super::utc(time, "%F %T UTC");
            let end = to.send_before.map(|end| format!("not after {}", time(end))).unwrap_or_default();
            (
                Kind::Person,
                with_detail(format!("moved by {by} to {}", to.send_after.map_or("now".into(), time)), &end),
            )
        }
        Event::Superseded { successor: Some(successor), by } => {
            (Kind::Person, format!("replaced with {successor} by {by}"))
        }
        Event::Superseded { successor: None, by } => (Kind::Person, format!("dropped from its plan by {by}")),
        Event::CancelRequested { by } => (Kind::Person, format!("cancel requested by {by}")),
        Event::Resolved { action: Action::Bind { resource_id }, by, .. } => {
            (Kind::Person, format!("BIND {resource_id} by {by}"))
        }
        Event::Resolved { action, by, .. } => (Kind::Person, format!("{} by {by}", action.name())),
    }
}

pub fn obstacle_name(obstacle: Obstacle) -> &'static str {
    match obstacle {
        Obstacle::Backoff => "the backoff",
        Obstacle::Settling => "the provider's settle and lag",
        Obstacle::OwnRetryAfter => "its own Retry-After",
        Obstacle::AccountsRetryAfter => "the Retry-After of another of the account's requests",
        Obstacle::Breaker => "the account's breaker, since the provider is failing",
        Obstacle::Pause => "the end of a pause",
        Obstacle::Pace => "the pace that the provider's rate limit has set",
        Obstacle::Concurrency => "limits.concurrency",
        Obstacle::Rate => "limits.rate",
        Obstacle::CreateRate => "limits.create_rate",
        Obstacle::TotalConcurrency => "total_limits.concurrency",
        Obstacle::TotalRate => "total_limits.rate",
        Obstacle::TotalCreateRate => "total_limits.create_rate",
    }
}

fn with_detail(text: String, detail: &str) -> String {
    if detail.is_empty() { text } else { format!("{text} ({detail})") }
}

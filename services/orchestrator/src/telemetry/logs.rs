//! Structured logs on standard error.

use std::io::IsTerminal;

use pubtx_contract::Class;
use pubtx_engine::Record;
use pubtx_machine::{Event, Phase};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use super::variable;
use crate::api::timeline::describe;

/// `PUBTX_LOG` is the level. `PUBTX_LOG_FORMAT` is `json`, or `text`, the default on a terminal.
pub fn init_logs() -> anyhow::Result<()> {
    let level = variable("PUBTX_LOG").map_or(Ok(LevelFilter::INFO), |level| level.parse());
    let level = level.map_err(|_| anyhow::anyhow!("PUBTX_LOG must be off, error, warn, info or debug"))?;
    // Below warnings, libraries log statements and headers.
    let targets = Targets::new().with_default(level.min(LevelFilter::WARN)).with_target("pubtx", level);
    let (registry, lines) = (tracing_subscriber::registry().with(targets), tracing_subscriber::fmt::layer());
    let default = if std::io::stderr().is_terminal() { "text" } else { "json" };
    match variable("PUBTX_LOG_FORMAT").as_deref().unwrap_or(default) {
        "text" => registry.with(lines.with_target(false).with_writer(std::io::stderr)).try_init()?,
        "json" => registry
            .with(
                lines
                    .json()
                    .flatten_event(true)
                    .with_current_span(false)
                    .with_span_list(false)
                    .with_writer(std::io::stderr),
            )
            .try_init()?,
        _ => anyhow::bail!("PUBTX_LOG_FORMAT must be json or text"),
    }
    Ok(())
}

/// An outcome, a hold, a person's action and an attempt that was not accepted each get a line.
pub(super) fn decided(record: &Record, events: &[Event]) {
    macro_rules! line {
        ($level:ident, $event:expr) => {
            tracing::$level!(
                transaction_id = %record.id,
                trace_id = record.head.trace.trace_id,
                provider = record.head.intent.provider,
                account = record.head.intent.account,
                state = record.transaction.state().name(),
                "{}", describe($event, record.updated_at).1
            )
        };
    }
    for event in events {
        match event {
            Event::Decided { state, .. } if state.phase() == Phase::Held => line!(warn, event),
            Event::Decided { state, .. } if state.phase() == Phase::Final => line!(info, event),
            Event::Answered { class, .. } if *class != Class::Accepted => line!(info, event),
            Event::TakenOver { .. } | Event::Resolved { .. } | Event::CancelRequested { .. } => {
                line!(info, event)
            }
            _ => line!(debug, event),
        }
    }
}

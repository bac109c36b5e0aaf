//! Structured logs on standard error. A thread of their own writes them, so that a reader who has stopped
//! reading stops nothing else.

use std::io::{self, BufWriter, IsTerminal, Stderr, Write};
use std::sync::OnceLock;
use std::time::Duration;

use pubtx_contract::Class;
use pubtx_engine::Record;
use pubtx_machine::{Event, Phase};
use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use super::describe;
use super::late::LateAcceptance;
use super::variable;

/// Further lines are dropped, and counted.
const MAX_WAITING_LINES: usize = 16_384;

static DROPPED: OnceLock<ErrorCounter> = OnceLock::new();

/// Dropping what this returns writes the last lines, or gives up on them after a second.
///
/// `PUBTX_LOG` is the level. `PUBTX_LOG_FORMAT` is `json`, or `text`, the default on a terminal.
pub fn init_logs() -> anyhow::Result<WorkerGuard> {
    let level = variable("PUBTX_LOG").map_or(Ok(LevelFilter::INFO), |level| level.parse());
    let level = level.map_err(|_| anyhow::anyhow!("PUBTX_LOG must be off, error, warn, info or debug"))?;
    // Below warnings, libraries log statements and headers.
    let targets = Targets::new().with_default(level.min(LevelFilter::WARN)).with_target("pubtx", level);
    let (writer, flush) = NonBlockingBuilder::default()
        .buffered_lines_limit(MAX_WAITING_LINES)
        .finish(Gathering(BufWriter::new(io::stderr())));
    let _ = DROPPED.set(writer.error_counter());
    let (registry, lines) =
        (tracing_subscriber::registry().with(targets), tracing_subscriber::fmt::layer().with_writer(writer));
    let default = if io::stderr().is_terminal() { "text" } else { "json" };
    match variable("PUBTX_LOG_FORMAT").as_deref().unwrap_or(default) {
        "text" => registry.with(lines.with_target(false)).try_init()?,
        "json" => registry
            .with(lines.json().flatten_event(true).with_current_span(false).with_span_list(false))
            .try_init()?,
        _ => anyhow::bail!("PUBTX_LOG_FORMAT must be json or text"),
    }
    Ok(flush)
}

/// Rests after each flush, so that under load one wake-up and one write serve many lines.
struct Gathering(BufWriter<Stderr>);

impl Write for Gathering {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.write(line)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush().inspect(|()| std::thread::sleep(Duration::from_millis(5)))
    }
}

pub(crate) fn dropped_lines() -> usize {
    DROPPED.get().map_or(0, ErrorCounter::dropped_lines)
}

macro_rules! line {
    ($level:ident, $record:ident, $text:expr) => {
        tracing::$level!(
            transaction_id = %$record.id,
            trace_id = $record.head.trace.trace_id,
            provider = $record.head.intent.provider,
            account = $record.head.intent.account,
            state = $record.transaction.state().name(),
            "{}", $text
        )
    };
}

/// An outcome, a hold, a person's action and an attempt that was not accepted each get a line.
pub(super) fn decided(record: &Record, events: &[Event]) {
    for event in events {
        let text = || describe(event, record);
        match event {
            Event::Decided { state, .. } if state.phase() == Phase::Held => line!(warn, record, text()),
            Event::Decided { state, .. } if state.phase() == Phase::Final => line!(info, record, text()),
            Event::Answered { class, .. } if *class != Class::Accepted => line!(info, record, text()),
            Event::TakenOver { .. } | Event::Resolved { .. } | Event::CancelRequested { .. } => {
                line!(info, record, text())
            }
            _ => line!(debug, record, text()),
        }
    }
}

pub(super) fn noted(record: &Record, events: &[Event], late: Option<&LateAcceptance>) {
    match late {
        Some(late) if late.agrees => line!(warn, record, late.text),
        Some(late) => line!(error, record, late.text),
        None => decided(record, events),
    }
}

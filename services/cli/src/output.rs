//! Writing for people and for scripts. Other people's text never reaches a terminal raw.

use std::collections::HashSet;
use std::io::IsTerminal;
use std::path::Path;
use std::sync::LazyLock;
use std::sync::OnceLock;

use anyhow::Context;
use clap::builder::styling::{AnsiColor, Style};
use prost_reflect::{DescriptorPool, DynamicMessage, SerializeOptions};

use pubtx_client::Packed;
use pubtx_contract::Time;
use pubtx_proto::{self as pb, Outcome};

/// Like `println!`, but a closed pipe is an error rather than a panic.
macro_rules! say {
    ($($argument:tt)*) => {{
        use std::io::Write as _;
        writeln!(std::io::stdout(), $($argument)*)?
    }};
}
pub(crate) use say;

/// Like `eprintln!`, but a closed pipe stops nothing: the work matters more than a remark on it.
macro_rules! remark {
    ($($argument:tt)*) => {{
        use std::io::Write as _;
        let _ = writeln!(std::io::stderr(), $($argument)*);
    }};
}
pub(crate) use remark;

/// Scripts rely on these numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Exit {
    Done = Outcome::Published.exit_code(),
    Held = Outcome::Held.exit_code(),
    Failed = Outcome::NotPublished.exit_code(),
    Working = Outcome::Working.exit_code(),
    TooLate = 6,
    /// Unconfirmed, withdrawn, or only partly done.
    Incomplete = Outcome::Unconfirmed.exit_code(),
}

impl Exit {
    pub fn of(transaction: &pb::Transaction) -> Self {
        match transaction.outcome() {
            Outcome::Published => Self::Done,
            Outcome::Held => Self::Held,
            Outcome::NotPublished => Self::Failed,
            Outcome::Working => Self::Working,
            Outcome::Unconfirmed | Outcome::Withdrawn | Outcome::Unspecified => Self::Incomplete,
        }
    }

    /// The code of each, where one that is withdrawn or cancelled by another of them is as was asked.
    pub fn of_each(transactions: &Packed<pb::Transaction>) -> impl Iterator<Item = Self> {
        let withdrawals = || transactions.iter().filter(pb::Transaction::is_withdrawal);
        let unwanted: HashSet<_> = withdrawals().filter_map(|one| one.subject().map(str::to_owned)).collect();
        let is_stopped = |one: &pb::Transaction| {
            one.state() == pb::State::Cancelled && unwanted.contains(&one.publish_intent_id)
        };
        let stopped: HashSet<_> =
            transactions.iter().filter(is_stopped).map(|one| one.publish_intent_id).collect();
        let is_due = |one: &pb::Transaction| {
            one.send_after_time.is_none_or(|time| pb::epoch_millis(&time) <= now().as_millis())
        };
        let done = withdrawals()
            .filter(is_due)
            .filter_map(|one| Some([stopped.get(one.subject()?)?.clone(), one.publish_intent_id]));
        let done: HashSet<_> = done.flatten().collect();
        transactions.iter().map(move |one| match one.outcome() {
            Outcome::NotPublished if done.contains(&one.publish_intent_id) => Self::Done,
            Outcome::Withdrawn if unwanted.contains(&one.publish_intent_id) => Self::Done,
            _ => Self::of(&one),
        })
    }

    /// Done only if all are, and failed only if nothing is or may be published.
    pub fn combined(codes: impl IntoIterator<Item = Self>) -> Self {
        let combine = |one, other| match (one, other) {
            (Self::Held, _) | (_, Self::Held) => Self::Held,
            (Self::Working, _) | (_, Self::Working) => Self::Working,
            _ if one == other => one,
            _ => Self::Incomplete,
        };
        codes.into_iter().reduce(combine).unwrap_or(Self::Done)
    }

    /// A command that does not wait has done its part once the work is under way.
    pub fn unless_under_way(self, is_waiting: bool) -> Self {
        if self == Self::Working && !is_waiting { Self::Done } else { self }
    }

    /// Colour is for terminals only, and `NO_COLOR` turns it off.
    pub fn paint(self, text: &str) -> String {
        let colour = match self {
            Self::Done => AnsiColor::Green,
            Self::Held | Self::Incomplete => AnsiColor::Yellow,
            Self::Failed | Self::TooLate => AnsiColor::Red,
            Self::Working => AnsiColor::Cyan,
        };
        let is_wanted = std::io::stdout().is_terminal()
            && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let style = if is_wanted { colour.on_default() } else { Style::new() };
        format!("{style}{text}{style:#}")
    }
}

/// Control characters, and those that reorder or break a line.
fn is_hazard(letter: char) -> bool {
    letter.is_control()
        || matches!(letter, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text on one line, with its hazards written as escapes.
pub fn safe(text: &str) -> String {
    text.chars()
        .map(
            |letter| if is_hazard(letter) { letter.escape_default().to_string() } else { letter.to_string() },
        )
        .collect()
}

/// Aligned lines, the header first if there is one. Every cell is made safe.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Vec<String> {
    let mut table = comfy_table::Table::new();
    table.load_preset(comfy_table::presets::NOTHING);
    if !header.is_empty() {
        table.set_header(header);
    }
    table.add_rows(rows.into_iter().map(|row| row.iter().map(|cell| safe(cell)).collect::<Vec<_>>()));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.lines().map(|line| line.trim_end().to_owned()).collect()
}

pub fn print_table(
    indent: &str,
    header: &[&str],
    rows: impl IntoIterator<Item = Vec<String>>,
) -> anyhow::Result<()> {
    for line in table(header, rows) {
        say!("{indent}{line}");
    }
    Ok(())
}

/// One line of the protobuf JSON mapping, with the field names of the .proto files.
pub fn print_json(type_name: &str, message: &impl prost::Message) -> anyhow::Result<()> {
    static POOL: LazyLock<Option<DescriptorPool>> =
        LazyLock::new(|| DescriptorPool::decode(pb::DESCRIPTORS).ok());
    let descriptor =
        POOL.as_ref().and_then(|pool| pool.get_message_by_name(&format!("pubtx.v1.{type_name}")));
    let message = DynamicMessage::decode(
        descriptor.context("the API has no such message")?,
        &*message.encode_to_vec(),
    )?;
    let options = SerializeOptions::new()
        .use_proto_field_name(true)
        .skip_default_fields(false)
        .stringify_64_bit_integers(false);
    print_json_value(&message.serialize_with_options(serde_json::value::Serializer, &options)?)
}

pub fn print_json_value(value: &serde_json::Value) -> anyhow::Result<()> {
    let escape = |letter: char| {
        if is_hazard(letter) { format!("\\u{:04x}", u32::from(letter)) } else { letter.to_string() }
    };
    say!("{}", value.to_string().chars().map(escape).collect::<String>());
    Ok(())
}

pub fn now() -> Time {
    std::time::SystemTime::now().into()
}

/// A word that a shell takes as it is.
pub fn shell_word(text: &str) -> String {
    let is_plain = !text.is_empty()
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_./=:@".contains(letter));
    if is_plain { text.to_owned() } else { format!("'{}'", safe(text).replace('\'', r"'\''")) }
}

static CONFIG_FLAG: OnceLock<String> = OnceLock::new();

/// The commands that a run with no server suggests need its config too.
pub fn suggest_config(path: &Path) {
    CONFIG_FLAG.get_or_init(|| format!(" --config {}", shell_word(&path.to_string_lossy())));
}

pub fn config_flag() -> &'static str {
    CONFIG_FLAG.get().map_or("", String::as_str)
}

//! Why a transaction is in its state: the rule that applied, and what was seen that made it apply.

use pubtx_contract::Class;
use pubtx_engine::{Record, Snapshot};
use pubtx_machine::{Hold, Phase, State, Transaction, Why};

use crate::describe;

const MAX_NAMED: usize = 3;
/// Starts the last sentence, which may quote the payload. `hide_content` cuts the explanation here.
pub(crate) const LATEST_READ: &str = "The latest read";

/// `current_account` is the id that the account's name stands for now.
pub(super) fn explain(record: &Record, reading: Option<&Snapshot>, current_account: Option<&str>) -> String {
    let transaction = &record.transaction;
    let mut seen = Vec::new();
    if transaction.why() == Why::Held(Hold::AccountChanged) {
        let now = current_account.map_or("no account".into(), |id| format!("{id:?}"));
        let then = Some(&record.head.account_id).filter(|id| !id.is_empty());
        seen.extend(then.map(|id| format!("It was accepted for {id:?}")));
        seen.extend(
            record
                .head
                .intent
                .change
                .as_ref()
                .map(|_| "A change also needs the base_url that its subject was accepted under".into()),
        );
        // A stored account is known here only while it is in use, and may have moved to another server.
        seen.extend(record.head.stored_as.is_none().then(|| format!("The name stands for {now} now")));
    }
    if transaction.awaits_prerequisites() {
        let all =
            || Vec::from_iter(record.head.intent.prerequisites().into_iter().take(MAX_NAMED)).join(", ");
        seen.push(format!("It waits for {}", transaction.blocker().map_or_else(all, str::to_owned)));
    }
    let start = record.head.schedule.send_after.filter(|_| transaction.is_waiting());
    seen.extend(start.map(|start| format!("It is not sent before {}", describe::utc(start, "%F %T UTC"))));
    seen.extend(transaction.bound_by().map(|by| format!("The id was given by the operator {by}")));
    if transaction.state() == State::Verified {
        let uncompared =
            reading.map(|reading| reading.uncompared.join(", ")).filter(|fields| !fields.is_empty());
        seen.extend(
            uncompared.map(|fields| format!("Nothing compared these fields of the payload: {fields}")),
        );
    } else {
        seen.extend(last_answer(transaction));
        seen.extend(transaction.suspects().map(|suspects| format!("A lookup saw: {suspects}")));
        let last_read = Some(transaction.last_read()).filter(|read| !read.is_empty());
        let lead = if transaction.attempts().is_empty()
            && transaction.phase() == Phase::Final
            && reading.is_none()
        {
            "The cause"
        } else {
            LATEST_READ
        };
        seen.extend(last_read.map(|read| format!("{lead}: {read}")));
    }
    seen.iter().fold(transaction.why().sentence().to_owned(), |text, seen| {
        format!("{text} {}.", seen.trim_end_matches('.'))
    })
}

/// What the provider last answered. `None` for a plain acceptance, which tells nothing more than the resource id.
fn last_answer(transaction: &Transaction) -> Option<String> {
    let (number, outcome) = transaction
        .numbered_attempts()
        .filter_map(|(number, attempt)| Some((number, attempt.outcome.as_ref()?)))
        .last()?;
    match (outcome.status, outcome.detail.as_str()) {
        (0, "") => None,
        (_, "") if outcome.class == Class::Accepted && transaction.read_id().is_some() => None,
        (0, detail) => Some(format!("Attempt {number} got no answer: {detail}")),
        (status, "") => Some(format!("Attempt {number} was answered with HTTP {status}")),
        (status, detail) => Some(format!("Attempt {number} was answered with HTTP {status}: {detail}")),
    }
}

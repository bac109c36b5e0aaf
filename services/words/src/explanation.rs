//! Why a transaction is in its state: the rule that applied, and the evidence that made it apply.

use pubtx_engine::{Record, Snapshot};
use pubtx_machine::{Cause, Content, Difference, Evidence, Outcome, State, Viewer};

use crate::utc;

const MAX_NAMED: usize = 3;

/// `current_account` is the id that the account's name stands for now.
pub fn explanation(
    record: &Record,
    reading: Option<&Snapshot>,
    current_account: Option<&str>,
    viewer: Viewer,
) -> String {
    let (head, transaction) = (&record.head, &record.transaction);
    let mut seen = Vec::new();
    if transaction.held_for() == Some(Cause::AccountChanged) {
        if !head.account_id.is_empty() {
            seen.push(format!("It was accepted for {:?}", head.account_id));
        }
        if head.intent.change.is_some() {
            seen.push("A change also needs the base_url that its subject was accepted under".into());
        }
        // A stored account is known here only while it is in use, and may have moved to another server.
        if head.stored_as.is_none() {
            let now = current_account.map_or("no account".into(), |id| format!("{id:?}"));
            seen.push(format!("The name stands for {now} now"));
        }
    }
    if transaction.awaits_prerequisites() {
        let all = || Vec::from_iter(head.intent.prerequisites().into_iter().take(MAX_NAMED)).join(", ");
        seen.push(format!("It waits for {}", transaction.blocker().map_or_else(all, str::to_owned)));
    }
    if let Some(start) = record.schedule().send_after.filter(|_| transaction.is_waiting()) {
        seen.push(format!("It is not sent before {}", utc(start, "%F %T UTC")));
    }
    seen.extend(
        transaction.evidence().iter().filter_map(|evidence| sentence(evidence, &head.account_id, viewer)),
    );
    if let Some(reading) =
        reading.filter(|read| transaction.state() == State::Verified && !read.uncompared.is_empty())
    {
        seen.push(format!("Nothing compared these fields of the payload: {}", reading.uncompared.join(", ")));
    }
    let is_outdated = record.finding.is_some() || transaction.outcome() == Outcome::Withdrawn;
    let when = if is_outdated { "When it was published: " } else { "" };
    // A provider's words may bring their own full stop.
    seen.iter().fold(format!("{when}{}", transaction.why().sentence()), |text, seen| {
        format!("{text} {}.", seen.trim_end_matches('.'))
    })
}

/// `None` if all that it holds is content which the viewer may not see.
fn sentence(evidence: &Evidence, account_id: &str, viewer: Viewer) -> Option<String> {
    let quoting = |text: String, quote: &Content| match quote.shown_to(viewer) {
        Some(quote) => format!("{text}: {quote}"),
        None => text,
    };
    Some(match evidence {
        Evidence::BoundBy(by) => format!("The id was given by the operator {by}"),
        Evidence::Answer { attempt, status: 0, detail } => {
            format!("Attempt {attempt} got no answer: {}", detail.of_attempt(0, viewer)?)
        }
        Evidence::Answer { attempt, status, detail } => {
            quoting(format!("Attempt {attempt} was answered with HTTP {status}"), detail)
        }
        Evidence::Suspects(items) => format!("A lookup saw: {items}"),
        Evidence::Unread { problem, quote } => quoting(format!("The latest read: {problem}"), quote),
        Evidence::Differences(all) => {
            format!(
                "The latest read: {}",
                Vec::from_iter(all.iter().map(|one| difference(one, viewer))).join("; ")
            )
        }
        Evidence::Unchanged { is_gone: true } => "The latest read: it is gone".into(),
        Evidence::Unchanged { is_gone: false } => "The latest read: it is there".into(),
        Evidence::Quote(text) => format!("The latest read: {}", text.shown_to(viewer)?),
        Evidence::NameHeldBy(other) => format!("The name is held by {other}"),
        Evidence::SecretOf(owner) => {
            format!("The secret is that of {owner:?}, and the account's id is {account_id:?}")
        }
        Evidence::Unbound { by, resource_id } => format!("The operator {by} gave the id {resource_id}"),
        Evidence::Refused { by, note } => format!("The approval was refused by {by}: {note}"),
        Evidence::NoSecret(cause) | Evidence::GaveUp(cause) => format!("The cause: {cause}"),
    })
}

fn difference(Difference { subject, expected, observed }: &Difference, viewer: Viewer) -> String {
    match [observed, expected].map(|value| value.shown_to(viewer)) {
        [None, None] => format!("{subject} differs"),
        [observed, expected] => {
            format!("{subject} is {:?}, not {:?}", observed.unwrap_or_default(), expected.unwrap_or_default())
        }
    }
}

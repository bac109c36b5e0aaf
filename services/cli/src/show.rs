//! Transactions as people read them.

use std::borrow::Borrow;
use std::collections::HashMap;

use pubtx_client::Client;
use pubtx_contract::step_of;
use pubtx_proto as pb;
use pubtx_proto::resolve_transaction_request::Action;
use pubtx_words as words;

use crate::output::{Exit, config_flag, print_json, print_table, safe, say};

/// The steps of a plan that have been taken down or found gone, with their outcomes and findings. An amendment of one
/// stays VERIFIED, though its resource is gone.
pub struct Removed(HashMap<String, (pb::Outcome, String)>);

impl Removed {
    pub fn among(steps: impl Iterator<Item = impl Borrow<pb::Transaction>>) -> Self {
        let entry = |one: &pb::Transaction| {
            (one.outcome() == pb::Outcome::Withdrawn || one.is_disproved())
                .then(|| (step_of(&one.publish_intent_id).to_owned(), (one.outcome(), one.finding.clone())))
        };
        Self(steps.filter_map(|one| entry(one.borrow())).collect())
    }

    /// Such an amendment is shown as its subject is.
    pub fn shown(&self, mut one: pb::Transaction) -> pb::Transaction {
        let is_done = one.outcome() == pb::Outcome::Published && !one.is_withdrawal();
        if is_done
            && let Some((outcome, finding)) = one.subject().and_then(|subject| self.0.get(step_of(subject)))
        {
            one.set_outcome(*outcome);
            one.finding.clone_from(finding);
        }
        one
    }
}

/// The id, the state in its colour, and the reason.
pub fn headline(transaction: &pb::Transaction) -> String {
    let state = Exit::of(transaction).paint(words::state_name(transaction));
    format!("{}  {state}  {}", safe(&transaction.publish_transaction_id), safe(words::reason(transaction)))
        .trim_end()
        .to_owned()
}

/// The remedies of its hold, each as a command.
pub fn remedies(transaction: &pb::Transaction) -> anyhow::Result<()> {
    let row = |remedy: &pb::Remedy| {
        let name = remedy.action.to_lowercase().replace('_', "-");
        let (command, extra) = match Action::from_name(&remedy.action) {
            Some(Action::Approve) => (name, ""),
            Some(Action::Bind) => (format!("resolve {name}"), " --resource-id ID"),
            _ => (format!("resolve {name}"), ""),
        };
        let from = words::timestamp(remedy.allowed_time, " (from %F %T UTC)");
        vec![
            format!(
                "pubtx {command} {}{extra} --note \"…\"{}",
                transaction.publish_transaction_id,
                config_flag()
            ),
            format!("# {} {}{from}", remedy.action, remedy.advice),
        ]
    };
    let remedies = transaction.holds.iter().flat_map(|hold| &hold.remedies);
    print_table("    ", &[], remedies.map(row))
}

/// Prints a transaction, and gives the exit code for its state.
pub fn transaction(transaction: &pb::Transaction, as_json: bool) -> anyhow::Result<Exit> {
    if as_json {
        print_json("Transaction", transaction)?;
    } else {
        say!("{}\n{}", headline(transaction), safe(&transaction.summary));
        let mut rows = words::particulars(transaction);
        rows.push(("why", transaction.explanation.clone()));
        rows.extend(transaction.holds.iter().skip(1).map(|hold| ("also", hold.cause.clone())));
        rows.push(("next", transaction.next_step.clone()));
        print_table("  ", &[], rows.into_iter().map(|(label, text)| vec![label.to_owned(), text]))?;
        remedies(transaction)?;
    }
    Ok(Exit::of(transaction))
}

/// A transaction's history, with all of its pages joined.
pub async fn history(client: &Client, id: &str) -> anyhow::Result<pb::GetHistoryResponse> {
    let (mut entries, mut page_token) = (Vec::new(), String::new());
    loop {
        let request = pb::GetHistoryRequest { publish_transaction_id: id.to_owned(), page_token };
        let mut page = client.operator_service().get_history(request).await?.into_inner();
        entries.append(&mut page.entries);
        if page.next_page_token.is_empty() {
            return Ok(pb::GetHistoryResponse { entries, ..page });
        }
        page_token = page.next_page_token;
    }
}

/// Each entry with its time since the first.
pub fn timeline(entries: &[pb::HistoryEntry]) -> anyhow::Result<()> {
    let millis = |entry: &pb::HistoryEntry| entry.time.as_ref().map_or(0, pb::epoch_millis);
    let start = entries.first().map_or(0, millis);
    let row = |entry: &pb::HistoryEntry| {
        let note = if entry.note.is_empty() { String::new() } else { format!(": \"{}\"", entry.note) };
        vec![
            format!("+{:.3}s", (millis(entry) - start) as f64 / 1000.0),
            entry.kind().name().to_lowercase(),
            format!("{}{note}", entry.text),
        ]
    };
    print_table("  ", &[], entries.iter().map(row))
}

pub fn counts<'a>(counts: impl IntoIterator<Item = &'a pb::TransactionCount>) -> anyhow::Result<()> {
    let row = |count: &pb::TransactionCount| {
        let account = format!("{}/{}", count.provider, count.target_account);
        vec![account, count.state().name().into(), count.reason().label().into(), count.count.to_string()]
    };
    print_table("", &["ACCOUNT", "STATE", "REASON", "COUNT"], counts.into_iter().map(row))
}

/// Each step under those that it waits for.
pub fn steps(steps: &[pb::Transaction]) -> anyhow::Result<()> {
    const DEEPEST_INDENT: usize = 8;
    let row = |step: words::GraphRow<'_>| {
        let (one, branch) = (step.transaction, if step.depth > 0 { "└ " } else { "" });
        vec![
            format!(
                "{}{branch}{}",
                "  ".repeat(step.depth.saturating_sub(1).min(DEEPEST_INDENT)),
                one.publish_intent_id
            ),
            one.publish_transaction_id.clone(),
            words::standing(one),
            step.remark(),
        ]
    };
    print_table("  ", &[], words::graph(steps).into_iter().map(row))
}

pub fn preview(preview: &pb::RequestPreview, as_json: bool) -> anyhow::Result<()> {
    if as_json {
        return print_json("RequestPreview", preview);
    }
    let headers: String =
        preview.headers.iter().map(|(name, value)| format!("{}: {}\n", safe(name), safe(value))).collect();
    let body: Vec<_> = preview.body.split('\n').map(safe).collect();
    say!("{} {}\n{headers}\n{}", safe(&preview.method), safe(&preview.url), body.join("\n"));
    Ok(())
}

/// Says what stands in the way of the first few that need a person.
pub fn troubles(transactions: impl Iterator<Item = pb::Transaction> + Clone) -> anyhow::Result<()> {
    const MAX_NAMED: usize = 10;
    // One that was cancelled for another's sake has nothing of its own to say.
    let is_troubled = |one: &pb::Transaction| {
        !matches!(one.outcome(), pb::Outcome::Published | pb::Outcome::Working | pb::Outcome::Withdrawn)
            && one.reason() != pb::Reason::PrerequisiteFailed
            || !one.finding.is_empty()
    };
    // Unless that other one is not among them.
    let orphan = transactions.clone().find(|one| one.reason() == pb::Reason::PrerequisiteFailed);
    let orphan = orphan.filter(|_| !transactions.clone().any(|one| is_troubled(&one)));
    for one in transactions.filter(is_troubled).take(MAX_NAMED).chain(orphan) {
        say!(
            "\n{}: {}\n  {}\n  {}",
            safe(&one.publish_intent_id),
            headline(&one),
            safe(if one.finding.is_empty() { &one.explanation } else { &one.summary }),
            safe(&one.next_step)
        );
        remedies(&one)?;
    }
    Ok(())
}

pub fn checks(checks: &[pb::Check]) -> anyhow::Result<()> {
    let row = |check: &pb::Check| {
        vec![
            check.subject.clone(),
            if check.passed { "passed" } else { "DIFFERS" }.into(),
            check.expected.clone(),
            check.observed.clone(),
        ]
    };
    print_table("  ", &["CHECK", "RESULT", "EXPECTED", "OBSERVED"], checks.iter().map(row))
}

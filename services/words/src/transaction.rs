//! One transaction: its particulars, its evidence, and what can be done to it.

use std::collections::BTreeMap;

use pubtx_config::ByteCount;
use pubtx_machine::{Found, Verdict};
use pubtx_proto::history_entry::Kind;
use pubtx_proto::resolve_transaction_request::Action;
use pubtx_proto::{GetEvidenceResponse, HistoryEntry, Outcome, Phase, Reason, RetryClass, Transaction, hold};

use super::steps::prerequisites;
use super::timestamp;

/// One that is withdrawn, or that an audit has disproved, keeps a state which alone would read as published.
pub fn state_name(transaction: &Transaction) -> &'static str {
    match transaction.outcome() {
        outcome @ Outcome::Withdrawn => outcome.name(),
        outcome if transaction.is_disproved() => outcome.name(),
        _ => transaction.state().name(),
    }
}

/// Its finding, if it has one.
pub fn reason(transaction: &Transaction) -> &str {
    match transaction.outcome() {
        _ if !transaction.finding.is_empty() => &transaction.finding,
        Outcome::Withdrawn => "",
        _ => transaction.reason().label(),
    }
}

pub fn standing(transaction: &Transaction) -> String {
    format!("{} {}", state_name(transaction), reason(transaction)).trim_end().to_owned()
}

pub fn purpose(action: Action) -> &'static str {
    match action {
        Action::Unspecified => "",
        Action::Retry => "grants a new budget; it never makes a second copy",
        Action::Recheck => "reads again and sends nothing",
        Action::Bind => "reads back a resource that you found",
        Action::ConfirmAbsent => {
            "is your word that nothing was created; if that is wrong, a retry duplicates it"
        }
        Action::Close => "ends it for good, unverified",
        Action::Accept => "takes it as published, although its content differs",
        Action::Approve => "allows its first send",
    }
}

fn pairs(pairs: &BTreeMap<String, String>) -> String {
    pairs.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
}

fn usage(transaction: &Transaction) -> String {
    let budget = transaction.execution_budget.unwrap_or_default();
    let sent = transaction.attempts.iter().filter(|attempt| attempt.retry_class() != RetryClass::NotSent);
    format!(
        "{} of {} sends, {} of {} reads",
        sent.count(),
        budget.max_sends,
        transaction.reads_used,
        budget.max_reads
    )
}

/// Label and text, leaving out what is empty.
pub fn particulars(transaction: &Transaction) -> Vec<(&'static str, String)> {
    let Transaction { provider, target_account, operation, caller, provider_exactly_once, .. } = transaction;
    let target = format!("{provider}/{target_account} {operation} {}", pairs(&transaction.params));
    let method = transaction.duplicate_detection.as_ref().map_or("", |detection| detection.method().name());
    let outcome = match (transaction.outcome(), &transaction.change) {
        (Outcome::Published, Some(_)) => "done".into(),
        (Outcome::NotPublished, Some(_)) => "not done".into(),
        (outcome, _) => outcome.name().to_lowercase().replace('_', " "),
    };
    let rows = [
        ("outcome", outcome),
        ("intent", format!("{} from {caller}", transaction.publish_intent_id)),
        ("target", target.trim_end().to_owned()),
        (
            if transaction.is_withdrawal() { "withdraws" } else { "amends" },
            transaction.subject().unwrap_or_default().to_owned(),
        ),
        ("resource", transaction.provider_resource_id.clone()),
        ("outputs", pairs(&transaction.outputs)),
        (
            "files",
            transaction
                .files
                .values()
                .map(|file| format!("{} ({})", file.name, ByteCount(file.size().unsigned_abs())))
                .collect::<Vec<_>>()
                .join(", "),
        ),
        (
            "after",
            Vec::from_iter(
                prerequisites(transaction).into_iter().filter(|name| Some(*name) != transaction.subject()),
            )
            .join(", "),
        ),
        ("at", timestamp(transaction.send_after_time, "%F %T UTC")),
        ("not after", timestamp(transaction.send_before_time, "%F %T UTC")),
        ("duplicates", transaction.duplicate_resource_ids.join(", ")),
        ("effect", transaction.effect().name().to_owned()),
        ("cancel", if transaction.cancel_requested { "requested" } else { "" }.to_owned()),
        ("used", usage(transaction)),
        ("guard", format!("{method}, provider_exactly_once {provider_exactly_once}")),
        ("approval", transaction.approval_ref.clone()),
        ("labels", pairs(&transaction.labels)),
        ("owner", transaction.owner.clone()),
        ("trace", transaction.trace_id.clone()),
    ];
    rows.into_iter().filter(|(_, text)| !text.is_empty()).collect()
}

/// What a RETRY of this transaction would risk, if it is held for an operator's judgement.
pub fn risk(transaction: &Transaction) -> Option<&str> {
    transaction.holds.first().filter(|shown| shown.kind() == hold::Kind::Judgement).map(|shown| &*shown.cause)
}

/// Says so, if the latest RETRY has ended in a hold again with nothing sent.
pub fn fruitless_retry(transaction: &Transaction, entries: &[HistoryEntry]) -> Option<String> {
    let is_deed = |entry: &HistoryEntry| entry.kind() == Kind::Send || entry.action() != Action::Unspecified;
    let (last, since) = entries[entries.iter().rposition(is_deed)?..].split_first()?;
    let stall = since.iter().rev().map(|entry| &entry.stalled_by).find(|stall| !stall.is_empty());
    let ending = match (transaction.reason(), stall) {
        (Reason::BudgetExhausted | Reason::ReadBackUnavailable, Some(stall)) => {
            format!(" before its budget ran out. It waited for {stall}.")
        }
        (Reason::BudgetExhausted, None) => {
            " before its budget ran out; the timeline says what it waited for.".into()
        }
        _ => ", since no send would be safe or of use. It is held again.".to_owned(),
    };
    (transaction.phase() == Phase::Held && last.action() == Action::Retry)
        .then(|| format!("The RETRY sent nothing{ending}"))
}

/// Puts what an open finding means, and what to do about it, in the place of "it is done".
pub fn note_finding(transaction: &mut Transaction, is_withdrawn: bool, found: Found) {
    let (summary, next_step) = match found.verdict {
        Verdict::Changed if is_withdrawn => (
            "It was withdrawn, and an audit has since found it there again.",
            "Find out who put it back. If it should go, withdraw it again by its id.",
        ),
        Verdict::Duplicated if is_withdrawn => (
            "It was withdrawn, but an audit has found another copy, which may still be public.",
            "Delete the copy that `pubtx audit --findings` names. Then audit it again.",
        ),
        Verdict::Gone | Verdict::Unreadable if is_withdrawn => return,
        Verdict::Gone if found.has_copies => (
            "It was published, and an audit has since found it gone, with a copy in its place.",
            "Do not publish it anew while that copy is there; `pubtx audit --findings` names it.",
        ),
        Verdict::Gone => (
            "It was published, and an audit has since found it gone.",
            "Find out who removed it. To publish it anew, give it another intent id or row id, or rename its step and \
             those behind it. Withdrawing it settles this one.",
        ),
        Verdict::Changed => (
            "It was published, and an audit has since found it changed.",
            "`pubtx audit` shows what differs. Mend it at the provider, or with `pubtx amend` if it still has its marker. \
             Then audit it again.",
        ),
        Verdict::Duplicated => (
            "It was published, and an audit has since found it more than once.",
            "Delete the extra copies. Then audit it again.",
        ),
        Verdict::Unreadable => (
            "It was published, and the latest audit could not read it.",
            "Audit it again once the provider answers.",
        ),
        Verdict::Unchanged | Verdict::Present | Verdict::NotAuditable => return,
    };
    transaction.finding = found.verdict.name().into();
    transaction.summary = summary.into();
    transaction.next_step = next_step.into();
}

pub fn note_earlier_copy(transaction: &mut Transaction) {
    transaction.summary = "This ledger has not sent it, but an earlier run may have published it.".into();
    transaction
        .explanation
        .insert_str(0, "This ledger is new, and has not ruled out an earlier run's copy. ");
    transaction.next_step =
        "Check the provider before you publish it again. `apply --withdraw` looks for it, if its file has it.".into();
}

/// What the provider said to each attempt.
pub fn answers(one: &Transaction) -> impl Iterator<Item = String> {
    let quoted = one.attempts.iter().filter(|attempt| attempt.http_status != 0 && !attempt.detail.is_empty());
    quoted.map(|attempt| {
        format!("Attempt {}, HTTP {}: {}", attempt.attempt_no, attempt.http_status, attempt.detail)
    })
}

/// What one has to know to read an evidence's request rightly.
pub fn request_remarks(evidence: &GetEvidenceResponse) -> Vec<String> {
    let Some(one) = &evidence.transaction else { return Vec::new() };
    let is_unreleased = matches!(one.reason(), Reason::NeedsApproval | Reason::WaitingForPrerequisite);
    let takes = one.inputs.iter().map(|input| format!("the {} of {}", input.output, input.publish_intent_id));
    let takes =
        Vec::from_iter(takes.chain(one.subject().map(|subject| format!("the id of {subject}")))).join(", ");
    let remarks = [
        (evidence.payload.is_empty(), "Retention has dropped its payload.".to_owned()),
        (
            !evidence.payload.is_empty() && evidence.request.is_none(),
            "The config can no longer build its request.".to_owned(),
        ),
        (
            evidence.request_changed,
            "The config has changed since its latest attempt, so that was not quite this request.".to_owned(),
        ),
        (
            is_unreleased && !takes.is_empty(),
            format!("It takes {takes}. That is filled in when its turn comes, and may show here as 0."),
        ),
        (one.send_after_time.is_some(), timestamp(one.send_after_time, "It is not sent before %F %T UTC.")),
    ];
    remarks.into_iter().filter_map(|(applies, remark)| applies.then_some(remark)).collect()
}

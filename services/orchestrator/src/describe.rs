//! How the API's messages read to people, on the command line and in the console.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use prost_types::Timestamp;
use pubtx_config::ByteCount;
use pubtx_contract::{Span, Time};
use pubtx_proto::history_entry::Kind;
use pubtx_proto::resolve_transaction_request::Action;
use pubtx_proto::{
    self as pb, AccountStatus, GetEvidenceResponse, GetStatusResponse, HistoryEntry, Phase, Reason,
    RetryClass, Transaction,
};

use crate::api::wire;

/// In a `strftime` format.
pub fn utc(time: Time, format: &str) -> String {
    jiff::Timestamp::from_millisecond(time.as_millis())
        .map_or(String::new(), |time| time.strftime(format).to_string())
}

/// Nothing for a field that is not set.
pub fn timestamp(time: Option<Timestamp>, format: &str) -> String {
    time.map_or(String::new(), |time| utc(wire::time(&time), format))
}

pub fn purpose(action: Action) -> &'static str {
    match action {
        Action::Unspecified => "",
        Action::Retry => "grants a new budget; it sends only if that is safe",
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

/// The time since it was accepted.
pub fn age(transaction: &Transaction, now: Time) -> String {
    roughly(now - transaction.create_time.as_ref().map_or(now, wire::time))
}

/// With its date, its zone, and how far it is from now. Nothing for a field that is not set.
pub fn moment(time: Option<Timestamp>, now: Time) -> String {
    time.as_ref().map(wire::time).map_or(String::new(), |time| {
        let distance = if time > now {
            format!("in {}", roughly(time - now))
        } else {
            format!("{} ago", roughly(now - time))
        };
        format!("{} ({distance})", utc(time, "%F %T UTC"))
    })
}

/// In the largest unit of which it is at least two, such as `5m`.
fn roughly(span: Span) -> String {
    let seconds = span.bounded().as_millis() / 1000;
    let unit = [(86_400, 'd'), (3600, 'h'), (60, 'm')].into_iter().find(|(length, _)| seconds >= 2 * length);
    unit.map_or(format!("{seconds}s"), |(length, letter)| format!("{}{letter}", seconds / length))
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
    let rows = [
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

pub fn prerequisites(transaction: &Transaction) -> BTreeSet<&str> {
    transaction
        .after
        .iter()
        .chain(transaction.inputs.iter().map(|input| &input.publish_intent_id))
        .map(String::as_str)
        .chain(transaction.subject())
        .collect()
}

/// One of a publication's steps, as it is drawn.
pub struct Step<'a> {
    pub transaction: &'a Transaction,
    /// How many steps lead to it, by the longest way.
    pub depth: usize,
    /// How many unfinished steps wait for it, if it waits for none itself.
    pub blocks: usize,
}

/// `steps` has each after those that it waits for.
pub fn graph(steps: &[Transaction]) -> Vec<Step<'_>> {
    let (mut drawn, mut places) = (Vec::<Step<'_>>::new(), HashMap::<&str, usize>::new());
    // For each step: the places of the unfinished steps at the start of its waits.
    let mut blockers: Vec<BTreeSet<usize>> = Vec::new();
    for (place, transaction) in steps.iter().enumerate() {
        let earlier: Vec<_> =
            prerequisites(transaction).into_iter().filter_map(|name| places.get(name).copied()).collect();
        let is_blocked = transaction.reason() == Reason::WaitingForPrerequisite;
        let mut own: BTreeSet<_> =
            earlier.iter().filter(|_| is_blocked).flat_map(|earlier| &blockers[*earlier]).copied().collect();
        own.iter().for_each(|blocker| drawn[*blocker].blocks += 1);
        own.extend((!is_blocked && transaction.phase() != Phase::Final).then_some(place));
        let depth = earlier.iter().map(|earlier| drawn[*earlier].depth + 1).max().unwrap_or(0);
        blockers.push(own);
        places.insert(&transaction.publish_intent_id, place);
        drawn.push(Step { transaction, depth, blocks: 0 });
    }
    drawn
}

impl Step<'_> {
    /// What is most worth knowing of it: that it blocks others, its address, its time, or what it waits for.
    pub fn remark(&self) -> String {
        let transaction = self.transaction;
        match (self.blocks, transaction.reason()) {
            (1, _) => "blocks 1 step".into(),
            (count @ 2.., _) => format!("blocks {count} steps"),
            (_, Reason::Scheduled) => timestamp(transaction.send_after_time, "at %F %T UTC"),
            (_, Reason::WaitingForPrerequisite) => {
                format!("after {}", Vec::from_iter(prerequisites(transaction)).join(", "))
            }
            _ if transaction.is_withdrawal() => {
                format!("withdraws {}", transaction.subject().unwrap_or_default())
            }
            _ => transaction.outputs.get("url").cloned().unwrap_or_default(),
        }
    }
}

/// Each account, with how many of its transactions are active, held and final.
pub fn accounts_with_counts(status: &GetStatusResponse) -> impl Iterator<Item = (&AccountStatus, [i64; 3])> {
    let mut sums = HashMap::<_, [i64; 3]>::new();
    for count in &status.counts {
        let own = sums.entry((&count.provider, &count.target_account)).or_default();
        Phase::all()
            .zip(own)
            .filter(|(phase, _)| *phase == count.phase())
            .for_each(|(_, sum)| *sum += count.count);
    }
    status.accounts.iter().map(move |account| {
        (account, sums.get(&(&account.provider, &account.target_account)).copied().unwrap_or_default())
    })
}

/// What keeps an account's work from flowing, if anything does.
pub fn obstacle(account: &AccountStatus) -> Option<String> {
    let AccountStatus { paused_by, pause_note, secret_problem, slowed_to_per_second: pace, .. } = account;
    Some(match account {
        AccountStatus { pause_time: Some(_), .. } => format!("paused by {paused_by}: {pause_note}"),
        AccountStatus { breaker_open: true, .. } => "breaker open: the provider is failing".into(),
        _ if !secret_problem.is_empty() => {
            format!("on its last good secret, if it has one: {secret_problem}")
        }
        AccountStatus { throttle_end_time: Some(_), .. } => "waiting out a Retry-After".into(),
        _ if *pace > 0.0 => format!("slowed to {pace:.2} a second by the provider's rate limit"),
        AccountStatus { needs_credential_count: needy @ 1.., stored_count, .. } => {
            format!("{needy} of {stored_count} need a credential")
        }
        _ => return None,
    })
}

/// Its obstacle, or else how much it holds: an account whose work ends in holds does not flow.
pub fn flow(account: &AccountStatus, [_, held, _]: [i64; 3]) -> String {
    obstacle(account).unwrap_or_else(|| if held == 0 { "flowing".into() } else { format!("holding {held}") })
}

pub const FRUITLESS_RETRY: &str =
    "The RETRY sent nothing, since no send would be safe or of use. It is held again.";

/// Says so, if the latest RETRY has ended in a hold again with nothing sent.
pub fn fruitless_retry(transaction: &Transaction, entries: &[HistoryEntry]) -> Option<&'static str> {
    let last = entries.iter().rev().find(|entry| {
        entry.kind() == Kind::Send || (entry.kind() == Kind::Person && !entry.note.is_empty())
    })?;
    let is_fruitless = transaction.phase() == Phase::Held && last.text.starts_with(Action::Retry.name());
    is_fruitless.then_some(FRUITLESS_RETRY)
}

/// What the provider said to each attempt.
pub fn answers(one: &pb::Transaction) -> impl Iterator<Item = String> {
    let quoted = (1..)
        .zip(&one.attempts)
        .filter(|(_, attempt)| attempt.http_status != 0 && !attempt.detail.is_empty());
    quoted.map(|(number, attempt)| {
        format!("Attempt {number}, HTTP {}: {}", attempt.http_status, attempt.detail)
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

/// How the running config differs from its file.
pub fn config_notices(status: &GetStatusResponse) -> impl Iterator<Item = String> {
    let (problem, keys) = (&status.reload_problem, status.restart_needed_for.join(", "));
    let refused = (!problem.is_empty())
        .then(|| format!("The last reload was refused, and the earlier config runs: {problem}"));
    refused.into_iter().chain((!keys.is_empty()).then(|| format!("A restart is needed for: {keys}")))
}

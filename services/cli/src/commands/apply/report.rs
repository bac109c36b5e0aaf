//! What `apply` shows.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use pubtx_client::{LongAnswer, Packed};
use pubtx_proto as pb;
use pubtx_proto::step_result::Action;
use pubtx_words as words;

use super::plan::Plan;
use crate::output::{Exit, config_flag, print_table, remark, safe, say};
use crate::show::{self, Removed};

/// Of the steps that a run has changed, beyond which they are only counted.
const MAX_NAMED: usize = 50;

fn deed(action: Action) -> Option<&'static str> {
    match action {
        Action::Unspecified | Action::Record | Action::Leave | Action::Withdraw => None,
        Action::Renew => Some("gets a new budget"),
        Action::Move => Some("is moved"),
        Action::Replace => Some("is replaced, since it has had no effect"),
        Action::Amend => Some("is amended"),
        Action::Republish => Some("is withdrawn and published anew"),
        Action::Cancel => Some("is cancelled"),
        Action::Stop => Some("has changed"),
    }
}

fn tell(step: &pb::StepResult) {
    let is_too_late = step.action() == Action::Cancel && !step.remarks.is_empty();
    remark!(
        "{} {}",
        safe(&step.step),
        if is_too_late { "is in doubt" } else { deed(step.action()).unwrap_or("stays as it is") }
    );
    for line in &step.remarks {
        remark!("  {}", safe(line));
    }
}

/// The error names each problem, with its line.
pub fn stop_if_stopped(plan: &Plan, answer: &LongAnswer) -> anyhow::Result<()> {
    if !answer.stopped {
        return Ok(());
    }
    for step in answer.steps.iter().filter(|step| step.problem.is_some() && !step.remarks.is_empty()) {
        tell(&step);
    }
    let is_under_way =
        |one: &pb::Transaction| one.phase() == pb::Phase::Active && one.effect() != pb::Effect::None;
    let waits =
        |step: pb::StepResult| step.problem.is_some() && step.transaction.as_ref().is_some_and(is_under_way);
    if !config_flag().is_empty() && answer.steps.iter().any(waits) {
        remark!(
            "With no server, a step goes on only while `pubtx watch INTENT{}` runs. That also sends whatever else is \
             due, as it was last applied.",
            config_flag()
        );
    }

    // Only a send can come between a long plan's check and its last call.
    let is_partial =
        answer.steps.iter().any(|step| step.action() == Action::Record && step.transaction.is_some());
    remark!("{}", if is_partial { "The steps before these are applied." } else { "Nothing was changed." });
    Err(plan.blame(answer).into_error())
}

/// What has been done besides recording what is new.
pub fn changes(answer: &LongAnswer) {
    let is_news = |step: &pb::StepResult| deed(step.action()).is_some() || !step.remarks.is_empty();
    let mut news = answer.steps.iter().filter(is_news).chain(answer.dropped_steps.iter().cloned());
    news.by_ref().take(MAX_NAMED).for_each(|step| tell(&step));
    if let more @ 1.. = news.count() {
        remark!("and {more} more");
    }
}

/// Neither `--prune` nor `--withdraw` takes these down.
pub fn left_published(steps: &[pb::PublishedStep]) {
    for one in steps.iter().take(MAX_NAMED) {
        let remedy = if one.can_withdraw { "; `pubtx withdraw` takes it down" } else { "" };
        let fate = if one.unconfirmed { "may be public; check the provider" } else { "stays published" };
        remark!("{} is gone from the file, and {fate}{remedy}.", safe(&one.step));
    }
    if steps.len() > MAX_NAMED {
        remark!("and more");
    }
}

fn show_step(request: &pb::PublishRequest, step: &pb::StepResult) -> anyhow::Result<()> {
    let what = match request.subject() {
        Some(subject) => {
            format!("{} {subject}", if request.is_withdrawal() { "withdraws" } else { "amends" })
        }
        None => format!("{} at {}/{}", request.operation, request.provider, request.target_account),
    };
    say!("== {}: {}", safe(&step.step), safe(&what));
    let standing = step.transaction.as_ref().map(|one| {
        format!("{}, and {}", words::standing(one), deed(step.action()).unwrap_or("stays as it is"))
    });
    let taken = request
        .inputs
        .iter()
        .map(|input| format!("{} of {}, shown as 0", input.output, input.publish_intent_id));
    let mut rows = vec![("it is", standing.unwrap_or_default())];
    if !step.request_previews.is_empty() {
        rows.extend([
            ("after", request.after.join(", ")),
            ("takes", Vec::from_iter(taken).join("; ")),
            ("at", words::timestamp(request.send_after_time, "%F %T UTC")),
            ("not after", words::timestamp(request.send_before_time, "%F %T UTC")),
        ]);
    }
    for (label, text) in rows.iter().filter(|(_, text)| !text.is_empty()) {
        say!("   {label} {}", safe(text));
    }
    for line in &step.remarks {
        say!("   {}", safe(line));
    }
    step.request_previews.iter().try_for_each(|preview| show::preview(preview, false))?;
    say!();
    Ok(())
}

/// The server puts a 0 in the place of each value that it does not know yet.
fn may_have_stand_in(preview: &pb::RequestPreview) -> bool {
    preview.url.split(['/', '?', '&', '=']).any(|part| part == "0") || preview.body.contains("\"0\"")
}

pub fn dry_run(plan: &Plan, answer: &LongAnswer, as_json: bool) -> anyhow::Result<()> {
    if as_json {
        changes(answer);
        return answer
            .steps
            .iter()
            .flat_map(|step| step.request_previews)
            .try_for_each(|preview| show::preview(&preview, true));
    }
    let removed = Removed::among(answer.steps.iter().filter_map(|step| step.transaction));
    let mut has_stand_ins = false;
    for (request, mut step) in plan.requests().zip(answer.steps.iter()) {
        step.transaction = step.transaction.map(|one| removed.shown(one));
        show_step(&request, &step)?;
        has_stand_ins |= step.request_previews.iter().any(may_have_stand_in);
    }
    for step in &answer.dropped_steps {
        say!(
            "== {}: is gone from the file, and {}\n",
            safe(&step.step),
            deed(step.action()).unwrap_or("still goes out")
        );
    }
    if has_stand_ins {
        say!(
            "A 0 that the file does not give stands for a value that is not known yet, such as an earlier step's id or \
             a field that is read just before the send."
        );
    }
    Ok(())
}

/// Leaves what the results file and the summary of a sheet show, which is a fifth of it.
pub fn trim(one: &mut pb::Transaction) {
    let whole = std::mem::take(one);
    let is_done = Exit::of(&whole) == Exit::Done && whole.finding.is_empty();
    let is_working = Exit::of(&whole) == Exit::Working;
    let is_summed_up = whole.outcome() == pb::Outcome::Withdrawn || !whole.finding.is_empty();
    let uncompared_fields = whole.read_back_snapshot.unwrap_or_default().uncompared_fields;
    *one = pb::Transaction {
        publish_transaction_id: whole.publish_transaction_id,
        publish_intent_id: whole.publish_intent_id,
        provider: whole.provider,
        target_account: whole.target_account,
        operation: whole.operation,
        state: whole.state,
        reason: whole.reason,
        phase: whole.phase,
        effect: whole.effect,
        outcome: whole.outcome,
        change: whole.change,
        send_after_time: whole.send_after_time,
        provider_resource_id: whole.provider_resource_id,
        outputs: whole.outputs.into_iter().filter(|(name, _)| name == "url").collect(),
        read_back_snapshot: Some(pb::ReadBackSnapshot { uncompared_fields, ..Default::default() }),
        attempts: if is_done { Vec::new() } else { whole.attempts },
        explanation: if is_done { String::new() } else { whole.explanation },
        next_step: if is_done || is_working { String::new() } else { whole.next_step },
        holds: whole.holds,
        summary: if is_summed_up { whole.summary } else { String::new() },
        finding: whole.finding,
        ..Default::default()
    };
}

/// VERIFIED says nothing of these.
fn uncompared(transactions: &Packed<pb::Transaction>) {
    let mut by_operation = BTreeMap::<_, BTreeSet<_>>::new();
    for one in transactions.iter().filter(|one| one.outcome() == pb::Outcome::Published) {
        let fields = one.read_back_snapshot.unwrap_or_default().uncompared_fields;
        if !fields.is_empty() {
            let names = fields.iter().map(|field| field.trim_start_matches('/').to_owned());
            by_operation.entry((one.provider, one.operation)).or_default().extend(names);
        }
    }
    for ((provider, operation), fields) in by_operation {
        remark!(
            "Nothing compared these fields of {} at {}: {}.",
            safe(&operation),
            safe(&provider),
            safe(&Vec::from_iter(fields).join(", "))
        );
    }
}

/// `results` is where they were written.
pub fn outcomes(
    transactions: &Packed<pb::Transaction>,
    has_rows: bool,
    results: Option<anyhow::Result<&Path>>,
) -> anyhow::Result<()> {
    uncompared(transactions);
    let removed = Removed::among(transactions.iter());
    let shown = || transactions.iter().map(|one| removed.shown(one));
    if has_rows {
        let mut counts = BTreeMap::<_, usize>::new();
        for transaction in shown() {
            *counts.entry(words::standing(&transaction)).or_default() += 1;
        }
        print_table(
            "  ",
            &[],
            counts.into_iter().map(|(standing, count)| vec![count.to_string(), standing]),
        )?;
    } else {
        show::steps(&Vec::from_iter(shown()))?;
    }
    show::troubles(transactions.iter())?;
    // A withdrawal shows in how its subject stands.
    let counted = || shown().filter(|one| !one.is_withdrawal());
    let count = |outcome| counted().filter(|one| one.outcome() == outcome).count();
    let is_later = |one: &pb::Transaction| {
        one.outcome() == pb::Outcome::Working && one.send_after_time.is_some() && one.attempts.is_empty()
    };
    let is_unmade_edit = |one: &pb::Transaction| one.change.is_some() && one.state() == pb::State::Failed;

    let others = [
        (counted().filter(pb::Transaction::is_disproved).count(), "disproved by an audit"),
        (count(pb::Outcome::Withdrawn), "withdrawn"),
        (counted().filter(is_later).count(), "scheduled"),
        (counted().filter(is_unmade_edit).count(), "left without its edit"),
    ];
    let others = String::from_iter(
        others.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!(", and {count} {what}")),
    );
    say!("\n{} of {} published{others}.", count(pb::Outcome::Published), counted().count());
    if Exit::of_each(transactions)
        .zip(transactions.iter())
        .any(|(code, one)| code != Exit::Done && one.outcome() == pb::Outcome::Withdrawn)
    {
        say!(
            "What was withdrawn is not published again. Take it out of the file; or, to publish it anew, rename its step. \
             Another `name` for the file publishes every step anew."
        );
    }
    if transactions
        .iter()
        .any(|one| !one.holds.is_empty() && one.holds.iter().all(|hold| hold.kind() == pb::hold::Kind::Spent))
    {
        say!("Once the cause is mended, run this again: it gives what is held a new budget.");
    }
    if let Some(path) = results.transpose()? {
        say!("The results are in {}.", safe(&path.display().to_string()));
    }
    Ok(())
}

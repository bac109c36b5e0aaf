//! What a model is told.

use std::collections::BTreeMap;

use pubtx_client::Batch;
use pubtx_contract::Json;
use pubtx_proto::{self as pb, Outcome, Transaction};
use rmcp::model::{CallToolResult, ContentBlock};
use schemars::JsonSchema;
use serde::Serialize;

use super::chain::{LAST_ALONE, Link, receipt, transactions};

const REFUSED: &str = "refused";
const SHOWN_CHARACTERS: usize = 400;

#[derive(Default, Serialize, JsonSchema)]
pub struct Answer {
    /// Whether this call is recorded. Null if that is not known yet.
    recorded: Option<bool>,
    /// Pass it as `previous` to create something else at the same place.
    receipt: String,
    /// Of the receipt: published, working, held, not_published, unconfirmed or withdrawn. With no receipt it can be refused.
    outcome: String,
    summary: String,
    next_step: String,
    outputs: BTreeMap<String, String>,
    /// Each of several payloads, or what was created here before.
    items: Vec<Item>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
pub struct Item {
    receipt: String,
    outcome: String,
    time: String,
    outputs: BTreeMap<String, String>,
    /// What an audit has found since, if anything.
    finding: String,
    /// Its payload as amended, and its files' names, cut short.
    content: String,
}

fn word(outcome: Outcome) -> String {
    outcome.name().to_lowercase()
}

/// Cuts each text, so that a long one hides no other.
fn shorten(value: &mut Json) {
    match value {
        Json::String(text) => {
            if let Some((end, _)) = text.char_indices().nth(SHOWN_CHARACTERS) {
                text.replace_range(end.., "… (cut)");
            }
        }
        Json::Array(items) => items.iter_mut().for_each(shorten),
        Json::Object(members) => members.iter_mut().for_each(|(_, member)| shorten(member)),
        _ => {}
    }
}

impl Item {
    /// For the last of several payloads, whose id is also the receipt of them all.
    pub fn alone(self) -> Self {
        Self { receipt: self.receipt + LAST_ALONE, ..self }
    }

    pub fn new(transaction: &Transaction, payload: Option<Json>) -> Self {
        let payload = payload
            .map(|mut payload| {
                shorten(&mut payload);
                payload.canonical()
            })
            .unwrap_or_default();
        let files = transaction.files.values().map(|file| format!(" with the file {:?}", file.name));
        Self {
            receipt: transaction.publish_transaction_id.clone(),
            outcome: word(transaction.outcome()),
            finding: if transaction.finding.is_empty() { String::new() } else { transaction.summary.clone() },
            time: pubtx_words::timestamp(transaction.create_time, "%F %T UTC"),
            outputs: outputs(transaction),
            content: String::from_iter(payload.chars().take(10 * SHOWN_CHARACTERS))
                + &String::from_iter(files),
        }
    }
}

fn outputs(transaction: &Transaction) -> BTreeMap<String, String> {
    let is_known =
        transaction.outcome() == Outcome::Published && !transaction.provider_resource_id.is_empty();
    let id = is_known.then(|| ("id".to_owned(), transaction.provider_resource_id.clone()));
    id.into_iter().chain(transaction.outputs.clone()).collect()
}

fn next_step(outcome: Outcome, is_change: bool) -> &'static str {
    match outcome {
        Outcome::Published if is_change => {
            "Nothing more is needed. A new create still takes the original's receipt."
        }
        Outcome::Published => {
            "Do not send it again. To create something else here, pass this receipt as `previous`."
        }
        Outcome::Working => {
            "Do not send it again or reword it: it goes on by itself. Ask pubtx_status later."
        }
        Outcome::Held if is_change => {
            "Do not repeat it: it may still take effect. Tell the user that an operator has to look at it."
        }
        Outcome::Held => {
            "Do not send it again or reword it: it may still publish. Tell the user that an operator has to look at it."
        }
        Outcome::NotPublished if is_change => {
            "Nothing was changed. You may correct the call and make it again."
        }
        Outcome::NotPublished => {
            "Nothing was published. You may send a corrected one, or the same with this receipt as `previous`."
        }
        Outcome::Withdrawn => "It was published, and has been taken down.",
        Outcome::Unconfirmed | Outcome::Unspecified => {
            "Do not send it again: it may be public. Tell the user to check at the provider."
        }
    }
}

impl Answer {
    /// Of a call that is recorded.
    pub fn of(link: &Link) -> Self {
        let is = |outcome| move |one: &&Transaction| one.outcome() == outcome;
        let unfinished =
            link.iter().find(is(Outcome::Held)).or_else(|| link.iter().find(is(Outcome::Working)));
        // Once all that went out is taken down, the failure of the rest is no reason to send that.
        let is_retracted = link.iter().any(|one| one.outcome() == Outcome::Withdrawn)
            && !link.iter().any(|one| matches!(one.outcome(), Outcome::Published | Outcome::Unconfirmed));
        let failure = if is_retracted { Outcome::Withdrawn } else { Outcome::NotPublished };
        // The first failure is the cause of the later ones.
        let ended = [Outcome::Unconfirmed, failure]
            .into_iter()
            .find_map(|outcome| link.iter().find(is(outcome)))
            .or_else(|| link.iter().find(|one| !one.finding.is_empty()))
            .or_else(|| link.iter().rfind(is(Outcome::Published)));
        let Some(telling) = unfinished.or(ended).or(link.last()) else { return Self::unknown() };
        let failed = link.iter().filter(is(Outcome::NotPublished)).count();
        let is_mixed = unfinished.is_none() && !is_retracted && (1..link.len()).contains(&failed);
        let outcome = if is_mixed { Outcome::Unconfirmed } else { telling.outcome() };
        let mut answer = Self {
            recorded: Some(true),
            receipt: receipt(link).to_owned(),
            outcome: word(outcome),
            summary: telling.summary.clone(),
            next_step: next_step(outcome, telling.change.is_some()).into(),
            outputs: outputs(telling),
            items: Vec::new(),
        };
        if telling.phase() != pb::Phase::Active && telling.outcome() != Outcome::Published {
            answer.summary = format!("{} {}", answer.summary, telling.explanation);
        }
        if link.len() > 1 {
            let published = link.iter().filter(is(Outcome::Published)).count();
            let number = link.iter().position(|one| one == telling).unwrap_or_default() + 1;
            answer.summary =
                format!("{published} of {} are published. Number {number}: {}", link.len(), answer.summary);
            answer.items = link.iter().map(|one| Item::new(one, None)).collect();
            let last = answer.items.pop();
            answer.items.extend(last.map(Item::alone));
        }
        if !telling.finding.is_empty() {
            answer.next_step =
                "Tell the user what the audit has found. Do not send any of this again because of it.".into();
        } else if telling.cancel_requested && telling.outcome() == Outcome::NotPublished {
            answer.next_step =
                "Someone has cancelled it. Send it again only if the user asks for that.".into();
        } else if telling.change.is_some() && telling.reason() == pb::Reason::PrerequisiteFailed {
            answer.next_step = "Nothing was changed, since the original is not published.".into();
        } else if is_mixed {
            answer.next_step =
                "Send again only those that are not_published, with this receipt as `previous`.".into();
        }
        answer
    }

    /// The same, where it may be waiting for another call that is held.
    pub fn of_batch(batch: Batch) -> Self {
        let answer = Self::of(&transactions(batch.outcomes));
        match batch.blockers.first() {
            Some(held) if answer.outcome == word(Outcome::Working) => Self {
                outcome: word(Outcome::Held),
                summary: format!(
                    "It waits for your earlier call {}, which is held. {}",
                    held.publish_transaction_id, held.summary
                ),
                next_step: "Do not repeat it. Tell the user that an operator has to look at that call."
                    .into(),
                ..answer
            },
            _ => answer,
        }
    }

    /// Of a withdrawal that has left some of `subjects` public, so far.
    pub fn of_remaining(subjects: &Link, mut withdrawals: Batch) -> Self {
        // The withdrawal of what was never published ends with nothing to do.
        let has_nothing_to_do = |one: &Transaction| {
            subjects.iter().any(|subject| {
                subject.outcome() == Outcome::NotPublished
                    && one.subject() == Some(&subject.publish_intent_id)
            })
        };
        withdrawals.outcomes.retain(|one| !one.is_published() && !has_nothing_to_do(one.transaction()));
        withdrawals.outcomes.truncate(1);
        let mut answer = Self::of_batch(withdrawals);
        // A withdrawal that has failed leaves its subject public, which "not_published" would seem to deny.
        if answer.outcome == word(Outcome::NotPublished) {
            answer.outcome = word(Outcome::Unconfirmed);
            answer.next_step =
                "It may still be public. Repeat this call to try again, or tell the user.".into();
        }
        if subjects.len() == 1 {
            return answer;
        }
        let gone = subjects.iter().filter(|one| one.outcome() == Outcome::Withdrawn).count();

        Self {
            outcome: answer.outcome,
            summary: format!("{gone} of {} are taken down. Of the next: {}", subjects.len(), answer.summary),
            next_step: answer.next_step,
            ..Self::of(subjects)
        }
    }

    /// Keeps the form of a receipt that stood for the last of several payloads.
    pub fn asked_by(mut self, receipt: &str) -> Self {
        if receipt.strip_suffix(LAST_ALONE) == Some(&self.receipt) {
            self.receipt = receipt.to_owned();
        }
        self
    }

    /// For a repeat of an old call. `newer` shows what has been created there since.
    pub fn followed_by(self, newer: Self) -> Self {
        Self {
            summary: format!(
                "This repeats an earlier call: {} But you have made later calls here, which may have published the same. \
                 Newest first:",
                self.summary
            ),
            next_step: newer.next_step,
            items: newer.items,
            ..self
        }
    }

    pub fn while_withdrawing(self) -> Self {
        Self {
            summary: format!(
                "A withdrawal is unfinished, so it may be gone already. Before that: {}",
                self.summary
            ),
            next_step: "Call pubtx_withdraw again to see how that stands.".into(),
            ..self
        }
    }

    /// Of what a withdrawal has taken down, or stopped in time.
    pub fn of_removed(subjects: &Link) -> Self {
        let (outcome, summary) = if subjects.iter().any(|one| one.outcome() == Outcome::Withdrawn) {
            (Outcome::Withdrawn, "It has been taken down.")
        } else {
            (Outcome::NotPublished, "It was never published, and will not be.")
        };
        let (summary, next_step) = match subjects.iter().find(|one| !one.finding.is_empty()) {
            Some(one) => (&*one.summary, "Tell the user."),
            None => (summary, "Nothing more is needed."),
        };
        Self {
            outcome: word(outcome),
            summary: summary.into(),
            next_step: next_step.into(),
            ..Self::of(subjects)
        }
    }

    /// Of a call that has not shown that it knows of `newest`.
    pub fn unseen(newest: Option<&Link>, items: Vec<Item>, can_amend: bool) -> Self {
        let Some(newest) = newest else {
            return Self::refusal(
                "`previous` is no receipt of this place, where you have created nothing. \
                Each tool, account and params has its own. If this is the first here, leave it out."
                    .into(),
            );
        };
        let remedy = if can_amend && !newest.iter().any(Transaction::is_disproved) {
            ": pubtx_amend can correct it"
        } else {
            ""
        };
        let next_step = format!(
            "If one of these is what you meant, even in other words, stop{remedy}. Only if yours is something \
            else, or is to replace one that is withdrawn or not_published, call again with previous = {:?}.",
            receipt(newest)
        );
        let summary =
            "This call was NOT sent, because you have already created the following here, newest first."
                .into();
        Self { recorded: Some(false), summary, next_step, items, ..Self::of(newest) }
    }

    /// For a call whose `previous` the ledger does not have, so that what it shows may not be all.
    pub fn after_forgotten_receipt(self) -> Self {
        let (rest, otherwise) = if self.items.is_empty() {
            ("This call did nothing.", "correct it.")
        } else {
            (&*self.summary, &*self.next_step)
        };
        Self {
            summary: format!(
                "pubtx has no record of `previous`, and may have lost its ledger or part of it. {rest}"
            ),
            next_step: format!(
                "If you copied `previous` correctly, do not go on without it or with another: this may be published \
                 already, so tell the user to check. Only if you did not: {otherwise}"
            ),
            ..self
        }
    }

    pub fn unknown() -> Self {
        Self {
            outcome: word(Outcome::Working),
            summary: "There is no answer yet. The call may be recorded, and may publish.".into(),
            next_step: "Repeat it with exactly the same arguments, which sends nothing twice.".into(),
            ..Self::default()
        }
    }

    /// Of a withdrawal that was refused after these had been recorded.
    pub fn of_some(withdrawals: &Link, cause: &str) -> Self {
        Self {
            recorded: Some(true),
            receipt: receipt(withdrawals).to_owned(),
            outcome: word(Outcome::Unconfirmed),
            summary: format!(
                "Only the last {} will be taken down. The others stay: {cause}",
                withdrawals.len()
            ),
            next_step: "Tell the user. The same call again goes on where this one stopped.".into(),
            ..Self::default()
        }
    }

    pub fn failed(error: &anyhow::Error) -> Self {
        match error.downcast_ref() {
            Some(pubtx_client::Error::NoAnswer(_)) => Self::unknown(),
            Some(pubtx_client::Error::Refused(status))
                if pubtx_client::error_reason(status).as_deref() == Some("TRANSACTION_FORGOTTEN") =>
            {
                Self {
                    outcome: word(Outcome::Unconfirmed),
                    summary: "pubtx has lost its record of this call.".into(),
                    next_step: next_step(Outcome::Unconfirmed, false).into(),
                    ..Self::default()
                }
            }
            _ => Self::refusal(crate::explain(error)),
        }
    }

    fn refusal(cause: String) -> Self {
        Self {
            recorded: Some(false),
            outcome: REFUSED.into(),
            summary: format!("This call did nothing: {}.", cause.trim_end_matches('.')),
            next_step: "Correct it, or tell the user.".into(),
            ..Self::default()
        }
    }

    fn text(&self) -> String {
        let listed = |outputs: &BTreeMap<String, String>| {
            String::from_iter(outputs.iter().map(|(name, value)| format!(" {name}={value:?}")))
        };
        let mut lines = vec![self.summary.clone()];
        lines.extend(self.items.iter().map(|item| {
            format!(
                "- {} {}, receipt {}:{} {} {}",
                item.time,
                item.outcome,
                item.receipt,
                listed(&item.outputs),
                item.content,
                item.finding
            )
            .trim_end()
            .to_owned()
        }));
        if self.recorded == Some(true) {
            lines.push(format!("outcome={} receipt={}{}", self.outcome, self.receipt, listed(&self.outputs)));
        }
        lines.push(self.next_step.clone());
        lines.join("\n")
    }

    /// Only a refusal is an error, since a model takes an error as a reason to try again.
    pub fn into_result(self) -> CallToolResult {
        let text = vec![ContentBlock::text(self.text())];
        let mut result =
            if self.outcome == REFUSED { CallToolResult::error(text) } else { CallToolResult::success(text) };
        result.structured_content = serde_json::to_value(self).ok();
        result
    }
}

//! The life of an attempt: recorded, then answered or taken over.

use minicbor::{Decode, Encode};
use pubtx_contract::{Answer, Class, Contract, Format, Time};

use crate::doubt::Basis;
use crate::draft::Draft;
use crate::stage::{Retries, Stage, Work};
use crate::{Cause, Command, Content, Event};

/// An attempt that could not connect spends no send, so only this limit keeps such attempts from filling the row.
const MAX_UNSENT_KEPT: usize = 16;

/// One create request, recorded before its first byte.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Attempt {
    /// Chosen at random by the sender, who may send only if the ledger has it.
    #[n(0)]
    pub token: u64,
    #[n(1)]
    pub start: Time,
    /// The sender writes nothing after this.
    #[n(2)]
    pub deadline: Time,
    #[n(3)]
    pub(crate) basis: Basis,
    /// How many attempts just before it were never sent, and are kept in the history only.
    #[n(4)]
    pub(crate) omitted_before: u32,
    /// `None` while the attempt is open.
    #[n(5)]
    pub outcome: Option<AttemptOutcome>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct AttemptOutcome {
    #[n(0)]
    pub class: Class,
    #[n(1)]
    pub end: Time,
    /// Zero if no response arrived.
    #[n(2)]
    pub status: u16,
    #[n(3)]
    pub detail: Content,
    /// It was closed by a takeover, and its sender has not been heard.
    #[n(4)]
    pub(crate) is_abandoned: bool,
}

impl Attempt {
    pub fn class(&self) -> Option<Class> {
        self.outcome.as_ref().map(|outcome| outcome.class)
    }

    /// An open attempt counts, as its bytes may have left.
    pub fn was_sent(&self) -> bool {
        self.class() != Some(Class::NotSent)
    }

    pub(crate) fn is_abandoned(&self) -> bool {
        self.outcome.as_ref().is_some_and(|outcome| outcome.is_abandoned)
    }

    /// When its sender stopped waiting, or will at the latest.
    pub(crate) fn end(&self) -> Time {
        self.outcome.as_ref().map_or(self.deadline, |outcome| outcome.end)
    }
}

/// An answer's class, corrected for a proxy having written it. A proxy answers 404 or 405 while its provider
/// restarts, which is worth a retry. A bot filter answers 2xx, though nothing may have been created.
fn class_of(answer: &Answer) -> Class {
    match (answer.format, answer.status, answer.class) {
        (Format::Foreign, 404 | 405, _) | (Format::Unclear, 404 | 405, Class::Rejected) => Class::Throttled,
        _ if is_foreign_success(answer) => Class::Unknown,
        (.., class) => class,
    }
}

fn is_foreign_success(answer: &Answer) -> bool {
    answer.format == Format::Foreign && (200..300).contains(&answer.status)
}

/// The attempt to drop from the row once too many were never sent: the second of those, since the first shows when
/// the trouble began.
fn unsent_to_omit(attempts: &[Attempt]) -> Option<usize> {
    let unsent = || (0..attempts.len()).filter(|index| !attempts[*index].was_sent());
    unsent().nth(1).filter(|_| unsent().count() >= MAX_UNSENT_KEPT)
}

fn outcome_of(answer: &Answer, end: Time) -> AttemptOutcome {
    AttemptOutcome {
        class: answer.class,
        end,
        status: answer.status,
        detail: answer.detail.clone().into(),
        is_abandoned: false,
    }
}

impl Draft<'_> {
    /// The only place that adds an attempt.
    pub fn record_attempt(&mut self, token: u64, contract: &Contract) -> Command {
        let (tx, now) = (&mut self.tx, self.at.now);
        let deadline = now + self.at.recording_time + contract.timeout;
        // With no window, the provider has not promised to remember the key at all.
        let is_keyed = contract.key.is_some_and(|key| key.window.is_some());
        tx.past.has_unkeyed_send |= !is_keyed || !contract.is_current(now) || tx.past.was_doubt_cleared;
        tx.terms = contract.terms.clone();
        tx.attempts.push(Attempt {
            token,
            start: now,
            deadline,
            basis: Basis::of(contract),
            omitted_before: 0,
            outcome: None,
        });
        self.events.push(Event::Sending { attempt: tx.attempts_made() });
        while let Some(index) = unsent_to_omit(&tx.attempts) {
            let omitted = tx.attempts.remove(index);
            tx.attempts[index].omitted_before += omitted.omitted_before + 1;
        }
        Command::Send { token, deadline }
    }

    fn number_of(&self, index: usize) -> u32 {
        self.tx.numbered_attempts().nth(index).map_or(0, |(number, _)| number)
    }

    /// Someone else's open attempt is unknown. The ledger can refuse its sender's writes, but cannot stop
    /// its request, so the attempt is taken to last until its recorded deadline.
    pub fn take_over(&mut self, own_token: Option<u64>) {
        let Some(open) = self.tx.open_attempt().filter(|open| Some(open.token) != own_token) else { return };
        let index = self.tx.attempts.len() - 1;
        let silence = Answer::silent(Class::Unknown, "its sender went silent");
        self.tx.attempts[index].outcome =
            Some(AttemptOutcome { is_abandoned: true, ..outcome_of(&silence, open.deadline) });
        self.events.push(Event::TakenOver { attempt: self.number_of(index) });
        self.closed(index, &silence);
    }

    pub fn answered(&mut self, token: u64, answer: &Answer) {
        // An answer that is already recorded comes again when a commit's own answer was lost.
        let unheard = |attempt: &Attempt| {
            attempt.token == token && (attempt.outcome.is_none() || attempt.is_abandoned())
        };
        let Some(index) = self.tx.attempts.iter().position(unheard) else { return };
        let late = self.tx.attempts[index].is_abandoned();
        let answer = &Answer { class: class_of(answer), ..answer.clone() };
        self.events.push(Event::Answered {
            attempt: self.number_of(index),
            class: answer.class,
            status: answer.status,
            detail: answer.detail.clone().into(),
            resource_id: answer.resource_id.clone(),
            late,
        });
        if late {
            self.answered_late(index, answer);
        } else {
            self.tx.attempts[index].outcome = Some(outcome_of(answer, self.at.now));
            self.closed(index, answer);
        }
        if let Some(doubt) = self.tx.doubt.as_mut().filter(|_| is_foreign_success(answer)) {
            doubt.has_foreign_success = true;
            self.stop_sends(Cause::ForeignAnswer);
        }
    }

    /// An outcome speaks for its own attempt only: nothing here clears an earlier doubt.
    fn closed(&mut self, index: usize, answer: &Answer) {
        self.tx.last_read.clear();
        self.honour(answer.retry_after);
        self.tx.allowance.is_resend_approved &= answer.class == Class::NotSent;
        let is_harmless = self.tx.attempts[index].basis.is_harmless;
        match answer.class {
            // An orphan whose id is unknown can be neither read back nor used, so it is made again.
            Class::Accepted if is_harmless && self.is_useless(answer) => {}
            Class::InFlight | Class::Unknown if is_harmless => {}
            Class::Accepted => self.accepted(index, answer),
            Class::NotSent if answer.lacks_file => self.stop_sends(Cause::FileUnavailable),
            // Like the wait behind the account's own limits, this one puts the deadline off.
            Class::Throttled if answer.is_own_quota => {
                let allowance = &mut self.tx.allowance;
                allowance.time_in_line = allowance.time_in_line + answer.retry_after.unwrap_or_default();
            }
            Class::NotSent | Class::Throttled => {}
            Class::Rejected => self.stop_sends(Cause::Rejected),
            Class::Unauthorized => self.stop_sends(Cause::CredentialsRefused),
            Class::InFlight | Class::Unknown => self.doubt(index),
            Class::ReplayedError => {
                self.doubt(index);
                self.stop_sends(Cause::StoredError);
            }
            // For a change, "exists" can only mean that the new name is taken.
            Class::Exists if self.tx.change.is_some() => self.stop_sends(Cause::Rejected),
            Class::KeyConflict => self.tx.hold(Cause::KeyConflict),
            Class::Exists => self.tx.resource.set_name_exists(true),
        }
        if self.tx.resource_id().is_none()
            && let Some(work) = self.tx.work_mut()
        {
            work.sends.back_off(self.at);
            work.reads = Retries::default();
            work.scans.useful_from = self.at.now;
            work.scans.has_looked = false;
        }
    }

    /// After a takeover the attempt stays in doubt, but an acceptance is evidence and is used.
    fn answered_late(&mut self, index: usize, answer: &Answer) {
        let attempt = &mut self.tx.attempts[index];
        let is_unclear = matches!(answer.class, Class::InFlight | Class::ReplayedError | Class::Unknown);
        if is_unclear && self.tx.doubt.is_some() {
            // Its sender may have been frozen, for up to `settle`, and have written after its deadline.
            let latest_write = attempt.deadline + attempt.basis.settle.unwrap_or_default();
            attempt.outcome = Some(outcome_of(answer, attempt.end().max(self.at.now.min(latest_write))));
            return self.doubt(index);
        }
        attempt.outcome = Some(outcome_of(answer, attempt.end()));
        // Where orphans are harmless, the late resource is left unused, and does not count as a second copy.
        if answer.class != Class::Accepted || attempt.basis.is_harmless {
            return;
        }
        let known = |Self { tx, .. }: &Self| {
            (tx.effect(), tx.resource_id().map(str::to_owned), tx.duplicates().len())
        };
        let before = known(self);
        self.accepted(index, answer);
        if known(self) != before && matches!(self.tx.stage, Stage::Held(_)) {
            self.tx.stage = Stage::Active(Work::new(Time::EPOCH));
        }
    }

    fn is_useless(&self, answer: &Answer) -> bool {
        answer.resource_id.is_none()
            && answer.handle.is_none()
            && self.at.contract.is_none_or(|contract| contract.read_back)
    }

    fn accepted(&mut self, index: usize, answer: &Answer) {
        self.tx.outputs.clone_from(&answer.outputs);
        if let Some(id) = answer.resource_id.as_ref().filter(|_| self.tx.change.is_none()) {
            return self.tx.bind(id);
        }
        self.doubt(index);
        self.tx.resource.report(answer.handle.as_deref());
    }

    fn doubt(&mut self, index: usize) {
        let attempt = &self.tx.attempts[index];
        self.tx.add_doubt(attempt.start, attempt.end(), attempt.basis);
    }

    pub fn stop_sends(&mut self, cause: Cause) {
        self.tx.allowance.stops.add(cause);
    }
}

//! The life of an attempt: recorded, then answered or taken over.

use pubtx_contract::{Answer, Class, Contract, Millis};

use crate::decide::Step;
use crate::transaction::{Basis, Doubt};
use crate::{Attempt, Command, Event, Status, Why, delay};

impl Basis {
    pub fn of(contract: &Contract) -> Self {
        Self {
            request: contract.request,
            credential: contract.credential,
            settle: contract.settle,
            guarded: contract.key.is_some() || contract.lookup.is_some() || contract.unique_name,
        }
    }
}

impl Step<'_> {
    /// The only place that adds an attempt.
    pub fn record_attempt(&mut self, token: u64, contract: &Contract) -> Command {
        let (tx, now) = (&mut self.tx, self.at.now);
        let deadline = now + contract.timeout;
        tx.evidence.uncovered |= contract.key.is_none() || !contract.is_current(now) || tx.evidence.audit;
        tx.terms = contract.terms.clone();
        tx.attempts.push(Attempt {
            token,
            start: now,
            deadline,
            basis: Basis::of(contract),
            class: None,
            end: None,
            status: 0,
            detail: String::new(),
            abandoned: false,
        });
        self.events.push(Event::Sending { attempt: tx.attempts.len() as u32 });
        Command::Send { token, deadline }
    }

    /// Someone else's open attempt is unknown. A fence cannot recall bytes, so it ends only at its
    /// recorded deadline.
    pub fn take_over(&mut self, own_token: Option<u64>) {
        let Some(open) = self.tx.open_attempt().filter(|open| Some(open.token) != own_token) else { return };
        let (index, deadline) = (self.tx.attempts.len() - 1, open.deadline);
        self.events.push(Event::TakenOver { attempt: index as u32 + 1 });
        self.close(index, &Answer::silent(Class::Unknown, "its sender went silent"), deadline);
        self.tx.attempts[index].abandoned = true;
    }

    pub fn answered(&mut self, token: u64, answer: &Answer) {
        // An answer that is already recorded comes again when a commit's own answer was lost.
        let unheard =
            |attempt: &Attempt| attempt.token == token && (attempt.class.is_none() || attempt.abandoned);
        let Some(index) = self.tx.attempts.iter().position(unheard) else { return };
        let late = self.tx.attempts[index].abandoned;
        self.events.push(Event::Answered {
            attempt: index as u32 + 1,
            class: answer.class,
            status: answer.status,
            detail: answer.detail.clone(),
            resource_id: answer.resource_id.clone(),
            late,
        });
        if late {
            self.answered_late(index, answer);
        } else {
            self.close(index, answer, self.at.now);
        }
    }

    /// An outcome speaks for its own attempt only: nothing here clears an earlier doubt.
    fn close(&mut self, index: usize, answer: &Answer, end: Millis) {
        self.write_down(index, answer);
        self.tx.attempts[index].end = Some(end);
        self.honour(answer.retry_after);
        self.tx.gates.resend_approved &= answer.class == Class::NotSent;
        match answer.class {
            Class::Accepted => self.accepted(index, answer),
            Class::NotSent | Class::Throttled => {}
            Class::Rejected => self.tx.gates.stopped = Some(Why::Rejected),
            Class::Unauthorized => self.tx.gates.stopped = Some(Why::CredentialsRefused),
            Class::InFlight | Class::Unknown => self.doubt(index),
            Class::ReplayedError => {
                self.doubt(index);
                self.tx.gates.stopped = Some(Why::StoredError);
            }
            Class::KeyConflict => self.tx.hold(Why::KeyConflict),
            Class::Exists => self.tx.evidence.name_exists = true,
        }
        if self.tx.resource_id.is_none() && self.tx.status == Status::Active {
            let timers = &mut self.tx.timers;
            timers.send_tries += 1;
            timers.next_send = self.at.now + delay::after(timers.send_tries, self.at);
            (timers.next_read, timers.read_tries, timers.scan_after) = (0, 0, self.at.now);
            self.tx.evidence.looked = false;
        }
    }

    /// After a takeover the attempt stays in doubt, but an acceptance is evidence and is used.
    fn answered_late(&mut self, index: usize, answer: &Answer) {
        self.write_down(index, answer);
        self.tx.attempts[index].abandoned = false;
        if matches!(answer.class, Class::InFlight | Class::ReplayedError | Class::Unknown)
            && self.tx.evidence.doubt.is_some()
        {
            // Its sender may have been frozen, for up to `settle`, and have written after its deadline.
            let attempt = &mut self.tx.attempts[index];
            let latest_write = attempt.deadline + attempt.basis.settle.unwrap_or(0);
            attempt.end = attempt.end.max(Some(self.at.now.min(latest_write)));
            self.doubt(index);
        }
        if answer.class != Class::Accepted {
            return;
        }
        let before = (self.tx.effect(), self.tx.resource_id.clone(), self.tx.duplicates.len());
        self.accepted(index, answer);
        let is_news = before != (self.tx.effect(), self.tx.resource_id.clone(), self.tx.duplicates.len());
        if is_news && self.tx.status == Status::Held {
            self.tx.status = Status::Active;
        }
    }

    fn write_down(&mut self, index: usize, answer: &Answer) {
        let attempt = &mut self.tx.attempts[index];
        attempt.class = Some(answer.class);
        attempt.status = answer.status;
        attempt.detail.clone_from(&answer.detail);
    }

    fn accepted(&mut self, index: usize, answer: &Answer) {
        if let Some(id) = &answer.resource_id {
            return self.tx.bind(id);
        }
        self.doubt(index);
        self.tx.evidence.reported = true;
        if self.tx.resource_id.is_none() && answer.handle.is_some() {
            self.tx.evidence.handle.clone_from(&answer.handle);
        }
    }

    fn doubt(&mut self, index: usize) {
        let attempt = &self.tx.attempts[index];
        let until = attempt.end.unwrap_or(attempt.deadline);
        self.tx.add_doubt(Doubt { since: attempt.start, until, basis: attempt.basis });
    }
}

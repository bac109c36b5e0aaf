//! The second half of a decision: carries out the choice that `next` makes, as a command, a hold or an end.

use pubtx_contract::Contract;

use crate::draft::Draft;
use crate::next::{Next, Planner};
use crate::stage::Stage;
use crate::{Cause, Command, Effect, Ending};

impl Draft<'_> {
    /// `sender` is the token of a worker that may send now.
    pub fn plan(&mut self, sender: Option<u64>) -> Command {
        let now = self.at.now;
        self.keep_time();
        let Some(work) = self.tx.work().cloned() else { return Command::Rest };
        match self.tx.open_attempt() {
            Some(open) if sender == Some(open.token) => {
                return Command::Send { token: open.token, deadline: open.deadline };
            }
            Some(_) => return Command::Wait { until: now },
            None if self.is_contract_outdated || self.at.must_hand_over => {
                return Command::Wait { until: now };
            }
            None => {}
        }
        if self.is_done_unverified() {
            self.tx.stage = Stage::Stopped(Ending::NotVerifiable);
            return Command::Rest;
        }
        let chosen = self
            .contract_of_bound_account()
            .and_then(|contract| Ok((contract, Planner { draft: self, work: &work, contract }.next()?)));
        let (contract, Next { at, activity, read }) = match chosen {
            Ok(chosen) => chosen,
            Err(hold) => {
                self.stop(hold);
                return Command::Rest;
            }
        };
        if let Some(work) = self.tx.work_mut() {
            work.activity = activity;
        }
        // The transaction may have been released by a replica whose clock is ahead of this one's.
        let at = self.schedule().send_after.filter(|_| read.is_none()).map_or(at, |start| at.max(start));
        // A token is used once, even if its attempt was taken over before it was sent.
        let sender = sender.filter(|token| self.tx.attempts.iter().all(|attempt| attempt.token != *token));
        match (read, sender) {
            (Some(read), _) if at <= now => read,
            (None, Some(token)) if at <= now => self.record_attempt(token, contract),
            _ => Command::Wait { until: at },
        }
    }

    /// The provider has accepted one resource and finished it, and nobody is to be asked to verify that.
    fn is_done_unverified(&self) -> bool {
        let may_close = |contract: &Contract| {
            !contract.read_back && (contract.has_harmless_orphans || self.at.closes_unverifiable)
        };
        let resource = &self.tx.resource;
        self.at.contract.is_some_and(may_close)
            && resource.is_reported()
            && resource.handle().is_none()
            && resource.binding().is_none()
            && !resource.has_unresolved_copies()
            && !self.tx.allowance.stops.has(Cause::WorkFailed)
    }

    /// Nothing more can be done, because of `hold`.
    fn stop(&mut self, hold: Cause) {
        let effect = self.tx.effect();
        let Some(work) = self.tx.work_mut() else { return };
        let recheck = work.recheck.filter(|_| hold == Cause::ReadsOnly);
        if let Some(proof) = work.passed_read.take() {
            // The last look could not be made, which leaves the read-back standing.
            self.verify(proof);
        } else if hold == Cause::Rejected && effect == Effect::None {
            self.tx.stage = Stage::Failed;
        } else if self.tx.resource.has_unresolved_copies() {
            self.tx.hold(Cause::MultipleMatches);
        } else {
            // A RECHECK that learned nothing goes back to its earlier hold. Not to `NameTaken`: if the name were
            // still taken, its lookup would have held it before this point.
            let unchanged = recheck.filter(|earlier| {
                earlier.effect == effect && !matches!(earlier.hold, Cause::NameTaken | Cause::Namesake)
            });
            self.tx.hold(unchanged.map_or(hold, |earlier| earlier.hold));
        }
    }
}

//! Everything that can happen next.

use pubtx_contract::{Class, Miss, ReadBack, Span};
use pubtx_machine::{Action, Command, Event, Observation, Phase};

use super::Model;
use super::gate::Prerequisite;
use super::provider::{Content, FATES, Fate, Sight};
use super::world::{BOUNDS, LONGEST_DELAY, Report, Secret, Worker, World};
use crate::Kind;
use crate::flaws::Flaw;
use crate::kinds::reading;

#[derive(Clone, Copy, Debug)]
pub(super) enum Move {
    /// A replica takes the work; if another has it, this is a takeover.
    Claim,
    Send {
        worker: usize,
        fate: Fate,
    },
    Read {
        worker: usize,
        sight: Sight,
    },
    Report {
        worker: usize,
    },
    Crash {
        worker: usize,
    },
    LateCommit {
        request: usize,
    },
    LateFailure {
        request: usize,
    },
    Wait,
    EndPrerequisite(Prerequisite),
    /// A waker looks at it, due or not.
    Wake,
    Delay(Span),
    ExpireContract,
    ChangeContract,
    ChangeSecret(Secret),
    /// The name comes to stand for another id, or for its own again.
    RenameAccount,
    /// Before our first attempt.
    MakeNamesake,
    Cancel,
    Retry,
    Recheck,
    Bind(usize),
    ConfirmAbsent,
    Close,
}

pub(super) fn spend(left: &mut u8, is_due: bool) -> Option<()> {
    *left = left.checked_sub(is_due.into())?;
    Some(())
}

impl Model for World {
    type Move = Move;

    fn moves(&self) -> Vec<Move> {
        let mut moves = vec![Move::Claim, Move::Wait];
        for (worker, doing) in self.workers.iter().enumerate() {
            match doing {
                Worker::Performing(Command::Send { .. }, _) => {
                    moves.extend(FATES.map(|fate| Move::Send { worker, fate }))
                }
                Worker::Performing(..) => moves.extend(
                    [Sight::Fresh, Sight::Lagging, Sight::Failed]
                        .into_iter()
                        .chain(Flaw::ALL.map(Sight::Flawed))
                        .map(|sight| Move::Read { worker, sight }),
                ),
                Worker::Reporting(_) => moves.push(Move::Report { worker }),
            }
            moves.push(Move::Crash { worker });
        }
        moves.extend(
            (0..self.provider.running.len())
                .flat_map(|request| [Move::LateCommit { request }, Move::LateFailure { request }]),
        );
        if self.transaction.phase() == Phase::Final {
            return moves;
        }
        if self.prerequisite == Some(Prerequisite::Unfinished) {
            moves.extend([Prerequisite::Published, Prerequisite::Failed].map(Move::EndPrerequisite));
        }
        moves.extend(self.prerequisite.map(|_| Move::Wake));
        if self.left.delays > 0 {
            moves.extend((1..=LONGEST_DELAY).map(Span::millis).map(Move::Delay));
        }
        if self.left.faults > 0 {
            moves.extend([Move::ExpireContract, Move::ChangeContract, Move::RenameAccount]);
            moves.extend(
                (self.kind == Kind::CallersName && self.transaction.attempts().is_empty())
                    .then_some(Move::MakeNamesake),
            );
            let secrets = [Secret::First, Secret::Second, Secret::Anothers].into_iter();
            moves.extend(secrets.filter(|secret| *secret != self.setup.secret).map(Move::ChangeSecret));
        }
        if self.left.actions > 0 {
            moves.extend([
                Move::Cancel,
                Move::Retry,
                Move::Recheck,
                Move::Bind(0),
                Move::Bind(9),
                Move::ConfirmAbsent,
                Move::Close,
            ]);
        }
        moves
    }

    fn after(&self, step: &Move) -> Option<Self> {
        let mut next = self.clone();
        match *step {
            Move::Claim => next.claim(),
            Move::Send { worker, fate } => next.send(worker, fate),
            Move::Read { worker, sight } => next.read(worker, sight),
            Move::Report { worker } => next.report(worker),
            Move::Crash { worker } => spend(&mut next.left.faults, true).map(|()| drop(next.dismiss(worker))),
            Move::LateCommit { request } => {
                let request = next.provider.running.remove(request);
                next.commit(&request, Content::Intact);
                Some(())
            }
            Move::LateFailure { request } => {
                next.provider.running.remove(request);
                Some(())
            }
            Move::Wait => next.wait(),
            Move::EndPrerequisite(end) => next.prerequisite.replace(end).map(drop),
            Move::Wake => next.wake(),
            Move::Delay(time) => spend(&mut next.left.delays, true).and_then(|()| next.advance(time)),
            Move::ExpireContract => spend(&mut next.left.faults, true).map(|()| next.is_expired = true),
            Move::ChangeContract => spend(&mut next.left.faults, true).map(|()| next.setup.revision ^= 1),
            Move::ChangeSecret(secret) => {
                spend(&mut next.left.faults, true).map(|()| next.setup.secret = secret)
            }
            Move::RenameAccount => spend(&mut next.left.faults, true).map(|()| next.setup.is_renamed ^= true),
            Move::MakeNamesake => {
                spend(&mut next.left.faults, true).map(|()| next.provider.has_namesake = true)
            }
            Move::Cancel => next.person(Observation::Cancel { by: String::new() }),
            Move::Retry => next.resolve(Action::Retry),
            Move::Recheck => next.resolve(Action::Recheck),
            Move::Bind(id) => next.resolve(Action::Bind { resource_id: id.to_string() }),
            // An operator tells the truth about what is there now, and cannot see what is still running.
            Move::ConfirmAbsent => {
                self.provider.resources.is_empty().then(|| next.resolve(Action::ConfirmAbsent))?
            }
            Move::Close => next.resolve(Action::Close),
        }?;
        Some(next)
    }

    fn broken_since(&self, before: &Self) -> Option<&'static str> {
        self.guarantee_broken_since(before)
    }
}

impl World {
    fn turn(&self) -> Observation {
        Observation::Turn { token: self.transaction.attempts_made().into() }
    }

    fn claim(&mut self) -> Option<()> {
        (self.transaction.phase() == Phase::Active).then_some(())?;
        spend(&mut self.left.faults, self.is_leased)?;
        self.observe(&self.turn(), true)
    }

    /// Who releases a transaction may send it, too.
    fn wake(&mut self) -> Option<()> {
        let readiness = self
            .prerequisite
            .filter(|_| self.transaction.awaits_prerequisites())
            .map(Prerequisite::readiness);
        let token = self.transaction.is_waiting().then_some(0);
        self.observe(&Observation::Woken { readiness, token }, token.is_some())
    }

    /// The fence makes every observation meet the latest version, however late it comes.
    fn observe(&mut self, observation: &Observation, has_lease: bool) -> Option<()> {
        let decision = self.decide_at(self.now, observation)?;
        self.was_in_doubt |= self.provider.has_namesake
            && decision.events.iter().any(|event| {
                matches!(
                    event,
                    Event::TakenOver { .. } | Event::Answered { class: Class::Unknown | Class::Accepted, .. }
                )
            });
        self.transaction = decision.transaction;
        if has_lease {
            self.is_leased = !matches!(decision.command, Command::Wait { .. } | Command::Rest);
            if self.is_leased {
                self.workers.insert(0, Worker::Performing(decision.command, self.setup));
            }
        } else if decision.command == Command::Rest {
            self.is_leased = false;
        }
        Some(())
    }

    fn person(&mut self, observation: Observation) -> Option<()> {
        spend(&mut self.left.actions, true)?;
        self.observe(&observation, false)
    }

    fn resolve(&mut self, action: Action) -> Option<()> {
        self.person(Observation::Resolve { action, by: String::new(), note: String::new() })
    }

    /// Returns the worker, and whether it had the lease.
    fn dismiss(&mut self, worker: usize) -> (Worker, bool) {
        (self.workers.remove(worker), worker == 0 && std::mem::take(&mut self.is_leased))
    }

    /// Time passes for free only when nobody has anything to do.
    fn wait(&mut self) -> Option<()> {
        (!self.is_leased).then_some(())?;
        let until = match self
            .decide_at(self.now, &Observation::Tick)
            .filter(|decision| decision.events.is_empty())?
            .command
        {
            Command::Wait { until } => until,
            Command::Rest if self.transaction.is_waiting() => self.schedule().send_before?,
            // An operator may come before or after the last attempt has settled.
            Command::Rest if self.left.actions > 0 => {
                self.transaction.attempts().last()?.deadline + BOUNDS.settle + Span::TICK
            }
            _ => return None,
        };
        (self.now < until).then(|| self.advance(Span::TICK))?
    }

    /// A request that is still running has to land or fail within its bound.
    fn advance(&mut self, time: Span) -> Option<()> {
        self.now = self.now + time;
        self.provider.running.iter().all(|request| self.now < request.lands_by).then_some(())
    }

    fn report(&mut self, worker: usize) -> Option<()> {
        let (Worker::Reporting(report), has_lease) = self.dismiss(worker) else { return None };
        let observation = match report {
            Report::Answer(token, answer) => {
                // Its sender has stopped waiting, so `settle` runs from now at the latest.
                for request in self.provider.running.iter_mut().filter(|request| request.token == token) {
                    request.lands_by = request.lands_by.min(self.now + BOUNDS.settle);
                }
                Observation::Answered { token, answer }
            }
            Report::Identified(secret) => {
                self.checked_secret = secret;
                Observation::Identified(Ok(secret.owner().into()))
            }
            Report::Scan(scan) => Observation::LookedUp(scan),
            Report::Read(resource_id, is_intact) => Observation::ReadBack {
                resource_id,
                result: is_intact.map_or(ReadBack::Unavailable(Miss::default()), reading),
            },
        };
        self.observe(&observation, has_lease)
    }
}

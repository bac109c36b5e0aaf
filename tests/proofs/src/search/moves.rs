//! Everything that can happen next.

use pubtx_contract::{Class, Miss, ReadBack, Span};
use pubtx_machine::{Command, Event, Observation, Obstacle, Phase, late_look};

use super::Model;
use super::deeds::{Deed, What, Who};
use super::forgetting::Mishap;
use super::gate::Prerequisite;
use super::provider::{Content, FATES, Fate, Sight};
use super::world::{BOUNDS, LONGEST_DELAY, Report, Secret, Worker, World};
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
    Do(Deed),
    /// It waits a whole deadline behind its account's own limit.
    StandInLine,
    LookAgain,
    Meet(Mishap),
}

pub(super) fn spend(left: &mut u8, is_due: bool) -> Option<()> {
    *left = left.checked_sub(is_due.into())?;
    Some(())
}

impl Model for World {
    type Move = Move;

    fn moves(&self) -> Vec<Move> {
        let mut moves = vec![Move::Claim, Move::Wait, Move::LookAgain];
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
        if self.memory.is_at_stake() {
            moves.extend(Mishap::ALL.map(Move::Meet));
        }
        if self.transaction.phase() == Phase::Final {
            return moves;
        }
        if self.prerequisite == Some(Prerequisite::Unfinished) {
            moves.extend([Prerequisite::Published, Prerequisite::Failed].map(Move::EndPrerequisite));
        }
        moves.extend(self.prerequisite.map(|_| Move::Wake));
        if self.left.delays > 0 {
            moves.extend((1..=LONGEST_DELAY).map(Span::millis).map(Move::Delay));
            moves.push(Move::StandInLine);
        }
        if self.left.faults > 0 && !self.memory.is_at_stake() {
            moves.extend([Move::ExpireContract, Move::ChangeContract, Move::RenameAccount]);
            moves.extend(
                (self.kind.has_callers_name() && self.transaction.attempts().is_empty())
                    .then_some(Move::MakeNamesake),
            );
            let secrets = [Secret::First, Secret::Second, Secret::Anothers].into_iter();
            moves.extend(secrets.filter(|secret| *secret != self.setup.secret).map(Move::ChangeSecret));
        }
        if self.left.actions > 0 {
            moves.extend(Deed::all().map(Move::Do));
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
            Move::Do(deed) => next.act(deed),
            Move::StandInLine => next.stand_in_line(),
            Move::LookAgain => next.look_again(),
            Move::Meet(mishap) => next.meet(mishap),
        }?;
        Some(next)
    }

    fn broken_since(&self, before: &Self) -> Option<&'static str> {
        self.guarantee_broken_since(before)
    }
}

impl World {
    fn turn(&self) -> Observation {
        Observation::Turn {
            token: (self.transaction.attempts_made() + self.memory.forgotten_attempts).into(),
        }
    }

    fn claim(&mut self) -> Option<()> {
        (self.transaction.phase() == Phase::Active).then_some(())?;
        spend(&mut self.left.faults, self.is_leased)?;
        self.observe(&self.turn(), true)
    }

    /// Who releases a transaction may send it, too.
    fn wake(&mut self) -> Option<()> {
        let readiness =
            self.prerequisite.filter(|_| self.transaction.heeds_prerequisites()).map(Prerequisite::readiness);
        let token = (self.transaction.is_waiting() && !self.transaction.awaits_approval()).then_some(0);
        self.observe(&Observation::Woken { readiness, token }, token.is_some())
    }

    /// The fence makes every observation meet the latest version, however late it comes.
    pub fn observe(&mut self, observation: &Observation, has_lease: bool) -> Option<()> {
        self.observe_after(observation, has_lease, &[])
    }

    fn observe_after(
        &mut self,
        observation: &Observation,
        has_lease: bool,
        waits: &[(Obstacle, Span)],
    ) -> Option<()> {
        let decision = self.decide_after(self.now, observation, waits)?;
        self.was_in_doubt |= self.provider.has_namesake
            && decision.events.iter().any(|event| {
                matches!(
                    event,
                    Event::TakenOver { .. } | Event::Answered { class: Class::Unknown | Class::Accepted, .. }
                )
            });
        let is_read = matches!(observation, Observation::LookedUp(_) | Observation::ReadBack { .. });
        self.is_found_late |= is_read
            && !self.is_behind()
            && self.transaction.phase() == Phase::Held
            && decision.transaction.phase() == Phase::Active;
        if let Some(consent) = &mut self.consent {
            for event in &decision.events {
                let class = match event {
                    Event::Answered { class, late: false, .. } => *class,
                    Event::TakenOver { .. } => Class::Unknown,
                    _ => continue,
                };
                consent.is_resend |= class == Class::Unknown;
                consent.is_resend_approved &= class == Class::NotSent;
            }
        }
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

    fn act(&mut self, deed: Deed) -> Option<()> {
        // An operator tells the truth about what is there now, and cannot see what is still running.
        (!deed.is(What::ConfirmAbsent) || self.provider.resources.is_empty()).then_some(())?;
        (deed.new_times().is_none() || self.prerequisite.is_some()).then_some(())?;
        spend(&mut self.left.actions, true)?;
        self.observe(&deed.observation(self.now), false)?;
        let is_earlier = deed.new_times().is_some_and(|to| to.send_after < self.schedule().send_after);
        self.moved = deed.new_times().or(self.moved);
        // A lost commit takes the revision with it.
        self.is_replaced |= deed == Deed::Replace && !self.memory.is_at_stake();
        self.is_found_late &= !deed.is(What::Retry);
        self.memory.was_cancelled |= self.memory.is_at_stake() && self.transaction.cancel_requested();
        if let Some(consent) = &mut self.consent {
            consent.is_approved &= !is_earlier;
            consent.is_approved |= deed == Deed::Resolve(Who::Operator, What::Approve);
            consent.is_resend_approved |= deed.is_operators_retry();
        }
        Some(())
    }

    fn stand_in_line(&mut self) -> Option<()> {
        (!self.is_leased && self.transaction.phase() == Phase::Active && !self.transaction.is_waiting())
            .then_some(())?;
        spend(&mut self.left.delays, true)?;
        let time = Span::millis(LONGEST_DELAY);
        self.advance(time)?;
        self.observe_after(&Observation::Tick, false, &[(Obstacle::Rate, time)])
    }

    /// Whoever makes a late look has no lease.
    fn look_again(&mut self) -> Option<()> {
        let command = self.situated(self.now, |at| late_look(&self.transaction, at))?;
        self.observe(&Observation::Woken { readiness: None, token: None }, false)?;
        self.workers.push(Worker::Performing(command, self.setup));
        Some(())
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
            Command::Rest
                if let Some(time) =
                    self.transaction.wake_time(Default::default()).filter(|time| *time > self.now) =>
            {
                time
            }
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
                Observation::Identified(Ok(Some(secret.owner().into())))
            }
            Report::Scan(scan) => Observation::LookedUp(*scan),
            Report::Read(resource_id, is_intact) => Observation::ReadBack {
                resource_id,
                result: is_intact.map_or(ReadBack::Unavailable(Miss::default()), reading),
            },
        };
        self.observe(&observation, has_lease)
    }
}

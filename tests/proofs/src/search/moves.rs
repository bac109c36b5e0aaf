//! Everything that can happen next.

use pubtx_contract::{Answer, Class, Millis, Miss, ReadBack, Scan};
use pubtx_machine::{Action, Command, Observation, Phase};

use super::world::{BOUNDS, LONGEST_DELAY, Report, Request, Resource, Worker, World};
use crate::Kind;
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
    Delay(Millis),
    ExpireContract,
    ChangeContract,
    Cancel,
    Retry,
    Recheck,
    Bind(usize),
    ConfirmAbsent,
    Close,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fate {
    Answered,
    ResponseLost,
    RequestLost,
    StillRunning,
    NoId,
    NeverSaved,
    Mangled,
    Refused(Class),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Sight {
    Fresh,
    Lagging,
    Failed,
}

const FATES: [Fate; 11] = [
    Fate::Answered,
    Fate::ResponseLost,
    Fate::RequestLost,
    Fate::StillRunning,
    Fate::NoId,
    Fate::NeverSaved,
    Fate::Mangled,
    Fate::Refused(Class::NotSent),
    Fate::Refused(Class::Throttled),
    Fate::Refused(Class::Rejected),
    Fate::Refused(Class::Unauthorized),
];

fn spend(left: &mut u8, is_due: bool) -> Option<()> {
    *left = left.checked_sub(is_due.into())?;
    Some(())
}

impl World {
    /// Candidates, some of which `after` finds impossible.
    pub fn moves(&self) -> Vec<Move> {
        let mut moves = vec![Move::Claim, Move::Wait];
        for (worker, doing) in self.workers.iter().enumerate() {
            match doing {
                Worker::Performing(Command::Send { .. }, _) => {
                    moves.extend(FATES.map(|fate| Move::Send { worker, fate }))
                }
                Worker::Performing(..) => moves.extend(
                    [Sight::Fresh, Sight::Lagging, Sight::Failed].map(|sight| Move::Read { worker, sight }),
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
        if self.left.delays > 0 {
            moves.extend((1..=LONGEST_DELAY).map(Move::Delay));
        }
        if self.left.faults > 0 {
            moves.extend([Move::ExpireContract, Move::ChangeContract]);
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

    pub fn after(&self, step: &Move) -> Option<Self> {
        let mut next = self.clone();
        match *step {
            Move::Claim => next.claim(),
            Move::Send { worker, fate } => next.send(worker, fate),
            Move::Read { worker, sight } => next.read(worker, sight),
            Move::Report { worker } => next.report(worker),
            Move::Crash { worker } => spend(&mut next.left.faults, true).map(|()| drop(next.dismiss(worker))),
            Move::LateCommit { request } => {
                let request = next.provider.running.remove(request);
                next.commit(&request, true).map(drop)
            }
            Move::LateFailure { request } => {
                next.provider.running.remove(request);
                Some(())
            }
            Move::Wait => next.wait(),
            Move::Delay(time) => spend(&mut next.left.delays, true).and_then(|()| next.advance(time)),
            Move::ExpireContract => spend(&mut next.left.faults, true).map(|()| next.is_expired = true),
            Move::ChangeContract => spend(&mut next.left.faults, true).map(|()| next.revision ^= 1),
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

    fn turn(&self) -> Observation {
        Observation::Turn { token: self.transaction.attempts.len() as u64 }
    }

    fn claim(&mut self) -> Option<()> {
        (self.transaction.phase() == Phase::Active).then_some(())?;
        spend(&mut self.left.faults, self.is_leased)?;
        self.observe(&self.turn(), true)
    }

    /// The fence makes every observation meet the latest version, however late it comes.
    fn observe(&mut self, observation: &Observation, has_lease: bool) -> Option<()> {
        let decision = self.decide_at(self.now, observation)?;
        self.transaction = decision.transaction;
        if has_lease {
            self.is_leased = !matches!(decision.command, Command::Wait { .. } | Command::Rest);
            if self.is_leased {
                self.workers.insert(0, Worker::Performing(decision.command, self.revision));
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
            // An operator may come before or after the last attempt has settled.
            Command::Rest if self.left.actions > 0 => {
                self.transaction.attempts.last()?.deadline + BOUNDS.settle + 1
            }
            _ => return None,
        };
        (self.now < until).then(|| self.advance(1))?
    }

    /// A request that is still running has to land or fail within its bound.
    fn advance(&mut self, time: Millis) -> Option<()> {
        self.now += time;
        self.provider.running.iter().all(|request| self.now < request.lands_by).then_some(())
    }

    fn send(&mut self, worker: usize, fate: Fate) -> Option<()> {
        let Worker::Performing(Command::Send { token, deadline }, revision) = self.workers[worker] else {
            return None;
        };
        let is_unsent = fate == Fate::Refused(Class::NotSent);
        (self.now < deadline || is_unsent).then_some(())?;
        spend(&mut self.left.faults, fate != Fate::Answered && self.now < deadline)?;
        if !is_unsent {
            self.provider.received += 1;
            if !self.provider.keys.contains(&revision) {
                self.provider.keys.push(revision);
            }
        }
        let request = Request { token, revision, received_at: self.now, lands_by: deadline + BOUNDS.settle };
        let unknown = Answer::default();
        let answer = match fate {
            Fate::Answered | Fate::Mangled => self.commit(&request, fate == Fate::Answered)?,
            Fate::ResponseLost => self.commit(&request, true).map(|_| unknown)?,
            Fate::RequestLost => unknown,
            Fate::StillRunning => {
                self.provider.running.push(request);
                unknown
            }
            Fate::NoId => Answer { resource_id: None, ..self.commit(&request, true)? },
            Fate::NeverSaved => Answer { class: Class::Accepted, resource_id: Some("9".into()), ..unknown },
            Fate::Refused(class) => Answer { class, ..unknown },
        };
        self.workers[worker] = Worker::Reporting(Report::Answer(token, answer));
        Some(())
    }

    /// The provider forgets a key the moment that its window ends.
    fn commit(&mut self, request: &Request, is_intact: bool) -> Option<Answer> {
        let (kind, now, resources) = (self.kind, self.now, &mut self.provider.resources);
        if kind == Kind::UniqueName && !resources.is_empty() {
            return Some(Answer { class: Class::Exists, ..Answer::default() });
        }
        let is_replay = |first: &Resource| {
            let is_seen = kind != Kind::RacyKey || first.stored_at < request.received_at;
            kind.has_key()
                && first.revision == request.revision
                && is_seen
                && now < first.received_at + BOUNDS.window
        };
        let id = resources.iter().position(is_replay).unwrap_or_else(|| {
            resources.push(Resource {
                stored_at: now,
                received_at: request.received_at,
                revision: request.revision,
                is_intact,
            });
            resources.len() - 1
        });
        Some(Answer { class: Class::Accepted, resource_id: Some(id.to_string()), ..Answer::default() })
    }

    fn read(&mut self, worker: usize, sight: Sight) -> Option<()> {
        let Worker::Performing(command, revision) = &self.workers[worker] else { return None };
        spend(&mut self.left.faults, sight == Sight::Failed)?;
        let (now, resources) = (self.now, &self.provider.resources);
        let is_shown = |resource: &Resource| {
            sight == Sight::Fresh || (sight == Sight::Lagging && resource.stored_at + BOUNDS.lag < now)
        };
        let report = match command {
            Command::ReadBack { resource_id } => {
                let resource =
                    resources.get(resource_id.parse::<usize>().ok()?).filter(|resource| is_shown(resource));
                self.provider.was_read |= resource.is_some();
                Report::Read(resource_id.clone(), resource.map(|resource| resource.is_intact))
            }
            _ => {
                let shown = || resources.iter().enumerate().filter(|(_, resource)| is_shown(resource));
                let ours: Vec<_> = shown()
                    .filter(|(_, resource)| resource.revision == *revision)
                    .map(|(id, _)| id.to_string())
                    .collect();
                let name_taken = self.kind == Kind::UniqueName && ours.is_empty() && shown().next().is_some();
                Report::Scan(Scan {
                    began: now,
                    ours,
                    name_taken,
                    foreign_marker: false,
                    incomplete: (sight == Sight::Failed).then(Miss::default),
                })
            }
        };
        self.workers[worker] = Worker::Reporting(report);
        Some(())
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
            Report::Scan(scan) => Observation::LookedUp(scan),
            Report::Read(resource_id, is_intact) => Observation::ReadBack {
                resource_id,
                result: is_intact.map_or(ReadBack::Unavailable(Miss::default()), reading),
            },
        };
        self.observe(&observation, has_lease)
    }
}

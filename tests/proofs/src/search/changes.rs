//! Two changes of one resource, behind a subject whose first request may still be running (G9).

use std::fmt;

use pubtx_contract::{Answer, ChangeKind, Class, Contract, Gone, Miss, ReadBack, Scan, Span, Time};
use pubtx_machine::{
    Budget, Command, Decision, Effect, HoldKind, Observation, Phase, Prerequisites, Schedule, Start, State,
    Transaction, accept, decide, turn,
};

use super::deeds::{Deed, What, Who};
use super::moves::spend;
use super::world::{BOUNDS, BUDGET, START, situation};
use super::{Allowance, Model};
use crate::Kind;
use crate::kinds::{Shown, reading, reading_of_change};

/// What each of the two changes is to leave. The subject left `Ours(0)`.
pub(super) const PLANS: [[Holding; 2]; 5] = [
    [Holding::Ours(1), Holding::Ours(2)],
    [Holding::Ours(1), Holding::Ours(0)],
    [Holding::Ours(1), Holding::Nothing],
    [Holding::Nothing, Holding::Ours(1)],
    [Holding::Nothing, Holding::Nothing],
];

/// What the provider has under the subject's id.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(super) enum Holding {
    Ours(u8),
    Nothing,
    Anothers,
}

#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct Plan {
    pub wanted: [Holding; 2],
    pub declares_settle: bool,
    pub declares_lag: bool,
    pub subject: Subject,
}

/// A late one was verified by a resend, while its first request went on.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(super) enum Subject {
    Prompt,
    LateUnderKey,
    LateUnderName,
}

#[derive(Clone, Hash)]
pub(super) struct Line {
    plan: Plan,
    left: Allowance,
    now: Time,
    subject: Transaction,
    changes: [Transaction; 2],
    workers: Vec<Worker>,
    held: Holding,
    /// What a cache may still show, and until when that was true.
    cached: Option<(Holding, Time)>,
    running: Vec<Request>,
    has_landed: [bool; 2],
    /// An operator has lifted a judgement by its id, after which the order of changes is their word.
    is_judged: bool,
    has_operator_acted: bool,
    broken: Option<&'static str>,
}

#[derive(Clone, Hash)]
struct Worker {
    change: usize,
    has_lease: bool,
    doing: Doing,
}

#[derive(Clone, Hash)]
enum Doing {
    Command(Command),
    Answered(u64, Class),
    Read(Option<Shown>, Span, Time),
}

#[derive(Clone, Copy, Hash)]
struct Request {
    /// `None` for the subject's.
    change: Option<usize>,
    token: u64,
    lands_by: Time,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Sight {
    Fresh,
    Failed,
    Cached,
    /// From a replica that trails, and does not say so.
    Lagging,
    /// A 404 for a credential that has lost its access.
    Hidden,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Landing {
    Now,
    Later,
    Never,
}

const FATES: [(Class, Landing); 8] = [
    (Class::Accepted, Landing::Now),
    (Class::Accepted, Landing::Later),
    (Class::Unknown, Landing::Now),
    (Class::Unknown, Landing::Later),
    (Class::Unknown, Landing::Never),
    (Class::NotSent, Landing::Never),
    (Class::Throttled, Landing::Never),
    (Class::Rejected, Landing::Never),
];

#[derive(Clone, Copy, Debug)]
pub(super) enum Move {
    Wake(usize),
    Claim(usize),
    Read(usize, Sight),
    Send(usize, Class, Landing),
    Report(usize),
    Crash(usize),
    Land(usize),
    Drop(usize),
    Wait,
    Delay(Span),
    /// Someone removes the resource, and its id goes to another.
    ReuseId,
    Do(usize, Deed),
}

impl Line {
    pub fn new(plan: Plan, left: Allowance) -> Self {
        let kind = if plan.subject == Subject::LateUnderName { Kind::UniqueName } else { Kind::Key };
        let settle = plan.declares_settle.then_some(BOUNDS.settle);
        let (contract, is_late) =
            (Contract { settle, ..kind.contract(BOUNDS, "key", 0, None) }, plan.subject != Subject::Prompt);
        let (mut now, mut running) = (START, Vec::new());
        let after = |before: &Transaction, now, observation| {
            let decided = decide(before, &observation, &situation(now, &contract));
            decided.map_or_else(|_| before.clone(), |decision| decision.transaction)
        };
        let answered = |token, class| Observation::Answered {
            token,
            answer: Answer {
                class,
                resource_id: (class == Class::Accepted).then(|| "0".into()),
                ..Answer::default()
            },
        };
        let start = Start { token: Some(0), ..Start::plain(BUDGET) };
        let mut subject = accept(start, &situation(now, &contract)).transaction;
        if is_late {
            subject = after(&subject, now, answered(0, Class::Unknown));
            running.push(Request { change: None, token: 0, lands_by: lands_by(plan, now) });
            now = now + Span::TICK;
            if kind.has_lookup() {
                subject = after(&subject, now, Observation::LookedUp(Scan { began: now, ..Scan::default() }));
            }
            subject = after(&subject, now, Observation::Turn { token: 1 });
        }
        subject = after(&subject, now, answered(is_late.into(), Class::Accepted));
        subject =
            after(&subject, now, Observation::ReadBack { resource_id: "0".into(), result: reading(true) });
        let changes = plan.wanted.map(|wanted| {
            let kind = if wanted == Holding::Nothing { ChangeKind::Withdraw } else { ChangeKind::Amend };
            let budget = Budget { max_sends: 2, max_reads: 4, ..BUDGET };
            let start =
                Start { prerequisites: Prerequisites::Recorded, change: Some(kind), ..Start::plain(budget) };
            accept(start, &situation(now, &contract)).transaction
        });
        let broken = (!subject.is_published()).then_some("the search's own subject, which is not published");
        let (workers, held, has_landed) = (Vec::new(), Holding::Ours(0), [false; 2]);
        Self {
            plan,
            left,
            now,
            subject,
            changes,
            workers,
            held,
            cached: Some((Holding::Nothing, now)),
            running,
            has_landed,
            is_judged: false,
            has_operator_acted: false,
            broken,
        }
    }

    fn decide(&self, change: usize, observation: &Observation) -> Option<Decision> {
        let settle = self.plan.declares_settle.then_some(BOUNDS.settle);
        let (read_lag, frees_name) =
            (self.plan.declares_lag.then_some(BOUNDS.lag), self.plan.wanted[change] == Holding::Nothing);
        let contract = Contract { settle, read_lag, frees_name, ..Kind::change_contract(BOUNDS, "change") };
        decide(&self.changes[change], observation, &situation(self.now, &contract)).ok()
    }

    fn is_leased(&self, change: usize) -> bool {
        self.workers.iter().any(|worker| worker.change == change && worker.has_lease)
    }

    fn token(&self, change: usize) -> u64 {
        self.changes[change].attempts_made().into()
    }

    fn observe(&mut self, change: usize, observation: &Observation, has_lease: bool) -> Option<()> {
        let Decision { transaction, command, .. } = self.decide(change, observation)?;
        self.changes[change] = transaction;
        if has_lease || command == Command::Rest {
            self.workers
                .iter_mut()
                .filter(|worker| worker.change == change)
                .for_each(|worker| worker.has_lease = false);
        }
        if has_lease && !matches!(command, Command::Wait { .. } | Command::Rest) {
            self.workers.push(Worker { change, has_lease, doing: Doing::Command(command) });
        }
        Some(())
    }

    fn wake(&mut self, change: usize) -> Option<()> {
        let transaction = &self.changes[change];
        transaction.is_waiting().then_some(())?;
        let earlier = self.changes[..change].iter().map(|earlier| ("earlier", Some(earlier)));
        let readiness = transaction.awaits_prerequisites().then(|| turn(Vec::new(), &self.subject, earlier));
        self.observe(change, &Observation::Woken { readiness, token: Some(0) }, true)
    }

    fn read(&mut self, worker: usize, sight: Sight) -> Option<()> {
        spend(&mut self.left.faults, sight != Sight::Fresh)?;
        let wanted = self.plan.wanted[self.workers[worker].change];
        let show = |held| match held {
            Holding::Nothing => Shown::Gone(Gone::Witnessed),
            Holding::Anothers => Shown::Anothers,
            ours => Shown::Ours { is_as_wanted: ours == wanted },
        };
        let (shown, age) = match sight {
            Sight::Fresh => (Some(show(self.held)), Span::ZERO),
            Sight::Failed => (None, Span::ZERO),
            Sight::Hidden => (Some(Shown::Gone(Gone::Unwitnessed)), Span::ZERO),
            Sight::Lagging => {
                let change = &self.changes[self.workers[worker].change];
                let (held, until) = self.cached?;
                // The provider's answer to the change is taken to back a read, and with no declared lag so is a person.
                let is_refused =
                    change.attempts().iter().any(|attempt| attempt.class() == Some(Class::Rejected));
                let may_lag = change.effect() != Effect::Reported
                    && match self.plan.declares_lag {
                        true => self.now < until + BOUNDS.lag,
                        false => !is_refused && !self.has_operator_acted,
                    };
                may_lag.then_some((Some(show(held)), Span::ZERO))?
            }
            Sight::Cached => {
                self.cached.map(|(held, until)| (Some(show(held)), self.now - until + Span::TICK))?
            }
        };
        self.workers[worker].doing = Doing::Read(shown, age, self.now);
        Some(())
    }

    fn send(&mut self, worker: usize, class: Class, landing: Landing) -> Option<()> {
        let Worker { change, doing: Doing::Command(Command::Send { token, deadline }), .. } =
            self.workers[worker]
        else {
            return None;
        };
        // With no witness, the provider's word that it has removed something is taken.
        let is_put_off = (class, landing) == (Class::Accepted, Landing::Later);
        (!is_put_off || self.plan.wanted[change] != Holding::Nothing).then_some(())?;
        (self.now < deadline || class == Class::NotSent).then_some(())?;
        spend(&mut self.left.faults, (class, landing) != FATES[0] && self.now < deadline)?;
        match landing {
            Landing::Now => self.land(Some(change)),
            Landing::Later => self.running.push(Request {
                change: Some(change),
                token,
                lands_by: lands_by(self.plan, deadline),
            }),
            Landing::Never => {}
        }
        self.workers[worker].doing = Doing::Answered(token, class);
        Some(())
    }

    /// The subject's create makes the resource anew only once its name is free. An amendment of nothing makes nothing.
    fn land(&mut self, change: Option<usize>) {
        let is_name_free = self.plan.subject == Subject::LateUnderName && self.held == Holding::Nothing;
        if change.is_none() && !self.plan.declares_settle && !is_name_free {
            return;
        }
        let later = &self.changes[change.map_or(0, |change| change + 1)..];
        if !self.is_judged && later.iter().any(|later| later.attempts_made() > 0 || later.is_published()) {
            self.broken = Some("G9: a request landed after a later change had gone ahead");
        }
        let Some(change) = change else { return };
        self.has_landed[change] = true;
        match self.held {
            Holding::Anothers => self.broken = Some("G9: it touched another's resource"),
            Holding::Ours(_) => self.hold(self.plan.wanted[change]),
            Holding::Nothing => {}
        }
    }

    fn hold(&mut self, held: Holding) {
        if held != self.held {
            self.cached = Some((std::mem::replace(&mut self.held, held), self.now));
        }
    }

    fn report(&mut self, worker: usize) -> Option<()> {
        let Worker { change, has_lease, doing } = self.workers.remove(worker);
        let observation = match doing {
            Doing::Command(_) => return None,
            Doing::Answered(token, class) => {
                let latest = lands_by(self.plan, self.now);
                let own = self
                    .running
                    .iter_mut()
                    .filter(|request| (request.change, request.token) == (Some(change), token));
                own.for_each(|request| request.lands_by = request.lands_by.min(latest));
                Observation::Answered { token, answer: Answer { class, ..Answer::default() } }
            }
            Doing::Read(shown, age, began) => Observation::Inspected {
                result: shown
                    .map_or(ReadBack::Unavailable(Miss::default()), |shown| reading_of_change(shown, age)),
                began,
                token: has_lease.then(|| self.token(change)),
            },
        };
        self.observe(change, &observation, has_lease)
    }

    /// Time passes for free only when no holder of a lease has anything to do.
    fn wait(&mut self) -> Option<()> {
        (!self.workers.iter().any(|worker| worker.has_lease)).then_some(())?;
        let change = self.changes.iter().position(|change| change.phase() != Phase::Final)?;
        let until = match self.decide(change, &Observation::Tick)?.command {
            Command::Wait { until } => until,
            _ => self.changes[change].wake_time(Schedule::default())?,
        };
        (self.now < until).then(|| self.advance(Span::TICK))?
    }

    fn advance(&mut self, time: Span) -> Option<()> {
        self.now = self.now + time;
        self.running.iter().all(|request| self.now < request.lands_by).then_some(())
    }

    fn act(&mut self, change: usize, deed: Deed) -> Option<()> {
        // An operator tells the truth about what is there now, and cannot see what is still running.
        (!deed.is(What::ConfirmAbsent) || !self.has_landed[change]).then_some(())?;
        // With no settle, nothing tells them when a request is over, and their word alone clears the effect.
        let is_running = self.running.iter().any(|request| request.change == Some(change));
        (!deed.is(What::ConfirmAbsent) || self.plan.declares_settle || !is_running).then_some(())?;
        spend(&mut self.left.actions, true)?;
        self.has_operator_acted = true;
        let is_judgement =
            self.changes[change].held_for().is_some_and(|cause| cause.kind() == HoldKind::Judgement);
        self.is_judged |=
            is_judgement && matches!(deed, Deed::Resolve(Who::Operator | Who::Submitter, What::Retry));
        self.observe(change, &deed.observation(self.now), false)
    }
}

fn lands_by(plan: Plan, end: Time) -> Time {
    if plan.declares_settle { end + BOUNDS.settle } else { Time::NEVER }
}

impl Model for Line {
    type Move = Move;

    fn moves(&self) -> Vec<Move> {
        let mut moves = vec![Move::Wait, Move::ReuseId];
        for change in (0..2).filter(|change| self.changes[*change].phase() != Phase::Final) {
            moves.extend([Move::Wake(change), Move::Claim(change)]);
            if self.left.actions > 0 {
                moves.extend(Deed::all().map(|deed| Move::Do(change, deed)));
            }
        }
        for (index, worker) in self.workers.iter().enumerate() {
            match worker.doing {
                Doing::Command(Command::Send { .. }) => {
                    moves.extend(FATES.map(|(class, landing)| Move::Send(index, class, landing)))
                }
                Doing::Command(_) => moves.extend(
                    [Sight::Fresh, Sight::Failed, Sight::Cached, Sight::Lagging, Sight::Hidden]
                        .map(|sight| Move::Read(index, sight)),
                ),
                _ => moves.push(Move::Report(index)),
            }
            moves.push(Move::Crash(index));
        }
        moves.extend((0..self.running.len()).flat_map(|request| [Move::Land(request), Move::Drop(request)]));
        if self.left.delays > 0 && self.changes[1].phase() != Phase::Final {
            moves.extend([1, 2, 3, 5, 15].map(Span::millis).map(Move::Delay));
        }
        moves
    }

    fn after(&self, step: &Move) -> Option<Self> {
        let mut next = self.clone();
        match *step {
            Move::Wake(change) => next.wake(change),
            Move::Claim(change) => {
                (self.changes[change].phase() == Phase::Active && !self.changes[change].is_waiting())
                    .then_some(())?;
                spend(&mut next.left.faults, self.is_leased(change))?;
                next.observe(change, &Observation::Turn { token: self.token(change) }, true)
            }
            Move::Read(worker, sight) => next.read(worker, sight),
            Move::Send(worker, class, landing) => next.send(worker, class, landing),
            Move::Report(worker) => next.report(worker),
            Move::Crash(worker) => {
                spend(&mut next.left.faults, true).map(|()| drop(next.workers.remove(worker)))
            }
            Move::Land(request) | Move::Drop(request) => {
                let request = next.running.remove(request);
                if matches!(step, Move::Land(_)) {
                    next.land(request.change);
                }
                Some(())
            }
            Move::Wait => next.wait(),
            Move::Delay(time) => spend(&mut next.left.delays, true).and_then(|()| next.advance(time)),
            // Between a read and its send, only a conditional request could guard against this.
            Move::ReuseId => {
                (self.workers.is_empty() && self.running.is_empty()).then_some(())?;
                (next.held, next.cached) = (Holding::Anothers, None);
                spend(&mut next.left.faults, true)
            }
            Move::Do(change, deed) => next.act(change, deed),
        }?;
        Some(next)
    }

    fn broken_since(&self, before: &Self) -> Option<&'static str> {
        let of_change = |index: usize| {
            let (change, earlier) = (&self.changes[index], &before.changes[index]);
            let is_newly_verified = change.state() == State::Verified && earlier.state() != State::Verified;
            // A withdrawal that was accepted has removed ours, whatever has the id since.
            let is_done = self.held == self.plan.wanted[index]
                || (self.held == Holding::Anothers && self.plan.wanted[index] == Holding::Nothing);
            let may_land =
                self.has_landed[index] || self.running.iter().any(|request| request.change == Some(index));
            let will_wake = change.blocker().is_some() || change.wake_time(Schedule::default()).is_some();
            [
                (
                    !is_newly_verified || is_done || self.is_judged,
                    "G9: VERIFIED, and the provider holds something else",
                ),
                (
                    change.effect() != Effect::None || !may_land,
                    "G3: it claims no effect, but an attempt took effect or still may",
                ),
                (!change.is_waiting() || will_wake, "G4: it waits, and nothing would wake it"),
                (change.sends_used() <= change.budget().max_sends, "G4: it outlives its budget"),
            ]
            .into_iter()
            .find_map(|(holds, broken)| (!holds).then_some(broken))
        };
        self.broken.or_else(|| (0..2).find_map(of_change))
    }
}

impl fmt::Display for Line {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (time, whys) = ((self.now - START).as_millis(), self.changes.each_ref().map(Transaction::why));
        write!(
            formatter,
            "t={time:<3}{whys:?}; the provider holds {:?} and runs {}",
            self.held,
            self.running.len()
        )
    }
}

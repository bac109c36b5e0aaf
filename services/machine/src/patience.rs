//! How long pubtx keeps at a transaction: what a wait costs, when reads stop, and when a hold is looked for again.

use minicbor::{Decode, Encode};
use pubtx_contract::{Search, SecretOwner, Span, Time};

use crate::draft::Draft;
use crate::next::Planner;
use crate::stage::{Stage, Work};
use crate::{Activity, Cause, Command, Effect, Event, Situation, Transaction};

/// A late look, and the read-back of what it finds.
const READS_FOR_LATE_LOOK: u32 = 2;

#[derive(Clone, Copy, Debug)]
pub struct Patience {
    /// How long reads go on after the last moment at which one was likely to find something.
    pub after_last_chance: Span,
    /// The waits before each look for a held transaction.
    pub late_looks: &'static [Span],
}

impl Patience {
    pub const USUAL: Self = Self {
        after_last_chance: Span::minutes(1),
        late_looks: &[Span::minutes(5), Span::minutes(25), Span::minutes(150), Span::minutes(1200)],
    };
}

/// What a wait is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(index_only)]
pub enum Obstacle {
    #[n(0)]
    Backoff,
    /// The provider's `settle` and `lag`.
    #[n(1)]
    Settling,
    #[n(2)]
    OwnRetryAfter,
    /// One that another request of the account was given.
    #[n(3)]
    AccountsRetryAfter,
    #[n(4)]
    Breaker,
    #[n(5)]
    Pause,
    /// The pace to which the provider's rate-limit answers have slowed the account.
    #[n(6)]
    Pace,
    #[n(7)]
    Concurrency,
    #[n(8)]
    Rate,
    #[n(9)]
    CreateRate,
    /// These three are over all of a provider's accounts.
    #[n(10)]
    TotalConcurrency,
    #[n(11)]
    TotalRate,
    #[n(12)]
    TotalCreateRate,
}

impl Obstacle {
    /// Whether it is a limit that work flows through, so that waiting for it spends no deadline.
    pub fn is_limit(self) -> bool {
        self >= Self::Concurrency
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub(crate) struct LateLook {
    #[n(0)]
    made: u8,
    /// `None` after the last.
    #[n(1)]
    pub next: Option<Time>,
}

impl Transaction {
    /// From when it has waited for nothing but its account's capacity, given when it was queued.
    pub fn ready_at(&self, queued_at: Time) -> Time {
        let backoff = self.work().map_or(Time::EPOCH, |work| match work.activity {
            Activity::NoEffect | Activity::ReplayByKey | Activity::ResendByName => work.sends.next,
            _ => work.reads.next,
        });
        queued_at.max(backoff).max(self.allowance.quiet_until)
    }

    /// Why the transaction's next step has to wait until `time`.
    pub(crate) fn obstacle_until(&self, time: Time) -> Option<Obstacle> {
        let work = self.work()?;
        Some(if time == self.allowance.quiet_until {
            Obstacle::OwnRetryAfter
        } else if time <= work.sends.next.max(work.reads.next) {
            Obstacle::Backoff
        } else {
            Obstacle::Settling
        })
    }
}

/// The read to make for a held transaction whose late look is due. Its result goes to [`decide`](crate::decide).
pub fn late_look(transaction: &Transaction, situation: &Situation<'_>) -> Option<Command> {
    transaction.late_look?.next.filter(|time| *time <= situation.now)?;
    let mut draft = Draft::new(transaction.clone(), situation);
    let contract = draft.contract_of_bound_account().ok().filter(|_| draft.could_still_be_found())?;
    Some(match transaction.resource_id() {
        _ if contract.secret_owner == SecretOwner::Unchecked => Command::Identify,
        Some(id) => Command::ReadBack { resource_id: id.to_owned() },
        None => Command::LookUp(Search {
            since: draft.earliest_effect(),
            not_before: situation.now,
            ..Search::default()
        }),
    })
}

impl Planner<'_> {
    /// When the next read is due. `None` once one has found nothing, long enough after `last_chance`.
    pub fn hopeful_read(&self, last_chance: Time) -> Option<Time> {
        let (reads, end) = (self.work.reads, last_chance + self.draft.at.patience.after_last_chance);
        match reads.answered {
            Some((_, latest)) if latest >= end => None,
            Some(_) => Some(reads.next.min(end)),
            None => Some(reads.next),
        }
    }

    /// The same for a resource that the provider has reported, and so should show soon after the first read.
    pub fn hopeful_read_back(&self) -> Option<Time> {
        let first = self.work.reads.answered.map_or(Time::EPOCH, |(first, _)| first);
        self.hopeful_read(first.max(self.draft.listed_by()))
    }
}

impl Draft<'_> {
    /// Records the waits since it was due, and puts the deadline off by those in line.
    pub fn note_waits(&mut self) {
        if self.tx.work().is_none() {
            return;
        }
        for &(obstacle, time) in self.at.waits {
            self.events.push(Event::Waited { obstacle, time });
            if obstacle.is_limit() {
                self.tx.allowance.time_in_line = self.tx.allowance.time_in_line + time;
            }
        }
    }

    fn could_still_be_found(&self) -> bool {
        let (tx, Stage::Held(cause)) = (&self.tx, &self.tx.stage) else { return false };
        let has_lookup = self.at.contract.is_some_and(|contract| contract.lookup.is_some());
        let can_be_read = match tx.resource_id() {
            Some(_) => *cause == Cause::ReadBackUnavailable,
            None => has_lookup && tx.effect() != Effect::None && tx.duplicates().is_empty(),
        };
        can_be_read
            && tx.change.is_none()
            && !tx.allowance.has_own_reads
            && tx.reads_left() >= READS_FOR_LATE_LOOK
    }

    fn late_look_after(&self, made: u8) -> LateLook {
        LateLook {
            made,
            next: self.at.patience.late_looks.get(usize::from(made)).map(|wait| self.at.now + *wait),
        }
    }

    /// Runs last in every decision.
    pub fn schedule_late_look(&mut self) {
        self.tx.late_look =
            self.could_still_be_found().then(|| self.tx.late_look.unwrap_or(self.late_look_after(0)));
    }

    /// The look that is due is counted before it is made, so that only one replica makes it.
    pub fn begin_late_look(&mut self) {
        if let Some(LateLook { made, next: Some(time) }) = self.tx.late_look
            && time <= self.at.now
        {
            self.tx.late_look = Some(self.late_look_after(made + 1));
            self.events.push(Event::LookingAgain);
        }
    }

    /// A read has come back for a held transaction. What it has found is verified as in a RECHECK, which sends nothing.
    pub fn end_late_look(&mut self, has_found: bool) {
        if self.tx.late_look.is_none() {
            return;
        }
        if has_found {
            self.tx.stage = Stage::Active(Work { recheck: self.tx.recheck(), ..Work::new(Time::EPOCH) });
            self.tx.allowance.start_deadline(self.at.now);
        } else {
            self.tx.allowance.reads_used += 1;
        }
    }
}

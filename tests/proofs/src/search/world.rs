//! One transaction, those who work on it, and the provider; and what must always be true of them.

use std::fmt;

use pubtx_contract::{Answer, Backoff, Contract, Scan, SecretOwner, Span, Time};
use pubtx_machine::{
    Action, Budget, Command, Decision, Effect, LedgerAge, Observation, Obstacle, Patience, Phase,
    Prerequisites, Schedule, Situation, Start, State, Submitter, Transaction, accept, decide,
};

use super::deeds::{SUBMITTER, TAKEN};
use super::forgetting::Memory;
use super::gate::{Prerequisite, schedule};
use super::provider::{Content, NAMESAKE, Provider};
use super::{Allowance, Role};
use crate::Kind;
use crate::kinds::Bounds;

/// In ticks. A replay fits the window at first and not later; absence can be proven once or twice.
pub(super) const BOUNDS: Bounds = Bounds {
    timeout: Span::millis(2),
    settle: Span::millis(2),
    lag: Span::millis(1),
    window: Span::millis(9),
};
pub(super) const BUDGET: Budget = Budget { max_sends: 3, max_reads: 5, deadline: Span::millis(14) };
pub(super) const LONGEST_DELAY: i64 = 15;
/// Leaves room for a clock that is behind.
pub(super) const START: Time = Time::from_millis(100);
const PATIENCE: Patience = Patience { after_last_chance: Span::millis(1), late_looks: &[Span::millis(2)] };
const ACCOUNT: &str = "ours";

#[derive(Clone, Hash)]
pub(super) struct World {
    pub kind: Kind,
    pub left: Allowance,
    pub now: Time,
    pub transaction: Transaction,
    /// The first holds the lease, if `is_leased`. The others were taken over, and go on unaware.
    pub workers: Vec<Worker>,
    pub is_leased: bool,
    pub setup: Setup,
    /// The one whose owner the provider was last asked for.
    pub checked_secret: Secret,
    pub is_expired: bool,
    /// Some attempt has been in doubt, after which nothing can tell a namesake from ours.
    pub was_in_doubt: bool,
    pub provider: Provider,
    /// `None` for a transaction that stands alone.
    pub prerequisite: Option<Prerequisite>,
    /// `None` unless it is supervised.
    pub consent: Option<Consent>,
    /// A read has ended its hold, and nobody has given a RETRY since.
    pub is_found_late: bool,
    pub memory: Memory,
    /// The times that a move has been promised.
    pub moved: Option<Schedule>,
    pub is_replaced: bool,
}

/// What people have allowed so far.
#[derive(Clone, Copy, Default, Hash)]
pub(super) struct Consent {
    pub is_approved: bool,
    /// An attempt has been in doubt.
    pub is_resend: bool,
    /// An operator has given a RETRY since the last attempt that was sent.
    pub is_resend_approved: bool,
}

#[derive(Clone, Hash)]
pub(super) enum Worker {
    /// With the config that it prepared its request under.
    Performing(Command, Setup),
    Reporting(Report),
}

#[derive(Clone, Hash)]
pub(super) enum Report {
    Answer(u64, Answer),
    Identified(Secret),
    Scan(Box<Scan>),
    /// Whether it was intact, or `None` if it could not be read.
    Read(String, Option<bool>),
}

/// What the config says, as of some moment.
#[derive(Clone, Copy, Default, PartialEq, Hash)]
pub(super) struct Setup {
    /// Of the profile.
    pub revision: u64,
    pub secret: Secret,
    /// The account's name stands for another id.
    pub is_renamed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub(super) enum Secret {
    #[default]
    First,
    Second,
    Anothers,
}

impl Secret {
    pub fn owner(self) -> &'static str {
        if self == Self::Anothers { "another" } else { ACCOUNT }
    }
}

impl World {
    pub fn new(kind: Kind, role: Role, left: Allowance) -> Self {
        let contract = kind.contract(BOUNDS, "key", 0, None);
        let (prerequisites, schedule) = match role {
            Role::Alone | Role::Forgotten | Role::Rerun | Role::EditedRerun => {
                (Prerequisites::None, Schedule::default())
            }
            Role::Step | Role::Supervised => (Prerequisites::Recorded, schedule()),
        };
        let earlier_run = match role {
            Role::Rerun => Some(Content::Intact),
            Role::EditedRerun => Some(Content::Earlier),
            _ => None,
        };
        let age = if earlier_run.is_some() { LedgerAge::Young } else { LedgerAge::Old };
        let at = Situation {
            schedule,
            ledger_age: age,
            needs_approval: role == Role::Supervised,
            ..situation(START, &contract)
        };
        let transaction = accept(Start { prerequisites, ..Start::plain(BUDGET) }, &at).transaction;
        Self {
            kind,
            left,
            now: START,
            transaction,
            workers: Vec::new(),
            is_leased: false,
            setup: Setup::default(),
            checked_secret: Secret::First,
            is_expired: false,
            was_in_doubt: false,
            provider: earlier_run.map(Provider::after_earlier_run).unwrap_or_default(),
            memory: Memory::new(role == Role::Forgotten, age),
            prerequisite: matches!(role, Role::Step | Role::Supervised).then_some(Prerequisite::Unfinished),
            consent: (role == Role::Supervised).then(Consent::default),
            is_found_late: false,
            moved: None,
            is_replaced: false,
        }
    }

    pub fn schedule(&self) -> Schedule {
        self.moved.unwrap_or(self.first_schedule())
    }

    fn first_schedule(&self) -> Schedule {
        self.prerequisite.map(|_| schedule()).unwrap_or_default()
    }

    pub fn decide_at(&self, now: Time, observation: &Observation) -> Option<Decision> {
        self.decide_after(now, observation, &[])
    }

    pub fn decide_after(
        &self,
        now: Time,
        observation: &Observation,
        waits: &[(Obstacle, Span)],
    ) -> Option<Decision> {
        let is_resource_taken = matches!(observation,
            Observation::Resolve { action: Action::Bind { resource_id }, .. } if *resource_id == TAKEN.to_string());
        self.situated(now, |at| {
            decide(&self.transaction, observation, &Situation { is_resource_taken, waits, ..*at }).ok()
        })
    }

    pub fn situated<T>(&self, now: Time, ask: impl FnOnce(&Situation<'_>) -> T) -> T {
        let Setup { revision, secret, is_renamed } = self.setup;
        let is_checked = secret == self.checked_secret;
        let contract = Contract {
            credential: secret as u64,
            secret_owner: if is_checked {
                SecretOwner::Account(secret.owner().into())
            } else {
                SecretOwner::Unchecked
            },
            ..self.kind.contract(BOUNDS, "key", revision, self.is_expired.then_some(Time::EPOCH))
        };
        let current_account = Some(if is_renamed { "another" } else { ACCOUNT });
        let is_supervised = self.consent.is_some();
        ask(&Situation {
            current_account,
            schedule: self.first_schedule(),
            needs_approval: is_supervised,
            manual_resend: is_supervised,
            restore: self.memory.restore,
            ledger_age: self.memory.age,
            ..situation(now, &contract)
        })
    }

    pub fn guarantee_broken_since(&self, before: &Self) -> Option<&'static str> {
        let (transaction, provider) = (&self.transaction, &self.provider);
        let can_still_send = |worker: &Worker| matches!(worker, Worker::Performing(Command::Send { deadline, .. }, _) if self.now < *deadline);
        let is_untouched = provider.resources.is_empty()
            && provider.running.is_empty()
            && !self.workers.iter().any(can_still_send);
        let claims_no_effect = transaction.effect() == Effect::None
            || matches!(transaction.state(), State::Failed | State::Cancelled | State::Deferred);
        let bound =
            transaction.resource_id().and_then(|id| provider.resources.get(id.parse::<usize>().ok()?));
        let is_at_rest_in_time = || {
            self.decide_at(self.now + BUDGET.deadline, &Observation::Tick)
                .is_some_and(|decision| decision.command == Command::Rest)
        };
        let is_in_budget = transaction.sends_used() <= transaction.budget().max_sends
            && transaction.reads_used() <= transaction.budget().max_reads;
        let is_sent_anew = transaction.attempts_made() > before.transaction.attempts_made();
        // Until its next decision, a transaction is as the standby had it.
        let (is_behind, has_forgotten) = (self.is_behind(), self.memory.restore.is_some());
        let has_just_forgotten = has_forgotten && before.memory.restore.is_none();
        let is_rerun = self.memory.age == LedgerAge::Young;
        let Schedule { send_after, send_before } = self.schedule();
        let is_unblocked =
            self.prerequisite.is_none_or(|prerequisite| prerequisite == Prerequisite::Published);
        let is_in_window =
            send_after.is_none_or(|start| self.now >= start) && send_before.is_none_or(|end| self.now < end);
        // Only an unfinished prerequisite may keep it waiting without a wake time of its own.
        let will_wake = transaction.blocker().is_some()
            || transaction.awaits_approval()
            || transaction.wake_time(Schedule { send_before: None, send_after }).is_some();
        [
            (!is_sent_anew || is_unblocked, "G7: it was sent before its prerequisite was published"),
            (
                !is_sent_anew || before.consent.is_none_or(|consent| consent.is_approved),
                "the rule that a second person approves the first send",
            ),
            (
                !is_sent_anew
                    || before.consent.is_none_or(|consent| consent.is_resend_approved || !consent.is_resend),
                "the rule that an operator approves a manual resend",
            ),
            (!(is_sent_anew && self.is_found_late), "the rule that a late look leads to no send"),
            (
                self.prerequisite != Some(Prerequisite::Failed)
                    || transaction.phase() == Phase::Final
                    || self.would_end_if_woken(),
                "the rule that a step ends once one that it waits for has ended unpublished",
            ),
            (
                transaction.resource_id() != Some(&TAKEN.to_string()),
                "G2: it is bound to another transaction's resource",
            ),
            (!is_sent_anew || is_in_window, "G7: an attempt started outside its window"),
            (!transaction.is_waiting() || will_wake, "G4: it waits, and nothing would wake it"),
            (
                transaction.resource_id() != Some(NAMESAKE)
                    || (self.was_in_doubt && (self.kind != Kind::BareName || provider.has_accepted)),
                "G2: it took another's resource for its own, with no attempt in doubt",
            ),
            (
                !self.is_replaced || (!is_sent_anew && (is_untouched || is_rerun)),
                "G1: it went out beside its revision",
            ),
            (provider.resources.len() <= 1, "G1: one intent made two resources"),
            (
                transaction.state() != State::Verified
                    || (provider.was_read && bound.is_some_and(|bound| bound.is_intact())),
                "G2: VERIFIED without a read of an intact resource",
            ),
            (
                !claims_no_effect || is_untouched || is_behind || (is_rerun && provider.received == 0),
                "G3: it claims no effect, but an attempt took effect or still may",
            ),
            (
                is_in_budget && (transaction.phase() != Phase::Active || is_behind || is_at_rest_in_time()),
                "G4: it outlives its budget",
            ),
            (
                has_forgotten || provider.received <= transaction.sends_used() as usize,
                "G5: a request has no attempt",
            ),
            (provider.keys.len() <= 1, "G6: the key changed"),
            (!provider.was_sent_as_another, "G6: it was sent as another account"),
            (
                transaction.effect() != Effect::Reported
                    || provider.has_accepted
                    || provider.has_namesake
                    || !provider.resources.is_empty(),
                "the rule that only the provider's word makes an effect reported",
            ),
            (
                transaction.state() != State::Failed || provider.has_rejected,
                "the rule that only the provider's refusal is final",
            ),
            (
                before.transaction.phase() != Phase::Final
                    || before.transaction == *transaction
                    || has_just_forgotten,
                "the rule that a final state never changes",
            ),
            (!(before.transaction.cancel_requested() && is_sent_anew), "the rule that a cancel stops sends"),
            (
                !(before.memory.was_cancelled && is_sent_anew),
                "G11: it was sent although its cancel is among the lost commits",
            ),
            (!(is_rerun && is_sent_anew), "the rule that a young ledger adopts what an earlier run has made"),
        ]
        .into_iter()
        .find_map(|(holds, broken)| (!holds).then_some(broken))
    }

    fn would_end_if_woken(&self) -> bool {
        let readiness = self.transaction.heeds_prerequisites().then(|| Prerequisite::Failed.readiness());
        let woken = self.decide_at(self.now, &Observation::Woken { readiness, token: None });
        woken.is_some_and(|decision| decision.transaction.phase() == Phase::Final)
    }
}

pub(super) fn situation(now: Time, contract: &Contract) -> Situation<'_> {
    let (grant, backoff) = (
        Budget { max_sends: 1, max_reads: 3, ..BUDGET },
        Backoff { first: Span::millis(1), longest: Span::millis(2) },
    );
    Situation {
        submitter: Submitter { name: SUBMITTER, scope: SUBMITTER },
        patience: PATIENCE,
        ..Situation::plain(now, contract, ACCOUNT, grant, backoff)
    }
}

impl fmt::Display for World {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (transaction, provider) = (&self.transaction, &self.provider);
        write!(
            formatter,
            "t={:<3}{} effect {}; ",
            (self.now - START).as_millis(),
            transaction.state().name(),
            transaction.effect().name()
        )?;
        write!(
            formatter,
            "the provider holds {} and runs {}",
            provider.resources.len(),
            provider.running.len()
        )
    }
}

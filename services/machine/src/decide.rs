//! The deciding function and its inputs and outputs.

use pubtx_contract::{
    Answer, Backoff, ChangeKind, Contract, Identified, Polled, ReadBack, Scan, Search, Span, Time,
};

use crate::change::Changing;
use crate::draft::Draft;
use crate::resource::Resource;
use crate::stage::{Stage, Wait, Work};
use crate::transaction::{Allowance, Past};
use crate::{
    Action, Actor, Budget, Event, LedgerAge, Obstacle, Patience, Pause, Phase, Readiness, Refusal, Restore,
    Schedule, Submitter, Transaction,
};

/// Everything outside the transaction that a decision depends on.
#[derive(Clone, Copy, Debug)]
pub struct Situation<'a> {
    pub now: Time,
    /// `None` if the config no longer has an account and operation that fit the intent.
    pub contract: Option<&'a Contract>,
    /// The account's id when the intent was accepted.
    pub bound_account: &'a str,
    /// The id that the account's name stands for now, if any.
    pub current_account: Option<&'a str>,
    /// The account has changed since the contract was built, or another replica knows what this one does not.
    /// Evidence is recorded, and the next step is left to whoever takes the work up afresh.
    pub must_hand_over: bool,
    /// How far two clocks may differ.
    pub skew: Span,
    pub backoff: Backoff,
    /// What an operator's RETRY or RECHECK grants.
    pub grant: Budget,
    pub manual_resend: bool,
    /// An accepted send that nothing can read back ends CLOSED, and is not held.
    pub closes_unverifiable: bool,
    /// The times at acceptance.
    pub schedule: Schedule,
    pub caller_permitted: bool,
    pub needs_approval: bool,
    pub submitter: Submitter<'a>,
    /// The resource that an operator's action would claim is another transaction's.
    pub is_resource_taken: bool,
    pub patience: Patience,
    /// With a turn or a tick: what the work has waited for since it was due, and how long.
    pub waits: &'a [(Obstacle, Span)],
    pub pauses: &'a [Pause],
    /// From a loss of commits until every unfinished transaction has heeded its end.
    pub restore: Option<Restore>,
    pub ledger_age: LedgerAge,
    /// How long a remote ledger may take to store an attempt, whose deadline is that much later.
    pub recording_time: Span,
    /// The transaction's id, for jitter.
    pub seed: u64,
}

impl<'a> Situation<'a> {
    /// With nothing in the way but the contract and the budget.
    pub fn plain(
        now: Time,
        contract: &'a Contract,
        account: &'a str,
        grant: Budget,
        backoff: Backoff,
    ) -> Self {
        Self {
            now,
            contract: Some(contract),
            bound_account: account,
            current_account: Some(account),
            must_hand_over: false,
            skew: Span::ZERO,
            backoff,
            grant,
            manual_resend: false,
            closes_unverifiable: false,
            schedule: Schedule::default(),
            caller_permitted: true,
            needs_approval: false,
            submitter: Submitter::default(),
            is_resource_taken: false,
            patience: Patience::USUAL,
            waits: &[],
            pauses: &[],
            restore: None,
            ledger_age: LedgerAge::Old,
            recording_time: Span::ZERO,
            seed: 0,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Observation {
    /// The work was claimed, with capacity for a send. A sender that does not know whether its
    /// record was committed may observe the same token again, as long as it has not sent.
    Turn {
        token: u64,
    },
    /// The work was claimed without capacity, to see whether its time is up.
    Tick,
    /// Its wake time has come, or a prerequisite has ended. With a `token` it can be sent at once if that
    /// releases it, as in a turn.
    Woken {
        /// `None` unless it heeds prerequisites.
        readiness: Option<Readiness>,
        token: Option<u64>,
    },
    Answered {
        token: u64,
        answer: Answer,
    },
    Identified(Identified),
    LookedUp(Scan),
    Polled {
        handle: String,
        result: Polled,
    },
    ReadBack {
        resource_id: String,
        result: ReadBack,
    },
    /// A change's read. With a `token`, the change can be sent at once if the read calls for that.
    Inspected {
        result: ReadBack,
        began: Time,
        token: Option<u64>,
    },
    /// The ledger refused to verify this resource for a second transaction.
    ResourceTaken {
        resource_id: String,
    },
    Cancel {
        by: String,
    },
    /// A withdrawal of this create, due now, is about to be recorded.
    Withdrawing {
        by: String,
    },
    Resolve {
        action: Action,
        by: Actor,
        note: String,
    },
    Move {
        to: Schedule,
        by: String,
    },
    /// A cancel that is refused unless it is sure to leave no effect. The `successor` is recorded in the same commit.
    Supersede {
        /// `None` if its plan has dropped it.
        successor: Option<String>,
        by: String,
    },
    /// Restore mode has begun or ended, which every decision heeds anyway.
    Restored,
}

impl Observation {
    /// The same read without its token, so that it cannot start a send. `None` unless it is a change's read with a
    /// token.
    pub fn without_sender(&self) -> Option<Self> {
        let Self::Inspected { result, began, token: Some(_) } = self else { return None };
        Some(Self::Inspected { result: result.clone(), began: *began, token: None })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Command {
    /// Send the open attempt, once this decision is durable and not after `deadline`.
    Send {
        token: u64,
        deadline: Time,
    },
    /// Ask the provider whose the secret is.
    Identify,
    LookUp(Search),
    Poll {
        handle: String,
    },
    ReadBack {
        resource_id: String,
    },
    /// Come back with a [`Observation::Turn`], no sooner than this.
    Wait {
        until: Time,
    },
    /// The transaction is held, final or not yet released.
    Rest,
}

#[derive(Clone, Debug)]
pub struct Decision {
    pub transaction: Transaction,
    pub events: Vec<Event>,
    pub command: Command,
    /// When the budget's deadline passes.
    pub expires_at: Time,
}

/// How a transaction starts.
#[derive(Clone, Debug)]
pub struct Start {
    pub budget: Budget,
    /// Its caller has given `max_reads`.
    pub has_own_reads: bool,
    /// With a sender's token, the first attempt is part of the same decision.
    pub token: Option<u64>,
    pub prerequisites: Prerequisites,
    /// `None` for a create.
    pub change: Option<ChangeKind>,
}

#[derive(Clone, Debug)]
pub enum Prerequisites {
    None,
    /// All are in the same batch, so none has ended yet. The end of this one will wake it.
    InBatch(String),
    /// Some may end while it is being recorded, so they are looked at right after that.
    Recorded,
}

impl Start {
    /// With no prerequisite and no sender.
    pub fn plain(budget: Budget) -> Self {
        Self { budget, has_own_reads: false, token: None, prerequisites: Prerequisites::None, change: None }
    }
}

pub fn accept(start: Start, situation: &Situation<'_>) -> Decision {
    let Start { budget, has_own_reads, token, prerequisites, change } = start;
    let is_early = !situation.schedule.has_begun(situation.now);
    let transaction = Transaction {
        stage: match prerequisites {
            Prerequisites::InBatch(intent_id) => Stage::Waiting(Wait::Prerequisite(intent_id)),
            Prerequisites::Recorded => Stage::Waiting(Wait::Unchecked),
            Prerequisites::None if is_early => Stage::Waiting(Wait::Time),
            Prerequisites::None => Stage::Active(Work::new(Time::EPOCH)),
        },
        resource: Resource::Unseen,
        doubt: None,
        attempts: Vec::new(),
        terms: situation.contract.map(|contract| contract.terms.clone()).unwrap_or_default(),
        allowance: Allowance {
            budget,
            granted_at: situation.now,
            reads_used: 0,
            quiet_until: Time::EPOCH,
            is_cancel_requested: false,
            is_resend_approved: false,
            stops: Default::default(),
            time_in_line: Span::ZERO,
            has_own_reads,
        },
        past: Past::default(),
        last_read: Vec::new(),
        read_address: None,
        resource_version: None,
        late_look: None,
        moved: None,
        is_withdrawn: false,
        inputs: Vec::new(),
        outputs: Default::default(),
        change: change.map(|kind| Changing { kind, resource_id: None, earlier: None }),
    };
    let mut draft = Draft::new(transaction, situation);
    draft.events.push(Event::Accepted);
    draft.accept_after_restore();
    let command = draft.plan(token);
    conclude(draft, None, command)
}

/// Applies one observation, and says what to do next. Only what a person asks for can be refused.
pub fn decide(
    transaction: &Transaction,
    observation: &Observation,
    situation: &Situation<'_>,
) -> Result<Decision, Refusal> {
    let (mut draft, mut sender) = (Draft::new(transaction.clone(), situation), None);
    draft.heed_restore();
    match observation {
        Observation::Turn { token } => {
            draft.note_waits();
            draft.take_over(Some(*token));
            sender = Some(*token);
        }
        Observation::Tick => {
            draft.note_waits();
            draft.take_over(None);
        }
        Observation::Woken { readiness, token } => {
            if let Some(readiness) = readiness {
                draft.woken(readiness);
            }
            draft.begin_late_look();
            sender = *token;
        }
        Observation::Answered { token, answer } => draft.answered(*token, answer),
        Observation::Identified(identified) => draft.identified(identified),
        Observation::LookedUp(scan) => draft.looked_up(scan),
        Observation::Polled { handle, result } => draft.polled(handle, result),
        Observation::ReadBack { resource_id, result } => draft.read_back(resource_id, result),
        Observation::Inspected { result, began, token } => {
            draft.inspected(result, *began);
            sender = *token;
        }
        Observation::ResourceTaken { resource_id } => draft.resource_taken(resource_id),
        Observation::Cancel { by } => draft.cancel(by),
        Observation::Withdrawing { by } => draft.cancel_if_unsent(by),
        Observation::Resolve { action, by, note } => draft.resolve(action, by, note)?,
        Observation::Move { to, by } => draft.move_to(*to, by)?,
        Observation::Supersede { successor, by } => draft.supersede(successor.as_deref(), by)?,
        Observation::Restored => {}
    }
    if transaction.phase() == Phase::Final {
        // Late evidence goes into the history, but a final state never changes.
        draft.tx = transaction.clone();
    }
    let command = draft.plan(sender);
    Ok(conclude(draft, Some(transaction), command))
}

fn conclude(mut draft: Draft<'_>, before: Option<&Transaction>, command: Command) -> Decision {
    draft.schedule_late_look();
    let Draft { tx: transaction, mut events, at: situation, .. } = draft;
    transaction.assert_invariants();
    if before != Some(&transaction) {
        let at = match command {
            Command::Wait { until } if until > situation.now => Some(until),
            _ => None,
        };
        let waits_for = at.and_then(|time| transaction.obstacle_until(time));
        events.push(Event::Decided { state: transaction.state(), why: transaction.why(), at, waits_for });
    }
    Decision { expires_at: transaction.expiry(situation.pauses, situation.now), transaction, events, command }
}

//! A young ledger proves little: an earlier run, on another disk, may have published the same intent. So the first
//! send waits for a look, and what that finds is verified in its place.

use minicbor::{Decode, Encode};
use pubtx_contract::{Contract, Scan, Search, Span, Time};

use crate::draft::Draft;
use crate::list_doubt::moved;
use crate::lookup::named;
use crate::next::{Choice, Planner};
use crate::{Activity, Cause, Command, Ending, Evidence, Outcome, Schedule, Transaction, Why};

const YOUNG_FOR: Span = Span::days(1);
const LOOKS_BACK: Span = Span::days(30);
/// How often the provider may refuse the look before it is held. An outage is waited out within the budget.
const MAX_REFUSALS: u32 = 3;

/// What it means that a ledger lacks an intent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum LedgerAge {
    /// That the intent is new.
    #[default]
    Old,
    /// Nothing, so pubtx looks first.
    Young,
    /// The same on a disk that is thrown away after each run, where a look alone is not enough.
    Throwaway,
    /// It is young, and its user has said that no other ledger has published these intents.
    DeclaredNew,
}

impl LedgerAge {
    /// In a run with no server. `first_use` is when the oldest transaction was accepted.
    pub fn of(first_use: Option<Time>, now: Time, is_on_ci_disk: bool) -> Self {
        match (first_use.is_none_or(|time| now - time < YOUNG_FOR), is_on_ci_disk) {
            (true, true) => Self::Throwaway,
            (false, false) => Self::Old,
            _ => Self::Young,
        }
    }

    pub fn looks_first(self) -> bool {
        matches!(self, Self::Young | Self::Throwaway)
    }

    /// Whether a new create may be recorded. A marker changes with its text, so only a name shows the next run what
    /// this one has published.
    pub fn admits(self, contract: &Contract, schedule: Schedule, now: Time) -> bool {
        let only_looks = schedule.send_before.is_some_and(|end| end <= now);
        self != Self::Throwaway || only_looks || contract.is_named_by_caller || contract.has_harmless_orphans
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(flat)]
pub(crate) enum FirstLook {
    /// It stays owed when the ledger has grown old, since a look that has failed is no licence to send.
    #[n(0)]
    Owed,
    /// It found nothing at this time.
    #[n(1)]
    Made(#[n(0)] Time),
}

impl Schedule {
    /// Too late for any send, so that a young ledger only looks for what an earlier run has published.
    pub const LOOK_ONLY: Self = Self { send_after: None, send_before: Some(Time::from_millis(1)) };
}

/// Why an earlier run may have published a step on which no attempt of this ledger's has had an effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EarlierCopy {
    /// It was due, and was stopped before a look had succeeded.
    NotLookedFor,
    /// Another ledger has used its title, or it is known only from a request to withdraw it.
    NotFound,
}

impl Transaction {
    /// `first` is the schedule of its step's first revision. `was_due` is for a young ledger only.
    pub fn earlier_copy(&self, first: Schedule, was_due: bool) -> Option<EarlierCopy> {
        let has_namesake = self.has_namesake();
        if !self.is_untried_create() || self.is_harmless_upload() {
            None
        } else if self.owes_first_look() && was_due && !has_namesake {
            Some(EarlierCopy::NotLookedFor)
        } else {
            (has_namesake || first == Schedule::LOOK_ONLY).then_some(EarlierCopy::NotFound)
        }
    }

    /// It has ended unpublished here, but its look saw a namesake, or it had no look though an earlier run would have sent
    /// it. A revision makes its own look. `was_due` means that it waited for no step or time.
    pub fn may_have_earlier_copy(&self, schedule: Schedule, was_due: bool) -> bool {
        let was_released = (was_due && self.refused_by().is_none()) || self.reads_used() > 0;
        let needed_a_look = schedule == Schedule::LOOK_ONLY || (self.owes_first_look() && was_released);
        self.outcome() == Outcome::NotPublished
            && self.why() != Why::Ended(Ending::Replaced)
            && self.is_untried_create()
            && !self.is_harmless_upload()
            && (self.has_namesake() || (needed_a_look && self.first_looked_at().is_none()))
    }

    fn has_namesake(&self) -> bool {
        self.last_read.iter().any(|seen| matches!(seen, Evidence::Suspects(_)))
    }

    /// It was found as an earlier run had left it, which differs from the intent. So no provider has rewritten it.
    pub fn has_earlier_content(&self) -> bool {
        self.change.is_none()
            && self.attempts.is_empty()
            && self.why() == Why::Ended(Ending::DifferenceAccepted)
    }

    fn is_untried_create(&self) -> bool {
        self.change.is_none() && self.is_untried() && self.doubt.is_none()
    }

    pub fn owes_first_look(&self) -> bool {
        self.past.first_look == Some(FirstLook::Owed) && self.is_untried_create() && !self.awaits_approval()
    }

    /// When a first look found nothing. Another run may have made a copy that it could not yet see.
    pub(crate) fn first_looked_at(&self) -> Option<Time> {
        if let Some(FirstLook::Made(time)) = self.past.first_look { Some(time) } else { None }
    }
}

impl Draft<'_> {
    pub fn require_first_look(&mut self) {
        let has_lookup = self.at.contract.map(|contract| contract.lookup.is_some());
        let is_young = self.at.ledger_age.looks_first();
        let is_waived = self.at.ledger_age == LedgerAge::DeclaredNew || has_lookup == Some(false);
        match self.tx.past.first_look {
            None if is_young && has_lookup == Some(true) && self.tx.is_untried_create() => {
                self.tx.past.first_look = Some(FirstLook::Owed);
            }
            Some(FirstLook::Owed) if is_waived => self.tx.past.first_look = None,
            _ => {}
        }
    }

    /// Takes in a scan that has found neither our resource nor another's of our name.
    pub fn looked_first(&mut self, scan: &Scan) {
        // A marker changes with the text, so an earlier run's copy of what was edited or amended shows only so.
        if !scan.same_title.is_empty() {
            if self.tx.past.has_window_passed {
                self.finish_first_look(scan.began);
            } else {
                self.tx.hold(Cause::OtherLedger);
            }
            let ids = Vec::from_iter(scan.same_title.iter().map(|item| item.resource_id.clone()));
            self.tx.last_read =
                vec![Evidence::Suspects(named("these ids have its title, tag or text", &ids))];
            return;
        }
        match &scan.incomplete {
            Some(miss) if miss.is_unauthorized => self.tx.hold(Cause::CredentialsRefused),
            Some(_) if !scan.is_capped => {}
            None if moved(&scan.list).is_some() => {}
            _ => self.finish_first_look(scan.began),
        }
    }

    pub fn finish_first_look(&mut self, time: Time) {
        if self.tx.owes_first_look() {
            self.tx.past.first_look = Some(FirstLook::Made(time));
            self.tx.last_read.clear();
        }
    }
}

impl Planner<'_> {
    pub fn first_look(&self) -> Choice {
        let reads = self.work.reads;
        if reads.answered.is_some() && reads.tries >= MAX_REFUSALS {
            return Err(Cause::FirstLookFailed);
        }
        let search = Search {
            since: (self.draft.at.now - LOOKS_BACK).max(Time::EPOCH),
            not_before: self.work.scans.useful_from,
            decisive_from: Some(Time::EPOCH),
            counts_copies: false,
        };
        self.read(reads.next, 0, Activity::LookingFirst, Command::LookUp(search))
            .or(Err(Cause::FirstLookFailed))
    }
}

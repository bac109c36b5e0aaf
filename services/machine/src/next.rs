//! Chooses an active transaction's next send or read, and its time. It changes nothing.

use pubtx_contract::{Contract, Search, SecretOwner, Span, Time};

use crate::draft::Draft;
use crate::resend::{READS_AFTER_RESEND, Route};
use crate::stage::Work;
use crate::{Activity, Cause, Command, Effect};

/// The reads that early lookups must leave: one for the scan that can prove absence, one to repeat it if the list
/// moved, and those that follow a resend.
const KEPT_FOR_ABSENCE: u32 = 2 + READS_AFTER_RESEND;
/// A cache rounds `Age` down, so its answer can be this much older than it says.
const AGE_PRECISION: Span = Span::seconds(1);

pub(crate) struct Planner<'a> {
    pub draft: &'a Draft<'a>,
    pub work: &'a Work,
    pub contract: &'a Contract,
}

pub(crate) struct Next {
    pub at: Time,
    pub activity: Activity,
    /// `None` for a send.
    pub read: Option<Command>,
}

/// The next step, or what stands in the way of any.
pub(crate) type Choice = Result<Next, Cause>;

impl Planner<'_> {
    pub fn next(&self) -> Choice {
        let next = self.by_evidence()?;
        if self.contract.secret_owner != SecretOwner::Unchecked {
            return Ok(next);
        }
        // A new secret is checked before it is used for anything else.
        self.in_time(next.at.max(self.work.reads.next), Activity::Identifying, Some(Command::Identify))
    }

    fn by_evidence(&self) -> Choice {
        let (tx, has_lookup, due) = (&self.draft.tx, self.contract.lookup.is_some(), self.work.reads.next);
        if let Some(change) = &tx.change {
            self.next_of_change(change.resource_id.as_deref().ok_or(Cause::NoId)?)
        } else if self.work.passed_read.is_some() {
            self.contract.lookup.ok_or(Cause::NoRoute)?;
            self.read(due, 0, Activity::Auditing, self.search(Time::EPOCH))
        } else if let Some(id) = tx.resource_id() {
            // Once an id is bound, nothing is sent again.
            self.read_back(id)
        } else if let Some(handle) = tx.resource.handle() {
            self.read(due, 0, Activity::Polling, Command::Poll { handle: handle.to_owned() })
        } else if tx.resource.name_exists() {
            self.contract.lookup.ok_or(Cause::NameTaken)?;
            self.early_look(0)
        } else if tx.owes_first_look() {
            self.first_look()
        } else if tx.effect() != Effect::None && has_lookup {
            self.reconcile()
        } else if tx.resource.is_reported() && self.contract.key.is_some() && !self.contract.read_back {
            // A replay could only bring an id, and there is nothing to read by it.
            Err(Cause::NoReadBack)
        } else {
            match self.route() {
                Ok(Route::At(at, activity)) => self.in_time(at, activity, None),
                Err(Cause::NoRoute) if tx.effect() == Effect::Reported => Err(Cause::NoId),
                Ok(Route::OnceAbsent) => Err(Cause::NoRoute),
                Err(hold) => Err(hold),
            }
        }
    }

    fn read_back(&self, id: &str) -> Choice {
        if !self.contract.read_back {
            return Err(Cause::NoReadBack);
        }
        let kept_for_audit = u32::from(self.draft.wants_audit() && self.work.reads.tries > 0);
        let command = Command::ReadBack { resource_id: id.to_owned() };
        let due = self.hopeful_read_back().ok_or(Cause::ReadBackUnavailable)?;
        self.read(due, kept_for_audit, Activity::ReadingBack, command).or(Err(Cause::ReadBackUnavailable))
    }

    /// An attempt may have taken effect, and the operation has a lookup.
    fn reconcile(&self) -> Choice {
        let send = match self.route() {
            // With no key and no unique name, only a proof of absence allows another send.
            Ok(Route::OnceAbsent) => return self.look(0),
            // A proof of absence would end it, so all that can stand in its way is the budget.
            Err(Cause::CancelRequested | Cause::WindowPassed)
                if self.draft.absence_time(self.contract).is_ok() =>
            {
                return self.look(0);
            }
            Ok(Route::At(at, activity)) => self.in_time(at, activity, None),
            Err(hold) => Err(hold),
        };
        match send {
            // Read before any retry.
            Ok(_) if !self.work.scans.has_looked => self.or_decisive_look(self.early_look(0)),
            // Keep looking while a safe send has to wait.
            Ok(send) => sooner(Ok(send), self.look(READS_AFTER_RESEND)),
            Err(hold) if self.has_looked_enough_for(hold) => Err(hold),
            // Look even if no send is left, since the resource may yet be found.
            Err(hold) if self.decisive_time().is_some() => self.look(0).or(Err(hold)),
            Err(hold) => {
                let due = self.hopeful_read(self.draft.listed_by()).ok_or(hold)?;
                self.read(due, 0, Activity::Searching, self.search(Time::EPOCH)).or(Err(hold))
            }
        }
    }

    /// Whether further looks would only keep an operator waiting.
    fn has_looked_enough_for(&self, hold: Cause) -> bool {
        self.decisive_time().is_none()
            && match hold {
                Cause::ResendNeedsApproval => self.work.scans.has_looked,
                // Ours would have shown by now, if it had kept its marker.
                Cause::LookAlike | Cause::UnmarkedItem | Cause::MaybeWithdrawn => {
                    self.work.scans.useful_from > self.draft.listed_by()
                }
                _ => false,
            }
    }

    /// The next lookup. An early one can only find, so it leaves the reads that a proof of absence needs, or `kept`
    /// reads if no proof is coming.
    fn look(&self, kept: u32) -> Choice {
        self.or_decisive_look(self.early_look(self.decisive_time().map_or(kept, |_| KEPT_FOR_ABSENCE)))
    }

    fn early_look(&self, kept: u32) -> Choice {
        self.read(self.work.reads.next, kept, Activity::Searching, self.search(Time::EPOCH))
    }

    /// The scan that can prove absence does not wait for the backoff of the early ones.
    fn or_decisive_look(&self, early: Choice) -> Choice {
        match self.decisive_time() {
            Some(time) => sooner(self.read(time, 0, Activity::Searching, self.search(time)), early),
            None => early,
        }
    }

    /// When the first scan that can prove absence is due, if it is still to come and within the deadline.
    fn decisive_time(&self) -> Option<Time> {
        let rounding = if self.work.scans.is_cached { AGE_PRECISION } else { Span::ZERO };
        let time = self.draft.absence_time(self.contract).ok()? + rounding;
        (self.work.scans.useful_from..self.expiry()).contains(&time).then_some(time)
    }

    /// A read, unless it would leave fewer than `kept`.
    pub fn read(&self, due: Time, kept: u32, activity: Activity, command: Command) -> Choice {
        let Draft { tx, at, .. } = self.draft;
        if tx.reads_left() <= kept {
            return Err(Cause::ReadsSpent);
        }
        self.in_time(due.max(tx.allowance.quiet_until).max(at.now), activity, Some(command))
    }

    /// A wait that would pass the deadline holds at once.
    pub fn in_time(&self, at: Time, activity: Activity, read: Option<Command>) -> Choice {
        if at < self.expiry() { Ok(Next { at, activity, read }) } else { Err(Cause::DeadlinePassed) }
    }

    fn expiry(&self) -> Time {
        self.draft.tx.expiry(self.draft.at.pauses, self.draft.at.now)
    }

    fn search(&self, not_before: Time) -> Command {
        let (draft, counts_copies) = (self.draft, self.draft.tx.resource.has_unresolved_copies());
        Command::LookUp(Search {
            since: draft.earliest_effect(),
            not_before: not_before.max(self.work.scans.useful_from),
            decisive_from: if counts_copies {
                Some(draft.listed_by())
            } else {
                draft.absence_time(self.contract).ok()
            },
            counts_copies,
        })
    }
}

/// The earlier of two steps; `first` wins a tie.
fn sooner(first: Choice, second: Choice) -> Choice {
    match (&first, &second) {
        (Ok(one), Ok(other)) if other.at < one.at => second,
        (Err(_), Ok(_)) => second,
        _ => first,
    }
}

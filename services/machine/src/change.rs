//! An amendment or a withdrawal reads first. It is sent only by the decision that has just seen the resource as ours
//! and unchanged, so no wait can come between that read and the send.

use minicbor::{Decode, Encode};
use pubtx_contract::{ChangeKind, CheckKind, Gone, Miss, ReadBack, Reading, Span, Time};

use crate::draft::Draft;
use crate::next::{Choice, Planner};
use crate::proof::Proof;
use crate::resend::Route;
use crate::verify::failed_subjects;
use crate::{Activity, Cause, Command, Effect, Event, Evidence, Transaction};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub(crate) struct Changing {
    #[n(0)]
    pub kind: ChangeKind,
    /// The subject's resource, known once the change has had its turn.
    #[n(1)]
    pub resource_id: Option<String>,
    #[n(2)]
    pub earlier: Option<EarlierWrites>,
}

/// What our earlier writes have left, as a change learns it with its turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub(crate) struct EarlierWrites {
    /// None of them took effect later than this.
    #[n(0)]
    pub landed_by: Time,
    /// The resource's version after the last one that was verified.
    #[n(1)]
    pub version: Option<u64>,
    /// One is a change, so the resource may once have been as this one wants it.
    #[n(2)]
    pub has_change: bool,
}

/// What a read means for a change.
enum Sight {
    Nothing(Miss),
    /// The read may be from before our last write. Only one from this time on counts.
    TooSoon(Time),
    /// The change is still to be made, and would undo what someone else has written.
    Overwritten,
    InTheWay(Cause),
    AsBefore,
    Done(Proof),
}

impl Transaction {
    /// `None` for a create.
    pub fn change_kind(&self) -> Option<ChangeKind> {
        self.change.as_ref().map(|change| change.kind)
    }

    /// The resource that its reads are of. A change has one before it has had any effect.
    pub fn read_id(&self) -> Option<&str> {
        self.resource_id().or_else(|| self.change.as_ref()?.resource_id.as_deref())
    }

    /// Takes in a create's changes, of which a verified withdrawal alters its outcome.
    pub fn note_changes<'a>(&mut self, mut changes: impl Iterator<Item = &'a Self>) {
        self.is_withdrawn = self.is_published() && changes.any(Self::is_verified_withdrawal);
    }

    /// Makes the subject's resource the change's own.
    pub(crate) fn bind_read_id(&mut self) {
        if let Some(id) = self.read_id().filter(|_| self.resource_id().is_none()).map(str::to_owned) {
            self.resource.bind(&id);
        }
    }
}

impl Draft<'_> {
    /// Applies a change's read of its resource.
    pub fn inspected(&mut self, result: &ReadBack, began: Time) {
        let (sight, reading) = match result {
            ReadBack::Read(reading) => (self.sight_of(reading, began), Some(reading)),
            ReadBack::Unavailable(miss) => (Sight::Nothing(miss.clone()), None),
        };
        let detail = match (&sight, reading) {
            (Sight::Nothing(miss), _) => miss.detail.clone(),
            (Sight::TooSoon(_), _) => "the read may not show our last write yet".into(),
            (_, Some(Reading { gone: Some(_), .. })) => "it is gone".into(),
            (_, reading) => {
                reading.map(failed_subjects).filter(|text| !text.is_empty()).unwrap_or("it is there".into())
            }
        };
        self.events.push(Event::Inspected { is_done: matches!(sight, Sight::Done(_)), detail });
        // A worker that was taken over can report a read from before the latest attempt, which says nothing of it.
        let is_current = self.tx.work().is_some_and(|work| began >= work.scans.useful_from);
        if !is_current || self.tx.open_attempt().is_some() {
            return;
        }
        if let (Sight::TooSoon(time), Some(work)) = (&sight, self.tx.work_mut()) {
            work.scans.useful_from = *time;
        }
        let Some(reading) = reading.filter(|_| !matches!(sight, Sight::Nothing(_) | Sight::TooSoon(_)))
        else {
            return self.spend_read(if let Sight::Nothing(miss) = &sight { Some(miss) } else { None });
        };
        if matches!(sight, Sight::Overwritten) {
            // An operator's RETRY then lets this version go, and no later one.
            if let Some(Changing { earlier: Some(earlier), .. }) = &mut self.tx.change {
                earlier.version = reading.version;
            }
            self.stop_sends(Cause::OthersWrite);
        }
        self.spend_read(None);
        self.keep_reading(reading);
        self.tx.last_read = vec![
            Evidence::differences(reading).unwrap_or(Evidence::Unchanged { is_gone: reading.gone.is_some() }),
        ];
        match sight {
            Sight::InTheWay(hold) => self.tx.hold(hold),
            Sight::Done(proof) => {
                self.tx.bind_read_id();
                self.verify(proof);
            }
            // An old read allows no send: the resource may have changed while the ledger or this process stalled.
            _ => {
                self.is_as_before =
                    self.at.contract.is_some_and(|contract| self.at.now - began <= contract.timeout * 2)
            }
        }
    }

    /// A replica that lags can show anything that the resource once was, and that it is not there. Once the provider has
    /// accepted the change, its word backs the read.
    fn sight_of(&self, reading: &Reading, began: Time) -> Sight {
        let (tx, sight) = (&self.tx, self.face_value_of(reading, began));
        let earlier = tx.change.as_ref().and_then(|change| change.earlier);
        let Some(earlier) = earlier.filter(|_| !tx.resource.is_reported()) else { return sight };
        let is_other_version = earlier.version.zip(reading.version).is_some_and(|(ours, read)| ours != read);
        // With the wanted content, the other version may be this change's own.
        let is_unwanted = tx.change_kind() == Some(ChangeKind::Withdraw) || Proof::of(reading).is_err();
        let sight = match sight {
            Sight::AsBefore if is_other_version && (is_unwanted || tx.effect() == Effect::None) => {
                Sight::Overwritten
            }
            Sight::AsBefore | Sight::Nothing(_) => return sight,
            sight => sight,
        };
        // An earlier withdrawal has shown it gone, or an operator says that the change is made.
        let is_backed = tx.allowance.stops.has(Cause::AlreadyWithdrawn) || tx.recheck().is_some();
        // After a send, an old read misleads only if it can show what is wanted. No old read shows a tombstone,
        // and a withdrawal that is refused when it is repeated has nothing left to remove.
        let is_telling = tx.effect() != Effect::None
            && match tx.change_kind() {
                Some(ChangeKind::Withdraw) => {
                    reading.gone == Some(Gone::Tombstone) || tx.allowance.stops.has(Cause::Rejected)
                }
                _ => !earlier.has_change,
            };
        match self.at.contract.and_then(|contract| contract.read_lag) {
            Some(Span::ZERO) => sight,
            Some(lag) => {
                let time = earlier.landed_by + lag + self.at.skew;
                if began < time { Sight::TooSoon(time) } else { sight }
            }
            None if matches!(sight, Sight::Done(_)) && !is_telling && !is_backed => Sight::AsBefore,
            None => sight,
        }
    }

    fn face_value_of(&self, reading: &Reading, began: Time) -> Sight {
        let is_accepted = self.tx.resource.is_reported();
        let is_withdrawal = self.tx.change_kind() == Some(ChangeKind::Withdraw);
        let useful_from = self.tx.work().map_or(Time::EPOCH, |work| work.scans.useful_from);
        let has_failed = |kind| reading.failed_checks().any(|check| check.kind == kind);
        let has_passed = |kind| !has_failed(kind) && reading.checks.iter().any(|check| check.kind == kind);
        match reading.gone {
            _ if reading.age > Span::ZERO && began - reading.age < useful_from => {
                Sight::Nothing(Miss::new("a cache gave an answer that is too old to count"))
            }
            Some(Gone::Unwitnessed) if !(is_withdrawal && is_accepted) => {
                Sight::Nothing(reading.witness_miss.clone().unwrap_or_else(|| {
                    Miss::new("it reads as gone, as it also would if the credential had lost its access")
                }))
            }
            Some(_) if is_withdrawal => Proof::of_absence(reading).map_or(Sight::AsBefore, Sight::Done),
            Some(_) => Sight::InTheWay(Cause::SubjectGone),
            None if !has_passed(CheckKind::Id) => {
                Sight::Nothing(Miss::new("the answer is of another resource"))
            }
            None if !has_passed(CheckKind::Account) => Sight::InTheWay(Cause::AccountMismatch),
            None if has_failed(CheckKind::Marker) => Sight::InTheWay(Cause::OthersMarker),
            // A read cannot show fields that it does not compare, so with those the provider must have accepted the
            // change.
            None if is_withdrawal || !(reading.uncompared.is_empty() || is_accepted) => Sight::AsBefore,
            None => Proof::of(reading).map_or(Sight::AsBefore, |proof| Sight::Done(proof.without_address())),
        }
    }
}

impl Planner<'_> {
    pub fn next_of_change(&self, resource_id: &str) -> Choice {
        let (Draft { tx, at, is_as_before, .. }, due) = (self.draft, self.work.reads.next);
        let read = |due: Time| {
            self.read(
                due.max(self.work.scans.useful_from),
                0,
                Activity::Inspecting,
                Command::ReadBack { resource_id: resource_id.to_owned() },
            )
        };
        // An earlier change may still land and undo this one, so a read that shows it done would prove nothing.
        if tx.allowance.stops.has(Cause::EarlierMayLand) {
            return Err(Cause::EarlierMayLand);
        }
        if tx.effect() == Effect::Reported {
            let is_unchanged = *is_as_before || tx.past.differs_in_content_only;
            let cause = if is_unchanged { Cause::ChangeNotShown } else { Cause::ReadBackUnavailable };
            return read(self.hopeful_read_back().ok_or(cause)?).or(Err(cause));
        }
        match self.route() {
            Ok(Route::At(time, activity)) if *is_as_before && time <= at.now && tx.reads_left() > 0 => {
                self.in_time(time, activity, None)
            }
            Ok(Route::At(time, _)) => read(time.max(due)),
            Ok(Route::OnceAbsent) => Err(Cause::NoRoute),
            Err(hold) if *is_as_before && tx.settled_at().is_none_or(|time| at.now > time + at.skew) => {
                Err(hold)
            }
            Err(hold)
                if tx.effect() == Effect::None
                    && !matches!(hold, Cause::ReadsOnly | Cause::AlreadyWithdrawn) =>
            {
                Err(hold)
            }
            Err(hold) => read(self.hopeful_read_back().ok_or(hold)?).or(Err(hold)),
        }
    }
}

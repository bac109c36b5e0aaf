//! Read-back: the only way to the verified stage.

use pubtx_contract::{CheckKind, Miss, ReadBack, Reading, Span, Time};

use crate::draft::{Draft, is_passing};
use crate::proof::Proof;
use crate::resource::{Bound, Copies, Resource};
use crate::stage::Stage;
use crate::{Cause, Event, Evidence};

/// How often an operator's id is read before it is taken for a mistake. The operator has seen the
/// resource already, so it is not just late.
const TRIES_FOR_OPERATORS_ID: u32 = 2;

impl Draft<'_> {
    pub fn read_back(&mut self, resource_id: &str, result: &ReadBack) {
        let (verdict, detail, miss) = match result {
            ReadBack::Read(reading) => (Proof::of(reading), failed_subjects(reading), None),
            ReadBack::Unavailable(miss) => (Err(CheckKind::Id), miss.detail.clone(), Some(miss)),
        };
        self.events.push(Event::ReadBack { passed: verdict.is_ok(), detail });
        if self.tx.resource_id() == Some(resource_id) {
            self.end_late_look(verdict != Err(CheckKind::Id));
        }
        if !self.is_verifying(resource_id) {
            return;
        }
        self.spend_read(miss);
        if let ReadBack::Read(reading) = result {
            self.tx.last_read = Evidence::differences(reading).into_iter().collect();
            self.keep_reading(reading);
        }
        if verdict != Err(CheckKind::Id) {
            self.tx.resource.mark_found();
        }
        match verdict {
            Ok(proof) => self.passed(proof),
            Err(CheckKind::Id) => self.not_found(miss),
            Err(CheckKind::Account) => self.tx.hold(Cause::AccountMismatch),
            Err(CheckKind::State) => self.tx.hold(Cause::StateMismatch),
            Err(CheckKind::Marker | CheckKind::Content) => self.tx.hold(Cause::PayloadMismatch),
        }
    }

    /// Outputs are kept for one whose content differs too, which an operator may accept.
    pub fn keep_reading(&mut self, reading: &Reading) {
        let fault = Proof::of(reading).err();
        self.tx.resource_version = reading.version;
        self.tx.past.differs_in_content_only =
            fault == Some(CheckKind::Content) && reading.failed_checks().next().is_some();
        self.tx.read_address =
            reading.address.filter(|_| self.tx.past.differs_in_content_only && self.tx.change.is_none());
        let is_usable = fault.is_none() || self.tx.past.differs_in_content_only;
        self.tx.outputs = if is_usable { reading.outputs.clone() } else { Default::default() };
    }

    /// What came back is not that resource, as with a 404. The provider's own id is read again within the
    /// budget, but an operator's is soon taken for a mistake.
    fn not_found(&mut self, miss: Option<&Miss>) {
        let tx = &mut self.tx;
        let says_nothing = miss.is_some_and(is_passing);
        let has_tried = tx.work().is_some_and(|work| work.reads.tries >= TRIES_FOR_OPERATORS_ID);
        if tx.is_on_operators_word() && has_tried && !says_nothing {
            let (by, id) = (tx.bound_by().unwrap_or_default(), tx.resource_id().unwrap_or_default());
            let unbound = Evidence::Unbound { by: by.to_owned(), resource_id: id.to_owned() };
            tx.last_read.insert(0, unbound);
            tx.resource.unbind_operators_id();
            tx.hold(Cause::BoundIdNotFound);
        }
    }

    pub fn resource_taken(&mut self, resource_id: &str) {
        if self.is_verifying(resource_id) {
            let detail = "it is the verified resource of another transaction".into();
            self.events.push(Event::ReadBack { passed: false, detail });
            self.spend_read(None);
            // The ledger refuses only a resource that has passed its read-back.
            self.tx.resource.mark_found();
            self.tx.hold(Cause::AlreadyBound);
        }
    }

    fn is_verifying(&self, resource_id: &str) -> bool {
        self.tx.work().is_some()
            && self.tx.open_attempt().is_none()
            && self.tx.resource_id() == Some(resource_id)
    }

    fn passed(&mut self, proof: Proof) {
        let wants_audit = self.wants_audit() || self.may_have_raced();
        // After a first look the lookup goes to the back of the queue, so that the rows of a sheet share one scan.
        let due = if self.wants_audit() { Time::EPOCH } else { self.at.now + Span::TICK };
        match self.tx.work_mut().filter(|_| wants_audit) {
            Some(work) => {
                work.passed_read = Some(proof);
                work.reads.next = due;
                work.scans.useful_from = self.at.now;
            }
            None => self.verify(proof),
        }
    }

    /// Whether a lookup has to follow the read-back, to check for a second copy.
    pub fn wants_audit(&self) -> bool {
        let is_picked = matches!(self.tx.resource, Resource::Bound(Bound { copies: Copies::Picked(_), .. }));
        let may_have_copy = self.tx.past.was_doubt_cleared || self.tx.resource.has_unresolved_copies();
        self.at.contract.is_some_and(|contract| contract.lookup.is_some()) && may_have_copy && !is_picked
    }

    /// Whether another run, which its first look could not yet see, may have made a second copy.
    fn may_have_raced(&self) -> bool {
        self.tx.first_looked_at().is_some()
            && self.at.contract.is_some_and(|contract| contract.lookup.is_some() && !contract.unique_name)
    }

    pub fn verify(&mut self, proof: Proof) {
        if self.tx.resource.has_unresolved_copies() {
            self.tx.hold(Cause::MultipleMatches);
        } else {
            self.tx.last_read.clear();
            self.tx.stage = Stage::Verified(proof);
        }
    }
}

pub(crate) fn failed_subjects(reading: &Reading) -> String {
    let failed: Vec<_> = reading.failed_checks().map(|check| &*check.subject).collect();
    if failed.is_empty() { String::new() } else { format!("mismatch in {}", failed.join(", ")) }
}

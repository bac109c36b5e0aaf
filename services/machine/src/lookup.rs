//! What a lookup or a poll proves.

use pubtx_contract::{Contract, Millis, Polled, Scan};

use crate::decide::Step;
use crate::{Effect, Event, LookupVerdict, Status, Why};

impl Step<'_> {
    /// The time from which a complete, empty scan proves that nothing took effect; or why none can.
    pub fn absence_time(&self, contract: &Contract) -> Result<Millis, Why> {
        let lookup = contract.lookup.ok_or(Why::NoRoute)?;
        let doubt =
            self.tx.evidence.doubt.filter(|_| self.tx.effect() == Effect::Possible).ok_or(Why::NoId)?;
        let (settle, lag) = contract.settle.zip(lookup.lag).ok_or(Why::NoProof)?;
        if doubt.basis.request != contract.request {
            return Err(Why::ContractChanged);
        }
        if !contract.is_current(self.at.now) {
            return Err(Why::ContractExpired);
        }
        Ok(doubt.until + settle + lag + self.at.skew + 1)
    }

    pub fn looked_up(&mut self, scan: &Scan) {
        let (verdict, detail) = match self.judge(scan) {
            Ok(verdict) => (verdict, String::new()),
            Err(detail) => (LookupVerdict::Inconclusive, detail),
        };
        self.events.push(Event::LookedUp { verdict, began: scan.began, ids: scan.ours.clone(), detail });
        if self.tx.status != Status::Active {
            return;
        }
        self.spend_read(scan.incomplete.as_ref());
        let is_fresh = scan.began >= self.tx.timers.scan_after;
        self.tx.evidence.looked |= is_fresh;
        self.tx.timers.scan_after = self.tx.timers.scan_after.max(scan.began + 1);

        let is_idle = self.tx.open_attempt().is_none();
        match verdict {
            LookupVerdict::Found | LookupVerdict::Several => self.found(scan, is_fresh),
            LookupVerdict::Absent => self.tx.clear_effect(),
            LookupVerdict::NameTaken if is_idle && self.tx.resource_id.is_none() => {
                self.tx.hold(Why::NameTaken)
            }
            LookupVerdict::NameTaken | LookupVerdict::Inconclusive => {
                // A name that existed and is free again may be tried again.
                self.tx.evidence.name_exists &= scan.incomplete.is_some() || !is_fresh;
            }
        }
        if self.tx.status != Status::Active || !is_idle {
            return;
        }
        if is_fresh && let Some(proof) = self.tx.evidence.proof.take() {
            self.conclude(proof);
        } else if self.tx.resource_id.is_none() && self.tx.has_unresolved_duplicates() {
            self.tx.hold(Why::MultipleMatches);
        }
    }

    /// The verdict, or what makes the scan inconclusive.
    fn judge(&self, scan: &Scan) -> Result<LookupVerdict, String> {
        match scan.ours.len() {
            0 => {}
            1 => return Ok(LookupVerdict::Found),
            _ => return Ok(LookupVerdict::Several),
        }
        if scan.name_taken {
            return Ok(LookupVerdict::NameTaken);
        }
        if scan.foreign_marker {
            return Err("our marker was seen under another account only".into());
        }
        if let Some(miss) = &scan.incomplete {
            return Err(miss.detail.clone());
        }
        match self.at.contract.map(|contract| self.absence_time(contract)) {
            Some(Ok(time)) if scan.began >= time && self.tx.open_attempt().is_none() => {
                Ok(LookupVerdict::Absent)
            }
            Some(Ok(_)) => Err("not listed, but a write could still land".into()),
            _ => Err("not listed, which proves nothing here".into()),
        }
    }

    fn found(&mut self, scan: &Scan, is_fresh: bool) {
        let [id] = scan.ours.as_slice() else {
            let bound = self.tx.resource_id.clone();
            return self.tx.note_duplicates(scan.ours.iter().cloned().chain(bound));
        };
        if is_fresh && scan.incomplete.is_none() && self.would_list_every_copy(scan) {
            // Someone has removed the other copies.
            self.tx.duplicates.clear();
        }
        if self.tx.duplicates.is_empty() || self.tx.resource_id.is_some() {
            self.tx.bind(id);
        }
    }

    /// A copy that is not listed may only be late, unless the bounds have passed and an operator has
    /// had it looked for again.
    fn would_list_every_copy(&self, scan: &Scan) -> bool {
        let lag = self.at.contract.and_then(|contract| contract.lookup?.lag).unwrap_or(0);
        self.tx.attempts.iter().all(|attempt| {
            attempt.start < self.tx.granted_at && attempt.settled_at() + lag + self.at.skew < scan.began
        })
    }

    pub fn polled(&mut self, handle: &str, result: &Polled) {
        let (detail, miss) = match result {
            Polled::Done { resource_id } => (format!("finished as {resource_id}"), None),
            Polled::Failed => ("the provider says that the work failed".into(), None),
            Polled::Pending(miss) => (miss.detail.clone(), Some(miss)),
        };
        self.events.push(Event::Polled { detail });
        if self.tx.status != Status::Active || self.tx.evidence.handle.as_deref() != Some(handle) {
            return;
        }
        self.spend_read(miss);
        match result {
            Polled::Done { resource_id } => self.tx.bind(resource_id),
            Polled::Failed => {
                self.tx.evidence.handle = None;
                self.tx.gates.stopped = Some(Why::WorkFailed);
            }
            Polled::Pending(_) => {}
        }
    }
}

//! What a lookup proves.

use pubtx_contract::{Miss, Scan, Span};

use crate::doubt::Suspect;
use crate::draft::Draft;
use crate::list_doubt::moved;
use crate::resource::Resource;
use crate::{Cause, Effect, Event, Evidence, LookupVerdict, doubt_about};

/// How many ids a hold names.
const MAX_NAMED: usize = 5;

impl Draft<'_> {
    /// With no marker, what has our name and content is ours only if an attempt of ours, or of an earlier
    /// run, may have made it. If anyone could have made the same, it also takes the provider's word.
    fn with_namesake_judged(&self, scan: &Scan) -> Option<Scan> {
        let (id, tx) = (scan.namesake.clone()?, &self.tx);
        let has_made_it = tx.resource.is_reported() || tx.resource_id().is_some();
        Some(if has_made_it || (self.may_have_made_it() && !scan.is_namesake_anyones) {
            Scan { ours: vec![id], ..scan.clone() }
        } else {
            Scan { name_taken_by: Some(id), ..scan.clone() }
        })
    }

    fn may_have_made_it(&self) -> bool {
        self.tx.doubt.is_some() || self.tx.owes_first_look()
    }

    pub fn looked_up(&mut self, scan: &Scan) {
        let judged = self.with_namesake_judged(scan);
        let scan = judged.as_ref().unwrap_or(scan);
        let suspect = self.suspect_in(scan);
        let (verdict, detail) = match self.judge(scan, suspect.as_ref()) {
            Ok(verdict) => (verdict, String::new()),
            Err(detail) => (LookupVerdict::Inconclusive, detail),
        };
        self.events.push(Event::LookedUp {
            verdict,
            began: scan.began,
            ids: scan.ours.clone(),
            detail: detail.clone(),
        });
        self.end_late_look(!scan.ours.is_empty());
        let Some(work) = self.tx.work_mut() else { return };
        // A worker that was taken over can report a scan from before the latest attempt, which says nothing of it.
        let is_fresh = scan.began >= work.scans.useful_from;
        work.scans.has_looked |= is_fresh;
        work.scans.useful_from = work.scans.useful_from.max(scan.began + Span::TICK);
        work.scans.is_cached = scan.list.age > Span::ZERO;
        self.spend_read(scan.incomplete.as_ref());
        self.remember(scan, detail, suspect);

        let is_sending = self.tx.open_attempt().is_some();
        match verdict {
            LookupVerdict::Found | LookupVerdict::Several => self.found(scan, is_fresh),
            LookupVerdict::Absent => {
                self.tx.clear_effect();
                // After a restore a first look may follow, and the reads so far are no refusals of it.
                if self.tx.is_untried()
                    && let Some(work) = self.tx.work_mut()
                {
                    work.reads.tries = 0;
                }
            }
            LookupVerdict::NameTaken if !is_sending && self.tx.resource_id().is_none() => {
                let is_unclear = scan.namesake.is_some() && self.may_have_made_it();
                self.tx.hold(if is_unclear { Cause::Namesake } else { Cause::NameTaken })
            }
            LookupVerdict::Inconclusive if self.tx.owes_first_look() => self.looked_first(scan),
            // A name that existed and is free again may be tried again.
            _ if is_fresh && scan.incomplete.is_none() => self.tx.resource.set_name_exists(false),
            LookupVerdict::NameTaken | LookupVerdict::Inconclusive => {}
        }
        let Some(work) = self.tx.work_mut().filter(|_| !is_sending) else { return };
        if is_fresh && let Some(proof) = work.passed_read.take() {
            self.verify(proof);
        } else if matches!(self.tx.resource, Resource::Several(_)) {
            self.tx.hold(Cause::MultipleMatches);
        }
    }

    /// Keeps what the scan showed, for a hold to quote.
    fn remember(&mut self, scan: &Scan, detail: String, suspect: Option<Suspect>) {
        self.tx.last_read = match (&scan.name_taken_by, &scan.incomplete) {
            (Some(other), _) => vec![Evidence::NameHeldBy(other.clone())],
            (None, Some(miss)) if miss.detail == detail => vec![Evidence::unread(miss)],
            _ if suspect.is_some() || detail.is_empty() => Vec::new(),
            _ => vec![Evidence::unread(&Miss::new(detail))],
        };
        if let Some((doubt, suspect)) = self.tx.doubt.as_mut().zip(suspect) {
            doubt.suspect = Some(suspect);
        }
    }

    /// What may be ours with its marker lost: cut off by the provider, or edited away since a backup.
    fn suspect_in(&self, scan: &Scan) -> Option<Suspect> {
        if !scan.ours.is_empty() || self.tx.resource_id().is_some() || self.tx.effect() == Effect::None {
            return None;
        }
        let is_restored = self.tx.may_be_forgotten();
        let (hold, seen, ids) = if !scan.look_alikes.is_empty() {
            (Cause::LookAlike, "listed with our text and no marker", &scan.look_alikes[..])
        } else if is_restored && !scan.unmarked.is_empty() {
            (
                Cause::UnmarkedItem,
                "listed with no marker, and perhaps newer than the backup",
                &scan.unmarked[..],
            )
        } else if is_restored && scan.hides_unmarked {
            (
                Cause::UnmarkedItem,
                "the lookup searches for the marker, so it cannot show such an item",
                &[][..],
            )
        } else if is_restored && scan.may_be_withdrawn {
            (Cause::MaybeWithdrawn, "it is not there, and this provider has had withdrawals", &[][..])
        } else {
            return None;
        };
        Some(Suspect {
            hold,
            seen: named(seen, ids),
            ids: Some(ids.iter().take(MAX_NAMED).cloned().collect()),
        })
    }

    /// The verdict, or what makes the scan inconclusive.
    fn judge(&self, scan: &Scan, suspect: Option<&Suspect>) -> Result<LookupVerdict, String> {
        match scan.ours.len() {
            0 => {}
            1 => return Ok(LookupVerdict::Found),
            _ => return Ok(LookupVerdict::Several),
        }
        if scan.name_taken_by.is_some() {
            return Ok(LookupVerdict::NameTaken);
        }
        if self.tx.owes_first_look() && scan.incomplete.is_none() {
            return Err(moved(&scan.list).unwrap_or("no earlier run's copy is listed".into()));
        }
        if let Some(other) = &scan.foreign_marker {
            let ours = self.at.bound_account;
            return Err(format!("our marker was seen under another account only: {other:?}, not {ours:?}"));
        }
        if let Some(suspect) = suspect {
            return Err(suspect.seen.clone());
        }
        if let Some(miss) = &scan.incomplete {
            return Err(miss.detail.clone());
        }
        if self.tx.work().is_some_and(|work| work.passed_read.is_some()) {
            return Err(
                "the list lacks the resource that was just read back, so it has checked nothing".into()
            );
        }
        let contract = self.at.contract.filter(|contract| self.sees_doubted_sends(contract, scan.credential));
        match contract.map(|contract| self.absence_time(contract)) {
            Some(Ok(time)) if scan.began >= time && self.tx.open_attempt().is_none() => {
                doubt_about(scan, self.earliest_effect(), time).map_or(Ok(LookupVerdict::Absent), Err)
            }
            Some(Ok(_)) => Err("not listed, but a write could still land".into()),
            _ => Err("not listed, which proves nothing here".into()),
        }
    }

    fn found(&mut self, scan: &Scan, is_fresh: bool) {
        let [id] = scan.ours.as_slice() else { return self.tx.resource.add_copies(&scan.ours) };
        if is_fresh && self.would_list_every_copy(scan) {
            self.tx.resource.forget_copies();
        }
        if !matches!(self.tx.resource, Resource::Several(_)) {
            self.tx.bind(id);
        }
    }

    /// Whether a copy that this scan lacks is really gone, and not just late or hidden. That needs an operator's
    /// grant since the last attempt, `settle` and `lag` to have passed, and a list that is beyond doubt.
    fn would_list_every_copy(&self, scan: &Scan) -> bool {
        let lookup = self.at.contract.and_then(|contract| contract.lookup).unwrap_or_default();
        self.tx.attempts.iter().all(|attempt| {
            attempt.start < self.tx.allowance.granted_at
                && (lookup.account_scoped || attempt.basis.credential == scan.credential)
        }) && !lookup.may_be_partial
            && scan.began >= self.listed_by()
            && doubt_about(scan, self.earliest_effect(), self.listed_by()).is_none()
    }
}

pub(crate) fn named(what: &str, ids: &[String]) -> String {
    let more = if ids.len() > MAX_NAMED { " and more" } else { "" };
    if ids.is_empty() {
        what.to_owned()
    } else {
        format!("{what}: {}{more}", ids[..ids.len().min(MAX_NAMED)].join(", "))
    }
}

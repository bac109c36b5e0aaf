//! Whether a send is safe, and from when. Every send passes through here.

use pubtx_contract::{KeyPromise, Span, Time};

use crate::doubt::Doubt;
use crate::draft::Draft;
use crate::next::Planner;
use crate::{Activity, Cause, Effect};

/// The reads that a resend needs: its read-back, and the lookup for a second copy.
pub(crate) const READS_AFTER_RESEND: u32 = 2;

pub(crate) enum Route {
    /// A send is safe from this time on, for this reason.
    At(Time, Activity),
    /// It will be safe once a lookup has proven absence.
    OnceAbsent,
}

impl Planner<'_> {
    /// The way to the next safe send, or what stands in it.
    pub fn route(&self) -> Result<Route, Cause> {
        let Draft { tx, at, .. } = self.draft;
        if let Some(hold) = tx.allowance.stops.iter().next() {
            return Err(hold);
        }
        if tx.cancel_requested() {
            return Err(Cause::CancelRequested);
        }
        if tx.past.has_window_passed {
            return Err(Cause::WindowPassed);
        }
        let earliest = at.now.max(self.work.sends.next).max(tx.allowance.quiet_until);
        let route = match (tx.effect(), &tx.doubt) {
            (Effect::None, _) => self.route_without_effect(earliest)?,
            (_, Some(doubt)) if tx.duplicates().is_empty() => self.route_in_doubt(doubt, earliest)?,
            _ => return Err(Cause::MultipleMatches),
        };
        match route {
            Route::OnceAbsent => Ok(route),
            _ if !at.caller_permitted => Err(Cause::NotPermitted),
            _ if self.work.recheck.is_some() => Err(Cause::ReadsOnly),
            _ if tx.sends_used() >= tx.budget().max_sends => Err(Cause::SendsSpent),
            _ if at.manual_resend && tx.past.first_doubt.is_some() && !tx.allowance.is_resend_approved => {
                Err(Cause::ResendNeedsApproval)
            }
            _ if self.draft.may_be_cancelled() => Err(Cause::MayBeCancelled),
            Route::At(..) => Ok(route),
        }
    }

    /// An expired contract does not stop this send, since it cannot duplicate anything.
    fn route_without_effect(&self, earliest: Time) -> Result<Route, Cause> {
        let (tx, terms) = (&self.draft.tx, &self.contract.terms);
        if terms.source.is_none() {
            Err(Cause::ProvenanceMissing)
        } else if tx.sends_used() > 0 && terms.key != tx.terms.key {
            Err(Cause::ContractChanged)
        } else if self.draft.wants_audit() && tx.reads_left() < READS_AFTER_RESEND {
            Err(Cause::ReadsSpent)
        } else {
            Ok(Route::At(earliest, Activity::NoEffect))
        }
    }

    fn route_in_doubt(&self, doubt: &Doubt, earliest: Time) -> Result<Route, Cause> {
        let (draft, contract) = (self.draft, self.contract);
        if draft.tx.change.is_some() {
            let route = Route::At(earliest, Activity::HarmlessRepeat);
            return if contract.is_current(earliest) { Ok(route) } else { Err(Cause::ContractExpired) };
        }
        // A withdrawal frees a name, so the provider would take it again.
        if contract.unique_name && draft.tx.may_have_been_withdrawn() {
            return Err(Cause::MaybeWithdrawn);
        }
        let is_repeat_safe = contract.key.is_some() || contract.unique_name;
        if doubt.basis.request != contract.request && (doubt.basis.is_guarded || is_repeat_safe) {
            return Err(Cause::ContractChanged);
        }
        if !is_repeat_safe {
            return draft.absence_time(contract).map(|_| Route::OnceAbsent);
        }
        // A sender that was taken over may write until its deadline, by its own clock.
        let silent = draft.tx.attempts.iter().filter(|attempt| attempt.is_abandoned());
        let earliest = silent.map(|attempt| attempt.deadline + draft.at.skew).fold(earliest, Time::max);
        let (time, activity) = match contract.key {
            Some(key) if !contract.unique_name => {
                (self.replay_time(key, doubt, earliest)?, Activity::ReplayByKey)
            }
            _ if !draft.sees_doubted_sends(contract, contract.credential) => {
                return Err(Cause::CredentialScoped);
            }
            _ => (earliest, Activity::ResendByName),
        };
        if contract.is_current(time) { Ok(Route::At(time, activity)) } else { Err(Cause::ContractExpired) }
    }

    fn replay_time(&self, key: KeyPromise, doubt: &Doubt, earliest: Time) -> Result<Time, Cause> {
        let (contract, skew) = (self.contract, self.draft.at.skew);
        let window = key.window.ok_or(Cause::NoWindow)?;
        if !key.account_scoped && doubt.basis.credential != contract.credential {
            return Err(Cause::CredentialChanged);
        }
        let time = if key.concurrent_safe {
            earliest
        } else {
            earliest.max(doubt.until + contract.settle.ok_or(Cause::MayStillRun)? + skew + Span::TICK)
        };
        let deadline = time + self.draft.at.recording_time + contract.timeout;
        let latest_arrival = deadline + contract.settle.unwrap_or_default() + skew;
        if latest_arrival < doubt.since + window { Ok(time) } else { Err(Cause::WindowExpired) }
    }
}

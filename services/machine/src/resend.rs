//! Whether a send is safe, and from when. Every send passes through here.

use pubtx_contract::{KeyPromise, Span, Time};

use crate::doubt::Doubt;
use crate::next::Planner;
use crate::step::Step;
use crate::{Activity, Effect, Hold};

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
    pub fn route(&self) -> Result<Route, Hold> {
        let Step { tx, at, .. } = self.step;
        if let Some(hold) = tx.allowance.sends_stopped {
            return Err(hold);
        }
        if tx.cancel_requested() {
            return Err(Hold::CancelRequested);
        }
        if tx.past.has_window_passed {
            return Err(Hold::WindowPassed);
        }
        let earliest = at.now.max(self.work.sends.next).max(tx.allowance.quiet_until);
        let route = match (tx.effect(), &tx.doubt) {
            (Effect::None, _) => self.route_without_effect(earliest)?,
            (_, Some(doubt)) if tx.duplicates().is_empty() => self.route_in_doubt(doubt, earliest)?,
            _ => return Err(Hold::MultipleMatches),
        };
        match route {
            Route::OnceAbsent => Ok(route),
            _ if !at.caller_permitted => Err(Hold::NotPermitted),
            _ if self.work.recheck.is_some() => Err(Hold::ReadsOnly),
            _ if tx.sends_used() >= tx.budget().max_sends => Err(Hold::SendsSpent),
            _ if at.manual_resend && tx.past.first_doubt.is_some() && !tx.allowance.is_resend_approved => {
                Err(Hold::NeedsApproval)
            }
            Route::At(..) => Ok(route),
        }
    }

    /// An expired contract does not stop this send, since it cannot duplicate anything.
    fn route_without_effect(&self, earliest: Time) -> Result<Route, Hold> {
        let (tx, terms) = (&self.step.tx, &self.contract.terms);
        if terms.source.is_none() {
            Err(Hold::ProvenanceMissing)
        } else if tx.sends_used() > 0 && terms.key != tx.terms.key {
            Err(Hold::ContractChanged)
        } else if self.step.wants_audit() && tx.reads_left() < READS_AFTER_RESEND {
            Err(Hold::ReadsSpent)
        } else {
            Ok(Route::At(earliest, Activity::NoEffect))
        }
    }

    fn route_in_doubt(&self, doubt: &Doubt, earliest: Time) -> Result<Route, Hold> {
        let (step, contract) = (self.step, self.contract);
        if step.tx.change.is_some() {
            let route = Route::At(earliest, Activity::HarmlessRepeat);
            return if contract.is_current(earliest) { Ok(route) } else { Err(Hold::ContractExpired) };
        }
        // A withdrawal frees a name, so the provider would take it again.
        if contract.unique_name
            && doubt.suspect.as_ref().is_some_and(|suspect| suspect.hold == Hold::MaybeWithdrawn)
        {
            return Err(Hold::MaybeWithdrawn);
        }
        let is_repeat_safe = contract.key.is_some() || contract.unique_name;
        if doubt.basis.request != contract.request && (doubt.basis.is_guarded || is_repeat_safe) {
            return Err(Hold::ContractChanged);
        }
        if !is_repeat_safe {
            return step.absence_time(contract).map(|_| Route::OnceAbsent);
        }
        // A sender that was taken over may write until its deadline, by its own clock.
        let silent = step.tx.attempts.iter().filter(|attempt| attempt.is_abandoned());
        let earliest = silent.map(|attempt| attempt.deadline + step.at.skew).fold(earliest, Time::max);
        let (time, activity) = match contract.key {
            Some(key) if !contract.unique_name => {
                (self.replay_time(key, doubt, earliest)?, Activity::ReplayByKey)
            }
            _ if !step.sees_doubted_sends(contract, contract.credential) => {
                return Err(Hold::CredentialScoped);
            }
            _ => (earliest, Activity::ResendByName),
        };
        if contract.is_current(time) { Ok(Route::At(time, activity)) } else { Err(Hold::ContractExpired) }
    }

    fn replay_time(&self, key: KeyPromise, doubt: &Doubt, earliest: Time) -> Result<Time, Hold> {
        let (contract, skew) = (self.contract, self.step.at.skew);
        let window = key.window.ok_or(Hold::NoWindow)?;
        if !key.account_scoped && doubt.basis.credential != contract.credential {
            return Err(Hold::CredentialChanged);
        }
        let time = if key.concurrent_safe {
            earliest
        } else {
            earliest.max(doubt.until + contract.settle.ok_or(Hold::MayStillRun)? + skew + Span::TICK)
        };
        let latest_arrival = time + contract.timeout + contract.settle.unwrap_or_default() + skew;
        if latest_arrival < doubt.since + window { Ok(time) } else { Err(Hold::WindowExpired) }
    }
}

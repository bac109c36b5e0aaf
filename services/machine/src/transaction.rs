//! What is known about one intent.

use std::sync::Arc;

use minicbor::{Decode, Encode};
use pubtx_contract::{Contract, Outputs, Span, Terms, Time};

use crate::change::Changing;
use crate::doubt::{Basis, Doubt, Suspect};
use crate::first_look::FirstLook;
use crate::hold::Stops;
use crate::patience::LateLook;
use crate::resource::Resource;
use crate::restore::Heeded;
use crate::stage::{Recheck, Stage, Wait, Work};
use crate::{
    Attempt, Budget, Cause, Effect, Ending, Evidence, Outcome, Pause, Phase, Reason, Schedule, State, Why,
};

/// Only [`decide`](crate::decide) changes one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Transaction {
    pub(crate) stage: Stage,
    pub(crate) resource: Resource,
    pub(crate) doubt: Option<Doubt>,
    pub(crate) attempts: Vec<Attempt>,
    /// The contract that the latest send relied on.
    pub(crate) terms: Arc<Terms>,
    pub(crate) allowance: Allowance,
    pub(crate) past: Past,
    /// What the latest read showed, unless it showed what was wanted.
    pub(crate) last_read: Vec<Evidence>,
    pub(crate) inputs: Vec<String>,
    /// Of the latest read-back that passed, or of the acceptance where there is no read-back.
    pub(crate) outputs: Outputs,
    /// `None` for a create.
    pub(crate) change: Option<Changing>,
    /// Where a resource that differs in content was read, if no marker shows whose it is.
    pub(crate) read_address: Option<u64>,
    /// As the latest read showed it.
    pub(crate) resource_version: Option<u64>,
    /// Only while it is held.
    pub(crate) late_look: Option<LateLook>,
    /// The times that it was last moved to.
    pub(crate) moved: Option<Schedule>,
    /// Not stored, since the withdrawal's own record says it.
    pub(crate) is_withdrawn: bool,
}

/// What a transaction may still do, apart from what the evidence allows.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub(crate) struct Allowance {
    #[n(0)]
    pub budget: Budget,
    #[n(1)]
    pub granted_at: Time,
    #[n(2)]
    pub reads_used: u32,
    /// The end of the provider's Retry-After.
    #[n(3)]
    pub quiet_until: Time,
    #[n(4)]
    pub is_cancel_requested: bool,
    /// An operator's RETRY has approved one resend.
    #[n(5)]
    pub is_resend_approved: bool,
    #[n(6)]
    #[cbor(default)]
    pub stops: Stops,
    /// Spent behind its account's own limits since the grant, which puts the deadline off.
    #[n(7)]
    #[cbor(default)]
    pub time_in_line: Span,
    /// Its caller has limited its reads, so none is made once it is held.
    #[n(8)]
    #[cbor(default)]
    pub has_own_reads: bool,
}

impl Allowance {
    pub fn start_deadline(&mut self, now: Time) {
        self.granted_at = now;
        self.time_in_line = Span::ZERO;
    }
}

/// What stays true after a doubt has been cleared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
pub(crate) struct Past {
    /// A doubt was cleared, so a second copy has to be looked for after the read-back.
    #[n(0)]
    pub was_doubt_cleared: bool,
    /// Some send was not covered by a provider's key.
    #[n(1)]
    pub has_unkeyed_send: bool,
    /// The start of the earliest attempt that was ever in doubt.
    #[n(2)]
    pub first_doubt: Option<Time>,
    /// Its `send_before` has come, even if a slower clock should say otherwise.
    #[n(3)]
    #[cbor(default)]
    pub has_window_passed: bool,
    #[n(4)]
    #[cbor(default)]
    pub is_approved: bool,
    /// The latest read-back passed in all but content.
    #[n(5)]
    #[cbor(default)]
    pub differs_in_content_only: bool,
    #[n(6)]
    pub restore: Option<Heeded>,
    #[n(7)]
    pub first_look: Option<FirstLook>,
}

impl Transaction {
    pub fn outcome(&self) -> Outcome {
        match self.phase() {
            Phase::Active => Outcome::Working,
            Phase::Held => Outcome::Held,
            Phase::Final if self.is_withdrawn => Outcome::Withdrawn,
            Phase::Final if self.is_published() => Outcome::Published,
            Phase::Final if self.effect() == Effect::None => Outcome::NotPublished,
            Phase::Final => Outcome::Unconfirmed,
        }
    }

    pub fn effect(&self) -> Effect {
        if matches!(self.stage, Stage::Verified(_)) {
            Effect::Confirmed
        } else if self.resource.is_reported() {
            Effect::Reported
        } else if self.doubt.is_some() || self.open_attempt().is_some() || self.resource_id().is_some() {
            Effect::Possible
        } else {
            Effect::None
        }
    }

    pub fn state(&self) -> State {
        match self.stage {
            Stage::Active(_) if self.open_attempt().is_some() => State::Sending,
            Stage::Active(_) if self.resource_id().is_some() => State::Verifying,
            Stage::Active(_) if self.change.is_some() && self.resource.is_reported() => State::Verifying,
            Stage::Active(_) if self.effect() != Effect::None || self.resource.name_exists() => {
                State::Reconciling
            }
            Stage::Held(_) | Stage::Waiting(Wait::Approval { .. }) => self.held_state(),
            Stage::Active(_) | Stage::Waiting(_) => State::Pending,
            Stage::Verified(_) => State::Verified,
            Stage::Failed => State::Failed,
            Stage::Cancelled => State::Cancelled,
            Stage::Stopped(_) if self.effect() == Effect::None => State::Cancelled,
            Stage::Closed | Stage::Stopped(_) => State::Closed,
        }
    }

    /// Unless the reason has a state of its own, the effect names the hold.
    fn held_state(&self) -> State {
        match (self.reason(), self.effect()) {
            (Reason::KeyConflict, _) => State::DuplicateBlocked,
            (Reason::KeyWindowExpired | Reason::ContractExpired | Reason::ContractChanged, _) => {
                State::StaleEvidence
            }
            (Reason::ProvenanceMissing, Effect::None) => State::Unknown,
            (_, Effect::None) => State::Deferred,
            (_, Effect::Possible) => State::Ambiguous,
            (_, Effect::Reported | Effect::Confirmed) => State::Unverified,
        }
    }

    pub fn phase(&self) -> Phase {
        self.state().phase()
    }

    pub fn why(&self) -> Why {
        if self.is_verified_withdrawal() { Why::Ended(Ending::ShownGone) } else { self.stage.why() }
    }

    pub fn reason(&self) -> Reason {
        self.why().reason()
    }

    pub fn terms(&self) -> &Arc<Terms> {
        &self.terms
    }

    pub fn budget(&self) -> Budget {
        self.allowance.budget
    }

    /// When the budget's deadline passes.
    pub fn expiry(&self, pauses: &[Pause], now: Time) -> Time {
        self.budget().expiry(self.allowance.granted_at, pauses, now) + self.allowance.time_in_line
    }

    pub fn reads_used(&self) -> u32 {
        self.allowance.reads_used
    }

    pub fn sends_used(&self) -> u32 {
        self.attempts.iter().filter(|attempt| attempt.was_sent()).count() as u32
    }

    pub fn cancel_requested(&self) -> bool {
        self.allowance.is_cancel_requested
    }

    /// Those that are kept, oldest first.
    pub fn attempts(&self) -> &[Attempt] {
        &self.attempts
    }

    /// Each attempt that is kept, with its number among all that were made.
    pub fn numbered_attempts(&self) -> impl Iterator<Item = (u32, &Attempt)> {
        self.attempts.iter().scan(0, |number, attempt| {
            *number += attempt.omitted_before + 1;
            Some((*number, attempt))
        })
    }

    pub fn attempts_made(&self) -> u32 {
        self.numbered_attempts().last().map_or(0, |(number, _)| number)
    }

    /// Whether the provider's own key covered every send.
    pub fn provider_exactly_once(&self) -> bool {
        self.sends_used() > 0 && !self.past.has_unkeyed_send
    }

    pub fn resource_id(&self) -> Option<&str> {
        self.resource.id()
    }

    /// Every id of ours, when there is more than one.
    pub fn duplicates(&self) -> &[String] {
        self.resource.copies()
    }

    /// The operator who gave the bound id, unless the provider has given it too.
    pub fn bound_by(&self) -> Option<&str> {
        self.resource.binding().map(|binding| binding.by.as_str())
    }

    /// An operator gave the bound id, and no read has shown it yet.
    pub fn is_on_operators_word(&self) -> bool {
        self.resource.binding().is_some_and(|binding| !binding.is_found)
    }

    /// How a VERIFIED one was read back.
    pub fn verified_by(&self) -> Option<&str> {
        if let Stage::Verified(proof) = &self.stage { Some(proof.method()) } else { None }
    }

    /// What the ledger must keep unique for a published one, where no marker shows whose the resource is.
    pub fn published_address(&self) -> Option<u64> {
        match &self.stage {
            Stage::Verified(proof) => proof.address(),
            Stage::Stopped(Ending::DifferenceAccepted) => self.read_address,
            _ => None,
        }
    }

    /// The ids of the first few items that may be ours without their marker.
    pub fn suspect_ids(&self) -> &[String] {
        self.suspect().and_then(|suspect| suspect.ids.as_deref()).unwrap_or_default()
    }

    /// Whether its doubt covers sends that a restored ledger has forgotten.
    pub fn may_be_forgotten(&self) -> bool {
        self.doubt.as_ref().is_some_and(|doubt| doubt.covers_forgotten)
    }

    /// Whether the latest attempt was this very request. `None` if there was no attempt.
    pub fn was_sent_under(&self, contract: &Contract) -> Option<bool> {
        self.attempts.last().map(|attempt| attempt.basis.request == contract.request)
    }

    /// `None` unless it is active.
    pub(crate) fn work(&self) -> Option<&Work> {
        if let Stage::Active(work) = &self.stage { Some(work) } else { None }
    }

    pub(crate) fn work_mut(&mut self) -> Option<&mut Work> {
        if let Stage::Active(work) = &mut self.stage { Some(work) } else { None }
    }

    /// The hold to go back to after reads that change nothing, if it is held or being rechecked.
    pub(crate) fn recheck(&self) -> Option<Recheck> {
        match &self.stage {
            Stage::Held(cause) => Some(Recheck { effect: self.effect(), hold: *cause }),
            _ => self.work()?.recheck,
        }
    }

    pub(crate) fn hold(&mut self, cause: Cause) {
        self.stage = Stage::Held(cause);
    }

    pub(crate) fn reads_left(&self) -> u32 {
        self.budget().max_reads.saturating_sub(self.reads_used())
    }

    pub(crate) fn open_attempt(&self) -> Option<&Attempt> {
        self.attempts.last().filter(|attempt| attempt.outcome.is_none())
    }

    /// When the last send, remembered or forgotten, can no longer take effect.
    pub(crate) fn settled_at(&self) -> Option<Time> {
        let ends = self.attempts.iter().map(|attempt| (attempt.end(), attempt.basis));
        let ends = ends.chain(self.doubt.as_ref().map(|doubt| (doubt.until, doubt.basis)));
        ends.map(|(end, basis)| end + basis.settle.unwrap_or_default()).max()
    }

    /// Widens the doubt to cover one more attempt.
    pub(crate) fn add_doubt(&mut self, since: Time, until: Time, basis: Basis) -> &mut Doubt {
        self.past.first_doubt = Some(self.past.first_doubt.map_or(since, |first| first.min(since)));
        let doubt = self.doubt.get_or_insert_with(|| Doubt::new(since, until, basis));
        doubt.widen(since, until, basis);
        doubt
    }

    /// Takes the effect back to none. Only an absent lookup and an operator's word call this.
    pub(crate) fn clear_effect(&mut self) {
        self.resource = Resource::Unseen;
        self.doubt = None;
        self.past.was_doubt_cleared = true;
    }

    pub(crate) fn suspect(&self) -> Option<&Suspect> {
        self.doubt.as_ref()?.suspect.as_ref()
    }

    pub(crate) fn forget_suspects(&mut self) {
        if let Some(doubt) = &mut self.doubt {
            doubt.suspect = None;
        }
    }

    /// Binds an id that the provider gave. The first is read back at once.
    pub(crate) fn bind(&mut self, id: &str) {
        if self.resource_id().is_none()
            && let Some(work) = self.work_mut()
        {
            work.reads = Default::default();
        }
        self.forget_suspects();
        self.resource.bind(id);
    }
}

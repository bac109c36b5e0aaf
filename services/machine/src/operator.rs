//! What people do to a transaction: cancel it, or resolve a hold.

use minicbor::{Decode, Encode};
use pubtx_contract::{Span, Time};
use serde::Deserialize;

use crate::stage::{Recheck, Stage, Work};
use crate::step::Step;
use crate::{Effect, Ending, Event, Hold, Phase, State, Transaction};

/// The most of a Retry-After that outlives a grant, so that an absurd one is not for ever.
const MAX_QUIET_AFTER_GRANT: Span = Span::minutes(60);

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Encode, Decode)]
#[serde(rename_all = "snake_case")]
#[cbor(flat)]
pub enum Action {
    #[n(0)]
    Retry,
    #[n(1)]
    Recheck,
    #[n(2)]
    Bind {
        #[n(0)]
        resource_id: String,
    },
    #[n(3)]
    ConfirmAbsent,
    #[n(4)]
    Close,
    #[n(5)]
    Accept,
    #[n(6)]
    Approve,
}

impl Action {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Retry => "RETRY",
            Self::Recheck => "RECHECK",
            Self::Bind { .. } => "BIND",
            Self::ConfirmAbsent => "CONFIRM_ABSENT",
            Self::Close => "CLOSE",
            Self::Accept => "ACCEPT",
            Self::Approve => "APPROVE",
        }
    }
}

/// Why an action is not allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("it is {}, and operators act on held transactions only", .0.name())]
    NotHeld(State),
    #[error("no attempt took effect, so there is no resource to bind")]
    NothingToBind,
    #[error("an attempt could still take effect for another {} s", .wait.as_seconds_f64().ceil())]
    NotSettled { wait: Span },
    #[error("a change has its subject's resource, and can name no other")]
    BindOfChange,
    #[error("no read-back has shown a resource that is ours and differs in content alone")]
    NothingToAccept,
    #[error("it is not waiting for an approval")]
    NothingToApprove,
    #[error("it has to be approved first")]
    Unapproved,
    #[error("it has to be approved by someone other than the caller that submitted it")]
    OwnIntent,
}

/// The actions that would not be refused. The id in `Bind` is left empty.
pub fn allowed_actions(transaction: &Transaction, now: Time) -> Vec<Action> {
    let bind = Action::Bind { resource_id: String::new() };
    let all = [
        Action::Retry,
        Action::Recheck,
        bind,
        Action::ConfirmAbsent,
        Action::Accept,
        Action::Approve,
        Action::Close,
    ];
    all.into_iter().filter(|action| check(transaction, action, now).is_ok()).collect()
}

fn check(tx: &Transaction, action: &Action, now: Time) -> Result<(), Refusal> {
    // An id that an operator has just given may be corrected at once.
    let is_correction = matches!(action, Action::Bind { .. }) && tx.is_on_operators_word();
    if tx.phase() != Phase::Held && !(tx.phase() == Phase::Active && is_correction) {
        return Err(Refusal::NotHeld(tx.state()));
    }
    let is_acceptable = tx.past.differs_in_content_only
        && matches!(tx.stage, Stage::Held(Hold::PayloadMismatch | Hold::ChangeNotShown))
        && !tx.resource.has_unresolved_copies();
    match action {
        Action::Close => Ok(()),
        Action::Approve => {
            if tx.awaits_approval() {
                Ok(())
            } else {
                Err(Refusal::NothingToApprove)
            }
        }
        _ if tx.awaits_approval() => Err(Refusal::Unapproved),
        Action::Accept if !is_acceptable => Err(Refusal::NothingToAccept),
        Action::Bind { .. } if tx.change.is_some() => Err(Refusal::BindOfChange),
        Action::Bind { .. } if tx.effect() == Effect::None => Err(Refusal::NothingToBind),
        Action::ConfirmAbsent => match tx.settled_at() {
            Some(settled) if now < settled => Err(Refusal::NotSettled { wait: settled - now }),
            _ => Ok(()),
        },
        _ => Ok(()),
    }
}

impl Step<'_> {
    /// It ends CANCELLED as soon as the effect is none, which `plan` sees to.
    pub fn cancel(&mut self, by: &str) {
        if self.tx.phase() != Phase::Final && !self.tx.cancel_requested() {
            self.tx.allowance.is_cancel_requested = true;
            self.events.push(Event::CancelRequested { by: by.to_owned() });
        }
    }

    pub fn resolve(&mut self, action: &Action, by: &str, note: &str) -> Result<(), Refusal> {
        check(&self.tx, action, self.at.now)?;
        self.events.push(Event::Resolved {
            action: action.clone(),
            by: by.to_owned(),
            note: note.to_owned(),
        });
        match action {
            Action::Retry => {
                self.grant_budget();
                let allowance = &mut self.tx.allowance;
                (allowance.sends_stopped, allowance.is_resend_approved) = (None, true);
            }
            Action::Recheck => self.grant_reads(self.recheck()),
            Action::Bind { resource_id } => {
                self.grant_reads(None);
                self.tx.resource.bind_on_word(resource_id, by);
            }
            Action::ConfirmAbsent => {
                self.tx.clear_effect();
                self.tx.last_read.clear();
                self.tx.hold(Hold::Attested);
            }
            Action::Close => self.tx.stage = Stage::Closed,
            Action::Accept => {
                self.tx.bind_read_id();
                self.tx.stage = Stage::Stopped(Ending::DifferenceAccepted);
            }
            Action::Approve => self.approve(by)?,
        }
        Ok(())
    }

    /// The hold to go back to after reads that change nothing, if it is held or being rechecked.
    pub fn recheck(&self) -> Option<Recheck> {
        match &self.tx.stage {
            Stage::Held(hold) => Some(Recheck { effect: self.tx.effect(), hold: *hold }),
            _ => self.tx.work()?.recheck,
        }
    }

    pub fn grant_budget(&mut self) {
        self.grant_reads(None);
        let budget = &mut self.tx.allowance.budget;
        budget.max_sends = budget.max_sends.saturating_add(self.at.grant.max_sends);
    }

    /// Makes it active with more reads, and restarts the deadline.
    pub fn grant_reads(&mut self, recheck: Option<Recheck>) {
        let (allowance, now) = (&mut self.tx.allowance, self.at.now);
        allowance.budget.max_reads = allowance.budget.max_reads.saturating_add(self.at.grant.max_reads);
        (allowance.budget.deadline, allowance.granted_at) = (self.at.grant.deadline, now);
        allowance.quiet_until = allowance.quiet_until.min(now + MAX_QUIET_AFTER_GRANT);
        self.tx.stage = Stage::Active(Work { recheck, ..Work::new(now) });
        self.tx.forget_suspects();
        self.tx.last_read.clear();
        self.tx.past.differs_in_content_only = false;
    }
}

//! What can be done to a held transaction, by whom, and when.

use minicbor::{Decode, Encode};
use pubtx_contract::{Intent, Span, Time};

use crate::{Budget, Cause, Effect, HoldKind, Phase, State, Transaction};

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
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
    /// The id in `Bind` is left empty.
    pub fn all() -> [Self; 7] {
        let bind = Self::Bind { resource_id: String::new() };
        [Self::Retry, Self::Recheck, bind, Self::ConfirmAbsent, Self::Accept, Self::Approve, Self::Close]
    }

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

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Actor {
    pub name: String,
    pub authority: Authority,
    /// The intent scopes in which the same person publishes.
    pub scopes: Vec<String>,
}

impl Actor {
    pub fn new(name: &str, authority: Authority) -> Self {
        Self { name: name.to_owned(), authority, scopes: Vec::new() }
    }

    pub fn operator(name: &str) -> Self {
        Self::new(name, Authority::ById)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Authority {
    /// pubtx itself, once the account works again.
    AutoRetry,
    /// Whoever has put the account again, or the caller that asks for its intent again.
    Owner,
    /// An operator, who has seen a count as of this time and not the transaction.
    ByFilter { seen_at: Time },
    /// An operator who names this one transaction.
    ById,
}

impl Authority {
    pub(crate) fn is_operator(self) -> bool {
        matches!(self, Self::ByFilter { .. } | Self::ById)
    }

    /// Whether it may take this action on any transaction at all.
    pub fn covers(self, action: &Action) -> Result<(), Refusal> {
        match (self, action) {
            (Self::ById, _) | (_, Action::Retry) => Ok(()),
            (Self::ByFilter { .. }, Action::Bind { .. } | Action::Approve) => Err(Refusal::NeedsItsId),
            (Self::ByFilter { .. }, _) => Ok(()),
            (Self::AutoRetry | Self::Owner, _) => Err(Refusal::NeedsAnOperator),
        }
    }
}

/// Whose intent a transaction is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Submitter<'a> {
    pub name: &'a str,
    pub scope: &'a str,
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
    #[error("that resource is another transaction's")]
    ResourceTaken,
    #[error("no read-back has shown a resource that is ours and differs in content alone")]
    NothingToAccept,
    #[error("it is not waiting for an approval")]
    NothingToApprove,
    #[error("it has to be approved first")]
    Unapproved,
    #[error("it has to be approved by someone other than the caller that submitted it")]
    OwnIntent,
    #[error("its payload is not the one that was seen")]
    OtherPayload,
    #[error("it has been sent, tried or released, or has ended, so its time cannot be moved")]
    NotMovable,
    #[error("an attempt has taken effect, or may have")]
    HasEffect,
    #[error("it needs an operator")]
    NeedsAnOperator,
    #[error("it needs a look at this one transaction; resolve it by its id")]
    NeedsItsId,
}

impl Transaction {
    /// Whether [`decide`](crate::decide) would take the action, unless its resource is another transaction's.
    pub fn permits(
        &self,
        action: &Action,
        by: &Actor,
        submitter: Submitter<'_>,
        now: Time,
    ) -> Result<(), Refusal> {
        self.allows(action, by, now)?;
        let is_own = by.name == submitter.name || by.scopes.iter().any(|scope| scope == submitter.scope);
        if *action == Action::Approve && is_own { Err(Refusal::OwnIntent) } else { Ok(()) }
    }

    /// For an approval of the payload with this hash. One that is approved already passes, so a repeat is no error.
    pub fn permits_approval(
        &self,
        by: &Actor,
        seen_hash: &str,
        intent: &Intent,
        caller: &str,
    ) -> Result<(), Refusal> {
        if seen_hash != intent.payload_hash {
            Err(Refusal::OtherPayload)
        } else if self.is_approved() {
            Ok(())
        } else if self.awaits_approval() {
            self.permits(&Action::Approve, by, Submitter { name: caller, scope: &intent.scope }, Time::EPOCH)
        } else {
            Err(Refusal::NothingToApprove)
        }
    }

    /// The id that the action would make this transaction's on an operator's word.
    pub fn resource_claimed_by<'a>(&'a self, action: &'a Action) -> Option<&'a str> {
        match action {
            Action::Bind { resource_id } => Some(resource_id),
            Action::Accept => self.bound_by().and(self.resource_id()),
            _ => None,
        }
    }

    /// Whether its bound id is out of every other transaction's reach. An operator's guess takes nothing.
    pub fn owns_its_resource(&self) -> bool {
        let is_ours = self.is_published() || self.bound_by().is_none();
        self.change.is_none() && self.resource_id().is_some() && is_ours && !self.is_withdrawn
    }

    /// The rules that do not depend on whose intent it is.
    pub(crate) fn allows(&self, action: &Action, by: &Actor, now: Time) -> Result<(), Refusal> {
        by.authority.covers(action)?;
        // An id that an operator has just given may be corrected at once.
        let is_correction = matches!(action, Action::Bind { .. }) && self.is_on_operators_word();
        if self.phase() != Phase::Held && !(self.phase() == Phase::Active && is_correction) {
            return Err(Refusal::NotHeld(self.state()));
        }
        match action {
            Action::Close => Ok(()),
            Action::Approve if self.awaits_approval() => Ok(()),
            Action::Approve => Err(Refusal::NothingToApprove),
            _ if self.awaits_approval() => Err(Refusal::Unapproved),
            Action::Retry => self.allows_retry(by.authority),
            Action::Accept if !self.is_acceptable() => Err(Refusal::NothingToAccept),
            Action::Accept if self.bound_by().is_some() && by.authority != Authority::ById => {
                Err(Refusal::NeedsItsId)
            }
            Action::Bind { .. } if self.change.is_some() => Err(Refusal::BindOfChange),
            Action::Bind { .. } if self.effect() == Effect::None => Err(Refusal::NothingToBind),
            Action::ConfirmAbsent => self.allows_attesting(by.authority, now),
            Action::Recheck | Action::Accept | Action::Bind { .. } => Ok(()),
        }
    }

    fn allows_retry(&self, authority: Authority) -> Result<(), Refusal> {
        let kind = self.held_for().map_or(HoldKind::Spent, Cause::kind);
        match (kind.yields_to(authority), authority.is_operator()) {
            (true, true) => Ok(()),
            // Every attempt stays in the row, so renewals cannot go on for ever.
            (true, false) if self.sends_used() < Budget::MAX_SENDS => Ok(()),
            (false, true) => Err(Refusal::NeedsItsId),
            (_, false) => Err(Refusal::NeedsAnOperator),
        }
    }

    fn allows_attesting(&self, authority: Authority, now: Time) -> Result<(), Refusal> {
        let looked_at = match authority {
            // The provider's own word is overruled only for a transaction that the operator has seen.
            Authority::ByFilter { .. } if self.effect() != Effect::Possible => {
                return Err(Refusal::NeedsItsId);
            }
            // A post that was withdrawn is absent too, and must not come back for that.
            Authority::ByFilter { .. } if self.may_have_been_withdrawn() => return Err(Refusal::NeedsItsId),
            Authority::ByFilter { seen_at } => seen_at.min(now),
            _ => now,
        };
        match self.settled_at() {
            Some(settled) if looked_at < settled => Err(Refusal::NotSettled { wait: settled - looked_at }),
            _ => Ok(()),
        }
    }

    pub(crate) fn may_have_been_withdrawn(&self) -> bool {
        self.suspect().is_some_and(|suspect| suspect.hold == Cause::MaybeWithdrawn)
    }

    fn is_acceptable(&self) -> bool {
        self.past.differs_in_content_only
            && matches!(self.held_for(), Some(Cause::PayloadMismatch | Cause::ChangeNotShown))
            && !self.resource.has_unresolved_copies()
    }
}

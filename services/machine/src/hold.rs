//! A hold as a value: its cause, its evidence, who may lift it, and its remedies.

use minicbor::data::Type;
use minicbor::{Decode, Decoder, Encode, Encoder, decode, encode};
use pubtx_contract::Time;

use crate::state::numbered;
use crate::{Action, Actor, Authority, Cause, Effect, Evidence, Refusal, Transaction, Why};

numbered! {
    /// What it takes to lift a hold, from the least to the most.
    HoldKind {
        Spent = 1 "SPENT",
        Consent = 2 "CONSENT",
        Evidence = 3 "EVIDENCE",
        Judgement = 4 "JUDGEMENT",
    }
}

impl HoldKind {
    /// The one rule for every RETRY. No RETRY lifts a hold for evidence by itself: it makes pubtx read again, and
    /// a send still needs a route.
    pub fn yields_to(self, authority: Authority) -> bool {
        match (self, authority) {
            (Self::Spent, _) => true,
            (_, Authority::AutoRetry | Authority::Owner) => false,
            (Self::Judgement, Authority::ByFilter { .. }) => false,
            (_, Authority::ByFilter { .. } | Authority::ById) => true,
        }
    }
}

impl Cause {
    pub fn kind(self) -> HoldKind {
        use Cause::*;
        match self {
            SendsSpent | ReadsSpent | DeadlinePassed | ReadBackUnavailable | CredentialsRefused
            | NotPermitted | AccountChanged | OthersSecret | FileUnavailable | ContractMissing
            | ProvenanceMissing | FirstLookFailed | OtherLedger => HoldKind::Spent,
            NeedsApproval | ResendNeedsApproval | Attested | ReadsOnly | Rejected | MayBeCancelled => {
                HoldKind::Consent
            }
            EarlierMayLand | ForgottenChange | AlreadyWithdrawn | MaybeWithdrawn | OthersWrite => {
                HoldKind::Judgement
            }
            NoRoute | NoProof | NoPaging | Namesake | NoId | ForeignAnswer | LookAlike | UnmarkedItem
            | NoWindow | MayStillRun | CredentialChanged | StoredError | WorkFailed | CancelRequested
            | KeyConflict | NameTaken | WindowExpired | WindowPassed | ContractExpired | ContractChanged
            | CredentialScoped | NoReadBack | BoundIdNotFound | AccountMismatch | PayloadMismatch
            | StateMismatch | MultipleMatches | AlreadyBound | SubjectGone | OthersMarker
            | ChangeNotShown => HoldKind::Evidence,
        }
    }

    /// The actions that can help, the likeliest first.
    fn remedies(self, transaction: &Transaction) -> Vec<Action> {
        use Action::{Accept, Approve, Close, ConfirmAbsent, Recheck, Retry};
        use Cause::*;
        let bind = Action::Bind { resource_id: String::new() };
        let is_change = transaction.change.is_some();
        match self {
            NeedsApproval => vec![Approve, Close],
            MayBeCancelled => vec![Close],
            FirstLookFailed => vec![Retry, ConfirmAbsent, Close],
            OtherLedger => vec![ConfirmAbsent, Close],
            ReadBackUnavailable | NoReadBack => vec![Recheck, ConfirmAbsent, Close],
            MaybeWithdrawn => vec![Close, ConfirmAbsent],
            ChangeNotShown => vec![Recheck, Accept, ConfirmAbsent],
            // An id that an operator gave is more likely wrong than its resource is.
            PayloadMismatch | StateMismatch if transaction.bound_by().is_some() => {
                vec![bind, Accept, ConfirmAbsent, Close]
            }
            PayloadMismatch | StateMismatch => vec![Accept, Recheck, Close],
            MultipleMatches => vec![bind, Recheck],
            Namesake => vec![bind, Retry, Close],
            AccountMismatch if !is_change => vec![bind, Close],
            KeyConflict | NameTaken => vec![Retry, Close],
            ContractExpired | ContractChanged | CredentialScoped => vec![Retry, bind, ConfirmAbsent, Close],
            _ if self.kind() == HoldKind::Spent || transaction.effect() == Effect::None => vec![Retry, Close],
            ResendNeedsApproval | ReadsOnly => vec![Retry, Close],
            // No RETRY sends what is cancelled.
            _ if is_change && transaction.cancel_requested() => vec![Recheck, ConfirmAbsent, Close],
            _ if is_change => vec![Retry, Recheck, Close],
            _ => vec![bind, ConfirmAbsent, Close],
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hold {
    pub cause: Cause,
    pub evidence: Vec<Evidence>,
    pub remedies: Vec<Remedy>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remedy {
    /// The id in `Bind` is left empty.
    pub action: Action,
    /// Set if it is not allowed yet.
    pub from: Option<Time>,
}

impl Transaction {
    /// The cause that it shows, if it is held.
    pub fn held_for(&self) -> Option<Cause> {
        if let Why::Held(cause) = self.why() { Some(cause) } else { None }
    }

    /// The hold that it shows, and then those that would stop it once that one is lifted.
    pub fn holds(&self, now: Time) -> Vec<Hold> {
        let Some(shown) = self.held_for() else { return Vec::new() };
        let remedy = |action: Action| match self.allows(&action, &Actor::operator(""), now) {
            Ok(()) => Some(Remedy { action, from: None }),
            Err(Refusal::NotSettled { wait }) => Some(Remedy { action, from: Some(now + wait) }),
            Err(_) => None,
        };
        let remedies = shown.remedies(self).into_iter().filter_map(remedy).collect();
        let behind = self.allowance.stops.iter().filter(|cause| *cause != shown);
        [Hold { cause: shown, evidence: self.evidence(), remedies }]
            .into_iter()
            .chain(behind.map(|cause| Hold { cause, evidence: Vec::new(), remedies: Vec::new() }))
            .collect()
    }

    /// Whether a RETRY with this authority lifts the hold. A judgement is lifted only while it is the hold that
    /// shows, since only then has the operator been told what it risks.
    pub(crate) fn is_lifted_by(&self, cause: Cause, authority: Authority) -> bool {
        cause.kind().yields_to(authority)
            && (cause.kind() != HoldKind::Judgement || self.held_for() == Some(cause))
    }
}

/// The causes that forbid any further send until each is lifted, the gravest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Stops(Vec<Cause>);

impl Stops {
    pub fn add(&mut self, cause: Cause) {
        self.0.retain(|known| *known != cause);
        let place = self.0.partition_point(|known| known.kind() > cause.kind());
        self.0.insert(place, cause);
    }

    pub fn has(&self, cause: Cause) -> bool {
        self.0.contains(&cause)
    }

    pub fn iter(&self) -> impl Iterator<Item = Cause> {
        self.0.iter().copied()
    }

    pub fn without(&self, is_lifted: impl Fn(Cause) -> bool) -> Self {
        Self(self.iter().filter(|cause| !is_lifted(*cause)).collect())
    }
}

impl<C> Encode<C> for Stops {
    fn encode<W: encode::Write>(
        &self,
        to: &mut Encoder<W>,
        context: &mut C,
    ) -> Result<(), encode::Error<W::Error>> {
        self.0.encode(to, context)
    }
}

/// Ledger formats 2 to 6 have one cause, or none.
impl<'b, C> Decode<'b, C> for Stops {
    fn decode(from: &mut Decoder<'b>, context: &mut C) -> Result<Self, decode::Error> {
        match from.datatype()? {
            Type::Array => Vec::decode(from, context).map(Self),
            _ => Option::decode(from, context).map(|cause: Option<Cause>| Self(cause.into_iter().collect())),
        }
    }
}

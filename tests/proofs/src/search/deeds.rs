//! Every action that the API offers, by every actor. The machine refuses those that are not allowed.

use pubtx_contract::{Span, Time};
use pubtx_machine::{Action, Actor, Authority, Observation, Schedule};

use super::gate::schedule;
use super::world::START;

pub(super) const SUBMITTER: &str = "caller";
/// The id of a resource that is another transaction's.
pub(super) const TAKEN: usize = 8;
const MISSING: usize = 9;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Who {
    Operator,
    OperatorByFilter,
    /// With an operator's token.
    Submitter,
    AccountOwner,
    AutoRetry,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum What {
    Retry,
    Recheck,
    Bind(usize),
    ConfirmAbsent,
    Close,
    Accept,
    Approve,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Deed {
    Cancel,
    Withdraw,
    /// Its revision is recorded in the same commit.
    Replace,
    Postpone,
    BringForward,
    Resolve(Who, What),
}

impl Deed {
    pub fn all() -> impl Iterator<Item = Self> {
        use What::*;
        let everyone =
            [Who::Operator, Who::OperatorByFilter, Who::Submitter, Who::AccountOwner, Who::AutoRetry];
        let actions =
            [Retry, Recheck, Bind(0), Bind(TAKEN), Bind(MISSING), ConfirmAbsent, Close, Accept, Approve];
        let resolves = everyone.into_iter().flat_map(move |who| actions.map(|what| Self::Resolve(who, what)));
        [Self::Cancel, Self::Withdraw, Self::Replace, Self::Postpone, Self::BringForward]
            .into_iter()
            .chain(resolves)
    }

    pub fn is(self, wanted: What) -> bool {
        matches!(self, Self::Resolve(_, what) if what == wanted)
    }

    pub fn new_times(self) -> Option<Schedule> {
        let send_after = match self {
            Self::Postpone => Some(START + Span::millis(5)),
            Self::BringForward => None,
            _ => return None,
        };
        Some(Schedule { send_after, ..schedule() })
    }

    pub fn is_operators_retry(self) -> bool {
        matches!(self, Self::Resolve(Who::Operator | Who::OperatorByFilter | Who::Submitter, What::Retry))
    }

    pub fn observation(self, now: Time) -> Observation {
        let (who, what) = match self {
            Self::Cancel => return Observation::Cancel { by: String::new() },
            Self::Withdraw => return Observation::Withdrawing { by: String::new() },
            Self::Replace => {
                return Observation::Supersede { successor: Some(String::new()), by: String::new() };
            }
            Self::Postpone | Self::BringForward => {
                return Observation::Move { to: self.new_times().unwrap_or_default(), by: String::new() };
            }
            Self::Resolve(who, what) => (who, what),
        };
        let by = match who {
            Who::Operator => Actor::operator(""),
            Who::OperatorByFilter => Actor::new("", Authority::ByFilter { seen_at: now }),
            Who::Submitter => Actor::operator(SUBMITTER),
            Who::AccountOwner => Actor::new("", Authority::Owner),
            Who::AutoRetry => Actor::new("", Authority::AutoRetry),
        };
        let action = match what {
            What::Retry => Action::Retry,
            What::Recheck => Action::Recheck,
            What::Bind(id) => Action::Bind { resource_id: id.to_string() },
            What::ConfirmAbsent => Action::ConfirmAbsent,
            What::Close => Action::Close,
            What::Accept => Action::Accept,
            What::Approve => Action::Approve,
        };
        Observation::Resolve { action, by, note: String::new() }
    }
}

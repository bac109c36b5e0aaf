//! The attempts that may have taken effect, taken together.

use minicbor::{Decode, Encode};
use pubtx_contract::{Contract, Span, Time};

use crate::Cause;

/// Stand for several requests, or credentials, at once. No contract has these values, so none matches.
const MIXED_REQUESTS: u64 = 0;
const MIXED_CREDENTIALS: u64 = u64::MAX;

/// The contract under which an attempt was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
pub(crate) struct Basis {
    #[n(0)]
    pub request: u64,
    #[n(1)]
    pub credential: u64,
    #[n(2)]
    pub settle: Option<Span>,
    /// It had a key, a unique name or a lookup.
    #[n(3)]
    pub is_guarded: bool,
    /// Whatever it may have made is seen by no one.
    #[n(4)]
    #[cbor(default)]
    pub is_harmless: bool,
}

impl Basis {
    pub fn of(contract: &Contract) -> Self {
        Self {
            request: contract.request,
            credential: contract.credential,
            settle: contract.settle,
            is_guarded: contract.key.is_some() || contract.lookup.is_some() || contract.unique_name,
            is_harmless: contract.has_harmless_orphans,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub(crate) struct Doubt {
    /// The first one's start.
    #[n(0)]
    pub since: Time,
    /// The last one's end.
    #[n(1)]
    pub until: Time,
    #[n(2)]
    pub basis: Basis,
    /// One got a success that may be a proxy's. That does not show that the resource exists, but it rules out a
    /// proof of absence.
    #[n(3)]
    pub has_foreign_success: bool,
    /// It covers sends that a restored ledger has forgotten, whose resource may have been edited since.
    #[n(4)]
    pub covers_forgotten: bool,
    /// It stands until an operator has looked.
    #[n(5)]
    pub suspect: Option<Suspect>,
}

/// Listed items that may be ours without their marker.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub(crate) struct Suspect {
    #[n(0)]
    pub hold: Cause,
    /// Names the items.
    #[n(1)]
    pub seen: String,
    #[n(2)]
    pub ids: Option<Vec<String>>,
}

impl Doubt {
    pub fn new(since: Time, until: Time, basis: Basis) -> Self {
        Self { since, until, basis, has_foreign_success: false, covers_forgotten: false, suspect: None }
    }

    /// Takes in one more attempt.
    pub fn widen(&mut self, since: Time, until: Time, basis: Basis) {
        self.since = self.since.min(since);
        self.until = self.until.max(until);
        self.basis.settle = self.basis.settle.max(basis.settle);
        if self.basis.request != basis.request {
            self.basis.request = MIXED_REQUESTS;
        }
        if self.basis.credential != basis.credential {
            self.basis.credential = MIXED_CREDENTIALS;
        }
    }
}

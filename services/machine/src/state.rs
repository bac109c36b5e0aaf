//! The states and reasons that callers see. Their numbers are those of the wire contract and the
//! ledger, so they are permanent.

use minicbor::{Decode, Encode};

macro_rules! numbered {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $number:literal $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
        #[cbor(index_only)]
        pub enum $name { $(#[n($number)] $variant = $number,)* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn from_number(number: impl Into<i64>) -> Option<Self> {
                let number = number.into();
                Self::ALL.iter().copied().find(|value| *value as i64 == number)
            }

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }
        }
    };
}

pub(crate) use numbered;

numbered! {
    /// Where a transaction stands.
    State {
        Pending = 1 "PENDING",
        Sending = 2 "SENDING",
        Reconciling = 3 "RECONCILING",
        Verifying = 4 "VERIFYING",
        Verified = 5 "VERIFIED",
        Failed = 6 "FAILED",
        Cancelled = 7 "CANCELLED",
        Closed = 8 "CLOSED",
        Ambiguous = 9 "AMBIGUOUS",
        Unverified = 10 "UNVERIFIED",
        DuplicateBlocked = 11 "DUPLICATE_BLOCKED",
        Deferred = 12 "DEFERRED",
        StaleEvidence = 13 "STALE_EVIDENCE",
        Unknown = 14 "UNKNOWN",
    }
}

numbered! {
    /// The kind of state.
    Phase {
        Active = 1 "ACTIVE",
        Held = 2 "HELD",
        Final = 3 "FINAL",
    }
}

numbered! {
    /// The one answer to "is it published?".
    Outcome {
        Published = 1 "PUBLISHED",
        Working = 2 "WORKING",
        Held = 3 "HELD",
        NotPublished = 4 "NOT_PUBLISHED",
        Unconfirmed = 5 "UNCONFIRMED",
        Withdrawn = 6 "WITHDRAWN",
    }
}

numbered! {
    /// What is known about the provider's side.
    Effect {
        None = 1 "NONE",
        Possible = 2 "POSSIBLE",
        Reported = 3 "REPORTED",
        Confirmed = 4 "CONFIRMED",
    }
}

numbered! {
    /// Why a transaction is in its state, where the state alone does not say.
    Reason {
        Unspecified = 0 "UNSPECIFIED",
        ProviderRejected = 1 "PROVIDER_REJECTED",
        CredentialsRefused = 2 "CREDENTIALS_REFUSED",
        BudgetExhausted = 3 "BUDGET_EXHAUSTED",
        NoSafeRetry = 4 "NO_SAFE_RETRY",
        KeyConflict = 5 "KEY_CONFLICT",
        KeyWindowExpired = 6 "KEY_WINDOW_EXPIRED",
        ContractExpired = 7 "CONTRACT_EXPIRED",
        ContractChanged = 8 "CONTRACT_CHANGED",
        ProvenanceMissing = 9 "PROVENANCE_MISSING",
        ReadBackUnavailable = 10 "READ_BACK_UNAVAILABLE",
        AccountMismatch = 11 "ACCOUNT_MISMATCH",
        PayloadMismatch = 12 "PAYLOAD_MISMATCH",
        ResourceStateMismatch = 13 "RESOURCE_STATE_MISMATCH",
        MultipleMatches = 14 "MULTIPLE_MATCHES",
        ResourceAlreadyBound = 15 "RESOURCE_ALREADY_BOUND",
        OperatorAttested = 16 "OPERATOR_ATTESTED",
        ResendNeedsApproval = 17 "RESEND_NEEDS_APPROVAL",
        CallerNotPermitted = 18 "CALLER_NOT_PERMITTED",
        AccountChanged = 19 "ACCOUNT_CHANGED",
        Scheduled = 20 "SCHEDULED",
        WaitingForPrerequisite = 21 "WAITING_FOR_PREREQUISITE",
        PrerequisiteFailed = 22 "PREREQUISITE_FAILED",
        InputUnusable = 23 "INPUT_UNUSABLE",
        SendWindowPassed = 24 "SEND_WINDOW_PASSED",
        FileUnavailable = 25 "FILE_UNAVAILABLE",
        NotVerifiable = 26 "NOT_VERIFIABLE",
        NeedsApproval = 27 "NEEDS_APPROVAL",
        DifferenceAccepted = 28 "DIFFERENCE_ACCEPTED",
        Replaced = 29 "REPLACED",
    }
}

impl State {
    /// Those that are active or held.
    pub fn unfinished() -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().filter(|state| state.phase() != Phase::Final)
    }

    pub fn phase(self) -> Phase {
        match self {
            Self::Pending | Self::Sending | Self::Reconciling | Self::Verifying => Phase::Active,
            Self::Verified | Self::Failed | Self::Cancelled | Self::Closed => Phase::Final,
            Self::Ambiguous
            | Self::Unverified
            | Self::DuplicateBlocked
            | Self::Deferred
            | Self::StaleEvidence
            | Self::Unknown => Phase::Held,
        }
    }
}

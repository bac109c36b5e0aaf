//! The short names of enum values, and of what a change is of.

use crate::{
    Effect, Outcome, Phase, Reason, RetryClass, State, account, audit_result, duplicate_detection,
    history_entry, hold, resolve_transaction_request, step_result,
};

macro_rules! short_names {
    ($($name:ty => $prefix:literal),*) => {$(
        impl $name {
            /// The value's name without its prefix, such as `VERIFIED`.
            pub fn name(self) -> &'static str {
                &self.as_str_name()[$prefix.len()..]
            }

            /// From a name as people type it: in any case, with `-` or `_`.
            pub fn from_name(name: &str) -> Option<Self> {
                let name = name.trim().to_uppercase().replace('-', "_");
                Self::from_str_name(&format!("{}{}", $prefix, name.strip_prefix($prefix).unwrap_or(&name)))
                    .filter(|value| *value as i32 != 0)
            }

            /// Every value but the unspecified one.
            pub fn all() -> impl Iterator<Item = Self> {
                (1..).map_while(|number| Self::try_from(number).ok())
            }
        }
    )*};
}

short_names!(
    State => "STATE_",
    Outcome => "OUTCOME_",
    hold::Kind => "KIND_",
    Phase => "PHASE_",
    Effect => "EFFECT_",
    Reason => "REASON_",
    RetryClass => "RETRY_CLASS_",
    account::Health => "HEALTH_",
    audit_result::Verdict => "VERDICT_",
    duplicate_detection::Method => "METHOD_",
    history_entry::Kind => "KIND_",
    resolve_transaction_request::Action => "ACTION_",
    step_result::Action => "ACTION_"
);

macro_rules! subjects {
    ($($message:ident $module:ident),*) => {$(
        impl crate::$message {
            /// The intent id in `amends` or `withdraws`.
            pub fn subject(&self) -> Option<&str> {
                use crate::$module::Change::{Amends, Withdraws};
                self.change.as_ref().map(|(Amends(subject) | Withdraws(subject))| subject.as_str())
            }

            pub fn is_withdrawal(&self) -> bool {
                matches!(self.change, Some(crate::$module::Change::Withdraws(_)))
            }
        }
    )*};
}

subjects!(PublishRequest publish_request, Transaction transaction);

impl crate::Transaction {
    /// An audit has found it gone, or there again after its withdrawal.
    pub fn is_disproved(&self) -> bool {
        self.outcome() == crate::Outcome::Unconfirmed && !self.finding.is_empty()
    }
}

impl Outcome {
    pub const fn exit_code(self) -> u8 {
        match self {
            Self::Published => 0,
            Self::Held => 3,
            Self::NotPublished => 4,
            Self::Working => 5,
            Self::Unconfirmed | Self::Withdrawn | Self::Unspecified => 7,
        }
    }
}

impl Reason {
    /// Its name, or nothing if it is unspecified.
    pub fn label(self) -> &'static str {
        if self == Self::Unspecified { "" } else { self.name() }
    }
}

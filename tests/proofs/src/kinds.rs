//! The kinds of provider, and what each promises.

use std::sync::Arc;

use pubtx_contract::{
    Check, CheckKind, Contract, Gone, KeyPromise, LookupPromise, Method, ReadBack, Reading, Span, Terms, Time,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Key,
    /// Its key does not guard against a request that is still running.
    RacyKey,
    Lookup,
    KeyAndLookup,
    UniqueName,
    /// A unique name that the caller chose, with no marker. Someone else may have taken it first.
    CallersName,
    /// The same, where anyone could have made what is compared.
    BareName,
    /// Its list has a second page of which neither the profile nor the answers tell.
    UnpagedList,
    Nothing,
}

/// The bounds that a simulated provider keeps, and uses to the full.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bounds {
    pub timeout: Span,
    pub settle: Span,
    pub lag: Span,
    pub window: Span,
}

impl Kind {
    pub const ALL: [Self; 9] = [
        Self::Key,
        Self::RacyKey,
        Self::Lookup,
        Self::KeyAndLookup,
        Self::UniqueName,
        Self::CallersName,
        Self::BareName,
        Self::UnpagedList,
        Self::Nothing,
    ];

    pub(crate) fn has_name(self) -> bool {
        self == Self::UniqueName || self.has_callers_name()
    }

    pub(crate) fn has_callers_name(self) -> bool {
        matches!(self, Self::CallersName | Self::BareName)
    }

    /// A change has no key and no lookup, since it does no harm twice.
    pub(crate) fn change_contract(bounds: Bounds, key: &str) -> Contract {
        let contract = Self::Nothing.contract(bounds, key, 0, None);
        Contract {
            terms: Terms { method: Method::HarmlessRepeat, ..Terms::clone(&contract.terms) }.into(),
            read_lag: Some(bounds.lag),
            ..contract
        }
    }

    pub(crate) fn has_key(self) -> bool {
        matches!(self, Self::Key | Self::RacyKey | Self::KeyAndLookup)
    }

    /// Its keys, names and lists belong to the credential, which the caller sets.
    /// `revision` stands for an edit to the profile that changes the request and its key.
    pub fn has_lookup(self) -> bool {
        matches!(self, Self::Lookup | Self::KeyAndLookup | Self::UnpagedList) || self.has_name()
    }

    pub(crate) fn contract(
        self,
        bounds: Bounds,
        key: &str,
        revision: u64,
        expires_at: Option<Time>,
    ) -> Contract {
        let promise = KeyPromise {
            window: Some(bounds.window),
            concurrent_safe: self != Self::RacyKey,
            account_scoped: false,
        };
        let lookup = self.has_lookup().then_some(LookupPromise {
            lag: Some(bounds.lag).filter(|_| !self.has_name()),
            may_be_partial: self == Self::UnpagedList,
            account_scoped: false,
        });
        let method = match self {
            _ if self.has_key() => Method::ProviderKey,
            _ if self.has_name() => Method::UniqueName,
            _ if self.has_lookup() => Method::ReadBeforeRetry,
            _ => Method::None,
        };
        let terms = Terms {
            method,
            key: format!("{key}.{revision}"),
            source: Some("proof".into()),
            expires_at,
            ..Terms::default()
        };
        Contract {
            terms: Arc::new(terms),
            timeout: bounds.timeout,
            settle: Some(bounds.settle),
            key: self.has_key().then_some(promise),
            lookup,
            unique_name: self.has_name(),
            read_back: true,
            request: revision + 1,
            ..Contract::default()
        }
    }
}

fn reading_with(checks: &[(CheckKind, bool)]) -> Reading {
    let check = |&(kind, passed)| Check {
        kind,
        passed,
        subject: String::new(),
        expected: String::new(),
        observed: String::new(),
    };
    Reading { checks: checks.iter().map(check).collect(), ..Reading::default() }
}

/// What reading an existing resource shows.
pub(crate) fn reading(is_intact: bool) -> ReadBack {
    ReadBack::Read(reading_with(&[
        (CheckKind::Id, true),
        (CheckKind::Account, true),
        (CheckKind::Content, is_intact),
    ]))
}

/// What a change finds under its subject's id.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) enum Shown {
    Ours { is_as_wanted: bool },
    Anothers,
    Gone(Gone),
}

pub(crate) fn reading_of_change(shown: Shown, age: Span) -> ReadBack {
    let present = |is_ours, is_as_wanted| {
        reading_with(&[
            (CheckKind::Id, true),
            (CheckKind::Account, true),
            (CheckKind::Marker, is_ours),
            (CheckKind::Content, is_as_wanted),
        ])
    };
    let reading = match shown {
        Shown::Ours { is_as_wanted } => present(true, is_as_wanted),
        Shown::Anothers => present(false, false),
        Shown::Gone(gone) => Reading { gone: Some(gone), ..reading_with(&[(CheckKind::State, true)]) },
    };
    ReadBack::Read(Reading { age, ..reading })
}

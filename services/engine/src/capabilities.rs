//! What each replica knows. They differ during a rolling deploy, and one leaves to another what it cannot do.

use std::collections::BTreeSet;

use pubtx_contract::{Intent, fingerprint};

use crate::LaneId;

#[derive(Clone, Copy)]
pub enum Known<'a> {
    Provider(&'a str),
    /// One of the config, with its secret.
    Account(&'a LaneId),
    /// It can open this provider's stored accounts.
    StoredAccounts(&'a str),
    Operation {
        provider: &'a str,
        name: &'a str,
    },
    /// The scope of one of its callers.
    Scope(&'a str),
}

impl Known<'_> {
    fn fingerprint(self) -> u64 {
        let parts = match self {
            Self::Provider(name) => ["provider", name, ""],
            Self::Account(id) => ["account", &id.provider, &id.account],
            Self::StoredAccounts(provider) => ["stored", provider, ""],
            Self::Operation { provider, name } => ["operation", provider, name],
            Self::Scope(scope) => ["scope", scope, ""],
        };
        fingerprint(parts.map(str::as_bytes))
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Capabilities {
    version: i64,
    names: BTreeSet<u64>,
}

impl<'a> FromIterator<Known<'a>> for Capabilities {
    fn from_iter<T: IntoIterator<Item = Known<'a>>>(known: T) -> Self {
        Self::from_bytes(&to_bytes(&known.into_iter().map(Known::fingerprint).collect()))
    }
}

fn to_bytes(names: &BTreeSet<u64>) -> Vec<u8> {
    names.iter().flat_map(|name| name.to_be_bytes()).collect()
}

impl Capabilities {
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let names = bytes.as_chunks().0.iter().copied().map(u64::from_be_bytes).collect();
        Self { version: fingerprint([bytes]).cast_signed(), names }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        to_bytes(&self.names)
    }

    /// The same for replicas that know the same.
    pub fn version(&self) -> i64 {
        self.version
    }

    pub(crate) fn size(&self) -> usize {
        self.names.len()
    }

    pub fn has(&self, known: Known<'_>) -> bool {
        self.names.contains(&known.fingerprint())
    }

    pub(crate) fn has_operation_and_caller(&self, intent: &Intent) -> bool {
        self.has(Known::Operation { provider: &intent.provider, name: &intent.operation })
            && self.has(Known::Scope(&intent.scope))
    }
}

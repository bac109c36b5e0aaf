//! Intent ids belong to a scope. A caller that comes back under another would publish everything again.

use std::collections::{BTreeMap, BTreeSet};

/// The scope of a config that has no callers.
pub const LOCAL_SCOPE: &str = "local";

/// A caller that can publish, as a config has it.
#[derive(Clone, Debug, Default)]
pub struct Publisher<'a> {
    pub name: &'a str,
    pub scope: &'a str,
    /// The config gives its `intent_scope`.
    pub is_scope_given: bool,
    /// Fingerprints. The caller of a config with no callers has none.
    pub tokens: Vec<u64>,
}

/// What a ledger knows of scopes.
#[derive(Clone, Debug, Default)]
pub struct KnownScopes {
    /// Those that have transactions.
    pub used: BTreeSet<String>,
    /// The scope that each token last came under.
    pub by_token: BTreeMap<u64, String>,
}

impl KnownScopes {
    /// The first caller that seems to have left a scope, and that scope.
    pub fn left_by<'a>(&'a self, publishers: &'a [Publisher<'a>]) -> Option<(&'a Publisher<'a>, &'a str)> {
        let is_dropped = |scope: &&String| publishers.iter().all(|publisher| publisher.scope != *scope);
        let left = |publisher: &Publisher<'_>| -> Option<&'a String> {
            let mut earlier = publisher.tokens.iter().filter_map(|token| self.by_token.get(token));
            if let Some(scope) = earlier.find(|scope| *scope != publisher.scope && self.used.contains(*scope))
            {
                Some(scope)
            } else if self.used.contains(publisher.scope) {
                None
            } else if publisher.tokens.is_empty() {
                self.used.first()
            } else {
                // A new caller may be a dropped one with another name and token. So may any, while no token is known
                // to have published.
                let is_new = self.by_token.values().all(|scope| scope != publisher.scope);
                let is_any_known = self.by_token.values().any(|scope| self.used.contains(scope));
                self.used.iter().find(is_dropped).filter(|_| is_new || !is_any_known)
            }
        };
        let mut unsure = publishers.iter().filter(|publisher| !publisher.is_scope_given);
        unsure.find_map(|publisher| Some((publisher, left(publisher)?.as_str())))
    }
}

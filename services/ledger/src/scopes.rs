//! The scopes that have transactions, and the one that each caller's token came under.

use std::collections::BTreeMap;

use pubtx_engine::Unavailable;
use pubtx_machine::KnownScopes;

use crate::Ledger;
use crate::entities::token_scope::Model;
use crate::queries::scopes;

impl Ledger {
    /// The scope that each token last came under, by the token's fingerprint.
    pub async fn token_scopes(&self) -> Result<BTreeMap<u64, String>, Unavailable> {
        let rows = self.control.find(scopes::of_tokens()).await?;
        Ok(rows.into_iter().map(|row| (row.token.cast_unsigned(), row.scope)).collect())
    }

    pub async fn known_scopes(&self) -> Result<KnownScopes, Unavailable> {
        let mut known = KnownScopes { by_token: self.token_scopes().await?, ..Default::default() };
        let mut last = String::new();
        while let Some(scope) = self.control.tuples::<String>(&scopes::used_after(&last)).await?.pop() {
            last.clone_from(&scope);
            known.used.insert(scope);
        }
        Ok(known)
    }

    /// `token` is a fingerprint.
    pub async fn meet_token(&self, token: u64, scope: &str) -> Result<(), Unavailable> {
        self.control.run(&scopes::put(Model { token: token.cast_signed(), scope: scope.to_owned() })).await
    }
}

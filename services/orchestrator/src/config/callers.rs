//! The config's `[callers]`.

use std::collections::BTreeMap;

use pubtx_config::FileError;
use secrecy::ExposeSecret;

use super::{Config, Source, file};
use crate::callers::{Caller, Callers, Grant, Role};

pub(super) fn load(
    source: &Source<'_>,
    written: &BTreeMap<String, file::Caller>,
) -> Result<Callers, FileError> {
    let mut callers: Vec<Caller> = Vec::new();
    for (name, caller) in written {
        let keys = |key| ["callers", name, key];
        let scope = caller.intent_scope.as_ref().unwrap_or(name);
        source.name(&keys("")[..2], name)?;
        source.name(&keys("intent_scope"), scope)?;
        let token_key = if caller.token.is_some() { "token" } else { "tokens" };
        let tokens =
            caller.token.iter().chain(&caller.tokens).map(|token| source.secret(&keys(token_key), token));
        let tokens: Vec<_> = tokens.collect::<Result<_, _>>()?;
        source.require(
            !tokens.is_empty(),
            &keys("")[..2],
            "add token = { env = \"NAME\" } or { file = \"path\" }",
        )?;
        if let Some(twin) = callers.iter().find(|other| {
            tokens
                .iter()
                .any(|token| token.current().is_ok_and(|token| other.has_token(token.expose_secret())))
        }) {
            return Err(source.file.error_at(
                &keys(token_key),
                format!("{} has the same token; give each caller its own", twin.name),
            ));
        }
        let grants = caller.accounts.iter().map(|text| {
            Grant::parse(text).ok_or_else(|| {
                source.file.error_at(
                    &keys("accounts"),
                    format!("{text:?} must be provider/account; either side may be *"),
                )
            })
        });
        let grants = grants.collect::<Result<_, _>>()?;
        let role = role(caller.read_only, caller.payloads, caller.providers.as_deref());
        source.require(
            caller.operator || role == Role::default(),
            &keys("")[..2],
            "read_only, payloads and providers are for an operator; add operator = true",
        )?;
        callers.push(Caller {
            name: name.clone(),
            scope: scope.clone(),
            is_operator: caller.operator,
            role,
            grants,
            manages: caller.manages.iter().map(|provider| provider.trim().to_owned()).collect(),
            quota: caller.quota,
            tokens,
        });
    }
    Ok(Callers::new(callers))
}

pub(super) fn role(is_read_only: bool, payloads: Option<bool>, providers: Option<&[String]>) -> Role {
    let providers =
        providers.map(|names| names.iter().map(|name| name.trim().to_owned()).collect::<Vec<_>>());
    Role {
        is_read_only,
        sees_payloads: payloads.or(is_read_only.then_some(false)),
        providers: providers.filter(|names| !names.iter().any(|name| name == "*")),
    }
}

impl Config {
    /// The `accounts` and `manages` entries of callers that match nothing, each with its caller.
    pub fn idle_grants(&self) -> Vec<(&str, String)> {
        let accounts = || self.providers.values().flat_map(|provider| &provider.accounts);
        let grants = self
            .callers
            .all()
            .flat_map(|caller| caller.grants.iter().map(|grant| (caller.name.as_str(), grant)));
        let stores_at = |wanted: &str| {
            self.keys.is_some() && self.providers.keys().any(|name| wanted == "*" || name == wanted)
        };
        let idle = grants.filter(|(_, grant)| {
            !stores_at(&grant.provider)
                && !accounts().any(|account| grant.covers(&account.id.provider, &account.id.account))
        });
        let managed = self.callers.all().filter(|caller| !caller.tokens.is_empty()).flat_map(|caller| {
            let idle = caller.manages.iter().filter(|provider| !stores_at(provider));
            idle.map(|provider| (caller.name.as_str(), format!("{provider} under manages")))
        });
        idle.map(|(caller, grant)| (caller, format!("{}/{}", grant.provider, grant.account)))
            .chain(managed)
            .collect()
    }
}

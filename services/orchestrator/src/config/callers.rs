//! The config's `[callers]`.

use std::collections::BTreeMap;

use pubtx_config::{FileError, Secret};
use secrecy::ExposeSecret;

use super::{Config, Source, file};
use crate::callers::{AccountPattern, Caller, Callers, MIN_TOKEN_LENGTH, Operations, Role, Values};

const TOO_SHORT: &str = "needs at least 16 characters; make one with `openssl rand -hex 24`";

fn check_length(token: &str) -> Result<(), String> {
    if token.len() < MIN_TOKEN_LENGTH { Err(TOO_SHORT.into()) } else { Ok(()) }
}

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
        let tokens = caller.token.iter().chain(&caller.tokens).map(|written| {
            let token = match source.secret(&keys(token_key), written) {
                Err(error) if source.is_for_one_command => return Ok(Secret::missing(error.cause, None)),
                token => token?,
            };
            let is_long = token.current().is_ok_and(|token| check_length(token.expose_secret()).is_ok());
            source.require(is_long, &keys(token_key), &format!("the token {TOO_SHORT}"))?;
            Ok(token.checked_by(check_length).revocable())
        });
        let tokens: Vec<Secret> = tokens.collect::<Result<_, FileError>>()?;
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
        let patterns = caller.accounts.iter().map(|text| {
            AccountPattern::parse(text).ok_or_else(|| {
                source.file.error_at(
                    &keys("accounts"),
                    format!("{text:?} must be provider/account; either side may be *"),
                )
            })
        });
        let patterns = patterns.collect::<Result<_, _>>()?;
        let sees_payloads = caller.payloads.unwrap_or(caller.operator && !caller.read_only);
        let role = role(caller.read_only, sees_payloads, caller.providers.as_deref());
        source.require(
            caller.operator || role == Role::default(),
            &keys("")[..2],
            "read_only, payloads and providers are for an operator; add operator = true",
        )?;
        callers.push(Caller {
            name: name.clone(),
            scope: scope.clone(),
            is_scope_given: caller.intent_scope.is_some(),
            person: caller.person.as_ref().map(|person| person.trim().to_owned()),
            is_operator: caller.operator,
            role,
            accounts: patterns,
            operations: operations(source, name, caller)?,
            manages: caller.manages.iter().map(|provider| provider.trim().to_owned()).collect(),
            quota: caller.quota,
            tokens,
        });
    }
    Ok(Callers::new(callers))
}

fn operations(source: &Source<'_>, name: &str, caller: &file::Caller) -> Result<Operations, FileError> {
    let Some(written) = &caller.operations else { return Ok(Operations(None)) };
    let mut listed: BTreeMap<String, Values> = BTreeMap::new();
    for (operation, params) in written {
        let limited = listed.entry(operation.clone()).or_default();
        for (param, values) in params {
            let values = match values {
                file::ParamValues::One(value) => vec![value.clone()],
                file::ParamValues::Several(values) => values.clone(),
            };
            let keys = ["callers", name, "operations", operation, param];
            source.require(!values.is_empty(), &keys, "list a value, or leave the param out to allow any")?;
            limited.insert(param.clone(), values);
        }
    }
    Ok(Operations(Some(listed)))
}

pub(super) fn role(is_read_only: bool, sees_payloads: bool, providers: Option<&[String]>) -> Role {
    let providers =
        providers.map(|names| names.iter().map(|name| name.trim().to_owned()).collect::<Vec<_>>());
    Role {
        is_read_only,
        sees_payloads,
        providers: providers.filter(|names| !names.iter().any(|name| name == "*")),
    }
}

impl Config {
    /// Lets a call with no token act as this caller, or as the only one that can publish.
    pub fn act_without_token(&mut self, name: Option<&str>, needs_own_intents: bool) -> Result<(), String> {
        self.callers = self.callers.with_own(name, needs_own_intents)?;
        Ok(())
    }

    /// The `accounts`, `operations` and `manages` entries of callers that match nothing, each with its caller.
    pub fn idle_patterns(&self) -> Vec<(&str, String)> {
        let accounts = || self.providers.values().flat_map(|provider| &provider.accounts);
        let patterns = self
            .callers
            .all()
            .flat_map(|caller| caller.accounts.iter().map(|pattern| (caller.name.as_str(), pattern)));
        let stores_at = |wanted: &str| {
            self.keys.is_some() && self.providers.keys().any(|name| wanted == "*" || name == wanted)
        };
        let idle = patterns.filter(|(_, pattern)| {
            !stores_at(&pattern.provider)
                && !accounts().any(|account| pattern.covers(&account.id.provider, &account.id.account))
        });
        let managed = self.callers.all().filter(|caller| !caller.tokens.is_empty()).flat_map(|caller| {
            let idle = caller.manages.iter().filter(|provider| !stores_at(provider));
            idle.map(|provider| (caller.name.as_str(), format!("{provider} under manages")))
        });
        let outlines = Vec::from_iter(
            self.providers.values().flat_map(|provider| provider.provider.profile().outlines()),
        );
        let is_known = |name: &String, limited: &Values| {
            outlines
                .iter()
                .any(|known| known.name == *name && limited.keys().all(|param| known.params.contains(param)))
        };
        let operations = self.callers.all().flat_map(|caller| {
            let unknown =
                caller.operations.0.iter().flatten().filter(|(name, limited)| !is_known(name, limited));
            unknown.map(|(name, _)| {
                (caller.name.as_str(), format!("{name} or one of its params under operations"))
            })
        });
        idle.map(|(caller, pattern)| (caller, format!("{}/{}", pattern.provider, pattern.account)))
            .chain(managed)
            .chain(operations)
            .collect()
    }
}

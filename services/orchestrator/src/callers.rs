//! Who is calling, and what they may do.

use std::collections::BTreeMap;
use std::sync::Arc;

use pubtx_config::{ByteCount, Secret};
use pubtx_contract::{Intent, fingerprint};
use pubtx_engine::Record;
use pubtx_machine::{Actor, Authority, LOCAL_SCOPE, Publisher, Viewer};
use ring::digest::{SHA256, digest};
use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::Deserialize;
use subtle::ConstantTimeEq;

/// Anything shorter could be guessed.
pub(crate) const MIN_TOKEN_LENGTH: usize = 16;

/// A call that would pass a quota fails with `QUOTA_EXCEEDED`. Callers with the same `intent_scope` are
/// counted together. Calls under way at several replicas can overshoot it. By default there is no limit.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Quota {
    /// How many active and held transactions it may have, scheduled ones included. A repeated intent is
    /// accepted even at the limit.
    pub unfinished: Option<u32>,
    /// How much its uploaded files may take up. Payloads do not count.
    pub stored_bytes: Option<ByteCount>,
}

pub(crate) struct Caller {
    pub name: String,
    /// Intent ids and transactions belong to this, so that a caller can be renamed.
    pub scope: String,
    /// The config gives the scope, and does not leave it to the name.
    pub is_scope_given: bool,
    /// Who holds its token, as a sign-in would name them.
    pub person: Option<String>,
    pub is_operator: bool,
    pub role: Role,
    pub accounts: Vec<AccountPattern>,
    pub operations: Operations,
    /// The providers at which it may put accounts. `*` stands for all.
    pub manages: Vec<String>,
    pub quota: Quota,
    pub tokens: Vec<Secret>,
}

/// What limits an operator.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Role {
    pub is_read_only: bool,
    pub sees_payloads: bool,
    /// `None` for all.
    pub providers: Option<Vec<String>>,
}

/// `provider/account`, where either side may be `*`.
#[derive(Clone)]
pub(crate) struct AccountPattern {
    pub provider: String,
    pub account: String,
}

impl AccountPattern {
    pub fn parse(text: &str) -> Option<Self> {
        let (provider, account) =
            text.split_once('/').map(|(provider, account)| (provider.trim(), account.trim()))?;
        let is_fit = |side: &str| side == "*" || !(side.is_empty() || side.contains(['*', '/']));
        (is_fit(provider) && is_fit(account))
            .then(|| Self { provider: provider.to_owned(), account: account.to_owned() })
    }

    pub fn covers(&self, provider: &str, account: &str) -> bool {
        (self.provider == "*" || self.provider == provider)
            && (self.account == "*" || self.account == account)
    }
}

/// The only values that each of these params may have.
pub(crate) type Values = BTreeMap<String, Vec<String>>;

/// The operations that a caller may use, by name. `None` for all.
#[derive(Clone, Default)]
pub(crate) struct Operations(pub Option<BTreeMap<String, Values>>);

impl Operations {
    /// `None` if the operation is not among them.
    pub fn values_in(&self, operation: &str) -> Option<&Values> {
        static ANY: Values = Values::new();
        self.0.as_ref().map_or(Some(&ANY), |listed| listed.get(operation))
    }

    /// The field that goes beyond them. A limited param must be written out, since an input's value is not known yet.
    pub fn exceeded_by(&self, operation: &str, params: &BTreeMap<String, String>) -> Option<String> {
        let Some(limited) = self.values_in(operation) else { return Some("operation".into()) };
        let beyond = limited
            .iter()
            .find(|(name, values)| params.get(*name).is_none_or(|value| !values.contains(value)));
        beyond.map(|(name, _)| format!("params.{name}"))
    }
}

impl Caller {
    fn local() -> Self {
        Self {
            scope: LOCAL_SCOPE.into(),
            name: LOCAL_SCOPE.into(),
            is_operator: true,
            is_scope_given: false,
            person: None,
            role: Role { sees_payloads: true, ..Role::default() },
            accounts: AccountPattern::parse("*/*").into_iter().collect(),
            operations: Operations::default(),
            manages: vec!["*".into()],
            quota: Quota::default(),
            tokens: Vec::new(),
        }
    }

    pub fn publishes(&self) -> bool {
        !(self.accounts.is_empty() && self.manages.is_empty())
    }

    /// `owner` is the scope that put the account, or `None` for an account of the config.
    pub fn may_use(&self, provider: &str, account: &str, owner: Option<&str>) -> bool {
        self.accounts.iter().any(|pattern| pattern.covers(provider, account))
            || (owner == Some(&self.scope) && self.manages(provider))
    }

    pub fn manages(&self, provider: &str) -> bool {
        self.manages.iter().any(|managed| managed == "*" || managed == provider)
    }

    /// Whether the same token, which now stands for `now`, still has the rights that it opened a stream with.
    pub fn has_lost_nothing_in(&self, now: &Self) -> bool {
        self.scope == now.scope
            && (!self.is_operator || (now.is_operator && now.role == self.role))
            && self.manages.iter().all(|provider| now.manages(provider))
    }

    pub fn may_see(&self, intent: &Intent) -> bool {
        self.oversees(&intent.provider) || self.scope == intent.scope
    }

    pub fn oversees(&self, provider: &str) -> bool {
        self.is_operator
            && self.role.providers.as_ref().is_none_or(|own| own.iter().any(|name| name == provider))
    }

    pub fn may_act_at(&self, provider: &str) -> bool {
        self.oversees(provider) && !self.role.is_read_only
    }

    pub fn may_cancel(&self, intent: &Intent) -> bool {
        self.may_act_at(&intent.provider) || self.scope == intent.scope
    }

    /// Another caller's content is shown only as evidence, where each viewing is recorded.
    pub fn viewer_of(&self, intent: &Intent) -> Viewer {
        if self.scope == intent.scope { Viewer::SeesContent } else { Viewer::Public }
    }

    /// An operator who could approve a request may see it while it waits, whatever the role says of payloads.
    pub fn may_see_payload(&self, record: &Record) -> bool {
        let intent = &record.head.intent;
        self.scope == intent.scope
            || (self.oversees(&intent.provider) && self.role.sees_payloads)
            || (self.may_act_at(&intent.provider) && record.transaction.awaits_approval())
    }

    /// Compares digests, so that the time taken shows neither a token's length nor how much matched.
    pub fn has_token(&self, presented: &str) -> bool {
        let presented = digest(&SHA256, presented.as_bytes());
        self.tokens.iter().flat_map(Secret::current).fold(false, |found, token| {
            let known = digest(&SHA256, token.expose_secret().as_bytes());
            found | bool::from(known.as_ref().ct_eq(presented.as_ref()))
        })
    }
}

#[derive(Clone)]
pub(crate) struct Callers {
    all: Arc<[Arc<Caller>]>,
    /// In a run with no server: whom a call with no token stands for.
    own: Option<Arc<Caller>>,
}

impl Callers {
    /// With no callers, everyone is the operator `local`.
    pub fn new(mut callers: Vec<Caller>) -> Self {
        if callers.is_empty() {
            callers.push(Caller::local());
        }
        Self { all: callers.into_iter().map(Arc::new).collect(), own: None }
    }

    /// Whoever has the config and its ledger could do anything to them, and so is an operator. Only whose intents they
    /// are has to be settled.
    pub fn with_own(&self, name: Option<&str>, needs_own_intents: bool) -> Result<Self, String> {
        let publishing = Vec::from_iter(self.all().filter(|caller| caller.publishes()));
        let names = || Vec::from_iter(self.all().map(|caller| &*caller.name)).join(", ");
        let caller = match (name, &publishing[..]) {
            (Some(name), _) => Some(
                self.named(name)
                    .ok_or_else(|| format!("--as names no caller; the config has {}", names()))?,
            ),
            (None, [only]) => Some(*only),
            (None, []) if needs_own_intents => {
                return Err("no caller of the config may use any account".into());
            }
            (None, _) if needs_own_intents => {
                return Err(format!(
                    "intent ids belong to a caller, so say with --as which of these this is: {}",
                    names()
                ));
            }
            (None, _) => None,
        };
        let own = caller.map_or_else(Caller::local, |caller| Caller {
            name: caller.name.clone(),
            scope: caller.scope.clone(),
            person: caller.person.clone(),
            accounts: caller.accounts.clone(),
            operations: caller.operations.clone(),
            manages: caller.manages.clone(),
            quota: caller.quota,
            ..Caller::local()
        });
        Ok(Self { all: self.all.clone(), own: Some(Arc::new(own)) })
    }

    /// The caller who needs no token, if the config has no callers.
    pub fn local(&self) -> Option<Arc<Caller>> {
        self.all.first().filter(|caller| caller.tokens.is_empty()).cloned()
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Caller>> {
        self.all.iter()
    }

    pub fn named(&self, name: &str) -> Option<&Arc<Caller>> {
        self.all().find(|caller| caller.name == name)
    }

    /// If an edit of a token file has given two callers the same token, it authenticates neither.
    pub fn authenticate(&self, token: Option<&str>) -> Option<Arc<Caller>> {
        self.local().or_else(|| self.own.clone()).or_else(|| {
            // A token's file can come to hold a short one without a reload.
            let token = token.filter(|token| token.len() >= MIN_TOKEN_LENGTH)?;
            let owners: Vec<_> = self.all().filter(|caller| caller.has_token(token)).collect();
            if let [owner] = owners[..] { Some(owner.clone()) } else { None }
        })
    }

    /// One person can hold several tokens and sign in too, and is still one person.
    pub fn actor(&self, caller: &Caller, authority: Authority) -> Actor {
        let is_same_person = |other: &&Arc<Caller>| {
            caller
                .person
                .as_ref()
                .zip(other.person.as_ref())
                .is_some_and(|(own, other)| own.eq_ignore_ascii_case(other))
        };
        let scopes = self.all().filter(is_same_person).map(|other| &other.scope).chain([&caller.scope]);
        Actor { name: caller.name.clone(), authority, scopes: scopes.cloned().collect() }
    }

    pub fn publishers(&self) -> Vec<Publisher<'_>> {
        // A run with no server may lack the tokens of callers that it does not act as, and cannot judge those.
        let is_absent = |caller: &Caller| {
            !caller.tokens.is_empty()
                && caller.tokens.iter().all(|token| token.current().is_err())
                && self.own.as_ref().is_none_or(|own| own.scope != caller.scope)
        };
        let publishing = self.all().filter(|caller| caller.publishes());
        Vec::from_iter(publishing.map(|caller| {
            Publisher {
                name: &caller.name,
                scope: &caller.scope,
                is_scope_given: caller.is_scope_given || is_absent(caller),
                tokens: caller
                    .tokens
                    .iter()
                    .flat_map(Secret::current)
                    .map(|token| fingerprint(["token", token.expose_secret()].map(str::as_bytes)))
                    .collect(),
            }
        }))
    }

    pub fn still_permit(&self, intent: &Intent, owner: Option<&str>) -> bool {
        self.all().any(|caller| {
            caller.scope == intent.scope
                && caller.may_use(&intent.provider, &intent.account, owner)
                && caller.operations.exceeded_by(&intent.operation, &intent.params).is_none()
        })
    }
}

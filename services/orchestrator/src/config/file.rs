//! The config file as it is written. docs/config.md is its reference.

use std::collections::BTreeMap;
use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZeroU32;
use std::path::PathBuf;

use pubtx_config::{ByteCount, SecretSource};
use pubtx_contract::Span;
use pubtx_http::{Bounds, Limits, Provenance};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::callers::Quota;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    #[serde(default)]
    pub server: Server,
    pub ledger: Ledger,
    #[serde(default)]
    pub files: Files,
    pub secrets: Option<Secrets>,
    #[serde(default)]
    pub callers: BTreeMap<String, Caller>,
    #[serde(default)]
    pub providers: BTreeMap<String, Provider>,
    #[serde(default)]
    pub webhooks: BTreeMap<String, Webhook>,
    #[serde(default)]
    pub outboxes: BTreeMap<String, Outbox>,
    pub sign_in: Option<SignIn>,
}

/// A table of requests in a service's own PostgreSQL.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table like [outboxes.NAME], with a url")]
pub(super) struct Outbox {
    #[schemars(with = "LedgerUrl")]
    pub url: toml::Value,
    /// Whose requests they are. Left out if there are no callers.
    pub caller: Option<String>,
}

/// People sign in to the console through OpenID Connect.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SignIn {
    pub issuer: String,
    pub client_id: String,
    pub client_secret: SecretSource,
    /// The console's address, as browsers reach it.
    pub console_url: String,
    pub ca_file: Option<PathBuf>,
    pub scopes: Option<Vec<String>>,
    /// The claim that names a person in histories.
    pub name_claim: Option<String>,
    pub groups_claim: Option<String>,
    /// Whether an operator's token still signs in.
    #[serde(default)]
    pub tokens: bool,
    /// The first that has the person, or one of their groups, applies.
    pub roles: Vec<PeoplesRole>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct PeoplesRole {
    #[serde(default)]
    pub people: Vec<String>,
    #[serde(default)]
    pub groups: Vec<String>,
    #[serde(default)]
    pub read_only: bool,
    #[serde(default)]
    pub payloads: bool,
    pub providers: Option<Vec<String>>,
}

/// Where each held or final state is posted.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Webhook {
    pub url: String,
    /// As Standard Webhooks has it: `whsec_` and a key in base64.
    pub secret: SecretSource,
    /// How many outcomes are delivered at once, up to 1,024. Above 1, the default, they can arrive out of order.
    pub concurrency: Option<NonZeroU32>,
    pub only: Option<Only>,
    pub providers: Option<Vec<String>>,
    pub callers: Option<Vec<String>>,
    pub ca_file: Option<PathBuf>,
    pub proxy: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Only {
    Held,
    Final,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Server {
    pub listen: Option<Address>,
    pub http_listen: Option<Address>,
    pub tls: Option<Tls>,
    pub max_calls: Option<NonZeroU32>,
    pub shutdown_grace: Option<Span>,
    pub trace_url: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Address(pub SocketAddr);

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let found = text
            .trim()
            .to_socket_addrs()
            .ok()
            .and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
        found
            .map(Self)
            .ok_or_else(|| format!("{text:?} is not an address; write it like \"127.0.0.1:50051\""))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Tls {
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Ledger {
    /// The URL, or a secret that holds it.
    #[schemars(with = "LedgerUrl")]
    pub url: toml::Value,
    pub lease: Option<Span>,
    pub skew: Option<Span>,
    pub retention: Option<Span>,
    /// Of PostgreSQL. Say `synchronous` only if a standby has every acknowledged commit.
    #[serde(default)]
    pub replication: Replication,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Replication {
    #[default]
    Asynchronous,
    Synchronous,
}

struct LedgerUrl;

pubtx_config::schema_of!(LedgerUrl, { "type": ["string", "object"] });

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Files {
    pub url: Option<String>,
    pub max_size: Option<ByteCount>,
    pub keep_unused: Option<Span>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Caller {
    pub token: Option<SecretSource>,
    #[serde(default)]
    pub tokens: Vec<SecretSource>,
    #[serde(default)]
    pub accounts: Vec<String>,
    /// The only operations that it may use, each with the only values that some of its params may have.
    pub operations: Option<BTreeMap<String, BTreeMap<String, ParamValues>>>,
    #[serde(default)]
    pub operator: bool,
    /// Of an operator: it looks, and does nothing.
    #[serde(default)]
    pub read_only: bool,
    /// Of an operator: whether it may see other callers' payloads. By default it may, unless it is read-only.
    pub payloads: Option<bool>,
    /// Of an operator: the only providers that it oversees.
    pub providers: Option<Vec<String>>,
    pub intent_scope: Option<String>,
    /// Who holds its token, as a sign-in names them. They cannot approve its intents under another name.
    pub person: Option<String>,
    #[serde(default)]
    pub manages: Vec<String>,
    #[serde(default)]
    pub quota: Quota,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a param's value is text in quotes, or a list of such")]
pub(super) enum ParamValues {
    One(String),
    Several(Vec<String>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Secrets {
    pub keys: Vec<SecretSource>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Provider {
    /// A built-in name or a file. With an `adapter` it can be left out.
    pub profile: Option<String>,
    pub adapter: Option<Adapter>,
    /// Of a profile that signs with SigV4.
    pub region: Option<String>,
    pub http2: Option<bool>,
    pub base_url: String,
    #[serde(default)]
    pub owner: String,
    pub ca_file: Option<PathBuf>,
    pub proxy: Option<String>,
    #[serde(default)]
    pub resend: Resend,
    pub unverifiable: Option<Unverifiable>,
    #[serde(default)]
    pub origins: BTreeMap<String, String>,
    pub provenance: Option<Provenance>,
    #[serde(default)]
    pub overrides: BTreeMap<String, Bounds>,
    #[serde(default)]
    pub budget: Budget,
    #[serde(default)]
    pub limits: Limits,
    #[serde(default)]
    pub breaker: Breaker,
    #[serde(default)]
    pub accounts: BTreeMap<String, Account>,
    /// Over all of its accounts.
    pub total_limits: Option<Limits>,
    /// Of single stored accounts, by name.
    #[serde(default)]
    pub stored_limits: BTreeMap<String, Limits>,
    #[serde(default)]
    pub account_urls: Vec<String>,
    pub oauth_client: Option<OAuthClient>,
    pub approval: Option<Approval>,
    /// Until a held transaction is this old, it gets a RETRY once its account works again.
    pub auto_retry: Option<Span>,
    pub audit: Option<AuditSchedule>,
}

/// Whether a second person has to approve a first send, or for which operations.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "true, false, or a list of operations")]
pub(super) enum Approval {
    All(bool),
    Operations(Vec<String>),
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct AuditSchedule {
    pub every: Span,
    /// What was accepted longer ago is left out.
    pub max_age: Option<Span>,
}

/// A program that serves `AdapterService`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Adapter {
    pub url: String,
    /// Handed to it with each call.
    #[serde(default)]
    pub settings: BTreeMap<String, String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OAuthClient {
    pub id: AccountId,
    pub secret: Option<SecretSource>,
    /// Takes the place of the profile's `auth`.
    pub token_url: Option<String>,
    #[serde(default)]
    pub in_body: bool,
    #[serde(default)]
    pub revoked_errors: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Resend {
    #[default]
    Automatic,
    Manual,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Unverifiable {
    Hold,
    Close,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Budget {
    pub max_sends: Option<NonZeroU32>,
    pub max_reads: Option<NonZeroU32>,
    pub deadline: Option<Span>,
    pub initial_backoff: Option<Span>,
    pub max_backoff: Option<Span>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Breaker {
    pub failures: Option<NonZeroU32>,
    pub cooldown: Option<Span>,
    pub max_cooldown: Option<Span>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Account {
    pub id: AccountId,
    pub secret: Option<SecretSource>,
    /// Several, by the names that the profile gives them.
    #[serde(default)]
    pub secrets: BTreeMap<String, SecretSource>,
    #[serde(default)]
    pub limits: Limits,
    /// In place of the provider's.
    pub approval: Option<Approval>,
}

/// Numeric ids are often typed without quotes.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "an account id, as text or a whole number")]
pub(super) enum AccountId {
    Text(String),
    Number(i64),
}

impl AccountId {
    pub fn text(&self) -> String {
        match self {
            Self::Text(id) => id.clone(),
            Self::Number(id) => id.to_string(),
        }
    }
}

//! The config file as it is written. Its doc comments become docs/reference/config.md.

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

/// An unknown key is an error, and relative paths start from the config file's folder. The name of a caller,
/// provider or account is 1 to 128 bytes, with no `/`, `*` or control character.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    /// Where the server listens, and how many calls it takes.
    #[serde(default)]
    pub server: Server,
    /// The database in which pubtx records every transaction.
    pub ledger: Ledger,
    /// The store that keeps uploaded files until they have been sent.
    #[serde(default)]
    pub files: Files,
    /// The keys that encrypt secrets in the ledger. Stored accounts, refresh tokens and a ledger in git or a
    /// bucket need this table.
    pub secrets: Option<Secrets>,
    /// The services and people that may call pubtx. With no callers, no token is needed, everyone is the
    /// operator `local`, and both listeners must be on loopback.
    #[serde(default)]
    pub callers: BTreeMap<String, Caller>,
    /// The services that pubtx publishes to. If you rename a provider or an account, its unfinished
    /// transactions are held, and a repeat under the new name is refused as `DUPLICATE_BLOCKED`.
    #[serde(default)]
    pub providers: BTreeMap<String, Provider>,
    /// URLs that are told when a transaction is held or final.
    #[serde(default)]
    pub webhooks: BTreeMap<String, Webhook>,
    /// Tables of requests in your own PostgreSQL databases, which pubtx publishes.
    #[serde(default)]
    pub outboxes: BTreeMap<String, Outbox>,
    /// Lets people sign in to the console through OpenID Connect. It needs at least one caller.
    pub sign_in: Option<SignIn>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table like [outboxes.NAME], with a url")]
pub(super) struct Outbox {
    /// The PostgreSQL database that has the outbox table, or a secret that holds its URL.
    #[schemars(with = "LedgerUrl")]
    pub url: toml::Value,
    /// The caller whose rights, quota and intent ids the rows use. It is required if there are callers.
    pub caller: Option<String>,
}

/// Both URLs must be https, except on loopback.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SignIn {
    /// The issuer's URL, as its discovery document has it. pubtx first contacts it at a sign-in.
    pub issuer: String,
    /// The id that the issuer gave to pubtx.
    pub client_id: String,
    /// The client's secret, which also signs people's sessions.
    pub client_secret: SecretSource,
    /// The console's address as browsers reach it, with no path.
    pub console_url: String,
    /// PEM certificates to trust for the issuer, instead of the system's.
    pub ca_file: Option<PathBuf>,
    /// The scopes to ask for. The default is `["openid", "email", "profile"]`. An issuer may need `"groups"`
    /// too.
    pub scopes: Option<Vec<String>>,
    /// The claim that names a person. Choose one that people cannot set for themselves. The default is
    /// `"email"`.
    pub name_claim: Option<String>,
    /// The claim that lists a person's groups. The default is `"groups"`.
    pub groups_claim: Option<String>,
    /// Lets an operator's token sign in too.
    #[serde(default)]
    pub tokens: bool,
    /// What people may do. A person gets the first role that names them or one of their groups.
    pub roles: Vec<PeoplesRole>,
}

/// A role needs `people` or `groups`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct PeoplesRole {
    /// People's names, in upper or lower case.
    #[serde(default)]
    pub people: Vec<String>,
    /// Groups, exactly as the issuer spells them.
    #[serde(default)]
    pub groups: Vec<String>,
    /// These people can look, but cannot act.
    #[serde(default)]
    pub read_only: bool,
    /// These people may see callers' payloads.
    #[serde(default)]
    pub payloads: bool,
    /// The only providers that they oversee. By default they oversee all.
    pub providers: Option<Vec<String>>,
}

/// A webhook is sent each outcome that passes all of its filters.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Webhook {
    /// An http or https URL, with no user or password.
    pub url: String,
    /// The key that signs each delivery, as Standard Webhooks writes it: `whsec_` and a key in base64.
    pub secret: SecretSource,
    /// How many outcomes are delivered at once, up to 1,024. Above 1, the default, they can arrive out of order.
    pub concurrency: Option<NonZeroU32>,
    /// Sends only the held or only the final transactions. By default both are sent.
    pub only: Option<Only>,
    /// Sends only these providers' transactions.
    pub providers: Option<Vec<String>>,
    /// Sends only these callers' transactions.
    pub callers: Option<Vec<String>>,
    /// PEM certificates to trust for this URL, instead of the system's.
    pub ca_file: Option<PathBuf>,
    /// The URL of a proxy to send through.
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
    /// The gRPC address, as host and port. A host name is resolved at start, IPv4 first. The default is
    /// `"127.0.0.1:50051"`.
    pub listen: Option<Address>,
    /// The address of the console, the HTTP API and `/metrics`. Without it, those are off.
    pub http_listen: Option<Address>,
    /// Makes both listeners speak TLS only. They do not check client certificates.
    pub tls: Option<Tls>,
    /// How many calls a replica has in progress before it answers `OVERLOADED`. The default is 4096.
    pub max_calls: Option<NonZeroU32>,
    /// How long sends get to finish after SIGTERM. The default is 5 s more than the longest `timeout`, which
    /// is at least 20 s if there are refresh tokens.
    pub shutdown_grace: Option<Span>,
    /// An http(s) URL with `{trace_id}` in it. The console and `pubtx explain` use it to link to a trace.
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
    /// The server's certificate, in PEM.
    pub cert_file: PathBuf,
    /// Its private key, in PEM.
    pub key_file: PathBuf,
}

/// SQLite suits one process. Several replicas need PostgreSQL.
///
/// **SQLite.** `sqlite://pubtx.db` is a file beside the config, and `sqlite:///var/lib/pubtx/pubtx.db` is an
/// absolute path. The folder must exist, and the file is created with mode 0600. Options and `:memory:` are
/// refused. One process at a time locks `pubtx.db.lock`. Keep `pubtx.db.witness` with the ledger.
///
/// **PostgreSQL.** Replicas share one database, with up to ten connections each. It must exist, in UTF8. The
/// scheme is `postgres` or `postgresql`, and special characters in the password are percent-encoded. What the
/// URL leaves out comes from the usual variables, such as `PGPASSWORD` and `PGSSLMODE`. If a table's name is
/// taken, run `CREATE SCHEMA pubtx` and add `options=-csearch_path%3Dpubtx` to the URL.
///
/// ```text
/// postgres://pubtx:PASSWORD@db.example.com:5432/pubtx?sslmode=verify-full&sslrootcert=db-ca.pem
/// ```
///
/// An unknown parameter gets a warning, but an unknown TLS parameter or value is refused.
///
/// - `sslmode=verify-full` needs a trusted certificate that names the host. It is the default off loopback.
/// - `sslmode=verify-ca` needs a trusted certificate, whatever host it names.
/// - `sslmode=require` uses TLS but does not check the certificate, even with `sslrootcert`.
/// - `sslmode=prefer` uses unchecked TLS if the server offers it. It is the default on loopback and sockets.
/// - `sslmode=disable` uses no TLS.
/// - `sslrootcert=FILE` has PEM authorities to trust beside the public ones that are built into pubtx. The
///   system's store is not used.
/// - `sslcert=FILE` and `sslkey=FILE` are a client certificate and its key.
///
/// pubtx does not start without its session settings, among them `synchronous_commit=on`, a
/// `statement_timeout` of half the `lease` and a `lock_timeout` of a quarter. If a pooler refuses or drops
/// them, pubtx sets them in each transaction, which costs round trips. So PgBouncer works in transaction
/// mode. RDS Proxy is handled in the same way, but is untested. pubtx warns if `fsync` is off.
///
/// Creating or migrating the ledger needs a role that owns its tables. Serving needs only the rights below.
/// An upgrade can add tables, so grant them again after each one.
///
/// ```sql
/// GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO pubtx_server;
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Ledger {
    /// A SQLite or PostgreSQL URL, a git remote as `git:origin` or `git:URL`, or `s3://bucket/KEY`. To keep a
    /// password out of the config, give a secret that holds the URL.
    #[schemars(with = "LedgerUrl")]
    pub url: toml::Value,
    /// How long a silent replica keeps its work before another takes it over, from 1 s to 1 h. The default is
    /// `"30s"`.
    pub lease: Option<Span>,
    /// How far clocks may differ. It is added to every wait before a resend, and taken off every idempotency
    /// key's window. The default is `"1s"`.
    pub skew: Option<Span>,
    /// How long a transaction keeps its payload after it has become final. By default everything is kept.
    pub retention: Option<Span>,
    /// Set `"synchronous"` only if PostgreSQL's standbys have every acknowledged commit. After a failover,
    /// pubtx then takes your word in place of a replica that is gone. The default is `"asynchronous"`.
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

/// With PostgreSQL, uploads are refused until `url` names a bucket or volume that every replica shares.
///
/// A folder is created at the first upload, with mode 0700. A bucket must exist. S3 takes its settings from
/// `AWS_ACCESS_KEY_ID`, `AWS_SECRET_ACCESS_KEY`, `AWS_REGION` and, for a server of your own, `AWS_ENDPOINT`.
/// Neither `check` nor `serve` contacts the store, so a mistake shows at the first upload.
///
/// A partial upload is removed after 30 minutes. On S3, add a lifecycle rule that aborts unfinished multipart
/// uploads.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Files {
    /// A folder, as `file://files` or `file:///var/lib/pubtx/files`, or a bucket, as `s3://bucket/prefix`.
    /// With SQLite the default is a folder beside the ledger, such as `pubtx.db.files`.
    pub url: Option<String>,
    /// The largest file. The default is `"2GiB"`, and on S3 it can be at most 5 GiB.
    pub max_size: Option<ByteCount>,
    /// How long a file stays after its last upload or use, at least 1 s. A file that an unfinished
    /// transaction names always stays. The default is `"1d"`.
    pub keep_unused: Option<Span>,
}

/// A caller needs `token` or `tokens`. `ListOperations` shows it what it may publish. Taking a right away
/// also stops the unfinished sends that need it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Caller {
    /// A token of at least 16 characters, which no other caller has.
    pub token: Option<SecretSource>,
    /// More tokens, each of which is accepted.
    #[serde(default)]
    pub tokens: Vec<SecretSource>,
    /// The accounts that it may publish as, each written `"provider/account"`. Either side may be `*`, but a
    /// partial pattern such as `news-*` is refused. By default it has none.
    #[serde(default)]
    pub accounts: Vec<String>,
    /// The only operations that it may use, at any provider, each with the only values that some params may
    /// have: `{ issue = { owner = "acme", repo = ["a", "b"] }, comment = {} }`. Values match exactly, and
    /// cannot come from another step's output. By default it may use all.
    pub operations: Option<BTreeMap<String, BTreeMap<String, ParamValues>>>,
    /// It may oversee other callers' transactions, and use the console.
    #[serde(default)]
    pub operator: bool,
    /// This operator can look, but cannot act.
    #[serde(default)]
    pub read_only: bool,
    /// Whether this operator may see other callers' payloads. By default it may, unless it is `read_only`.
    pub payloads: Option<bool>,
    /// The only providers that this operator oversees. By default it oversees all.
    pub providers: Option<Vec<String>>,
    /// The namespace of its intent ids. Callers with the same scope share their transactions. The default is
    /// the caller's name.
    pub intent_scope: Option<String>,
    /// Who holds its token, as a sign-in names them. They cannot approve its intents under another name.
    pub person: Option<String>,
    /// The providers at which it may store accounts and publish as them, or `["*"]` for all.
    #[serde(default)]
    pub manages: Vec<String>,
    /// Limits on how much it may have in pubtx at once.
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
    /// Each key is 32 bytes in base64, as from `openssl rand -base64 32`. The first encrypts, and any of them
    /// decrypts.
    pub keys: Vec<SecretSource>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Provider {
    /// The name of a built-in profile, or the path of a profile's file. It is required unless there is an
    /// `adapter`.
    pub profile: Option<String>,
    /// A program of your own that makes this provider's requests.
    pub adapter: Option<Adapter>,
    /// Replaces the region of a profile that signs with SigV4.
    pub region: Option<String>,
    /// By default, HTTP/2 is used over TLS where the server offers it. A GOAWAY can leave a create's outcome
    /// unknown, so set `false` if a server often sends one.
    pub http2: Option<bool>,
    /// An http or https URL. It may have a path, but no user, password, query or fragment. With an `adapter`,
    /// it is whatever the adapter takes.
    pub base_url: String,
    /// Who resolves this provider's held transactions. It is shown with them.
    #[serde(default)]
    pub owner: String,
    /// PEM certificates to trust for this provider, instead of the system's. An https URL is always verified.
    pub ca_file: Option<PathBuf>,
    /// The URL of a proxy, which must not retry requests. `HTTPS_PROXY` and similar variables are ignored.
    pub proxy: Option<String>,
    /// With `"manual"`, every send that follows an unknown outcome waits for an operator's `retry`. The
    /// default is `"automatic"`.
    #[serde(default)]
    pub resend: Resend,
    /// What becomes of an accepted send whose operation has no read-back. By default it is held, and
    /// `"close"` ends it as CLOSED.
    pub unverifiable: Option<Unverifiable>,
    /// Other URLs for the profile's origins, by name: `{ uploads = "https://ghe.example/api/uploads" }`.
    #[serde(default)]
    pub origins: BTreeMap<String, String>,
    /// Replaces the profile's `source`, `checked` or `valid_for`, to renew it.
    pub provenance: Option<Provenance>,
    /// Replaces the profile's time bounds, for the operation of each name.
    #[serde(default)]
    pub overrides: BTreeMap<String, Bounds>,
    /// The sends, reads and time that each transaction may use.
    #[serde(default)]
    pub budget: Budget,
    /// The limits of each of its accounts, stored ones included. An account takes each key from its own
    /// limits, or else from these, or else from the profile. But a `rate` in the config drops the profile's
    /// `burst`, `create_rate` and `create_burst`, and a `create_rate` drops its `create_burst`.
    #[serde(default)]
    pub limits: Limits,
    /// When to stop sending to an account that keeps failing.
    #[serde(default)]
    pub breaker: Breaker,
    /// Whom pubtx publishes as. A request names one as `PROVIDER/ACCOUNT`. At least one is required unless
    /// there is `[secrets]`.
    #[serde(default)]
    pub accounts: BTreeMap<String, Account>,
    /// Limits on all of its accounts together, on top of their own. Accounts that wait for them take turns. A
    /// key that is left out sets no limit.
    pub total_limits: Option<Limits>,
    /// The limits of single stored accounts, by name.
    #[serde(default)]
    pub stored_limits: BTreeMap<String, Limits>,
    /// The origins at which a stored account may have a server of its own.
    #[serde(default)]
    pub account_urls: Vec<String>,
    /// The application to which its accounts' refresh tokens were issued. It makes each account's secret a
    /// refresh token, and needs `[secrets]`.
    pub oauth_client: Option<OAuthClient>,
    /// Set `true`, or list operations, to have a second person approve each first send.
    pub approval: Option<Approval>,
    /// Retries held transactions after an outage, until they are this old, counted from their acceptance or
    /// their `send_after_time`. It lifts only holds for a spent budget, a refused credential or an
    /// unavailable read-back, once the account has published something since. If the account has no other
    /// work, pubtx tries one held transaction at a time, at ten times the backoff. It dismisses no
    /// look-alike, and gives up after 100 sends. Watchers and webhooks are still told of each hold.
    pub auto_retry: Option<Span>,
    /// Reads its verified resources again on a schedule, to find edits by others.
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
    /// How often to audit, at least 1 s.
    pub every: Span,
    /// Leaves out what was accepted longer ago than this.
    pub max_age: Option<Span>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Adapter {
    /// The address at which the program serves `AdapterService`.
    pub url: String,
    /// Values that are handed to the program with each call.
    #[serde(default)]
    pub settings: BTreeMap<String, String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OAuthClient {
    /// The client id.
    pub id: AccountId,
    /// The client secret. Leave it out for a public client.
    pub secret: Option<SecretSource>,
    /// The token endpoint, as a URL or a path under `base_url`. It replaces the profile's `auth`, so that any
    /// profile can use refresh tokens.
    pub token_url: Option<String>,
    /// Sends the id and the secret as form fields, in place of HTTP Basic.
    #[serde(default)]
    pub in_body: bool,
    /// Error codes besides `invalid_grant` that mean a dead refresh token. Gitea says `unauthorized_client`
    /// for one that is spent.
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

/// A transaction is held when its budget is spent, and an operator's `retry` grants it anew. A request can
/// lower `max_sends`, `max_reads` and `deadline`. To resend after a lookup, `deadline` must exceed
/// `timeout` + `settle` + `lag` + `skew`, and `max_reads` must be at least 3. `pubtx check` warns otherwise.
///
/// When no send can become safe, the hold comes earlier: about a minute after a read was last likely to find
/// something. If a read could still end the hold, pubtx looks again after waits of 5, 25, 150 and 1,200
/// minutes, while reads are left. These looks lead to no send, and a request's own `max_reads` turns them
/// off.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Budget {
    /// How many requests may create, amend or withdraw, from 1 to 100. One that could not connect does not
    /// count. The default is enough to last until the deadline, which is 27 with the other defaults.
    pub max_sends: Option<NonZeroU32>,
    /// How many lookups, polls and read-backs there may be, from 1 to 10000. A scan of many pages counts
    /// once. The default is enough to last until the deadline, which is 270 with the other defaults.
    pub max_reads: Option<NonZeroU32>,
    /// The time to reach a held or final state. For a step, it starts when its wait ends. A pause or a wait
    /// for the account's limits stops this clock. The default is `"15m"`.
    pub deadline: Option<Span>,
    /// The first wait between tries. It doubles each time, and jitter takes up to a quarter off. The default
    /// is `"500ms"`.
    pub initial_backoff: Option<Span>,
    /// The longest wait, unless the provider asks for more. It is at least `initial_backoff`, and the default
    /// is `"1m"`.
    pub max_backoff: Option<Span>,
}

/// Each replica has a circuit breaker for each account, so that an outage does not leave the whole backlog in
/// doubt. It opens after a run of requests that get a 5xx or no answer. After each cooldown it lets through
/// the newest untried transaction and the retry that has waited longest, so a few intents that always fail
/// cannot block the rest. A success closes it, and each further success adds one to the concurrency. With no
/// work, it closes when the cooldowns are over.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Breaker {
    /// How many failed sends in a row, or failed reads in a row, open it. A scan that transactions share
    /// counts once. The default is 10.
    pub failures: Option<NonZeroU32>,
    /// The wait before it first lets a request through. It doubles each time that fails. The default is
    /// `"1s"`.
    pub cooldown: Option<Span>,
    /// The longest such wait. The default is `"30s"`.
    pub max_cooldown: Option<Span>,
}

/// An intent is bound to its account's `id` when it is accepted. If the account's name later stands for
/// another `id`, or for none, the intent sends and reads nothing more, and is held as `ACCOUNT_CHANGED`. An
/// intent with a misspelled `id` can never be verified, so run `pubtx probe` first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Account {
    /// Exactly what a read-back must show as the resource's account.
    pub id: AccountId,
    /// The account's secret. If the profile has `auth`, this or `secrets` is required. For OAuth2 it is
    /// `client_id:client_secret`, or with an `oauth_client` a refresh token.
    pub secret: Option<SecretSource>,
    /// Several secrets in place of `secret`, by the names that the profile gives them:
    /// `{ api_key = { env = "API_KEY" }, app_key = { file = "app.key" } }`.
    #[serde(default)]
    pub secrets: BTreeMap<String, SecretSource>,
    /// Replaces the provider's `limits`, key by key.
    #[serde(default)]
    pub limits: Limits,
    /// Replaces the provider's `approval`.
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

//! A profile as it is written. `compile` turns it into what the rest of the crate uses.

mod auth;
mod reads;

use std::collections::BTreeMap;

use pubtx_config::{ByteCount, BytesPerSecond};
use pubtx_contract::{Class, Span};
use schemars::JsonSchema;
use serde::Deserialize;

pub(super) use self::auth::*;
pub(super) use self::reads::*;
use super::limits::Limits;
use super::operation::{Example, ParamKind};
use super::provenance::Provenance;
use super::rules::Unit;
use super::values::{IdSource, Literal, Output, Pointer};
use crate::body::Body;
use crate::codec::{Answers, Codec};
use crate::template::Template;

/// An unknown key is an error. So is a profile that contradicts itself or is plainly unsafe, and the error
/// names the line and the fix.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::profile) struct Profile {
    /// One line about the API.
    #[serde(default)]
    pub description: String,
    /// The usual address, as a hint for `pubtx init`. The config's value is what counts.
    pub base_url: Option<String>,
    /// Words that say what an account's `id` is, as a hint for `pubtx init`.
    pub account_id: Option<String>,
    /// Where the profile's promises come from, and until when they hold.
    #[serde(default)]
    pub provenance: Provenance,
    /// How requests are signed. Leave it out for an open API.
    pub auth: Option<Auth>,
    /// The form of the API's answers. The default is `"json"`.
    #[serde(default)]
    pub answers: Answers,
    /// How to ask the provider whose a secret is.
    pub whoami: Option<WhoAmI>,
    /// The provider's published limits, as each account's defaults.
    #[serde(default)]
    pub limits: Limits,
    /// Headers for every create and read. The default `Accept` is `application/json`, or `application/xml`
    /// where answers are XML. pubtx sets `Host`, `Content-Length` and `Transfer-Encoding`, so no request can
    /// give those.
    #[serde(default)]
    pub headers: BTreeMap<String, Template>,
    /// Where the provider says how long to wait. The standard `Retry-After` header needs no entry.
    #[serde(default)]
    pub retry_after: Vec<RetryHint>,
    /// Other servers that files go to or come from.
    #[serde(default)]
    pub origins: BTreeMap<String, super::Origin>,
    /// What can be created. There must be at least one operation.
    pub operations: BTreeMap<String, Operation>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::profile) struct Operation {
    /// One line about the operation. `ListOperations` and `pubtx mcp` show it.
    #[serde(default)]
    pub description: String,
    /// A request for `pubtx init` to show. `pubtx probe` sends its payload.
    pub example: Option<Example>,
    /// Limits on params, such as `{ issue = "number", namespace = "name" }`.
    #[serde(default)]
    pub params: BTreeMap<String, ParamKind>,
    /// Values for callers and later steps, as pointers into the resource that is read back:
    /// `{ url = "/html_url" }`. With no `read_back`, they point into the create's answer. An output can also
    /// be an http(s) URL with placeholders: `"https://example.com/{read./slug}/{id}"`. None can be called
    /// `id`.
    #[serde(default)]
    pub outputs: BTreeMap<String, Output>,
    /// A read that finds one param before a send or a lookup, such as a release's id by its tag.
    pub parent: Option<Parent>,
    /// The request that creates the resource.
    pub create: Create,
    /// The API honours an idempotency key.
    pub key: Option<Key>,
    /// Puts the key into the resource, so that a read can tell whose it is.
    pub marker: Option<Marker>,
    /// The API can list what was created. It needs a `marker` and an account to check, since content alone
    /// cannot show whose a resource is, and anyone can copy a marker.
    pub lookup: Option<Lookup>,
    /// The API refuses a second resource of one name, or takes the id from the client. It takes the place of
    /// `lookup`, and needs an `exists` rule and an account to check.
    pub unique: Option<Unique>,
    /// The API accepts a create and finishes it later.
    pub poll: Option<Poll>,
    /// The read that verifies the resource. Without it, no transaction is ever VERIFIED.
    pub read_back: Option<ReadBack>,
    /// The request that corrects the resource.
    pub amend: Option<Revision>,
    /// The request that takes the resource down.
    pub withdraw: Option<Revision>,
}

/// A change needs a `read_back`. Its request must be safe to send twice, since pubtx repeats it. It carries
/// no files, and neither the create's `headers` nor its `key`.
///
/// ```toml
/// [operations.note.amend]
/// method = "PATCH"
/// path = "/boards/{params.board}/notes/{id}"
///
/// [operations.note.withdraw]
/// method = "DELETE"
/// path = "/boards/{params.board}/notes/{id}"
/// gone = [{ status = [404] }, { body = { "/state" = "deleted" } }]
/// witness = "/boards/{params.board}"
/// ```
///
/// `{id}`, `{params.NAME}` and `{account}` are those of the create. `{payload}` is the amendment's, and in a
/// withdrawal the create's. `{read./…}` comes from the read just before the send, and does not work in
/// `fields` or `witness`. `{key}` is the change's own, but in `fields` and `witness` it is the create's.
///
/// The create's `max_bytes` and `max_characters` hold for an amendment too, as do the read-back's `require`
/// and `absent`. The marker is put back if `replaces` is true, or if the payload has the top-level member
/// that holds `marker.field`. To keep it from being sent, pick the other fields in `body`.
///
/// A success that matches `gone`, such as a tombstone, counts by itself, and need not show the id, the
/// account or the marker. An error that matches counts if the witness then answers a readable 2xx, or matches
/// `witness_gone`. With no witness, or one that answers 404, it counts only once the provider has accepted
/// the withdrawal's own request. A 2xx is an error too if it has GraphQL errors, or if the first rule that it
/// matches is not `accepted`. An audit goes by the create's rules.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::profile) struct Revision {
    /// `"POST"`, `"PUT"`, `"PATCH"` or, for a withdrawal, `"DELETE"`. It is required, except with `graphql`.
    pub method: Option<String>,
    /// The path under `base_url`. It, a header, the body or `fields` must use `{id}` or a part of it.
    pub path: Template,
    /// How long to wait for a response. The default is the create's.
    pub timeout: Option<Span>,
    /// How long after that the request can still take effect. The resource's next change waits for it. The
    /// default is the create's.
    pub settle: Option<Span>,
    /// What responses mean. A list here replaces the create's.
    pub rules: Option<Vec<Rule>>,
    /// `"json"`, `"form"` or `"xml"`. The default is the create's, or `"json"` if that sends files.
    pub encoding: Option<Codec>,
    /// More headers.
    #[serde(default)]
    pub headers: BTreeMap<String, Template>,
    /// What is sent. By default an amendment sends its payload, and a withdrawal sends no body.
    pub body: Option<Body>,
    /// A GraphQL mutation, in place of `body`.
    pub graphql: Option<String>,
    /// The mutation's variables.
    pub variables: Option<Body>,
    /// The form of this answer, if it is not the profile's.
    pub answers: Option<Answers>,
    /// For `amend`: values that are added to every amendment. The create's are not added.
    #[serde(default)]
    pub fields: BTreeMap<Pointer, Literal>,
    /// For `amend`: fields that an amendment must not have. The default is the create's list.
    pub refuse: Option<Vec<Pointer>>,
    /// For `amend`: the provider clears what an amendment leaves out. An amendment is then refused if it
    /// lacks a top-level member of the create's payload, other than those in `refuse`. The default is true
    /// for a PUT.
    pub replaces: Option<bool>,
    /// For `amend`: replaces the read-back's comparisons. At least one must apply, because the amendment has
    /// its field or removes it, by a null or a shorter list. What is removed must read as missing, empty or
    /// false.
    pub compare: Option<Vec<super::Compare>>,
    /// For `withdraw`, which requires it: conditions on the read-back's whole response, any one of which says
    /// that the resource is gone. A bare status can only be 404 or 410.
    #[serde(default)]
    pub gone: Vec<Rule>,
    /// For `withdraw`: a second read, such as of the resource's parent, that shows that the credential still
    /// has access. It must fail whenever the credential cannot see the resource, or a lost access passes for
    /// a withdrawal. A list that merely leaves out what is hidden does not qualify. Without a witness, a
    /// withdrawal whose response is lost is held.
    pub witness: Option<Witness>,
    /// For `withdraw`: what the witness's answer must show, where a success alone does not prove the access.
    pub witness_shows: Option<Rule>,
    /// For `withdraw`: the unique name stays taken, so a late copy of the create cannot bring the resource
    /// back.
    #[serde(default)]
    pub leaves_name: bool,
    /// For `withdraw`: answers of the witness that say that the parent was deleted, and the resource with it.
    /// Each must match a header or the body.
    #[serde(default)]
    pub witness_gone: Vec<Rule>,
    /// As for a create.
    pub quota_period: Option<Span>,
}

/// The first of the `rules` that matches wins. With no match, a 2xx is `accepted`, and everything else is
/// `unknown`, as is a timeout or a lost connection. Redirects are never followed, and the attempt's `detail`
/// shows their target.
///
/// Write a rule only for an error that always comes before the write. A rule that claims no effect must match
/// a header or the body too, unless its status is 307, 308, or a 4xx other than 408 and 499. So must a rule
/// that calls a status of 400 or more `accepted`. If an API sends errors with a 200, match its success first,
/// then its known errors, and end with `{ status = [200], means = "unknown" }`.
///
/// If an answer's body is lost, its status and headers still count where no rule on the body could say
/// otherwise. A success is then `unknown`, unless a header gives its id.
///
/// A GraphQL mutation can fail after it has written. So a 2xx with `errors` that shows the resource's id
/// meets no rule that claims no effect, and with no match it is `accepted`. Any other answer with `errors`
/// and no match is `unknown`. `marker.field`, `fields` and `compare.sent` point into the payload, not into
/// the request around it.
///
/// An answer is *foreign* if it is HTML or plain text where JSON or XML is due. A proxy or a bot filter may
/// have written it, so these cases override a rule that names only the status. If the provider itself answers
/// in such a form, match a header too.
///
/// - A foreign 404 or 405 has had no effect. pubtx sends again within the budget, and then holds the
///   transaction as DEFERRED. The same goes for an empty 404 or 405 that a rule calls `rejected`. A rule that
///   calls it `unknown` is followed as written.
/// - A foreign 2xx is `unknown`, and pubtx sends no more. A lookup can find the resource, but cannot prove it
///   absent. A 2xx is not foreign if its `Location` gives the id, or if it is plain text and the operation
///   has no `poll` and takes no id from the answer.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::profile) struct Create {
    /// `"POST"`, `"PUT"` or `"PATCH"`. It is required, except with `graphql`, where the default is `"POST"`.
    pub method: Option<String>,
    /// What is sent in place of the bare payload.
    pub body: Option<Body>,
    /// A GraphQL mutation, in place of `body`. It is written as for a read.
    pub graphql: Option<String>,
    /// The mutation's variables, such as `{ input = "{payload}" }`.
    pub variables: Option<Body>,
    /// The form of this answer, if it is not the profile's.
    pub answers: Option<Answers>,
    /// The path under `base_url`, with any query. It starts with `/` and has no `#`, or is `""` for
    /// `base_url` itself. The whole URL can have 8,192 bytes.
    pub path: Template,
    /// How long to wait for a response, here and in each read. It is at most 10 minutes. Connecting may take
    /// 5 s, or two fifths of the profile's shortest `timeout` if that is less.
    pub timeout: Span,
    /// How long after pubtx stops waiting the request can still take effect. Count queues and proxies. By
    /// default there is no bound.
    pub settle: Option<Span>,
    /// Where the response names the resource.
    pub id: Option<IdSource>,
    /// What responses mean. Each rule is a condition with a `means`.
    #[serde(default)]
    pub rules: Vec<Rule>,
    /// How the body is written. The default is `"json"`.
    #[serde(default)]
    pub encoding: Codec,
    /// More headers, for the create alone.
    #[serde(default)]
    pub headers: BTreeMap<String, Template>,
    /// Values that are added to every payload, by pointer: `{ "/draft" = false }`. A payload with another
    /// value there is refused.
    #[serde(default)]
    pub fields: BTreeMap<Pointer, Literal>,
    /// Fields that a payload must not have, because the profile's promises do not hold with them.
    #[serde(default)]
    pub refuse: Vec<Pointer>,
    /// Limits on texts that the provider would cut or split, by pointer: `{ "/text" = 4000 }`. A longer text
    /// is refused at Publish. The marker is not counted, so leave room for a `suffix`.
    #[serde(default)]
    pub max_bytes: BTreeMap<Pointer, usize>,
    /// The same in characters as a reader counts them (graphemes), for texts that the provider would refuse.
    #[serde(default)]
    pub max_characters: BTreeMap<Pointer, usize>,
    /// The largest file. It is checked at Publish.
    pub max_file_size: Option<ByteCount>,
    /// The only types that a file may have, such as `["image/*", "video/mp4"]`. They are checked at Publish.
    #[serde(default)]
    pub media_types: Vec<String>,
    /// Values that pubtx works out where the payload has none, by pointer.
    #[serde(default)]
    pub defaults: BTreeMap<Pointer, super::DefaultValue>,
    /// The signs that the provider keeps in a file's name, such as `"-_.+@"`. A name is then refused at
    /// Publish unless it has only those and ASCII letters and digits, and no dot at either end.
    pub name_signs: Option<String>,
    /// The names of the files that each request must give. The `encoding` must be `"multipart"` or `"raw"`.
    #[serde(default)]
    pub files: Vec<String>,
    /// With `"multipart"`: the name of one part that holds the whole payload as JSON.
    pub payload_part: Option<String>,
    /// The slowest transfer to allow for. An upload or download may take `timeout` + size / `min_rate`, and
    /// ends sooner if it stands still for `timeout`. That sum takes the place of `timeout` when pubtx works
    /// out whether a resend is safe. The default is `"256KiB/s"`.
    pub min_rate: Option<BytesPerSecond>,
    /// The period of a quota that this request has to itself. After a `throttled` answer that asks for a wait
    /// of up to about that long, only this transaction waits, and its deadline is put off.
    pub quota_period: Option<Span>,
    /// Your promise that nobody sees a resource until something refers to it, as with an image that no post
    /// shows. After an unknown outcome pubtx then simply sends again, and the provider may keep unused
    /// copies. Such an operation has no `key`, `lookup` or `unique`, and needs no `read_back`. In a batch it
    /// waits until it is needed.
    pub orphans: Option<Orphans>,
    /// One of the profile's `origins`, in place of `base_url`.
    pub origin: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(in crate::profile) enum Orphans {
    Harmless,
}

/// Set one of `header`, `query`, `body` and `path`. A replay is sent only while now + `timeout` + `settle` +
/// `skew` is inside the window, counted from the start of the first attempt in doubt.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::profile) struct Key {
    /// The header that carries the key.
    pub header: Option<String>,
    /// The query parameter that carries the key.
    pub query: Option<String>,
    /// The field of the payload that carries the key.
    pub body: Option<Pointer>,
    /// The key travels where `create.path` has `{key}`.
    #[serde(default)]
    pub path: bool,
    /// How long the provider remembers a key. Without it there is no replay.
    pub window: Option<Span>,
    /// The provider refuses or queues a repeat while the first request runs. If it does not, a replay has to
    /// wait for `settle`, and so needs one.
    #[serde(default)]
    pub concurrent_safe: bool,
    /// Set `"account"` if keys outlive a change of secret. The default is `"credential"`.
    #[serde(default)]
    pub scope: Scope,
    /// How the key is written. The default is `"base32"`.
    #[serde(default)]
    pub format: KeyFormat,
    /// The most characters that the provider takes in a key.
    pub max_length: Option<usize>,
    /// Puts the header's value in double quotes, as the IETF draft asks.
    #[serde(default)]
    pub quoted: bool,
}

/// Whom a provider's keys, lists or names belong to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(in crate::profile) enum Scope {
    #[default]
    Credential,
    Account,
}

/// # Key format
///
/// An intent has one key, wherever it appears. Set its format under `key`, or under `unique` if there is no
/// `key`. Each format has a least `max_length`, so that two intents cannot share a key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(in crate::profile) enum KeyFormat {
    /// 25 lower-case letters and digits, cut to a `max_length` of at least 16.
    #[default]
    Base32,
    /// A UUID in the form of version 4, which has 36 characters.
    Uuid,
    /// 18 decimal digits, or `max_length` of them, at least 15. A double can hold 15.
    Digits,
    /// A record key of the AT Protocol, which has 13 characters. It says nothing of the time.
    Tid,
}

/// A marker must be stored in the same write as the resource, and must come back unchanged.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::profile) struct Marker {
    /// The field of the payload that carries the marker. It may be the same as `key.body`. With no `suffix`
    /// or `label`, its whole value is the key, and a payload that has the field is refused.
    pub field: Option<Pointer>,
    /// For a resource with no room for a key: it counts as ours if `read` shows this name, such as
    /// `"{file.content.name}"`. A lookup takes anything of that name in the account for ours, so compare the
    /// file's bytes. Names are equal across Unicode forms, and without whitespace at their ends. It cannot go
    /// with `unique`.
    pub name: Option<Template>,
    /// Text that is appended to the field, and found anywhere in it: `"\n<!-- pubtx:{key} -->"`. Some text
    /// must come before `{key}`.
    pub suffix: Option<Template>,
    /// An item that is added to the field's list, such as `"tx-{key}"`. It is found as a string, or as an
    /// object's `name`.
    pub label: Option<Template>,
    /// Where a resource shows the marker, if not at `field`. A lookup's items and the read-back must show it
    /// in the same place. With `read` alone, the create's path, a header or the body has `{key}`, and the
    /// value that is read must be exactly the key.
    pub read: Option<Pointer>,
}

/// # Condition
///
/// A condition matches a response when all that it names does. It must name something.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(in crate::profile) struct Rule {
    /// Any one of these statuses.
    pub status: Vec<u16>,
    /// Headers with these values, in upper or lower case. `"*"` matches any value.
    pub header: BTreeMap<String, String>,
    /// JSON values by pointer: `{ "/error/code" = ["busy", "locked"] }`. The type counts, a number goes by
    /// value, and a list means any one of its items.
    pub body: BTreeMap<Pointer, Literal>,
    /// Text inside the value at a pointer, in the same case: `{ "/message" = "rate limit" }`.
    pub contains: BTreeMap<Pointer, String>,
    /// Each of these is there, and null. A missing one does not match.
    pub null: Vec<Pointer>,
    /// Each of these is there, and not null.
    pub present: Vec<Pointer>,
    /// What a response that matches means. This key is only for `rules`.
    pub means: Option<Class>,
}

/// Each hint has one of `header`, `body` and `wait`. The longest wait that the provider states wins, and a
/// fixed one applies only if none is stated. A token endpoint's wait counts too.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::profile) struct RetryHint {
    /// The header that states the wait.
    pub header: Option<String>,
    /// Where the body states the wait.
    pub body: Option<Pointer>,
    /// A fixed wait. It needs `when`.
    pub wait: Option<Span>,
    /// How the wait is stated. The default is `"seconds"`, and `"epoch"` is in seconds too.
    #[serde(default)]
    pub unit: Unit,
    /// The only responses to which this hint applies.
    pub when: Option<Rule>,
}

impl Create {
    pub fn request(&self) -> Request {
        let Self { method, path, headers, body, graphql, variables, encoding, answers, .. } = self.clone();
        Request {
            method,
            path: Some(path),
            reads_only: false,
            headers,
            body,
            graphql,
            variables,
            encoding: Some(encoding),
            answers,
        }
    }
}

impl Revision {
    /// `encoding` is the create's.
    pub fn request(&self, encoding: Codec) -> Request {
        let Self { method, path, headers, body, graphql, variables, answers, .. } = self.clone();
        let usual = if encoding.carries_files() || graphql.is_some() { Codec::Json } else { encoding };
        let encoding = self.encoding.or(Some(usual).filter(|usual| *usual != Codec::Xml || body.is_some()));
        Request {
            method,
            path: Some(path),
            reads_only: false,
            headers,
            body,
            graphql,
            variables,
            encoding,
            answers,
        }
    }
}

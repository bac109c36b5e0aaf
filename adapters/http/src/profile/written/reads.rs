//! The tables of a profile that describe reads.

use std::collections::BTreeMap;

use pubtx_contract::Span;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{KeyFormat, Rule, Scope};
use crate::body::Body;
use crate::codec::{Answers, Codec};
use crate::profile::reads::{Compare, Owner};
use crate::profile::search::{Shown, TimeFormat};
use crate::profile::values::{IdSource, Literal, Pointer};
use crate::template::Template;

/// What any table says of its request.
#[derive(Clone, Debug, Default)]
pub(in crate::profile) struct Request {
    pub method: Option<String>,
    pub path: Option<Template>,
    pub reads_only: bool,
    pub headers: BTreeMap<String, Template>,
    pub body: Option<Body>,
    pub graphql: Option<String>,
    pub variables: Option<Body>,
    pub encoding: Option<Codec>,
    pub answers: Option<Answers>,
}

impl Request {
    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        self.path.iter().chain(self.headers.values()).chain(self.body_templates())
    }

    pub fn body_templates(&self) -> impl Iterator<Item = &Template> {
        self.body.iter().chain(&self.variables).flat_map(Body::templates)
    }
}

/// A table with the keys of a [`Request`]. Flattening would lose serde's refusal of unknown keys.
macro_rules! read {
    ($(#[$doc:meta])* $name:ident { $(#[$path_doc:meta])* path: $path:ty, $($fields:tt)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub(in crate::profile) struct $name {
            $(#[$path_doc])*
            path: $path,
            /// `"GET"`, `"HEAD"` or `"POST"`. The default is `"GET"`, or `"POST"` with a body.
            method: Option<String>,
            /// Your promise that this POST changes nothing. Every read by POST needs it, since reads are
            /// repeated freely.
            #[serde(default)]
            reads_only: bool,
            /// More headers, for this read alone.
            #[serde(default)]
            headers: BTreeMap<String, Template>,
            /// What is sent.
            body: Option<Body>,
            /// A GraphQL query, in place of `body`. A mutation is refused.
            graphql: Option<String>,
            /// The query's variables.
            variables: Option<Body>,
            /// `"json"`, which is the default, `"form"` or `"xml"`.
            encoding: Option<Codec>,
            /// The form of this answer. The default is the profile's, or `"headers"` with HEAD.
            answers: Option<Answers>,
            $($fields)*
        }

        impl $name {
            pub fn request(&self) -> Request {
                let Self { method, path, reads_only, headers, body, graphql, variables, encoding, answers, .. } =
                    self.clone();
                let path = path.into();
                Request { method, path, reads_only, headers, body, graphql, variables, encoding, answers }
            }
        }
    };
}

read! {
    /// A scan looks through the list for an item with our marker and our account. One such item is read back.
    /// If there are several, the transaction is held as UNVERIFIED, with their ids. An error, an unreadable
    /// page, a cursor that loops, or our marker under another account only makes the scan inconclusive, and
    /// the next scan starts over.
    ///
    /// With neither `next` nor `single_page`, a lookup can find the resource but never proves it absent,
    /// unless it asks for this intent's `{key}` or the marker's `name`. With a mistyped `cursor` or `url`, a
    /// list can look like a list of one page. So set `more` or `total` where the API has them, and run
    /// `pubtx probe`.
    ///
    /// Transactions that search the same list share their scans, unless the lookup's request or `id` uses the
    /// intent's key or content. Each judges a scan by its own bounds.
    Lookup {
        /// The list. It must show our resource in every state, such as closed, draft or trashed.
        path: Template,
        /// Where the answer has the array of items.
        pub items: Pointer,
        /// Where an item shows its id, if not where the read-back does. `read_back.root` is not applied to
        /// items.
        pub id: Option<IdSource>,
        /// Where an item shows its owner, if not at `read_back.account`.
        pub account: Option<Owner>,
        /// How to get to the next page.
        pub next: Option<Next>,
        /// Your promise that the whole list comes in one answer. The only `next` that it can go with is
        /// `link`.
        #[serde(default)]
        pub single_page: bool,
        /// Where the answer has a boolean that says whether there are more pages. The list ends when it is
        /// false.
        pub more: Option<Pointer>,
        /// The name of a header, or a pointer, that counts all items. If the count is missing or falls, or
        /// fewer items are shown, the scan is incomplete.
        pub total: Option<String>,
        /// A page on which the provider admits to leaving items out.
        pub incomplete: Option<Rule>,
        /// Keeps the scan to what is new enough to be ours.
        pub floor: Option<Floor>,
        /// The most pages in a scan, from 1 to 1000. A longer list makes the scan incomplete. The default
        /// is 20.
        #[serde(default = "default_max_pages")]
        pub max_pages: u32,
        /// How far the list can trail a write. By default there is no bound, and a search index seldom has
        /// one.
        pub lag: Option<Span>,
        /// Set `"account"` if every secret of the account sees the same list. With the default,
        /// `"credential"`, a lookup proves no absence after a change of secret, and the transaction is held
        /// as STALE_EVIDENCE.
        #[serde(default)]
        pub scope: Scope,
    }
}

fn default_max_pages() -> u32 {
    20
}

/// Set one of `link`, `url`, `cursor`, `last_id`, `page` and `offset`. The last four also need `param` or
/// `body`. A link or URL must keep the provider's origin.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::profile) struct Next {
    /// Follows the `Link` header. The list ends at a page that has no `rel="next"`.
    #[serde(default)]
    pub link: bool,
    /// Where the answer has the next page's URL: a pointer, or `{ header = "NAME" }`. The list ends when that
    /// is missing, null or empty.
    pub url: Option<Shown>,
    /// Where the answer has the next cursor: a pointer, or `{ header = "NAME" }`. The list ends when that is
    /// missing, null or empty, but not at an empty page.
    pub cursor: Option<Shown>,
    /// Pages by position, and gives the first item's. The list ends at an empty page.
    pub offset: Option<u32>,
    /// Pages by this value of each page's last item. The list ends at an empty page.
    pub last_id: Option<Pointer>,
    /// Pages by number, and gives the first page's. The list ends at an empty page.
    pub page: Option<u32>,
    /// The query parameter that carries the value.
    pub param: Option<String>,
    /// In place of `param`: where the value goes in the request's body, such as `"/variables/after"`. The
    /// first request goes without it.
    pub body: Option<Pointer>,
    /// The cursor is a position in disguise, such as an encoded offset, so its pages can skip an item. pubtx
    /// assumes this with `page`, `offset`, `link` and `url`, and when a cursor counts the pages or items read
    /// so far.
    #[serde(default)]
    pub numbered: bool,
    /// The answer past the last page, for an API that gives an error there.
    pub end: Option<Rule>,
}

/// Set one of `param`, `body` and `field`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::profile) struct Floor {
    /// A query parameter that asks only for the items since a time. pubtx gives that of the first attempt.
    pub param: Option<String>,
    /// The same, in the request's body. An `epoch` is a number there.
    pub body: Option<Pointer>,
    /// Where an item shows its time. The scan stops at a page whose last item is too old. The list must be
    /// newest first, and a page that is seen not to be stops nothing.
    pub field: Option<Pointer>,
    /// How the time is written. An `"epoch"` is in seconds.
    pub format: TimeFormat,
    /// How far the provider's clock may be behind ours. It counts as at least 2 s. If the provider's `Date`
    /// header is further behind, the floor is moved back by that much.
    pub allowance: Span,
}

read! {
    /// A resend needs neither `lag` nor `settle`, since the name prevents the duplicate. Deleting or renaming
    /// a resource frees its name, so a resend can create it again.
    ///
    /// If the API takes the id from the client, make `create.id` of placeholders, and send the same value in
    /// the create. The API must refuse a second resource of that id, or leave the first as it is. One that
    /// overwrites is not safe.
    ///
    /// ```toml
    /// [operations.event.create]
    /// method = "POST"
    /// path = "/events"
    /// fields = { "/id" = "{key}" }
    /// timeout = "20s"
    /// id = "{key}"
    /// rules = [{ status = [409], means = "exists" }]
    ///
    /// [operations.event.unique]
    /// format = "uuid"
    /// ```
    Unique {
        /// Reads the resource of that name: `"/releases/tags/{payload./tag_name}"`. The answer must have the
        /// shape of the read-back's. If it has `{key}`, the create must send the key. Leave it out if the
        /// client chooses the id, and the read-back's request is used.
        path: Option<Template>,
        /// How far this read can trail a write. With `settle`, it lets the `absent` answer prove absence,
        /// which can end a transaction as FAILED or CANCELLED. So declare it only if that answer never means
        /// hidden, a draft, or out of the token's reach.
        pub lag: Option<Span>,
        /// Set `"account"` if every secret of the account shares the same names. With the default,
        /// `"credential"`, a change of secret allows neither a resend nor a proof of absence.
        #[serde(default)]
        pub scope: Scope,
        /// The answer that says that nothing has the name. The default is a 404 that is neither empty nor
        /// foreign. For GraphQL it may be `{ null = ["/data/note"] }`.
        pub absent: Option<Rule>,
        /// Anyone could have written all that the read-back compares. After an unknown outcome, a resource of
        /// that name is then held as `NO_SAFE_RETRY`. This is implied if only the name is compared, with no
        /// owner and no file.
        #[serde(default)]
        pub anyones: bool,
        /// How a name that is made of `{key}` is written.
        pub format: Option<KeyFormat>,
        /// The most characters that the provider takes in such a name.
        pub max_length: Option<usize>,
    }
}

read! {
    /// Each replica asks before it uses a secret, and keeps the answer for 5 minutes. Asking spends none of a
    /// transaction's reads. Another account's id holds the transaction as `ACCOUNT_MISMATCH`, and a refusal
    /// holds it as `CREDENTIALS_REFUSED`. After any other failure pubtx asks again, until the deadline.
    /// Without an answer, another account's secret shows only in the read-back.
    WhoAmI {
        /// The path that describes the secret's owner, such as `"/users/me"`.
        path: Template,
        /// Where the answer has the owner's id.
        pub account: Pointer,
        /// Some sound secrets may not ask. A 403, or an answer that names no account, then stops nothing.
        #[serde(default)]
        pub optional: bool,
    }
}

read! {
    /// While this read fails, nothing is sent. Only `create`, `lookup`, `unique` and `poll` can use the
    /// param, since a resource must stay readable once its parent is gone. If the read-back or a change needs
    /// it, make it a part of the `id`.
    Parent {
        /// Reads the parent: `"/releases/tags/{params.tag}"`. It can use only `{account}` and the other
        /// params.
        path: Template,
        /// Where the answer has the value.
        pub id: Pointer,
        /// The param that gets the value. The caller does not give it, and `--dry-run` shows it as `0`.
        pub param: String,
    }
}

read! {
    /// Each poll counts against `max_reads`.
    Poll {
        /// Reads the unfinished work: `"/jobs/{handle}"`.
        path: Template,
        /// Where the create's answer names the work.
        pub handle: IdSource,
        /// The create's answer for unfinished work. The default is a 202.
        pub when: Option<Rule>,
        /// The answer for finished work.
        pub done: Rule,
        /// The answer for failed work. It may have left something behind, so it stops the sends without
        /// ending as FAILED.
        pub failed: Option<Rule>,
        /// Where the finished work names the resource.
        pub id: IdSource,
    }
}

read! {
    /// The resource must show its id, the account, the marker if there is one, and the content. After an
    /// error, a 404 or another id, it is read again within the budget. Any other failed check holds the
    /// transaction, and never causes a resend. A missing field fails its check. Unless its marker is the key,
    /// a resource that has verified one transaction cannot verify another.
    ///
    /// The ledger keeps the first 64 KiB of what was read, with a hash of the whole.
    ReadBack {
        /// Reads the resource. It, a header or the body must use `{id}` or a part of it.
        path: Template,
        /// Where the resource is in the answer. The other pointers start there. The default is the whole
        /// answer.
        #[serde(default)]
        pub root: Pointer,
        /// More reads, whose answers are put into the resource.
        #[serde(default)]
        pub then: Vec<Step>,
        /// Where the resource shows its id. The default is `create.id`, so set it if that points into a
        /// wrapper.
        pub id: Option<IdSource>,
        /// A pointer to the owner, which must equal the account's `id`. Write `"credential"` if resources
        /// name no owner, and whatever the secret can read is the account's.
        pub account: Owner,
        /// The fields that must be as they were sent. At least one is required, unless the operation sends
        /// files. Put a title or tag first, since a new ledger knows what another has published by that field.
        #[serde(default)]
        pub compare: Vec<Compare>,
        /// What the resource must show of each file. Leave out a file that the provider transcodes, and it is
        /// listed among the uncompared fields.
        #[serde(default)]
        pub files: BTreeMap<String, ShownFile>,
        /// Values that the resource must have, by pointer: `{ "/state" = ["live", "queued"] }`. A list means
        /// any one of its items.
        #[serde(default)]
        pub require: BTreeMap<Pointer, Literal>,
        /// Fields that must be missing or null, such as a deletion mark.
        #[serde(default)]
        pub absent: Vec<Pointer>,
        /// The answer for a resource that is not ready yet. It is read again later.
        pub pending: Option<Rule>,
        /// `pending` applies only if the payload has one of these fields.
        #[serde(default)]
        pub pending_if_sent: Vec<Pointer>,
        /// How far this read can trail a write. The default is that of `lookup` or `unique`. With none, a
        /// change is sent even if it seems to be made already.
        pub lag: Option<Span>,
        /// A value that changes with each write, such as an ETag. A change is then held if it would undo
        /// someone else's write. To cover the time between its read and its send, give the provider a
        /// condition too: `If-Match = "{read./etag}"`.
        pub version: Option<Pointer>,
    }
}

read! {
    Step {
        /// What to read, such as `"/users/{read./user}"`.
        path: Template,
        /// Where in the resource the answer is put.
        pub into: Pointer,
    }
}

/// Set at least one of `sha256`, `size` and `download`. A difference holds the transaction as
/// `PAYLOAD_MISMATCH`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::profile) struct ShownFile {
    /// Where the resource shows the file's digest: in hex, with or without `sha256:`, or in base64.
    pub sha256: Option<Pointer>,
    /// Where it shows the file's size in bytes.
    pub size: Option<Pointer>,
    /// A path whose 200 answer is the file. It is hashed as it is stored, and a `Content-Encoding` is undone
    /// only if that differs. Up to 5 redirects are followed, without the credential or the profile's headers,
    /// and never from HTTPS to HTTP. From a server that a stored account chose, they may lead only to public
    /// addresses.
    pub download: Option<Template>,
    /// The file is not shown, and so not compared, if the payload has this text under this pointer:
    /// `{ "/embeds" = "attachment://" }`.
    #[serde(default)]
    pub unless_sent: BTreeMap<Pointer, String>,
    /// One of the profile's `origins`, for the download.
    pub origin: Option<String>,
}

read! {
    /// # Read
    ///
    /// Every read describes its request with these keys. A payload that lacks a value which a read uses is
    /// refused at Publish.
    ///
    /// A GraphQL document is sent as JSON, by POST. It can have no placeholders, since a caller's value could
    /// change the query, and its braces are not doubled. Pointers into its answer start with `/data` or
    /// `/errors`. Select every field that the profile points at.
    ///
    /// ```toml
    /// [operations.note.lookup]
    /// path = "/graphql"
    /// graphql = "query($after: String) { notes(after: $after) { nodes { id ref author } pageInfo { endCursor } } }"
    /// reads_only = true
    /// items = "/data/notes/nodes"
    /// next = { cursor = "/data/notes/pageInfo/endCursor", body = "/variables/after" }
    /// ```
    ///
    /// An answer with a non-empty `errors` list is *partial*: a null in it may stand for something that could
    /// not be read. A lookup can find the resource in it, but cannot prove it absent. For `unique.absent`,
    /// `next.end` and `poll.failed` it matches only a condition that points under `/errors/`. Any other read
    /// is made again. Without `graphql`, an answer is partial too if it has both `data` and `errors`, and the
    /// request was a lookup or had a `body`.
    WitnessRequest {
        /// The path under `base_url`, written as for a create.
        path: Template,
    }
}

/// Answers with a success only while the credential can see the resource's place.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a path, or a table with the keys of a read")]
pub(in crate::profile) enum Witness {
    Path(Template),
    Request(Box<WitnessRequest>),
}

impl Witness {
    pub fn request(&self) -> Request {
        match self {
            Self::Path(path) => Request { path: Some(path.clone()), ..Request::default() },
            Self::Request(table) => table.request(),
        }
    }
}

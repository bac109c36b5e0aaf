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
    pub fn body_templates(&self) -> impl Iterator<Item = &Template> {
        self.body.iter().chain(&self.variables).flat_map(Body::templates)
    }
}

/// A table with the keys of a [`Request`]. Flattening would lose serde's refusal of unknown keys.
macro_rules! read {
    ($(#[$doc:meta])* $name:ident { path: $path:ty, $($fields:tt)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub(in crate::profile) struct $name {
            path: $path,
            /// `GET`, `HEAD` or `POST`.
            method: Option<String>,
            /// Promises that this POST changes nothing.
            #[serde(default)]
            reads_only: bool,
            #[serde(default)]
            headers: BTreeMap<String, Template>,
            body: Option<Body>,
            /// A query, which has no placeholders. Those go into `variables`.
            graphql: Option<String>,
            variables: Option<Body>,
            encoding: Option<Codec>,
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
    /// Lists resources, to find ours by its marker.
    Lookup {
        path: Template,
        pub items: Pointer,
        /// Where an item shows these, if not where read-back finds them.
        pub id: Option<IdSource>,
        pub account: Option<Owner>,
        pub next: Option<Next>,
        /// Promises that the whole list always comes in one answer.
        #[serde(default)]
        pub single_page: bool,
        /// A boolean that says whether there are more pages.
        pub more: Option<Pointer>,
        /// A header or pointer that counts all items. If it falls, or fewer are shown, the scan is incomplete.
        pub total: Option<String>,
        /// A page on which the provider admits to leaving items out.
        pub incomplete: Option<Rule>,
        pub floor: Option<Floor>,
        #[serde(default = "default_max_pages")]
        pub max_pages: u32,
        /// How far the list can trail a write.
        pub lag: Option<Span>,
        #[serde(default)]
        pub scope: Scope,
    }
}

fn default_max_pages() -> u32 {
    20
}

/// One of `link`, `url`, `cursor`, `last_id`, `page` and `offset`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::profile) struct Next {
    #[serde(default)]
    pub link: bool,
    /// Where the answer has the next page's address.
    pub url: Option<Shown>,
    pub cursor: Option<Shown>,
    /// The position of the first item.
    pub offset: Option<u32>,
    /// Points into the page's last item.
    pub last_id: Option<Pointer>,
    /// The number of the first page.
    pub page: Option<u32>,
    /// Where the value goes: into this query parameter, or into the request's `body`.
    pub param: Option<String>,
    pub body: Option<Pointer>,
    /// The cursor is a position in disguise, such as an encoded offset.
    #[serde(default)]
    pub numbered: bool,
    /// The response that says "past the last page".
    pub end: Option<Rule>,
}

/// Keeps a scan to what is new enough to be ours: by a filter in a query `param` or in the request's `body`, or by
/// stopping a newest-first list at an item whose `field` is too old.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::profile) struct Floor {
    pub param: Option<String>,
    pub body: Option<Pointer>,
    pub field: Option<Pointer>,
    pub format: TimeFormat,
    /// How far the provider's clock may be behind ours.
    pub allowance: Span,
}

read! {
    /// The provider refuses a second resource of one name. `path` reads the one that has it, and can be left out
    /// if the name is the id.
    Unique {
        path: Option<Template>,
        pub lag: Option<Span>,
        #[serde(default)]
        pub scope: Scope,
        /// The answer that says that nothing has the name, if that is not a 404.
        pub absent: Option<Rule>,
        /// Nothing that the read-back compares could have been written by us alone.
        #[serde(default)]
        pub anyones: bool,
        /// Of a name that is derived from the key.
        pub format: Option<KeyFormat>,
        pub max_length: Option<usize>,
    }
}

read! {
    /// Shows whose a secret is.
    WhoAmI {
        path: Template,
        pub account: Pointer,
        /// Some sound secrets may not ask, so an answer that names no account stops nothing.
        #[serde(default)]
        pub optional: bool,
    }
}

read! {
    /// Finds the id of what the resource belongs to, such as a release by its tag.
    Parent {
        path: Template,
        pub id: Pointer,
        /// The param that stands for that id in the operation's other requests.
        pub param: String,
    }
}

read! {
    /// After a 202.
    Poll {
        path: Template,
        /// Where the 202 names the work.
        pub handle: IdSource,
        /// The acceptance of unfinished work, if that is not a 202.
        pub when: Option<Rule>,
        pub done: Rule,
        pub failed: Option<Rule>,
        pub id: IdSource,
    }
}

read! {
    /// A request of its own, which must show the id, the account and the content.
    ReadBack {
        path: Template,
        /// Where in the response the resource is.
        #[serde(default)]
        pub root: Pointer,
        /// More reads, whose responses are put into the resource.
        #[serde(default)]
        pub then: Vec<Step>,
        pub id: Option<IdSource>,
        pub account: Owner,
        #[serde(default)]
        pub compare: Vec<Compare>,
        #[serde(default)]
        pub files: BTreeMap<String, ShownFile>,
        #[serde(default)]
        pub require: BTreeMap<Pointer, Literal>,
        /// Must be missing or null.
        #[serde(default)]
        pub absent: Vec<Pointer>,
        /// The resource is not ready: read it again later.
        pub pending: Option<Rule>,
        /// `pending` holds only for a payload that has one of these fields.
        #[serde(default)]
        pub pending_if_sent: Vec<Pointer>,
        /// How far this read can trail a write, if not as far as the lookup.
        pub lag: Option<Span>,
        /// A value that changes with each write, by which a change notices someone else's.
        pub version: Option<Pointer>,
    }
}

read! {
    Step {
        path: Template,
        pub into: Pointer,
    }
}

/// What a resource shows of one file.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::profile) struct ShownFile {
    pub sha256: Option<Pointer>,
    pub size: Option<Pointer>,
    pub download: Option<Template>,
    /// The resource does not show the file if the payload has this text anywhere under this pointer.
    #[serde(default)]
    pub unless_sent: BTreeMap<Pointer, String>,
    pub origin: Option<String>,
}

read! {
    /// A witness that is more than a path.
    WitnessRequest {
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

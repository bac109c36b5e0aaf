//! How an operation's resources are looked for: in a list, or by reading a unique name.

use std::sync::Arc;

use pubtx_contract::{Json, LookupPromise, Span, Time};
use schemars::JsonSchema;
use serde::Deserialize;

use super::reads::Owner;
use super::rules::Condition;
use super::values::{IdParts, Pointer};
pub(crate) use crate::pointer::Slot;
use crate::request::Endpoint;
use crate::template::{Template, Variable};

/// A `Date` is good to a second, and takes time to arrive.
const LEAST_ALLOWANCE: Span = Span::seconds(2);

#[derive(Clone, Debug)]
pub(crate) struct Lookup {
    pub endpoint: Arc<Endpoint>,
    pub promise: LookupPromise,
    /// Where an item shows whose it is, and its id.
    pub owner: Owner,
    pub id: IdParts,
    pub search: Search,
}

#[derive(Clone, Debug)]
pub(crate) enum Search {
    List(Box<List>),
    /// The endpoint gives the one resource that has our unique name.
    Name {
        absent: Condition,
        /// The name is derived from the key, so it shows by itself which intent a resource is of.
        is_the_key: bool,
        /// The profile says that nothing compared could have been written by us alone.
        is_anyones: bool,
    },
}

impl Lookup {
    pub fn list(&self) -> Option<&List> {
        if let Search::List(list) = &self.search { Some(list) } else { None }
    }

    /// Whether every intent with the same params reads the same list, and gives its items the same ids.
    pub fn is_shared(&self) -> bool {
        let mut variables =
            self.endpoint.variables().chain(self.id.templates().flat_map(Template::variables));
        !variables.any(|variable| *variable == Variable::Key || variable.is_content())
    }
}

#[derive(Clone, Debug)]
pub(crate) struct List {
    pub items: Pointer,
    pub next: Option<Next>,
    pub is_single_page: bool,
    /// A boolean that says whether there are more pages.
    pub more: Option<Pointer>,
    /// A header, or a pointer, that counts all items.
    pub total: Option<String>,
    /// A page on which the provider admits to leaving items out.
    pub incomplete: Option<Condition>,
    pub floor: Option<Floor>,
    pub max_pages: u32,
}

#[derive(Clone, Debug)]
pub(crate) struct Next {
    pub by: NextBy,
    /// The cursor is a position in disguise, such as an encoded offset.
    pub is_numbered: bool,
    /// The response that says "past the last page".
    pub end: Option<Condition>,
}

#[derive(Clone, Debug)]
pub(crate) enum NextBy {
    Link,
    Url(Shown),
    Offset {
        first: u32,
        slot: Slot,
    },
    Cursor {
        at: Shown,
        slot: Slot,
    },
    /// `at` points into the page's last item.
    LastId {
        at: Pointer,
        slot: Slot,
    },
    Page {
        first: u32,
        slot: Slot,
    },
}

/// Where an answer has a value.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields, expecting = "a pointer like \"/next\", or { header = \"NAME\" }")]
pub(crate) enum Shown {
    Body(Pointer),
    Header {
        /// The name of the header that has it.
        header: String,
    },
}

/// Keeps a scan to what is new enough to be ours.
#[derive(Clone, Debug)]
pub(crate) struct Floor {
    pub by: FloorBy,
    pub format: TimeFormat,
    /// How far the provider's clock may be behind ours.
    pub allowance: Span,
}

#[derive(Clone, Debug)]
pub(crate) enum FloorBy {
    /// The provider filters by it.
    Filter(Slot),
    /// The list is newest first, and the scan stops at an item whose field is too old.
    Field(Pointer),
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TimeFormat {
    Rfc3339,
    Epoch,
}

impl Floor {
    /// The time on the provider's clock below which nothing can be ours.
    pub fn time(&self, since: Time, clock_behind: Span) -> Time {
        let allowance = self.allowance.max(LEAST_ALLOWANCE);
        let unforeseen = if clock_behind > allowance { clock_behind } else { Span::ZERO };
        (since - allowance - unforeseen).max(Time::EPOCH)
    }

    pub fn is_below(&self, item: &Json, floor: Time) -> bool {
        self.time_of(item).is_some_and(|time| time + Span::seconds(1) < floor)
    }

    /// Then an old item does not show that the rest are old too.
    pub fn is_oldest_first(&self, page: &[Json]) -> bool {
        let [first, last] = [page.first(), page.last()].map(|item| self.time_of(item?));
        first.zip(last).is_some_and(|(first, last)| first < last)
    }

    fn time_of(&self, item: &Json) -> Option<Time> {
        let FloorBy::Field(field) = &self.by else { return None };
        self.format.read(item.at(field)?.scalar()?)
    }
}

impl TimeFormat {
    /// In whole seconds, rounded down.
    pub fn write(self, time: Time) -> Json {
        let seconds = time.as_millis() / 1000;
        match self {
            Self::Epoch => Json::Number(seconds.to_string()),
            Self::Rfc3339 => {
                Json::String(jiff::Timestamp::from_second(seconds).unwrap_or_default().to_string())
            }
        }
    }

    pub fn read(self, text: &str) -> Option<Time> {
        let millis = match self {
            Self::Epoch => {
                (text.parse::<f64>().ok().filter(|seconds| (0.0..1e12).contains(seconds))? * 1000.0) as i64
            }
            Self::Rfc3339 => text.parse::<jiff::Timestamp>().ok()?.as_millisecond(),
        };
        Some(Time::from_millis(millis))
    }
}

//! Conditions on a response, and what they mean.

use std::collections::BTreeMap;

use pubtx_contract::{Class, Span};
use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Literal, Pointer};

/// Matches when all that it names does. It names at least one thing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Condition {
    pub status: Vec<u16>,
    /// `"*"` matches any value.
    pub header: BTreeMap<String, String>,
    pub body: BTreeMap<Pointer, Literal>,
    pub contains: BTreeMap<Pointer, String>,
    pub null: Vec<Pointer>,
    pub present: Vec<Pointer>,
}

impl Condition {
    pub fn looks_past_status(&self) -> bool {
        !self.header.is_empty() || self.pointers().next().is_some()
    }

    pub fn names_errors(&self) -> bool {
        self.pointers().any(|pointer| pointer.starts_with("/errors/"))
    }

    pub fn pointers(&self) -> impl Iterator<Item = &Pointer> {
        self.body.keys().chain(self.contains.keys()).chain(&self.null).chain(&self.present)
    }
}

/// What a response to a create says about that attempt.
#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub when: Condition,
    pub means: Class,
}

/// Where a provider says how long to wait. The standard Retry-After needs none.
#[derive(Clone, Debug)]
pub(crate) struct RetryHint {
    pub source: HintSource,
    pub when: Option<Condition>,
}

#[derive(Clone, Debug)]
pub(crate) enum HintSource {
    Header(String, Unit),
    Body(Pointer, Unit),
    Fixed(Span),
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Unit {
    #[default]
    Seconds,
    Milliseconds,
    Epoch,
    EpochMilliseconds,
    Rfc3339,
    HttpDate,
}

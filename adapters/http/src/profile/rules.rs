//! Conditions on a response.

use std::collections::BTreeMap;

use pubtx_contract::Class;
use serde::Deserialize;

use super::{Literal, Pointer};
use crate::text::Span;

/// Matches when all that it names does.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Rule {
    pub status: Vec<u16>,
    /// `"*"` matches any value.
    pub header: BTreeMap<String, String>,
    pub body: BTreeMap<Pointer, Literal>,
    pub contains: BTreeMap<Pointer, String>,
    /// Only among a create's `rules`.
    pub means: Option<Class>,
}

impl Rule {
    pub fn looks_past_status(&self) -> bool {
        !(self.header.is_empty() && self.body.is_empty() && self.contains.is_empty())
    }

    pub fn is_empty(&self) -> bool {
        self.status.is_empty() && !self.looks_past_status()
    }
}

/// Where a provider says how long to wait. The standard Retry-After needs none.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RetryHint {
    pub header: Option<String>,
    pub body: Option<Pointer>,
    /// A fixed wait.
    pub wait: Option<Span>,
    #[serde(default)]
    pub unit: Unit,
    pub when: Option<Rule>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Unit {
    #[default]
    Seconds,
    Milliseconds,
    Epoch,
    Rfc3339,
    HttpDate,
}

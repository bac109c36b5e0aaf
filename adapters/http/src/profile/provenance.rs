//! Where a profile's promises are documented, and for how long they count.

use pubtx_config::Date;
use pubtx_contract::{Span, Time};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Provenance {
    /// Where the provider's promises are documented. Without it nothing is sent, and every intent is held as
    /// UNKNOWN.
    pub source: Option<String>,
    /// The day on which the profile was last compared with its source. It is required with `source`.
    pub checked: Option<Date>,
    /// How long after that day the profile expires. It is required with `source`. An expired profile still
    /// sends, finds and verifies, but holds as STALE_EVIDENCE what it would have resent. `pubtx check` and
    /// `pubtx serve` warn from 30 days before.
    pub valid_for: Option<Span>,
    /// The real server that the profile was tested on, if any.
    pub tested_on: Option<String>,
}

impl Provenance {
    pub fn expires_at(&self) -> Option<Time> {
        self.checked.zip(self.valid_for).map(|(checked, valid_for)| checked.0 + valid_for)
    }

    /// Takes whatever `newer` sets.
    pub fn renew(&mut self, newer: &Self) {
        self.source = newer.source.clone().or(self.source.take());
        self.checked = newer.checked.or(self.checked);
        self.valid_for = newer.valid_for.or(self.valid_for);
    }

    pub fn problem(&self) -> Option<&'static str> {
        if self.source.as_ref().is_some_and(|source| source.trim().is_empty()) {
            Some("source is empty; name where the provider's promises are documented")
        } else if self.source.is_some() && self.expires_at().is_none() {
            Some("promises go out of date; add checked = \"YYYY-MM-DD\" and valid_for = \"365d\"")
        } else {
            None
        }
    }
}

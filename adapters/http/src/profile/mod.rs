//! The profile language. The doc comments of what is deserialized become docs/reference/profiles.md.
//!
//! A profile is read as it is `written`, and then compiled once into the types here, which cannot express
//! one that is unsafe or contradicts itself.

pub(crate) mod auth;

mod compile;
mod limits;
mod marker;
mod operation;
mod outline;
mod provenance;
mod reads;
mod rules;
mod search;
mod values;
mod written;

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) use self::auth::{Auth, GrantType};

pub use self::limits::Limits;
pub(crate) use self::marker::{Marker, MarkerForm};
pub use self::operation::{Bounds, Example};
pub(crate) use self::operation::{Create, KeyPlace, Operation, ParamKind, Removal, Revision};
pub use self::outline::Outline;
pub use self::provenance::Provenance;
pub(crate) use self::reads::{Compare, Owner, Parent, ReadBack, ShownFile, WhoAmI};
pub(crate) use self::rules::{Condition, HintSource, RetryHint, Rule, Unit};
pub(crate) use self::search::{Floor, FloorBy, List, Lookup, Next, NextBy, Search, Shown};
pub(crate) use self::values::{Constant, DefaultValue, IdParts, IdSource, Output, Pointer};
use crate::setup_error::SetupError;

#[derive(Clone, Debug)]
pub struct Profile {
    pub description: String,
    /// For `pubtx init`: the usual `base_url`, and what an account's `id` is.
    pub base_url: Option<String>,
    pub account_id: Option<String>,
    pub provenance: Provenance,
    /// What the provider publishes, as each account's defaults.
    pub limits: Limits,
    pub(crate) origins: BTreeMap<String, Origin>,
    pub(crate) auth: Auth,
    pub(crate) whoami: Option<WhoAmI>,
    pub(crate) retry_after: Vec<RetryHint>,
    pub(crate) operations: BTreeMap<String, Arc<Operation>>,
}

/// Another server than that of `base_url`. A `download`, or the `path` of a create that names an origin, may
/// be a single placeholder, such as `"{params.url}"`. Its value is then a whole URL, which must have this
/// origin's scheme, host and port.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Origin {
    /// Written like a `base_url`. A provider's config can replace it.
    pub url: String,
    /// Whether requests to it carry the account's credential.
    #[serde(default)]
    pub secret: bool,
    /// The config has named it, in place of the profile.
    #[serde(skip)]
    pub is_configured: bool,
}

impl Profile {
    pub fn json_schema() -> schemars::Schema {
        schemars::schema_for!(written::Profile)
    }

    /// The secrets that each account must have, if it has several.
    pub fn secret_names(&self) -> Vec<&str> {
        if let Auth::Scheme(scheme) = &self.auth { Vec::from_iter(scheme.secret_names()) } else { Vec::new() }
    }

    /// False if the profile does not sign with SigV4.
    pub fn set_region(&mut self, region: &str) -> bool {
        let Auth::Scheme(scheme) = &mut self.auth else { return false };
        let Some(sigv4) = &mut Arc::make_mut(scheme).sigv4 else { return false };
        sigv4.region = region.trim().to_owned();
        true
    }

    pub fn origin_names(&self) -> impl Iterator<Item = &String> {
        self.origins.keys()
    }

    pub fn is_an_adapters(&self) -> bool {
        self.operations
            .values()
            .all(|operation| operation.create.endpoint.path.source() == "/pubtx.v1.AdapterService/Send")
    }

    /// The name of a table that it has, and for which an adapter has no call.
    pub fn table_beyond_an_adapter(&self) -> Option<&'static str> {
        let of_operations = self.operations.values().flat_map(|operation| {
            [
                ("amend", operation.amend.is_some()),
                ("withdraw", operation.withdraw.is_some()),
                ("poll", operation.poll.is_some()),
            ]
        });
        of_operations
            .chain([("whoami", self.whoami.is_some())])
            .find_map(|(table, is_there)| is_there.then_some(table))
    }

    /// Has each account's secret handed to a [`Relay`](crate::Relay).
    pub fn relay_secrets(&mut self) {
        if !matches!(self.auth, Auth::None) {
            self.auth = Auth::Relayed;
        }
    }

    pub fn set_bounds(&mut self, operation: &str, bounds: Bounds) -> Result<(), String> {
        let unknown = format!("the profile's operations are {}", self.operation_names());
        let operation = self.operations.get_mut(operation).ok_or(unknown)?;
        Arc::make_mut(operation).set_bounds(bounds).map_err(str::to_owned)
    }

    /// Has an operation's create go to this path, in which a brace is a brace.
    pub fn set_path(&mut self, operation: &str, path: &str) {
        if let Some(operation) = self.operations.get_mut(operation) {
            Arc::make_mut(&mut Arc::make_mut(operation).create.endpoint).path =
                crate::template::Template::literal(path);
        }
    }

    /// Has accounts hold refresh tokens for this endpoint, whatever the profile's own `auth` is.
    pub fn use_refresh_tokens(&mut self, token_url: &str) {
        self.auth = Auth::OAuth2 {
            token_url: token_url.trim().to_owned(),
            scope: None,
            grant: GrantType::RefreshToken,
        };
    }

    /// Moves one of the profile's origins, as for a server of one's own.
    pub fn set_origin(&mut self, name: &str, url: &str) -> Result<(), SetupError> {
        let origin = self.origins.get_mut(name).ok_or_else(|| SetupError::Origin(name.to_owned()))?;
        origin.url = url.to_owned();
        origin.is_configured = true;
        Ok(())
    }

    pub(crate) fn operation_names(&self) -> String {
        self.operations.keys().map(String::as_str).collect::<Vec<_>>().join(", ")
    }
}

//! How a provider changes or removes a resource.

use std::sync::Arc;

use pubtx_contract::Span;

use super::operation::Create;
use super::{Compare, Condition};
use crate::request::Endpoint;

#[derive(Clone, Debug)]
pub(crate) struct Change {
    /// It is sent and classified as a create is, under the create's bounds unless it has its own.
    pub write: Create,
    pub timeout: Option<Span>,
    pub settle: Option<Span>,
    /// The provider clears what an amendment leaves out.
    pub replaces: bool,
    /// In place of the read-back's.
    pub compare: Option<Vec<Compare>>,
}

/// How a read shows that a resource is no longer there.
#[derive(Clone, Debug)]
pub(crate) struct Removal {
    pub gone: Vec<Condition>,
    /// It answers with a success only while the credential can see the resource's place.
    pub witness: Option<Arc<Endpoint>>,
    pub witness_shows: Option<Condition>,
}

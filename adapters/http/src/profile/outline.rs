//! An operation in brief, for the commands that explain and probe a profile.

use pubtx_contract::{Method, Span};

use super::{Example, Profile};

#[derive(Clone, Debug)]
pub struct Outline {
    pub name: String,
    pub description: String,
    pub params: Vec<String>,

    pub files: Vec<String>,
    pub can_amend: bool,
    pub can_withdraw: bool,
    pub example: Option<Example>,
    pub method: Method,
    pub timeout: Span,
    pub settle: Option<Span>,
    pub window: Option<Span>,
    pub concurrent_safe: bool,
    pub has_unique_name: bool,
    pub has_lookup: bool,
    pub lag: Option<Span>,
    pub has_read_back: bool,
    /// A create response or a poll can name the resource.
    pub has_id: bool,
}

impl Profile {
    pub fn outlines(&self) -> Vec<Outline> {
        let outline = |(name, operation): (&String, &std::sync::Arc<super::Operation>)| Outline {
            name: name.clone(),
            description: operation.description.clone(),
            params: operation.params.iter().map(|(name, _)| name.clone()).collect(),

            files: operation.create.files.clone(),
            can_amend: operation.amend.is_some(),
            can_withdraw: operation.withdraw.is_some(),
            example: operation.example.clone(),
            method: operation.method(),
            timeout: operation.create.timeout,
            settle: operation.create.settle,
            window: operation.key.as_ref().and_then(|key| key.promise.window),
            concurrent_safe: operation.key.as_ref().is_some_and(|key| key.promise.concurrent_safe),
            has_unique_name: operation.has_unique_name(),
            has_lookup: operation.lookup.is_some(),
            lag: operation.lookup.as_ref().and_then(|lookup| lookup.promise.lag),
            has_read_back: operation.read_back.is_some(),
            has_id: operation.create.id.is_some() || operation.poll.is_some(),
        };
        self.operations.iter().map(outline).collect()
    }
}

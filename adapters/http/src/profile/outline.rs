//! An operation in brief, for the commands that explain and probe a profile.

use pubtx_contract::{Contract, KeyPromise, LookupPromise, Method, Span, Terms};

use super::{Example, Profile};

#[derive(Clone, Debug)]
pub struct Outline {
    pub name: String,
    pub description: String,
    pub params: Vec<String>,
    pub files: Vec<String>,
    pub outputs: Vec<String>,
    pub can_amend: bool,
    pub can_withdraw: bool,
    /// It has an amendment or a withdrawal with no `settle`, neither its own nor the create's.
    pub has_change_without_settle: bool,
    pub example: Option<Example>,
    pub method: Method,
    pub timeout: Span,
    pub settle: Option<Span>,
    pub has_key: bool,
    pub window: Option<Span>,
    pub concurrent_safe: bool,
    pub has_unique_name: bool,
    /// Its unique name is not derived from the key, so someone else's resource can have it.
    pub has_callers_name: bool,
    pub has_lookup: bool,
    pub lag: Option<Span>,
    /// Its list has neither `next` nor `single_page`.
    pub may_be_partial: bool,
    /// Its lookup lists the resources of many intents.
    pub lists_all: bool,
    pub has_next: bool,
    pub has_read_back: bool,
    /// A create response or a poll can name the resource.
    pub has_id: bool,
    /// pubtx names the resource itself, so an answer's id says nothing of the provider.
    pub chooses_id: bool,
}

impl Outline {
    /// What it promises for a request with no file, while its provenance is current.
    pub fn contract(&self) -> Contract {
        let key =
            KeyPromise { window: self.window, concurrent_safe: self.concurrent_safe, account_scoped: false };
        Contract {
            terms: Terms { method: self.method, source: Some(String::new()), ..Terms::default() }.into(),
            timeout: self.timeout,
            settle: self.settle,
            key: self.has_key.then_some(key),
            lookup: self.has_lookup.then_some(LookupPromise {
                lag: self.lag,
                account_scoped: false,
                may_be_partial: self.may_be_partial,
            }),
            unique_name: self.has_unique_name,
            read_back: self.has_read_back,
            has_harmless_orphans: self.method == Method::HarmlessRepeat,
            ..Contract::default()
        }
    }
}

impl Profile {
    pub fn outlines(&self) -> Vec<Outline> {
        let outline = |(name, operation): (&String, &std::sync::Arc<super::Operation>)| Outline {
            name: name.clone(),
            description: operation.description.clone(),
            params: operation.params.iter().map(|(name, _)| name.clone()).collect(),
            files: operation.create.files.clone(),
            outputs: operation.outputs.keys().cloned().collect(),
            can_amend: operation.amend.is_some(),
            can_withdraw: operation.withdraw.is_some(),
            has_change_without_settle: operation.create.settle.is_none()
                && operation.amend.iter().chain(&operation.withdraw).any(|change| change.settle.is_none()),
            example: operation.example.clone(),
            method: operation.method(),
            timeout: operation.create.timeout,
            settle: operation.create.settle,
            has_key: operation.key.is_some(),
            window: operation.key.as_ref().and_then(|key| key.promise.window),
            concurrent_safe: operation.key.as_ref().is_some_and(|key| key.promise.concurrent_safe),
            has_unique_name: operation.has_unique_name(),
            has_callers_name: operation
                .lookup
                .as_ref()
                .is_some_and(|lookup| matches!(lookup.search, super::Search::Name { is_the_key: false, .. })),
            chooses_id: operation.create.id.as_ref().is_some_and(|id| id.chosen().is_some()),
            has_lookup: operation.lookup.is_some(),
            lag: operation.lookup.as_ref().and_then(|lookup| lookup.promise.lag),
            may_be_partial: operation.lookup.as_ref().is_some_and(|lookup| lookup.promise.may_be_partial),
            lists_all: operation
                .lookup
                .as_ref()
                .is_some_and(|lookup| lookup.list().is_some() && lookup.is_shared()),
            has_next: operation
                .lookup
                .as_ref()
                .and_then(|lookup| lookup.list())
                .is_some_and(|list| list.next.is_some() && !list.is_single_page),
            has_read_back: operation.read_back.is_some(),
            has_id: operation.create.id.is_some() || operation.poll.is_some(),
        };
        self.operations.iter().map(outline).collect()
    }
}

//! A transaction as the ledger stores it: CBOR, in which each field and variant goes by its number. A number
//! is never used again, and a new field is an `Option` at the end.
//!
//! Loading is the one way to a verified transaction besides a read-back, so `clippy.toml` forbids it outside
//! the ledger.

use std::sync::Arc;

use minicbor::{Decode, Encode};
use pubtx_contract::{Outputs, Terms};

use crate::change::Changing;
use crate::doubt::Doubt;
use crate::patience::LateLook;
use crate::resource::Resource;
use crate::stage::Stage;
use crate::transaction::{Allowance, Past};
use crate::{Attempt, Ending, Evidence, Schedule, Transaction};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("it is not a stored transaction")]
pub struct Unreadable;

#[derive(Encode, Decode)]
struct Stored {
    #[n(0)]
    stage: Stage,
    #[n(1)]
    resource: Resource,
    #[n(2)]
    attempts: Vec<Attempt>,
    #[n(3)]
    allowance: Allowance,
    #[n(4)]
    past: Past,
    /// Formats 2 to 6 have this in place of `last_read`.
    #[n(5)]
    last_read_as_text: Option<String>,
    #[n(6)]
    doubt: Option<Doubt>,
    /// Only if they differ from the terms at acceptance, which are stored with the intent.
    #[n(7)]
    terms: Option<Terms>,
    #[n(8)]
    outputs: Option<Outputs>,
    #[n(9)]
    inputs: Option<Vec<String>>,
    #[n(10)]
    change: Option<Changing>,
    #[n(11)]
    last_read: Option<Vec<Evidence>>,
    #[n(12)]
    read_address: Option<u64>,
    #[n(13)]
    late_look: Option<LateLook>,
    #[n(14)]
    resource_version: Option<u64>,
    #[n(15)]
    moved: Option<Schedule>,
}

impl Transaction {
    /// `first_terms` are those at acceptance, which the ledger writes once, with the intent.
    pub fn to_stored(&self, first_terms: &Terms) -> Vec<u8> {
        let own = self.clone();
        let stored = Stored {
            stage: own.stage,
            resource: own.resource,
            attempts: own.attempts,
            allowance: own.allowance,
            past: own.past,
            last_read_as_text: None,
            doubt: own.doubt,
            terms: (*own.terms != *first_terms).then(|| Terms::clone(&own.terms)),
            outputs: Some(own.outputs).filter(|outputs| !outputs.is_empty()),
            inputs: Some(own.inputs).filter(|inputs| !inputs.is_empty()),
            change: own.change,
            last_read: Some(own.last_read).filter(|evidence| !evidence.is_empty()),
            read_address: own.read_address,
            late_look: own.late_look,
            resource_version: own.resource_version,
            moved: own.moved,
        };
        let mut bytes = Vec::with_capacity(192);
        // Writing to a `Vec` cannot fail.
        let _ = minicbor::encode(stored, &mut bytes);
        bytes
    }

    pub fn from_stored(bytes: &[u8], first_terms: &Arc<Terms>) -> Result<Self, Unreadable> {
        let stored: Stored = minicbor::decode(bytes).or(Err(Unreadable))?;
        let has_given_up = matches!(
            stored.stage,
            Stage::Stopped(Ending::PrerequisiteFailed | Ending::InputUnusable | Ending::SubjectWithdrawn)
        );
        let as_text = stored.last_read_as_text.filter(|text| !text.is_empty());
        let as_text = as_text
            .map(|text| if has_given_up { Evidence::GaveUp(text) } else { Evidence::Quote(text.into()) });
        Ok(Self {
            stage: stored.stage,
            resource: stored.resource,
            doubt: stored.doubt,
            attempts: stored.attempts,
            terms: stored.terms.map_or_else(|| first_terms.clone(), Arc::new),
            allowance: stored.allowance,
            past: stored.past,
            last_read: stored.last_read.unwrap_or_else(|| as_text.into_iter().collect()),
            inputs: stored.inputs.unwrap_or_default(),
            outputs: stored.outputs.unwrap_or_default(),
            change: stored.change,
            read_address: stored.read_address,
            late_look: stored.late_look,
            resource_version: stored.resource_version,
            moved: stored.moved,
            is_withdrawn: false,
        })
    }
}

//! A transaction as the ledger stores it: CBOR, in which each field and variant goes by its number. A number
//! is never used again, and a new field is an `Option` at the end.
//!
//! Loading is the one way to a verified transaction besides a read-back, so `clippy.toml` forbids it outside
//! the ledger.

mod format_1;

use std::sync::Arc;

use minicbor::{Decode, Encode};
use pubtx_contract::{Outputs, Terms};

use crate::change::Change;
use crate::doubt::Doubt;
use crate::resource::Resource;
use crate::stage::Stage;
use crate::transaction::{Allowance, Past};
use crate::{Attempt, Transaction};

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
    #[n(5)]
    last_read: String,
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
    change: Option<Change>,
}

impl Transaction {
    /// `first_terms` are those at acceptance, which the ledger writes once, with the intent.
    pub fn to_stored(&self, first_terms: &Terms) -> Vec<u8> {
        let Self {
            stage,
            resource,
            doubt,
            attempts,
            terms,
            allowance,
            past,
            last_read,
            inputs,
            outputs,
            change,
        } = self.clone();
        let (inputs, outputs) =
            ((!inputs.is_empty()).then_some(inputs), (!outputs.is_empty()).then_some(outputs));
        let terms = (*terms != *first_terms).then(|| Terms::clone(&terms));
        let mut bytes = Vec::with_capacity(192);
        // Writing to a `Vec` cannot fail.
        let _ = minicbor::encode(
            Stored {
                stage,
                resource,
                attempts,
                allowance,
                past,
                last_read,
                doubt,
                terms,
                outputs,
                inputs,
                change,
            },
            &mut bytes,
        );
        bytes
    }

    pub fn from_stored(bytes: &[u8], first_terms: &Arc<Terms>) -> Result<Self, Unreadable> {
        let Stored {
            stage,
            resource,
            attempts,
            allowance,
            past,
            last_read,
            doubt,
            terms,
            outputs,
            inputs,
            change,
        } = minicbor::decode(bytes).or(Err(Unreadable))?;
        let terms = terms.map_or_else(|| first_terms.clone(), Arc::new);
        let (inputs, outputs) = (inputs.unwrap_or_default(), outputs.unwrap_or_default());
        Ok(Self {
            stage,
            resource,
            doubt,
            attempts,
            terms,
            allowance,
            past,
            last_read,
            inputs,
            outputs,
            change,
        })
    }

    pub fn from_format_1(json: &str) -> Result<Self, Unreadable> {
        serde_json::from_str(json).ok().and_then(format_1::Transaction::upgrade).ok_or(Unreadable)
    }
}

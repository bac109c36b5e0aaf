//! Correcting or removing what an earlier intent published.

use minicbor::{Decode, Encode};

use crate::{Intent, Invalid, Json, Key, MAX_PAYLOAD_BYTES};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(index_only)]
pub enum ChangeKind {
    #[n(0)]
    Amend,
    #[n(1)]
    Withdraw,
}

impl ChangeKind {
    /// The request field that names the subject. Keys are derived from it, so it is permanent.
    pub fn field(self) -> &'static str {
        match self {
            Self::Amend => "amends",
            Self::Withdraw => "withdraws",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Change {
    #[n(0)]
    pub kind: ChangeKind,
    /// The intent id of a create in the same scope.
    #[n(1)]
    pub subject: String,
}

/// A create, as an adapter needs it to go back to its resource.
#[derive(Clone, Debug)]
pub struct Subject {
    /// Its inputs are in its params, and in `payload`.
    pub intent: Intent,
    pub key: Key,
    /// `None` once retention has dropped it.
    pub payload: Option<Json>,
    /// `None` until it is published.
    pub resource_id: Option<String>,
}

impl Subject {
    /// `inputs` is empty until the subject's prerequisites are published, and stand-ins are used meanwhile.
    pub fn of(
        intent: &Intent,
        payload: Option<Json>,
        inputs: &[String],
        resource_id: Option<&str>,
    ) -> Result<Self, Invalid> {
        let stand_ins = intent.stand_ins();
        let values = if inputs.is_empty() { &stand_ins } else { inputs };
        let (filled, payload) = match payload {
            Some(payload) => intent
                .fill(payload, values, MAX_PAYLOAD_BYTES)
                .map(|(filled, payload)| (filled, Some(payload)))?,
            None => {
                (Intent { params: intent.params_with(values).unwrap_or_default(), ..intent.clone() }, None)
            }
        };
        Ok(Self { intent: filled, key: intent.key(), payload, resource_id: resource_id.map(str::to_owned) })
    }
}

/// What is to be done with a subject's resource.
#[derive(Clone, Debug)]
pub enum Revisit {
    /// `key` is the change's own.
    Change { kind: ChangeKind, key: Key, payload: Json },
    /// It is only read, and held against the subject's payload with these verified amendments on top. If there is
    /// no such payload, no content is compared.
    Audit { amendments: Vec<Json> },
}

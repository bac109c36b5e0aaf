//! What can go wrong, by script or by seed.

use std::collections::{BTreeMap, VecDeque};

use pubtx_contract::{Class, Json, Object};
use serde::Deserialize;

/// What happens to one request. Reads ignore whatever is about storing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Fault {
    #[default]
    None,
    /// Stores nothing, and closes the connection.
    LoseRequest,
    /// Stores it, and closes the connection.
    LoseResponse,
    /// Stores it, and answers this much later.
    SlowResponse { ms: u64 },
    /// Closes the connection, and stores it this much later.
    LateCommit { ms: u64 },
    /// The same, but it waits for a resend too, and lands just before the first request after both. With no stand-in it
    /// goes by the clock alone.
    HeldBack { ms: u64 },
    /// Answers with this status, having stored it or not.
    Status {
        status: u16,
        #[serde(default)]
        stored: bool,
        #[serde(default)]
        retry_after: Option<u32>,
    },
    /// Answers 422 as if the key had been used for something else.
    KeyReused,
    /// Stores nothing, and gives the answer that has this meaning in the profile.
    Refuse(Class),
    /// Answers 201 with an id, and stores nothing.
    NeverSaved,
    /// Stores it with these fields overwritten.
    Rewrite(BTreeMap<String, String>),
}

impl Fault {
    /// Answers with a status, and stores nothing.
    pub fn status(status: u16) -> Self {
        Self::Status { status, stored: false, retry_after: None }
    }

    pub(crate) fn keeps_it_out(&self) -> bool {
        matches!(
            self,
            Self::LoseRequest | Self::KeyReused | Self::Refuse(_) | Self::Status { stored: false, .. }
        )
    }

    pub(crate) fn rewritten(&self) -> Option<Object> {
        let Self::Rewrite(fields) = self else { return None };
        Some(fields.iter().map(|(name, value)| (name.clone(), Json::String(value.clone()))).collect())
    }

    pub fn rewrite(field: &str, value: &str) -> Self {
        Self::Rewrite([(field.to_owned(), value.to_owned())].into())
    }
}

/// The faults of one board's next requests, in order. The board `*` stands for each that has no script.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Script {
    pub creates: VecDeque<Fault>,
    pub reads: VecDeque<Fault>,
    pub lookups: VecDeque<Fault>,
    pub changes: VecDeque<Fault>,
    /// Once those are used up: what befalls the first try of each write, in turn and without end.
    pub first_tries: VecDeque<Fault>,
}

impl Script {
    pub fn creates(faults: impl IntoIterator<Item = Fault>) -> Self {
        Self { creates: faults.into_iter().collect(), ..Self::default() }
    }
}

/// What applies wherever no script does.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Conditions {
    /// The share of requests that meet a fault, from 0 to 1.
    pub fault_rate: f64,
    /// With the request and how often it has come, this alone picks the fault, so order does not matter.
    pub seed: u64,
    /// Before each create is answered.
    pub latency_ms: u64,
    /// Before a post shows in the list.
    pub lag_ms: u64,
    /// Every request gets a 503.
    pub down: bool,
}

impl Conditions {
    /// Only faults that keep the mock's profiles true.
    pub(crate) fn draw(&self, request: u64, repeat: u64) -> Fault {
        let mut random =
            fastrand::Rng::with_seed(pubtx_contract::fingerprint([[self.seed, request, repeat]
                .map(u64::to_be_bytes)
                .as_flattened()]));
        if random.f64() >= self.fault_rate {
            return Fault::None;
        }
        match random.u8(..8) {
            0 | 1 => Fault::LoseRequest,
            2 | 3 => Fault::LoseResponse,
            4 => Fault::LateCommit { ms: random.u64(..500) },
            5 => Fault::Status { status: 500, stored: true, retry_after: None },
            6 => Fault::status(503),
            _ => Fault::status(429),
        }
    }
}

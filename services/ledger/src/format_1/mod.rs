//! Reads the JSON of ledger format 1. Nothing writes it, and its shapes never change.

mod events;
mod names;
mod progress;

use std::collections::BTreeMap;

use pubtx_contract::{Check, Intent, Time};
use pubtx_engine::{Head, Snapshot, TraceLink};
use serde::Deserialize;

pub(crate) use self::events::events;
pub(crate) use self::progress::progress;

#[derive(Deserialize)]
struct StoredHead {
    intent: Intent,
    caller: String,
    #[serde(default)]
    approval_ref: String,
    #[serde(default)]
    labels: BTreeMap<String, String>,
    trace: StoredTrace,
}

#[derive(Deserialize)]
struct StoredTrace {
    trace_id: String,
    span_id: u64,
    sampled: bool,
    #[serde(default)]
    state: String,
}

pub(crate) fn head(json: &str) -> Option<Head> {
    let StoredHead { intent, caller, approval_ref, labels, trace } = serde_json::from_str(json).ok()?;
    let StoredTrace { trace_id, span_id, sampled, state } = trace;
    let trace = TraceLink { trace_id, span_id, sampled, state };
    Some(Head { intent, caller, approval_ref, labels, trace, ..Head::default() })
}

#[derive(Deserialize)]
struct StoredSnapshot {
    resource_id: String,
    read_at: Time,
    method: String,
    body_hash: String,
    truncated: bool,
    checks: Vec<Check>,
}

/// All but its body.
pub(crate) fn snapshot(json: &str) -> Option<Snapshot> {
    let StoredSnapshot { resource_id, read_at, method, body_hash, truncated, checks } =
        serde_json::from_str(json).ok()?;
    Some(Snapshot {
        resource_id,
        read_at,
        method,
        body_hash,
        truncated,
        checks,
        uncompared: Vec::new(),
        body: String::new(),
    })
}

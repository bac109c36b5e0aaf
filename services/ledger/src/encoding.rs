//! Heads, snapshots and events as bytes: CBOR, in which each field goes by its number. A number is never used
//! again, and a new field is an `Option` at the end. What a column of `transactions` holds is not repeated.

use std::collections::{BTreeMap, BTreeSet};

use data_encoding::HEXLOWER;
use minicbor::bytes::ByteVec;
use minicbor::{Decode, Encode};
use pubtx_contract::{Change, Check, CheckKind, File, Input, Intent, Terms, Time};
use pubtx_engine::{Head, SHORT_PAYLOAD_BYTES, Snapshot, TraceLink};
use pubtx_machine::{Event, Schedule};

use crate::format_1;

/// A value in the encoding of format 2, or else in that of format 1.
pub(crate) type Stored<'a> = (Option<&'a [u8]>, Option<&'a str>);

fn encode(value: &impl Encode<()>) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(256);
    // Writing to a `Vec` cannot fail.
    let _ = minicbor::encode(value, &mut bytes);
    bytes
}

/// `None` if it is damaged. A parser's own message could quote the payload.
fn decode<'a, C: Decode<'a, ()>, T>(
    stored: Stored<'a>,
    of_format_1: fn(&str) -> Option<T>,
    expand: impl FnOnce(C) -> T,
) -> Option<T> {
    match stored {
        (Some(cbor), _) => minicbor::decode(cbor).ok().map(expand),
        (None, json) => of_format_1(json?),
    }
}

#[derive(Encode, Decode)]
#[cbor(flat)]
enum Hash {
    #[n(0)]
    Sha256(#[n(0)] ByteVec),
    #[n(1)]
    Other(#[n(0)] String),
}

impl Hash {
    fn of(label: &str) -> Self {
        let bytes = label.strip_prefix("sha256:").and_then(|hex| HEXLOWER.decode(hex.as_bytes()).ok());
        bytes.map_or_else(|| Self::Other(label.to_owned()), |bytes| Self::Sha256(bytes.into()))
    }

    fn label(self) -> String {
        match self {
            Self::Sha256(bytes) => format!("sha256:{}", HEXLOWER.encode(&bytes)),
            Self::Other(label) => label,
        }
    }
}

#[derive(Encode, Decode)]
struct StoredHead {
    #[n(0)]
    operation: String,
    #[n(1)]
    params: BTreeMap<String, String>,
    #[n(2)]
    payload_hash: Hash,
    /// Only if it is not the scope.
    #[n(3)]
    caller: Option<String>,
    #[n(4)]
    account_id: String,
    #[n(5)]
    approval_ref: String,
    #[n(6)]
    labels: BTreeMap<String, String>,
    #[n(7)]
    span_id: u64,
    #[n(8)]
    is_sampled: bool,
    #[n(9)]
    trace_state: String,
    #[n(10)]
    terms: Terms,
    /// Only if it has any of that.
    #[n(11)]
    step: Option<StoredStep>,
    #[n(12)]
    stored_as: Option<(String, String)>,
    #[n(13)]
    server: Option<u32>,
}

#[derive(Default, PartialEq, Encode, Decode)]
struct StoredStep {
    #[n(0)]
    after: BTreeSet<String>,
    #[n(1)]
    inputs: BTreeSet<Input>,
    #[n(2)]
    files: BTreeMap<String, File>,
    #[n(3)]
    send_after: Option<Time>,
    #[n(4)]
    send_before: Option<Time>,
    #[n(5)]
    change: Option<Change>,
    #[n(6)]
    is_revised: Option<bool>,
}

/// The part of a head that is in columns of `transactions`.
pub(crate) struct Names {
    pub scope: String,
    pub intent_id: String,
    pub provider: String,
    pub account: String,
    pub trace_id: String,
}

pub(crate) fn encode_head(head: &Head) -> Vec<u8> {
    let Head { intent, caller, account_id, approval_ref, labels, trace, terms, schedule, stored_as, server } =
        head.clone();
    let Schedule { send_after, send_before } = schedule;
    let step = StoredStep {
        after: intent.after,
        inputs: intent.inputs,
        files: intent.files,
        send_after,
        send_before,
        change: intent.change,
        is_revised: intent.is_revised.then_some(true),
    };
    encode(&StoredHead {
        caller: Some(caller).filter(|caller| *caller != intent.scope),
        operation: intent.operation,
        params: intent.params,
        payload_hash: Hash::of(&intent.payload_hash),
        account_id,
        approval_ref,
        labels,
        span_id: trace.span_id,
        is_sampled: trace.sampled,
        trace_state: trace.state,
        terms: Terms::clone(&terms),
        step: Some(step).filter(|step| *step != StoredStep::default()),
        stored_as,
        server,
    })
}

pub(crate) fn decode_head(stored: Stored<'_>, names: Names) -> Option<Head> {
    let Names { scope, intent_id, provider, account, trace_id } = names;
    decode(stored, format_1::head, |head: StoredHead| {
        let StoredStep { after, inputs, files, send_after, send_before, change, is_revised } =
            head.step.unwrap_or_default();
        Head {
            caller: head.caller.unwrap_or_else(|| scope.clone()),
            intent: Intent {
                scope,
                intent_id,
                provider,
                account,
                operation: head.operation,
                params: head.params,
                payload_hash: head.payload_hash.label(),
                after,
                inputs,
                files,
                change,
                is_revised: is_revised.is_some(),
            },
            account_id: head.account_id,
            approval_ref: head.approval_ref,
            labels: head.labels,
            trace: TraceLink {
                trace_id,
                span_id: head.span_id,
                sampled: head.is_sampled,
                state: head.trace_state,
            },
            terms: head.terms.into(),
            stored_as: head.stored_as,
            server: head.server,
            schedule: Schedule { send_after, send_before },
        }
    })
}

#[derive(Encode, Decode)]
struct StoredSnapshot {
    #[n(0)]
    resource_id: String,
    #[n(1)]
    read_at: Time,
    #[n(2)]
    method: String,
    #[n(3)]
    body_hash: Hash,
    #[n(4)]
    is_truncated: bool,
    #[n(5)]
    checks: Vec<StoredCheck>,
    #[n(6)]
    uncompared: Vec<String>,
}

#[derive(Encode, Decode)]
struct StoredCheck {
    #[n(0)]
    kind: CheckKind,
    #[n(1)]
    subject: String,
    #[n(2)]
    passed: bool,
    #[n(3)]
    expected: String,
    /// Only if it is not what was expected.
    #[n(4)]
    observed: Option<String>,
}

/// All but its body.
pub(crate) fn encode_snapshot(snapshot: &Snapshot) -> Vec<u8> {
    let check = |Check { kind, subject, expected, observed, passed }| StoredCheck {
        kind,
        subject,
        passed,
        observed: Some(observed).filter(|observed| *observed != expected),
        expected,
    };
    encode(&StoredSnapshot {
        resource_id: snapshot.resource_id.clone(),
        read_at: snapshot.read_at,
        method: snapshot.method.clone(),
        body_hash: Hash::of(&snapshot.body_hash),
        is_truncated: snapshot.truncated,
        checks: snapshot.checks.iter().cloned().map(check).collect(),
        uncompared: snapshot.uncompared.clone(),
    })
}

/// An LZ4 block after its length. A short payload is its dictionary, so text that it repeats takes no room.
pub(crate) fn pack_body(body: &str, payload: Option<&str>) -> Vec<u8> {
    let dictionary = payload.filter(|payload| payload.len() <= SHORT_PAYLOAD_BYTES).unwrap_or_default();
    lz4_flex::block::compress_prepend_size_with_dict(body.as_bytes(), dictionary.as_bytes())
}

/// `None` if it is damaged.
pub(crate) fn unpack_body(packed: &[u8], payload: Option<&str>) -> Option<String> {
    // LZ4 never does better than this, so a damaged length cannot take the memory.
    let is_possible = |(size, block): &(usize, &[u8])| *size <= block.len() * 256;
    let (size, block) = lz4_flex::block::uncompressed_size(packed).ok().filter(is_possible)?;
    let body = lz4_flex::block::decompress_with_dict(block, size, payload.unwrap_or_default().as_bytes());
    String::from_utf8(body.ok()?).ok()
}

pub(crate) fn decode_snapshot(stored: Stored<'_>, body: String) -> Option<Snapshot> {
    let check = |StoredCheck { kind, subject, passed, expected, observed }| Check {
        kind,
        subject,
        passed,
        observed: observed.unwrap_or_else(|| expected.clone()),
        expected,
    };
    let snapshot = decode(stored, format_1::snapshot, |snapshot: StoredSnapshot| Snapshot {
        resource_id: snapshot.resource_id,
        read_at: snapshot.read_at,
        method: snapshot.method,
        body_hash: snapshot.body_hash.label(),
        truncated: snapshot.is_truncated,
        checks: snapshot.checks.into_iter().map(check).collect(),
        uncompared: snapshot.uncompared,
        body: String::new(),
    });
    Some(Snapshot { body, ..snapshot? })
}

pub(crate) fn encode_events(events: &[Event]) -> Vec<u8> {
    encode(&events)
}

pub(crate) fn decode_events(stored: Stored<'_>) -> Option<Vec<Event>> {
    decode(stored, format_1::events, |events: Vec<Event>| events)
}

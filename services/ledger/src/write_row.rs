//! One write, as the commit statements take it. Zero and what is empty stand for "none".

use std::collections::BTreeSet;

use pubtx_contract::{ChangeKind, fingerprint};
use pubtx_engine::{Head, Place, Write};
use pubtx_machine::Phase;

use crate::encoding::{encode_events, encode_head, encode_snapshot, pack_body};
use crate::format::features_of;

pub(crate) const NUMBER_COLUMNS: [&str; 16] = [
    "id",
    "version",
    "state",
    "reason",
    "updated_at",
    "replica",
    "due_at",
    "expires_at",
    "address",
    "old_state",
    "old_reason",
    "is_outcome",
    "features",
    "wake_at",
    "is_in_batch",
    "account_edition",
];
pub(crate) const TEXT_COLUMNS: [&str; 8] = [
    "scope",
    "provider",
    "account",
    "resource_id",
    "intent_id",
    "trace_id",
    "payload",
    "labels",
    
];
pub(crate) const BYTE_COLUMNS: [&str; 5] = ["progress", "events", "head", "snapshot", "snapshot_body"];

pub(crate) struct WriteRow {
    pub numbers: [i64; NUMBER_COLUMNS.len()],
    pub texts: [String; TEXT_COLUMNS.len()],
    pub bytes: [Vec<u8>; BYTE_COLUMNS.len()],
}

impl WriteRow {
    pub fn id(&self) -> i64 {
        self.numbers[0]
    }

    pub fn size(&self) -> usize {
        self.texts.iter().map(String::len).chain(self.bytes.iter().map(Vec::len)).sum()
    }

    /// A row `is_in_batch` fails its whole statement where another would only be refused.
    pub fn of(write: Write, is_in_batch: bool) -> Self {
        let Write { record, previous, payload, events, has_new_snapshot, account_edition } = write;
        let (transaction, head) = (&record.transaction, &record.head);
        let (state, reason) = (transaction.state(), transaction.reason());
        let (replica, due_at, expires_at) = match record.place {
            Place::Leased(replica) => (replica.0, 0, 0),
            Place::Queued { due, expires } => (0, due.as_millis().max(1), expires.as_millis().max(1)),
            Place::Resting => (0, 0, 0),
        };
        let address = transaction.verified_address().map_or(0, |address| address.cast_signed() | 1);
        let (old_state, old_reason) =
            previous.map_or((0, 0), |(state, reason)| (state as i64, reason as i64));
        let is_outcome = state.phase() != Phase::Active && previous != Some((state, reason));
        let numbers = [
            record.id.0,
            record.version,
            state as i64,
            reason as i64,
            record.updated_at.as_millis(),
            replica,
            due_at,
            expires_at,
            address,
            old_state,
            old_reason,
            is_outcome.into(),
            features_of(&record),
            record.wake_time().map_or(0, |time| time.as_millis().max(1)),
            is_in_batch.into(),
            account_edition.unwrap_or(0),
        ];

        let first = Some(head).filter(|_| record.version == 1);
        let labels = Vec::from_iter(first.map(|head| digests_of(head)).unwrap_or_default());
        let snapshot = record.snapshot.as_deref().filter(|_| has_new_snapshot);
        let packed_body = snapshot.map(|snapshot| pack_body(&snapshot.body, payload.as_deref()));
let texts = [
            head.intent.scope.clone(),
            head.intent.provider.clone(),
            head.intent.account.clone(),
            transaction.resource_id().unwrap_or_default().to_owned(),
            first.map(|head| head.intent.intent_id.clone()).unwrap_or_default(),
            first.map(|head| head.trace.trace_id.clone()).unwrap_or_default(),
            first.and(payload).unwrap_or_default(),
            if labels.is_empty() { String::new() } else { serde_json::Value::from(labels).to_string() },
            
        ];
        let bytes = [
            transaction.to_stored(&head.terms),
            if events.is_empty() { Vec::new() } else { encode_events(&events) },
            first.map(|head| encode_head(head)).unwrap_or_default(),
            snapshot.map(encode_snapshot).unwrap_or_default(), packed_body.unwrap_or_default(),
        ];
        Self { numbers, texts, bytes }
    }
}

pub(crate) fn label_digest(name: &str, value: &str) -> i64 {
    fingerprint([name.as_bytes(), value.as_bytes()]).cast_signed()
}

/// Finds the transactions that wait for this intent.
pub(crate) fn prerequisite_digest(scope: &str, intent_id: &str) -> i64 {
    fingerprint(["prerequisite", scope, intent_id].map(str::as_bytes)).cast_signed()
}

/// Finds the transactions that name this file.
pub(crate) fn file_digest(scope: &str, digest: &str) -> i64 {
    fingerprint(["file", scope, digest].map(str::as_bytes)).cast_signed()
}

/// Finds a provider's withdrawals.
pub(crate) fn withdrawal_digest(provider: &str) -> i64 {
    fingerprint(["withdrawal", "at", provider].map(str::as_bytes)).cast_signed()
}

/// All that a transaction is found by in `labels`.
fn digests_of(head: &Head) -> BTreeSet<i64> {
    let intent = &head.intent;
    let labels = head.labels.iter().map(|(name, value)| label_digest(name, value));
    let prerequisites =
        intent.prerequisites().into_iter().map(|intent_id| prerequisite_digest(&intent.scope, intent_id));
    let withdrawal = intent
        .change
        .iter()
        .filter(|change| change.kind == ChangeKind::Withdraw)
        .map(|_| withdrawal_digest(&intent.provider));
    labels
        .chain(prerequisites)
        .chain(withdrawal)
        .chain(intent.files.values().map(|file| file_digest(&intent.scope, &file.digest)))
        .collect()
}

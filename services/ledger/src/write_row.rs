//! One write, as the columns that it sets.

use std::collections::BTreeSet;
use std::sync::Arc;

use pubtx_contract::{ChangeKind, Time, fingerprint};
use pubtx_engine::{Head, Place, Write};
use pubtx_machine::Phase;

use crate::encoding::{encode_events, encode_head, encode_snapshot, pack_body};
use crate::format::features_of;

pub(crate) struct WriteRow {
    pub id: i64,
    pub version: i64,
    pub era: Time,
    pub head: Arc<Head>,
    pub state: i64,
    pub reason: i64,
    /// The state and reason that it leaves.
    pub previous: Option<(i64, i64)>,
    pub updated_at: i64,
    pub replica: Option<i64>,
    pub due_at: Option<i64>,
    pub expires_at: Option<i64>,
    pub wake_at: Option<i64>,
    pub resource_id: Option<String>,
    pub address: Option<i64>,
    pub features: i64,
    pub progress: Vec<u8>,
    pub events: Option<Vec<u8>>,
    pub is_outcome: bool,
    /// It fails its whole commit where another would only be refused.
    pub is_in_batch: bool,
    pub account_version: Option<i64>,
    /// In version 1.
    pub intent: Option<IntentRow>,
    pub snapshot: Option<SnapshotRow>,
}

pub(crate) struct IntentRow {
    pub head: Vec<u8>,
    pub payload: Option<String>,
    pub labels: BTreeSet<i64>,
}

pub(crate) struct SnapshotRow {
    pub head: Vec<u8>,
    pub body: Vec<u8>,
}

impl WriteRow {
    pub fn of(write: Write, is_in_batch: bool) -> Self {
        let Write { record, previous, payload, events, has_new_snapshot, account_version } = write;
        let (transaction, head) = (&record.transaction, &record.head);
        let (state, reason) = (transaction.state(), transaction.reason());
        // Zero stands for "none" on the way to PostgreSQL.
        let millis = |time: Time| time.as_millis().max(1);
        let (replica, due_at, expires_at) = match record.place {
            Place::Leased(replica) => (Some(replica.0), None, None),
            Place::Queued { due, expires } => (None, Some(millis(due)), Some(millis(expires))),
            Place::Resting => (None, None, None),
        };
        let snapshot = record.snapshot.as_deref().filter(|_| has_new_snapshot).map(|snapshot| SnapshotRow {
            head: encode_snapshot(snapshot),
            body: pack_body(&snapshot.body, payload.as_deref()),
        });
        Self {
            id: record.id.0,
            version: record.version,
            era: record.era,
            head: head.clone(),
            state: state as i64,
            reason: reason as i64,
            previous: previous.map(|(state, reason)| (state as i64, reason as i64)),
            updated_at: record.updated_at.as_millis(),
            replica,
            due_at,
            expires_at,
            wake_at: record.wake_time().map(millis),
            resource_id: transaction.resource_id().map(str::to_owned),
            address: transaction.published_address().map(|address| address.cast_signed() | 1),
            features: features_of(&record),
            progress: transaction.to_stored(&head.terms),
            events: (!events.is_empty()).then(|| encode_events(&events)),
            is_outcome: state.phase() != Phase::Active && previous != Some((state, reason)),
            is_in_batch,
            account_version,
            intent: (record.version == 1).then(|| IntentRow {
                head: encode_head(head),
                payload: payload.filter(|payload| !payload.is_empty()),
                labels: digests_of(head),
            }),
            snapshot,
        }
    }

    /// Of the parts that can be large.
    pub fn size(&self) -> usize {
        let intent = self
            .intent
            .as_ref()
            .map(|intent| intent.head.len() + intent.payload.as_ref().map_or(0, String::len));
        let snapshot = self.snapshot.as_ref().map(|snapshot| snapshot.head.len() + snapshot.body.len());
        [intent, snapshot, self.events.as_ref().map(Vec::len), Some(self.progress.len())]
            .into_iter()
            .flatten()
            .sum()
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

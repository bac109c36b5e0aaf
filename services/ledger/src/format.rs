//! What this release can read, and so what it has to leave to a later one.

use pubtx_engine::Record;
use pubtx_machine::Schedule;

/// The ledger format that this release writes.
pub(crate) const FORMAT: i64 = 9;

/// The bits of `transactions.features` that this release understands. A record with any other is never
/// claimed, taken over, changed or shown, since its stored state may mean something else than it seems to.
pub(crate) const KNOWN_FEATURES: i64 =
    WAITS | HAS_FILES | IS_AWAITED | HAS_STORED_ACCOUNT | IS_CHANGE | HAS_APPROVAL;

/// It has prerequisites or a schedule.
const WAITS: i64 = 1;
const HAS_FILES: i64 = 2;
pub(crate) const IS_AWAITED: i64 = 4;
/// The commit statements and an index spell this one out.
pub(crate) const HAS_STORED_ACCOUNT: i64 = 8;
pub(crate) const IS_CHANGE: i64 = 16;
const HAS_APPROVAL: i64 = 32;

pub(crate) fn features_of(record: &Record) -> i64 {
    let (intent, schedule) = (&record.head.intent, record.head.schedule);
    let waits = !intent.after.is_empty() || !intent.inputs.is_empty() || schedule != Schedule::default();
    let features = [
        (waits, WAITS),
        (!intent.files.is_empty(), HAS_FILES),
        (record.is_awaited, IS_AWAITED),
        (intent.change.is_some(), IS_CHANGE),
        (record.transaction.awaits_approval() || record.transaction.is_approved(), HAS_APPROVAL),
        (record.head.stored_as.is_some(), HAS_STORED_ACCOUNT),
    ];
    features.into_iter().filter(|(is_used, _)| *is_used).map(|(_, bit)| bit).sum()
}

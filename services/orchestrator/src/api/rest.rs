//! What a call's `wait` is spent on.

use std::collections::BTreeMap;

use pubtx_contract::Time;
use pubtx_engine::{Record, Submitted};
use pubtx_machine::Phase;

/// By intent id, the members so far that came to rest without being published.
type Unpublished = BTreeMap<String, Phase>;

/// Returns once no member can get further with no operator, unless it starts after `last_start`.
/// A prerequisite in the batch comes before its step.
pub(super) async fn await_rest(members: &mut [Submitted], last_start: Time) {
    let mut unpublished = Unpublished::new();
    for Submitted { watch, .. } in members {
        let mut record = watch.latest();
        while record.transaction.phase() == Phase::Active
            && record.head.schedule.send_after.is_none_or(|start| start <= last_start)
            && !is_blocked(&record, &unpublished)
            && let Some(next) = watch.next().await
        {
            record = next;
        }
        if !record.transaction.is_published() {
            unpublished.insert(record.head.intent.intent_id.clone(), record.transaction.phase());
        }
    }
}

/// A step whose prerequisite has ended is not blocked: it is about to be cancelled.
fn is_blocked(record: &Record, unpublished: &Unpublished) -> bool {
    let phases = || record.head.intent.prerequisites().into_iter().filter_map(|name| unpublished.get(name));
    record.transaction.awaits_prerequisites()
        && phases().next().is_some()
        && phases().all(|phase| *phase != Phase::Final)
}

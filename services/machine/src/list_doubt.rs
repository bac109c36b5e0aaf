//! When a list's own answers cast doubt on it. Providers sit behind caches, proxies and plugins, and
//! their lists move while they are read, so these rules hold whatever a profile says.

use std::collections::HashSet;

use pubtx_contract::{ListFacts, Scan, Span, Time};

/// Why a scan may have missed an item that was created at `since` or later, and listed by `listed_by`.
pub fn doubt_about(scan: &Scan, since: Time, listed_by: Time) -> Option<String> {
    let list = &scan.list;
    let failure = scan.incomplete.as_ref().map(|miss| miss.detail.clone());
    failure
        .or_else(|| old_answer(scan, listed_by))
        .or_else(|| more_to_read(list))
        .or_else(|| moved(list))
        .or_else(|| other_clock(list, since))
}

fn old_answer(scan: &Scan, listed_by: Time) -> Option<String> {
    let seconds = scan.list.age.as_millis() / 1000;
    (scan.list.age > Span::ZERO && scan.began - scan.list.age < listed_by)
        .then(|| format!("a cache answered with a list that is too old to count (Age: {seconds})"))
}

fn more_to_read(list: &ListFacts) -> Option<String> {
    if let Some(sign) = &list.further_page {
        return Some(format!("the list goes on, by {sign}, which the profile does not follow"));
    }
    let total = list.total?;
    let shown = list.pages.iter().flatten().collect::<HashSet<_>>().len();
    (shown < total).then(|| format!("the list shows fewer items than it counts: {shown} of {total}"))
}

/// Numbered pages skip an item when an earlier one is deleted, which a second scan then lacks; or when
/// the order has ties, and another item then shows twice.
pub(crate) fn moved(list: &ListFacts) -> Option<String> {
    if !list.can_skip() {
        return None;
    }
    let first: Vec<_> = list.pages.concat();
    let distinct =
        |ids: &[u64]| Some(HashSet::<u64>::from_iter(ids.to_vec())).filter(|set| set.len() == ids.len());
    let cause = match (distinct(&first), list.second_scan.as_deref().map(distinct)) {
        (None, _) | (_, Some(None)) => "an item showed twice",
        (_, None) => return Some("numbered pages can skip an item, and were scanned only once".into()),
        (Some(first), Some(Some(second))) if first.is_subset(&second) => return None,
        _ => "a second scan lacks an item of the first",
    };
    Some(format!("the list moved while it was read: {cause}"))
}

fn other_clock(list: &ListFacts, since: Time) -> Option<String> {
    let seconds = list.clock_behind.as_millis() / 1000;
    (list.floor? > (since - list.clock_behind).max(Time::EPOCH))
        .then(|| format!("the provider's clock is {seconds} s behind, so the filter by time may hide it"))
}

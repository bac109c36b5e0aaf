//! The delay schedule. The only file that uses the `backoff` crate.

use backoff::ExponentialBackoffBuilder;
use backoff::backoff::Backoff;
use pubtx_contract::{Millis, duration, millis};

use crate::Situation;

/// Doubling a millisecond this often passes any cap.
const MAX_DOUBLINGS: usize = 48;

/// The wait after the `tries`-th failure in a row. Up to a quarter is taken off as jitter, which
/// comes from the transaction's id so that a decision can be repeated.
pub(crate) fn after(tries: u32, situation: &Situation<'_>) -> Millis {
    let mut schedule = ExponentialBackoffBuilder::new()
        .with_initial_interval(duration(situation.initial_backoff))
        .with_max_interval(duration(situation.max_backoff))
        .with_multiplier(2.0)
        .with_randomization_factor(0.0)
        .with_max_elapsed_time(None)
        .build();
    let steps = (tries as usize).clamp(1, MAX_DOUBLINGS);
    let full = std::iter::from_fn(|| schedule.next_backoff()).take(steps).last().map_or(0, millis);
    let spread = situation.seed.wrapping_add(tries.into()).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 56;
    (full - full * spread as Millis / 1024).max(1)
}

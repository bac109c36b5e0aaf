//! The delay schedule. The only file that uses the `backoff` crate.

use backoff::ExponentialBackoffBuilder;
use backoff::backoff::Backoff as _;

use crate::Span;

/// Doubling a millisecond this often passes any cap.
const MAX_DOUBLINGS: usize = 48;

/// Waits that double from `first` until they reach `longest`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backoff {
    pub first: Span,
    pub longest: Span,
}

impl Backoff {
    /// The wait after this many failures in a row.
    pub fn after(self, failures: u32) -> Span {
        let mut schedule = ExponentialBackoffBuilder::new()
            .with_initial_interval(self.first.min(self.longest).to_std())
            .with_max_interval(self.longest.to_std())
            .with_multiplier(2.0)
            .with_randomization_factor(0.0)
            .with_max_elapsed_time(None)
            .build();
        let steps = (failures as usize).clamp(1, MAX_DOUBLINGS);
        std::iter::from_fn(|| schedule.next_backoff()).take(steps).last().map_or(Span::ZERO, Span::from)
    }

    /// The least that [`jittered`](Self::jittered) can give.
    pub fn shortest(self, failures: u32) -> Span {
        self.after(failures) * 3 / 4
    }

    /// The wait with up to a quarter taken off, so that those who failed together do not return together.
    /// One `seed` always gives the same wait.
    pub fn jittered(self, failures: u32, seed: u64) -> Span {
        let spread = seed.wrapping_add(failures.into()).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 56;
        let full = self.after(failures);
        (full - full * spread.cast_signed() / 1024).max(Span::TICK)
    }
}

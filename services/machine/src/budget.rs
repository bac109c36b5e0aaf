//! What a transaction may spend.

use minicbor::{Decode, Encode};
use pubtx_contract::{Backoff, Span, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Budget {
    /// Attempts that could not connect do not count.
    #[n(0)]
    pub max_sends: u32,
    #[n(1)]
    pub max_reads: u32,
    /// Counted from acceptance, or from the latest grant.
    #[n(2)]
    pub deadline: Span,
}

/// A time during which an account was paused. The pauses of one account do not overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pause {
    pub from: Time,
    /// `None` while it lasts.
    pub until: Option<Time>,
}

impl Pause {
    /// The same times, with none overlapping another.
    pub fn merged(mut pauses: Vec<Self>) -> Vec<Self> {
        pauses.sort_by_key(|pause| pause.from);
        pauses.dedup_by(|next, kept| {
            let overlaps = kept.until.is_none_or(|end| next.from <= end);
            if overlaps {
                kept.until = kept.until.zip(next.until).map(|(first, second)| first.max(second));
            }
            overlaps
        });
        pauses
    }
}

impl Budget {
    /// Every attempt stays in its transaction's row, so this bounds the row's size.
    pub const MAX_SENDS: u32 = 100;
    pub const MAX_READS: u32 = 10_000;

    /// With enough sends and reads to keep trying for the whole deadline, so that an outage cannot spend them first.
    pub fn lasting(deadline: Span, backoff: Backoff) -> Self {
        let mut elapsed = Span::ZERO;
        let is_last = |tries: &u32| {
            elapsed = elapsed + backoff.shortest(*tries);
            elapsed >= deadline
        };
        let max_sends = (1..Self::MAX_SENDS).find(is_last).map_or(Self::MAX_SENDS, |tries| tries + 1);
        // Reads back off anew after each send, and one more proves absence.
        let doublings =
            (1..u64::BITS).take_while(|tries| backoff.after(*tries) < backoff.longest).count() as u32;
        Self { max_sends, max_reads: (max_sends * (doublings + 3)).min(Self::MAX_READS), deadline }
    }

    /// With room to wait out one upload that was interrupted, and to make another.
    pub fn with_time_for(self, transfer: Span) -> Self {
        Self { deadline: (self.deadline + transfer + transfer).bounded(), ..self }
    }

    /// When the deadline passes: its clock stands still during a pause.
    pub(crate) fn expiry(&self, granted_at: Time, pauses: &[Pause], now: Time) -> Time {
        let paused =
            pauses.iter().map(|pause| (pause.until.unwrap_or(now) - pause.from.max(granted_at)).bounded());
        granted_at + self.deadline + paused.sum()
    }
}

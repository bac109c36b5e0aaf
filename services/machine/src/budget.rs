//! What a transaction may spend.

use pubtx_contract::Millis;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Budget {
    /// Attempts that could not connect do not count.
    pub max_sends: u32,
    pub max_reads: u32,
    /// Counted from acceptance, or from the latest grant.
    pub deadline: Millis,
}

/// A time during which an account was paused. The pauses of one account do not overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pause {
    pub from: Millis,
    /// `None` while it lasts.
    pub until: Option<Millis>,
}

impl Budget {
    /// When the deadline passes: its clock stands still during a pause.
    pub(crate) fn expiry(&self, granted_at: Millis, pauses: &[Pause], now: Millis) -> Millis {
        let paused =
            pauses.iter().map(|pause| (pause.until.unwrap_or(now) - pause.from.max(granted_at)).max(0));
        granted_at + self.deadline + paused.sum::<Millis>()
    }
}

//! What the writes of one commit add to the running counts. On PostgreSQL the statement does this sum.

use std::collections::BTreeMap;

use pubtx_engine::ALL_STORED;

use crate::report::MINUTE_MILLIS;
use crate::write_row::WriteRow;

#[derive(Default)]
pub(super) struct Counts<'a> {
    /// By state, reason, provider, account and scope.
    pub tallies: BTreeMap<(i64, i64, &'a str, &'a str, &'a str), i64>,
    /// Outcomes, by minute and state.
    pub minutes: BTreeMap<(i64, i64), i64>,
}

impl<'a> Counts<'a> {
    pub fn add(&mut self, row: &'a WriteRow) {
        let intent = &row.head.intent;
        let account = if row.head.stored_as.is_some() { ALL_STORED } else { &intent.account };
        let moves = row.previous.map(|left| (left, -1)).into_iter().chain([((row.state, row.reason), 1)]);
        for ((state, reason), change) in moves {
            *self.tallies.entry((state, reason, &intent.provider, account, &intent.scope)).or_default() +=
                change;
        }
        if row.is_outcome {
            *self.minutes.entry((row.updated_at / MINUTE_MILLIS, row.state)).or_default() += 1;
        }
    }
}

//! Transactions counted by account, state and reason.

use std::collections::BTreeMap;

use pubtx_engine::LaneId;
use pubtx_machine::{Reason, State};
use pubtx_proto as pb;

#[derive(Default)]
pub(in crate::api) struct Counts(BTreeMap<(LaneId, State, Reason), i64>);

impl Counts {
    pub fn add(&mut self, lane: LaneId, state: State, reason: Reason, count: i64) {
        *self.0.entry((lane, state, reason)).or_default() += count;
    }

    pub fn add_all(&mut self, counts: &[pb::TransactionCount]) {
        for one in counts {
            let lane = LaneId { provider: one.provider.clone(), account: one.target_account.clone() };
            if let Some((state, reason)) = State::from_number(one.state).zip(Reason::from_number(one.reason))
            {
                self.add(lane, state, reason, one.count);
            }
        }
    }

    pub fn view(&self) -> Vec<pb::TransactionCount> {
        let view = |((lane, state, reason), count): (&(LaneId, State, Reason), &i64)| pb::TransactionCount {
            provider: lane.provider.clone(),
            target_account: lane.account.clone(),
            state: *state as i32,
            reason: *reason as i32,
            phase: state.phase() as i32,
            count: *count,
        };
        self.0.iter().map(view).collect()
    }
}

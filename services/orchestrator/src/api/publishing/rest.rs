//! Waits until a call's intents are at rest, which is the server's word and no client's.

use std::collections::BTreeMap;
use std::sync::Arc;

use pubtx_contract::{Backoff, Span, Time};
use pubtx_engine::{Record, Store, Unavailable, Watch};
use pubtx_machine::{Motion, Phase, motion};
use tokio::time::{Instant, timeout_at};

use crate::api::Api;

/// Nothing tells a step that what it waits for has come to rest, so it looks again after these waits.
const LOOKS: Backoff = Backoff { first: Span::millis(150), longest: Span::seconds(1) };
/// How many intents one look follows. A step that is further behind a hold counts as moving.
const MAX_FOLLOWED: usize = 256;

#[derive(Default)]
pub(super) struct Rest {
    pub is_reached: bool,
    /// The held intents outside the call that a member waits for.
    pub blockers: Vec<Arc<Record>>,
    /// By intent id, what has been seen at rest.
    resting: BTreeMap<String, Arc<Record>>,
}

impl Rest {
    fn remember(&mut self, record: Arc<Record>) {
        self.resting.insert(record.head.intent.intent_id.clone(), record);
    }
}

impl Api {
    /// Gives up at `until`. What is scheduled for after `horizon` is at rest. A prerequisite in the batch comes before
    /// its step.
    pub(super) async fn await_rest(&self, members: &mut [Watch], horizon: Time, until: Instant) -> Rest {
        let (mut rest, is_alone) = (Rest::default(), members.len() == 1);
        for watch in members {
            for looks in 1.. {
                let record = watch.latest();
                // The intents are recorded, so a ledger that fails now must not fail the call.
                if self.is_at_rest(record.clone(), horizon, &mut rest).await.unwrap_or(false) {
                    if !is_alone {
                        rest.remember(record);
                    }
                    break;
                }
                let is_waiting = record.transaction.is_waiting();
                let next_look =
                    if is_waiting { until.min(Instant::now() + LOOKS.after(looks).to_std()) } else { until };
                if Instant::now() >= until
                    || matches!(
                        timeout_at(next_look, self.closing.run_until_cancelled(watch.next())).await,
                        Ok(None | Some(None))
                    )
                {
                    return rest;
                }
            }
        }
        Rest { is_reached: true, ..rest }
    }

    async fn is_at_rest(
        &self,
        member: Arc<Record>,
        horizon: Time,
        rest: &mut Rest,
    ) -> Result<bool, Unavailable> {
        let (mut left, mut unfinished) = (vec![member.clone()], BTreeMap::new());
        for _ in 0..MAX_FOLLOWED {
            let Some(record) = left.pop() else { break };
            self.load_awaited(&record, rest, &mut unfinished).await?;
            let find = |name: &str| rest.resting.get(name).or(unfinished.get(name));
            let Record { transaction, head, .. } = &*record;
            match motion(transaction, &head.intent, head.schedule, horizon, |name| {
                Some(&find(name)?.transaction)
            }) {
                Motion::Moving => {}
                Motion::AtRest if record.id == member.id => return Ok(true),
                Motion::AtRest => {
                    if transaction.phase() == Phase::Held {
                        rest.blockers.push(record.clone());
                    }
                    rest.remember(record);
                    return Ok(true);
                }
                Motion::Behind(names) => {
                    let mut resting = names.iter().filter_map(|name| rest.resting.get(name));
                    if resting.any(|earlier| earlier.transaction.phase() != Phase::Final) {
                        return Ok(true);
                    }
                    left.extend(names.iter().filter_map(|name| unfinished.get(name).cloned()));
                }
            }
        }
        Ok(false)
    }

    /// Reads what a record waits for, as far as that is not known yet.
    async fn load_awaited(
        &self,
        record: &Record,
        rest: &mut Rest,
        unfinished: &mut BTreeMap<String, Arc<Record>>,
    ) -> Result<(), Unavailable> {
        if !record.transaction.heeds_prerequisites() {
            return Ok(());
        }
        let intent = &record.head.intent;
        let mut names =
            Vec::from_iter(intent.prerequisites().into_iter().chain(record.transaction.blocker()));
        names.retain(|name| !rest.resting.contains_key(*name) && !unfinished.contains_key(*name));
        if names.is_empty() {
            return Ok(());
        }
        for earlier in self.ledger.find_many(&intent.scope, &names).await? {
            if earlier.transaction.phase() == Phase::Final {
                rest.remember(earlier.into());
            } else {
                unfinished.insert(earlier.head.intent.intent_id.clone(), earlier.into());
            }
        }
        Ok(())
    }
}

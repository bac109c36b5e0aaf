//! Takes queued work from the ledger, never more than there is capacity for, so that a backlog
//! costs no memory.

use std::sync::Arc;

use futures_util::future::join_all;
use pubtx_contract::{Millis, duration};
use pubtx_machine::Observation;

use crate::driver::Driver;
use crate::flow::{Closed, Permit};
use crate::lane::Lane;
use crate::{Claim, ClaimKind, Claimed, Engine, LaneId, Unavailable};

const MAX_CLAIM: usize = 128;
/// The least wait after a claim that found nothing, as when another replica has the rows locked.
const EMPTY_CLAIM_PAUSE: Millis = 10;
/// While there is a backlog, work in doubt is let ahead this often, since its key window is running.
const DOUBT_CHECK_INTERVAL: Millis = 200;

impl Engine {
    pub(crate) async fn dispatch(self: Arc<Self>, lane: Arc<Lane>) {
        let mut next_doubt_check = Millis::MAX;
        while !self.draining.is_cancelled() {
            let closed = match self.permits_for_due_work(&lane).await {
                Ok(permits) => match self.start_due_work(&lane, permits, &mut next_doubt_check).await {
                    Ok(()) => continue,
                    // The heartbeat reports the outage, and finds the queue again after it.
                    Err(_) => Closed::UntilWoken,
                },
                Err(closed) => closed,
            };
            let time = match closed {
                Closed::Until(time) => time,
                Closed::UntilWoken => Millis::MAX,
            };
            tokio::select! {
                biased;
                () = self.draining.cancelled() => {}
                () = lane.flow.wake.notified() => {}
                () = self.sleep_until(time), if time < Millis::MAX => {}
            }
        }
    }

    async fn permits_for_due_work(&self, lane: &Lane) -> Result<Vec<Permit>, Closed> {
        let now = self.now();
        if lane.next_due() > now {
            return Err(Closed::Until(lane.next_due()));
        }
        let mut permits = vec![lane.flow.permit(now).await?];
        while permits.len() < MAX_CLAIM
            && let Ok(permit) = lane.flow.permit(now).await
        {
            permits.push(permit);
        }
        Ok(permits)
    }

    async fn start_due_work(
        self: &Arc<Self>,
        lane: &Lane,
        permits: Vec<Permit>,
        next_doubt_check: &mut Millis,
    ) -> Result<(), Unavailable> {
        lane.forget_work();
        let mut claimed = Claimed::default();
        if lane.flow.breaker.is_open() || self.now() >= *next_doubt_check {
            claimed = self.claim(&lane.account.id, ClaimKind::DueInDoubt, permits.len()).await?;
            if claimed.work.len() < permits.len() {
                *next_doubt_check = Millis::MAX;
            }
        }
        if claimed.work.is_empty() {
            claimed = self.claim(&lane.account.id, ClaimKind::Due, permits.len()).await?;
            if claimed.work.len() == permits.len() {
                *next_doubt_check = (*next_doubt_check).min(self.now() + DOUBT_CHECK_INTERVAL);
            }
        }
        if let Some(due) = claimed.next_due {
            lane.expect_work(if claimed.work.is_empty() {
                due.max(self.now() + EMPTY_CLAIM_PAUSE)
            } else {
                due
            });
        }
        for ((record, payload), permit) in claimed.work.into_iter().zip(permits) {
            if let Some(driver) = Driver::resume(self, record, &payload, Some(permit)) {
                self.drivers.spawn(driver.run(Observation::Turn { token: self.new_token() }));
            }
        }
        Ok(())
    }

    /// Lets the deadline hold what no permit has reached, one batch a beat.
    pub(crate) async fn expire(self: &Arc<Self>, lane: &LaneId) -> Result<(), Unavailable> {
        if self.draining.is_cancelled() {
            return Ok(());
        }
        let claimed = self.claim(lane, ClaimKind::Expired, MAX_CLAIM).await?;
        if claimed.work.len() == MAX_CLAIM {
            self.beat_now.notify_one();
        }
        let drivers = claimed
            .work
            .into_iter()
            .filter_map(|(record, payload)| Driver::resume(self, record, &payload, None));
        let ticks = join_all(drivers.map(|driver| self.drivers.spawn(driver.run(Observation::Tick))));
        // Waiting bounds the memory; the time limit keeps the lease alive if the ledger stalls.
        let _ = tokio::time::timeout(duration(self.beat_interval()), ticks).await;
        Ok(())
    }

    async fn claim(&self, lane: &LaneId, kind: ClaimKind, limit: usize) -> Result<Claimed, Unavailable> {
        self.store.claim(Claim { lane, kind, replica: self.replica, now: self.now(), limit }).await
    }
}

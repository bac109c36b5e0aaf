//! Claims queued work from the ledger, never more than there is capacity for, so that a backlog costs no
//! memory. A lane has a task for as long as it has a queue.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use futures_util::future::join_all;
use pubtx_contract::{Backoff, Span, Time};
use pubtx_machine::Observation;

use super::lane::{Lane, Permit};
use crate::driver::Driver;
use crate::flow::{Closed, Probe, Turn, is_for_all};
use crate::{Claim, ClaimKind, Claimed, Engine, LaneId, Payload, Record, Unavailable};

const MAX_CLAIM: usize = 128;
/// The least wait after a claim that found nothing, as when another replica has the rows locked.
const EMPTY_CLAIM_PAUSE: Span = Span::millis(10);
/// The waits for a transaction's earlier driver to leave.
const HANDOVER: Backoff = Backoff { first: Span::millis(1), longest: Span::seconds(1) };
/// While there is a backlog, work in doubt is let ahead this often, since its key window is running.
const DOUBT_CHECK_INTERVAL: Span = Span::millis(200);

impl Engine {
    /// An account has work in the queue that is due at `due`.
    pub(crate) fn expect_work(self: &Arc<Self>, id: &LaneId, due: Time, may_be_untried: bool) {
        let lane = self.lane(id);
        lane.expect_work(due);
        if may_be_untried {
            lane.expect_untried_work();
        }
        self.serve(lane);
    }

    pub(crate) fn serve(self: &Arc<Self>, lane: Arc<Lane>) {
        if self.is_running.load(SeqCst) && !lane.is_served.swap(true, SeqCst) {
            self.drivers.spawn(self.clone().work_off(lane));
        }
    }

    async fn work_off(self: Arc<Self>, lane: Arc<Lane>) {
        let (mut next_doubt_check, mut turn) = (Time::NEVER, None);
        while !self.draining.is_cancelled() {
            if !lane.has_queue() {
                lane.is_served.store(false, SeqCst);
                lane.waits.lock().note(None, self.now());
                // Whoever queued work just now may have seen the lane as served.
                if !lane.has_queue() || lane.is_served.swap(true, SeqCst) {
                    return;
                }
            }
            let closed = match self.take_up(&lane, &mut turn, &mut next_doubt_check).await {
                Ok(()) => continue,
                Err(closed) => closed,
            };
            lane.waits.lock().note(closed.obstacle, self.now());
            // A lane keeps its turn only while it is the provider's limits that it waits for.
            match closed.obstacle.filter(|obstacle| is_for_all(*obstacle)) {
                Some(obstacle) => *lane.flow.total.latest_obstacle.lock() = obstacle,
                None => turn = None,
            }
            tokio::select! {
                biased;
                () = self.draining.cancelled() => {}
                () = lane.wake.notified() => {}
                () = lane.flow.total.freed.notified(), if turn.is_some() => {}
                () = self.clock.sleep_until(closed.until), if closed.until < Time::NEVER => {}
            }
        }
    }

    /// Claims what is due, or says why not yet.
    async fn take_up<'a>(
        self: &Arc<Self>,
        lane: &'a Arc<Lane>,
        turn: &mut Turn<'a>,
        next_doubt_check: &mut Time,
    ) -> Result<(), Closed> {
        let start = lane.next_due().max(Time::from_millis(lane.stands_back_until.load(SeqCst)));
        if start > self.now() {
            return Err(Closed::until(start));
        }
        if self.health.is_unreachable() {
            // Work that is claimed without a lease would be taken over at once.
            return Err(Closed::until(self.now() + self.beat_interval() / 4));
        }
        // The heartbeat reports an outage, and finds the queue again after it.
        let after_outage = |_| Closed::until(self.now() + self.beat_interval());
        if self.accounts.get(&lane.id).is_none() {
            *turn = None;
            if self.load_account(&lane.id).await.map_err(after_outage)?.is_none() {
                return self.hold_ownerless(lane).await.map_err(after_outage);
            }
        }
        if turn.is_none() {
            let total = &lane.flow.total;
            if total.turn_now().is_none() {
                lane.waits.lock().note(Some(*total.latest_obstacle.lock()), self.now());
            }
            *turn = total.await_turn().await;
        }
        let (probe, permits) = Self::permits_for_due_work(lane)?;
        lane.waits.lock().note(None, self.now());
        *turn = None;
        self.start_due_work(lane, probe, permits, next_doubt_check).await.map_err(after_outage)
    }

    /// The work of an account that no live replica has needs no permit, since it will only be held.
    async fn hold_ownerless(self: &Arc<Self>, lane: &Lane) -> Result<(), Unavailable> {
        lane.forget_work();
        if !self.has_peer_for(&lane.id)
            && !self.is_paused(&lane.id)
            && self.tick(&lane.id, ClaimKind::Due).await?
        {
            lane.expect_work(self.now());
        }
        Ok(())
    }

    /// Gives a replica that knows more the time to hear of this account's queue, and to claim from it.
    pub(crate) fn stand_back(&self, id: &LaneId) {
        self.lane(id).stands_back_until.store((self.now() + self.beat_interval() * 2).as_millis(), SeqCst);
    }

    fn permits_for_due_work(lane: &Arc<Lane>) -> Result<(Probe, Vec<Permit>), Closed> {
        let mut for_untried = Time::NEVER;
        if lane.flow.breaker.is_open() && lane.may_have_untried.load(SeqCst) {
            match lane.permit(Probe::Untried) {
                Ok(permit) => return Ok((Probe::Untried, vec![permit])),
                Err(closed) => for_untried = closed.until,
            }
        }
        let first = lane
            .permit(Probe::Retry)
            .map_err(|closed| Closed { until: closed.until.min(for_untried), ..closed })?;
        let more = std::iter::from_fn(|| lane.permit(Probe::Retry).ok());
        let most = if lane.flow.total.is_awaited() { 1 } else { MAX_CLAIM };
        Ok((Probe::Retry, [first].into_iter().chain(more).take(most).collect()))
    }

    async fn start_due_work(
        self: &Arc<Self>,
        lane: &Lane,
        probe: Probe,
        permits: Vec<Permit>,
        next_doubt_check: &mut Time,
    ) -> Result<(), Unavailable> {
        lane.forget_work();
        let claimed = if probe == Probe::Untried {
            lane.may_have_untried.store(false, SeqCst);
            let claimed = self.claim(&lane.id, ClaimKind::Untried, permits.len()).await?;
            lane.may_have_untried.fetch_or(!claimed.work.is_empty(), SeqCst);
            claimed
        } else {
            self.claim_due(lane, permits.len(), next_doubt_check).await?
        };
        if let Some(due) = claimed.next_due {
            let earliest = if claimed.work.is_empty() { self.now() + EMPTY_CLAIM_PAUSE } else { Time::EPOCH };
            lane.expect_work(due.max(earliest));
        }
        for ((record, payload), permit) in claimed.work.into_iter().zip(permits) {
            let record = Arc::new(record);
            match Driver::new(self, record.clone(), Arc::default(), Some(permit)) {
                Some(driver) => {
                    self.drivers.spawn(driver.resume(payload, Observation::Turn { token: self.new_token() }))
                }
                None => self.drivers.spawn(self.clone().tick_when_free(record, payload)),
            };
        }
        Ok(())
    }

    /// Decides claimed work with no permit. The driver that queued it may not have heard of that commit yet, and
    /// will leave without seeing the new lease.
    async fn tick_when_free(self: Arc<Self>, record: Arc<Record>, payload: Payload) {
        for tries in 1.. {
            if let Some(driver) = Driver::new(&self, record.clone(), Arc::default(), None) {
                return driver.resume(payload, Observation::Tick).await;
            }
            tokio::time::sleep(HANDOVER.after(tries).to_std()).await;
        }
    }

    async fn claim_due(
        &self,
        lane: &Lane,
        limit: usize,
        next_doubt_check: &mut Time,
    ) -> Result<Claimed, Unavailable> {
        let mut claimed = Claimed::default();
        if lane.flow.breaker.is_open() {
            claimed = self.claim(&lane.id, ClaimKind::DueAgain, limit).await?;
        } else if self.now() >= *next_doubt_check {
            claimed = self.claim(&lane.id, ClaimKind::DueInDoubt, limit).await?;
            if claimed.work.len() < limit {
                *next_doubt_check = Time::NEVER;
            }
        }
        if claimed.work.is_empty() {
            claimed = self.claim(&lane.id, ClaimKind::Due, limit).await?;
            if claimed.work.len() == limit {
                *next_doubt_check = (*next_doubt_check).min(self.now() + DOUBT_CHECK_INTERVAL);
            }
        }
        Ok(claimed)
    }

    /// Work whose deadline has passed needs no permit: it is held, or queued again if it has only been in line. One
    /// batch goes each beat.
    pub(crate) async fn expire(self: &Arc<Self>, lane: &LaneId) -> Result<(), Unavailable> {
        let stands_back = Time::from_millis(self.lane(lane).stands_back_until.load(SeqCst)) > self.now();
        if !(self.draining.is_cancelled() || self.is_paused(lane) || stands_back)
            && self.tick(lane, ClaimKind::Expired).await?
        {
            self.beat_now.notify_one();
        }
        Ok(())
    }

    /// Has one batch decided with no permit, and says whether there may be more.
    async fn tick(self: &Arc<Self>, lane: &LaneId, kind: ClaimKind) -> Result<bool, Unavailable> {
        let claimed = self.claim(lane, kind, MAX_CLAIM).await?;
        let is_full = claimed.work.len() == MAX_CLAIM;
        let ticks = join_all(claimed.work.into_iter().map(|(record, payload)| {
            self.drivers.spawn(self.clone().tick_when_free(Arc::new(record), payload))
        }));
        // Waiting bounds the memory; the time limit keeps the lease alive if the ledger stalls.
        let _ = tokio::time::timeout(self.beat_interval().to_std(), ticks).await;
        Ok(is_full)
    }

    async fn claim(&self, lane: &LaneId, kind: ClaimKind, limit: usize) -> Result<Claimed, Unavailable> {
        let claimed =
            self.store.claim(Claim { lane, kind, replica: self.replica, now: self.now(), limit }).await?;
        // After the claim, so that work which a new secret has resumed is taken up with that secret.
        if !claimed.work.is_empty() {
            self.load_account(lane).await?;
        }
        Ok(claimed)
    }
}

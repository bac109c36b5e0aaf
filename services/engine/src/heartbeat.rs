//! Keeps this replica's lease, and brings in what the ledger knows: its clock, the other replicas,
//! pauses, throttles and queued work.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};

use pubtx_contract::{Span, Time};
use tokio::time::{Instant, sleep};

use crate::peers::Peers;
use crate::{Engine, Heartbeat, Pulse, TxId, Unavailable};

const MAX_BEAT_INTERVAL: Span = Span::seconds(1);
/// Keeps a storm of Retry-After answers from becoming a storm of heartbeats.
const MIN_BEAT_GAP: Span = Span::millis(50);

pub fn beat_interval(lease: Span) -> Span {
    (lease / 6).clamp(MIN_BEAT_GAP, MAX_BEAT_INTERVAL)
}

#[derive(Default)]
pub(crate) struct Health {
    is_unreachable: AtomicBool,
    last_failed_write: AtomicI64,
}

impl Health {
    pub fn is_unreachable(&self) -> bool {
        self.is_unreachable.load(Ordering::Relaxed)
    }

    /// A full disk can still take a heartbeat, so a failed write counts for a while.
    pub fn is_good(&self, now: Time, beat_interval: Span) -> bool {
        let last_failed_write = Time::from_millis(self.last_failed_write.load(Ordering::Relaxed));
        !self.is_unreachable() && now - last_failed_write > beat_interval * 2
    }

    pub fn write_failed(&self, now: Time) {
        self.last_failed_write.store(now.as_millis(), Ordering::Relaxed);
    }
}

impl Engine {
    pub(crate) fn beat_interval(&self) -> Span {
        beat_interval(self.lease)
    }

    pub(crate) async fn keep_beating(self: Arc<Self>) {
        let (mut strays, mut last_failure) = (Vec::new(), None);
        let beats = async {
            loop {
                let failure = self.beat_and_tidy(&mut strays).await.err().map(|error| error.to_string());
                self.health.is_unreachable.store(failure.is_some(), Ordering::Relaxed);
                match &failure {
                    _ if failure == last_failure => {}
                    Some(error) => {
                        tracing::error!(error, "nothing is accepted or sent until the ledger is back")
                    }
                    None => tracing::info!("the ledger is back"),
                }
                last_failure = failure;
                sleep(MIN_BEAT_GAP.to_std()).await;
                let rest = (self.beat_interval() - MIN_BEAT_GAP).to_std();
                let _ = tokio::time::timeout(rest, self.beat_now.notified()).await;
            }
        };
        self.stopped.run_until_cancelled(beats).await;
    }

    async fn beat_and_tidy(self: &Arc<Self>, strays: &mut Vec<TxId>) -> Result<(), Unavailable> {
        let pulse = self.refresh().await?;
        // If the answer to a claim was lost, work is leased to us that no driver runs. Release what has had no
        // driver for two beats in a row; after only one, its driver may just be starting.
        let mut undriven = pulse.leased;
        undriven.retain(|id| !self.driven.lock().contains(id));
        strays.retain(|id| undriven.contains(id));
        let lost = std::mem::replace(strays, undriven);
        if !lost.is_empty() {
            self.store.release(self.replica, &lost).await?;
            self.beat_now.notify_one();
        }
        // Stop after one interval, so that much expired work cannot delay the heartbeat. The next beat goes on with
        // it.
        let until = self.now() + self.beat_interval();
        for queue in pulse.queues.iter().filter(|queue| queue.next_expiry <= pulse.now) {
            if self.now() > until {
                self.beat_now.notify_one();
                break;
            }
            self.expire(&queue.lane).await?;
        }
        Ok(())
    }

    /// One heartbeat now, so that a change to the ledger's controls takes effect here at once.
    pub async fn refresh(self: &Arc<Self>) -> Result<Pulse, Unavailable> {
        // One at a time, or an older pulse could undo a pause that a newer one has brought.
        let mut told = self.beating.lock().await;
        let throttles = self
            .lanes
            .open()
            .into_iter()
            .filter_map(|lane| Some((lane.id.clone(), lane.flow.stoppage.throttled_until(self.now())?)))
            .filter(|(id, until)| told.get(id).is_none_or(|known| known < until));
        let (throttles, known_pauses) = (throttles.collect(), self.lanes.pause_version());
        let capabilities = self.announced.lock().clone();
        let heartbeat =
            Heartbeat { replica: self.replica, lease: self.lease, throttles, known_pauses, capabilities };
        let asked = Instant::now();
        let pulse = self.store.beat(&heartbeat).await?;
        self.clock.synchronise(pulse.now, asked);
        *told = pulse.throttles.iter().cloned().collect();
        self.take_in(&pulse);
        Ok(pulse)
    }

    /// The same, and then waits until every other replica that is working has had a heartbeat too.
    pub async fn refresh_all(self: &Arc<Self>) -> Result<(), Unavailable> {
        if self.refresh().await?.members.len() > 1 {
            sleep((self.beat_interval() * 2).to_std()).await;
        }
        Ok(())
    }

    fn take_in(self: &Arc<Self>, pulse: &Pulse) {
        self.set_controls(Peers::of(pulse, self.replica, self.beat_interval()), pulse.pauses.as_ref());
        self.peers_heard_at.store(pulse.now.as_millis(), Ordering::SeqCst);
        for (id, until) in &pulse.throttles {
            self.lane(id).flow.stoppage.throttle(pulse.now, *until - pulse.now);
        }
        for queue in &pulse.queues {
            // Another replica may have queued work that was never tried.
            self.expect_work(&queue.lane, queue.next_due, true);
        }
        if let Some(time) = pulse.next_wake {
            self.alarm.set(time);
        }
        self.lanes.close_idle(pulse.now);
        self.accounts.forget_idle(pulse.now, |id| self.lanes.is_open(id));
    }
}

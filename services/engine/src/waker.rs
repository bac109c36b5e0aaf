//! Ends the waits that no queue knows of: for a time, and for prerequisites.
//!
//! The ledger keeps each record's wake time, so waiting costs no memory and survives a crash. No wake-up can
//! be lost between a prerequisite and a dependent that arrives as it ends:
//!
//! 1. The dependent is recorded as due.
//! 2. The waker marks each unfinished prerequisite as awaited, by a fenced write, and then reads it again.
//! 3. So either that read shows its end, or the write of its end shows the mark, and leaves it due.
//! 4. A final record stays due until each of its dependents has been looked at.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::SeqCst;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use pubtx_contract::{Intent, Span, Time};
use pubtx_machine::{Observation, Phase, Readiness};
use tokio::sync::{Notify, OnceCell};

use crate::decision::Preparation;
use crate::driver::Driver;
use crate::intervene::MAX_CONFLICTS;
use crate::{Engine, InterventionError, LaneId, Record, TxId, Unavailable, Write, WriteError};

const PAGE: usize = 256;
const AT_ONCE: usize = 64;
/// Before another try at a transaction that was busy.
const RETRY_PAUSE: Span = Span::millis(10);

/// When the waker next looks at the ledger: at the earliest wake time that this replica has heard of.
pub(crate) struct Alarm {
    time: AtomicI64,
    moved: Notify,
}

impl Default for Alarm {
    fn default() -> Self {
        Self { time: Time::NEVER.as_millis().into(), moved: Notify::new() }
    }
}

impl Alarm {
    pub fn set(&self, time: Time) {
        if time.as_millis() < self.time.fetch_min(time.as_millis(), SeqCst) {
            self.moved.notify_one();
        }
    }
}

/// For each final record with more dependents than one round takes: the last that was woken.
type Cursors = BTreeMap<TxId, TxId>;
type SharedRead = Arc<OnceCell<Option<Vec<Record>>>>;

impl Engine {
    pub(crate) async fn keep_waking(self: Arc<Self>) {
        let mut cursors = Cursors::new();
        while !self.draining.is_cancelled() {
            let time = Time::from_millis(self.alarm.time.load(SeqCst));
            if time > self.now() {
                tokio::select! {
                    biased;
                    () = self.draining.cancelled() => {}
                    () = self.alarm.moved.notified() => {}
                    () = self.clock.sleep_until(time), if time < Time::NEVER => {}
                }
                continue;
            }
            self.alarm.time.store(Time::NEVER.as_millis(), SeqCst);
            // After a failure the heartbeat sets the alarm again.
            if !self.health.is_unreachable()
                && let Ok(next) = self.wake_due(&mut cursors).await
            {
                self.alarm.set(next);
            }
        }
    }

    /// One round. Says when the next is due.
    async fn wake_due(self: &Arc<Self>, cursors: &mut Cursors) -> Result<Time, Unavailable> {
        let due = self.store.due(self.now(), PAGE).await?;
        let mut has_more = due.records.len() > PAGE / 2;
        let (ended, waiting): (Vec<_>, Vec<_>) =
            due.records.into_iter().partition(|record| record.transaction.phase() == Phase::Final);
        cursors.retain(|id, _| ended.iter().any(|record| record.id == *id));
        let mut sleepers: BTreeMap<_, _> = waiting.into_iter().map(|record| (record.id, record)).collect();
        let mut pages = Vec::new();
        for record in &ended {
            if sleepers.len() >= 2 * PAGE {
                has_more = true;
                break;
            }
            let page = self
                .store
                .dependents(record, &[], cursors.get(&record.id).copied().unwrap_or(TxId(0)), PAGE)
                .await?;
            let dependents = page
                .records
                .into_iter()
                .chain(self.after_change(record).await?)
                .filter(|dependent| dependent.transaction.heeds_prerequisites());
            sleepers.extend(dependents.map(|dependent| (dependent.id, dependent)));
            pages.push((record.id, page.more_after));
        }

        // The steps of a fan-out wait for the same intents, and share one read of them.
        let mut reads = BTreeMap::<_, SharedRead>::new();
        let wakes = stream::iter(sleepers.into_values()).map(|record| {
            let intent = &record.head.intent;
            let names =
                Vec::from_iter(intent.prerequisites().into_iter().chain([&*intent.scope]).map(str::to_owned));
            self.clone().wake(reads.entry(names).or_default().clone(), record)
        });
        let woken: Vec<_> = wakes.buffer_unordered(AT_ONCE).collect().await;
        if woken.into_iter().collect::<Result<Vec<_>, _>>()?.contains(&false) {
            return Ok(self.now() + RETRY_PAUSE);
        }
        cursors.extend(pages.iter().filter_map(|(id, more_after)| Some((*id, (*more_after)?))));
        let done: Vec<_> =
            pages.iter().filter(|(_, more_after)| more_after.is_none()).map(|(id, _)| *id).collect();
        if !done.is_empty() {
            self.store.dismiss(&done).await?;
        }
        Ok(if has_more || done.len() < pages.len() { Time::EPOCH } else { due.next.unwrap_or(Time::NEVER) })
    }

    /// False if other writes got in its way, so that it has to be tried again.
    async fn wake(self: Arc<Self>, read: SharedRead, record: Record) -> Result<bool, Unavailable> {
        let (intent, mut readiness) = (&record.head.intent, None);
        let mut prerequisites: &[Record] = &[];
        if record.transaction.heeds_prerequisites() {
            let Some(found) = read.get_or_try_init(|| self.awaited_by(intent)).await? else {
                return Ok(false);
            };
            let by_id: BTreeMap<_, _> =
                found.iter().map(|earlier| (&*earlier.head.intent.intent_id, &earlier.transaction)).collect();
            readiness = Some(pubtx_machine::readiness(intent, |intent_id| by_id.get(intent_id).copied()));
            prerequisites = found;
        }
        if !record.transaction.is_waiting() || record.transaction.awaits_approval() {
            return self.wake_in_place(record, readiness).await;
        }
        let is_time = record.schedule().has_begun(self.now());
        let subject = intent.change.as_ref().filter(|_| is_time).and_then(|change| {
            prerequisites.iter().find(|earlier| earlier.head.intent.intent_id == change.subject)
        });
        if let (Some(subject), Some(Readiness::Ready(inputs))) = (subject, &readiness) {
            let Some(turn) = self.turn_of(&record, subject, inputs.clone()).await? else { return Ok(false) };
            readiness = Some(turn);
        }
        if readiness.as_ref().and_then(Readiness::inputs).is_some() {
            self.observer.unblocked(&record, prerequisites);
        }
        let inputs = readiness.as_ref().map_or(Some(record.transaction.inputs()), Readiness::inputs);
        let (mut preparation, mut bytes) = (Preparation::default(), 0);
        if let Some(inputs) = inputs {
            self.load_account(&LaneId::of(&record.head.intent)).await?;
            let payload = self.store.payload(record.id).await?.unwrap_or_default();
            bytes = payload.len();
            preparation = self.prepare(&record.head, payload, inputs).await?;
        }
        if let Some(invalid) = preparation.unusable_input.take() {
            readiness = Some(Readiness::Unusable(invalid.to_string()));
        }
        let permit = (is_time && preparation.request.is_some())
            .then(|| self.permit_for_new_work(&LaneId::of(&record.head.intent), bytes))
            .flatten();
        let token = permit.is_some().then(|| self.new_token());
        let Some(driver) = Driver::new(&self, Arc::new(record), preparation.into(), permit) else {
            return Ok(false);
        };
        driver.wake(Observation::Woken { readiness, token }).await;
        Ok(true)
    }

    /// For one that this wake cannot release: its send window has ended, it awaits approval, or it is to be looked
    /// for again.
    async fn wake_in_place(
        self: Arc<Self>,
        record: Record,
        readiness: Option<Readiness>,
    ) -> Result<bool, Unavailable> {
        let woken = Observation::Woken { readiness, token: None };
        // The readiness was worked out for this version. And of two replicas, only the one that writes may look.
        let version = (record.transaction.phase() == Phase::Held).then_some(record.version);
        match self.intervene(record.id, &woken, version).await {
            Err(InterventionError::Unavailable(error)) => Err(error),
            Err(_) => Ok(false),
            Ok(_) => {
                if record.transaction.phase() == Phase::Held && !record.transaction.is_waiting() {
                    self.drivers.spawn(self.clone().look_again(record));
                }
                Ok(true)
            }
        }
    }

    /// Marks each unfinished prerequisite as awaited, and gives them all from a read that shows those marks. `None`
    /// if other writes kept getting in the way.
    async fn awaited_by(&self, intent: &Intent) -> Result<Option<Vec<Record>>, Unavailable> {
        for _ in 0..MAX_CONFLICTS {
            let found = self.store.find_many(&intent.scope, &Vec::from_iter(intent.prerequisites())).await?;
            let unmarked: Vec<_> = found
                .iter()
                .filter(|earlier| !earlier.is_awaited && earlier.transaction.phase() != Phase::Final)
                .collect();
            if unmarked.is_empty() {
                return Ok(Some(found));
            }
            for outcome in
                join_all(unmarked.into_iter().map(|earlier| self.store.commit(marked_as_awaited(earlier))))
                    .await
            {
                if let Err(WriteError::Unavailable(error)) = outcome {
                    return Err(error);
                }
            }
        }
        Ok(None)
    }
}

fn marked_as_awaited(record: &Record) -> Write {
    Write::of(Record { is_awaited: true, version: record.version + 1, ..record.clone() }, Some(record))
}

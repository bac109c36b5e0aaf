//! Waiting for a transaction to change: woken in process, and polling for other replicas' work.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use pubtx_contract::{Backoff, Span};
use pubtx_machine::Phase;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use crate::{Engine, Record, TxId};

const POLL: Backoff = Backoff { first: Span::millis(100), longest: Span::seconds(1) };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interest {
    EveryVersion,
    /// A held or final state.
    Outcome,
}

type Subscriber = (watch::Sender<Arc<Record>>, Interest);

#[derive(Default)]
pub(crate) struct Watchers(Mutex<BTreeMap<TxId, Vec<Subscriber>>>);

impl Watchers {
    pub fn tell(&self, record: &Arc<Record>) {
        for (sender, interest) in self.0.lock().get(&record.id).into_iter().flatten() {
            sender.send_if_modified(|latest| {
                let is_newer = (record.era, record.version) > (latest.era, latest.version);
                if is_newer {
                    *latest = record.clone();
                }
                is_newer
                    && (*interest == Interest::EveryVersion || record.transaction.phase() != Phase::Active)
            });
        }
    }
}

pub struct Watch {
    engine: Arc<Engine>,
    id: TxId,
    receiver: watch::Receiver<Arc<Record>>,
    /// The polls count from here, so that the waits of a batch's members, one after another, do not add up.
    heard_at: Instant,
}

impl Engine {
    pub fn watch(self: &Arc<Self>, record: Arc<Record>, interest: Interest) -> Watch {
        let id = record.id;
        let (sender, receiver) = watch::channel(record);
        self.watchers.0.lock().entry(id).or_default().push((sender, interest));
        Watch { engine: self.clone(), id, receiver, heard_at: Instant::now() }
    }
}

impl Watch {
    /// The latest durable version that is known here.
    pub fn latest(&mut self) -> Arc<Record> {
        self.receiver.borrow_and_update().clone()
    }

    /// Waits for a version of interest after the one last returned. `None` once the engine has stopped, or the
    /// ledger has lost the transaction.
    pub async fn next(&mut self) -> Option<Arc<Record>> {
        let mut polls = 1;
        while timeout_at(self.heard_at + POLL.after(polls).to_std(), self.receiver.changed()).await.is_err() {
            if self.engine.stopped.is_cancelled() {
                return None;
            }
            let is_driven_here = self.engine.driven.lock().contains(&self.id);
            if !is_driven_here && let Ok(found) = self.engine.store.load(self.id).await {
                self.engine.watchers.tell(&Arc::new(found?));
            }
            polls = polls.saturating_add(1);
            self.heard_at = Instant::now();
        }
        self.heard_at = Instant::now();
        Some(self.latest())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut watchers = self.engine.watchers.0.lock();
        let Some(subscribers) = watchers.get_mut(&self.id) else { return };
        subscribers.retain(|(sender, _)| !sender.subscribe().same_channel(&self.receiver));
        if subscribers.is_empty() {
            watchers.remove(&self.id);
        }
    }
}

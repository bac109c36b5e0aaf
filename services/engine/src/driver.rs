//! Works on one transaction for as long as it has something to do at once: decide, commit, perform,
//! and round again. Whatever has to wait goes back to the ledger's queue.

use std::pin::pin;
use std::sync::Arc;

use pubtx_contract::{Backoff, Span};
use pubtx_machine::{Command, Decision, Fence, Observation, Phase};
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::decision::Preparation;
use crate::dispatcher::{Assignment, Decider, Permit, QUICK_READ, RoomPermit};
use crate::{Engine, LaneId, Payload, Place, Record, Snapshot, Write, WriteError};

/// The waits between tries at an unavailable ledger.
const LEDGER_RETRY: Backoff = Backoff { first: Span::millis(20), longest: Span::seconds(1) };

pub(crate) struct Driver {
    engine: Arc<Engine>,
    /// The latest version that is known to be durable.
    record: Arc<Record>,
    preparation: Arc<Preparation>,
    permit: Option<Permit>,
    ledger_failures: u32,
    /// Dropped once the first decision is durable, which tells whoever has its other end.
    first_decision: Option<oneshot::Sender<()>>,
}

impl Driver {
    /// `None` if the transaction has a driver here already.
    pub fn new(
        engine: &Arc<Engine>,
        record: Arc<Record>,
        preparation: Arc<Preparation>,
        permit: Option<Permit>,
    ) -> Option<Self> {
        let is_first = engine.driven.lock().insert(record.id);
        is_first.then(|| Self {
            engine: engine.clone(),
            record,
            preparation,
            permit,
            ledger_failures: 0,
            first_decision: None,
        })
    }

    /// Takes up work that was claimed from the queue.
    pub async fn resume(mut self, payload: Payload, mut observation: Observation) {
        let (engine, record) = (&self.engine, &self.record);
        // The heartbeat queues work again that is left with no driver.
        let lane = engine.lane(&LaneId::of(&record.head.intent));
        let (bytes, at_hand) = match payload {
            Payload::Short(text) if self.permit.is_none() => {
                (text.len(), Some((text, RoomPermit::default())))
            }
            Payload::Short(text) => {
                (text.len(), lane.room.take_now(&engine.room, text.len()).map(|room| (text, room)))
            }
            Payload::Long(bytes) => (bytes, None),
        };
        let (payload, _room) = match at_hand {
            Some(at_hand) => at_hand,
            None => {
                let is_probe = lane.flow.breaker.is_open();
                let Some(room) = Box::pin(engine.await_room(&lane, bytes)).await else { return };
                let Ok(text) = engine.store.payload(record.id).await else { return };
                // Its permit may be from before a pause, a Retry-After or an outage. Without one, the work is queued again.
                if lane.flow.stoppage.is_stopped() || (lane.flow.breaker.is_open() && !is_probe) {
                    self.permit = None;
                    observation = Observation::Tick;
                }
                (text.unwrap_or_default(), room)
            }
        };
        drop(lane);
        let Ok(preparation) = engine.prepare(&record.head, payload, record.transaction.inputs()).await else {
            return;
        };
        self.preparation = preparation.into();
        if engine.is_for_a_peer(record.id, &record.head, &self.preparation) {
            engine.stand_back(&LaneId::of(&record.head.intent));
        }
        self.run(observation).await;
    }

    /// Takes up a waiting transaction in a task of its own, and returns once the first decision is durable.
    pub async fn wake(mut self, observation: Observation) {
        let (sender, receiver) = oneshot::channel();
        self.first_decision = Some(sender);
        self.engine.clone().drivers.spawn(self.run(observation));
        let _ = receiver.await;
    }

    /// Carries out a command whose decision is durable.
    pub async fn follow(mut self, command: Option<Command>) {
        if let Some(observation) = self.perform(&self.record.clone(), command.as_ref()).await {
            // Boxed, so that a send in flight does not hold the room for what comes after it.
            Box::pin(self.run(observation)).await;
        }
    }

    /// Goes on after a first commit whose answer was lost, if it did land.
    pub async fn recover(mut self, observation: Observation) {
        if self.reload().await {
            self.run(observation).await;
        }
    }

    async fn run(mut self, mut observation: Observation) {
        while let Some(next) = self.apply(&observation).await {
            observation = next;
        }
    }

    /// Makes an observation durable, and returns the one that the next command leads to.
    async fn apply(&mut self, observation: &Observation) -> Option<Observation> {
        loop {
            let is_ours = self.owns_work(observation);
            if !is_ours
                && matches!(
                    observation,
                    Observation::Turn { .. } | Observation::Tick | Observation::Woken { .. }
                )
            {
                return None;
            }
            // Only the holder of the lease may send.
            let unarmed = if is_ours { None } else { observation.without_sender() };
            let decision = self
                .engine
                .decide(&self.record, &self.preparation, unarmed.as_ref().unwrap_or(observation))
                .ok()?;
            let decider = if is_ours {
                Decider::Owner { has_permit: self.permit.is_some() }
            } else {
                Decider::Outsider(self.record.place)
            };
            let Assignment { mut place, command } = self.engine.assign(&decision, decider);
            // Work that was only asked whether its time is up keeps its place in line.
            if let (Observation::Tick, Place::Queued { due, .. }) = (observation, &mut place)
                && *due <= self.engine.now()
            {
                *due = self.record.transaction.ready_at(self.record.updated_at).min(*due);
            }
            let (version, fence) = (self.record.version, self.record.transaction.fence_for(observation));
            let gives_up_lease = is_ours && place != self.record.place;
            let must_write = gives_up_lease || fence == Some(Fence::AlwaysWritten);
            let outcome = if decision.transaction == self.record.transaction && !must_write {
                self.note_then_perform(&decision, command.as_ref()).await
            } else {
                let write = self.revise(&self.record, observation, decision, place);
                self.commit_then_perform(write, command.as_ref()).await
            };
            match outcome {
                Ok(next) => return next,
                Err(WriteError::ResourceTaken) => {
                    let resource_id = self.record.transaction.resource_id()?.to_owned();
                    return Some(Observation::ResourceTaken { resource_id });
                }
                // Someone else wrote first. The observation is still evidence, so it is applied to their version.
                // Or the account has a new secret, and the work is handed over.
                Err(WriteError::Conflict) => {
                    if self.engine.load_account(&LaneId::of(&self.record.head.intent)).await.is_err() {
                        self.wait_for_ledger().await;
                    }
                }
                Err(WriteError::Unavailable(_) | WriteError::Full) => self.wait_for_ledger().await,
            }
            if !self.reload().await {
                return None;
            }
            if fence == Some(Fence::ThisVersionOnly) && self.record.version != version {
                self.engine.alarm.set(self.record.wake_time()?);
                return None;
            }
        }
    }

    fn owns_work(&self, observation: &Observation) -> bool {
        let has_lease = self.record.place == Place::Leased(self.engine.replica);
        match observation {
            // Nobody has a waiting transaction, so it goes to whoever writes first. If another has released
            // it meanwhile, this driver may not have built its request.
            Observation::Woken { .. } => {
                self.record.transaction.is_waiting() || (has_lease && self.preparation.request.is_some())
            }
            _ => has_lease,
        }
    }

    /// The transaction is as it was, though there may be something for its history.
    async fn note_then_perform(
        &mut self,
        decision: &Decision,
        command: Option<&Command>,
    ) -> Result<Option<Observation>, WriteError> {
        if !decision.events.is_empty() {
            self.engine.store.note(&self.record, self.engine.now(), &decision.events).await?;
            self.engine.observer.noted(&self.record, &decision.events);
        }
        self.first_decision = None;
        Ok(self.perform(&self.record.clone(), command).await)
    }

    async fn commit_then_perform(
        &mut self,
        write: Write,
        command: Option<&Command>,
    ) -> Result<Option<Observation>, WriteError> {
        // While the ledger fails, a read waits for it, or each try would make a read that no budget counts.
        // And the waker, which all accounts share, must not wait for a provider's answer.
        let may_overlap = self.ledger_failures == 0 && self.first_decision.is_none();
        if matches!(command, Some(Command::ReadBack { .. })) && may_overlap {
            return Box::pin(self.commit_beside_read(write, command)).await;
        }
        // No byte of a create leaves before its attempt is durable.
        let record = write.record.clone();
        self.engine.commit(write).await?;
        self.record = record.clone();
        self.ledger_failures = 0;
        self.first_decision = None;
        Ok(self.perform(&record, command).await)
    }

    /// A read changes nothing, so it need not wait for the id to be durable. Where the account's reads are
    /// quick, the id waits for the read instead, so that one commit can hold both it and the outcome.
    async fn commit_beside_read(
        &mut self,
        binding: Write,
        command: Option<&Command>,
    ) -> Result<Option<Observation>, WriteError> {
        let (bound, engine) = (binding.record.clone(), self.engine.clone());
        let waits = self.permit.as_ref().is_some_and(Permit::are_reads_quick);
        let (uncommitted, read) = {
            let mut read = pin!(self.perform(&bound, command));
            if waits && let Ok(read) = timeout(QUICK_READ, &mut read).await {
                (Some(binding), read)
            } else {
                let (committed, read) = tokio::join!(biased; engine.commit(binding), read);
                committed.map(|()| (None, read))?
            }
        };
        if let Some(binding) = uncommitted {
            if let Some(ending) = read.as_ref().and_then(|read| self.ending(&bound, read)) {
                match engine.commit_as_one(&binding, ending).await {
                    Err(WriteError::ResourceTaken) => {}
                    outcome => return outcome.map(|()| None),
                }
            }
            engine.commit(binding).await?;
        }
        self.record = bound;
        Ok(read)
    }

    /// The write with which an observation makes the transaction final, if it does.
    fn ending(&self, record: &Record, observation: &Observation) -> Option<Write> {
        let decision = self.engine.decide(record, &self.preparation, observation).ok()?;
        let is_final = decision.transaction.phase() == Phase::Final;
        is_final.then(|| self.revise(record, observation, decision, Place::Resting))
    }

    fn revise(&self, record: &Record, observation: &Observation, decision: Decision, place: Place) -> Write {
        let snapshot = Snapshot::after(observation, &record.transaction, self.engine.now());
        let write = self.engine.revise(record, decision, place, snapshot);
        Write {
            account_version: self.preparation.fence(&write.events),
            payload: write.has_new_snapshot.then(|| self.preparation.short_payload.clone()).flatten(),
            ..write
        }
    }

    async fn perform(&mut self, record: &Record, command: Option<&Command>) -> Option<Observation> {
        self.engine.perform(record, &self.preparation, self.permit.as_mut()?, command?).await
    }

    /// Waits out an outage, with the observation kept in memory. False if there is no such record.
    async fn reload(&mut self) -> bool {
        while !self.engine.stopped.is_cancelled() {
            match self.engine.store.load(self.record.id).await {
                Ok(Some(record)) if record.head.intent == self.record.head.intent => {
                    self.record = Arc::new(record);
                    self.engine.watchers.tell(&self.record);
                    return true;
                }
                Ok(_) => return false,
                Err(_) => self.wait_for_ledger().await,
            }
        }
        false
    }

    async fn wait_for_ledger(&mut self) {
        self.ledger_failures = self.ledger_failures.saturating_add(1);
        tokio::time::sleep(LEDGER_RETRY.after(self.ledger_failures).to_std()).await;
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.engine.driven.lock().remove(&self.record.id);
    }
}

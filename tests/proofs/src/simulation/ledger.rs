//! A ledger in memory, reached over a network that loses calls and answers. The ledger suite holds
//! the real ones to the same rules.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use pubtx_contract::{ChangeKind, Time};
use pubtx_engine::{
    Claim, ClaimKind, Claimed, Dependents, Due, Era, Heartbeat, LaneId, Member, Payload, Place, Pulse, Queue,
    Record, RecordPage, ReplicaId, Store, TxId, Unavailable, Write, WriteError,
};
use pubtx_machine::{Event, Phase, State};

use super::lineage::{Lineage, Witness};
use super::replica::Process;
use super::tokens::Tokens;
use super::world::World;

#[derive(Clone, Default)]
pub(super) struct Tables {
    pub lineage: Lineage,
    pub records: BTreeMap<TxId, Record>,
    pub by_intent: BTreeMap<String, TxId>,
    pub history: BTreeMap<TxId, Vec<Event>>,
    pub active: BTreeSet<TxId>,
    pub wake_times: BTreeMap<TxId, Time>,
    pub down_until: Time,
    pub tokens: Tokens,
    pub lines: BTreeMap<String, Vec<String>>,
    /// By change: the unscheduled ones of its subject that were recorded before it was submitted.
    pub older_changes: BTreeMap<String, Vec<String>>,
    /// By intent: the start that a move has been promised.
    pub moves: BTreeMap<usize, Time>,
    /// When each joined, and when its lease ends.
    pub replicas: BTreeMap<ReplicaId, (Time, Time)>,
    throttles: BTreeMap<LaneId, Time>,
}

impl Tables {
    pub fn record_of(&self, intent_id: &str) -> Option<&Record> {
        self.records.get(self.by_intent.get(intent_id)?)
    }

    fn commit(&mut self, writes: &[Write], witness: Witness) -> Result<(), WriteError> {
        if !self.is_whole_for(witness) {
            return Ok(lost()?);
        }
        for Write { record, .. } in writes {
            let stored = self.records.get(&record.id).map_or(0, |stored| stored.version);
            if stored != record.version - 1
                || (stored == 0 && self.record_of(&record.head.intent.intent_id).is_some())
            {
                return Err(WriteError::Conflict);
            }
        }
        writes.iter().for_each(|write| self.apply(write));
        let commits = self.lineage.commits.entry(witness.id).or_default();
        *commits = witness.numbered.max(*commits);
        Ok(())
    }

    fn apply(&mut self, write: &Write) {
        let (record, intent_id) = (&write.record, &write.record.head.intent.intent_id);
        self.wake_times.remove(&record.id);
        self.wake_times.extend(record.wake_time().map(|time| (record.id, time)));
        self.by_intent.entry(intent_id.clone()).or_insert(record.id);
        self.history.entry(record.id).or_default().extend(write.events.iter().cloned());
        if record.place == Place::Resting {
            self.active.remove(&record.id);
        } else {
            self.active.insert(record.id);
        }
        self.records.insert(record.id, Record::clone(record));
    }

    fn due(&self, now: Time, limit: usize) -> Due {
        let (due, later): (BTreeSet<_>, _) =
            self.wake_times.iter().map(|(id, time)| (*time, *id)).partition(|(time, _)| *time <= now);
        let records = due.iter().take(limit).filter_map(|(_, id)| self.records.get(id).cloned()).collect();
        Due { records, next: later.first().map(|(time, _)| *time) }
    }

    /// Pages of two, so that paging happens.
    fn dependents(&self, intent_id: &str, except: &[String], after: TxId) -> Dependents {
        let waits = |record: &&Record| {
            record.id > after
                && !except.contains(&record.head.intent.intent_id)
                && (record.transaction.state() == State::Pending || record.transaction.awaits_approval())
                && record.head.intent.prerequisites().contains(intent_id)
        };
        let records: Vec<_> = self.records.values().filter(waits).take(2).cloned().collect();
        Dependents { more_after: records.get(1).map(|last| last.id), records }
    }

    fn active(&self) -> impl Iterator<Item = &Record> {
        self.active.iter().filter_map(|id| self.records.get(id))
    }

    /// Each of a lane's queued records, with when it is due and when it expires.
    fn queued(&self, lane: &LaneId) -> impl Iterator<Item = (&Record, Time, Time)> {
        self.active().filter(|record| record.head.intent.account == lane.account).filter_map(|record| {
            match record.place {
                Place::Queued { due, expires } => Some((record, due, expires)),
                _ => None,
            }
        })
    }

    fn place(&mut self, id: TxId, place: Place) -> Option<Record> {
        let record = self.records.get_mut(&id)?;
        (record.place, record.version) = (place, record.version + 1);
        Some(record.clone())
    }

    fn claim(&mut self, claim: Claim<'_>) -> Claimed {
        let time = |(record, due, expires): (&Record, Time, Time)| match claim.kind {
            ClaimKind::DueInDoubt if record.transaction.state() == State::Pending => None,
            ClaimKind::DueAgain => (record.version > 1).then_some((due, record.id)),
            ClaimKind::Untried => (record.version == 1 && due <= claim.now)
                .then_some((Time::from_millis(-due.as_millis()), record.id)),
            ClaimKind::Due | ClaimKind::DueInDoubt => Some((due, record.id)),
            ClaimKind::Expired => Some((expires, record.id)),
        };
        let ready: BTreeSet<_> =
            self.queued(claim.lane).filter_map(time).filter(|(time, _)| *time <= claim.now).collect();
        let work = ready
            .into_iter()
            .take(claim.limit)
            .filter_map(|(_, id)| self.place(id, Place::Leased(claim.replica)));
        // Some have to wait for room, and to load their payloads.
        let payload = |record: &Record| {
            if record.version % 5 == 0 { Payload::Long(1 << 20) } else { Payload::Short("null".into()) }
        };
        let work = work
            .map(|record| (payload(&record), record))
            .map(|(payload, record)| (record, payload))
            .collect();
        Claimed { work, next_due: self.queued(claim.lane).map(|(_, due, _)| due).min() }
    }

    fn release(&mut self, now: Time, is_released: impl Fn(&Self, TxId, ReplicaId) -> bool) {
        let is_due = |record: &&Record| matches!(record.place, Place::Leased(holder) if is_released(self, record.id, holder));
        for id in self.active().filter(is_due).map(|record| record.id).collect::<Vec<_>>() {
            self.place(id, Place::Queued { due: now, expires: now });
        }
    }

    fn beat(&mut self, heartbeat: &Heartbeat, now: Time) -> Pulse {
        self.replicas.retain(|_, (_, lease_end)| *lease_end > now);
        self.replicas.entry(heartbeat.replica).or_insert((now, now)).1 = now + heartbeat.lease;
        self.release(now, |tables, _, holder| !tables.replicas.contains_key(&holder));
        self.throttles.extend(heartbeat.throttles.iter().cloned());
        self.throttles.retain(|_, end| *end > now);
        let mut members: Vec<_> = self
            .replicas
            .iter()
            .map(|(replica, (joined_at, _))| Member {
                replica: *replica,
                joined_at: *joined_at,
                capabilities: heartbeat.capabilities.clone(),
            })
            .collect();
        members.sort_by_key(|member| member.joined_at);
        let (mut queues, mut leased) = (BTreeMap::<&str, Queue>::new(), Vec::new());
        for record in self.active() {
            let intent = &record.head.intent;
            if let Place::Queued { due, expires } = record.place {
                let lane = || LaneId::of(intent);
                let queue = queues.entry(&intent.account).or_insert_with(|| Queue {
                    lane: lane(),
                    next_due: due,
                    next_expiry: expires,
                });
                (queue.next_due, queue.next_expiry) =
                    (queue.next_due.min(due), queue.next_expiry.min(expires));
            } else if record.place == Place::Leased(heartbeat.replica) {
                leased.push(record.id);
            }
        }
        let throttles = self.throttles.clone().into_iter().collect();
        Pulse {
            now,
            members,
            throttles,
            queues: queues.into_values().collect(),
            leased,
            next_wake: self.wake_times.values().min().copied(),
            ..Pulse::default()
        }
    }
}

fn lost<T>() -> Result<T, Unavailable> {
    Err(Unavailable("lost".into()))
}

impl Process {
    fn meets_fault(&self) -> bool {
        self.world.is_stormy() && self.world.chance(self.world.ledger_faults)
    }

    async fn read(
        &self,
        pick: impl FnOnce(&Tables) -> Vec<Record> + Send,
    ) -> Result<Vec<Record>, Unavailable> {
        let era = self.era().began;
        Ok(self
            .call(|tables, _| pick(tables))
            .await?
            .into_iter()
            .map(|record| Record { era, ..record })
            .collect())
    }

    /// A call that may fail before it takes effect, or after.
    pub async fn call<T>(
        &self,
        effect: impl FnOnce(&mut Tables, Time) -> T + Send,
    ) -> Result<T, Unavailable> {
        let world = &self.world;
        self.running().await;
        world.pause(0..4).await;
        let is_down = world.tables.lock().down_until > world.now();
        let outcome = if is_down || self.meets_fault() {
            lost()
        } else {
            Ok(effect(&mut world.tables.lock(), world.now()))
        };
        let is_answer_lost = outcome.is_ok() && self.meets_fault();
        if is_answer_lost {
            world.count("ledger answers lost");
            world.pause(0..1500).await;
        } else if world.has_slow_answers {
            world.pause(0..12).await;
        }
        self.has_lost_a_call.fetch_or(outcome.is_err(), Relaxed);
        self.running().await;
        if is_answer_lost { lost() } else { outcome }
    }
}

#[async_trait]
impl Store for Process {
    async fn commit(&self, write: Write) -> Result<(), WriteError> {
        if write.events.iter().filter(|event| matches!(event, Event::Decided { .. })).count() > 1 {
            self.world.count("outcomes that shared a commit with their id");
        }
        self.commit_all(vec![write]).await
    }

    async fn commit_all(&self, writes: Vec<Write>) -> Result<(), WriteError> {
        self.running().await;
        let witness = {
            let mut witness = self.witness.lock();
            witness.numbered += 1;
            *witness
        };
        if writes.iter().any(|write| write.record.era != witness.era.began) {
            self.world.count("writes from an earlier era");
            return Err(WriteError::Conflict);
        }
        if self.meets_fault() && self.world.chance(20) {
            // The caller gives up, and the write arrives all the same.
            self.world.count("commits that landed after their caller gave up");
            let world: Arc<World> = self.world.clone();
            tokio::spawn(async move {
                world.pause(0..2000).await;
                let _ = world.tables.lock().commit(&writes, witness);
            });
            return Ok(lost()?);
        }
        self.call(|tables, _| tables.commit(&writes, witness)).await??;
        let acknowledged = &mut self.witness.lock().acknowledged;
        *acknowledged = witness.numbered.max(*acknowledged);
        Ok(())
    }

    fn era(&self) -> Era {
        self.witness.lock().era
    }

    async fn unfinished(&self, after: Option<TxId>, limit: usize) -> Result<RecordPage, Unavailable> {
        let is_wanted =
            |record: &&Record| Some(record.id) > after && record.transaction.phase() != Phase::Final;
        let records = self
            .read(|tables| Vec::from_iter(tables.records.values().filter(is_wanted).take(limit).cloned()))
            .await?;
        Ok(RecordPage { next: records.get(limit - 1).map(|last| last.id), records, unreadable: Vec::new() })
    }

    async fn finish_sweep(&self, era: Time) -> Result<(), Unavailable> {
        self.call(|tables, _| tables.finish_sweep(era)).await
    }

    async fn note(&self, record: &Record, _: Time, events: &[Event]) -> Result<(), Unavailable> {
        self.call(|tables, _| tables.history.entry(record.id).or_default().extend_from_slice(events)).await
    }

    async fn load(&self, id: TxId) -> Result<Option<Record>, Unavailable> {
        Ok(self.read(|tables| Vec::from_iter(tables.records.get(&id).cloned())).await?.pop())
    }

    async fn find(&self, _: &str, intent_id: &str) -> Result<Option<Record>, Unavailable> {
        Ok(self.read(|tables| Vec::from_iter(tables.record_of(intent_id).cloned())).await?.pop())
    }

    async fn find_many(&self, _: &str, intent_ids: &[&str]) -> Result<Vec<Record>, Unavailable> {
        self.read(|tables| intent_ids.iter().filter_map(|id| tables.record_of(id).cloned()).collect()).await
    }

    async fn bound_to(&self, resource_id: &str) -> Result<Vec<Record>, Unavailable> {
        let is_bound = |record: &&Record| record.transaction.resource_id() == Some(resource_id);
        self.read(|tables| tables.records.values().filter(is_bound).cloned().collect()).await
    }

    async fn due(&self, now: Time, limit: usize) -> Result<Due, Unavailable> {
        let era = self.era().began;
        let mut due = self.call(|tables, _| tables.due(now, limit)).await?;
        due.records.iter_mut().for_each(|record| record.era = era);
        Ok(due)
    }

    async fn dependents(
        &self,
        record: &Record,
        except: &[String],
        after: TxId,
        _: usize,
    ) -> Result<Dependents, Unavailable> {
        let era = self.era().began;
        let mut page =
            self.call(|tables, _| tables.dependents(&record.head.intent.intent_id, except, after)).await?;
        page.records.iter_mut().for_each(|record| record.era = era);
        Ok(page)
    }

    async fn line(&self, _: &str, subject: &str) -> Result<Vec<String>, Unavailable> {
        self.call(|tables, _| tables.lines.get(subject).cloned().unwrap_or_default()).await
    }

    async fn extend_line(
        &self,
        _: &str,
        subject: &str,
        from: usize,
        line: &[String],
    ) -> Result<(), Unavailable> {
        self.call(|tables, _| {
            let stored = tables.lines.entry(subject.to_owned()).or_default();
            if stored.len() == from {
                *stored = line.to_vec();
            }
        })
        .await
    }

    async fn free_address(&self, _: &str, _: &str) -> Result<(), Unavailable> {
        self.call(|_, _| ()).await
    }

    async fn has_withdrawals(&self, _: &str) -> Result<bool, Unavailable> {
        self.call(|tables, _| {
            tables
                .records
                .values()
                .any(|record| record.transaction.change_kind() == Some(ChangeKind::Withdraw))
        })
        .await
    }

    async fn keys(&self) -> Result<BTreeSet<String>, Unavailable> {
        self.call(|tables, _| {
            tables.records.values().map(|one| one.transaction.terms().key.clone()).collect()
        })
        .await
    }

    async fn dismiss(&self, ids: &[TxId]) -> Result<(), Unavailable> {
        self.call(|tables, _| tables.wake_times.retain(|id, _| !ids.contains(id))).await
    }

    async fn payload(&self, _: TxId) -> Result<Option<String>, Unavailable> {
        self.call(|_, _| Some("null".into())).await
    }

    async fn claim(&self, claim: Claim<'_>) -> Result<Claimed, Unavailable> {
        let era = self.era().began;
        let claim = |tables: &mut Tables, _| {
            if tables.lineage.promoted.is_none() { tables.claim(claim) } else { Claimed::default() }
        };
        let mut claimed = self.call(claim).await?;
        claimed.work.iter_mut().for_each(|(record, _)| record.era = era);
        Ok(claimed)
    }

    async fn beat(&self, heartbeat: &Heartbeat) -> Result<Pulse, Unavailable> {
        let beat = |tables: &mut Tables, now| {
            let mut witness = self.witness.lock();
            if !tables.check(heartbeat.replica, *witness, now) {
                return lost();
            }
            if tables.misses_commit_of(*witness) {
                self.world.require(
                    tables.lineage.era.began > Time::EPOCH,
                    0,
                    "G11: a commit is lost, and work went on",
                );
                witness.acknowledged = 0;
            }
            Ok((tables.beat(heartbeat, now), tables.lineage.era))
        };
        let (pulse, era) = self.call(beat).await??;
        self.witness.lock().era = era;
        Ok(Pulse { now: pulse.now + self.clock_error, ..pulse })
    }

    async fn release(&self, replica: ReplicaId, ids: &[TxId]) -> Result<(), Unavailable> {
        let has_cause = !self.world.has_slow_answers || self.has_lost_a_call.load(Relaxed);
        self.world.require(has_cause, 0, "claimed work was left with no driver");
        self.call(|tables, now| tables.release(now, |_, id, holder| holder == replica && ids.contains(&id)))
            .await
    }

    async fn leave(&self, replica: ReplicaId) -> Result<(), Unavailable> {
        self.call(|tables, _| _ = tables.replicas.remove(&replica)).await
    }
}

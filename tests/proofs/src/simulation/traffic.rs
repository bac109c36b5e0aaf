//! Callers, operators and the storm.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pubtx_contract::{Change, ChangeKind, Class, Intent, Json, Span, Time};
use pubtx_engine::{Checked, Earlier, Engine, Head, Submission, TxId};
use pubtx_machine::{Action, Actor, Authority, Observation, Phase, Schedule};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::INTENTS;
use super::changes::{CHANGES, NEEDS_APPROVAL, change_id, is_subject};
use super::edits::replaced_by;
use super::ledger::Tables;
use super::provider::{Destiny, Holding};
use super::replica::{BUDGET, Replica, lane};
use super::steps::{STEPS, arrange, is_batched, publication_of};
use super::world::{ACCOUNTS, LEASE, STORM, World};

const REPLICAS: usize = 3;
pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub(super) struct Cluster {
    pub world: Arc<World>,
    pub replicas: Arc<Mutex<Vec<Replica>>>,
}

pub(super) fn checked(engine: &Engine, head: &Head, subject: Option<Earlier>) -> Checked {
    let submission = Submission {
        head: head.clone(),
        payload: Json::Null,
        payload_text: "null".into(),
        subject,
        max_sends: None,
        max_reads: None,
        deadline: None,
    };
    engine.check(submission, engine.account_of(&head.intent))
}

/// Runs until nothing is active, or every deadline has long passed.
pub(super) async fn play(world: &Arc<World>) {
    let cluster = Cluster::start(world, REPLICAS).await;
    let mut people = JoinSet::new();
    for intent in 0..INTENTS {
        let account = intent % ACCOUNTS.len();
        let destiny = match world.draw(0..40) {
            0 | 1 => Destiny::Refused(world.draw(1..3) as usize, Class::Rejected),
            2 => Destiny::Refused(world.draw(1..3) as usize, Class::Unauthorized),
            3 => Destiny::Mangled,
            4 => Destiny::NeverSaved,
            5..9 => Destiny::Cancelled,
            9..12 => Destiny::Cut,
            12..24 if ACCOUNTS[account].0.has_callers_name() => Destiny::Forestalled,
            _ => Destiny::Sound,
        };

        world.holdings.lock().push(Holding::new(account, destiny));
    }
    for steps in (0..INTENTS).filter_map(|intent| {
        Some(publication_of(intent))
            .filter(|steps| steps.start == intent && replaced_by(world, intent).is_none())
    }) {
        people.spawn(cluster.clone().publish(steps));
    }
    cluster.storm().await;
    people.join_all().await;
    // Late looks go on for a day, and the last sleep has room for the first of them.
    let is_quiet = |tables: &Tables| {
        let is_late_look = |id: &TxId| {
            tables.records.get(id).is_some_and(|record| {
                record.transaction.phase() == Phase::Held && record.schedule().send_before.is_none()
            })
        };
        tables.active.is_empty() && tables.wake_times.keys().all(is_late_look)
    };
    while !is_quiet(&world.tables.lock()) && world.age() < STORM * 3 + BUDGET.deadline * STEPS as i64 {
        world.pause(1000..=1000).await;
    }
    // Whatever is still running at the provider gets its chance to land, and every limit to be forgotten.
    let open_lanes =
        || cluster.replicas.lock().iter().map(|replica| replica.engine.open_lanes()).sum::<usize>();
    // A late look opens its lane again, but leaves hours between its second and its third.
    for _ in 0..6 {
        world.sleep(Span::minutes(20)).await;
        if open_lanes() == 0 {
            break;
        }
    }
    world.require(open_lanes() == 0 || !world.tables.lock().active.is_empty(), 0, "a lane outlived its work");
}

impl Cluster {
    pub async fn start(world: &Arc<World>, size: usize) -> Self {
        let mut replicas = Vec::new();
        for _ in 0..size {
            replicas.push(Replica::start(world).await);
        }
        Self { world: world.clone(), replicas: Arc::new(replicas.into()) }
    }

    pub fn any(&self) -> Replica {
        let replicas = self.replicas.lock();
        replicas[self.world.draw(0..replicas.len() as i64) as usize].clone()
    }

    async fn publish(self, steps: Range<usize>) {
        let world = &self.world;
        world.pause(0..STORM.as_millis()).await;
        let mut meddlers = JoinSet::new();
        let size = if is_batched(steps.start) { STEPS } else { 1 };
        for first in steps.step_by(size) {
            let heads: Vec<_> = (first..first + size).map(|number| self.head(number)).collect();
            // Some callers send the same request twice at once.
            let (ids, twin) = tokio::join!(biased; self.submit(first, &heads), async { if world.chance(10) { Some(self.submit(first, &heads).await) } else { None } });
            world.require(twin.is_none_or(|twin| twin == ids), first, "a repeat became a second transaction");
            for (intent, id) in (first..).zip(ids) {
                let is_kept = world.tables.lock().records.contains_key(&id);
                world.require(is_kept, intent, "G4: it was acknowledged before it was durable");
                meddlers.spawn(self.clone().meddle(intent, id));
                if world.has_edits {
                    meddlers.spawn(self.clone().edit(intent, id));
                }
                for number in (0..CHANGES).filter(|_| is_subject(intent)) {
                    meddlers.spawn(self.clone().change(intent, number));
                }
            }
            world.pause(0..400).await;
        }
        meddlers.join_all().await;
    }

    /// The changes of one subject come from callers that know nothing of each other.
    async fn change(self, subject: usize, number: usize) {
        let (world, lane) = (&self.world, lane(subject % ACCOUNTS.len()));
        world.pause(0..8000).await;
        let kind = if world.chance(25) { ChangeKind::Withdraw } else { ChangeKind::Amend };
        let needs_approval = world.has_approvals && world.chance(50);
        let intent = Intent {
            intent_id: change_id(subject, number),
            operation: if needs_approval { NEEDS_APPROVAL.into() } else { String::new() },
            provider: lane.provider,
            account: lane.account,
            change: Some(Change { kind, subject: subject.to_string() }),
            ..Intent::default()
        };
        let send_after = world.chance(20).then(|| world.now() + world.draw_span(1..10_000));
        let head = Head { intent, schedule: Schedule { send_after, send_before: None }, ..Head::default() };
        world.tables.lock().note_older_changes(subject, number);
        for id in self.submit(subject, &[head]).await {
            if world.chance(15) {
                world.pause(0..5000).await;
                let cancel = Observation::Cancel { by: String::new() };
                let _ = timeout(CALL_TIMEOUT, self.any().engine.intervene(id, &cancel, None)).await;
            }
            self.approve(id).await;
        }
    }

    /// In its own time, so that a later change is often approved first.
    async fn approve(&self, id: TxId) {
        let approval = Observation::Resolve {
            action: Action::Approve,
            by: Actor::operator("editor"),
            note: String::new(),
        };
        let is_awaiting = |tables: &Tables| {
            tables.records.get(&id).is_some_and(|record| record.transaction.awaits_approval())
        };
        while is_awaiting(&self.world.tables.lock()) {
            self.world.pause(0..8000).await;
            self.world.count("approvals");
            let _ = timeout(CALL_TIMEOUT, self.any().engine.intervene(id, &approval, None)).await;
        }
    }

    async fn meddle(self, intent: usize, id: TxId) {
        let (world, destiny) = (&self.world, self.world.holdings.lock()[intent].destiny);
        let observation = match destiny {
            Destiny::Cancelled => Observation::Cancel { by: String::new() },
            _ if world.chance(20) => {
                let authorities = [
                    Authority::AutoRetry,
                    Authority::Owner,
                    Authority::ByFilter { seen_at: world.now() },
                    Authority::ById,
                ];
                let by = Actor::new("", authorities[world.draw(0..4) as usize]);
                Observation::Resolve { action: Action::Retry, by, note: String::new() }
            }
            _ => return,
        };
        let longest = [20, 3000, 15_000][world.draw(0..3) as usize];
        world.pause(0..longest).await;
        let _ = timeout(CALL_TIMEOUT, self.any().engine.intervene(id, &observation, None)).await;
    }

    pub fn head(&self, number: usize) -> Head {
        let lane = lane(number % ACCOUNTS.len());
        let mut intent = Intent {
            intent_id: number.to_string(),
            provider: lane.provider,
            account: lane.account,
            ..Intent::default()
        };
        Head { schedule: arrange(&self.world, number, &mut intent), intent, ..Head::default() }
    }

    /// Tries until a replica answers.
    pub async fn submit(&self, first: usize, heads: &[Head]) -> Vec<TxId> {
        loop {
            let engine = self.any().engine;
            let check = |head: &Head, subject| checked(&engine, head, subject);
            let call = async {
                if let [head] = heads
                    && head.intent.prerequisites().is_empty()
                {
                    return Some(vec![engine.submit(check(head, None), ()).await.ok()?]);
                }
                let subject = match &heads[0].intent.change {
                    Some(change) => Some(engine.earlier("", &change.subject).await.ok()??),
                    None => None,
                };
                engine
                    .submit_all(
                        heads.iter().map(|head| check(head, subject.clone())).collect(),
                        Vec::new(),
                        (),
                    )
                    .await
                    .ok()
            };
            let answer = timeout(CALL_TIMEOUT, call).await;
            let is_whole = self.world.tables.lock().is_batch_whole(first);
            self.world.require(is_whole, first, "G8: a batch was recorded in part");
            if let Ok(Some(submitted)) = answer {
                if submitted.len() > 1 {
                    self.world.count("batches");
                }
                return submitted.into_iter().map(|mut submitted| submitted.watch.latest().id).collect();
            }
            self.world.pause(10..1000).await;
        }
    }

    async fn storm(&self) {
        let world = &self.world;
        while world.is_stormy() {
            world.pause(500..8000).await;
            let slot = world.draw(0..REPLICAS as i64) as usize;
            let victim = self.replicas.lock()[slot].clone();
            match world.draw(0..9) {
                0..3 => {
                    world.count("freezes");
                    victim.process.stop_until(world.now() + world.draw_span(100..3 * LEASE.as_millis()));
                    continue;
                }
                3 => {
                    world.count("ledger outages");
                    world.tables.lock().down_until =
                        world.now() + world.draw_span(100..2 * LEASE.as_millis());
                    continue;
                }
                4 => {
                    world.count("graceful stops");
                    let _ = timeout(3 * CALL_TIMEOUT, victim.engine.shut_down(CALL_TIMEOUT)).await;
                }
                5 => {
                    world.count("accounts replaced in a running replica");
                    let _ = timeout(CALL_TIMEOUT, victim.engine.reconfigure(victim.process.setup())).await;
                    continue;
                }
                _ => world.count("crashes"),
            }
            victim.process.stop_until(Time::NEVER);
            let successor = Replica::start(world).await;
            self.replicas.lock()[slot] = successor;
        }
    }
}

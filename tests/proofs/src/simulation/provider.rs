//! A provider that keeps its contract and no more, and the adapter that reaches it.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use async_trait::async_trait;
use pubtx_contract::{
    Adapter, Answer, Call, Class, Contract, Intent, Invalid, Json, Key, Miss, Prepared, Preview, ReadBack,
    Revisit, Scan, Search, Span, Subject, Time,
};

use super::changes::{Revisions, SimulatedChange, check_landing};
use super::replica::Process;
use super::steps::{OUTPUT, check_arrival, output_of};
use super::world::{ACCOUNTS, Drift, STORM};
use crate::Kind;
use crate::flaws::Flaw;

use crate::kinds::{Bounds, reading};

pub(super) const NAMESAKE: &str = "7";
const SECRET_LIFE: Span = Span::seconds(7);

/// What lies in store for one intent, beyond passing faults.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Destiny {
    Sound,
    /// From this request on.
    Refused(usize, Class),
    Mangled,
    NeverSaved,
    Cancelled,
    /// A silent limit on length takes the end of its text, and the marker with it.
    Cut,
    /// Where the caller chooses the name, someone else has made the same thing under it.
    Forestalled,
}
impl Destiny {
    pub fn is_intact(self) -> bool {
        !matches!(self, Self::Mangled | Self::Cut)
    }
}

/// All that the provider received and holds for one intent.
#[derive(Debug)]
pub(super) struct Holding {
    pub account: usize,
    pub destiny: Destiny,
    pub received: usize,
    pub key: Option<String>,
    pub resources: Vec<Resource>,
    pub was_read: bool,
    pub revisions: Revisions,
}

impl Holding {
    pub fn new(account: usize, destiny: Destiny) -> Self {
        Self {
            account,
            destiny,
            received: 0,
            key: None,
            resources: Vec::new(),
            was_read: false,
            revisions: Revisions::default(),
        }
    }
}

#[derive(Debug)]
pub(super) struct Resource {
    key: String,
    /// Its key, its name and its place in a list are this credential's alone.
    credential: u64,
    received_at: Time,
    pub stored_at: Time,
    listed_at: Time,
}

pub(super) struct SimulatedAdapter {
    pub process: Arc<Process>,
    pub account: usize,
    pub id: &'static str,
}

#[derive(Clone)]
struct SimulatedRequest {
    process: Arc<Process>,
    intent: usize,
    input: Option<String>,
    account_id: &'static str,
    needs_token: bool,
    kind: Kind,
    bounds: Bounds,
    contract: Contract,
}

impl Adapter for SimulatedAdapter {
    fn prepare(&self, intent: &Intent, key: Key, _: Json) -> Result<Box<dyn Prepared>, Invalid> {
        let (kind, bounds, change) = ACCOUNTS[self.account];
        let rotations = if change == Drift::Secret {
            self.process.world.age().min(STORM).as_millis() / SECRET_LIFE.as_millis()
        } else {
            0
        };
        let input = intent.params.get(OUTPUT).cloned();
        let intent =
            intent.intent_id.parse().map_err(|_| Invalid::new("publish_intent_id", "is not a number"))?;
        Ok(Box::new(SimulatedRequest {
            process: self.process.clone(),
            intent,
            input,
            account_id: self.id,
            needs_token: change == Drift::Token,
            kind,
            bounds,
            contract: Contract {
                credential: rotations.unsigned_abs(),
                ..kind.contract(bounds, &key.base32(8), 0, None)
            },
        }))
    }

    fn revisit(&self, subject: &Subject, revisit: Revisit) -> Result<Box<dyn Prepared>, Invalid> {
        let (Revisit::Change { kind, key, .. }, Ok(subject)) = (revisit, subject.intent.intent_id.parse())
        else {
            return Err(Invalid::new("amends", "is not a change of a number"));
        };
        let contract = Kind::change_contract(ACCOUNTS[self.account].1, &key.base32(8));
        Ok(Box::new(SimulatedChange { process: self.process.clone(), subject, kind, contract }))
    }

    fn outputs_of(&self, _: &str) -> Vec<String> {
        vec![OUTPUT.into()]
    }
}

impl SimulatedRequest {
    fn holding<T>(&self, use_it: impl FnOnce(&mut Holding) -> T) -> T {
        use_it(&mut self.process.world.holdings.lock()[self.intent])
    }

    /// Checks G5 to G8 at the moment that a request arrives.
    fn receive(&self) -> (usize, Destiny) {
        let (world, key) = (&self.process.world, &self.contract.terms.key);
        let (received, destiny, is_same_key) = self.holding(|holding| {
            holding.received += 1;
            (holding.received, holding.destiny, holding.key.get_or_insert_with(|| key.clone()) == key)
        });
        let tables = world.tables.lock();
        let record = tables.record_of(&self.intent.to_string());
        let is_recorded = record.is_some_and(|record| record.transaction.sends_used() as usize >= received);
        world.require(
            is_recorded || world.has_failed_over.load(Ordering::Relaxed),
            self.intent,
            "G5: a request arrived before its attempt was durable",
        );
        world.require(is_same_key, self.intent, "G6: the key changed");
        let is_own = record.is_none_or(|record| record.head.account_id == self.account_id);
        world.require(is_own, self.intent, "G6: it was sent as another account");
        check_arrival(world, &tables, self.intent, self.input.as_deref());
        (received, destiny)
    }

    fn commit(&self, received_at: Time) -> Answer {
        let (world, key) = (&self.process.world, &self.contract.terms.key);
        let (now, lag) = (world.now(), [Span::ZERO, self.bounds.lag][world.draw(0..2) as usize]);
        check_landing(world, self.intent, None);
        let credential = self.contract.credential;
        let is_replay = |first: &Resource| {
            let is_seen = self.kind != Kind::RacyKey || first.stored_at < received_at;
            self.kind.has_key()
                && (&first.key, first.credential) == (key, credential)
                && is_seen
                && now < first.received_at + self.bounds.window
        };
        self.holding(|Holding { resources, destiny, .. }| {
            if *destiny == Destiny::Forestalled
                || self.kind.has_name() && resources.iter().any(|first| first.credential == credential)
            {
                return Answer { class: Class::Exists, status: 409, ..Answer::default() };
            }
            let id = resources.iter().position(is_replay).unwrap_or_else(|| {
                resources.push(Resource {
                    key: key.clone(),
                    credential,
                    received_at,
                    stored_at: now,
                    listed_at: now + lag,
                });
                resources.len() - 1
            });
            Answer {
                class: Class::Accepted,
                status: 201,
                resource_id: Some(id.to_string()),
                ..Answer::default()
            }
        })
    }

    async fn exchange(&self, time_left: Span) -> Answer {
        let (world, (received, destiny)) = (&self.process.world, self.receive());
        let (received_at, unknown) = (world.now(), Answer::default());
        let patience = if world.chance(50) { time_left } else { world.draw_span(0..=50).min(time_left) };
        let (answer, wait) = match (destiny, world.chance(world.provider_faults).then(|| world.draw(0..7))) {
            (Destiny::Refused(from, class), _) if received >= from => {
                (Answer { class, status: 400, ..unknown }, Span::ZERO)
            }
            (Destiny::NeverSaved, _) => (
                Answer { class: Class::Accepted, status: 201, resource_id: Some("9".into()), ..unknown },
                Span::ZERO,
            ),
            (_, None) => (self.commit(received_at), world.draw_span(0..=300).min(time_left)),
            (_, Some(0 | 1)) => (unknown, patience),
            (_, Some(2 | 3)) => {
                self.commit(received_at);
                (unknown, patience)
            }
            (_, Some(4 | 5)) => {
                // Half of the late commits land at the last moment that the contract allows.
                let (request, latest) = (self.clone(), patience + self.bounds.settle - Span::TICK);
                let delay = if world.chance(50) { latest } else { world.draw_span(1..=latest.as_millis()) };
                world.count("late commits");
                tokio::spawn(async move {
                    request.process.world.sleep(delay).await;
                    request.commit(received_at);
                });
                (unknown, patience)
            }
            (_, Some(_)) => (
                Answer {
                    class: Class::Throttled,
                    status: 429,
                    is_rate_limit: true,
                    retry_after: Some(world.draw_span(0..1500)),
                    ..unknown
                },
                Span::ZERO,
            ),
        };
        world.sleep(wait).await;
        answer
    }

    /// One read, which may fail. What it shows is as of its start.
    async fn read<T>(
        &self,
        call: &dyn Call,
        look: impl FnOnce(&mut Holding, Time) -> T,
    ) -> (Time, Result<T, Miss>) {
        let world = &self.process.world;
        call.await_rate_limit().await;
        self.process.running().await;
        let (began, fails) = (call.now(), world.chance(world.provider_faults));
        let sight = if fails {
            Err(Miss { outage: true, ..Miss::new("failed") })
        } else {
            Ok(self.holding(|holding| look(holding, world.now())))
        };
        let longest = if world.chance(10) { 4000 } else { 100 };
        world.pause(1..longest).await;
        self.process.running().await;
        (began, sight)
    }
}

#[async_trait]
impl Prepared for SimulatedRequest {
    fn contract(&self) -> &Contract {
        &self.contract
    }

    fn preview(&self) -> Preview {
        Preview::default()
    }

    async fn create(&self, deadline: Instant, call: &dyn Call) -> Answer {
        if self.needs_token && !self.process.authorize(self.intent, deadline, call).await {
            return Answer::silent(Class::NotSent, "");
        }
        let time_left = self.process.time_until(deadline).await;
        if time_left == Span::ZERO || self.process.world.chance(self.process.world.provider_faults / 8) {
            return Answer::silent(Class::NotSent, "");
        }
        let answer = self.exchange(time_left).await;
        self.process.running().await;
        answer
    }

    async fn read_back(&self, resource_id: &str, call: &dyn Call) -> ReadBack {
        let read = |holding: &mut Holding, _| {
            resource_id.parse().ok().filter(|id: &usize| *id < holding.resources.len())?;
            holding.was_read = true;
            let mut result = reading(holding.destiny.is_intact());
            if let ReadBack::Read(reading) = &mut result {
                reading.outputs.extend([output_of(self.intent)]);
            }
            Some(result)
        };
        self.read(call, read)
            .await
            .1
            .and_then(|found| found.ok_or(Miss::new("404")))
            .unwrap_or_else(ReadBack::Unavailable)
    }

    async fn look_up(&self, search: Search, call: &dyn Call) -> Scan {
        let (world, credential) = (&self.process.world, self.contract.credential);
        let flaw = world
            .chance(world.provider_faults)
            .then(|| Flaw::ALL[world.draw(0..Flaw::ALL.len() as i64) as usize]);
        let flaw = flaw.filter(|flaw| !self.kind.has_name() || *flaw == Flaw::Cached);
        let list = |holding: &mut Holding, now| {
            let mut scan = Scan {
                namesake: (holding.destiny == Destiny::Forestalled).then(|| NAMESAKE.into()),
                is_namesake_anyones: self.kind == Kind::BareName,
                ..Scan::default()
            };
            for (id, resource) in holding.resources.iter().enumerate() {
                if resource.listed_at > now || resource.credential != credential {
                    continue;
                }
                if let Some(flaw) = flaw {
                    world.count("resources hidden by a flawed list");
                    scan.list = flaw
                        .traces(self.kind, &search, now, resource.stored_at, resource.listed_at - Span::TICK)
                        .into();
                } else if self.kind.has_callers_name() {
                    *if holding.destiny.is_intact() { &mut scan.namesake } else { &mut scan.name_taken_by } =
                        Some(id.to_string());
                } else if holding.destiny != Destiny::Cut {
                    scan.ours.extend((resource.key == self.contract.terms.key).then(|| id.to_string()));
                } else if self.kind == Kind::UniqueName {
                    scan.name_taken_by = Some(id.to_string());
                } else {
                    world.count("look-alikes listed");
                    scan.look_alikes.push(id.to_string());
                }
            }
            scan
        };
        match self.read(call, list).await {
            (began, Ok(scan)) => Scan { began, credential, ..scan },
            (began, Err(miss)) => Scan::failed(began, miss),
        }
    }
}

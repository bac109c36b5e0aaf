//! Seeded simulation of G10: three replicas need one account's access token, while they crash and freeze at any
//! step, the ledger loses calls and answers, and the provider loses answers. It runs the engine's own request.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use pubtx_contract::{AccessToken, NoToken, Refreshed, Refresher, Span, Time};
use pubtx_engine::{GrantStore, LaneId, TokenRequest, Unavailable};
use pubtx_machine::{Grant, GrantStep};
use tokio::time::{Instant, sleep, timeout};

/// Refresh tokens are numbered as they are issued, and this is the first.
const SECRET: &str = "0";
const TIMEOUT: Span = Span::seconds(2);
const GRACE: Span = Span::seconds(6);
const LIFE: Span = Span::seconds(3);
const STORM: Span = Span::seconds(120);

/// How often each thing happened.
pub type Counts = BTreeMap<&'static str, u64>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Provider {
    /// A spent token ends the grant.
    Strict,
    /// A spent token is refused, and its successor still works.
    Refusing,
    /// A spent token is taken again.
    Lenient,
    NeverRotates,
}

struct State {
    random: fastrand::Rng,
    row: (i64, Grant),
    down_until: Time,
    ever_stored: BTreeSet<String>,
    latest_token: u64,
    is_revoked: bool,
    /// Each spent token's latest answer is with this process, or with none if the network lost it.
    answers: BTreeMap<u64, Option<usize>>,
    /// The end of the refresh that is under way.
    busy_until: Time,
    /// Of each process: until when it is stopped, and whether that was ever too long for it to keep an answer.
    stops: Vec<(Time, bool)>,
    counts: Counts,
    broken: Option<&'static str>,
}

struct World {
    began: Instant,
    provider: Provider,
    /// In thousandths, of steps: those that are lethal to an answer, and all others.
    lethal_faults: u32,
    mild_faults: u32,
    state: Mutex<State>,
}

impl World {
    fn now(&self) -> Time {
        Time::EPOCH + self.began.elapsed().into()
    }

    /// Counts it, if it happens.
    fn befalls(&self, thousandths: u32, event: &'static str) -> bool {
        let mut state = self.state.lock();
        let befalls = self.now() < Time::EPOCH + STORM && state.random.u32(..1000) < thousandths;
        *state.counts.entry(event).or_default() += u64::from(befalls);
        befalls
    }

    fn draw(&self, most: Span) -> Span {
        Span::millis(self.state.lock().random.i64(0..=most.as_millis()))
    }
}

impl State {
    fn require(&mut self, holds: bool, broken: &'static str) {
        self.broken = self.broken.or((!holds).then_some(broken));
    }

    fn replace(&mut self, version: i64, grant: &Grant) -> bool {
        if version != self.row.0 {
            return false;
        }
        self.require(
            number(grant.refresh_token(SECRET)) >= number(self.row.1.refresh_token(SECRET)),
            "a stored successor was lost",
        );
        if let GrantStep::Use { token, .. } = grant.next(Time::EPOCH, None) {
            self.ever_stored.insert(token.to_owned());
        }
        self.row = (version + 1, grant.clone());
        true
    }

    fn present(&mut self, provider: Provider, token: u64, by: Option<usize>) -> Refreshed {
        if let Some(holder) = self.answers.get(&token).copied() {
            *self.counts.entry("spent tokens presented after a lost answer").or_default() += 1;
            self.require(
                holder.is_none_or(|holder| self.stops[holder].1),
                "a spent token was presented, though its answer had come",
            );
            self.is_revoked |= provider == Provider::Strict;
            if provider != Provider::Lenient {
                return Refreshed::Revoked("spent".into());
            }
        }
        if self.is_revoked {
            return Refreshed::Revoked("revoked".into());
        }
        self.latest_token += 1;
        *self.counts.entry("refreshes").or_default() += 1;
        let successor = (provider != Provider::NeverRotates).then(|| self.latest_token.to_string());
        self.answers.extend(successor.as_ref().map(|_| (token, by)));
        Refreshed::Granted {
            access: Some(format!("access {}", self.latest_token)),
            life: Some(LIFE),
            successor,
        }
    }
}

fn number(token: &str) -> u64 {
    token.parse().unwrap_or(0)
}

struct Process {
    world: Arc<World>,
    index: usize,
}

impl Process {
    fn start(world: &Arc<World>) -> Arc<Self> {
        let stops = &mut world.state.lock().stops;
        stops.push((Time::EPOCH, false));
        Arc::new(Self { world: world.clone(), index: stops.len() - 1 })
    }

    fn stopped_until(&self) -> Time {
        self.world.state.lock().stops[self.index].0
    }

    /// Between any two steps it may freeze, or crash and never return.
    async fn step(&self) {
        let world = &self.world;
        let stop = match () {
            () if world.befalls(world.lethal_faults, "crashes") => Some((Time::NEVER, true)),
            () if world.befalls(world.lethal_faults, "long freezes") => {
                Some((world.now() + GRACE + world.draw(GRACE * 2), true))
            }
            () if world.befalls(world.mild_faults / 10, "short freezes") => {
                Some((world.now() + world.draw(GRACE / 6), false))
            }
            () => None,
        };
        if let Some((until, is_lethal)) = stop {
            let own = &mut world.state.lock().stops[self.index];
            *own = (own.0.max(until), own.1 || is_lethal);
        }
        sleep(world.draw(Span::millis(5)).to_std()).await;
        while self.stopped_until() > world.now() {
            if self.stopped_until() == Time::NEVER {
                std::future::pending::<()>().await;
            }
            sleep((self.stopped_until() - world.now()).to_std()).await;
        }
    }

    async fn call<T>(&self, effect: impl FnOnce(&mut State) -> T + Send) -> Result<T, Unavailable> {
        let world = &self.world;
        self.step().await;
        if world.befalls(world.mild_faults / 20, "ledger outages") {
            let until = world.now() + world.draw(GRACE * 3);
            world.state.lock().down_until = until;
        }
        let is_down = world.state.lock().down_until > world.now();
        let outcome = (!is_down && !world.befalls(world.mild_faults, "ledger calls lost"))
            .then(|| effect(&mut world.state.lock()));
        self.step().await;
        outcome
            .filter(|_| !world.befalls(world.mild_faults, "ledger answers lost"))
            .ok_or(Unavailable("lost".into()))
    }

    async fn need(self: &Arc<Self>, refused: Option<String>) -> Result<AccessToken, NoToken> {
        let (world, claim) = (self.world.clone(), self.world.state.lock().random.u64(1..));
        let request = TokenRequest {
            is_alone: false,
            account: LaneId::default(),
            store: self.clone(),
            refresher: self.clone(),
            secret: SECRET.into(),
            refused,
            claim,
            now: Box::new(move || world.now()),
            timeout: TIMEOUT,
            grace: GRACE,
            draining: Default::default(),
        };
        let access = request.run().await?;
        let mut state = self.world.state.lock();
        let was_stored = state.ever_stored.contains(&access.token);
        state.require(was_stored, "an access token was used before it was durable");
        Ok(access)
    }
}

#[async_trait]
impl GrantStore for Process {
    async fn load(&self) -> Result<(i64, Option<Grant>), Unavailable> {
        self.call(|state| (state.row.0, Some(state.row.1.clone()))).await
    }

    async fn replace(&self, version: i64, grant: &Grant) -> Result<bool, Unavailable> {
        if self.world.befalls(self.world.mild_faults / 2, "writes that landed after their caller gave up") {
            let (world, grant) = (self.world.clone(), grant.clone());
            tokio::spawn(async move {
                sleep(world.draw(TIMEOUT).to_std()).await;
                world.state.lock().replace(version, &grant);
            });
            return Err(Unavailable("no answer".into()));
        }
        self.call(|state| state.replace(version, grant)).await
    }
}

#[async_trait]
impl Refresher for Process {
    async fn refresh(&self, token: &str, deadline: std::time::Instant) -> Refreshed {
        let (world, silence) = (&self.world, Refreshed::Unknown("no answer".into()));
        self.step().await;
        let left = Span::from(deadline.saturating_duration_since(Instant::now().into_std()));
        if left == Span::ZERO || world.befalls(world.mild_faults, "refreshes answered with 503") {
            return silence;
        }
        let (latency, is_lost) =
            (world.draw(left), world.befalls(20 * world.lethal_faults, "refresh answers lost"));
        let answer = {
            let mut state = world.state.lock();
            let was_free = std::mem::replace(&mut state.busy_until, world.now() + latency) <= world.now();
            state.require(was_free, "two replicas refreshed at once");
            state.present(world.provider, number(token), (!is_lost).then_some(self.index))
        };
        sleep(latency.to_std()).await;
        self.step().await;
        if is_lost { silence } else { answer }
    }
}

/// One replica's needs, from one process after another.
async fn serve(world: Arc<World>) {
    let (mut process, mut latest) = (Process::start(&world), None);
    while world.now() < Time::EPOCH + STORM {
        if process.stopped_until() == Time::NEVER {
            process = Process::start(&world);
        }
        let (own, refused) = (process.clone(), latest.take().filter(|_| world.befalls(300, "401s")));
        // Its caller gives up, and the request goes on.
        let request = timeout(TIMEOUT.to_std(), tokio::spawn(async move { own.need(refused).await }));
        latest = request.await.ok().and_then(|joined| Some(joined.ok()?.ok()?.token));
        sleep(world.draw(LIFE / 2).to_std()).await;
    }
}

/// One world for each seed. Fails with what was broken.
pub fn run_all(seeds: std::ops::Range<u64>) -> Result<Counts, String> {
    let mut total = Counts::new();
    for seed in seeds {
        run(seed)?.into_iter().for_each(|(event, count)| *total.entry(event).or_default() += count);
    }
    Ok(total)
}

fn run(seed: u64) -> Result<Counts, String> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.map_err(|error| error.to_string())?.block_on(async {
        let mut random = fastrand::Rng::with_seed(seed);
        let world = Arc::new(World {
            began: Instant::now(),
            provider: [Provider::Strict, Provider::Refusing, Provider::Lenient, Provider::NeverRotates]
                [random.usize(..4)],
            lethal_faults: random.u32(..4),
            mild_faults: random.u32(..60),
            state: Mutex::new(State {
                random,
                row: Default::default(),
                down_until: Time::EPOCH,
                ever_stored: BTreeSet::new(),
                latest_token: 0,
                is_revoked: false,
                answers: BTreeMap::new(),
                busy_until: Time::EPOCH,
                stops: Vec::new(),
                counts: Counts::new(),
                broken: None,
            }),
        });
        tokio::join!(biased; serve(world.clone()), serve(world.clone()), serve(world.clone()));
        sleep(Duration::from_secs(120)).await;

        let last = Process::start(&world).need(None).await;
        let mut state = world.state.lock();
        let may_be_lost = state.counts.contains_key("spent tokens presented after a lost answer")
            && world.provider != Provider::Lenient;
        state.require(
            last.is_ok() || (may_be_lost && matches!(last, Err(NoToken::Revoked(_)))),
            "the grant was lost with no answer lost",
        );
        state.broken.map_or(Ok(state.counts.clone()), |broken| Err(format!("seed {seed}: G10: {broken}")))
    })
}

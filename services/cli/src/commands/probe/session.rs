//! The probe's requests, and its account of what they left behind.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use anyhow::Context;
use async_trait::async_trait;
use pubtx_contract::{
    Answer, Call, Class, Exchange, Intent, Json, Millis, Polled, Prepared, ReadBack, Scan, Search, Unmetered,
    duration,
};
use pubtx_engine::Account;
use pubtx_http::Outline;
use tokio::time::sleep;

pub const PAUSE: Duration = Duration::from_millis(100);
/// For a throttle, a poll or a read-back.
const TRIES: u32 = 8;
const LONGEST_THROTTLE: Millis = 90_000;

pub struct Session {
    pub outline: Outline,
    account: Account,
    params: BTreeMap<String, String>,
    template: String,
    began: Millis,
    run: String,
    count: Cell<u32>,
    /// By name: the ids that were seen, or none if a create may have left one unseen.
    created: RefCell<BTreeMap<String, Vec<String>>>,
}

/// One intent.
pub struct Sample {
    pub prepared: Box<dyn Prepared>,
    name: String,
}

impl Session {
    pub fn new(
        account: Account,
        outline: Outline,
        params: BTreeMap<String, String>,
        template: String,
    ) -> Self {
        let run = format!("pubtx-probe-{:08x}", fastrand::u32(..));
        Self {
            outline,
            account,
            params,
            template,
            began: Unmetered.now(),
            run,
            count: Cell::new(0),
            created: RefCell::default(),
        }
    }

    pub fn fresh(&self, text: &str) -> anyhow::Result<Sample> {
        self.sample(format!("{}-{:04}", self.run, self.count.replace(self.count.get() + 1)), text)
    }

    /// Another text under the same key, which pubtx itself never sends.
    pub fn altered(&self, original: &Sample, text: &str) -> anyhow::Result<Sample> {
        self.sample(original.name.clone(), text)
    }

    fn sample(&self, name: String, text: &str) -> anyhow::Result<Sample> {
        let quoted = Json::String(format!("{name}: {text}")).canonical();
        let payload = self.template.replace("$NAME", &name).replace("$TEXT", &quoted[1..quoted.len() - 1]);
        let payload = Json::parse(&payload).map_err(|error| anyhow::anyhow!("the payload {error}"))?;
        let intent = Intent {
            intent_id: name.clone(),
            operation: self.outline.name.clone(),
            params: self.params.clone(),
            ..Intent::default()
        };
        let prepared = self
            .account
            .adapter
            .prepare(&intent, intent.key(), payload)
            .context("the request cannot be built")?;
        Ok(Sample { prepared, name })
    }

    /// One create, waiting out throttles and polls.
    pub async fn create(&self, sample: &Sample) -> Answer {
        let mut answer = Answer::default();
        for _ in 0..TRIES {
            answer = self.create_within(sample, duration(self.outline.timeout.0)).await;
            if answer.class != Class::Throttled {
                break;
            }
            sleep(duration(answer.retry_after.unwrap_or(1000).min(LONGEST_THROTTLE))).await;
        }
        for tries in 0..TRIES {
            let Some(handle) = answer.handle.as_ref().filter(|_| answer.resource_id.is_none()) else { break };
            match sample.prepared.poll(handle, &Unmetered).await {
                Polled::Done { resource_id } => answer.resource_id = Some(resource_id),
                Polled::Failed => break,
                Polled::Pending(_) => sleep(PAUSE * (1 << tries)).await,
            }
        }
        self.note(sample, answer.resource_id.as_slice(), false);
        answer
    }

    pub async fn create_within(&self, sample: &Sample, time: Duration) -> Answer {
        let answer = sample.prepared.create(Instant::now() + time, &Unmetered).await;
        let may_exist = matches!(answer.class, Class::Accepted | Class::Unknown | Class::ReplayedError);
        self.note(sample, answer.resource_id.as_slice(), may_exist);
        answer
    }

    pub async fn read_back(&self, sample: &Sample, id: &str) -> ReadBack {
        let mut result = sample.prepared.read_back(id, &Unmetered).await;
        for tries in 0..TRIES / 2 {
            if matches!(result, ReadBack::Unavailable(_)) {
                sleep(PAUSE * (2 << tries)).await;
                result = sample.prepared.read_back(id, &Unmetered).await;
            }
        }
        result
    }

    /// A scan that begins now, and how many requests it took.
    pub async fn look_up(&self, sample: &Sample) -> (Scan, u32) {
        let counter = Counter::default();
        sleep(Duration::from_millis(1)).await;
        let scan = sample
            .prepared
            .look_up(Search { since: self.began, not_before: Unmetered.now() }, &counter)
            .await;
        self.note(sample, &scan.ours, false);
        (scan, counter.0.into_inner())
    }

    fn note(&self, sample: &Sample, ids: &[String], may_exist: bool) {
        if may_exist || !ids.is_empty() {
            let mut created = self.created.borrow_mut();
            let seen = created.entry(sample.name.clone()).or_default();
            seen.extend(ids.iter().cloned());
            seen.sort();
            seen.dedup();
        }
    }

    pub fn left_behind(&self) -> Vec<String> {
        let entries = |(name, ids): (&String, &Vec<String>)| {
            if ids.is_empty() { vec![format!("perhaps one with the text {name}")] } else { ids.clone() }
        };
        self.created.borrow().iter().flat_map(entries).collect()
    }
}

#[derive(Default)]
struct Counter(AtomicU32);

#[async_trait]
impl Call for Counter {
    fn now(&self) -> Millis {
        Unmetered.now()
    }

    async fn turn(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    fn exchanged(&self, _: Exchange<'_>) {}
}

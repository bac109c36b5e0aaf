//! The probe's requests, and its account of what they left behind.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Context;
use data_encoding::BASE64;
use pubtx_contract::{
    Answer, Backoff, Call, Class, Identified, Intent, Json, Polled, Prepared, ReadBack, Scan, Search,
    SecretOwner, Span, Time, Unmetered,
};
use pubtx_engine::Account;
use pubtx_http::Outline;
use pubtx_machine::doubt_about;
use tokio::time::sleep;

use super::caller::Caller;

pub const PAUSE: Duration = Duration::from_millis(100);
/// For a throttle, a poll or a read-back.
const TRIES: u32 = 8;
const LONGEST_THROTTLE: Span = Span::seconds(90);
const BETWEEN_TRIES: Backoff = Backoff { first: Span::millis(100), longest: Span::seconds(15) };

pub struct Session {
    pub outline: Outline,
    account: Account,
    params: BTreeMap<String, String>,
    template: String,
    caller: Caller,
    began: Time,
    run: String,
    count: Cell<u32>,
    /// By name: the ids that were seen, or none if a create may have left one unseen.
    created: RefCell<BTreeMap<String, Vec<String>>>,
    /// By name: the text of each create that was accepted.
    accepted: RefCell<BTreeMap<String, String>>,
}

/// One intent.
pub struct Sample {
    pub prepared: Box<dyn Prepared>,
    name: String,
    text: String,
}

impl Session {
    pub fn new(
        account: Account,
        outline: Outline,
        params: BTreeMap<String, String>,
        template: String,
        caller: Caller,
    ) -> Self {
        let run = format!("pubtx-probe-{:08x}", fastrand::u32(..));
        Self {
            outline,
            account,
            params,
            template,
            caller,
            began: Unmetered.now(),
            run,
            count: Cell::new(0),
            created: RefCell::default(),
            accepted: RefCell::default(),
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
        let payload = self
            .template
            .replace("$NAME", &name)
            .replace("$BASE64", &BASE64.encode(format!("{name}: {text}").as_bytes()))
            .replace("$TEXT", &quoted[1..quoted.len() - 1]);
        let payload = Json::parse(&payload).map_err(|error| anyhow::anyhow!("the payload {error}"))?;
        let intent = Intent {
            intent_id: name.clone(),
            operation: self.outline.name.clone(),
            params: self
                .params
                .iter()
                .map(|(param, value)| {
                    (
                        param.clone(),
                        value.replace("$NAME", if self.outline.has_unique_name { &name } else { &self.run }),
                    )
                })
                .collect(),
            files: self.caller.named_for(&name),
            ..Intent::default()
        };
        let prepared = self
            .account
            .adapter
            .prepare(&intent, intent.key(), payload)
            .context("the request cannot be built")?;
        Ok(Sample { prepared, name, text: text.to_owned() })
    }

    /// One create, waiting out throttles and polls.
    pub async fn create(&self, sample: &Sample) -> Answer {
        let mut answer = Answer::default();
        for _ in 0..TRIES {
            answer = self.create_within(sample, self.outline.timeout.to_std()).await;
            if answer.class != Class::Throttled {
                break;
            }
            sleep(answer.retry_after.unwrap_or(Span::seconds(1)).min(LONGEST_THROTTLE).to_std()).await;
        }
        for tries in 0..TRIES {
            let Some(handle) = answer.handle.as_ref().filter(|_| answer.resource_id.is_none()) else { break };
            match sample.prepared.poll(handle, &self.caller).await {
                Polled::Done { resource_id } => answer.resource_id = Some(resource_id),
                Polled::Failed => break,
                Polled::Pending(_) => sleep(BETWEEN_TRIES.after(tries + 1).to_std()).await,
            }
        }
        self.note(sample, answer.resource_id.as_slice(), false);
        if answer.class == Class::Accepted {
            self.accepted.borrow_mut().entry(sample.name.clone()).or_insert_with(|| sample.text.clone());
        }
        answer
    }

    pub async fn create_within(&self, sample: &Sample, time: Duration) -> Answer {
        let answer = sample.prepared.create(Instant::now() + time, &self.caller).await;
        let may_exist = matches!(answer.class, Class::Accepted | Class::Unknown | Class::ReplayedError);
        self.note(sample, answer.resource_id.as_slice(), may_exist);
        answer
    }

    pub async fn read_back(&self, sample: &Sample, id: &str) -> ReadBack {
        let mut result = sample.prepared.read_back(id, &self.caller).await;
        for tries in 0..TRIES / 2 {
            if matches!(result, ReadBack::Unavailable(_)) {
                sleep(BETWEEN_TRIES.after(tries + 2).to_std()).await;
                result = sample.prepared.read_back(id, &self.caller).await;
            }
        }
        result
    }

    /// Whose the provider says that the secret is, if the profile can ask; and whose it should be.
    pub async fn identify(&self, sample: &Sample) -> Option<(Identified, &str)> {
        if sample.prepared.contract().secret_owner == SecretOwner::Assumed {
            return None;
        }
        Some((sample.prepared.identify(&self.caller).await, &self.account.account_id))
    }

    /// Why a scan that found nothing would not count as proof of that.
    pub fn doubt_about(&self, scan: &Scan) -> Option<String> {
        doubt_about(scan, self.began, scan.began)
    }

    /// Every sample that a create has been accepted for, oldest first.
    pub fn accepted(&self) -> anyhow::Result<Vec<Sample>> {
        self.accepted.borrow().iter().map(|(name, text)| self.sample(name.clone(), text)).collect()
    }

    /// A scan that begins now.
    pub async fn look_up(&self, sample: &Sample) -> Scan {
        sleep(Duration::from_millis(1)).await;
        self.look_up_from(Unmetered.now(), sample).await
    }

    /// A scan that began no earlier than `not_before`, which several samples can share.
    pub async fn look_up_from(&self, not_before: Time, sample: &Sample) -> Scan {
        let mut scan = sample
            .prepared
            .look_up(
                Search {
                    since: self.began,
                    not_before,
                    decisive_from: Some(Time::EPOCH),
                    counts_copies: false,
                },
                &self.caller,
            )
            .await;
        // A resource of the same name counts as ours, since the probe has just tried to create it.
        scan.ours.extend(scan.namesake.clone());
        self.caller.narrate(&|| match (&scan.ours[..], self.doubt_about(&scan)) {
            ([], None) => "lookup: nothing of ours is listed".into(),
            ([], Some(doubt)) => format!("lookup: inconclusive: {doubt}"),
            (ids, _) => format!("lookup: found {}", ids.join(", ")),
        });
        self.note(sample, &scan.ours, false);
        scan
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

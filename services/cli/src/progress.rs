//! What a command that waits says meanwhile. It goes to standard error, so that what a script reads is the outcome alone.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use pubtx_client::Outcome;
use pubtx_proto as pb;
use pubtx_words as words;

use crate::output::{remark, safe};
use crate::show::Removed;
use crate::terminal;

/// After this long with no news, a wait needs its reason.
const STALL: Duration = Duration::from_secs(5);

pub struct Progress {
    names_each: bool,
    /// Many are counted, and a few are shown one by one.
    bar: Option<ProgressBar>,
    /// By transaction id: how each stood when it was last seen.
    seen: HashMap<String, (pb::State, pb::Reason)>,
    news_at: Instant,
    causes: BTreeSet<String>,
}

/// For [`Client::telling`](pubtx_client::Client::telling).
pub fn hear(failure: Option<&tonic::Status>) {
    static IS_SILENT: AtomicBool = AtomicBool::new(false);
    match (IS_SILENT.swap(failure.is_some(), Ordering::Relaxed), failure) {
        (false, Some(status)) if pubtx_client::error_reason(status).is_some() => {
            remark!("Waiting for pubtx: {}.", safe(status.message()))
        }
        (false, Some(_)) => {
            remark!("Waiting for pubtx, which does not answer. What it has recorded goes on once it is back.")
        }
        (true, None) => remark!("pubtx answers again."),
        _ => {}
    }
}

/// What the provider has done to its latest attempt, unless it has accepted that.
fn setback(one: &pb::Transaction) -> Option<String> {
    let attempt = one.attempts.iter().rev().find(|attempt| attempt.end_time.is_some())?;
    let what = if attempt.http_status == 0 {
        attempt.detail.clone()
    } else {
        format!("HTTP {}", attempt.http_status)
    };
    let then = match attempt.retry_class() {
        pb::RetryClass::Accepted => return None,
        _ if one.state() == pb::State::Verifying => return None,
        pb::RetryClass::NotSent | pb::RetryClass::Throttled => "it is sent again after a pause",
        _ => "pubtx is finding out whether it took effect",
    };
    Some(format!("{what}; {then}"))
}

impl Progress {
    pub fn of_steps(names_each: bool) -> Self {
        Self { names_each, bar: None, seen: HashMap::new(), news_at: Instant::now(), causes: BTreeSet::new() }
    }

    pub fn counting(label: &str, total: usize) -> Self {
        Self { bar: Some(terminal::progress(label, total as u64)), ..Self::of_steps(false) }
    }

    pub fn show(&mut self, outcomes: &[Outcome]) {
        let removed = Removed::among(outcomes.iter().map(Outcome::transaction));
        for one in outcomes.iter().map(Outcome::transaction) {
            let before = self.seen.insert(one.publish_transaction_id.clone(), (one.state(), one.reason()));
            if before == Some((one.state(), one.reason())) {
                continue;
            }
            self.news_at = Instant::now();
            if self.names_each {
                remark!("{}: {}", safe(&one.publish_intent_id), words::standing(&removed.shown(one.clone())));
            }
            let was_active = before.is_none_or(|(state, _)| state <= pb::State::Verifying);
            if let Some(bar) = self.bar.as_ref().filter(|_| was_active && one.phase() != pb::Phase::Active) {
                bar.inc(1);
            }
        }
        self.show_causes(outcomes);
    }

    /// A line for each cause of waiting that is new.
    fn show_causes(&mut self, outcomes: &[Outcome]) {
        let (mut causes, is_stalled) = (BTreeMap::<_, Vec<_>>::new(), self.news_at.elapsed() > STALL);
        let is_waiting = |one: &&pb::Transaction| {
            one.phase() == pb::Phase::Active && one.reason() != pb::Reason::WaitingForPrerequisite
        };
        for one in outcomes.iter().map(Outcome::transaction).filter(is_waiting) {
            let stall = || match one.reason() {
                pb::Reason::Scheduled => "its time has not come".to_owned(),
                _ if one.state() == pb::State::Pending => {
                    one.next_step.trim_start_matches("Wait: ").to_owned()
                }
                _ => one.explanation.clone(),
            };
            if let Some(cause) = setback(one).or_else(|| is_stalled.then(stall)) {
                causes
                    .entry(format!("{}/{}: {cause}", one.provider, one.target_account))
                    .or_default()
                    .push(&one.publish_intent_id);
            }
        }
        for (cause, names) in causes.iter().filter(|(cause, _)| !self.causes.contains(*cause)) {
            let others =
                if names.len() > 1 { format!(" and {} more", names.len() - 1) } else { String::new() };
            let tell = || remark!("Waiting for {}{others} at {}", safe(names[0]), safe(cause));
            self.bar.as_ref().map_or_else(tell, |bar| bar.suspend(tell));
        }
        if !causes.is_empty() {
            self.causes = causes.into_keys().collect();
        }
    }

    pub fn next_batch(&mut self) {
        self.seen.clear();
    }

    pub fn finish(&self) {
        if let Some(bar) = &self.bar {
            bar.finish_and_clear();
        }
    }
}

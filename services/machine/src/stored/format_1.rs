//! A transaction as the first release stored it, in JSON. This only ever reads, and its shape never changes.

use std::sync::Arc;

use pubtx_contract::{Class, Span, Terms, Time};
use serde::Deserialize;

use crate::proof::Proof;
use crate::resource::{Bound, Copies, Resource};
use crate::stage::{Recheck, Retries, Scans, Stage, Work};
use crate::transaction::{Allowance, Past};
use crate::{Activity, AttemptOutcome, Effect, Hold, Why, doubt};

#[derive(Deserialize)]
pub(super) struct Transaction {
    status: Status,
    why: Why,
    terms: Arc<Terms>,
    budget: Budget,
    granted_at: Time,
    #[serde(default)]
    attempts: Vec<Attempt>,
    #[serde(default)]
    reads_used: u32,
    #[serde(default)]
    cancel_requested: bool,
    resource_id: Option<String>,
    #[serde(default)]
    duplicates: Vec<String>,
    #[serde(default)]
    evidence: Evidence,
    #[serde(default)]
    gates: Gates,
    #[serde(default)]
    timers: Timers,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Active,
    Held,
    Verified(Proof),
    Failed,
    Cancelled,
    Closed,
}

#[derive(Deserialize)]
struct Budget {
    max_sends: u32,
    max_reads: u32,
    deadline: i64,
}

#[derive(Deserialize)]
struct Attempt {
    token: u64,
    start: Time,
    deadline: Time,
    basis: Basis,
    class: Option<Class>,
    end: Option<Time>,
    #[serde(default)]
    status: u16,
    #[serde(default)]
    detail: String,
    #[serde(default)]
    abandoned: bool,
}

#[derive(Clone, Copy, Deserialize)]
struct Basis {
    request: u64,
    credential: u64,
    settle: Option<i64>,
    #[serde(default)]
    guarded: bool,
}

#[derive(Clone, Copy, Deserialize)]
struct Doubt {
    since: Time,
    until: Time,
    basis: Basis,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Evidence {
    doubt: Option<Doubt>,
    reported: bool,
    handle: Option<String>,
    name_exists: bool,
    looked: bool,
    first_doubt: Option<Time>,
    audit: bool,
    proof: Option<Proof>,
    chosen: bool,
    uncovered: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Gates {
    stopped: Option<Hold>,
    recheck: Option<(Effect, Hold)>,
    resend_approved: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Timers {
    next_send: Time,
    next_read: Time,
    quiet_until: Time,
    scan_after: Time,
    send_tries: u32,
    read_tries: u32,
}

impl Transaction {
    /// `None` if it contradicts itself.
    pub fn upgrade(self) -> Option<crate::Transaction> {
        let Budget { max_sends, max_reads, deadline } = self.budget;
        Some(crate::Transaction {
            stage: self.stage()?,
            resource: self.resource(),
            doubt: self.doubt(),
            allowance: Allowance {
                budget: crate::Budget { max_sends, max_reads, deadline: Span::millis(deadline) },
                granted_at: self.granted_at,
                reads_used: self.reads_used,
                quiet_until: self.timers.quiet_until,
                is_cancel_requested: self.cancel_requested,
                is_resend_approved: self.gates.resend_approved,
                sends_stopped: self.gates.stopped,
            },
            past: Past {
                was_doubt_cleared: self.evidence.audit,
                has_unkeyed_send: self.evidence.uncovered,
                first_doubt: self.evidence.first_doubt,
                ..Past::default()
            },
            attempts: self.attempts.into_iter().map(Attempt::upgrade).collect(),
            terms: self.terms,
            last_read: String::new(),
            inputs: Vec::new(),
            outputs: Default::default(),
            change: None,
        })
    }

    fn stage(&self) -> Option<Stage> {
        let timers = &self.timers;
        Some(match (&self.status, self.why) {
            (Status::Active, why) => Stage::Active(Work {
                activity: if let Why::Active(activity) = why { activity } else { Activity::NoEffect },
                sends: Retries { tries: timers.send_tries, next: timers.next_send },
                reads: Retries { tries: timers.read_tries, next: timers.next_read },
                scans: Scans {
                    useful_from: timers.scan_after,
                    has_looked: self.evidence.looked,
                    is_cached: false,
                },
                passed_read: self.evidence.proof.clone(),
                recheck: self.gates.recheck.map(|(effect, hold)| Recheck { effect, hold }),
            }),
            (Status::Held, Why::Held(hold)) => Stage::Held(hold),
            (Status::Held, _) => return None,
            (Status::Verified(proof), _) => Stage::Verified(proof.clone()),
            (Status::Failed, _) => Stage::Failed,
            (Status::Cancelled, _) => Stage::Cancelled,
            (Status::Closed, _) => Stage::Closed,
        })
    }

    fn resource(&self) -> Resource {
        let (ids, evidence) = (self.duplicates.clone(), &self.evidence);
        let bound = |id: &String, copies| Resource::Bound(Bound { id: id.clone(), copies, binding: None });
        match &self.resource_id {
            Some(id) if ids.is_empty() => bound(id, Copies::One),
            Some(id) if evidence.chosen => bound(id, Copies::Picked(ids)),
            Some(id) => bound(id, Copies::Several(ids)),
            None if !ids.is_empty() => Resource::Several(ids),
            None => {
                let mut resource = if evidence.name_exists { Resource::NameExists } else { Resource::Unseen };
                if evidence.reported {
                    resource.report(evidence.handle.as_deref());
                }
                resource
            }
        }
    }

    /// Format 1 did not mark a doubt that a restore had added. It shows as a start or an end that no attempt has.
    fn doubt(&self) -> Option<doubt::Doubt> {
        let Doubt { since, until, basis } = self.evidence.doubt?;
        let is_of_attempts = self.attempts.iter().any(|attempt| attempt.start == since)
            && self.attempts.iter().any(|attempt| attempt.end == Some(until));
        Some(doubt::Doubt {
            covers_forgotten: !is_of_attempts,
            ..doubt::Doubt::new(since, until, basis.upgrade())
        })
    }
}

impl Attempt {
    fn upgrade(self) -> crate::Attempt {
        let Self { token, start, deadline, basis, class, end, status, detail, abandoned } = self;
        let outcome = class.map(|class| AttemptOutcome {
            class,
            end: end.unwrap_or(deadline),
            status,
            detail,
            is_abandoned: abandoned,
        });
        crate::Attempt { token, start, deadline, basis: basis.upgrade(), omitted_before: 0, outcome }
    }
}

impl Basis {
    fn upgrade(self) -> doubt::Basis {
        doubt::Basis {
            request: self.request,
            credential: self.credential,
            settle: self.settle.map(Span::millis),
            is_guarded: self.guarded,
            is_harmless: false,
        }
    }
}

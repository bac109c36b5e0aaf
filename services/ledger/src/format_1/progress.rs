//! Turns a transaction's JSON into the CBOR of format 2, which the machine reads. There a struct is an array of its
//! fields, so a tuple can stand for one.

use minicbor::Encode;
use pubtx_contract::{Class, Span, Terms, Time};
use pubtx_machine::{Activity, Cause, Effect, Why};
use serde::Deserialize;

use super::names;

#[derive(Deserialize)]
struct Transaction {
    status: Status,
    why: String,
    terms: Terms,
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

#[derive(Clone, Deserialize, Encode)]
struct Proof {
    #[n(0)]
    method: String,
    #[n(1)]
    claim: Option<u64>,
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
    stopped: Option<String>,
    recheck: Option<(String, String)>,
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

/// Activity, the backoffs of sends and of reads, scans, a passed read, and a recheck.
type Work = (Activity, (u32, Time), (u32, Time), (Time, bool, bool), Option<Proof>, Option<(Effect, Cause)>);

#[derive(Encode)]
#[cbor(flat)]
enum Stage {
    #[n(0)]
    Active(#[n(0)] Work),
    #[n(1)]
    Held(#[n(0)] Cause),
    #[n(2)]
    Verified(#[n(0)] Proof),
    #[n(3)]
    Failed,
    #[n(4)]
    Cancelled,
    #[n(5)]
    Closed,
}

#[derive(Encode)]
#[cbor(flat)]
enum Resource {
    #[n(0)]
    Unseen,
    #[n(1)]
    NameExists,
    #[n(2)]
    Reported(#[n(0)] Lead),
    #[n(3)]
    Several(#[n(0)] Vec<String>),
    #[n(4)]
    Bound(#[n(0)] (String, Copies)),
}

#[derive(Encode)]
#[cbor(flat)]
enum Lead {
    #[n(0)]
    None,
    #[n(1)]
    Name,
    #[n(2)]
    Handle(#[n(0)] String),
}

#[derive(Encode)]
#[cbor(flat)]
enum Copies {
    #[n(0)]
    One,
    #[n(1)]
    Several(#[n(0)] Vec<String>),
    #[n(2)]
    Picked(#[n(0)] Vec<String>),
}

/// `None` if it is damaged, or contradicts itself.
pub(crate) fn progress(json: &str) -> Option<Vec<u8>> {
    let old: Transaction = serde_json::from_str(json).ok()?;
    let (gates, evidence) = (&old.gates, &old.evidence);
    let stop = match &gates.stopped {
        Some(name) => Some(names::cause(name)?),
        None => None,
    };
    let budget = (old.budget.max_sends, old.budget.max_reads, Span::millis(old.budget.deadline));
    let allowance = (
        budget,
        old.granted_at,
        old.reads_used,
        old.timers.quiet_until,
        old.cancel_requested,
        gates.resend_approved,
        stop,
    );
    let past = (evidence.audit, evidence.uncovered, evidence.first_doubt);
    let attempts = Vec::from_iter(old.attempts.iter().map(Attempt::upgraded));
    minicbor::to_vec((old.stage()?, old.resource(), attempts, allowance, past, "", old.doubt(), &old.terms))
        .ok()
}

impl Transaction {
    fn stage(&self) -> Option<Stage> {
        let timers = &self.timers;
        let recheck = match &self.gates.recheck {
            Some((effect, cause)) => {
                Some((names::among(Effect::ALL, Effect::name, effect)?, names::cause(cause)?))
            }
            None => None,
        };
        Some(match (&self.status, names::why(&self.why)?) {
            (Status::Active, why) => Stage::Active((
                if let Why::Active(activity) = why { activity } else { Activity::NoEffect },
                (timers.send_tries, timers.next_send),
                (timers.read_tries, timers.next_read),
                (timers.scan_after, self.evidence.looked, false),
                self.evidence.proof.clone(),
                recheck,
            )),
            (Status::Held, Why::Held(cause)) => Stage::Held(cause),
            (Status::Held, _) => return None,
            (Status::Verified(proof), _) => Stage::Verified(proof.clone()),
            (Status::Failed, _) => Stage::Failed,
            (Status::Cancelled, _) => Stage::Cancelled,
            (Status::Closed, _) => Stage::Closed,
        })
    }

    fn resource(&self) -> Resource {
        let (ids, evidence) = (self.duplicates.clone(), &self.evidence);
        match (self.resource_id.clone(), evidence.handle.clone()) {
            (Some(id), _) if ids.is_empty() => Resource::Bound((id, Copies::One)),
            (Some(id), _) if evidence.chosen => Resource::Bound((id, Copies::Picked(ids))),
            (Some(id), _) => Resource::Bound((id, Copies::Several(ids))),
            _ if !ids.is_empty() => Resource::Several(ids),
            (_, Some(handle)) if evidence.reported => Resource::Reported(Lead::Handle(handle)),
            _ if evidence.reported => {
                Resource::Reported(if evidence.name_exists { Lead::Name } else { Lead::None })
            }
            _ if evidence.name_exists => Resource::NameExists,
            _ => Resource::Unseen,
        }
    }

    /// Format 1 did not mark a doubt that a restore had added. It shows as a start or an end that no attempt has.
    fn doubt(&self) -> Option<impl Encode<()>> {
        let Doubt { since, until, basis } = self.evidence.doubt?;
        let is_of_attempts = self.attempts.iter().any(|attempt| attempt.start == since)
            && self.attempts.iter().any(|attempt| attempt.end == Some(until));
        let (has_foreign_success, covers_forgotten) = (false, !is_of_attempts);
        Some((since, until, basis.upgraded(), has_foreign_success, covers_forgotten))
    }
}

impl Attempt {
    fn upgraded(&self) -> impl Encode<()> {
        let (end, omitted_before) = (self.end.unwrap_or(self.deadline), 0_u32);
        let outcome = self.class.map(|class| (class, end, self.status, &self.detail, self.abandoned));
        (self.token, self.start, self.deadline, self.basis.upgraded(), omitted_before, outcome)
    }
}

impl Basis {
    fn upgraded(self) -> impl Encode<()> {
        (self.request, self.credential, self.settle.map(Span::millis), self.guarded)
    }
}

#[cfg(test)]
mod properties {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;
    use pubtx_machine::Transaction;

    const FORMAT_1: &str = r#"{"status":"held","why":"no_route","terms":{"method":"none","key":"k","version":1},
"budget":{"max_sends":3,"max_reads":20,"deadline":900000},"granted_at":10,"resource_id":"7","duplicates":["7","8"],
"attempts":[{"token":1,"start":10,"deadline":20,"basis":{"request":1,"credential":2},"class":"unknown","end":20}],
"evidence":{"doubt":{"since":10,"until":20,"basis":{"request":1,"credential":2}}}}"#;

    #[expect(clippy::disallowed_methods, reason = "this is the ledger")]
    fn load(bytes: &[u8]) -> Transaction {
        Transaction::from_stored(bytes, &Default::default()).unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn what_is_read_can_be_stored(edits in prop::collection::vec((any::<Index>(), r#"[0-9a"{},-]?"#), 0..3)) {
            let mut pieces: Vec<String> = FORMAT_1.chars().map(String::from).collect();
            let is_damaged = !edits.is_empty();
            for (place, piece) in edits {
                *place.get_mut(&mut pieces) = piece;
            }
            let upgraded = super::progress(&pieces.concat()).map(|bytes| load(&bytes));
            prop_assert!(upgraded.is_some() || is_damaged);
            prop_assert_eq!(upgraded.as_ref().map(|one| load(&one.to_stored(&Default::default()))), upgraded);
        }
    }
}

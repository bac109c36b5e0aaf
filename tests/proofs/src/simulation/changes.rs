//! Amendments and withdrawals among the traffic, and G9 as the provider can see it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use pubtx_contract::{
    Answer, Call, ChangeKind, Class, Contract, Gone, Miss, Prepared, Preview, ReadBack, Scan, Search, Span,
    Time,
};
use pubtx_engine::Record;
use pubtx_machine::{Effect, Phase, State};

use super::ledger::Tables;
use super::replica::Process;
use super::steps::FIRST_STEP;
use super::world::{ACCOUNTS, Drift, World};
use crate::kinds::{Shown, reading_of_change};

pub(super) const CHANGES: usize = 3;
/// The operation of a change that needs approval.
pub(super) const NEEDS_APPROVAL: &str = "approved";

pub(super) fn is_subject(intent: usize) -> bool {
    intent < FIRST_STEP && intent.is_multiple_of(10)
}

pub(super) fn change_id(subject: usize, number: usize) -> String {
    format!("{subject}.{number}")
}

/// What changes have done to one intent's resource. Each is known by its key.
#[derive(Debug, Default)]
pub(super) struct Revisions {
    content: Option<String>,
    is_gone: bool,
    /// A lagging replica may still show the resource as it was before this time.
    changed_at: Option<Time>,
    landed: BTreeSet<String>,
    seen_done: BTreeSet<String>,
}

impl Tables {
    fn line_of(&self, subject: usize) -> impl Iterator<Item = &Record> {
        self.lines.get(&subject.to_string()).into_iter().flatten().filter_map(|change| self.record_of(change))
    }

    pub(super) fn note_older_changes(&mut self, subject: usize, number: usize) {
        let is_older =
            |name: &String| self.record_of(name).is_some_and(|other| other.schedule().send_after.is_none());
        let older = (0..CHANGES).map(|other| change_id(subject, other)).filter(is_older).collect();
        self.older_changes.insert(change_id(subject, number), older);
    }

    /// Whether a change stands in the line without an older one that may still be sent.
    fn has_left_one_out(&self, subject: usize) -> bool {
        let names = || self.line_of(subject).map(|change| &change.head.intent.intent_id);
        let mut older = names().filter_map(|name| self.older_changes.get(name)).flatten();
        older.any(|name| {
            !names().any(|placed| placed == name)
                && self.record_of(name).is_some_and(|change| change.transaction.phase() != Phase::Final)
        })
    }
}

/// At the moment that a request lands: the change's with this key, or the subject's own.
pub(super) fn check_landing(world: &World, subject: usize, key: Option<&str>) {
    let tables = world.tables.lock();
    let mut line = tables.line_of(subject);
    let is_in_line = key.is_none_or(|key| line.any(|change| change.head.terms.key == key));
    world.require(is_in_line, subject, "G9: a change was sent without a place in the line");
    world.require(!tables.has_left_one_out(subject), subject, "G9: an older change has no place in the line");
    let is_overtaken =
        line.any(|later| later.transaction.attempts_made() > 0 || later.transaction.is_published());
    world.require(!is_overtaken, subject, "G9: a request landed after a later change had gone ahead");
}

pub(super) fn broken(tables: &Tables, subject: usize, revisions: &Revisions) -> Option<&'static str> {
    let first = &tables.record_of(&subject.to_string())?.transaction;
    let is_blocked = first.phase() != Phase::Final
        || tables.line_of(subject).any(|change| change.transaction.phase() == Phase::Held);
    (0..CHANGES).find_map(|number| {
        let Some(record) = tables.record_of(&change_id(subject, number)) else {
            return Some("G4: a change was lost");
        };
        let (change, key) = (&record.transaction, &record.head.terms.key);
        let is_steady = ACCOUNTS[subject % ACCOUNTS.len()].2 == Drift::Nothing;
        let is_after_withdrawal =
            tables.line_of(subject).any(|other| other.transaction.is_verified_withdrawal());
        let could_be_verified = first.is_published()
            && is_steady
            && !is_blocked
            && !is_after_withdrawal
            && !change.cancel_requested();
        [
            (
                change.state() != State::Verified || revisions.seen_done.contains(key),
                "G9: VERIFIED without a read that showed the change",
            ),
            (
                change.effect() != Effect::None || !revisions.landed.contains(key),
                "G3: a change claims no effect, but it landed",
            ),
            (
                change.phase() != Phase::Active || (change.is_waiting() && is_blocked),
                "G4: a change's turn has come, and it still waits",
            ),
            (
                !could_be_verified || change.state() == State::Verified,
                "progress: the evidence allowed a change to be VERIFIED",
            ),
        ]
        .into_iter()
        .find_map(|(holds, broken)| (!holds).then_some(broken))
    })
}

#[derive(Clone)]
pub(super) struct SimulatedChange {
    pub process: Arc<Process>,
    pub subject: usize,
    pub kind: ChangeKind,
    pub contract: Contract,
}

impl SimulatedChange {
    fn land(&self) {
        let (world, key) = (&self.process.world, &self.contract.terms.key);
        check_landing(world, self.subject, Some(key));
        world.count(if self.kind == ChangeKind::Amend { "amendments landed" } else { "withdrawals landed" });
        let revisions = &mut world.holdings.lock()[self.subject].revisions;
        revisions.landed.insert(key.clone());
        revisions.content = Some(key.clone());
        if !revisions.is_gone {
            revisions.changed_at = Some(world.now());
        }
        revisions.is_gone |= self.kind == ChangeKind::Withdraw;
    }

    fn look(&self) -> ReadBack {
        let (world, key) = (&self.process.world, &self.contract.terms.key);
        if world.chance(world.provider_faults) {
            return ReadBack::Unavailable(Miss::new("failed"));
        }
        let holding = &mut world.holdings.lock()[self.subject];
        let is_recent = |time| world.now() < time + self.contract.read_lag.unwrap_or_default();
        let revisions = &mut holding.revisions;
        if world.chance(world.provider_faults) {
            let is_new = holding.resources.iter().any(|resource| is_recent(resource.stored_at));
            // The provider's word that it has made the change is taken to back any read.
            if is_new && !revisions.landed.contains(key) {
                world.count("reads from before the create");
                return reading_of_change(Shown::Gone(Gone::Witnessed), Span::ZERO);
            }
            if revisions.changed_at.is_some_and(is_recent) {
                world.count("reads from before a change");
                return reading_of_change(Shown::Ours { is_as_wanted: false }, Span::ZERO);
            }
        }
        let is_as_wanted = revisions.content.as_ref() == Some(key);
        if revisions.is_gone == (self.kind == ChangeKind::Withdraw) && (revisions.is_gone || is_as_wanted) {
            revisions.seen_done.insert(key.clone());
        }
        let shown =
            if revisions.is_gone { Shown::Gone(Gone::Witnessed) } else { Shown::Ours { is_as_wanted } };
        reading_of_change(shown, Span::ZERO)
    }
}

#[async_trait]
impl Prepared for SimulatedChange {
    fn contract(&self) -> &Contract {
        &self.contract
    }

    fn preview(&self) -> Preview {
        Preview::default()
    }

    async fn create(&self, deadline: Instant, _: &dyn Call) -> Answer {
        let (world, time_left) = (&self.process.world, self.process.time_until(deadline).await);
        if time_left == Span::ZERO {
            return Answer::silent(Class::NotSent, "");
        }
        let (wait, fault) = (
            world.draw_span(0..=300).min(time_left),
            world.chance(world.provider_faults).then(|| world.draw(0..4)),
        );
        match fault {
            None | Some(0) => self.land(),
            Some(1) => {}
            Some(_) => {
                let (change, last_moment) =
                    (self.clone(), wait + self.contract.settle.unwrap_or_default() - Span::TICK);
                world.count("late changes");
                tokio::spawn(async move {
                    change.process.world.sleep(last_moment).await;
                    change.land();
                });
            }
        }
        world.sleep(wait).await;
        self.process.running().await;
        Answer { class: if fault.is_none() { Class::Accepted } else { Class::Unknown }, ..Answer::default() }
    }

    async fn read_back(&self, _: &str, call: &dyn Call) -> ReadBack {
        call.await_rate_limit().await;
        self.process.running().await;
        let result = self.look();
        self.process.world.pause(1..300).await;
        self.process.running().await;
        result
    }

    async fn look_up(&self, _: Search, call: &dyn Call) -> Scan {
        self.process.world.require(false, self.subject, "a change was looked for in a list");
        Scan::failed(call.now(), Miss::default())
    }
}

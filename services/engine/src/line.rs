//! Gives the changes of one resource their order, on which all replicas agree because the ledger keeps it.
//!
//! A change joins its subject's line before it reads those ahead of it, and the end of each change wakes the first
//! that is unfinished. So no wake-up is lost, as in `waker`.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;
use pubtx_contract::Time;
use pubtx_machine::{Finished, Phase, Readiness, Transaction, readiness, release_time, turn};

use crate::intervene::MAX_CONFLICTS;
use crate::{Engine, Record, TxId, Unavailable};

const PAGE: usize = 256;
/// So many changes are read before it is known whether more are needed.
const FEW: usize = 4;
const MAX_REMEMBERED: usize = 1024;
const STRIPES: usize = 31;

/// Keeps a long line from being read whole for each of its changes.
#[derive(Default)]
pub(crate) struct Lines {
    /// By era, scope and subject. A line only grows within an era.
    finished: Mutex<BTreeMap<(Time, String, String), Finished>>,
    /// By subject. The first change to join brings the others, which then need not read each other.
    joining: [tokio::sync::Mutex<()>; STRIPES],
}

impl Lines {
    fn key(change: &Record, subject: &str) -> (Time, String, String) {
        (change.era, change.head.intent.scope.clone(), subject.to_owned())
    }

    fn finished(&self, change: &Record, subject: &str) -> Finished {
        self.finished.lock().get(&Self::key(change, subject)).copied().unwrap_or_default()
    }

    fn remember(&self, change: &Record, subject: &str, finished: Finished) {
        let mut known = self.finished.lock();
        if known.len() >= MAX_REMEMBERED {
            known.clear();
        }
        known.insert(Self::key(change, subject), finished);
    }
}

fn by_intent_id(records: &[Record]) -> BTreeMap<&str, &Record> {
    records.iter().map(|record| (&*record.head.intent.intent_id, record)).collect()
}

fn named<'a>(
    intent_ids: &'a [String],
    records: &'a [Option<Record>],
) -> impl Iterator<Item = (&'a str, Option<&'a Transaction>)> {
    intent_ids
        .iter()
        .zip(records)
        .map(|(intent_id, record)| (&**intent_id, record.as_ref().map(|one| &one.transaction)))
}

impl Engine {
    /// Whether a released change's turn has come. `None` if other writes kept it from joining the line.
    pub(crate) async fn turn_of(
        &self,
        record: &Record,
        subject: &Record,
        inputs: Vec<String>,
    ) -> Result<Option<Readiness>, Unavailable> {
        let intent = &record.head.intent;
        if let Some(resource_id) = subject.transaction.bound_by().and(subject.transaction.resource_id())
            && self.is_anothers(subject, resource_id).await?
        {
            return Ok(Some(Readiness::Unusable("its subject's resource is another transaction's".into())));
        }
        let Some(ahead) = self.join_line(record, subject).await? else { return Ok(None) };
        let name = &subject.head.intent.intent_id;
        let known = Some(self.lines.finished(record, name)).filter(|known| known.count() <= ahead.len());
        let mut finished = known.unwrap_or_default();
        let unknown = &ahead[finished.count()..];
        if unknown.len() > FEW {
            let last = &unknown[unknown.len() - 1..];
            let found = self.in_order(&intent.scope, last).await?;
            if let blocked @ Readiness::Blocked(_) =
                turn(Vec::new(), &subject.transaction, named(last, &found))
            {
                return Ok(Some(blocked));
            }
        }
        let found = self.in_order(&intent.scope, unknown).await?;
        let readiness = finished.turn(inputs, &subject.transaction, named(unknown, &found));
        if finished.count() > 0 {
            self.lines.remember(record, name, finished);
        }
        Ok(Some(readiness))
    }

    /// Puts the change into its subject's line, unless it is there. Gives the intent ids of those ahead of it.
    async fn join_line(&self, record: &Record, subject: &Record) -> Result<Option<Vec<String>>, Unavailable> {
        let (own, name) = (&record.head.intent, &subject.head.intent.intent_id);
        let _joining = self.lines.joining[subject.id.0.unsigned_abs() as usize % STRIPES].lock().await;
        for _ in 0..MAX_CONFLICTS {
            let mut line = self.store.line(&own.scope, name).await?;
            if let Some(place) = line.iter().position(|intent_id| *intent_id == own.intent_id) {
                line.truncate(place);
                return Ok(Some(line));
            }
            let (from, mut released) = (line.len(), self.released_changes(subject, &line).await?);
            // It may have been cancelled meanwhile.
            if !released.contains(&own.intent_id) {
                return Ok(None);
            }
            line.append(&mut released);
            self.store.extend_line(&own.scope, name, from, &line).await?;
        }
        Ok(None)
    }

    /// The intent ids of the changes outside `line` that need nothing more than their turn, in the order of their release.
    /// They all join together, so that the order does not depend on which was looked at first. That includes those
    /// that await approval, or an older one that is approved later would undo a newer one.
    async fn released_changes(&self, subject: &Record, line: &[String]) -> Result<Vec<String>, Unavailable> {
        let (mut changes, mut cursor, intent) = (Vec::new(), Some(TxId(0)), &subject.head.intent);
        while let Some(after) = cursor {
            let page = self.store.dependents(subject, line, after, PAGE).await?;
            let is_change = |record: &Record| {
                record.head.intent.change.as_ref().is_some_and(|change| change.subject == intent.intent_id)
            };
            changes.extend(page.records.into_iter().filter(is_change));
            cursor = page.more_after;
        }
        let named: BTreeSet<_> =
            changes.iter().flat_map(|change| change.head.intent.prerequisites()).collect();
        let prerequisites = self.store.find_many(&intent.scope, &Vec::from_iter(named)).await?;
        let (prerequisites, now) = (by_intent_id(&prerequisites), self.now());
        let released = changes.iter().filter_map(|change| {
            let (intent, schedule) = (&change.head.intent, change.schedule());
            readiness(intent, |name| prerequisites.get(name).map(|record| &record.transaction)).inputs()?;
            let ends = intent
                .prerequisites()
                .into_iter()
                .filter_map(|name| prerequisites.get(name))
                .map(|record| record.updated_at);
            let time = release_time(change.id.created_at(), schedule, ends);
            schedule.has_begun(now).then(|| (time, change.id, intent.intent_id.clone()))
        });
        Ok(released.collect::<BTreeSet<_>>().into_iter().map(|(.., intent_id)| intent_id).collect())
    }

    /// A create's changes that have been released, in order. `None` for one that cannot be read.
    pub(crate) async fn changes_of(
        &self,
        scope: &str,
        subject: &str,
    ) -> Result<Vec<Option<Record>>, Unavailable> {
        self.in_order(scope, &self.store.line(scope, subject).await?).await
    }

    async fn in_order(&self, scope: &str, line: &[String]) -> Result<Vec<Option<Record>>, Unavailable> {
        if line.is_empty() {
            return Ok(Vec::new());
        }
        let found = self.store.find_many(scope, &Vec::from_iter(line.iter().map(String::as_str))).await?;
        let found = by_intent_id(&found);
        Ok(line.iter().map(|intent_id| found.get(&**intent_id).map(|record| Record::clone(record))).collect())
    }

    /// After a verified withdrawal, frees the resource's id for another create. Gives the first unfinished change
    /// of the line, whose turn may have come.
    pub(crate) async fn after_change(&self, ended: &Record) -> Result<Option<Record>, Unavailable> {
        let intent = &ended.head.intent;
        let Some(change) = &intent.change else { return Ok(None) };
        if ended.transaction.is_verified_withdrawal() {
            self.store.free_address(&intent.scope, &change.subject).await?;
        }
        let line = self.store.line(&intent.scope, &change.subject).await?;
        let unknown = line.get(self.lines.finished(ended, &change.subject).count()..).unwrap_or(&line);
        let (first, rest) = unknown.split_at(FEW.min(unknown.len()));
        for part in [first].into_iter().chain(rest.chunks(PAGE)) {
            let mut found = self.in_order(&intent.scope, part).await?.into_iter().flatten();
            if let Some(next) = found.find(|record| record.transaction.phase() != Phase::Final) {
                return Ok(Some(next));
            }
        }
        Ok(None)
    }
}

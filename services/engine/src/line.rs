//! Gives the changes of one resource their order, on which all replicas agree because the ledger keeps it.
//!
//! A change joins its subject's line before it reads those ahead of it, and the end of each change wakes the first
//! that is unfinished. So no wake-up is lost, as in `waker`.

use std::collections::{BTreeMap, BTreeSet};

use pubtx_machine::{Phase, Readiness, readiness, release_time, turn};

use crate::intervene::MAX_CONFLICTS;
use crate::{Engine, Record, TxId, Unavailable};

const PAGE: usize = 256;

fn by_intent_id(records: &[Record]) -> BTreeMap<&str, &Record> {
    records.iter().map(|record| (&*record.head.intent.intent_id, record)).collect()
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
        let ahead: Vec<_> = ahead.iter().map(String::as_str).collect();
        let found = self.store.find_many(&intent.scope, &ahead).await?;
        let found = by_intent_id(&found);
        let earlier = ahead
            .iter()
            .map(|intent_id| (*intent_id, found.get(intent_id).map(|record| &record.transaction)));
        Ok(Some(turn(inputs, &subject.transaction, earlier)))
    }

    /// Puts the change into its subject's line, unless it is there. Gives the intent ids of those ahead of it.
    async fn join_line(&self, record: &Record, subject: &Record) -> Result<Option<Vec<String>>, Unavailable> {
        let (own, name) = (&record.head.intent, &subject.head.intent.intent_id);
        for _ in 0..MAX_CONFLICTS {
            let mut line = self.store.line(&own.scope, name).await?;
            if let Some(place) = line.iter().position(|intent_id| *intent_id == own.intent_id) {
                line.truncate(place);
                return Ok(Some(line));
            }
            let (from, mut released) = (line.len(), self.released_changes(subject).await?);
            released.retain(|intent_id| !line.contains(intent_id));
            // It may have been cancelled meanwhile.
            if !released.contains(&own.intent_id) {
                return Ok(None);
            }
            line.append(&mut released);
            self.store.extend_line(&own.scope, name, from, &line).await?;
        }
        Ok(None)
    }

    /// The intent ids of the waiting changes that need nothing more than their turn, in the order of their release.
    /// They all join together, so that the order does not depend on which was looked at first. That includes those
    /// that await approval, or an older one that is approved later would undo a newer one.
    async fn released_changes(&self, subject: &Record) -> Result<Vec<String>, Unavailable> {
        let (mut changes, mut cursor, intent) = (Vec::new(), Some(TxId(0)), &subject.head.intent);
        while let Some(after) = cursor {
            let page = self.store.dependents(subject, after, PAGE).await?;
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
            schedule
                .send_after
                .is_none_or(|start| start <= now)
                .then(|| (time, change.id, intent.intent_id.clone()))
        });
        Ok(released.collect::<BTreeSet<_>>().into_iter().map(|(.., intent_id)| intent_id).collect())
    }

    /// A create's changes that have been released, in order. `None` for one that cannot be read.
    pub(crate) async fn changes_of(
        &self,
        scope: &str,
        subject: &str,
    ) -> Result<Vec<Option<Record>>, Unavailable> {
        let line = self.store.line(scope, subject).await?;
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
        Ok(self
            .changes_of(&intent.scope, &change.subject)
            .await?
            .into_iter()
            .flatten()
            .find(|record| record.transaction.phase() != Phase::Final))
    }
}

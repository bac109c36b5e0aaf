//! The intents whose ids pubtx has made from another's, and the revisions of a plan's step.

use std::collections::BTreeMap;

use pubtx_contract::Series;
use pubtx_machine::{Outcome, Revising, Wish};

use crate::{Engine, Record, Unavailable};

/// A step's intents, oldest first. It has at least one.
#[derive(Clone, Debug)]
pub struct Revisions(Vec<Record>);

impl Revisions {
    fn own(&self) -> impl DoubleEndedIterator<Item = &Record> {
        // A caller may have given an intent such an id by hand.
        self.0[..1].iter().chain(self.0[1..].iter().filter(|one| one.head.intent.is_revised))
    }

    /// The one whose resource people can see.
    pub fn public(&self) -> Option<&Record> {
        let is_public = |one: &&Record| one.transaction.outcome() == Outcome::Published;
        self.own().rev().find(is_public).filter(|one| !one.transaction.is_harmless_upload())
    }

    /// The one that the step's name leads to: the newest, unless that has failed to take a public one's place.
    pub fn current(&self) -> &Record {
        let newest = self.own().next_back().unwrap_or(&self.0[0]);
        self.public().filter(|_| newest.transaction.outcome() == Outcome::NotPublished).unwrap_or(newest)
    }

    /// The current one, and those before it that have had an effect.
    pub fn that_matter(&self) -> impl Iterator<Item = &Record> {
        self.own()
            .filter(|one| one.id == self.current().id || one.transaction.outcome() != Outcome::NotPublished)
    }

    pub fn next_id(&self) -> String {
        Series::Revision.next(&self.0[0].head.intent.intent_id, self.0.len() - 1)
    }
}

impl Engine {
    /// By name, those of its series that are recorded, in order. A name that has none is left out.
    pub async fn series(
        &self,
        scope: &str,
        series: Series,
        names: &[&str],
    ) -> Result<BTreeMap<String, Vec<Record>>, Unavailable> {
        let mut found = BTreeMap::<String, Vec<Record>>::new();
        let mut wanted = Vec::from_iter(names.iter().map(|name| series.next(name, 0)));
        while !wanted.is_empty() {
            let records =
                self.store.find_many(scope, &Vec::from_iter(wanted.iter().map(String::as_str))).await?;
            wanted.clear();
            for record in records {
                let name = series.name_in(&record.head.intent.intent_id).unwrap_or_default().to_owned();
                wanted.push(series.next(&name, found.get(&name).map_or(1, |earlier| earlier.len() + 1)));
                found.entry(name).or_default().push(record);
            }
        }
        Ok(found)
    }

    /// By name, of those that are recorded.
    pub async fn revisions(
        &self,
        scope: &str,
        names: &[&str],
    ) -> Result<BTreeMap<String, Revisions>, Unavailable> {
        let firsts = self.store.find_many(scope, names).await?;
        // Only what has ended gives way, and what is public does so only for another file.
        let may_have_more = |first: &&Record| match first.transaction.outcome() {
            Outcome::Working | Outcome::Held | Outcome::Unconfirmed => false,
            Outcome::Published => {
                let intent = &first.head.intent;
                !intent.files.is_empty() || intent.change.is_some() || first.transaction.is_harmless_upload()
            }
            Outcome::NotPublished | Outcome::Withdrawn => true,
        };
        let ended =
            Vec::from_iter(firsts.iter().filter(may_have_more).map(|first| &*first.head.intent.intent_id));
        let mut later = self.series(scope, Series::Revision, &ended).await?;
        let with_later = |first: Record| {
            let name = first.head.intent.intent_id.clone();
            let all = [first].into_iter().chain(later.remove(&name).into_iter().flatten()).collect();
            (name, Revisions(all))
        };
        Ok(firsts.into_iter().map(with_later).collect())
    }

    /// The revision that an intent's id leads to, if that is another one.
    pub async fn successor_of(&self, scope: &str, name: &str) -> Result<Option<Record>, Unavailable> {
        let found = self.revisions(scope, &[name]).await?;
        Ok(found.get(name).map(Revisions::current).filter(|one| one.head.intent.intent_id != name).cloned())
    }

    pub fn revising(&self, record: &Record, wanted: Wish<'_>) -> Revising {
        let recorded = Wish { intent: &record.head.intent, schedule: record.schedule() };
        record.transaction.revising(recorded, wanted, self.now(), self.skew)
    }
}

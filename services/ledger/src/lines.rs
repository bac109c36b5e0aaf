//! The order of a create's changes.

use std::collections::BTreeMap;

use pubtx_engine::{Record, Unavailable};

use crate::Ledger;
use crate::database::{Database, unavailable};
use crate::entities::line::Model;
use crate::queries::changes;
use crate::queries::records::Bulk;

pub(crate) async fn read(
    database: &Database,
    scope: &str,
    subject: &str,
) -> Result<Vec<String>, Unavailable> {
    let row = database.find(changes::line(scope, subject)).await?.pop();
    row.map_or(Ok(Vec::new()), |row| serde_json::from_str(&row.changes).map_err(unavailable))
}

impl Ledger {
    /// By subject, all of its changes: those in its line in their order, and then the others, oldest first.
    pub async fn all_changes(
        &self,
        scope: &str,
        subjects: &[&str],
    ) -> Result<BTreeMap<String, Vec<Record>>, Unavailable> {
        let mut by_subject = BTreeMap::<_, Vec<_>>::new();
        for record in self.readable(Bulk::None, changes::naming(self.dialect(), scope, subjects)).await? {
            if let Some(change) =
                record.head.intent.change.as_ref().filter(|_| record.head.intent.scope == scope)
            {
                by_subject.entry(change.subject.clone()).or_default().push(record);
            }
        }
        for (subject, changes) in by_subject.iter_mut().filter(|(_, changes)| changes.len() > 1) {
            let line = read(&self.reader, scope, subject).await?;
            let place = |one: &Record| line.iter().position(|name| *name == one.head.intent.intent_id);
            changes.sort_by_cached_key(|one| (place(one).unwrap_or(usize::MAX), one.id));
        }
        Ok(by_subject)
    }

    pub(crate) async fn write_line(
        &self,
        scope: &str,
        subject: &str,
        from: usize,
        line: &[String],
    ) -> Result<(), Unavailable> {
        let (length, changes) = (line.len() as i64, serde_json::Value::from(line).to_string());
        self.control
            .run(&changes::replace_line(
                Model { scope: scope.to_owned(), subject: subject.to_owned(), length, changes },
                from,
            ))
            .await
    }

    /// After a restore: adds what the line of the ledger that was replaced has more.
    pub(crate) async fn take_in_line(
        &self,
        newer: &Database,
        scope: &str,
        subject: &str,
    ) -> Result<(), Unavailable> {
        let mut line = read(&self.reader, scope, subject).await?;
        let theirs = read(newer, scope, subject).await?;
        let from = line.len();
        let more: Vec<_> = theirs.into_iter().filter(|intent_id| !line.contains(intent_id)).collect();
        line.extend(more);
        if line.len() > from { self.write_line(scope, subject, from, &line).await } else { Ok(()) }
    }
}

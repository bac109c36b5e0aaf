//! The order of a create's changes.

use pubtx_engine::Unavailable;

use crate::Ledger;
use crate::database::{Database, unavailable};
use crate::entities::line::Model;
use crate::queries::changes;

pub(crate) async fn read(
    database: &Database,
    scope: &str,
    subject: &str,
) -> Result<Vec<String>, Unavailable> {
    let row = database.find(changes::line(scope, subject)).await?.pop();
    row.map_or(Ok(Vec::new()), |row| serde_json::from_str(&row.changes).map_err(unavailable))
}

impl Ledger {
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
        let (mut line, theirs) =
            (read(&self.reader, scope, subject).await?, read(newer, scope, subject).await?);
        let from = line.len();
        let more: Vec<_> = theirs.into_iter().filter(|intent_id| !line.contains(intent_id)).collect();
        line.extend(more);
        if line.len() > from { self.write_line(scope, subject, from, &line).await } else { Ok(()) }
    }
}

//! Which plan each step is of, so that one which a plan has dropped is noticed.

use std::collections::BTreeMap;

use pubtx_contract::Time;
use pubtx_engine::Unavailable;

use crate::Ledger;
use crate::database::Database;
use crate::entities::plan_step::Model;
use crate::queries::plans;

/// Within both databases' limits on a statement's parameters.
const ROWS_PER_STATEMENT: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlanStep {
    pub plan: String,
    /// A digest of its target and content.
    pub content: i64,
    /// Of its start and its end, where that was worked out from the clock: what was written, and what it came to.
    pub relative_times: [Option<(String, Time)>; 2],
}

async fn read(
    database: &Database,
    scope: &str,
    intent_ids: &[&str],
) -> Result<BTreeMap<String, PlanStep>, Unavailable> {
    let step = |row: Model| {
        let times = [row.start_text.zip(row.start_at), row.end_text.zip(row.end_at)];
        let relative_times = times.map(|time| time.map(|(text, at)| (text, Time::from_millis(at))));
        (row.intent_id, PlanStep { plan: row.plan, content: row.content, relative_times })
    };
    Ok(database
        .models(&plans::of_intents(database.dialect, scope, intent_ids))
        .await?
        .into_iter()
        .map(step)
        .collect())
}

impl Ledger {
    /// By intent id, those that a plan has named.
    pub async fn plan_steps(
        &self,
        scope: &str,
        intent_ids: &[&str],
    ) -> Result<BTreeMap<String, PlanStep>, Unavailable> {
        read(&self.reader, scope, intent_ids).await
    }

    pub async fn put_plan_steps(
        &self,
        scope: &str,
        steps: impl IntoIterator<Item = (String, PlanStep)>,
    ) -> Result<(), Unavailable> {
        let row = |(intent_id, PlanStep { plan, content, relative_times })| {
            let [(start_text, start_at), (end_text, end_at)] =
                relative_times.map(|time| time.map(|(text, at)| (text, at.as_millis())).unzip());
            Model {
                scope: scope.to_owned(),
                intent_id,
                plan,
                content,
                start_text,
                start_at,
                end_text,
                end_at,
            }
        };
        let mut rows = Vec::from_iter(steps.into_iter().map(row));
        // Two calls then take their locks in one order.
        rows.sort_by(|one, other| one.intent_id.cmp(&other.intent_id));
        for rows in rows.chunks(ROWS_PER_STATEMENT) {
            self.kept(self.control.run(&plans::put(rows))).await?;
        }
        Ok(())
    }

    /// The intent ids of a plan's steps, with each of their revisions.
    pub async fn plan_members(&self, scope: &str, plan: &str) -> Result<Vec<String>, Unavailable> {
        self.reader.tuples(&plans::members(scope, plan)).await
    }

    /// Those of them that have one of these contents.
    pub async fn plan_members_with(
        &self,
        scope: &str,
        plan: &str,
        contents: &[i64],
    ) -> Result<Vec<String>, Unavailable> {
        self.reader.tuples(&plans::with_contents(self.dialect(), scope, plan, contents)).await
    }

    /// Those of them that are not final, each with whether a plan has named it. Before format 9 a steps file left only
    /// its name, as the start of its intent ids.
    pub async fn unfinished_of_plan(
        &self,
        scope: &str,
        plan: &str,
    ) -> Result<Vec<(String, bool)>, Unavailable> {
        let found: Vec<(String, Option<String>)> =
            self.reader.tuples(&plans::unfinished(scope, plan, &format!("{plan}/"))).await?;
        Ok(found.into_iter().map(|(intent_id, plan)| (intent_id, plan.is_some())).collect())
    }

    /// After a restore, from the ledger that was replaced.
    pub(crate) async fn take_in_plan_step(
        &self,
        newer: &Database,
        scope: &str,
        intent_id: &str,
    ) -> Result<(), Unavailable> {
        self.put_plan_steps(scope, read(newer, scope, &[intent_id]).await?).await
    }
}

//! Times the commit statement against the same rows written through the entities.
//!
//! usage: commit_statement URL_OF_AN_EMPTY_LEDGER

#[allow(dead_code)]
#[path = "../src/entities.rs"]
mod entities;

use std::error::Error;
use std::sync::Arc;
use std::time::Instant;

use pubtx_contract::{Backoff, Contract, Intent, Span, Time};
use pubtx_engine::{Head, Place, Policy, Record, Store, TxId, Write};
use pubtx_ledger::{Ledger, Location};
use pubtx_machine::{Situation, Start, accept};
use sea_orm::sea_query::{ExprTrait, OnConflict};
use sea_orm::{ColumnTrait, DatabaseConnection, EntityTrait, IntoActiveModel, TransactionTrait};

use self::entities::{history, intent, tally, transaction};

const ROUNDS: i64 = 301;

fn accepted(id: i64) -> Write {
    let budget = Policy::default().budget;
    let (contract, backoff) = (Contract::default(), Backoff { first: Span::TICK, longest: Span::TICK });
    let situation =
        Situation { must_hand_over: true, ..Situation::plain(Time::EPOCH, &contract, "", budget, backoff) };
    let name = || "name".to_owned();
    let intent = Intent {
        scope: name(),
        intent_id: id.to_string(),
        provider: name(),
        account: name(),
        ..Intent::default()
    };
    let (decision, mut head) = (accept(Start::plain(budget), &situation), Head { intent, ..Head::default() });
    head.trace.trace_id = format!("{id:032x}");
    let record = Record {
        era: Default::default(),
        id: TxId(id),
        head: head.into(),
        transaction: decision.transaction,
        version: 1,
        updated_at: Time::EPOCH + Span::TICK,
        place: Place::Queued { due: Time::EPOCH, expires: Time::EPOCH },
        snapshot: None,
        is_awaited: false,
        finding: None,
    };
    let (payload, events) = (Some("x".repeat(1024)), decision.events.into());
    Write {
        record: Arc::new(record),
        previous: None,
        payload,
        events,
        has_new_snapshot: false,
        account_version: None,
    }
}

/// The rows of one accepted intent, as the commit statement wrote them.
struct Rows(transaction::Model, intent::Model, history::Model, tally::Model);

impl Rows {
    async fn read(database: &DatabaseConnection) -> Result<Self, Box<dyn Error>> {
        Ok(Self(
            transaction::Entity::find().one(database).await?.ok_or("no transaction")?,
            intent::Entity::find().one(database).await?.ok_or("no intent")?,
            history::Entity::find().one(database).await?.ok_or("no history")?,
            tally::Entity::find().one(database).await?.ok_or("no tally")?,
        ))
    }

    /// The entities' best case: one statement for each table, and no fence whose refusals have to be read.
    async fn copy(&self, database: &DatabaseConnection, ids: &[i64]) -> Result<(), Box<dyn Error>> {
        use tally::Column::{Account, N, Provider, Reason, Scope, Shard, State};
        let (commit, ids) = (database.begin().await?, || ids.iter().copied());
        let named = |id: i64| transaction::Model {
            id,
            intent_id: id.to_string(),
            trace_id: format!("{id:032x}"),
            ..self.0.clone()
        };
        transaction::Entity::insert_many(ids().map(|id| named(id).into_active_model()))
            .exec_without_returning(&commit)
            .await?;
        let intents = ids().map(|id| intent::Model { id, ..self.1.clone() }.into_active_model());
        intent::Entity::insert_many(intents).exec_without_returning(&commit).await?;
        let entries = ids().map(|id| history::Model { id, ..self.2.clone() }.into_active_model());
        history::Entity::insert_many(entries).exec_without_returning(&commit).await?;
        let mut or_add = OnConflict::columns([State, Reason, Provider, Account, Scope, Shard]);
        or_add.value(N, N.into_expr().add(ids().count() as i64));
        tally::Entity::insert(self.3.clone().into_active_model())
            .on_conflict(or_add)
            .exec_without_returning(&commit)
            .await?;
        Ok(commit.commit().await?)
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let url = std::env::args().nth(1).ok_or("name an empty ledger by its URL")?;
    let ledger = Ledger::open(
        &Location::parse(&url, "".as_ref(), &mut Vec::new())?,
        &pubtx_ledger::Options::with_lease(Span::seconds(30)),
    )
    .await?;
    if !ledger.tallies().await?.is_empty() {
        return Err("this ledger is not empty".into());
    }
    ledger.commit(accepted(1)).await?;
    let database = sea_orm::Database::connect(&url).await?;
    let (rows, mut ids) = (Rows::read(&database).await?, 2..);
    for size in [1, 32] {
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..ROUNDS {
            let (writes, began) = (ids.by_ref().take(size).map(accepted).collect(), Instant::now());
            ledger.commit_all(writes).await?;
            times[0].push(began.elapsed());
            let (copies, began) = (Vec::from_iter(ids.by_ref().take(size)), Instant::now());
            rows.copy(&database, &copies).await?;
            times[1].push(began.elapsed());
        }
        let [statement, entities] = times.map(|mut times| *times.select_nth_unstable(ROUNDS as usize / 2).1);
        println!("{size} in a commit: {statement:.2?} by the statement, {entities:.2?} by the entities");
    }
    Ok(())
}

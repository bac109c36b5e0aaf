//! Gives a ledger a past, or a backlog.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures_util::future::try_join_all;
use pubtx_contract::{Answer, Class, Contract, ReadBack, Reading, Span, Time};
use pubtx_engine::{Head, Policy, Record, Store, TxId, Write};
use pubtx_ledger::Ledger;
use pubtx_machine::{Observation, Situation, Start, Transaction, accept, decide};
use pubtx_mock::{Fault, Script};
use pubtx_proto as pb;

use pubtx_rig::job;
use pubtx_rig::progress;
use pubtx_rig::{PROVIDER, Rig};

const AT_ONCE: usize = 512;
const COPIES_PER_COMMIT: usize = 2048;
/// Later copies have neither payload nor snapshot, as after retention.
const MAX_WHOLE_COPIES: usize = 1_000_000;
/// Intent ids go up over their whole range this many times. The index ends as it does with random ones, and fills far quicker.
const SWEEPS: usize = 7;

/// Publishes a verified and a held transaction for real, then writes `count` copies of them under
/// other ids, which is several times quicker than publishing each. One in `held_every` is held.
pub async fn with_history(rig: &mut Rig, count: usize, held_every: usize) -> anyhow::Result<()> {
    rig.provider.script("bench", Script::creates([Fault::None, Fault::status(401)]));
    let mut ids = Vec::new();
    for _ in 0..2 {
        let outcome = rig.server()?.client.publish(job(1024), Duration::from_secs(60)).await?;
        ids.extend(outcome.transaction().publish_transaction_id.parse::<TxId>());
    }
    rig.provider.reset();
    rig.servers.clear();

    let ledger = Ledger::open(&rig.location, &pubtx_ledger::Options::with_lease(Span::seconds(30))).await?;
    let mut models = Vec::new();
    for id in ids {
        let record = ledger.load(id).await?.context("a transaction is missing")?;
        let events = ledger
            .history(id, 0, 100)
            .await?
            .into_iter()
            .flat_map(|entry| entry.events.unwrap_or_default())
            .collect();
        let (payload, has_new_snapshot) = (ledger.payload(id).await?, record.snapshot.is_some());
        models.push(Write {
            record: Arc::new(record),
            previous: None,
            payload,
            events,
            has_new_snapshot,
            account_version: None,
        });
    }
    let [verified, held] = &models[..] else { anyhow::bail!("a transaction is missing") };
    let bar = progress("filling the ledger", count as u64);
    let newest = verified.record.id.created_at() - Span::seconds(1);
    let per_sweep = count.div_ceil(SWEEPS).max(1);
    let stride = u128::MAX / per_sweep as u128;
    for start in (0..count).step_by(COPIES_PER_COMMIT) {
        let copies = (start..count.min(start + COPIES_PER_COMMIT)).map(|number| {
            let intent_id = stride * (number % per_sweep) as u128 + fastrand::u128(..stride);
            let model = if number % held_every == 0 { held } else { verified };
            copy(model, newest, count - number, intent_id, number < MAX_WHOLE_COPIES)
        });
        ledger.commit_all(copies.collect()).await?;
        bar.set_position(start as u64);
    }
    ledger.close().await;
    drop(ledger);
    rig.restart().await.map(drop)
}

/// A copy accepted `age` milliseconds before `newest`. Its time is its id, so no two may share an age.
fn copy(model: &Write, newest: Time, age: usize, intent_id: u128, is_whole: bool) -> Write {
    let id = TxId::first_at(newest - Span::millis(age as i64));
    let mut head = Head::clone(&model.record.head);
    head.intent.intent_id = format!("{intent_id:032x}");
    head.trace.trace_id = format!("{:012x}{:020x}", id.created_at().as_millis(), fastrand::u128(..1 << 80));
    let mut record = Record {
        era: Default::default(),
        id,
        head: Arc::new(head),
        version: 1,
        updated_at: id.created_at(),
        ..Record::clone(&model.record)
    };
    // Of the same length and spread as the mock's own ids, and never one of them.
    if let Some(transaction) = verified_as(&record, format!("{age}.")) {
        record.transaction = transaction;
    }
    Write {
        record: Arc::new(record),
        payload: model.payload.as_ref().filter(|_| is_whole).cloned(),
        has_new_snapshot: model.has_new_snapshot && is_whole,
        events: model.events.clone(),
        ..*model
    }
}

/// The model's story told again with another resource. `None` if the model was never read back.
fn verified_as(model: &Record, resource_id: String) -> Option<Transaction> {
    let (snapshot, policy) = (model.snapshot.as_ref()?, Policy::default());
    let contract = Contract { terms: model.head.terms.clone(), read_back: true, ..Contract::default() };
    let situation = Situation::plain(model.updated_at, &contract, "", policy.budget, policy.backoff);
    let (token, address) = (fastrand::u64(..), model.transaction.published_address());
    let answer = Answer {
        class: Class::Accepted,
        status: 201,
        resource_id: Some(resource_id.clone()),
        ..Answer::default()
    };
    let reading = Reading {
        method: snapshot.method.clone(),
        address,
        checks: snapshot.checks.clone(),
        ..Reading::default()
    };
    let story = [
        Observation::Answered { token, answer },
        Observation::ReadBack { resource_id, result: ReadBack::Read(reading) },
    ];
    let sending = accept(Start { token: Some(token), ..Start::plain(policy.budget) }, &situation).transaction;
    story.iter().try_fold(sending, |transaction, observation| {
        Some(decide(&transaction, observation, &situation).ok()?.transaction)
    })
}

/// Has `count` intents accepted, without waiting for any.
pub async fn with_intents(rig: &Rig, count: usize) -> anyhow::Result<()> {
    let (client, bar) = (&rig.server()?.client, progress("submitting", count as u64));
    let caller = async |first: usize| {
        for _ in (first..count).step_by(AT_ONCE / 2) {
            client.publish(job(1024), Duration::ZERO).await?;
            bar.inc(1);
        }
        anyhow::Ok(())
    };
    try_join_all((0..AT_ONCE / 2).map(caller)).await.map(drop)
}

pub async fn set_paused(rig: &Rig, is_paused: bool) -> anyhow::Result<()> {
    let (mut service, provider, note) =
        (rig.server()?.client.operator_service(), PROVIDER.to_owned(), "bench".to_owned());
    if is_paused {
        service.pause_accounts(pb::PauseAccountsRequest { provider, note, ..Default::default() }).await?;
    } else {
        service.resume_accounts(pb::ResumeAccountsRequest { provider, note, ..Default::default() }).await?;
    }
    Ok(())
}

//! The one suite for both databases.

mod commit;
mod guards;
mod plans;
mod queue;
mod reports;
mod shared_work;

use std::sync::Arc;

use pubtx_contract::{
    Answer, Backoff, Check, CheckKind, Class, Contract, Intent, ReadBack, Reading, Span, Terms, Time,
};
use pubtx_engine::{Head, LaneId, Place, Record, Store, TxId, Write};
use pubtx_ledger::Ledger;
use pubtx_machine::{Budget, Decision, Observation, Phase, Situation, accept, decide};
use tempfile::TempDir;

use crate::support::Database;

const NOW: Time = Time::from_millis(1_000_000);
const LEASE: Span = Span::minutes(1);

struct Bench {
    ledger: Ledger,
    database: Database,
    _folder: TempDir,
}

impl Bench {
    async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let database = Database::new(folder.path()).await;
        Self {
            ledger: Ledger::open(&database.location, &pubtx_ledger::Options::with_lease(LEASE))
                .await
                .unwrap(),
            database,
            _folder: folder,
        }
    }

    /// Commits the writes in turn, and returns the last.
    async fn commit(&self, writes: impl IntoIterator<Item = Write>) -> Write {
        let mut last = None;
        for write in writes {
            self.ledger.commit(write.clone()).await.unwrap();
            last = Some(write);
        }
        last.unwrap()
    }
}

fn lane() -> LaneId {
    LaneId { provider: "blog".into(), account: "alice".into() }
}

fn decision(make: impl FnOnce(&Situation<'_>) -> Decision) -> Decision {
    let terms = Arc::new(Terms { source: Some("test".into()), ..Terms::default() });
    let contract = Contract { terms, timeout: Span::millis(1000), read_back: true, ..Contract::default() };
    let grant = Budget { max_sends: 1, max_reads: 1, deadline: Span::millis(1000) };
    make(&Situation::plain(NOW, &contract, "", grant, Backoff { first: Span::TICK, longest: Span::TICK }))
}

/// A PENDING transaction that is due at `id`.
fn accepted(id: i64, describe: impl FnOnce(&mut Head)) -> Write {
    let LaneId { provider, account } = lane();
    let intent = Intent {
        scope: "newsroom".into(),
        intent_id: id.to_string(),
        provider,
        account,
        ..Intent::default()
    };
    let mut head = Head { intent, ..Head::default() };
    describe(&mut head);
    let Decision { transaction, events, .. } =
        decision(|at| accept(pubtx_machine::Start::plain(at.grant), at));
    let place = Place::Queued { due: Time::from_millis(id), expires: NOW + Span::millis(id) };
    let record = Record {
        era: Default::default(),
        id: TxId(id),
        head: head.into(),
        transaction,
        version: 1,
        updated_at: NOW,
        place,
        snapshot: None,
        is_awaited: false,
        finding: None,
    };
    Write {
        record: record.into(),
        previous: None,
        payload: Some(format!("[{id}]")),
        events: events.into(),
        has_new_snapshot: false,
        account_version: None,
    }
}

fn after(write: &Write, observation: &Observation) -> Write {
    let before = &write.record;
    let Decision { transaction, events, .. } =
        decision(|at| decide(&before.transaction, observation, at).unwrap());
    let place = if transaction.phase() == Phase::Active { before.place } else { Place::Resting };
    let record = Record { transaction, place, version: before.version + 1, ..Record::clone(before) };
    let previous = Some((before.transaction.state(), before.transaction.reason()));
    Write {
        record: record.into(),
        previous,
        payload: None,
        events: events.into(),
        has_new_snapshot: false,
        account_version: None,
    }
}

/// Every version of a transaction whose one attempt is answered so. An accepted one is read back.
fn story(first: Write, class: Class, resource_id: &str) -> Vec<Write> {
    let resource_id = resource_id.to_owned();
    let answer = Answer {
        class,
        resource_id: Some(resource_id.clone()),
        detail: "NUL \0".into(),
        ..Answer::default()
    };
    let passed = |kind| Check {
        kind,
        subject: String::new(),
        expected: String::new(),
        observed: String::new(),
        passed: true,
    };
    let checks = [CheckKind::Id, CheckKind::Account, CheckKind::Content].map(passed).into();
    let result = ReadBack::Read(Reading { checks, address: Some(1), ..Reading::default() });
    let mut writes = vec![first];
    for observation in [
        Observation::Turn { token: 1 },
        Observation::Answered { token: 1, answer },
        Observation::ReadBack { resource_id, result },
    ] {
        let latest = writes.last().unwrap();
        if latest.record.place != Place::Resting {
            writes.push(after(latest, &observation));
        }
    }
    writes
}

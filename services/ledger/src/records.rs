//! Reading transactions. A row that is damaged, or is for a later release, fails alone.

use std::collections::BTreeMap;
use std::sync::Arc;

use pubtx_contract::{ChangeKind, Time};
use pubtx_engine::{Place, Record, ReplicaId, TxId, Unavailable};
use pubtx_machine::{Found, Transaction, Verdict};
use sea_orm::sea_query::Expr;
use sea_orm::{FromQueryResult, QueryResult};

use crate::Ledger;
use crate::database::Database;
use crate::encoding::{Names, decode_head, decode_snapshot, unpack_body};
use crate::format::{FORMAT, IS_AWAITED, KNOWN_FEATURES};
use crate::format_1;
use crate::queries::records::{self, Bulk, StoredRecord};

const MAX_LINES_REMEMBERED: usize = 1024;

/// A record, with its payload if that was asked for; or what is wrong with it.
pub(crate) type Loaded = Result<(Record, Option<String>), Unavailable>;

impl Ledger {
    /// The records of these ids, in their order and without snapshot bodies. One that cannot be read is logged
    /// and left out.
    pub async fn load_many(&self, ids: &[TxId]) -> Result<Vec<Record>, Unavailable> {
        let rows =
            self.select(Bulk::None, records::with_ids(self.dialect(), ids)).await?.into_iter().flatten();
        let found: BTreeMap<_, _> = rows.map(|(record, _)| (record.id, record)).collect();
        Ok(ids.iter().filter_map(|id| found.get(id).cloned()).collect())
    }

    pub(crate) async fn readable(&self, bulk: Bulk, condition: Expr) -> Result<Vec<Record>, Unavailable> {
        Ok(self.select(bulk, condition).await?.into_iter().flatten().map(|(record, _)| record).collect())
    }

    pub(crate) async fn load_one(&self, condition: Expr) -> Result<Option<Record>, Unavailable> {
        let found = self.select(Bulk::SnapshotBody, condition).await?.pop().transpose()?;
        Ok(found.map(|(record, _)| record))
    }

    /// The records that meet a condition, each bound to an account's id and told of its withdrawal.
    pub(crate) async fn select(&self, bulk: Bulk, condition: Expr) -> Result<Vec<Loaded>, Unavailable> {
        // Taken before the read, so that no record passes for one of a later era.
        let (era, mut rows) = (self.era.read().began, Vec::new());
        for (mut loaded, line) in select_as_stored(&self.reader, FORMAT, bulk, condition).await? {
            if let Ok((record, _)) = &mut loaded {
                self.bind_account_id(record);
                record.era = era;
                if let Some(line) = line {
                    self.note_changes(record, &line).await?;
                }
            }
            rows.push(loaded);
        }
        Ok(rows)
    }

    async fn note_changes(&self, record: &mut Record, line: &str) -> Result<(), Unavailable> {
        let line: Vec<String> = serde_json::from_str(line).unwrap_or_default();
        let key = (record.era, record.id);
        let amendments = self.leading_amendments.read().get(&key).copied().unwrap_or(0);
        let names = Vec::from_iter(line.iter().skip(amendments).map(String::as_str));
        if names.is_empty() {
            return Ok(());
        }
        let condition = records::with_identities(self.dialect(), &record.head.intent.scope, &names);
        let changes = select_as_stored(&self.reader, FORMAT, Bulk::None, condition).await?;
        let changes = changes.iter().flat_map(|(loaded, _)| loaded);
        let withdrawals = changes.clone().filter(|(one, _)| one.transaction.is_verified_withdrawal());
        if let Some(time) = withdrawals.map(|(one, _)| one.updated_at).max() {
            record.finding = record.finding.and_then(|found| found.after_withdrawal(time));
        }
        let changes =
            BTreeMap::from_iter(changes.map(|(one, _)| (&*one.head.intent.intent_id, &one.transaction)));
        record.transaction.note_changes(changes.values().copied());

        let is_amendment = |name: &&&str| {
            changes.get(**name).is_some_and(|one| one.change_kind() == Some(ChangeKind::Amend))
        };
        if let more @ 1.. = names.iter().take_while(is_amendment).count() {
            let mut known = self.leading_amendments.write();
            if known.len() >= MAX_LINES_REMEMBERED {
                known.clear();
            }
            known.insert(key, amendments + more);
        }
        Ok(())
    }
}

/// Each with the line of its changes, if it has one.
pub(crate) async fn select_as_stored(
    database: &Database,
    format: i64,
    bulk: Bulk,
    condition: Expr,
) -> Result<Vec<(Loaded, Option<String>)>, Unavailable> {
    let load = |row: QueryResult| {
        let stored = StoredRecord::from_query_result(&row, "").or(Err("a row has a damaged column"));
        let line = stored.as_ref().ok().and_then(|stored| stored.changes.clone());
        let loaded = stored.and_then(decode).map_err(|cause| {
            let id = TxId(row.try_get_by_index(0).unwrap_or_default());
            tracing::error!(transaction_id = %id, "{cause}");
            Unavailable(format!("{id}: {cause}"))
        });
        (loaded, line)
    };
    Ok(database.raw_rows(&records::select(format, bulk, condition)).await?.into_iter().map(load).collect())
}

#[expect(clippy::disallowed_methods, reason = "this is the one place that loads a transaction")]
fn decode(row: StoredRecord) -> Result<(Record, Option<String>), &'static str> {
    const DAMAGED: &str = "a row is damaged";
    if row.features.unwrap_or(0) & !KNOWN_FEATURES != 0 {
        return Err("it uses a feature of a newer pubtx, so it is left to one");
    }
    let names = Names {
        scope: row.scope,
        intent_id: row.intent_id,
        provider: row.provider,
        account: row.account,
        trace_id: row.trace_id,
    };
    let head = decode_head((row.head_cbor.as_deref(), row.head.as_deref()), names).ok_or(DAMAGED)?;
    let transaction = match (&row.progress_cbor, &row.progress) {
        (Some(cbor), _) => Transaction::from_stored(cbor, &head.terms),
        (None, json) => {
            let cbor = json.as_deref().and_then(format_1::progress).ok_or(DAMAGED)?;
            Transaction::from_stored(&cbor, &head.terms)
        }
    };
    let body = match &row.body_lz4 {
        Some(packed) => unpack_body(packed, row.payload.as_deref()).ok_or(DAMAGED)?,
        None => row.body.unwrap_or_default(),
    };
    let snapshot = match (row.snapshot_cbor.as_deref(), row.snapshot.as_deref()) {
        (None, None) => None,
        stored => Some(decode_snapshot(stored, body).ok_or(DAMAGED)?),
    };
    let place = match (row.replica, row.due_at.zip(row.expires_at)) {
        (Some(replica), _) => Place::Leased(ReplicaId(replica)),
        (None, Some((due, expires))) => {
            Place::Queued { due: Time::from_millis(due), expires: Time::from_millis(expires) }
        }
        (None, None) => Place::Resting,
    };
    let record = Record {
        id: TxId(row.id),
        head: Arc::new(head),
        transaction: transaction.or(Err(DAMAGED))?,
        version: row.version,
        era: Time::EPOCH,
        updated_at: Time::from_millis(row.updated_at),
        place,
        snapshot: snapshot.map(Arc::new),
        is_awaited: row.features.unwrap_or(0) & IS_AWAITED != 0,
        finding: row.verdict.and_then(Verdict::from_number).map(|verdict| Found {
            verdict,
            at: Time::from_millis(row.audited_at.unwrap_or(0)),
            has_copies: row.has_copies == Some(true),
        }),
    };
    Ok((record, row.payload))
}

//! Commits a group of decisions in one SQLite transaction; `postgres/commit.sql` is its twin.
//!
//! It calls SQLite directly, since sqlx would cross to another thread and back for each statement.

use std::collections::HashSet;

use pubtx_engine::Unavailable;
use rusqlite::{Connection, ErrorCode, OptionalExtension, TransactionBehavior, ffi, params};

use super::Witness;
use super::counts::Counts;
use crate::write_row::WriteRow;
use crate::writer::{CommitError, Failure, Group};

const HAS_VERSION: &str = "SELECT 1 FROM accounts WHERE provider = ? AND account = ? AND edition = ?";
const INSERT: &str = "INSERT INTO transactions (
    id, version, state, reason, updated_at, replica, due_at, expires_at, resource_id, address, progress_cbor,
    features, wake_at, scope, intent_id, provider, account, trace_id
) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING";
const UPDATE: &str = "UPDATE transactions SET
    version = ?2, state = ?3, reason = ?4, updated_at = ?5, replica = ?6, due_at = ?7, expires_at = ?8,
    resource_id = ?9, address = ?10, progress = NULL, progress_cbor = ?11, features = ?12, wake_at = ?13
WHERE id = ?1 AND version = ?2 - 1";
const ADD_INTENT: &str = "INSERT INTO intents (id, head_cbor, payload) VALUES (?, ?, ?)";
const ADD_LABEL: &str = "INSERT INTO labels VALUES (?, ?)";
const ADD_HISTORY: &str = "INSERT INTO history (id, version, serial, at, events_cbor) VALUES (?, ?, 0, ?, ?)";
const PUT_SNAPSHOT: &str = "REPLACE INTO snapshots (id, head_cbor, body, body_lz4) VALUES (?, ?, '', ?)";
const ADD_OUTCOME: &str = "INSERT INTO outcomes (id, scope, state, at) VALUES (?, ?, ?, ?)";
const COUNT_MINUTE: &str =
    "INSERT INTO minutes VALUES (?, ?, 0, ?) ON CONFLICT DO UPDATE SET n = n + excluded.n";
const COUNT_STATE: &str =
    "INSERT INTO tallies VALUES (?, ?, ?, ?, ?, 0, ?) ON CONFLICT DO UPDATE SET n = n + excluded.n";

const COUNT_COMMIT: &str =
    "UPDATE ledger_witnesses SET commits = commits + 1 WHERE commits >= ? RETURNING commits";

/// Returns the ids that the fence refused. An error undoes it all.
pub(super) fn commit(
    connection: &mut Connection,
    group: &Group,
    witness: Option<&Witness>,
) -> Result<HashSet<i64>, CommitError> {
    let mut counts_as_commit = group.iter().any(|rows| rows.is_empty());
    let database = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let (mut refused, mut counts) = (HashSet::new(), Counts::default());
    for row in group.iter().flat_map(|rows| rows.iter()) {
        if passes_fence(&database, row)? {
            add_details(&database, row)?;
            counts.add(row);
            counts_as_commit = true;
        } else if row.is_in_batch {
            return Err(CommitError::new(Failure::Conflict, "a member of a batch is recorded already"));
        } else {
            refused.insert(row.id);
        }
    }
    for ((state, reason, provider, account, scope), n) in counts.tallies.into_iter().filter(|(_, n)| *n != 0)
    {
        database.prepare_cached(COUNT_STATE)?.execute(params![state, reason, provider, account, scope, n])?;
    }
    for ((minute, state), n) in counts.minutes {
        database.prepare_cached(COUNT_MINUTE)?.execute([minute, state, n])?;
    }
    if !counts_as_commit {
        return Ok(refused);
    }
    let known = witness.map_or(0, Witness::commits);
    let Some(commits) =
        database.prepare_cached(COUNT_COMMIT)?.query_row([known], |row| row.get(0)).optional()?
    else {
        if let Some(witness) = witness {
            witness.has_gone_back();
        }
        return Err(CommitError::outage("its file has been replaced"));
    };
    database.commit()?;
    if let Some(witness) = witness {
        witness.committed(commits).map_err(|Unavailable(cause)| CommitError::outage(cause))?;
    }
    Ok(refused)
}

/// Writes the transaction's own row, if this is its next version.
fn passes_fence(database: &Connection, row: &WriteRow) -> rusqlite::Result<bool> {
    let intent = &row.head.intent;
    // No attempt is recorded under a secret that has been replaced.
    if let Some(version) = row.account_version
        && !database.prepare_cached(HAS_VERSION)?.exists(params![intent.provider, intent.account, version])?
    {
        return Ok(false);
    }
    let values = params![
        row.id,
        row.version,
        row.state,
        row.reason,
        row.updated_at,
        row.replica,
        row.due_at,
        row.expires_at,
        row.resource_id,
        row.address,
        row.progress,
        row.features,
        row.wake_at,
        intent.scope,
        intent.intent_id,
        intent.provider,
        intent.account,
        row.head.trace.trace_id,
    ];
    let mut statement = database.prepare_cached(if row.version == 1 { INSERT } else { UPDATE })?;
    let wanted = values.iter().take(statement.parameter_count());
    Ok(statement.execute(rusqlite::params_from_iter(wanted))? == 1)
}

fn add_details(database: &Connection, row: &WriteRow) -> rusqlite::Result<()> {
    let add = |sql, values: &[&dyn rusqlite::ToSql]| database.prepare_cached(sql)?.execute(values).map(drop);
    if let Some(intent) = &row.intent {
        add(ADD_INTENT, params![row.id, intent.head, intent.payload])?;
        for digest in &intent.labels {
            add(ADD_LABEL, params![digest, row.id])?;
        }
    }
    if let Some(events) = &row.events {
        add(ADD_HISTORY, params![row.id, row.version, row.updated_at, events])?;
    }
    if let Some(snapshot) = &row.snapshot {
        add(PUT_SNAPSHOT, params![row.id, snapshot.head, snapshot.body])?;
    }
    if row.is_outcome {
        add(ADD_OUTCOME, params![row.id, row.head.intent.scope, row.state, row.updated_at])?;
    }
    Ok(())
}

impl From<rusqlite::Error> for CommitError {
    fn from(error: rusqlite::Error) -> Self {
        use ErrorCode::{CannotOpen, DatabaseBusy, DiskFull, ReadOnly, SystemIoFailure};
        let failure = match error.sqlite_error() {
            // The one other unique index is that of identities, and the fence looks after it.
            Some(cause) if cause.extended_code == ffi::SQLITE_CONSTRAINT_UNIQUE => Failure::ResourceTaken,
            Some(cause)
                if matches!(
                    cause.code,
                    CannotOpen | DatabaseBusy | DiskFull | ReadOnly | SystemIoFailure
                ) =>
            {
                Failure::Outage
            }
            _ => Failure::BadRow,
        };
        Self::new(failure, error)
    }
}

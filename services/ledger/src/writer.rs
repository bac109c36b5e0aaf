//! Group commit: one writer puts whatever is waiting into one commit. There is no timer, so a lone
//! write waits for nothing.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use pubtx_engine::{Unavailable, WriteError};
use sea_orm::sqlx::Error as SqlxError;
use sea_orm::{DbErr, RuntimeErr, SqlErr};
use tokio::sync::{mpsc, oneshot};

use crate::database::{Database, unavailable};
use crate::row::WriteRow;
use crate::{postgres, sqlite};

const MAX_BATCH_ROWS: usize = 128;
const MAX_BATCH_BYTES: usize = 4 << 20;

struct Job {
    row: WriteRow,
    reply: oneshot::Sender<Result<(), WriteError>>,
}

pub(crate) struct Writer(mpsc::Sender<Job>);

impl Writer {
    pub fn start(database: Database, commits: Arc<AtomicU64>) -> Self {
        let (sender, receiver) = mpsc::channel(8 * MAX_BATCH_ROWS);
        tokio::spawn(Committer { database, commits, shard: fastrand::i64(0..64) }.run(receiver));
        Self(sender)
    }

    pub async fn commit(&self, row: WriteRow) -> Result<(), WriteError> {
        let closed = || Unavailable("it is closed".into());
        let (reply, answer) = oneshot::channel();
        self.0.send(Job { row, reply }).await.map_err(|_| closed())?;
        answer.await.map_err(|_| closed())?
    }
}

struct Committer {
    database: Database,
    commits: Arc<AtomicU64>,
    shard: i64,
}

impl Committer {
    async fn run(self, mut receiver: mpsc::Receiver<Job>) {
        let mut waiting = VecDeque::new();
        loop {
            if waiting.is_empty() {
                let Some(job) = receiver.recv().await else { return };
                waiting.push_back(job);
            }
            while waiting.len() < MAX_BATCH_ROWS
                && let Ok(job) = receiver.try_recv()
            {
                waiting.push_back(job);
            }
            if let Err(error) = self.commit(next_batch(&mut waiting)).await {
                // Whoever queued up behind a dead database should not each wait for it in turn.
                for job in waiting.drain(..).chain(std::iter::from_fn(|| receiver.try_recv().ok())) {
                    let _ = job.reply.send(Err(error.clone().into()));
                }
            }
        }
    }

    /// Answers every job. An error means that the database itself is out of reach.
    async fn commit(&self, jobs: Vec<Job>) -> Result<(), Unavailable> {
        let mut batches = vec![jobs];
        let mut outage = None;
        while let Some(mut jobs) = batches.pop() {
            let rows: Vec<_> = jobs.iter().map(|job| &job.row).collect();
            let outcome = match &outage {
                Some(error) => Err(WriteError::Unavailable(Unavailable::clone(error))),
                None => match self.execute(&rows).await {
                    Ok(refused) => Ok(refused),
                    // One bad row must not fail its batch: halve it until the row is alone.
                    Err(error) if jobs.len() > 1 && !is_outage(&error) => {
                        let second_half = jobs.split_off(jobs.len() / 2);
                        batches.extend([second_half, jobs]);
                        continue;
                    }
                    Err(error) if is_claim_violation(&error) => Err(WriteError::ResourceTaken),
                    Err(error) => {
                        outage = is_outage(&error).then(|| unavailable(&error));
                        Err(unavailable(error).into())
                    }
                },
            };
            for job in jobs {
                let _ = job.reply.send(match &outcome {
                    Ok(refused) if refused.contains(&job.row.id()) => Err(WriteError::Conflict),
                    Ok(_) => Ok(()),
                    Err(error) => Err(error.clone()),
                });
            }
        }
        outage.map_or(Ok(()), Err)
    }

    /// Returns the ids of the rows that the fence refused.
    async fn execute(&self, rows: &[&WriteRow]) -> Result<HashSet<i64>, DbErr> {
        let (sql, values) = if self.database.is_postgres() {
            postgres::commit(rows, self.shard)
        } else {
            sqlite::commit(rows)
        };
        let refused = self.database.query(sql, values).await?;
        self.commits.fetch_add(1, Ordering::Relaxed);
        refused.iter().map(|row| row.try_get_by_index(0)).collect()
    }
}

/// Ends before a second write to the same row, which one statement could not fence.
fn next_batch(waiting: &mut VecDeque<Job>) -> Vec<Job> {
    let (mut ids, mut bytes) = (HashSet::with_capacity(waiting.len()), 0);
    let fits = |job: &&Job| {
        let has_room = bytes < MAX_BATCH_BYTES;
        bytes += job.row.bytes();
        has_room && ids.insert(job.row.id())
    };
    let count = waiting.iter().take_while(fits).count();
    waiting.drain(..count).collect()
}

fn is_claim_violation(error: &DbErr) -> bool {
    matches!(error.sql_err(), Some(SqlErr::UniqueConstraintViolation(message)) if message.contains("resource"))
}

/// Whether a smaller batch would fail as well.
fn is_outage(error: &DbErr) -> bool {
    let (DbErr::Query(RuntimeErr::SqlxError(error)) | DbErr::Exec(RuntimeErr::SqlxError(error))) = error
    else {
        return true;
    };
    let SqlxError::Database(error) = &**error else { return true };
    let code = error.code().unwrap_or_default();
    if code.len() == 5 {
        // PostgreSQL: connection lost, read-only, out of resources, locked, shutting down.
        ["08", "25", "53", "55", "57"].iter().any(|class| code.starts_with(class))
    } else {
        // SQLite: busy, read-only, I/O error, full.
        code.parse().is_ok_and(|code: u32| [5, 8, 10, 13].contains(&(code & 0xff)))
    }
}

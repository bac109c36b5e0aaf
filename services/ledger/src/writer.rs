//! Group commit: one writer puts whatever is waiting into one commit. There is no timer, so a lone
//! write waits for nothing.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use parking_lot::RwLock;
use pubtx_contract::Time;
use pubtx_engine::{Era, Unavailable, WriteError};
use tokio::sync::{mpsc, oneshot};

use crate::database::unavailable;
use crate::write_row::WriteRow;

const MAX_GROUP_ROWS: usize = 128;
const MAX_GROUP_BYTES: usize = 4 << 20;

/// The rows of each write in one commit. A write with no rows has the witness count what was written before it.
pub(crate) type Group = Vec<Arc<[WriteRow]>>;

#[async_trait]
pub(crate) trait Committer: Send + Sync {
    /// Makes a group durable, apart from the rows that the fence refuses, whose ids it returns.
    async fn commit(&self, group: Group, era: Time) -> Result<HashSet<i64>, CommitError>;
}

struct PendingWrite {
    /// They share a commit. There are several only for a batch.
    rows: Arc<[WriteRow]>,
    reply: oneshot::Sender<Result<(), WriteError>>,
}

pub(crate) struct Writer(mpsc::Sender<PendingWrite>);

impl Writer {
    pub fn start(committer: Box<dyn Committer>, commits: Arc<AtomicU64>, era: Arc<RwLock<Era>>) -> Self {
        let (sender, receiver) = mpsc::channel(8 * MAX_GROUP_ROWS);
        tokio::spawn(Grouper { committer, commits, era }.run(receiver));
        Self(sender)
    }

    pub async fn commit(&self, rows: Arc<[WriteRow]>) -> Result<(), WriteError> {
        let closed = || Unavailable("it is closed".into());
        let (reply, answer) = oneshot::channel();
        self.0.send(PendingWrite { rows, reply }).await.map_err(|_| closed())?;
        answer.await.map_err(|_| closed())?
    }
}

struct Grouper {
    committer: Box<dyn Committer>,
    commits: Arc<AtomicU64>,
    era: Arc<RwLock<Era>>,
}

impl Grouper {
    async fn run(self, mut receiver: mpsc::Receiver<PendingWrite>) {
        let mut waiting = VecDeque::new();
        loop {
            if waiting.is_empty() {
                let Some(write) = receiver.recv().await else { return };
                waiting.push_back(write);
            }
            // Tasks that are ready to run may be about to write, and a commit costs as much as several rows.
            tokio::task::yield_now().await;
            while waiting.len() < MAX_GROUP_ROWS
                && let Ok(write) = receiver.try_recv()
            {
                waiting.push_back(write);
            }
            if let Err(error) = self.commit(next_group(&mut waiting)).await {
                // Whoever queued up behind a dead database should not each wait for it in turn.
                for write in waiting.drain(..).chain(std::iter::from_fn(|| receiver.try_recv().ok())) {
                    let _ = write.reply.send(Err(error.clone().into()));
                }
            }
        }
    }

    /// Answers every write. An error means that the database itself is out of reach.
    async fn commit(&self, mut writes: Vec<PendingWrite>) -> Result<(), Unavailable> {
        let era = self.era.read().began;
        for outdated in writes.extract_if(.., |write| write.rows.iter().any(|row| row.era != era)) {
            let _ = outdated.reply.send(Err(WriteError::Conflict));
        }
        let mut groups = if writes.is_empty() { Vec::new() } else { vec![writes] };
        let mut outage = None;
        while let Some(mut writes) = groups.pop() {
            let outcome = match &outage {
                Some(error) => Err(WriteError::Unavailable(Unavailable::clone(error))),
                None => {
                    match self
                        .committer
                        .commit(writes.iter().map(|write| write.rows.clone()).collect(), era)
                        .await
                    {
                        Ok(refused) => {
                            self.commits.fetch_add(1, Ordering::Relaxed);
                            Ok(refused)
                        }
                        Err(CommitError { failure: Failure::Outage, cause }) => {
                            Err(outage.insert(cause).clone().into())
                        }
                        // One bad row must not fail its group: halve it until the row is alone.
                        Err(_) if writes.len() > 1 => {
                            let second_half = writes.split_off(writes.len() / 2);
                            groups.extend([second_half, writes]);
                            continue;
                        }
                        Err(CommitError { failure: Failure::ResourceTaken, .. }) => {
                            Err(WriteError::ResourceTaken)
                        }
                        Err(CommitError { failure: Failure::Conflict, .. }) => Err(WriteError::Conflict),
                        Err(CommitError { failure: Failure::BadRow, cause }) => Err(cause.into()),
                    }
                }
            };
            for write in writes {
                let _ = write.reply.send(match &outcome {
                    Ok(refused) if write.rows.iter().any(|row| refused.contains(&row.id)) => {
                        Err(WriteError::Conflict)
                    }
                    Ok(_) => Ok(()),
                    Err(error) => Err(error.clone()),
                });
            }
        }
        outage.map_or(Ok(()), Err)
    }
}

/// Ends before a second write to the same row, which one statement could not fence.
fn next_group(waiting: &mut VecDeque<PendingWrite>) -> Vec<PendingWrite> {
    let (mut ids, mut bytes) = (HashSet::with_capacity(waiting.len()), 0);
    let fits = |write: &&PendingWrite| {
        let has_room =
            ids.is_empty() || (bytes < MAX_GROUP_BYTES && ids.len() + write.rows.len() <= MAX_GROUP_ROWS);
        bytes += write.rows.iter().map(WriteRow::size).sum::<usize>();
        has_room && write.rows.iter().all(|row| ids.insert(row.id))
    };
    let count = waiting.iter().take_while(fits).count();
    waiting.drain(..count).collect()
}

/// Why a commit failed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Failure {
    /// A smaller group would fail as well.
    Outage,
    ResourceTaken,
    /// Of a batch, which is refused whole.
    Conflict,
    BadRow,
}

pub(crate) struct CommitError {
    failure: Failure,
    cause: Unavailable,
}

impl CommitError {
    pub fn new(failure: Failure, cause: impl ToString) -> Self {
        Self { failure, cause: unavailable(cause) }
    }

    pub fn outage(cause: impl ToString) -> Self {
        Self::new(Failure::Outage, cause)
    }
}

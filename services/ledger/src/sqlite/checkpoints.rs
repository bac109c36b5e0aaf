//! Copies most of SQLite's log into its main file while commits go on.
//!
//! A commit that finds the log long does that itself, and every write waits for it. This leaves it little to do.

use std::fs::File;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

/// At this length a commit folds the log in. A long log lets each busy page be copied once rather than many times.
pub(super) const LOG_PAGES: i64 = 8000;
/// Two passes fit in before that, with an eighth to spare.
const PAGES_PER_PASS: i64 = LOG_PAGES * 7 / 16;
const ROWS_PER_LOOK: usize = 128;

pub(super) struct Checkpoints {
    rows: usize,
    look: SyncSender<()>,
}

impl Checkpoints {
    /// Its thread ends when it is dropped.
    pub fn start(path: &Path) -> std::io::Result<Self> {
        let (path, (look, looks)) = (path.to_owned(), sync_channel(1));
        std::thread::Builder::new().name("checkpoints".into()).spawn(move || {
            if let Err(error) = keep_copying(path, &looks) {
                tracing::warn!(%error, "checkpoints are left to the commits from now on, which slows them");
            }
        })?;
        Ok(Self { rows: 0, look })
    }

    pub fn count(&mut self, rows: usize) {
        self.rows += rows;
        if self.rows >= ROWS_PER_LOOK {
            self.rows = 0;
            let _ = self.look.try_send(());
        }
    }
}

fn keep_copying(path: PathBuf, looks: &Receiver<()>) -> Result<(), Box<dyn std::error::Error>> {
    if looks.recv().is_err() {
        return Ok(());
    }
    let connection = super::connect(&path)?;
    // Never closed: closing any handle on the file would drop the locks that SQLite has on it.
    let file = ManuallyDrop::new(File::options().write(true).open(&path)?);
    let uncopied = |sql| {
        connection.prepare_cached(sql)?.query_row([], |row| Ok(row.get::<_, i64>(1)? - row.get::<_, i64>(2)?))
    };
    for () in looks {
        if uncopied("PRAGMA wal_checkpoint(NOOP)")? >= PAGES_PER_PASS {
            uncopied("PRAGMA wal_checkpoint(PASSIVE)")?;
            // SQLite would leave this, the slow part, to the checkpoint that catches up with the log.
            file.sync_data()?;
        }
    }
    Ok(())
}

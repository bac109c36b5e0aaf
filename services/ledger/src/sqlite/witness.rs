//! A file beside the ledger that says how far the ledger has got. It is written after each commit, so it can be behind a
//! whole ledger but never ahead of one.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use pubtx_contract::Span;
use pubtx_engine::Unavailable;
use pubtx_machine::{Progress, against_witness};
use tokio::sync::watch;

use crate::database::{Database, unavailable};
use crate::queries::controls;
use crate::restores::record_loss;
use crate::{Halt, OpenError};

/// Where SQLite's header says whether the file has a log, and where it has `user_version`.
const WRITE_VERSION: usize = 18;
const WITH_LOG: u8 = 2;
const USER_VERSION: usize = 60;

#[derive(Clone, Copy)]
pub(super) struct Testimony {
    progress: Progress,
    /// How often the ledger has been opened, as the main file itself says whatever is in its log.
    openings: i32,
}

impl Testimony {
    /// Always of one length, so that one write replaces it.
    fn text(self) -> String {
        let Progress { ledger_id, commits } = self.progress;
        format!("ledger {ledger_id:019} openings {:010} commits {commits:019}\n", self.openings)
    }

    fn parse(text: &str) -> Option<Self> {
        let ["ledger", id, "openings", openings, "commits", commits] =
            Vec::from_iter(text.split_whitespace())[..]
        else {
            return None;
        };
        let progress = Progress { ledger_id: id.parse().ok()?, commits: commits.parse().ok()? };
        Some(Self { progress, openings: openings.parse().ok()? })
    }
}

fn beside(ledger: &Path) -> PathBuf {
    ledger.with_added_extension("witness")
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Tells a file from another that has taken its name.
fn identity(path: &Path) -> io::Result<u64> {
    let metadata = fs::metadata(path)?;
    #[cfg(unix)]
    return Ok(std::os::unix::fs::MetadataExt::ino(&metadata));
    #[cfg(not(unix))]
    Ok(metadata.is_file().into())
}

/// Reads the witness, before SQLite touches the ledger. A damaged one counts as missing.
pub(super) fn hear(ledger: &Path) -> Result<Option<Testimony>, OpenError> {
    let (witness, failed) = (beside(ledger), |error| OpenError::File(ledger.to_owned(), error));
    let mut header = Vec::new();
    File::open(ledger).and_then(|file| file.take(100).read_to_end(&mut header)).map_err(failed)?;
    if header.is_empty() && witness.exists() {
        fs::remove_file(ledger).map_err(failed)?;
        return Err(OpenError::Gone { ledger: ledger.to_owned(), witness });
    }
    let testimony = fs::read_to_string(&witness).ok().as_deref().and_then(Testimony::parse);

    // SQLite would lay the log of a killed process over a backup that was copied in, and the mixture would look whole.
    let openings = header
        .get(USER_VERSION..)
        .and_then(|rest| rest.first_chunk())
        .map(|bytes| i32::from_be_bytes(*bytes));
    let is_older = openings.zip(testimony).is_some_and(|(openings, testimony)| openings < testimony.openings);
    let log = with_suffix(ledger, "-wal");
    if (is_older || header.get(WRITE_VERSION).is_some_and(|version| *version < WITH_LOG))
        && fs::metadata(&log).is_ok_and(|log| log.len() > 0)
    {
        fs::rename(&log, with_suffix(&log, ".replaced")).map_err(failed)?;
    }
    Ok(testimony)
}

pub(crate) struct Witness {
    ledger: PathBuf,
    identity: u64,
    halt: watch::Sender<Option<Halt>>,
    state: Mutex<(File, Testimony)>,
}

fn create(ledger: &Path, testimony: Testimony) -> io::Result<File> {
    let folder = ledger.parent().unwrap_or(ledger);
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(testimony.text().as_bytes())?;
    file.as_file().sync_all()?;
    let file = file.persist(beside(ledger))?;
    // Not every system can sync a folder.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(file)
}

/// The ledger's own count, which begins at zero.
pub(super) async fn progress(database: &Database) -> Result<Progress, Unavailable> {
    if let Some(row) = database.find(controls::witnesses()).await?.pop() {
        return Ok(Progress { ledger_id: row.id, commits: row.commits });
    }
    let ledger_id = fastrand::i64(1..);
    database.run(&controls::raise_witness(database.dialect, ledger_id, 0)).await?;
    Ok(Progress { ledger_id, commits: 0 })
}

impl Witness {
    /// Holds the ledger against what was heard, begins restore mode if it is behind, and brings the two into step.
    pub(super) async fn start(
        ledger: &Path,
        database: &Database,
        heard: Option<Testimony>,
        skew: Span,
        halt: &watch::Sender<Option<Halt>>,
    ) -> Result<Self, OpenError> {
        let (mut progress, failed) =
            (progress(database).await?, |error| OpenError::File(beside(ledger), error));
        if let Some(loss) = against_witness(progress, heard.map(|heard| heard.progress)) {
            record_loss(database, loss, None, skew).await?;
        }
        let mut openings: i32 = database.row("PRAGMA user_version", vec![]).await?.unwrap_or(0);
        if heard.is_none() {
            // The witness comes before the first count, or a crash between them would read as a loss.
            create(ledger, Testimony { progress, openings: 0 }).map_err(failed)?;
        }
        // Past the witness too, so that no copy from before a loss passes for whole later on.
        let highest = heard.map_or(0, |heard| heard.progress.commits).max(progress.commits);
        progress.commits = highest.saturating_add(1);
        database
            .run(&controls::raise_witness(database.dialect, progress.ledger_id, progress.commits))
            .await?;
        openings = openings.max(heard.map_or(0, |heard| heard.openings)).saturating_add(1);
        database.row::<i32>(&format!("PRAGMA user_version = {openings}"), vec![]).await?;
        // A reader can keep the number out of the main file for now.
        let checkpoint: Option<(i64, i64, i64)> =
            database.row("PRAGMA wal_checkpoint(PASSIVE)", vec![]).await?;
        let is_in_main_file = checkpoint.is_some_and(|(busy, logged, copied)| busy == 0 && logged == copied);
        let testimony = Testimony { progress, openings: if is_in_main_file { openings } else { 0 } };
        Ok(Self {
            ledger: ledger.to_owned(),
            identity: identity(ledger).map_err(failed)?,
            halt: halt.clone(),
            state: Mutex::new((create(ledger, testimony).map_err(failed)?, testimony)),
        })
    }

    /// Takes note of a commit, which gave the ledger this count.
    pub(super) fn committed(&self, commits: i64) -> Result<(), Unavailable> {
        let (file, testimony) = &mut *self.state.lock();
        self.require_ledger(commits > testimony.progress.commits)?;
        testimony.progress.commits = commits;
        // If this fails the witness is behind, as it may be.
        let _ = file.rewind().and_then(|()| file.write_all(testimony.text().as_bytes()));
        Ok(())
    }

    /// Fails if the ledger is gone. A witness that was deleted alone is written again.
    pub fn check(&self) -> Result<(), Unavailable> {
        self.require_ledger(true)?;
        let (file, testimony) = &mut *self.state.lock();
        if !beside(&self.ledger).exists()
            && let Ok(again) = create(&self.ledger, *testimony)
        {
            *file = again;
        }
        Ok(())
    }

    fn require_ledger(&self, has_its_commits: bool) -> Result<(), Unavailable> {
        let is_there = match identity(&self.ledger) {
            Ok(identity) => identity == self.identity,
            Err(error) if error.kind() == io::ErrorKind::NotFound => false,
            Err(error) => return Err(unavailable(error)),
        };
        if !(is_there && has_its_commits) {
            self.halt.send_replace(Some(Halt::Replaced(self.ledger.clone())));
        }
        self.halt.borrow().as_ref().map_or(Ok(()), |halt| Err(unavailable(halt)))
    }

    pub fn close(&self) {
        let _ = self.state.lock().0.sync_all();
    }
}

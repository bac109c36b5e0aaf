//! A file beside the ledger that says how far the ledger has got. It is written after each commit, so it can be behind a
//! whole ledger but never ahead of one.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use pubtx_contract::Span;
use pubtx_engine::Unavailable;
use pubtx_machine::{Progress, against_witness};
use rusqlite::OpenFlags;
use tokio::sync::watch;

use crate::database::{Database, unavailable};
use crate::queries::controls;
use crate::restores::record_loss;
use crate::{Halt, OpenError};

/// Where SQLite's header says whether the file has a log.
const WRITE_VERSION: usize = 18;
const WITH_LOG: u8 = 2;

/// A log's header, which changes whenever SQLite has folded the log into the main file and begun it anew.
type LogHeader = [u8; 32];

/// What the witness file says.
#[derive(Clone, Copy, Debug)]
pub(super) struct Note {
    progress: Progress,
    /// The count that the main file has reached by itself. Its log continues from there.
    folded: i64,
}

impl Note {
    /// Always of one length, so that one write replaces it.
    fn write_to(self, file: &mut File) -> io::Result<()> {
        let Progress { ledger_id, commits } = self.progress;
        file.rewind()?;
        file.write_all(
            format!("ledger {ledger_id:019} commits {commits:019} folded {:019}\n", self.folded).as_bytes(),
        )
    }

    fn parse(text: &str) -> Option<Self> {
        let ["ledger", id, "commits", commits, "folded", folded] =
            Vec::from_iter(text.split_whitespace())[..]
        else {
            return None;
        };
        let progress = Progress { ledger_id: id.parse().ok()?, commits: commits.parse().ok()? };
        Some(Self { progress, folded: folded.parse().ok()? })
    }

    /// Opens the witness, and makes it durable with this in it.
    fn store(self, ledger: &Path) -> io::Result<File> {
        let (path, folder) = (beside(ledger), ledger.parent().unwrap_or(ledger));
        let is_new = !path.exists();
        let mut file = File::options().write(true).create(true).truncate(false).open(&path)?;
        self.write_to(&mut file)?;
        let length = file.stream_position()?;
        file.set_len(length)?;
        file.sync_all()?;
        if is_new {
            // A command that root runs must not leave a file that the service cannot write.
            #[cfg(unix)]
            if let Ok(owner) = fs::metadata(ledger) {
                use std::os::unix::fs::MetadataExt;
                let _ = std::os::unix::fs::fchown(&file, Some(owner.uid()), Some(owner.gid()));
                let _ = file.set_permissions(owner.permissions());
            }
            // Not every system can sync a folder.
            let _ = File::open(folder).and_then(|folder| folder.sync_all());
        }
        Ok(file)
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

fn header_of(log: &mut File) -> Option<LogHeader> {
    let mut header = LogHeader::default();
    log.rewind().and_then(|()| log.read_exact(&mut header)).ok().map(|()| header)
}

/// The main file's own count, with its log left aside. `None` if a checkpoint was cut short in it.
fn folded_commits(ledger: &Path) -> Option<i64> {
    let uri = format!("{}?immutable=1", url::Url::from_file_path(ledger).ok()?);
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let file = rusqlite::Connection::open_with_flags(uri, flags).ok()?;
    if !file.table_exists(None, "ledger_witnesses").ok()? {
        return Some(0);
    }
    file.query_row("SELECT coalesce(max(commits), 0) FROM ledger_witnesses", [], |row| row.get(0)).ok()
}

/// Reads the witness, before SQLite touches the ledger. A damaged one counts as missing.
pub(super) fn read(ledger: &Path) -> Result<Option<Note>, OpenError> {
    let (witness, failed) = (beside(ledger), |error| OpenError::File(ledger.to_owned(), error));
    let mut header = Vec::new();
    File::open(ledger).and_then(|file| file.take(100).read_to_end(&mut header)).map_err(failed)?;
    if header.is_empty() && witness.exists() {
        fs::remove_file(ledger).map_err(failed)?;
        return Err(OpenError::Gone { ledger: ledger.to_owned(), witness });
    }
    let note = match fs::read(&witness) {
        Ok(bytes) => Note::parse(&String::from_utf8_lossy(&bytes)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Err(error) => return Err(OpenError::File(witness, error)),
    };

    // SQLite would lay the log of a killed process over a backup that was copied in, and the mixture would look whole.
    let log = with_suffix(ledger, "-wal");
    let is_older = |recorded: Note| folded_commits(ledger).is_some_and(|commits| commits < recorded.folded);
    if fs::metadata(&log).is_ok_and(|log| log.len() > 0)
        && (header.get(WRITE_VERSION).is_some_and(|version| *version < WITH_LOG)
            || note.is_some_and(is_older))
    {
        fs::rename(&log, with_suffix(&log, ".replaced")).map_err(failed)?;
    }
    Ok(note)
}

pub(crate) struct Witness {
    ledger: PathBuf,
    identity: u64,
    halt: watch::Sender<Option<Halt>>,
    state: Mutex<State>,
}

struct State {
    file: File,
    note: Note,
    log: Option<File>,
    log_header: Option<LogHeader>,
}

impl State {
    /// Call it before a commit is counted: a log that has begun anew shows that all before that one is in the main file.
    fn follow_log(&mut self, ledger: &Path) {
        self.log = self.log.take().or_else(|| File::open(with_suffix(ledger, "-wal")).ok());
        let Some(header) = self.log.as_mut().and_then(header_of) else { return };
        if self.log_header.replace(header).is_some_and(|before| before != header) {
            self.note.folded = self.note.progress.commits;
        }
    }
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
    /// Compares the ledger with its witness, begins restore mode if it is behind, and brings the two into step.
    pub(super) async fn start(
        ledger: &Path,
        database: &Database,
        recorded: Option<Note>,
        skew: Span,
        halt: &watch::Sender<Option<Halt>>,
    ) -> Result<Self, OpenError> {
        let failed = |error| OpenError::File(beside(ledger), error);
        let mut progress = progress(database).await?;
        if let Some(loss) = against_witness(progress, recorded.map(|recorded| recorded.progress)) {
            record_loss(database, loss, None, skew).await?;
        }
        if recorded.is_none() {
            // The witness comes before the first count, or a crash between them would read as a loss.
            Note { progress, folded: 0 }.store(ledger).map_err(failed)?;
        }
        // Past the witness too, so that no copy from before a loss passes for whole later on.
        let highest = recorded.map_or(0, |recorded| recorded.progress.commits).max(progress.commits);
        progress.commits = highest.saturating_add(1);
        database
            .run(&controls::raise_witness(database.dialect, progress.ledger_id, progress.commits))
            .await?;
        // A reader can keep the log out of the main file for now.
        let checkpoint: Option<(i64, i64, i64)> =
            database.row("PRAGMA wal_checkpoint(PASSIVE)", vec![]).await?;
        let is_folded = checkpoint.is_some_and(|(busy, logged, copied)| busy == 0 && logged == copied);
        let note = Note { progress, folded: if is_folded { progress.commits } else { 0 } };
        let state = State { file: note.store(ledger).map_err(failed)?, note, log: None, log_header: None };
        Ok(Self {
            ledger: ledger.to_owned(),
            identity: identity(ledger).map_err(failed)?,
            halt: halt.clone(),
            state: state.into(),
        })
    }

    pub(super) fn commits(&self) -> i64 {
        self.state.lock().note.progress.commits
    }

    /// Takes note of a commit, which gave the ledger this count.
    pub(super) fn committed(&self, commits: i64) -> Result<(), Unavailable> {
        let state = &mut *self.state.lock();
        self.require_ledger(state, true)?;
        state.follow_log(&self.ledger);
        state.note.progress.commits = commits;
        // If this fails the witness is behind, as it may be.
        let _ = state.note.write_to(&mut state.file);
        Ok(())
    }

    /// Fails if the ledger is gone, or has gone back. A witness that was deleted alone is written again.
    pub async fn check(&self, database: &Database) -> Result<(), Unavailable> {
        let known = self.commits();
        let has_its_commits = database
            .find(controls::witnesses())
            .await
            .map(|rows| rows.iter().any(|row| row.commits >= known));
        let state = &mut *self.state.lock();
        self.require_ledger(state, has_its_commits.clone().unwrap_or(true))?;
        if !beside(&self.ledger).exists()
            && let Ok(again) = state.note.store(&self.ledger)
        {
            state.file = again;
        }
        has_its_commits.map(drop)
    }

    /// A commit has found the ledger with a lower count than it had.
    pub(super) fn has_gone_back(&self) {
        let _ = self.require_ledger(&self.state.lock(), false);
    }

    fn require_ledger(&self, state: &State, has_its_commits: bool) -> Result<(), Unavailable> {
        let is_there = match identity(&self.ledger) {
            Ok(identity) => identity == self.identity,
            Err(error) if error.kind() == io::ErrorKind::NotFound => false,
            Err(error) => return Err(unavailable(error)),
        };
        if !(is_there && has_its_commits) && self.halt.borrow().is_none() {
            // No ledger has this id, so the next start takes whatever it finds for a loss.
            let progress = Progress { ledger_id: 0, ..state.note.progress };
            let _ = Note { progress, ..state.note }.store(&self.ledger);
            self.halt.send_replace(Some(Halt::Replaced(self.ledger.clone())));
        }
        self.halt.borrow().as_ref().map_or(Ok(()), |halt| Err(unavailable(halt)))
    }

    pub fn close(&self) {
        let _ = self.state.lock().file.sync_all();
    }
}

#[cfg(test)]
mod properties {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Its numbers are of every length.
    fn any_note() -> impl Strategy<Value = Note> {
        let number = || (0..=i64::MAX, 0..64_u32).prop_map(|(number, shift)| number >> shift);
        (number(), number(), number()).prop_map(|(ledger_id, commits, folded)| Note {
            progress: Progress { ledger_id, commits },
            folded,
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_note_replaces_the_last_and_is_never_ahead_when_cut_off(last in any_note(), note in any_note(), cut: Index) {
            let mut file = tempfile::NamedTempFile::new().unwrap();
            last.write_to(file.as_file_mut()).unwrap();
            note.write_to(file.as_file_mut()).unwrap();
            let text = fs::read_to_string(&file).unwrap();
            prop_assert_eq!(Note::parse(&text).map(|read| (read.progress, read.folded)), Some((note.progress, note.folded)));
            let read = Note::parse(&text[..cut.index(text.len())]);
            prop_assert!(read.is_none_or(|read| read.progress == note.progress && read.folded <= note.folded));
        }
    }
}

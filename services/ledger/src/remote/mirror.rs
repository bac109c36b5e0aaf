//! Writes the local copy to its remote. One task does it, so whatever is waiting shares one write.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use pubtx_contract::{Backoff, Span};
use pubtx_engine::Unavailable;
use pubtx_machine::{Progress, against_witness};
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::image::{Header, Image, Seal};
use super::shelf::{Shelf, Version};
use super::{Place, RemoteError};
use crate::database::{Database, unavailable};
use crate::queries::controls;
use crate::write_row::WriteRow;
use crate::{Halt, OpenError, Options, Tenure, sqlite};

/// No new intent is taken past this. The outcomes of the others still are.
const MAX_BYTES: i64 = 32 << 20;
/// What an intent's history and indexes take, beside its own rows.
const BYTES_PER_INTENT: usize = 1024;
const USED_BYTES: &str = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
/// States 1 to 4 are active.
const COMMITS_AND_WORK: &str = "SELECT id, commits, EXISTS (SELECT 1 FROM transactions WHERE replica IS NOT NULL)
    OR EXISTS (SELECT 1 FROM transactions WHERE due_at IS NOT NULL)
    OR EXISTS (SELECT 1 FROM transactions WHERE wake_at <= unixepoch('subsec') * 1000 AND state <= 4) FROM ledger_witnesses";

/// A commit that nobody waits for is written within this time.
pub const REMOTE_WRITE_INTERVAL: Duration = Duration::from_secs(2);
/// A write waits until no commit has come for this long, since the attempts of one wave come close together.
const QUIET: Duration = Duration::from_millis(25);
const MAX_QUIET_WAITS: usize = 12;
const AFTER_FAILURES: Backoff = Backoff { first: Span::millis(250), longest: Span::seconds(5) };
const MIN_TRIES: u32 = 3;

pub(super) struct Start {
    pub place: Place,
    pub shelf: Box<dyn Shelf>,
    pub seal: Arc<dyn Seal>,
    pub version: Option<Version>,
    /// How far the remote is known to have got.
    pub seen: Option<Progress>,
    /// Another run's lease lasts.
    pub is_anothers: bool,
    pub halt: watch::Sender<Option<Halt>>,
}

#[derive(Clone, Default)]
struct Status {
    /// The count of commits that the remote has.
    stored: i64,
    /// Set while writes keep failing, and once there will be no more.
    problem: Option<Unavailable>,
    has_ended: bool,
    /// Of the latest write.
    write_time: Duration,
}

pub(crate) struct Mirror {
    place: Place,
    copy: Database,
    status: watch::Sender<Status>,
    wanted: Notify,
    closing: CancellationToken,
    keeps_lease: AtomicBool,
}

impl Mirror {
    pub(super) async fn start(
        start: Start,
        copy: Database,
        options: &Options,
    ) -> Result<Arc<Self>, OpenError> {
        let mirror = Arc::new(Self {
            keeps_lease: false.into(),
            place: start.place.clone(),
            copy,
            status: watch::Sender::default(),
            wanted: Notify::new(),
            closing: CancellationToken::new(),
        });
        let stored = mirror.commits().await?;
        mirror.status.send_modify(|status| status.stored = stored);
        let is_server = options.tenure == Tenure::Server;
        let mut writer = Writer {
            start,
            mirror: mirror.clone(),
            id: fastrand::u64(..),
            writes: 0,
            lease: options.lease,
            is_server,
            leased_at: None,
        };
        if is_server {
            writer.write_patiently().await?;
        }
        tokio::spawn(writer.run());
        Ok(mirror)
    }

    async fn commits(&self) -> Result<i64, Unavailable> {
        Ok(self.copy.find(controls::witnesses()).await?.pop().map_or(0, |witness| witness.commits))
    }

    /// Waits until the remote has every commit so far.
    pub async fn flush(&self) -> Result<(), Unavailable> {
        let (wanted, mut status) = (self.commits().await?, self.status.subscribe());
        if status.borrow().stored < wanted {
            self.wanted.notify_one();
        }
        let status = status
            .wait_for(|status| status.stored >= wanted || status.problem.is_some())
            .await
            .map_err(unavailable)?;
        status.problem.clone().map_or(Ok(()), Err)
    }

    /// A flush may have to wait for a write that is under way, and then for its own.
    pub fn flush_time(&self) -> Span {
        (self.status.borrow().write_time * 3).into()
    }

    /// Until the run ends, and not only while it has work.
    pub fn keep_lease(&self) {
        self.keeps_lease.store(true, Ordering::SeqCst);
    }

    pub fn check(&self) -> Result<(), Unavailable> {
        self.status.borrow().problem.clone().map_or(Ok(()), Err)
    }

    pub async fn has_room_for(&self, rows: &[WriteRow]) -> Result<bool, Unavailable> {
        let new: usize =
            rows.iter().filter(|row| row.intent.is_some()).map(|row| row.size() + BYTES_PER_INTENT).sum();
        Ok(new == 0 || self.copy.row(USED_BYTES, vec![]).await?.unwrap_or(0_i64) + new as i64 <= MAX_BYTES)
    }

    /// Writes what is left, and gives up the lease.
    pub async fn finish(&self) {
        self.closing.cancel();
        let _ = self.status.subscribe().wait_for(|status| status.has_ended).await;
    }

    pub fn remove_copy(&self) {
        let _ = std::fs::remove_dir_all(self.place.folder());
    }
}

struct Writer {
    start: Start,
    mirror: Arc<Mirror>,
    id: u64,
    writes: u64,
    lease: Span,
    is_server: bool,
    /// When the write began that gave this run its lease.
    leased_at: Option<Instant>,
}

/// A consistent copy of the ledger, without its free pages.
struct Snapshot {
    ledger: Vec<u8>,
    ledger_id: i64,
    commits: i64,
    has_work: bool,
}

impl Snapshot {
    fn of(path: &Path) -> Result<Self, Box<dyn std::error::Error>> {
        let file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        let source = sqlite::connect(path)?;
        source.pragma_update(None, "synchronous", "OFF")?;
        source.execute("VACUUM INTO ?", [file.path().to_string_lossy()])?;
        let (ledger_id, commits, has_work) =
            sqlite::connect(file.path())?
                .query_row(COMMITS_AND_WORK, [], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))?;
        Ok(Self { ledger: std::fs::read(file.path())?, ledger_id, commits, has_work })
    }
}

impl Writer {
    async fn run(mut self) {
        let cause = match self.keep_writing().await {
            Ok(()) => unavailable("it is closed"),
            Err(error) => {
                self.start.halt.send_replace(Some(Halt::Remote(error.clone())));
                unavailable(error)
            }
        };
        self.mirror.status.send_modify(|status| {
            status.problem = Some(cause);
            status.has_ended = true;
        });
    }

    async fn keep_writing(&mut self) -> Result<(), RemoteError> {
        let (mirror, renewal) = (self.mirror.clone(), (self.lease / 3).to_std());
        loop {
            let _ = timeout(
                REMOTE_WRITE_INTERVAL.min(renewal),
                mirror.closing.run_until_cancelled(mirror.wanted.notified()),
            )
            .await;
            let is_closing = mirror.closing.is_cancelled();
            let stored = mirror.status.borrow().stored;
            let mut commits = mirror.commits().await.ok();
            if commits != Some(stored)
                || self.leased_at.is_some_and(|time| is_closing || time.elapsed() >= renewal)
            {
                for _ in 0..if is_closing { 0 } else { MAX_QUIET_WAITS } {
                    sleep(QUIET).await;
                    let before = std::mem::replace(&mut commits, mirror.commits().await.ok());
                    if commits == before {
                        break;
                    }
                }
                let written = self.write_patiently().await;
                // A lease that cannot be given up runs out.
                if !(is_closing && commits == Some(stored)) {
                    written?;
                }
            }
            if is_closing {
                return Ok(());
            }
        }
    }

    /// A run that holds the lease tries for as long as that lasts, since it may have outcomes that nobody else knows.
    /// A server tries until it is stopped.
    async fn write_patiently(&mut self) -> Result<(), RemoteError> {
        let mut failures = 0;
        loop {
            let error = match self.write().await {
                Err(error @ (RemoteError::Unreadable(_) | RemoteError::Unwritable(_))) => error,
                outcome => return outcome,
            };
            failures += 1;
            let is_serving = self.is_server && !self.mirror.closing.is_cancelled();
            if failures >= MIN_TRIES {
                if !self.leased_at.is_some_and(|time| is_serving || time.elapsed() < self.lease.to_std()) {
                    return Err(error);
                }
                self.mirror.status.send_modify(|status| status.problem = Some(unavailable(&error)));
            }
            sleep(AFTER_FAILURES.after(failures).to_std()).await;
        }
    }

    async fn write(&mut self) -> Result<(), RemoteError> {
        if self.start.is_anothers {
            return Err(RemoteError::Forestalled);
        }
        self.writes += 1;
        let (began, is_closing) = (Instant::now(), self.mirror.closing.is_cancelled());
        let (path, seal) = (self.start.place.copy(), self.start.seal.clone());
        let (writer, number, lease, is_server, mirror) =
            (self.id, self.writes, self.lease, self.is_server, self.mirror.clone());
        let pack = tokio::task::spawn_blocking(move || {
            let Snapshot { ledger, ledger_id, commits, has_work } =
                Snapshot::of(&path).map_err(|error| RemoteError::Unwritable(error.to_string()))?;
            // With no work left the lease is given up at once, which saves most runs their last write.
            let is_needed =
                !is_closing && (is_server || has_work || mirror.keeps_lease.load(Ordering::SeqCst));
            let lease = if is_needed { lease } else { Span::ZERO };
            let header = Header {
                writer,
                number,
                written_at: SystemTime::now().into(),
                lease,
                is_server,
                ledger_id,
                commits,
            };
            Ok((header, Image::seal(header, &ledger, &*seal)?))
        });
        let (header, image) = pack.await.map_err(|error| RemoteError::Unwritable(error.to_string()))??;
        self.start.version = Some(match self.start.shelf.replace(self.start.version.as_ref(), image).await {
            Ok(version) => version,
            Err(error) => self.find_out(header, error).await?,
        });
        self.leased_at = (header.lease > Span::ZERO).then_some(began);
        self.start.seen = Some(header.progress());
        self.mirror.status.send_replace(Status {
            stored: header.commits,
            write_time: began.elapsed(),
            ..Status::default()
        });
        Ok(())
    }

    /// After a write that failed, or whose answer was lost: its version, if it has landed.
    async fn find_out(&mut self, written: Header, error: RemoteError) -> Result<Version, RemoteError> {
        let Ok(found) = self.start.shelf.read().await else { return Err(error) };
        if found.as_ref().map(|(version, _)| version) == self.start.version.as_ref() {
            return Err(error);
        }
        let header = |image| Some(Image::open(image, &*self.start.seal).ok()?.header);
        match found.as_ref().and_then(|(version, image)| Some((version.clone(), header(image)?))) {
            Some((version, header)) if header == written => Ok(version),
            // An earlier write of this run has landed late.
            Some((version, header)) if header.writer == self.id => {
                self.start.version = Some(version);
                Err(error)
            }
            None if found.is_none() => Err(RemoteError::Lost),
            Some((_, header))
                if self.start.seen.is_some()
                    && against_witness(header.progress(), self.start.seen).is_some() =>
            {
                Err(RemoteError::Lost)
            }
            _ if self.leased_at.is_some() => Err(RemoteError::Overtaken),
            _ => Err(RemoteError::Forestalled),
        }
    }
}

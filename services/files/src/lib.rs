//! The bytes of uploaded files, in a folder or on S3. Each caller's scope has its own, named by their SHA-256.
//! Which files exist, and for how long, is the ledger's to say.

mod location;
mod recent;
mod reserve;
mod upload;

use std::future::ready;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{GetResultPayload, ObjectMeta, ObjectStore, ObjectStoreExt};
use parking_lot::Mutex;
use pubtx_contract::{FileBytes, FileFault, Span, Time, fingerprint};
use tokio_util::io::ReaderStream;

pub use self::location::{LocationError, on_s3};
use self::recent::Recent;
pub use self::recent::Stored;
pub use self::upload::Upload;

/// Where an upload is until its digest is known.
const INCOMING: &str = "incoming";
const READ_BYTES: usize = 128 << 10;

#[derive(Clone)]
pub struct FileStore {
    objects: Arc<dyn ObjectStore>,
    root: Path,
    /// `None` on S3.
    folder: Option<PathBuf>,
    recent: Arc<Mutex<Recent>>,
}

/// Its text can name hosts and paths, so it is for the log.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct StoreError(#[from] object_store::Error);

impl From<std::io::Error> for StoreError {
    fn from(error: std::io::Error) -> Self {
        Self(object_store::Error::Generic { store: "folder", source: error.into() })
    }
}

impl StoreError {
    pub fn is_full(&self) -> bool {
        use std::io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        let causes = std::iter::successors(Some(&self.0 as &dyn std::error::Error), |cause| cause.source());
        causes
            .filter_map(|cause| cause.downcast_ref::<std::io::Error>())
            .any(|cause| matches!(cause.kind(), StorageFull | QuotaExceeded | FileTooLarge))
    }
}

fn fault(error: object_store::Error) -> FileFault {
    match error {
        object_store::Error::NotFound { .. } => FileFault::Missing,
        error => FileFault::Unreachable(error.to_string()),
    }
}

fn is_older(object: &ObjectMeta, time: Time) -> bool {
    object.last_modified.timestamp_millis() < time.as_millis()
}

impl FileStore {
    fn new(objects: Arc<dyn ObjectStore>, root: Path, folder: Option<PathBuf>) -> Self {
        Self { objects, root, folder, recent: Arc::default() }
    }

    /// A scope's name may be any text, so its folder is named by a fingerprint.
    fn folder_of(&self, scope: &str) -> Path {
        self.root.clone().join(format!("{:016x}", fingerprint([scope.as_bytes()])))
    }

    fn path(&self, scope: &str, digest: &str) -> Path {
        self.folder_of(scope).join(digest.trim_start_matches("sha256:"))
    }

    /// The digest and size of each of a scope's files that was stored before `time`.
    pub fn stored_before(
        &self,
        scope: &str,
        time: Time,
    ) -> impl Stream<Item = Result<(String, u64), StoreError>> {
        let older = self
            .objects
            .list(Some(&self.folder_of(scope)))
            .try_filter(move |object| ready(is_older(object, time)));
        older
            .map_ok(|object| {
                (format!("sha256:{}", object.location.filename().unwrap_or_default()), object.size)
            })
            .err_into()
    }

    pub async fn open(&self, scope: &str, digest: &str) -> Result<FileBytes, FileFault> {
        let path = self.path(scope, digest);
        if let Some(bytes) = self.recent.lock().take(&path) {
            return Ok(stream::iter([Ok(bytes)]).boxed());
        }
        Ok(match self.objects.get(&path).await.map_err(fault)?.payload {
            // `object_store` would go to another thread and back for each 8 KiB.
            GetResultPayload::File(file, _) => {
                ReaderStream::with_capacity(tokio::fs::File::from_std(file), READ_BYTES)
                    .map_err(|error| FileFault::Unreachable(error.to_string()))
                    .boxed()
            }
            GetResultPayload::Stream(pieces) => pieces.map_err(fault).boxed(),
        })
    }

    /// A file that has been uploaded again since `unused_since` stays.
    pub async fn delete(&self, scope: &str, digest: &str, unused_since: Time) -> Result<(), StoreError> {
        let path = self.path(scope, digest);
        match self.objects.head(&path).await {
            Ok(object) if is_older(&object, unused_since) => Ok(self.objects.delete(&path).await?),
            Ok(_) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Removes what a process that was killed had left of its uploads: whatever has not been written for `idle`.
    pub async fn sweep(&self, idle: Span) -> Result<(), StoreError> {
        let cutoff = Time::from(SystemTime::now()) - idle;
        if let Some(incoming) = self.folder.as_ref().map(|folder| folder.join(INCOMING)) {
            // `object_store` does not list the files that it is still writing.
            let sweep = move || {
                for entry in std::fs::read_dir(incoming).into_iter().flatten().flatten() {
                    if entry
                        .metadata()
                        .and_then(|file| file.modified())
                        .is_ok_and(|written| Time::from(written) < cutoff)
                    {
                        let _ = std::fs::remove_file(entry.path());
                    }
                }
            };
            let _ = tokio::task::spawn_blocking(sweep).await;
            return Ok(());
        }
        let left: Vec<_> = self.objects.list(Some(&self.root.clone().join(INCOMING))).try_collect().await?;
        for object in left.iter().filter(|object| is_older(object, cutoff)) {
            self.objects.delete(&object.location).await?;
        }
        Ok(())
    }
}

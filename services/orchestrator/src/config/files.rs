//! The config's `[files]`.

use pubtx_config::{ByteCount, FileError};
use pubtx_contract::Span;
use pubtx_files::FileStore;
use pubtx_ledger::Location;

use super::{Source, file};

const DEFAULT_MAX_SIZE: ByteCount = ByteCount(2 << 30);
/// S3 gives an upload its name by a copy, which can be no larger than this.
const LARGEST_ON_S3: u64 = 5 << 30;

#[derive(Clone)]
pub(crate) struct FilesConfig {
    pub store: FileStore,
    pub max_size: ByteCount,
    pub keep_unused: Span,
    /// The store is beside the copy of a remote ledger, and goes with it.
    pub is_temporary: bool,
}

/// `None` for a ledger that replicas share, unless a store is named that they share too.
pub(super) fn load(
    source: &Source<'_>,
    written: &file::Files,
    ledger: &Location,
) -> Result<Option<FilesConfig>, FileError> {
    let (max_size, keep_unused) =
        (written.max_size.unwrap_or(DEFAULT_MAX_SIZE), written.keep_unused.unwrap_or(Span::days(1)));
    let is_on_s3 = written.url.as_ref().is_some_and(|url| url.trim().starts_with("s3:"));
    source.require(
        !is_on_s3 || max_size.0 <= LARGEST_ON_S3,
        &["files", "max_size"],
        "is at most 5GiB on S3",
    )?;
    source.require(keep_unused >= Span::seconds(1), &["files", "keep_unused"], "must be at least 1s")?;
    let store = match (&written.url, ledger.as_file()) {
        (Some(url), _) => FileStore::at(url, source.folder),
        (None, Some(ledger)) => FileStore::in_folder(&ledger.with_added_extension("files")),
        (None, None) if let Some(folder) = ledger.scratch_folder() => {
            FileStore::in_folder(&folder.join("files"))
        }
        (None, None) => return Ok(None),
    };
    let store = store.map_err(|cause| source.file.error_at(&["files", "url"], cause))?;
    Ok(Some(FilesConfig {
        store,
        max_size,
        keep_unused,
        is_temporary: written.url.is_none() && ledger.scratch_folder().is_some(),
    }))
}

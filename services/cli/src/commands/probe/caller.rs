//! The probe's side of each request, in place of a server's: its files, and what it prints.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, ensure};
use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use pubtx_client::Client;
use pubtx_contract::{Call, Exchange, File, FileBytes, FileFault, Time, Unmetered, sha256_label};

use crate::output::{remark, safe};

/// Each is held in memory, and sent some twenty times.
const MAX_BYTES: u64 = 16 << 20;

pub struct Caller {
    /// By the name that the operation gives each.
    files: BTreeMap<String, (File, Vec<u8>)>,
    is_verbose: bool,
}

impl Caller {
    pub fn new(paths: BTreeMap<String, String>, is_verbose: bool) -> anyhow::Result<Self> {
        let read = |path: &Path| {
            let size = path.metadata()?.len();
            ensure!(size <= MAX_BYTES, "a probe takes files of up to 16 MiB");
            let (bytes, described) = (std::fs::read(path)?, Client::describe_file(path));
            let (digest, size) = (sha256_label(&bytes), bytes.len() as u64);
            Ok((File { digest, name: described.name, media_type: described.media_type, size }, bytes))
        };
        let files = paths.into_iter().map(|(name, path)| {
            Ok((name, read(path.as_ref()).with_context(|| format!("cannot read {path}"))?))
        });
        files.collect::<anyhow::Result<_>>().map(|files| Self { files, is_verbose })
    }

    /// Under names of the sample's own, since a file's name can be its marker.
    pub fn named_for(&self, sample: &str) -> BTreeMap<String, File> {
        let renamed = |file: &File| File { name: format!("{sample}-{}", file.name), ..file.clone() };
        self.files.iter().map(|(name, (file, _))| (name.clone(), renamed(file))).collect()
    }
}

#[async_trait]
impl Call for Caller {
    fn now(&self) -> Time {
        Unmetered.now()
    }

    async fn await_rate_limit(&self) {}

    fn exchanged(&self, _exchange: Exchange<'_>) {}

    fn narrate(&self, text: &dyn Fn() -> String) {
        if self.is_verbose {
            text().split('\n').for_each(|line| remark!("{}", safe(line)));
        }
    }

    async fn open_file(&self, digest: &str) -> Result<FileBytes, FileFault> {
        let (_, bytes) =
            self.files.values().find(|(file, _)| file.digest == digest).ok_or(FileFault::Missing)?;
        Ok(stream::iter([Ok(bytes.clone().into())]).boxed())
    }
}

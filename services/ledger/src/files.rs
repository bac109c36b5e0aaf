//! Which files each scope has uploaded, and which of them are still needed.

use std::collections::BTreeMap;

use pubtx_contract::Time;
use pubtx_engine::Unavailable;
use tokio::sync::{mpsc, oneshot};

use crate::Ledger;
use crate::database::{Database, unavailable};
use crate::entities::file;
use crate::queries::files;

const MAX_ADDED_AT_ONCE: usize = 32;

pub struct OldFile {
    pub scope: String,
    pub digest: String,
    /// A transaction names it that is unfinished, or has only lately ended.
    pub is_needed: bool,
}

/// Files that arrive while others are being written down share the next commit.
pub(crate) struct NewFiles(mpsc::Sender<(file::Model, oneshot::Sender<Result<(), Unavailable>>)>);

impl NewFiles {
    pub fn start(control: Database) -> Self {
        let (sender, mut receiver) = mpsc::channel(MAX_ADDED_AT_ONCE);
        let new_files = Self(sender);
        tokio::spawn(async move {
            let mut group = Vec::new();
            while receiver.recv_many(&mut group, MAX_ADDED_AT_ONCE).await > 0 {
                let (mut rows, replies): (Vec<_>, Vec<_>) = group.drain(..).unzip();
                // PostgreSQL refuses to write one row twice, and replicas must lock theirs in one order.
                rows.sort_by(|a, b| (&a.scope, &a.digest).cmp(&(&b.scope, &b.digest)));
                rows.dedup_by(|a, b| (&a.scope, &a.digest) == (&b.scope, &b.digest));
                let added = control.run(&files::add(rows.into_iter())).await;
                for reply in replies {
                    let _ = reply.send(added.clone());
                }
            }
        });
        new_files
    }
}

impl Ledger {
    /// Call it once the bytes are durable in the file store.
    pub async fn add_file(&self, scope: &str, digest: &str, size: u64, now: Time) -> Result<(), Unavailable> {
        let file = file::Model {
            scope: scope.to_owned(),
            digest: digest.to_owned(),
            size: size.cast_signed(),
            used_at: now.as_millis(),
        };
        let (reply, answer) = oneshot::channel();
        self.new_files.0.send((file, reply)).await.map_err(unavailable)?;
        answer.await.map_err(unavailable)?
    }

    /// Gives each of these digests that has no row one that is long unused, so that it goes as any other does.
    pub async fn adopt_files(&self, scope: &str, found: Vec<(String, u64)>) -> Result<(), Unavailable> {
        let row = |(digest, size): (String, u64)| file::Model {
            scope: scope.to_owned(),
            digest,
            size: size.cast_signed(),
            used_at: 0,
        };
        self.control.run(&files::add_missing(found.into_iter().map(row))).await
    }

    /// What a scope's files take up, leaving one out.
    pub async fn file_bytes_beside(&self, scope: &str, digest: &str) -> Result<u64, Unavailable> {
        Ok(self
            .reader
            .value::<Option<i64>>(&files::bytes_beside(scope, digest))
            .await?
            .unwrap_or(0)
            .unsigned_abs())
    }

    /// The size of each of these that the scope has. Asking counts as a use, so none is dropped just after.
    pub async fn use_files(
        &self,
        scope: &str,
        digests: Vec<String>,
        now: Time,
    ) -> Result<BTreeMap<String, u64>, Unavailable> {
        let rows: Vec<(String, i64)> =
            self.control.tuples(&files::mark_used(self.dialect(), scope, digests, now)).await?;
        Ok(rows.into_iter().map(|(digest, size)| (digest, size.unsigned_abs())).collect())
    }

    /// Up to `batch` files that were last used before `cutoff`, the oldest first. It only reads.
    pub async fn old_files(&self, cutoff: Time, batch: usize) -> Result<Vec<OldFile>, Unavailable> {
        let mut old = Vec::new();
        for file in self.reader.find(files::unused(cutoff, batch)).await? {
            let is_needed = !self.reader.raw_rows(&files::user(&file, cutoff)).await?.is_empty();
            old.push(OldFile { scope: file.scope, digest: file.digest, is_needed });
        }
        Ok(old)
    }

    /// False if it has been used meanwhile.
    pub async fn forget_file(&self, file: &OldFile, cutoff: Time) -> Result<bool, Unavailable> {
        Ok(!self.control.raw_rows(&files::forget(&file.scope, &file.digest, cutoff)).await?.is_empty())
    }
}

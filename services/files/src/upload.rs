//! One file on its way into the store. It has no name that anyone could ask for until it is whole.

use bytes::Bytes;
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStoreExt, PutPayloadMut};
use pubtx_contract::Digester;
use tokio::time::Instant;

use crate::{FileStore, INCOMING, StoreError, Stored, recent};

/// The least that S3 takes as a part, and so the most that an upload keeps in memory.
const S3_PART_BYTES: usize = 5 << 20;
const FOLDER_PART_BYTES: usize = 1 << 20;

/// Dropping it leaves nothing behind.
pub struct Upload {
    store: FileStore,
    path: Path,
    /// From the first part on.
    parts: Option<Box<dyn MultipartUpload>>,
    waiting: PutPayloadMut,
    pub seen: Digester,
}

impl FileStore {
    pub fn upload(&self) -> Upload {
        let path = self.root.clone().join(INCOMING).join(format!("{:032x}", fastrand::u128(..)));
        Upload {
            store: self.clone(),
            path,
            parts: None,
            waiting: PutPayloadMut::new(),
            seen: Digester::default(),
        }
    }

    /// The next upload then reuses the file's pages, which costs less than fresh ones. The file is seldom read again.
    #[cfg(target_os = "linux")]
    fn drop_from_page_cache(&self, path: &Path) {
        if self.folder.is_some()
            && let Ok(path) = object_store::local::LocalFileSystem::new().path_to_filesystem(path)
        {
            tokio::task::spawn_blocking(move || {
                if let Ok(file) = std::fs::File::open(path) {
                    let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
                }
            });
        }
    }

    /// Files are payloads, so the folder is its owner's alone, as the ledger is.
    fn make_folder(&self) {
        let Some(folder) = &self.folder else { return };
        let mut builder = std::fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        // The write that follows reports a failure.
        let _ = builder.recursive(true).create(folder);
    }
}

impl Upload {
    /// All parts but the last have the same size, since some stores refuse anything else.
    pub async fn write(&mut self, mut bytes: Bytes) -> Result<(), StoreError> {
        self.seen.add(&bytes);
        let part_bytes = if self.store.folder.is_some() { FOLDER_PART_BYTES } else { S3_PART_BYTES };
        while !bytes.is_empty() {
            let room = part_bytes - self.waiting.content_length();
            self.waiting.push(bytes.split_to(room.min(bytes.len())));
            if self.waiting.content_length() == part_bytes {
                self.write_part().await?;
            }
        }
        Ok(())
    }

    async fn write_part(&mut self) -> Result<(), StoreError> {
        self.store.require_room(self.waiting.content_length() as u64)?;
        let parts = match &mut self.parts {
            Some(parts) => parts,
            none => {
                self.store.make_folder();
                none.insert(self.store.objects.put_multipart(&self.path).await?)
            }
        };
        Ok(parts.put_part(std::mem::take(&mut self.waiting).freeze()).await?)
    }

    /// Returns once the file is durable under its digest. It replaces any copy that was there.
    pub async fn finish(mut self, scope: &str) -> Result<Stored, StoreError> {
        let (objects, named) = (self.store.objects.clone(), self.store.path(scope, &self.seen.label()));
        if self.parts.is_none() {
            self.store.require_room(self.seen.size)?;
            self.store.make_folder();
            let whole = std::mem::take(&mut self.waiting).freeze();
            objects.put(&named, whole.clone()).await?;
            #[cfg(target_os = "linux")]
            self.store.drop_from_page_cache(&named);
            let bytes = (self.seen.size <= recent::MAX_FILE_BYTES).then(|| whole.into());
            return Ok(Stored { path: named, bytes, at: Instant::now() });
        }
        if !self.waiting.is_empty() {
            self.write_part().await?;
        }
        if let Some(parts) = &mut self.parts {
            parts.complete().await?;
        }
        objects.rename(&self.path, &named).await?;
        self.parts = None;
        Ok(Stored { path: named, bytes: None, at: Instant::now() })
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        let Some(mut parts) = self.parts.take() else { return };
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let (objects, path) = (self.store.objects.clone(), self.path.clone());
        // Whatever this misses is swept up later.
        runtime.spawn(async move {
            let _ = parts.abort().await;
            let _ = objects.delete(&path).await;
        });
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::{FileStore, S3_PART_BYTES};

    #[tokio::test]
    async fn a_part_takes_exactly_its_size_and_leaves_the_rest_waiting() {
        let objects = Arc::new(object_store::memory::InMemory::new());
        let mut upload = FileStore::new(objects, "files".into(), None).upload();
        for _ in 0..4 {
            upload.write(vec![0; 3_000_001].into()).await.unwrap();
        }
        assert_eq!(upload.waiting.content_length(), 4 * 3_000_001 - 2 * S3_PART_BYTES);
    }
}

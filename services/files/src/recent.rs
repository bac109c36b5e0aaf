//! Small files that have just been stored. Most are named and sent at once, which then takes no ledger and no disk.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use object_store::path::Path;
use tokio::time::Instant;

use crate::FileStore;

pub(crate) const MAX_FILE_BYTES: u64 = 512 << 10;
/// So they take 32 MiB at most.
const MAX_FILES: usize = 64;
/// Half of the shortest time for which an unused file is kept, so none of these is about to be dropped.
const LIFE: Duration = Duration::from_millis(500);

/// A file that is durable in the store.
pub struct Stored {
    pub(crate) path: Path,
    /// `None` for a large one.
    pub(crate) bytes: Option<Bytes>,
    pub(crate) at: Instant,
}

/// The oldest first.
#[derive(Default)]
pub(crate) struct Recent(VecDeque<Stored>);

impl Recent {
    fn position(&mut self, path: &Path) -> Option<usize> {
        self.0.retain(|file| file.at.elapsed() < LIFE);
        self.0.iter().position(|file| file.path == *path)
    }

    /// Its memory is freed by the first send. Another reads the store.
    pub fn take(&mut self, path: &Path) -> Option<Bytes> {
        self.position(path).and_then(|position| self.0.remove(position)?.bytes)
    }
}

impl FileStore {
    /// Call it once the ledger has the file.
    pub fn keep_at_hand(&self, file: Stored) {
        if file.bytes.is_some() {
            let recent = &mut self.recent.lock().0;
            recent.drain(..recent.len().saturating_sub(MAX_FILES - 1));
            recent.push_back(file);
        }
    }

    /// `None` leaves it to the ledger to say whether the scope has this file.
    pub fn size_at_hand(&self, scope: &str, digest: &str) -> Option<u64> {
        let (path, mut recent) = (self.path(scope, digest), self.recent.lock());
        let position = recent.position(&path)?;
        Some(recent.0.get(position)?.bytes.as_ref()?.len() as u64)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::{FileStore, LIFE, MAX_FILE_BYTES, MAX_FILES};

    async fn upload(store: &FileStore, bytes: Vec<u8>) -> String {
        let mut upload = store.upload();
        upload.write(bytes.into()).await.unwrap();
        let digest = upload.seen.label();
        store.keep_at_hand(upload.finish("shop").await.unwrap());
        digest
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_few_small_new_files_are_at_hand_and_only_to_their_scope() {
        let store = FileStore::new(Arc::new(object_store::memory::InMemory::new()), "files".into(), None);
        let (small, large) =
            (upload(&store, vec![0; 3]).await, upload(&store, vec![0; MAX_FILE_BYTES as usize + 1]).await);
        assert_eq!((store.size_at_hand("shop", &small), store.size_at_hand("shop", &large)), (Some(3), None));
        assert!(store.size_at_hand("other", &small).is_none() && store.open("other", &small).await.is_err());

        let mut last = String::new();
        for byte in 0..MAX_FILES {
            last = upload(&store, vec![byte as u8]).await;
        }
        assert_eq!((store.size_at_hand("shop", &small), store.size_at_hand("shop", &last)), (None, Some(1)));
        tokio::time::advance(LIFE).await;
        assert!(store.size_at_hand("shop", &last).is_none() && store.open("shop", &last).await.is_ok());
    }
}

//! A ledger as one object, replaced by conditional writes.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use object_store::path::Path;
use object_store::{Error, ObjectStore, ObjectStoreExt, PutMode, UpdateVersion};
use tokio::sync::OnceCell;

use super::RemoteError;
use super::shelf::{MAX_STORED_BYTES, Shelf, Version};

pub(super) struct Bucket {
    objects: Arc<dyn ObjectStore>,
    key: Path,
    is_tested: OnceCell<()>,
}

/// The store's own text leaves out why a request could not be sent.
fn cause(error: &Error) -> String {
    let text = error.to_string();
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    match causes.last().map(ToString::to_string) {
        Some(root) if !text.contains(&root) => format!("{text}: {root}"),
        _ => text,
    }
}

fn unwritable(error: Error) -> RemoteError {
    RemoteError::Unwritable(cause(&error))
}

fn only_at(version: &str) -> PutMode {
    PutMode::Update(UpdateVersion { e_tag: Some(version.to_owned()), version: None })
}

impl Bucket {
    pub fn at(place: &str) -> Result<Self, RemoteError> {
        let (objects, key) = pubtx_files::on_s3(place)
            .map_err(|error| RemoteError::Unreadable(format!("ledger.url {error}")))?;
        Ok(Self { objects, key, is_tested: OnceCell::new() })
    }

    /// Tries both conditions on an object beside the ledger, where a store that ignores them can do no harm.
    async fn test_conditions(&self) -> Result<(), RemoteError> {
        let key = Path::parse(format!("{}.test-{:016x}", self.key, fastrand::u64(..)))
            .map_err(|error| unwritable(error.into()))?;
        let is_refused =
            async |mode: PutMode| match self.objects.put_opts(&key, "again".into(), mode.into()).await {
                Err(Error::AlreadyExists { .. } | Error::Precondition { .. }) => Ok(()),
                Err(error) => Err(unwritable(error)),
                Ok(_) => Err(RemoteError::Unconditional),
            };
        self.objects.put(&key, "first".into()).await.map_err(unwritable)?;
        let tests = async {
            is_refused(PutMode::Create).await?;
            is_refused(only_at(&format!("\"{:032x}\"", 0))).await
        };
        let outcome = tests.await;
        let _ = self.objects.delete(&key).await;
        outcome
    }
}

#[async_trait]
impl Shelf for Bucket {
    async fn read(&self) -> Result<Option<(Version, Bytes)>, RemoteError> {
        let unreadable = |error| RemoteError::Unreadable(cause(&error));
        let object = match self.objects.get(&self.key).await {
            Err(Error::NotFound { .. }) => return Ok(None),
            found => found.map_err(unreadable)?,
        };
        if object.meta.size > MAX_STORED_BYTES {
            return Err(RemoteError::TooLarge);
        }
        let version = Version(object.meta.e_tag.clone().ok_or(RemoteError::Unconditional)?);
        Ok(Some((version, object.bytes().await.map_err(unreadable)?)))
    }

    async fn replace(&self, expected: Option<&Version>, image: Bytes) -> Result<Version, RemoteError> {
        self.is_tested.get_or_try_init(|| self.test_conditions()).await?;
        let mode = expected.map_or(PutMode::Create, |version| only_at(&version.0));
        let stored = self.objects.put_opts(&self.key, image.into(), mode.into()).await.map_err(unwritable)?;
        stored.e_tag.map(Version).ok_or(RemoteError::Unconditional)
    }
}

//! Where the store is.

use std::path::Path as FilePath;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ClientOptions, ObjectStore, RetryConfig};

use crate::FileStore;

/// How long a request to S3 may make no progress. There is no limit on the whole, since a file can be large.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum LocationError {
    #[error("must be like \"file://files\", \"file:///var/lib/pubtx/files\" or \"s3://bucket/prefix\"")]
    Scheme,
    #[error("cannot be used: {0}")]
    Unusable(String),
}

fn unusable(error: impl ToString) -> LocationError {
    LocationError::Unusable(error.to_string())
}

/// The bucket and path of `BUCKET/PATH`. The endpoint, region and keys come from the `AWS_` variables.
pub fn on_s3(place: &str) -> Result<(Arc<dyn ObjectStore>, Path), LocationError> {
    let (bucket, path) = place.split_once('/').unwrap_or((place, ""));
    let is_plain = std::env::var("AWS_ENDPOINT")
        .or_else(|_| std::env::var("AWS_ENDPOINT_URL"))
        .is_ok_and(|url| url.starts_with("http://"));
    let options =
        ClientOptions::new().with_timeout_disabled().with_read_timeout(PATIENCE).with_allow_http(is_plain);
    let retry = RetryConfig { max_retries: 3, retry_timeout: PATIENCE, ..RetryConfig::default() };
    let bucket =
        AmazonS3Builder::from_env().with_bucket_name(bucket).with_client_options(options).with_retry(retry);
    Ok((Arc::new(bucket.build().map_err(unusable)?), Path::parse(path).map_err(unusable)?))
}

impl FileStore {
    /// A relative folder starts from `base`. Nothing is created or asked until the first upload.
    pub fn at(url: &str, base: &FilePath) -> Result<Self, LocationError> {
        match url.trim().split_once("://") {
            Some(("file", folder)) if !folder.is_empty() => Self::in_folder(&base.join(folder)),
            Some(("s3", place)) => {
                let (objects, root) = on_s3(place)?;
                Ok(Self::new(objects, root, None))
            }
            _ => Err(LocationError::Scheme),
        }
    }

    pub fn in_folder(folder: &FilePath) -> Result<Self, LocationError> {
        // The store's paths have no `..`, so the part that exists is resolved first.
        let folder = std::path::absolute(folder).map_err(unusable)?;
        let resolved = folder
            .ancestors()
            .find_map(|above| Some(above.canonicalize().ok()?.join(folder.strip_prefix(above).ok()?)));
        let folder = resolved.unwrap_or(folder);
        let root = Path::from_absolute_path(&folder).map_err(unusable)?;
        Ok(Self::new(Arc::new(LocalFileSystem::new().with_fsync(true)), root, Some(folder)))
    }
}

//! Uploading a file, in pieces, so that its size costs no memory.

use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::stream;
use pubtx_proto::{File, UploadFileRequest};
use tokio::io::AsyncReadExt;

use crate::publish::{is_transient, pause};
use crate::{Client, Error};

const CHUNK_BYTES: u64 = 256 << 10;
const TRIES: u32 = 6;

impl Client {
    /// What a request needs to name a file before it is uploaded: all but its digest.
    pub fn describe_file(path: &Path) -> File {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        File {
            name,
            media_type: mime_guess::from_path(path).first_or_octet_stream().to_string(),
            ..File::default()
        }
    }

    /// Stores a file at the server, and returns it as a request names it. Its media type follows its extension.
    pub async fn upload(&self, path: impl AsRef<Path>) -> Result<File, Error> {
        self.upload_with_progress(path.as_ref(), |_| ()).await
    }

    /// `report` is told how many bytes have gone. It starts again from zero if the upload has to.
    pub async fn upload_with_progress(
        &self,
        path: &Path,
        report: impl Fn(u64) + Clone + Send + Sync + 'static,
    ) -> Result<File, Error> {
        let unreadable = |source| Error::File { path: path.to_owned(), source };
        // A pipe can be read only once.
        let tries = if path.is_file() { TRIES } else { 1 };
        let mut failures = 0;
        loop {
            let source = tokio::fs::File::open(path).await.map_err(unreadable)?;
            let fault = Arc::<OnceLock<io::Error>>::default();
            let size = source.metadata().await.map_err(unreadable)?.len();
            let mut call = tonic::Request::new(chunks(source, fault.clone(), report.clone()));
            call.metadata_mut().insert(pubtx_proto::FILE_SIZE_KEY, size.into());
            let answer = self.publish_service().upload_file(call).await;
            if let Some(fault) = fault.get() {
                return Err(unreadable(io::Error::new(fault.kind(), fault.to_string())));
            }
            failures += 1;
            match answer.map(tonic::Response::into_inner) {
                Ok(stored) => {
                    return Ok(File {
                        digest: stored.digest,
                        size: Some(stored.size),
                        ..Self::describe_file(path)
                    });
                }
                Err(status) if is_transient(&status) && failures < tries => {
                    pause(failures, Duration::MAX).await
                }
                Err(status) if is_transient(&status) => return Err(Error::NoAnswer(status)),
                Err(status) => return Err(Error::Refused(status)),
            }
        }
    }
}

fn chunks(
    source: tokio::fs::File,
    fault: Arc<OnceLock<io::Error>>,
    report: impl Fn(u64) + Clone + Send + Sync + 'static,
) -> impl stream::Stream<Item = UploadFileRequest> + Send {
    stream::unfold(Some((source, 0)), move |state| {
        let (fault, report) = (fault.clone(), report.clone());
        async move {
            let (mut source, sent) = state?;
            let mut chunk = Vec::with_capacity(CHUNK_BYTES as usize);
            report(sent);
            match (&mut source).take(CHUNK_BYTES).read_to_end(&mut chunk).await {
                Ok(0) => None,
                Ok(size) => Some((
                    UploadFileRequest { chunk, digest: String::new() },
                    Some((source, sent + size as u64)),
                )),
                Err(error) => {
                    let _ = fault.set(error);
                    // No bytes have this digest, so the server keeps none of those that it has had.
                    Some((UploadFileRequest { chunk: Vec::new(), digest: "unreadable".into() }, None))
                }
            }
        }
    })
}

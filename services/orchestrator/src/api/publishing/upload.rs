//! UploadFile.

use std::time::Duration;

use pubtx_files::StoreError;
use pubtx_proto as pb;
use tonic::{Status, Streaming};

use crate::api::errors::{ErrorReason, invalid, overloaded, shutting_down, unavailable};
use crate::api::{Api, quota};
use crate::callers::Caller;

pub(in crate::api) const MAX_AT_ONCE: usize = 32;
/// A caller that has gone silent does not keep its place for longer than this.
const MAX_SILENCE: Duration = Duration::from_secs(300);

impl Api {
    /// `announced` is the size that the caller has said it will have.
    pub async fn upload(
        &self,
        caller: &Caller,
        announced: Option<u64>,
        mut messages: Streaming<pb::UploadFileRequest>,
    ) -> Result<pb::UploadFileResponse, Status> {
        let config = self.config();
        let files = config.files.as_ref().ok_or_else(|| {
            ErrorReason::FilesNotConfigured.status("this server has no file store; with PostgreSQL, [files] must name one that the replicas share", [])
        })?;
        let require_room = |size: u64| {
            if size > files.max_size.0 {
                let problem =
                    format!("makes the file larger than {}, the server's files.max_size", files.max_size);
                return Err(invalid("chunk", problem));
            }
            quota::require_room_for_bytes(caller, size)
        };
        require_room(announced.unwrap_or(0))?;
        files.store.require_room(announced.unwrap_or(0)).map_err(not_stored)?;
        let _place = self.uploads.try_acquire().map_err(|_| overloaded())?;
        let (mut upload, mut promised) = (files.store.upload(), None);
        loop {
            let next =
                self.closing.run_until_cancelled(tokio::time::timeout(MAX_SILENCE, messages.message())).await;
            let next = next
                .ok_or_else(shutting_down)?
                .map_err(|_| invalid("chunk", "did not come within five minutes; nothing was stored"))?;
            let Some(pb::UploadFileRequest { chunk, digest }) = next? else { break };
            if chunk.len() > pb::MAX_CHUNK_BYTES {
                return Err(invalid("chunk", "is larger than 1 MiB"));
            }
            require_room(upload.seen.size + chunk.len() as u64)?;
            if !digest.is_empty() && promised.replace(digest.clone()).is_some_and(|earlier| earlier != digest)
            {
                return Err(invalid("digest", "differs between two messages"));
            }
            upload.write(chunk.into()).await.map_err(not_stored)?;
        }
        let (digest, size) = (upload.seen.label(), upload.seen.size);
        if promised.is_some_and(|promised| promised != digest) {
            return Err(invalid(
                "digest",
                format!("is not that of the bytes that arrived, which is {digest}; nothing was stored"),
            ));
        }
        let _room = self.reserve_file(caller, &digest, size).await?;
        let stored = upload.finish(&caller.scope).await.map_err(not_stored)?;
        self.ledger.add_file(&caller.scope, &digest, size, self.engine.now()).await.map_err(unavailable)?;
        files.store.keep_at_hand(stored);
        Ok(pb::UploadFileResponse { digest, size: size.cast_signed() })
    }
}

/// The cause goes to the log alone, since it can name hosts and folders.
fn not_stored(error: StoreError) -> Status {
    tracing::error!(%error, "the file store did not take an upload");
    if error.is_full() {
        ErrorReason::FileStoreFull.status("the file store's disk is full; nothing was stored", [])
    } else {
        ErrorReason::FileStoreUnavailable
            .status("the file store did not take it, and the server's log says why; nothing was stored", [])
    }
}

//! Turns the body of a call that came as HTTP into gRPC's. It is inside `auth` and `shed`, so the caller is known and
//! the limits apply before any of that body is read.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use prost::Message;
use prost_reflect::MessageDescriptor;
use pubtx_engine::Engine;
use pubtx_proto as pb;
use tonic::Status;
use tonic::body::Body;

use super::middleware::{Middleware, Request};
use crate::api::errors::{malformed, shutting_down, too_large};
use crate::api::wire::json::encode;

/// What the body of such a call is. It is among the request's extensions.
#[derive(Clone)]
pub(crate) enum Transcoded {
    Json(MessageDescriptor),
    /// The bytes of a file, which are to have this digest unless it is empty.
    File(String),
}

pub(super) struct Transcode(pub Arc<Engine>);

impl Middleware for Transcode {
    type State = ();

    fn before(&self, request: &mut Request) -> Result<(), Status> {
        let Some(form) = request.extensions_mut().remove::<Transcoded>() else { return Ok(()) };
        let (body, engine) = (axum::body::Body::new(std::mem::take(request.body_mut())), self.0.clone());
        let messages = match form {
            Transcoded::Json(message) => stream::once(async move {
                let text = axum::body::to_bytes(body, pb::MAX_BATCH_BYTES).await.map_err(unread)?;
                engine
                    .on_payload(text.len(), move || encode(message, &text))
                    .await
                    .ok_or_else(shutting_down)?
            })
            .boxed(),
            Transcoded::File(digest) => {
                let chunks = |piece: Bytes| {
                    Vec::from_iter(piece.chunks(pb::MAX_CHUNK_BYTES).map(|chunk| Ok(upload(chunk, ""))))
                };
                let rest = body
                    .into_data_stream()
                    .map_err(unread)
                    .map_ok(move |piece| stream::iter(chunks(piece)))
                    .try_flatten();
                stream::iter([Ok(upload(&[], &digest))]).chain(rest).boxed()
            }
        };
        *request.body_mut() = Body::new(axum::body::Body::from_stream(messages.map_ok(frame)));
        Ok(())
    }
}

fn upload(chunk: &[u8], digest: &str) -> Vec<u8> {
    pb::UploadFileRequest { chunk: chunk.to_vec(), digest: digest.to_owned() }.encode_to_vec()
}

/// Not compressed, and of this length.
fn frame(message: Vec<u8>) -> Vec<u8> {
    [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat()
}

/// An outer layer's own refusal stands.
fn unread(error: axum::Error) -> Status {
    match Status::try_from_error(error.into()) {
        Ok(status) if !status.details().is_empty() => status,
        Ok(_) => malformed("broke off"),
        Err(_) => too_large(),
    }
}

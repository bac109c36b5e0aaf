//! Turns the body of a call that came as HTTP into gRPC's. It is the innermost layer, so the caller is known and the
//! limits apply before any of that body is read.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use prost::Message;
use prost_reflect::{DynamicMessage, MessageDescriptor};
use pubtx_contract::Json;
use pubtx_engine::Engine;
use pubtx_proto as pb;
use tonic::Status;
use tonic::body::Body;

use super::middleware::{Middleware, Request};
use crate::api::errors::{ErrorReason, shutting_down, too_large};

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

fn malformed(problem: impl std::fmt::Display) -> Status {
    ErrorReason::MalformedCall.status(format!("the request {problem}"), [])
}

/// An outer layer's own refusal stands.
fn unread(error: axum::Error) -> Status {
    match Status::try_from_error(error.into()) {
        Ok(status) if !status.details().is_empty() => status,
        Ok(_) => malformed("broke off"),
        Err(_) => too_large(),
    }
}

pub(super) fn encode(message: MessageDescriptor, body: &[u8]) -> Result<Vec<u8>, Status> {
    let text = str::from_utf8(body).map_err(|_| malformed("is not UTF-8"))?;
    let mut json =
        Json::parse_response(if text.trim().is_empty() { "{}" } else { text }).map_err(malformed)?;
    // A payload may be given as JSON, and is then made the text that the field holds, digit for digit.
    let each = |list: &str, within: &str| {
        let count = if let Some(Json::Array(all)) = json.at(list) { all.len() } else { 0 };
        (0..count).map(|place| format!("{list}/{place}{within}/payload")).collect()
    };
    let places = match message.name() {
        "PublishRequest" => vec!["/payload".to_owned()],
        "BatchPublishRequest" => each("/requests", ""),
        "ApplyPlanRequest" => each("/steps", "/request"),
        _ => Vec::new(),
    };
    for place in places {
        if let Some(text) = json
            .at(&place)
            .filter(|payload| !matches!(payload, Json::String(_) | Json::Null))
            .map(Json::canonical)
            && let Some(payload) = json.slot(&place)
        {
            *payload = Json::String(text.clone());
        }
    }
    // A parser's position would be one in the canonical text, not in the caller's, and a value has none.
    let value: serde_json::Value =
        serde_json::from_str(&json.canonical()).map_err(|_| malformed("has a number that fits no field"))?;
    let (name, mut track) = (message.name().to_owned(), serde_path_to_error::Track::new());
    let decoded =
        DynamicMessage::deserialize(message, serde_path_to_error::Deserializer::new(value, &mut track));
    let unfit = |problem: serde_json::Error| {
        let path = track.path();
        let place = if path.iter().next().is_some() { format!("{path}: ") } else { String::new() };
        malformed(format!("is no {name}: {place}{problem}"))
    };
    Ok(decoded.map_err(unfit)?.encode_to_vec())
}

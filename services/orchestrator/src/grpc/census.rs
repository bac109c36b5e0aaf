//! Counts a request's entries before it is decoded. Two bytes can stand for an entry that takes hundreds in memory.

use futures_util::stream;
use http_body_util::BodyExt;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use prost_reflect::MessageDescriptor;
use pubtx_proto as pb;
use tonic::Status;
use tonic::body::Body;

use super::middleware::{Middleware, Request};
use crate::api::errors::{malformed, too_large, too_many_steps};
use crate::api::wire::json::method_at;

/// Decoding one this small takes a few megabytes at worst, for a moment.
const UNCOUNTED_BYTES: usize = 8 << 10;
/// A flag and a length come before a message.
const PREFIX_BYTES: usize = 5;
/// A long plan names all of its other steps in each call, and each of those is one short string.
const MAX_OTHER_STEPS: usize = 2_000_000;

pub(super) struct Census;

impl Middleware for Census {
    type State = ();

    fn before(&self, request: &mut Request) -> Result<(), Status> {
        let Some(method) = method_at(request.uri().path()).filter(|method| !method.is_client_streaming())
        else {
            return Ok(());
        };
        let body = std::mem::take(request.body_mut());
        let counted = async move {
            let whole = body.collect().await?.to_bytes();
            if let Some((&[_, a, b, c, d], message)) =
                whole.split_first_chunk::<PREFIX_BYTES>().filter(|_| whole.len() > UNCOUNTED_BYTES)
            {
                // A second message would be decoded too.
                if message.len() > u32::from_be_bytes([a, b, c, d]) as usize {
                    return Err(malformed("has more than one message"));
                }
                count(&method.input(), message, &mut { pb::MAX_ENTRIES })?;
            }
            Ok::<_, Status>(whole)
        };
        *request.body_mut() = Body::new(axum::body::Body::from_stream(stream::once(counted)));
        Ok(())
    }
}

/// Stops at what is malformed, which the decoder then names. No message of the API holds its own kind.
pub(super) fn count(message: &MessageDescriptor, mut bytes: &[u8], room: &mut usize) -> Result<(), Status> {
    let (mut steps, mut other_steps) = (0, 0);
    while let Ok((number, wire_type)) = decode_key(&mut bytes) {
        let mut content = bytes;
        if skip_field(wire_type, number, &mut bytes, DecodeContext::default()).is_err() {
            break;
        }
        let Some(field) = message.get_field(number) else { continue };
        let is_delimited = wire_type == WireType::LengthDelimited;
        let length = decode_varint(&mut content).ok().filter(|_| is_delimited).unwrap_or(0) as usize;
        let (kind, content) = (field.kind(), content.get(..length).unwrap_or_default());
        if field.name() == "other_steps" {
            other_steps += 1;
            if other_steps > MAX_OTHER_STEPS {
                return Err(too_large());
            }
        } else if field.is_list() || field.is_map() {
            // Numbers are packed, one to a byte at worst.
            *room =
                room.checked_sub(if field.is_packed() { length.max(1) } else { 1 }).ok_or_else(too_large)?;
        }
        let Some(inner) = kind.as_message() else { continue };
        steps += usize::from(field.is_list() && matches!(inner.name(), "PublishRequest" | "PlanStep"));
        if steps > pb::MAX_BATCH_REQUESTS {
            return Err(too_many_steps(field.name()));
        }
        if !field.is_map() {
            count(inner, content, room)?;
        }
    }
    Ok(())
}

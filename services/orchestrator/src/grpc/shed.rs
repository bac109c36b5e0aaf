//! Sheds load: calls are limited by number, and their bodies by total size.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::Frame;
use parking_lot::Mutex;
use prost::Name;
use pubtx_proto as pb;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::Status;
use tonic::body::Body;

use super::middleware::{Middleware, Request};
use crate::api::errors::{overloaded, too_large};
use crate::api::wire::json::method_at;

/// Of any request but a batch: the largest payload, and room for every other field at its limit.
pub(super) const MAX_REQUEST_BYTES: usize = pubtx_proto::MAX_PAYLOAD_BYTES + (1 << 20);

const OF_MANY_STEPS: [&str; 4] = [
    pb::BatchPublishRequest::NAME,
    pb::ApplyPlanRequest::NAME,
    pb::CancelPublicationRequest::NAME,
    pb::WithdrawPublicationRequest::NAME,
];

/// Of all requests that are not yet in the ledger.
const MAX_BUFFERED_BYTES: usize = 128 << 20;

pub(super) struct Shed {
    calls: Arc<Semaphore>,
    bytes: Arc<Semaphore>,
}

/// A call's part of both limits. It is in the request's extensions, so that work which goes on after a
/// caller has hung up can keep it.
#[derive(Clone)]
pub(super) struct Allowance {
    _call: Arc<OwnedSemaphorePermit>,
    bytes: Arc<Mutex<Option<OwnedSemaphorePermit>>>,
}

impl Shed {
    pub fn new(max_calls: usize) -> Self {
        Self {
            calls: Arc::new(Semaphore::new(max_calls)),
            bytes: Arc::new(Semaphore::new(MAX_BUFFERED_BYTES)),
        }
    }
}

impl Middleware for Shed {
    type State = Arc<OwnedSemaphorePermit>;

    fn before(&self, request: &mut Request) -> Result<Self::State, Status> {
        let call = Arc::new(self.calls.clone().try_acquire_owned().map_err(|_| overloaded())?);
        let allowance = Allowance { _call: call.clone(), bytes: Arc::default() };
        request.extensions_mut().insert(allowance.clone());
        let room = match method_at(request.uri().path()) {
            // An upload keeps only a few chunks in memory, and has limits of its own.
            Some(method) if method.is_client_streaming() => return Ok(call),
            Some(method) if OF_MANY_STEPS.contains(&method.input().name()) => usize::MAX,
            // JSON may spell each letter as an escape.
            _ if request.extensions().get::<super::Transcoded>().is_some() => 3 * MAX_REQUEST_BYTES,
            _ => MAX_REQUEST_BYTES,
        };
        let inner = std::mem::take(request.body_mut());
        *request.body_mut() = Body::new(Metered { inner, budget: self.bytes.clone(), allowance, room });
        Ok(call)
    }
}

struct Metered {
    inner: Body,
    budget: Arc<Semaphore>,
    allowance: Allowance,
    /// How many more bytes this request may have.
    room: usize,
}

impl http_body::Body for Metered {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let frame = ready!(Pin::new(&mut self.inner).poll_frame(context));
        if let Some(data) = frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref()) {
            let Some(room) = self.room.checked_sub(data.len()) else {
                return Poll::Ready(Some(Err(too_large())));
            };
            self.room = room;
            let Ok(more) = self.budget.clone().try_acquire_many_owned(data.len() as u32) else {
                return Poll::Ready(Some(Err(overloaded())));
            };
            match &mut *self.allowance.bytes.lock() {
                Some(held) => held.merge(more),
                empty => *empty = Some(more),
            }
        }
        Poll::Ready(frame)
    }
}

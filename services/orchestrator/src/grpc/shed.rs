//! Sheds load: calls are limited by number, and their bodies by total size and by time. No caller can take all of
//! either, and operators have room of their own.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::Frame;
use parking_lot::Mutex;
use prost::Name;
use pubtx_proto as pb;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{Instant, Sleep, sleep_until};
use tonic::Status;
use tonic::body::Body;

use super::middleware::{Middleware, Request};
use crate::api::errors::{ErrorReason, overloaded, too_large};
use crate::api::wire::json::method_at;
use crate::callers::Caller;
use crate::config::Config;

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

/// Of one caller's.
const CALLERS_BYTES: usize = MAX_BUFFERED_BYTES / 2;
/// The start of each body, which `max_calls` bounds. So `status` and `pause` get in whatever else is buffered.
const FREE_BYTES: usize = 16 << 10;
/// Beyond `max_calls`.
const OPERATORS_CALLS: usize = 64;
/// A body has this long, and more for each byte that has come.
const BODY_TIME: Duration = Duration::from_secs(30);
const SLOWEST_BYTES_A_SECOND: f64 = 65_536.0;

pub(super) struct Shed {
    config: watch::Receiver<Arc<Config>>,
    all: Room,
    operators_calls: Arc<Semaphore>,
    /// By scope.
    shares: Mutex<HashMap<String, Room>>,
}

#[derive(Clone)]
struct Room {
    calls: Arc<Semaphore>,
    bytes: Arc<Semaphore>,
}

/// A call's part of both limits. It is in the request's extensions, so that work which goes on after a
/// caller has hung up can keep it.
#[derive(Clone)]
pub(super) struct Allowance {
    _call: Arc<Seats>,
    /// Of the whole, and of its caller's share.
    bytes: Arc<Mutex<[Option<OwnedSemaphorePermit>; 2]>>,
}

type Seats = (OwnedSemaphorePermit, Option<OwnedSemaphorePermit>);

impl Room {
    fn new(calls: usize, bytes: usize) -> Self {
        Self { calls: Arc::new(Semaphore::new(calls)), bytes: Arc::new(Semaphore::new(bytes)) }
    }
}

impl Shed {
    pub fn new(config: watch::Receiver<Arc<Config>>) -> Self {
        let all = Room::new(config.borrow().max_calls, MAX_BUFFERED_BYTES);
        Self {
            config,
            all,
            operators_calls: Arc::new(Semaphore::new(OPERATORS_CALLS)),
            shares: Mutex::default(),
        }
    }

    /// `None` while nobody else publishes.
    fn share_of(&self, caller: &Caller) -> Option<Room> {
        let config = self.config.borrow();
        config.callers.all().find(|other| other.publishes() && other.scope != caller.scope)?;
        let mut shares = self.shares.lock();
        let new = || Room::new((config.max_calls * 3).div_ceil(4), CALLERS_BYTES);
        Some(
            shares
                .get(&caller.scope)
                .cloned()
                .unwrap_or_else(|| shares.entry(caller.scope.clone()).or_insert_with(new).clone()),
        )
    }

    fn seats(&self, share: Option<&Room>, is_operators: bool) -> Option<Seats> {
        let take = |calls: &Arc<Semaphore>| calls.clone().try_acquire_owned().ok();
        let usual = || {
            Some((take(&self.all.calls)?, share.map_or(Some(None), |share| take(&share.calls).map(Some))?))
        };
        usual().or_else(|| Some((is_operators.then(|| take(&self.operators_calls))??, None)))
    }
}

impl Middleware for Shed {
    type State = Arc<Seats>;

    fn before(&self, request: &mut Request) -> Result<Self::State, Status> {
        let caller = request.extensions().get::<Arc<Caller>>();
        let share = caller.and_then(|caller| self.share_of(caller));
        let is_operators = caller.is_some_and(|caller| caller.is_operator)
            && request.uri().path().starts_with("/pubtx.v1.OperatorService/");
        let call = Arc::new(self.seats(share.as_ref(), is_operators).ok_or_else(overloaded)?);
        let allowance = Allowance { _call: call.clone(), bytes: Arc::default() };
        request.extensions_mut().insert(allowance.clone());
        let room = match method_at(request.uri().path()) {
            // An upload keeps only a few chunks in memory, and has limits of its own.
            Some(method) if method.is_client_streaming() => return Ok(call),
            Some(method) if OF_MANY_STEPS.contains(&method.input().name()) => {
                pb::MAX_BATCH_BYTES + FREE_BYTES
            }
            // JSON may spell each letter as an escape.
            _ if request.extensions().get::<super::Transcoded>().is_some() => 3 * MAX_REQUEST_BYTES,
            _ => MAX_REQUEST_BYTES,
        };
        let inner = std::mem::take(request.body_mut());
        let budgets = [Some(self.all.bytes.clone()), share.map(|share| share.bytes)];
        *request.body_mut() = Body::new(Metered {
            inner,
            budgets,
            allowance,
            room,
            received: 0,
            began: Instant::now(),
            alarm: None,
        });
        Ok(call)
    }
}

struct Metered {
    inner: Body,
    budgets: [Option<Arc<Semaphore>>; 2],
    allowance: Allowance,
    /// How many bytes this request may have.
    room: usize,
    received: usize,
    began: Instant,
    /// Set only once the body has had to be waited for.
    alarm: Option<Pin<Box<Sleep>>>,
}

impl Metered {
    fn take(&mut self, bytes: usize) -> Result<(), Status> {
        let before = self.received.max(FREE_BYTES);
        self.received += bytes;
        if self.received > self.room {
            return Err(too_large());
        }
        let Some(more @ 1..) = self.received.checked_sub(before) else { return Ok(()) };
        for (budget, held) in self.budgets.iter().zip(self.allowance.bytes.lock().iter_mut()) {
            let Some(budget) = budget else { continue };
            let more = budget.clone().try_acquire_many_owned(more as u32).map_err(|_| overloaded())?;
            match held {
                Some(held) => held.merge(more),
                empty => *empty = Some(more),
            }
        }
        Ok(())
    }

    fn poll_lateness(&mut self, context: &mut Context<'_>) -> Poll<Status> {
        let end =
            self.began + BODY_TIME + Duration::from_secs_f64(self.received as f64 / SLOWEST_BYTES_A_SECOND);
        let alarm = self.alarm.get_or_insert_with(|| Box::pin(sleep_until(end)));
        alarm.as_mut().reset(end);
        ready!(alarm.as_mut().poll(context));
        Poll::Ready(
            ErrorReason::Overloaded
                .status("the request came too slowly; nothing was recorded, so repeat it", []),
        )
    }
}

impl http_body::Body for Metered {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let Poll::Ready(frame) = Pin::new(&mut self.inner).poll_frame(context) else {
            return self.poll_lateness(context).map(|late| Some(Err(late)));
        };
        let bytes = frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref()).map_or(0, Bytes::len);
        Poll::Ready(self.take(bytes).map_or_else(|refusal| Some(Err(refusal)), |()| frame))
    }
}

#[cfg(test)]
mod tests {
    use futures_util::{StreamExt, stream};
    use http_body_util::BodyExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_body_that_stalls_is_refused_and_gives_its_room_back() {
        let (room, began) = (Room::new(1, 1 << 20), Instant::now());
        let pieces = stream::iter([Ok::<_, Status>(vec![0; 1 << 20])]).chain(stream::pending());
        let seat = room.calls.clone().try_acquire_owned().unwrap();
        let body = Metered {
            inner: Body::new(axum::body::Body::from_stream(pieces)),
            budgets: [Some(room.bytes.clone()), None],
            allowance: Allowance { _call: Arc::new((seat, None)), bytes: Arc::default() },
            room: usize::MAX,
            received: 0,
            began,
            alarm: None,
        };
        assert_eq!(body.collect().await.unwrap_err().code(), tonic::Code::ResourceExhausted);
        assert_eq!(began.elapsed().as_secs(), 30 + 16);
        assert_eq!((room.calls.available_permits(), room.bytes.available_permits()), (1, 1 << 20));
    }
}

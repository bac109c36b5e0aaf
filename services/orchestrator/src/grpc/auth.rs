//! Turns a bearer token into a caller, before any of the body is read. A stream ends once its token is revoked.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http_body::Frame;
use tokio::sync::watch;
use tonic::Status;
use tonic::body::Body;

use super::middleware::{Middleware, Request, Response};
use crate::api::errors::ErrorReason;
use crate::api::wire::json::method_at;
use crate::callers::Caller;
use crate::config::Config;

/// A token's file can change without a reload.
const RECHECK_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Auth(pub watch::Receiver<Arc<Config>>);

impl Middleware for Auth {
    /// For a call that answers with a stream: its revocation.
    type State = Option<BoxFuture<'static, ()>>;

    fn before(&self, request: &mut Request) -> Result<Self::State, Status> {
        let header = request
            .headers()
            .get(http::header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.split_once(' '));
        let token =
            header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
        let caller = self.0.borrow().callers.authenticate(token).ok_or_else(refused)?;
        let method = method_at(request.uri().path());
        let watch = || revoked(self.0.clone(), token.map(str::to_owned), caller.clone()).boxed();
        let revocation = method.is_some_and(|method| method.is_server_streaming()).then(watch);
        if let Some(of_upload) = method.is_some_and(|method| method.is_client_streaming()).then(watch) {
            make_revocable(request.body_mut(), of_upload, false);
        }
        request.extensions_mut().insert(caller);
        Ok(revocation)
    }

    fn after(revocation: Self::State, response: &mut Response) {
        // A refusal has its status in the headers, and no body to end.
        if let Some(revocation) = revocation.filter(|_| !response.headers().contains_key("grpc-status")) {
            make_revocable(response.body_mut(), revocation, true);
        }
    }
}

async fn revoked(mut config: watch::Receiver<Arc<Config>>, token: Option<String>, caller: Arc<Caller>) {
    let still_holds = |config: &Config| {
        config.callers.authenticate(token.as_deref()).is_some_and(|now| caller.has_lost_nothing_in(&now))
    };
    while still_holds(&config.borrow_and_update()) {
        if let Ok(Err(_)) = tokio::time::timeout(RECHECK_INTERVAL, config.changed()).await {
            return;
        }
    }
}

struct Revocable {
    /// `None` once it has ended.
    open: Option<(Body, BoxFuture<'static, ()>)>,
    /// A response has its status in its trailers. A request must fail, or it would pass for a whole upload.
    is_response: bool,
}

fn make_revocable(body: &mut Body, revocation: BoxFuture<'static, ()>, is_response: bool) {
    *body = Body::new(Revocable { open: Some((std::mem::take(body), revocation)), is_response });
}

impl http_body::Body for Revocable {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let Some((body, revocation)) = &mut self.open else { return Poll::Ready(None) };
        if revocation.poll_unpin(context).is_pending() {
            return Pin::new(body).poll_frame(context);
        }
        self.open = None;
        let mut trailers = http::HeaderMap::new();
        let end = if self.is_response { refused().add_header(&mut trailers) } else { Err(refused()) };
        Poll::Ready(Some(end.map(|()| Frame::trailers(trailers))))
    }
}

pub(super) fn refused() -> Status {
    ErrorReason::TokenRefused.status("send a configured caller's token as `authorization: Bearer TOKEN`", [])
}

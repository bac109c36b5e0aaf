//! The server span of each call.

use std::sync::Arc;

use http::HeaderMap;
use http_body_util::BodyExt;
use tonic::body::Body;
use tonic::{Code, Status};

use super::middleware::{Middleware, Request, Response};
use crate::telemetry::{CallSpan, Traces};

pub(super) struct Trace(pub Arc<Traces>);

impl Middleware for Trace {
    type State = CallSpan;

    fn before(&self, request: &mut Request) -> Result<CallSpan, Status> {
        let (span, link) = self.0.call(request.uri().path(), request.headers());
        request.extensions_mut().insert(link);
        Ok(span)
    }

    fn after(span: CallSpan, response: &mut Response) {
        // An early error comes in the headers. Any other status is in the trailers.
        if let Some(code) = code_in(response.headers()) {
            span.end(code);
        } else if span.is_exported() {
            let mut open = Open(Some(span));
            let body = std::mem::take(response.body_mut()).map_frame(move |frame| {
                if let Some(code) = frame.trailers_ref().and_then(code_in) {
                    open.end(code);
                }
                frame
            });
            *response.body_mut() = Body::new(body);
        }
    }
}

/// The span of a call whose answer has begun. If that is dropped first, the client has hung up.
struct Open(Option<CallSpan>);

impl Open {
    fn end(&mut self, code: Code) {
        if let Some(span) = self.0.take() {
            span.end(code);
        }
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.end(Code::Cancelled);
    }
}

fn code_in(headers: &HeaderMap) -> Option<Code> {
    headers.get("grpc-status").map(|code| Code::from_bytes(code.as_bytes()))
}

//! The server span of each call.

use std::sync::Arc;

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
        // An error comes in the headers; a success has its status in the trailers.
        span.end(
            response.headers().get("grpc-status").map_or(Code::Ok, |code| Code::from_bytes(code.as_bytes())),
        );
    }
}

//! Turns a bearer token into a caller, before any of the body is read.

use tonic::Status;

use super::middleware::{Middleware, Request};
use crate::ErrorReason;
use crate::callers::Callers;

pub(super) struct Auth(pub Callers);

impl Middleware for Auth {
    type State = ();

    fn before(&self, request: &mut Request) -> Result<(), Status> {
        let header = request
            .headers()
            .get(http::header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.split_once(' '));
        let token =
            header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, token)| token.trim());
        let caller = self.0.authenticate(token).ok_or_else(refused)?;
        request.extensions_mut().insert(caller);
        Ok(())
    }
}

pub(super) fn refused() -> Status {
    ErrorReason::TokenRefused.status("send a configured caller's token as `authorization: Bearer TOKEN`", [])
}

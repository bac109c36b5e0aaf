//! Gives an ErrorInfo to the errors that tonic raises before a handler runs.

use tonic::{Code, Status};

use super::middleware::{Middleware, Request, Response};
use crate::api::errors::ErrorReason;
use crate::api::errors::too_large;

pub(super) struct ErrorInfo;

impl Middleware for ErrorInfo {
    type State = ();

    fn before(&self, _: &mut Request) -> Result<(), Status> {
        Ok(())
    }

    fn after((): (), response: &mut Response) {
        let bare = Status::from_header_map(response.headers())
            .filter(|status| status.code() != Code::Ok && status.details().is_empty());
        let Some(status) = bare else { return };
        let explained = match status.code() {
            Code::OutOfRange => too_large(),
            Code::Unimplemented => ErrorReason::UnknownMethod
                .status("this server has no such method, or does not take this compression", []),
            _ => ErrorReason::MalformedCall
                .status(format!("the request could not be read: {}", status.message()), []),
        };
        *response = explained.into_http();
    }
}

//! The ways in which a request gets no response.

use std::error::Error;

use pubtx_contract::FileFault;

use crate::pool::root_cause;
use crate::response::Response;
use crate::upload::Progress;

pub(crate) struct Failure {
    pub kind: FailureKind,
    pub detail: String,
    /// The status and headers, if they came and the body did not.
    pub head: Option<Box<Response>>,
}

impl Failure {
    pub fn new(kind: FailureKind, detail: impl Into<String>) -> Self {
        Self { kind, detail: detail.into(), head: None }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FailureKind {
    /// An adapter has sent nothing, and says why.
    Declined,
    /// After these three the request cannot have arrived whole.
    Connect,
    FileLost,
    FileStoreDown,
    Timeout,
    ConnectionLost,
    ResponseTooLarge,
}

impl FailureKind {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Connect | Self::Declined => "connect",
            Self::FileLost | Self::FileStoreDown => "file_unavailable",
            Self::Timeout => "timeout",
            Self::ConnectionLost => "connection_lost",
            Self::ResponseTooLarge => "response_too_large",
        }
    }
}

pub(super) fn file_failure(progress: &Progress) -> Option<Failure> {
    let (name, fault) = progress.fault()?;
    let kind = if matches!(fault, FileFault::Unreachable(_)) {
        FailureKind::FileStoreDown
    } else {
        FailureKind::FileLost
    };
    Some(Failure::new(kind, format!("the file {name:?} {fault}")))
}

pub(super) fn timed_out(detail: &str) -> Failure {
    Failure::new(FailureKind::Timeout, detail)
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let (is_connect, is_refused) = (error.is_connect(), is_refused_stream(&error));
        let cause = root_cause(&error.without_url());
        if is_connect {
            Self::new(FailureKind::Connect, format!("could not connect: {cause}"))
        } else if is_refused {
            Self::new(FailureKind::Connect, "the server refused the stream before it did anything with it")
        } else {
            Self::new(FailureKind::ConnectionLost, cause)
        }
    }
}

/// RFC 9113, section 8.7: a server may say this only of a request that it has not begun to process.
fn is_refused_stream(error: &reqwest::Error) -> bool {
    let causes = std::iter::successors(error.source(), |error| (*error).source());
    // An error of the body comes after an answer.
    error.is_request()
        && causes.filter_map(|cause| cause.downcast_ref::<h2::Error>()).any(|error| {
            error.is_reset() && error.is_remote() && error.reason() == Some(h2::Reason::REFUSED_STREAM)
        })
}

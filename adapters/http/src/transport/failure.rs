//! The ways in which a request gets no response.

use pubtx_contract::FileFault;

use crate::pool::root_cause;
use crate::upload::Progress;

pub(crate) struct Failure {
    pub kind: FailureKind,
    pub detail: String,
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
    Some(Failure { kind, detail: format!("the file {name:?} {fault}") })
}

pub(super) fn timed_out(detail: &str) -> Failure {
    Failure { kind: FailureKind::Timeout, detail: detail.into() }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let is_connect = error.is_connect();
        let cause = root_cause(&error.without_url());
        if is_connect {
            Self { kind: FailureKind::Connect, detail: format!("could not connect: {cause}") }
        } else {
            Self { kind: FailureKind::ConnectionLost, detail: cause }
        }
    }
}

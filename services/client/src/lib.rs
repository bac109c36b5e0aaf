//! A pubtx client that retries Publish safely and waits for the outcome.
//!
//! ```no_run
//! # async fn example(request: pubtx_client::pb::PublishRequest) -> Result<(), pubtx_client::Error> {
//! use pubtx_client::Client;
//!
//! let client = Client::builder("127.0.0.1:50051").token("the caller's token").connect().await?;
//! let transaction = client.ensure_published(request, std::time::Duration::from_secs(60)).await?;
//! println!("published as {}", transaction.provider_resource_id);
//! # Ok(())
//! # }
//! ```

mod connect;
mod outcome;
mod outcomes;
mod packed;
mod parts;
mod plan;
mod publish;
mod upload;

pub use pubtx_proto as pb;
use tonic_types::StatusExt;

pub use crate::connect::{Builder, Client, Connection};
pub use crate::outcome::{Batch, Outcome};
pub use crate::outcomes::Outcomes;
pub use crate::packed::Packed;
pub use crate::plan::{LongAnswer, LongPlan};

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("cannot reach pubtx at {address}")]
    Connect { address: String, source: tonic::transport::Error },
    #[error("a CA is given, but {address} would be reached without TLS; write https://")]
    NotTls { address: String },
    #[error("the token is not one line of printable ASCII")]
    Token,
    /// The server refused the call. Repeating it as it is will not help.
    #[error("{}", .0.message())]
    Refused(tonic::Status),
    /// No answer came in time. The intent may be recorded: publish it again under the same id.
    #[error("no answer from pubtx ({}); the intent may be recorded, so repeat it under the same id", .0.message())]
    NoAnswer(tonic::Status),
    /// From [`Client::ensure_published`], for any outcome but published.
    #[error("{} {}", .0.transaction().summary, .0.transaction().next_step)]
    Outcome(Box<Outcome>),
    #[error("cannot read {}", .path.display())]
    File { path: std::path::PathBuf, source: std::io::Error },
}

/// One entry of the metadata in a status's ErrorInfo, such as its `field`.
pub fn error_metadata(status: &tonic::Status, key: &str) -> Option<String> {
    status.get_details_error_info()?.metadata.remove(key)
}

/// The `reason` of a status's ErrorInfo, such as `DUPLICATE_BLOCKED`.
pub fn error_reason(status: &tonic::Status) -> Option<String> {
    status.get_details_error_info().map(|info| info.reason)
}

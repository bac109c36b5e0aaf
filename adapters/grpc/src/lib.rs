//! Calls an adapter that is a program of its own. Its description becomes a profile, and each of that profile's
//! requests becomes one gRPC call, so markers, comparisons and the send site are those of any other provider.

mod connection;
mod description;
mod remote;

pub use connection::Address;
pub use description::describe;
pub use remote::{Remote, Trial};

//! Requests that another program carries out. They are built, judged and compared like any others, so an adapter
//! has no say in what its answers prove.

use std::time::Instant;

use async_trait::async_trait;
use pubtx_contract::{File, Json, Purpose};

/// Of all the files of one request, which are handed over whole.
pub(crate) const MAX_RELAYED_BYTES: u64 = 16 << 20;

#[async_trait]
pub trait Relay: Send + Sync {
    /// Where the adapter is told to go. It is part of each request's fingerprint.
    fn destination(&self) -> &str;

    /// Makes one call, and gives its outcome as a status and a body.
    async fn call(&self, message: Relayed<'_>) -> Result<(u16, String), Undelivered>;
}

pub struct Relayed<'a> {
    pub purpose: Purpose,
    /// The request's body.
    pub request: Json,
    pub secret: &'a str,
    /// Each under the name that the operation gives it.
    pub files: Vec<(String, File, Vec<u8>)>,
    pub deadline: Instant,
}

pub enum Undelivered {
    /// Nothing can have reached the provider.
    NotSent(String),
    /// The same, in the adapter's own words, which may quote the payload.
    Declined(String),
    Lost(String),
}

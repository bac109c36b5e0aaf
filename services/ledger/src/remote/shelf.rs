//! What a git remote and a bucket have in common: one value, which is replaced only if it is as it was read.

use async_trait::async_trait;
use bytes::Bytes;

/// Of the stored image. A ledger is let grow past its limit by the outcomes of what it has accepted, but not this far.
pub(super) const MAX_STORED_BYTES: u64 = 96 << 20;

/// A commit's id, or an object's ETag.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Version(pub String);

#[async_trait]
pub(super) trait Shelf: Send + Sync {
    async fn read(&self) -> Result<Option<(Version, Bytes)>, RemoteError>;

    /// `expected` is `None` where there is no value yet. After an error, only a read shows what is there.
    async fn replace(&self, expected: Option<&Version>, image: Bytes) -> Result<Version, RemoteError>;
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum RemoteError {
    #[error(
        "a ledger in git or in a bucket is sealed, so the config needs `[secrets] keys = [{{ env = \"PUBTX_KEY\" }}]`; make \
         the key with `openssl rand -base64 32`, and keep it"
    )]
    NoKeys,
    #[error("cannot read the remote ledger: {0}")]
    Unreadable(String),
    #[error(
        "cannot write the remote ledger, so nothing more is sent; check that this run may write there: {0}"
    )]
    Unwritable(String),
    #[error("what ledger.url names is not a pubtx ledger, and was left as it is")]
    NotALedger,
    #[error(
        "no key in [secrets] opens the remote ledger: it was sealed with another, or is damaged. It was left as it is"
    )]
    OtherKey,
    #[error("what ledger.url names is too large for a remote ledger, whose limit is 32 MiB; use PostgreSQL")]
    TooLarge,
    #[error(
        "the bucket's store ignores conditional writes, so two runs could both send; use another store, or `git:`"
    )]
    Unconditional,
    #[error("a running `pubtx serve` has the remote ledger; leave out --config, and call that server")]
    Served,
    /// This run held no lease, so it had nothing under way, and can start over.
    #[error("another run has written the remote ledger first")]
    Forestalled,
    #[error(
        "the remote ledger was deleted or put back during this run, as `git push --mirror` does, so nothing more is sent. Put the \
         latest one back, or run `pubtx restore begin`, before you publish again"
    )]
    Lost,
    #[error("another run has taken over the remote ledger, so this one sends nothing more; run it again")]
    Overtaken,
}

//! A file that an intent names. Its bytes are in the server's store.

use bytes::Bytes;
use data_encoding::HEXLOWER;
use futures_util::stream::BoxStream;
use minicbor::{Decode, Encode};
use ring::digest::{Context, SHA256};

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct File {
    /// [`sha256_label`] of its bytes.
    #[n(0)]
    pub digest: String,
    #[n(1)]
    pub name: String,
    #[n(2)]
    pub media_type: String,
    /// From the store. It follows from the digest, so it is no part of an intent's identity.
    #[n(3)]
    pub size: u64,
}

impl File {
    pub fn hex_digest(&self) -> &str {
        self.digest.trim_start_matches("sha256:")
    }

    pub(crate) fn identity(&self) -> [&String; 3] {
        [&self.digest, &self.name, &self.media_type]
    }
}

pub type FileBytes = BoxStream<'static, Result<Bytes, FileFault>>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FileFault {
    #[error("is missing from the file store")]
    Missing,
    #[error("is damaged in the file store")]
    Damaged,
    /// It may be there when the store is asked again.
    #[error("cannot be read from the file store: {0}")]
    Unreachable(String),
}

/// The digest and size of bytes that come in pieces.
#[derive(Clone)]
pub struct Digester {
    hash: Context,
    pub size: u64,
}

impl Default for Digester {
    fn default() -> Self {
        Self { hash: Context::new(&SHA256), size: 0 }
    }
}

impl Digester {
    pub fn add(&mut self, bytes: &[u8]) {
        self.hash.update(bytes);
        self.size += bytes.len() as u64;
    }

    /// `sha256:` and the hex digest.
    pub fn label(&self) -> String {
        format!("sha256:{}", HEXLOWER.encode(self.hash.clone().finish().as_ref()))
    }
}

/// The [`label`](Digester::label) of bytes that are all at hand.
pub fn sha256_label(bytes: &[u8]) -> String {
    let mut digester = Digester::default();
    digester.add(bytes);
    digester.label()
}

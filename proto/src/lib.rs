//! The gRPC API of pubtx, `pubtx.v1`: its messages, clients and servers.

mod codec;
#[allow(clippy::all, clippy::unwrap_used)]
mod generated {
    tonic::include_proto!("pubtx.v1");
}
mod names;

pub use generated::*;

/// The encoded `FileDescriptorSet`, for reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The `domain` of every `google.rpc.ErrorInfo`.
pub const ERROR_DOMAIN: &str = "pubtx";

/// The most that a payload may be, as it is written in a request.
pub const MAX_PAYLOAD_BYTES: usize = 1 << 20;

/// The most that a batch may have, in requests and in bytes.
pub const MAX_BATCH_REQUESTS: usize = 1000;
pub const MAX_BATCH_BYTES: usize = 32 << 20;
/// In all of one request's lists and maps, since each takes far more memory than bytes.
pub const MAX_ENTRIES: usize = 300_000;

/// The most steps that one call cancels or withdraws.
pub const MAX_STOPPED_STEPS: usize = 20_000;

/// The most that one message of an upload may carry.
pub const MAX_CHUNK_BYTES: usize = 1 << 20;

/// The metadata in which an upload may say its size, so that a file which is too large is refused at once.
pub const FILE_SIZE_KEY: &str = "pubtx-file-size";

/// Milliseconds since the epoch as a timestamp.
pub fn timestamp(millis: i64) -> prost_types::Timestamp {
    prost_types::Timestamp {
        seconds: millis.div_euclid(1000),
        nanos: millis.rem_euclid(1000) as i32 * 1_000_000,
    }
}

/// A timestamp as milliseconds since the epoch.
pub fn epoch_millis(time: &prost_types::Timestamp) -> i64 {
    time.seconds.saturating_mul(1000).saturating_add((time.nanos / 1_000_000).into())
}

/// Milliseconds as a duration.
pub fn span(millis: i64) -> prost_types::Duration {
    prost_types::Duration { seconds: millis / 1000, nanos: (millis % 1000) as i32 * 1_000_000 }
}

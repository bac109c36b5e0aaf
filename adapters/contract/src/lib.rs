//! The vocabulary that pubtx shares with its adapters: what is to be created ([`Intent`]), what a
//! provider promises ([`Contract`]), and what it showed ([`Answer`], [`Scan`], [`ReadBack`]).
//! Nothing here does I/O.

mod adapter;
mod change;
mod evidence;
mod file;
mod input;
mod intent;
mod json;
mod promise;
#[cfg(test)]
mod properties;
mod series;
mod token;

pub use adapter::{
    Adapter, Call, Exchange, Invalid, ListPlace, Prepared, Preview, Purpose, Search, Unmetered,
};
pub use change::{Change, ChangeKind, Revisit, Subject};
pub use evidence::{
    Answer, Check, CheckKind, Class, Format, Gone, Identified, ListFacts, Marked, Miss, Polled, ReadBack,
    Reading, Scan,
};
pub use file::{Digester, File, FileBytes, FileFault, sha256_label};
pub use input::{ID_OUTPUT, Input, MAX_OUTPUT_BYTES, MAX_OUTPUTS, Outputs, Target};
pub use intent::{Intent, Key, fingerprint};
pub use json::{Json, JsonError, MAX_DEPTH, Object};
pub use promise::{Contract, KeyPromise, LookupPromise, Method, SecretOwner, Terms};
pub use pubtx_time::{Backoff, Span, Time};
pub use series::{Series, step_of};
pub use token::{AccessToken, NoToken, Refreshed, Refresher, TokenNeed};

/// The most that a payload may be, also once its inputs are in it.
pub const MAX_PAYLOAD_BYTES: usize = 1 << 20;

/// The most that an id or a name may be.
pub const MAX_ID_BYTES: usize = 256;

/// As long as a key of S3.
pub const MAX_RESOURCE_ID_BYTES: usize = 1024;

/// Whether a resource id can be stored, and put into a path.
pub fn is_usable_id(id: &str) -> bool {
    id.len() <= MAX_RESOURCE_ID_BYTES && !matches!(id, "" | "." | "..") && !id.contains(char::is_control)
}

//! The adapters for HTTP providers. A [`Profile`] describes an API in TOML, and says for each
//! operation how duplicates are prevented: by idempotency key, by unique name, or by reading before a
//! retry. No provider is named in this code, but for the AT Protocol's `facets`.
//!
//! Every call goes the same way: a `request` is built from an endpoint of the profile, a `credential`
//! signs it, and the `transport` sends it.

mod account;
mod account_urls;
mod adapter;
mod body;
mod catalogue;
mod codec;
mod continuation;
mod contract;
mod create;
mod credential;
mod defaults;
mod download;
mod facets;
mod file_checks;
mod listed_item;
mod listing;
mod literal;
mod look_alike;
mod lookup;
mod names;
mod normalize;
mod number;
mod outputs;
mod paging;
mod parent;
mod payload;
pub mod play;
mod pointer;
mod pool;
mod prepared;
mod profile;
#[cfg(test)]
mod properties;
mod provider;
mod public;
mod read_back;
mod refresh;
mod relay;
mod request;
mod requester;
mod response;
mod revisit;
mod revisited;
mod scan;
mod scrubber;
mod setup_error;
mod shared_scan;
mod template;
mod token_answer;
mod token_cache;
mod transcript;
mod transport;
mod uncompared;
mod upload;
mod urls;
mod variable;
mod whoami;
mod xml;

pub use adapter::HttpAdapter;
pub use catalogue::{BUILT_IN, built_in};
pub use pool::{Connection, OAuthClient, install_tls_provider};
pub use profile::{Bounds, Example, Limits, Outline, Profile, Provenance};
pub use provider::{Provider, is_base_url};
pub use public::Network;
pub use relay::{Relay, Relayed, Undelivered};
pub use setup_error::SetupError;

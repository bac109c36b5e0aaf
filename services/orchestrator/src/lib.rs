//! The pubtx server. A call comes in through the `grpc` layers, is checked and answered by `api`, and
//! is carried out by the engine. The `gateway` hands calls in JSON to the same layers, and the `console` calls the same
//! `api`.

mod api;
mod callers;
mod chores;
mod config;
mod console;
pub mod describe;
mod gateway;
mod grpc;
mod housekeeping;
mod json;
mod listener;
#[cfg(test)]
mod properties;
mod reload;
mod restore;
mod sealing;
mod server;
mod setup;
mod telemetry;
mod vault;
mod veil;

pub use api::errors::ErrorReason;
pub use config::{Address, Config, Listening, ProviderConfig};
pub use gateway::openapi;
pub use restore::{RestoreOptions, Restored, begin_restore};
pub use server::Server;
pub use telemetry::init_logs;

/// Text from the system's source of randomness, fit for a bearer token.
pub fn random_token() -> anyhow::Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(|error| anyhow::anyhow!("the system has no randomness: {error}"))?;
    Ok(data_encoding::HEXLOWER.encode(&bytes))
}

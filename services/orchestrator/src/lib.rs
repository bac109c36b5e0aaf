//! The pubtx server. Each module uses only those below it:
//!
//! | Module | Job |
//! |---|---|
//! | `server` | Starts, reloads and stops the rest |
//! | `console`, `gateway`, `grpc`, `listener` | The ways in: pages, JSON over HTTP, and gRPC |
//! | `jobs` | What a server does unasked |
//! | `api` | What each call does, however it arrived |
//! | `setup`, `telemetry` | What the engine is given, and what it reports |
//! | `config` | The config file, checked |
//! | `callers`, `sealing` | Who may do what, and the keys for stored secrets |

mod api;
mod callers;
mod config;
mod console;
mod gateway;
mod grpc;
mod jobs;
mod listener;
#[cfg(test)]
mod properties;
mod sealing;
mod server;
mod setup;
mod telemetry;

pub use api::errors::ErrorReason;
pub use config::{Address, Config, Listening, ProviderConfig};
pub use gateway::openapi;
pub use sealing::random_token;
pub use server::{RestoreOptions, Restored, Run, Server, begin_restore};
pub use telemetry::init_logs;

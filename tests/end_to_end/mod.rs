//! The real binary, a real ledger and the mock provider.

mod bad_input;
mod client;
mod commands;
mod console;
mod crashes;
mod files;
mod flow;
mod ledger_outage;
mod operator;
mod outage;
mod probe;
mod publish;
mod recovery;
mod replicas;
mod restore;
mod secrets;
mod streams;
mod telemetry;
mod tls;

//! The tests that need a provider, a ledger or the binary. Each judges a publish by what the provider
//! received and holds. With `PUBTX_POSTGRES` set, every ledger is a database there. Tests that need a
//! server installed are ignored; `.ci/run` runs them.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod compatibility;
mod contract;
mod end_to_end;
mod ledger;
mod manual;
mod real_servers;
mod support;

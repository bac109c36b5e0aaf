//! Stored accounts.

mod list;
mod put;
mod rekey;

//! The calls that concern a server or a provider, and no one transaction.

mod audit;
mod pause;
pub(super) mod reload;
mod restore_mode;
mod status;

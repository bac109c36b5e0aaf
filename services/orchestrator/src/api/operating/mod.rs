//! The calls that concern a server or a provider, and no one transaction.

mod audit;
mod audit_run;
mod difference;
mod pause;
pub(super) mod reload;
mod restore_mode;
mod status;

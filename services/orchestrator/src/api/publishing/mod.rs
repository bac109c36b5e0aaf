//! Recording intents and their files.

mod catalogue;
pub(super) mod checking;
pub(super) mod follow;
pub(super) mod publish;
pub(super) mod quota;
mod rest;
mod subjects;
pub(super) mod submission;
pub(super) mod upload;
pub(super) mod waiting;

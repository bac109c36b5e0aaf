//! Recording intents and their files.

mod follow;
pub(super) mod publish;
pub(super) mod quota;
mod rest;
mod subjects;
mod submission;
pub(super) mod upload;
pub(super) mod waiting;

//! The rules of the deciding function, as tables.
#![allow(clippy::panic, clippy::unwrap_used)]

mod accounts;
mod budget;
mod changes;
mod classes;
mod diagram;
mod doubt;
mod edges;
mod forgetting;
mod holds;
mod lookups;
mod night;
mod patience;
mod people;
mod properties;
mod replays;
mod revisions;
mod run;
mod scopes;
mod steps;
mod verifying;

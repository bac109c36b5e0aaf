//! The rules of the deciding function, as tables.
#![allow(clippy::panic, clippy::unwrap_used)]

mod accounts;
mod budget;
mod changes;
mod classes;
mod diagram;
mod doubt;
mod edges;
mod holds;
mod lookups;
mod night;
mod patience;
mod people;
mod properties;
mod replays;
mod run;
mod scopes;
mod steps;
mod verifying;

//! The rules of the deciding function, as tables.
#![allow(clippy::panic, clippy::unwrap_used)]

mod accounts;
mod budget;
mod changes;
mod classes;
mod diagram;
mod doubt;
mod edges;
mod lookups;
mod night;
mod people;
mod properties;
mod replays;
mod run;
mod steps;
mod verifying;

//! Plans: a caller says which steps it wants, and the server compares them with what it has recorded.
//!
//! `steps` finds each one's intent, `compare` asks the machine what to do about it, and `amendment` works out what
//! corrects a published one. `dropped` and `likeness` look across the steps. `apply` carries it all out in one commit.

mod amendment;
mod apply;
mod compare;
mod dropped;
mod likeness;
mod named;
mod steps;
mod verdict;
mod withdraw;
mod withdrawal_order;

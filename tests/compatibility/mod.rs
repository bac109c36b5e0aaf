//! What a release promises to keep: its interface, and every ledger that it wrote.

mod interface;
mod ledger_features;
mod ledger_format;
mod upgrade;

//! What a release promises to keep, and the docs that have to stay true to the code.

mod docs;
mod interface;
mod ledger_features;
mod ledger_format;
mod reference;
mod upgrade;

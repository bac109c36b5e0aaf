//! The docs, which have to stay true to the code.

mod docs;
mod reference;

//! Operators' actions on holds. The machine says which are allowed; these calls check roles and carry them out.

mod approve;
mod bulk;
mod resolve;

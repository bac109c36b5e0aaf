//! Showing, following and cancelling what is recorded.

mod evidence;
mod history;
mod list;
mod one;
pub(super) mod outcome_feed;
mod outcomes;
mod publication;
mod shown;

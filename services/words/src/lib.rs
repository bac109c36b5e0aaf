//! Sentences, made last and for one viewer. Nothing reads one back.
//!
//! `summary`, `explanation`, `remedy` and `timeline` word the machine's values for the API. The other files word the
//! API's messages for the command line and the console.

mod edits;
mod explanation;
mod remedy;
mod status;
mod steps;
mod summary;
mod time;
mod timeline;
mod transaction;

pub use self::edits::{Piece, edits};
pub use self::explanation::explanation;
pub use self::remedy::advice;
pub use self::status::{accounts_with_counts, config_notices, flow, obstacle, restore_notice};
pub use self::steps::{GraphRow, HIDDEN_STEP, graph, needs};
pub use self::summary::{limitations, next_step, summary};
pub use self::time::{age, moment, period, timestamp, utc};
pub use self::timeline::{event, obstacle_name};
pub use self::transaction::{
    answers, fruitless_retry, note_earlier_copy, note_finding, particulars, purpose, reason, request_remarks,
    risk, standing, state_name,
};

//! Sentences, made last and for one viewer. Nothing reads one back.
//!
//! `summary`, `explanation`, `remedy` and `timeline` word the machine's values for the API. The other files word the
//! API's messages for the command line and the console.

mod explanation;
mod remedy;
mod status;
mod steps;
mod summary;
mod time;
mod timeline;
mod transaction;

pub use self::explanation::explanation;
pub use self::remedy::advice;
pub use self::status::{accounts_with_counts, config_notices, flow, obstacle, restore_notice};
pub use self::steps::{GraphRow, graph};
pub use self::summary::{limitations, next_step, summary};
pub use self::time::{age, moment, timestamp, utc};
pub use self::timeline::{event, obstacle_name};
pub use self::transaction::{
    answers, fruitless_retry, particulars, purpose, request_remarks, risk, standing,
};

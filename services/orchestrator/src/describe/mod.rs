//! How the API's messages read to people, on the command line and in the console.

mod status;
mod steps;
mod time;
mod transaction;

pub use self::status::{accounts_with_counts, config_notices, flow, obstacle};
pub use self::steps::{Step, graph};
pub use self::time::{age, moment, timestamp, utc};
pub use self::transaction::{
    FRUITLESS_RETRY, answers, fruitless_retry, particulars, purpose, request_remarks,
};

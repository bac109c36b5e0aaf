//! What every call shares: checking what comes from the wire, and shaping what goes to it.

pub(super) mod check;
pub(super) mod counts;
pub(crate) mod errors;
pub(crate) mod json;
pub(super) mod page_token;
pub(super) mod view;

use prost_types::Timestamp;
use pubtx_contract::Time;

pub(crate) fn timestamp(time: Time) -> Timestamp {
    pubtx_proto::timestamp(time.as_millis())
}

pub(crate) fn time(timestamp: &Timestamp) -> Time {
    Time::from_millis(pubtx_proto::epoch_millis(timestamp))
}

//! Times and ages.

use prost_types::Timestamp;
use pubtx_contract::{Span, Time};
use pubtx_proto::Transaction;

fn time_of(timestamp: &Timestamp) -> Time {
    Time::from_millis(pubtx_proto::epoch_millis(timestamp))
}

/// In a `strftime` format.
pub fn utc(time: Time, format: &str) -> String {
    jiff::Timestamp::from_millisecond(time.as_millis())
        .map_or(String::new(), |time| time.strftime(format).to_string())
}

/// Nothing for a field that is not set.
pub fn timestamp(time: Option<Timestamp>, format: &str) -> String {
    time.map_or(String::new(), |time| utc(time_of(&time), format))
}

/// The time since it was accepted.
pub fn age(transaction: &Transaction, now: Time) -> String {
    roughly(now - transaction.create_time.as_ref().map_or(now, time_of))
}

/// With its date, its zone, and how far it is from now. Nothing for a field that is not set.
pub fn moment(time: Option<Timestamp>, now: Time) -> String {
    time.as_ref().map(time_of).map_or(String::new(), |time| {
        let distance = if time > now {
            format!("in {}", roughly(time - now))
        } else {
            format!("{} ago", roughly(now - time))
        };
        format!("{} ({distance})", utc(time, "%F %T UTC"))
    })
}

/// In the largest unit of which it is at least two, such as `5m`.
fn roughly(span: Span) -> String {
    let seconds = span.bounded().as_millis() / 1000;
    let unit = [(86_400, 'd'), (3600, 'h'), (60, 'm')].into_iter().find(|(length, _)| seconds >= 2 * length);
    unit.map_or(format!("{seconds}s"), |(length, letter)| format!("{}{letter}", seconds / length))
}

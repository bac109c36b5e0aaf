//! Times and ages.

use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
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

/// The times that a text covers, the end exclusive: a whole day in UTC, or else one moment, which is written as it
/// is shown or as an age such as `2h`.
pub fn period(text: &str, now: Time) -> Option<(Time, Time)> {
    let in_utc =
        |time: DateTime| Some(Time::from_millis(TimeZone::UTC.to_timestamp(time).ok()?.as_millisecond()));
    let moment = if let Ok(age) = text.parse::<Span>() {
        now - age
    } else if let Ok(time) = text.parse::<jiff::Timestamp>() {
        Time::from_millis(time.as_millisecond())
    } else if let Ok(day) = Date::strptime("%F", text) {
        return in_utc(day.into()).map(|start| (start, start + Span::days(1)));
    } else {
        in_utc(text.trim_end_matches(" UTC").parse().ok()?)?
    };
    Some((moment, moment))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_is_a_day_a_moment_or_an_age() {
        let at = |minutes| Time::EPOCH + Span::minutes(minutes);
        for (text, start, end) in [
            ("1970-01-02", 1440, 2880),
            ("1970-01-01 01:30", 90, 90),
            ("1970-01-01 01:30:00 UTC", 90, 90),
            ("1970-01-01T02:30:00+01:00", 90, 90),
            ("2h", 180, 180),
        ] {
            assert_eq!(period(text, at(300)), Some((at(start), at(end))), "{text}");
        }
        for text in ["", "yesterday", "1970-02-30", "1970-01-01 25:00"] {
            assert_eq!(period(text, at(300)), None, "{text}");
        }
    }
}

//! A time to send, as people type it and as spreadsheets show it.

use clap::ValueEnum;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, Zoned};
use pubtx_contract::Span;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::output::now;

const FORMS: &str = "write it like \"2030-01-31 09:00 Europe/Berlin\", \"2030-01-31T08:00Z\" or \"in 2h\"";
const TIMES_OF_DAY: [&str; 5] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%p", "%I:%M%p", "%I%p"];
const DATES_IN_WORDS: [&str; 5] = ["%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d-%b-%Y"];

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DateOrder {
    /// 31/01/2030
    Dmy,
    /// 01/31/2030
    Mdy,
}

/// What a file or a flag says of the times that do not say it themselves.
#[derive(Clone, Default)]
pub struct Calendar {
    pub zone: Option<TimeZone>,
    pub order: Option<DateOrder>,
}

/// A time with no zone is refused: a laptop and a CI job would each take their own.
pub fn parse(text: &str) -> Result<prost_types::Timestamp, String> {
    Calendar::default().parse(text)
}

/// From the zones that are built in, so that no host's database changes a time.
pub fn zone(name: &str) -> Result<TimeZone, String> {
    let name = name.trim();
    if ["UTC", "GMT", "Z"].contains(&&*name.to_uppercase()) {
        return Ok(TimeZone::UTC);
    }
    // Abbreviations such as EST and IST mean different offsets to different people, or in summer.
    let named = TimeZone::get(name).ok().filter(|_| name.contains('/'));
    let fixed = || {
        format!("1970-01-01T00:00{name}[{name}]").parse::<Zoned>().ok().map(|time| time.time_zone().clone())
    };
    named
        .or_else(fixed)
        .ok_or_else(|| format!("{name:?} names no time zone; write one like Europe/Berlin, UTC or +01:00"))
}

/// How long from now, if that is how it is written.
pub fn from_now(text: &str) -> Option<Span> {
    let text = text.trim().to_lowercase();
    if text == "now" {
        Some(Span::ZERO)
    } else {
        text.trim_start_matches("in ").trim_start_matches('+').parse().ok()
    }
}

impl Calendar {
    pub fn parse(&self, text: &str) -> Result<prost_types::Timestamp, String> {
        if let Some(span) = from_now(text) {
            return Ok(pubtx_proto::timestamp((now() + span).as_millis()));
        }
        // A spreadsheet writes an hour with one digit.
        let pad = |word: &str| if word.find(':') == Some(1) { format!("0{word}") } else { word.to_owned() };
        let words = Vec::from_iter(text.split_whitespace().map(pad));
        let whole = words.join(" ");
        let time =
            whole.parse::<Zoned>().map(|zoned| zoned.timestamp()).or_else(|_| whole.parse::<Timestamp>());
        let time =
            time.or_else(|_| self.in_zone(&words)).map_err(|cause| format!("{:?} {cause}", text.trim()))?;
        Ok(pubtx_proto::timestamp(time.as_millisecond()))
    }

    fn in_zone(&self, words: &[String]) -> Result<Timestamp, String> {
        let is_zone = |word: &str| {
            word.starts_with(['+', '-']) || (word.starts_with(char::is_alphabetic) && !is_half_of_day(word))
        };
        let (words, named) = match words {
            [before @ .., last] if !before.is_empty() && is_zone(last) => (before, Some(last)),
            _ => (words, None),
        };
        let local = self.local(words)?;
        let zone = match named {
            Some(name) => zone(name).map_err(|_| format!("names no time zone that is known; {FORMS}"))?,
            None => self.zone.clone().ok_or_else(|| {
                format!("has no time zone; give a file its `timezone` or --timezone, or {FORMS}")
            })?,
        };
        let time = zone.to_ambiguous_timestamp(local).unambiguous();
        time.map_err(|_| {
            "is skipped or repeated by a change of the clocks; write its offset, such as +01:00".into()
        })
    }

    fn local(&self, words: &[String]) -> Result<DateTime, String> {
        if let Ok(local) = words.join(" ").parse() {
            return Ok(local);
        }
        let starts_time = |place: &usize| {
            let word = &words[*place];
            word.contains(':')
                || is_half_of_day(word.trim_start_matches(char::is_numeric))
                || words.get(place + 1).is_some_and(|next| is_half_of_day(next))
        };
        let (date, time) = words.split_at((0..words.len()).find(starts_time).unwrap_or(words.len()));
        let of_day = TIMES_OF_DAY.iter().find_map(|form| Time::strptime(form, time.concat()).ok());
        let of_day = if time.is_empty() { Some(Time::MIN) } else { of_day };
        let date = self.date(date.join(" ").replace(',', "").trim())?;
        let local =
            date.filter(|date| date.year() >= 1970).zip(of_day).map(|(date, time)| date.to_datetime(time));
        local.ok_or_else(|| format!("is not a time; {FORMS}"))
    }

    fn date(&self, text: &str) -> Result<Option<Date>, String> {
        let parts = Vec::from_iter(text.split(['.', '/', '-', ' ']).filter(|part| !part.is_empty()));
        let numbers: Result<Vec<i16>, _> = parts.iter().map(|part| part.parse()).collect();
        let Ok(&[first, second, third]) = numbers.as_deref() else {
            let in_words = |weekday| {
                DATES_IN_WORDS.iter().find_map(|form| Date::strptime(format!("{weekday}{form}"), text).ok())
            };
            return Ok(["", "%A ", "%a "].into_iter().find_map(in_words));
        };
        let year = if parts[2].len() == 2 { 2000 + third } else { third };
        let (year, month, day) = match self.order {
            _ if parts[0].len() == 4 => (first, second, third),
            _ if parts[0].len() > 2 => return Ok(None),
            Some(DateOrder::Dmy) => (year, second, first),
            Some(DateOrder::Mdy) => (year, first, second),
            None if parts[2].len() == 4 && (first > 12 || first == second) => (year, second, first),
            None if parts[2].len() == 4 && second > 12 => (year, first, second),
            None => {
                return Err(
                    "could have its day or its month first; give a file its date_order = \"dmy\" or \
                            \"mdy\", or --date-order"
                        .into(),
                );
            }
        };
        Ok(month
            .try_into()
            .ok()
            .zip(day.try_into().ok())
            .and_then(|(month, day)| Date::new(year, month, day).ok()))
    }
}

fn is_half_of_day(word: &str) -> bool {
    word.eq_ignore_ascii_case("am") || word.eq_ignore_ascii_case("pm")
}

#[cfg(test)]
mod tests {
    use super::{Calendar, DateOrder, parse, zone};

    #[test]
    fn a_time_is_one_moment_however_it_is_typed_or_it_is_refused() {
        for text in [
            "2030-01-31T08:00:00Z",
            "2030-01-31 08:00Z",
            " 2030-01-31  08:00 utc",
            "2030-01-31 09:00 +01:00",
            "2030-01-31 9:00:00 +01:00",
            "2030-01-31T09:00+01:00",
            "2030/1/31 9:00 Europe/Berlin",
            "31.01.2030 09:00 Europe/Berlin",
            "1/31/2030 3:00\u{202f}AM America/New_York",
            "Thursday, January 31, 2030 5pm Asia/Tokyo",
            "31 Jan 2030 5 PM +09:00",
        ] {
            assert_eq!(parse(text).map(|time| time.seconds), Ok(1_896_076_800), "{text}");
        }
        for (text, cause) in [
            ("2030-01-31 09:00", "has no time zone"),
            ("2030-01-31", "has no time zone"),
            ("2030-01-31 09:00 EST", "names no time zone"),
            ("01/02/2030 09:00 UTC", "date_order"),
            ("31/01/30 09:00 UTC", "date_order"),
            ("2030-03-31 02:30 Europe/Berlin", "change of the clocks"),
            ("soon", "is not a time"),
            ("47514.375", "is not a time"),
            ("2030-01-31 13:00 PM UTC", "is not a time"),
        ] {
            assert!(parse(text).unwrap_err().contains(cause), "{text}");
        }
    }

    #[test]
    fn a_calendar_fills_in_only_what_a_time_leaves_open() {
        let day = |order, text| {
            let calendar = Calendar { zone: zone("Asia/Tokyo").ok(), order: Some(order) };
            calendar.parse(text).map(|time| pubtx_words::timestamp(Some(time), "%F %R"))
        };
        assert_eq!(day(DateOrder::Dmy, "01/02/30 9:00").unwrap(), "2030-02-01 00:00");
        assert_eq!(day(DateOrder::Mdy, "01/02/2030 9:00 UTC").unwrap(), "2030-01-02 09:00");
        assert!(day(DateOrder::Mdy, "31/01/2030 9:00").is_err());
    }
}

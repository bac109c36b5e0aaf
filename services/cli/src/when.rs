//! A time to send, as people type it.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Timestamp, Zoned};
use pubtx_contract::Span;

use crate::output::now;

const FORMS: &str = "write it like \"2030-01-31 09:00 Europe/Berlin\", \"2030-01-31T08:00Z\" or \"in 2h\"";

/// A time with no zone is refused: a laptop and a CI job would each take their own.
pub fn parse(text: &str) -> Result<prost_types::Timestamp, String> {
    // A spreadsheet writes an hour with one digit.
    let pad = |word: &str| if word.find(':') == Some(1) { format!("0{word}") } else { word.to_owned() };
    let text = text.split_whitespace().map(pad).collect::<Vec<_>>().join(" ");
    if let Ok(span) = text.trim_start_matches("in ").trim_start_matches('+').parse::<Span>() {
        return Ok(pubtx_proto::timestamp((now() + span).as_millis()));
    }
    let whole = text.parse::<Zoned>().map(|zoned| zoned.timestamp()).or_else(|_| text.parse::<Timestamp>());
    let time = match (whole, text.rsplit_once(' ')) {
        (Ok(time), _) => time,
        _ if text.parse::<DateTime>().is_ok() => return Err(format!("{text:?} has no time zone; {FORMS}")),
        (_, Some((local, zone))) => in_zone(local, zone).map_err(|cause| format!("{text:?} {cause}"))?,
        (_, None) => return Err(format!("{text:?} is not a time; {FORMS}")),
    };
    Ok(pubtx_proto::timestamp(time.as_millisecond()))
}

fn in_zone(local: &str, zone: &str) -> Result<Timestamp, String> {
    if let Ok(time) = format!("{local}{zone}").parse() {
        return Ok(time);
    }
    let local: DateTime = local.parse().map_err(|_| format!("is not a time; {FORMS}"))?;
    // Abbreviations such as EST and IST mean different offsets to different people, or in summer.
    let is_named = zone.contains('/');
    let zone = if ["UTC", "GMT"].contains(&&*zone.to_uppercase()) {
        Some(TimeZone::UTC)
    } else {
        TimeZone::get(zone).ok().filter(|_| is_named)
    };
    let zone = zone.ok_or_else(|| format!("names no time zone that is known here; {FORMS}"))?;
    zone.to_ambiguous_timestamp(local).unambiguous().map_err(|_| {
        "is skipped or repeated by a change of the clocks; write its offset, such as +01:00".into()
    })
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn a_time_is_one_moment_however_it_is_typed_or_it_is_refused() {
        for text in [
            "2030-01-31T08:00:00Z",
            "2030-01-31 08:00Z",
            " 2030-01-31  08:00 utc",
            "2030-01-31 09:00 +01:00",
            "2030-01-31 9:00:00 +01:00",
            "2030-01-31T09:00+01:00",
        ] {
            assert_eq!(parse(text).map(|time| time.seconds), Ok(1_896_076_800), "{text}");
        }
        for (text, cause) in [
            ("2030-01-31 09:00", "has no time zone"),
            ("2030-01-31", "has no time zone"),
            ("2030-01-31 09:00 EST", "names no time zone"),
            ("31/01/2030 09:00 UTC", "is not a time"),
            ("soon", "is not a time"),
            ("2030-01-31 9:00 PM UTC", "is not a time"),
        ] {
            assert!(parse(text).unwrap_err().contains(cause), "{text}");
        }
    }
}

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, Div, Mul, Sub};
use std::str::FromStr;
use std::time::Duration;

use minicbor::{Decode, Encode};
use serde::de::{self, Deserialize, Deserializer};

/// A length of time, which is negative between a later time and an earlier one. People write it like
/// `500ms`, `1.5s`, `1h 30m` or `2 days`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(transparent)]
pub struct Span(i64);

impl Span {
    pub const ZERO: Self = Self(0);
    /// The smallest step: adding it turns "at" into "after".
    pub const TICK: Self = Self(1);
    /// The longest bound, wait or validity that pubtx accepts: a century.
    pub const MAX: Self = Self::days(100 * 366);

    pub const fn millis(millis: i64) -> Self {
        Self(millis)
    }

    pub const fn seconds(seconds: i64) -> Self {
        Self(seconds.saturating_mul(1000))
    }

    pub const fn minutes(minutes: i64) -> Self {
        Self::seconds(minutes.saturating_mul(60))
    }

    pub const fn days(days: i64) -> Self {
        Self::minutes(days.saturating_mul(24 * 60))
    }

    /// Rounded up.
    pub fn from_seconds_f64(seconds: f64) -> Self {
        Self((seconds * 1000.0).ceil() as i64)
    }

    pub const fn as_millis(self) -> i64 {
        self.0
    }

    pub fn as_seconds_f64(self) -> f64 {
        self.0 as f64 / 1000.0
    }

    /// No less than zero, and no more than [`MAX`](Self::MAX).
    pub fn bounded(self) -> Self {
        self.clamp(Self::ZERO, Self::MAX)
    }

    pub fn to_std(self) -> Duration {
        Duration::from_millis(self.bounded().0.unsigned_abs())
    }
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        Self(duration.as_millis().try_into().unwrap_or(i64::MAX)).bounded()
    }
}

impl Add for Span {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Span {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Mul<i64> for Span {
    type Output = Self;

    fn mul(self, factor: i64) -> Self {
        Self(self.0.saturating_mul(factor))
    }
}

impl Div<i64> for Span {
    type Output = Self;

    fn div(self, divisor: i64) -> Self {
        Self(self.0 / divisor)
    }
}

impl Sum for Span {
    fn sum<I: Iterator<Item = Self>>(spans: I) -> Self {
        spans.fold(Self::ZERO, Add::add)
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let problem = |why: &dyn fmt::Display| {
            format!("{text:?} is not a duration ({why}); write it like \"500ms\", \"30s\", \"15m\" or \"7d\"")
        };
        // A lone capital M is a month to the parser, and a minute to most who type it.
        if text.split(|letter: char| !letter.is_alphabetic()).any(|unit| unit == "M") {
            return Err(problem(&"M could be minutes or months"));
        }
        let span = humantime::parse_duration(text.trim().to_lowercase().as_str())
            .map_err(|error| problem(&error))?;
        Ok(span.saturating_add(Duration::from_nanos(999_999)).into())
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Written)
    }
}

struct Written;

impl de::Visitor<'_> for Written {
    type Value = Span;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a duration; write it in quotes with a unit, like \"30s\"")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Span, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Span, E> {
        Err(E::custom(format_args!("{number} is not {}", &self as &dyn de::Expected)))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let day = Self::days(1).0;
        if self.0 >= day && self.0 % day == 0 {
            return write!(formatter, "{}d", self.0 / day);
        }
        humantime::format_duration(self.to_std()).fmt(formatter)
    }
}

impl schemars::JsonSchema for Span {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({
            "title": "Duration",
            "description": "Numbers with units, in either case: `\"500ms\"`, `\"1.5s\"`, `\"1h 30m\"`, `\"2 days\"`, \
                `\"1w\"`, `\"6months\"`, `\"1year\"`. It is rounded up to a millisecond, and capped at a century. \
                A bare number, a negative one and `\"PT30S\"` are refused. So is `\"5M\"`, which could be minutes \
                or months.",
            "type": "string",
            "pattern": r"^\s*[0-9.]",
            "examples": ["500ms", "10s", "1h 30m"]
        })
    }
}

#[cfg(test)]
mod properties {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Span;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn it_is_bounded_and_reads_back(text in r"([0-9]{1,20}(\.[0-9]{1,20})? ?(ns|ms|s|m|M|h|days|y|é) ?){1,3}") {
            if let Ok(span) = text.parse::<Span>() {
                prop_assert!((Span::ZERO..=Span::MAX).contains(&span));
                prop_assert_eq!(span.to_string().parse(), Ok(span));
            }
        }

        #[test]
        fn its_parts_add_up(hours in 0..999_i64, minutes in 0..999_i64, millis in 0..9999_i64) {
            let expected = Span::millis((hours * 60 + minutes) * 60_000 + millis);
            prop_assert_eq!(format!("{hours}h {minutes}m {millis}ms").parse(), Ok(expected));
        }
    }
}

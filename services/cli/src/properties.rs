//! Seeded property tests of times as people type them.

use jiff::Timestamp;
use jiff::tz::Offset;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use pubtx_contract::{Span, Time};

use crate::when;

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_time_is_one_moment_at_any_offset_and_none_without_one(
        seconds in 0..4_000_000_000_i64,
        minutes in -720..=840_i32,
        separator in select(vec!["T", " "]),
        gap in select(vec!["", " "]),
    ) {
        let local = Offset::from_seconds(minutes * 60).unwrap().to_datetime(Timestamp::from_second(seconds).unwrap());
        let (local, sign) = (format!("{}{separator}{}", local.date(), local.time()), if minutes < 0 { '-' } else { '+' });
        let text = format!("{local}{gap}{sign}{:02}:{:02}", minutes.abs() / 60, minutes.abs() % 60);
        prop_assert_eq!(when::parse(&text).map(|time| time.seconds), Ok(seconds));
        prop_assert!(when::parse(&local).is_err());
    }

    #[test]
    fn a_damaged_time_is_a_timestamp_or_says_how_to_write_one(
        text in r"(2030-03-31|9999-12-31|T|02:30|Z|\+01:00|UTC|Europe/Berlin|in |[0-9]{1,20}|h|-|é| ){1,6}",
    ) {
        match when::parse(&text) {
            Ok(time) => prop_assert!((0..1_000_000_000).contains(&time.nanos)),
            Err(problem) => prop_assert!(problem.contains("write it") || problem.contains("date_order"), "{}", problem),
        }
    }

    #[test]
    fn a_time_from_now_is_its_span_and_needs_a_unit(
        start in r" ?(in |In |\+)?",
        count in 1..1000_i64,
        (unit, seconds) in select(vec![("s", 1), ("m", 60), ("h", 3600), ("H", 3600), ("d", 86_400)]),
    ) {
        prop_assert_eq!(when::from_now(&format!("{start}{count}{unit} ")), Some(Span::seconds(count * seconds)));
        prop_assert_eq!(when::from_now(&format!("{start}{count}")), None);
    }

    #[test]
    fn a_time_as_it_is_shown_is_a_period_that_covers_it(seconds in 0..4_000_000_000_i64) {
        let time = Time::from_millis(seconds * 1000);
        let period = |form| pubtx_words::period(&pubtx_words::utc(time, form), Time::EPOCH);
        prop_assert_eq!(period("%F %T UTC"), Some((time, time)));
        let midnight = Time::from_millis(seconds / 86_400 * 86_400_000);
        prop_assert_eq!(period("%F"), Some((midnight, midnight + Span::days(1))));
    }
}

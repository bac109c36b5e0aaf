//! Seeded property tests of times as people type them.

use jiff::Timestamp;
use jiff::tz::Offset;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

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
}

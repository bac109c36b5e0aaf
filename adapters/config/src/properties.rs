//! Seeded property tests of secrets, text files and typed values.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use toml::Value;

use crate::{ByteCount, BytesPerSecond, Date, PerSecond, SecretSource, TomlFile, as_pasted, decode_text};

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_pasted_secret_loses_only_the_space_around_it(before in r"[ \t\r\n]{0,3}", secret in "[!-z]{1,20}", after in r"[ \t\r\n]{0,3}") {
        let pasted = format!("{before}{secret}{after}");
        prop_assert_eq!(as_pasted(&pasted), Ok(secret.as_str()));
    }

    #[test]
    fn a_flawed_secret_is_refused_and_not_quoted(
        half in "[a-z]{2}[0-9]{6}",
        flaw in select(vec!['\n', '\r', '\0', '\u{ad}', '\u{200b}', '\u{202e}', '\u{feff}']),
    ) {
        let pasted = format!("{half}{flaw}{half}");
        prop_assert!(as_pasted(&pasted).is_err_and(|problem| !problem.contains(&half)));
    }

    #[test]
    fn a_file_is_read_as_utf_8_or_refused(text in r"[a-z][a-zé\r\n]{0,8}", mark in select(vec!["", "\u{feff}"])) {
        let saved = format!("{mark}{text}");
        prop_assert!(decode_text(saved.encode_utf16().flat_map(u16::to_le_bytes).collect()).is_err());
        prop_assert_eq!(decode_text(saved.into_bytes()).ok(), Some(text));
    }

    #[test]
    fn a_secret_in_the_wrong_place_is_named_by_its_line_alone(blank_lines in 0..5_usize, secret in "sk[0-9]{6}", rest in "(, expected| |[a-z]){0,4}") {
        let file = TomlFile::new("test.toml", format!("{}token = '{rest}{secret}{rest}'", "\n".repeat(blank_lines)));
        for error in [file.parse::<BTreeMap<String, u32>>().err(), file.parse::<BTreeMap<String, SecretSource>>().err()] {
            let error = error.unwrap();
            prop_assert!(error.line == Some(blank_lines + 1) && !error.cause.contains(&secret), "{}", error);
        }
    }

    #[test]
    fn a_date_is_its_midnight_in_utc_or_is_refused(year in 1970..2200_u32, month in 0..14_u32, day in 0..33_u32) {
        let text = format!("{year}-{month:02}-{day:02}");
        let midnight = format!("{text}T00:00:00Z").parse::<jiff::Timestamp>().ok().map(jiff::Timestamp::as_millisecond);
        prop_assert_eq!(Date::try_from(Value::String(text)).ok().map(|date| date.0.as_millis()), midnight);
    }

    #[test]
    fn a_rate_and_a_size_follow_their_units(count in 1..10_000_u32, minutes in 1..100_u32) {
        let rate = PerSecond::try_from(Value::String(format!("{count}/{minutes}m"))).unwrap();
        prop_assert_eq!(rate.0, f64::from(count) / f64::from(minutes * 60));
        prop_assert_eq!(ByteCount::try_from(Value::String(format!("{count} MiB"))).unwrap().0, u64::from(count) << 20);
        prop_assert_eq!(BytesPerSecond::try_from(Value::String(format!("{count}KiB/s"))).unwrap().0, u64::from(count) << 10);
    }

    #[test]
    fn a_damaged_rate_or_size_is_never_zero_or_endless(text in r"(0|[0-9]{1,22}|\.|-|e|inf|NaN|/|/s|ms|KiB|é| ){1,5}") {
        if let Ok(rate) = PerSecond::try_from(Value::String(text.clone())) {
            prop_assert!(rate.0.is_finite() && rate.0 > 0.0);
        }
        if let Ok(speed) = BytesPerSecond::try_from(Value::String(text)) {
            prop_assert!(speed.0 > 0);
        }
    }
}

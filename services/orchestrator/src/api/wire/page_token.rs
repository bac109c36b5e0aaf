//! Opaque tokens for a position in one particular list. They grant no access.

use data_encoding::BASE64URL_NOPAD;
use pubtx_contract::fingerprint;

/// `list` names the list, so that a token fits no other.
pub(in crate::api) fn encode(position: i64, list: &str) -> String {
    let seal = fingerprint([list.as_bytes(), &position.to_be_bytes()]);
    BASE64URL_NOPAD
        .encode([(position.cast_unsigned() ^ seal).to_be_bytes(), seal.to_be_bytes()].as_flattened())
}

pub(in crate::api) fn decode(token: &str, list: &str) -> Option<i64> {
    let bytes = BASE64URL_NOPAD.decode(token.as_bytes()).ok()?;
    let ([masked, seal], []) = bytes.as_chunks() else { return None };
    let position = (u64::from_be_bytes(*masked) ^ u64::from_be_bytes(*seal)).cast_signed();
    (encode(position, list) == token).then_some(position)
}

#[cfg(test)]
mod properties {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_token_fits_its_own_list_only(position: i64, list in ".*") {
            let token = encode(position, &list);
            prop_assert_eq!(decode(&token, &list), Some(position));
            prop_assert_eq!(decode(&token, &(list + "x")), None);
            prop_assert!(token.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)));
        }

        #[test]
        fn a_changed_token_is_refused(position: i64, at in 0..22_usize, letter in "[A-Za-z0-9_-]") {
            let mut token = encode(position, "list");
            prop_assume!(token[at..=at] != letter);
            token.replace_range(at..=at, &letter);
            prop_assert_eq!(decode(&token, "list"), None);
        }

        #[test]
        fn any_other_text_is_refused(text in ".*") {
            prop_assert_eq!(decode(&text, "list"), None);
        }
    }
}

//! Seeded property tests of the forms in which an account gives its secrets.

use data_encoding::{BASE64, HEXUPPER};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use pubtx_contract::Json;

use super::hmac::key_bytes;
use super::signer::members;
use crate::profile::auth::Encoding;

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_signing_key_is_the_same_bytes_in_each_spelling(bytes in prop::collection::vec(any::<u8>(), 0..40)) {
        let padded = BASE64.encode(&bytes);
        for (encoding, text) in [
            (Encoding::Hex, HEXUPPER.encode(&bytes)),
            (Encoding::Base64, format!("whsec_{}", padded.trim_end_matches('='))),
            (Encoding::Base64, padded),
        ] {
            prop_assert_eq!(key_bytes(encoding, &text), Ok(bytes.clone()));
            let damaged = format!("é{text}");
            prop_assert!(key_bytes(encoding, &damaged).is_err());
        }
    }

    #[test]
    fn several_secrets_are_each_taken_whole(parts in prop::collection::btree_map("[a-z_.]{1,6}", "(?s).{0,8}", 0..4)) {
        let secret = Json::Object(parts.iter().map(|(name, text)| (name.clone(), Json::String(text.clone()))).collect());
        let named = parts.into_iter().map(|(name, text)| (format!("secret.{name}"), text));
        prop_assert_eq!(Vec::from_iter(members(&secret.canonical())), Vec::from_iter(named));
    }
}

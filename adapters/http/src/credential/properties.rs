//! Seeded property tests of the forms in which an account gives its secrets.

use data_encoding::{BASE64, HEXUPPER};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use pubtx_contract::Json;

use super::hmac::key_bytes;
use super::jwt;
use super::signer::members;
use crate::profile::auth::{Encoding, Jwt};

const PEM: &str = include_str!("../../../../tests/fixtures/test-only-rsa.pem");

/// A signature under the key in `pem`, or why there is none.
fn signature(pem: &str) -> Result<String, String> {
    let written: Jwt =
        toml::from_str("algorithm = 'RS256'\nkey = '{secret}'\nclaims = {}\nlife = '1m'").unwrap();
    let key = jwt::key(&written, pem)?;
    jsonwebtoken::crypto::sign(b"", &key, jsonwebtoken::Algorithm::RS256).map_err(|error| error.to_string())
}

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

    #[test]
    fn a_pem_key_is_the_same_however_it_was_saved(
        before in "(|Bag Attributes\n|\n\n)",
        line_end in "(\n|\r\n| \n)",
        after in "[\r\n ]{0,3}",
    ) {
        let saved = format!("{before}{}{after}", PEM.trim().replace('\n', &line_end));
        prop_assert_eq!(signature(&saved), Ok(signature(PEM).unwrap()));
    }

    #[test]
    fn a_pem_key_that_is_cut_short_is_refused_and_not_quoted(from: Index, length in 1..200_usize) {
        let from = from.index(PEM.trim().len() - length);
        prop_assume!(!PEM[from..from + length].trim().is_empty());
        let problem = signature(&[&PEM[..from], &PEM[from + length..]].concat()).unwrap_err();
        prop_assert!(!PEM.lines().any(|line| problem.contains(&line[..line.len().min(12)])));
    }
}

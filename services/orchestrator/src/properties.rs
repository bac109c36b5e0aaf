//! Seeded property tests of the config and of sealed values.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use pubtx_ledger::Seal;

use crate::callers::AccountPattern;
use crate::config::Config;
use crate::sealing::{self, Keys};

const SECRET: &str = "never-to-be-quoted";
/// It is only loaded: nothing listens, and no provider is called.
const CONFIG: &str = r#"[server]
listen = "0.0.0.0:50051"
[ledger]
url = "sqlite://pubtx.db"
lease = "30s"
[callers]
newsroom = { token = { file = "secret" }, accounts = ["git/*"] }
[providers.git]
profile = "gitea"
base_url = "http://127.0.0.1:3000"
limits = { rate = "10/s" }
[providers.git.accounts.alice]
id = "alice"
secret = { file = "secret" }"#;

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_damaged_config_stays_guarded_or_names_its_line(edits in prop::collection::vec(any::<(Index, Index, bool)>(), 0..4)) {
        let mut lines: Vec<_> = CONFIG.lines().collect();
        for (to, from, is_cut) in &edits {
            let line = *from.get(&lines);
            *to.get_mut(&mut lines) = if *is_cut { "" } else { line };
        }
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("pubtx.toml");
        std::fs::write(folder.path().join("secret"), SECRET).unwrap();
        std::fs::write(&path, lines.join("\n")).unwrap();
        match Config::load(&path) {
            Ok(config) => prop_assert!(config.callers.local().is_none() || config.listen.ip().is_loopback()),
            Err(error) => {
                let is_placed = error.file.ends_with("pubtx.toml") && error.line.is_none_or(|line| line <= lines.len());
                prop_assert!(!edits.is_empty() && is_placed && !error.cause.contains(SECRET), "{}", error);
            }
        }
    }

    #[test]
    fn only_a_whole_star_grants_what_is_not_named(text in r"(a|\*| ){0,3}/(b|\*|/| ){0,3}") {
        if let Some(grant) = AccountPattern::parse(&text) {
            let (provider, account) = text.split_once('/').unwrap();
            prop_assert!(grant.covers(provider.trim(), account.trim()));
            prop_assert_eq!(grant.covers("other", account.trim()), provider.trim() == "*");
            prop_assert_eq!(grant.covers(provider.trim(), "other"), account.trim() == "*");
        }
    }

    #[test]
    fn a_sealed_value_opens_only_whole_and_in_its_context(plain in prop::collection::vec(any::<u8>(), 0..40), place: Index, flip in 1..=255_u8) {
        let keys = Keys::new(vec![sealing::key(&data_encoding::BASE64.encode(&[7; 32])).unwrap()]).unwrap();
        let context = sealing::context(&["ab", "c"]);
        let mut sealed = keys.seal(&context, &plain).unwrap();
        prop_assert_eq!(keys.open(&context, &sealed), Some(plain));
        prop_assert!(keys.open(&sealing::context(&["a", "bc"]), &sealed).is_none());
        prop_assert!(keys.open(&context, &sealed[..place.index(sealed.len())]).is_none());
        *place.get_mut(&mut sealed) ^= flip;
        prop_assert!(keys.open(&context, &sealed).is_none());
    }
}

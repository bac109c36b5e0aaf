//! Seeded property tests of what the ledger gives back.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use pubtx_contract::{Refreshed, Span, Time};
use pubtx_machine::{Grant, Transaction};

use crate::run::{Run, accepted, blind, keyed, listed, ours};

const FORMAT_1: &str = r#"{"status":"held","why":"no_route","terms":{"method":"none","key":"k","version":1},
"budget":{"max_sends":3,"max_reads":20,"deadline":900000},"granted_at":10,"resource_id":"7","duplicates":["7","8"],
"attempts":[{"token":1,"start":10,"deadline":20,"basis":{"request":1,"credential":2},"class":"unknown","end":20}],
"evidence":{"doubt":{"since":10,"until":20,"basis":{"request":1,"credential":2}}}}"#;

fn any_transaction() -> impl Strategy<Value = Transaction> {
    let verifying = || Run::sending(keyed()).answer(accepted("7"));
    let runs = [
        Run::sending(keyed()),
        Run::in_doubt(blind()),
        Run::in_doubt(listed()).scan(ours(&["7", "8"])),
        verifying(),
        verifying().read_intact(),
    ];
    select(Vec::from(runs.map(|run| run.tx)))
}

fn store(transaction: &Transaction) -> Vec<u8> {
    transaction.to_stored(&blind().terms)
}

#[expect(clippy::disallowed_methods, reason = "this stands in for the ledger")]
fn load(bytes: &[u8]) -> Option<Transaction> {
    Transaction::from_stored(bytes, &blind().terms).ok()
}

#[expect(clippy::disallowed_methods, reason = "this stands in for the ledger")]
fn load_format_1(json: &str) -> Option<Transaction> {
    Transaction::from_format_1(json).ok()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_damaged_transaction_is_refused_or_can_be_stored_again(
        transaction in any_transaction(),
        edits in prop::collection::vec(any::<(Index, u8)>(), 1..4),
        cut: Index,
    ) {
        let mut bytes = store(&transaction);
        prop_assert!(load(&bytes[..cut.index(bytes.len())]).is_none());
        for (place, byte) in edits {
            *place.get_mut(&mut bytes) = byte;
        }
        if let Some(damaged) = load(&bytes) {
            prop_assert_eq!(load(&store(&damaged)), Some(damaged));
        }
    }

    #[test]
    fn what_is_read_from_format_1_can_be_stored(edits in prop::collection::vec((any::<Index>(), r#"[0-9a"{},-]?"#), 0..3)) {
        let mut pieces: Vec<String> = FORMAT_1.chars().map(String::from).collect();
        let is_damaged = !edits.is_empty();
        for (place, piece) in edits {
            *place.get_mut(&mut pieces) = piece;
        }
        let upgraded = load_format_1(&pieces.concat());
        prop_assert!(upgraded.is_some() || is_damaged);
        prop_assert_eq!(upgraded.as_ref().and_then(|transaction| load(&store(transaction))), upgraded);
    }

    #[test]
    fn a_grant_is_read_whole_or_not_at_all(access in "(?s).{0,8}", successor in "[a-z]{1,8}", seconds: u32, cut: Index) {
        let answer = Refreshed::Granted { access: Some(access), life: Some(Span::seconds(seconds.into())), successor: Some(successor.clone()) };
        let grant = Grant::default().claimed(1).answered("SECRET", 1, "SECRET", Time::EPOCH, &answer);
        let bytes = grant.to_stored();
        let loaded = Grant::from_stored(&bytes).unwrap();
        prop_assert!(loaded == grant && loaded.refresh_token("SECRET") == successor);
        prop_assert!(Grant::from_stored(&bytes[..cut.index(bytes.len())]).is_none());
    }
}

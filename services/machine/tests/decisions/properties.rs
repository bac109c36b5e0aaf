//! Seeded property tests of what the ledger gives back.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use pubtx_contract::{Refreshed, Span, Time};
use pubtx_machine::{Grant, Transaction};

use crate::run::{Run, accepted, blind, keyed, listed, ours};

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
    fn a_grant_is_read_whole_or_not_at_all(access in "(?s).{0,8}", successor in "[a-z]{1,8}", seconds: u32, cut: Index) {
        let answer = Refreshed::Granted { access: Some(access), life: Some(Span::seconds(seconds.into())), successor: Some(successor.clone()) };
        let grant = Grant::default().claimed(1).answered("SECRET", 1, "SECRET", Time::EPOCH, &answer);
        let bytes = grant.to_stored();
        let loaded = Grant::from_stored(&bytes).unwrap();
        prop_assert!(loaded == grant && loaded.refresh_token("SECRET") == successor);
        prop_assert!(Grant::from_stored(&bytes[..cut.index(bytes.len())]).is_none());
    }
}

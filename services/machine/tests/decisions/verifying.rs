use pubtx_contract::{CheckKind, Contract, Miss, ReadBack};
use pubtx_machine::{Activity, Cause, Ending, Observation, State, Why};

use crate::run::*;

fn bound() -> Run {
    Run::sending(keyed()).answer(accepted("1"))
}

#[test]
fn each_failed_check_has_its_hold() {
    for (failed, state, why) in [
        (&[][..], State::Verified, Why::Ended(Ending::ReadBackPassed)),
        (&[CheckKind::Id], State::Verifying, Why::Active(Activity::ReadingBack)),
        (&[CheckKind::Account], State::Unverified, Why::Held(Cause::AccountMismatch)),
        (&[CheckKind::Marker], State::Unverified, Why::Held(Cause::PayloadMismatch)),
        (&[CheckKind::Content], State::Unverified, Why::Held(Cause::PayloadMismatch)),
        (&[CheckKind::Content, CheckKind::State], State::Unverified, Why::Held(Cause::StateMismatch)),
    ] {
        assert_eq!(bound().read(reading(&EVERY_CHECK, failed)).stands(), (state, why), "{failed:?}");
    }
}

#[test]
fn a_check_that_was_not_made_has_not_passed() {
    for skipped in [CheckKind::Id, CheckKind::Account, CheckKind::Content] {
        let made: Vec<_> = EVERY_CHECK.into_iter().filter(|kind| *kind != skipped).collect();
        assert_ne!(bound().read(reading(&made, &[])).tx.state(), State::Verified, "{skipped:?}");
    }
}

#[test]
fn a_read_of_another_id_verifies_nothing() {
    let other = Observation::ReadBack { resource_id: "2".into(), result: reading(&EVERY_CHECK, &[]) };
    assert_eq!(bound().observe(other).tx.state(), State::Verifying);
}

#[test]
fn a_missing_resource_is_read_within_the_budget_and_never_sent_again() {
    let mut run = bound();
    while run.tx.state() == State::Verifying {
        run = run.read(ReadBack::Unavailable(Miss::default()));
    }
    assert_eq!(run.stands(), (State::Unverified, Why::Held(Cause::ReadBackUnavailable)));
    assert!(
        run.tx.reads_used() < BUDGET.max_reads && run.world.now < START + pubtx_contract::Span::minutes(2)
    );
    assert_eq!(run.tx.attempts().len(), 1);
}

#[test]
fn what_can_never_be_verified() {
    let unreadable = Run::sending(Contract { read_back: false, ..keyed() }).answer(accepted("1"));
    assert_eq!(unreadable.stands(), (State::Unverified, Why::Held(Cause::NoReadBack)));
    let taken = bound().observe(Observation::ResourceTaken { resource_id: "1".into() });
    assert_eq!(taken.stands(), (State::Unverified, Why::Held(Cause::AlreadyBound)));
}

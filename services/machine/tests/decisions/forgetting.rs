//! A ledger that has lost commits, or is too young to know of earlier runs.

use pubtx_contract::{Class, Contract, ListFacts, Marked, Miss, Scan, Span, Time};
use pubtx_machine::{
    Action, Cause, Command, EarlierCopy, Effect, Ending, Evidence, Finding, Inquiry, LedgerAge, Loss,
    Observation, Progress, Restore, Schedule, ServerChange, State, Why, against_witness,
};

use crate::run::*;

const ON: Option<Restore> = Some(Restore { since: START, until: START, is_on: true });

fn sends(run: &Run) -> bool {
    matches!(run.command, Command::Send { .. })
}

#[test]
fn what_was_unfinished_is_sent_only_once_restore_mode_has_ended() {
    for contract in [listed(), keyed(), named()] {
        // No sweep has reached it.
        let mut run = Run::queued(World::of(contract), BUDGET);
        run.world.restore = ON;
        let held = run.scans(&Scan::default());
        assert_eq!(held.tx.why(), Why::Held(Cause::MayBeCancelled));
        let retried = held.clone().resolve(Action::Retry).scans(&Scan::default());
        assert_eq!(retried.tx.why(), Why::Held(Cause::MayBeCancelled));
        let mut freed = held.restored(START, false);
        if !sends(&freed) {
            freed = freed.scans(&Scan::default());
        }
        assert!(sends(&freed) || freed.tx.why() == Why::Held(Cause::WindowExpired), "{:?}", freed.stands());
    }
}

#[test]
fn what_was_unfinished_is_verified_if_it_is_found() {
    let run = Run::queued(World::of(listed()), BUDGET).restored(START, true).scan(ours(&["1"])).read_intact();
    assert_eq!((run.tx.state(), run.tx.sends_used()), (State::Verified, 0));
}

#[test]
fn a_post_that_was_not_yet_due_may_still_have_been_cancelled() {
    let hour = Span::minutes(60);
    let schedule = Schedule { send_after: Some(START + hour), send_before: None };
    let run = Run::queued(World { schedule, ..World::of(blind()) }, BUDGET).restored(START, true).at(hour);
    let due = run.observe(Observation::Woken { readiness: None, token: Some(0) });
    assert_eq!(due.stands(), (State::Deferred, Why::Held(Cause::MayBeCancelled)));
    assert_eq!(due.clone().cancel().tx.state(), State::Cancelled);
    assert!(sends(&due.restored(START, false).turn()));
}

#[test]
fn a_second_loss_leaves_it_to_the_end_of_restore_mode_all_the_same() {
    let held = Run::queued(World::of(listed()), BUDGET).restored(START, true).scans(&Scan::default());
    assert_eq!(held.stands(), (State::Deferred, Why::Held(Cause::MayBeCancelled)));
    let later = held.world.now;
    let again = held.under(keyed()).restored(later, true).turn();
    assert_eq!(again.tx.why(), Why::Held(Cause::MayBeCancelled));
    assert_eq!(again.restored(later, false).tx.held_for(), None);
}

#[test]
fn what_comes_after_a_loss_goes_on_until_the_next_one() {
    let new = || Run::queued(World { restore: ON, ..World::of(listed()) }, BUDGET);
    assert!(sends(&new().scans(&Scan::default())));
    let after_another = new().restored(START + Span::TICK, true).scans(&Scan::default());
    assert_eq!(after_another.tx.why(), Why::Held(Cause::MayBeCancelled));
}

#[test]
fn a_file_is_held_against_its_witness() {
    let at = |ledger_id, commits| Progress { ledger_id, commits };
    for (ledger, witness, loss) in [
        (at(1, 5), Some(at(1, 5)), None),
        (at(1, 5), Some(at(1, 4)), None),
        (at(1, 5), Some(at(1, 6)), Some(Loss::BehindWitness)),
        (at(1, 5), Some(at(2, 1)), Some(Loss::BehindWitness)),
        (at(1, 5), None, Some(Loss::WitnessMissing)),
        (at(1, 0), None, None),
    ] {
        assert_eq!(against_witness(ledger, witness), loss, "{ledger:?} {witness:?}");
    }
}

#[test]
fn a_new_server_is_whole_only_if_every_replica_says_so() {
    use Finding::*;
    use ServerChange::*;
    for (change, is_synchronous, vouching, silent, seconds, finding) in [
        (Promoted, false, 2, 0, 1, Undecided),
        (Promoted, false, 2, 0, 4, Whole),
        (Promoted, false, 1, 1, 30, Undecided),
        (Promoted, false, 1, 1, 34, Lost(Loss::NobodyLeft)),
        (Promoted, false, 0, 0, 4, Lost(Loss::NobodyLeft)),
        (Promoted, true, 0, 1, 4, Whole),
        (Restarted, false, 0, 0, 0, Whole),
        (Restarted, false, 1, 1, 1, Undecided),
        (Restarted, false, 0, 1, 4, Whole),
        (Copied, true, 1, 0, 0, Lost(Loss::Copied)),
    ] {
        let (waited, lease, beat_interval) = (Span::seconds(seconds), Span::seconds(30), Span::seconds(1));
        let inquiry = Inquiry { change, is_synchronous, vouching, silent, waited, lease, beat_interval };
        assert_eq!(inquiry.finding(), finding, "{inquiry:?}");
    }
}

fn young(contract: Contract) -> Run {
    Run::queued(World { ledger_age: LedgerAge::Young, ..World::of(contract) }, BUDGET)
}

#[test]
fn a_young_ledger_adopts_what_it_finds() {
    let namesake = Scan { namesake: Some("1".into()), ..Scan::default() };
    for (contract, scan) in [(listed(), ours(&["1"])), (named(), namesake)] {
        let run = young(contract).scan(scan).read_intact();
        assert_eq!((run.tx.state(), run.tx.sends_used()), (State::Verified, 0));
    }
    assert_eq!(young(listed()).scan(ours(&["1", "2"])).tx.why(), Why::Held(Cause::MultipleMatches));
    assert!(sends(&young(blind()).turn()));
}

#[test]
fn a_first_look_does_not_wait_and_is_followed_by_one_for_a_second_copy() {
    let capped = Scan { is_capped: true, ..failed_scan() };
    for scan in [Scan::default(), capped] {
        let sending = young(listed()).scan(scan).turn();
        assert!(sends(&sending) && sending.world.now == START);
        let read = sending.answer(accepted("1")).read_intact();
        assert_eq!(read.clone().scan(ours(&["1"])).tx.state(), State::Verified);
        assert_eq!(read.scan(ours(&["1", "2"])).tx.why(), Why::Held(Cause::MultipleMatches));
    }
}

#[test]
fn a_first_look_that_fails_is_no_licence_to_send() {
    let shifted = ListFacts {
        pages: vec![vec![1, 2], vec![3]],
        is_numbered: true,
        second_scan: Some(vec![2, 3]),
        ..ListFacts::default()
    };
    for scan in [failed_scan(), Scan { list: shifted.into(), ..Scan::default() }] {
        let mut held = young(listed()).scans(&scan);
        assert_eq!(held.stands(), (State::Deferred, Why::Held(Cause::FirstLookFailed)));
        held.world.ledger_age = LedgerAge::Old;
        assert_eq!(
            held.clone().resolve(Action::Retry).scans(&scan).tx.why(),
            Why::Held(Cause::FirstLookFailed)
        );
        assert!(sends(&held.clone().resolve(Action::ConfirmAbsent).resolve(Action::Retry).turn()));
        held.world.ledger_age = LedgerAge::DeclaredNew;
        assert!(sends(&held.auto_retry().turn()));
    }
    let refused =
        Scan { incomplete: Some(Miss { is_unauthorized: true, ..Miss::default() }), ..Scan::default() };
    assert_eq!(young(listed()).scan(refused).tx.why(), Why::Held(Cause::CredentialsRefused));
}

#[test]
fn another_ledgers_item_of_the_same_title_holds_the_first_send() {
    let same_title = vec![Marked { key: "other".into(), resource_id: "7".into() }];
    let scan = Scan { same_title: same_title.clone(), ..Scan::default() };
    let mut held = young(listed()).scan(scan.clone());
    assert_eq!(held.stands(), (State::Deferred, Why::Held(Cause::OtherLedger)));
    assert_eq!(held.tx.evidence(), [Evidence::Suspects("these ids have its title, tag or text: 7".into())]);
    assert_eq!(held.clone().auto_retry().scan(scan.clone()).tx.held_for(), Some(Cause::OtherLedger));
    assert_eq!(held.tx.earlier_copy(Schedule::default(), true), Some(EarlierCopy::NotFound));
    let attested = held.clone().resolve(Action::ConfirmAbsent);
    assert_eq!(attested.tx.earlier_copy(Schedule::default(), true), None);
    assert!(sends(&attested.resolve(Action::Retry).turn()));
    held.world.ledger_age = LedgerAge::DeclaredNew;
    assert!(sends(&held.auto_retry().turn()));

    let beside_ours = young(listed()).scan(Scan { same_title, ..ours(&["1"]) });
    assert_eq!(beside_ours.read_intact().tx.state(), State::Verified);
    let schedule = Schedule { send_after: None, send_before: Some(START) };
    let late = Run::queued(World { schedule, ledger_age: LedgerAge::Young, ..World::of(listed()) }, BUDGET);
    let ended = late.scan(scan).tx;
    assert_eq!((ended.state(), ended.may_have_earlier_copy(schedule, true)), (State::Cancelled, true));
}

#[test]
fn what_is_stopped_before_its_look_may_have_an_earlier_copy() {
    let (usual, look_only) = (Schedule::default(), Schedule::LOOK_ONLY);
    let stopped = young(listed()).cancel().tx;
    assert_eq!(stopped.earlier_copy(usual, true), Some(EarlierCopy::NotLookedFor));
    assert_eq!(stopped.earlier_copy(usual, false), None);
    assert_eq!([true, false].map(|was_due| stopped.may_have_earlier_copy(usual, was_due)), [true, false]);
    assert!(young(listed()).scan(failed_scan()).cancel().tx.may_have_earlier_copy(usual, false));
    assert!(!Run::queued(World::of(listed()), BUDGET).cancel().tx.may_have_earlier_copy(usual, true));

    let world = World {
        now: START + Span::seconds(1),
        schedule: look_only,
        ledger_age: LedgerAge::Young,
        ..World::of(listed())
    };
    let looked = Run::queued(world, BUDGET).scan(Scan::default()).tx;
    assert_eq!((looked.why(), looked.sends_used()), (Why::Ended(Ending::Cancelled), 0));
    assert!(!looked.may_have_earlier_copy(look_only, true));
    assert_eq!(looked.earlier_copy(usual, true), None);
    assert_eq!(looked.earlier_copy(look_only, true), Some(EarlierCopy::NotFound));
}

#[test]
fn the_lookups_after_a_restore_are_no_refusals_of_a_first_look() {
    let mut run = young(listed()).restored(START, false);
    for _ in 0..3 {
        run = run.scan(failed_scan());
    }
    assert!(sends(&run.scans(&Scan::default())));
}

#[test]
fn a_young_ledger_looks_even_when_it_is_too_late_to_send() {
    let schedule = Schedule { send_after: None, send_before: Some(START) };
    let late =
        || Run::queued(World { schedule, ledger_age: LedgerAge::Young, ..World::of(listed()) }, BUDGET);
    assert_eq!(late().scan(ours(&["1"])).read_intact().tx.state(), State::Verified);
    let absent = late().scan(Scan::default());
    assert_eq!((absent.tx.state(), absent.tx.effect()), (State::Cancelled, Effect::None));
    assert_eq!(
        young(listed()).scan(Scan::default()).answer(of_class(Class::Rejected)).tx.state(),
        State::Failed
    );
}

#[test]
fn a_ledger_is_young_for_a_day_and_in_ci_admits_only_names() {
    let day = Time::EPOCH + Span::days(1);
    for (first_use, is_in_ci, age) in [
        (None, false, LedgerAge::Young),
        (Some(Time::EPOCH + Span::TICK), true, LedgerAge::Throwaway),
        (Some(Time::EPOCH), false, LedgerAge::Old),
        (Some(Time::EPOCH), true, LedgerAge::Young),
    ] {
        assert_eq!(LedgerAge::of(first_use, day, is_in_ci), age);
    }
    let by_caller = Contract { is_named_by_caller: true, ..named() };
    assert_eq!(
        [by_caller, named(), listed(), keyed()].map(|one| LedgerAge::Throwaway.admits(
            &one,
            Schedule::default(),
            START
        )),
        [true, false, false, false]
    );
}

use pubtx_contract::{Class, Contract, LookupPromise, Scan, Span, Time};
use pubtx_machine::{Action, Activity, Budget, Cause, Effect, Observation, State, Why};

use crate::run::*;

fn effect_after(run: Run, began: Span) -> Effect {
    run.at(provable() * 2)
        .observe(Observation::LookedUp(Scan { began: START + began, ..ours(&[]) }))
        .tx
        .effect()
}

#[test]
fn absence_counts_only_from_a_scan_that_began_after_every_bound() {
    assert_eq!(effect_after(Run::in_doubt(listed()), provable() - Span::TICK), Effect::Possible);
    assert_eq!(effect_after(Run::in_doubt(listed()), provable()), Effect::None);
}

#[test]
fn a_frozen_senders_late_unknown_puts_absence_off() {
    let late = Observation::Answered { token: 0, answer: of_class(Class::Unknown) };
    let run = Run::sending(listed()).turn().at(TIMEOUT + Span::millis(3_000)).observe(late);
    assert_eq!(effect_after(run.clone(), provable() + Span::millis(2_999)), Effect::Possible);
    assert_eq!(effect_after(run, provable() + Span::seconds(3)), Effect::None);
}

#[test]
fn nothing_inconclusive_leads_to_a_resend() {
    let (unsettled, unlagged) = (
        Contract { settle: None, ..listed() },
        Contract { lookup: Some(LookupPromise { lag: None, ..Default::default() }), ..listed() },
    );
    let foreign = Scan { foreign_marker: Some("bob".into()), ..ours(&[]) };
    for (first, now, scan, state) in [
        (listed(), listed(), failed_scan(), State::Ambiguous),
        (listed(), listed(), foreign, State::Ambiguous),
        (unsettled.clone(), unsettled, ours(&[]), State::Ambiguous),
        (unlagged.clone(), unlagged, ours(&[]), State::Ambiguous),
        (listed(), expired(listed()), ours(&[]), State::StaleEvidence),
        (listed(), Contract { request: 2, ..listed() }, ours(&[]), State::StaleEvidence),
    ] {
        let run = Run::in_doubt(first).under(now).scans(&scan);
        assert_eq!((run.tx.state(), run.tx.attempts().len()), (state, 1), "{scan:?}");
    }
}

#[test]
fn no_lookup_takes_back_what_the_provider_reported() {
    let run = Run::sending(listed()).answer(of_class(Class::Accepted)).scans(&ours(&[]));
    assert_eq!((run.tx.state(), run.tx.attempts().len()), (State::Unverified, 1));
}

#[test]
fn a_lookup_is_made_even_with_no_sends_left() {
    let run =
        Run::queued(World::of(listed()), Budget { max_sends: 1, ..BUDGET }).answer(of_class(Class::Unknown));
    assert_eq!(run.clone().scan(ours(&["1"])).read_intact().tx.state(), State::Verified);
    assert_eq!(run.scans(&ours(&[])).stands(), (State::Deferred, Why::Held(Cause::SendsSpent)));
}

#[test]
fn early_looks_leave_reads_for_the_scan_that_counts_and_the_resend() {
    let run =
        Run::queued(World::of(listed()), Budget { max_reads: 3, ..BUDGET }).answer(of_class(Class::Unknown));
    let run = run.scans(&ours(&[])).answer(accepted("1")).read_intact().scan(ours(&["1"]));
    assert_eq!((run.tx.state(), run.tx.reads_used()), (State::Verified, 3));
}

#[test]
fn a_resend_is_followed_by_a_look_for_a_second_copy() {
    let read = Run::in_doubt(listed()).scans(&ours(&[])).answer(accepted("2")).read_intact();
    assert_eq!(read.stands(), (State::Verifying, Why::Active(Activity::Auditing)));
    for (scan, state) in [
        (ours(&["2"]), State::Verified),
        (failed_scan(), State::Verified),
        (ours(&["1"]), State::Unverified),
        (ours(&["1", "2"]), State::Unverified),
    ] {
        assert_eq!(read.clone().scan(scan).tx.state(), state);
    }
}

#[test]
fn several_matches_are_listed_until_an_operator_picks_or_removes_one() {
    let run = Run::in_doubt(listed()).scan(ours(&["2", "1"]));
    assert_eq!(run.stands(), (State::Unverified, Why::Held(Cause::MultipleMatches)));
    assert_eq!(run.tx.duplicates(), ["1", "2"]);
    let bound = run.clone().resolve(Action::Bind { resource_id: "2".into() });
    assert_eq!(bound.read_intact().tx.state(), State::Verified);

    let rechecked = |now| run.clone().at(now).resolve(Action::Recheck).scan(ours(&["1"])).tx.state();
    assert_eq!(rechecked(TIMEOUT + Span::millis(1)), State::Unverified, "the other copy may only be lagging");
    assert_eq!(rechecked(provable()), State::Verifying);
}

#[test]
fn a_restored_ledger_looks_before_it_sends() {
    let run = |contract| {
        Run::queued(World::of(contract), BUDGET)
            .at(Span::millis(60_000))
            .restored(Time::from_millis(60_000), false)
    };
    assert_eq!(run(blind()).tx.state(), State::Ambiguous);
    assert_eq!(run(listed()).scan(ours(&["1"])).read_intact().tx.state(), State::Verified);
    assert!(run(listed()).scans(&ours(&[])).tx.attempts()[0].start >= START + Span::minutes(1) + provable());
}

#[test]
fn a_list_that_may_go_on_finds_and_proves_no_absence() {
    let lookup = listed().lookup.map(|lookup| LookupPromise { may_be_partial: true, ..lookup });
    let run = || Run::in_doubt(Contract { lookup, ..listed() });
    assert_eq!(run().scans(&ours(&[])).stands(), (State::Ambiguous, Why::Held(Cause::NoPaging)));
    assert_eq!(run().scan(ours(&["1"])).read_intact().tx.state(), State::Verified);
}

#[test]
fn a_name_alone_is_not_taken_for_ours_after_a_timeout() {
    let namesake = Scan { namesake: Some("1".into()), is_namesake_anyones: true, ..Scan::default() };
    let run = Run::in_doubt(named()).scan(namesake);
    assert_eq!((run.stands(), run.tx.resource_id()), ((State::Ambiguous, Why::Held(Cause::Namesake)), None));
    let bound = run.resolve(pubtx_machine::Action::Bind { resource_id: "1".into() });
    assert_eq!(bound.read_intact().tx.state(), State::Verified);
}

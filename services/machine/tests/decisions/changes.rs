use pubtx_contract::{
    ChangeKind, CheckKind, Class, Contract, Gone, Method, Miss, ReadBack, Reading, Span, Terms,
};
use pubtx_machine::{
    Action, Cause, Command, Fence, Finished, Found, Observation, Prerequisites, Readiness, Refusal, Schedule,
    Start, State, Verdict, Why, audit, turn,
};

use crate::holds::takes_retry;
use crate::run::*;
use ChangeKind::{Amend, Withdraw};

fn harmless(settle: Option<Span>) -> Contract {
    let terms = Terms { method: Method::HarmlessRepeat, ..Terms::clone(&blind().terms) };
    Contract { terms: terms.into(), settle, read_lag: Some(Span::ZERO), ..blind() }
}

fn subject() -> Run {
    Run::sending(keyed()).answer(accepted("7")).read_intact()
}

fn behind(subject: &Run, earlier: &[&Run], kind: ChangeKind, settle: Option<Span>) -> Run {
    let now = earlier.last().unwrap_or(&subject).world.now;
    let start = Start { prerequisites: Prerequisites::Recorded, change: Some(kind), ..Start::plain(BUDGET) };
    let readiness = turn(Vec::new(), &subject.tx, earlier.iter().map(|run| ("earlier", Some(&run.tx))));
    Run::start(World { now, ..World::of(harmless(settle)) }, start)
        .observe(Observation::Woken { readiness: Some(readiness), token: Some(0) })
}

fn first(kind: ChangeKind) -> Run {
    behind(&subject(), &[], kind, Some(SETTLE))
}

fn differing(kind: CheckKind) -> ReadBack {
    reading(&EVERY_CHECK, &[kind])
}

fn as_wanted() -> ReadBack {
    reading(&EVERY_CHECK, &[])
}

fn altered(read: ReadBack, alter: impl FnOnce(&mut Reading)) -> ReadBack {
    let ReadBack::Read(mut reading) = read else { panic!() };
    alter(&mut reading);
    ReadBack::Read(reading)
}

fn gone(gone: Gone) -> ReadBack {
    altered(reading(&[CheckKind::State], &[]), |reading| reading.gone = Some(gone))
}

fn inspect(run: Run, result: ReadBack) -> Run {
    let run = if matches!(run.command, Command::Wait { .. }) { run.turn() } else { run };
    assert_eq!(run.command, Command::ReadBack { resource_id: "7".into() });
    let (began, token) = (run.world.now, Some(run.tx.attempts_made().into()));
    run.observe(Observation::Inspected { result, began, token })
}

fn answered(kind: ChangeKind, class: Class) -> Run {
    inspect(first(kind), differing(CheckKind::Content)).answer(of_class(class))
}

#[test]
fn what_the_first_read_means() {
    let held = |hold| (State::Deferred, Some(hold));
    let uncompared = altered(as_wanted(), |reading| reading.uncompared = vec!["/tags".into()]);
    let cached = altered(as_wanted(), |reading| reading.age = Span::seconds(1));
    for (kind, read, expected) in [
        (Amend, differing(CheckKind::Account), held(Cause::AccountMismatch)),
        (Withdraw, differing(CheckKind::Account), held(Cause::AccountMismatch)),
        (Amend, differing(CheckKind::Marker), held(Cause::OthersMarker)),
        (Withdraw, differing(CheckKind::Marker), held(Cause::OthersMarker)),
        (Amend, gone(Gone::Witnessed), held(Cause::SubjectGone)),
        (Amend, as_wanted(), (State::Verified, None)),
        (Withdraw, gone(Gone::Witnessed), (State::Verified, None)),
        (Withdraw, gone(Gone::Tombstone), (State::Verified, None)),
        (Amend, differing(CheckKind::Content), (State::Sending, None)),
        (Amend, uncompared, (State::Sending, None)),
        (Withdraw, as_wanted(), (State::Sending, None)),
        (Withdraw, gone(Gone::Unwitnessed), (State::Pending, None)),
        (Withdraw, differing(CheckKind::Id), (State::Pending, None)),
        (Amend, cached, (State::Pending, None)),
        (Amend, ReadBack::Unavailable(Miss::default()), (State::Pending, None)),
    ] {
        let run = inspect(first(kind), read.clone());
        let hold = if let Why::Held(hold) = run.tx.why() { Some(hold) } else { None };
        assert_eq!((run.tx.state(), hold), expected, "{kind:?} {read:?}");
        assert_eq!(run.tx.attempts_made(), u32::from(expected.0 == State::Sending));
    }
}

#[test]
fn a_read_that_is_reported_late_allows_no_send() {
    let run = first(Withdraw).at(TIMEOUT * 3);
    let run = run.observe(Observation::Inspected { result: as_wanted(), began: START, token: Some(0) });
    assert_eq!(run.tx.attempts_made(), 0);
}

#[test]
fn an_unknown_is_sent_again_after_a_read_and_an_accepted_one_never() {
    let mut run = answered(Amend, Class::Unknown);
    while run.tx.attempts_made() == 1 {
        run = inspect(run, differing(CheckKind::Content));
    }
    let mut run = run.answer(of_class(Class::Accepted));
    while run.command != Command::Rest {
        run = inspect(run, differing(CheckKind::Content));
    }
    assert_eq!(
        (run.stands(), run.tx.attempts_made()),
        ((State::Unverified, Why::Held(Cause::ChangeNotShown)), 2)
    );
    let bind = run.try_resolve(Action::Bind { resource_id: "8".into() });
    assert_eq!(bind.err(), Some(Refusal::BindOfChange));
}

#[test]
fn a_bare_404_counts_only_after_the_withdrawal_was_accepted() {
    let is_verified =
        |class| inspect(answered(Withdraw, class), gone(Gone::Unwitnessed)).tx.state() == State::Verified;
    assert_eq!((is_verified(Class::Accepted), is_verified(Class::Unknown)), (true, false));
}

#[test]
fn the_next_waits_until_no_earlier_request_can_land() {
    let unfinished = answered(Amend, Class::Unknown);
    assert_eq!(
        turn(Vec::new(), &subject().tx, [("one", Some(&unfinished.tx))]),
        Readiness::Blocked("one".into())
    );
    let next = behind(&subject(), &[&inspect(unfinished, as_wanted())], Amend, Some(SETTLE));
    assert_eq!(
        (&next.command, next.tx.wake_time(Schedule::default())),
        (&Command::Rest, Some(START + SETTLE + SKEW))
    );

    let unbounded = inspect(behind(&subject(), &[], Amend, None), differing(CheckKind::Content));
    let unbounded = inspect(unbounded.answer(of_class(Class::Unknown)), as_wanted());
    let next = behind(&subject(), &[&unbounded], Amend, Some(SETTLE));
    assert_eq!(next.stands(), (State::Deferred, Why::Held(Cause::EarlierMayLand)));
    assert_eq!(
        inspect(next.resolve(Action::Retry).turn(), differing(CheckKind::Content)).tx.state(),
        State::Sending
    );
}

#[test]
fn a_line_gives_the_same_turn_whole_and_in_pieces() {
    let (subject, unfinished) = (subject(), answered(Amend, Class::Unknown));
    let line = [
        inspect(answered(Amend, Class::Unknown), as_wanted()),
        inspect(first(Amend), as_wanted()),
        inspect(first(Withdraw), gone(Gone::Witnessed)),
    ];
    let named = || line.iter().map(|run| ("earlier", Some(&run.tx)));
    let whole = turn(Vec::new(), &subject.tx, named());
    assert!(matches!(whole, Readiness::Turn(_)));
    for cut in 0..=line.len() {
        let mut finished = Finished::default();
        let broken = named().take(cut).chain([("open", Some(&unfinished.tx))]).chain(named().skip(cut));
        assert_eq!(finished.turn(Vec::new(), &subject.tx, broken), Readiness::Blocked("open".into()));
        assert_eq!(finished.count(), cut);
        assert_eq!(finished.turn(Vec::new(), &subject.tx, named().skip(cut)), whole);
    }
}

#[test]
fn an_accepted_change_may_be_under_way_if_an_earlier_attempt_could_be_what_was_seen() {
    let mut run = answered(Amend, Class::Unknown);
    while run.tx.attempts_made() == 1 {
        run = inspect(run, differing(CheckKind::Content));
    }
    let verified = inspect(run.answer(of_class(Class::Accepted)), as_wanted());
    let next = behind(&subject(), &[&verified], Amend, Some(SETTLE));
    assert_eq!(next.tx.wake_time(Schedule::default()), Some(verified.world.now + SETTLE + SKEW));
}

#[test]
fn a_subject_that_declares_no_settle_is_bounded_by_the_changes() {
    let subject = Run::in_doubt(Contract { settle: None, ..keyed() }).answer(accepted("7")).read_intact();
    let bounded = behind(&subject, &[], Amend, Some(SETTLE));
    assert_eq!(bounded.tx.wake_time(Schedule::default()), Some(START + TIMEOUT + SETTLE + SKEW));
    assert_eq!(behind(&subject, &[], Amend, None).tx.why(), Why::Held(Cause::EarlierMayLand));
}

#[test]
fn nothing_is_sent_after_a_withdrawal() {
    let withdrawn = inspect(answered(Withdraw, Class::Accepted), gone(Gone::Witnessed));
    let next = |kind| behind(&subject(), &[&withdrawn], kind, Some(SETTLE));
    assert_eq!(next(Amend).tx.state(), State::Cancelled);
    assert_eq!(inspect(next(Withdraw), gone(Gone::Witnessed)).tx.state(), State::Verified);
    assert_eq!(
        inspect(next(Withdraw), as_wanted()).stands(),
        (State::Deferred, Why::Held(Cause::AlreadyWithdrawn))
    );
}

#[test]
fn a_restored_ledger_does_not_send_an_amendment_that_a_forgotten_one_may_have_replaced() {
    let mut run = first(Amend).restored(START, true).turn();
    while run.command != Command::Rest {
        run = inspect(run, differing(CheckKind::Content));
    }
    assert_eq!((run.tx.why(), run.tx.attempts_made()), (Why::Held(Cause::ForgottenChange), 0));
}

#[test]
fn an_audit_whose_list_is_down_is_not_clean() {
    let down = pubtx_contract::Scan::failed(START, Miss { outage: true, ..Miss::default() });
    assert_eq!(audit("7", false, &as_wanted(), Some(&down)).verdict, Verdict::Unreadable);
}

#[test]
fn what_an_audits_read_means() {
    for (is_withdrawn, read, copies, verdict) in [
        (false, as_wanted(), &["7"][..], Verdict::Unchanged),
        (false, as_wanted(), &["7", "8"], Verdict::Duplicated),
        (false, differing(CheckKind::Content), &[], Verdict::Changed),
        (false, differing(CheckKind::Id), &[], Verdict::Unreadable),
        (false, reading(&[CheckKind::Id, CheckKind::Account], &[]), &[], Verdict::Present),
        (false, gone(Gone::Witnessed), &[], Verdict::Gone),
        (false, gone(Gone::Unwitnessed), &[], Verdict::Unreadable),
        (false, gone(Gone::Witnessed), &["8"], Verdict::Gone),
        (false, gone(Gone::Unwitnessed), &["8"], Verdict::Gone),
        (false, gone(Gone::Witnessed), &["8", "9"], Verdict::Duplicated),
        (true, gone(Gone::Witnessed), &["8"], Verdict::Duplicated),
        (true, gone(Gone::Witnessed), &[], Verdict::Unchanged),
        (true, differing(CheckKind::Marker), &[], Verdict::Unchanged),
        (true, as_wanted(), &[], Verdict::Changed),
        (true, as_wanted(), &["7", "8"], Verdict::Changed),
    ] {
        assert_eq!(audit("7", is_withdrawn, &read, Some(&ours(copies))).verdict, verdict, "{read:?}");
    }
}

#[test]
fn a_finding_takes_back_only_the_outcome_that_it_disproves() {
    use pubtx_machine::Outcome::{Published, Unconfirmed, Withdrawn};
    for (verdict, expected) in [
        (Verdict::Gone, [Unconfirmed, Withdrawn]),
        (Verdict::Changed, [Published, Unconfirmed]),
        (Verdict::Duplicated, [Published, Withdrawn]),
        (Verdict::Unreadable, [Published, Withdrawn]),
    ] {
        let found = Found { verdict, at: START + LAG, has_copies: false };
        assert_eq!([Published, Withdrawn].map(|outcome| found.qualify(outcome)), expected, "{verdict:?}");
        assert_eq!([START, START + LAG].map(|time| found.after_withdrawal(time)), [Some(found), None]);
        let copied = Found { has_copies: true, ..found }.after_withdrawal(START + LAG);
        assert_eq!(copied.map(|left| left.verdict), Some(Verdict::Duplicated));
    }
}

#[test]
fn news_of_what_a_change_waits_for_is_fenced() {
    let waiting = |change| {
        let start = Start { prerequisites: Prerequisites::Recorded, change, ..Start::plain(BUDGET) };
        Run::start(World::of(harmless(Some(SETTLE))), start).tx
    };
    let woken = |readiness| Observation::Woken { readiness: Some(readiness), token: None };
    let (blocked, ready) = (woken(Readiness::Blocked("earlier".into())), woken(Readiness::Ready(Vec::new())));

    assert_eq!(waiting(Some(Amend)).fence_for(&blocked), Some(Fence::ThisVersionOnly));
    assert_eq!(waiting(Some(Amend)).fence_for(&ready), Some(Fence::AlwaysWritten));
    assert_eq!(waiting(None).fence_for(&blocked), None);
    assert_eq!(first(Amend).tx.fence_for(&blocked), None);
}

#[test]
fn a_change_whose_difference_was_accepted_may_still_land() {
    let mut run = inspect(behind(&subject(), &[], Amend, None), differing(CheckKind::Content))
        .answer(of_class(Class::Accepted));
    while run.command != Command::Rest {
        run = inspect(run, differing(CheckKind::Content));
    }
    let next = behind(&subject(), &[&run.resolve(Action::Accept)], Amend, None);
    assert_eq!(
        (next.tx.held_for(), takes_retry(&next)),
        (Some(Cause::EarlierMayLand), [false, false, false, true])
    );
}

#[test]
fn lifting_one_judgement_leaves_the_other() {
    let withdrawn = inspect(first(Withdraw), gone(Gone::Witnessed));
    let lost = inspect(behind(&subject(), &[], Amend, None), differing(CheckKind::Content))
        .answer(of_class(Class::Unknown));
    let mut lost = lost.cancel();
    while lost.command != Command::Rest {
        lost = inspect(lost, differing(CheckKind::Content));
    }
    let mut run = behind(&subject(), &[&lost.resolve(Action::Close), &withdrawn], Withdraw, None);
    for left in [&[Cause::EarlierMayLand, Cause::AlreadyWithdrawn][..], &[Cause::AlreadyWithdrawn]] {
        while run.command != Command::Rest {
            run = inspect(run, as_wanted());
        }
        let causes = Vec::from_iter(run.tx.holds(run.world.now).iter().map(|hold| hold.cause));
        assert_eq!((&causes[..], run.tx.attempts_made()), (left, 0));
        run = run.resolve(Action::Retry);
    }
    assert_eq!(inspect(run, as_wanted()).tx.attempts_made(), 1);
}

fn lagging(kind: ChangeKind, read_lag: Option<Span>) -> Run {
    first(kind).under(Contract { read_lag, ..harmless(Some(SETTLE)) })
}

#[test]
fn a_read_that_may_lag_verifies_no_unsent_change() {
    for (kind, done) in [(Amend, as_wanted()), (Withdraw, gone(Gone::Witnessed))] {
        let early = inspect(lagging(kind, Some(LAG)), done.clone());
        assert_eq!(early.command, Command::Wait { until: START + LAG + SKEW });
        let late = inspect(early, done.clone());
        assert_eq!((late.tx.state(), late.tx.sends_used()), (State::Verified, 0));

        let sent = inspect(lagging(kind, None), done.clone());
        assert!(matches!(sent.command, Command::Send { .. }));
        let after_timeout = inspect(sent.clone().answer(of_class(Class::Unknown)), done.clone());
        assert_eq!(
            after_timeout.tx.state() == State::Verified,
            kind == Amend,
            "nothing earlier looks like a first amendment"
        );
        assert_eq!(inspect(sent.answer(of_class(Class::Accepted)), done).tx.state(), State::Verified);
    }
    assert_ne!(
        inspect(lagging(Amend, Some(LAG)), gone(Gone::Witnessed)).tx.held_for(),
        Some(Cause::SubjectGone)
    );
}

#[test]
fn a_change_does_not_undo_someone_elses_write() {
    let at = |version, read| altered(read, |reading| reading.version = Some(version));
    let subject = Run::sending(keyed()).answer(accepted("7")).read(at(1, as_wanted()));
    for kind in [Amend, Withdraw] {
        let (change, other) = (behind(&subject, &[], kind, Some(SETTLE)), || differing(CheckKind::Content));
        assert!(matches!(inspect(change.clone(), at(1, other())).command, Command::Send { .. }));
        let held = inspect(change, at(2, other()));
        assert_eq!((held.tx.held_for(), held.tx.sends_used()), (Some(Cause::OthersWrite), 0));
        assert_eq!(takes_retry(&held), [false, false, false, true]);
        let lifted = held.resolve(Action::Retry);
        assert_eq!(inspect(lifted.clone().turn(), at(3, other())).tx.held_for(), Some(Cause::OthersWrite));
        assert!(matches!(inspect(lifted.turn(), at(2, other())).command, Command::Send { .. }));
    }
}

#[test]
fn a_late_create_holds_only_the_change_that_it_could_undo() {
    let unbounded = |method, contract: Contract| {
        let terms = Terms { method, ..Terms::clone(&contract.terms) }.into();
        Run::in_doubt(Contract { settle: None, terms, ..contract })
    };
    let replayed = unbounded(Method::ProviderKey, keyed()).turn().answer(accepted("7")).read_intact();
    let by_name = || unbounded(Method::UniqueName, named());
    let found = by_name().scan(ours(&["7"])).read_intact();
    let resent = by_name().scan(ours(&[])).turn().answer(accepted("7")).read_intact();
    for (subject, frees_name, is_held) in
        [(&replayed, true, false), (&found, true, false), (&resent, false, false), (&resent, true, true)]
    {
        let start =
            Start { prerequisites: Prerequisites::Recorded, change: Some(Withdraw), ..Start::plain(BUDGET) };
        let world = World { now: subject.world.now, ..World::of(Contract { frees_name, ..harmless(None) }) };
        let readiness = Some(turn(Vec::new(), &subject.tx, []));
        let change = Run::start(world, start).observe(Observation::Woken { readiness, token: Some(0) });
        assert_eq!(change.tx.held_for(), is_held.then_some(Cause::EarlierMayLand));
    }
}

#[test]
fn a_cancelled_change_in_doubt_is_offered_no_retry() {
    let mut run = answered(Withdraw, Class::Unknown).cancel();
    while run.tx.held_for().is_none() {
        run = inspect(run, differing(CheckKind::Content));
    }
    let remedies = run.tx.holds(run.world.now).remove(0).remedies;
    let actions = Vec::from_iter(remedies.into_iter().map(|remedy| remedy.action));
    assert_eq!(actions, [Action::Recheck, Action::ConfirmAbsent, Action::Close]);
    assert_eq!(run.at(SETTLE * 10).resolve(Action::ConfirmAbsent).tx.state(), State::Cancelled);
}

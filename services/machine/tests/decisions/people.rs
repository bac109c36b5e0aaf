use pubtx_contract::{CheckKind, Class, Miss, ReadBack, Span, Time};
use pubtx_machine::{Action, Cause, Effect, Refusal, State, Why};

use crate::run::*;

fn deferred() -> Run {
    Run::sending(keyed()).answer(of_class(Class::Unauthorized))
}

fn bind(id: &str) -> Action {
    Action::Bind { resource_id: id.into() }
}

#[test]
fn a_cancel_ends_as_soon_as_the_effect_is_none() {
    for (run, state) in [
        (Run::queued(World::of(keyed()), BUDGET).cancel(), State::Cancelled),
        (deferred().cancel(), State::Cancelled),
        (Run::sending(keyed()).cancel(), State::Sending),
        (Run::sending(keyed()).cancel().answer(of_class(Class::Throttled)), State::Cancelled),
        (Run::sending(keyed()).cancel().answer(accepted("1")).read_intact(), State::Verified),
        (Run::in_doubt(keyed()).cancel(), State::Ambiguous),
        (Run::in_doubt(listed()).cancel().scans(&ours(&[])), State::Cancelled),
        (Run::in_doubt(listed()).cancel().scan(ours(&["1"])).read_intact(), State::Verified),
    ] {
        assert_eq!(run.tx.state(), state);
        assert!(run.tx.attempts().len() <= 1);
    }
}

#[test]
fn a_cancel_survives_every_action() {
    let held = Run::in_doubt(keyed()).cancel().at(TIMEOUT + SETTLE);
    assert_eq!(
        held.clone().resolve(Action::Retry).stands(),
        (State::Ambiguous, Why::Held(Cause::CancelRequested))
    );
    assert_eq!(held.resolve(Action::ConfirmAbsent).tx.state(), State::Cancelled);
}

#[test]
fn operators_act_on_held_transactions_only() {
    let verified = Run::sending(keyed()).answer(accepted("1")).read_intact();
    for run in [Run::sending(keyed()), verified] {
        assert_eq!(allowed_actions(&run.tx, Time::EPOCH), []);
        assert_eq!(run.clone().try_resolve(Action::Close).err(), Some(Refusal::NotHeld(run.tx.state())));
    }
}

#[test]
fn retry_lifts_a_stop_and_no_rule() {
    assert_eq!(deferred().resolve(Action::Retry).turn().tx.state(), State::Sending);
    let blind = Run::in_doubt(blind()).resolve(Action::Retry);
    assert_eq!((blind.tx.state(), blind.tx.attempts().len()), (State::Ambiguous, 1));
}

#[test]
fn recheck_reads_and_never_sends() {
    assert_eq!(
        deferred().resolve(Action::Recheck).stands(),
        (State::Deferred, Why::Held(Cause::CredentialsRefused))
    );
    let held = Run::in_doubt(listed()).scans(&failed_scan()).resolve(Action::Recheck);
    assert_eq!(held.clone().scan(ours(&["1"])).read_intact().tx.state(), State::Verified);
    let absent = held.scans(&ours(&[]));
    assert_eq!((absent.tx.state(), absent.tx.attempts().len()), (State::Deferred, 1));
}

#[test]
fn bind_needs_an_effect_and_a_read_back() {
    assert_eq!(deferred().try_resolve(bind("1")).err(), Some(Refusal::NothingToBind));
    let wrong = Run::in_doubt(blind()).resolve(bind("1")).read(reading(&EVERY_CHECK, &[CheckKind::Content]));
    assert_eq!(wrong.tx.state(), State::Unverified);
    let right = wrong.resolve(bind("2")).read_intact();
    assert_eq!((right.tx.state(), right.tx.resource_id()), (State::Verified, Some("2")));
}

#[test]
fn confirm_absent_waits_for_settle_and_sends_nothing_by_itself() {
    let attest = |now| Run::in_doubt(blind()).at(now).try_resolve(Action::ConfirmAbsent);
    assert_eq!(
        attest(TIMEOUT + SETTLE - Span::millis(1)).err(),
        Some(Refusal::NotSettled { wait: Span::millis(1) })
    );
    let run = attest(TIMEOUT + SETTLE).unwrap();
    assert_eq!(
        (run.stands(), run.tx.effect()),
        ((State::Deferred, Why::Held(Cause::Attested)), Effect::None)
    );
    assert_eq!(run.resolve(Action::Retry).turn().tx.state(), State::Sending);
}

#[test]
fn close_keeps_the_effect() {
    let run = Run::in_doubt(blind()).resolve(Action::Close);
    assert_eq!((run.tx.state(), run.tx.effect()), (State::Closed, Effect::Possible));
}

#[test]
fn a_mistyped_bind_is_the_operators_word_and_can_be_corrected() {
    let not_found = || ReadBack::Unavailable(Miss::new("404"));
    let bound = Run::in_doubt(blind()).resolve(bind("9999")).read(not_found());
    assert_eq!((bound.tx.effect(), bound.tx.bound_by()), (Effect::Possible, Some("oncall")));
    assert_eq!(bound.clone().resolve(bind("1")).read_intact().tx.resource_id(), Some("1"));

    let outage = ReadBack::Unavailable(Miss { outage: true, ..Miss::default() });
    assert_eq!(bound.clone().read(outage).tx.state(), State::Verifying, "that says nothing of the id");
    let held = bound.read(not_found());
    assert_eq!(
        (held.stands(), held.tx.resource_id()),
        ((State::Ambiguous, Why::Held(Cause::BoundIdNotFound)), None)
    );
}

#[test]
fn a_mistyped_bind_does_not_lose_the_id_that_the_provider_gave() {
    let held = Run::sending(blind()).answer(accepted("1")).read(reading(&EVERY_CHECK, &[CheckKind::Content]));
    let not_found = || ReadBack::Unavailable(Miss::new("404"));
    let run = held.resolve(bind("9999")).read(not_found()).read(not_found());
    assert_eq!((run.tx.state(), run.tx.resource_id()), (State::Unverified, Some("1")));
}

use pubtx_contract::{Class, Contract, KeyPromise, Span};
use pubtx_machine::{Action, Activity, Cause, Command, Event, Observation, State, Why};

use crate::run::*;

fn with_key(key: KeyPromise) -> Contract {
    Contract { key: Some(key), ..blind() }
}

#[test]
fn a_replay_arrives_strictly_inside_the_window() {
    let last = WINDOW - TIMEOUT - SETTLE - SKEW - Span::millis(1);
    assert_eq!(
        Run::in_doubt(keyed()).at(last).turn().stands(),
        (State::Sending, Why::Active(Activity::ReplayByKey))
    );
    assert_eq!(
        Run::in_doubt(keyed()).at(last + Span::millis(1)).turn().stands(),
        (State::StaleEvidence, Why::Held(Cause::WindowExpired))
    );
}

#[test]
fn the_window_runs_from_the_first_attempt_that_may_have_taken_effect() {
    let throttled = Run::sending(keyed()).answer(of_class(Class::Throttled));
    let late_doubt = throttled.at(WINDOW).answer(of_class(Class::Unknown));
    assert_eq!(late_doubt.turn().tx.state(), State::Sending);
    let second_doubt = Run::in_doubt(keyed()).at(WINDOW / 2).answer(of_class(Class::Unknown));
    assert_eq!(second_doubt.at(WINDOW).turn().tx.why(), Why::Held(Cause::WindowExpired));
}

#[test]
fn what_stands_in_the_way_of_a_replay() {
    let racy = with_key(KeyPromise { concurrent_safe: false, ..KEY });
    let unbounded = Contract { settle: None, ..racy };
    let windowless = with_key(KeyPromise { window: None, ..KEY });
    let scoped = with_key(KeyPromise { account_scoped: true, ..KEY });
    for (first, now, state, why) in [
        (keyed(), expired(keyed()), State::StaleEvidence, Why::Held(Cause::ContractExpired)),
        (
            keyed(),
            Contract { request: 2, ..keyed() },
            State::StaleEvidence,
            Why::Held(Cause::ContractChanged),
        ),
        (
            keyed(),
            Contract { credential: 2, ..keyed() },
            State::Ambiguous,
            Why::Held(Cause::CredentialChanged),
        ),
        (
            scoped.clone(),
            Contract { credential: 2, ..scoped },
            State::Sending,
            Why::Active(Activity::ReplayByKey),
        ),
        (unbounded.clone(), unbounded, State::Ambiguous, Why::Held(Cause::MayStillRun)),
        (windowless.clone(), windowless, State::Ambiguous, Why::Held(Cause::NoWindow)),
    ] {
        assert_eq!(Run::in_doubt(first).under(now).turn().stands(), (state, why));
    }
}

#[test]
fn a_key_that_is_not_concurrent_safe_waits_for_settle() {
    let run = Run::in_doubt(with_key(KeyPromise { concurrent_safe: false, ..KEY }));
    assert_eq!(run.command, Command::Wait { until: START + TIMEOUT + SETTLE + SKEW + Span::millis(1) });
}

#[test]
fn a_unique_name_is_read_and_then_sent_again() {
    assert_eq!(
        Run::in_doubt(named()).scans(&ours(&[])).stands(),
        (State::Sending, Why::Active(Activity::ResendByName))
    );
}

#[test]
fn a_takeover_waits_out_the_other_senders_deadline() {
    let run = Run::sending(keyed()).at(Span::millis(1)).turn();
    assert_eq!(run.command, Command::Wait { until: START + TIMEOUT + SKEW });
    assert_eq!(
        (run.tx.attempts()[0].class(), run.tx.attempts()[0].outcome.as_ref().map(|outcome| outcome.end)),
        (Some(Class::Unknown), Some(START + TIMEOUT))
    );
}

#[test]
fn a_sender_whose_commit_answer_was_lost_finds_its_own_token() {
    let run = Run::sending(keyed()).observe(Observation::Turn { token: 0 });
    assert_eq!(
        (run.command, run.tx.attempts().len()),
        (Command::Send { token: 0, deadline: START + TIMEOUT }, 1)
    );
}

#[test]
fn a_late_acceptance_is_used_unless_the_state_is_final() {
    let late = Observation::Answered { token: 0, answer: accepted("1") };
    let held = Run::sending(blind()).turn();
    assert_eq!(held.tx.state(), State::Ambiguous);
    assert_eq!(held.clone().observe(late.clone()).read_intact().tx.state(), State::Verified);

    let closed = held.resolve(Action::Close).observe(late);
    assert_eq!(closed.tx.state(), State::Closed);
    assert!(matches!(closed.events.last(), Some(Event::Answered { late: true, .. })));
}

#[test]
fn a_manual_resend_needs_one_approval_each() {
    let world = World { manual_resend: true, ..World::of(keyed()) };
    let held = Run::queued(world, BUDGET).answer(of_class(Class::Unknown));
    assert_eq!(held.stands(), (State::Ambiguous, Why::Held(Cause::ResendNeedsApproval)));
    let again = held.resolve(Action::Retry).answer(of_class(Class::Unknown));
    assert_eq!(
        (again.stands(), again.tx.attempts().len()),
        ((State::Ambiguous, Why::Held(Cause::ResendNeedsApproval)), 2)
    );
}

#[test]
fn exactly_once_is_claimed_only_under_the_providers_key() {
    assert!(Run::in_doubt(keyed()).answer(accepted("1")).read_intact().tx.provider_exactly_once());
    assert!(!Run::in_doubt(listed()).scan(ours(&["1"])).read_intact().tx.provider_exactly_once());
}

//! Approval, ACCEPT and the retry that nobody gives.

use pubtx_contract::{CheckKind, Class, Contract};
use pubtx_machine::{Action, Actor, Budget, Cause, Observation, Phase, Reason, Refusal, Start, State, Why};

use crate::run::*;

fn unapproved() -> Run {
    Run::start(
        World { needs_approval: true, ..World::of(keyed()) },
        Start { token: Some(0), ..Start::plain(BUDGET) },
    )
}

#[test]
fn nothing_but_anothers_approval_allows_the_first_send() {
    let held = (State::Deferred, Reason::NeedsApproval, 0);
    let stands = |run: &Run| (run.tx.state(), run.tx.reason(), run.tx.attempts_made());
    for observation in
        [Observation::Turn { token: 0 }, Observation::Woken { readiness: None, token: Some(0) }]
    {
        assert_eq!(stands(&unapproved().observe(observation)), held);
    }
    assert_eq!(stands(&unapproved().auto_retry()), held);
    let restored = unapproved().restored(START, true);
    assert!(restored.turn().tx.awaits_approval());
    for action in [Action::Retry, Action::Recheck, Action::ConfirmAbsent, Action::Accept] {
        assert_eq!(unapproved().try_resolve(action).err(), Some(Refusal::Unapproved));
    }
    let own =
        Observation::Resolve { action: Action::Approve, by: Actor::operator("caller"), note: "mine".into() };
    assert_eq!(unapproved().try_observe(own).err(), Some(Refusal::OwnIntent));
    assert_eq!(unapproved().resolve(Action::Approve).turn().tx.state(), State::Sending);
    assert_eq!(unapproved().cancel().tx.state(), State::Cancelled);
}

#[test]
fn a_queued_intent_needs_an_approval_that_is_asked_for_later() {
    let mut run = Run::queued(World::of(keyed()), BUDGET);
    run.world.needs_approval = true;
    assert!(run.turn().tx.awaits_approval());
}

#[test]
fn only_a_difference_in_content_can_be_accepted() {
    let accept = |failed: &[CheckKind]| {
        let mut run = Run::sending(keyed()).answer(accepted("7"));
        while run.tx.phase() == Phase::Active {
            run = run.read(reading(&EVERY_CHECK, failed));
        }
        run.try_resolve(Action::Accept)
            .map(|run| (run.tx.reason(), run.tx.is_published(), run.tx.state() == State::Verified))
    };
    assert_eq!(accept(&[CheckKind::Content]), Ok((Reason::DifferenceAccepted, true, false)));
    for other in [CheckKind::Account, CheckKind::State, CheckKind::Marker] {
        assert_eq!(accept(&[CheckKind::Content, other]), Err(Refusal::NothingToAccept), "{other:?}");
    }
    assert_eq!(Run::in_doubt(blind()).try_resolve(Action::Accept).err(), Some(Refusal::NothingToAccept));
}

#[test]
fn a_retry_by_itself_grants_a_budget_and_no_resend() {
    let spent = |contract: Contract, class| {
        Run::queued(World::of(contract), Budget { max_sends: 1, ..BUDGET }).turn().answer(of_class(class))
    };
    for (contract, class) in
        [(blind(), Class::Throttled), (blind(), Class::Unauthorized), (keyed(), Class::Unknown)]
    {
        let run = spent(contract, class).turn();
        assert_eq!(run.tx.phase(), Phase::Held, "{class:?} {:?}", run.command);
        assert_eq!(run.auto_retry().turn().tx.attempts_made(), 2, "{class:?}");
    }
    let blind = spent(blind(), Class::Unknown).auto_retry().turn();
    assert_eq!((blind.tx.state(), blind.tx.attempts_made()), (State::Ambiguous, 1));
    let late = spent(keyed(), Class::Unknown).turn().at(WINDOW + WINDOW).auto_retry().turn();
    assert_eq!((late.tx.why(), late.tx.attempts_made()), (Why::Held(Cause::WindowExpired), 1));
}

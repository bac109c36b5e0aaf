use pubtx_contract::{Answer, Class, Span, Time};
use pubtx_machine::{Action, Activity, Budget, Cause, Command, Observation, Pause, State, Why};

use crate::run::*;

fn throttled(wait: Span) -> Run {
    Run::sending(keyed()).answer(Answer { retry_after: Some(wait), ..of_class(Class::Throttled) })
}

#[test]
fn spent_sends_hold_by_the_effect() {
    for (class, state) in [
        (Class::Throttled, State::Deferred),
        (Class::Unknown, State::Ambiguous),
        (Class::Accepted, State::Unverified),
    ] {
        let run = (0..BUDGET.max_sends).fold(Run::sending(keyed()), |run, _| run.answer(of_class(class)));
        assert_eq!(run.stands(), (state, Why::Held(Cause::SendsSpent)));
    }
}

#[test]
fn failing_to_connect_spends_time_and_no_sends() {
    let mut run = Run::sending(keyed());
    let mut starts = Vec::new();
    while run.command != Command::Rest {
        run = run.answer(of_class(Class::NotSent));
        starts.push(run.tx.attempts().last().unwrap().start);
    }
    assert_eq!((run.stands(), run.tx.sends_used()), ((State::Deferred, Why::Held(Cause::DeadlinePassed)), 0));
    let waits = starts.windows(2).map(|pair| (pair[1] - pair[0]).as_millis());
    for (wait, doublings) in waits.zip(0..) {
        let full = (500 << doublings).min(60_000);
        assert!((full * 3 / 4..=full).contains(&wait), "waited {wait} of {full}");
    }
}

#[test]
fn retry_after_is_kept_and_a_wait_past_the_deadline_holds_at_once() {
    assert_eq!(throttled(Span::seconds(30)).command, Command::Wait { until: Time::from_millis(30_000) });
    assert_eq!(throttled(BUDGET.deadline).stands(), (State::Deferred, Why::Held(Cause::DeadlinePassed)));
}

#[test]
fn an_absurd_retry_after_outlives_a_grant_by_an_hour_at_most() {
    let run = throttled(Span::MAX).resolve(Action::Retry).at(Span::millis(3_600_000)).resolve(Action::Retry);
    assert_eq!(run.turn().tx.state(), State::Sending);
}

#[test]
fn a_pause_stops_the_deadline_and_not_the_key_window() {
    let end = BUDGET.deadline * 10;
    let paused = |mut run: Run| {
        run.world.pauses = vec![Pause { from: START + TIMEOUT, until: Some(START + end) }];
        run.at(end).turn().stands()
    };
    assert_eq!(
        paused(Run::queued(World::of(keyed()), BUDGET)),
        (State::Sending, Why::Active(Activity::NoEffect))
    );
    assert_eq!(paused(Run::in_doubt(keyed())), (State::StaleEvidence, Why::Held(Cause::WindowExpired)));
}

#[test]
fn work_that_never_got_a_turn_is_held_at_its_deadline() {
    let run = Run::queued(World::of(keyed()), Budget { deadline: Span::millis(50), ..BUDGET })
        .at(Span::millis(50))
        .observe(Observation::Tick);
    assert_eq!(
        (run.stands(), run.tx.attempts().len()),
        ((State::Deferred, Why::Held(Cause::DeadlinePassed)), 0)
    );
}

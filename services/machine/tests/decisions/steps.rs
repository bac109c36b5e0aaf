use pubtx_contract::{Answer, Class, Contract, Input, Intent, Method, ReadBack, Span, Target, Terms, Time};
use pubtx_machine::{
    Action, Activity, Cause, Command, Effect, Ending, Observation, Prerequisites, Readiness, Restore,
    Schedule, Start, State, Why, readiness,
};

use crate::run::*;

const HOUR: Span = Span::minutes(60);

fn scheduled(send_after: Option<Span>, send_before: Option<Span>, contract: Contract) -> World {
    let schedule = Schedule {
        send_after: send_after.map(|span| START + span),
        send_before: send_before.map(|span| START + span),
    };
    World { schedule, ..World::of(contract) }
}

fn waiting(world: World) -> Run {
    Run::start(world, Start { prerequisites: Prerequisites::Recorded, ..Start::plain(BUDGET) })
}

fn woken(run: Run, readiness: Option<Readiness>) -> Run {
    run.observe(Observation::Woken { readiness, token: Some(9) })
}

fn published() -> Run {
    let ReadBack::Read(mut read) = reading(&EVERY_CHECK, &[]) else { panic!() };
    read.outputs.insert("url".into(), r#""https://example.org/7""#.into());
    Run::sending(keyed()).answer(accepted("7")).read(ReadBack::Read(read))
}

fn taking(output: &str) -> Intent {
    let input = Input { intent_id: "first".into(), output: output.into(), target: Target::Param("p".into()) };
    Intent { inputs: [input].into(), ..Intent::default() }
}

#[test]
fn what_each_state_of_a_prerequisite_means() {
    let failed = |may_exist| Readiness::Failed { intent_id: "first".into(), may_exist };
    let held = Run::in_doubt(blind());
    for (prerequisite, output, expected) in [
        (published(), "id", Readiness::Ready(vec![r#""7""#.into()])),
        (published(), "url", Readiness::Ready(vec![r#""https://example.org/7""#.into()])),
        (published(), "other", Readiness::Unusable(r#""first" has no output "other""#.into())),
        (Run::sending(keyed()).answer(accepted("7")), "id", Readiness::Blocked("first".into())),
        (held.clone(), "id", Readiness::Blocked("first".into())),
        (held.resolve(Action::Close), "id", failed(true)),
        (Run::sending(keyed()).answer(of_class(Class::Rejected)), "id", failed(false)),
    ] {
        assert_eq!(readiness(&taking(output), |_| Some(&prerequisite.tx)), expected);
    }
    assert_eq!(readiness(&taking("id"), |_| None), Readiness::Blocked("first".into()));
}

#[test]
fn a_step_waits_for_its_prerequisite_then_for_its_time_and_its_deadline_counts_from_there() {
    let run = waiting(scheduled(Some(HOUR), None, keyed()));
    assert_eq!(run.tx.wake_time(run.world.schedule), Some(Time::EPOCH));
    let run = woken(run, Some(Readiness::Blocked("first".into()))).turn();
    assert_eq!(run.stands(), (State::Pending, Why::Active(Activity::AwaitingPrerequisite)));
    assert_eq!((run.tx.blocker(), run.tx.wake_time(run.world.schedule)), (Some("first"), None));
    let run = woken(run.at(HOUR - Span::TICK), Some(Readiness::Ready(vec!["1".into()])));
    assert_eq!((run.stands().1, &run.command), (Why::Active(Activity::Scheduled), &Command::Rest));
    assert_eq!(run.tx.wake_time(run.world.schedule), Some(START + HOUR));
    // Inputs are resolved once.
    let run = woken(run.at(HOUR), Some(Readiness::Ready(vec!["2".into()])));
    assert_eq!((run.tx.state(), run.tx.inputs()), (State::Sending, &["1".to_owned()][..]));
    assert_eq!(run.answer(accepted("1")).read_intact().tx.state(), State::Verified);
}

#[test]
fn a_step_that_a_faster_clock_released_is_not_sent_early_by_a_slower_one() {
    let run = woken(waiting(scheduled(Some(HOUR), None, keyed())), Some(Readiness::Ready(Vec::new())));
    let run = run.at(HOUR).observe(Observation::Woken { readiness: None, token: None });
    let run = run.at(HOUR - Span::TICK).observe(Observation::Turn { token: 1 });
    assert_eq!((run.tx.attempts_made(), &run.command), (0, &Command::Wait { until: START + HOUR }));
    assert_eq!(run.at(HOUR).turn().tx.state(), State::Sending);
}

#[test]
fn a_step_that_can_never_go_ends_cancelled() {
    let failed = Readiness::Failed { intent_id: "first".into(), may_exist: true };
    for (readiness, ending) in
        [(failed, Ending::PrerequisiteFailed), (Readiness::Unusable("no".into()), Ending::InputUnusable)]
    {
        assert_eq!(
            woken(waiting(World::of(keyed())), Some(readiness)).stands(),
            (State::Cancelled, Why::Ended(ending))
        );
    }
    assert_eq!(
        waiting(World::of(keyed())).cancel().stands(),
        (State::Cancelled, Why::Ended(Ending::Cancelled))
    );
}

#[test]
fn the_end_of_the_window_acts_as_a_cancel() {
    let passed = (State::Cancelled, Why::Ended(Ending::SendWindowPassed));
    let world = |contract| scheduled(None, Some(TIMEOUT), contract);
    assert_eq!(
        Run::queued(world(keyed()), BUDGET).at(TIMEOUT - Span::TICK).turn().tx.state(),
        State::Sending
    );
    assert_eq!(Run::queued(world(keyed()), BUDGET).at(TIMEOUT).turn().stands(), passed);
    assert_eq!(woken(waiting(world(keyed())).at(TIMEOUT), None).stands(), passed);
    let refused = Run::queued(world(keyed()), BUDGET).turn().answer(of_class(Class::Unauthorized));
    assert_eq!(woken(refused.at(TIMEOUT), None).stands(), passed);

    let in_doubt =
        |contract| Run::queued(world(contract), BUDGET).turn().at(TIMEOUT).answer(of_class(Class::Unknown));
    assert_eq!(in_doubt(keyed()).stands(), (State::Ambiguous, Why::Held(Cause::WindowPassed)));
    assert_eq!(in_doubt(listed()).scan(ours(&["1"])).read_intact().tx.state(), State::Verified);
    assert_eq!(in_doubt(listed()).scans(&ours(&[])).stands(), passed);
}

#[test]
fn what_cannot_be_read_back_closes_only_where_that_was_chosen() {
    let unreadable = || Contract { read_back: false, ..keyed() };
    let closing = World { closes_unverifiable: true, ..World::of(unreadable()) };
    let harmless = World::of(Contract { has_harmless_orphans: true, ..unreadable() });
    for world in [closing, harmless] {
        let answer = Answer { outputs: [("uri".into(), "1".into())].into(), ..accepted("1") };
        let run = Run::queued(world, BUDGET).turn().answer(answer);
        assert_eq!(
            (run.stands(), run.tx.effect()),
            ((State::Closed, Why::Ended(Ending::NotVerifiable)), Effect::Reported)
        );
        assert!(run.tx.is_published() && run.tx.outputs().count() == 1);
    }
    for answer in [accepted("1"), of_class(Class::Accepted)] {
        let held = Run::sending(unreadable()).answer(answer);
        assert_eq!(held.stands(), (State::Unverified, Why::Held(Cause::NoReadBack)));
    }
}

#[test]
fn a_harmless_orphan_is_made_again_within_the_budget() {
    let mut run = Run::in_doubt(Contract { has_harmless_orphans: true, ..blind() });
    while run.tx.state() == State::Pending {
        run = run.answer(of_class(Class::Unknown));
    }
    assert_eq!(
        (run.stands(), run.tx.sends_used()),
        ((State::Deferred, Why::Held(Cause::SendsSpent)), BUDGET.max_sends)
    );
}

#[test]
fn a_missing_file_holds_with_the_effect_that_it_had() {
    let lacking = || Answer { lacks_file: true, ..of_class(Class::NotSent) };
    assert_eq!(
        Run::sending(keyed()).answer(lacking()).stands(),
        (State::Deferred, Why::Held(Cause::FileUnavailable))
    );
    assert_eq!(
        Run::in_doubt(keyed()).answer(lacking()).stands(),
        (State::Ambiguous, Why::Held(Cause::FileUnavailable))
    );
}

const RESTORE: Restore = Restore { since: Time::EPOCH, until: START, is_on: true };

#[test]
fn only_a_time_from_before_the_restore_shows_that_nothing_was_sent() {
    let later = || scheduled(Some(HOUR), None, listed());
    let remembered = Run::start(later(), Start::plain(BUDGET)).restored(START, true);
    let repeated = Run::queued(World { restore: Some(RESTORE), ..later() }, BUDGET);
    assert_eq!((remembered.tx.effect(), repeated.tx.effect()), (Effect::None, Effect::Possible));
    assert!(matches!(woken(repeated.at(HOUR), None).command, Command::LookUp(_)));
}

#[test]
fn after_a_restore_a_cancelled_upload_does_not_show_that_its_post_is_unsent() {
    let terms = Terms { method: Method::HarmlessRepeat, ..Terms::clone(&blind().terms) }.into();
    let harmless = Contract { has_harmless_orphans: true, terms, ..blind() };
    for (contract, state) in [(harmless, State::Closed), (blind(), State::Cancelled)] {
        let upload = Run::queued(World::of(contract), BUDGET).cancel();
        let post = waiting(World::of(listed())).restored(START, true);
        assert_eq!(woken(post, Some(readiness(&taking("id"), |_| Some(&upload.tx)))).tx.state(), state);
    }
}

#[test]
fn what_may_not_be_sent_again_ends_by_itself_after_an_outage() {
    let late = Run::queued(scheduled(None, Some(TIMEOUT), listed()), BUDGET).turn().at(TIMEOUT);
    for (mut run, ending) in [
        (Run::in_doubt(listed()).cancel(), Ending::Cancelled),
        (late.answer(of_class(Class::Unknown)), Ending::SendWindowPassed),
    ] {
        for _ in 0..3 {
            run = run.scans(&failed_scan());
            assert_eq!(run.stands(), (State::Ambiguous, Why::Held(Cause::ReadsSpent)));
            run = run.auto_retry();
        }
        let ended = run.scans(&ours(&[]));
        assert_eq!((ended.tx.why(), ended.tx.attempts_made()), (Why::Ended(ending), 1));
    }
}

use pubtx_contract::{Class, File, Intent, Span};
use pubtx_machine::{Action, Command, Effect, Observation, Reason, Refusal, Revising, Schedule, State, Wish};

use crate::run::*;

const HOUR: Span = Span::minutes(60);

fn starting(after: Span) -> Schedule {
    Schedule { send_after: Some(START + after), send_before: None }
}

fn scheduled() -> World {
    World { schedule: starting(HOUR), ..World::of(keyed()) }
}

fn moving(after: Span) -> Observation {
    Observation::Move { to: starting(after), by: String::new() }
}

fn giving_way(successor: Option<&str>) -> Observation {
    Observation::Supersede { successor: successor.map(str::to_owned), by: String::new() }
}

#[test]
fn what_each_edit_does_to_each_standing() {
    use Revising::*;
    let first = Intent::default();
    let edits = [
        (first.clone(), HOUR),
        (first.clone(), HOUR * 2),
        (Intent { payload_hash: "other".into(), ..first.clone() }, HOUR),
        (Intent { after: ["more".into()].into(), ..first.clone() }, HOUR),
        (Intent { files: [("file".into(), File::default())].into(), ..first.clone() }, HOUR),
        (Intent { account: "other".into(), ..first.clone() }, HOUR),
    ];
    let (waiting, answered) =
        (Run::queued(scheduled(), BUDGET), |class| Run::sending(keyed()).answer(of_class(class)));
    let replaced_if_edited = [Leave, Replace, Replace, Replace, Replace, Replace];
    for (run, expected) in [
        (waiting.clone(), [Leave, Move, Replace, Replace, Replace, Replace]),
        (answered(Class::Unauthorized), replaced_if_edited),
        (answered(Class::Rejected), replaced_if_edited),
        (waiting.clone().cancel(), replaced_if_edited),
        (waiting.observe(giving_way(None)), [Replace; 6]),
        (Run::sending(keyed()), [Leave, InDoubt, InDoubt, Leave, InDoubt, InDoubt]),
        (Run::in_doubt(blind()).resolve(Action::Close), [Leave, Leave, InDoubt, Leave, InDoubt, InDoubt]),
        (
            Run::sending(keyed()).answer(accepted("7")).read_intact(),
            [Amend, Amend, Amend, Amend, Republish, Misplaced],
        ),
    ] {
        let recorded = Wish { intent: &first, schedule: starting(HOUR) };
        let revising = |(intent, after): &(Intent, Span)| {
            run.tx.revising(recorded, Wish { intent, schedule: starting(*after) }, START, SKEW)
        };
        assert_eq!(edits.each_ref().map(revising), expected, "{:?}", run.stands());
    }
}

#[test]
fn a_persons_cancel_outlasts_a_revision_of_what_it_waited_for() {
    let first = Intent { after: ["post".into()].into(), ..Intent::default() };
    let led_on = Intent { after: ["post#revision-2".into()].into(), is_revised: true, ..first.clone() };
    let wish = |intent| Wish { intent, schedule: starting(HOUR) };
    let waiting = Run::queued(scheduled(), BUDGET);
    let each = [waiting.clone(), waiting.cancel()]
        .map(|run| run.tx.revising(wish(&first), wish(&led_on), START, SKEW));
    assert_eq!(each, [Revising::Replace, Revising::Leave]);
}

#[test]
fn only_what_has_had_no_effect_gives_way() {
    let replaced = Run::queued(World::of(keyed()), BUDGET).observe(giving_way(Some("next")));
    assert_eq!((replaced.tx.state(), replaced.tx.reason()), (State::Cancelled, Reason::Replaced));
    assert_eq!(replaced.turn().tx.attempts_made(), 0);
    for run in [
        Run::sending(keyed()),
        Run::in_doubt(blind()),
        Run::sending(keyed()).answer(accepted("7")).read_intact(),
    ] {
        assert_eq!(run.clone().try_observe(giving_way(Some("next"))).err(), Some(Refusal::HasEffect));
        assert_eq!(run.try_observe(moving(HOUR)).err(), Some(Refusal::NotMovable));
    }
}

#[test]
fn one_that_is_postponed_after_its_release_waits_again_with_its_whole_deadline() {
    let run = Run::queued(World::of(keyed()), BUDGET).observe(moving(HOUR));
    assert_eq!((run.tx.reason(), &run.command), (Reason::Scheduled, &Command::Rest));
    assert_eq!(run.tx.wake_time(run.world.schedule), Some(START + HOUR));
    assert_eq!(run.clone().at(HOUR - Span::TICK).turn().tx.attempts_made(), 0);
    assert_eq!(run.at(HOUR).turn().tx.state(), State::Sending);
}

#[test]
fn an_approval_outlasts_a_postponement_and_no_other_move() {
    let approved =
        Run::queued(World { needs_approval: true, ..scheduled() }, BUDGET).resolve(Action::Approve);
    assert_eq!(approved.clone().observe(moving(HOUR * 2)).tx.reason(), Reason::Scheduled);
    assert_eq!(approved.observe(moving(Span::ZERO)).turn().tx.reason(), Reason::NeedsApproval);
}

#[test]
fn a_move_forward_in_restore_mode_may_repeat_a_lost_one() {
    let run = Run::queued(scheduled(), BUDGET).restored(START, true);
    assert_eq!(run.clone().observe(moving(HOUR * 2)).tx.effect(), Effect::None);
    assert_eq!(run.observe(moving(HOUR - Span::TICK)).tx.effect(), Effect::Possible);
}

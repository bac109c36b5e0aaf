//! How long pubtx keeps at it.

use pubtx_contract::{Class, Contract, KeyPromise, LookupPromise, Span, Time};
use pubtx_machine::{
    Budget, Command, Observation, Obstacle, Phase, Schedule, Situation, State, decide, late_look,
};

use crate::run::*;

const DEADLINE: Span = Span::minutes(15);

fn usual(contract: Contract) -> Run {
    let world = World::of(contract);
    let budget = Budget::lasting(DEADLINE, world.situation().backoff);
    Run::queued(world, budget).turn()
}

#[test]
fn an_outage_of_two_thirds_of_the_deadline_needs_nobody() {
    let end = START + Span::minutes(10);
    let lasting_key = Contract { key: Some(KeyPromise { window: Some(DEADLINE * 4), ..KEY }), ..blind() };
    for (contract, class) in
        [(lasting_key, Class::Unknown), (blind(), Class::Throttled), (listed(), Class::Unknown)]
    {
        let mut run = usual(contract);
        while run.tx.state() != State::Verifying {
            let is_down = run.world.now < end;
            run = match run.command {
                Command::Send { .. } => run.answer(if is_down { of_class(class) } else { accepted("7") }),
                Command::LookUp(_) => run.scan(if is_down { failed_scan() } else { ours(&[]) }),
                Command::Wait { .. } => run.turn(),
                _ => panic!("{class:?}: {:?} at {:?}", run.stands(), run.world.now),
            };
        }
        assert!(run.world.now <= end + run.world.situation().backoff.longest, "{:?}", run.world.now);
    }
}

/// Its request was lost, and its list can find but never prove.
fn hopeless() -> Run {
    let contract = Contract { lookup: Some(LookupPromise { lag: None, ..Default::default() }), ..blind() };
    usual(contract).at(TIMEOUT).answer(of_class(Class::Unknown)).scans(&ours(&[]))
}

#[test]
fn a_hold_comes_soon_once_no_send_can_become_safe() {
    let held = hopeless();
    assert_eq!(held.tx.state(), State::Ambiguous);
    assert!(held.world.now <= START + TIMEOUT + SETTLE + Span::minutes(2), "{:?}", held.world.now);
}

/// Makes the next late look, which lists these.
fn look_again(mut run: Run, ids: &[&str]) -> Option<Run> {
    run.world.now = run.tx.wake_time(Schedule::default())?;
    assert!(matches!(late_look(&run.tx, &run.world.situation()), Some(Command::LookUp(_))));
    let scan = pubtx_contract::Scan { began: run.world.now, ..ours(ids) };
    Some(
        run.observe(Observation::Woken { readiness: None, token: None }).observe(Observation::LookedUp(scan)),
    )
}

#[test]
fn late_looks_span_a_day_and_send_nothing() {
    let (mut run, mut looks) = (hopeless(), 0);
    while let Some(looked) = look_again(run.clone(), &[]) {
        assert_eq!((looked.tx.phase(), looked.tx.attempts_made()), (Phase::Held, 1));
        run = looked;
        looks += 1;
    }
    let hours = (run.world.now - Time::EPOCH).as_millis() / 3_600_000;
    assert_eq!((looks, hours), (4, 23));
}

#[test]
fn a_late_look_that_could_prove_absence_sends_nothing() {
    let held = usual(listed()).at(TIMEOUT).answer(of_class(Class::Unknown)).scans(&failed_scan());
    let looked = look_again(held, &[]).unwrap().scans(&ours(&[]));
    assert_eq!((looked.tx.phase(), looked.tx.attempts_made()), (Phase::Held, 1));
}

#[test]
fn what_a_late_look_finds_is_verified() {
    let found = look_again(hopeless(), &["7"]).unwrap().read_intact();
    assert_eq!((found.tx.state(), found.tx.attempts_made()), (State::Verified, 1));
}

#[test]
fn only_a_wait_in_line_spends_no_deadline() {
    let queued = Run::queued(World::of(keyed()), BUDGET).at(DEADLINE * 2);
    for (obstacle, state) in [
        (Obstacle::Rate, State::Sending),
        (Obstacle::Concurrency, State::Sending),
        (Obstacle::TotalCreateRate, State::Sending),
        (Obstacle::Breaker, State::Deferred),
        (Obstacle::AccountsRetryAfter, State::Deferred),
    ] {
        let situation = Situation { waits: &[(obstacle, DEADLINE * 2)], ..queued.world.situation() };
        let decision = decide(&queued.tx, &Observation::Turn { token: 0 }, &situation).unwrap();
        assert_eq!(decision.transaction.state(), state, "{obstacle:?}");
    }
}

use pubtx_contract::{Answer, Class, Contract, Polled};
use pubtx_machine::{Activity, Cause, Command, Effect, Ending, Observation, State, Why};

use crate::run::*;

#[test]
fn each_class_when_nothing_had_taken_effect() {
    for (answer, state, why, effect) in [
        (accepted("1"), State::Verifying, Why::Active(Activity::ReadingBack), Effect::Reported),
        (of_class(Class::Accepted), State::Reconciling, Why::Active(Activity::ReplayByKey), Effect::Reported),
        (of_class(Class::NotSent), State::Pending, Why::Active(Activity::NoEffect), Effect::None),
        (of_class(Class::Throttled), State::Pending, Why::Active(Activity::NoEffect), Effect::None),
        (of_class(Class::Rejected), State::Failed, Why::Ended(Ending::Rejected), Effect::None),
        (of_class(Class::Unauthorized), State::Deferred, Why::Held(Cause::CredentialsRefused), Effect::None),
        (of_class(Class::InFlight), State::Reconciling, Why::Active(Activity::ReplayByKey), Effect::Possible),
        (of_class(Class::Unknown), State::Reconciling, Why::Active(Activity::ReplayByKey), Effect::Possible),
        (of_class(Class::ReplayedError), State::Ambiguous, Why::Held(Cause::StoredError), Effect::Possible),
        (of_class(Class::KeyConflict), State::DuplicateBlocked, Why::Held(Cause::KeyConflict), Effect::None),
    ] {
        let run = Run::sending(keyed()).answer(answer.clone());
        assert_eq!((run.stands(), run.tx.effect()), ((state, why), effect), "{answer:?}");
    }
}

#[test]
fn no_later_class_clears_an_earlier_unknown() {
    for (class, state) in [
        (Class::NotSent, State::Reconciling),
        (Class::Throttled, State::Reconciling),
        (Class::Rejected, State::Ambiguous),
        (Class::Unauthorized, State::Ambiguous),
        (Class::InFlight, State::Reconciling),
        (Class::ReplayedError, State::Ambiguous),
        (Class::KeyConflict, State::DuplicateBlocked),
    ] {
        let run = Run::in_doubt(keyed()).answer(of_class(class));
        assert_eq!((run.tx.state(), run.tx.effect()), (state, Effect::Possible), "{class:?}");
    }
}

#[test]
fn a_refusal_after_an_unknown_is_looked_up_and_never_sent_again() {
    let both = Contract { key: Some(KEY), ..listed() };
    let refused = Run::in_doubt(both).scans(&ours(&[])).answer(of_class(Class::Rejected));
    assert_eq!(refused.clone().scan(ours(&["1"])).read_intact().tx.state(), State::Verified);
    let absent = refused.scans(&ours(&[]));
    assert_eq!((absent.tx.state(), absent.tx.attempts().len()), (State::Failed, 2));
}

#[test]
fn with_no_route_the_effect_names_the_hold() {
    assert_eq!(Run::in_doubt(blind()).stands(), (State::Ambiguous, Why::Held(Cause::NoRoute)));
    assert_eq!(
        Run::sending(blind()).answer(of_class(Class::Accepted)).stands(),
        (State::Unverified, Why::Held(Cause::NoId))
    );
}

#[test]
fn an_existing_name_is_read_to_see_whose_it_is() {
    let exists = Run::sending(named()).answer(of_class(Class::Exists));
    assert_eq!(exists.clone().scan(ours(&["1"])).read_intact().tx.state(), State::Verified);
    let taken = exists.scan(pubtx_contract::Scan { name_taken_by: Some("7".into()), ..ours(&[]) });
    assert_eq!(taken.stands(), (State::DuplicateBlocked, Why::Held(Cause::NameTaken)));
}

#[test]
fn accepted_work_is_polled_to_its_resource() {
    let run =
        Run::sending(blind()).answer(Answer { handle: Some("job".into()), ..of_class(Class::Accepted) });
    assert_eq!(run.command, Command::Poll { handle: "job".into() });
    let polled = |result| run.clone().observe(Observation::Polled { handle: "job".into(), result });
    assert_eq!(polled(Polled::Done { resource_id: "1".into() }).read_intact().tx.state(), State::Verified);
    assert_eq!(polled(Polled::Failed).stands(), (State::Unverified, Why::Held(Cause::WorkFailed)));
}

#[test]
fn a_first_send_needs_a_source_and_a_permitted_caller_but_no_fresh_contract() {
    let unsourced = Contract { terms: Default::default(), ..keyed() };
    assert_eq!(Run::sending(unsourced).stands(), (State::Unknown, Why::Held(Cause::ProvenanceMissing)));
    let forbidden = World { caller_permitted: false, ..World::of(keyed()) };
    assert_eq!(Run::queued(forbidden, BUDGET).stands(), (State::Deferred, Why::Held(Cause::NotPermitted)));
    assert_eq!(Run::sending(expired(keyed())).tx.state(), State::Sending);
}

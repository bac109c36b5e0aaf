//! Who may lift which hold.

use pubtx_contract::{CheckKind, Class, Scan, Span, Time};
use pubtx_machine::{
    Action, Actor, Authority, Cause, Command, Evidence, HoldKind, Observation, Outcome, Refusal, State, Why,
};

use crate::run::*;

const BY_FILTER: Authority = Authority::ByFilter { seen_at: Time::NEVER };
pub const AUTHORITIES: [Authority; 4] = [Authority::AutoRetry, Authority::Owner, BY_FILTER, Authority::ById];

/// By each of [`AUTHORITIES`].
pub fn takes_retry(run: &Run) -> [bool; 4] {
    AUTHORITIES.map(|authority| run.clone().try_as(authority, Action::Retry).is_ok())
}

fn forgotten(scan: &Scan) -> Run {
    Run::queued(World::of(listed()), BUDGET).restored(START, false).scans(scan)
}

#[test]
fn each_kind_of_hold_yields_to_its_own() {
    let mut manual = Run::sending(keyed());
    manual.world.manual_resend = true;
    for (run, kind, expected) in [
        (Run::sending(keyed()).answer(of_class(Class::Unauthorized)), HoldKind::Spent, [true; 4]),
        (manual.answer(of_class(Class::Unknown)), HoldKind::Consent, [false, false, true, true]),
        (Run::in_doubt(blind()), HoldKind::Evidence, [false, false, true, true]),
        (
            forgotten(&Scan { may_be_withdrawn: true, ..ours(&[]) }),
            HoldKind::Judgement,
            [false, false, false, true],
        ),
    ] {
        assert_eq!((run.tx.held_for().map(Cause::kind), takes_retry(&run)), (Some(kind), expected));
        assert_eq!(run.tx.outcome(), Outcome::Held);
    }
}

#[test]
fn no_retry_sends_what_is_held_for_evidence() {
    let retried = Run::in_doubt(blind()).resolve(Action::Retry).turn();
    assert_eq!((retried.tx.state(), retried.tx.attempts_made()), (State::Ambiguous, 1));
}

#[test]
fn what_may_have_been_withdrawn_is_called_absent_by_its_id_alone() {
    let held = forgotten(&Scan { may_be_withdrawn: true, ..ours(&[]) });
    assert_eq!(held.clone().try_as(BY_FILTER, Action::ConfirmAbsent).err(), Some(Refusal::NeedsItsId));
    assert_eq!(held.resolve(Action::ConfirmAbsent).tx.held_for(), Some(Cause::Attested));
}

#[test]
fn only_a_retry_by_id_dismisses_a_look_alike() {
    let held = Run::in_doubt(listed()).scans(&Scan { look_alikes: vec!["5".into()], ..ours(&[]) });
    let is_sent_again = |run: Run| matches!(run.scans(&ours(&[])).command, Command::Send { .. });
    assert!(!is_sent_again(held.clone().try_as(BY_FILTER, Action::Retry).unwrap()));
    let rechecked = held.clone().try_as(BY_FILTER, Action::Recheck).unwrap().scans(&ours(&[]));
    assert!(!is_sent_again(rechecked.try_as(BY_FILTER, Action::Retry).unwrap()));
    assert!(is_sent_again(held.resolve(Action::Retry)));
}

#[test]
fn a_remedy_is_allowed_now_or_says_from_when() {
    let held = Run::in_doubt(blind());
    let remedies = |now| {
        let hold = held.tx.holds(now).remove(0);
        Vec::from_iter(hold.remedies.into_iter().map(|remedy| (remedy.action.name(), remedy.from)))
    };
    let settled = START + TIMEOUT + SETTLE;
    assert_eq!(
        remedies(START + TIMEOUT),
        [("BIND", None), ("CONFIRM_ABSENT", Some(settled)), ("CLOSE", None)]
    );
    assert_eq!(remedies(settled)[1], ("CONFIRM_ABSENT", None));
}

#[test]
fn a_difference_in_what_an_operator_has_bound_is_accepted_by_its_id_alone() {
    let bound = Run::in_doubt(blind()).resolve(Action::Bind { resource_id: "7".into() });
    let held = bound.read(reading(&EVERY_CHECK, &[CheckKind::Content]));
    assert!(!held.tx.owns_its_resource());
    assert_eq!(held.clone().try_as(BY_FILTER, Action::Accept).err(), Some(Refusal::NeedsItsId));
    let accepted = held.resolve(Action::Accept).tx;
    assert_eq!((accepted.outcome(), accepted.owns_its_resource()), (Outcome::Published, true));
}

#[test]
fn nobody_approves_under_another_name_what_they_have_submitted() {
    let waiting = Run::queued(World { needs_approval: true, ..World::of(keyed()) }, BUDGET);
    let approve = |scope: &str| {
        let by = Actor { scopes: vec![scope.into()], ..Actor::operator("alice@example.test") };
        waiting.clone().try_observe(Observation::Resolve { action: Action::Approve, by, note: String::new() })
    };
    assert_eq!((approve("scope").err(), approve("another").err()), (Some(Refusal::OwnIntent), None));
}

#[test]
fn each_end_has_its_outcome() {
    let accepted = || Run::sending(keyed()).answer(accepted("7"));
    for (run, outcome) in [
        (accepted(), Outcome::Working),
        (accepted().read_intact(), Outcome::Published),
        (Run::sending(keyed()).answer(of_class(Class::Rejected)), Outcome::NotPublished),
        (Run::queued(World::of(keyed()), BUDGET).cancel(), Outcome::NotPublished),
        (Run::in_doubt(blind()).at(Span::minutes(1)).resolve(Action::Close), Outcome::Unconfirmed),
    ] {
        assert_eq!(run.tx.outcome(), outcome, "{:?}", run.stands());
    }
}

/// The ledger's fixtures have none of these, so their bytes are pinned here.
#[test]
fn what_is_stored_of_a_refusal_and_of_the_newest_causes_reads_back() {
    let refused = Evidence::Refused { by: "a".into(), note: "b".into() };
    assert_eq!(minicbor::decode::<Evidence>(b"\x83\x0c\x61a\x61b").unwrap(), refused);
    for (number, cause) in [(52, Cause::Namesake), (53, Cause::OthersWrite), (54, Cause::OtherLedger)] {
        assert_eq!(minicbor::decode::<Why>(&[0x82, 1, 0x18, number]).unwrap(), Why::Held(cause));
    }
}

use pubtx_contract::{Answer, Class, Format, ListFacts, Scan, Span, Time};
use pubtx_machine::{Action, Cause, Effect, Event, Observation, State, Why};

use crate::run::*;

/// Late enough for a clock to be behind.
const LATER: Span = Span::seconds(1000);

fn numbered(pages: &[&[u64]], second_scan: Option<&[u64]>) -> ListFacts {
    let pages = pages.iter().map(|page| page.to_vec()).collect();
    ListFacts {
        pages,
        is_numbered: true,
        second_scan: second_scan.map(<[u64]>::to_vec),
        ..ListFacts::default()
    }
}

#[test]
fn an_empty_list_proves_absence_only_if_its_own_answers_cast_no_doubt() {
    let plain = ListFacts::default;
    let floor = Some(START + LATER - SKEW - Span::seconds(300));
    for (list, doubt) in [
        (plain(), ""),
        (ListFacts { age: Span::millis(2000), ..plain() }, ""),
        (ListFacts { age: Span::millis(2001), ..plain() }, "a cache answered"),
        (ListFacts { further_page: Some("a Link".into()), ..plain() }, "the list goes on, by a Link"),
        (ListFacts { pages: vec![vec![1, 2], vec![3]], total: Some(3), ..plain() }, ""),
        (ListFacts { pages: vec![vec![1, 2], vec![2]], total: Some(3), ..plain() }, "2 of 3"),
        (numbered(&[&[1, 2]], None), ""),
        (ListFacts { total: Some(2), ..numbered(&[&[1, 2], &[]], None) }, ""),
        (numbered(&[&[1, 2], &[3]], None), "scanned only once"),
        (numbered(&[&[1, 2], &[3]], Some(&[4, 1, 2, 3])), ""),
        (numbered(&[&[1, 2], &[3]], Some(&[2, 3])), "a second scan lacks"),
        (numbered(&[&[1, 2], &[2]], Some(&[1, 2])), "showed twice"),
        (numbered(&[&[1, 2], &[3]], Some(&[1, 2, 3, 3])), "showed twice"),
        (ListFacts { floor, clock_behind: Span::millis(300_000), ..plain() }, ""),
        (ListFacts { floor, clock_behind: Span::millis(300_001), ..plain() }, "clock is 300 s behind"),
        (ListFacts { clock_behind: Span::millis(900_000), ..plain() }, ""),
    ] {
        let run = Run::queued(World { now: START + LATER, ..World::of(listed()) }, BUDGET).turn();
        let (run, began) =
            (run.at(LATER + TIMEOUT).answer(of_class(Class::Unknown)), LATER + provable() + Span::seconds(2));
        let run = run.at(began).observe(Observation::LookedUp(Scan {
            began: START + began,
            list: list.clone().into(),
            ..ours(&[])
        }));
        assert_eq!(run.tx.effect() == Effect::None, doubt.is_empty(), "{list:?}");
        assert!(unread(&run.tx).0.contains(doubt), "{:?}", run.tx.evidence());
    }
}

#[test]
fn a_look_alike_is_held_and_named_even_if_a_later_list_lacks_it() {
    let run =
        Run::in_doubt(listed()).scan(Scan { look_alikes: vec!["77".into()], ..ours(&[]) }).scans(&ours(&[]));
    assert_eq!((run.stands(), run.tx.attempts().len()), ((State::Ambiguous, Why::Held(Cause::LookAlike)), 1));
    assert_eq!(run.tx.suspect_ids(), ["77"]);
    assert_eq!(
        run.resolve(Action::Retry).scans(&ours(&[])).tx.attempts().len(),
        2,
        "it has been deleted since"
    );
}

#[test]
fn an_unmarked_item_stands_in_the_way_after_a_restore_only() {
    for scan in [Scan { unmarked: vec!["5".into()], ..ours(&[]) }, Scan { hides_unmarked: true, ..ours(&[]) }]
    {
        let run = Run::queued(World::of(listed()), BUDGET)
            .at(Span::millis(60_000))
            .restored(Time::from_millis(60_000), false)
            .scans(&scan);
        assert_eq!(
            (run.stands(), run.tx.attempts().len()),
            ((State::Ambiguous, Why::Held(Cause::UnmarkedItem)), 0)
        );
        assert_eq!(Run::in_doubt(listed()).scans(&scan).tx.attempts().len(), 2);
    }
}

#[test]
fn a_list_that_lacks_what_was_just_read_back_has_checked_nothing() {
    let run = Run::in_doubt(listed()).scans(&ours(&[])).answer(accepted("2")).read_intact().scan(ours(&[]));
    assert_eq!(run.tx.state(), State::Verified);
    assert!(
        run.events.iter().any(
            |event| matches!(event, Event::LookedUp { detail, .. } if detail.contains("checked nothing"))
        )
    );
}

#[test]
fn a_proxys_404_is_never_final_and_its_2xx_is_nobodys_word() {
    let page = |status, class| Answer { status, format: Format::Foreign, ..of_class(class) };
    for (status, class) in [(404, Class::Rejected), (405, Class::Unknown)] {
        let run = (0..3).fold(Run::sending(blind()), |run, _| run.answer(page(status, class)));
        assert_eq!(run.stands(), (State::Deferred, Why::Held(Cause::SendsSpent)));
    }
    assert_eq!(
        Run::sending(blind()).answer(Answer { status: 404, ..of_class(Class::Rejected) }).tx.state(),
        State::Failed
    );
    for contract in [blind(), keyed(), listed()] {
        let run = Run::sending(contract).answer(page(202, Class::Accepted)).scans(&ours(&[]));
        assert_eq!(
            (run.stands(), run.tx.attempts().len()),
            ((State::Ambiguous, Why::Held(Cause::ForeignAnswer)), 1)
        );
    }
}

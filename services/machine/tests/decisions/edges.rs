//! The limits of each rule: one tick either side of a time, and observations that come late.

use pubtx_contract::{
    Answer, CheckKind, Class, Contract, Format, ListFacts, Miss, Polled, ReadBack, Reading, Scan, Span,
};
use pubtx_machine::{
    Action, Budget, Cause, Command, Event, Evidence, LookupVerdict, Observation, State, Why, doubt_about,
};

use crate::run::*;

fn late_scan(run: Run, scan: Scan) -> Run {
    run.observe(Observation::LookedUp(Scan { began: START - Span::TICK, ..scan }))
}

fn look_alikes(count: usize) -> Scan {
    Scan { look_alikes: (0..count).map(|id| id.to_string()).collect(), ..Scan::default() }
}

fn last_lookup(run: &Run) -> (LookupVerdict, String) {
    let lookup = |event: &Event| {
        if let Event::LookedUp { verdict, detail, .. } = event {
            Some((*verdict, detail.clone()))
        } else {
            None
        }
    };
    run.events.iter().rev().find_map(lookup).unwrap()
}

#[test]
fn a_look_alike_is_held_by_the_first_scan_that_would_have_shown_ours() {
    let state_after = |elapsed| {
        let run = Run::in_doubt(listed()).at(elapsed);
        run.observe(Observation::LookedUp(Scan { began: START + elapsed, ..look_alikes(1) })).stands().1
    };
    assert_ne!(state_after(provable() - Span::TICK), Why::Held(Cause::LookAlike));
    assert_eq!(state_after(provable()), Why::Held(Cause::LookAlike));
}

#[test]
fn a_hold_names_five_ids() {
    let detail = |count| last_lookup(&Run::in_doubt(listed()).scan(look_alikes(count))).1;
    assert!(
        detail(4).ends_with(": 0, 1, 2, 3")
            && detail(5).ends_with("3, 4")
            && detail(6).ends_with("3, 4 and more")
    );
}

#[test]
fn a_look_alike_means_nothing_without_a_doubt_or_beside_ours() {
    let bound = Run::sending(listed()).answer(accepted("1"));
    for run in [Run::queued(World::of(listed()), BUDGET), bound] {
        assert_eq!(last_lookup(&late_scan(run, look_alikes(1))).1, "not listed, which proves nothing here");
    }
    let found = Run::in_doubt(listed()).scan(Scan { ours: vec!["1".into()], ..look_alikes(1) });
    assert_eq!(last_lookup(&found).0, LookupVerdict::Found);
    assert_eq!(
        last_lookup(&Run::in_doubt(listed()).scan(ours(&[]))).1,
        "not listed, but a write could still land"
    );
}

#[test]
fn a_hold_quotes_the_latest_lookup() {
    let miss = |quote: &str| Scan {
        incomplete: Some(Miss { quote: quote.into(), ..Miss::new("HTTP 500") }),
        ..Scan::default()
    };
    for (scan, quoted) in [
        (miss("GET /posts"), ("HTTP 500", Some("GET /posts"))),
        (miss(""), ("HTTP 500", None)),
        (Scan { look_alikes: vec!["1".into()], ..miss("GET /posts") }, ("", None)),
    ] {
        let (problem, quote) = unread(&Run::in_doubt(listed()).scan(scan).tx);
        assert_eq!((&*problem, quote.as_deref()), quoted);
    }
    let taken = Run::in_doubt(listed()).scan(Scan { name_taken_by: Some("7".into()), ..Scan::default() });
    assert!(matches!(&taken.tx.evidence()[..], [Evidence::NameHeldBy(id)] if id == "7"));
}

#[test]
fn a_taken_name_holds_neither_an_open_attempt_nor_a_bound_resource() {
    let taken = || Scan { name_taken_by: Some("7".into()), ..Scan::default() };
    assert_eq!(late_scan(Run::sending(named()), taken()).tx.state(), State::Sending);
    assert_eq!(late_scan(Run::sending(named()).answer(accepted("1")), taken()).tx.state(), State::Verifying);
}

#[test]
fn only_a_fresh_and_whole_scan_frees_a_name() {
    let exists = || Run::sending(named()).answer(of_class(Class::Exists));
    assert_eq!(late_scan(exists(), ours(&[])).tx.state(), State::Reconciling);
    assert_eq!(exists().scan(failed_scan()).tx.state(), State::Reconciling);
    assert_ne!(exists().scan(ours(&[])).tx.state(), State::Reconciling);
}

#[test]
fn the_next_scan_begins_after_the_last_and_waits_out_a_caches_rounding() {
    let decisive = |age| {
        let run = Run::queued(World::of(listed()), Budget { max_reads: 5, ..BUDGET })
            .turn()
            .at(TIMEOUT)
            .answer(of_class(Class::Unknown));
        run.scan(Scan { list: ListFacts { age, ..ListFacts::default() }.into(), ..Scan::default() }).command
    };
    assert_eq!(decisive(Span::ZERO), Command::Wait { until: START + provable() });
    assert_eq!(decisive(Span::seconds(1)), Command::Wait { until: START + provable() + Span::seconds(1) });
}

#[test]
fn a_cached_list_counts_from_the_moment_that_ours_would_be_in_it() {
    let scan = Scan {
        began: START + Span::seconds(10),
        list: ListFacts { age: Span::seconds(3), ..ListFacts::default() }.into(),
        ..Scan::default()
    };
    assert_eq!(doubt_about(&scan, START, START + Span::seconds(7)), None);
    assert!(doubt_about(&scan, START, START + Span::seconds(7) + Span::TICK).unwrap().ends_with("(Age: 3)"));
}

#[test]
fn a_poll_of_another_handle_binds_nothing() {
    let run =
        Run::sending(keyed()).answer(Answer { handle: Some("job".into()), ..of_class(Class::Accepted) });
    let done = |handle: &str| Observation::Polled {
        handle: handle.into(),
        result: Polled::Done { resource_id: "1".into() },
    };
    assert_eq!(run.clone().observe(done("other")).tx.resource_id(), None);
    assert_eq!(run.observe(done("job")).tx.resource_id(), Some("1"));
}

#[test]
fn a_page_that_is_not_the_providers_stops_sends_only_if_it_says_success() {
    let foreign = |status| {
        Run::sending(keyed()).answer(Answer { format: Format::Foreign, status, ..of_class(Class::Unknown) })
    };
    assert_eq!(foreign(200).stands().1, Why::Held(Cause::ForeignAnswer));
    assert_eq!(foreign(502).tx.state(), State::Reconciling);
    assert_eq!(
        Run::sending(keyed()).answer(Answer { status: 201, ..accepted("1") }).tx.state(),
        State::Verifying
    );
}

#[test]
fn the_history_numbers_attempts_and_says_when_the_next_step_is_due() {
    let run = Run::in_doubt(keyed());
    let Command::Wait { until } = run.command else { panic!("{:?}", run.command) };
    assert!(matches!(run.events.last(), Some(Event::Decided { at, .. }) if *at == Some(until)));
    let run = run.answer(accepted("1"));
    let number =
        |event: &Event| if let Event::Answered { attempt, .. } = event { Some(*attempt) } else { None };
    assert_eq!(run.events.iter().filter_map(number).collect::<Vec<_>>(), [1, 2]);
    let due_at_once = Run::queued(World::of(keyed()), BUDGET);
    assert!(matches!(due_at_once.events.last(), Some(Event::Decided { at: None, .. })));
}

#[test]
fn an_attempt_is_sent_by_its_own_sender_alone() {
    let woken = |token| {
        Run::sending(keyed()).observe(Observation::Woken { readiness: None, token: Some(token) }).command
    };
    assert!(matches!(woken(0), Command::Send { token: 0, .. }));
    assert_eq!(woken(5), Command::Wait { until: START });
}

#[test]
fn a_late_answer_that_is_clear_does_not_prolong_the_doubt() {
    let late = |class| {
        let run = Run::sending(listed()).observe(Observation::Tick).at(TIMEOUT + SETTLE);
        run.observe(Observation::Answered { token: 0, answer: of_class(class) }).tx.attempts()[0]
            .outcome
            .clone()
            .unwrap()
            .end
    };
    assert_eq!((late(Class::Throttled), late(Class::Unknown)), (START + TIMEOUT, START + TIMEOUT + SETTLE));
}

#[test]
fn a_key_that_changed_stops_every_send_but_the_first() {
    let rekeyed = || {
        let terms = pubtx_contract::Terms { key: "other".into(), ..(*keyed().terms).clone() };
        Contract { terms: terms.into(), ..keyed() }
    };
    assert_eq!(Run::queued(World::of(keyed()), BUDGET).under(rekeyed()).turn().tx.state(), State::Sending);
    let throttled = Run::sending(keyed()).answer(of_class(Class::Throttled));
    assert_eq!(throttled.under(rekeyed()).turn().stands().1, Why::Held(Cause::ContractChanged));
}

#[test]
fn a_changed_request_is_not_sent_in_doubt_if_either_contract_has_a_guard() {
    for (first, second) in [
        (blind(), keyed()),
        (keyed(), blind()),
        (listed(), blind()),
        (Contract { lookup: None, ..named() }, blind()),
    ] {
        let run =
            Run::sending(first).under(Contract { request: 2, ..second }).answer(of_class(Class::Unknown));
        assert_eq!(run.stands().1, Why::Held(Cause::ContractChanged));
    }
}

#[test]
fn a_unique_name_needs_no_key_window() {
    let run = Run::in_doubt(Contract { key: Some(KEY), lookup: None, ..named() }).at(WINDOW + WINDOW).turn();
    assert_eq!(run.tx.state(), State::Sending);
}

#[test]
fn a_recheck_that_learns_nothing_goes_back_to_its_hold() {
    let refused = Run::sending(keyed()).answer(of_class(Class::Unauthorized));
    assert_eq!(refused.clone().resolve(Action::Recheck).stands(), refused.stands());
    let taken = Run::sending(named())
        .answer(of_class(Class::Exists))
        .scan(Scan { name_taken_by: Some("7".into()), ..Scan::default() });
    assert_eq!(taken.resolve(Action::Recheck).scan(ours(&[])).stands().1, Why::Held(Cause::ReadsOnly));
}

#[test]
fn an_operator_is_offered_what_would_be_taken() {
    let run = Run::in_doubt(blind());
    let offered = |elapsed| {
        allowed_actions(&run.tx, START + elapsed)
            .iter()
            .map(Action::name)
            .collect::<Vec<_>>()
            .join(" ")
            .to_uppercase()
    };
    assert_eq!(offered(TIMEOUT), "RETRY RECHECK BIND CLOSE");
    assert_eq!(offered(TIMEOUT + SETTLE), "RETRY RECHECK BIND CONFIRM_ABSENT CLOSE");
}

#[test]
fn a_second_cancel_leaves_no_trace() {
    let run = Run::sending(keyed()).cancel().cancel();
    assert_eq!(run.events.iter().filter(|event| matches!(event, Event::CancelRequested { .. })).count(), 1);
}

#[test]
fn a_proof_keeps_how_and_where_it_was_read() {
    let ReadBack::Read(read) = reading(&[CheckKind::Id, CheckKind::Account, CheckKind::Content], &[]) else {
        panic!()
    };
    let read = ReadBack::Read(Reading { method: "GET /posts/1".into(), address: Some(77), ..read });
    let run = Run::sending(keyed()).answer(accepted("1")).read(read);
    assert_eq!((run.tx.verified_by(), run.tx.published_address()), (Some("GET /posts/1"), Some(77)));
    assert!(
        run.tx.provider_exactly_once() && !Run::queued(World::of(keyed()), BUDGET).tx.provider_exactly_once()
    );
    assert!(!Run::sending(blind()).tx.provider_exactly_once());
    let mut unpromised = keyed();
    unpromised.key.as_mut().unwrap().window = None;
    assert!(!Run::sending(unpromised).tx.provider_exactly_once());
}

#[test]
fn a_secrets_owner_is_told_and_a_good_answer_waits_for_the_new_contract() {
    let told = |owner: &str| {
        let run =
            Run::queued(World::of(keyed()), BUDGET).observe(Observation::Identified(Ok(Some(owner.into()))));
        run.events
            .iter()
            .find_map(
                |event| if let Event::Identified { detail } = event { Some(detail.clone()) } else { None },
            )
            .unwrap()
    };
    assert_eq!(told("alice"), "it is this account's");
    assert_eq!(told("bob"), r#"the secret is that of "bob", and the account's id is "alice""#);
    let bound = Run::sending(keyed()).answer(accepted("1"));
    assert_eq!(
        bound.observe(Observation::Identified(Ok(Some("alice".into())))).command,
        Command::Wait { until: START }
    );
}

#[test]
fn copies_that_are_listed_after_a_bind_are_kept_until_an_operator_has_removed_them() {
    let bound = Run::sending(listed()).answer(accepted("1"));
    let auditing = late_scan(bound, ours(&["1", "2"])).read_intact();
    assert_eq!(auditing.stands().1, Why::Active(pubtx_machine::Activity::Auditing));
    let held = auditing.scan(ours(&["1", "2"]));
    assert_eq!((held.stands().1, held.tx.resource_id()), (Why::Held(Cause::MultipleMatches), Some("1")));
}

#[test]
fn a_resend_that_needs_approval_is_held_after_one_look() {
    let world =
        World { manual_resend: true, ..World::of(Contract { key: Some(KEY), settle: None, ..listed() }) };
    let run = Run::queued(world, BUDGET).turn().answer(of_class(Class::Unknown)).scan(ours(&[]));
    assert_eq!(run.stands().1, Why::Held(Cause::ResendNeedsApproval));
}

#[test]
fn a_safe_resend_still_looks_first() {
    let run = Run::in_doubt(Contract { key: Some(KEY), ..listed() }).at(TIMEOUT + Span::minutes(1)).turn();
    assert!(matches!(run.command, Command::LookUp(_)), "{:?}", run.command);
}

use pubtx_machine::State;
use pubtx_proofs::search::{Allowance, Role, explore, explore_changes};
use pubtx_proofs::{Kind, grants, simulation};

#[test]
fn no_interleaving_breaks_a_guarantee() {
    for kind in Kind::ALL {
        for allowance in
            [Allowance { faults: 1, delays: 1, actions: 0 }, Allowance { faults: 2, delays: 0, actions: 1 }]
        {
            let states = explore(kind, Role::Alone, allowance)
                .unwrap_or_else(|counterexample| panic!("{counterexample}"));
            println!("{kind:?}, {allowance:?}: {states} states");
            assert!(states > 1000, "the search of {kind:?} has stopped reaching anything");
        }
    }
}

#[test]
fn no_interleaving_sends_a_step_early_or_late() {
    for kind in Kind::ALL {
        for allowance in
            [Allowance { faults: 1, delays: 0, actions: 1 }, Allowance { faults: 0, delays: 1, actions: 0 }]
        {
            let states = explore(kind, Role::Step, allowance)
                .unwrap_or_else(|counterexample| panic!("{counterexample}"));
            assert!(states > 500, "the search of {kind:?} has stopped reaching anything: {states}");
        }
    }
}

#[test]
fn no_actor_sends_what_lacks_consent() {
    for kind in [Kind::Key, Kind::Lookup, Kind::Nothing] {
        let states = explore(kind, Role::Supervised, Allowance { faults: 1, delays: 0, actions: 2 })
            .unwrap_or_else(|counterexample| panic!("{counterexample}"));
        assert!(states > 500, "the search of {kind:?} has stopped reaching anything: {states}");
    }
}

#[test]
fn no_interleaving_duplicates_what_the_ledger_does_not_know() {
    for kind in Kind::ALL {
        let roles = [(Role::Rerun, 1), (Role::EditedRerun, 2), (Role::Forgotten, 0)];
        for (role, faults) in roles.into_iter().filter(|(role, _)| role.fits(kind)) {
            let states = explore(kind, role, Allowance { faults, delays: 0, actions: 1 })
                .unwrap_or_else(|counterexample| panic!("{counterexample}"));
            assert!(states > 100, "the search of {kind:?}, {role:?} has stopped reaching anything: {states}");
        }
    }
}

#[test]
fn no_simulated_failover_sends_twice_or_after_a_cancel() {
    let total = simulation::run_failovers(0..36).unwrap_or_else(|broken| panic!("{broken}"));
    for event in [
        "losses noticed",
        "failovers that needed nobody",
        "replicas lost with the primary",
        "held until restore mode ended",
        "writes from an earlier era",
    ] {
        assert!(total.events.contains_key(event), "there were no {event}");
    }
}

#[test]
fn no_interleaving_lets_an_earlier_change_undo_a_later_one() {
    for allowance in [
        Allowance { faults: 2, delays: 0, actions: 0 },
        Allowance { faults: 0, delays: 1, actions: 1 },
        Allowance { faults: 1, delays: 0, actions: 1 },
    ] {
        let states = explore_changes(allowance).unwrap_or_else(|counterexample| panic!("{counterexample}"));
        println!("changes, {allowance:?}: {states} states");
        assert!(states > 5000, "the search has stopped reaching anything: {states}");
    }
}

#[test]
fn no_simulated_world_breaks_a_guarantee() {
    let mut total = simulation::Summary::default();
    // A planted fault that only a flawed list shows can slip through twelve worlds, so its run asks for more.
    let worlds = std::env::var("PUBTX_SIMULATED_WORLDS").map_or(12, |worlds| worlds.parse().unwrap());
    for seed in 0..worlds {
        total.add(&simulation::run(seed).unwrap_or_else(|broken| panic!("{broken}")));
    }
    for state in [
        State::Verified,
        State::Failed,
        State::Cancelled,
        State::Ambiguous,
        State::Unverified,
        State::Deferred,
        State::StaleEvidence,
    ] {
        assert!(total.outcomes.contains_key(&state), "no transaction ended {state:?}");
    }
    for event in [
        "crashes",
        "freezes",
        "accounts replaced in a running replica",
        "ledger outages",
        "ledger answers lost",
        "late commits",
        "answers after a takeover",
        "resources hidden by a flawed list",
        "look-alikes listed",
        "batches",
        "steps sent",
        "steps cancelled by a prerequisite",
        "send windows passed",
        "amendments landed",
        "withdrawals landed",
        "late changes",
        "reads from before the create",
        "reads from before a change",
        "approvals",
        "moves",
        "revisions",
        "revisions overtaken by a send",
        "late looks",
        "waits in line",
        "refreshes",
        "refresh answers lost",
        "outcomes that shared a commit with their id",
    ] {
        assert!(total.events.contains_key(event), "there were no {event}");
    }
}

#[test]
fn old_news_of_a_blocker_leaves_no_change_waiting() {
    for seed in 0..300 {
        simulation::run_with_old_news(seed).unwrap_or_else(|broken| panic!("{broken}"));
    }
}

#[test]
fn answers_that_overtake_each_other_strand_no_work() {
    for seed in 0..4 {
        simulation::run_with_slow_answers(seed).unwrap_or_else(|broken| panic!("{broken}"));
    }
}

#[test]
fn a_seed_always_runs_the_same_way() {
    assert_eq!(simulation::run(100), simulation::run(100));
    assert_ne!(simulation::run(100), simulation::run(101));
}

#[test]
fn no_simulated_world_presents_a_spent_token_or_loses_a_successor() {
    let counts = grants::run_all(0..200).unwrap_or_else(|broken| panic!("{broken}"));
    assert!(counts.len() == 12 && counts.values().all(|count| *count >= 10), "{counts:#?}");
}

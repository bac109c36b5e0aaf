use pubtx_contract::{Class, Contract, LookupPromise, Miss, SecretOwner, Time};
use pubtx_machine::{Action, Activity, Cause, Command, Observation, State, Why};

use crate::run::*;

fn renamed(mut run: Run, account: Option<&'static str>) -> Run {
    run.world.account = account;
    run.observe(Observation::Turn { token: 99 })
}

#[test]
fn nothing_is_sent_or_read_once_the_name_stands_for_another_id_or_none() {
    for account in [Some("bob"), None] {
        for (run, state) in [
            (Run::queued(World::of(listed()), BUDGET), State::Deferred),
            (Run::in_doubt(listed()), State::Ambiguous),
            (Run::sending(listed()).answer(accepted("1")), State::Unverified),
        ] {
            let mut held = renamed(run, account);
            assert_eq!(
                (held.stands(), &held.command),
                ((state, Why::Held(Cause::AccountChanged)), &Command::Rest)
            );
            assert_eq!(
                held.clone().resolve(Action::Retry).stands(),
                (state, Why::Held(Cause::AccountChanged))
            );
            held.world.account = Some("alice");
            assert_ne!(held.resolve(Action::Retry).command, Command::Rest);
        }
    }
}

#[test]
fn a_list_or_name_under_another_credential_finds_but_proves_nothing_unless_it_is_the_accounts() {
    for contract in [listed(), named()] {
        let rotated = Contract { credential: 2, ..contract.clone() };
        let run = Run::in_doubt(contract.clone()).under(rotated.clone());
        assert_eq!(run.clone().scan(ours(&["1"])).read_intact().tx.state(), State::Verified);
        let run = run.scans(&ours(&[]));
        assert_eq!(
            (run.stands(), run.tx.attempts().len()),
            ((State::StaleEvidence, Why::Held(Cause::CredentialScoped)), 1)
        );

        let lookup = contract.lookup.map(|lookup| LookupPromise { account_scoped: true, ..lookup });
        let shared = Run::in_doubt(contract).under(Contract { lookup, ..rotated }).scans(&ours(&[]));
        assert_eq!(shared.tx.attempts().len(), 2);
    }
}

#[test]
fn a_new_secret_is_checked_before_its_first_create() {
    let owned = |secret_owner| Contract { secret_owner, ..keyed() };
    let asking = || Run::sending(owned(SecretOwner::Unchecked));
    assert_eq!((asking().command, asking().tx.attempts().len()), (Command::Identify, 0));
    for (owner, stands) in [
        ("alice", (State::Sending, Why::Active(Activity::NoEffect))),
        ("bob", (State::Deferred, Why::Held(Cause::OthersSecret))),
    ] {
        let run = asking().observe(Observation::Identified(Ok(Some(owner.into()))));
        assert_eq!(run.under(owned(SecretOwner::Account(owner.into()))).turn().stands(), stands);
    }
    let refused = Miss { is_unauthorized: true, ..Miss::default() };
    assert_eq!(
        asking().observe(Observation::Identified(Err(refused))).stands(),
        (State::Deferred, Why::Held(Cause::CredentialsRefused))
    );

    let mut run = asking();
    while run.command != Command::Rest {
        run = run.observe(Observation::Identified(Err(Miss::new("503")))).turn();
    }
    assert_eq!(
        (run.stands(), run.tx.attempts().len()),
        ((State::Deferred, Why::Held(Cause::DeadlinePassed)), 0)
    );
}

#[test]
fn attempts_that_were_never_sent_keep_their_numbers_and_do_not_grow_the_row() {
    let mut run = Run::sending(keyed());
    for _ in 0..200 {
        run = run.answer(of_class(Class::NotSent));
        run.world.pauses = vec![pubtx_machine::Pause { from: Time::EPOCH, until: None }];
    }
    let numbers: Vec<_> = run.tx.numbered_attempts().map(|(number, _)| number).collect();
    assert_eq!(numbers, [1].into_iter().chain(186..=200).collect::<Vec<_>>());
}

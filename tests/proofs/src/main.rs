//! The long runs of the proofs.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use pubtx_proofs::search::{Allowance, Role, explore, explore_changes};
use pubtx_proofs::simulation::{self, INTENTS, Summary};
use pubtx_proofs::{Kind, grants};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const USAGE: &str = "usage: pubtx-proofs search FAULTS DELAYS ACTIONS [PART_OF_A_NAME]
       pubtx-proofs simulate TRANSACTIONS [FIRST_SEED]
       pubtx-proofs failovers WORLDS
       pubtx-proofs grants WORLDS";

fn main() -> std::process::ExitCode {
    let mut arguments: Vec<_> = std::env::args().skip(1).collect();
    let has_name = arguments.len() == 5 && arguments[0] == "search";
    let wanted = if has_name { arguments.remove(4) } else { String::new() };
    let numbers: Option<Vec<u64>> = arguments.iter().skip(1).map(|text| text.parse().ok()).collect();
    let outcome = match (arguments.first().map(String::as_str), numbers.as_deref()) {
        (Some("search"), Some(&[faults @ ..=9, delays @ ..=9, actions @ ..=9])) => {
            search(Allowance { faults: faults as u8, delays: delays as u8, actions: actions as u8 }, &wanted)
        }
        (Some("simulate"), Some(&[transactions])) => simulate(transactions, 0),
        (Some("simulate"), Some(&[transactions, first_seed])) => simulate(transactions, first_seed),
        (Some("failovers"), Some(&[worlds])) => {
            simulation::run_failovers(0..worlds).map(|summary| print(&summary))
        }
        (Some("grants"), Some(&[worlds])) => grants::run_all(0..worlds).map(|counts| {
            counts.iter().for_each(|(event, count)| println!("{count:>10} {event}"));
        }),
        _ => Err(USAGE.into()),
    };
    u8::from(outcome.inspect_err(|broken| eprintln!("{broken}")).is_err()).into()
}

fn search(allowance: Allowance, wanted: &str) -> Result<(), String> {
    let creates = Role::ALL
        .into_iter()
        .flat_map(|role| Kind::ALL.map(|kind| (role, kind)))
        .filter(|(role, kind)| role.fits(*kind));
    let mut searches: Vec<_> =
        creates.map(|(role, kind)| (format!("{kind:?}, {role:?}"), Some((kind, role)))).collect();
    searches.push(("Changes".into(), None));
    searches.retain(|(name, _)| name.contains(wanted));
    if searches.is_empty() {
        return Err(format!("no search has {wanted:?} in its name; try \"Lookup, Step\" or \"Changes\""));
    }
    for (name, create) in searches {
        let began = Instant::now();
        let states = match create {
            Some((kind, role)) => explore(kind, role, allowance)?,
            None => explore_changes(allowance)?,
        };
        println!("{name}: {states} states in {:.1} s, no guarantee broken", began.elapsed().as_secs_f64());
    }
    Ok(())
}

fn simulate(transactions: u64, first_seed: u64) -> Result<(), String> {
    let (worlds, next, began) = (transactions.div_ceil(INTENTS as u64), AtomicU64::new(0), Instant::now());
    let run_worlds = || {
        let mut summary = Summary::default();
        while let Some(world) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|world| *world < worlds) {
            // A failure stops the other threads too.
            summary.add(
                &simulation::run(first_seed.wrapping_add(world))
                    .inspect_err(|_| next.store(worlds, Ordering::Relaxed))?,
            );
        }
        Ok::<_, String>(summary)
    };
    let mut total = Summary::default();
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..std::thread::available_parallelism().map_or(1, usize::from))
            .map(|_| scope.spawn(run_worlds))
            .collect();
        threads.into_iter().try_for_each(|thread| {
            thread.join().map_err(|_| "a world panicked")?.map(|summary| total.add(&summary))
        })
    })?;
    let (count, seconds) = (worlds * INTENTS as u64, began.elapsed().as_secs_f64());
    println!(
        "{count} transactions in {seconds:.0} s ({:.0} a second), no guarantee broken",
        count as f64 / seconds
    );
    print(&total);
    Ok(())
}

fn print(summary: &Summary) {
    summary.outcomes.iter().for_each(|(state, count)| println!("{count:>10} {}", state.name()));
    summary.events.iter().for_each(|(event, count)| println!("{count:>10} {event}"));
}

//! Publications among the traffic: what each step waits for, and G7 and G8 as the provider can see them.

use std::ops::Range;

use pubtx_contract::{Input, Intent, Json, Target};
use pubtx_engine::Record;
use pubtx_machine::{Phase, Schedule, Transaction};

use super::INTENTS;
use super::ledger::Tables;
use super::world::{SKEW, World};

/// The intents from this one on are steps of publications.
pub(super) const FIRST_STEP: usize = 340;
pub(super) const STEPS: usize = 4;
/// Every step takes this output of one prerequisite, as a param of the same name.
pub(super) const OUTPUT: &str = "address";

pub(super) fn address_of(intent: usize) -> String {
    format!("address of {intent}")
}

pub(super) fn output_of(intent: usize) -> (String, String) {
    (OUTPUT.into(), Json::String(address_of(intent)).canonical())
}

/// The intents that one caller publishes together with this one.
pub(super) fn publication_of(intent: usize) -> Range<usize> {
    let Some(place) = intent.checked_sub(FIRST_STEP) else { return intent..intent + 1 };
    let first = intent - place % STEPS;
    first..INTENTS.min(first + STEPS)
}

/// The others are published step by step, so that a step can arrive just as its prerequisite ends.
pub(super) fn is_batched(intent: usize) -> bool {
    intent >= FIRST_STEP && (intent / STEPS).is_multiple_of(3)
}

/// Gives a step one or two prerequisites, and now and then a time.
pub(super) fn arrange(world: &World, number: usize, intent: &mut Intent) -> Schedule {
    let first = publication_of(number).start;
    if number > first {
        let earlier = || world.draw(first as i64..number as i64).to_string();
        intent.inputs.insert(Input {
            intent_id: earlier(),
            output: OUTPUT.into(),
            target: Target::Param(OUTPUT.into()),
        });
        intent.after.extend(world.chance(40).then(earlier));
    }
    let now_and_then = |percent, from| {
        (number >= FIRST_STEP && world.chance(percent)).then(|| from + world.draw_span(1..20_000))
    };
    let send_after = now_and_then(25, world.now());
    Schedule { send_after, send_before: now_and_then(15, send_after.unwrap_or(world.now())) }
}

impl Tables {
    pub fn prerequisites<'a>(&'a self, record: &'a Record) -> impl Iterator<Item = &'a Transaction> {
        let named = record.head.intent.prerequisites().into_iter();
        named.filter_map(|intent_id| Some(&self.record_of(intent_id)?.transaction))
    }

    pub fn is_batch_whole(&self, intent: usize) -> bool {
        let recorded = |member: usize| self.record_of(&member.to_string()).is_some();
        !is_batched(intent) || publication_of(intent).all(|member| recorded(member) == recorded(intent))
    }

    /// Nothing is left that could end its wait.
    pub fn has_lost_its_wake_up(&self, record: &Record) -> bool {
        let is_final = |earlier: &Transaction| earlier.phase() == Phase::Final;
        record.transaction.is_waiting()
            && (self.prerequisites(record).all(is_final)
                || self.prerequisites(record).any(|earlier| is_final(earlier) && !earlier.is_published()))
    }
}

/// At the moment that a request arrives, with `input` in it.
pub(super) fn check_arrival(world: &World, tables: &Tables, number: usize, input: Option<&str>) {
    let Some(record) = tables.record_of(&number.to_string()) else { return };
    let (Schedule { send_after, send_before }, require) =
        (record.schedule(), |holds, broken| world.require(holds, number, broken));
    require(
        tables.prerequisites(record).all(Transaction::is_published),
        "G7: it was sent before a prerequisite was published",
    );
    require(send_after.is_none_or(|start| start - world.now() <= SKEW), "G7: it was sent before its time");
    require(
        tables.moves.get(&number).is_none_or(|start| *start - world.now() <= SKEW),
        "G7: it was sent before the time that it was moved to",
    );
    let is_in_window =
        |start| send_after.is_none_or(|time| start >= time) && send_before.is_none_or(|time| start < time);
    require(
        record.transaction.attempts().iter().all(|attempt| is_in_window(attempt.start)),
        "G7: an attempt started outside its window",
    );
    require(tables.is_batch_whole(number), "G8: a batch was recorded in part");
    let source = record.head.intent.inputs.first().and_then(|input| input.intent_id.parse().ok());
    require(input == source.map(address_of).as_deref(), "G6: it was sent without its prerequisite's output");
    if source.is_some() {
        world.count("steps sent");
    }
}

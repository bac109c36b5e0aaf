//! Holds the ledger's account of each intent against the provider's.

use pubtx_contract::Class;
use pubtx_engine::Record;
use pubtx_machine::{Effect, Event, Phase, Reason, State, Transaction};

use super::Summary;
use super::changes::{self, CHANGES, change_id, is_subject};
use super::edits;
use super::ledger::Tables;
use super::provider::{Destiny, Holding, NAMESAKE};
use super::world::{ACCOUNTS, Drift, World};
use crate::Kind;

pub(super) fn judge(world: &World) -> Result<Summary, String> {
    if let Some(broken) = world.broken.lock().take() {
        return Err(broken);
    }
    let (tables, mut summary) = (world.tables.lock(), world.summary.lock().clone());
    let holdings = world.holdings.lock();
    for (intent, holding) in holdings.iter().enumerate() {
        let record = tables.record_of(&intent.to_string());
        if let Some(first) = edits::replaced_by(world, intent) {
            if record.is_none() {
                continue;
            }
            let has_ended = tables
                .record_of(&first.to_string())
                .is_some_and(|first| first.transaction.phase() == Phase::Final);
            if !has_ended || !holdings[first].resources.is_empty() {
                return Err(format!("intent {first}: G1: it went out, or still may, beside its revision"));
            }
        }
        let record = record.ok_or_else(|| format!("intent {intent}: G4: it was lost"))?;
        let history = tables.history.get(&record.id).map_or(&[][..], Vec::as_slice);
        if let Some(broken) = broken(&tables, record, history, holding) {
            let history: String = history.iter().map(|event| format!("\n  {event:?}")).collect();
            return Err(format!(
                "intent {intent}: {broken}\n{:?}: {holding:?}{history}",
                ACCOUNTS[holding.account]
            ));
        }
        if let Some(broken) =
            changes::broken(&tables, intent, &holding.revisions).filter(|_| is_subject(intent))
        {
            let records = (0..CHANGES).filter_map(|number| tables.record_of(&change_id(intent, number)));
            let histories: Vec<_> =
                records.map(|record| (&record.head.intent.change, tables.history.get(&record.id))).collect();
            return Err(format!("intent {intent}: {broken}\n{holding:?}\n{histories:?}"));
        }
        let ending = match record.transaction.reason() {
            Reason::PrerequisiteFailed => Some("steps cancelled by a prerequisite"),
            Reason::SendWindowPassed => Some("send windows passed"),
            _ => None,
        };
        let seen = history.iter().filter_map(|event| match event {
            Event::LookingAgain => Some("late looks"),
            Event::Waited { obstacle, .. } if obstacle.is_limit() => Some("waits in line"),
            _ => None,
        });
        for event in seen.chain(ending) {
            *summary.events.entry(event).or_default() += 1;
        }
        *summary.outcomes.entry(record.transaction.state()).or_default() += 1;
    }
    Ok(summary)
}

fn broken(tables: &Tables, record: &Record, history: &[Event], holding: &Holding) -> Option<&'static str> {
    let transaction = &record.transaction;
    let (state, (kind, bounds, change)) = (transaction.state(), ACCOUNTS[holding.account]);
    let is_bound_to_it = transaction.resource_id() == Some("0") && holding.resources.len() == 1;
    let is_confirmed = is_bound_to_it && holding.was_read && holding.destiny.is_intact();
    let claims_no_effect = transaction.effect() == Effect::None
        || matches!(state, State::Failed | State::Cancelled | State::Deferred);
    let sendings = history.iter().filter(|event| matches!(event, Event::Sending { .. })).count();
    let endings = history
        .iter()
        .filter(|event| matches!(event, Event::Decided { state, .. } if state.phase() == Phase::Final))
        .count();

    // With no list, an unknown can be settled only by a key that is still remembered.
    let has_way_out = match kind {
        Kind::Nothing | Kind::BareName | Kind::UnpagedList => false,
        Kind::Key | Kind::RacyKey => bounds.window > transaction.budget().deadline,
        Kind::Lookup | Kind::KeyAndLookup | Kind::UniqueName | Kind::CallersName => true,
    };
    let was_in_doubt = history.iter().any(|event| {
        matches!(event, Event::TakenOver { .. } | Event::Answered { class: Class::Unknown, .. })
    });
    let could_be_verified = holding.destiny == Destiny::Sound
        && !transaction.cancel_requested()
        && transaction.reason() != Reason::Replaced
        && change != Drift::Id
        && record.schedule().send_before.is_none()
        && tables.prerequisites(record).all(Transaction::is_published)
        && ((has_way_out && change == Drift::Nothing) || !was_in_doubt);
    [
        (
            transaction.resource_id() != Some(NAMESAKE) || (was_in_doubt && kind != Kind::BareName),
            "G2: it took another's resource for its own, with no attempt in doubt",
        ),
        (holding.resources.len() <= 1, "G1: one intent made two resources"),
        (state != State::Verified || is_confirmed, "G2: VERIFIED without a read of an intact resource"),
        (
            !claims_no_effect || holding.resources.is_empty(),
            "G3: it claims no effect, but the provider holds it",
        ),
        (!tables.has_lost_its_wake_up(record), "G4: its prerequisites have ended, and it still waits"),
        (
            state.phase() != Phase::Active || transaction.is_waiting(),
            "G4: it is still active after its deadline",
        ),
        (
            sendings == transaction.attempts_made() as usize && endings <= 1,
            "a write overwrote another: the history and the row disagree",
        ),
        (!could_be_verified || state == State::Verified, "progress: the evidence allowed VERIFIED"),
    ]
    .into_iter()
    .find_map(|(holds, broken)| (!holds).then_some(broken))
}

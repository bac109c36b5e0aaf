//! Whether a transaction can get any further by itself, which tells a caller when to stop waiting.

use pubtx_contract::{Intent, Time};

use crate::{Phase, Readiness, Reason, Schedule, Transaction, readiness};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Motion {
    Moving,
    /// It is held, final, or scheduled for after the horizon.
    AtRest,
    /// It is at rest as soon as one of these unfinished intents is.
    Behind(Vec<String>),
}

/// `horizon` is when the caller stops waiting. `prerequisite` is as for [`readiness`].
pub fn motion<'a>(
    transaction: &Transaction,
    intent: &Intent,
    schedule: Schedule,
    horizon: Time,
    prerequisite: impl Fn(&str) -> Option<&'a Transaction>,
) -> Motion {
    let is_later = !transaction.schedule(schedule).has_begun(horizon);
    if !transaction.heeds_prerequisites() {
        let is_at_rest =
            transaction.phase() != Phase::Active || (is_later && transaction.reason() == Reason::Scheduled);
        return if is_at_rest { Motion::AtRest } else { Motion::Moving };
    }
    match readiness(intent, &prerequisite) {
        // It is about to be cancelled.
        Readiness::Failed { .. } => Motion::Moving,
        _ if transaction.awaits_approval() => Motion::AtRest,
        Readiness::Blocked(_) if is_later => Motion::AtRest,
        Readiness::Blocked(_) => {
            let is_unfinished =
                |name: &&str| prerequisite(name).is_none_or(|one| one.phase() != Phase::Final);
            Motion::Behind(
                intent.prerequisites().into_iter().filter(is_unfinished).map(str::to_owned).collect(),
            )
        }
        // It is about to be released, unless an earlier change of its subject is in the way.
        _ => transaction.blocker().map_or(Motion::Moving, |name| Motion::Behind(vec![name.to_owned()])),
    }
}

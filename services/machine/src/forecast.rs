//! What a contract leads to, found by running [`decide`] against a provider that does the worst.

use pubtx_contract::{Answer, Class, Scan, Span};

use crate::{Activity, Cause, Command, Decision, Observation, Situation, Start, Why, accept, decide};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Forecast {
    pub looks: bool,
    pub end: ForecastEnd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ForecastEnd {
    /// It is sent again, this long after the first attempt's end.
    Resent(Activity, Span),
    ReadBack,
    Held(Cause),
    Ended,
}

/// After a request that timed out and made nothing.
pub fn after_timeout(situation: &Situation<'_>) -> Forecast {
    forecast(situation, Answer::silent(Class::Unknown, ""), &[])
}

/// After an acceptance, which may or may not name its resource.
pub fn after_acceptance(situation: &Situation<'_>, gives_id: bool) -> Forecast {
    let made = ["1".to_owned()];
    let answer =
        Answer { resource_id: gives_id.then(|| made[0].clone()), ..Answer::silent(Class::Accepted, "") };
    forecast(situation, answer, &made)
}

fn forecast(situation: &Situation<'_>, answer: Answer, listed: &[String]) -> Forecast {
    let (mut at, mut looks) = (*situation, false);
    let mut decision = accept(Start { token: Some(0), ..Start::plain(at.grant) }, &at);
    let answered_at = at.now + at.contract.map_or(Span::ZERO, |contract| contract.timeout);
    // The budget bounds this loop.
    let end = loop {
        let Decision { transaction, command, .. } = &decision;
        let observation = match (command, transaction.why()) {
            (Command::Send { token: 0, .. }, _) => {
                at.now = answered_at;
                Observation::Answered { token: 0, answer: answer.clone() }
            }
            (Command::Wait { until }, _) => {
                at.now = *until;
                Observation::Turn { token: 1 }
            }
            (Command::LookUp(_), _) => {
                looks = true;
                Observation::LookedUp(Scan { began: at.now, ours: listed.to_vec(), ..Scan::default() })
            }
            (Command::Send { .. }, Why::Active(activity)) => {
                break ForecastEnd::Resent(activity, at.now - answered_at);
            }
            (Command::ReadBack { .. }, _) => break ForecastEnd::ReadBack,
            (_, Why::Held(cause)) => break ForecastEnd::Held(cause),
            _ => break ForecastEnd::Ended,
        };
        match decide(transaction, &observation, &at) {
            Ok(next) => decision = next,
            Err(_) => break ForecastEnd::Ended,
        }
    };
    Forecast { looks, end }
}

//! Compiles the `rules` that say what a response to a write means.

use pubtx_contract::Class;

use super::place::{Compiled, Place};
use crate::profile::rules::Rule;
use crate::profile::written;

pub(super) fn compile(
    at: &Place<'_>,
    rules: &[written::Rule],
    operation: &written::Operation,
) -> Compiled<Vec<Rule>> {
    rules.iter().enumerate().map(|(index, written)| rule(&at.key(index), written, operation)).collect()
}

fn rule(at: &Place<'_>, rule: &written::Rule, operation: &written::Operation) -> Compiled<Rule> {
    let means = rule.means.ok_or_else(|| at.error("say what it means, as in means = \"rejected\""))?;
    at.require(rule.status.iter().all(|status| (100..600).contains(status)), "a status is from 100 to 599")?;
    let when = at.matching(rule)?;
    let is_clear_by =
        |test: fn(u16) -> bool| when.looks_past_status() || when.status.iter().copied().all(test);
    match means {
        Class::NotSent => return Err(at.error("a response shows that the request was sent; use \"throttled\"")),
        Class::Accepted => at.require(is_clear_by(|status| status < 400), "an error status alone cannot mean accepted; remove the rule")?,
        // 307 and 308 ask for the same request again elsewhere, so this one was not carried out.
        Class::Rejected | Class::Unauthorized | Class::Throttled | Class::KeyConflict | Class::Exists => at.require(
            is_clear_by(|status| matches!(status, 307 | 308 | 400..=407 | 409..=498)),
            "this status alone can follow a write that took effect; match a header or body too, or remove the rule",
        )?,
        Class::InFlight | Class::ReplayedError | Class::Unknown => {}
    }
    let can_read_name = means != Class::Exists || operation.unique.is_some();
    at.require(can_read_name, "\"exists\" needs a way to read what exists; add [unique] with its path")?;
    Ok(Rule { when, means })
}

//! Every safety rule of pubtx, as one pure function: [`decide`]. It has no I/O, clock or randomness,
//! so the server, the simulator and the exhaustive search run the same code.
//!
//! A decision has two halves. First the observation is applied (`attempt`, `lookup`, `verify`,
//! `operator`), then `plan` picks what happens next, asking `resend` whether a send is safe.

mod attempt;
mod budget;
mod decide;
mod delay;
mod history;
mod lookup;
mod operator;
mod plan;
mod resend;
mod state;
mod transaction;
mod verify;
mod why;

pub use budget::{Budget, Pause};
pub use decide::{Command, Decision, Observation, Situation, accept, decide};
pub use history::{Event, LookupVerdict};
pub use operator::{Action, Refusal, Restore, allowed_actions};
pub use state::{Effect, Phase, Reason, State};
pub use transaction::{Attempt, Status, Transaction};
pub use verify::Proof;
pub use why::Why;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

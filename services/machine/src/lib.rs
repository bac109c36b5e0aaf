//! Every safety rule of pubtx, as one pure function: [`decide`]. It has no I/O, clock or randomness,
//! so the server, the simulator and the exhaustive search run the same code.
//!
//! A `transaction` is its `stage`, what has been shown of its `resource`, and its `doubt`. A decision has two
//! halves:
//!
//! 1. The observation is applied, by `attempt`, `account`, `lookup`, `poll`, `verify`, `operator` or `restore`.
//!    `absence` and `list_doubt` say when an empty list proves anything.
//! 2. `next` chooses the next step, and asks `resend` whether a send is safe. `plan` carries that choice out.
//!
//! `release` keeps a transaction waiting for its prerequisites and its time, and `approval` for a second person.
//! An amendment or a withdrawal waits in its subject's `line`, and `change` makes it read before it sends.
//!
//! Two files stand apart from `decide`: `audit` judges a later read of what was verified, and `grant` has the
//! rules for refresh tokens, which belong to an account and not to a transaction.

mod absence;
mod account;
mod approval;
mod attempt;
mod audit;
mod auto_retry;
mod budget;
mod change;
mod decide;
mod doubt;
mod grant;
mod history;
mod invariants;
mod line;
mod list_doubt;
mod lookup;
mod next;
mod operator;
mod plan;
mod poll;
mod proof;
mod release;
mod resend;
mod resource;
mod restore;
mod stage;
mod state;
mod step;
mod stored;
mod transaction;
mod verify;
mod why;

pub use attempt::{Attempt, AttemptOutcome};
pub use audit::{Audited, Verdict, audit, excuse};
pub use budget::{Budget, Pause};
pub use decide::{Command, Decision, Observation, Prerequisites, Situation, Start, accept, decide};
pub use grant::{Grant, GrantStep};
pub use history::{Event, LookupVerdict};
pub use line::{Fence, Turn, release_time, turn};
pub use list_doubt::doubt_about;
pub use operator::{Action, Refusal, allowed_actions};
pub use release::{Readiness, Schedule, readiness};
pub use restore::Restore;
pub use state::{Effect, Phase, Reason, State};
pub use stored::Unreadable;
pub use transaction::Transaction;
pub use why::{Activity, Ending, Hold, Why};

//! Every safety rule of pubtx, as one pure function: [`decide`]. It has no I/O, clock or randomness,
//! so the server, the simulator and the exhaustive search run the same code.
//!
//! A `transaction` is its `stage`, what has been shown of its `resource`, and its `doubt`. A decision has two
//! halves:
//!
//! 1. The observation is applied, by `attempt`, `account`, `lookup`, `poll`, `verify` or `operator`.
//!    `absence` and `list_doubt` say when an empty list proves anything.
//! 2. `next` chooses the next step, and asks `resend` whether a send is safe. `plan` carries that choice out.
//!
//! `release` keeps a transaction waiting for its prerequisites and its time, and `approval` for a second person.
//! An amendment or a withdrawal waits in its subject's `line`, and `change` makes it read before it sends.
//! `revision` says what an edit of a plan does to a step, and moves or replaces one that has had no effect.
//! Where the ledger may not know of earlier sends, `restore` puts them in doubt, and `first_look` looks for them.
//!
//! A `hold` has a cause, `evidence` and remedies, and `action` says who may do what about it. `patience` says how long
//! pubtx keeps trying.
//!
//! Some files stand apart from `decide`: `audit` judges a later read of what was verified, `grant` has the rules for
//! refresh tokens, `scope` those for a caller's identity, `loss` those for noticing lost commits, and `rest` and
//! `forecast` answer questions about the future.

mod absence;
mod account;
mod action;
mod approval;
mod attempt;
mod audit;
mod budget;
mod change;
mod decide;
mod doubt;
mod draft;
mod evidence;
mod first_look;
mod forecast;
mod grant;
mod history;
mod hold;
mod invariants;
mod line;
mod list_doubt;
mod lookup;
mod loss;
mod next;
mod operator;
mod patience;
mod plan;
mod poll;
mod proof;
mod release;
mod resend;
mod resource;
mod rest;
mod restore;
mod revision;
mod scope;
mod stage;
mod state;
mod stored;
mod transaction;
mod verify;
mod why;

pub use action::{Action, Actor, Authority, Refusal, Submitter};
pub use attempt::{Attempt, AttemptOutcome};
pub use audit::{Audited, Found, Verdict, audit, excuse};
pub use budget::{Budget, Pause};
pub use decide::{Command, Decision, Observation, Prerequisites, Situation, Start, accept, decide};
pub use evidence::{Content, Difference, Evidence, Viewer};
pub use first_look::{EarlierCopy, LedgerAge};
pub use forecast::{Forecast, ForecastEnd, after_acceptance, after_timeout};
pub use grant::{Grant, GrantStep};
pub use history::{Event, LookupVerdict};
pub use hold::{Hold, HoldKind, Remedy};
pub use line::{Fence, Finished, Turn, release_time, subject_to_cancel, turn};
pub use list_doubt::doubt_about;
pub use loss::{Finding, Inquiry, Loss, Progress, ServerChange, against_witness};
pub use patience::{Obstacle, Patience, late_look};
pub use release::{Readiness, Schedule, readiness, upload_times};
pub use rest::{Motion, motion};
pub use restore::Restore;
pub use revision::{Revising, Wish};
pub use scope::{KnownScopes, LOCAL_SCOPE, Publisher};
pub use state::{Effect, Outcome, Phase, Reason, State};
pub use stored::Unreadable;
pub use transaction::Transaction;
pub use why::{Activity, Cause, Ending, Why};

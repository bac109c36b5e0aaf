//! Carries out a cancel, or an action that `action` allows.

use pubtx_contract::{Method, Span};

use crate::draft::Draft;
use crate::stage::{Recheck, Stage, Work};
use crate::{Action, Actor, Authority, Cause, Effect, Ending, Event, Evidence, Phase, Refusal};

/// The most of a Retry-After that outlives a grant, so that an absurd one is not for ever.
const MAX_QUIET_AFTER_GRANT: Span = Span::minutes(60);

impl Draft<'_> {
    /// Only records the request. `plan` ends the transaction CANCELLED as soon as the effect is none.
    pub fn cancel(&mut self, by: &str) {
        if self.tx.phase() != Phase::Final && !self.tx.cancel_requested() {
            self.tx.allowance.is_cancel_requested = true;
            self.events.push(Event::CancelRequested { by: by.to_owned() });
        }
    }

    /// Nobody wants a post to go out just so that it can be taken down. One in doubt is still looked for, but a replay
    /// stays allowed where only that can find it.
    pub fn cancel_if_unsent(&mut self, by: &str) {
        let is_looked_for =
            self.tx.effect() == Effect::Possible && self.tx.terms.method == Method::ReadBeforeRetry;
        if self.tx.effect() == Effect::None || is_looked_for {
            self.cancel(by);
        }
    }

    pub fn resolve(&mut self, action: &Action, by: &Actor, note: &str) -> Result<(), Refusal> {
        self.tx.permits(action, by, self.at.submitter, self.at.now)?;
        if self.at.is_resource_taken && self.tx.resource_claimed_by(action).is_some() {
            return Err(Refusal::ResourceTaken);
        }
        self.events.push(match by.authority {
            Authority::AutoRetry => Event::AutoRetried,
            _ => Event::Resolved { action: action.clone(), by: by.name.clone(), note: note.to_owned() },
        });
        match action {
            Action::Retry => self.retry(by.authority),
            Action::Recheck => self.grant_reads(self.tx.recheck()),
            Action::Bind { resource_id } => {
                self.grant_reads(None);
                self.tx.forget_suspects();
                self.tx.resource.bind_on_word(resource_id, &by.name);
            }
            Action::ConfirmAbsent => {
                self.tx.clear_effect();
                self.finish_first_look(self.at.now);
                self.tx.last_read.clear();
                self.tx.hold(Cause::Attested);
            }
            Action::Close => {
                // Its caller cannot read the history, and has to learn why.
                if self.tx.awaits_approval() {
                    self.tx.last_read =
                        vec![Evidence::Refused { by: by.name.clone(), note: note.to_owned() }];
                }
                self.tx.stage = Stage::Closed;
            }
            Action::Accept => {
                self.tx.bind_read_id();
                self.tx.stage = Stage::Stopped(Ending::DifferenceAccepted);
            }
            Action::Approve => self.approve(),
        }
        Ok(())
    }

    fn retry(&mut self, authority: Authority) {
        let stops = self.tx.allowance.stops.without(|cause| self.tx.is_lifted_by(cause, authority));
        self.grant_reads(None);
        let allowance = &mut self.tx.allowance;
        allowance.stops = stops;
        allowance.budget.max_sends = allowance.budget.max_sends.saturating_add(self.at.grant.max_sends);
        allowance.is_resend_approved |= authority.is_operator();
        // Only someone who has seen its look-alikes can say that they are not ours.
        if authority == Authority::ById {
            self.tx.forget_suspects();
        }
    }

    /// Makes the transaction active with more reads, and restarts the deadline.
    pub fn grant_reads(&mut self, recheck: Option<Recheck>) {
        let (allowance, now) = (&mut self.tx.allowance, self.at.now);
        allowance.budget.max_reads = allowance.budget.max_reads.saturating_add(self.at.grant.max_reads);
        allowance.budget.deadline = self.at.grant.deadline;
        allowance.start_deadline(now);
        allowance.quiet_until = allowance.quiet_until.min(now + MAX_QUIET_AFTER_GRANT);
        self.tx.stage = Stage::Active(Work { recheck, ..Work::new(now) });
        self.tx.last_read.clear();
        self.tx.past.differs_in_content_only = false;
    }
}

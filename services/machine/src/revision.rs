//! What an edit of a plan does to a step that is recorded. An intent never changes: one that has had no effect is moved
//! or gives way to a revision, and the fence refuses either if an attempt has come first. So an edit that races its send
//! publishes one text.

use pubtx_contract::{Intent, Method, Span, Target, Time};

use crate::draft::Draft;
use crate::resource::Resource;
use crate::stage::{Stage, Wait};
use crate::{Effect, Ending, Event, Outcome, Phase, Refusal, Schedule, Transaction};

/// A step as it is recorded, or as a plan wants it.
#[derive(Clone, Copy, Debug)]
pub struct Wish<'a> {
    pub intent: &'a Intent,
    pub schedule: Schedule,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Revising {
    Leave,
    Move,
    Replace,
    /// It is published, and an amendment could mend whatever differs.
    Amend,
    /// It is published with other files.
    Republish,
    /// It is published at another target.
    Misplaced,
    InDoubt,
}

impl Schedule {
    /// Whether its `send_after` has come, if it has one.
    pub fn has_begun(self, now: Time) -> bool {
        self.send_after.is_none_or(|start| start <= now)
    }

    /// Whether a time is so far past that it is more likely a mistake than a wish to send at once.
    pub fn is_stale(self, now: Time) -> bool {
        self.send_after.is_some_and(|start| now - start > Span::days(1))
            && self.send_before.is_none_or(|end| end > now)
    }
}

/// Where its resource is, apart from revisions of the steps that name the place.
fn is_same_target(one: &Intent, other: &Intent) -> bool {
    let (one, other) = (one.unrevised(), other.unrevised());
    let places = |intent: &Intent| {
        Vec::from_iter(intent.inputs.iter().filter(|input| matches!(input.target, Target::Param(_))).cloned())
    };
    let is_content = |field: &&str| ["payload", "after", "inputs", "files"].contains(field);
    one.differences(&other).iter().all(is_content) && places(&one) == places(&other)
}

impl Transaction {
    /// Its times now, given those at acceptance.
    pub fn schedule(&self, first: Schedule) -> Schedule {
        self.moved.unwrap_or(first)
    }

    /// Nobody sees it while nothing refers to it.
    pub fn is_harmless_upload(&self) -> bool {
        self.change.is_none() && self.terms.method == Method::HarmlessRepeat
    }

    /// `recorded` is its own intent and times.
    pub fn revising(&self, recorded: Wish<'_>, wanted: Wish<'_>, now: Time, skew: Span) -> Revising {
        let fields = recorded.intent.differences(wanted.intent);
        // Once it has been sent, what it waited for no longer matters.
        let has_other_content = fields.iter().any(|field| *field != "after");
        let has_other_times = recorded.schedule != wanted.schedule;
        let is_look_after_cancel = recorded.schedule == Schedule::LOOK_ONLY && recorded.intent.is_revised;
        let replace_if = |differs: bool| if differs { Revising::Replace } else { Revising::Leave };
        match self.outcome() {
            Outcome::Withdrawn => Revising::Leave,
            Outcome::Published if self.is_harmless_upload() => replace_if(has_other_content),
            Outcome::Published if !is_same_target(recorded.intent, wanted.intent) => Revising::Misplaced,
            // Its subject has been published anew, and needs the change too.
            Outcome::Published if recorded.intent.change != wanted.intent.change => Revising::Replace,
            Outcome::Published if fields.contains(&"files") => Revising::Republish,
            Outcome::Published => Revising::Amend,
            // The last look was cancelled before it had succeeded.
            Outcome::NotPublished if wanted.schedule == Schedule::LOOK_ONLY && self.owes_first_look() => {
                Revising::Replace
            }
            // A person's cancel stands until the step itself is edited, whatever becomes of those that it waited for.
            Outcome::NotPublished if self.stage == Stage::Cancelled => replace_if(
                (has_other_times && !is_look_after_cancel)
                    || !recorded.intent.unrevised().differences(&wanted.intent.unrevised()).is_empty(),
            ),
            Outcome::NotPublished => replace_if(!fields.is_empty() || has_other_times || self.is_dropped()),
            _ if self.effect() == Effect::None => {
                if fields.is_empty() && has_other_times && self.is_movable(recorded.schedule, now, skew) {
                    Revising::Move
                } else {
                    replace_if(!fields.is_empty() || has_other_times)
                }
            }
            _ if has_other_content => Revising::InDoubt,
            // A resend would come at the old time.
            _ if has_other_times && self.may_be_sent_again() => Revising::InDoubt,
            _ => Revising::Leave,
        }
    }

    /// Its plan was pruned of it.
    pub fn is_dropped(&self) -> bool {
        self.stage == Stage::Stopped(Ending::Dropped)
    }

    fn may_be_sent_again(&self) -> bool {
        self.effect() == Effect::Possible && self.phase() != Phase::Final && !self.is_harmless_upload()
    }

    pub(crate) fn is_untried(&self) -> bool {
        self.attempts.is_empty() && self.resource == Resource::Unseen
    }

    /// A change that may have its place in the line would hold up the later ones.
    fn is_movable(&self, schedule: Schedule, now: Time, skew: Span) -> bool {
        let may_be_in_line = self.change.is_some() && schedule.has_begun(now + skew);
        self.phase() != Phase::Final && self.effect() == Effect::None && self.is_untried() && !may_be_in_line
    }
}

impl Draft<'_> {
    pub fn schedule(&self) -> Schedule {
        self.tx.schedule(self.at.schedule)
    }

    pub fn move_to(&mut self, to: Schedule, by: &str) -> Result<(), Refusal> {
        let from = self.schedule();
        if to == from {
            return Ok(());
        }
        if !self.tx.is_movable(from, self.at.now, self.at.skew) {
            return Err(Refusal::NotMovable);
        }
        self.tx.moved = Some(to);
        self.tx.past.has_window_passed = false;
        self.events.push(Event::Moved { to, by: by.to_owned() });
        if to.send_after < from.send_after {
            // Its approver may have had an embargo in mind.
            self.tx.past.is_approved = false;
            // This may repeat a move that the ledger has lost, along with the send that followed.
            if let Some(restore) = self.at.restore.filter(|restore| restore.is_on) {
                self.doubt_forgotten_sends(restore);
            }
        }
        Ok(())
    }

    /// One that was moved after its release goes back to waiting, so its deadline starts at its new time.
    pub fn wait_for_new_time(&mut self) {
        let is_early = self.tx.moved.is_some_and(|moved| !moved.has_begun(self.at.now));
        let is_released = self.tx.work().is_some_and(|work| work.recheck.is_none());
        if is_early && is_released && self.tx.is_untried() && self.tx.effect() == Effect::None {
            self.tx.stage = Stage::Waiting(Wait::Time);
        }
    }

    pub fn supersede(&mut self, successor: Option<&str>, by: &str) -> Result<(), Refusal> {
        if self.tx.effect() != Effect::None {
            return Err(Refusal::HasEffect);
        }
        if self.tx.phase() != Phase::Final {
            self.tx.stage =
                Stage::Stopped(if successor.is_some() { Ending::Replaced } else { Ending::Dropped });
            self.tx.last_read.clear();
            self.events
                .push(Event::Superseded { successor: successor.map(str::to_owned), by: by.to_owned() });
        }
        Ok(())
    }
}

//! A transaction in plain words. What could not be confirmed is never called a failure.

use pubtx_contract::{ChangeKind, Method};
use pubtx_machine::{Activity, Effect, Ending, Hold, Outcome, Phase, Reason, State, Transaction, Why};

use super::remedy::remedy;

pub fn summary(transaction: &Transaction) -> &'static str {
    let is_untouched = transaction.effect() == Effect::None;
    match transaction.state() {
        _ if transaction.outcome() == Outcome::Withdrawn => "It was published, and has since been withdrawn.",
        State::Deferred if transaction.awaits_approval() => "Not sent yet; it is waiting for an approval.",
        State::Closed if transaction.reason() == Reason::DifferenceAccepted => {
            "Published, with a difference in content that an operator accepted."
        }
        State::Cancelled if transaction.reason() == Reason::Replaced => "A revision has taken its place.",
        State::Closed if is_untouched && transaction.refused_by().is_some() => {
            "Its approval was refused, and nothing was sent."
        }
        _ if transaction.change_kind().is_some() => of_change(transaction),
        State::Pending if transaction.reason() == Reason::Scheduled => {
            "Not published yet; it is scheduled for later."
        }
        State::Pending if transaction.is_waiting() => "Not published yet; it is waiting for an earlier step.",
        State::Pending => "Not published yet; it is waiting for its turn.",
        State::Cancelled if transaction.reason() == Reason::SendWindowPassed => {
            "Its time to be sent has passed, and nothing was published."
        }
        State::Cancelled if transaction.reason() != Reason::Unspecified => {
            "An earlier step did not give what it needs, and nothing was published."
        }
        State::Closed if transaction.is_published() => {
            "The provider accepted it; there is no way to read it back."
        }
        State::Closed if transaction.reason() != Reason::Unspecified => {
            "An earlier step did not give what it needs. It may have been published before a restore."
        }
        State::Sending => "It is being sent to the provider.",
        State::Reconciling => "It could not be confirmed yet; checking with the provider.",
        State::Verifying if transaction.is_on_operators_word() => {
            "An operator named its resource; checking whether that is there."
        }
        State::Verifying if transaction.bound_by().is_some() => {
            "An operator named its resource; confirming it."
        }
        State::Verifying => "The provider reported it; confirming that it is there.",
        State::Verified => "Published, and confirmed by reading it back.",
        State::Failed => "The provider refused it, and nothing was published.",
        State::Cancelled | State::Closed if is_untouched && transaction.owes_first_look() => {
            "It has ended unsent. This ledger was new, and did not look for an earlier run's copy."
        }
        State::Cancelled => "Cancelled, and nothing was published.",
        State::Closed if is_untouched => "Closed by an operator; nothing was published.",
        State::Closed => "Closed by an operator; it may have been published, but that was not confirmed.",
        State::Ambiguous => "It could not be confirmed yet, and it may have been published.",
        State::Unverified if transaction.reason() == Reason::MultipleMatches => {
            "It appears more than once at the provider."
        }
        State::Unverified if transaction.bound_by().is_some() => {
            "An operator named its resource, but it could not be confirmed yet."
        }
        State::Unverified => "The provider reported it, but it could not be confirmed yet.",
        State::DuplicateBlocked if is_untouched => {
            "Not published: the provider already holds this key or name for something else."
        }
        State::Deferred | State::Unknown => "Not published yet; it is on hold.",
        State::StaleEvidence if is_untouched => "Not published yet; it is on hold.",
        State::DuplicateBlocked | State::StaleEvidence => {
            "It could not be confirmed yet, and sending it again would not be safe."
        }
    }
}

fn of_change(transaction: &Transaction) -> &'static str {
    match (transaction.state(), transaction.phase(), transaction.effect()) {
        _ if transaction.is_verified_withdrawal() => {
            "Withdrawn, and confirmed by a read that showed it gone."
        }
        (State::Verified, ..) => "Amended, and confirmed by reading it back.",
        (State::Failed, ..) => "The provider refused the change, and nothing was changed.",
        (State::Sending, ..) => "The change is being sent to the provider.",
        (_, Phase::Final, Effect::None) => "The change has ended, and nothing was changed.",
        (_, Phase::Final, _) => "The change has ended; it may have been made, but that was not confirmed.",
        (_, Phase::Active, Effect::None) => "Not changed yet; it is waiting for its turn or its time.",
        (_, Phase::Held, Effect::None) => "Not changed yet; it is on hold.",
        (.., Effect::Possible) => "The change could not be confirmed yet, and it may have been made.",
        (.., Effect::Reported | Effect::Confirmed) => {
            "The provider accepted the change, and it is not confirmed yet."
        }
    }
}

/// `hold` is the one that it shows.
pub fn next_step(transaction: &Transaction, hold: Option<&Hold>, owner: &str) -> String {
    if let Some(hold) = hold {
        let owner = if owner.is_empty() { "an operator" } else { owner };
        let warning = match transaction.change_kind() {
            Some(_) => "Later changes of its subject wait for it",
            None => "Do not publish it under another intent id",
        };
        return format!("{warning}. For {owner}: {}", remedy(transaction, hold));
    }
    let step = match transaction.state() {
        _ if transaction.outcome() == Outcome::Withdrawn => {
            "Nothing. To publish it anew, use a new intent id."
        }
        State::Pending if transaction.reason() == Reason::Scheduled => "Wait for its time, or cancel it.",
        State::Pending if transaction.why() == Why::Active(Activity::Settling) => {
            "Wait: it goes once that request can no longer land."
        }
        State::Pending if transaction.is_waiting() => {
            "Wait: it goes once its prerequisites are published. If one is held, resolve that one."
        }
        State::Pending if transaction.why() == Why::Active(Activity::LookingFirst) => {
            "Wait: it goes once the provider has answered the look for an earlier run's copy."
        }
        State::Closed if transaction.is_published() => "Nothing; it is done.",
        State::Pending => "Wait: pubtx sends it when the account's limits, backoff or pause allow.",
        State::Verified => "Nothing; it is done.",
        State::Cancelled if transaction.reason() == Reason::Replaced => {
            "Nothing. Its step's name leads to the revision."
        }
        State::Cancelled if transaction.why() == Why::Ended(Ending::SubjectWithdrawn) => {
            "Nothing. Its subject was withdrawn, so there is nothing to amend."
        }
        State::Failed if transaction.change_kind() == Some(ChangeKind::Withdraw) => {
            "See the last attempt's detail. Its resource stays until you withdraw it again."
        }
        State::Failed => {
            "See the last attempt's detail. Mend the step and apply its file again; or, without a file, use a new intent id."
        }
        State::Closed if transaction.effect() != Effect::None => {
            "Nothing. Check the provider before publishing it under a new intent id."
        }
        State::Cancelled | State::Closed if transaction.change_kind() == Some(ChangeKind::Withdraw) => {
            "Nothing. It has taken nothing down."
        }
        State::Cancelled | State::Closed if transaction.change_kind().is_some() => {
            "Nothing. It has changed nothing."
        }
        State::Cancelled | State::Closed => {
            "Nothing. To publish it after all, edit the step or its time and apply its file again; or, without a file, use a new intent id."
        }
        _ => "Wait: pubtx is working on it. Do not publish it under another intent id.",
    };
    step.to_owned()
}

pub fn limitations(method: Method) -> &'static str {
    match method {
        Method::None => {
            "Nothing detects a duplicate, so an unknown outcome is held and never sent again by itself."
        }
        Method::ProviderKey => {
            "Holds only while the provider remembers the key and keeps its documented promise."
        }
        Method::ReadBeforeRetry => {
            "The provider enforces nothing: a write later than the declared bounds, or a marker removed before a lookup, can still duplicate."
        }
        Method::HarmlessRepeat => {
            "An unknown outcome is sent again. That makes a change twice, or leaves copies of an upload that nothing refers to. The guarantees speak of the bound resource only."
        }
        Method::UniqueName => "Holds only while the resource exists: deleting it frees its name.",
    }
}

//! A transaction in plain words. What could not be confirmed is never called a failure.

use pubtx_contract::{Method, Time};
use pubtx_machine::{
    Action, Activity, Effect, Hold, Phase, Reason, State, Transaction, Why, allowed_actions,
};

pub(super) fn summary(transaction: &Transaction) -> &'static str {
    let is_untouched = transaction.effect() == Effect::None;
    match transaction.state() {
        State::Deferred if transaction.awaits_approval() => "Not sent yet; it is waiting for an approval.",
        State::Closed if transaction.reason() == Reason::DifferenceAccepted => {
            "Published, with a difference in content that an operator accepted."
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

pub(super) fn next_step(transaction: &Transaction, owner: &str) -> String {
    let step = match transaction.state() {
        State::Pending if transaction.reason() == Reason::Scheduled => "Wait for its time, or cancel it.",
        State::Pending if transaction.why() == Why::Active(Activity::Settling) => {
            "Wait: it goes once that request can no longer land."
        }
        State::Pending if transaction.is_waiting() => {
            "Wait: it goes once its prerequisites are published. If one is held, resolve that one."
        }
        State::Closed if transaction.is_published() => "Nothing; it is done.",
        State::Pending => "Wait: pubtx sends it when the account's limits, backoff or pause allow.",
        State::Verified => "Nothing; it is done.",
        State::Failed => {
            "See the last attempt's detail, correct the request, and publish it under a new intent id."
        }
        State::Closed if transaction.effect() != Effect::None => {
            "Nothing. Check the provider before publishing it under a new intent id."
        }
        State::Cancelled | State::Closed => "Nothing. To publish it after all, use a new intent id.",
        state if state.phase() == Phase::Active => {
            "Wait: pubtx is working on it. Do not publish it under another intent id."
        }
        _ => {
            let owner = if owner.is_empty() { "an operator" } else { owner };
            let warning = if transaction.change_kind().is_some() {
                "Later changes of its subject wait for it"
            } else {
                "Do not publish it under another intent id"
            };
            return format!("{warning}. For {owner}: {}", remedy(transaction));
        }
    };
    step.to_owned()
}

fn remedy(transaction: &Transaction) -> &'static str {
    const BY_HAND: &str = "look at the provider, then BIND the resource or CONFIRM_ABSENT and RETRY.";
    let is_untouched = transaction.effect() == Effect::None;
    match transaction.reason() {
        _ if let Why::Held(hold) = transaction.why()
            && let Some(remedy) = remedy_of_change(transaction, hold) =>
        {
            remedy
        }
        Reason::NeedsApproval => {
            "look at the request and APPROVE it, or CLOSE it. Its own caller cannot approve it."
        }
        _ if transaction.why() == Why::Held(Hold::MaybeWithdrawn) => {
            "ask its caller whether it was withdrawn; if so CLOSE it, and if not CONFIRM_ABSENT and RETRY."
        }
        Reason::PayloadMismatch if allowed_actions(transaction, Time::EPOCH).contains(&Action::Accept) => {
            "compare expected and observed; ACCEPT the difference, or mend the resource and RECHECK."
        }
        _ if transaction.why() == Why::Held(Hold::BoundIdNotFound) => "check the id, and BIND the right one.",
        _ if transaction.why() == Why::Held(Hold::OthersSecret) => {
            "give the account its own secret and RETRY; or if its id is misspelled, CLOSE it and correct the id."
        }
        _ if transaction.why() == Why::Held(Hold::CredentialScoped) => {
            "put the earlier secret back and RETRY; or look at the provider, then BIND or CONFIRM_ABSENT."
        }
        _ if matches!(transaction.why(), Why::Held(Hold::LookAlike | Hold::UnmarkedItem)) => {
            "look at the items that the explanation names; BIND the one that is ours, or CONFIRM_ABSENT and RETRY."
        }
        Reason::AccountChanged => "give the account's name its earlier id again and RETRY, or CLOSE it.",
        Reason::FileUnavailable => "upload the file again as the same caller, then RETRY.",
        Reason::CredentialsRefused => {
            "fix the account's secret or rights, then RETRY; or put a stored account again with resume_held."
        }
        Reason::CallerNotPermitted => "permit the caller again and RETRY, or CLOSE it.",
        Reason::BudgetExhausted => "RETRY once the provider is healthy; it sends only if that is safe.",
        Reason::ResendNeedsApproval => "RETRY to approve one resend, or CLOSE it.",
        Reason::OperatorAttested => "RETRY to send it, or CLOSE it.",
        Reason::ProvenanceMissing => "add the profile's provenance, reload pubtx, then RETRY.",
        Reason::ContractExpired => {
            "check the provider's docs, renew `checked` under the provider's `provenance`, reload pubtx, then RETRY."
        }
        Reason::ContractChanged if is_untouched => "restore the earlier config and RETRY, or CLOSE it.",
        Reason::ContractChanged => {
            "restore the earlier profile and RETRY; or look at the provider, then BIND or CONFIRM_ABSENT."
        }
        Reason::KeyConflict => "see what holds the key or name; free it and RETRY, or CLOSE it.",
        Reason::ReadBackUnavailable if transaction.why() == Why::Held(Hold::NoReadBack) => {
            "add a read_back to the profile and RECHECK, or check by hand and CLOSE it."
        }
        Reason::ReadBackUnavailable => {
            "RECHECK once the provider answers reads; if the resource is not there, CONFIRM_ABSENT and RETRY."
        }
        Reason::AccountMismatch => {
            "BIND the right resource. If the account's id is misspelled, check the resource by hand, CLOSE it, and correct the id."
        }
        Reason::PayloadMismatch | Reason::ResourceStateMismatch => {
            "compare expected and observed; mend the resource and RECHECK, or CLOSE it."
        }
        Reason::MultipleMatches => "delete the extra copies, then BIND the one that stays.",
        Reason::NoSafeRetry if is_untouched => "RETRY to send it again, or CLOSE it.",
        Reason::NoSafeRetry
        | Reason::KeyWindowExpired
        | Reason::ProviderRejected
        | Reason::ResourceAlreadyBound
        | Reason::Unspecified => BY_HAND,
        // No hold has these.
        Reason::Scheduled
        | Reason::WaitingForPrerequisite
        | Reason::PrerequisiteFailed
        | Reason::InputUnusable
        | Reason::SendWindowPassed
        | Reason::DifferenceAccepted
        | Reason::NotVerifiable => BY_HAND,
    }
}

/// Where a create's would be wrong: a change cannot be bound, and repeating it duplicates nothing.
fn remedy_of_change(transaction: &Transaction, hold: Hold) -> Option<&'static str> {
    transaction.change_kind()?;
    Some(match hold {
        Hold::EarlierMayLand => {
            "RETRY once you are sure that the earlier request is over; if it lands later, it undoes this one."
        }
        Hold::ForgottenChange => {
            "RETRY if this is still the latest amendment of its resource, or else CLOSE it."
        }
        Hold::AlreadyWithdrawn => "look at the resource; RETRY if it is ours and should go, or CLOSE it.",
        Hold::SubjectGone | Hold::OthersMarker | Hold::AccountMismatch => {
            "look at the resource; restore it with its marker and RETRY, or CLOSE it."
        }
        Hold::ChangeNotShown => {
            "look at the resource; RECHECK, ACCEPT a difference in content, or CONFIRM_ABSENT and RETRY to send it again."
        }
        Hold::Rejected
        | Hold::StoredError
        | Hold::ForeignAnswer
        | Hold::KeyConflict
        | Hold::CancelRequested
        | Hold::WindowPassed => "look at the resource; RECHECK or RETRY, or CLOSE it.",
        _ => return None,
    })
}

pub(super) fn limitations(method: Method) -> &'static str {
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

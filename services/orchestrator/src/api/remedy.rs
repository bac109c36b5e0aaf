//! What an operator can do about each hold.

use pubtx_contract::Time;
use pubtx_machine::{Action, Effect, Hold, Reason, Transaction, Why, allowed_actions};

pub(super) fn remedy(transaction: &Transaction) -> &'static str {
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

/// For the holds where a change needs other advice than a create: it cannot be bound, and sending it again
/// duplicates nothing.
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

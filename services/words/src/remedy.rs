//! What an operator can do about a hold. The machine chooses the actions; these are their words.

use pubtx_machine::{Action, Cause, Hold, HoldKind, Remedy, Transaction};

use crate::utc;

/// Such as "look at the provider. Then BIND the resource if it is there, or CLOSE it."
pub(crate) fn remedy(transaction: &Transaction, hold: &Hold) -> String {
    let option = |remedy: &Remedy| {
        let from = remedy.from.map(|time| format!(" (from {})", utc(time, "%F %T UTC"))).unwrap_or_default();
        format!("{}{from} {}", remedy.action.name(), advice(transaction, hold.cause, &remedy.action))
    };
    let options = Vec::from_iter(hold.remedies.iter().map(option)).join("; or ");
    match first_step(transaction, hold.cause) {
        Some(first) if matches!(hold.cause, Cause::MayBeCancelled | Cause::OtherLedger) => {
            format!("{first}.")
        }
        Some(first) => format!("{first}. Then {options}."),
        None => format!("{options}."),
    }
}

/// When to take an action. It reads on from the action's name.
pub fn advice(transaction: &Transaction, cause: Cause, action: &Action) -> &'static str {
    let is_change = transaction.change_kind().is_some();
    match (action, cause) {
        (Action::Retry, Cause::EarlierMayLand) => {
            "by its id, once you are sure that the earlier request is over: if that lands later, it undoes this one"
        }
        (Action::Retry, Cause::ForgottenChange) => {
            "by its id, if this is still the latest amendment of its resource"
        }
        (Action::Retry, Cause::AlreadyWithdrawn) => "by its id, if the resource is ours and should go",
        (Action::Retry, Cause::OthersWrite) => "by its id, if what was written may go",
        (Action::Retry, Cause::Namesake) => "once the name is free, if it is not ours",
        (Action::Retry, Cause::SendsSpent | Cause::ReadsSpent | Cause::DeadlinePassed) => {
            "once the provider is healthy"
        }
        (Action::Retry, Cause::ResendNeedsApproval) => "to approve one resend",
        (Action::Retry, _) if cause.kind() == HoldKind::Consent => "to send it",
        (Action::Retry, _) => "once that is mended",
        (Action::Recheck, Cause::ReadBackUnavailable) => "once the provider answers reads",
        (Action::Recheck, Cause::PayloadMismatch | Cause::StateMismatch) => {
            "once you have mended the resource"
        }
        (Action::Recheck, _) => "to read it again",
        (Action::Bind { .. }, Cause::MultipleMatches) => "the one that stays",
        (Action::Bind { .. }, _) if transaction.bound_by().is_some() => "the right resource",
        (Action::Bind { .. }, _) => "the resource if it is there",
        (Action::ConfirmAbsent, _) if transaction.cancel_requested() => {
            "if it has had no effect, which completes its cancel"
        }
        (Action::ConfirmAbsent, _) if is_change => "and RETRY to send it again",
        (Action::ConfirmAbsent, Cause::MaybeWithdrawn) => "and RETRY if it never went out",
        (Action::ConfirmAbsent, _) => "and RETRY if it is not there",
        (Action::Accept, _) if transaction.bound_by().is_some() => {
            "the difference, if you are sure that this resource is ours"
        }
        (Action::Accept, _) => "the difference",
        (Action::Approve, _) => "it, as someone other than its caller",
        (Action::Close, Cause::MayBeCancelled) => "it if it is no longer wanted",
        (Action::Close, Cause::MaybeWithdrawn) => "it if it was withdrawn",
        (Action::Close, Cause::NeedsApproval) => "it to refuse it; its caller sees the note",
        (Action::Close, Cause::PayloadMismatch) if !is_change && transaction.bound_by().is_none() => {
            "it to leave it there for good (to withdraw it, ACCEPT it first)"
        }
        (Action::Close, _) => "it",
    }
}

/// What to look at, or to mend, before any action.
fn first_step(transaction: &Transaction, cause: Cause) -> Option<&'static str> {
    use Cause::*;
    let is_change = transaction.change_kind().is_some();
    Some(match cause {
        SendsSpent | ReadsSpent | DeadlinePassed | ReadsOnly | ReadBackUnavailable | ResendNeedsApproval
        | Attested | EarlierMayLand | ForgottenChange => return None,
        NeedsApproval => "look at the request",
        MayBeCancelled => "cancel it if it was cancelled; otherwise it goes on once restore mode has ended",
        FirstLookFailed => "mend what keeps the list from being read",
        OtherLedger => {
            "look at the items that the explanation names. If none is this, run it again with `--new-ledger`. If one is, \
             use the ledger that published it, or apply the text that was first published"
        }
        MaybeWithdrawn => "ask its caller whether it was withdrawn",
        CredentialsRefused => "mend the account's secret or rights",
        NotPermitted => "permit the caller again",
        AccountChanged => "give the account's name its earlier id again",
        OthersSecret => {
            "give the account its own secret; if its id is misspelled, close this and correct the id"
        }
        FileUnavailable => "upload the file again as the same caller",
        ProvenanceMissing => "add the profile's provenance, and reload pubtx",
        ContractExpired => {
            "check the provider's docs, renew `checked` under the provider's `provenance`, and reload pubtx"
        }
        ContractChanged | ContractMissing => "restore the earlier config, or look at the provider",
        CredentialScoped => "put the earlier secret back, or look at the provider",
        NoReadBack => "add a read_back to the profile, or check by hand",
        SubjectGone | OthersMarker => "look at the resource, and restore it with its marker",
        _ if is_change => "look at the resource",
        KeyConflict | NameTaken => "see what holds the key or name, and free it",
        Namesake => "find out who made the resource that the explanation names",
        LookAlike | UnmarkedItem => "look at the items that the explanation names",
        BoundIdNotFound => "check the id",
        AccountMismatch => {
            "look at the resource; if the account's id is misspelled, close this and correct the id"
        }
        PayloadMismatch | StateMismatch => "compare expected and observed",
        MultipleMatches => "delete the extra copies",
        _ => "look at the provider",
    })
}

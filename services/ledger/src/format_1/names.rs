//! Format 1 stored a condition or a state by its name in snake case.

use pubtx_machine::{Activity, Cause, Ending, Why};

/// Those that it had, which keep these names here whatever the machine calls them.
const CAUSES: [(&str, Cause); 32] = [
    ("rejected", Cause::Rejected),
    ("sends_spent", Cause::SendsSpent),
    ("reads_spent", Cause::ReadsSpent),
    ("deadline_passed", Cause::DeadlinePassed),
    ("reads_only", Cause::ReadsOnly),
    ("credentials_refused", Cause::CredentialsRefused),
    ("not_permitted", Cause::NotPermitted),
    ("needs_approval", Cause::ResendNeedsApproval),
    ("attested", Cause::Attested),
    ("no_route", Cause::NoRoute),
    ("no_proof", Cause::NoProof),
    ("no_id", Cause::NoId),
    ("no_window", Cause::NoWindow),
    ("may_still_run", Cause::MayStillRun),
    ("credential_changed", Cause::CredentialChanged),
    ("stored_error", Cause::StoredError),
    ("work_failed", Cause::WorkFailed),
    ("cancel_requested", Cause::CancelRequested),
    ("key_conflict", Cause::KeyConflict),
    ("name_taken", Cause::NameTaken),
    ("window_expired", Cause::WindowExpired),
    ("contract_expired", Cause::ContractExpired),
    ("contract_changed", Cause::ContractChanged),
    ("contract_missing", Cause::ContractMissing),
    ("provenance_missing", Cause::ProvenanceMissing),
    ("no_read_back", Cause::NoReadBack),
    ("read_back_unavailable", Cause::ReadBackUnavailable),
    ("account_mismatch", Cause::AccountMismatch),
    ("payload_mismatch", Cause::PayloadMismatch),
    ("state_mismatch", Cause::StateMismatch),
    ("multiple_matches", Cause::MultipleMatches),
    ("already_bound", Cause::AlreadyBound),
];

pub(super) fn cause(name: &str) -> Option<Cause> {
    CAUSES.iter().find(|(known, _)| *known == name).map(|(_, cause)| *cause)
}

pub(super) fn why(name: &str) -> Option<Why> {
    Some(match name {
        "no_effect" => Why::Active(Activity::NoEffect),
        "replay_by_key" => Why::Active(Activity::ReplayByKey),
        "resend_by_name" => Why::Active(Activity::ResendByName),
        "searching" => Why::Active(Activity::Searching),
        "polling" => Why::Active(Activity::Polling),
        "reading_back" => Why::Active(Activity::ReadingBack),
        "auditing" => Why::Active(Activity::Auditing),
        "read_back_passed" => Why::Ended(Ending::ReadBackPassed),
        "cancelled" => Why::Ended(Ending::Cancelled),
        "closed" => Why::Ended(Ending::Closed),
        _ => Why::Held(cause(name)?),
    })
}

/// For states and effects, whose names are those of the wire.
pub(super) fn among<T: Copy>(all: &[T], name_of: fn(T) -> &'static str, name: &str) -> Option<T> {
    all.iter().copied().find(|value| name_of(*value).eq_ignore_ascii_case(name))
}

//! The one place where errors become statuses. docs/errors.md gives each reason's cause and fix.

use std::collections::HashMap;

use pubtx_contract::Invalid;
use pubtx_engine::{Record, SubmitError, Unavailable};
use pubtx_machine::Outcome;
use pubtx_proto::ERROR_DOMAIN;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

macro_rules! reasons {
    ($($variant:ident = $name:literal, $code:ident;)*) => {
        /// The `reason` of a `google.rpc.ErrorInfo`. Names and codes are permanent.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum ErrorReason { $($variant,)* }

        impl ErrorReason {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub fn code(self) -> Code {
                match self { $(Self::$variant => Code::$code,)* }
            }
        }
    };
}

reasons! {
    InvalidField = "INVALID_FIELD", InvalidArgument;
    MalformedCall = "MALFORMED_CALL", InvalidArgument;
    UnknownMethod = "UNKNOWN_METHOD", Unimplemented;
    TokenRefused = "TOKEN_REFUSED", Unauthenticated;
    AccountNotPermitted = "ACCOUNT_NOT_PERMITTED", PermissionDenied;
    OperationNotPermitted = "OPERATION_NOT_PERMITTED", PermissionDenied;
    OperatorRequired = "OPERATOR_REQUIRED", PermissionDenied;
    NotInRole = "NOT_IN_ROLE", PermissionDenied;
    TransactionNotFound = "TRANSACTION_NOT_FOUND", NotFound;
    DuplicateBlocked = "DUPLICATE_BLOCKED", FailedPrecondition;
    ActionNotAllowed = "ACTION_NOT_ALLOWED", FailedPrecondition;
    VersionChanged = "VERSION_CHANGED", Aborted;
    CursorExpired = "CURSOR_EXPIRED", OutOfRange;
    Overloaded = "OVERLOADED", ResourceExhausted;
    LedgerUnavailable = "LEDGER_UNAVAILABLE", Unavailable;
    FilesNotConfigured = "FILES_NOT_CONFIGURED", FailedPrecondition;
    FileStoreFull = "FILE_STORE_FULL", ResourceExhausted;
    FileStoreUnavailable = "FILE_STORE_UNAVAILABLE", Unavailable;
    AccountNotFound = "ACCOUNT_NOT_FOUND", NotFound;
    AccountDiffers = "ACCOUNT_DIFFERS", FailedPrecondition;
    SecretsNotConfigured = "SECRETS_NOT_CONFIGURED", FailedPrecondition;
    QuotaExceeded = "QUOTA_EXCEEDED", ResourceExhausted;
    ShuttingDown = "SHUTTING_DOWN", Unavailable;
    TransactionForgotten = "TRANSACTION_FORGOTTEN", NotFound;
    UnknownResources = "UNKNOWN_RESOURCES", FailedPrecondition;
    LedgerTooYoung = "LEDGER_TOO_YOUNG", FailedPrecondition;
    LedgerFull = "LEDGER_FULL", FailedPrecondition;
    StepDropped = "STEP_DROPPED", FailedPrecondition;
    TimePassed = "TIME_PASSED", FailedPrecondition;
}

impl ErrorReason {
    pub(crate) fn status<const N: usize>(
        self,
        message: impl Into<String>,
        metadata: [(&str, String); N],
    ) -> Status {
        Status::with_error_details(self.code(), message, self.details(metadata))
    }

    fn details<const N: usize>(self, metadata: [(&str, String); N]) -> ErrorDetails {
        let metadata: HashMap<_, _> =
            metadata.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
        ErrorDetails::with_error_info(self.name(), ERROR_DOMAIN, metadata)
    }
}

pub(crate) fn invalid(field: &str, problem: impl Into<String>) -> Status {
    refused(Invalid::new(field, problem))
}

pub(crate) fn refused(invalid: Invalid) -> Status {
    let (reason, message) =
        (ErrorReason::InvalidField, format!("{} {}", invalid.subject().escape_debug(), invalid.problem));
    let mut metadata = HashMap::from([("field".to_owned(), invalid.field.clone())]);
    metadata.extend(invalid.refused_field.map(|pointer| ("refused_field".to_owned(), pointer)));
    let mut details = ErrorDetails::with_error_info(reason.name(), ERROR_DOMAIN, metadata);
    details.add_bad_request_violation(invalid.field, invalid.problem);
    Status::with_error_details(reason.code(), message, details)
}

pub(crate) fn too_large() -> Status {
    invalid(
        "payload",
        "is larger than 1 MiB, a batch is larger than 32 MiB or has over 300,000 entries, or another field is far past its limit",
    )
}

/// `list` is a batch's `requests` or a plan's `steps`.
pub(crate) fn too_many_steps(list: &str) -> Status {
    let advice = if list == "steps" { "; name the rest in other_steps" } else { "" };
    invalid(list, format!("must have 1 to {} entries{advice}", pubtx_proto::MAX_BATCH_REQUESTS))
}

/// Turns one request's error into the batch's, by putting `requests[N]` before its field and message. The
/// metadata keep the place and the message apart.
pub(crate) fn of_member(place: usize, status: &Status) -> Status {
    let (member, Some(mut info)) = (format!("requests[{place}]"), status.get_details_error_info()) else {
        return status.clone();
    };
    let (field, separator) =
        info.metadata.get("field").map_or((member.clone(), ": "), |field| (format!("{member}.{field}"), "."));
    info.metadata.insert("field".into(), field.clone());
    info.metadata.insert("request".into(), place.to_string());
    info.metadata.insert("cause".into(), status.message().to_owned());
    let mut details = ErrorDetails::with_error_info(info.reason, info.domain, info.metadata);
    for violation in status.get_details_bad_request().into_iter().flat_map(|request| request.field_violations)
    {
        details.add_bad_request_violation(&field, violation.description);
    }
    Status::with_error_details(status.code(), format!("{member}{separator}{}", status.message()), details)
}

/// `deed` is what the caller may not do to the account: "use" or "manage".
pub(crate) fn not_permitted(caller: &str, deed: &str, provider: &str, account: &str) -> Status {
    let message = format!("the caller {caller:?} may not {deed} the account {account:?} of {provider:?}");
    ErrorReason::AccountNotPermitted
        .status(message, [("provider", provider.to_owned()), ("target_account", account.to_owned())])
}

pub(crate) fn not_found() -> Status {
    ErrorReason::TransactionNotFound.status("there is no such transaction, or it is another caller's", [])
}

pub(crate) fn forgotten(id: &str) -> Status {
    let message = format!(
        "the ledger has no {id:?} of this caller's. If it had, it has lost commits or was replaced, and the intent may be \
         published all the same; repeat it only while restore mode is on"
    );
    ErrorReason::TransactionForgotten.status(message, [("publish_transaction_id", id.to_owned())])
}

/// The cause goes to the log alone, since it can name hosts and files.
pub(crate) fn unavailable(error: Unavailable) -> Status {
    tracing::debug!(%error, "refusing a call");
    ErrorReason::LedgerUnavailable
        .status("the ledger is unavailable, and this call may or may not be recorded; repeat it", [])
}

pub(crate) fn overloaded() -> Status {
    ErrorReason::Overloaded
        .status("the server has too many calls under way; nothing was recorded, so back off and repeat", [])
}

pub(crate) fn shutting_down() -> Status {
    ErrorReason::ShuttingDown.status("this replica is shutting down; repeat the call", [])
}

pub(crate) fn not_submitted(error: SubmitError) -> Status {
    match error {
        SubmitError::Invalid(invalid) => refused(invalid),
        SubmitError::Unavailable(error) => unavailable(error),
        SubmitError::Draining => shutting_down(),
SubmitError::Overtaken => ErrorReason::VersionChanged.status(format!("{error}; repeat the call"), []),
SubmitError::Unrecognisable => ErrorReason::LedgerTooYoung.status(
"CI is set and the ledger is a new local file, so a rerun on an empty disk could publish this again. Nothing \
             was sent. Keep the ledger in the repository: under [ledger] set url = \"git:origin\", and under [secrets] set \
             keys = [{ env = \"PUBTX_KEY\" }], with a key from `openssl rand -base64 32`. Or pass --new-ledger, if this \
             disk is kept and no other ledger has published these intents", []),
SubmitError::Full => ErrorReason::LedgerFull.status(
"a ledger in git or in a bucket takes no new intent past 32 MiB; set ledger.retention, or move to PostgreSQL", []),
        SubmitError::Differs { ref first, ref fields } => duplicate_blocked(&error, first, fields),
    }
}

/// A new intent id is advised only together with what has become of the first.
fn duplicate_blocked(error: &SubmitError, first: &Record, fields: &[&str]) -> Status {
    let transaction = &first.transaction;
    let fate = match transaction.outcome() {
        Outcome::Published if fields.contains(&"files") => {
            "is published with other files, which no amendment can replace; give it the same bytes, or withdraw it \
             and use a new intent id"
        }
        Outcome::Published => "is published, so a new intent id would publish a second one; amend it instead",
        Outcome::Working => "is under way, so a new intent id could publish a second one; cancel it first",
        Outcome::Held => "is held and may still publish, so a new intent id could publish a second one",
        Outcome::Unconfirmed => {
            "may have been published, so look at the provider before you use a new intent id"
        }
        Outcome::NotPublished => "has ended with nothing published, so a new intent id may take its place",
        Outcome::Withdrawn => "was published and then withdrawn; a new intent id would publish it again",
    };
    let outputs = transaction.outputs().map(|(name, json)| (name.clone(), super::view::output(json)));
    let metadata = [
        ("publish_transaction_id", first.id.to_string()),
        ("fields", fields.join(",")),
        ("outcome", transaction.outcome().name().to_owned()),
        ("provider_resource_id", transaction.resource_id().unwrap_or_default().to_owned()),
        ("outputs", serde_json::Value::from_iter(outputs).to_string()),
    ];
    ErrorReason::DuplicateBlocked.status(format!("{error}. That one, {}, {fate}", first.id), metadata)
}

/// For an action from a page or a preview that is out of date.
pub(crate) fn version_changed(what: &str, version: i64) -> Status {
    let message = format!("{what} has changed since you looked, so nothing was done; look at it again");
    ErrorReason::VersionChanged.status(message, [("version", version.to_string())])
}

pub(crate) fn malformed(problem: impl std::fmt::Display) -> Status {
    ErrorReason::MalformedCall.status(format!("the request {problem}"), [])
}

/// The `reason` and the `metadata` of a status's ErrorInfo. Both are empty if it has none.
pub(crate) fn info_of(status: &Status) -> (String, HashMap<String, String>) {
    status.get_details_error_info().map(|info| (info.reason, info.metadata)).unwrap_or_default()
}

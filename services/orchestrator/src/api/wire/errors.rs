//! The one place where errors become statuses. The reasons' doc comments become docs/reference/errors.md.

use std::collections::HashMap;

use pubtx_contract::Invalid;
use pubtx_engine::{Record, SubmitError, Unavailable};
use pubtx_machine::Outcome;
use pubtx_proto::ERROR_DOMAIN;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

macro_rules! reasons {
    ($($(#[doc = $doc:literal])+ $variant:ident = $name:literal, $code:ident;)*) => {
        /// The `reason` of a `google.rpc.ErrorInfo`. Names and codes are permanent.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum ErrorReason { $($(#[doc = $doc])+ $variant,)* }

        impl ErrorReason {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub fn code(self) -> Code {
                match self { $(Self::$variant => Code::$code,)* }
            }

            /// The lines of its doc comment.
            pub fn description(self) -> &'static [&'static str] {
                match self { $(Self::$variant => &[$($doc),+],)* }
            }
        }
    };
}

reasons! {
    /// A field is missing, is past its limit, or does not fit the profile. Or it names something that is
    /// unknown or not allowed, such as an account, a prerequisite, a file or a cursor.
    ///
    /// Fix: Correct that field. The intent id is still free.
    ///
    /// Metadata: `field` names it, and `refused_field` is the pointer of a payload field that the operation
    /// never takes. The status also carries a `google.rpc.BadRequest`.
    InvalidField = "INVALID_FIELD", InvalidArgument;
    /// The request is not that method's message, or has an unknown field.
    ///
    /// Fix: Upgrade the server, or generate the client from its `proto/`. Check any proxy.
    MalformedCall = "MALFORMED_CALL", InvalidArgument;
    /// There is no such method, or the request is compressed.
    ///
    /// Fix: Upgrade the server, or turn compression off.
    UnknownMethod = "UNKNOWN_METHOD", Unimplemented;
    /// The token is missing, is no caller's, or is shared by two callers. An open stream ends with this when
    /// its caller loses the token, its role or an entry of `manages`.
    ///
    /// Fix: Send `authorization: Bearer TOKEN`. For a command, set `PUBTX_TOKEN` or pass `--token-file`.
    TokenRefused = "TOKEN_REFUSED", Unauthenticated;
    /// The caller's `accounts` lack this account, its `manages` lacks the provider, or the stored account is
    /// another caller's.
    ///
    /// Fix: Check the spelling, or add the right to the caller's config and reload.
    ///
    /// Metadata: `provider` and `target_account` name the account.
    AccountNotPermitted = "ACCOUNT_NOT_PERMITTED", PermissionDenied;
    /// The caller's `operations` lack this operation, or a param's value.
    ///
    /// Fix: Call `ListOperations` to see what is allowed, or add the right and reload.
    ///
    /// Metadata: `field` is `operation` or `params.NAME`.
    OperationNotPermitted = "OPERATION_NOT_PERMITTED", PermissionDenied;
    /// `OperatorService` is for operators.
    ///
    /// Fix: Use a caller with `operator = true`.
    OperatorRequired = "OPERATOR_REQUIRED", PermissionDenied;
    /// The operator is read-only, does not oversee that provider or all of them, or may not see payloads.
    /// Nothing was done.
    ///
    /// Fix: Ask another operator, or change the role and reload.
    NotInRole = "NOT_IN_ROLE", PermissionDenied;
    /// The transaction does not exist, is another caller's, or is beyond the operator's providers. In the
    /// API, an intent id finds only the caller's own.
    ///
    /// Fix: Check the id and the token.
    TransactionNotFound = "TRANSACTION_NOT_FOUND", NotFound;
    /// The intent id was first used for a different request. The state of the same name is another matter: it
    /// is about a key or name at the provider.
    ///
    /// Fix: For a retry, send the same request, and look for a timestamp or a random value in the payload.
    /// Otherwise go by the first one's `outcome`: amend what is published, and replace only what is not.
    ///
    /// Metadata: `fields` lists those that differ, separated by commas. `publish_transaction_id`, `outcome`,
    /// `provider_resource_id` and `outputs` (as JSON) are the first transaction's.
    DuplicateBlocked = "DUPLICATE_BLOCKED", FailedPrecondition;
    /// The action does not fit the transaction. For example, it is not held, an attempt could still land, the
    /// resource is another transaction's, or the approver submitted it.
    ///
    /// Fix: Choose an allowed action, or wait as the message says.
    ///
    /// Metadata: `state` is the transaction's, and `allowed_actions` lists what can be done.
    ActionNotAllowed = "ACTION_NOT_ALLOWED", FailedPrecondition;
    /// The transaction, the publication or the provider's pauses are not at `expected_version`, or kept
    /// changing. Nothing was done. The first step that waits for a transaction raises its version too.
    ///
    /// Fix: Read it and decide again.
    ///
    /// Metadata: `version` is the current one.
    VersionChanged = "VERSION_CHANGED", Aborted;
    /// Retention has dropped outcomes after this `WatchOutcomes` cursor, or the ledger has lost commits.
    ///
    /// Fix: Watch again with `from_start`, and list what you missed.
    CursorExpired = "CURSOR_EXPIRED", OutOfRange;
    /// The replica has `server.max_calls` calls or streams under way, 32 uploads, or 128 MiB of requests that
    /// are not yet in the ledger. Where several callers publish, each may have three quarters of the calls
    /// and half of the bytes. Operators have 64 calls besides. An abandoned `Publish` counts until it is
    /// recorded. A request is also refused if its body takes over 30 s, and 1 s more for each 64 KiB. Nothing
    /// was recorded.
    ///
    /// Fix: Back off and repeat. If it lasts, shorten `wait`, raise `max_calls` or add replicas.
    Overloaded = "OVERLOADED", ResourceExhausted;
    /// The ledger is down, full or locked, or this transaction's row is damaged. The call may or may not be
    /// recorded.
    ///
    /// Fix: Back off and repeat.
    LedgerUnavailable = "LEDGER_UNAVAILABLE", Unavailable;
    /// The server has no file store, as by default with PostgreSQL.
    ///
    /// Fix: Set `files.url` on every replica, and reload.
    FilesNotConfigured = "FILES_NOT_CONFIGURED", FailedPrecondition;
    /// The file store's disk or quota is full. Nothing was stored.
    ///
    /// Fix: Free some space or shorten `files.keep_unused`, and upload again.
    FileStoreFull = "FILE_STORE_FULL", ResourceExhausted;
    /// The upload was not stored. Or the file of a `DownloadFile` is missing, damaged or out of reach.
    ///
    /// Fix: Back off and repeat.
    FileStoreUnavailable = "FILE_STORE_UNAVAILABLE", Unavailable;
    /// No stored account has that name, or `GetAccount` named another caller's.
    ///
    /// Fix: Check the name and the token. After a repeated `DeleteAccount`, this means that it is gone.
    AccountNotFound = "ACCOUNT_NOT_FOUND", NotFound;
    /// `PutAccount` gave another `id` or `base_url` than the account has. Nothing was changed.
    ///
    /// Fix: The user may be someone else. Use another name, or delete the account first.
    ///
    /// Metadata: `field` is `id` or `base_url`.
    AccountDiffers = "ACCOUNT_DIFFERS", FailedPrecondition;
    /// The server has no key to encrypt secrets with.
    ///
    /// Fix: Set `secrets.keys` on every replica, and reload.
    SecretsNotConfigured = "SECRETS_NOT_CONFIGURED", FailedPrecondition;
    /// The call would pass the caller's quota. Nothing was recorded.
    ///
    /// Fix: Let transactions end or unused files expire, resolve what is held, or raise the quota.
    ///
    /// Metadata: `quota` is `unfinished` or `stored_bytes`.
    QuotaExceeded = "QUOTA_EXCEEDED", ResourceExhausted;
    /// The replica is stopping. Open streams end with this too.
    ///
    /// Fix: Repeat the call on any replica. Resume `WatchOutcomes` from its last cursor.
    ShuttingDown = "SHUTTING_DOWN", Unavailable;
    /// The ledger lacks an id that `WaitTransactions` names, as after lost commits or a replaced ledger.
    ///
    /// Fix: The intent may be published, so repeat it only while restore mode is on.
    ///
    /// Metadata: `publish_transaction_id` is the id.
    TransactionForgotten = "TRANSACTION_FORGOTTEN", NotFound;
    /// `EndRestoreMode` found resources that the ledger does not know, or could not read a list.
    ///
    /// Fix: Have callers repeat what `ListUnknownResources` names, or set `despite_unknown_resources`.
    UnknownResources = "UNKNOWN_RESOURCES", FailedPrecondition;
    /// `CI` is set and the ledger is a new local file, so a rerun could publish again. Or a new ledger has not
    /// found a step that is to be withdrawn.
    ///
    /// Fix: Keep the ledger in git or a bucket, or pass `--new-ledger`.
    LedgerTooYoung = "LEDGER_TOO_YOUNG", FailedPrecondition;
    /// A ledger in git or a bucket has reached 32 MiB.
    ///
    /// Fix: Set `ledger.retention`, or move the ledger to PostgreSQL.
    LedgerFull = "LEDGER_FULL", FailedPrecondition;
    /// An unsent step is gone from the plan, or an intent outside the plan waits for a step that is to be
    /// replaced.
    ///
    /// Fix: Set `prune` to cancel it. `keep` lets a step that is gone from the plan go out. One that waits for a step
    /// which was withdrawn or found gone has to wait for another.
    StepDropped = "STEP_DROPPED", FailedPrecondition;
    /// A step's new time is over a day past.
    ///
    /// Fix: Correct the time, or set `allow_past` to send at once.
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

/// `list` is a field such as a batch's `requests` or a plan's `steps`.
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
             disk is kept and no other ledger has published these intents",
            [],
        ),
        SubmitError::Full => ErrorReason::LedgerFull.status(
            "a ledger in git or in a bucket takes no new intent past 32 MiB; set ledger.retention, or move to \
             PostgreSQL",
            [],
        ),
        SubmitError::Differs { ref first, ref fields } => duplicate_blocked(&error, first, fields),
    }
}

/// A new intent id is advised only together with what has become of the first.
fn duplicate_blocked(error: &SubmitError, first: &Record, fields: &[&str]) -> Status {
    let transaction = &first.transaction;
    let fate = match first.outcome() {
        _ if transaction.change_kind().is_some() => "is a change, so give this one an intent id of its own",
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
        ("outcome", first.outcome().name().to_owned()),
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

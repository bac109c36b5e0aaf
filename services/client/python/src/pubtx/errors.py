"""One exception for each reason in docs/reference/errors.md, named after it."""

from collections.abc import Mapping
from typing import Any

import grpc
from google.rpc import error_details_pb2, status_pb2  # type: ignore[import-untyped]

from pubtx.v1 import transaction_pb2 as tx
from pubtx.v1.publish_pb2 import ApplyPlanResponse


class PubtxError(Exception):
    """A call failed. It is always safe to repeat it under the same intent id."""

    def __init__(
        self,
        message: str,
        code: grpc.StatusCode = grpc.StatusCode.UNKNOWN,
        reason: str = "",
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        vars(self).update(metadata or {})
        self.code, self.reason, self.metadata = code, reason, dict(metadata or {})


class InvalidField(PubtxError):
    field: str


class AccountNotPermitted(PubtxError):
    provider: str
    target_account: str


class OperationNotPermitted(PubtxError):
    field: str


class DuplicateBlocked(PubtxError):
    publish_transaction_id: str
    fields: str
    outcome: str
    provider_resource_id: str
    outputs: str  # a JSON object


class ActionNotAllowed(PubtxError):
    state: str
    allowed_actions: str


class VersionChanged(PubtxError):
    version: str


class AccountDiffers(PubtxError):
    field: str


class TransactionForgotten(PubtxError):
    """The ledger has lost it. Repeat its intent only while restore mode is on."""

    publish_transaction_id: str


class QuotaExceeded(PubtxError):
    quota: str


# fmt: off
class MalformedCall(PubtxError): ...
class UnknownMethod(PubtxError): ...
class TokenRefused(PubtxError): ...
class OperatorRequired(PubtxError): ...
class NotInRole(PubtxError): ...
class TransactionNotFound(PubtxError): ...
class CursorExpired(PubtxError): ...
class Overloaded(PubtxError): ...
class LedgerUnavailable(PubtxError): ...
class ShuttingDown(PubtxError): ...
class FilesNotConfigured(PubtxError): ...
class FileStoreFull(PubtxError): ...
class FileStoreUnavailable(PubtxError): ...
class AccountNotFound(PubtxError): ...
class SecretsNotConfigured(PubtxError): ...
class UnknownResources(PubtxError): ...
class LedgerTooYoung(PubtxError): ...
class LedgerFull(PubtxError): ...
# fmt: on


_BY_NAME = {kind.__name__: kind for kind in PubtxError.__subclasses__()}


class OutcomeError(PubtxError):
    """From `ensure_published`: the intent is recorded, and its outcome is not "published"."""

    exit_code = 7  # as `pubtx publish` has it

    def __init__(self, transaction: tx.Transaction) -> None:
        super().__init__(f"{transaction.summary} {transaction.next_step}", grpc.StatusCode.OK)
        self.transaction = transaction


class Working(OutcomeError):
    """It is still under way, or scheduled."""

    exit_code = 5


class Held(OutcomeError):
    """It waits for an operator, and may still publish."""

    exit_code = 3


class NotPublished(OutcomeError):
    """It has ended with no effect. Only now may another intent take its place."""

    exit_code = 4


class Unconfirmed(OutcomeError):
    """It has ended, and may have been published; or an audit has disproved it."""


class Withdrawn(OutcomeError):
    """It was published, and pubtx has since taken it down."""


def from_outcome(transaction: tx.Transaction) -> OutcomeError:
    kinds = {
        tx.OUTCOME_WORKING: Working,
        tx.OUTCOME_HELD: Held,
        tx.OUTCOME_NOT_PUBLISHED: NotPublished,
        tx.OUTCOME_WITHDRAWN: Withdrawn,
    }
    return kinds.get(transaction.outcome, Unconfirmed)(transaction)


class PlanStopped(PubtxError):
    """From `apply_plan`: nothing was changed. `problems` has each step that stops it, by name."""

    def __init__(self, answer: ApplyPlanResponse) -> None:
        steps = [*answer.steps, *answer.dropped_steps]
        self.answer = answer
        self.problems = {one.step: one.problem for one in steps if one.HasField("problem")}
        lines = [f"{step}: {problem.message}" for step, problem in self.problems.items()]
        super().__init__("\n".join(["the plan was not applied", *lines]), grpc.StatusCode.OK)


class NoAnswer(PubtxError):
    """The network, a proxy or a deadline ended the call. It may be recorded."""


_NETWORK_CODES = {
    "UNAVAILABLE",
    "RESOURCE_EXHAUSTED",
    "DEADLINE_EXCEEDED",
    "CANCELLED",
    "UNKNOWN",
    "INTERNAL",
}


def from_rpc_error(error: grpc.RpcError) -> PubtxError:
    """The exception for an error of a generated stub."""
    code, message, info = error.code(), error.details() or "", _error_info(error)
    kind = _BY_NAME.get(info.reason.title().replace("_", ""), PubtxError)
    if not info.reason and code.name in _NETWORK_CODES:
        kind, message = NoAnswer, f"no answer from pubtx ({message}); the call may be recorded, so repeat it"
    return kind(message, code, info.reason, info.metadata)


def _error_info(error: grpc.RpcError) -> error_details_pb2.ErrorInfo:
    trailers: Any = error.trailing_metadata()  # pairs, which types-grpcio does not know
    for key, value in trailers or ():
        if key == "grpc-status-details-bin":
            for detail in status_pb2.Status.FromString(value).details:
                if detail.Unpack(info := error_details_pb2.ErrorInfo()) and info.domain == "pubtx":
                    return info
    return error_details_pb2.ErrorInfo()

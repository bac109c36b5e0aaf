"""What a caller passes as a request, and the message that is sent for it."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, TypeAlias, TypedDict

from pubtx.v1.publish_pb2 import PlanStep, PublishRequest
from pubtx.v1.transaction_pb2 import ExecutionBudget, File, Input


class Request(TypedDict, total=False):
    """A `PublishRequest` as a dict. A `payload` that is a string is JSON text."""

    publish_intent_id: str
    provider: str
    target_account: str
    operation: str
    params: Mapping[str, str]
    payload: dict[str, Any] | list[Any] | str
    after: Sequence[str]
    inputs: Sequence[Input]
    files: Mapping[str, File]
    amends: str
    withdraws: str
    approval_ref: str
    labels: Mapping[str, str]
    execution_budget: ExecutionBudget
    send_after_time: datetime
    send_before_time: datetime


AnyRequest: TypeAlias = PublishRequest | Request


def message_of(request: AnyRequest) -> PublishRequest:
    """A copy, without `wait` and `patience`."""
    if isinstance(request, PublishRequest):
        message = PublishRequest()
        message.CopyFrom(request)
    else:
        fields: dict[str, Any] = dict(request)
        if not isinstance(payload := fields.get("payload"), str | None):
            fields["payload"] = json.dumps(
                payload, ensure_ascii=False, allow_nan=False, separators=(",", ":")
            )
        message = PublishRequest(**fields)
    if message.validate_only:
        raise ValueError("validate_only gives no transaction; use the generated stub for it")
    message.ClearField("wait")
    message.ClearField("patience")
    return message


def step_of(step: AnyRequest | PlanStep) -> PlanStep:
    return step if isinstance(step, PlanStep) else PlanStep(request=message_of(step))

"""The Python package against a stand-in for the server: one that is overloaded or failing."""

import hashlib
import io
import os
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import grpc
import pytest
from conftest import PROJECT
from google.rpc import error_details_pb2, status_pb2
from pubtx import Client, PubtxError, errors
from pubtx.v1 import publish_pb2 as pb
from pubtx.v1 import transaction_pb2 as tx
from python_client import MIB, post

Code = grpc.StatusCode


@pytest.fixture
def stand_in():
    """A client of a server with just the given methods, for answers that the real one gives only in trouble."""
    with ExitStack() as stack:

        def stand_in(**methods):
            wrap = {"UploadFile": grpc.stream_unary_rpc_method_handler}
            handlers = {
                name: wrap.get(name, grpc.unary_unary_rpc_method_handler)(
                    method,
                    getattr(pb, f"{name}Request").FromString,
                    lambda answer: answer.SerializeToString(),
                )
                for name, method in methods.items()
            }
            service = grpc.method_handlers_generic_handler("pubtx.v1.PublishService", handlers)
            server = grpc.server(ThreadPoolExecutor(2), [service])
            port = server.add_insecure_port("127.0.0.1:0")
            server.start()
            stack.callback(server.stop, None)
            return stack.enter_context(Client(f"127.0.0.1:{port}"))

        yield stand_in


def refuse(context, code, reason):
    status = status_pb2.Status(code=code.value[0], message="refused")
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=reason, domain="pubtx"))
    context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
    context.abort(code, "refused")


@pytest.mark.parametrize(
    ("outcome", "kind", "code"),
    [
        (tx.OUTCOME_WORKING, errors.Working, 5),
        (tx.OUTCOME_HELD, errors.Held, 3),
        (tx.OUTCOME_NOT_PUBLISHED, errors.NotPublished, 4),
        (tx.OUTCOME_UNCONFIRMED, errors.Unconfirmed, 7),
        (tx.OUTCOME_WITHDRAWN, errors.Withdrawn, 7),
        (99, errors.Unconfirmed, 7),
    ],
)
def test_ensure_published_returns_only_what_is_published(stand_in, outcome, kind, code):
    answers = [tx.Transaction(outcome=outcome), tx.Transaction(outcome=tx.OUTCOME_PUBLISHED)]
    client = stand_in(Publish=lambda *_: pb.PublishResponse(transaction=answers.pop(), at_rest=True))
    assert client.ensure_published(post("a")).outcome == tx.OUTCOME_PUBLISHED
    with pytest.raises(kind) as raised:
        client.ensure_published(post("b"))
    assert (raised.value.transaction.outcome, raised.value.exit_code) == (outcome, code)


def test_publish_repeats_through_overload_and_takes_a_large_answer(stand_in):
    refusals = [(Code.RESOURCE_EXHAUSTED, "OVERLOADED"), (Code.UNAVAILABLE, "SHUTTING_DOWN")]
    final = tx.Transaction(phase=tx.PHASE_FINAL, explanation="x" * 60 * MIB)

    def publish(_, context):
        return (
            refuse(context, *refusals.pop())
            if refusals
            else pb.PublishResponse(transaction=final, at_rest=True)
        )

    assert len(stand_in(Publish=publish).publish(post("a")).explanation) == 60 * MIB


def test_a_recorded_intent_outlives_a_refused_repeat(stand_in):
    active = tx.Transaction(phase=tx.PHASE_ACTIVE)
    answers = [pb.PublishResponse(transaction=active)]

    def publish(_, context):
        return answers.pop() if answers else refuse(context, Code.UNAUTHENTICATED, "TOKEN_REFUSED")

    assert stand_in(Publish=publish).publish(post("a")) == active


def test_a_repeated_upload_starts_where_the_first_did(stand_in):
    attempts, content = [], os.urandom(3 * MIB)

    def upload(messages, context):
        attempts.append([next(messages)])
        if len(attempts) == 1:
            refuse(context, Code.UNAVAILABLE, "FILE_STORE_UNAVAILABLE")
        attempts[-1].extend(messages)
        return pb.UploadFileResponse()

    stream = io.BytesIO(b"skipped" + content)
    stream.seek(len("skipped"))
    stand_in(UploadFile=upload).upload(stream)
    _, sent = attempts
    assert b"".join(message.chunk for message in sent) == content
    assert max(len(message.chunk) for message in sent) == MIB
    assert sent[-1].digest == f"sha256:{hashlib.sha256(content).hexdigest()}"


@pytest.mark.parametrize(
    ("code", "reason", "seekable", "kind"),
    [
        (Code.RESOURCE_EXHAUSTED, "FILE_STORE_FULL", True, errors.FileStoreFull),
        (Code.RESOURCE_EXHAUSTED, "QUOTA_EXCEEDED", True, errors.QuotaExceeded),
        (Code.FAILED_PRECONDITION, "FILES_NOT_CONFIGURED", True, errors.FilesNotConfigured),
        (Code.UNAVAILABLE, "FILE_STORE_UNAVAILABLE", False, errors.FileStoreUnavailable),
        (Code.INTERNAL, "NEW_REASON", True, PubtxError),
    ],
)
def test_uploads_that_are_not_repeated(stand_in, code, reason, seekable, kind):
    calls = []

    def upload(_, context):
        calls.append(context)
        refuse(context, code, reason)

    stream = io.BytesIO(b"content")
    stream.seekable = lambda: seekable
    with pytest.raises(PubtxError) as refused:
        stand_in(UploadFile=upload).upload(stream)
    assert (type(refused.value), refused.value.reason, len(calls)) == (kind, reason, 1)


def test_a_failed_read_is_raised_as_it_is(stand_in):
    class Broken(io.BytesIO):
        def read(self, _):
            raise OSError("bad disk")

    client = stand_in(UploadFile=lambda messages, _: pb.UploadFileResponse(size=len(list(messages))))
    with pytest.raises(OSError, match="bad disk"):
        client.upload(Broken())


def test_every_documented_reason_has_a_class(stand_in):
    page = (PROJECT / "docs/reference/errors.md").read_text()
    reasons = re.findall(r"^\| `([A-Z_]+)` \| `([A-Z_]+)` \|", page, re.MULTILINE)
    assert len(reasons) >= 14

    def get(request, context):
        refuse(context, Code[dict(reasons)[request.publish_intent_id]], request.publish_intent_id)

    client = stand_in(GetTransaction=get)
    for reason, _ in reasons:
        with pytest.raises(getattr(errors, reason.title().replace("_", ""))):
            client.get(intent_id=reason, patience=0)

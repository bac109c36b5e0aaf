"""The Python package, as pip installed it."""

import base64
import hashlib
import io
import json
import os
import re
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import urlopen

import grpc
import pytest
from conftest import PROJECT, free_port, run
from google.rpc import error_details_pb2, status_pb2
from pubtx import Account, Client, File, PublishRequest, PubtxError, PutAccountRequest, errors, input_from
from pubtx.v1 import publish_pb2 as pb
from pubtx.v1 import transaction_pb2 as tx

Code = grpc.StatusCode
MIB = 1 << 20
ASSETS = """
provenance = { source = "this test", checked = "2020-01-01", valid_for = "100years" }

[operations.asset.create]
method = "POST"
path = "/assets?name={file.content.name}"
encoding = "raw"
files = ["content"]
timeout = "10s"
id = "/id"

[operations.asset.read_back]
path = "/assets/{id}"
account = "/author"
files.content = { sha256 = "/sha256" }
"""


def post(intent_id, text="Hello", **fields):
    usual = {
        "provider": "listed",
        "target_account": "alice",
        "operation": "post",
        "params": {"board": "news"},
    }
    return PublishRequest(publish_intent_id=intent_id, payload=json.dumps({"text": text}), **usual | fields)


def texts(mock):
    return [each["text"] for each in json.load(urlopen(f"{mock}/_mock/posts?board=news"))["posts"]]


def script(mock, *creates):
    run("curl", "-fX", "PUT", f"{mock}/_mock/boards/news", "-d", json.dumps({"creates": creates}))


def from_now(seconds):
    return datetime.now(UTC) + timedelta(seconds=seconds)


@pytest.fixture
def client(mock, serve):
    with Client(serve()["grpc"]) as client:
        yield client


@pytest.fixture
def assets(mock, tmp_path):
    """Adds a provider that takes files, and returns what it holds. Name it before `client`."""
    held = []

    class Provider(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            held.append((self.path, self.headers["content-type"], body))
            self.answer(len(held))

        def do_GET(self):
            self.answer(int(self.path.split("/")[-1]))

        def answer(self, number):
            digest = hashlib.sha256(held[number - 1][2]).hexdigest()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"id": number, "author": "alice", "sha256": digest}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        (tmp_path / "assets.toml").write_text(ASSETS)
        with (tmp_path / "pubtx.toml").open("a") as config:
            config.write("[providers.assets]\nprofile = 'assets.toml'\naccounts.alice.id = 'alice'\n")
            config.write(f"base_url = 'http://127.0.0.1:{server.server_port}'\n")
        threading.Thread(target=server.serve_forever).start()
        yield held
        server.shutdown()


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


def test_a_lost_response_and_a_repeat_leave_one_post(mock, client):
    script(mock, "lose_response")
    first, second = client.publish(post("a")), client.publish(post("a"))
    assert first.state == tx.STATE_VERIFIED
    assert first == second == client.get(first.publish_transaction_id) == client.get(intent_id="a")
    assert (
        client.cancel(first.publish_transaction_id).outcome == pb.CancelTransactionResponse.OUTCOME_TOO_LATE
    )
    assert texts(mock) == ["Hello"]


def test_patience_ends_with_the_active_transaction(mock, client):
    script(mock, {"status": {"status": 429, "retry_after": 600}})
    assert client.publish(post("a"), patience=0.5).phase == tx.PHASE_ACTIVE
    assert texts(mock) == []


def test_publish_outlasts_a_server_that_is_not_up_yet(mock, start):
    address = f"127.0.0.1:{free_port()}"
    with Client(address) as client, ThreadPoolExecutor() as pool:
        with pytest.raises(errors.NoAnswer):
            client.publish(post("a"), patience=0.2)
        publishing = pool.submit(client.publish, post("a"))
        start("pubtx", "serve", "--listen", address)
        assert publishing.result().state == tx.STATE_VERIFIED
    assert texts(mock) == ["Hello"]


def test_refusals_carry_their_metadata(mock, client):
    first = client.publish(post("a"))
    with pytest.raises(errors.DuplicateBlocked) as blocked:
        client.publish(post("a", "Bye"))
    assert blocked.value.publish_transaction_id == first.publish_transaction_id
    assert (blocked.value.fields, blocked.value.code) == ("payload", Code.FAILED_PRECONDITION)
    with pytest.raises(errors.InvalidField) as invalid:
        client.publish(post("b", operation="poem"))
    assert invalid.value.field == "operation"
    with pytest.raises(errors.TransactionNotFound):
        client.get(intent_id="b")
    with pytest.raises(ValueError, match="validate_only"):
        client.publish(post("c", validate_only=True))
    assert texts(mock) == ["Hello"]


def test_tls_and_tokens(mock, serve, tmp_path):
    run(
        *["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "key", "-out", "cert"],
        *["-subj", "/CN=pubtx", "-addext", "subjectAltName=IP:127.0.0.1"],
        cwd=tmp_path,
    )
    config = tmp_path / "pubtx.toml"
    config.write_text(
        f"server.tls = {{ cert_file = 'cert', key_file = 'key' }}\n{config.read_text()}"
        "[callers.team]\ntoken.env = 'TOKEN'\naccounts = ['*/*']\n"
    )
    address, ca = serve(TOKEN="team")["grpc"], tmp_path / "cert"
    with Client(address, "team\n", ca) as client:
        client.publish(post("a"))
    with Client(f"https://{address}", "other", ca) as client, pytest.raises(errors.TokenRefused):
        client.publish(post("b"))
    with Client(f"https://{address}", "team") as client, pytest.raises(errors.NoAnswer):
        client.publish(post("c"), patience=0)
    with pytest.raises(ValueError, match="without TLS"):
        Client(f"http://{address}", "team", ca)
    assert texts(mock) == ["Hello"]


@pytest.fixture
def product(mock, tmp_path):
    """Adds a key, and a caller with the token "product" that may put accounts."""
    (tmp_path / "sealing.key").write_bytes(base64.b64encode(os.urandom(32)))
    (tmp_path / "product.token").write_text("product")
    with (tmp_path / "pubtx.toml").open("a") as config:
        config.write("[secrets]\nkeys = [{ file = 'sealing.key' }]\n")
        config.write("[callers.product]\ntoken.file = 'product.token'\nmanages = ['listed']\n")
        config.write("quota.unfinished = 2\n")


def account(name, secret, **fields):
    return PutAccountRequest(
        provider="listed", target_account=name, secret=secret, **{"id": "alice"} | fields
    )


def test_a_stored_account_is_refused_and_reconnects(mock, product, serve, tmp_path):
    request = post("a", target_account="user-1")
    with Client(serve()["grpc"], "product") as client:
        for name in ["user-1", "user-2"]:
            assert client.put_account(account(name, "wrong")).health == Account.HEALTH_OK
        assert client.publish(request).reason == tx.REASON_CREDENTIALS_REFUSED
        refused = next(client.watch_accounts("listed"))
        assert refused == client.get_account("listed", "user-1")
        assert list(client.list_accounts("listed", needs_credential=True)) == [refused]

        secret = (tmp_path / "alice.secret").read_text()
        with pytest.raises(errors.AccountDiffers) as differs:
            client.put_account(account("user-1", secret, id="bob"))
        assert differs.value.field == "id"
        client.put_account(account("user-1", secret, resume_held=True))
        assert client.publish(request).state == tx.STATE_VERIFIED

        for _ in range(2):
            client.delete_account("listed", "user-1")
        with pytest.raises(errors.AccountNotFound):
            client.get_account("listed", "user-1")
        assert [each.target_account for each in client.list_accounts("listed")] == ["user-2"]
    assert texts(mock) == ["Hello"]


def test_a_watch_of_accounts_outlasts_a_restart_but_not_its_token(product, start, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    server = start("pubtx", "serve", "--listen", address)
    with Client(address, "product") as client:
        client.put_account(account("user-1", "wrong"))
        client.publish(post("a", target_account="user-1"))
        watch = client.watch_accounts("listed")
        refused = next(watch)
        server.terminate()
        server.wait()
        start("pubtx", "serve", "--listen", address)
        assert next(watch) == refused
        (tmp_path / "product.token").write_text("another")
        with pytest.raises(errors.TokenRefused):
            next(watch)


def test_a_quota_refuses_what_is_new(product, serve):
    later = [post(name, target_account="user-1", send_after_time=from_now(3600)) for name in "abc"]
    with Client(serve()["grpc"], "product") as client:
        client.put_account(account("user-1", "unused"))
        client.publish_batch(later[:2])
        with pytest.raises(errors.QuotaExceeded) as exceeded:
            client.publish(later[2])
        assert exceeded.value.quota == "unfinished"
        assert client.publish(later[0]).reason == tx.REASON_SCHEDULED


def test_a_put_needs_a_key(client):
    with pytest.raises(errors.SecretsNotConfigured):
        client.put_account(account("user-1", "secret"))


def test_a_batch_feeds_one_post_into_the_next(mock, client):
    reply = post("b", "Re: ID", inputs=[input_from("a", pointer="/text", placeholder="ID")])
    for _ in range(2):
        first, second = client.publish_batch([post("a"), reply])
        assert (first.state, second.state) == (tx.STATE_VERIFIED, tx.STATE_VERIFIED)
    assert sorted(texts(mock)) == ["Hello", f"Re: {first.provider_resource_id}"]


def test_a_batch_with_a_bad_member_records_nothing(mock, client):
    with pytest.raises(errors.InvalidField) as invalid:
        client.publish_batch([post("a"), post("b", operation="poem")])
    assert invalid.value.field == "requests[1].operation"
    with pytest.raises(errors.TransactionNotFound):
        client.get(intent_id="a")
    assert texts(mock) == []


def test_a_schedule_is_awaited_only_within_the_patience(mock, client):
    began = time.monotonic()
    later = post("later", send_after_time=from_now(3600))
    scheduled = client.publish(later, patience=120)
    _, waiting = client.publish_batch([later, post("then", after=["later"])], patience=120)
    assert time.monotonic() - began < 100
    assert (scheduled.reason, waiting.reason) == (tx.REASON_SCHEDULED, tx.REASON_WAITING_FOR_PREREQUISITE)
    assert client.cancel(scheduled.publish_transaction_id).transaction.state == tx.STATE_CANCELLED
    assert client.publish(post("soon", "Soon", send_after_time=from_now(1))).state == tx.STATE_VERIFIED
    assert texts(mock) == ["Soon"]


def test_a_change_of_what_is_scheduled_is_not_awaited(client):
    began = time.monotonic()
    later = post("later", provider="media", send_after_time=from_now(3600))
    removal = PublishRequest(publish_intent_id="removal", withdraws="later")
    assert client.publish_batch([later, removal], patience=120)[1].phase == tx.PHASE_ACTIVE
    assert time.monotonic() - began < 100


def test_uploads_reach_the_provider_whole(assets, client, tmp_path):
    content = os.urandom(5 * MIB + 1)
    (tmp_path / "cat.png").write_bytes(content)
    files = [client.upload(tmp_path / "cat.png"), client.upload(io.BytesIO(b"tar"), name="a.tar.gz")]
    for file in files:
        request = PublishRequest(
            publish_intent_id=file.name,
            provider="assets",
            target_account="alice",
            operation="asset",
            files={"content": file},
        )
        assert client.publish(request).state == tx.STATE_VERIFIED
    assert assets == [
        ("/assets?name=cat.png", "image/png", content),
        ("/assets?name=a.tar.gz", "application/gzip", b"tar"),
    ]


def test_an_upload_takes_little_memory(client, tmp_path):
    with (tmp_path / "big").open("wb") as big:
        big.truncate(48 * MIB)
    tracemalloc.start()
    size = client.upload(tmp_path / "big").size
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert size == 48 * MIB
    assert peak < 10 * MIB


@pytest.mark.parametrize(
    "fields",
    [
        {"after": ["a"]},
        {"inputs": [input_from("a", param="board")]},
        {"files": {"file": File()}},
        {"send_after_time": from_now(3600)},
        {"send_before_time": datetime.fromtimestamp(0, UTC)},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_newer_fields_never_reach_an_old_servers_publish(stand_in, fields):
    received = []
    client = stand_in(Publish=lambda request, _: received.append(request))
    with pytest.raises(errors.ServerTooOld, match="too old"):
        client.publish(post("b", **fields))
    assert received == []


def test_publish_repeats_through_overload_and_takes_a_large_answer(stand_in):
    refusals = [(Code.RESOURCE_EXHAUSTED, "OVERLOADED"), (Code.UNAVAILABLE, "SHUTTING_DOWN")]
    final = tx.Transaction(phase=tx.PHASE_FINAL, explanation="x" * 60 * MIB)

    def publish(_, context):
        return refuse(context, *refusals.pop()) if refusals else pb.PublishResponse(transaction=final)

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
        (Code.UNIMPLEMENTED, "UNKNOWN_METHOD", True, errors.ServerTooOld),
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


@pytest.mark.parametrize("targets", [{}, {"param": "board", "pointer": "/text"}])
def test_an_input_has_one_target(targets):
    with pytest.raises(ValueError, match="either param or pointer"):
        input_from("a", **targets)


def test_every_documented_reason_has_a_class(stand_in):
    page = (PROJECT / "docs/errors.md").read_text()
    reasons = re.findall(r"^\| `([A-Z_]+)` \| `([A-Z_]+)` \|", page, re.MULTILINE)
    assert len(reasons) >= 14

    def get(request, context):
        refuse(context, Code[dict(reasons)[request.publish_intent_id]], request.publish_intent_id)

    client = stand_in(GetTransaction=get)
    for reason, _ in reasons:
        with pytest.raises(getattr(errors, reason.title().replace("_", ""))):
            client.get(intent_id=reason, patience=0)

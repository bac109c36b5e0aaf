"""The mail adapter on Postfix and Dovecot, and the probe as its conformance suite."""

import email
import imaplib
import json
import os
import shlex
import signal
import socket
import socketserver
import sys
import tempfile
import threading
from itertools import count
from pathlib import Path

import pytest
from conftest import PROJECT, free_port, run, until

ADAPTER = PROJECT / "adapters/mail/mail_adapter.py"
MISBEHAVING = """
import sys
from mail_adapter import Mail, pb, serve

class Retrying(Mail):
    def Send(self, request, context):
        answer = super().Send(request, context)
        return answer if answer.outcome else super().Send(request, context)

class Denying(Mail):
    def Send(self, request, context):
        answer = super().Send(request, context)
        return answer if answer.outcome else pb.SendResponse(outcome=pb.SEND_OUTCOME_NOT_SENT)

class Tardy(Mail):
    def Send(self, request, context):
        request.call.deadline.seconds += 3600
        return super().Send(request, context)

class Dying(Mail):
    def Send(self, request, context):
        super().Send(request, context)
        __import__("os")._exit(1)

serve(globals()[sys.argv[1]](), sys.argv[2])
"""


@pytest.fixture(scope="module")
def mail():
    with tempfile.TemporaryDirectory() as folder:
        printed = run(PROJECT / "tests/servers/mail.sh", str(free_port()), folder)
        facts = dict(word.split("=", 1) for word in shlex.split(printed))
        yield facts
        for pid in facts["PID"].split():
            os.kill(int(pid), signal.SIGTERM)
        until(lambda: not os.path.exists(f"{folder}/run/master.pid"))
        # A part of Postfix that cannot start shows only as mail that is sometimes late.
        assert "fatal:" not in Path(folder, "postfix.log").read_text()


@pytest.fixture
def adapter(mail, start, tmp_path):
    """Starts an adapter, and writes a config for it."""
    address = f"127.0.0.1:{free_port()}"

    def adapter(kind=None, base_url=mail["BASE_URL"], more=""):
        (tmp_path / "secret").write_text(mail["TOKEN"])
        (tmp_path / "pubtx.toml").write_text(f"""
            server.listen = "127.0.0.1:0"
            ledger.url = "sqlite://pubtx.db"
            [providers.mail]
            base_url = "{base_url}"
            adapter = {{ url = "http://{address}", settings.imap_url = "{mail["IMAP_URL"]}" }}
            provenance.valid_for = "100years"
            accounts.alice = {{ id = "alice@example.test", secret.file = "secret" }}
            budget = {{ initial_backoff = "100ms", max_backoff = "500ms", max_reads = 20 }}
            {more}
        """)
        program = ["-c", MISBEHAVING, kind] if kind else [ADAPTER]
        return start(sys.executable, *program, address, env=os.environ | {"PYTHONPATH": str(ADAPTER.parent)})

    adapter.url = f"http://{address}"
    return adapter


def subjects_of_bob(mail):
    with imaplib.IMAP4("127.0.0.1", int(mail["IMAP_URL"].rpartition(":")[2])) as imap:
        imap.login(mail["LOGIN2"], mail["TOKEN2"])
        if imap.select()[1] == [b"0"]:
            return []
        parts = imap.fetch("1:*", "(BODY.PEEK[HEADER])")[1]
        return [email.message_from_bytes(part[1])["Subject"] for part in parts if isinstance(part, tuple)]


def publish(server, subject, code, to="bob@example.test"):
    payload = json.dumps({"to": to, "subject": subject, "text": "Q&A: é\n.\nFrom here"})
    command = ["publish", "mail/alice", "message", "--intent", subject, "--payload", payload, "--json"]
    return json.loads(run("pubtx", *command, "--server", server["grpc"], code=code))


def lossy_smtp(upstream):
    """Of every three messages, the first loses its answer and the second its text."""
    turns = count()

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", int(upstream.rpartition(":")[2]))) as server:
                turn = next(turns) % 3
                while answer := server.recv(65536):
                    if turn == 0 and b"queued as" in answer:
                        return
                    self.request.sendall(answer)
                    if turn == 1 and answer.startswith(b"354"):
                        return
                    words = self.request.recv(65536)
                    while answer.startswith(b"354") and not words.endswith(b"\r\n.\r\n"):
                        words += self.request.recv(65536)
                    if not words:
                        return
                    server.sendall(words)

    proxy = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay)
    threading.Thread(target=proxy.serve_forever, daemon=True).start()
    return proxy


def probe(tmp_path, code):
    payload = '{"to": "alice@example.test", "subject": "$NAME", "text": "$TEXT"}'
    command = ["probe", "mail/alice", "message", "--yes", "--json", "--watch", "4s", "--payload", payload]
    return json.loads(run("pubtx", *command, cwd=tmp_path, code=code))["findings"]


def test_it_is_short():
    assert len(ADAPTER.read_text().splitlines()) < 150


def test_a_lost_answer_is_found_and_a_lost_message_is_held(mail, adapter, serve):
    proxy = lossy_smtp(mail["BASE_URL"])
    adapter(base_url=f"smtp://127.0.0.1:{proxy.server_address[1]}")
    server = serve()
    for number in range(6):
        publish(server, f"lossy-{number}", code=3 if number % 3 == 1 else 0)
    proxy.shutdown()
    expected = ["lossy-0", "lossy-2", "lossy-3", "lossy-5"]
    assert (
        until(lambda: (got := sorted(s for s in subjects_of_bob(mail) if "lossy" in s))[3:] and got)
        == expected
    )


def test_a_refused_recipient_fails_it(adapter, serve):
    adapter()
    assert "550" in json.dumps(publish(serve(), "refused", code=4, to="nobody@example.test"))


def test_recipients_as_people_write_them(mail, adapter, serve):
    adapter()
    server = serve()
    fine = ["bob@example.test,alice@example.test", '"Bob" <bob@example.test>', "Böb <bob@example.test>"]
    for number, to in enumerate(fine):
        publish(server, f"to-{number}", code=0, to=to)
    for number, to in enumerate(["", "bob", "böb@example.test"]):
        publish(server, f"not-to-{number}", code=4, to=to)
    got = until(lambda: (got := sorted(s for s in subjects_of_bob(mail) if "to-" in s))[2:] and got)
    assert got == ["to-0", "to-1", "to-2"]


def test_it_says_why_it_could_not_connect(adapter, serve, tmp_path):
    adapter(base_url=f"smtp://127.0.0.1:{free_port()}")
    address = ["--server", serve()["grpc"]]
    payload = '{"to": "bob@example.test", "subject": "s", "text": "t"}'
    command = [
        "pubtx",
        "publish",
        "mail/alice",
        "message",
        "--intent",
        "x",
        "--payload",
        payload,
        "--no-wait",
    ]
    details = until(
        lambda: "".join(one["detail"] for one in json.loads(run(*command, "--json", *address))["attempts"])
    )
    assert "ConnectionRefusedError" in details
    # They are the adapter's words, which could quote the payload.
    assert "ConnectionRefusedError" not in (tmp_path / "serve-0.log").read_text()


def test_an_adapter_that_dies_means_unknown(mail, adapter, serve, tmp_path):
    dying = adapter("Dying", more='profile = "pinned.toml"')
    (tmp_path / "pinned.toml").write_text(run("pubtx", "profiles", "show", adapter.url))
    server = serve()
    threading.Thread(target=lambda: (dying.wait(), adapter(more='profile = "pinned.toml"'))).start()
    attempts = publish(server, "dying", code=0)["attempts"]
    assert [attempt["retry_class"] for attempt in attempts] == ["RETRY_CLASS_UNKNOWN"]
    assert until(lambda: subjects_of_bob(mail).count("dying")) == 1


def test_it_conforms(adapter, tmp_path):
    adapter()
    assert [finding["verdict"] for finding in probe(tmp_path, 0)][-3:] == ["kept"] * 3


@pytest.mark.parametrize(
    ("kind", "question"), [("Retrying", "retry"), ("Denying", "not seen"), ("Tardy", "deadline")]
)
def test_the_probe_catches(adapter, tmp_path, kind, question):
    adapter(kind)
    broken = [finding["question"] for finding in probe(tmp_path, 4) if finding["verdict"] == "broken"]
    assert question in broken[0]

"""What `pubtx serve` may take of the memory and the disk, whatever its callers and providers do.

To see the peak of some loads alone: LOADS=backlog,uploads pytest -s tests/archive/test_bounds.py -k memory
"""

import errno
import json
import os
import re
import shutil
import signal
import subprocess
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from hashlib import sha256
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from random import Random
from threading import Event, Thread
from urllib.request import urlopen

import grpc
import pytest
from conftest import PROJECT, run, until
from google.protobuf.duration_pb2 import Duration
from pubtx import Client, errors
from pubtx.v1 import publish_pb2 as pb
from pubtx.v1.publish_pb2_grpc import PublishServiceStub
from python_client import MIB, from_now, post, texts

CAP = int(re.search(r"limits: { memory: (\d+)Gi", (PROJECT / "deploy/kubernetes.yaml").read_text())[1]) << 30
CALLERS = ["first", "second", "healthy"]
# Several, since a budget for each account is not enough.
ACCOUNTS = [f"user{n}" for n in range(8)]


def token(caller):
    return f"the-token-of-the-{caller}"


def images(mock):
    return [each["sha256"] for each in json.load(urlopen(f"{mock}/_mock/posts?board=news/images"))["posts"]]


def digest(content):
    return f"sha256:{sha256(content).hexdigest()}"


def image(intent_id, file, **fields):
    return pb.PublishRequest(
        publish_intent_id=intent_id,
        provider="media",
        target_account="alice",
        operation="image",
        params={"board": "news"},
        files={"file": file},
        **fields,
    )


class Server:
    """It is killed at the cap, as its pod would be."""

    def __init__(self, start, folder):
        self.log, self.peak = folder / "serve.log", 0
        with self.log.open("w") as log:
            self.process = start("pubtx", "serve", "--http-listen", "127.0.0.1:0", stderr=log)
        self.watchdog = Thread(target=self.watch)
        self.watchdog.start()

    def watch(self):
        while self.process.poll() is None:
            if self.read_peak() >= CAP:
                self.process.kill()
            time.sleep(0.01)

    def read_peak(self):
        # A process that has ended has no such line, and then no file.
        with suppress(OSError, TypeError):
            status = Path(f"/proc/{self.process.pid}/status").read_text()
            self.peak = max(self.peak, int(re.search(r"VmHWM:\s+(\d+)", status)[1]) << 10)
        return self.peak

    def check(self):
        assert self.read_peak() < CAP, f"it took {self.peak // MIB} MiB"
        assert self.process.poll() is None, self.log.read_text()[-2000:]

    def until(self, holds):
        return until(lambda: self.check() or holds())

    def address(self, listener="grpc"):
        return self.until(lambda: re.search(rf'"{listener}":"(.*?)"', self.log.read_text()))[1]

    def is_idle(self):
        """No thread ran or wanted to, at any of many looks. A busy machine can only delay that."""
        for _ in range(50):
            for thread in Path(f"/proc/{self.process.pid}/task").glob("*/stat"):
                with suppress(OSError):
                    if thread.read_text().rpartition(")")[2].split()[0] in "RD":
                        return False
            time.sleep(0.002)
        return True

    def command(self, *arguments):
        variables = {"PUBTX_SERVER": self.address(), "PUBTX_TOKEN": token("healthy")}
        return run("pubtx", *arguments, env=os.environ | variables)

    def stop(self):
        """At once, since it would wait for its stalled sends."""
        self.process.kill()
        self.watchdog.join()


@pytest.fixture
def capped(mock, start, tmp_path):
    """Starts the server with its ledger in a folder. No timeout ends a stall, however slow the machine is."""
    servers = []

    def capped(folder, settings="", **providers):
        config = f'server.listen = "127.0.0.1:0"\nledger.url = "sqlite://{folder}/pubtx.db"\n{settings}\n'
        for caller in CALLERS:
            (tmp_path / caller).write_text(token(caller))
            config += f'callers.{caller} = {{ token.file = "{caller}", accounts = ["*/*"]'
            config += ", operator = true }\n" if caller == "healthy" else " }\n"
        for name, url in {"media": mock, **providers}.items():
            config += f'[providers.{name}]\nprofile = "media.toml"\nbase_url = "{url}"\n'
            config += 'overrides = { post.timeout = "10m", image.timeout = "10m" }\nbudget.deadline = "1h"\n'
            for account in ["alice", *ACCOUNTS]:
                config += f'accounts.{account} = {{ id = "alice", secret.file = "alice.secret" }}\n'
        (tmp_path / "pubtx.toml").write_text(config)
        servers.append(Server(start, tmp_path))
        return servers[-1]

    yield capped
    for server in servers:
        server.stop()


class Staller(ThreadingHTTPServer):
    """It begins its answer with `opening`, and never ends it."""

    request_queue_size = 1024

    def __init__(self, opening, over):
        super().__init__(("127.0.0.1", 0), Stalling)
        self.opening, self.over, self.stalled = opening, over, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Stalling(BaseHTTPRequestHandler):
    def do_POST(self):
        with suppress(ConnectionError):
            self.wfile.write(self.server.opening)
        self.server.stalled.append(self.path)
        self.server.over.wait()


def unfinished_gzip():
    """8 kB that expand to just under the 8 MiB that an answer may have."""
    packer = zlib.compressobj(wbits=31)
    body = packer.compress(b"[" + b"0," * (4 * MIB - 1)) + packer.flush(zlib.Z_SYNC_FLUSH)
    headers = f"Content-Type: application/json\r\nContent-Encoding: gzip\r\nContent-Length: {len(body) + 99}"
    return f"HTTP/1.1 201 Created\r\n{headers}\r\n\r\n".encode() + body


class Siege:
    """Each load returns once it weighs on the server, and goes on doing so."""

    def __init__(self, server, channel, pool, silent, expanding):
        self.server, self.stub, self.pool = server, PublishServiceStub(channel), pool
        self.silent, self.expanding = silent, expanding
        self.uploading, self.finish_uploads = [], Event()

    def insist(self, call):
        """Overload is a fair answer, as long as a repeat gets through."""

        def attempt():
            try:
                return [call()]
            except grpc.RpcError as error:
                self.server.check()
                assert error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED, error

        return self.server.until(attempt)[0]

    def record(self, caller, requests):
        batch = pb.BatchPublishRequest(requests=requests, wait=Duration())
        metadata = [("authorization", f"Bearer {token(caller)}")]
        self.insist(lambda: self.stub.BatchPublish(batch, metadata=metadata, timeout=600))

    def record_over_http(self, caller, requests):
        body = json.dumps({"requests": requests, "wait": "0s"}, separators=(",", ":")).encode()
        headers = {"Authorization": f"Bearer {token(caller)}"}

        def is_recorded():
            # A refusal can close the connection before the body is sent.
            with (
                suppress(ConnectionError),
                closing(HTTPConnection(self.server.address("http"))) as connection,
            ):
                connection.request("POST", "/pubtx.v1.PublishService/BatchPublish", body, headers)
                response = connection.getresponse()
                assert response.status in (200, 429), response.read()
                return response.status == 200

        self.server.until(is_recorded)

    @staticmethod
    def requests(provider, name, payloads):
        target = {"provider": provider, "operation": "post", "params": {"board": "news"}}
        return [
            target
            | {"publish_intent_id": f"{name}-{n}", "target_account": ACCOUNTS[n % 8], "payload": payload}
            for n, payload in enumerate(payloads)
        ]

    def prepare_backlog(self):
        self.server.command("pause", "backlog", "--note", "to build a backlog")

        def record(batch):
            random = Random(batch)
            payloads = (f'{{"text":"{random.randbytes(MIB // 2 - 8).hex()}"}}' for _ in range(30))
            self.record(CALLERS[batch % 2], self.requests("backlog", f"backlog-{batch}", payloads))

        with ThreadPoolExecutor(2) as pair:
            list(pair.map(record, range(20)))

    def backlog(self):
        """600 payloads of 1 MiB, released at once."""
        self.server.command("resume", "backlog")
        self.server.until(lambda: self.silent.stalled)

    def batches(self):
        """Six of 30 MB. Each caller has one of tiny values, whose parsed tree is the largest."""

        def record(batch):
            random, name = Random(f"batch {batch}"), f"batch-{batch}"
            if batch < 2:
                values = ",".join(random.choices(["0", "7", "[]", "{}", '""', "[1]"], k=330_000))
                payloads = [f'{{"text":"{n}","values":[{values}]}}' for n in range(30)]
            else:
                payloads = [f'{{"text":"{random.randbytes(150_000).hex()}"}}' for _ in range(100)]
            if batch % 2:
                plain = self.requests("silent", name, map(json.loads, payloads))
                self.record_over_http("second", plain)
            else:
                self.record("first", self.requests("silent", name, payloads))

        list(self.pool.map(record, range(6)))
        self.server.until(lambda: self.silent.stalled)

    def answers(self):
        """200 that expand to 8 MiB."""
        self.record("first", self.requests("expanding", "answer", ['{"text":"Hello"}'] * 200))
        self.server.until(lambda: self.expanding.stalled)

    def uploads(self):
        """As many as a replica takes at once, each stopped just short of its end."""
        begun = Event()

        def upload(number):
            content = Random(f"upload {number}").randbytes(2 * MIB)

            def messages():
                sent = len(content) - 100
                yield from (pb.UploadFileRequest(chunk=chunk) for chunk in (content[:MIB], content[MIB:sent]))
                begun.set()
                # A silent upload is dropped after five minutes, which this test can take on a busy machine.
                while not self.finish_uploads.wait(60):
                    yield pb.UploadFileRequest(chunk=content[sent : sent + 1])
                    sent += 1
                yield pb.UploadFileRequest(chunk=content[sent:])

            metadata = [("authorization", f"Bearer {token(CALLERS[number % 2])}")]
            stored = self.insist(lambda: self.stub.UploadFile(messages(), metadata=metadata))
            assert stored.digest == digest(content)

        self.uploading = [self.pool.submit(upload, number) for number in range(32)]
        self.server.until(begun.is_set)

    def stalled(self):
        return len(self.silent.stalled) + len(self.expanding.stalled)

    def serve_the_healthy(self, text):
        flags = ["--intent", text, "--param", "board=news", "--payload", json.dumps({"text": text})]
        try:
            self.server.command("publish", "media/alice", "post", *flags, "--wait", "5m")
            self.server.command("status")
        finally:
            self.server.check()


def test_no_legal_load_takes_more_memory_than_the_manifest_allows(capped, mock, tmp_path):
    loads = os.environ.get("LOADS", "backlog,batches,answers,uploads").split(",")
    over, ledger = Event(), tmp_path / "ledger"
    ledger.mkdir()
    with Staller(b"", over) as silent, Staller(unfinished_gzip(), over) as expanding:
        server = capped(ledger, backlog=silent.url, silent=silent.url, expanding=expanding.url)
        options = [("grpc.max_receive_message_length", -1)]
        with grpc.insecure_channel(server.address(), options) as channel, ThreadPoolExecutor(64) as pool:
            siege, sent = Siege(server, channel, pool, silent, expanding), []
            try:
                if "backlog" in loads:
                    siege.prepare_backlog()
                pressing = [pool.submit(getattr(siege, load)) for load in loads]

                def is_at_its_worst():
                    are_done, stalled = all(load.done() for load in pressing), siege.stalled()
                    sent.append(f"healthy-{len(sent)}")
                    siege.serve_the_healthy(sent[-1])
                    # The server also rests between two looks at its queue.
                    time.sleep(2)
                    return are_done and server.is_idle() and siege.stalled() == stalled

                server.until(is_at_its_worst)
                for load in pressing:
                    load.result()
                assert texts(mock) == sent
                server.check()
                siege.finish_uploads.set()
                for upload in siege.uploading:
                    upload.result()
                server.check()
            finally:
                server.stop()
                siege.finish_uploads.set()
                over.set()
                # pytest keeps the folders of its last runs.
                shutil.rmtree(ledger)
                print(
                    f"{', '.join(loads)}: {server.peak // MIB} MiB at the peak, {siege.stalled()} sends stalled"
                )


DISK = 64 * MIB


@pytest.fixture
def disk(tmp_path):
    """A small file system of the test's own."""
    folder = tmp_path / "disk"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={DISK}", "tmpfs", folder]
    if os.geteuid() != 0 or subprocess.run(mount, capture_output=True, check=False).returncode != 0:
        pytest.skip("it may not mount a tmpfs")
    yield folder
    run("umount", "--lazy", folder)


def free(disk):
    return shutil.disk_usage(disk).free


def upload(client, tmp_path, content):
    """Tried once, since the client repeats a refusal that may pass."""
    (tmp_path / "image.png").write_bytes(content)
    return client.upload(tmp_path / "image.png", patience=0)


@pytest.mark.parametrize("size", [MIB // 4, 3 * MIB])
def test_uploads_leave_a_tenth_of_the_disk_to_the_ledger(disk, capped, mock, tmp_path, size):
    server, random = capped(disk), Random(size)
    with Client(server.address(), token("first")) as client:
        first = random.randbytes(size)
        file, stored = upload(client, tmp_path, first), size
        with pytest.raises(errors.FileStoreFull):
            while stored <= DISK:
                upload(client, tmp_path, random.randbytes(size))
                stored += size
        assert stored > DISK // 2
        # What was refused is removed in the background, and the ledger's own writes come out of that tenth.
        server.until(server.is_idle)
        assert free(disk) >= DISK // 10 - MIB

        sent = [f"post {n}" for n in range(20)]
        for text in sent:
            client.ensure_published(post(text, text, provider="media"), patience=600)
        client.ensure_published(image("image", file), patience=600)
    assert texts(mock) == sent
    assert images(mock) == [digest(first)]


def fill(path):
    with path.open("wb", buffering=0) as file, pytest.raises(OSError) as raised:
        while True:
            file.write(bytes(MIB))
    assert raised.value.errno == errno.ENOSPC


def test_the_sweep_frees_a_disk_that_another_program_has_filled(disk, capped, mock, tmp_path):
    server, random = capped(disk, 'files.keep_unused = "1s"'), Random(1)
    needed, size = random.randbytes(MIB), 8 * MIB
    with Client(server.address(), token("first")) as client:

        def schedule():
            # On a slow machine the sweep can come between the two calls.
            with suppress(errors.InvalidField):
                file = upload(client, tmp_path, needed)
                return client.publish(image("image", file, send_after_time=from_now(86_400)))

        def freeze_with_an_unused_file():
            """So that the sweep cannot come before the disk is full."""
            server.process.send_signal(signal.SIGCONT)
            upload(client, tmp_path, random.randbytes(size))
            server.process.send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, server.process.pid, os.WSTOPPED)
            return any(path.stat().st_size >= size for path in disk.glob("pubtx.db.files/**/*"))

        scheduled = until(schedule)
        until(freeze_with_an_unused_file)
        fill(disk / "another-programs")
        assert free(disk) == 0
        server.process.send_signal(signal.SIGCONT)

        server.until(lambda: free(disk) >= size // 2)
        client.ensure_published(post("after", "Room again", provider="media"), patience=600)
        assert texts(mock) == ["Room again"]

        # A file that is still needed has outlasted the sweep.
        with grpc.insecure_channel(server.address()) as channel:
            move = pb.MoveTransactionRequest(publish_transaction_id=scheduled.publish_transaction_id)
            PublishServiceStub(channel).MoveTransaction(
                move, metadata=[("authorization", f"Bearer {token('first')}")]
            )
        server.until(lambda: images(mock))
    assert images(mock) == [digest(needed)]

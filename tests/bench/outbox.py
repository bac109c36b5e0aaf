#!/usr/bin/env python3
"""Measures the outbox's rate, delay and idle cost, and exits 1 if one misses its target.

    tests/servers/with-postgres tests/bench/outbox.py target/release/pubtx

It needs Linux and the Python client. Two servers run on SQLite ledgers under TMPDIR, one with an outbox and one without.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import Queue
from statistics import median
from threading import Thread
from typing import Any
from urllib.request import ProxyHandler, build_opener

import grpc
from google.protobuf.duration_pb2 import Duration
from google.protobuf.json_format import ParseDict
from pubtx.v1 import publish_pb2 as pb
from pubtx.v1 import transaction_pb2 as tx

BATCH = 1000
PATIENCE = 300
ARRIVALS: Queue[float] = Queue()


def until(holds: Callable[[], object]) -> float:
    """Returns when it was first seen to hold."""
    give_up = time.monotonic() + PATIENCE
    while not holds():
        if time.monotonic() > give_up:
            raise TimeoutError
        time.sleep(0.01)
    return time.monotonic()


@contextmanager
def running(*command: str | Path, **options: Any) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


class Database:
    """One session, so that no figure includes the start of a psql."""

    def __init__(self, stack: ExitStack, url: str) -> None:
        command = ["psql", "-XqAt", "-v", "ON_ERROR_STOP=1", url]
        self.psql = stack.enter_context(running(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))

    def __call__(self, statements: str) -> list[str]:
        assert self.psql.stdin and self.psql.stdout
        print(f"{statements};\n\\echo done", file=self.psql.stdin, flush=True)
        lines: list[str] = []
        for line in self.psql.stdout:
            if line == "done\n":
                return lines
            lines.append(line.strip())
        raise ConnectionError("psql has ended")


class Server:
    def __init__(self, stack: ExitStack, binary: Path, config: Path, database: str) -> None:
        log, variables = config.with_suffix(".log"), os.environ | {"OUTBOX_DATABASE": database}
        variables.pop("CI", None)
        with log.open("w") as file:
            self.process = stack.enter_context(
                running(binary, "serve", "--config", config, stderr=file, env=variables)
            )
        until(lambda: re.search(r'"grpc":.*\n', log.read_text()) or self.process.poll() is not None)
        address = re.search(r'"grpc":"(.*?)"', log.read_text()) or sys.exit(log.read_text())
        options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
        self.channel = stack.enter_context(grpc.insecure_channel(address[1], options))

    def call(self, method: str, request: bytes) -> bytes:
        """In bytes, so that Python's share of the time is small."""
        stub: grpc.UnaryUnaryMultiCallable[bytes, bytes]
        stub = self.channel.unary_unary(f"/pubtx.v1.PublishService/{method}")
        return stub(request, timeout=PATIENCE)

    def is_busy(self) -> bool:
        request = pb.ListTransactionsRequest(
            page_size=1, filter=pb.TransactionFilter(phases=[tx.PHASE_ACTIVE])
        )
        answer = self.call("ListTransactions", request.SerializeToString())
        return bool(pb.ListTransactionsResponse.FromString(answer).transactions)

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class TimedProvider(BaseHTTPRequestHandler):
    """Plays the mock's `keyed`, and tells when each create has arrived."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        text = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"]
        ARRIVALS.put(time.monotonic())
        self.answer(text)

    def do_GET(self) -> None:
        self.answer(self.path.rpartition("/")[2])

    def answer(self, text: str) -> None:
        body = json.dumps({"id": text, "text": text, "author": "alice", "state": "published"}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def request(provider: str, board: str, name: str, text: str) -> dict[str, Any]:
    target = {"provider": provider, "target_account": "alice", "operation": "post"}
    return target | {"publish_intent_id": name, "params": {"board": board}, "payload": {"text": text}}


def posts(board: str, count: int) -> list[dict[str, Any]]:
    return [request("keyed", board, f"{board}-{n}", f"{n:01013}") for n in range(count)]


def insert(requests: list[dict[str, Any]]) -> str:
    return "INSERT INTO pubtx_outbox (request) VALUES " + ",".join(f"('{json.dumps(r)}')" for r in requests)


def has_rows(database: Database, condition: str) -> bool:
    return bool(database(f"SELECT 1 FROM pubtx_outbox WHERE {condition} LIMIT 1"))


def is_settled(database: Database) -> bool:
    return not (has_rows(database, "outcome IS NULL") or has_rows(database, "outcome = 'working'"))


def by_batches(server: Server, board: str, count: int) -> tuple[float, float]:
    """The seconds until all are recorded, and until all are published."""
    requests = [
        ParseDict(each | {"payload": json.dumps(each["payload"])}, pb.PublishRequest())
        for each in posts(board, count)
    ]
    batches = [
        pb.BatchPublishRequest(requests=requests[n : n + BATCH], wait=Duration()).SerializeToString()
        for n in range(0, count, BATCH)
    ]
    began = time.monotonic()
    for batch in batches:
        server.call("BatchPublish", batch)
    return time.monotonic() - began, until(lambda: not server.is_busy()) - began


def by_outbox(database: Database, board: str, count: int) -> tuple[float, float]:
    """The same from the commit, until the rows say so."""
    database(f"BEGIN; {insert(posts(board, count))}")
    began = time.monotonic()
    database("COMMIT")
    recorded = until(lambda: not has_rows(database, "outcome IS NULL"))
    return recorded - began, until(lambda: is_settled(database)) - began


def report(what: str, figures: str, target: str, is_met: bool) -> bool:
    print(f"{what}: {figures} (target: {target}) {'ok' if is_met else 'MISSED'}", flush=True)
    return is_met


def rates(plain: Server, database: Database, mock: str, count: int, rounds: int) -> list[bool]:
    batches, outbox = [], []
    for turn in range(rounds):
        batches.append(by_batches(plain, f"batch{turn}", count))
        outbox.append(by_outbox(database, f"outbox{turn}", count))
    with build_opener(ProxyHandler({})).open(f"{mock}/_mock/posts") as response:
        held = len(json.load(response)["posts"])
    if held != 2 * rounds * count or has_rows(database, "outcome <> 'published'"):
        sys.exit(f"not all were published once: the provider holds {held} of {2 * rounds * count}")
    met = []
    for stage, what in enumerate(["Recorded", "Published"]):
        ours, theirs = (count / median(run[stage] for run in runs) for runs in (outbox, batches))
        figures = f"{ours:,.0f}/s against BatchPublish's {theirs:,.0f}/s, {ours / theirs:.0%}"
        met.append(report(what, figures, "50%", ours >= theirs / 2))
    return met


def delay(database: Database) -> bool:
    """It counts from before COMMIT is sent. The first row opens the connection to the provider, and is left out."""
    delays = []
    for n in range(101):
        database(f"BEGIN; {insert([request('timed', 'lone', f'lone-{n}', str(n))])}")
        began = time.monotonic()
        database("COMMIT")
        delays.append((ARRIVALS.get(timeout=PATIENCE) - began) * 1000)
        until(lambda: is_settled(database))
        time.sleep(0.02)
    figures = f"median {median(delays[1:]):.1f} ms, worst of 100 {max(delays[1:]):.1f} ms"
    return report("From a lone commit to the provider", figures, "50 ms", max(delays[1:]) < 50)


def idle(plain: Server, relay: Server, database: Database, seconds: float) -> list[bool]:
    log = Path(database("SHOW data_directory")[0]).with_name("log")
    database("ALTER SYSTEM SET log_statement = 'all'; SELECT pg_reload_conf()")
    time.sleep(1)

    def counters() -> list[float]:
        statements = len(re.findall(r"LOG: +(?:statement|execute)", log.read_text()))
        return [statements, relay.cpu_seconds(), plain.cpu_seconds()]

    before = counters()
    time.sleep(seconds)
    statements, ours, theirs = (
        (late - early) / seconds for early, late in zip(before, counters(), strict=True)
    )
    database("ALTER SYSTEM RESET log_statement; SELECT pg_reload_conf()")
    cpu = f"{ours:.1%} of a core against {theirs:.1%} with no outbox"
    return [
        report("Idle statements", f"{statements:.1f}/s", "2/s", 0 < statements <= 2),
        report("Idle CPU", cpu, "1% more", ours - theirs <= 0.01),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--rows", type=int, default=10_000, help="intents of 1 KiB in each round")
    parser.add_argument("--rounds", type=int, default=3, help="a rate is the median of these")
    parser.add_argument("--idle", type=float, default=20, help="seconds to watch the idle servers for")
    arguments = parser.parse_args()
    binary = arguments.binary.resolve()
    url = (os.environ.get("PUBTX_POSTGRES") or parser.error("run it under with-postgres")) + "/postgres"

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ports = ["--listen", "127.0.0.1:0", "--pubtx-listen", "127.0.0.1:0"]
        printed = stack.enter_context(
            running(binary, "mock", *ports, "--write-config", folder, stdout=subprocess.PIPE)
        ).stdout
        assert printed
        mock = printed.readline().strip()
        timed = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), TimedProvider))
        Thread(target=timed.serve_forever, daemon=True).start()
        stack.callback(timed.shutdown)
        database = Database(stack, url)
        database(subprocess.check_output([binary, "schema", "outbox"], text=True))

        config = f"""{(folder / "pubtx.toml").read_text()}
            [providers.timed]
            profile = "keyed.toml"
            base_url = "http://127.0.0.1:{timed.server_port}"
            accounts.alice = {{ id = "alice", secret = {{ file = "alice.secret" }} }}
        """
        outbox = '[outboxes.shop]\nurl = { env = "OUTBOX_DATABASE" }\n'
        (folder / "plain.toml").write_text(config)
        (folder / "relay.toml").write_text(config.replace("pubtx.db", "relay.db") + outbox)
        plain, relay = (Server(stack, binary, folder / f"{name}.toml", url) for name in ["plain", "relay"])

        met = [
            delay(database),
            *rates(plain, database, mock, arguments.rows, arguments.rounds),
            *idle(plain, relay, database, arguments.idle),
        ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())

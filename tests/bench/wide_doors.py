"""The interfaces that users call, each behind the same few methods."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from http.client import HTTPConnection
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import grpc
from google.protobuf.json_format import ParseDict
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from outbox import BATCH, PATIENCE, Database, insert, is_settled, running, until
from pubtx.v1 import publish_pb2 as pb
from wide_site import TEAM, Json, Unavailable, Wrong, require
from wide_trial import Trial

M = TypeVar("M", bound=Message)

WAIT = f"{PATIENCE}s"
MIB = 1 << 20


class Door:
    """Each method returns once its intents are at rest."""

    name: str

    def __init__(self, trial: Trial) -> None:
        self.trial, self.site = trial, trial.site

    def publish(self, request: Json) -> None:
        self.batch([request])

    def batch(self, requests: list[Json]) -> None:
        raise NotImplementedError

    def plan(self, requests: list[Json], amend: bool = False) -> None:
        raise NotImplementedError

    def upload(self, path: Path) -> Json:
        raise NotImplementedError

    def images(self, paths: list[Path]) -> None:
        self.batch([self.trial.image() | {"files": {"file": self.upload(path)}} for path in paths])

    def outcomes(self, count: int) -> list[str]:
        """The intent ids of the oldest."""
        raise NotImplementedError


def with_payloads_as_text(value: Any) -> Any:
    if isinstance(value, list):
        return [with_payloads_as_text(each) for each in value]
    if isinstance(value, dict):
        return {
            key: json.dumps(each, ensure_ascii=False) if key == "payload" else with_payloads_as_text(each)
            for key, each in value.items()
        }
    return value


class Wire(Door):
    """The API with no client. A request is written as the HTTP API has it."""

    def __init__(self, trial: Trial, token: str = TEAM) -> None:
        super().__init__(trial)
        self.authorization = f"Bearer {token}"

    def answers(self, method: str, request: Json, kind: type[M], most: int | None = None) -> list[M]:
        """`method` is SERVICE/METHOD."""
        raise NotImplementedError

    def call(self, method: str, request: Json, kind: type[M]) -> M:
        [answer] = self.answers(method, request, kind)
        return answer

    def publish(self, request: Json) -> None:
        answer = self.call("PublishService/Publish", request | {"wait": WAIT}, pb.PublishResponse)
        if not answer.at_rest:
            self.wait([answer.transaction.publish_transaction_id])

    def record(self, requests: list[Json], wait: str = "0s") -> list[str]:
        """Returns the transactions' ids."""
        ids: list[str] = []
        for first in range(0, len(requests), BATCH):
            sent = {"requests": requests[first : first + BATCH], "wait": wait}
            answer = self.call("PublishService/BatchPublish", sent, pb.BatchPublishResponse)
            ids += (each.transaction.publish_transaction_id for each in answer.responses)
            if wait != "0s" and not answer.at_rest:
                self.wait(ids[first:])
        return ids

    def batch(self, requests: list[Json]) -> None:
        self.record(requests, WAIT)

    def wait(self, ids: list[str]) -> None:
        for first in range(0, len(ids), BATCH):
            sent = {"publishTransactionIds": ids[first : first + BATCH], "wait": WAIT}
            method, kind = "PublishService/WaitTransactions", pb.WaitTransactionsResponse
            until(lambda: self.call(method, sent, kind).at_rest)  # noqa: B023

    def plan(self, requests: list[Json], amend: bool = False) -> None:
        steps = [{"request": each} for each in requests]
        sent = {"plan": self.trial.board, "steps": steps, "amend": amend, "wait": WAIT}
        answer = self.call("PublishService/ApplyPlan", sent, pb.ApplyPlanResponse)
        require(not answer.stopped, "the plan was stopped")
        if not answer.at_rest:
            self.wait([step.transaction.publish_transaction_id for step in answer.steps])

    def outcomes(self, count: int) -> list[str]:
        # The first has only a cursor.
        seen = self.answers(
            "PublishService/WatchOutcomes", {"fromStart": True}, pb.WatchOutcomesResponse, count + 1
        )
        return [each.transaction.publish_intent_id for each in seen[1:]]


def file_entry(path: Path, digest: str) -> Json:
    return {"digest": digest, "name": path.name, "mediaType": "image/png"}


class Grpc(Wire):
    name = "grpc"

    def exchange(self, method: str, messages: Iterator[bytes], most: int | None = None) -> list[bytes]:
        stub: grpc.StreamStreamMultiCallable[bytes, bytes]
        stub = self.site.server.channel.stream_stream(f"/pubtx.v1.{method}")
        with self.trial.timed():
            call = stub(messages, timeout=2 * PATIENCE, metadata=(("authorization", self.authorization),))
            answers = list(islice(call, most))
        call.cancel()
        return answers

    def answers(self, method: str, request: Json, kind: type[M], most: int | None = None) -> list[M]:
        described: Any = kind.DESCRIPTOR.file.pool.FindMethodByName(f"pubtx.v1.{method.replace('/', '.')}")
        message = ParseDict(with_payloads_as_text(request), GetMessageClass(described.input_type)())
        sent, metadata = message.SerializeToString(), (("authorization", self.authorization),)
        if described.server_streaming:
            return [kind.FromString(each) for each in self.exchange(method, iter([sent]), most)]
        # A stream costs Python a thread, which would show in a quick call.
        stub: grpc.UnaryUnaryMultiCallable[bytes, bytes]
        stub = self.site.server.channel.unary_unary(f"/pubtx.v1.{method}")
        with self.trial.timed():
            answer = stub(sent, timeout=2 * PATIENCE, metadata=metadata)
        return [kind.FromString(answer)]

    def upload(self, path: Path) -> Json:
        with path.open("rb") as file:
            chunks = iter(lambda: file.read(MIB), b"")
            messages = [pb.UploadFileRequest(chunk=chunk).SerializeToString() for chunk in chunks]
        [answer] = self.exchange("PublishService/UploadFile", iter(messages))
        return file_entry(path, pb.UploadFileResponse.FromString(answer).digest)


class Http(Wire):
    name = "http"

    def __init__(self, trial: Trial, token: str = TEAM) -> None:
        super().__init__(trial, token)
        connection = HTTPConnection(self.site.addresses["http"], timeout=2 * PATIENCE)
        self.connection = self.site.stack.enter_context(closing(connection))

    def exchange(self, method: str, body: bytes, most: int | None = None) -> list[Json]:
        with self.trial.timed():
            self.connection.request(
                "POST", f"/pubtx.v1.{method}", body, {"Authorization": self.authorization}
            )
            response = self.connection.getresponse()
            lines = list(islice(response, most)) if most else response.read().splitlines()
        if most:
            self.connection.close()
        answers = [json.loads(line) for line in lines]
        require(not any("error" in each for each in answers[-1:]), f"{method}: {answers[-1:]}")
        return answers

    def answers(self, method: str, request: Json, kind: type[M], most: int | None = None) -> list[M]:
        answers = self.exchange(method, json.dumps(request, ensure_ascii=False).encode(), most)
        return [ParseDict(each, kind(), ignore_unknown_fields=True) for each in answers]

    def upload(self, path: Path) -> Json:
        [answer] = self.exchange("PublishService/UploadFile", path.read_bytes())
        return file_entry(path, answer["digest"])


class Driven(Door):
    """A client, through the driver that its tests use. Each call starts one, and so includes connecting."""

    listener = "grpc"

    def command(self) -> list[str | Path]:
        raise NotImplementedError

    def order(self, call: str, lines: int, **order: object) -> list[Json]:
        server = self.site.addresses[self.listener]
        order |= {"call": call, "server": server, "token": TEAM, "patience": PATIENCE}
        with running(*self.command(), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as driver:
            assert driver.stdin and driver.stdout
            # More blanks than a pipe holds, so that this returns only once the runtime has started.
            print(json.dumps(order), " " * (128 << 10), file=driver.stdin, flush=True)
            with self.trial.timed():
                driver.stdin.close()
                printed = list(islice(driver.stdout, lines))
        answers = [json.loads(line) for line in printed]
        require(len(answers) == lines and "error" not in answers[-1], f"the driver said {answers[-1:]}")
        return answers

    def publish(self, request: Json) -> None:
        self.order("publish", 1, requests=[request])

    def batch(self, requests: list[Json]) -> None:
        self.order("batch", len(requests), requests=requests)

    def plan(self, requests: list[Json], amend: bool = False) -> None:
        self.order("plan", len(requests), requests=requests, plan=self.trial.board, amend=amend)

    def upload(self, path: Path) -> Json:
        return self.order("upload", 1, path=str(path))[0]

    def outcomes(self, count: int) -> list[str]:
        return [each["intent"] for each in self.order("outcomes", count, count=count)]


class Rust(Driven):
    name = "rust"

    def command(self) -> list[str | Path]:
        if not self.site.tools.rust_driver.exists():
            raise Unavailable("needs the Rust driver")
        return [self.site.tools.rust_driver]


class Python(Driven):
    name, style = "python", "sync"

    def command(self) -> list[str | Path]:
        return [sys.executable, Path(__file__).parents[1] / "archive/client_driver.py", self.style]


class Asyncio(Python):
    name = style = "asyncio"


@cache
def node_runs_typescript() -> bool:
    node = shutil.which("node")
    return node is not None and b"strip-types" in subprocess.check_output([node, "--help"])


class TypeScript(Driven):
    name, listener = "typescript", "http"

    def command(self) -> list[str | Path]:
        package = self.site.tools.typescript
        if not ((package / "dist").exists() and node_runs_typescript()):
            raise Unavailable("needs Node.js 22.6 and the built package")
        return ["node", "--experimental-strip-types", "--no-warnings", package / "test/driver.ts"]


def row_of(request: Json) -> Json:
    """As a line of `apply`'s rows has it."""
    row = {key: request[key] for key in request.keys() - {"publishIntentId", "provider", "targetAccount"}}
    if "provider" in request:
        row["to"] = f"{request['provider']}/{request['targetAccount']}"
    return row | {"intent": request["publishIntentId"]}


class CommandLine(Door):
    name = "cli"

    def __init__(self, trial: Trial, token: str | None = TEAM) -> None:
        super().__init__(trial)
        self.variables = self.site.variables(token)
        self.launcher: list[str | Path] = []
        self.flags: list[str] = []

    def run(self, *arguments: str | Path, code: int = 0, stdin: str = "") -> subprocess.CompletedProcess[str]:
        command = [*self.launcher, self.site.tools.binary, *arguments, *self.flags]
        with self.trial.timed():
            done = subprocess.run(
                command,
                cwd=self.trial.folder,
                env=self.variables,
                input=stdin,
                capture_output=True,
                text=True,
                check=False,
            )
        if done.returncode != code:
            raise Wrong(f"{arguments[0]} exited {done.returncode}: {(done.stderr or done.stdout)[-400:]}")
        return done

    def lines(self, *arguments: str) -> list[Json]:
        return [json.loads(line) for line in self.run(*arguments, "--json").stdout.split("\n") if line]

    def publish(self, request: Json) -> None:
        (self.trial.folder / "payload.json").write_text(json.dumps(request["payload"], ensure_ascii=False))
        flags = ["--intent", request["publishIntentId"], "--param", f"board={self.trial.board}"]
        self.run("publish", "media/alice", "post", *flags, "--payload-file", "payload.json")

    def apply(self, name: str, requests: list[Json], *flags: str) -> None:
        rows = self.trial.folder / f"{name}.jsonl"
        rows.write_text("".join(json.dumps(row_of(each), ensure_ascii=False) + "\n" for each in requests))
        self.run("apply", rows, *flags)

    def batch(self, requests: list[Json]) -> None:
        self.apply(self.trial.intent(), requests)

    def plan(self, requests: list[Json], amend: bool = False) -> None:
        self.apply(self.trial.board, requests, *["--amend"] * amend)

    def images(self, paths: list[Path]) -> None:
        self.batch([self.trial.image() | {"files": {"file": path.name}} for path in paths])

    def outcomes(self, count: int) -> list[str]:
        command: list[str | Path] = [self.site.tools.binary, "watch", "--from-start", "--json"]
        with running(*command, env=self.variables, stdout=subprocess.PIPE) as watch, self.trial.timed():
            assert watch.stdout
            lines = list(islice((line for line in watch.stdout if "publish_intent_id" in line), count))
        return [json.loads(line)["transaction"]["publish_intent_id"] for line in lines]


class Git(CommandLine):
    """The command line with no server, as in CI. The remote is a folder."""

    name = "git"

    def __init__(self, trial: Trial) -> None:
        super().__init__(trial, None)
        remote = f"{trial.folder}.git"
        for step in ["init", "-q", "--bare", remote], ["init", "-q"], ["remote", "add", "origin", remote]:
            subprocess.run(["git", *step], cwd=trial.folder, capture_output=True, check=True)
        (trial.folder / "pubtx.toml").write_text(self.site.config("git:origin", ["media"]))
        self.flags = ["--config", "pubtx.toml"]


class Outbox(Door):
    name = "outbox"

    def __init__(self, trial: Trial) -> None:
        super().__init__(trial)
        if not (cluster := os.environ.get("PUBTX_POSTGRES")):
            raise Unavailable("needs with-postgres")
        if is_first := not self.site.database:
            name = f"wide_{os.getpid()}_{trial.board}"
            Database(self.site.stack, f"{cluster}/postgres")(f"CREATE DATABASE {name}")
            self.site.database = f"{cluster}/{name}"
        self.database = Database(self.site.stack, self.site.database)
        if is_first:
            self.database(subprocess.check_output([self.site.tools.binary, "schema", "outbox"], text=True))
            self.site.tables += '[outboxes.shop]\nurl.env = "OUTBOX_DATABASE"\ncaller = "team"\n'
            assert self.site.server

    def batch(self, requests: list[Json]) -> None:
        # `insert` quotes nothing, and an apostrophe stands only in a text.
        quoted = json.loads(json.dumps(requests).replace("'", "''"))
        self.database(f"BEGIN; {insert(quoted)}")
        with self.trial.timed():
            self.database("COMMIT")
            until(lambda: is_settled(self.database))

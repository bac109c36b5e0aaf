"""A server with its own mock provider and folder, on loopback."""

import base64
import json
import os
import re
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from outbox import PATIENCE, Server, running

Json = dict[str, Any]

TEAM, EDITOR = "the-token-of-the-team", "the-token-of-the-editor"
KEY = base64.b64encode(bytes(range(32))).decode()
CALLERS = """
callers.team = { token.file = "team.token", accounts = ["*/*"], manages = ["*"] }
callers.editor = { token.file = "editor.token", operator = true }
"""
# All are the mock's `media`. What goes to `gated` needs approval, and `flaky` is for holds.
PROVIDERS = {"media": "", "gated": "approval = true", "flaky": ""}


class Wrong(Exception):
    """The case did not do what it is meant to measure."""


class Unavailable(Exception):
    """The case needs something that is not installed."""


def require(holds: object, problem: str) -> None:
    if not holds:
        raise Wrong(problem)


def require_same(found: Iterable[object], wanted: Iterable[object], what: str) -> None:
    have, want = Counter(found), Counter(wanted)
    require(have == want, f"{what}: {(want - have).total()} missing, {(have - want).total()} too many")


@dataclass(frozen=True)
class Tools:
    binary: Path
    rust_driver: Path
    typescript: Path


class Mock:
    def __init__(self, stack: ExitStack, binary: Path, folder: Path) -> None:
        command: list[str | Path] = [binary, "mock", "--listen", "127.0.0.1:0", "--write-config", folder]
        printed = stack.enter_context(running(*command, stdout=subprocess.PIPE)).stdout
        assert printed
        self.url = printed.readline().strip()

    def ask(self, method: str, path: str, body: Json | None = None) -> Any:
        with closing(HTTPConnection(self.url.removeprefix("http://"), timeout=PATIENCE)) as connection:
            connection.request(method, f"/_mock/{path}", json.dumps(body) if body else None)
            response = connection.getresponse()
            answer = response.read()
        require(response.status < 300, f"the mock says {answer!r}")
        return json.loads(answer or "null")

    def script(self, board: str, **faults: list[Any]) -> None:
        self.ask("PUT", f"boards/{board}", faults)

    def holdings(self, board: str) -> list[Json]:
        """Without what has been withdrawn."""
        posts = self.ask("GET", f"posts?board={board}")["posts"]
        return [post for post in posts if post["state"] == "published"]

    def received(self, board: str, kind: str) -> int:
        return sum(each["kind"] == kind for each in self.ask("GET", f"requests?board={board}")["requests"])


class Site:
    def __init__(self, stack: ExitStack, tools: Tools) -> None:
        self.stack, self.tools = stack, tools
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pubtx-wide-")))
        self.mock = Mock(stack, tools.binary, self.folder)
        # A case may add tables and name a database until it first uses the server.
        self.tables = self.database = ""
        for name, secret in {"team.token": TEAM, "editor.token": EDITOR, "sealing.key": KEY}.items():
            (self.folder / name).write_text(secret)

    def config(self, ledger: str, names: Iterable[str], head: str = "") -> str:
        # The profile's timeout of 2 s would turn a busy machine into a faulty provider.
        providers = (
            f"""[providers.{name}]
            profile = "{self.folder}/media.toml"
            base_url = "{self.mock.url}"
            accounts.alice = {{ id = "alice", secret.file = "{self.folder}/alice.secret" }}
            budget = {{ initial_backoff = "50ms", max_backoff = "1s" }}
            overrides.post.timeout = "60s"
            {PROVIDERS[name]}\n"""
            for name in names
        )
        keys = f'secrets.keys = [{{ file = "{self.folder}/sealing.key" }}]'
        return "\n".join([f'ledger.url = "{ledger}"', keys, head, *providers, self.tables])

    @cached_property
    def server(self) -> Server:
        listeners = 'server = { listen = "127.0.0.1:0", http_listen = "127.0.0.1:0" }'
        (self.folder / "site.toml").write_text(
            self.config("sqlite://pubtx.db", PROVIDERS, listeners + CALLERS)
        )
        return Server(self.stack, self.tools.binary, self.folder / "site.toml", self.database)

    @cached_property
    def addresses(self) -> dict[str, str]:
        """Of `grpc` and `http`."""
        assert self.server
        with (self.folder / "site.log").open() as log:
            line = next(line for line in log if '"grpc":' in line)
        return dict(re.findall(r'"(grpc|http)":"(.*?)"', line))

    def cpu_seconds(self) -> float:
        """From the server's CPU clock, since /proc counts in steps of 10 ms."""
        return time.clock_gettime(~self.server.process.pid << 3 | 2)

    def variables(self, token: str | None) -> dict[str, str]:
        """For a command. With no token, it is one that runs with no server."""
        own = {name: value for name, value in os.environ.items() if not re.match("PUBTX_|CI$", name)}
        return own | ({"PUBTX_SERVER": self.addresses["grpc"], "PUBTX_TOKEN": token} if token else {})

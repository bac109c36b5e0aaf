"""One suite for every client, through a driver for each. client_driver.py has their protocol."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from hashlib import sha256
from pathlib import Path
from urllib.request import urlopen

import pytest
from client_relay import relay_to
from conftest import PROJECT, free_port, run, until
from python_client import MIB, script, texts

TOKEN = "long-token-of-the-team"
TYPESCRIPT = PROJECT / "services/client/typescript"
PUBLISHED = "OUTCOME_PUBLISHED"
THROTTLED = {"status": {"status": 429, "retry_after": 600}}


def example(heading, language):
    section = (PROJECT / "docs/clients.md").read_text().split(f"# {heading}\n")[1]
    source = re.search(rf"^```{language}\n(.*?)^```", section, re.MULTILINE | re.DOTALL)[1]
    assert len(source.splitlines()) < 25
    return source


@pytest.fixture(scope="module")
def node_project(tmp_path_factory):
    """The driver and the manual's example, compiled against the packed package."""
    folder = tmp_path_factory.mktemp("node")
    (folder / "package.json").write_text('{"type": "module"}')
    run("npm", "pack", "--pack-destination", folder, cwd=TYPESCRIPT)
    run("npm", "install", "--offline", "--no-audit", *folder.glob("*.tgz"), cwd=folder)
    shutil.copy(TYPESCRIPT / "test/driver.ts", folder)
    (folder / "example.ts").write_text(example("TypeScript", "ts"))
    tools = TYPESCRIPT / "node_modules"
    options = ["--strict", "--skipLibCheck", "--module", "nodenext", "--lib", "es2023", "--types", "node"]
    run(tools / ".bin/tsc", *options, "--typeRoots", tools / "@types", "driver.ts", "example.ts", cwd=folder)
    return folder


class Server:
    """It keeps its ports through a restart."""

    def __init__(self, start):
        self.launch, self.ports = start, {"listen": free_port(), "http-listen": free_port()}
        self.start()

    def start(self):
        flags = [f"--{flag}=127.0.0.1:{port}" for flag, port in self.ports.items()]
        self.process = self.launch("pubtx", "serve", *flags, env=os.environ | {"TOKEN": TOKEN})
        until(self.is_up)

    def is_up(self):
        assert self.process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.ports["http-listen"])) == 0

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def server(mock, start, tmp_path):
    with (tmp_path / "pubtx.toml").open("a") as config:
        config.write("[callers.team]\ntoken.env = 'TOKEN'\naccounts = ['*/*']\n")
    return Server(start)


class Driver:
    def __init__(self, start, command, port, relay):
        self.start, self.command, self.address, self.relay = start, command, f"127.0.0.1:{port}", relay

    def begin(self, call, *requests, **order):
        """Returns the lines as they come."""
        usual = {"server": self.address, "token": TOKEN, "patience": 120}
        process = self.start(*self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        with process.stdin:
            json.dump(usual | order | {"call": call, "requests": requests}, process.stdin)

        def lines():
            yield from map(json.loads, process.stdout)
            assert process.wait() == 0

        return lines()

    def __call__(self, call, *requests, **order):
        return list(self.begin(call, *requests, **order))


@pytest.fixture(params=["sync", "asyncio", "typescript", "rust"])
def client(request, server, start):
    command, port = [sys.executable, Path(__file__).with_name("client_driver.py"), request.param], "listen"
    if request.param == "typescript":
        command, port = ["node", request.getfixturevalue("node_project") / "driver.js"], "http-listen"
    elif request.param == "rust":
        command = [PROJECT / "target/debug/examples/driver"]
    with relay_to(server.ports[port]) as relay:
        yield Driver(start, command, server.ports[port], relay)


def post(name, text=None, **fields):
    target = {
        "provider": "listed",
        "targetAccount": "alice",
        "operation": "post",
        "params": {"board": "news"},
    }
    return {"publishIntentId": name, "payload": {"text": text or name}} | target | fields


def outcomes(lines):
    return [line.get("outcome", line) for line in lines]


def test_lost_responses_and_a_repeat_leave_one_post(client, mock):
    request = post("a", 'It\'s "out": \\ é 🎉')
    script(mock, "lose_response")
    client.relay.to_lose = 2
    first = client("publish", request, server=client.relay.address)
    assert (outcomes(first), client.relay.to_lose) == ([PUBLISHED], 0)
    assert client("publish", request) == first
    assert client("publish", post("a", "other")) == [{"error": "DUPLICATE_BLOCKED"}]
    assert texts(mock) == [request["payload"]["text"]]


def test_what_is_not_published_is_told_apart(client, mock):
    script(mock, {"status": {"status": 400}}, {"rewrite": {"text": "cut"}}, THROTTLED)
    assert outcomes(client("publish", post("a"))) == ["OUTCOME_NOT_PUBLISHED"]
    assert outcomes(client("publish", post("b"))) == ["OUTCOME_HELD"]
    assert outcomes(client("publish", post("c"), patience=0.4)) == ["OUTCOME_WORKING"]
    assert texts(mock) == ["cut"]


def test_a_batch_is_all_or_none_and_outlasts_a_restart(client, mock, server):
    assert client("batch", post("x"), post("y", operation="poem")) == [{"error": "INVALID_FIELD"}]
    script(mock, {"slow_response": {"ms": 1500}})
    lines = client.begin("batch", post("a"), post("b", after=["a"]))
    until(lambda: texts(mock))
    server.kill()
    server.start()
    assert [(line["intent"], line["outcome"]) for line in lines] == [("a", PUBLISHED), ("b", PUBLISHED)]
    assert texts(mock) == ["a", "b"]


@pytest.mark.parametrize("call", ["publish", "plan"])
def test_a_ledger_that_has_lost_an_intent_is_not_given_it_again(client, mock, server, tmp_path, call):
    script(mock, THROTTLED)
    lines = client.begin(call, post("a"), plan="news", server=client.relay.address)
    until(lambda: client.relay.client_named_a_transaction)
    server.kill()
    for file in tmp_path.glob("pubtx.db*"):
        file.unlink()
    server.start()
    assert list(lines) == [{"error": "TRANSACTION_FORGOTTEN"}]
    assert texts(mock) == []


def test_an_upload_reaches_the_provider_whole(client, mock, tmp_path):
    content, path = os.urandom(5 * MIB + 1), tmp_path / "cat.png"
    path.write_bytes(content)
    digest = f"sha256:{sha256(content).hexdigest()}"
    assert client("upload", path=str(path), token="other", patience=0) == [{"error": "TOKEN_REFUSED"}]
    [file] = client("upload", path=str(path))
    assert file == {"digest": digest, "name": "cat.png", "mediaType": "image/png"}
    image = post("a", provider="media", operation="image", payload={}, files={"file": file})
    assert outcomes(client("publish", image)) == [PUBLISHED]
    [held] = json.load(urlopen(f"{mock}/_mock/posts?board=news/images"))["posts"]
    assert held["sha256"] == digest


def test_a_plan_is_followed_stopped_and_amended(client, mock):
    def steps(first, second):
        return post("a", first, provider="media"), post("b", second, provider="media", after=["a"])

    script(mock, {"slow_response": {"ms": 1000}})
    client.relay.to_lose = 1
    applied = client("plan", *steps("A", "B"), plan="news", server=client.relay.address)
    assert (outcomes(applied), client.relay.to_lose) == ([PUBLISHED] * 2, 0)
    changed = [*steps("A2", "B2"), post("c", after=["b"])]
    assert client("plan", *changed, plan="news") == [{"error": "PLAN_STOPPED", "problems": ["a", "b"]}]
    assert texts(mock) == ["A", "B"]
    assert outcomes(client("plan", *changed, plan="news", amend=True)) == [PUBLISHED] * 3
    assert texts(mock) == ["A2", "B2", "c"]


def test_a_dropped_step_stops_a_plan_until_it_is_pruned(client, mock):
    script(mock, THROTTLED)
    assert outcomes(client("plan", post("a"), plan="news", patience=0.4)) == ["OUTCOME_WORKING"]
    other = post("b", provider="keyed")
    assert client("plan", other, plan="news") == [{"error": "PLAN_STOPPED", "problems": ["a"]}]
    assert outcomes(client("plan", other, plan="news", prune=True)) == [PUBLISHED]
    assert texts(mock) == ["b"]


def test_outcomes_come_once_through_a_restart_and_from_a_cursor(client, mock, server):
    client("batch", post("a"), post("b", after=["a"]))
    lines = client.begin("outcomes", count=3)
    seen = [next(lines), next(lines)]
    server.kill()
    server.start()
    client("publish", post("c"))
    seen.extend(lines)
    assert [line["intent"] for line in seen] == texts(mock) == ["a", "b", "c"]
    assert client("outcomes", cursor=seen[0]["cursor"], count=2) == seen[1:]
    assert client("outcomes", cursor="other", count=1) == [{"error": "INVALID_FIELD"}]


def test_patience_ends_with_no_answer(client, server):
    client("publish", post("a"))
    lines = client.begin("outcomes", count=2, patience=0.3)
    next(lines)
    server.kill()
    assert client("publish", post("b"), patience=0.3) == list(lines) == [{"error": "NO_ANSWER"}]


@pytest.mark.parametrize("language", ["asyncio", "typescript"])
def test_the_manuals_example(language, request, mock, server, tmp_path):
    if language == "asyncio":
        command, port = [sys.executable, "-c", example("asyncio", "python")], "listen"
    else:
        command, port = ["node", request.getfixturevalue("node_project") / "example.js"], "http-listen"
    url = f"http://127.0.0.1:{server.ports[port]}"
    variables = os.environ | {"PUBTX_SERVER": url, "PUBTX_URL": url, "PUBTX_TOKEN": TOKEN}
    script(mock, "lose_response")
    for _ in range(2):
        assert run(*command, env=variables, cwd=tmp_path).startswith("published as ")
    assert texts(mock) == ["Hello"]

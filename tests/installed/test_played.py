"""Profiles played by `pubtx mock --profile` give their contracts' outcomes, judged by what the mock holds."""

import hashlib
import json
import re
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from conftest import run, until
from stand_in import StandIn, stand_in
from test_guides import blocks

HELD, NOT_PUBLISHED = 3, 4
DEMO = ("--param", "owner=alice", "--param", "repo=demo")
INTENTS = (f"intent-{number}" for number in count())


@dataclass
class Case:
    operation: str
    params: tuple
    text: str  # the payload's member that has it
    path: str


CASES = {
    "github": Case("comment", (*DEMO, "--param", "issue=7"), "body", "/repos/alice/demo/issues/7/comments"),
    "slack": Case("message", ("--param", "channel=C1"), "text", "/api/chat.postMessage"),
    "stripe": Case("customer", (), "name", "/v1/customers"),
    "gitea": Case("issue", DEMO, "title", "/api/v1/repos/alice/demo/issues"),
    # A user's own file, from the guide.
    "board": Case("post", ("--param", "board=news"), "text", "/listed/news/posts"),
}
# Only bounds that the profile has are shortened.
SHORTER = {"gitea": ["issue", "asset"], "board": ["post"]}


@dataclass
class Played:
    name: str
    folder: Path
    mock: StandIn
    address: str

    def pubtx(self, *words, code=0):
        return run("pubtx", *words, "--server", self.address, code=code, cwd=self.folder)

    def send(self, operation, payload, *words, code=0):
        intent = next(INTENTS)
        words = [*words, "--intent", intent, "--payload", json.dumps(payload), "--json"]
        printed = self.pubtx("publish", f"{self.name}/alice", operation, *words, code=code)
        return json.loads(printed) | {"intent": intent}

    def publish(self, text, *words, code=0):
        case = CASES[self.name]
        return self.send(case.operation, {case.text: text}, *case.params, *words, code=code)

    def retry(self, held):
        self.pubtx("resolve", "retry", held["publish_transaction_id"], "--note", "It is safe now", "--yes")
        self.pubtx("watch", held["publish_transaction_id"])

    def texts(self):
        """Without markers, and `None` for what was deleted."""
        member = CASES[self.name].text
        return [
            post["payload"][member].partition("\n\n<!--")[0] if post["state"] == "published" else None
            for post in self.mock.posts()
        ]

    def creates(self):
        return len(self.mock.requests("create"))


@pytest.fixture(scope="module")
def play(tmp_path_factory):
    """Keeps a mock and a server for each profile. The mock starts each test empty."""
    with ExitStack() as stack:

        @cache
        def started(name):
            folder, profile = tmp_path_factory.mktemp(name), name
            if name == "board":
                profile = folder / "board.toml"
                # A slow machine must not turn an answer into a timeout.
                profile.write_text(blocks("docs/new-api.md", "toml")[0].replace('"2s"', '"60s"'))
            flags = ["--profile", profile, "--write-config", folder, "--pubtx-listen", "127.0.0.1:0"]
            mock = stack.enter_context(stand_in(*flags))
            config, log = folder / "pubtx.toml", folder / "serve.log"
            lines = ['ledger.skew = "50ms"', config.read_text()]
            lines += ['limits = { rate = "1000/s", create_rate = "1000/s" }']
            lines += [
                f'overrides.{one} = {{ settle = "100ms", lag = "0s" }}' for one in SHORTER.get(name, [])
            ]
            config.write_text("\n".join(lines))
            output = stack.enter_context(log.open("w"))
            server = stack.enter_context(subprocess.Popen(["pubtx", "serve"], cwd=folder, stderr=output))
            stack.callback(server.kill)

            def addresses():
                assert server.poll() is None, log.read_text()
                return re.search(r'.*"grpc":.*\n', log.read_text())

            return Played(name, folder, mock, json.loads(until(addresses)[0])["grpc"])

        def play(name, **faults):
            played = started(name)
            played.mock.ask("/_mock/reset", "POST")
            played.mock.script(**faults)
            return played

        yield play


@pytest.mark.parametrize("name", CASES)
def test_a_lost_response_is_found(play, name):
    played = play(name, creates=["lose_response"])
    made = played.publish("Hello")
    assert (played.texts(), played.creates()) == (["Hello"], 1)
    assert made["provider_resource_id"] == played.mock.posts()[0]["id"]


def test_a_lost_response_is_replayed_when_the_list_trails(play):
    stripe = play("stripe", creates=["lose_response"])
    stripe.mock.ask("/_mock/conditions", "PUT", {"lag_ms": 600_000})
    try:
        stripe.publish("Hello")
    finally:
        stripe.mock.ask("/_mock/conditions", "PUT", {})
    assert (stripe.texts(), stripe.creates()) == (["Hello"], 2)


@pytest.mark.parametrize("name", ["stripe", "gitea", "board"])
def test_a_lost_request_is_resent_with_a_key_or_a_settle(play, name):
    played = play(name, creates=["lose_request"])
    played.publish("Hello")
    assert (played.texts(), played.creates()) == (["Hello"], 2)


@pytest.mark.parametrize("name", ["github", "slack"])
def test_a_lost_request_is_held_with_neither(play, name):
    played = play(name, creates=["lose_request"])
    # It goes on looking for as long as its budget lasts.
    held = played.publish("Hello", "--max-reads", "3", code=HELD)
    assert held["reason"].endswith("NO_SAFE_RETRY")
    assert (played.texts(), played.creates()) == ([], 1)


@pytest.mark.parametrize("name", CASES)
def test_refusals(play, name):
    played = play(name, creates=[{"refuse": "rejected"}, {"refuse": "unauthorized"}])
    assert played.publish("Rejected", code=NOT_PUBLISHED)["reason"].endswith("PROVIDER_REJECTED")
    held = played.publish("Hello", code=HELD)
    assert held["reason"].endswith("CREDENTIALS_REFUSED")
    assert (played.texts(), played.creates()) == ([], 2)

    played.mock.script(creates=[{"refuse": "throttled"}])
    played.retry(held)
    assert (played.texts(), played.creates()) == (["Hello"], 4)


@pytest.mark.parametrize("name", ["github", "gitea"])
def test_a_name_is_resent_and_then_taken(play, name):
    played = play(name, creates=["lose_request", "lose_response"])
    played.send("release", {"tag_name": "v1", "body": "Ours"}, *DEMO)
    [release] = played.mock.posts()
    assert played.creates() == 2
    blocked = played.send("release", {"tag_name": "v1", "body": "Another"}, *DEMO, code=HELD)
    assert blocked["state"].endswith("DUPLICATE_BLOCKED")
    assert played.mock.posts() == [release]


@pytest.mark.parametrize("name", ["github", "slack", "stripe", "gitea"])
def test_changes_outlast_lost_responses(play, name):
    played = play(name, first_tries=["lose_response"])
    played.publish("Bystander")
    intent = played.publish("Frist")["intent"]
    payload = json.dumps({CASES[name].text: "First"})
    played.pubtx("amend", intent, "--intent", next(INTENTS), "--payload", payload)
    assert played.texts() == ["Bystander", "First"]
    if name == "gitea":
        played.pubtx("withdraw", intent)
    else:
        # With no `settle`, the unanswered amendment could still land, so a person has to let the next change go.
        held = json.loads(played.pubtx("withdraw", intent, "--json", code=HELD))
        assert held["reason"].endswith("NO_SAFE_RETRY")
        assert played.texts() == ["Bystander", "First"]
        played.retry(held)
    assert played.texts() == ["Bystander", None]
    # With no declared `lag`, GitHub's 404 could be a stale replica's, so it takes an answer too.
    resent = [False] * (name == "github")
    assert [write["faulted"] for write in played.mock.writes()] == [True] * 4 + resent


def a_file(folder):
    """Writes `demo.bin`, and returns its digest."""
    content = bytes(range(256)) * 4
    (folder / "demo.bin").write_bytes(content)
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


@pytest.mark.parametrize(("name", "part"), [("github", "content"), ("gitea", "attachment")])
def test_a_file_is_stored_once(play, name, part):
    played = play(name, creates=["lose_response"])
    digest = a_file(played.folder)
    played.send("asset", {}, *DEMO, "--param", "release=1", "--file", f"{part}=demo.bin")
    assert [post["files"] for post in played.mock.posts()] == [{"demo.bin": digest}]
    assert played.creates() == 1


def test_slacks_upload_in_three_steps(play):
    slack = play("slack")
    for operation in ["upload_url", "upload"]:
        slack.mock.script(operation, creates=["lose_response"])
    digest = a_file(slack.folder)
    (slack.folder / "upload.toml").write_text("""
        name = "upload"
        [steps.address]
        to = "slack/alice"
        operation = "upload_url"
        payload = { filename = "demo.bin", length = 1024 }
        [steps.bytes]
        to = "slack/alice"
        operation = "upload"
        params = { url = "${address.upload_url}" }
        files = { file = "demo.bin" }
        [steps.share]
        to = "slack/alice"
        operation = "file"
        after = "bytes"
        payload = { files = [{ id = "${address.id}", title = "Demo" }], channel_id = "C1" }
    """)
    slack.pubtx("apply", "upload.toml")
    posts = slack.mock.posts()
    # Nobody sees an unused upload, so those two steps are simply repeated.
    assert [post["operation"] for post in posts] == ["upload_url"] * 2 + ["upload"] * 2 + ["file"]
    _, address, _, upload, shared = posts
    assert list(upload["files"].values()) == [digest]
    assert shared["payload"]["files"] == [{"id": address["id"], "title": "Demo"}]


@pytest.mark.parametrize("name", CASES)
def test_a_lookup_pages_past_a_hundred_resources(play, name):
    played, case = play(name), CASES[name]
    others = [f"Other {number}" for number in range(120)]
    opener = build_opener(ProxyHandler({}))
    for text in others:
        payload = {case.text: text}
        if name == "slack":
            payload |= {"channel": "C1", "metadata": {"event_type": "pubtx_publish"}}
        body = urlencode(payload) if name == "stripe" else json.dumps(payload)
        opener.open(Request(played.mock.url + case.path, body.encode(), {"Authorization": "any"})).close()
    played.mock.script(creates=["lose_response"])
    played.publish("Hello")
    assert (played.texts(), played.creates()) == ([*others, "Hello"], 121)
    assert len(played.mock.requests("lookup")) >= 2


def test_s3_is_named_as_unplayable():
    command = ["pubtx", "mock", "--profile", "s3", "--listen", "127.0.0.1:0"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    assert result.returncode == 1
    assert "cannot play object: it speaks XML" in result.stderr and "--upstream" in result.stderr

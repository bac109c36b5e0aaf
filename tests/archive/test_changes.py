"""Every amendment and withdrawal of the profiles that have a real server, judged by what that server holds."""

import json
import os
from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import lru_cache

import pytest
from conftest import run
from faulty_provider import DELAY, HEAD_OF_CONFIG, LOGIN, LOSE_REQUEST, LOSE_RESPONSE, faulty_provider

REPO, DEMO = "/api/v1/repos/alice/demo", {"owner": "alice", "repo": "demo"}
CONFIGMAPS = "/api/v1/namespaces/default/configmaps"


@dataclass
class Case:
    """`path` and `params` may name the server's facts, the `id`, and the resource's own `name`."""

    path: str
    payload: Callable = lambda name: {}
    params: dict = field(default_factory=dict)
    file: str | None = None
    amendment: Callable | None = None
    # The text in what the server holds, or `None` for a tombstone.
    text: Callable = lambda held: "there"


def in_base64(text):
    return b64encode(text.encode()).decode()


def message_text(event):
    edit = event["unsigned"].get("m.relations", {}).get("m.replace")
    return (edit["content"]["m.new_content"] if edit else event["content"]).get("body")


def configmap(metadata):
    return Case(
        CONFIGMAPS + "/{id}",
        lambda name: {"metadata": metadata(name), "data": {"text": "first", "dropped": "x"}},
        {"namespace": "default"},
        amendment=lambda name, text: {"metadata": metadata(name), "data": {"text": text}},
        text=lambda held: " ".join(held["data"].values()),
    )


def with_body(path, payload, **params):
    return Case(
        REPO + path,
        lambda name: payload(name) | {"body": "first"},
        DEMO | params,
        amendment=lambda name, text: {"body": text},
        text=lambda held: held["body"].partition("\n\n<!-- pubtx:")[0],
    )


def with_base64(path, member, payload, /, **params):
    return Case(
        REPO + path,
        lambda name: payload(name) | {member: in_base64("first")},
        DEMO | params,
        amendment=lambda name, text: {member: in_base64(text)},
        text=lambda held: b64decode(held[member]).decode(),
    )


def on_wordpress(kind, member, payload, file=None):
    return Case(
        f"/wp-json/wp/v2/{kind}/{{id}}?context=edit",
        lambda name: payload | {"title": name, member: "first"},
        file=file,
        amendment=lambda name, text: {member: text},
        text=lambda held: None if held["status"] == "trash" else held[member]["raw"].partition("\n<!--")[0],
    )


CASES = {
    ("gitea", "issue"): with_body("/issues/{id}", lambda name: {"title": name}),
    ("gitea", "comment"): with_body("/issues/comments/{id}", lambda name: {}, issue=1),
    ("gitea", "release"): with_body("/releases/{id}", lambda name: {"tag_name": name}),
    ("gitea", "asset"): Case(
        REPO + "/releases/1/assets/{id}", params=DEMO | {"release": 1}, file="attachment"
    ),
    ("gitea", "attachment"): Case(
        REPO + "/issues/1/assets/{id}", params=DEMO | {"issue": 1}, file="attachment"
    ),
    ("gitea", "branch"): Case(REPO + "/branches/{id}", lambda name: {"new_branch_name": f"a/{name}"}, DEMO),
    ("gitea", "file"): with_base64(
        "/contents/{id}", "content", lambda name: {}, branch="main", path="a/{name}"
    ),
    ("gitea", "wiki_page"): with_base64(
        "/wiki/page/{id}", "content_base64", lambda name: {"title": f"A {name}"}
    ),
    ("matrix", "message"): Case(
        "/_matrix/client/v3/rooms/{ROOM}/event/{id}",
        lambda name: {"msgtype": "m.text", "body": "first"},
        {"room": "{ROOM}"},
        amendment=lambda name, text: {"msgtype": "m.text", "body": text},
        text=message_text,
    ),
    ("wordpress", "post"): on_wordpress("posts", "content", {"status": "publish"}),
    ("wordpress", "media"): on_wordpress("media", "description", {}, file="file"),
    ("kubernetes", "configmap"): configmap(lambda name: {"name": name}),
    ("kubernetes", "configmap_generated"): configmap(lambda name: {"generateName": "a-"}),
    ("bluesky", "post"): Case(
        "/xrpc/com.atproto.repo.getRecord?repo={DID}&collection=app.bsky.feed.post&rkey={id}",
        lambda name: {"text": name, "createdAt": "2027-01-01T09:00:00Z"},
    ),
    ("s3", "object"): Case("/demo/{id}", params={"bucket": "demo", "name": "a/{name}"}, file="content"),
}


@pytest.fixture(scope="module")
def providers():
    """Keeps one server at a time."""
    with ExitStack() as stack:

        @lru_cache(maxsize=1)
        def provider(name):
            stack.close()
            started = stack.enter_context(faulty_provider(name))
            if name == "gitea":
                started.ask(f"{REPO}/issues", "POST", {"title": "For comments"})
                started.ask(f"{REPO}/releases", "POST", {"tag_name": "for-assets"})
            return started

        yield provider


def test_a_draft_that_can_no_longer_be_seen_is_not_taken_for_gone(providers, serve, tmp_path):
    gitea, repo = providers("gitea"), "/api/v1/repos/bob/public"
    gitea.ask("/api/v1/user/repos", "POST", {"name": "public", "auto_init": True}, "TOKEN2")
    gitea.ask(f"{repo}/collaborators/alice", "PUT", {"permission": "write"}, "TOKEN2")
    (tmp_path / "pubtx.toml").write_text(HEAD_OF_CONFIG + gitea.configure(tmp_path))
    variables = os.environ | {"PUBTX_SERVER": serve()["grpc"]}
    for tag in ("kept", "withdrawn"):
        words = ["--intent", tag, "--param", "owner=bob", "--param", "repo=public"]
        payload = json.dumps({"tag_name": tag, "draft": True})
        run("pubtx", "publish", "gitea/alice", "release", *words, "--payload", payload, env=variables)
    run("pubtx", "withdraw", "withdrawn", env=variables)
    gitea.ask(f"{repo}/collaborators/alice", "DELETE", token="TOKEN2")
    assert "lost its access" in run("pubtx", "withdraw", "kept", "--max-reads", "3", env=variables, code=3)
    assert [release["tag_name"] for release in gitea.ask(f"{repo}/releases", token="TOKEN2")] == ["kept"]


@pytest.mark.parametrize(("profile", "operation"), CASES)
def test_changes_outlast_losses_and_delays(profile, operation, providers, serve, tmp_path):
    case, provider = CASES[profile, operation], providers(profile)
    (tmp_path / "pubtx.toml").write_text(HEAD_OF_CONFIG + provider.configure(tmp_path))
    address = serve()["grpc"]

    def pubtx(*words, faults=()):
        before = len(provider.proxy.writes())
        provider.proxy.script(creates=faults, changes=faults)
        printed = run("pubtx", *words, "--wait", "3m", "--json", "--server", address, cwd=tmp_path)
        assert sum(write["board"] != LOGIN for write in provider.proxy.writes()[before:]) == (
            len(faults) or 1
        )
        return json.loads(printed)

    def publish(name):
        """Gives a way to ask the server for its text."""
        words = ["--intent", name, "--payload", json.dumps(case.payload(name))]
        for param, value in case.params.items():
            words += ["--param", f"{param}={value}".format(name=name, **provider.facts)]
        if case.file:
            (tmp_path / f"{name}.txt").write_text(name)
            words += ["--file", f"{case.file}={name}.txt"]
        made = pubtx("publish", f"{profile}/alice", operation, *words)
        path = case.path.format(id=made["provider_resource_id"], **provider.facts)
        return lambda: case.text(held) if (held := provider.ask(path)) else None

    def amend(text, faults):
        payload = json.dumps(case.amendment(name, text))
        pubtx("amend", name, "--intent", text, "--payload", payload, faults=faults)

    name = operation.replace("_", "-")
    subject, bystander = publish(name), publish(f"other-{name}")
    untouched = bystander()
    assert subject() and untouched

    if case.amendment:
        amend("second", [DELAY, LOSE_RESPONSE])
        assert subject() == "second"
        # With no declared lag, a read could be from before an earlier edit, so it takes an answer too.
        amend("third", [LOSE_REQUEST, LOSE_RESPONSE] + ["none"] * (profile == "matrix"))
        provider.proxy.ask("/_mock/land", "POST")
        assert subject() == "third"
    run("pubtx", "audit", "--server", address)

    pubtx("withdraw", name, faults=[LOSE_REQUEST, LOSE_RESPONSE])
    assert (subject(), bystander()) == (None, untouched)

"""A team's own contract test: its publishing code, the real pubtx, and `pubtx mock` as the provider."""

import json
import subprocess
from contextlib import contextmanager, nullcontext
from urllib.request import Request, urlopen

import pytest
from publish import publish_post
from pubtx import Client, errors


@contextmanager
def pubtx(*arguments, **options):
    with subprocess.Popen(["pubtx", *arguments], text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pubtx")
    ports = ["--listen", "127.0.0.1:0", "--pubtx-listen", "127.0.0.1:0"]
    with pubtx("mock", *ports, "--write-config", folder, stdout=subprocess.PIPE) as mock:
        provider = mock.stdout.readline().strip()
        with pubtx("serve", cwd=folder, stderr=subprocess.PIPE) as server:
            address = next(line["grpc"] for line in map(json.loads, server.stderr) if "grpc" in line)
            with Client(address) as client:
                yield provider, client


@pytest.mark.parametrize(
    ("board", "fault", "error", "copies"),
    [
        ("response-lost", "lose_response", None, 1),
        ("request-lost", "lose_request", None, 1),
        ("lands-late", {"late_commit": {"ms": 300}}, None, 1),
        ("truncated", {"rewrite": {"text": "Hel"}}, errors.Held, 1),
        ("rejected", {"status": {"status": 400}}, errors.NotPublished, 0),
    ],
)
def test_publishing_twice_leaves_at_most_one_post(stack, board, fault, error, copies):
    provider, client = stack
    urlopen(
        Request(f"{provider}/_mock/boards/{board}", json.dumps({"creates": [fault]}).encode(), method="PUT")
    )
    for _ in range(2):
        with pytest.raises(error) if error else nullcontext():
            publish_post(client, board, board, "Hello")
    assert len(json.load(urlopen(f"{provider}/_mock/posts?board={board}"))["posts"]) == copies
